//! Chosen metrics with the events that they need, and their values.

use std::fmt;
use std::time::Duration;

use pmukit_core::{Failure, Reading, ResolvedEvent, Status};
use pmukit_metrics::{Gap, Value};

use super::{Metric, MetricError, Source, gathering};
use crate::{Readings, Target};

/// Metrics that are counted together.
#[derive(Clone, Debug, Default)]
pub struct MetricSet {
    metrics: Vec<Metric>,
    events: Vec<ResolvedEvent>,
}

/// What a metric came to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MetricReading<'a> {
    /// The metric.
    pub metric: &'a Metric,
    /// The worst status of its inputs, or `NotCounted` after a division by zero.
    pub status: Status,
    /// Its value in its unit, which is finite.
    pub value: Option<f64>,
    /// Why it has no value.
    pub reason: Option<String>,
}

impl MetricSet {
    pub(super) fn new(
        target: &Target,
        mut metrics: Vec<Metric>,
        given: Vec<ResolvedEvent>,
    ) -> Result<Self, MetricError> {
        let events = gathering::gather(target, &mut metrics, given)?;
        Ok(Self { metrics, events })
    }

    /// The metrics, in the order asked.
    pub fn metrics(&self) -> &[Metric] {
        &self.metrics
    }

    /// What to open. It is empty if the target can give none of the metrics.
    pub fn events(&self) -> Vec<ResolvedEvent> {
        self.events.clone()
    }

    /// Each metric, from `readings` of [`MetricSet::events`] that took `elapsed` by the clock.
    /// Readings of other events give no values.
    pub fn evaluate(&self, readings: &Readings, elapsed: Duration) -> Vec<MetricReading<'_>> {
        let ours: Vec<_> =
            ResolvedEvent::entries(&self.events).map(|it| it[0].reading_name()).collect();
        let reading = |entry: usize| {
            let event = readings.get(entry).filter(|event| event.name() == ours[entry]);
            event.map_or((Reading::NOT_COUNTED, None), |event| (event.reading(), event.reason()))
        };
        self.metrics.iter().map(|metric| metric.evaluate(reading, elapsed)).collect()
    }
}

impl Metric {
    /// Its value where `reading` gives the count at each of its [`entries`](Metric::entries), with
    /// the reason if that has none. This serves one CPU's share, or counts from several runs.
    pub fn evaluate<'f>(
        &self,
        reading: impl Fn(usize) -> (Reading, Option<&'f Failure>),
        elapsed: Duration,
    ) -> MetricReading<'_> {
        let (Some(program), None) = (&self.program, &self.unavailable) else {
            let reason = self.unavailable.clone();
            return MetricReading {
                metric: self,
                status: Status::Unsupported,
                value: None,
                reason,
            };
        };
        let result = program.evaluate(|operand| match self.inputs[operand].source {
            Source::Events { entry, scale, .. } => Value::from(reading(entry).0).scaled(scale),
            _ => self.inputs[operand].fixed(elapsed.as_secs_f64()),
        });
        let result = result.scaled(self.scale);
        let reason = result.number().err().and_then(|gap| match gap {
            Gap::Operand(operand) => {
                let input = &self.inputs[operand];
                let Source::Events { entry, .. } = input.source else { return input.absence() };
                let (reading, cause) = reading(entry);
                let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
                Some(format!("{} is {}{cause}", input.name, reading.status()))
            }
            Gap::DivisionByZero => Some("its formula divides by zero".into()),
            _ => Some("its value is too large for a number".into()),
        });
        MetricReading { metric: self, status: result.status(), value: result.number().ok(), reason }
    }
}

/// Prints as `ipc: 1.250 insn/cycle`, or with the reason for no value.
impl fmt::Display for MetricReading<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Metric { name, unit, .. } = self.metric;
        let Some(value) = self.value else {
            return write!(f, "{name}: {} ({})", self.status, self.reason.as_deref().unwrap_or(""));
        };
        write!(f, "{name}: {}", format!("{value:.3} {unit}").trim_end())?;
        f.write_str(if self.status == Status::Estimated { " (estimated)" } else { "" })
    }
}
