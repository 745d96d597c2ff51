//! `pmukit compare`: what changed between two results of `stat --json`, or two commands.

mod duel;
mod render;

use std::ffi::OsString;
use std::fs::File;
use std::path::Path;

use pmukit::compare::{Comparison, Finding, Gate, ReadError, Stored};

use crate::output;
use crate::problem::{Exit, Outcome, Problem};

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 1 for a regression, else 5 if the results are not comparable, \
                        else 4 if an event was not measured or the noise could hide a regression; 2 for a bad file."
)]
pub(crate) struct Args {
    /// The result to compare against; with --run, the command
    base: OsString,
    /// The result to judge; with --run, the command
    new: OsString,
    /// Fail if a count rose by more than this, such as 1%, beyond its noise
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    fail_above: Option<f64>,
    /// Fail if one fell by more than this, for what should be high, such as -e ipc
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    fail_below: Option<f64>,
    /// Pass even if the noise could hide a regression
    #[arg(long, overrides_with = "strict")]
    allow_undecided: bool,
    /// Exit with 4 if the noise could hide a regression [default]
    #[arg(long, overrides_with = "allow_undecided")]
    strict: bool,
    /// Judge only this event or metric, or `elapsed`; may be repeated [default: every event;
    /// with --run, instructions:u]
    #[arg(short, long = "event", value_name = "NAME")]
    events: Vec<String>,
    /// Write a Markdown table
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Write one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    duel: duel::Args,
}

pub(crate) fn run(args: Args) -> Outcome {
    let mut gate = Gate::default();
    (gate.fail_above, gate.fail_below, gate.only) = (args.fail_above, args.fail_below, args.events);
    let comparison = if args.duel.run {
        args.duel.compare([&args.base, &args.new], &gate)?
    } else {
        of_files(args.base.as_ref(), args.new.as_ref(), &gate)?
    };
    output::print(|out| match (args.json, args.markdown) {
        (true, _) => render::json(out, &comparison, &gate),
        (_, true) => render::markdown(out, &comparison, &gate),
        _ => render::text(out, &comparison, &gate),
    })?;
    Ok(match comparison.worst() {
        Finding::Ok => Exit::Success,
        Finding::Undecided if args.allow_undecided => Exit::Success,
        Finding::Regression => Exit::Regression,
        Finding::NotComparable => Exit::NotComparable,
        _ => Exit::Unable,
    })
}

fn of_files(base: &Path, new: &Path, gate: &Gate) -> Result<Comparison, Problem> {
    let (base, new) = (read(base)?, read(new)?);
    let comparison = Comparison::new(&base, &new, gate);
    if let Some(name) = gate.only.iter().find(|name| !comparison.has(name)) {
        let all = Comparison::new(&base, &new, &Gate::default());
        let names: Vec<_> = all.rows.iter().map(|row| &*row.name).collect();
        return Err(Problem::bad_input(format_args!(
            "neither result has an event or metric `{name}`"
        ))
        .help(format_args!(
            "they have {}; give each its own -e",
            output::one_line(&names.join(", "))
        )));
    }
    Ok(comparison)
}

fn read(path: &Path) -> Result<Stored, Problem> {
    File::open(path).map_err(ReadError::from).and_then(Stored::read).map_err(|error| {
        let problem = Problem::bad_input(format_args!("{}: {error}", path.display()));
        match error {
            ReadError::Io(_) => problem,
            _ => problem.help("a file must hold one result and nothing else: write it with `pmukit stat --json -o FILE`"),
        }
    })
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    number
        .filter(|number| number.is_finite() && *number >= 0.0)
        .ok_or("expected a percentage such as 1% or 0.5%")
}
