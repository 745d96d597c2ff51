//! The reading side of perf_event's ring buffer.

use std::sync::atomic::{AtomicU64, Ordering};

const WORD: usize = size_of::<u64>();

/// A ring buffer's memory. The writer owns `head` and the reader `tail`; both count bytes for ever.
#[derive(Clone, Copy, Debug)]
pub struct Ring<'a> {
    /// `data_head`.
    pub head: &'a AtomicU64,
    /// `data_tail`.
    pub tail: &'a AtomicU64,
    /// The records, which can wrap round the end.
    pub data: &'a [AtomicU64],
}

impl Ring<'_> {
    /// Copies each waiting record into `room`, frees its space, and hands it to `each`.
    ///
    /// Returns false if anything had to be skipped: a record longer than `room`, or everything
    /// after a header that makes no sense, since the next record can then not be found.
    pub fn drain(&self, room: &mut [u8], each: impl FnMut(&[u8])) -> bool {
        let copy = |from: &[AtomicU64], to: &mut [[u8; WORD]]| {
            for (word, source) in to.iter_mut().zip(from) {
                *word = source.load(Ordering::Relaxed).to_ne_bytes();
            }
        };
        self.drain_by(copy, room, each)
    }

    /// `copy` is given slices of one length, and only words that the writer has finished with.
    pub(super) fn drain_by(
        &self,
        copy: impl Fn(&[AtomicU64], &mut [[u8; WORD]]),
        room: &mut [u8],
        mut each: impl FnMut(&[u8]),
    ) -> bool {
        let head = self.head.load(Ordering::Acquire);
        let mut tail = self.tail.load(Ordering::Relaxed);
        let mut whole = true;
        while tail != head {
            let Some(size) = self.record_size(tail, head.wrapping_sub(tail)) else {
                self.tail.store(head, Ordering::Release);
                return false;
            };
            let mut record = room.get_mut(..size);
            if let Some(record) = &mut record {
                let (to_end, words) = (self.words_from(tail), record.as_chunks_mut().0);
                let (first, wrapped) = words.split_at_mut(to_end.len().min(size / WORD));
                copy(&to_end[..first.len()], first);
                copy(&self.data[..wrapped.len()], wrapped);
            }
            tail = tail.wrapping_add(size as u64);
            self.tail.store(tail, Ordering::Release);
            match record {
                Some(record) => each(record),
                None => whole = false,
            }
        }
        whole
    }

    fn record_size(&self, tail: u64, waiting: u64) -> Option<usize> {
        if waiting > size_of_val(self.data) as u64 || !tail.is_multiple_of(WORD as u64) {
            return None;
        }
        let [.., first, second] =
            self.words_from(tail).first()?.load(Ordering::Relaxed).to_ne_bytes();
        let size = usize::from(u16::from_ne_bytes([first, second]));
        (size != 0 && size.is_multiple_of(WORD) && size as u64 <= waiting).then_some(size)
    }

    /// Up to where the ring wraps.
    fn words_from(&self, position: u64) -> &[AtomicU64] {
        let start = (position / WORD as u64).checked_rem(self.data.len() as u64).unwrap_or(0);
        &self.data[start as usize..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sampling::record::tests::record;

    /// Writes `bytes` at `start` into a ring of 64 bytes, publishes `published` of them, and drains.
    fn drain(start: u64, bytes: &[u8], published: u64, room: usize) -> (Vec<Vec<u8>>, bool) {
        let data: [AtomicU64; 8] = Default::default();
        for (word, at) in bytes.as_chunks().0.iter().zip(start / 8..) {
            data[(at % 8) as usize].store(u64::from_ne_bytes(*word), Ordering::Relaxed);
        }
        let end = start.wrapping_add(published);
        let ring = Ring { head: &AtomicU64::new(end), tail: &AtomicU64::new(start), data: &data };
        let mut records = Vec::new();
        let whole = ring.drain(&mut vec![0; room], |record| records.push(record.to_vec()));
        assert_eq!(ring.tail.load(Ordering::Relaxed), end, "the space is freed");
        (records, whole)
    }

    #[test]
    fn records_are_whole_wherever_the_ring_or_its_counters_wrap() {
        let records = vec![record(9, 0, &[1, 2, 3, 4]), record(99, 0, &[]), record(2, 0, &[5])];
        for start in (0..=128).step_by(8).chain([u64::MAX - 23]) {
            assert_eq!(drain(start, &records.concat(), 64, 64), (records.clone(), true));
        }
    }

    #[test]
    fn what_is_not_yet_published_is_not_read() {
        let (first, second) = (record(9, 0, &[1]), record(9, 0, &[2]));
        assert_eq!(drain(56, &[first.clone(), second].concat(), 16, 64), (vec![first], true));
    }

    #[test]
    fn a_torn_record_ends_the_drain_and_is_reported() {
        let sound = record(9, 0, &[1]);
        for size in [0_u16, 4, 12, 32, u16::MAX] {
            let mut torn = record(9, 0, &[2, 3]);
            torn[6..8].copy_from_slice(&size.to_ne_bytes());
            let bytes = [sound.clone(), torn].concat();
            assert_eq!(drain(40, &bytes, 40, 64), (vec![sound.clone()], false), "size {size}");
        }
        assert_eq!(drain(0, &sound.repeat(4), 80, 64), (vec![], false), "overrun");
    }

    #[test]
    fn a_record_longer_than_the_room_is_stepped_over() {
        let (long, short) = (record(9, 0, &[1, 2, 3]), record(9, 0, &[4]));
        assert_eq!(drain(0, &[long, short.clone()].concat(), 48, 16), (vec![short], false));
    }
}
