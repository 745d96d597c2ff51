//! The numbers and remarks that several formats show.

use std::collections::HashSet;

use pmukit::experiment::{Mean, MetricResult, OnCpu, Results};
use pmukit_core::CpuNumber;

use crate::output;

/// One line for each CPU if they were wanted apart, else the total.
pub(super) fn lines<'a, T>(
    total: &'a T,
    cpus: &'a [OnCpu<T>],
) -> impl Iterator<Item = (Option<CpuNumber>, &'a T)> {
    let apart = cpus.iter().map(|line| (Some(line.cpu), &line.share));
    apart.chain(cpus.is_empty().then_some((None, total)))
}

/// A count in its unit, with two decimals where a fraction says something.
pub(super) fn count(mean: Mean, scale: Option<f64>) -> String {
    match (mean, scale) {
        (_, Some(scale)) => format!("{:.2}", mean.as_f64() * scale),
        (Mean::Whole(count), None) => count.to_string(),
        _ => format!("{:.*}", if mean.as_f64() < 100.0 { 2 } else { 0 }, mean.as_f64()),
    }
}

/// One sentence for each reason that values are missing or in doubt, then the notes.
pub(super) fn remarks(results: &Results, with_reasons: bool) -> Vec<String> {
    let of_events =
        results.events.iter().filter_map(|it| Some((it.reason.as_ref()?.to_string(), &*it.name)));
    let lacking = results.events.iter().enumerate().filter(|(_, event)| event.reason.is_some());
    let lacking: HashSet<usize> = lacking.map(|(position, _)| position).collect();
    // An input's own remark gives the reason.
    let is_explained = |metric: &MetricResult| metric.events.iter().any(|it| lacking.contains(it));
    let of_metrics = results.metrics.iter().flat_map(|metric| {
        let reason = metric.total.reason.iter().filter(|_| with_reasons && !is_explained(metric));
        reason.chain(&metric.caveats).map(|remark| (remark.clone(), &*metric.name))
    });
    let mut remarks = output::by_reason(of_events.filter(|_| with_reasons).chain(of_metrics));
    remarks.extend(results.notes.iter().cloned());
    remarks.iter().map(|remark| output::one_line(remark)).collect()
}
