//! What one x86 PMU has: its register scheme, counters and optional fields.

use pmukit_core::{Counter, CounterSet, CpuIdentity, Family, Pmu, Width, X86Identity};

use crate::amd::Amd;
use crate::errata::Errata;
use crate::intel::Intel;
use crate::netburst::{HyperThread, NetBurst};
use crate::pentium::Pentium;

/// The layout of a PMU's registers, with what varies inside each family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scheme {
    Pentium(Pentium),
    NetBurst(NetBurst),
    Intel(Intel),
    Amd(Amd),
}

/// The encoder, planner and decoder for one x86 core PMU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct X86Pmu {
    pub(crate) scheme: Scheme,
    counters: CounterSet,
    counters_without_smt: Option<CounterSet>,
    pub(crate) smt: bool,
    pub(crate) errata: Errata,
    pub(crate) general_width: Width,
    pub(crate) fixed_width: Width,
}

impl X86Pmu {
    /// The encoder for `pmu`, or `None` if it is not an x86 PMU.
    ///
    /// Optional fields and counter widths follow from the processor's model. On a running machine,
    /// [`X86Pmu::with_cpuid`] replaces them with what the processor reports.
    #[inline]
    pub fn new(pmu: &Pmu) -> Option<Self> {
        let identity: Option<X86Identity> = match pmu.identity {
            Some(CpuIdentity::X86(identity)) => Some(identity),
            _ => None,
        };
        let scheme = match pmu.family {
            Family::P5 => Scheme::Pentium(Pentium::of(identity)),
            Family::WinChipC6 | Family::WinChip2 => Scheme::Pentium(Pentium::WinChip),
            Family::ViaC3 => Scheme::Pentium(Pentium::ViaC3),
            Family::P6 => Scheme::Intel(Intel::new(0, identity, None)),
            Family::NetBurst => Scheme::NetBurst(NetBurst::new(identity)),
            Family::Intel { version } => {
                Scheme::Intel(Intel::new(version.max(1), identity, pmu.core_type))
            }
            Family::Amd => Scheme::Amd(Amd::new(identity, pmu.counters)),
            _ => return None,
        };
        let width = match scheme {
            Scheme::Pentium(_) | Scheme::NetBurst(_) => Width::BITS_40,
            Scheme::Intel(intel) => intel.usual_width(),
            Scheme::Amd(_) => Width::BITS_48,
        };
        Some(Self {
            scheme,
            counters: pmu.counters,
            counters_without_smt: pmu.counters_without_smt,
            smt: true,
            errata: Errata::of(identity),
            general_width: width,
            fixed_width: width,
        })
    }

    /// Says whether simultaneous multithreading is on, as is assumed. Without it, Intel's cores from
    /// Sandy Bridge to Cascade Lake have eight general counters, and a Pentium 4 has no thread 1.
    #[must_use]
    pub fn with_smt(mut self, on: bool) -> Self {
        self.smt = on;
        self
    }

    /// Keeps to one hyper-thread's half of a Pentium 4's counters and ESCRs, and counts and
    /// interrupts that thread. Other families ignore it, since their threads share no register.
    #[must_use]
    pub fn with_hyper_thread(mut self, thread: HyperThread) -> Self {
        if let Scheme::NetBurst(netburst) = &mut self.scheme {
            netburst.half = Some(thread);
        }
        self
    }

    /// Says whether Intel's general counters have the alias that takes full-width writes, as bit 13
    /// of IA32_PERF_CAPABILITIES tells. Without it a write takes 32 bits and extends their sign.
    #[must_use]
    #[doc(hidden)]
    pub fn with_full_width_writes(mut self, present: bool) -> Self {
        if let Scheme::Intel(intel) = &mut self.scheme {
            intel.full_width_alias = present && intel.version > 0;
        }
        self
    }

    /// The counters that placements may use.
    pub fn counters(&self) -> CounterSet {
        let described = self.counters_without_smt.filter(|_| !self.smt).unwrap_or(self.counters);
        let addressable = match self.scheme {
            Scheme::Pentium(pentium) => pentium.counters(),
            Scheme::NetBurst(netburst) => netburst.counters(),
            Scheme::Intel(intel) => intel.counters(),
            Scheme::Amd(amd) => amd.counters(),
        };
        described & addressable
    }

    /// The counters whose registers exist with any of the options.
    pub(crate) fn every_counter(&self) -> CounterSet {
        match self.scheme {
            Scheme::NetBurst(_) => NetBurst::EVERY_COUNTER,
            _ => self.counters() | self.clone().with_smt(false).counters(),
        }
    }

    /// Where `counter` wraps.
    pub fn width(&self, counter: Counter) -> Width {
        if counter.is_fixed() { self.fixed_width } else { self.general_width }
    }

    /// Whether a counter can be stopped. Those of the WinChip and the VIA C3 always run, so their
    /// programs have no stop writes and a count is the difference of two reads.
    pub fn is_stoppable(&self) -> bool {
        !matches!(self.scheme, Scheme::Pentium(Pentium::WinChip | Pentium::ViaC3))
    }
}
