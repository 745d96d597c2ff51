//! `pmukit report`: where a profile's samples fell.

mod annotate;
mod callers;
mod caveats;
mod diff;
mod flame_graph;
mod function;
mod json;
mod table;

use std::cmp::Reverse;
use std::fs::File;
use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use pmukit_profile::{Grouping, Inlined, Profile, Row};

pub(super) use self::caveats::{caveats, samples};
pub(super) use self::json::Totals;
pub(super) use self::table::summary;
use crate::files::{Earlier, Files, Mode, Readers};
use crate::output;
use crate::problem::{Exit, Outcome, Problem};

/// Where `record` writes and `report` reads.
pub(super) const DEFAULT_FILE: &str = "pmukit.pb.gz";
const RECORD_CALLERS: &str = "record with `pmukit record -g`";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("question").conflicts_with_all(["folded", "flamegraph"]))]
pub(crate) struct Args {
    /// A profile from `pmukit record`, or another CPU profile in pprof
    #[arg(default_value = DEFAULT_FILE)]
    file: PathBuf,
    /// The same, as perf spells it
    #[arg(short, long, value_name = "FILE", conflicts_with = "file")]
    input: Option<PathBuf>,
    /// Show who calls this function, and what it calls
    #[arg(long, value_name = "SYMBOL", group = "question", conflicts_with = "by")]
    callers: Option<String>,
    /// Show this function's source lines, with their shares
    #[arg(long, value_name = "SYMBOL", group = "question", conflicts_with_all = ["by", "top"])]
    annotate: Option<String>,
    /// Show what grew and shrank since this profile
    #[arg(long, value_name = "BASE", group = "question")]
    diff: Option<PathBuf>,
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
    /// perf's flag for text, which is the default
    #[arg(long, hide = true)]
    stdio: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum By {
    #[value(alias = "function", alias = "sym")]
    Symbol,
    #[value(alias = "dso")]
    Module,
    #[value(alias = "srcline")]
    Line,
    #[value(alias = "tid")]
    Thread,
    Process,
}

impl By {
    /// The heading of the column of names.
    fn title(self) -> &'static str {
        match self {
            By::Symbol | By::Line => "symbol",
            By::Module => "module",
            By::Thread => "thread",
            By::Process => "process",
        }
    }
}

pub(crate) fn run(args: Args) -> Outcome {
    let input = args.input.as_ref().unwrap_or(&args.file);
    let profile = read(input)?;
    let chosen = args.event.as_deref().map(|name| position_of(&profile, name)).transpose()?;
    let event = chosen.unwrap_or(0);
    let inlined = if args.no_inline { Inlined::Hidden } else { Inlined::Shown };
    let is_question = args.callers.is_some() || args.annotate.is_some() || args.diff.is_some();
    let is_table = !args.json && !args.folded && args.flamegraph.is_none() && !is_question;

    if !args.json {
        caveats(&profile).iter().for_each(output::warn);
    }
    if chosen.is_none() && profile.events().len() > 1 && !is_table {
        output::warn(format_args!(
            "this is {} alone; choose another event with -e",
            profile.events()[0].name
        ));
    }
    if args.inclusive && !profile.has_callers(event) {
        output::warn(format_args!(
            "the profile holds no callers, so no share includes what was called; {RECORD_CALLERS}"
        ));
    }
    if let Some(path) = &args.flamegraph {
        let file = Files::default().reading([input]).open(path, Mode::Replace, Readers::Anyone)?;
        let svg = flame_graph::draw(&profile, event, inlined)?;
        file.save(Earlier::Discard, |out| out.write_all(&svg))?;
    }
    if let Some(name) = &args.callers {
        callers::print(&profile, event, name, &args)?;
    } else if let Some(name) = &args.annotate {
        annotate::print(&profile, event, name, &args)?;
    } else if let Some(base) = &args.diff {
        diff::print(&profile, event, base, &args)?;
    } else if args.json {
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
    if path == Path::new("-") {
        return Profile::read(io::stdin()).map_err(|error| cannot_read(&error));
    }
    let file = File::open(path).map_err(|error| match (error.kind(), owner_of(path)) {
        (io::ErrorKind::NotFound, _) if path == Path::new(DEFAULT_FILE) => {
            cannot_read(&error).help("make one with `pmukit record -- COMMAND`")
        }
        (io::ErrorKind::PermissionDenied, Some(owner)) => cannot_read(&error).help(format_args!(
            "it belongs to {owner}, and only its owner may read a profile: report as {owner}, or \
             take the file over with `sudo chown`"
        )),
        _ => cannot_read(&error),
    })?;
    Profile::read(file).map_err(|error| cannot_read(&error))
}

/// Who owns a file, unless this user does.
fn owner_of(path: &Path) -> Option<String> {
    #[cfg(unix)]
    return match std::os::unix::fs::MetadataExt::uid(&path.metadata().ok()?) {
        user if user == rustix::process::geteuid().as_raw() => None,
        0 => Some("root".into()),
        user => Some(format!("user {user}")),
    };
    #[cfg(not(unix))]
    path.metadata().ok().and(None)
}

fn position_of(profile: &Profile, name: &str) -> Result<usize, Problem> {
    let mut events = profile.events().iter();
    events.position(|event| event.name.eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
        Problem::bad_input(format_args!("the profile has no event called `{name}`"))
            .help(its_events(profile))
    })
}

fn its_events(profile: &Profile) -> String {
    let names: Vec<_> = profile.events().iter().map(|event| &*event.name).collect();
    format!("it has {}", names.join(", "))
}

impl Args {
    fn grouping(&self, by: By) -> Grouping {
        match by {
            By::Symbol if self.inline => Grouping::InlinedSymbol,
            By::Symbol => Grouping::Symbol,
            By::Module => Grouping::Module,
            By::Line => Grouping::Line,
            By::Thread => Grouping::Thread,
            By::Process => Grouping::Process,
        }
    }

    fn rows<'a>(&self, profile: &'a Profile, event: usize, by: By) -> Vec<Row<'a>> {
        let mut rows = profile.rows(event, self.grouping(by));
        if self.inclusive {
            rows.sort_by_key(|row| Reverse(row.inclusive.weight));
        } else if self.json {
            rows.sort_by_key(|row| Reverse(row.own.samples));
        }
        self.first(rows)
    }

    /// As many as `--top` allows.
    fn first<T>(&self, mut rows: Vec<T>) -> Vec<T> {
        rows.truncate(self.top.map_or(usize::MAX, NonZeroUsize::get));
        rows
    }
}

fn percent(weight: u64, total: u64) -> f64 {
    100.0 * weight as f64 / total.max(1) as f64
}

fn share(weight: u64, total: u64) -> String {
    format!("{:.2}%", percent(weight, total))
}
