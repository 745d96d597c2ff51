//! Packing events into groups for perf_event.
//!
//! The members of a group count at the same times, so their ratios need no scaling, and one system
//! call reads them all. The kernel would otherwise schedule each event on its own.

use pmukit_core::{Group, GroupRule, ResolvedEvent, Scope};

use super::EventSet;
use crate::Target;
use crate::plan::PlanOptions;

/// The set's events, with those that the user left ungrouped packed into the fewest groups that fit.
pub(super) fn in_planned_groups(target: &Target, set: &EventSet) -> Vec<ResolvedEvent> {
    let mut events = set.events.clone();
    let free: Vec<usize> =
        (0..events.len()).filter(|&index| can_be_packed(&events[index])).collect();
    if free.len() < 2 {
        return events;
    }
    let mut options = PlanOptions::default();
    (options.across_core_types, options.per_task) = (true, !matches!(set.scope, Scope::Cpus(_)));
    let candidates: Vec<_> = free.iter().map(|&index| events[index].clone()).collect();
    // Where no plan can be made, the kernel is the judge.
    let Ok(plan) = target.plan(&candidates, &options) else { return events };
    let first_id = next_group_id(&events);
    for (id, round) in (first_id..).zip(plan.rounds()) {
        for position in round {
            events[free[position]].group = Some(Group { id, rule: GroupRule::Planned });
        }
    }
    events
}

/// Only a group's leader can be pinned or exclusive.
fn can_be_packed(event: &ResolvedEvent) -> bool {
    event.group.is_none()
        && event.unavailable.is_none()
        && !(event.options.pinned || event.options.exclusive)
        && event.sources.iter().all(|source| source.kind.is_core() && source.request.is_some())
}

pub(crate) fn next_group_id(events: &[ResolvedEvent]) -> u32 {
    events
        .iter()
        .filter_map(|event| event.group)
        .map(|group| group.id.saturating_add(1))
        .max()
        .unwrap_or(0)
}
