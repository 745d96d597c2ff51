//! One list of events for many metrics: each input once, and a metric's inputs on the counters at
//! the same times where they fit.

use pmukit_core::{Group, GroupRule, ResolvedEvent};

use super::{MAX_INPUTS, Metric, MetricError, Source};
use crate::Target;

/// The events behind one reading.
type Entry = Vec<ResolvedEvent>;

/// `given` and then the metrics' events. Each input learns the position of its reading.
pub(super) fn gather(
    target: &Target,
    metrics: &mut [Metric],
    given: Vec<ResolvedEvent>,
) -> Result<Vec<ResolvedEvent>, MetricError> {
    let mut group_ids = Group::free_ids(&given);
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
    let mut events = entries.concat();
    if entries.len() > first_new {
        // The user's own groups stay as they were written.
        let is_loose = |&entry: &usize| entry >= first_new || entries[entry][0].group.is_none();
        let available = metrics.iter().filter(|metric| metric.unavailable.is_none());
        target.keep_together(
            &mut events,
            available.map(|it| it.entries().filter(is_loose).collect()),
        );
    }
    Ok(events)
}

fn counts_alike(one: &[ResolvedEvent], other: &[ResolvedEvent]) -> bool {
    let facts = |event: &ResolvedEvent| {
        let weight = event.term.as_ref().map(|term| term.weight);
        (weight, event.privilege, event.virtualization, event.options)
    };
    one.len() == other.len()
        && one
            .iter()
            .zip(other)
            .all(|(a, b)| a.sources == b.sources && a.tool == b.tool && facts(a) == facts(b))
}
