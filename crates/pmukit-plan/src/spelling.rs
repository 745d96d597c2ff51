//! Which name a misspelt one may stand for.

use alloc::string::String;
use alloc::vec::Vec;

use pmukit_core::Order;

/// No name comes near this length, and comparing takes time in proportion to it.
const LONGEST_NAME: usize = 160;
const MOST_SUGGESTIONS: usize = 3;

/// The names among `known` that `typed` may be a slip for, the likeliest first.
pub fn similar<Name: AsRef<str> + Ord>(
    typed: &str,
    known: impl Iterator<Item = Name>,
) -> Vec<Name> {
    if typed.len() > LONGEST_NAME {
        return Vec::new();
    }
    let typed = fold(typed);
    let tolerance = (typed.len() / 4).clamp(1, 4);
    let mut near: Vec<_> = known
        .filter_map(|name| Some((distance(&typed, name.as_ref(), tolerance)?, name)))
        .collect();
    near.order();
    near.dedup();
    let best = near.first().map_or(0, |&(distance, _)| distance);
    let close =
        near.into_iter().take_while(|&(distance, _)| distance <= best + 1 || best > tolerance);
    close.take(MOST_SUGGESTIONS).map(|(_, name)| name).collect()
}

fn fold(name: &str) -> String {
    name.to_ascii_lowercase().replace(['.', '-', ':'], "_")
}

/// How far `name` is from `typed`, which is folded, if it is within `tolerance` or contains it.
fn distance(typed: &str, name: &str, tolerance: usize) -> Option<usize> {
    let folded = fold(name);
    let extra = folded.len().abs_diff(typed.len());
    let slips = (extra <= tolerance).then(|| slips(typed, &folded));
    let part = (typed.len() >= 4 && folded.contains(typed)).then_some(tolerance + extra);
    slips.filter(|&slips| slips <= tolerance).or(part)
}

/// The fewest letters to add, drop, change or swap with a neighbour to turn `one` into `other`.
/// The crates that offer this need `std`.
pub(crate) fn slips(one: &str, other: &str) -> usize {
    let (one, other) = (one.as_bytes(), other.as_bytes());
    let mut row: Vec<usize> = (0..=other.len()).collect();
    let (mut above, mut two_above) = (row.clone(), row.clone());
    for (i, letter) in one.iter().enumerate() {
        (two_above, above, row) = (above, row, two_above);
        row[0] = i + 1;
        for (j, theirs) in other.iter().enumerate() {
            let changed = above[j] + usize::from(letter != theirs);
            let is_swap = i > 0 && j > 0 && (*letter, one[i - 1]) == (other[j - 1], *theirs);
            let swapped = if is_swap { two_above[j - 1] + 1 } else { changed };
            row[j + 1] = changed.min(swapped).min(row[j] + 1).min(above[j + 1] + 1);
        }
    }
    row[other.len()]
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_swap_is_one_slip() {
        let pairs =
            [("kitten", "sitting", 3), ("cycels", "cycles", 1), ("ca", "abc", 3), ("", "ab", 2)];
        for (one, other, slips) in pairs {
            assert_eq!((super::slips(one, other), super::slips(other, one)), (slips, slips));
        }
    }
}
