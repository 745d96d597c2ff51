//! One hardware event as the user asked for it.

use core::num::NonZeroU64;

use crate::{EventId, Privilege, Selection, Virtualization};

/// An event with the user's modifiers applied: the input of every encoder and planner.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// The table row that it came from, unless it is a raw code.
    pub event: Option<EventId>,
    /// Which event.
    pub selection: Selection,
    /// Which code counts.
    pub privilege: Privilege,
    /// Whether guests count.
    pub virtualization: Virtualization,
    /// Interrupt after this many events. Without it no interrupt bit is set.
    pub period: Option<NonZeroU64>,
    /// Fields that only the Pentium 4 has.
    pub netburst: NetBurstOptions,
}

impl From<Selection> for Request {
    fn from(selection: Selection) -> Self {
        Self { selection, ..Self::default() }
    }
}

/// The ESCR and CCCR fields that other families lack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct NetBurstOptions {
    /// The levels that count on the other hyper-thread, if any do.
    pub sibling_privilege: Option<Privilege>,
    /// Turn the comparison on even though threshold, complement and edge are all clear.
    pub compare: bool,
    /// When to count.
    pub active_threads: ActiveThreads,
    /// Start when the partner counter overflows.
    pub cascade: bool,
    /// Overflow at every increment.
    pub force_overflow: bool,
}

/// How many of a Pentium 4's hyper-threads must be running for a counter to move.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ActiveThreads {
    /// Neither.
    None,
    /// Exactly one.
    Single,
    /// Both.
    Both,
    /// One or both. The only valid choice without Hyper-Threading.
    #[default]
    Any,
}

/// The hardware events that perf_event names on every CPU. The discriminant is perf's `config`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GenericEvent {
    /// Core cycles while not halted.
    Cycles = 0,
    /// Retired instructions.
    Instructions = 1,
    /// Accesses to the last-level cache, or the nearest that the CPU offers.
    CacheReferences = 2,
    /// Misses of that cache.
    CacheMisses = 3,
    /// Retired branches.
    Branches = 4,
    /// Mispredicted branches.
    BranchMisses = 5,
    /// Bus clock cycles.
    BusCycles = 6,
    /// Cycles in which the front end delivers nothing.
    StalledCyclesFrontend = 7,
    /// Cycles in which the back end accepts nothing.
    StalledCyclesBackend = 8,
    /// Cycles at the nominal frequency.
    RefCycles = 9,
}

/// An x86 register that counts by itself and takes no counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FreeRunning {
    /// The time-stamp counter.
    Tsc,
    /// Actual cycles while awake.
    Aperf,
    /// Reference cycles while awake.
    Mperf,
    /// RAPL energy, in units of 2^-32 joules whatever the hardware's own unit.
    Energy(EnergyDomain),
    /// Any other.
    Register(crate::MeteredRegister),
}

/// What a RAPL register meters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EnergyDomain {
    /// The whole package.
    Package,
    /// The cores.
    Cores,
    /// Integrated graphics.
    Graphics,
    /// Memory.
    Dram,
    /// The whole platform.
    Platform,
}
