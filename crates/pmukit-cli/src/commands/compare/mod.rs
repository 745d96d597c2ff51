//! `pmukit compare`: what changed between two results of `stat --json`.

mod judgement;
mod render;
mod stored;

use std::path::PathBuf;

use self::judgement::Comparison;
use self::stored::Stored;
use crate::output;
use crate::problem::{Outcome, Problem};

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 1 for a regression, else 5 if the results are not comparable, \
                        else 4 if an event was not measured; 2 for a bad file."
)]
pub(crate) struct Args {
    /// The result to compare against
    base: PathBuf,
    /// The result to judge
    new: PathBuf,
    /// Fail if a count rose by more than this, such as 1%, beyond its noise
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    fail_above: Option<f64>,
    /// Exit with 4 if the noise could hide a rise above the limit
    #[arg(long, requires = "fail_above")]
    strict: bool,
    /// Compare only the event with this name; may be repeated
    #[arg(short, long = "event", value_name = "NAME")]
    events: Vec<String>,
    /// Write a Markdown table
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Write one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> Outcome {
    let (mut base, mut new) = (Stored::read(&args.base)?, Stored::read(&args.new)?);
    let has = |name: &str| base.events.iter().chain(&new.events).any(|event| event.is_named(name));
    if let Some(name) = args.events.iter().find(|name| !has(name)) {
        let names: Vec<_> = base.events.iter().map(|event| &*event.name).collect();
        return Err(Problem::bad_input(format_args!("neither result has an event `{name}`"))
            .help(format_args!("the base has {}; give each its own -e", names.join(", "))));
    }
    if !args.events.is_empty() {
        for events in [&mut base.events, &mut new.events] {
            events.retain(|event| args.events.iter().any(|name| event.is_named(name)));
        }
    }
    let comparison = Comparison::new(&base, &new, args.fail_above);
    output::print(|out| match (args.json, args.markdown) {
        (true, _) => render::json(out, &comparison),
        (_, true) => render::markdown(out, &comparison),
        _ => render::text(out, &comparison),
    })?;
    Ok(comparison.worst().exit(args.strict))
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    number
        .filter(|number| number.is_finite() && *number >= 0.0)
        .ok_or("expected a percentage such as 1% or 0.5%")
}
