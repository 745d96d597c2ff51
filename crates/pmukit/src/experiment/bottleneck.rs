//! Finding the metric of a top-down tree that costs most.

use std::collections::HashMap;

use pmukit_core::SortedMap;

use super::{Bottleneck, MetricResult};
use crate::metrics::Metric;
use crate::metrics::tree::Leads;

/// With no loss of this percentage of the slots, the program's own work is what takes the time.
const LEAST_PERCENT: f64 = 15.0;
/// A child that is less of its parent than this does not explain it.
const LEAST_SHARE: f64 = 0.2;
/// A child must be this much of its parent to outweigh siblings that have no value.
const SURE_SHARE: f64 = 0.5;

#[derive(Clone, Copy)]
struct Candidate<'a> {
    /// Among the results.
    position: usize,
    value: Option<f64>,
    name: &'a str,
    leads: &'a Leads,
}

/// One tree's metrics, by their parent.
type Tree<'a> = HashMap<Option<&'a str>, Vec<Candidate<'a>>>;

/// The `results` of some of `metrics`, with each tree's bottleneck marked.
pub(super) fn marked(mut results: Vec<MetricResult>, metrics: &[Metric]) -> Vec<MetricResult> {
    let positions: HashMap<_, _> =
        results.iter().enumerate().map(|(position, it)| (&*it.name, position)).collect();
    let mut trees = SortedMap::<_, Tree<'_>>::default();
    for metric in metrics {
        let (Some(leads), Some(&position)) = (&metric.leads, positions.get(&*metric.name)) else {
            continue;
        };
        let value = results[position].total.value;
        let siblings = trees.or_default(leads.tree).entry(metric.parent.as_deref());
        siblings.or_default().push(Candidate { position, value, name: &metric.name, leads });
    }
    for Candidate { position, leads, .. } in trees.into_values().filter_map(descend) {
        let Some(node) = &mut results[position].node else { continue };
        node.bottleneck = Some(Bottleneck {
            deeper: leads.deeper.clone(),
            needs_vendors_file: leads.needs_vendors_file,
            sample: leads.sample.clone(),
        });
    }
    results
}

fn descend(mut tree: Tree<'_>) -> Option<Candidate<'_>> {
    let roots = tree.remove(&None).filter(|roots| roots.iter().all(|it| it.value.is_some()))?;
    let notable = roots.iter().filter(|it| it.value >= Some(LEAST_PERCENT));
    let losses = notable.clone().filter(|it| !it.leads.is_useful);
    let mut found = largest(losses).or_else(|| largest(notable))?;
    while let Some(children) = tree.remove(&Some(found.name)) {
        let are_known = children.iter().all(|child| child.value.is_some());
        let least = found.value? * if are_known { LEAST_SHARE } else { SURE_SHARE };
        match largest(children.iter().filter(|child| child.value >= Some(least))) {
            Some(child) => found = child,
            None => break,
        }
    }
    Some(found)
}

fn largest<'a: 'b, 'b>(among: impl Iterator<Item = &'b Candidate<'a>>) -> Option<Candidate<'a>> {
    among.copied().reduce(|best, other| if other.value > best.value { other } else { best })
}
