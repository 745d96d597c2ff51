//! What `pmukit stat` does, for a program: a command counted in repeats, passes or intervals.
//!
//! ```
//! # if pmukit::Counters::this_thread("page-faults").is_err() { eprintln!("skipped: no counters"); return Ok(()); }
//! use pmukit::experiment::Experiment;
//!
//! let results = Experiment::new("page-faults:u,instructions:u")
//!     .command(["sh", "-c", ":"])
//!     .repeat(3)
//!     .passes(true)
//!     .run()?;
//!
//! assert!(results.shortfalls.is_empty());
//! for event in &results.events {
//!     println!("{}: {:?} ({})", event.name, event.total.value, event.total.status);
//! }
//! # Ok::<(), pmukit::Error>(())
//! ```
//!
//! With the feature `serde`, [`Results`] serializes as the JSON of `pmukit stat --json`.
//! An experiment installs no signal handler: stop it with a [`Cancel`].

mod bottleneck;
mod control;
mod descriptors;
#[cfg(feature = "serde")]
pub(crate) mod duel;
mod following;
mod input;
mod measuring;
mod passes;
mod results;
mod split;
mod summing;
mod watch;

use std::ffi::OsString;
use std::fmt;
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use pmukit_core::{Backend, Children, Privilege, ResolvedEvent, Scope};

pub use self::control::Control;
pub use self::results::*;
pub use self::split::Split;
pub use self::watch::Cancel;
#[doc(hidden)]
pub use self::{
    control::Listener,
    descriptors::Headroom,
    watch::{Subject, Watch, is_signal_ignored},
};
use crate::metrics::{Metric, MetricSet};
use crate::{BackendKind, Error, Events, Target};

/// A measurement to be made. It can be run any number of times.
#[derive(Clone)]
#[must_use]
pub struct Experiment {
    events: EventChoice,
    metrics: Vec<Metric>,
    metrics_are_optional: bool,
    command: Vec<OsString>,
    prepare: Option<Rc<Prepare>>,
    target: Option<Target>,
    kind: Option<BackendKind>,
    backend: Option<Rc<dyn Backend>>,
    scope: Option<Scope>,
    children: Children,
    privilege: Option<Privilege>,
    cgroup: Option<String>,
    require_all: bool,
    split: Option<Split>,
    before: Vec<OsString>,
    after: Vec<OsString>,
    delay: Option<Duration>,
    paused: bool,
    control: Option<Control>,
    repeat: u32,
    passes: bool,
    interval: Option<Duration>,
    interval_count: Option<u32>,
    timeout: Option<Duration>,
    cancel: Cancel,
}

type Prepare = dyn Fn(&mut Command);

#[derive(Clone, Debug)]
enum EventChoice {
    List(String),
    Resolved(Vec<ResolvedEvent>),
}

/// What an experiment has to tell while it runs.
#[derive(Debug)]
#[non_exhaustive]
pub enum Progress {
    /// An interval has ended.
    Interval(Interval),
    /// The command has ended, and is about to run again.
    Executed {
        /// Its executions so far.
        done: u64,
        /// The repeats times the passes.
        total: u64,
    },
}

impl Experiment {
    /// Counts `events`, a list in perf's dialect or events that are resolved already. With none, it
    /// only takes the times.
    pub fn new<'a>(events: impl Into<Events<'a>>) -> Self {
        Self {
            events: match events.into() {
                Events::List(list) => EventChoice::List(list.to_owned()),
                Events::Resolved(events) => EventChoice::Resolved(events),
            },
            metrics: Vec::new(),
            metrics_are_optional: false,
            command: Vec::new(),
            prepare: None,
            target: None,
            kind: None,
            backend: None,
            scope: None,
            children: Children::Included,
            privilege: None,
            cgroup: None,
            require_all: false,
            split: None,
            before: Vec::new(),
            after: Vec::new(),
            delay: None,
            paused: false,
            control: None,
            repeat: 1,
            passes: false,
            interval: None,
            interval_count: None,
            timeout: None,
            cancel: Cancel::default(),
        }
    }

    /// Counts the events of `set`, and gives its metrics too.
    pub fn of_metrics(set: &MetricSet) -> Self {
        Self { metrics: set.metrics().to_vec(), ..Self::new(set.events()) }
    }

    /// Leaves metrics that have no value out of the results.
    pub fn optional_metrics(self, metrics_are_optional: bool) -> Self {
        Self { metrics_are_optional, ..self }
    }

    /// The program and its arguments. With a [`scope`](Self::scope), it only sets the duration.
    pub fn command(self, words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self { command: words.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets up each execution of the command: its folder, environment or standard streams.
    pub fn prepare(self, prepare: impl Fn(&mut Command) + 'static) -> Self {
        Self { prepare: Some(Rc::new(prepare)), ..self }
    }

    /// Counts these CPUs or running tasks. Without a command, that lasts until the tasks end, a
    /// limit is reached, or the experiment is cancelled.
    pub fn scope(self, scope: Scope) -> Self {
        Self { scope: Some(scope), ..self }
    }

    /// Whether the command's own threads and processes count. They do unless this says not.
    pub fn children(self, children: Children) -> Self {
        Self { children, ..self }
    }

    /// Takes event names from `target`, such as this machine with a table from a file.
    pub fn target(self, target: Target) -> Self {
        Self { target: Some(target), ..self }
    }

    /// Uses this back end in place of [`BackendKind::detect`]'s.
    pub fn backend(self, kind: BackendKind) -> Self {
        Self { kind: Some(kind), ..self }
    }

    /// Uses a back end that the caller has set up, such as one on a simulated machine.
    pub fn custom_backend(self, backend: impl Backend + 'static) -> Self {
        Self { backend: Some(Rc::new(backend)), ..self }
    }

    /// The levels that count for events that name none.
    pub fn privilege(self, privilege: Privilege) -> Self {
        Self { privilege: Some(privilege), ..self }
    }

    /// Counts only this cgroup's tasks on the scope's CPUs, for events that name no cgroup.
    pub fn cgroup(self, name: &str) -> Self {
        Self { cgroup: Some(name.to_owned()), ..self }
    }

    /// Fails if any event cannot be counted, rather than only if none can.
    pub fn require_all(self, require_all: bool) -> Self {
        Self { require_all, ..self }
    }

    /// Gives the share of each CPU, core, socket or thread of the [`scope`](Self::scope) too.
    pub fn split(self, split: Split) -> Self {
        Self { split: Some(split), ..self }
    }

    /// Runs this program, uncounted, before each execution. Its failure is the experiment's.
    pub fn before_each(self, words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self { before: words.into_iter().map(Into::into).collect(), ..self }
    }

    /// Runs this program, uncounted, after each execution that did not fail. Its failure is a note.
    pub fn after_each(self, words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self { after: words.into_iter().map(Into::into).collect(), ..self }
    }

    /// Leaves out the start of each execution. Intervals and the time limit begin after it.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay: Some(delay).filter(|it| !it.is_zero()), ..self }
    }

    /// Lets `control` switch the counters. If `paused`, each execution starts with them off.
    pub fn controlled_by(self, control: Control, paused: bool) -> Self {
        Self { control: Some(control), paused, ..self }
    }

    /// Counts every event this many times. Standard input is rewound for each, if it is a file.
    pub fn repeat(self, repeat: u32) -> Self {
        Self { repeat, ..self }
    }

    /// Runs the command once for each set of events that fits, so that no count is an estimate.
    pub fn passes(self, passes: bool) -> Self {
        Self { passes, ..self }
    }

    /// Gives the counts of each interval too, and stops after `count` of them.
    pub fn intervals(self, length: Duration, count: Option<u32>) -> Self {
        Self { interval: Some(length), interval_count: count, ..self }
    }

    /// Stops counting after this long, and asks the command to terminate.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Stops early when `cancel` is used.
    pub fn cancelled_by(self, cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..self }
    }

    /// Makes the measurement. A command that fails or is cut short still has results, which say so.
    pub fn run(&self) -> Result<Results, Error> {
        let mut intervals = Vec::new();
        let results = self.run_with(|progress| {
            if let Progress::Interval(interval) = progress {
                intervals.push(interval);
            }
        })?;
        Ok(Results { intervals, ..results })
    }

    /// [`run`](Self::run), but each interval goes to `observe` and is not kept.
    pub fn run_with(&self, mut observe: impl FnMut(Progress)) -> Result<Results, Error> {
        measuring::Job::new(self)?.measure(&mut observe)
    }
}

impl fmt::Debug for Experiment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Experiment")
            .field("events", &self.events)
            .field("command", &self.command)
            .field("scope", &self.scope)
            .finish_non_exhaustive()
    }
}
