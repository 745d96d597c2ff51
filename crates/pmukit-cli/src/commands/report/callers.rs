//! `report --callers`: who calls a function, and what it calls.

use std::io;

use pmukit_profile::{Inlined, Profile, Row};
use serde::Serialize;

use super::json::{self, About};
use super::{Args, function, share, table};
use crate::output::{self, Align, Columns, HEADING, with_commas};
use crate::problem::Problem;

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    about: About<'a>,
    symbol: json::Row<'a>,
    callers: Vec<json::Row<'a>>,
    callees: Vec<json::Row<'a>>,
}

pub(super) fn print(
    profile: &Profile,
    position: usize,
    name: &str,
    args: &Args,
) -> Result<(), Problem> {
    if !profile.has_callers(position) {
        return Err(Problem::bad_input("the profile holds no callers").help(super::RECORD_CALLERS));
    }
    let inlined = if args.inline { Inlined::Shown } else { Inlined::Hidden };
    let (symbol, inlined) = function::find(profile, position, name, inlined)?;
    let neighbours = profile.neighbours(position, &symbol, inlined);
    let [callers, callees] = [neighbours.callers, neighbours.callees].map(|it| args.first(it));
    let event = &profile.events()[position];
    if args.json {
        let [callers, callees] = [callers, callees].map(|rows| json::Row::all(rows, event));
        let (about, symbol) = (About::new(profile, position), json::Row::new(symbol, event));
        return Ok(output::print_json(&Report { about, symbol, callers, callees })?);
    }

    let side = |out: &mut dyn io::Write, title: &str, rows: &[Row<'_>]| {
        let mut columns =
            Columns::new([Align::Right, Align::Right, Align::Right, Align::Left, Align::Left]);
        columns.heading(["of all", "of it", "samples", "module", title]);
        for row in rows {
            columns.row([
                share(row.inclusive.weight, event.total.weight),
                share(row.inclusive.weight, symbol.inclusive.weight),
                with_commas(row.inclusive.samples),
                row.module.to_owned(),
                row.name.to_string(),
            ]);
        }
        writeln!(out)?;
        if rows.is_empty() {
            writeln!(out, "{HEADING}{title}{HEADING:#}: nothing that has samples")
        } else {
            columns.write(out)
        }
    };
    Ok(output::print(|out| {
        table::write_function(out, event, &symbol)?;
        side(out, "called by", &callers)?;
        side(out, "calls", &callees)
    })?)
}
