//! The events that perf_event names on every processor, in each family's own codes.

use pmukit_core::{Counter, CounterSet, GenericEvent, Route, Selection};

use crate::amd::Amd;
use crate::intel::{self, Intel};
use crate::microarchitecture::Microarchitecture;
use crate::netburst::{NetBurst, numbering};
use crate::pentium::Pentium;
use crate::pmu::{Scheme, X86Pmu};

impl X86Pmu {
    /// This PMU's own form of a generic event, or `None` if it has no event with that meaning.
    pub fn generic(&self, event: GenericEvent) -> Option<Selection> {
        match self.scheme {
            Scheme::Pentium(pentium) => on_pentium(pentium, event),
            Scheme::NetBurst(netburst) => on_netburst(netburst, event),
            Scheme::Intel(intel) if intel.version == 0 => on_p6(event),
            Scheme::Intel(intel) => on_architectural(intel, self.counters(), event),
            Scheme::Amd(amd) => on_amd(amd, event),
        }
    }
}

fn on_pentium(pentium: Pentium, event: GenericEvent) -> Option<Selection> {
    let code = match (pentium, event) {
        (Pentium::Classic | Pentium::Mmx | Pentium::Cyrix, GenericEvent::Instructions) => 0x16,
        _ => return None,
    };
    Some(Route::new(code, 0).into())
}

/// Linux's choices, so that a name counts the same through every back end. Its instructions leave
/// out tagged ones, and include those of a mispredicted path.
fn on_netburst(netburst: NetBurst, event: GenericEvent) -> Option<Selection> {
    let (number, mask) = match event {
        GenericEvent::Cycles => (numbering::GLOBAL_POWER_EVENTS, 0b1),
        GenericEvent::Instructions => (numbering::INSTR_RETIRED, 0b101),
        GenericEvent::CacheReferences => (numbering::BSQ_CACHE_REFERENCE, 0x3f),
        GenericEvent::CacheMisses => (numbering::BSQ_CACHE_REFERENCE, 0x700),
        GenericEvent::Branches => (numbering::RETIRED_BRANCH_TYPE, 0b1_1110),
        GenericEvent::BranchMisses => (numbering::MISPRED_BRANCH_RETIRED, 0b1),
        _ => return None,
    };
    netburst.selection(number, mask)
}

fn on_p6(event: GenericEvent) -> Option<Selection> {
    let code = match event {
        GenericEvent::Cycles => 0x0079,
        GenericEvent::Instructions => 0x00c0,
        GenericEvent::CacheReferences => 0x0f2e,
        GenericEvent::CacheMisses => 0x012e,
        GenericEvent::BusCycles => 0x0062,
        GenericEvent::Branches => 0x00c4,
        GenericEvent::BranchMisses => 0x00c5,
        _ => return None,
    };
    Some(intel::route_of(code).into())
}

fn on_architectural(intel: Intel, counters: CounterSet, event: GenericEvent) -> Option<Selection> {
    use Microarchitecture::{Nehalem, SandyBridge, SandyBridgeServer, Westmere};
    // Each code with its bit in CPUID leaf 0xA's EBX.
    let (code, bit) = match event {
        GenericEvent::Cycles => (0x003c, 0),
        GenericEvent::Instructions => (0x00c0, 1),
        GenericEvent::BusCycles => (0x013c, 2),
        GenericEvent::CacheReferences => (0x4f2e, 3),
        GenericEvent::CacheMisses => (0x412e, 4),
        GenericEvent::Branches => (0x00c4, 5),
        GenericEvent::BranchMisses => (0x00c5, 6),
        GenericEvent::RefCycles => {
            let counter = Counter::fixed(2).filter(|&counter| counters.contains(counter))?;
            return Some(intel::fixed_route(counter).into());
        }
        GenericEvent::StalledCyclesFrontend
            if matches!(intel.core, Nehalem | Westmere | SandyBridge | SandyBridgeServer) =>
        {
            // The cycles in which no micro-operation is issued.
            let mut selection = Selection::from(intel::route_of(0x010e));
            (selection.filter.threshold, selection.filter.invert) = (1, true);
            return Some(selection);
        }
        _ => return None,
    };
    (intel.missing_events >> bit & 1 == 0).then(|| intel::route_of(code).into())
}

fn on_amd(amd: Amd, event: GenericEvent) -> Option<Selection> {
    let zen = amd.is_zen();
    let code = match event {
        GenericEvent::Cycles => 0x0076,
        GenericEvent::Instructions => 0x00c0,
        GenericEvent::Branches => 0x00c2,
        GenericEvent::BranchMisses => 0x00c3,
        GenericEvent::CacheReferences if zen => 0xff60,
        GenericEvent::CacheMisses if zen => 0x0964,
        // The K7 lacks these two, and with no family named the codes cannot be chosen.
        GenericEvent::CacheReferences if amd.family >= Some(0xf) => 0x077d,
        GenericEvent::CacheMisses if amd.family >= Some(0xf) => 0x077e,
        GenericEvent::StalledCyclesFrontend if !zen && amd.family.is_some() => 0x00d0,
        GenericEvent::StalledCyclesBackend if !zen && amd.family.is_some() => 0x00d1,
        GenericEvent::StalledCyclesFrontend if amd.zen == 1 => 0x0287,
        GenericEvent::StalledCyclesBackend if amd.zen == 1 => 0x0187,
        GenericEvent::StalledCyclesFrontend if zen => 0x00a9,
        GenericEvent::RefCycles if amd.zen >= 4 => return Some(Route::new(0x120, 0x01).into()),
        _ => return None,
    };
    Some(intel::route_of(code).into())
}
