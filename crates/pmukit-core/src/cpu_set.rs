//! The operating system's CPU numbers, and sparse sets of them.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;
use core::str::FromStr;

use crate::Order;

/// A logical CPU, as the operating system numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CpuNumber(pub u32);

impl CpuNumber {
    /// The highest number that a CPU list may hold.
    pub const MAX: Self = Self(65_535);
}

impl fmt::Display for CpuNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A set of CPUs, which may have gaps. It parses from and prints as a list such as `0,2-4`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CpuSet(Vec<CpuNumber>);

impl CpuSet {
    /// Whether `cpu` is a member.
    pub fn contains(&self, cpu: CpuNumber) -> bool {
        self.0.binary_search(&cpu).is_ok()
    }

    /// The members, in rising order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = CpuNumber> + Clone + '_ {
        self.0.iter().copied()
    }

    /// The number of members.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there is no member.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The CPUs in both sets.
    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        self.iter().filter(|&cpu| other.contains(cpu)).collect()
    }

    /// The CPUs of this set that `other` lacks.
    #[must_use]
    pub fn difference(&self, other: &Self) -> Self {
        self.iter().filter(|&cpu| !other.contains(cpu)).collect()
    }
}

impl FromIterator<CpuNumber> for CpuSet {
    fn from_iter<I: IntoIterator<Item = CpuNumber>>(cpus: I) -> Self {
        fn tidied(mut cpus: Vec<CpuNumber>) -> CpuSet {
            cpus.order();
            cpus.dedup();
            CpuSet(cpus)
        }
        tidied(cpus.into_iter().collect())
    }
}

/// An item of a CPU list that is neither a number nor a rising range.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{item}` is not a CPU from 0 to {} or a range such as 2-4", CpuNumber::MAX)]
pub struct ParseCpuSetError {
    item: String,
}

impl FromStr for CpuSet {
    type Err = ParseCpuSetError;

    /// Blank text is the empty set, as in the kernel's own lists.
    fn from_str(list: &str) -> Result<Self, Self::Err> {
        let number =
            |text: &str| text.trim().parse::<u32>().ok().filter(|&n| n <= CpuNumber::MAX.0);
        let mut ranges = Vec::new();
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            match (number(first), number(last)) {
                (Some(first), Some(last)) if first <= last => ranges.push((first, last)),
                _ => {
                    return Err(ParseCpuSetError { item: item.to_string() });
                }
            }
        }
        // Skipping overlaps keeps a list of many wide ranges as cheap as one.
        ranges.order();
        let mut cpus: Vec<CpuNumber> = Vec::new();
        for (first, last) in ranges {
            let unseen = cpus.last().map_or(first, |highest| first.max(highest.0 + 1));
            cpus.extend((unseen..=last).map(CpuNumber));
        }
        Ok(Self(cpus))
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_ranges(f, self.iter().map(|cpu| cpu.0))
    }
}

pub(crate) fn write_ranges(
    f: &mut fmt::Formatter<'_>,
    rising: impl Iterator<Item = u32>,
) -> fmt::Result {
    let mut rising = rising.peekable();
    let mut separator = "";
    while let Some(first) = rising.next() {
        let mut last = first;
        while let Some(next) = rising.next_if(|&next| next - last == 1) {
            last = next;
        }
        write!(f, "{separator}{first}")?;
        if last > first {
            write!(f, "-{last}")?;
        }
        separator = ",";
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_sparse_sorted_and_forgiving() {
        for (typed, clean) in
            [("0,2-4", "0,2-4"), (" 7, 3 - 4,4,\r\n", "3-4,7"), ("1-3,0-2", "0-3"), ("\n", "")]
        {
            assert_eq!(typed.parse::<CpuSet>().unwrap().to_string(), clean);
        }
    }

    #[test]
    fn a_bad_item_is_named() {
        for item in ["4-2", "x", "-1", "0-4000000000", "1 2"] {
            let error = alloc::format!("0,{item}").parse::<CpuSet>().unwrap_err();
            assert_eq!(error.item, item);
        }
    }
}
