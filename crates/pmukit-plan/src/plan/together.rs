//! What must stay together. Plans, perf_event's groups and runs of a command are all made of these
//! units, so that they cannot disagree.

use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;

use pmukit_core::{Family, GroupRule, Order, ResolvedEvent, Source, SourceKind};

use crate::{Encoder, Target};

/// Intel's top-down metrics are shares of this event, which only one counter can count.
const SLOTS: u64 = 0x0400;

/// The positions of events that are never parted, ascending.
pub(super) type Unit = Vec<usize>;

/// Every event in one unit: with the rest of its strict group, and on the Pentium 4 with the events
/// that tag for it.
pub(super) fn units(target: &Target, events: &[ResolvedEvent]) -> Vec<Unit> {
    let id =
        |event: usize| events[event].group.map(|group| (group.id, group.rule == GroupRule::Weak));
    let join_taggers = |units: &mut Vec<Unit>| {
        for (position, core) in target.cores().iter().enumerate() {
            if let Encoder::X86(x86) = &core.encoder {
                x86.join_taggers(units, |event| source_on(&events[event], position)?.request);
            }
        }
    };
    let mut units = Vec::new();
    let singles = (0..events.len()).map(|event| vec![event]).collect();
    let key =
        |unit: &Unit| id(unit[0]).map(|(id, is_weak)| u64::from(id) << 1 | u64::from(is_weak));
    for members in merge_by(singles, &key) {
        if let Some((_, true)) = id(members[0]) {
            // A weak group's own taggers come before those outside it.
            let mut parts = members.into_iter().map(|event| vec![event]).collect();
            join_taggers(&mut parts);
            units.append(&mut parts);
        } else {
            units.push(members);
        }
    }
    join_taggers(&mut units);
    units.iter_mut().for_each(|unit| unit.order());
    units.order();
    units
}

/// The [`units`] for a kernel, which also wants the top-down events of one privilege in one group.
pub(super) fn kernel_units(target: &Target, events: &[ResolvedEvent]) -> Vec<Unit> {
    merge_by(units(target, events), &|unit| {
        let event = &events[unit[0]];
        let is_free = event.group.is_none_or(|group| group.rule != GroupRule::Strict);
        (is_free && is_top_down(target, event))
            .then(|| event.privilege.unwrap_or_default().bits().into())
    })
}

/// Joins the units that have the same key, in the place of the first.
pub(super) fn merge_by(units: Vec<Unit>, key: &dyn Fn(&Unit) -> Option<u64>) -> Vec<Unit> {
    let (mut merged, mut places) = (Vec::<Unit>::new(), BTreeMap::new());
    for unit in units {
        let place =
            key(&unit).map_or(merged.len(), |key| *places.entry(key).or_insert(merged.len()));
        match merged.get_mut(place) {
            Some(earlier) => earlier.extend(unit),
            None => merged.push(unit),
        }
    }
    merged.iter_mut().for_each(|unit| unit.order());
    merged
}

pub(super) fn source_on(event: &ResolvedEvent, core: usize) -> Option<&Source> {
    event.sources.iter().find(|source| source.kind == SourceKind::Core(core))
}

/// Whether it is `slots` or one of its shares. On other CPUs their codes are ordinary events.
pub(super) fn is_top_down(target: &Target, event: &ResolvedEvent) -> bool {
    target.cores().iter().enumerate().any(|(position, core)| {
        let perf = source_on(event, position).and_then(|source| source.perf);
        let has_slots = || match target.kernel {
            Some(_) => {
                target.kernel_pmu(&core.perf_name).is_some_and(|pmu| pmu.alias("slots").is_some())
            }
            None => {
                matches!(core.pmu.family, Family::Intel { .. })
                    && core.pmu.counters.fixed().iter().any(|counter| counter.number() == 3)
            }
        };
        perf.is_some_and(|perf| perf.config == SLOTS || perf.config & !0x0700 == 0x8000)
            && has_slots()
    })
}

/// `events` as a kernel's counters see them: a unit opens `slots` once, however many ask for it.
pub(super) fn with_slots_once(
    target: &Target,
    events: &[ResolvedEvent],
    units: &[Unit],
) -> Vec<ResolvedEvent> {
    let is_slots = |event: &ResolvedEvent| {
        let mut codes = event.sources.iter().filter_map(|source| source.perf);
        codes.any(|perf| perf.config == SLOTS) && is_top_down(target, event)
    };
    let mut counted = events.to_vec();
    for unit in units {
        for &twin in unit.iter().filter(|&&event| is_slots(&events[event])).skip(1) {
            counted[twin].sources.clear();
        }
    }
    counted
}
