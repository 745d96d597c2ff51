//! The results in columns for programs: perf's `-x`, and CSV with a header.

use std::io::{self, Write};

use pmukit_core::{Privilege, Reading, Status};

use super::Format;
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
    fn write(
        &self,
        out: &mut dyn Write,
        (index, event): (usize, EventResult<'_>),
        time: Option<&str>,
    ) -> io::Result<()> {
        // perf marks an event that was narrowed to user code.
        let narrowed = event.privilege == Some(Privilege::USER) && !self.privilege_named[index];
        let name = format!("{}{}", as_text(event.name), if narrowed { ":u" } else { "" });
        for (cpu, series) in event.lines(self.per_cpu) {
            let mut fields: Vec<String> = time.iter().map(|&time| time.into()).collect();
            if self.per_cpu {
                fields.push(cpu.map(|cpu| format!("CPU{cpu}")).unwrap_or_default());
            }
            fields.push(match (series.mean(), series.status()) {
                (Some(mean), _) => mean.in_unit(event.unit),
                (None, Status::Unsupported) => "<not supported>".into(),
                (None, _) => "<not counted>".into(),
            });
            fields.extend([event.unit_name().into(), name.clone()]);
            if series.0.len() > 1 {
                fields.push(format!("{:.2}%", series.spread_percent().unwrap_or(0.0)));
            }
            // Only a measurement may show as 100.00, since there is no status column.
            let most = if series.status() == Status::Measured { 100.0 } else { 99.99 };
            let percent = format!("{:.2}", (100.0 * series.coverage()).min(most));
            fields.extend([
                series.rounded_mean(Reading::running_ns).to_string(),
                percent,
                String::new(),
                String::new(),
            ]);
            write_row(out, &self.separator, fields)?;
        }
        Ok(())
    }
}

impl Format for PerfColumns {
    fn interval(&mut self, out: &mut dyn Write, interval: &Interval) -> io::Result<()> {
        let time = format!("{:.9}", interval.end.as_secs_f64());
        interval.events().enumerate().try_for_each(|event| self.write(out, event, Some(&time)))
    }

    fn finish(&mut self, out: &mut dyn Write, results: &Results) -> io::Result<()> {
        results
            .events()
            .filter(|_| !results.in_intervals)
            .enumerate()
            .try_for_each(|event| self.write(out, event, None))
    }
}

/// The same columns whatever the flags.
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

    pub(super) fn new(per_cpu: bool) -> Self {
        Self { per_cpu, has_header: false }
    }

    fn write(
        &mut self,
        out: &mut dyn Write,
        event: &EventResult<'_>,
        time_ns: u128,
    ) -> io::Result<()> {
        fn optional(value: Option<impl ToString>) -> String {
            value.map(|value| value.to_string()).unwrap_or_default()
        }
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
}

impl Format for Csv {
    fn interval(&mut self, out: &mut dyn Write, interval: &Interval) -> io::Result<()> {
        interval.events().try_for_each(|event| self.write(out, &event, interval.end.as_nanos()))
    }

    fn finish(&mut self, out: &mut dyn Write, results: &Results) -> io::Result<()> {
        let elapsed = results.elapsed().rounded_mean(Reading::raw).into();
        results
            .events()
            .filter(|_| !results.in_intervals)
            .try_for_each(|event| self.write(out, &event, elapsed))
    }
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
