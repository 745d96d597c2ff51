//! Counters, and sets of them.

use core::fmt;
use core::ops::{BitAnd, BitOr, Sub};

const PER_KIND: u8 = 32;

/// One counter of a PMU, numbered from 0 within its kind. POWER's PMC1 is general counter 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Counter(u8);

impl Counter {
    /// Programmable counter `number`, or `None` above 31.
    pub const fn general(number: u8) -> Option<Self> {
        if number < PER_KIND { Some(Self(number)) } else { None }
    }

    /// Fixed-function counter `number`, or `None` above 31.
    pub const fn fixed(number: u8) -> Option<Self> {
        if number < PER_KIND { Some(Self(PER_KIND + number)) } else { None }
    }

    /// The counter at this position of [`CounterSet::bits`], or `None` above 63.
    pub const fn from_bit(bit: u8) -> Option<Self> {
        if bit < 2 * PER_KIND { Some(Self(bit)) } else { None }
    }

    /// The counter's position in [`CounterSet::bits`].
    pub const fn bit(self) -> u8 {
        self.0
    }

    /// The number within its kind.
    pub const fn number(self) -> u8 {
        self.0 % PER_KIND
    }

    /// Whether the hardware decides what this counter counts.
    pub const fn is_fixed(self) -> bool {
        self.0 >= PER_KIND
    }
}

impl fmt::Display for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_fixed() { "fixed counter" } else { "counter" };
        write!(f, "{kind} {}", self.number())
    }
}

/// A set of counters, laid out like Intel's global control: bit n is general counter n, and bit
/// 32 + n is fixed counter n.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct CounterSet(u64);

impl CounterSet {
    /// No counter.
    pub const EMPTY: Self = Self(0);
    /// Whichever general counters the PMU has.
    pub const ANY_GENERAL: Self = Self::new(u32::MAX, 0);

    /// The set with these masks of general and fixed counters.
    pub const fn new(general: u32, fixed: u32) -> Self {
        Self(general as u64 | (fixed as u64) << PER_KIND)
    }

    /// The first `general` general counters and the first `fixed` fixed ones, up to 32 of each.
    pub const fn first(general: u8, fixed: u8) -> Self {
        const fn low_bits(count: u8) -> u32 {
            if count < PER_KIND { (1 << count) - 1 } else { u32::MAX }
        }
        Self::new(low_bits(general), low_bits(fixed))
    }

    /// The set with this layout.
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// The layout described on the type.
    pub const fn bits(self) -> u64 {
        self.0
    }

    /// Only the general counters.
    pub const fn general(self) -> Self {
        Self(self.0 & Self::ANY_GENERAL.0)
    }

    /// Only the fixed counters.
    pub const fn fixed(self) -> Self {
        Self(self.0 & !Self::ANY_GENERAL.0)
    }

    /// This set and `counter`.
    #[must_use]
    pub const fn with(self, counter: Counter) -> Self {
        Self(self.0 | 1 << counter.0)
    }

    /// Whether `counter` is a member.
    pub const fn contains(self, counter: Counter) -> bool {
        self.0 >> counter.0 & 1 == 1
    }

    /// The number of members.
    pub const fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// Whether there is no member.
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The members, general counters first.
    pub fn iter(self) -> impl Iterator<Item = Counter> + Clone {
        let mut rest = self.0;
        core::iter::from_fn(move || {
            let lowest = Counter::from_bit(rest.trailing_zeros() as u8)?;
            rest &= rest - 1;
            Some(lowest)
        })
    }
}

impl From<Counter> for CounterSet {
    fn from(counter: Counter) -> Self {
        Self::EMPTY.with(counter)
    }
}

impl FromIterator<Counter> for CounterSet {
    fn from_iter<I: IntoIterator<Item = Counter>>(counters: I) -> Self {
        counters.into_iter().fold(Self::EMPTY, Self::with)
    }
}

impl BitOr for CounterSet {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for CounterSet {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for CounterSet {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// Prints as `0-3,5`, `fixed 1`, `0-3, fixed 0-2` or `none`.
impl fmt::Display for CounterSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("none");
        }
        let numbers = |set: Self| set.iter().map(|counter| u32::from(counter.number()));
        crate::cpu_set::write_ranges(f, numbers(self.general()))?;
        if !self.fixed().is_empty() {
            f.write_str(if self.general().is_empty() { "fixed " } else { ", fixed " })?;
        }
        crate::cpu_set::write_ranges(f, numbers(self.fixed()))
    }
}

impl fmt::Debug for CounterSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CounterSet({self})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::string::ToString;

    #[test]
    fn sets_print_as_ranges() {
        assert_eq!(CounterSet::new(0b10_1111, 0).to_string(), "0-3,5");
        assert_eq!(CounterSet::first(2, 3).to_string(), "0-1, fixed 0-2");
        assert_eq!(CounterSet::new(0, 2).to_string(), "fixed 1");
        assert_eq!(CounterSet::EMPTY.to_string(), "none");
    }

    #[test]
    fn the_layout_is_that_of_global_ctrl() {
        assert_eq!(CounterSet::first(2, 3).bits(), 0x7_0000_0003);
        assert_eq!(CounterSet::first(200, 200).iter().count(), 64);
        assert_eq!(Counter::general(32), None);
    }
}
