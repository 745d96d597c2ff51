//! The results in columns for programs: perf's `-x`, and CSV with a header.

use std::io::{self, Write};

use pmukit::experiment::{EventResult, Interval, MetricResult, MetricValue, Results};
use pmukit_core::{CpuNumber, Privilege, Status};

use super::Format;
use super::cells::{self, lines};
use crate::output::{one_line, rounded};

/// Reads `-x`, in which perf takes `\t` for a tab.
pub(super) fn separator(text: &str) -> Result<String, &'static str> {
    match text {
        "" => Err("the separator is empty"),
        r"\t" => Ok("\t".into()),
        _ => Ok(text.into()),
    }
}

/// `[time,][cpu,]value,unit,event,[spread%,]running_ns,running_pct,metric,metric_unit`
pub(super) struct PerfColumns {
    pub(super) separator: String,
    pub(super) per_cpu: bool,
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
            for (cpu, value) in lines(&metric.total, &metric.cpus) {
                let mut fields = self.place(time, cpu);
                fields
                    .resize(fields.len() + 5 + usize::from(!value.runs.is_empty()), String::new());
                fields.extend(metric_columns(metric, value));
                write_row(out, &self.separator, fields)?;
            }
        }
        Ok(())
    }

    fn place(&self, time: Option<&str>, cpu: Option<CpuNumber>) -> Vec<String> {
        let cpu = self.per_cpu.then(|| cpu.map(|cpu| format!("CPU{cpu}")).unwrap_or_default());
        time.map(String::from).into_iter().chain(cpu).collect()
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
        for (cpu, count) in lines(&event.total, &event.cpus) {
            let mut fields = self.place(time, cpu);
            fields.push(or_status(
                count.value.map(|mean| cells::count(mean, event.scale)),
                count.status,
            ));
            fields.extend([optional(event.unit.as_deref().map(as_text)), name.clone()]);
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
                let (_, value) = lines(&metric.total, &metric.cpus).find(|line| line.0 == cpu)?;
                Some(metric_columns(metric, value))
            });
            fields.extend(metric.unwrap_or_default());
            write_row(out, &self.separator, fields)?;
        }
        Ok(())
    }
}

fn or_status(value: Option<String>, status: Status) -> String {
    let lack = if status == Status::Unsupported { "<not supported>" } else { "<not counted>" };
    value.unwrap_or_else(|| lack.into())
}

fn metric_columns(metric: &MetricResult, value: &MetricValue) -> [String; 2] {
    let mark = if value.status == Status::Estimated { " (estimated)" } else { "" };
    let label = format!("{}  {}{mark}", metric.unit, metric.name);
    [or_status(value.value.map(rounded), value.status), as_text(label.trim_start())]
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

/// The same columns whatever the flags. A metric has a row like an event's, without `raw` or times.
pub(super) struct Csv {
    pub(super) has_header: bool,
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
        if !self.has_header {
            write_row(out, ",", Self::HEADER.map(String::from))?;
        }
        for event in events {
            for (cpu, count) in lines(&event.total, &event.cpus) {
                let fields = [
                    time_ns.to_string(),
                    optional(cpu),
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
                write_row(out, ",", fields)?;
            }
        }
        for metric in metrics {
            for (cpu, value) in lines(&metric.total, &metric.cpus) {
                let field = |column| match column {
                    "time_ns" => time_ns.to_string(),
                    "cpu" => optional(cpu),
                    "event" => as_text(&metric.name),
                    "status" => value.status.to_string(),
                    "value" => optional(value.value),
                    "unit" => as_text(&metric.unit),
                    "deviation" => optional(value.deviation),
                    "reason" => self.reason(value.reason.as_ref()),
                    _ => String::new(),
                };
                write_row(out, ",", Self::HEADER.map(field))?;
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

fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Keeps a spreadsheet from taking a name that the user chose for a formula.
fn as_text(name: &str) -> String {
    let name = one_line(name);
    format!("{}{name}", if name.starts_with(['=', '+', '-', '@']) { "'" } else { "" })
}

/// Quotes as CSV does. A CSV library will not do, as perf's separator may be any string.
fn write_row(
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
