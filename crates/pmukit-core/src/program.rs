//! Where events go, and the register writes that put them there.

use alloc::vec::Vec;

use crate::{Counter, Register, Width};

/// One event's place in a [`Placement`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    /// The counter that it gets.
    pub counter: Counter,
    /// Which of its [`Routes`](crate::Routes) it takes, by position.
    pub route: u8,
}

/// Events that fit on a PMU at the same time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placement {
    /// One slot for each request, in the order of the requests.
    pub slots: Vec<Slot>,
    /// The group that holds them, on CPUs that count in groups.
    pub group: Option<GroupNumber>,
}

impl From<Vec<Slot>> for Placement {
    fn from(slots: Vec<Slot>) -> Self {
        Self { slots, group: None }
    }
}

/// The number of a POWER event group, as its source numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupNumber(pub u16);

/// One write to a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RegisterWrite {
    /// Where.
    pub register: Register,
    /// The value on an otherwise idle PMU.
    pub value: u64,
    /// The bits that are ours. The rest belong to other users of the PMU and must be kept.
    pub owned: u64,
    /// What the register is for.
    pub role: RegisterRole,
}

impl RegisterWrite {
    /// A write of the whole register.
    pub const fn whole(register: Register, role: RegisterRole, value: u64) -> Self {
        Self { register, value, owned: u64::MAX, role }
    }

    /// A write of the `owned` bits of a register that several counters share.
    pub const fn shared(register: Register, owned: u64, value: u64) -> Self {
        Self { register, value, owned, role: RegisterRole::Control }
    }

    /// The value to write when the register holds `current`.
    pub const fn merged_into(&self, current: u64) -> u64 {
        current & !self.owned | self.value & self.owned
    }
}

/// What a register is for, which decides whether it can be read back and restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RegisterRole {
    /// It selects or enables, and holds what was written.
    Control,
    /// It counts.
    Count,
    /// Writing it acts, as by clearing overflow bits, and leaves no value behind.
    Command,
}

/// The operand of x86's `rdpmc` instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RdpmcIndex(pub u32);

/// Where one event's count is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CounterRead {
    /// The counter's register.
    pub register: Register,
    /// Where it wraps.
    pub width: Width,
    /// How to read it without a system call, on CPUs that can.
    pub rdpmc: Option<RdpmcIndex>,
}

/// The register accesses that run a [`Placement`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Program {
    /// In order, what takes an idle PMU to counting.
    pub start: Vec<RegisterWrite>,
    /// One read for each request, in the order of the requests.
    pub reads: Vec<CounterRead>,
    /// In order, what stops the counters and leaves their values to be read.
    pub stop: Vec<RegisterWrite>,
}
