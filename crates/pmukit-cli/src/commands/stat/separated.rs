//! The results in columns for programs: perf's `-x`, and CSV with a header.

use std::io::{self, Write};

use pmukit::experiment::{EventResult, Interval, MetricResult, MetricValue, Results, Split};
use pmukit_core::{Privilege, Status};

use super::Format;
use super::cells::{self, Lines, Place};
use crate::output::{one_line, rounded};

/// Reads `-x`, in which perf takes `\t` for a tab.
pub(super) fn separator(text: &str) -> Result<String, &'static str> {
    match text {
        "" => Err("the separator is empty"),
        r"\t" => Ok("\t".into()),
        _ => Ok(text.into()),
    }
}

/// `[time,][place,[cpus,]]value,unit,event,[cgroup,][spread%,]running_ns,running_pct,metric,metric_unit`
pub(super) struct PerfColumns {
    pub(super) separator: String,
    pub(super) split: Option<Split>,
    pub(super) has_cgroups: bool,
    pub(super) metrics_are_implied: bool,
    /// For each event, whether its string names a privilege.
    pub(super) privilege_named: Vec<bool>,
}

impl PerfColumns {
    /// As perf does, an implied metric goes on its first event's line, and others on their own.
    fn write_all(
        &self,
        out: &mut dyn Write,
        events: &[EventResult],
        metrics: &[MetricResult],
        time: Option<&str>,
    ) -> io::Result<()> {
        let (implied, asked_for) =
            metrics.split_at(if self.metrics_are_implied { metrics.len() } else { 0 });
        for event in events.iter().enumerate() {
            let beside = implied.iter().find(|metric| metric.events.first() == Some(&event.0));
            self.write(out, event, beside, time)?;
        }
        for metric in asked_for {
            for (place, value) in metric.lines() {
                let mut fields = place_columns(time, self.split, place);
                let blank = 5 + usize::from(self.has_cgroups) + usize::from(!value.runs.is_empty());
                fields.resize(fields.len() + blank, String::new());
                fields.extend(metric_columns(metric, value));
                write_row(out, &self.separator, fields)?;
            }
        }
        Ok(())
    }

    fn write(
        &self,
        out: &mut dyn Write,
        (index, event): (usize, &EventResult),
        beside: Option<&MetricResult>,
        time: Option<&str>,
    ) -> io::Result<()> {
        // perf marks an event that was narrowed to user code.
        let narrowed = event.privilege == Some(Privilege::USER) && !self.privilege_named[index];
        let name = format!("{}{}", as_text(&event.name), if narrowed { ":u" } else { "" });
        for (place, count) in event.lines() {
            let mut fields = place_columns(time, self.split, place);
            fields.push(or_status(
                count.value.map(|mean| cells::count(mean, event.scale)),
                count.status,
            ));
            fields.extend([optional(event.unit.as_deref().map(as_text)), name.clone()]);
            fields.extend(self.has_cgroups.then(|| optional(event.cgroup.as_deref().map(as_text))));
            if !count.runs.is_empty() {
                fields.push(format!("{:.2}%", count.spread_percent().unwrap_or(0.0)));
            }
            // Only a measurement may show as 100.00, since there is no status column.
            let most = if count.status == Status::Measured { 100.0 } else { 99.99 };
            fields.extend([
                count.running_ns.to_string(),
                format!("{:.2}", (100.0 * count.coverage).min(most)),
            ]);
            let metric = beside.and_then(|metric| {
                let (_, value) = metric.lines().find(|line| line.0 == place)?;
                Some(metric_columns(metric, value))
            });
            fields.extend(metric.unwrap_or_default());
            write_row(out, &self.separator, fields)?;
        }
        Ok(())
    }
}

/// What leads a row. A set of CPUs is followed by their number.
pub(super) fn place_columns(
    time: Option<&str>,
    split: Option<Split>,
    place: Option<Place<'_>>,
) -> Vec<String> {
    let cpus = if let Some(Place::Named(_, cpus)) = place { cpus } else { None };
    let cpus = split.filter(|it| !matches!(it, Split::Cpu | Split::Thread)).map(|_| optional(cpus));
    time.map(String::from).into_iter().chain(split.map(|_| place_cell(place))).chain(cpus).collect()
}

fn place_cell(place: Option<Place<'_>>) -> String {
    as_text(&optional(place))
}

pub(super) fn metric_label(metric: &MetricResult) -> String {
    as_text(format!("{}  {}", metric.unit, metric.name).trim_start())
}

fn or_status(value: Option<String>, status: Status) -> String {
    let lack = if status == Status::Unsupported { "<not supported>" } else { "<not counted>" };
    value.unwrap_or_else(|| lack.into())
}

fn metric_columns(metric: &MetricResult, value: &MetricValue) -> [String; 2] {
    let mark = if value.status == Status::Estimated { " (estimated)" } else { "" };
    [or_status(value.value.map(rounded), value.status), metric_label(metric) + mark]
}

impl Format for PerfColumns {
    fn interval(&mut self, out: &mut dyn Write, interval: &Interval) -> io::Result<()> {
        let time = format!("{:.9}", interval.end_ns as f64 / 1e9);
        self.write_all(out, &interval.events, &interval.metrics, Some(&time))
    }

    fn finish(&self, out: &mut dyn Write, results: &Results) -> io::Result<()> {
        if results.options.interval_ns.is_some() {
            return Ok(());
        }
        self.write_all(out, &results.events, &results.metrics, None)
    }
}

/// The same columns whatever the flags, but for a last one with `-G`. A metric has a row like an event's, without `raw` or times.
pub(super) struct Csv {
    pub(super) has_header: bool,
    pub(super) has_cgroups: bool,
    pub(super) has_events: bool,
    /// Every row's reason then says so.
    pub(super) simulated: bool,
}

impl Csv {
    const HEADER: [&str; 13] = [
        "time_ns",
        "cpu",
        "event",
        "privilege",
        "status",
        "value",
        "scale",
        "unit",
        "raw",
        "enabled_ns",
        "running_ns",
        "deviation",
        "reason",
    ];

    fn reason(&self, reason: Option<impl ToString>) -> String {
        let mark = self.simulated.then(|| crate::simulation::MARK.to_owned());
        as_text(
            &mark.into_iter().chain(reason.map(|it| it.to_string())).collect::<Vec<_>>().join("; "),
        )
    }

    fn write_all(
        &self,
        out: &mut dyn Write,
        events: &[EventResult],
        metrics: &[MetricResult],
        time_ns: u64,
    ) -> io::Result<()> {
        let mut write = |fields: [String; 13], cgroup: Option<&str>| {
            let cgroup = self.has_cgroups.then(|| optional(cgroup.map(as_text)));
            write_row(out, ",", fields.into_iter().chain(cgroup))
        };
        if !self.has_header {
            write(Self::HEADER.map(String::from), Some("cgroup"))?;
        }
        for event in events.iter().filter(|_| self.has_events) {
            for (place, count) in event.lines() {
                let fields = [
                    time_ns.to_string(),
                    cpu_cell(place),
                    as_text(&event.name),
                    optional(event.privilege),
                    count.status.to_string(),
                    optional(count.value.map(|mean| serde_json::json!(mean))),
                    optional(event.scale),
                    optional(event.unit.as_deref().map(as_text)),
                    count.raw.to_string(),
                    count.enabled_ns.to_string(),
                    count.running_ns.to_string(),
                    optional(count.deviation),
                    self.reason(event.reason.as_ref()),
                ];
                write(fields, event.cgroup.as_deref())?;
            }
        }
        for metric in metrics {
            for (place, value) in metric.lines() {
                let field = |column| match column {
                    "time_ns" => time_ns.to_string(),
                    "cpu" => cpu_cell(place),
                    "event" => as_text(&metric.name),
                    "status" => value.status.to_string(),
                    "value" => optional(value.value),
                    "unit" => as_text(&metric.unit),
                    "deviation" => optional(value.deviation),
                    "reason" => self.reason(value.reason.as_ref()),
                    _ => String::new(),
                };
                write(Self::HEADER.map(field), None)?;
            }
        }
        Ok(())
    }
}

impl Format for Csv {
    fn interval(&mut self, out: &mut dyn Write, interval: &Interval) -> io::Result<()> {
        self.write_all(out, &interval.events, &interval.metrics, interval.end_ns)?;
        self.has_header = true;
        Ok(())
    }

    fn finish(&self, out: &mut dyn Write, results: &Results) -> io::Result<()> {
        if results.options.interval_ns.is_some() {
            return Ok(());
        }
        self.write_all(out, &results.events, &results.metrics, results.elapsed_ns)
    }
}

fn cpu_cell(place: Option<Place<'_>>) -> String {
    if let Some(Place::Cpu(number)) = place { number.to_string() } else { place_cell(place) }
}

fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Keeps a spreadsheet from taking a name that the user chose for a formula.
fn as_text(name: &str) -> String {
    let name = one_line(name);
    format!("{}{name}", if name.starts_with(['=', '+', '-', '@']) { "'" } else { "" })
}

/// Quotes as CSV does. A CSV library will not do, as perf's separator may be any string.
pub(super) fn write_row(
    out: &mut dyn Write,
    separator: &str,
    fields: impl IntoIterator<Item = String>,
) -> io::Result<()> {
    let quoted = fields.into_iter().map(|field| {
        let needs_quotes = field.contains(separator) || field.contains(['"', '\n', '\r']);
        if needs_quotes { format!("\"{}\"", field.replace('"', "\"\"")) } else { field }
    });
    writeln!(out, "{}", quoted.collect::<Vec<_>>().join(separator))
}
