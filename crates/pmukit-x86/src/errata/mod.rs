//! Faults of the hardware that limit where an event may go, or how it must be started.

#[rustfmt::skip]
mod generated;

use core::ops::RangeInclusive;

use pmukit_core::{CounterSet, Privilege, Request, X86Identity, X86Vendor};

use crate::pmu::X86Pmu;

struct Erratum {
    vendor: X86Vendor,
    family: u16,
    /// Each range of models, with its steppings.
    parts: &'static [(RangeInclusive<u8>, RangeInclusive<u8>)],
    /// Bits of CPUID leaf 7's EDX that must be set, and that must be clear, for it to apply.
    leaf_7_edx: (u32, u32),
    effect: Effect,
}

enum Effect {
    /// These counters cannot be trusted.
    Avoid(CounterSet),
    /// These counters stand still when they are to count in user mode alone.
    AvoidInUserMode(CounterSet),
    /// Events with these codes also move the other hyper-thread's counter of the same number.
    Leak(RangeInclusive<u64>),
    /// A general counter must run each of these selectors for a moment before it gets its event.
    Reset(&'static [u64]),
}

/// What decides which errata a processor has. They are looked up only by those who place events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Errata {
    identity: Option<X86Identity>,
    /// 0 unless CPUID has been asked.
    pub(crate) leaf_7_edx: u32,
}

impl Errata {
    pub(crate) const fn of(identity: Option<X86Identity>) -> Self {
        Self { identity, leaf_7_edx: 0 }
    }

    fn effects(self) -> impl Iterator<Item = &'static Effect> {
        let applies = move |erratum: &&Erratum| {
            let Some(X86Identity { vendor, family, model, stepping }) = self.identity else {
                return false;
            };
            let (set, clear) = erratum.leaf_7_edx;
            (erratum.vendor, erratum.family) == (vendor, family)
                && self.leaf_7_edx & (set | clear) == set
                && erratum.parts.iter().any(|(models, steppings)| {
                    models.contains(&model) && stepping.is_none_or(|it| steppings.contains(&it))
                })
        };
        generated::ERRATA.iter().filter(applies).map(|erratum| &erratum.effect)
    }

    /// The counters that would miscount `request`.
    pub(crate) fn avoided(self, request: &Request) -> CounterSet {
        self.effects().fold(CounterSet::EMPTY, |avoided, effect| match *effect {
            Effect::Avoid(counters) => avoided | counters,
            Effect::AvoidInUserMode(counters) if !request.privilege.contains(Privilege::KERNEL) => {
                avoided | counters
            }
            _ => avoided,
        })
    }

    /// What each general counter must run, in order, before it is programmed.
    pub(crate) fn reset_selectors(self) -> impl Iterator<Item = u64> {
        self.effects().flat_map(|effect| match effect {
            Effect::Reset(selectors) => selectors.iter().copied(),
            _ => [].iter().copied(),
        })
    }

    fn leaking_codes(self) -> impl Iterator<Item = &'static RangeInclusive<u64>> {
        self.effects().filter_map(|effect| match effect {
            Effect::Leak(codes) => Some(codes),
            _ => None,
        })
    }
}

impl X86Pmu {
    /// The counters that would miscount `request`, and that Linux may still choose for it.
    pub fn unsafe_under_linux(&self, request: &Request) -> CounterSet {
        let mut in_both_modes = *request;
        in_both_modes.privilege = Privilege::default();
        (self.errata.avoided(request) - self.errata.avoided(&in_both_modes)) & self.counters()
    }

    /// Whether any event of this processor [leaks](X86Pmu::leaks).
    pub fn has_leaks(&self) -> bool {
        self.smt && self.errata.leaking_codes().next().is_some()
    }

    /// Whether `request` also moves the other hyper-thread's counter of the same number, as some
    /// events do from Sandy Bridge to Haswell. Whoever counts on both threads must leave that idle.
    pub fn leaks(&self, request: &Request) -> bool {
        let routes = &request.selection.routes;
        let is_among =
            |codes: &RangeInclusive<u64>| routes.iter().any(|it| codes.contains(&it.code));
        self.smt && self.errata.leaking_codes().any(is_among)
    }
}
