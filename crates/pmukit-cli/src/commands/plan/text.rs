//! A plan for people: passes drawn against counters, then the reason for more than one.

use std::io::{self, Write};

use pmukit::plan::Pass;
use pmukit_core::{Counter, CounterSet, RegisterWrite};

use super::{PassReport, Report};
use crate::output::{Align, CAUTION, Columns, FAINT, HEADING};

/// Passes stand side by side for as long as they fit in this width, and sentences wrap at it.
const PAGE_WIDTH: usize = 100;
/// With more counters than this, the free ones get one line between them.
const MOST_ROWS: usize = 12;
const COUNTER_COLUMN_WIDTH: usize = 20;

pub(super) fn write(out: &mut dyn Write, report: &Report<'_>, with_writes: bool) -> io::Result<()> {
    let by_core = report.passes.chunk_by(|a, b| a.pass.core() == b.pass.core());
    for (position, passes) in by_core.enumerate() {
        if position > 0 {
            writeln!(out)?;
        }
        write_core(out, report, passes)?;
        for pass in passes {
            if with_writes {
                write_writes(out, pass)?;
            }
            write_still_fitting(out, pass)?;
        }
    }
    let names: Vec<_> =
        report.without_counter().into_iter().map(|index| &*report.events[index].name).collect();
    if !names.is_empty() {
        let gap = if report.passes.is_empty() { "" } else { "\n" };
        writeln!(out, "{gap}No core counter is needed for {}.", names.join(", "))?;
    }
    if let Some(conflict) = report.plan.conflict() {
        let core = &report.target.cores()[conflict.core()].pmu.name;
        let place =
            if report.target.cores().len() > 1 { format!(" on {core}") } else { String::new() };
        writeln!(out, "\n{CAUTION}Why one pass is not enough{place}{CAUTION:#}")?;
        write_wrapped(out, conflict.to_string().split(' '), " ")?;
    }
    Ok(())
}

fn write_core(
    out: &mut dyn Write,
    report: &Report<'_>,
    passes: &[PassReport<'_>],
) -> io::Result<()> {
    let name = &report.target.cores()[passes[0].pass.core()].pmu.name;
    let events = match passes.iter().map(|pass| pass.pass.events().len()).sum() {
        1 => "1 event".to_owned(),
        count => format!("{count} events"),
    };
    let verdict = match (passes.len(), report.plan.is_fewest()) {
        (1, _) => "one pass".to_owned(),
        (count, true) => format!("{count} passes, the fewest possible"),
        (count, false) => {
            format!("{count} passes; the search stopped before it could rule out fewer")
        }
    };
    writeln!(out, "{HEADING}{name}{HEADING:#}: {events} in {verdict}")?;

    let mut rest = passes;
    while !rest.is_empty() {
        let mut width = COUNTER_COLUMN_WIDTH;
        let fitting = rest.iter().take_while(|pass| {
            width += 2 + column(report, pass.pass)
                .iter()
                .map(|cell| cell.chars().count())
                .max()
                .unwrap_or(0);
            width <= PAGE_WIDTH
        });
        let (shown, later) = rest.split_at(fitting.count().max(1));
        writeln!(out)?;
        write_grid(out, report, shown)?;
        rest = later;
    }
    Ok(())
}

const FREE: &str = "-";
const RESERVED: &str = "(reserved)";

/// A pass's title, then a cell for each counter.
fn column(report: &Report<'_>, pass: &Pass) -> Vec<String> {
    let cell = |counter: Counter| {
        let on_it = pass.events().iter().filter_map(|event| match &event.escr {
            _ if event.partner == Some(counter) => Some("(paired with the above)".to_owned()),
            _ if event.counter != counter => None,
            Some(escr) => Some(format!("{} via {escr}", event.name)),
            None => Some(event.name.clone()),
        });
        let empty = if report.reserved.contains(counter) { RESERVED } else { FREE };
        on_it.reduce(|all, next| format!("{all}, {next}")).unwrap_or_else(|| empty.to_owned())
    };
    let group = pass.group().map(|group| format!(" (group {})", group.0)).unwrap_or_default();
    let title = format!("pass {}{group}", pass.round() + 1);
    std::iter::once(title).chain(pass.counters().iter().map(cell)).collect()
}

fn write_grid(
    out: &mut dyn Write,
    report: &Report<'_>,
    passes: &[PassReport<'_>],
) -> io::Result<()> {
    let columns: Vec<_> = passes.iter().map(|pass| column(report, pass.pass)).collect();
    let mut grid = Columns::new(vec![Align::Left; 1 + passes.len()]).indented(2);
    grid.heading(std::iter::once("").chain(columns.iter().map(|column| &*column[0])));
    let first = passes[0].pass;
    let mut left_out = CounterSet::EMPTY;
    for (row, counter) in (1..).zip(first.counters().iter()) {
        if first.counters().len() > MOST_ROWS && columns.iter().all(|column| column[row] == FREE) {
            left_out = left_out.with(counter);
            continue;
        }
        let cells = columns.iter().map(|column| match &*column[row] {
            empty @ (FREE | RESERVED) => format!("{FAINT}{empty}{FAINT:#}"),
            events => events.to_owned(),
        });
        grid.row(std::iter::once(first.counter_name(counter)).chain(cells));
    }
    grid.write(out)?;
    if left_out.is_empty() { Ok(()) } else { writeln!(out, "  {FAINT}free: {left_out}{FAINT:#}") }
}

fn write_writes(
    out: &mut dyn Write,
    PassReport { pass, program, .. }: &PassReport<'_>,
) -> io::Result<()> {
    let number = pass.round() + 1;
    if program.start.is_empty() {
        return writeln!(out, "\nThe registers of pass {number} are not known, only its counters.");
    }
    writeln!(out, "\n{HEADING}Writes that start pass {number}{HEADING:#}")?;
    let mut rows = Columns::new([Align::Left, Align::Right, Align::Right, Align::Left]).indented(2);
    for RegisterWrite { register, value, owned, .. } in &program.start {
        let note = if *owned == u64::MAX {
            String::new()
        } else {
            format!("{FAINT}only bits {owned:#x}{FAINT:#}")
        };
        rows.row([
            register.to_string(),
            register.address().to_string(),
            format!("{value:#x}"),
            note,
        ]);
    }
    rows.write(out)
}

fn write_still_fitting(out: &mut dyn Write, report: &PassReport<'_>) -> io::Result<()> {
    let number = report.pass.round() + 1;
    match report.still_fitting.as_deref() {
        None => Ok(()),
        Some([]) => writeln!(out, "\nNo other event would fit in pass {number}."),
        Some(names) => {
            writeln!(
                out,
                "\n{HEADING}Any one of these would still fit in pass {number}{HEADING:#}"
            )?;
            write_wrapped(out, names.iter().copied(), "  ")
        }
    }
}

/// Writes indented lines of `words`.
fn write_wrapped<'a>(
    out: &mut dyn Write,
    words: impl Iterator<Item = &'a str>,
    gap: &str,
) -> io::Result<()> {
    let mut line = String::new();
    for word in words {
        if !line.is_empty() && 2 + line.len() + gap.len() + word.len() > PAGE_WIDTH {
            writeln!(out, "  {}", std::mem::take(&mut line))?;
        }
        line.extend([if line.is_empty() { "" } else { gap }, word]);
    }
    writeln!(out, "  {line}")
}
