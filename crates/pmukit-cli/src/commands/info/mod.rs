//! `pmukit info`: one event, preset or metric in full.

mod derived;
mod event;
mod text;

use pmukit::metrics::MetricError;
use pmukit::resolve::Syntax;

use crate::args::{TargetArgs, event_problem};
use crate::metric_args::MetricFiles;
use crate::output;
use crate::problem::{Exit, Outcome, Problem};
use derived::DerivedInfo;
use event::EventInfo;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An event, with or without masks and modifiers; or a preset, a metric or a group of metrics
    event: String,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    metric_files: MetricFiles,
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
    let is_in_a_table = target.cores().iter().any(|core| core.table.find(name).is_some());
    if !is_in_a_table && let Some(info) = derived(&args, &target, resolved.is_ok())? {
        if args.json {
            output::print_json(&info)?;
        } else {
            output::print(|out| info.write(out))?;
        }
        return Ok(Exit::Success);
    }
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
        let is_undescribed = descriptions.can_be_fetched()
            && (info.uncore.is_some()
                || info.sources.iter().any(|it| it.event.is_some() || !it.masks.is_empty()));
        output::print(|out| text::write(out, &info, is_undescribed))?;
    }
    Ok(Exit::Success)
}

fn derived<'a>(
    args: &'a Args,
    target: &'a pmukit::Target,
    resolves: bool,
) -> Result<Option<DerivedInfo<'a>>, Problem> {
    let name = args.event.trim();
    match args.metric_files.catalogue(target, &[name])?.select(name) {
        Ok(set) => Ok(Some(DerivedInfo::metrics(target, name, set.metrics()))),
        Err(MetricError::Unknown { .. }) => {
            let stem = name.split([':', '.']).next().filter(|_| resolves && !name.contains(','));
            let preset = stem.and_then(|stem| target.preset(stem));
            Ok(preset.map(|preset| DerivedInfo::preset(target, &preset)))
        }
        Err(error) => Err(error.into()),
    }
}
