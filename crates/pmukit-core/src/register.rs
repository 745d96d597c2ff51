//! Registers and their fields.

use core::fmt;

/// The number of an MSR, a POWER special-purpose register or an Arm system register.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RegisterAddress(pub u32);

impl fmt::Display for RegisterAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl fmt::Debug for RegisterAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A register under its manual's name, which is how it prints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register {
    stem: &'static str,
    number: Option<u8>,
    address: RegisterAddress,
}

impl Register {
    /// A register that stands alone.
    pub const fn new(name: &'static str, address: RegisterAddress) -> Self {
        Self { stem: name, number: None, address }
    }

    /// One of a series, named `stem` followed by `number`.
    pub const fn numbered(stem: &'static str, number: u8, address: RegisterAddress) -> Self {
        Self { stem, number: Some(number), address }
    }

    /// Where it is.
    pub const fn address(self) -> RegisterAddress {
        self.address
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.stem)?;
        self.number.map_or(Ok(()), |number| write!(f, "{number}"))
    }
}

/// A run of bits in a register. Bit 0 is the least significant, on POWER too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    name: &'static str,
    high: u8,
    low: u8,
}

/// A value that its field cannot hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{value:#x} is too large for {}, which holds at most {:#x}", field.name, field.max())]
pub struct FieldOverflow {
    /// The field.
    pub field: Field,
    /// What it was given.
    pub value: u64,
}

impl Field {
    /// Bits `high` down to `low`. Meant for constants, where a bad range fails the build.
    ///
    /// # Panics
    ///
    /// Unless `low <= high < 64`.
    pub const fn bits(name: &'static str, high: u8, low: u8) -> Self {
        assert!(low <= high && high < 64);
        Self { name, high, low }
    }

    /// A single bit. It panics like [`Field::bits`].
    pub const fn bit(name: &'static str, bit: u8) -> Self {
        Self::bits(name, bit, bit)
    }

    /// Its name.
    pub const fn name(self) -> &'static str {
        self.name
    }

    /// Its highest bit.
    pub const fn high(self) -> u8 {
        self.high
    }

    /// Its lowest bit.
    pub const fn low(self) -> u8 {
        self.low
    }

    /// The largest value that it holds.
    pub const fn max(self) -> u64 {
        u64::MAX >> (63 - (self.high - self.low))
    }

    /// Its bits, in place.
    pub const fn mask(self) -> u64 {
        self.max() << self.low
    }

    /// Its value in `register`.
    pub const fn get(self, register: u64) -> u64 {
        register >> self.low & self.max()
    }

    /// `value` moved into place. A value too large is an error, never masked.
    pub const fn encode(self, value: u64) -> Result<u64, FieldOverflow> {
        if value > self.max() {
            Err(FieldOverflow { field: self, value })
        } else {
            Ok(value << self.low)
        }
    }

    /// Its mask if `on`, else 0.
    pub const fn flag(self, on: bool) -> u64 {
        if on { self.mask() } else { 0 }
    }
}

/// How many bits a counter has before it wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Width(u8);

impl Width {
    /// POWER's and Arm's counters, and RAPL's.
    pub const BITS_32: Self = Self(32);
    /// Intel's counters up to Core 2.
    pub const BITS_40: Self = Self(40);
    /// AMD's counters, and Intel's from Nehalem on.
    pub const BITS_48: Self = Self(48);
    /// The time-stamp counter.
    pub const BITS_64: Self = Self(64);

    /// A width from 1 to 64.
    pub const fn new(bits: u8) -> Option<Self> {
        if matches!(bits, 1..=64) { Some(Self(bits)) } else { None }
    }

    /// The number of bits.
    pub const fn bits(self) -> u8 {
        self.0
    }

    /// The largest count.
    pub const fn max(self) -> u64 {
        u64::MAX >> (64 - self.0)
    }

    /// The events between two values of a counter that wrapped at most once.
    pub const fn elapsed(self, earlier: u64, later: u64) -> u64 {
        later.wrapping_sub(earlier) & self.max()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_oversized_value_is_refused() {
        let counter_mask = Field::bits("cmask", 31, 24);
        assert_eq!(counter_mask.encode(0xff), Ok(0xff00_0000));
        assert_eq!(counter_mask.encode(0x100).unwrap_err().value, 0x100);
        assert_eq!(Field::bits("all", 63, 0).get(u64::MAX), u64::MAX);
    }

    #[test]
    fn differences_are_taken_modulo_the_width() {
        assert_eq!(Width::BITS_40.elapsed(0xff_ffff_fffe, 3), 5);
        assert_eq!(Width::BITS_64.elapsed(u64::MAX, 0), 1);
    }
}
