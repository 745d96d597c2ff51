//! The processors that the stand-in can have, as the driver sees them.

use pmukit_core::RegisterAddress;
use pmukit_sim::{Model, Signal};

/// A processor. Those without a simulator validate controls, and their counters stay at 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "their names say it")]
pub enum Processor {
    /// One of which the driver knows only the time-stamp counter.
    Unknown,
    Pentium,
    PentiumMmx,
    WinChip2,
    ViaC3,
    PentiumIii,
    CoreDuo,
    /// Later than the driver, which takes it for a Pentium Pro.
    SandyBridge,
    Pentium4,
    Pentium4HyperThreaded,
    Core2,
    Atom,
    Nehalem,
    Westmere,
    K7,
    K8,
    /// A dual-core K8 of revision E.
    K8RevisionE,
    Amd10h,
    Ppc970,
    Power5,
}

/// The driver's groups of processors, each with its own checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rules {
    Generic,
    P5,
    WinChip,
    C3,
    P6,
    P4,
    Core2,
    Amd,
    PowerPc,
}

pub(super) struct Facts {
    /// As `Target::named` takes it.
    pub(super) name: &'static str,
    pub(super) cpu_type: u32,
    /// 1 for `rdpmc`, 2 for `rdtsc`, 4 for overflow interrupts.
    pub(super) features: u32,
    pub(super) rules: Rules,
    pub(super) counters: u32,
    pub(super) model: Option<Model>,
}

impl Processor {
    /// Every one.
    #[rustfmt::skip]
    pub const ALL: [Self; 20] = {
        use Processor::*;
        [
            Unknown, Pentium, PentiumMmx, WinChip2, ViaC3, PentiumIii, CoreDuo, SandyBridge, Pentium4,
            Pentium4HyperThreaded, Core2, Atom, Nehalem, Westmere, K7, K8, K8RevisionE, Amd10h, Ppc970,
            Power5,
        ]
    };

    pub(super) fn facts(self) -> Facts {
        let (name, cpu_type, features, rules, counters, model) = match self {
            Self::Unknown => ("zen2", 0, 2, Rules::Generic, 0, Some(Model::Zen2)),
            Self::Pentium => ("p5", 1, 2, Rules::P5, 2, None),
            Self::PentiumMmx => ("p5-mmx", 2, 3, Rules::P5, 2, None),
            Self::WinChip2 => ("winchip2", 8, 1, Rules::WinChip, 2, None),
            Self::ViaC3 => ("via-c3", 10, 3, Rules::C3, 1, None),
            Self::PentiumIii => ("piii", 5, 7, Rules::P6, 2, Some(Model::P6)),
            Self::CoreDuo => ("coreduo", 17, 7, Rules::P6, 2, None),
            Self::SandyBridge => ("GenuineIntel-6-2A", 3, 7, Rules::P6, 2, None),
            Self::Pentium4 => ("p4-prescott", 16, 7, Rules::P4, 18, Some(Model::Pentium4)),
            Self::Pentium4HyperThreaded => {
                ("p4-prescott", 16, 7, Rules::P4, 18, Some(Model::Pentium4HyperThreaded))
            }
            Self::Core2 => ("core2", 18, 7, Rules::Core2, 2, Some(Model::Core2)),
            Self::Atom => ("GenuineIntel-6-1C", 20, 7, Rules::Core2, 2, None),
            Self::Nehalem => ("GenuineIntel-6-1A", 21, 7, Rules::Core2, 4, None),
            Self::Westmere => ("GenuineIntel-6-2C", 22, 7, Rules::Core2, 4, None),
            Self::K7 => ("k7", 9, 7, Rules::Amd, 4, Some(Model::K8)),
            Self::K8 => ("AuthenticAMD-15-5", 13, 7, Rules::Amd, 4, Some(Model::K8)),
            Self::K8RevisionE => ("AuthenticAMD-15-21", 15, 7, Rules::Amd, 4, Some(Model::K8)),
            Self::Amd10h => ("amd10h", 19, 7, Rules::Amd, 4, None),
            Self::Ppc970 => ("ppc970", 0, 7, Rules::PowerPc, 8, None),
            Self::Power5 => ("power5", 0, 7, Rules::PowerPc, 6, None),
        };
        Facts { name, cpu_type, features, rules, counters, model }
    }

    /// The Atom is an early one.
    pub(super) fn fixed_counters(self) -> u32 {
        match self.facts().rules {
            _ if self == Self::Atom => 1,
            Rules::Core2 => 3,
            _ => 0,
        }
    }

    pub(super) fn instructions_signal(self) -> Signal {
        match self.facts().rules {
            Rules::P4 => Signal::NetBurst { escr: RegisterAddress(0x3b8), select: 2, mask: 1 },
            _ => Signal::INSTRUCTIONS,
        }
    }

    pub(super) fn cycles_signal(self) -> Signal {
        match self.facts().rules {
            Rules::P4 => Signal::NetBurst { escr: RegisterAddress(0x3a2), select: 0x13, mask: 1 },
            Rules::P6 => Signal::event(0x79, 0),
            Rules::Amd => Signal::event(0x76, 0),
            _ => Signal::INTEL_CYCLES,
        }
    }
}
