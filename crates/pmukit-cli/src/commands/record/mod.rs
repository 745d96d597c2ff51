//! `pmukit record`: samples where events happen, and writes a profile.

mod args;

use std::io::{self, Write};
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use pmukit::experiment::{Headroom, Listener};
use pmukit::sampling::{CallGraph, HeldCommand, Rate, RecordOptions, Recording};
use pmukit::{Error, Failure, Scope, Target};
use pmukit_core::{Privilege, ResolvedEvent};
use pmukit_profile::Profile;
use serde::Serialize;

pub(crate) use self::args::Args;
use super::report::{Totals, caveats, samples, summary};
use crate::control_arg::{self, ControlArg};
use crate::files::{Earlier, Files, Mode, Readers};
use crate::output;
use crate::problem::{Exit, Outcome, Problem};
use crate::watch::{self, Subject, Watch};

/// How soon a file is opened after it is first sampled, and so how briefly it may exist.
const ROUND: Duration = Duration::from_millis(100);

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
    if args.control.is_none() && args.delay.as_ref().is_some_and(|it| it.0 == [Duration::MAX]) {
        return Err(control_arg::nothing_to_wait_for());
    }
    let control = args.control.as_ref().map(ControlArg::open).transpose()?;
    if args.dry_run {
        return Ok(Exit::Success);
    }

    let mut watch = Watch::new()?;
    let listener = control.map(|control| Listener::new(&control, &watch.cancel)).transpose()?;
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

    let (mut recording, timer_stands_in) = open(&args, &target, events, &scope)?;
    recording.start()?;
    if !args.json && !args.quiet {
        announce(&recording, timer_stands_in, held.is_none());
    }
    if args.verbose > 0 {
        let _ = describe(&recording);
    }

    let mut subject = match held.map(HeldCommand::release) {
        Some(child) => {
            Subject::Command(child.map_err(|error| watch::cannot_run(&args.command[0], &error))?)
        }
        None => Subject::from(&scope),
    };
    let switches = args.delay.as_ref().map_or(&[][..], |delay| &delay.0);
    let outcome = follow(&mut recording, &mut watch, &mut subject, switches, listener);
    let is_of_command = matches!(scope, Scope::Command(..));
    let incomplete = match &outcome {
        Err(_) => Some("the recording failed".into()),
        // Without a command, a signal is the ordinary end.
        Ok(_) if args.command.is_empty() => None,
        Ok(_) if watch.interrupted() => Some("it was interrupted".into()),
        Ok(exit) if exit.code() != 0 => {
            Some(format!("the command ended with status {}", exit.code()))
        }
        Ok(_) if is_of_command && outlives_command(&mut recording) => {
            Some("the command left processes running".into())
        }
        Ok(_) => None,
    };
    incomplete.into_iter().for_each(|why: String| recording.mark_incomplete(why));
    let profile = recording.finish()?;

    let is_poor = profile.incomplete().is_some() || samples(&profile) == 0;
    let earlier = if is_poor { Earlier::Preserve } else { Earlier::Rotate };
    let earlier = destination.save(earlier, |out| profile.write(out))?;
    // The profile is safe and the command's status matters more than a closed standard error.
    let _ = summarize(&args, &profile, earlier, timer_stands_in);
    outcome
}

/// Also tells whether the timer stands in for the default event.
fn open(
    args: &Args,
    target: &Target,
    mut events: Vec<ResolvedEvent>,
    scope: &Scope,
) -> Result<(Recording, bool), Problem> {
    let (mut headroom, options) = (Headroom::default(), args.options());
    let mut open = |events: &[ResolvedEvent]| {
        let cause = |error: &Error| error.failure().map(Failure::cause);
        headroom.retry(cause, || match events {
            [] => Recording::of_default_event(target, scope, &options),
            _ => Recording::new(events, scope, &options),
        })
    };
    let mut timer_stands_in = false;
    if args.all_user || args.all_kernel {
        if events.is_empty() {
            let trial = open(&[])?;
            timer_stands_in = trial.timer_stands_in();
            events = trial.events().map(|(event, _)| event.clone()).collect();
        }
        let (privilege, name) =
            if args.all_user { (Privilege::USER, "user") } else { (Privilege::KERNEL, "kernel") };
        for event in &mut events {
            event.privilege = Some(privilege);
            event.warnings.push(format!("only {name} code is sampled, as was asked"));
        }
    }
    let mut recording = open(&events)?;
    if let (true, Some(Rate::Frequency(asked))) = (args.strict_freq, options.rate)
        && asked != NonZeroU64::MAX
        && recording.events().any(|(event, rate)| {
            event.frequency.is_none() && matches!(rate, Rate::Frequency(it) if it < asked)
        })
    {
        return Err(Problem::unable(format_args!(
            "kernel.perf_event_max_sample_rate allows fewer than {asked} samples a second"
        )));
    }
    args.debug_dir.iter().for_each(|folder| recording.add_debug_folder(folder));
    timer_stands_in |= recording.timer_stands_in();
    Ok((recording, timer_stands_in))
}

fn announce(recording: &Recording, timer_stands_in: bool, until_interrupted: bool) {
    let events = recording.events().map(|(event, rate)| match rate {
        Rate::Period(period) => {
            format!("{} with a period of {}", event.name, output::with_commas(period.get()))
        }
        Rate::Frequency(hertz) => {
            format!("{} at {} Hz", event.name, output::with_commas(hertz.get()))
        }
    });
    let events = events.collect::<Vec<_>>().join(", ");
    let why =
        if timer_stands_in { " (the timer, since there is no PMU that can interrupt)" } else { "" };
    let until = if until_interrupted { "; Ctrl-C ends it" } else { "" };
    let _ = writeln!(io::stderr(), "Sampling {events}{why}{until}");
}

fn describe(recording: &Recording) -> io::Result<()> {
    let mut out = io::stderr();
    for (event, _) in recording.events() {
        for (source, code) in event.sources.iter().filter_map(|it| Some((it, it.perf?))) {
            let (pmu, kind, config) = (&source.pmu, code.kind.0, code.config);
            writeln!(out, "  {} on {pmu}: type {kind}, config {config:#x}", event.name)?;
        }
    }
    let RecordOptions { buffer_bytes, call_graph, .. } = recording.options();
    writeln!(out, "  each CPU's buffer: {} KiB", buffer_bytes.unwrap_or(0) >> 10)?;
    match call_graph {
        Some(CallGraph::Unwound { bytes: Some(bytes) }) => {
            writeln!(out, "  callers: unwound from {bytes} bytes of stack")
        }
        Some(_) => writeln!(out, "  callers: by frame pointers"),
        None => Ok(()),
    }
}

/// `switches` are the times at which sampling goes on, off, on and so forth.
fn follow(
    recording: &mut Recording,
    watch: &mut Watch,
    subject: &mut Subject,
    switches: &[Duration],
    mut listener: Option<Listener>,
) -> Outcome {
    let (start, mut switched) = (Instant::now(), 0);
    loop {
        while switches.get(switched).is_some_and(|&time| time <= start.elapsed()) {
            switched += 1;
            recording.set_paused(switched.is_multiple_of(2))?;
        }
        let until_switch = switches.get(switched).map(|it| it.saturating_sub(start.elapsed()));
        // With nothing left to sample, only the end is left to wait for.
        let deadline =
            recording.follow(until_switch.unwrap_or(ROUND).min(ROUND))?.then(Instant::now);
        let has_news = || listener.as_mut().is_some_and(Listener::has_news);
        if let Some(exit) = watch.wait_unless(subject, deadline, has_news)? {
            return Ok(exit);
        }
        if let Some(listener) = &mut listener {
            listener.obey(|on| recording.set_paused(!on))?;
        }
    }
}

/// Whether something that the command started still runs, after a moment in which to end.
fn outlives_command(recording: &mut Recording) -> bool {
    let start = Instant::now();
    while recording.follow(ROUND).unwrap_or(false) {
        if start.elapsed() >= ROUND {
            return true;
        }
    }
    false
}

fn summarize(
    args: &Args,
    profile: &Profile,
    earlier: Option<PathBuf>,
    timer_stands_in: bool,
) -> io::Result<()> {
    let file = args.output.display().to_string();
    let earlier_file = earlier.map(|path| path.display().to_string());
    let samples = samples(profile);
    if args.json {
        let summary =
            Summary { file, earlier_file, samples, timer_stands_in, totals: Totals::of(profile) };
        return output::write_json(&mut io::BufWriter::new(io::stderr()), &summary);
    }
    if args.quiet {
        return Ok(());
    }
    caveats(profile).iter().for_each(output::warn);
    if samples == 0 {
        let within = if args.delay.is_some() { " within the times of -D" } else { "" };
        output::warn(format_args!("no sample was taken: no whole period passed{within}"));
    }
    if let Some(earlier) = earlier_file {
        writeln!(io::stderr(), "The earlier profile is kept as {earlier}")?;
    }
    let events: Vec<_> = profile.events().iter().map(summary).collect();
    writeln!(io::stderr(), "Wrote {file}: {}", events.join("; "))
}
