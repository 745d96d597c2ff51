//! The description of one core PMU.

use alloc::borrow::Cow;

use crate::{CoreType, CounterSet, CpuIdentity};

/// Names a PMU's register scheme. The x86 and POWER crates know what each name means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Family {
    /// Pentium and Pentium MMX.
    P5,
    /// WinChip C6.
    WinChipC6,
    /// WinChip 2 and 3.
    WinChip2,
    /// VIA C3.
    ViaC3,
    /// Pentium Pro, II, III and M.
    P6,
    /// Pentium 4.
    NetBurst,
    /// Intel's architectural performance monitoring, from Core Solo on.
    Intel {
        /// The version in CPUID leaf 0xA.
        version: u8,
    },
    /// AMD from the K7 on. The identity tells the generation.
    Amd,
    /// Arm's PMUv3.
    Arm,
    /// PowerPC 970.
    Ppc970,
    /// POWER4 and POWER4+.
    Power4,
    /// POWER5.
    Power5,
    /// POWER5+ and POWER5++.
    Power5Plus,
    /// POWER6.
    Power6,
    /// POWER7 and POWER7+.
    Power7,
    /// POWER8.
    Power8,
    /// POWER9.
    Power9,
    /// POWER10 and Power11.
    Power10,
    /// P.A. Semi's PA6T.
    Pa6t,
    /// A PMU of which only the events and their counters are known.
    Other,
}

/// One core PMU. A hybrid processor has one for each type of core.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pmu {
    /// Its name in messages, such as `skylakex` or `alderlake-gracemont`.
    pub name: Cow<'static, str>,
    /// Its register scheme.
    pub family: Family,
    /// The processor it belongs to. For a CPU chosen by name, a typical member.
    pub identity: Option<CpuIdentity>,
    /// The type of core, on a hybrid Intel part.
    pub core_type: Option<CoreType>,
    /// The counters of one logical CPU.
    pub counters: CounterSet,
    /// The counters with simultaneous multithreading off, where there are more.
    pub counters_without_smt: Option<CounterSet>,
}

impl Pmu {
    /// A PMU that is tied to no particular processor.
    pub const fn new(name: Cow<'static, str>, family: Family, counters: CounterSet) -> Self {
        Self { name, family, identity: None, core_type: None, counters, counters_without_smt: None }
    }
}
