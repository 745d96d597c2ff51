//! From the readings of every execution to means, shares and metrics.

use std::time::Duration;

use pmukit_core::{Failure, Reading, ResolvedEvent, SortedMap, Status, Virtualization};

use super::measuring::{Counted, Job, nanoseconds};
use super::passes::Division;
use super::split::{Key, Splitter};
use super::{
    Count, Drift, Encoding, EventResult, Execution, Interval, Mean, MetricResult, MetricValue,
    OnCoreType, TreeNode, bottleneck,
};
use crate::metrics::Metric;
use crate::{EventReading, Readings};

impl Job<'_> {
    pub(super) fn interval(
        &self,
        readings: &Readings,
        end: Duration,
        length: Duration,
    ) -> Interval {
        let asked_for = readings.iter().take(self.events.len());
        let events: Vec<_> =
            asked_for.filter_map(|event| EventSeries::over(&[event], &self.splitter)).collect();
        let metrics =
            self.asked.metrics.iter().filter_map(|it| self.metric(it, &events, &[length]));
        Interval {
            end_ns: nanoseconds(end),
            metrics: bottleneck::marked(metrics.collect(), &self.asked.metrics),
            events: events.iter().map(|event| event.result(&self.splitter)).collect(),
        }
    }

    pub(super) fn sum_events<'a>(
        &self,
        counted: &'a [Counted],
        division: &Division,
    ) -> Vec<EventSeries<'a>> {
        let share = |&(pass, position): &(usize, usize)| {
            let runs =
                of_pass(counted, division, pass).filter_map(|one| one.readings.get(position));
            EventSeries::over(&runs.collect::<Vec<_>>(), &self.splitter)
        };
        let event = |places: &Vec<_>| places.iter().filter_map(share).reduce(EventSeries::plus);
        division.places.iter().filter_map(event).collect()
    }

    pub(super) fn describe(&self, events: Vec<EventSeries<'_>>) -> Vec<EventResult> {
        let described = |(event, terms): (EventSeries<'_>, &[ResolvedEvent])| EventResult {
            encodings: terms.iter().flat_map(encodings).collect(),
            ..event.result(&self.splitter)
        };
        events.into_iter().zip(ResolvedEvent::entries(&self.events)).map(described).collect()
    }

    pub(super) fn sum_metrics(
        &self,
        events: &[EventSeries<'_>],
        counted: &[Counted],
        passes: usize,
    ) -> Vec<MetricResult> {
        let mean_of_passes =
            |run: &[Counted]| Duration::from_nanos(elapsed(run.iter()).rounded_mean(Reading::raw));
        let times: Vec<_> = counted.chunks(passes).map(mean_of_passes).collect();
        let described = |metric: &Metric| {
            let formulas =
                metric.formulas.iter().map(|(name, formula)| format!("{name} = {formula}"));
            Some(MetricResult {
                formula: formulas.collect::<Vec<_>>().join("; "),
                caveats: metric.caveats.clone(),
                ..self.metric(metric, events, &times)?
            })
        };
        let results = self.asked.metrics.iter().filter_map(described).collect();
        bottleneck::marked(results, &self.asked.metrics)
    }

    /// `metric` over `events`, whose runs took these times.
    fn metric(
        &self,
        metric: &Metric,
        events: &[EventSeries<'_>],
        times: &[Duration],
    ) -> Option<MetricResult> {
        let series = |entry: usize, share: Option<Key>| {
            let event = events.get(entry)?;
            share.map_or(Some(&event.total), |key| event.shares.get(&key))
        };
        let value = |share| {
            let in_run = |(run, &elapsed): (usize, &Duration)| {
                let reading = |entry| {
                    let reading =
                        series(entry, share).and_then(|series| series.0.get(run).copied());
                    (
                        reading.unwrap_or(Reading::NOT_COUNTED),
                        events.get(entry).and_then(|it| it.reason),
                    )
                };
                metric.evaluate(reading, elapsed)
            };
            let runs: Vec<_> = times.iter().enumerate().map(in_run).collect();
            let numbers: Option<Vec<f64>> = runs.iter().map(|run| run.value).collect();
            let mean = numbers.as_ref().map(|all| all.iter().map(|it| it / all.len() as f64).sum());
            MetricValue {
                status: runs.iter().map(|run| run.status).max().unwrap_or(Status::NotCounted),
                value: mean,
                reason: runs.iter().find_map(|run| run.reason.clone()),
                runs: runs.iter().map(|run| run.value).filter(|_| runs.len() > 1).collect(),
                deviation: numbers.zip(mean).and_then(|(numbers, mean)| deviation(&numbers, mean)),
            }
        };
        let total = Some(value(None))
            .filter(|it| it.value.is_some() || !self.asked.metrics_are_optional)?;
        let first = metric.entries().next().and_then(|entry| events.get(entry));
        let shares = first.into_iter().flat_map(|event| event.cpus.iter());
        let shares =
            shares.filter(|(key, _)| metric.entries().all(|it| series(it, Some(**key)).is_some()));
        let (cpus, shares) =
            self.splitter.label(shares.map(|(&key, &cpus)| (key, value(Some(key)), cpus)));
        Some(MetricResult {
            name: metric.name.clone(),
            unit: metric.unit.clone(),
            total,
            cpus,
            shares,
            node: (metric.level).map(|level| TreeNode {
                parent: metric.parent.clone(),
                level,
                bottleneck: None,
            }),
            formula: String::new(),
            whole: metric.entries().find_map(|entry| events.get(entry)?.first.whole()),
            events: metric.entries().collect(),
            caveats: Vec::new(),
        })
    }
}

fn of_pass<'a>(
    counted: &'a [Counted],
    division: &Division,
    pass: usize,
) -> impl Iterator<Item = &'a Counted> + use<'a> {
    counted.iter().skip(pass).step_by(division.passes.len())
}

pub(super) fn elapsed<'a>(counted: impl Iterator<Item = &'a Counted>) -> Series {
    Series(counted.map(|one| Reading::exact(one.execution.elapsed_ns)).collect())
}

/// The mean of a time that an execution may lack.
pub(super) fn mean_time(counted: &[Counted], time: fn(&Execution) -> Option<u64>) -> Option<u64> {
    let times = counted.iter().map(|one| time(&one.execution).map(Reading::exact));
    Some(Series(times.collect::<Option<_>>()?).rounded_mean(Reading::raw))
}

pub(super) fn drift(counted: &[Counted], division: &Division) -> Option<Drift> {
    let mean = |pass: usize| {
        let runs = of_pass(counted, division, pass);
        match &division.witness {
            Some(witness) => {
                let own = runs.filter_map(|one| one.readings.get(witness.readings[pass]));
                Series(own.map(|event| event.reading()).collect()).mean()
            }
            None => elapsed(runs).mean(),
        }
    };
    let values: Vec<_> = (0..division.passes.len()).map(mean).collect();
    let name = division.witness.as_ref().map_or("elapsed", |witness| &witness.event.name);
    (values.len() > 1).then(|| Drift { name: name.into(), percent: gap_percent(&values), values })
}

fn gap_percent(means: &[Option<Mean>]) -> Option<f64> {
    let means: Vec<f64> = means.iter().map(|mean| mean.map(Mean::as_f64)).collect::<Option<_>>()?;
    let least = means.iter().copied().reduce(f64::min).filter(|least| *least > 0.0)?;
    Some(100.0 * (means.into_iter().reduce(f64::max)? - least) / least)
}

fn encodings(event: &ResolvedEvent) -> impl Iterator<Item = Encoding> {
    let excludes = [
        ("idle", event.options.exclude_idle),
        ("guest", event.virtualization == Virtualization::HostOnly),
        ("host", event.virtualization == Virtualization::GuestOnly),
    ];
    event.sources.iter().filter_map(move |source| {
        let perf = source.perf?;
        Some(Encoding {
            pmu: source.pmu.to_string(),
            r#type: perf.kind.0,
            config: perf.config,
            config1: perf.config1,
            config2: perf.config2,
            excludes: excludes.iter().filter(|it| it.1).map(|it| it.0).collect(),
        })
    })
}

/// One event's readings in every run.
pub(super) struct EventSeries<'a> {
    first: EventReading<'a>,
    reason: Option<&'a Failure>,
    total: Series,
    shares: SortedMap<Key, Series>,
    /// On how many CPUs each share was counted.
    cpus: SortedMap<Key, usize>,
    per_core_type: SortedMap<&'a str, Series>,
}

impl<'a> EventSeries<'a> {
    fn over(runs: &[EventReading<'a>], splitter: &Splitter) -> Option<Self> {
        let core_types = |event: &EventReading<'a>| {
            let has_value = event.status().has_value();
            event
                .per_core_type()
                .into_iter()
                .map(move |(pmu, share)| (pmu, or_zero(share, has_value)))
        };
        let shares: Vec<_> = runs.iter().flat_map(|run| splitter.divide(run)).collect();
        Some(Self {
            first: *runs.first()?,
            reason: runs.iter().find_map(EventReading::reason),
            total: Series(runs.iter().map(EventReading::reading).collect()),
            shares: by_key(shares.iter().map(|&(key, reading, _)| (key, reading))),
            cpus: shares.iter().map(|&(key, _, cpus)| (key, cpus)).collect(),
            per_core_type: by_key(runs.iter().flat_map(core_types)),
        })
    }

    /// A preset with more of its terms, which another pass counted.
    fn plus(mut self, rest: Self) -> Self {
        fn add<K: Ord>(ours: &mut SortedMap<K, Series>, theirs: SortedMap<K, Series>) {
            for (site, series) in theirs {
                let sum = ours.get(&site).map(|own| own.plus(&series));
                ours.insert(site, sum.unwrap_or(series));
            }
        }
        add(&mut self.shares, rest.shares);
        self.cpus = self.cpus.into_iter().chain(rest.cpus).collect();
        add(&mut self.per_core_type, rest.per_core_type);
        Self { reason: self.reason.or(rest.reason), total: self.total.plus(&rest.total), ..self }
    }

    fn result(&self, splitter: &Splitter) -> EventResult {
        // Both have the same keys.
        let shares = self.shares.iter().zip(self.cpus.values());
        let (cpus, shares) =
            splitter.label(shares.map(|((key, it), &cpus)| (*key, it.count(), cpus)));
        let core_types = self.per_core_type.iter();
        EventResult {
            name: self.first.name().to_owned(),
            total: self.total.count(),
            cpus,
            shares,
            cgroup: self.first.cgroup().map(String::from),
            core_types: core_types
                .map(|(&pmu, it)| OnCoreType { pmu: pmu.into(), share: it.count() })
                .collect(),
            privilege: self.first.privilege(),
            whole: self.first.whole(),
            sampled: self.first.is_sampled(),
            unit: self.first.unit().map(|unit| unit.name.to_string()),
            scale: self.first.unit().map(|unit| unit.scale),
            reason: self.reason.cloned(),
            encodings: Vec::new(),
        }
    }
}

/// A type of core on which the work never ran has exactly none of a count that the others made.
fn or_zero(share: Reading, total_has_value: bool) -> Reading {
    let never_ran = share.status() == Status::NotCounted && share.enabled_ns() == 0;
    if never_ran && total_has_value { Reading::exact(0) } else { share }
}

fn by_key<K: Ord>(shares: impl Iterator<Item = (K, Reading)>) -> SortedMap<K, Series> {
    SortedMap::grouping(shares).into_iter().map(|(key, runs)| (key, Series(runs))).collect()
}

/// One reading from each run.
#[derive(Default)]
pub(super) struct Series(pub(super) Vec<Reading>);

impl Series {
    pub(super) fn count(&self) -> Count {
        let values = self.0.iter().map(Reading::value);
        let numbers: Vec<_> = values.clone().flatten().map(|value| value as f64).collect();
        Count {
            status: self.status(),
            value: self.mean(),
            raw: self.rounded_mean(Reading::raw),
            enabled_ns: self.rounded_mean(Reading::enabled_ns),
            running_ns: self.rounded_mean(Reading::running_ns),
            coverage: self.0.iter().map(Reading::coverage).sum::<f64>()
                / self.0.len().max(1) as f64,
            modelled: self.0.iter().all(Reading::is_modelled) && !self.0.is_empty(),
            runs: values.filter(|_| self.0.len() > 1).collect(),
            deviation: self.mean().and_then(|mean| deviation(&numbers, mean.as_f64())),
        }
    }

    fn plus(&self, other: &Self) -> Self {
        let sum = |(&one, &other)| Reading::weighted_sum([(1, one), (1, other)]);
        Self(self.0.iter().zip(&other.0).map(sum).collect())
    }

    fn status(&self) -> Status {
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

    fn mean(&self) -> Option<Mean> {
        let (sum, runs) = (self.sum(|it| it.value().unwrap_or(0)), self.0.len() as u128);
        self.status().has_value().then(|| match sum % runs {
            0 => Mean::Whole((sum / runs) as u64),
            _ => Mean::Fraction(sum as f64 / runs as f64),
        })
    }
}

fn deviation(values: &[f64], mean: f64) -> Option<f64> {
    let squares = values.iter().map(|value| (value - mean).powi(2));
    (values.len() > 1).then(|| (squares.sum::<f64>() / (values.len() - 1) as f64).sqrt())
}

#[cfg(test)]
mod tests {
    use pmukit_core::Tally;

    use super::*;

    #[test]
    fn repeats_give_the_mean_and_its_standard_error() {
        let count = Series([2, 4, 4, 4, 5, 5, 7, 9].map(Reading::exact).into()).count();
        assert_eq!(count.value, Some(Mean::Whole(5)));
        // The squares add up to 32, so the sample variance is 32/7 and the error is sqrt(4/7).
        assert!((count.spread_percent().unwrap() - 15.118_578_9).abs() < 1e-6);
        assert_eq!(
            Series([0, 0, 0, 1].map(Reading::exact).into()).mean(),
            Some(Mean::Fraction(0.25))
        );
    }

    #[test]
    fn drift_is_the_gap_between_the_extreme_passes() {
        assert_eq!(gap_percent(&[202, 200, 205].map(|it| Some(Mean::Whole(it)))), Some(2.5));
        assert_eq!(gap_percent(&[Some(Mean::Whole(5)), None]), None);
    }

    #[test]
    fn one_run_without_a_value_leaves_no_mean() {
        let count = Series(vec![Reading::exact(5), Reading::NOT_COUNTED]).count();
        assert_eq!((count.status, count.value), (Status::NotCounted, None));
    }

    #[test]
    fn a_core_type_has_a_share_of_zero_only_if_the_work_never_ran_there() {
        let share = |enabled_ns| or_zero(Tally::new(0, enabled_ns, 0).into(), true).value();
        assert_eq!((share(0), share(1000)), (Some(0), None));
    }
}
