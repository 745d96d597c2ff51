//! The results for a person.

use std::io::{self, Write};

use pmukit::experiment::{Count, EventResult, Interval, MetricResult, Results};
use pmukit_core::{CpuNumber, Privilege, Scope, Status, Whole};

use super::{Format, cells};
use crate::output::Align::{Left, Right};
use crate::output::{CAUTION, Columns, FAINT, HEADING, one_line, rounded, with_commas};

/// Wide enough that the intervals of `-I` line up with each other.
const INTERVAL_VALUE_WIDTH: usize = 17;

pub(super) struct Text {
    pub(super) has_colour: bool,
}

impl Text {
    fn write(
        &self,
        out: &mut dyn Write,
        render: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut text = Vec::new();
        render(&mut text)?;
        out.write_all(&if self.has_colour {
            text
        } else {
            anstream::adapter::strip_bytes(&text).into_vec()
        })
    }
}

impl Format for Text {
    fn interval(&mut self, out: &mut dyn Write, interval: &Interval) -> io::Result<()> {
        let time = format!("{:>9.3} s", interval.end_ns as f64 / 1e9);
        self.write(out, |out| table(&interval.events, &interval.metrics, &time).write(out))
    }

    fn finish(&self, out: &mut dyn Write, results: &Results) -> io::Result<()> {
        self.write(out, |out| summary(out, results))
    }
}

/// `time` leads each row of an interval.
fn table(events: &[EventResult], metrics: &[MetricResult], time: &str) -> Columns {
    let width = if time.is_empty() { 0 } else { INTERVAL_VALUE_WIDTH };
    let place = |cpu: Option<CpuNumber>| cpu.map(|cpu| format!("CPU{cpu}")).unwrap_or_default();
    let mut table = Columns::new([Right, Left, Right, Left, Left, Left, Right, Left]).indented(2);
    for event in events {
        let mut row = |cpu, count: &Count, name: &str, levels: String| {
            let value = match (&event.core_types[..], count.status) {
                ([only], Status::NotCounted) if count.enabled_ns == 0 => {
                    format!("{FAINT}{:>width$}{FAINT:#}", format!("not on {}", only.pmu))
                }
                _ => aligned(
                    count.value.map(|mean| cells::count(mean, event.scale)),
                    count.status,
                    width,
                ),
            };
            table.row([
                time.to_owned(),
                place(cpu),
                value,
                one_line(event.unit.as_deref().unwrap_or_default()),
                one_line(name),
                if levels.is_empty() { levels } else { format!("{FAINT}{levels}{FAINT:#}") },
                plus_or_minus(count.spread_percent()),
                remark(count),
            ]);
        };
        for (cpu, count) in cells::lines(&event.total, &event.cpus) {
            row(
                cpu,
                count,
                &event.name,
                event.whole.map_or_else(|| levels(event.privilege), all_of),
            );
        }
        if event.core_types.len() > 1 && event.cpus.is_empty() {
            for core_type in &event.core_types {
                row(None, &core_type.share, &format!("  on {}", core_type.pmu), String::new());
            }
        }
    }
    if time.is_empty() && !metrics.is_empty() {
        table.row([""; 8]);
    }
    for metric in metrics {
        for (cpu, value) in cells::lines(&metric.total, &metric.cpus) {
            let is_estimate = value.status == Status::Estimated;
            table.row([
                time.to_owned(),
                place(cpu),
                aligned(value.value.map(rounded), value.status, width),
                one_line(&metric.unit),
                one_line(&metric.name),
                metric
                    .whole
                    .map(|it| format!("{FAINT}{}{FAINT:#}", all_of(it)))
                    .unwrap_or_default(),
                plus_or_minus(value.spread_percent()),
                if is_estimate { format!("{CAUTION}estimated{CAUTION:#}") } else { String::new() },
            ]);
        }
    }
    table
}

fn summary(out: &mut dyn Write, results: &Results) -> io::Result<()> {
    let runs = match results.executions.len() / results.passes.len().max(1) {
        1 => String::new(),
        runs => format!(", the mean of {runs} runs"),
    };
    let title = one_line(&format!("Counts for {} on {}{runs}", subject(results), results.cpu.name));
    writeln!(out, "\n{HEADING}{title}{HEADING:#}\n")?;
    table(&results.events, &results.metrics, "").write(out)?;
    let (seconds, spread) = (results.elapsed_ns as f64 / 1e9, results.elapsed().spread_percent());
    writeln!(
        out,
        "\n  {}",
        format!("{seconds:.6} s elapsed  {}", plus_or_minus(spread)).trim_end()
    )?;
    if let Some(drift) = &results.drift {
        let (passes, name) = (drift.values.len(), one_line(&drift.name));
        match drift.percent {
            Some(percent) => {
                writeln!(out, "  {passes} passes, between which {name} drifted by {percent:.2}%")?
            }
            None => writeln!(
                out,
                "  {passes} passes, whose drift is unknown: one has no count of {name}"
            )?,
        }
    } else if results.options.passes {
        writeln!(out, "  1 pass was enough")?;
    }
    for (position, remark) in cells::remarks(results, true).iter().enumerate() {
        writeln!(
            out,
            "{}{CAUTION}note{CAUTION:#}: {remark}",
            if position == 0 { "\n" } else { "" }
        )?;
    }
    Ok(())
}

pub(super) fn subject(results: &Results) -> String {
    let command = format!("`{}`", results.command.join(" "));
    let list = |ids: Vec<u32>| ids.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
    let counted = match &results.scope {
        Some(Scope::Cpus(cpus)) if results.simulated => {
            format!("a made-up workload on simulated CPU {cpus}")
        }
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

/// A number with its thousands marked, or else its status.
fn aligned(plain: Option<String>, status: Status, width: usize) -> String {
    let Some(plain) = plain else {
        return format!("{CAUTION}{status:>width$}{CAUTION:#}");
    };
    let (whole, fraction) = plain.split_at(plain.find('.').unwrap_or(plain.len()));
    let grouped = whole.parse().map_or_else(|_| whole.to_owned(), with_commas) + fraction;
    format!("{grouped:>width$}")
}

fn all_of(whole: Whole) -> String {
    format!("whole {whole}")
}

fn levels(privilege: Option<Privilege>) -> String {
    let names = privilege.into_iter().flat_map(|privilege| privilege.iter_names());
    names.map(|(name, _)| name.to_lowercase()).collect::<Vec<_>>().join("+")
}

fn plus_or_minus(percent: Option<f64>) -> String {
    percent.map(|percent| format!("± {percent:.2}%")).unwrap_or_default()
}

fn remark(count: &Count) -> String {
    if count.status != Status::Estimated {
        return String::new();
    }
    if count.modelled {
        return format!("{CAUTION}from a model{CAUTION:#}");
    }
    format!("{CAUTION}estimated from {:.1}% of the time{CAUTION:#}", 100.0 * count.coverage)
}
