//! Running the command, once or several times, with the counters on.

use std::num::NonZeroU32;
use std::rc::Rc;
use std::time::{Duration, Instant};

use pmukit::{BackendKind, Counters, Error, Knowledge, Readings, Target};
use pmukit_core::{Failure, ResolvedEvent, Scope};

use super::Args;
use super::metrics::Metrics;
use super::passes::Division;
use super::progress::Progress;
use super::results::{Interval, Pass, Results, Run};
use crate::descriptors::Headroom;
use crate::problem::{Exit, Problem};
use crate::watch::{self, Subject, Watch};

pub(super) type OnInterval<'a> = dyn FnMut(&Interval) -> Result<(), Problem> + 'a;

pub(super) struct Job<'a> {
    pub(super) args: &'a Args,
    pub(super) target: Target,
    pub(super) backend: BackendKind,
    pub(super) scope: Option<Scope>,
    pub(super) events: Vec<ResolvedEvent>,
    pub(super) metrics: Rc<Metrics>,
}

impl Job<'_> {
    pub(super) fn measure(self, on_interval: &mut OnInterval<'_>) -> Result<Results, Problem> {
        let mut watch = Watch::new()?;
        let mut runs: Vec<Run> = Vec::new();
        let mut notes = Vec::new();
        let mut exit = Exit::Success;
        if self.target.knowledge() == Knowledge::Assumed {
            notes.push(format!(
                "this machine is assumed to be a {}; nothing checks that",
                self.target.name()
            ));
        }
        let division = if self.args.passes {
            Division::exact(&self)?
        } else {
            Division::single(self.events.len())
        };
        let wanted = self.args.repeat.get() as usize;
        let mut progress = Progress::new(wanted as u64 * division.passes.len() as u64);
        let mut passes = Vec::new();
        for members in division.passes.iter().cycle() {
            let events = division.events_of(members, &self.events);
            let pass = self.run_once(&events, &mut watch, on_interval)?;
            if exit == Exit::Success {
                exit = pass.exit;
            }
            for note in &pass.notes {
                if !notes.contains(note) {
                    notes.push(note.clone());
                }
            }
            passes.push(pass);
            // Part of a run would pull the mean down, and cannot stand beside whole passes.
            if watch.interrupted() && !runs.is_empty() {
                notes.push(format!(
                    "interrupted: these are the {} whole runs of {wanted}",
                    runs.len()
                ));
                break;
            } else if watch.interrupted() && division.passes.len() > 1 {
                return Err(Problem::unable("interrupted before every pass had run"));
            }
            if passes.len() == division.passes.len() {
                runs.push(Run { passes: std::mem::take(&mut passes) });
            }
            if runs.len() == wanted || watch.interrupted() {
                break;
            }
            progress.advance();
        }
        let every_pass = runs.iter().flat_map(|run| &run.passes);
        let (all, failed) = (
            every_pass.clone().count(),
            every_pass.filter(|pass| pass.exit != Exit::Success).count(),
        );
        if all > 1 && failed > 0 {
            notes.push(format!("the command failed in {failed} of {all} runs"));
        }
        if division.passes.len() > 1 && division.witness.is_none() {
            notes.push("no event fits in every pass, so only their times show whether they did the same work".into());
        }
        Ok(Results {
            command: self
                .args
                .command
                .iter()
                .map(|word| word.to_string_lossy().into_owned())
                .collect(),
            in_intervals: self.args.interval.is_some(),
            target: self.target,
            backend: self.backend,
            scope: self.scope,
            events: self.events,
            metrics: self.metrics,
            in_passes: self.args.passes,
            division,
            runs,
            notes,
            exit,
        })
    }

    fn run_once(
        &self,
        events: &[ResolvedEvent],
        watch: &mut Watch,
        on_interval: &mut OnInterval<'_>,
    ) -> Result<Pass, Problem> {
        let mut headroom = Headroom::default();
        let cause = |error: &Error| error.failure().map(Failure::cause);
        let (mut counters, mut subject) =
            headroom.retry(cause, || self.start(events)).map_err(|error| match error {
                Error::Spawn(error) => watch::cannot_run(&self.args.command[0], &error),
                other => other.into(),
            })?;
        let started = counters.started_at().unwrap_or_else(Instant::now);
        let left =
            self.args.interval.map_or(0, |_| self.args.interval_count.map_or(u32::MAX, u32::from));
        let mut intervals = Intervals {
            left,
            earlier: None,
            start: Duration::ZERO,
            metrics: &self.metrics,
            on_interval,
        };
        let ended = self.follow(&mut counters, watch, &mut subject, started, &mut intervals);
        let elapsed = started.elapsed();
        let readings = counters.stop();
        let exit = match ended {
            Ok(Some(exit)) => exit,
            _ => watch.cut_short(&mut subject)?,
        };
        ended?;
        let readings = readings?;
        if intervals.are_wanted() {
            intervals.report(readings.clone(), elapsed)?;
        }
        Ok(Pass { notes: counters.notes(), readings, elapsed, exit })
    }

    fn start(&self, events: &[ResolvedEvent]) -> Result<(Counters, Subject), Error> {
        let mut builder = Counters::builder()
            .target(self.target.clone())
            .backend(self.backend)
            .children(self.args.scope.children())
            .require_all(self.args.strict);
        if let Some(scope) = &self.scope {
            builder = builder.scope(scope.clone());
        }
        if let Some(command) = watch::command(&self.args.command) {
            let (counters, child) = builder.spawn(command, events.to_vec())?;
            return Ok((counters, Subject::Command(child)));
        }
        let mut counters = builder.open(events.to_vec())?;
        counters.start()?;
        let subject = counters.scope().into();
        Ok((counters, subject))
    }

    /// Waits for the end, reporting intervals on the way. `None` if a limit came first.
    fn follow(
        &self,
        counters: &mut Counters,
        watch: &mut Watch,
        subject: &mut Subject,
        started: Instant,
        intervals: &mut Intervals<'_, '_>,
    ) -> Result<Option<Exit>, Problem> {
        let milliseconds = |count: NonZeroU32| Duration::from_millis(count.get().into());
        let timeout = self.args.timeout.map(|timeout| started + milliseconds(timeout));
        let Some(length) = self.args.interval.map(milliseconds) else {
            return watch.wait(subject, timeout);
        };
        let mut tick = started;
        while intervals.are_wanted() {
            // Ticks keep to the clock, and those that a stall has overtaken are dropped.
            while tick <= Instant::now() {
                tick += length;
            }
            if timeout.is_some_and(|timeout| timeout <= tick) {
                return watch.wait(subject, timeout);
            }
            if let Some(exit) = watch.wait(subject, Some(tick))? {
                return Ok(Some(exit));
            }
            intervals.report(counters.read()?, started.elapsed())?;
        }
        Ok(None)
    }
}

/// The progress of `-I` through one run.
struct Intervals<'a, 'b> {
    left: u32,
    earlier: Option<Readings>,
    /// When the present interval began.
    start: Duration,
    metrics: &'a Rc<Metrics>,
    on_interval: &'a mut OnInterval<'b>,
}

impl Intervals<'_, '_> {
    fn are_wanted(&self) -> bool {
        self.left > 0
    }

    fn report(&mut self, now: Readings, end: Duration) -> Result<(), Problem> {
        let readings = match self.earlier.replace(now.clone()) {
            Some(earlier) => {
                now.since(&earlier).ok_or_else(|| Problem::unable("a count went backwards"))?
            }
            None => now,
        };
        self.left -= 1;
        let length = end.saturating_sub(std::mem::replace(&mut self.start, end));
        (self.on_interval)(&Interval { end, length, readings, metrics: self.metrics.clone() })
    }
}
