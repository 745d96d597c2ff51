//! Finding a row by name: a hash index, with binary search behind it.
//!
//! A name that finds no free slot within [`PROBES`] of its own is left out of the index, so no
//! choice of names makes a table slow to build or to read.

use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Ordering;

use super::EventTable;
use crate::EventId;

const PROBES: u64 = 8;
const FREE: u32 = u32::MAX;
/// The bit that tells an ASCII letter's case, in each byte of a word.
const CASE_BITS: u64 = 0x2020_2020_2020_2020;

/// The same on every machine, since the index is made ahead of time.
#[inline]
fn hash(name: &[u8]) -> u64 {
    let mix = |state: u64, word: u64| {
        (state.rotate_left(26) ^ (word | CASE_BITS)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    };
    let (words, rest) = name.as_chunks();
    let state = words.iter().copied().map(u64::from_le_bytes).fold(name.len() as u64, mix);
    let last = match name.last_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    mix(state, last)
}

/// The slots that may hold `name`, in an index of `slots` in all.
#[inline]
fn probes(name: &[u8], slots: u32) -> impl Iterator<Item = u32> {
    let home = ((hash(name) >> 32) * u64::from(slots).saturating_sub(PROBES)) >> 32;
    (home..home + PROBES).map(|slot| slot as u32)
}

/// The index over these names, which are in row order.
pub(super) fn build<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> Vec<u32> {
    let mut slots = vec![FREE; 2 * names.len() + PROBES as usize];
    for (row, name) in (0..).zip(names) {
        let mut probes = probes(name.as_bytes(), slots.len() as u32);
        if let Some(slot) = probes.find(|&slot| slots[slot as usize] == FREE) {
            slots[slot as usize] = row;
        }
    }
    slots
}

#[inline]
pub(super) fn same_name(a: &[u8], b: &[u8]) -> bool {
    a == b || a.eq_ignore_ascii_case(b)
}

impl EventTable {
    #[inline]
    pub(super) fn find_bytes(&self, name: &[u8]) -> Option<EventId> {
        let slots = self.header.slots;
        for slot in probes(name, slots.len) {
            // A free slot names no row, which ends the search.
            let id = EventId(u32::from_le_bytes(*slots.item(self.bytes(), slot)?));
            if same_name(self.name_bytes(id)?, name) {
                return Some(id);
            }
        }
        self.search(name.iter().copied())
    }

    #[cold]
    pub(super) fn search(&self, name: impl Iterator<Item = u8> + Clone) -> Option<EventId> {
        let id = EventId(self.lower_bound(name.clone()));
        compare(self.name_bytes(id)?, name).is_eq().then_some(id)
    }

    /// The first row whose name is not before `name`.
    pub(super) fn lower_bound(&self, name: impl Iterator<Item = u8> + Clone) -> u32 {
        let (mut low, mut high) = (0, self.header.rows.len);
        while low < high {
            let middle = low + (high - low) / 2;
            match compare(self.name_bytes(EventId(middle)).unwrap_or_default(), name.clone()) {
                Ordering::Less => low = middle + 1,
                _ => high = middle,
            }
        }
        low
    }
}

fn compare(row: &[u8], name: impl Iterator<Item = u8>) -> Ordering {
    row.iter().map(u8::to_ascii_uppercase).cmp(name.map(|byte| byte.to_ascii_uppercase()))
}
