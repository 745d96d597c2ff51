//! Address ranges in which a later one covers what it overlaps, as `mmap` does.

use std::collections::BTreeMap;
use std::ops::Range;

/// Ranges that do not overlap: start to end and value.
#[derive(Clone, Debug)]
pub(crate) struct RangeMap<T>(BTreeMap<u64, (u64, T)>);

impl<T> Default for RangeMap<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Copy> RangeMap<T> {
    pub(crate) fn insert(&mut self, range: Range<u64>, value: T) {
        if range.is_empty() {
            return;
        }
        self.split_at(range.start);
        self.split_at(range.end);
        while let Some((&covered, _)) = self.0.range(range.clone()).next() {
            self.0.remove(&covered);
        }
        self.0.insert(range.start, (range.end, value));
    }

    pub(crate) fn get(&self, address: u64) -> Option<T> {
        let (_, &(end, value)) = self.0.range(..=address).next_back()?;
        (address < end).then_some(value)
    }

    fn split_at(&mut self, address: u64) {
        if let Some((_, (end, value))) = self.0.range_mut(..address).next_back()
            && address < *end
        {
            let tail = (std::mem::replace(end, address), *value);
            self.0.insert(address, tail);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn the_last_range_over_an_address_wins(
            ranges in prop::collection::vec((0..40_u64, 0..40_u64), 0..12),
        ) {
            let mut map = RangeMap::default();
            for (index, &(start, end)) in ranges.iter().enumerate() {
                map.insert(start..end, index);
            }
            for address in 0..41 {
                let last = ranges.iter().rposition(|&(start, end)| (start..end).contains(&address));
                prop_assert_eq!(map.get(address), last);
            }
        }
    }
}
