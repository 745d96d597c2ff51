//! A set of events that counts, over any back end.

mod builder;
mod changing;
mod opening;
mod timed;

use std::fmt;
use std::hint::black_box;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pmukit_core::sample::Overflow;
use pmukit_core::{
    Backend, Cause, Children, CpuSet, Failure, ProcessId, Reading, ResolvedEvent, Scope, Session,
    Tally,
};
use pmukit_perf::PinnedThread;

pub(crate) use self::builder::choose_backend;
pub use self::builder::{Builder, Events};
pub(crate) use self::timed::Stopwatch;
use crate::readings::{Origin, Site};
use crate::resolve::Syntax;
use crate::{Error, Readings, Target};

/// A set of events, open on one back end. It begins stopped.
///
/// Events that do not fit on the counters together take turns, and their readings say so. An event
/// that the machine cannot count has a reading with the reason; opening fails only if none can.
///
/// ```
/// # if pmukit::Counters::this_thread("page-faults").is_err() { eprintln!("skipped: no counters"); return Ok(()); }
/// let mut counters = pmukit::Counters::this_thread("page-faults,instructions")?;
/// let (_, readings) = counters.measure(|| vec![1_u8; 1 << 20])?;
/// println!("{readings}");
/// # Ok::<(), pmukit::Error>(())
/// ```
///
/// It stays on the thread that opened it, since a user-space read is wrong on any other:
///
/// ```compile_fail
/// fn send(counters: pmukit::Counters) {
///     std::thread::spawn(move || drop(counters));
/// }
/// ```
pub struct Counters {
    pub(crate) session: Box<dyn Session>,
    origin: Arc<Origin>,
    /// When counting last started, while it runs.
    started: Option<Instant>,
    set: EventSet,
    /// The scope that [`Counters::detach`] returns to.
    home: Scope,
    context: Context,
}

/// What a session is opened from.
#[derive(Clone)]
struct EventSet {
    events: Vec<ResolvedEvent>,
    overflows: Vec<Option<Overflow>>,
    scope: Scope,
}

/// What outlasts every change to the set.
struct Context {
    target: Target,
    backend: Rc<dyn Backend>,
    syntax: Syntax,
    /// For events that name none.
    privilege: Option<pmukit_core::Privilege>,
    command_times: timed::CommandTimes,
    /// Keeps this thread on the CPU that is counted in its place.
    _pin: Option<PinnedThread>,
}

impl Counters {
    /// Chooses the back end, scope, dialect or privilege before opening.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Counts the caller as closely as the back end can, so that one program runs on all four: this
    /// thread; else this process; else one CPU, on which this thread then stays until the counters
    /// are dropped. [`Counters::scope`] tells which.
    pub fn new(events: &str) -> Result<Self, Error> {
        Self::builder().open(events)
    }

    /// Counts the calling thread alone.
    pub fn this_thread(events: &str) -> Result<Self, Error> {
        Self::builder().scope(Scope::ThisThread(Children::Excluded)).open(events)
    }

    /// Counts the calling thread, and the threads and processes that it creates from now on.
    pub fn thread_and_children(events: &str) -> Result<Self, Error> {
        Self::builder().scope(Scope::ThisThread(Children::Included)).open(events)
    }

    /// Counts every thread that a running process has, and all that those create.
    pub fn process(process: ProcessId, events: &str) -> Result<Self, Error> {
        Self::builder().scope(Scope::Processes(vec![process], Children::Included)).open(events)
    }

    /// Counts whatever runs on `cpus`.
    pub fn cpus(cpus: CpuSet, events: &str) -> Result<Self, Error> {
        Self::builder().scope(Scope::Cpus(cpus)).open(events)
    }

    /// Runs `command`, counting it and its children from its `exec`. The counters are running.
    pub fn command(
        command: std::process::Command,
        events: &str,
    ) -> Result<(Self, std::process::Child), Error> {
        Self::builder().spawn(command, events)
    }

    /// Counts what `work` does. Set-up and the bulk of each read stay outside the count.
    ///
    /// Stopped counters run for the call. The counts also add to those that [`Counters::read`] gives.
    #[inline]
    pub fn measure<T>(&mut self, work: impl FnOnce() -> T) -> Result<(T, Readings), Error> {
        let mut before = self.origin.tallies.clone();
        let mut after = before.clone();
        let was_running = self.is_running();
        self.start()?;
        let (mut work, mut value) = (Some(work), None);
        // Without the hints, the compiler could move pure work out from between the reads.
        let mut run = || value = work.take().map(|work| black_box(black_box(work)()));
        let outcome = self.session.read_around(&mut before, &mut run, &mut after);
        if !was_running {
            self.halt()?;
        }
        outcome?;
        let skipped = || Failure::new(Cause::Invalid, "the back end did not run the work once");
        let value = value.ok_or_else(skipped)?;
        let readings = Readings { origin: self.origin_at(before, Vec::new()), tallies: after };
        self.explain(&readings.tallies);
        Ok((value, readings))
    }

    /// Starts counting, or resumes from the counts so far. Running counters keep running.
    pub fn start(&mut self) -> Result<(), Error> {
        if !self.is_running() {
            let now = Instant::now();
            self.session.start()?;
            self.started = Some(now);
        }
        Ok(())
    }

    /// Stops counting, and gives the counts.
    pub fn stop(&mut self) -> Result<Readings, Error> {
        self.halt()?;
        self.read()
    }

    fn halt(&mut self) -> Result<(), Failure> {
        if self.is_running() {
            self.session.stop()?;
            self.started = None;
        }
        Ok(())
    }

    /// The counts so far, running or stopped.
    pub fn read(&mut self) -> Result<Readings, Error> {
        let mut readings = self.unread();
        self.read_into(&mut readings)?;
        Ok(readings)
    }

    /// [`Counters::read`] into readings that came from these counters, which allocates nothing.
    #[inline]
    pub fn read_into(&mut self, readings: &mut Readings) -> Result<(), Error> {
        if !Arc::ptr_eq(&readings.origin, &self.origin) {
            readings.origin = self.origin.clone();
            readings.tallies.clone_from(&self.origin.tallies);
        }
        self.session.read(&mut readings.tallies)?;
        if readings.tallies.iter().any(is_incomplete) {
            self.explain(&readings.tallies);
        }
        Ok(())
    }

    /// Sets every count to zero, running or stopped.
    pub fn reset(&mut self) -> Result<(), Error> {
        self.write(&vec![0; self.origin.labels.len()])
    }

    /// Sets the counts, one for each event in order, running or stopped.
    pub fn write(&mut self, counts: &[u64]) -> Result<(), Error> {
        let events = self.origin.labels.len();
        if counts.len() != events {
            let message = format!("{} counts were given for {events} events", counts.len());
            return Err(Failure::new(Cause::Invalid, message).into());
        }
        let now = self.read()?;
        self.origin = self.origin_at(now.tallies, exact(counts.iter().copied()));
        Ok(())
    }

    /// Adds the counts so far to `totals`, and sets them to zero in the same read, so that no
    /// event falls between the two. `totals` are earlier readings of this set, or `None` at first.
    pub fn accumulate(&mut self, totals: &mut Option<Readings>) -> Result<(), Error> {
        let now = self.read()?;
        let mut shares = now.shares();
        if let Some(totals) = totals {
            if !totals.iter().map(|event| event.name()).eq(now.iter().map(|event| event.name())) {
                return Err(
                    Failure::new(Cause::Invalid, "the totals are those of other events").into()
                );
            }
            shares.iter_mut().zip(totals.shares()).for_each(|(new, old)| new.extend(old));
        }
        self.origin = self.origin_at(now.tallies.clone(), exact(shares.iter().map(|_| 0)));
        *totals = Some(Readings {
            origin: self.origin_at(now.tallies.clone(), shares),
            tallies: now.tallies,
        });
        Ok(())
    }

    /// Whether the counters are started.
    pub fn is_running(&self) -> bool {
        self.started.is_some()
    }

    /// When the counters were started, while they run. A command's `exec` comes just after it.
    pub fn started_at(&self) -> Option<Instant> {
        self.started
    }

    /// The events, in the order of their readings. The terms of a preset share one reading.
    pub fn events(&self) -> &[ResolvedEvent] {
        &self.set.events
    }

    /// Whose work is counted.
    pub fn scope(&self) -> &Scope {
        &self.set.scope
    }

    /// The CPU whose event names are used.
    pub fn target(&self) -> &Target {
        &self.context.target
    }

    /// The back end, which has a name and capabilities.
    pub fn backend(&self) -> &dyn Backend {
        &*self.context.backend
    }

    /// Whether a read at this moment needs no system call.
    pub fn reads_in_user_space(&self) -> bool {
        self.session.reads_in_user_space()
    }

    /// What a person should know before trusting the counts, such as a group that had to be split.
    pub fn notes(&self) -> Vec<String> {
        let events = self.set.events.iter().zip(self.session.admissions());
        let counted = events.filter(|(_, it)| !matches!(it, pmukit_core::Admission::Refused(_)));
        let warnings = counted.flat_map(|(event, _)| {
            event.warnings.iter().map(move |warning| format!("{}: {warning}", event.reading_name()))
        });
        warnings.chain(self.session.notes().iter().cloned()).collect()
    }

    /// Gives `user_time` and `system_time` their values.
    pub(crate) fn note_command_times(&self, times: Option<[Duration; 2]>) {
        self.context.command_times.set(times);
    }

    fn unread(&self) -> Readings {
        Readings { origin: self.origin.clone(), tallies: self.origin.tallies.clone() }
    }

    fn origin_at(&self, tallies: Vec<Tally>, carried: Vec<Vec<(Site, Reading)>>) -> Arc<Origin> {
        Arc::new(Origin { labels: self.origin.labels.clone(), tallies, carried })
    }

    /// Asks the back end, once for each event that may lack a value in some interval, for the reason.
    #[inline(never)]
    fn explain(&self, tallies: &[Tally]) {
        for (part, tally) in
            self.session.parts().iter().zip(tallies).filter(|(_, tally)| is_incomplete(tally))
        {
            let labels = &self.origin.labels;
            let position = labels.partition_point(|label| label.events.end <= part.event);
            if let Some(label) = labels.get(position) {
                let slot = if tally.disturbances > 0 {
                    &label.why_disturbed
                } else {
                    &label.why_not_counted
                };
                slot.get_or_init(|| self.session.explain(part.event));
            }
        }
    }
}

#[inline]
fn is_incomplete(tally: &Tally) -> bool {
    tally.running_ns < tally.enabled_ns || tally.disturbances > 0
}

fn exact(counts: impl Iterator<Item = u64>) -> Vec<Vec<(Site, Reading)>> {
    counts.map(|count| vec![(Site::default(), Reading::exact(count))]).collect()
}

impl fmt::Debug for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Counters")
            .field("events", &self.set.events.iter().map(|event| &event.name).collect::<Vec<_>>())
            .field("backend", &self.context.backend.name())
            .field("scope", &self.set.scope)
            .field("running", &self.is_running())
            .finish()
    }
}
