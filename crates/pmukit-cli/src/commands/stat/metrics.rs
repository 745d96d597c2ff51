//! `-M`: choosing metrics, and their values over runs and CPUs.

use std::time::Duration;

use pmukit::Target;
use pmukit::metrics::{Catalogue, Metric, MetricReading};
use pmukit_core::{CpuNumber, Reading, ResolvedEvent, Status};

use super::Args;
use super::results::{EventResult, Series, deviation, spread_percent};
use crate::problem::Problem;

/// What perf shows beside its default events: name, unit and formula.
const IMPLIED: [[&str; 3]; 2] = [
    ["ipc", "insn/cycle", "instructions / cycles"],
    ["branch-miss-rate", "%", "100 * branch-misses / branches"],
];

#[derive(Default)]
pub(super) struct Metrics {
    chosen: Vec<Metric>,
    /// Nobody asked for them, so those without a value are not worth a line.
    pub(super) are_implied: bool,
}

impl Metrics {
    /// The metrics that `args` mean. The events that they need are added to `events`.
    pub(super) fn choose(
        args: &Args,
        target: &Target,
        events: &mut Vec<ResolvedEvent>,
    ) -> Result<Self, Problem> {
        let are_implied = args.metrics.is_empty();
        let set = if !are_implied {
            args.metric_files.catalogue(target)?.select_beside(&args.metrics, events.clone())?
        } else if !args.metric_files.paths.is_empty() {
            return Err(
                Problem::bad_input("--metrics only loads a file").help("choose from it with -M")
            );
        } else if args.events.events.is_empty() {
            let mut catalogue = Catalogue::empty(target);
            for [name, unit, formula] in IMPLIED {
                catalogue.define(name, unit, formula)?;
            }
            catalogue.select_beside(&IMPLIED.map(|[name, ..]| name), events.clone())?
        } else {
            return Ok(Self::default());
        };
        *events = set.events();
        if events.is_empty() {
            let mut reasons: Vec<_> =
                set.metrics().iter().filter_map(|it| it.unavailable.clone()).collect();
            reasons.dedup();
            let problem = Problem::unable(format_args!("cannot give {}", args.metrics.join(", ")));
            return Err(reasons.into_iter().take(5).fold(problem, Problem::help));
        }
        Ok(Self { chosen: set.metrics().to_vec(), are_implied })
    }

    /// Each metric over `events`, whose runs took these times.
    pub(super) fn over(
        &self,
        events: &[EventResult<'_>],
        elapsed: &[Duration],
    ) -> Vec<MetricResult<'_>> {
        let results = self.chosen.iter().map(|metric| MetricResult::new(metric, events, elapsed));
        results.filter(|result| !self.are_implied || result.total.mean().is_some()).collect()
    }
}

pub(super) struct MetricResult<'a> {
    pub(super) metric: &'a Metric,
    pub(super) total: Values<'a>,
    /// For the CPUs that have a share of every input.
    pub(super) per_cpu: Vec<(CpuNumber, Values<'a>)>,
}

impl<'a> MetricResult<'a> {
    fn new(metric: &'a Metric, events: &[EventResult<'_>], elapsed: &[Duration]) -> Self {
        let series = |entry: usize, cpu: Option<CpuNumber>| -> Option<&Series> {
            let event = events.get(entry)?;
            let Some(cpu) = cpu else { return Some(&event.total) };
            let position = event.per_cpu.binary_search_by_key(&cpu, |(cpu, _)| *cpu).ok()?;
            Some(&event.per_cpu[position].1)
        };
        let values = |cpu| {
            let in_run = |(run, &elapsed): (usize, &Duration)| {
                let reading = |entry| {
                    let reading = series(entry, cpu).and_then(|series| series.0.get(run).copied());
                    (
                        reading.unwrap_or(Reading::NOT_COUNTED),
                        events.get(entry).and_then(|it| it.reason),
                    )
                };
                metric.evaluate(reading, elapsed)
            };
            Values(elapsed.iter().enumerate().map(in_run).collect())
        };
        let first = metric.entries().next().and_then(|entry| events.get(entry));
        let cpus = first.into_iter().flat_map(|event| &event.per_cpu).map(|&(cpu, _)| cpu);
        let cpus =
            cpus.filter(|&cpu| metric.entries().all(|entry| series(entry, Some(cpu)).is_some()));
        Self {
            metric,
            total: values(None),
            per_cpu: cpus.map(|cpu| (cpu, values(Some(cpu)))).collect(),
        }
    }

    /// Its lines: one for each CPU if they are wanted apart, else the total.
    pub(super) fn lines(&self, per_cpu: bool) -> Vec<(Option<CpuNumber>, &Values<'a>)> {
        let apart =
            self.per_cpu.iter().filter(|_| per_cpu).map(|(cpu, values)| (Some(*cpu), values));
        let total = (!per_cpu || self.per_cpu.is_empty()).then_some((None, &self.total));
        apart.chain(total).collect()
    }

    /// Its caveats, and the reason for no value unless an event's own remark gives that.
    pub(super) fn remarks(&self) -> impl Iterator<Item = &str> {
        let is_own = |reason: &&str| {
            !self.metric.inputs().any(|(name, _)| reason.starts_with(&format!("{name} is ")))
        };
        self.total
            .reason()
            .filter(is_own)
            .into_iter()
            .chain(self.metric.caveats.iter().map(String::as_str))
    }
}

/// A metric's value in each run.
pub(super) struct Values<'a>(pub(super) Vec<MetricReading<'a>>);

impl Values<'_> {
    /// The worst of the runs'.
    pub(super) fn status(&self) -> Status {
        self.0.iter().map(|run| run.status).max().unwrap_or(Status::NotCounted)
    }

    pub(super) fn reason(&self) -> Option<&str> {
        self.0.iter().find_map(|run| run.reason.as_deref())
    }

    fn numbers(&self) -> Option<Vec<f64>> {
        self.0.iter().map(|run| run.value).collect()
    }

    /// The mean, if every run has a value.
    pub(super) fn mean(&self) -> Option<f64> {
        let numbers = self.numbers()?;
        numbers.iter().map(|number| number / numbers.len() as f64).reduce(|sum, share| sum + share)
    }

    pub(super) fn deviation(&self) -> Option<f64> {
        deviation(&self.numbers()?, self.mean()?)
    }

    pub(super) fn spread_percent(&self) -> Option<f64> {
        spread_percent(self.deviation()?, self.0.len(), self.mean()?)
    }

    /// The mean with at least three digits, so that a small value does not show as 0.
    pub(super) fn rounded(&self) -> Option<String> {
        let mean = self.mean()?;
        let decimals = if mean == 0.0 { 2.0 } else { (2.0 - mean.abs().log10().floor()).max(2.0) };
        Some(format!("{mean:.*}", decimals as usize))
    }
}
