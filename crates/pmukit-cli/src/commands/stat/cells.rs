//! The numbers and remarks that several formats show.

use std::collections::HashSet;
use std::fmt;

use pmukit::experiment::{
    Count, EventResult, Mean, MetricResult, MetricValue, OnCpu, Results, Share,
};
use pmukit_core::CpuNumber;

use crate::output;

/// Whose share a line shows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place<'a> {
    Cpu(CpuNumber),
    /// With its number of CPUs.
    Named(&'a str, Option<usize>),
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu(cpu) => write!(f, "CPU{cpu}"),
            Self::Named(name, _) => f.write_str(&output::one_line(name)),
        }
    }
}

/// An event or a metric.
pub(super) trait Lines<T: 'static> {
    fn parts(&self) -> (&T, &[OnCpu<T>], &[Share<T>]);

    /// One line for each share if they were wanted apart, else the total.
    fn lines(&self) -> impl Iterator<Item = (Option<Place<'_>>, &T)> {
        let (total, cpus, shares) = self.parts();
        let of_cpus = cpus.iter().map(|it| (Some(Place::Cpu(it.cpu)), &it.share));
        let others = shares.iter().map(|it| (Some(Place::Named(&it.name, it.cpus)), &it.share));
        of_cpus.chain(others).chain((cpus.is_empty() && shares.is_empty()).then_some((None, total)))
    }
}

impl Lines<Count> for EventResult {
    fn parts(&self) -> (&Count, &[OnCpu<Count>], &[Share<Count>]) {
        (&self.total, &self.cpus, &self.shares)
    }
}

impl Lines<MetricValue> for MetricResult {
    fn parts(&self) -> (&MetricValue, &[OnCpu<MetricValue>], &[Share<MetricValue>]) {
        (&self.total, &self.cpus, &self.shares)
    }
}

/// A count in its unit, with two decimals where a fraction says something.
pub(super) fn count(mean: Mean, scale: Option<f64>) -> String {
    match (mean, scale.filter(|&scale| scale != 1.0)) {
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
