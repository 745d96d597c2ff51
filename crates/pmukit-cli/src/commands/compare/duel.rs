//! `compare --run`: from two command lines and the names of `-e` to a duel.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::process::Stdio;
use std::time::Duration;

use pmukit::compare::{Comparison, Duel, ELAPSED, Finding, Gate};
use pmukit::experiment::Experiment;
use pmukit::metrics::Catalogue;
use pmukit::{BackendKind, Counters, Error, Syntax, Target};
use pmukit_core::ResolvedEvent;

use crate::args::event_problem;
use crate::output;
use crate::problem::Problem;
use crate::watch::Watch;

const STEADIEST_EVENT: &str = "instructions:u";
const EVENTS_WITHOUT_A_PMU: &str = "task-clock,page-faults";
/// An experiment needs an event, even if only its time is wanted.
const EVENT_BESIDE_THE_TIME: &str = "task-clock";

#[derive(clap::Args)]
#[group(id = "duel")]
#[command(next_help_heading = "Running two commands")]
pub(super) struct Args {
    /// Run BASE and NEW by turns, until the verdict is decided
    #[arg(long)]
    pub(super) run: bool,
    /// Stop after this long, such as 90s or 5m [default: 60s]
    #[arg(long, value_name = "TIME", requires = "run", value_parser = duration)]
    time_limit: Option<Duration>,
    /// Count through this back end; valgrind gives exact counts without a PMU
    #[arg(long, value_name = "NAME", requires = "run")]
    backend: Option<BackendKind>,
    /// Run each command once for each set of events that fits, so that no count is an estimate
    #[arg(long, requires = "run")]
    passes: bool,
}

impl Args {
    pub(super) fn compare(&self, lines: [&OsStr; 2], gate: &Gate) -> Result<Comparison, Problem> {
        let (mut gate, mut notes) = (gate.clone(), Vec::new());
        if gate.only.is_empty() {
            let can_count =
                self.backend.is_some_and(|chosen| BackendKind::detect().ok() != Some(chosen))
                    || Counters::this_thread(STEADIEST_EVENT).is_ok();
            gate.only.push(if can_count { STEADIEST_EVENT } else { EVENTS_WITHOUT_A_PMU }.into());
            notes.extend((!can_count).then_some(
                "this machine cannot count instructions; `--backend valgrind` counts them exactly",
            ));
        }
        let mut experiment = experiment(&mut gate)?.passes(self.passes);
        if let Some(backend) = self.backend {
            experiment = experiment.backend(backend);
        }
        if lines.iter().any(|line| line.as_encoded_bytes().trim_ascii().is_empty()) {
            return Err(Problem::bad_input("a command is empty"));
        }
        // If one needs the shell, both pay for it.
        let plain = plain_words(lines[0]).zip(plain_words(lines[1]));
        notes.extend(
            plain
                .is_none()
                .then_some("both commands ran in `sh -c`, whose own work is in the counts"),
        );
        let commands = plain
            .map_or_else(|| lines.map(|it| vec!["sh".into(), "-c".into(), it.into()]), Into::into);

        let errors = [tempfile::tempfile()?, tempfile::tempfile()?];
        let side = |side: usize| -> io::Result<_> {
            let errors = errors[side].try_clone()?;
            Ok(experiment.clone().command(&commands[side]).prepare(move |command| {
                let emptied = errors.set_len(0).and_then(|()| (&errors).rewind());
                let errors = emptied.and_then(|()| errors.try_clone());
                command
                    .stdout(Stdio::null())
                    .stderr(errors.map_or_else(|_| Stdio::null(), Stdio::from));
            }))
        };
        let mut duel = Duel::new(side(0)?, side(1)?).cancelled_by(&Watch::new()?.cancel);
        if let Some(limit) = self.time_limit {
            duel = duel.time_limit(limit);
        }
        let outcome = duel.run(&gate);
        if !outcome.as_ref().is_ok_and(|it| it.worst() != Finding::NotComparable) {
            errors.iter().try_for_each(show_the_end_of)?;
        }
        let mut comparison = outcome.map_err(|error| match error {
            Error::Cancelled { .. } => {
                Problem::unable("interrupted before one whole round had ended")
            }
            other => other.into(),
        })?;
        comparison.notes.extend(notes.into_iter().map(String::from));
        Ok(comparison)
    }
}

/// Counts what `gate` names. Its lists of events give way to the names of the rows to judge.
fn experiment(gate: &mut Gate) -> Result<Experiment, Problem> {
    let target = Target::host().with_environment().map_err(Problem::bad_input)?;
    let catalogue = Catalogue::new(&target);
    let resolve =
        |list: &str| target.resolve(list, Syntax::Perf).map_err(|it| event_problem(list, &it));
    let (mut events, mut metrics, mut is_timed) = (Vec::new(), Vec::new(), false);
    for list in std::mem::take(&mut gate.only) {
        let (time, rest): (Vec<_>, Vec<_>) =
            list.split(',').partition(|name| name.trim().eq_ignore_ascii_case(ELAPSED));
        is_timed |= !time.is_empty();
        let list = rest.join(",");
        match (!rest.is_empty()).then(|| resolve(&list)) {
            Some(Err(_)) if catalogue.has(&list) => metrics.push(list),
            resolved => events.extend(resolved.transpose()?.into_iter().flatten()),
        }
    }
    // With events alone the gate needs no names, and then shows the time too.
    if is_timed || !metrics.is_empty() {
        gate.only.extend(
            ResolvedEvent::entries(&events).map(|terms| terms[0].reading_name().to_owned()),
        );
        gate.only.extend(is_timed.then(|| ELAPSED.to_owned()));
    }
    let experiment = if !metrics.is_empty() {
        let set = catalogue.select_beside(&metrics, events)?;
        gate.only.extend(set.metrics().iter().map(|metric| metric.name.clone()));
        if let Some(why) = set.metrics().iter().find_map(|it| it.unavailable.as_ref()) {
            return Err(
                Problem::unable(format_args!("cannot give {}", metrics.join(", "))).help(why)
            );
        }
        Experiment::of_metrics(&set)
    } else if events.is_empty() {
        Experiment::new(EVENT_BESIDE_THE_TIME)
    } else {
        Experiment::new(events)
    };
    Ok(experiment.target(target.clone()))
}

/// The words of a line in which a shell would find nothing else.
fn plain_words(line: &OsStr) -> Option<Vec<OsString>> {
    let line = line.to_str()?.trim();
    let is_plain = |letter: char| letter.is_alphanumeric() || " \t-_./:,+@%=".contains(letter);
    let sets_a_variable = line.split_whitespace().next()?.contains('=');
    (line.chars().all(is_plain) && !sets_a_variable)
        .then(|| line.split_whitespace().map(Into::into).collect())
}

/// Passes on what a command last wrote to standard error.
fn show_the_end_of(mut errors: &File) -> io::Result<()> {
    const MOST_BYTES: u64 = 4096;
    let mut end = Vec::new();
    errors.seek(SeekFrom::Start(errors.metadata()?.len().saturating_sub(MOST_BYTES)))?;
    errors.take(MOST_BYTES).read_to_end(&mut end)?;
    String::from_utf8_lossy(&end)
        .lines()
        .try_for_each(|line| writeln!(io::stderr(), "{}", output::one_line(line)))
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim().to_lowercase();
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = match &text[number.len()..] {
        "ms" => Some(1e-3),
        "" | "s" => Some(1.0),
        "m" | "min" => Some(60.0),
        "h" => Some(3600.0),
        _ => None,
    };
    let seconds = number.trim().parse::<f64>().ok().zip(unit).map(|(number, unit)| number * unit);
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|it| !it.is_zero()).ok_or("expected a time such as 90s or 5m")
}
