//! The results for a person.

use std::io::{self, Write};

use pmukit_core::{Privilege, Scope, Status, Unit};

use super::Format;
use super::metrics::MetricResult;
use super::results::{EventResult, Interval, Results, Series};
use crate::output::Align::{Left, Right};
use crate::output::{CAUTION, Columns, FAINT, HEADING, with_commas};

/// Wide enough that the intervals of `-I` line up with each other.
const INTERVAL_VALUE_WIDTH: usize = 17;

pub(super) struct Text {
    per_cpu: bool,
}

impl Text {
    pub(super) fn new(per_cpu: bool) -> Self {
        Self { per_cpu }
    }

    /// `time` leads each row of an interval.
    fn table<'a>(
        &self,
        events: impl Iterator<Item = EventResult<'a>>,
        metrics: &[MetricResult<'_>],
        time: &str,
    ) -> Columns {
        let width = if time.is_empty() { 0 } else { INTERVAL_VALUE_WIDTH };
        let mut table =
            Columns::new([Right, Left, Right, Left, Left, Left, Right, Left]).indented(2);
        for event in events {
            let mut row = |cpu: String, series: &Series, name: String, levels: &str| {
                let (value, remark) = (value(series, event.unit, width), remark(series));
                let levels = if levels.is_empty() {
                    String::new()
                } else {
                    format!("{FAINT}{levels}{FAINT:#}")
                };
                table.row([
                    time.to_owned(),
                    cpu,
                    value,
                    event.unit_name().to_owned(),
                    name,
                    levels,
                    spread(series),
                    remark,
                ]);
            };
            for (cpu, series) in event.lines(self.per_cpu) {
                let cpu = cpu.map(|cpu| format!("CPU{cpu}")).unwrap_or_default();
                row(cpu, series, event.name.to_owned(), &levels(event.privilege));
            }
            for (core_type, series) in event.per_core_type.iter().filter(|_| !self.per_cpu) {
                row(String::new(), series, format!("  on {core_type}"), "");
            }
        }
        if time.is_empty() && !metrics.is_empty() {
            table.row([""; 8]);
        }
        for result in metrics {
            for (cpu, values) in result.lines(self.per_cpu) {
                let is_estimate = values.status() == Status::Estimated;
                table.row([
                    time.to_owned(),
                    cpu.map(|cpu| format!("CPU{cpu}")).unwrap_or_default(),
                    aligned(values.rounded(), values.status(), width),
                    result.metric.unit.clone(),
                    result.metric.name.clone(),
                    String::new(),
                    plus_or_minus(values.spread_percent()),
                    if is_estimate {
                        format!("{CAUTION}estimated{CAUTION:#}")
                    } else {
                        String::new()
                    },
                ]);
            }
        }
        table
    }
}

impl Format for Text {
    fn interval(&mut self, out: &mut dyn Write, interval: &Interval) -> io::Result<()> {
        self.table(
            interval.events(),
            &interval.metrics(),
            &format!("{:>9.3} s", interval.end.as_secs_f64()),
        )
        .write(out)
    }

    fn finish(&mut self, out: &mut dyn Write, results: &Results) -> io::Result<()> {
        let runs = match results.runs.len() {
            1 => String::new(),
            runs => format!(", the mean of {runs} runs"),
        };
        writeln!(
            out,
            "\n{HEADING}Counts for {} on {}{runs}{HEADING:#}\n",
            subject(results),
            results.target.name()
        )?;
        self.table(results.events(), &results.metrics(), "").write(out)?;
        let elapsed = results.elapsed();
        let seconds = elapsed.mean().map_or(0.0, |mean| mean.as_f64() / 1e9);
        writeln!(
            out,
            "\n  {}",
            format!("{seconds:.6} s elapsed  {}", spread(&elapsed)).trim_end()
        )?;
        if let Some(drift) = results.drift() {
            let (passes, name) = (drift.passes.len(), drift.name);
            match drift.percent() {
                Some(percent) => writeln!(
                    out,
                    "  {passes} passes, between which {name} drifted by {percent:.2}%"
                )?,
                None => writeln!(
                    out,
                    "  {passes} passes, whose drift is unknown: one has no count of {name}"
                )?,
            }
        } else if results.in_passes {
            writeln!(out, "  1 pass was enough")?;
        }
        for (position, remark) in results.remarks().iter().enumerate() {
            writeln!(
                out,
                "{}{CAUTION}note{CAUTION:#}: {remark}",
                if position == 0 { "\n" } else { "" }
            )?;
        }
        Ok(())
    }
}

pub(super) fn subject(results: &Results) -> String {
    let command = format!("`{}`", results.command.join(" "));
    let list = |ids: Vec<u32>| ids.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
    let counted = match &results.scope {
        Some(Scope::Cpus(cpus)) => format!("everything on CPU {cpus}"),
        Some(Scope::Processes(ids, _)) => {
            format!("process {}", list(ids.iter().map(|id| id.0).collect()))
        }
        Some(Scope::Threads(ids, _)) => {
            format!("thread {}", list(ids.iter().map(|id| id.0).collect()))
        }
        _ => return command,
    };
    if results.command.is_empty() { counted } else { format!("{counted} during {command}") }
}

fn value(series: &Series, unit: Option<&Unit>, width: usize) -> String {
    aligned(series.mean().map(|mean| mean.in_unit(unit)), series.status(), width)
}

/// A number with its thousands marked, or else its status.
fn aligned(plain: Option<String>, status: Status, width: usize) -> String {
    let Some(plain) = plain else {
        return format!("{CAUTION}{status:>width$}{CAUTION:#}");
    };
    let (whole, fraction) = plain.split_at(plain.find('.').unwrap_or(plain.len()));
    let grouped = whole.parse().map_or_else(|_| whole.to_owned(), with_commas) + fraction;
    format!("{grouped:>width$}")
}

fn levels(privilege: Option<Privilege>) -> String {
    let names = privilege.into_iter().flat_map(|privilege| privilege.iter_names());
    names.map(|(name, _)| name.to_lowercase()).collect::<Vec<_>>().join("+")
}

fn spread(series: &Series) -> String {
    plus_or_minus(series.spread_percent())
}

fn plus_or_minus(percent: Option<f64>) -> String {
    percent.map(|percent| format!("± {percent:.2}%")).unwrap_or_default()
}

fn remark(series: &Series) -> String {
    if series.status() != Status::Estimated {
        return String::new();
    }
    format!("{CAUTION}estimated from {:.1}% of the time{CAUTION:#}", 100.0 * series.coverage())
}
