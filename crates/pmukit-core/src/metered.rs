//! Any x86 register as an event.

use crate::{Field, RegisterAddress};

/// Some bits of one register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegisterBits {
    /// The register.
    pub address: RegisterAddress,
    low: u8,
    high: u8,
}

impl RegisterBits {
    /// The bits of `field` there.
    pub const fn new(address: RegisterAddress, field: Field) -> Self {
        Self { address, low: field.low(), high: field.high() }
    }

    /// Which bits they are.
    pub const fn field(self) -> Field {
        Field::bits("", self.high, self.low)
    }
}

/// What another register's field does to a quantity, as RAPL's units do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Relation {
    /// The quantity is halved that many times.
    Halved,
    /// It is doubled that many times.
    Doubled,
    /// It is the distance below that.
    Below,
}

/// How a register is followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Following {
    /// Its gain is counted, and it takes many seconds to wrap. If it is [`Relation::Halved`], the
    /// count is in units of 2^-32.
    Slow,
    /// The same, but it may move as fast as any event.
    Fast,
    /// It is read often. A tally is its value times the microseconds for which that held: see
    /// [`Reading::into_mean`](crate::Reading::into_mean).
    Sampled,
}

/// Which CPUs reach the same copy of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Sharing {
    /// Each has its own.
    Thread,
    /// The threads of a core.
    Core,
    /// The cores that share a second-level cache.
    Module,
    /// A whole package.
    Package,
}

impl Sharing {
    /// Its name in files and in JSON.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Thread => "thread",
            Self::Core => "core",
            Self::Module => "module",
            Self::Package => "package",
        }
    }
}

/// A register, or a field of one, that a back end only reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct MeteredRegister {
    /// Where it is.
    pub bits: RegisterBits,
    /// How it is followed.
    pub following: Following,
    /// It is read on one of the CPUs that share it.
    pub sharing: Option<Sharing>,
    /// What its unit depends on.
    pub reference: Option<(Relation, RegisterBits)>,
    /// The register's bit that must be set for it to mean anything.
    pub valid: Option<u8>,
}

impl MeteredRegister {
    /// One that each CPU has, and that depends on nothing.
    pub const fn new(bits: RegisterBits, following: Following) -> Self {
        Self { bits, following, sharing: None, reference: None, valid: None }
    }
}
