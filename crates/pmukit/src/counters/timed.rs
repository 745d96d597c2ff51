//! perf's tool events, timed beside whatever a back end counts.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use pmukit_core::sample::{Overflow, Sample, SampleLoss};
use pmukit_core::{
    Admission, Cause, Failure, Part, Privilege, ResolvedEvent, Scope, Session, Tally, ToolEvent,
};

/// A command's user and system time, once whoever waits for it has them.
pub(super) type CommandTimes = Rc<Cell<Option<[Duration; 2]>>>;

/// Adds up the spells for which it is on.
#[derive(Debug, Default)]
pub(crate) struct Stopwatch {
    earlier: Duration,
    on_since: Option<Instant>,
}

impl Stopwatch {
    pub(crate) fn on_since(start: Instant) -> Self {
        Self { earlier: Duration::ZERO, on_since: Some(start) }
    }

    pub(crate) fn switch(&mut self, on: bool) {
        *self = Self { earlier: self.total(), on_since: on.then(Instant::now) };
    }

    pub(crate) fn total(&self) -> Duration {
        self.earlier + self.on_since.map_or(Duration::ZERO, |start| start.elapsed())
    }
}

/// A back end's session, with a part after its own for each tool event, which it has refused.
#[derive(Debug)]
pub(super) struct Timed {
    /// `None` if there are only tool events.
    inner: Option<Box<dyn Session>>,
    admissions: Vec<Admission>,
    parts: Vec<Part>,
    tools: Vec<ToolEvent>,
    stopwatch: Stopwatch,
    times: CommandTimes,
}

impl Timed {
    pub(super) fn new(
        inner: Option<Box<dyn Session>>,
        events: &[ResolvedEvent],
        scope: &Scope,
        times: CommandTimes,
    ) -> Self {
        let counting = Admission::Counting(Privilege::default());
        let (mut admissions, mut parts) = match &inner {
            Some(inner) => (inner.admissions().to_vec(), inner.parts().to_vec()),
            None => (vec![counting.clone(); events.len()], Vec::new()),
        };
        // perf shows a time on the first CPU.
        let cpu = if let Scope::Cpus(cpus) = scope { cpus.iter().next() } else { None };
        let mut tools = Vec::new();
        for (position, (event, admission)) in events.iter().zip(&mut admissions).enumerate() {
            let Some(tool) = event.tool else { continue };
            *admission = if tool == ToolEvent::Duration || matches!(scope, Scope::Command(..)) {
                parts.push(Part::new(position, 0, cpu));
                tools.push(tool);
                counting.clone()
            } else {
                let message = "it is a command's time, and no command is what is counted";
                let failure = Failure::new(Cause::Unsupported, message);
                Admission::Refused(failure.with_remedy("count `task-clock`"))
            };
        }
        Self { inner, admissions, parts, tools, stopwatch: Stopwatch::default(), times }
    }

    fn read_with(
        &mut self,
        tallies: &mut [Tally],
        read: fn(&mut dyn Session, &mut [Tally]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let (theirs, ours) = tallies.split_at_mut(tallies.len().saturating_sub(self.tools.len()));
        let on = self.stopwatch.total();
        for (tally, tool) in ours.iter_mut().zip(&self.tools) {
            let time = match tool {
                ToolEvent::User => self.times.get().map(|[user, _]| user),
                ToolEvent::System => self.times.get().map(|[_, system]| system),
                _ => Some(on),
            };
            let on_ns = on.as_nanos() as u64;
            *tally = time.map_or(Tally::new(0, on_ns, 0), |time| {
                Tally::new(time.as_nanos() as u64, on_ns, on_ns)
            });
        }
        self.inner.as_deref_mut().map_or(Ok(()), |inner| read(inner, theirs))
    }
}

impl Session for Timed {
    fn admissions(&self) -> &[Admission] {
        &self.admissions
    }

    fn parts(&self) -> &[Part] {
        &self.parts
    }

    fn notes(&self) -> &[String] {
        self.inner.as_ref().map_or(&[], |inner| inner.notes())
    }

    fn start(&mut self) -> Result<(), Failure> {
        self.inner.as_mut().map_or(Ok(()), |inner| inner.start())?;
        self.stopwatch.switch(true);
        Ok(())
    }

    fn stop(&mut self) -> Result<(), Failure> {
        self.stopwatch.switch(false);
        self.inner.as_mut().map_or(Ok(()), |inner| inner.stop())
    }

    fn read(&mut self, tallies: &mut [Tally]) -> Result<(), Failure> {
        self.read_with(tallies, |inner, tallies| inner.read(tallies))
    }

    fn read_before(&mut self, tallies: &mut [Tally]) -> Result<(), Failure> {
        self.read_with(tallies, |inner, tallies| inner.read_before(tallies))
    }

    fn explain(&self, event: usize) -> Option<Failure> {
        if self.parts.iter().rev().take(self.tools.len()).any(|part| part.event == event) {
            let message = "it is known only on Linux, once an experiment's command has ended";
            return Some(Failure::new(Cause::Unsupported, message));
        }
        self.inner.as_ref()?.explain(event)
    }

    fn set_overflow(&mut self, event: usize, overflow: Option<Overflow>) -> Result<(), Failure> {
        let inner = self.inner.as_mut();
        let inner = inner.ok_or_else(|| Failure::new(Cause::Invalid, "a time cannot overflow"))?;
        inner.set_overflow(event, overflow)
    }

    fn drain(&mut self, each: &mut dyn FnMut(&Sample<'_>)) -> Result<SampleLoss, Failure> {
        self.inner.as_mut().map_or(Ok(SampleLoss::default()), |inner| inner.drain(each))
    }
}
