//! A report as text.

use std::io::{self, Write};
use std::ops::Range;

use pmukit_profile::{Profile, Row, SampledEvent};

use super::{Args, By, share};
use crate::output::{Align, Columns, HEADING, with_commas};

pub(super) fn write(
    out: &mut dyn Write,
    profile: &Profile,
    events: Range<usize>,
    args: &Args,
) -> io::Result<()> {
    for position in events.clone() {
        let event = &profile.events()[position];
        let gap = if position == events.start { "" } else { "\n" };
        writeln!(out, "{gap}{HEADING}{}{HEADING:#}", summary(event))?;
        let rows = args.rows(profile, position, args.by);
        if rows.is_empty() {
            continue;
        }
        let has_callers = args.inclusive || rows.iter().any(|row| row.inclusive != row.own);
        let (is_task, has_module) =
            (matches!(args.by, By::Thread | By::Process), matches!(args.by, By::Symbol | By::Line));
        let shown = [true, has_callers, true, is_task, has_module, args.by == By::Line, true];
        fn only<T>(cells: [T; 7], shown: [bool; 7]) -> Vec<T> {
            cells.into_iter().zip(shown).filter_map(|(cell, shown)| shown.then_some(cell)).collect()
        }

        let (left, right) = (Align::Left, Align::Right);
        let mut columns = Columns::new(only([right, right, right, right, left, left, left], shown));
        let titles = ["self", "inclusive", "samples", "id", "module", "line", args.by.title()];
        columns.heading(only(titles, shown));
        for row in rows {
            let cells = [
                share(row.own.weight, event.total.weight),
                share(row.inclusive.weight, event.total.weight),
                with_commas(row.own.samples),
                row.id.map_or_else(|| "?".into(), |id| id.to_string()),
                row.module.to_owned(),
                row.source.map_or_else(|| "?".into(), line),
                row.name.into_owned(),
            ];
            columns.row(only(cells, shown));
        }
        writeln!(out)?;
        columns.write(out)?;
    }
    Ok(())
}

/// Such as `2,001 samples of cycles, standing for 200,100,000 events`.
pub(in crate::commands) fn summary(event: &SampledEvent) -> String {
    let weight = weight(event.total.weight, &event.unit);
    let plural = if event.total.samples == 1 { "" } else { "s" };
    format!(
        "{} sample{plural} of {}, standing for {weight}",
        with_commas(event.total.samples),
        event.name
    )
}

pub(super) fn weight(weight: u64, unit: &str) -> String {
    match unit {
        "nanoseconds" => format!("{:.3} s", weight as f64 / 1e9),
        "count" => format!("{} events", with_commas(weight)),
        unit => format!("{} {unit}", with_commas(weight)),
    }
}

/// The heading of an answer about one function.
pub(super) fn write_function(
    out: &mut dyn Write,
    event: &SampledEvent,
    function: &Row<'_>,
) -> io::Result<()> {
    let [own, inclusive] =
        [function.own, function.inclusive].map(|it| share(it.weight, event.total.weight));
    writeln!(out, "{HEADING}{}{HEADING:#}", summary(event))?;
    writeln!(out, "{} in {}: {own} self, {inclusive} inclusive", function.name, function.module)
}

/// The file has its folder, which tells one `mod.rs` from another. JSON has the whole path.
pub(super) fn line((path, line): (&str, u64)) -> String {
    let file = path.rmatch_indices('/').nth(1).map_or(path, |(slash, _)| &path[slash + 1..]);
    format!("{file}:{line}")
}
