//! One list of events for many metrics: each input once, and a metric's inputs on the counters at
//! the same times where they fit.

use std::collections::BTreeSet;

use pmukit_core::{Group, GroupRule, ResolvedEvent};

use super::{MAX_INPUTS, Metric, MetricError, Source};
use crate::Target;
use crate::counters::next_group_id;
use crate::plan::PlanOptions;

/// The events behind one reading.
type Entry = Vec<ResolvedEvent>;

/// `given` and then the metrics' events. Each input learns the position of its reading.
pub(super) fn gather(
    target: &Target,
    metrics: &mut [Metric],
    given: Vec<ResolvedEvent>,
) -> Result<Vec<ResolvedEvent>, MetricError> {
    let mut group_ids = next_group_id(&given)..;
    let mut entries: Vec<Entry> = ResolvedEvent::entries(&given).map(<[_]>::to_vec).collect();
    let first_new = entries.len();
    for metric in metrics.iter_mut().filter(|metric| metric.unavailable.is_none()) {
        let tied = metric.is_indivisible.then(|| group_ids.next()).flatten();
        for input in &mut metric.inputs {
            let Source::Events { events, entry, .. } = &mut input.source else { continue };
            let shared =
                entries.iter().position(|known| tied.is_none() && counts_alike(known, events));
            *entry = shared.unwrap_or(entries.len());
            if shared.is_some() {
                continue;
            } else if entries.len() - first_new == MAX_INPUTS {
                return Err(MetricError::TooManyInputs);
            }
            let own = events[0].group.zip(group_ids.next()).map(|(own, id)| Group { id, ..own });
            let group = tied.map(|id| Group { id, rule: GroupRule::Strict }).or(own);
            entries.push(events.clone());
            entries[*entry].iter_mut().for_each(|event| event.group = group);
        }
    }
    if entries.len() > first_new && !fit(target, &entries, 0..entries.len()) {
        for (cluster, id) in
            clusters(target, metrics, &entries, first_new).into_iter().zip(group_ids)
        {
            for entry in cluster {
                let group = Some(Group { id, rule: GroupRule::Weak });
                entries[entry].iter_mut().for_each(|event| event.group = group);
            }
        }
    }
    Ok(entries.concat())
}

fn counts_alike(one: &[ResolvedEvent], other: &[ResolvedEvent]) -> bool {
    let facts = |event: &ResolvedEvent| {
        let weight = event.term.as_ref().map(|term| term.weight);
        (weight, event.privilege, event.virtualization, event.options)
    };
    one.len() == other.len()
        && one.iter().zip(other).all(|(a, b)| a.sources == b.sources && facts(a) == facts(b))
}

/// Sets of entries that fit together, and hold as many whole metrics as a first fit finds.
fn clusters(
    target: &Target,
    metrics: &[Metric],
    entries: &[Entry],
    first_new: usize,
) -> Vec<BTreeSet<usize>> {
    let can_move = |&entry: &usize| {
        entries[entry].iter().all(|event| {
            event.group.is_none_or(|group| entry >= first_new && group.rule == GroupRule::Weak)
                && !(event.options.pinned || event.options.exclusive)
                && event.sources.iter().all(|source| source.kind.is_core())
        })
    };
    let mut clusters: Vec<BTreeSet<usize>> = Vec::new();
    for metric in metrics.iter().filter(|metric| metric.unavailable.is_none()) {
        let mut own: BTreeSet<_> = metric.entries().filter(can_move).collect();
        let touched: Vec<_> = clusters.extract_if(.., |it| !it.is_disjoint(&own)).collect();
        let merged: BTreeSet<_> = touched.iter().flatten().chain(&own).copied().collect();
        if fit(target, entries, merged.iter().copied()) {
            clusters.push(merged);
            continue;
        }
        own.retain(|entry| !touched.iter().any(|cluster| cluster.contains(entry)));
        clusters.extend(touched);
        clusters.extend(fit(target, entries, own.iter().copied()).then_some(own));
    }
    // An event on its own is better left for the planner to pack.
    clusters.retain(|cluster| cluster.len() > 1);
    clusters
}

pub(super) fn fit(target: &Target, entries: &[Entry], chosen: impl Iterator<Item = usize>) -> bool {
    let events =
        chosen.flat_map(|entry| &entries[entry]).filter(|event| event.unavailable.is_none());
    let mut options = PlanOptions::default();
    options.single_pass = true;
    target.plan(&events.cloned().collect::<Vec<_>>(), &options).is_ok()
}
