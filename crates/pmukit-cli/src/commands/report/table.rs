//! A report as text.

use std::io::{self, Write};
use std::ops::Range;

use pmukit_profile::{Profile, SampledEvent};

use super::{Args, By, percent};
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
        let shown = [true, has_callers, true, true, args.by == By::Line, args.by != By::Module];
        fn only<T>(cells: [T; 6], shown: [bool; 6]) -> Vec<T> {
            cells.into_iter().zip(shown).filter_map(|(cell, shown)| shown.then_some(cell)).collect()
        }

        let (left, right) = (Align::Left, Align::Right);
        let mut columns = Columns::new(only([right, right, right, left, left, left], shown));
        columns.heading(only(["self", "inclusive", "samples", "module", "line", "symbol"], shown));
        let share = |weight| format!("{:.2}%", percent(weight, event.total.weight));
        for row in rows {
            let line = row.source.map(|(file, line)| format!("{}:{line}", last_parts(file)));
            let cells = [
                share(row.own.weight),
                share(row.inclusive.weight),
                with_commas(row.own.samples),
                row.module.to_owned(),
                line.unwrap_or_else(|| "?".into()),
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
    let weight = match &*event.unit {
        "nanoseconds" => format!("{:.3} s", event.total.weight as f64 / 1e9),
        "count" => format!("{} events", with_commas(event.total.weight)),
        unit => format!("{} {unit}", with_commas(event.total.weight)),
    };
    let plural = if event.total.samples == 1 { "" } else { "s" };
    format!(
        "{} sample{plural} of {}, standing for {weight}",
        with_commas(event.total.samples),
        event.name
    )
}

/// A file with its folder, which tells one `mod.rs` from another. JSON has the whole path.
fn last_parts(path: &str) -> &str {
    path.rmatch_indices('/').nth(1).map_or(path, |(slash, _)| &path[slash + 1..])
}
