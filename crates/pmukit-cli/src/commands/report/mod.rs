//! `pmukit report`: where a profile's samples fell.

mod flame_graph;
mod json;
mod table;

use std::cmp::Reverse;
use std::fs::File;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use pmukit_profile::{Grouping, Inlined, Profile, Row};

pub(super) use self::json::Totals;
pub(super) use self::table::summary;
use crate::files::{Earlier, Files, Mode, Readers};
use crate::output;
use crate::problem::{Exit, Outcome, Problem};

/// Where `record` writes and `report` reads.
pub(super) const DEFAULT_FILE: &str = "pmukit.pb.gz";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A profile from `pmukit record`, or another CPU profile in pprof
    #[arg(default_value = DEFAULT_FILE)]
    file: PathBuf,
    /// What a row stands for
    #[arg(short = 's', long, visible_alias = "sort", default_value = "symbol", ignore_case = true)]
    by: By,
    /// Order by the samples in a row and in all that it calls, which takes `record -g`
    #[arg(long, visible_alias = "children")]
    inclusive: bool,
    /// Give inlined functions rows of their own
    #[arg(long)]
    inline: bool,
    /// Leave inlined functions out of folded stacks and flame graphs
    #[arg(long, conflicts_with = "inline")]
    no_inline: bool,
    /// Only this event [default: each in turn as text, otherwise the first]
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,
    /// Only the first N rows
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Print a line for each stack, as flame graph tools read them
    #[arg(long, conflicts_with = "json")]
    folded: bool,
    /// Draw a flame graph
    #[arg(long, value_name = "OUT.svg")]
    flamegraph: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum By {
    #[value(alias = "function", alias = "sym")]
    Symbol,
    #[value(alias = "dso")]
    Module,
    #[value(alias = "srcline")]
    Line,
}

pub(crate) fn run(args: Args) -> Outcome {
    let profile = read(&args.file)?;
    let chosen = args.event.as_deref().map(|name| position_of(&profile, name)).transpose()?;
    let event = chosen.unwrap_or(0);
    let inlined = if args.no_inline { Inlined::Hidden } else { Inlined::Shown };
    let is_table = !args.json && !args.folded && args.flamegraph.is_none();

    if !args.json {
        caveats(&profile).iter().for_each(output::warn);
    }
    if chosen.is_none() && profile.events().len() > 1 && !is_table {
        output::warn(format_args!(
            "this is {} alone; choose another event with -e",
            profile.events()[0].name
        ));
    }
    if let Some(path) = &args.flamegraph {
        let file =
            Files::default().reading([&args.file]).open(path, Mode::Replace, Readers::Anyone)?;
        let svg = flame_graph::draw(&profile, event, inlined)?;
        file.save(Earlier::Discard, |out| out.write_all(&svg))?;
    }
    if args.json {
        output::print_json(&json::Report::new(&profile, event, &args))?;
    } else if args.folded {
        output::print(|out| profile.write_folded(event, inlined, out))?;
    } else if is_table {
        let events = chosen.map_or(0..profile.events().len(), |event| event..event + 1);
        output::print(|out| table::write(out, &profile, events, &args))?;
    }
    Ok(Exit::Success)
}

fn read(path: &Path) -> Result<Profile, Problem> {
    let cannot_read = |error: &dyn std::fmt::Display| {
        Problem::bad_input(format_args!("{}: {error}", path.display()))
    };
    let file = File::open(path).map_err(|error| match cannot_read(&error) {
        problem if path == Path::new(DEFAULT_FILE) => {
            problem.help("make one with `pmukit record -- COMMAND`")
        }
        problem => problem,
    })?;
    Profile::read(file).map_err(|error| cannot_read(&error))
}

fn position_of(profile: &Profile, name: &str) -> Result<usize, Problem> {
    let names: Vec<_> = profile.events().iter().map(|event| &*event.name).collect();
    names.iter().position(|known| known.eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
        Problem::bad_input(format_args!("the profile has no event called `{name}`"))
            .help(format_args!("it has {}", names.join(", ")))
    })
}

/// All that makes a profile less than the whole truth.
pub(super) fn caveats(profile: &Profile) -> Vec<String> {
    let loss = profile.loss();
    let kept: u64 = profile.events().iter().fold(0, |sum, it| sum.saturating_add(it.total.samples));
    let lost = (loss.lost > 0).then(|| {
        let share = percent(loss.lost, kept.saturating_add(loss.lost));
        // The kernel can drop the odd sample with room to spare, and then nothing helps.
        let remedy = if share < 1.0 {
            ""
        } else {
            "; sample less often, or enlarge the buffers with `record -m`"
        };
        format!("{} samples were lost ({share:.2}%){remedy}", output::with_commas(loss.lost))
    });
    let throttled = (loss.throttled > 0).then(|| {
        let times = output::with_commas(loss.throttled);
        format!("the kernel throttled sampling {times} times, which leaves gaps; sample less often")
    });
    lost.into_iter().chain(throttled).chain(profile.warnings().map(String::from)).collect()
}

impl Args {
    fn rows<'a>(&self, profile: &'a Profile, event: usize, by: By) -> Vec<Row<'a>> {
        let grouping = match by {
            By::Symbol if self.inline => Grouping::InlinedSymbol,
            By::Symbol => Grouping::Symbol,
            By::Module => Grouping::Module,
            By::Line => Grouping::Line,
        };
        let mut rows = profile.rows(event, grouping);
        if self.inclusive {
            rows.sort_by_key(|row| Reverse(row.inclusive.weight));
        } else if self.json {
            rows.sort_by_key(|row| Reverse(row.own.samples));
        }
        rows.truncate(self.top.map_or(usize::MAX, NonZeroUsize::get));
        rows
    }
}

fn percent(weight: u64, total: u64) -> f64 {
    100.0 * weight as f64 / total.max(1) as f64
}
