//! Stable sorts by a number. They share one copy of the standard sort, which would otherwise be
//! compiled anew for every use.

use alloc::vec::Vec;

pub(crate) fn rising<T>(items: &mut [T], key: impl Fn(&T) -> usize) {
    let mut keyed: Vec<_> = items.iter().map(key).zip(0..).collect();
    find_swaps(&mut keyed);
    for (place, &(_, source)) in keyed.iter().enumerate() {
        items.swap(place, source);
    }
}

pub(crate) fn falling<T>(items: &mut [T], key: impl Fn(&T) -> usize) {
    rising(items, |item| usize::MAX - key(item));
}

/// Takes keys with their positions, and leaves the position with which each place in turn must be
/// swapped.
fn find_swaps(keyed: &mut [(usize, usize)]) {
    keyed.sort_unstable();
    for place in 0..keyed.len() {
        // An item whose place has been filled went where that place's new item came from.
        while keyed[place].1 < place {
            keyed[place].1 = keyed[keyed[place].1].1;
        }
    }
}
