//! Running the command, once or several times, with the counters on.

use std::collections::HashSet;
use std::ffi::OsString;
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use pmukit_core::kernel::Kernel;
use pmukit_core::{
    Backend, Capabilities, Cause, Children, Failure, ResolvedEvent, Scope, Status, ToolEvent,
};

use super::following::Following;
use super::input::Input;
use super::passes::Division;
use super::split::{Split, Splitter};
use super::{
    Cpu, Drift, Ending, EventChoice, Execution, Experiment, Headroom, Listener, Options, Progress,
    Results, Shortfall, ShortfallKind, Subject, Watch,
};
use crate::counters::choose_backend;
use crate::{Builder, Counters, Error, Knowledge, Readings, Syntax, Target};

/// An experiment whose choices have all been made.
pub(super) struct Job<'a> {
    pub(super) asked: &'a Experiment,
    pub(super) target: Target,
    pub(super) backend: Rc<dyn Backend>,
    pub(super) events: Vec<ResolvedEvent>,
    pub(super) splitter: Splitter,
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
        let mut events = match &asked.events {
            EventChoice::List(list) if list.trim().is_empty() => Vec::new(),
            EventChoice::List(list) => target.resolve(list, Syntax::Perf)?,
            EventChoice::Resolved(events) => events.clone(),
        };
        if let Some(privilege) = asked.privilege {
            let unspecified = events.iter_mut().filter(|event| event.privilege.is_none());
            unspecified.for_each(|event| event.set_privilege(privilege));
        }
        for event in events.iter_mut().filter(|event| event.cgroup.is_none()) {
            event.cgroup.clone_from(&asked.cgroup);
        }
        let is_emulated = backend.capabilities().contains(Capabilities::EMULATION);
        if is_emulated {
            refuse_timing(asked, &events, backend.name())?;
        }
        for event in &mut events {
            let failure = if is_emulated && event.tool.is_some() {
                Failure::new(Cause::Unsupported, "it would be the emulator's time")
            } else if is_cpu_time(event) && asked.interval.is_some() {
                Failure::new(Cause::Unsupported, "it is known only at the command's end")
                    .with_remedy("in intervals, count `task-clock`")
            } else if event.options.per_core && asked.split == Some(Split::Cpu) {
                Failure::new(Cause::Unsupported, "`percore` has no value for one thread of a core")
                    .with_remedy("use `--per-core`, or leave `percore` out")
            } else {
                continue;
            };
            (event.tool, event.unavailable) = (None, Some(failure));
        }
        let sysfs = target.sysfs().filter(|_| !backend.is_simulated());
        let splitter =
            Splitter::new(asked.split, asked.scope.as_ref(), sysfs.map(|it| it as &dyn Kernel))?;
        Ok(Self { asked, target, backend, events, splitter })
    }

    pub(super) fn builder(&self) -> Builder {
        Counters::builder().target(self.target.clone()).shared_backend(self.backend.clone())
    }

    pub(super) fn measure(&self, observe: &mut dyn FnMut(Progress)) -> Result<Results, Error> {
        let Experiment { repeat, cancel, command, .. } = self.asked;
        let division = if self.asked.passes && !self.events.is_empty() {
            Division::exact(self)?
        } else {
            Division::single(self)
        };
        let passes = division.passes.len();
        let total = u64::from(*repeat) * passes as u64;
        let mut input = (total > 1).then(Input::new);
        let listener = self.asked.control.as_ref().map(|control| Listener::new(control, cancel));
        let mut listener = listener.transpose()?;
        let mut counted = Vec::new();
        let (mut exit_status, mut is_starved) = (0, false);
        for (done, pass) in (0..total).zip((0..passes).cycle()) {
            if done > 0 && !cancel.is_cancelled() {
                observe(Progress::Executed { done, total });
            }
            let prepared = self.run_uncounted(&self.asked.before, "before");
            if cancel.is_cancelled() {
                break;
            }
            prepared?;
            input.as_ref().map(Input::rewind).transpose()?;
            let events = division.events_of(pass, &self.events);
            let mut one = self.execute(pass, events, listener.as_mut(), observe)?;
            is_starved |= input.as_mut().is_some_and(Input::was_consumed);
            if one.execution.exit_status == 0 || one.execution.ending == Ending::Limit {
                let tidied = self.run_uncounted(&self.asked.after, "after");
                one.notes.extend(tidied.err().map(|failure| failure.to_string()));
            }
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
            user_ns: super::summing::mean_time(&counted, |it| it.user_ns),
            system_ns: super::summing::mean_time(&counted, |it| it.system_ns),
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
            delay_ns: asked.delay.map(nanoseconds),
            controlled: asked.control.is_some(),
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
        if self.asked.delay.is_some() || self.asked.control.is_some() {
            if counted.iter().any(|one| one.execution.elapsed_ns == 0) {
                notes.push("the end came before the counters were switched on".into());
            }
            if self.events.iter().any(is_cpu_time) {
                notes.push("user and system time include the time with the counters off".into());
            }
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

    /// Runs a program of the user's, if there is one, `when` the command does.
    fn run_uncounted(&self, words: &[OsString], when: &str) -> Result<(), Failure> {
        let cancel = &self.asked.cancel;
        let Some((program, arguments)) = words.split_first().filter(|_| !cancel.is_cancelled())
        else {
            return Ok(());
        };
        let failure = |what: String| {
            let words = words.join(" ".as_ref());
            Failure::new(
                Cause::System,
                format!("`{}`, {when} the command, {what}", words.display()),
            )
        };
        let child = Command::new(program).args(arguments).spawn();
        let child = child.map_err(|error| failure(format!("cannot run: {error}")))?;
        match Watch::new(cancel).wait(&mut Subject::Command(child), None)? {
            Some(status @ 1..) => Err(failure(format!("failed with status {status}"))),
            _ => Ok(()),
        }
    }

    fn execute(
        &self,
        pass: usize,
        mut events: Vec<ResolvedEvent>,
        listener: Option<&mut Listener>,
        observe: &mut dyn FnMut(Progress),
    ) -> Result<Counted, Error> {
        if events.is_empty() {
            // Counters need something to start, and this opens nothing.
            events = self.target.resolve("duration_time", Syntax::Perf)?;
        }
        let mut headroom = Headroom::default();
        let cause = |error: &Error| error.failure().map(Failure::cause);
        let (mut counters, mut subject) = headroom.retry(cause, || self.start(events.clone()))?;
        let mut watch = Watch::new(&self.asked.cancel);
        let mut following = Following::new(self, &mut counters, observe);
        let ended = following.wait(&mut watch, &mut subject, listener);
        following.note_command_times(watch.times);
        let (status, counted) = match ended {
            Ok(status) => (status, following.finish()),
            Err(error) => (None, Err(error)),
        };
        let (ending, exit_status) = match status {
            Some(status) => (Ending::Finished, status),
            None => (Ending::Limit, watch.cut_short(&mut subject)?),
        };
        let ending = if self.asked.cancel.is_cancelled() { Ending::Interrupted } else { ending };
        let (readings, elapsed) = counted?;
        let is_emulated = self.backend.capabilities().contains(Capabilities::EMULATION);
        let never_began =
            || readings.iter().any(|it| it.reason().map(Failure::cause) == Some(Cause::TargetGone));
        if is_emulated && matches!(exit_status, 126 | 127) && never_began() {
            use std::io::ErrorKind::{NotFound, PermissionDenied};
            let kind = if exit_status == 127 { NotFound } else { PermissionDenied };
            let message = format!("{} could not start it", self.backend.name());
            return Err(Error::Spawn(std::io::Error::new(kind, message)));
        }
        let (user_ns, system_ns) =
            watch.times.filter(|_| !is_emulated).map(|it| it.map(nanoseconds).into()).unzip();
        let elapsed_ns = nanoseconds(elapsed);
        let execution = Execution { pass, ending, exit_status, elapsed_ns, user_ns, system_ns };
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
}

/// What an emulator cannot do.
fn refuse_timing(asked: &Experiment, events: &[ResolvedEvent], name: &str) -> Result<(), Failure> {
    let why = if asked.interval.is_some() {
        "has its counts only at the end, so it gives no intervals"
    } else if asked.delay.is_some() || asked.control.is_some() {
        "counts a command's whole life, so it cannot be delayed or switched"
    } else if events.is_empty() {
        "slows a command down, so it cannot time one"
    } else {
        return Ok(());
    };
    Err(Failure::new(Cause::Unsupported, format!("the {name} back end {why}")))
}

fn is_cpu_time(event: &ResolvedEvent) -> bool {
    matches!(event.tool, Some(ToolEvent::User | ToolEvent::System))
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

pub(super) fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}
