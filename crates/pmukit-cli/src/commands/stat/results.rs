//! What was counted, arranged for the formats.

use std::rc::Rc;
use std::time::Duration;

use pmukit::{BackendKind, EventReading, Readings, Target};
use pmukit_core::{CpuNumber, Failure, Privilege, Reading, ResolvedEvent, Scope, Status, Unit};

use super::metrics::{MetricResult, Metrics};
use super::passes::Division;
use crate::problem::Exit;

pub(super) struct Results {
    pub(super) command: Vec<String>,
    pub(super) target: Target,
    pub(super) backend: BackendKind,
    /// `None` for the command itself.
    pub(super) scope: Option<Scope>,
    pub(super) events: Vec<ResolvedEvent>,
    pub(super) metrics: Rc<Metrics>,
    pub(super) division: Division,
    /// `--passes` was asked for, though one may have been enough.
    pub(super) in_passes: bool,
    pub(super) runs: Vec<Run>,
    /// The counts have been written already, interval by interval.
    pub(super) in_intervals: bool,
    pub(super) notes: Vec<String>,
    pub(super) exit: Exit,
}

/// One count of every event.
pub(super) struct Run {
    pub(super) passes: Vec<Pass>,
}

/// One execution of the command.
pub(super) struct Pass {
    pub(super) readings: Readings,
    pub(super) elapsed: Duration,
    pub(super) exit: Exit,
    pub(super) notes: Vec<String>,
}

pub(super) struct Interval {
    /// The time from the start of the run.
    pub(super) end: Duration,
    pub(super) length: Duration,
    pub(super) metrics: Rc<Metrics>,
    pub(super) readings: Readings,
}

impl Interval {
    pub(super) fn events(&self) -> impl Iterator<Item = EventResult<'_>> {
        self.readings.iter().filter_map(|event| EventResult::over(&[event]))
    }

    pub(super) fn metrics(&self) -> Vec<MetricResult<'_>> {
        self.metrics.over(&self.events().collect::<Vec<_>>(), &[self.length])
    }
}

impl Results {
    pub(super) fn events(&self) -> impl Iterator<Item = EventResult<'_>> {
        self.places().filter_map(|places| {
            let share = |(pass, position): (usize, usize)| {
                let runs =
                    self.runs.iter().filter_map(|run| run.passes[pass].readings.get(position));
                EventResult::over(&runs.collect::<Vec<_>>())
            };
            places.into_iter().filter_map(share).reduce(EventResult::plus)
        })
    }

    /// For each event or preset, its readings by pass and position.
    pub(super) fn places(&self) -> impl Iterator<Item = Vec<(usize, usize)>> {
        ResolvedEvent::entries(&self.events).scan(0, |end, terms| {
            *end += terms.len();
            Some(self.division.places_of(*end - terms.len()..*end, &self.events))
        })
    }

    pub(super) fn metrics(&self) -> Vec<MetricResult<'_>> {
        let mean_of_passes = |run: &Run| {
            run.passes.iter().map(|pass| pass.elapsed).sum::<Duration>() / run.passes.len() as u32
        };
        let elapsed: Vec<_> = self.runs.iter().map(mean_of_passes).collect();
        self.metrics.over(&self.events().collect::<Vec<_>>(), &elapsed)
    }

    /// The time of each execution of the command.
    pub(super) fn elapsed(&self) -> Series {
        Series(self.runs.iter().flat_map(|run| &run.passes).map(Pass::nanoseconds).collect())
    }

    /// How far the passes differed in their work, if there were several.
    pub(super) fn drift(&self) -> Option<Drift<'_>> {
        let series = |(number, members): (usize, &Vec<usize>)| {
            let passes = self.runs.iter().map(|run| &run.passes[number]);
            Series(match self.division.witness_in(members, &self.events) {
                Some(at) => {
                    passes.filter_map(|pass| Some(pass.readings.get(at)?.reading())).collect()
                }
                None => passes.map(Pass::nanoseconds).collect(),
            })
        };
        let witness = self.division.witness.as_ref().map(|witness| &witness.event);
        (self.division.passes.len() > 1).then(|| Drift {
            name: witness.map_or("elapsed", |event| &event.name),
            passes: self.division.passes.iter().enumerate().map(series).collect(),
        })
    }

    /// One sentence for each reason that events have no value, then the notes.
    pub(super) fn remarks(&self) -> Vec<String> {
        let metrics = self.metrics();
        let of_events =
            self.events().filter_map(|event| Some((event.reason?.to_string(), event.name)));
        let of_metrics = metrics.iter().flat_map(|result| {
            result.remarks().map(|remark| (remark.to_owned(), &*result.metric.name))
        });
        let mut reasons: Vec<(String, Vec<&str>)> = Vec::new();
        for (reason, name) in of_events.chain(of_metrics) {
            match reasons.iter_mut().find(|(known, _)| *known == reason) {
                Some((_, names)) => names.push(name),
                None => reasons.push((reason, vec![name])),
            }
        }
        let reasons =
            reasons.into_iter().map(|(reason, names)| format!("{}: {reason}", names.join(", ")));
        reasons.chain(self.notes.iter().cloned()).collect()
    }
}

impl Pass {
    fn nanoseconds(&self) -> Reading {
        Reading::exact(self.elapsed.as_nanos() as u64)
    }
}

/// Something that every pass counted.
pub(super) struct Drift<'a> {
    pub(super) name: &'a str,
    pub(super) passes: Vec<Series>,
}

impl Drift<'_> {
    /// By how much the greatest pass exceeds the least, as a percentage of the least.
    pub(super) fn percent(&self) -> Option<f64> {
        let means = self.passes.iter().map(|pass| pass.mean().map(Mean::as_f64));
        let means: Vec<f64> = means.collect::<Option<_>>()?;
        let least = means.iter().copied().reduce(f64::min).filter(|least| *least > 0.0)?;
        Some(100.0 * (means.into_iter().reduce(f64::max)? - least) / least)
    }
}

/// One event over every run.
pub(super) struct EventResult<'a> {
    pub(super) name: &'a str,
    pub(super) unit: Option<&'a Unit>,
    pub(super) privilege: Option<Privilege>,
    pub(super) reason: Option<&'a Failure>,
    pub(super) total: Series,
    pub(super) per_cpu: Vec<(CpuNumber, Series)>,
    pub(super) per_core_type: Vec<(&'a str, Series)>,
}

impl<'a> EventResult<'a> {
    fn over(runs: &[EventReading<'a>]) -> Option<Self> {
        let first = runs.first()?;
        Some(Self {
            name: first.name(),
            unit: first.unit(),
            privilege: first.privilege(),
            reason: runs.iter().find_map(EventReading::reason),
            total: Series(runs.iter().map(EventReading::reading).collect()),
            per_cpu: by_key(runs.iter().flat_map(EventReading::per_cpu)),
            per_core_type: by_key(runs.iter().flat_map(EventReading::per_core_type)),
        })
    }

    /// A preset with more of its terms, which another pass counted.
    fn plus(self, rest: Self) -> Self {
        fn by_site<K: Ord>(ours: Vec<(K, Series)>, theirs: Vec<(K, Series)>) -> Vec<(K, Series)> {
            let mut sites = std::collections::BTreeMap::from_iter(ours);
            for (site, series) in theirs {
                sites.entry(site).and_modify(|own| *own = own.plus(&series)).or_insert(series);
            }
            sites.into_iter().collect()
        }
        Self {
            reason: self.reason.or(rest.reason),
            total: self.total.plus(&rest.total),
            per_cpu: by_site(self.per_cpu, rest.per_cpu),
            per_core_type: by_site(self.per_core_type, rest.per_core_type),
            ..self
        }
    }

    /// Its lines: one for each CPU if they are wanted apart, else the total.
    pub(super) fn lines(&self, per_cpu: bool) -> Vec<(Option<CpuNumber>, &Series)> {
        if per_cpu && !self.per_cpu.is_empty() {
            self.per_cpu.iter().map(|(cpu, series)| (Some(*cpu), series)).collect()
        } else {
            vec![(None, &self.total)]
        }
    }

    pub(super) fn unit_name(&self) -> &str {
        self.unit.map_or("", |unit| &unit.name)
    }
}

fn by_key<K: Ord>(shares: impl Iterator<Item = (K, Reading)>) -> Vec<(K, Series)> {
    let mut series = std::collections::BTreeMap::<K, Series>::new();
    shares.for_each(|(key, reading)| series.entry(key).or_default().0.push(reading));
    series.into_iter().collect()
}

/// One reading from each run.
#[derive(Default)]
pub(super) struct Series(pub(super) Vec<Reading>);

impl Series {
    fn plus(&self, other: &Self) -> Self {
        let sum = |(&one, &other)| Reading::weighted_sum([(1, one), (1, other)]);
        Self(self.0.iter().zip(&other.0).map(sum).collect())
    }

    /// The worst of the runs'.
    pub(super) fn status(&self) -> Status {
        self.0.iter().map(Reading::status).max().unwrap_or(Status::NotCounted)
    }

    fn sum(&self, part: impl Fn(&Reading) -> u64) -> u128 {
        self.0.iter().map(|reading| u128::from(part(reading))).sum()
    }

    /// The mean of one of the readings' integers, rounded.
    pub(super) fn rounded_mean(&self, part: impl Fn(&Reading) -> u64) -> u64 {
        let runs = self.0.len().max(1) as u128;
        ((self.sum(part) + runs / 2) / runs) as u64
    }

    /// The mean value, if every run has one.
    pub(super) fn mean(&self) -> Option<Mean> {
        let value = |reading: &Reading| reading.value().unwrap_or(0);
        let (sum, runs) = (self.sum(value), self.0.len() as u128);
        self.status().has_value().then(|| match sum % runs {
            0 => Mean::Whole((sum / runs) as u64),
            _ => Mean::Fraction(sum as f64 / runs as f64),
        })
    }

    /// The standard deviation of the runs, if there are several.
    pub(super) fn deviation(&self) -> Option<f64> {
        let values = self.0.iter().filter_map(Reading::value).map(|value| value as f64);
        deviation(&values.collect::<Vec<_>>(), self.mean()?.as_f64())
    }

    pub(super) fn spread_percent(&self) -> Option<f64> {
        spread_percent(self.deviation()?, self.0.len(), self.mean()?.as_f64())
    }

    /// The share of the time for which the event had a counter.
    pub(super) fn coverage(&self) -> f64 {
        self.0.iter().map(Reading::coverage).sum::<f64>() / self.0.len().max(1) as f64
    }
}

pub(super) fn deviation(values: &[f64], mean: f64) -> Option<f64> {
    let squares = values.iter().map(|value| (value - mean).powi(2));
    (values.len() > 1).then(|| (squares.sum::<f64>() / (values.len() - 1) as f64).sqrt())
}

/// The standard error of the mean as a percentage of it, which is perf's `+-`.
pub(super) fn spread_percent(deviation: f64, runs: usize, mean: f64) -> Option<f64> {
    let error = deviation / (runs as f64).sqrt();
    Some(if error == 0.0 { 0.0 } else { 100.0 * error / mean.abs() }).filter(|it| it.is_finite())
}

/// A count, or a mean of counts that falls between two.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(untagged)]
pub(super) enum Mean {
    Whole(u64),
    Fraction(f64),
}

impl Mean {
    pub(super) fn as_f64(self) -> f64 {
        match self {
            Self::Whole(count) => count as f64,
            Self::Fraction(mean) => mean,
        }
    }

    /// In `unit`, with two decimals where a fraction says something.
    pub(super) fn in_unit(self, unit: Option<&Unit>) -> String {
        match (self, unit) {
            (_, Some(unit)) => format!("{:.2}", self.as_f64() * unit.scale),
            (Self::Whole(count), None) => count.to_string(),
            (Self::Fraction(mean), None) if mean < 100.0 => format!("{mean:.2}"),
            (Self::Fraction(mean), None) => format!("{mean:.0}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_give_the_mean_and_its_standard_error() {
        let series = Series([2, 4, 4, 4, 5, 5, 7, 9].map(Reading::exact).into());
        assert_eq!(series.mean(), Some(Mean::Whole(5)));
        // The squares add up to 32, so the sample variance is 32/7 and the error is sqrt(4/7).
        assert!((series.spread_percent().unwrap() - 15.118_578_9).abs() < 1e-6);
        assert_eq!(
            Series([0, 0, 0, 1].map(Reading::exact).into()).mean(),
            Some(Mean::Fraction(0.25))
        );
    }

    #[test]
    fn drift_is_the_gap_between_the_extreme_passes() {
        let percent = |passes: &[Reading]| {
            Drift { name: "", passes: passes.iter().map(|pass| Series(vec![*pass])).collect() }
                .percent()
        };
        assert_eq!(percent(&[202, 200, 205].map(Reading::exact)), Some(2.5));
        assert_eq!(percent(&[Reading::exact(5), Reading::NOT_COUNTED]), None);
    }

    #[test]
    fn one_run_without_a_value_leaves_no_mean() {
        let series = Series(vec![Reading::exact(5), Reading::NOT_COUNTED]);
        assert_eq!((series.status(), series.mean()), (Status::NotCounted, None));
    }
}
