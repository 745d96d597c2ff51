//! A clash between events, put into words that say what to do about it.

use alloc::borrow::ToOwned;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use pmukit_core::{Counter, CounterSet, Order};
use pmukit_power::Clash;
use pmukit_solver::Cause;

use super::{Conflict, Shortage};
use crate::plan::needs::CoreEvents;

/// Finds what `members`, a minimal clashing set, run short of.
pub(super) fn explain(core: &CoreEvents<'_>, members: Vec<usize>) -> Conflict {
    Writer::new(core, members).explain()
}

/// `a`, `a and b`, `a, b and c`.
fn listed(items: impl IntoIterator<Item = String>, conjunction: &str) -> String {
    let mut items: Vec<String> = items.into_iter().collect();
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} {conjunction} {last}", items.join(", ")) }
}

/// Words a minimal clashing set.
struct Writer<'a> {
    core: &'a CoreEvents<'a>,
    members: Vec<usize>,
    holders: Vec<(Counter, usize)>,
    /// The counters that any member can use.
    wanted: CounterSet,
}

/// What is short, its name, and the sentence without its full stop.
type Finding = (Shortage, String, String);

impl<'a> Writer<'a> {
    fn new(core: &'a CoreEvents<'a>, members: Vec<usize>) -> Self {
        let others = &members[..members.len().saturating_sub(1)];
        let slots = core.rules.place(&core.requests(others)).unwrap_or_default().slots;
        let mut holders: Vec<_> =
            slots.iter().map(|slot| slot.counter).zip(others.iter().copied()).collect();
        holders.order();
        let wanted = core.demands(&members).iter().fold(0, |all, demand| all | demand.counters());
        Self { core, members, holders, wanted: CounterSet::from_bits(wanted) }
    }

    fn explain(mut self) -> Conflict {
        let cause =
            pmukit_solver::conflict(&self.core.demands(&self.members), self.core.rules.busy());
        let cause = cause.map(|conflict| conflict.cause);
        if let Some(Cause::Pairs { wanted, .. } | Cause::Counters { wanted }) = cause {
            self.wanted = CounterSet::from_bits(wanted);
        }
        let clash = self.core.power_clash(&self.members);
        let (shortage, resource, sentence) = match (clash, cause) {
            (Some(clash), _) => self.on_power(clash),
            (None, Some(cause)) => self.in_the_solver(&cause),
            (None, None) => self.counters(),
        };
        let reserved = match shortage {
            Shortage::Counters => self.wanted & self.core.rules.reserved,
            Shortage::Groups if !self.wanted.is_empty() => self.core.rules.reserved,
            _ => CounterSet::EMPTY,
        };
        let remedy = match (clash, &self.members[..]) {
            (Some(Clash::NeedsPmc4 { partner }), _) => {
                format!("Add such an event, for example `r{partner:x}`.")
            }
            (_, [_]) if reserved.is_empty() => "Leave it out.".to_owned(),
            (_, [_]) => "Reserve other counters, or leave it out.".to_owned(),
            _ if reserved.is_empty() => {
                "Leave one of them out, or count it in another pass.".to_owned()
            }
            _ => "Leave one of them out, count it in another pass, or reserve fewer counters."
                .to_owned(),
        };
        Conflict {
            core: self.core.position,
            events: self.members,
            shortage,
            resource,
            holders: self.holders,
            reserved,
            explanation: sentence + ".",
            remedy,
        }
    }

    fn name(&self, event: usize) -> String {
        format!("`{}`", self.core.events[event].name)
    }

    fn everyone(&self) -> String {
        listed(self.members.iter().map(|&event| self.name(event)), "and")
    }

    fn counter_names(&self, counters: CounterSet) -> String {
        let rules = &self.core.rules;
        if counters.len() == 1 || rules.power().is_some() {
            return listed(counters.iter().map(|counter| rules.counter_name(counter)), "and");
        }
        let of_kind = |counters: CounterSet, kind: &str| match counters.len() {
            0 => None,
            1 => counters.iter().next().map(|counter| counter.to_string()),
            _ => Some(format!("{kind} {}", counters.to_string().trim_start_matches("fixed "))),
        };
        let kinds =
            [of_kind(counters.general(), "counters"), of_kind(counters.fixed(), "fixed counters")];
        listed(kinds.into_iter().flatten(), "and")
    }

    /// `counter 0 is reserved`, if any of `counters` is.
    fn reserved_among(&self, counters: CounterSet) -> Option<String> {
        let reserved = counters & self.core.rules.reserved;
        let verb = if reserved.len() == 1 { "is" } else { "are" };
        (!reserved.is_empty()).then(|| format!("{} {verb} reserved", self.counter_names(reserved)))
    }

    /// Who has the counters that the last member finds taken.
    fn occupants(&self) -> String {
        let holders = self.holders.iter().map(|&(counter, event)| {
            format!("{} holds {}", self.name(event), self.core.rules.counter_name(counter))
        });
        listed(holders.chain(self.reserved_among(self.wanted)), "and")
    }

    fn counters(&self) -> Finding {
        let (counters, everyone) = (self.counter_names(self.wanted), self.everyone());
        let sentence = match (&self.members[..], self.wanted.len()) {
            ([_], 1) => format!("{everyone} can only use {counters}, which is reserved"),
            ([_], _) => format!("{everyone} can only use {counters}, and {}", self.occupants()),
            ([_, _], 1) => {
                format!("{everyone} both need {counters}, which counts one event at a time")
            }
            ([.., last], _) => format!(
                "{} finds no free counter: these {} events can only use {counters}, where {}",
                self.name(*last),
                self.members.len(),
                self.occupants()
            ),
            ([], _) => String::new(),
        };
        (Shortage::Counters, counters, sentence)
    }

    fn in_the_solver(&self, cause: &Cause) -> Finding {
        let (everyone, counters) = (self.everyone(), self.counter_names(self.wanted));
        let names = |resources: &[u32]| {
            listed(resources.iter().map(|&resource| self.core.rules.resource_name(resource)), "and")
        };
        match cause {
            Cause::Exclusive { resources } => {
                let escrs = names(resources);
                let sentence = format!(
                    "{everyone} each need an event selection register (ESCR) of their own, and can only use {escrs}"
                );
                (Shortage::Escrs, escrs, sentence)
            }
            Cause::Values { resources } => {
                let (registers, each) = (
                    names(resources),
                    if resources.len() == 1 { "which holds" } else { "which each hold" },
                );
                let sentence = format!(
                    "{everyone} need different values in {registers}, {each} one value for all counters"
                );
                (Shortage::SharedRegisters, registers, sentence)
            }
            Cause::Alone { member } => {
                let loner = self.members[*member];
                let others = self
                    .members
                    .iter()
                    .filter(|&&event| event != loner)
                    .map(|&event| self.name(event));
                let sentence = format!(
                    "{} must be the only event on the general counters (Intel marks it TakenAlone), which leaves no room for {}",
                    self.name(loner),
                    listed(others, "and")
                );
                (Shortage::Company, "general counters".to_owned(), sentence)
            }
            Cause::Pairs { paired, .. } => {
                let wide =
                    listed(paired.iter().map(|&position| self.name(self.members[position])), "and");
                let verb = if paired.len() == 1 { "takes" } else { "each take" };
                let reserved = self
                    .reserved_among(self.wanted)
                    .map(|text| format!(", and {text}"))
                    .unwrap_or_default();
                let sentence = format!(
                    "{everyone} cannot all sit on {counters}: {wide} {verb} an even counter and the next one too{reserved}"
                );
                (Shortage::Counters, counters, sentence)
            }
            Cause::Wiring { resources, .. } => {
                let sentence = format!(
                    "{everyone} need more counters than {} lead to, since each of those registers serves one event and is wired to only some of {counters}, where {}",
                    names(resources),
                    self.occupants()
                );
                (Shortage::Counters, counters, sentence)
            }
            _ => self.counters(),
        }
    }

    fn on_power(&self, clash: Clash) -> Finding {
        let (everyone, rules) = (self.everyone(), &self.core.rules);
        match clash {
            Clash::NoCommonGroup if self.members.len() > 1 => {
                let reserved = self
                    .reserved_among(rules.reserved)
                    .map(|text| format!(" while {text}"))
                    .unwrap_or_default();
                let all = if self.members.len() == 2 { "both" } else { "all of" };
                let sentence = format!(
                    "{} counts events in ready-made groups, one group at a time, and no group holds {all} {everyone}{reserved}",
                    rules.name
                );
                (Shortage::Groups, "event group".to_owned(), sentence)
            }
            Clash::NoCommonGroup if self.wanted.is_empty() => {
                let sentence = format!(
                    "{} counts events only in ready-made groups, and none holds {everyone}",
                    rules.name
                );
                (Shortage::Groups, "event group".to_owned(), sentence)
            }
            Clash::NoCommonGroup => {
                let sentence =
                    format!("Every group that holds {everyone} has it on a reserved counter");
                (Shortage::Groups, "event group".to_owned(), sentence)
            }
            Clash::Privilege => {
                let sentence = format!(
                    "{everyone} count different privilege levels, and {} has one setting for all counters",
                    rules.name
                );
                (Shortage::SharedRegisters, "MMCR0".to_owned(), sentence)
            }
            Clash::Field(field) => {
                let sentence = format!(
                    "{everyone} need different values of the {field}, which all counters share"
                );
                (Shortage::SharedRegisters, field.to_owned(), sentence)
            }
            Clash::NeedsPmc4 { .. } => {
                let sentence = format!(
                    "{everyone} counts only while an L2 or L3 event with the same select is on PMC4"
                );
                (Shortage::Companion, "PMC4".to_owned(), sentence)
            }
            _ => self.counters(),
        }
    }
}
