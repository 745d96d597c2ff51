//! Samples by address, as `profil` counts them.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use pmukit_core::{Cause, Failure};

const MOST_BUCKETS: u64 = 1 << 26;

/// Counts samples in equal buckets over a range of addresses.
///
/// It is an overflow callback as it stands, and also takes drained samples.
#[derive(Debug)]
pub struct Histogram {
    addresses: Range<u64>,
    bucket_bytes: u64,
    buckets: Box<[AtomicUsize]>,
    outside: AtomicUsize,
}

impl Histogram {
    /// Buckets of `bucket_bytes` each, of which the last may be shorter. There can be 2^26 at most.
    pub fn new(addresses: Range<u64>, bucket_bytes: u64) -> Result<Self, Failure> {
        let invalid = |message| Failure::new(Cause::Invalid, message);
        if addresses.is_empty() || bucket_bytes == 0 {
            return Err(invalid("a histogram's range and buckets cannot be empty".into()));
        }
        let count = (addresses.end - addresses.start).div_ceil(bucket_bytes);
        if count > MOST_BUCKETS {
            let failure =
                invalid(format!("a histogram has {MOST_BUCKETS} buckets at most, not {count}"));
            return Err(failure.with_remedy("make them wider"));
        }
        let buckets = (0..count).map(|_| AtomicUsize::new(0)).collect();
        Ok(Self { addresses, bucket_bytes, buckets, outside: AtomicUsize::new(0) })
    }

    /// Counts a sample at `address`. A full bucket stays full.
    // Signal handlers call this: it must never allocate, lock or panic.
    pub fn add(&self, address: u64) {
        let bucket = (self.addresses.contains(&address))
            .then(|| (address - self.addresses.start) / self.bucket_bytes)
            .and_then(|index| self.buckets.get(index as usize))
            .unwrap_or(&self.outside);
        if bucket.fetch_add(1, Ordering::Relaxed) == usize::MAX {
            bucket.store(usize::MAX, Ordering::Relaxed);
        }
    }

    /// Each bucket's addresses and samples, lowest first.
    pub fn buckets(&self) -> impl ExactSizeIterator<Item = (Range<u64>, u64)> {
        self.buckets.iter().enumerate().map(|(index, samples)| {
            let start = self.addresses.start + index as u64 * self.bucket_bytes;
            let end = start.saturating_add(self.bucket_bytes).min(self.addresses.end);
            (start..end, samples.load(Ordering::Relaxed) as u64)
        })
    }

    /// The samples that fell outside the range.
    pub fn outside(&self) -> u64 {
        self.outside.load(Ordering::Relaxed) as u64
    }

    /// Sets every count to zero.
    pub fn clear(&self) {
        self.buckets.iter().chain([&self.outside]).for_each(|it| it.store(0, Ordering::Relaxed));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_address_is_counted_once() {
        for start in [100, u64::MAX - 10] {
            let histogram = Histogram::new(start..start + 10, 4).unwrap();
            for address in start - 1..=start + 10 {
                histogram.add(address);
            }
            let expected =
                [(start..start + 4, 4), (start + 4..start + 8, 4), (start + 8..start + 10, 2)];
            assert_eq!(histogram.buckets().collect::<Vec<_>>(), expected);
            assert_eq!(histogram.outside(), 2);
            histogram.clear();
            assert_eq!(histogram.buckets().map(|it| it.1).sum::<u64>() + histogram.outside(), 0);
        }
    }

    #[test]
    fn senseless_sizes_are_refused() {
        for (addresses, bucket_bytes) in [(5..5, 1), (0..8, 0), (0..u64::MAX, 2)] {
            assert!(Histogram::new(addresses, bucket_bytes).is_err());
        }
    }
}
