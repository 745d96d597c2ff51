//! The results as one JSON object. Users store these, so fields are only ever added.

use std::io::{self, Write};

use pmukit_core::{Reading, ResolvedEvent, Scope};
use serde::Serialize;

use super::Format;
use super::metrics::{MetricResult, Values};
use super::results::{EventResult, Interval, Mean, Results, Series};
use crate::output::{self, Hex};

pub(super) struct Json {
    per_cpu: bool,
    intervals: Vec<IntervalObject>,
}

#[derive(Serialize)]
struct Object<'a> {
    command: &'a [String],
    cpu: Cpu<'a>,
    backend: &'static str,
    scope: ScopeObject,
    exit_status: u8,
    elapsed_ns: u64,
    events: Vec<Event<'a>>,
    metrics: Vec<MetricObject>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    intervals: &'a [IntervalObject],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    passes: Vec<PassObject>,
    #[serde(skip_serializing_if = "Option::is_none")]
    drift: Option<DriftObject<'a>>,
    notes: &'a [String],
}

#[derive(Serialize)]
struct PassObject {
    /// Positions in `events`.
    events: Vec<usize>,
}

#[derive(Serialize)]
struct DriftObject<'a> {
    name: &'a str,
    /// One for each pass.
    values: Vec<Option<Mean>>,
    percent: Option<f64>,
}

#[derive(Serialize)]
struct Cpu<'a> {
    name: &'a str,
    identity: Option<String>,
    knowledge: &'static str,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum ScopeObject {
    Command,
    Processes { ids: Vec<u32> },
    Threads { ids: Vec<u32> },
    Cpus { ids: Vec<u32> },
}

#[derive(Serialize)]
struct Event<'a> {
    #[serde(flatten)]
    counts: Counts,
    privilege: Option<String>,
    unit: Option<&'a str>,
    scale: Option<f64>,
    cause: Option<&'static str>,
    reason: Option<String>,
    encodings: Vec<Encoding<'a>>,
}

/// The part of an event that each interval repeats.
#[derive(Serialize)]
struct Counts {
    name: String,
    #[serde(flatten)]
    total: Count,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    cpus: Vec<OnCpu>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    core_types: Vec<OnCoreType>,
}

#[derive(Serialize)]
struct Count {
    status: &'static str,
    value: Option<Mean>,
    raw: u64,
    enabled_ns: u64,
    running_ns: u64,
    coverage: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    runs: Option<Vec<Option<u64>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deviation: Option<f64>,
}

#[derive(Serialize)]
struct OnCpu {
    cpu: u32,
    #[serde(flatten)]
    count: Count,
}

#[derive(Serialize)]
struct OnCoreType {
    pmu: String,
    #[serde(flatten)]
    count: Count,
}

#[derive(Serialize)]
struct Encoding<'a> {
    pmu: &'a str,
    r#type: u32,
    config: Hex,
    config1: Hex,
}

#[derive(Serialize)]
struct IntervalObject {
    end_ns: u64,
    events: Vec<Counts>,
    metrics: Vec<MetricObject>,
}

#[derive(Serialize)]
struct MetricObject {
    name: String,
    unit: String,
    #[serde(flatten)]
    total: MetricValue,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    cpus: Vec<MetricOnCpu>,
}

#[derive(Serialize)]
struct MetricValue {
    status: &'static str,
    value: Option<f64>,
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    runs: Option<Vec<Option<f64>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deviation: Option<f64>,
}

#[derive(Serialize)]
struct MetricOnCpu {
    cpu: u32,
    #[serde(flatten)]
    value: MetricValue,
}

impl From<&Values<'_>> for MetricValue {
    fn from(values: &Values<'_>) -> Self {
        Self {
            status: values.status().as_str(),
            value: values.mean(),
            reason: values.reason().map(String::from),
            runs: (values.0.len() > 1).then(|| values.0.iter().map(|run| run.value).collect()),
            deviation: values.deviation(),
        }
    }
}

impl From<&Series> for Count {
    fn from(series: &Series) -> Self {
        Self {
            status: series.status().as_str(),
            value: series.mean(),
            raw: series.rounded_mean(Reading::raw),
            enabled_ns: series.rounded_mean(Reading::enabled_ns),
            running_ns: series.rounded_mean(Reading::running_ns),
            coverage: series.coverage(),
            runs: (series.0.len() > 1).then(|| series.0.iter().map(Reading::value).collect()),
            deviation: series.deviation(),
        }
    }
}

impl Json {
    pub(super) fn new(per_cpu: bool) -> Self {
        Self { per_cpu, intervals: Vec::new() }
    }

    fn counts(&self, event: &EventResult<'_>) -> Counts {
        let cpus = event.per_cpu.iter().filter(|_| self.per_cpu);
        let core_types = event.per_core_type.iter();
        Counts {
            name: event.name.to_owned(),
            total: (&event.total).into(),
            cpus: cpus.map(|(cpu, series)| OnCpu { cpu: cpu.0, count: series.into() }).collect(),
            core_types: core_types
                .map(|&(pmu, ref series)| OnCoreType { pmu: pmu.into(), count: series.into() })
                .collect(),
        }
    }

    fn metrics(&self, results: &[MetricResult<'_>]) -> Vec<MetricObject> {
        let object = |result: &MetricResult<'_>| MetricObject {
            name: result.metric.name.clone(),
            unit: result.metric.unit.clone(),
            total: (&result.total).into(),
            cpus: (result.per_cpu.iter().filter(|_| self.per_cpu))
                .map(|(cpu, values)| MetricOnCpu { cpu: cpu.0, value: values.into() })
                .collect(),
        };
        results.iter().map(object).collect()
    }

    fn event<'a>(&self, event: &EventResult<'a>, terms: &'a [ResolvedEvent]) -> Event<'a> {
        let encodings = terms.iter().flat_map(|term| &term.sources).filter_map(|source| {
            let perf = source.perf?;
            Some(Encoding {
                pmu: &source.pmu,
                r#type: perf.kind.0,
                config: Hex(perf.config),
                config1: Hex(perf.config1),
            })
        });
        Event {
            counts: self.counts(event),
            privilege: event.privilege.map(|privilege| privilege.to_string()),
            unit: event.unit.map(|unit| &*unit.name),
            scale: event.unit.map(|unit| unit.scale),
            cause: event.reason.map(|reason| reason.cause().as_str()),
            reason: event.reason.map(ToString::to_string),
            encodings: encodings.collect(),
        }
    }
}

impl Format for Json {
    fn interval(&mut self, _: &mut dyn Write, interval: &Interval) -> io::Result<()> {
        let events = interval.events().map(|event| self.counts(&event)).collect();
        let metrics = self.metrics(&interval.metrics());
        self.intervals.push(IntervalObject {
            end_ns: interval.end.as_nanos() as u64,
            events,
            metrics,
        });
        Ok(())
    }

    fn finish(&mut self, out: &mut dyn Write, results: &Results) -> io::Result<()> {
        let target = &results.target;
        let identity = target.identity().map(|identity| identity.to_string());
        let object = Object {
            command: &results.command,
            cpu: Cpu { name: target.name(), identity, knowledge: target.knowledge().as_str() },
            backend: results.backend.as_str(),
            scope: match &results.scope {
                Some(Scope::Processes(ids, _)) => {
                    ScopeObject::Processes { ids: ids.iter().map(|id| id.0).collect() }
                }
                Some(Scope::Threads(ids, _)) => {
                    ScopeObject::Threads { ids: ids.iter().map(|id| id.0).collect() }
                }
                Some(Scope::Cpus(cpus)) => {
                    ScopeObject::Cpus { ids: cpus.iter().map(|cpu| cpu.0).collect() }
                }
                _ => ScopeObject::Command,
            },
            exit_status: results.exit.code(),
            elapsed_ns: results.elapsed().rounded_mean(Reading::raw),
            events: results
                .events()
                .zip(ResolvedEvent::entries(&results.events))
                .map(|(event, resolved)| self.event(&event, resolved))
                .collect(),
            metrics: self.metrics(&results.metrics()),
            intervals: &self.intervals,
            passes: (0..results.division.passes.len())
                .filter(|_| results.in_passes)
                .map(|pass| {
                    let places = results.places().enumerate();
                    let inside = places.filter(|(_, places)| places.iter().any(|it| it.0 == pass));
                    PassObject { events: inside.map(|(position, _)| position).collect() }
                })
                .collect(),
            drift: results.drift().map(|drift| DriftObject {
                name: drift.name,
                values: drift.passes.iter().map(Series::mean).collect(),
                percent: drift.percent(),
            }),
            notes: &results.notes,
        };
        output::write_json(out, &object)
    }
}
