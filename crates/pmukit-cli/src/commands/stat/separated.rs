//! The results in columns for programs: perf's `-x`, and CSV with a header.

use std::io::{self, Write};

use pmukit_core::{CpuNumber, Privilege, Reading, Status};

use super::Format;
use super::metrics::{MetricResult, Values};
use super::results::{EventResult, Interval, Results};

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
    /// For each event, whether its string names a privilege.
    pub(super) privilege_named: Vec<bool>,
}

impl PerfColumns {
    /// As perf does, an implied metric goes on its first event's line, and others on their own.
    fn write_all<'a>(
        &self,
        out: &mut dyn Write,
        events: impl Iterator<Item = EventResult<'a>>,
        (metrics, are_implied): (&[MetricResult<'_>], bool),
        time: Option<&str>,
    ) -> io::Result<()> {
        for event in events.enumerate() {
            let is_beside =
                |it: &&MetricResult<'_>| are_implied && it.metric.entries().next() == Some(event.0);
            let beside = metrics.iter().find(is_beside);
            self.write(out, event, beside, time)?;
        }
        for result in metrics.iter().filter(|_| !are_implied) {
            for (cpu, values) in result.lines(self.per_cpu) {
                let mut fields = self.place(time, cpu);
                fields.resize(fields.len() + 5 + usize::from(values.0.len() > 1), String::new());
                fields.extend(metric_columns(result, values));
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
        (index, event): (usize, EventResult<'_>),
        beside: Option<&MetricResult<'_>>,
        time: Option<&str>,
    ) -> io::Result<()> {
        // perf marks an event that was narrowed to user code.
        let narrowed = event.privilege == Some(Privilege::USER) && !self.privilege_named[index];
        let name = format!("{}{}", as_text(event.name), if narrowed { ":u" } else { "" });
        for (cpu, series) in event.lines(self.per_cpu) {
            let mut fields = self.place(time, cpu);
            fields.push(or_status(
                series.mean().map(|mean| mean.in_unit(event.unit)),
                series.status(),
            ));
            fields.extend([event.unit_name().into(), name.clone()]);
            if series.0.len() > 1 {
                fields.push(format!("{:.2}%", series.spread_percent().unwrap_or(0.0)));
            }
            // Only a measurement may show as 100.00, since there is no status column.
            let most = if series.status() == Status::Measured { 100.0 } else { 99.99 };
            let percent = format!("{:.2}", (100.0 * series.coverage()).min(most));
            fields.extend([series.rounded_mean(Reading::running_ns).to_string(), percent]);
            let metric = beside.and_then(|result| {
                let (_, values) =
                    result.lines(self.per_cpu).into_iter().find(|line| line.0 == cpu)?;
                Some(metric_columns(result, values))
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

fn metric_columns(result: &MetricResult<'_>, values: &Values<'_>) -> [String; 2] {
    let mark = if values.status() == Status::Estimated { " (estimated)" } else { "" };
    let label = format!("{}  {}{mark}", result.metric.unit, result.metric.name);
    [or_status(values.rounded(), values.status()), as_text(label.trim_start())]
}

impl Format for PerfColumns {
    fn interval(&mut self, out: &mut dyn Write, interval: &Interval) -> io::Result<()> {
        let time = format!("{:.9}", interval.end.as_secs_f64());
        let metrics = (&interval.metrics()[..], interval.metrics.are_implied);
        self.write_all(out, interval.events(), metrics, Some(&time))
    }

    fn finish(&mut self, out: &mut dyn Write, results: &Results) -> io::Result<()> {
        if results.in_intervals {
            return Ok(());
        }
        self.write_all(
            out,
            results.events(),
            (&results.metrics(), results.metrics.are_implied),
            None,
        )
    }
}

/// The same columns whatever the flags. A metric has a row like an event's, without `raw` or times.
pub(super) struct Csv {
    per_cpu: bool,
    has_header: bool,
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

    pub(super) fn new(per_cpu: bool, has_header: bool) -> Self {
        Self { per_cpu, has_header }
    }

    fn write(
        &mut self,
        out: &mut dyn Write,
        event: &EventResult<'_>,
        time_ns: u128,
    ) -> io::Result<()> {
        if !std::mem::replace(&mut self.has_header, true) {
            write_row(out, ",", Self::HEADER.map(String::from))?;
        }
        for (cpu, series) in event.lines(self.per_cpu) {
            let fields = [
                time_ns.to_string(),
                optional(cpu),
                as_text(event.name),
                optional(event.privilege),
                series.status().to_string(),
                optional(series.mean().map(|mean| serde_json::json!(mean))),
                optional(event.unit.map(|unit| unit.scale)),
                event.unit_name().into(),
                series.rounded_mean(Reading::raw).to_string(),
                series.rounded_mean(Reading::enabled_ns).to_string(),
                series.rounded_mean(Reading::running_ns).to_string(),
                optional(series.deviation()),
                optional(event.reason),
            ];
            write_row(out, ",", fields)?;
        }
        Ok(())
    }

    fn write_all<'a>(
        &mut self,
        out: &mut dyn Write,
        mut events: impl Iterator<Item = EventResult<'a>>,
        metrics: &[MetricResult<'_>],
        time_ns: u128,
    ) -> io::Result<()> {
        events.try_for_each(|event| self.write(out, &event, time_ns))?;
        for result in metrics {
            for (cpu, values) in result.lines(self.per_cpu) {
                let field = |column| match column {
                    "time_ns" => time_ns.to_string(),
                    "cpu" => optional(cpu),
                    "event" => as_text(&result.metric.name),
                    "status" => values.status().to_string(),
                    "value" => optional(values.mean()),
                    "unit" => as_text(&result.metric.unit),
                    "deviation" => optional(values.deviation()),
                    "reason" => optional(values.reason().map(as_text)),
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
        self.write_all(out, interval.events(), &interval.metrics(), interval.end.as_nanos())
    }

    fn finish(&mut self, out: &mut dyn Write, results: &Results) -> io::Result<()> {
        if results.in_intervals {
            return Ok(());
        }
        let elapsed = results.elapsed().rounded_mean(Reading::raw).into();
        self.write_all(out, results.events(), &results.metrics(), elapsed)
    }
}

fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Keeps a spreadsheet from taking a name that the user chose for a formula.
fn as_text(name: &str) -> String {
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
