//! `pmukit record`: samples where events happen, and writes a profile.

use std::ffi::OsString;
use std::io::{self, Write};
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use pmukit::experiment::Headroom;
use pmukit::sampling::{HeldCommand, Rate, RecordOptions, Recording};
use pmukit::{Error, Failure, Scope};
use pmukit_profile::Profile;
use serde::Serialize;

use super::report::{DEFAULT_FILE, Totals, caveats, summary};
use crate::args::{EventArgs, HostArgs, ScopeArgs};
use crate::files::{Earlier, Files, Mode, Readers};
use crate::output;
use crate::problem::{Exit, Outcome, Problem};
use crate::watch::{self, Subject, Watch};

/// How soon a file is opened after it is first sampled, and so how briefly it may exist.
const ROUND: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    events: EventArgs,
    /// Take a sample every N events, or on the timer every N nanoseconds
    #[arg(short = 'c', long, visible_alias = "count", value_name = "N")]
    period: Option<NonZeroU64>,
    /// Take this many samples a second [default: 1999]
    #[arg(short = 'F', long, visible_alias = "freq", value_name = "HZ", conflicts_with = "period")]
    frequency: Option<NonZeroU64>,
    /// Record each sample's callers, which takes code with frame pointers
    #[arg(short = 'g', long)]
    call_graph: bool,
    /// Where to write the profile, as gzipped pprof
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_FILE)]
    output: PathBuf,
    #[command(flatten)]
    scope: ScopeArgs,
    /// The size of each CPU's buffer, in pages [default: 512 KiB]
    #[arg(short, long, value_name = "PAGES")]
    mmap_pages: Option<NonZeroUsize>,
    /// Look for debug files in FOLDER/.build-id, before /usr/lib/debug; may be repeated
    #[arg(long, value_name = "FOLDER")]
    debug_dir: Vec<PathBuf>,
    #[command(flatten)]
    host: HostArgs,
    /// Give the summary as one JSON object, on standard error
    #[arg(long)]
    json: bool,
    /// The command to run, and its arguments. With -a, -C, -p or -t, it only sets the duration
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

#[derive(Serialize)]
struct Summary<'a> {
    file: String,
    earlier_file: Option<String>,
    samples: u64,
    timer_stands_in: bool,
    #[serde(flatten)]
    totals: Totals<'a>,
}

pub(crate) fn run(args: Args) -> Outcome {
    let target = args.host.target()?;
    let events = args.events.resolve(&target)?;
    let mut files = Files::default().reading(&args.host.table).running(&args.command);
    let destination = files.open(&args.output, Mode::Replace, Readers::Owner)?;
    if let Some(absent) = args.debug_dir.iter().find(|folder| !folder.is_dir()) {
        return Err(Problem::bad_input(format_args!(
            "--debug-dir: {} is not a folder",
            absent.display()
        )));
    }

    let mut watch = Watch::new()?;
    let command = watch::command(&args.command);
    if args.scope.scope()?.is_none() {
        command.iter().try_for_each(HeldCommand::check_countable)?;
    }
    let held = command.map(HeldCommand::new).transpose();
    let held =
        held.map_err(|error| Problem::unable(format_args!("cannot start the command: {error}")))?;
    let of_command =
        held.as_ref().map(|held| Scope::Command(held.process(), args.scope.children()));
    let scope = args.scope.scope()?.or(of_command).ok_or_else(|| {
        Problem::bad_input("there is nothing to record")
            .help("give a command after `--`, or -p or -a")
    })?;

    let (mut headroom, options) = (Headroom::default(), args.options());
    let cause = |error: &Error| error.failure().map(Failure::cause);
    let mut recording = headroom.retry(cause, || match args.events.events[..] {
        [] => Recording::of_default_event(&target, &scope, &options),
        _ => Recording::new(&events, &scope, &options),
    })?;
    args.debug_dir.iter().for_each(|folder| recording.add_debug_folder(folder));
    let timer_stands_in = recording.timer_stands_in();
    recording.start()?;
    if !args.json {
        announce(&recording, held.is_none());
    }

    let mut subject = match held.map(HeldCommand::release) {
        Some(child) => {
            Subject::Command(child.map_err(|error| watch::cannot_run(&args.command[0], &error))?)
        }
        None => Subject::from(&scope),
    };
    let exit = follow(&mut recording, &mut watch, &mut subject)?;
    let profile = recording.finish()?;

    let failed = !matches!(exit, Exit::Success | Exit::Status(0)) && !watch.interrupted();
    let earlier = if failed { Earlier::Preserve } else { Earlier::Rotate };
    let earlier = destination.save(earlier, |out| profile.write(out))?;
    // The profile is safe and the command's status matters more than a closed standard error.
    let _ = summarize(&args, &profile, earlier, timer_stands_in);
    Ok(exit)
}

impl Args {
    fn options(&self) -> RecordOptions {
        #[cfg(unix)]
        let page_bytes = rustix::param::page_size();
        #[cfg(not(unix))]
        let page_bytes = 4096;

        let mut options = RecordOptions::default();
        options.rate = self
            .period
            .map(Rate::Period)
            .or(self.frequency.map(Rate::Frequency))
            .unwrap_or(options.rate);
        options.call_chains = self.call_graph;
        if let Some(pages) = self.mmap_pages {
            options.buffer_bytes = pages.get().saturating_mul(page_bytes);
        }
        options
    }
}

fn announce(recording: &Recording, until_interrupted: bool) {
    let events = recording.events().map(|(event, rate)| match rate {
        Rate::Period(period) => {
            format!("{} with a period of {}", event.name, output::with_commas(period.get()))
        }
        Rate::Frequency(hertz) => {
            format!("{} at {} Hz", event.name, output::with_commas(hertz.get()))
        }
    });
    let events = events.collect::<Vec<_>>().join(", ");
    let why = if recording.timer_stands_in() {
        " (the timer, since there is no PMU that can interrupt)"
    } else {
        ""
    };
    let until = if until_interrupted { "; Ctrl-C ends it" } else { "" };
    let _ = writeln!(io::stderr(), "Sampling {events}{why}{until}");
}

fn follow(recording: &mut Recording, watch: &mut Watch, subject: &mut Subject) -> Outcome {
    loop {
        // With nothing left to sample, only the end is left to wait for.
        let deadline = recording.follow(ROUND)?.then(Instant::now);
        if let Some(exit) = watch.wait(subject, deadline)? {
            return Ok(exit);
        }
    }
}

fn summarize(
    args: &Args,
    profile: &Profile,
    earlier: Option<PathBuf>,
    timer_stands_in: bool,
) -> io::Result<()> {
    let file = args.output.display().to_string();
    let earlier_file = earlier.map(|path| path.display().to_string());
    let samples = profile.events().iter().map(|event| event.total.samples).sum();
    if args.json {
        let summary =
            Summary { file, earlier_file, samples, timer_stands_in, totals: Totals::of(profile) };
        return output::write_json(&mut io::BufWriter::new(io::stderr()), &summary);
    }
    caveats(profile).iter().for_each(output::warn);
    if samples == 0 {
        output::warn("no sample was taken: the run was shorter than one period");
    }
    if let Some(earlier) = earlier_file {
        writeln!(io::stderr(), "The earlier profile is kept as {earlier}")?;
    }
    let events: Vec<_> = profile.events().iter().map(summary).collect();
    writeln!(io::stderr(), "Wrote {file}: {}", events.join("; "))
}
