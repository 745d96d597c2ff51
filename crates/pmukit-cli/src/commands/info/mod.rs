//! `pmukit info`: one event in full.

mod event;
mod text;

use pmukit::resolve::Syntax;

use crate::args::{TargetArgs, event_problem};
use crate::output;
use crate::problem::{Exit, Outcome, Problem};
use event::EventInfo;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An event, with or without masks and modifiers
    event: String,
    #[command(flatten)]
    target: TargetArgs,
    /// The dialect of the event: perf, pfm, operf, ocount, pmcstat or likwid
    #[arg(long, value_name = "DIALECT", default_value = "perf")]
    syntax: Syntax,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> Outcome {
    let target = args.target.target()?;
    let descriptions = target.descriptions().map_err(Problem::bad_input)?;
    let name = args.event.trim();
    let resolved = target.resolve(name, args.syntax);
    let info = match &resolved {
        Ok(events) => match &events[..] {
            [event] => EventInfo::resolved(&target, event, &descriptions),
            _ => return Err(Problem::bad_input("`info` takes one event")),
        },
        // A name that cannot be counted as it stands may still have masks to show.
        Err(error) => EventInfo::in_tables(&target, name, &descriptions)
            .ok_or_else(|| event_problem(name, error))?,
    };
    if args.json {
        output::print_json(&info)?;
    } else {
        output::print(|out| text::write(out, &info))?;
    }
    Ok(Exit::Success)
}
