//! Stable sorts that share one copy of the algorithm.
//!
//! The standard sorts are compiled anew for every element type and closure, in every user's build.
//! These sort positions instead, through a `dyn` comparison. They allocate, so a path that must
//! not, or that handles every sample, keeps the standard ones.

use alloc::vec::Vec;
use core::cmp::Ordering;

/// The slice's own `sort` methods, cheaper to compile.
pub trait Order<T> {
    /// As `sort`.
    fn order(&mut self)
    where
        T: Ord;

    /// As `sort_by`.
    fn order_by(&mut self, compare: impl Fn(&T, &T) -> Ordering);

    /// As `sort_by_key`.
    fn order_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K);

    /// As `sort_by_cached_key`.
    fn order_by_cached_key<K: Ord>(&mut self, key: impl FnMut(&T) -> K);
}

impl<T> Order<T> for [T] {
    fn order(&mut self)
    where
        T: Ord,
    {
        self.order_by(T::cmp);
    }

    fn order_by(&mut self, compare: impl Fn(&T, &T) -> Ordering) {
        apply(swaps(self.len(), &|a, b| compare(&self[a], &self[b])), self);
    }

    fn order_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        self.order_by(|a, b| key(a).cmp(&key(b)));
    }

    fn order_by_cached_key<K: Ord>(&mut self, key: impl FnMut(&T) -> K) {
        if self.len() > 1 {
            let keys: Vec<K> = self.iter().map(key).collect();
            apply(swaps(keys.len(), &|a, b| keys[a].cmp(&keys[b])), self);
        }
    }
}

fn apply<T>(swaps: Vec<usize>, items: &mut [T]) {
    for (place, &source) in swaps.iter().enumerate() {
        items.swap(place, source);
    }
}

/// The position with which each place in turn must be swapped. It is empty if all are in order.
fn swaps(len: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    if (1..len).all(|next| compare(next - 1, next).is_le()) {
        return Vec::new();
    }
    let mut sources: Vec<usize> = (0..len).collect();
    sources.sort_by(|&a, &b| compare(a, b));
    for place in 0..len {
        // An item whose place has been filled went where that place's new item came from.
        while sources[place] < place {
            sources[place] = sources[sources[place]];
        }
    }
    sources
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_list_is_ordered_as_the_standard_stable_sort_orders_it() {
        for len in 0..=5 {
            for digits in 0..5_u32.pow(len) {
                let list: Vec<_> = (0..len).map(|at| (digits / 5_u32.pow(at) % 5, at)).collect();
                let [mut expected, mut whole, mut keyed, mut cached] =
                    [(); 4].map(|()| list.clone());
                expected.sort_by_key(|it| it.0);
                whole.order();
                keyed.order_by_key(|it| it.0);
                cached.order_by_cached_key(|it| it.0);
                assert_eq!([&whole, &keyed, &cached], [&expected; 3]);
            }
        }
    }
}
