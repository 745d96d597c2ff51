//! Running the command, once or several times, with the counters on.

use std::collections::HashSet;
use std::ffi::OsString;
use std::process::Command;
use std::rc::Rc;
use std::time::{Duration, Instant};

use pmukit_core::{Backend, Capabilities, Cause, Children, Failure, ResolvedEvent, Scope, Status};

use super::input::Input;
use super::passes::Division;
use super::{
    Cpu, Drift, Ending, EventChoice, Execution, Experiment, Headroom, Options, Progress, Results,
    Shortfall, ShortfallKind, Subject, Watch,
};
use crate::counters::choose_backend;
use crate::{Builder, Counters, Error, Knowledge, Readings, Syntax, Target};

/// An experiment whose choices have all been made.
pub(super) struct Job<'a> {
    pub(super) asked: &'a Experiment,
    pub(super) target: Target,
    pub(super) backend: Rc<dyn Backend>,
    pub(super) events: Vec<ResolvedEvent>,
}

/// One execution of the command.
pub(super) struct Counted {
    pub(super) readings: Readings,
    pub(super) execution: Execution,
    notes: Vec<String>,
}

impl<'a> Job<'a> {
    pub(super) fn new(asked: &'a Experiment) -> Result<Self, Error> {
        let has_command = !asked.command.is_empty();
        let is_repeated = asked.repeat > 1 || asked.passes;
        let faults = [
            (!has_command && asked.scope.is_none(), "there is no command or scope to count"),
            (!has_command && is_repeated, "repeats and passes need a command"),
            (
                asked.repeat == 0 || asked.interval_count == Some(0),
                "nothing can be counted 0 times",
            ),
            (asked.interval == Some(Duration::ZERO), "an interval needs a length"),
            (asked.interval.is_some() && is_repeated, "intervals go with no repeats or passes"),
        ];
        if let Some((_, fault)) = faults.into_iter().find(|(applies, _)| *applies) {
            return Err(Failure::new(Cause::Invalid, fault).into());
        }
        let target = asked.target.clone().unwrap_or_else(Target::host);
        let backend = choose_backend(asked.backend.clone(), asked.kind, &target)?;
        if asked.interval.is_some() && backend.capabilities().contains(Capabilities::EMULATION) {
            let message = format!(
                "the {} back end has its counts only at the end, so it gives no intervals",
                backend.name()
            );
            return Err(Failure::new(Cause::Unsupported, message).into());
        }
        let mut events = match &asked.events {
            EventChoice::List(list) => target.resolve(list, Syntax::Perf)?,
            EventChoice::Resolved(events) => events.clone(),
        };
        if let Some(privilege) = asked.privilege {
            let unspecified = events.iter_mut().filter(|event| event.privilege.is_none());
            unspecified.for_each(|event| event.set_privilege(privilege));
        }
        Ok(Self { asked, target, backend, events })
    }

    pub(super) fn builder(&self) -> Builder {
        Counters::builder().target(self.target.clone()).shared_backend(self.backend.clone())
    }

    pub(super) fn measure(&self, observe: &mut dyn FnMut(Progress)) -> Result<Results, Error> {
        let Experiment { repeat, cancel, command, .. } = self.asked;
        let division =
            if self.asked.passes { Division::exact(self)? } else { Division::single(self) };
        let passes = division.passes.len();
        let total = u64::from(*repeat) * passes as u64;
        let mut input = (total > 1).then(Input::new);
        let mut counted = Vec::new();
        let (mut exit_status, mut is_starved) = (0, false);
        for (done, pass) in (0..total).zip((0..passes).cycle()) {
            if done > 0 && !cancel.is_cancelled() {
                observe(Progress::Executed { done, total });
            }
            if cancel.is_cancelled() {
                break;
            }
            input.as_ref().map(Input::rewind).transpose()?;
            let one = self.execute(pass, division.events_of(pass, &self.events), observe)?;
            is_starved |= input.as_mut().is_some_and(Input::was_consumed);
            if exit_status == 0 {
                exit_status = one.execution.exit_status;
            }
            // Part of a run would pull the mean down, and cannot stand beside whole passes.
            if total == 1 || one.execution.ending != Ending::Interrupted {
                counted.push(one);
            }
        }
        counted.truncate(counted.len() / passes * passes);
        if counted.is_empty() {
            return Err(Error::Cancelled { exit_status });
        }

        let drift = super::summing::drift(&counted, &division);
        let mut shortfalls = self.shortfalls(&counted, passes, is_starved);
        shortfalls
            .extend(drift.as_ref().filter(|_| self.asked.scope.is_none()).and_then(unevenness));
        let notes = shortfalls.iter().map(|shortfall| shortfall.message.clone());
        let notes = notes.chain(self.notes(&counted, &division)).collect();
        let events = self.sum_events(&counted, &division);
        Ok(Results {
            schema: 1,
            command: command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            cpu: Cpu {
                name: self.target.name().to_owned(),
                identity: self.target.identity().map(|identity| identity.to_string()),
                knowledge: self.target.knowledge().as_str(),
            },
            backend: self.backend.name(),
            simulated: self.backend.is_simulated(),
            scope: self.asked.scope.clone(),
            options: self.options(),
            exit_status,
            elapsed_ns: super::summing::elapsed(counted.iter()).rounded_mean(|it| it.raw()),
            metrics: self.sum_metrics(&events, &counted, passes),
            events: self.describe(events),
            intervals: Vec::new(),
            passes: if self.asked.passes { division.members() } else { Vec::new() },
            drift,
            executions: counted.into_iter().map(|one| one.execution).collect(),
            shortfalls,
            notes,
        })
    }

    fn options(&self) -> Options {
        let asked = self.asked;
        let children = match asked.scope {
            Some(Scope::Processes(_, it) | Scope::Threads(_, it) | Scope::ThisThread(it)) => it,
            Some(_) => Children::Included,
            None => asked.children,
        };
        Options {
            children: children == Children::Included,
            repeat: asked.repeat,
            passes: asked.passes,
            timeout_ns: asked.timeout.map(nanoseconds),
            interval_ns: asked.interval.map(nanoseconds),
            interval_count: asked.interval_count,
        }
    }

    fn shortfalls(&self, counted: &[Counted], passes: usize, is_starved: bool) -> Vec<Shortfall> {
        let Experiment { command, timeout, interval_count, .. } = self.asked;
        if command.is_empty() {
            // A limit is then the length that was asked for. Without one, cancelling is the usual end.
            let is_early = (timeout.is_some() || interval_count.is_some())
                && counted.iter().any(|one| one.execution.ending == Ending::Interrupted);
            let message = "interrupted before the time was up".into();
            return Vec::from_iter(
                is_early.then_some(Shortfall { kind: ShortfallKind::Interrupted, message }),
            );
        }
        let share = |applies: fn(&Execution) -> bool| match (
            counted.iter().filter(|one| applies(&one.execution)).count(),
            counted.len(),
        ) {
            (0, _) => None,
            (_, 1) => Some(String::new()),
            (some, all) => Some(format!(" in {some} of {all} runs")),
        };
        let (runs, wanted) = (counted.len() / passes, self.asked.repeat as usize);
        let interrupted = (runs < wanted)
            .then(|| format!("interrupted: these are the {runs} whole runs of {wanted}"))
            .or(share(|it| it.ending == Ending::Interrupted)
                .map(|_| "interrupted: this is only a part of the command's work".into()));
        let cut_short = share(|it| it.ending == Ending::Limit).map(|share| {
            format!("the time limit cut the command short{share}, so this is a part of its work")
        });
        let failed = share(|it| it.ending == Ending::Finished && it.exit_status != 0)
            .map(|share| format!("the command failed{share}"));
        let starved = is_starved.then(|| {
            "the command read from a pipe, so the runs did not all get the same input; \
             redirect it from a file, which is rewound for each"
                .into()
        });
        let escaped = (counted.iter().any(|one| one.readings.missed_work().is_some()))
            .then(|| "some of the command's work escaped the counters".into());
        let all = [
            (ShortfallKind::Interrupted, interrupted),
            (ShortfallKind::CutShort, cut_short),
            (ShortfallKind::Failed, failed),
            (ShortfallKind::Starved, starved),
            (ShortfallKind::Escaped, escaped),
        ];
        all.into_iter().filter_map(|(kind, it)| Some(Shortfall { kind, message: it? })).collect()
    }

    fn notes(&self, counted: &[Counted], division: &Division) -> Vec<String> {
        let mut notes = Vec::new();
        if self.target.knowledge() == Knowledge::Assumed {
            notes.push(format!("nothing checks that this machine's CPU is {}", self.target.name()));
        }
        let mut seen = HashSet::new();
        notes.extend(
            counted.iter().flat_map(|one| &one.notes).filter(|it| seen.insert(*it)).cloned(),
        );
        let mut readings = counted.iter().flat_map(|one| one.readings.iter());
        if readings.any(|event| event.status() == Status::Estimated) {
            notes.extend(
                self.backend.rival().map(|rival| format!("events took turns, and {rival}")),
            );
        }
        if division.passes.len() > 1 && division.witness.is_none() {
            notes.push("no event fits in every pass, so only their times show whether they did the same work".into());
        }
        notes
    }

    fn execute(
        &self,
        pass: usize,
        events: Vec<ResolvedEvent>,
        observe: &mut dyn FnMut(Progress),
    ) -> Result<Counted, Error> {
        let mut headroom = Headroom::default();
        let cause = |error: &Error| error.failure().map(Failure::cause);
        let (mut counters, mut subject) = headroom.retry(cause, || self.start(events.clone()))?;
        let started = counters.started_at().unwrap_or_else(Instant::now);
        let mut watch = Watch::new(&self.asked.cancel);
        let mut intervals = Intervals {
            job: self,
            left: self
                .asked
                .interval
                .map_or(0, |_| self.asked.interval_count.map_or(u64::MAX, u64::from)),
            earlier: None,
            start: Duration::ZERO,
            observe,
        };
        let ended = self.follow(&mut counters, &mut watch, &mut subject, started, &mut intervals);
        let elapsed = started.elapsed();
        let readings = counters.stop();
        let (ending, exit_status) = match ended {
            Ok(Some(status)) => (Ending::Finished, status),
            _ => (Ending::Limit, watch.cut_short(&mut subject)?),
        };
        let ending = if self.asked.cancel.is_cancelled() { Ending::Interrupted } else { ending };
        ended?;
        let readings = readings?;
        if intervals.left > 0 {
            intervals.report(readings.clone(), elapsed)?;
        }
        let execution = Execution { pass, ending, exit_status, elapsed_ns: nanoseconds(elapsed) };
        Ok(Counted { notes: counters.notes(), readings, execution })
    }

    fn start(&self, events: Vec<ResolvedEvent>) -> Result<(Counters, Subject), Error> {
        let Experiment { children, require_all, scope, command, prepare, .. } = self.asked;
        let mut builder = self.builder().children(*children).require_all(*require_all);
        if let Some(scope) = scope {
            builder = builder.scope(scope.clone());
        }
        let launcher = self.backend.launcher()?.into_iter().map(OsString::from);
        let mut words = launcher.chain(command.iter().cloned());
        if let Some(program) = words.next().filter(|_| !command.is_empty()) {
            let mut command = Command::new(program);
            command.args(words);
            prepare.iter().for_each(|prepare| prepare(&mut command));
            let (counters, child) = builder.spawn(command, events)?;
            return Ok((counters, Subject::Command(child)));
        }
        let mut counters = builder.open(events)?;
        counters.start()?;
        let subject = counters.scope().into();
        Ok((counters, subject))
    }

    /// Waits for the exit status, reporting intervals on the way. `None` if a limit came first.
    fn follow(
        &self,
        counters: &mut Counters,
        watch: &mut Watch,
        subject: &mut Subject,
        started: Instant,
        intervals: &mut Intervals<'_>,
    ) -> Result<Option<u8>, Error> {
        let timeout = self.asked.timeout.and_then(|timeout| started.checked_add(timeout));
        let Some(length) = self.asked.interval else { return Ok(watch.wait(subject, timeout)?) };
        while intervals.left > 0 {
            // Ticks keep to the clock, and those that a stall has overtaken are dropped.
            let due = (started.elapsed().as_nanos() / length.as_nanos() + 1) * length.as_nanos();
            let tick = started.checked_add(Duration::from_nanos_u128(due));
            if tick.is_none() || timeout.is_some_and(|timeout| Some(timeout) <= tick) {
                return Ok(watch.wait(subject, timeout)?);
            }
            if let Some(status) = watch.wait(subject, tick)? {
                return Ok(Some(status));
            }
            intervals.report(counters.read()?, started.elapsed())?;
        }
        Ok(None)
    }
}

/// Passes stand for one run only if they did the same work. Only instructions are steady enough to tell.
fn unevenness(drift: &Drift) -> Option<Shortfall> {
    const MOST_DRIFT: f64 = 1.1;
    let counts = || drift.values.iter().flatten().map(|mean| mean.as_f64());
    let (least, most) = (counts().reduce(f64::min)?, counts().reduce(f64::max)?);
    (drift.name.starts_with("instructions") && most > least * MOST_DRIFT).then(|| Shortfall {
        kind: ShortfallKind::Uneven,
        message: format!(
            "the passes did different work, from {least:.0} to {most:.0} instructions"
        ),
    })
}

/// The progress of intervals through one execution.
struct Intervals<'a> {
    job: &'a Job<'a>,
    left: u64,
    earlier: Option<Readings>,
    /// When the present interval began.
    start: Duration,
    observe: &'a mut dyn FnMut(Progress),
}

impl Intervals<'_> {
    fn report(&mut self, now: Readings, end: Duration) -> Result<(), Failure> {
        let readings = match self.earlier.replace(now.clone()) {
            Some(earlier) => (now.since(&earlier))
                .ok_or_else(|| Failure::new(Cause::System, "a count went backwards"))?,
            None => now,
        };
        self.left -= 1;
        let length = end.saturating_sub(std::mem::replace(&mut self.start, end));
        (self.observe)(Progress::Interval(self.job.interval(&readings, end, length)));
        Ok(())
    }
}

pub(super) fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}
