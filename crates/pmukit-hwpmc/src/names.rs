//! libpmc's names for events: which it has, which stand for generic events, and which count wrongly.

use std::ffi::CString;

use pmukit_core::{Cause, Failure, GenericEvent, PerfType, ResolvedEvent};

use crate::abi::Class;
use crate::driver::Driver;

/// What the generic events are called where pmukit does not encode them itself.
const GENERIC: [(GenericEvent, &str, Option<&str>); 9] = [
    (GenericEvent::Cycles, "CPU_CYCLES", Some("PM_CYC")),
    (GenericEvent::Instructions, "INST_RETIRED", Some("PM_INST_CMPL")),
    (GenericEvent::CacheReferences, "L1D_CACHE", None),
    (GenericEvent::CacheMisses, "L1D_CACHE_REFILL", None),
    (GenericEvent::Branches, "BR_RETIRED", None),
    (GenericEvent::BranchMisses, "BR_MIS_PRED", Some("PM_BR_MPRED_CMPL")),
    (GenericEvent::BusCycles, "BUS_CYCLES", None),
    (GenericEvent::StalledCyclesFrontend, "STALL_FRONTEND", None),
    (GenericEvent::StalledCyclesBackend, "STALL_BACKEND", None),
];

/// The commonest of libpmc's names for the K8, and what to ask for instead.
const K8_SUCCESSORS: [(&str, &str); 6] = [
    ("k8-bu-cpu-clk-unhalted", "cycles"),
    ("k8-fr-retired-x86-instructions", "instructions"),
    ("k8-fr-retired-branches", "branches"),
    ("k8-fr-retired-branches-mispredicted", "branch-misses"),
    ("k8-dc-miss", "l1d-cache-misses"),
    ("k8-ic-miss", "l1i-cache-misses"),
];

/// libpmc ignores letter case, and which mark parts the words.
fn is_same(name: &str, other: &str) -> bool {
    let fold = |byte: u8| if b"-. ".contains(&byte) { b'_' } else { byte.to_ascii_lowercase() };
    name.bytes().map(fold).eq(other.bytes().map(fold))
}

pub(crate) fn has_prefix(name: &str, prefix: &str) -> bool {
    name.get(..prefix.len()).is_some_and(|start| is_same(start, prefix))
}

/// Whether the event is counted by something other than the core's counters.
pub(crate) fn needs_no_counter(name: &str) -> bool {
    has_prefix(name, "soft") || has_prefix(name, "tsc")
}

impl Driver {
    /// Since the tables came, AMD's driver takes the library's selector as it is, and for the older
    /// names the library leaves the event out of that.
    fn loses_k8_events(&self) -> bool {
        self.library.knows_tables() && self.has_class(Class::K8)
    }

    /// The older names that work. The library cannot list those of its table for the CPU.
    pub(crate) fn event_names(&self) -> Vec<String> {
        let classes = self.info.classes().map(|info| info.class);
        let classes = classes.filter(|&class| class != Class::K8 || !self.loses_k8_events());
        let names = |class| {
            let prefix = if class == Class::SOFT { "SOFT-" } else { "" };
            self.library.event_names(class).into_iter().map(move |name| format!("{prefix}{name}"))
        };
        classes.flat_map(names).collect()
    }

    pub(crate) fn has_event(&self, name: &str) -> bool {
        CString::new(name).is_ok_and(|name| self.library.table_has(&name))
            || self.event_names().iter().any(|known| is_same(known, name))
    }

    /// libpmc's name for a generic event, if the CPU has it.
    pub(crate) fn generic_name(&self, event: &ResolvedEvent) -> Option<&'static str> {
        let perf = event.sources.first()?.perf.filter(|perf| perf.kind == PerfType::HARDWARE)?;
        let &(_, arm, power) = GENERIC.iter().find(|row| row.0 as u64 == perf.config)?;
        let arm = self.has_class(Class::ARMV8).then_some(arm);
        let name = arm.or(power.filter(|_| self.has_class(Class::POWER8)))?;
        // The older tables list events that a core need not have.
        let in_table = || CString::new(name).is_ok_and(|name| self.library.table_has(&name));
        if self.library.has_table() { in_table() } else { self.has_event(name) }.then_some(name)
    }

    /// Refuses one of the older names where it would read 0.
    pub(crate) fn check_older_name(&self, name: &str) -> Result<(), Failure> {
        if !self.loses_k8_events() || needs_no_counter(name) {
            return Ok(());
        }
        let message = "this release of hwpmc counts nothing for libpmc's older AMD names";
        Err(Failure::new(Cause::NoSuchEvent, message).with_remedy(
            match K8_SUCCESSORS.iter().find(|(old, _)| is_same(old, name)) {
                Some((_, successor)) => format!("ask for `{successor}`"),
                None => "`pmukit list` gives this CPU's names".into(),
            },
        ))
    }
}
