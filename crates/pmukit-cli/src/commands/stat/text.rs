//! The results for a person.

use std::io::{self, Write};

use pmukit::experiment::{Count, EventResult, Interval, MetricResult, Results};
use pmukit_core::{Privilege, Scope, Status, Whole};

use super::cells::{self, Lines, Place};
use super::{Format, tree};
use crate::output::Align::{Left, Right};
use crate::output::{CAUTION, Columns, FAINT, HEADING, one_line, rounded, with_commas};

/// Wide enough that the intervals of `-I` line up with each other.
const INTERVAL_VALUE_WIDTH: usize = 17;

pub(super) struct Text {
    pub(super) has_colour: bool,
    pub(super) has_commas: bool,
    pub(super) has_events: bool,
    pub(super) next_steps: tree::NextSteps,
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
        self.write(out, |out| table(self, &interval.events, &interval.metrics, &time).write(out))
    }

    fn finish(&self, out: &mut dyn Write, results: &Results) -> io::Result<()> {
        self.write(out, |out| summary(self, out, results))
    }
}

/// `time` leads each row of an interval.
fn table(style: &Text, events: &[EventResult], metrics: &[MetricResult], time: &str) -> Columns {
    let width = if time.is_empty() { 0 } else { INTERVAL_VALUE_WIDTH };
    let events = if style.has_events { events } else { &[] };
    let place = |place: Option<Place<'_>>| match place {
        Some(place @ Place::Named(_, Some(1))) => format!("{place} {FAINT}(1 CPU){FAINT:#}"),
        Some(place @ Place::Named(_, Some(cpus))) => {
            format!("{place} {FAINT}({cpus} CPUs){FAINT:#}")
        }
        _ => place.map(|place| place.to_string()).unwrap_or_default(),
    };
    let aligned = |plain: Option<String>, status: Status, width: usize| match plain {
        Some(plain) if style.has_commas => format!("{:>width$}", grouped(&plain)),
        Some(plain) => format!("{plain:>width$}"),
        None => format!("{CAUTION}{status:>width$}{CAUTION:#}"),
    };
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
        let name = match &event.cgroup {
            Some(cgroup) => format!("{} in {cgroup}", event.name),
            None => event.name.clone(),
        };
        // The tool events are times, to which levels do not apply.
        let privilege = event.privilege.filter(|_| event.unit.as_deref() != Some("ns"));
        for (cpu, count) in event.lines() {
            row(cpu, count, &name, event.whole.map_or_else(|| levels(privilege), all_of));
        }
        if event.core_types.len() > 1 && event.cpus.is_empty() && event.shares.is_empty() {
            for core_type in &event.core_types {
                row(None, &core_type.share, &format!("  on {}", core_type.pmu), String::new());
            }
        }
    }
    if time.is_empty() && !metrics.is_empty() && !events.is_empty() {
        table.row([""; 8]);
    }
    for (metric, label) in tree::labels(metrics) {
        for (cpu, value) in metric.lines() {
            let is_estimate = value.status == Status::Estimated;
            table.row([
                time.to_owned(),
                place(cpu),
                aligned(value.value.map(rounded), value.status, width),
                one_line(&metric.unit),
                label.clone(),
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

fn summary(style: &Text, out: &mut dyn Write, results: &Results) -> io::Result<()> {
    let runs = match results.executions.len() / results.passes.len().max(1) {
        1 => String::new(),
        runs => format!(", the mean of {runs} runs"),
    };
    let title = one_line(&format!("Counts for {} on {}{runs}", subject(results), results.cpu.name));
    writeln!(out, "\n{HEADING}{title}{HEADING:#}\n")?;
    if !results.events.is_empty() {
        table(style, &results.events, &results.metrics, "").write(out)?;
        writeln!(out)?;
    }
    let (seconds, spread) = (results.elapsed_ns as f64 / 1e9, results.elapsed().spread_percent());
    writeln!(out, "  {}", format!("{seconds:.6} s elapsed  {}", plus_or_minus(spread)).trim_end())?;
    for (time, kind) in [(results.user_ns, "user"), (results.system_ns, "system")] {
        // Beside counts of other tasks, these would pass for theirs.
        if let Some(nanoseconds) = time.filter(|_| results.scope.is_none()) {
            writeln!(out, "  {:.6} s {kind}", nanoseconds as f64 / 1e9)?;
        }
    }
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
    style.next_steps.write(out, results)
}

/// What `-v` adds. The line of counts is perf's: unscaled, then the times enabled and running.
pub(super) fn details(out: &mut dyn Write, results: &Results) -> io::Result<()> {
    for event in &results.events {
        let name = one_line(&event.name);
        for code in &event.encodings {
            let (pmu, kind, config) = (&code.pmu, code.r#type, code.config);
            let extra = [("config1", code.config1), ("config2", code.config2)];
            let extra = extra
                .iter()
                .filter(|it| it.1 != 0)
                .map(|(word, value)| format!(", {word} {value:#x}"));
            writeln!(
                out,
                "  {name} on {pmu}: type {kind}, config {config:#x}{}",
                extra.collect::<String>()
            )?;
        }
        let Count { raw, enabled_ns, running_ns, .. } = event.total;
        writeln!(out, "{name}: {raw} {enabled_ns} {running_ns}")?;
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

/// A number with its thousands marked.
fn grouped(plain: &str) -> String {
    let (whole, fraction) = plain.split_at(plain.find('.').unwrap_or(plain.len()));
    whole.parse().map_or_else(|_| whole.to_owned(), with_commas) + fraction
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
