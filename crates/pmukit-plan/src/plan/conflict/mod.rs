//! A minimal set of events that clash.

mod wording;

use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;
use core::fmt;

use pmukit_core::{Counter, CounterSet, GroupRule, Order, ResolvedEvent};

use super::needs::CoreEvents;

/// Events that do not fit together, and do fit when any one is left out. It prints as its
/// explanation and then its remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    core: usize,
    events: Vec<usize>,
    shortage: Shortage,
    resource: String,
    holders: Vec<(Counter, usize)>,
    reserved: CounterSet,
    explanation: String,
    remedy: String,
}

/// What the events of a [`Conflict`] run short of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Shortage {
    /// Counters that they can use.
    Counters,
    /// The Pentium 4's event selection registers.
    Escrs,
    /// Registers or fields that hold one value for all counters.
    SharedRegisters,
    /// One of them tolerates no other.
    Company,
    /// A POWER event group that holds them all.
    Groups,
    /// Another event, without which one of them does not count.
    Companion,
}

impl Shortage {
    /// Its name in JSON.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Counters => "counters",
            Self::Escrs => "escrs",
            Self::SharedRegisters => "shared-registers",
            Self::Company => "taken-alone",
            Self::Groups => "groups",
            Self::Companion => "companion",
        }
    }
}

impl Conflict {
    /// The type of core on which they clash, by position in [`Target::cores`](crate::Target::cores).
    pub fn core(&self) -> usize {
        self.core
    }

    /// Their positions among the events, ascending.
    pub fn events(&self) -> &[usize] {
        &self.events
    }

    /// The kind of thing that they run short of.
    pub fn shortage(&self) -> Shortage {
        self.shortage
    }

    /// That thing by name, such as `counter 1` or `CRU_ESCR0 and CRU_ESCR1`.
    pub fn resource(&self) -> &str {
        &self.resource
    }

    /// The counters that all but the last of the events get, with each one's event.
    pub fn holders(&self) -> &[(Counter, usize)] {
        &self.holders
    }

    /// The reserved counters that the events could otherwise use.
    pub fn reserved(&self) -> CounterSet {
        self.reserved
    }

    /// Why they clash, in one sentence.
    pub fn explanation(&self) -> &str {
        &self.explanation
    }

    /// What to change so that the rest fit, in one sentence.
    pub fn remedy(&self) -> &str {
        &self.remedy
    }

    /// The conflict among `events` on this core, if there is one.
    pub(super) fn among(core: &CoreEvents<'_>, events: &[usize]) -> Option<Self> {
        let events = core.counted(events);
        let fits = core.fit(&events) && !core.lack_a_companion(&events);
        (!fits).then(|| Self::within(core, &events))
    }

    /// The conflict among `events`, which need this core's counters and are known not to fit.
    pub(super) fn within(core: &CoreEvents<'_>, events: &[usize]) -> Self {
        let pick = |positions: &[usize]| positions.iter().map(|&n| events[n]).collect::<Vec<_>>();
        let clashing = pmukit_solver::minimal_clash(events.len(), |subset| core.fit(&pick(subset)));
        let lonely = || {
            let needs_company = |&&event: &&usize| core.lack_a_companion(&[event]);
            events.iter().find(needs_company).map_or_else(|| events.to_vec(), |&event| vec![event])
        };
        let mut members = clashing.map_or_else(lonely, |positions| pick(&positions));
        members.order();
        wording::explain(core, members)
    }

    /// Adapts the remedy to events that cannot be in two passes.
    pub(super) fn within_a_unit(mut self, events: &[ResolvedEvent]) -> Self {
        let group = |&event: &usize| events[event].group.filter(|it| it.rule != GroupRule::Weak);
        if let [first, _, ..] = &self.events[..] {
            let in_braces =
                group(first).is_some() && self.events.iter().all(|it| group(it) == group(first));
            self.remedy = String::from(if in_braces {
                "They are in one {group}, which must fit in one pass: move one of them out of the \
                 braces, or add `:W` after the braces to let the group be split."
            } else {
                "They must share a pass, since an event counts nothing without those that tag for \
                 it: leave one out, or give each counting event its own taggers in {braces}."
            });
        }
        self
    }
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.explanation, self.remedy)
    }
}
