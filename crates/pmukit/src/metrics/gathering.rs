//! One list of events for many metrics: each input once if all fit the counters, and otherwise
//! once for each group that needs it, so that a ratio's counts are of the same moments.

use pmukit_core::{Backend, Group, GroupRule, ResolvedEvent};
use pmukit_metrics::Ratios;

use super::{MAX_INPUTS, Metric, MetricError, Source};
use crate::{Syntax, Target};

const APART: &str =
    "it has a ratio of more events than can count at once, so those are of different moments";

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
    if metrics.iter().any(|metric| metric.entries().nth(1).is_some()) {
        let rivals = watchdog(target);
        if !target.fits(events.iter().chain(&rivals)) {
            group_ratios(target, metrics, &mut events, &rivals);
        }
    }
    Ok(events)
}

/// What Linux's NMI watchdog counts. On POWER it needs no counter.
fn watchdog(target: &Target) -> Vec<ResolvedEvent> {
    let is_here = target.sysfs().is_some() && !cfg!(target_arch = "powerpc64");
    let cycles = (is_here && crate::PerfEvent::default().rival().is_some()).then_some("cycles");
    cycles.and_then(|it| target.resolve(it, Syntax::Perf).ok()).unwrap_or_default()
}

fn group_ratios(
    target: &Target,
    metrics: &mut [Metric],
    events: &mut Vec<ResolvedEvent>,
    rivals: &[ResolvedEvent],
) {
    let mut owners = Vec::new();
    for (position, metric) in metrics.iter_mut().enumerate() {
        if metric.unavailable.is_none() && !metric.is_indivisible {
            owners.extend(metric.divide_into_ratios().into_iter().map(|inputs| (position, inputs)));
        }
    }
    let entries = |(metric, inputs): &(usize, Vec<usize>)| {
        inputs.iter().filter_map(|&it| metrics[*metric].entry_mut(it).copied()).collect()
    };
    let mut ratios: Vec<Vec<usize>> = owners.iter().map(entries).collect();
    let fitting = target.keep_together(events, &mut ratios, rivals);
    for (((metric, inputs), entries), fits) in owners.into_iter().zip(ratios).zip(fitting) {
        let metric = &mut metrics[metric];
        for (input, entry) in inputs.into_iter().zip(entries) {
            metric.entry_mut(input).into_iter().for_each(|own| *own = entry);
        }
        if !fits && !metric.caveats.iter().any(|caveat| caveat == APART) {
            metric.caveats.push(APART.into());
        }
    }
}

impl Metric {
    /// Gives each of its ratios inputs of its own, and tells their positions.
    fn divide_into_ratios(&mut self) -> Vec<Vec<usize>> {
        let is_count = |input: usize| matches!(self.inputs[input].source, Source::Events { .. });
        let known = |input: usize| self.inputs[input].source.constant();
        let ratios = self.program.as_ref().and_then(|it| it.ratios(&is_count, &known).ok());
        // A formula that is too big to divide is one ratio.
        let Some(Ratios { formula, origins, counts }) = ratios else {
            return vec![(0..self.inputs.len()).filter(|&input| is_count(input)).collect()];
        };
        self.inputs = origins.into_iter().map(|input| self.inputs[input].clone()).collect();
        self.program = Some(formula);
        counts
    }

    fn entry_mut(&mut self, input: usize) -> Option<&mut usize> {
        match &mut self.inputs[input].source {
            Source::Events { entry, .. } => Some(entry),
            _ => None,
        }
    }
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
