//! Starting, stopping and reading open groups.

use std::io;
use std::rc::Rc;

use pmukit_core::sample::{Overflow, Sample, SampleLoss};
use pmukit_core::{
    Admission, Cause, Failure, GroupRule, Part, ResolvedEvent, Scope, Session, Tally,
};

use super::core_time::CoreTime;
use super::escapes::Escapes;
use super::group::{KernelGroup, Loss};
use super::hotplug::Hotplug;
use crate::host::watchdog_is_on;
use crate::place::Place;
use crate::sampling::Overflows;
use crate::sys::instructions::ThisCpu;
use crate::sys::{MappedPage, Opener};
use crate::user_read::{Edge, Glimpse};
use crate::{PerfEvent, allowed_cpus, diagnosis};

#[derive(Debug)]
pub(crate) struct PerfSession {
    backend: PerfEvent,
    events: Vec<ResolvedEvent>,
    admissions: Vec<Admission>,
    parts: Vec<Part>,
    groups: Vec<KernelGroup>,
    /// The page of the only event, if it is read in user space.
    only_page: Option<Rc<MappedPage>>,
    core_time: CoreTime,
    escapes: Option<Escapes>,
    hotplug: Option<Hotplug>,
    notes: Vec<String>,
    opener: Opener,
    overflows: Overflows,
}

impl PerfSession {
    pub(super) fn new(
        backend: PerfEvent,
        (events, scope): (&[ResolvedEvent], &Scope),
        admissions: Vec<Admission>,
        parts: Vec<Part>,
        groups: Vec<KernelGroup>,
        core_time: CoreTime,
        notes: Vec<String>,
    ) -> Self {
        let events = events.to_vec();
        let only_page =
            if let ([group], [_]) = (&*groups, &*parts) { group.only_page() } else { None };
        Self {
            backend,
            events,
            admissions,
            parts,
            groups,
            only_page,
            core_time,
            escapes: None,
            hotplug: None,
            notes,
            opener: Opener::current(),
            overflows: Overflows::new(scope),
        }
    }

    /// Watches for work that gets away from the counters.
    pub(super) fn watched(mut self, scope: &Scope, places: &[Place]) -> io::Result<Self> {
        self.hotplug = Hotplug::watch(&self.backend, scope, &self.groups)?;
        if self.groups.iter().any(|group| group.place.thread.is_some()) {
            match allowed_cpus().and_then(|cpus| Escapes::watch(&self.backend, scope, places, &cpus)) {
                Ok(escapes) => self.escapes = escapes,
                Err(error) => self.notes.push(format!(
                    "work in set-user-ID programs or in the background would be missed unseen, since the target cannot be watched: {error}"
                )),
            }
        }
        Ok(self)
    }

    /// A forked child shares the parent's events: it would read and switch the parent's counts.
    #[inline]
    fn check_opener(&self) -> Result<(), Failure> {
        if self.opener.is_current() {
            return Ok(());
        }
        Err(Failure::new(
            Cause::Invalid,
            "these counters belong to the process that forked this one",
        )
        .with_remedy("open new ones after a fork"))
    }

    /// Whether one of the event's parts is on a type of core that lacks it, and so in no group.
    fn lacks_a_share(&self, event: usize) -> bool {
        let is_open = |part| self.groups.iter().any(|group| group.holds(part));
        self.core_time
            .stalled
            .iter()
            .any(|&(part, _)| self.parts[part].event == event && !is_open(part))
    }

    /// Every group, in the order in which they start.
    fn all_groups(&mut self) -> impl DoubleEndedIterator<Item = &mut KernelGroup> {
        let clocks = self.core_time.clocks.iter_mut().flat_map(|clock| &mut clock.per_cpu);
        self.groups.iter_mut().chain(clocks)
    }

    /// One counter read in user space is the case in which every instruction shows in the count,
    /// so it needs no stack frame and no loop.
    #[inline(always)]
    fn read_at(&mut self, tallies: &mut [Tally], edge: Edge) -> Result<(), Failure> {
        if let (Some(page), [tally]) = (&self.only_page, &mut *tallies)
            && let Some(seen) = glimpse(page, edge)
        {
            *tally = seen.tally();
            return Ok(());
        }
        self.read_groups(tallies, edge)
    }

    #[inline(never)]
    fn read_groups(&mut self, tallies: &mut [Tally], edge: Edge) -> Result<(), Failure> {
        self.check_opener()?;
        if tallies.len() != self.parts.len() {
            return Err(Failure::new(
                Cause::Invalid,
                "a read needs exactly one tally for each part",
            ));
        }
        self.read_each(tallies, edge)?;
        if self.core_time.clocks.is_empty() && self.escapes.is_none() && self.hotplug.is_none() {
            return Ok(());
        }
        self.correct(tallies, edge)
    }

    /// The CPU mispredicts each return that follows a system call, so the call is made from the
    /// outermost frame.
    #[inline(always)]
    fn read_each(&mut self, tallies: &mut [Tally], edge: Edge) -> Result<(), Failure> {
        for group in &mut self.groups {
            group.read(tallies, edge).map_err(read_failure)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn correct(&mut self, tallies: &mut [Tally], edge: Edge) -> Result<(), Failure> {
        let needs_clocks = self.core_time.needs_clocks(tallies);
        if needs_clocks {
            self.core_time.read_clocks().map_err(read_failure)?;
        }
        let ended = self.hotplug.as_mut().map(|hotplug| hotplug.end_groups(&mut self.groups));
        if ended.transpose().map_err(read_failure)? == Some(true) || needs_clocks {
            // A part without a group has nothing else to clear it.
            tallies.fill(Tally::default());
            self.read_each(tallies, edge)?;
        }
        self.core_time.correct(tallies);
        let of_tasks = self.escapes.as_mut().map_or(0, Escapes::disturbances);
        let of_cpus = self.hotplug.as_mut().map_or(0, |it| it.disturbances(&self.backend.sysfs));
        for (tally, part) in tallies.iter_mut().zip(&self.parts) {
            let missed = if part.cpu.is_some() { of_cpus } else { of_tasks };
            tally.disturbances = tally.disturbances.saturating_add(missed);
        }
        Ok(())
    }
}

#[inline(always)]
fn glimpse(page: &MappedPage, edge: Edge) -> Option<Glimpse> {
    page.get()?.glimpse(&ThisCpu, edge)?
}

impl Session for PerfSession {
    fn admissions(&self) -> &[Admission] {
        &self.admissions
    }

    fn parts(&self) -> &[Part] {
        &self.parts
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }

    fn start(&mut self) -> Result<(), Failure> {
        self.check_opener()?;
        self.overflows.switch(true).inspect_err(|_| drop(self.stop()))?;
        let started = self.all_groups().try_for_each(|group| {
            match std::mem::take(&mut group.starts_at_exec) {
                true => Ok(()),
                false => group.switch(true),
            }
        });
        started.map_err(|error| {
            let _ = self.stop();
            system_failure("start", &error)
        })
    }

    fn stop(&mut self) -> Result<(), Failure> {
        self.check_opener()?;
        self.escapes.iter_mut().for_each(Escapes::before_stop);
        // One failure must not leave the rest running.
        let stopped =
            self.all_groups().rev().map(|group| group.switch(false)).fold(Ok(()), Result::and);
        stopped.map_err(|error| system_failure("stop", &error)).and(self.overflows.switch(false))
    }

    fn set_overflow(&mut self, event: usize, overflow: Option<Overflow>) -> Result<(), Failure> {
        self.check_opener()?;
        self.overflows.set(&self.backend, (&self.events, &self.admissions), event, overflow)
    }

    fn drain(&mut self, each: &mut dyn FnMut(&Sample<'_>)) -> Result<SampleLoss, Failure> {
        self.check_opener()?;
        self.overflows.drain(each)
    }

    fn read(&mut self, tallies: &mut [Tally]) -> Result<(), Failure> {
        self.read_at(tallies, Edge::After)
    }

    fn read_around(
        &mut self,
        before: &mut [Tally],
        work: &mut dyn FnMut(),
        after: &mut [Tally],
    ) -> Result<(), Failure> {
        if let (Some(page), [first], [last]) = (&self.only_page, &mut *before, &mut *after)
            && let Some(began) = glimpse(page, Edge::Before)
        {
            work();
            let ended = glimpse(page, Edge::After);
            *first = began.tally();
            let Some(ended) = ended else { return self.read_groups(after, Edge::After) };
            *last = ended.tally();
            return Ok(());
        }
        self.read_groups(before, Edge::Before)?;
        work();
        self.read_groups(after, Edge::After)
    }

    fn read_before(&mut self, tallies: &mut [Tally]) -> Result<(), Failure> {
        self.read_at(tallies, Edge::Before)
    }

    fn reads_in_user_space(&self) -> bool {
        !self.groups.is_empty() && self.groups.iter().all(KernelGroup::reads_in_user_space)
    }

    fn explain(&self, event: usize) -> Option<Failure> {
        let holds_it = |group: &&KernelGroup| {
            group.parts.iter().flatten().any(|&part| self.parts[part].event == event)
        };
        let mut groups = self.groups.iter().filter(holds_it);
        if let Some(ended) = groups.clone().find(|group| group.loss == Some(Loss::CpuOffline)) {
            return Some(diagnosis::went_offline(ended.place.cpu?));
        } else if let Some(escape) = self.escapes.as_ref().and_then(Escapes::found) {
            return Some(escape.clone());
        } else if let Some(newcomer) = self.hotplug.as_ref().and_then(Hotplug::newcomer) {
            return Some(newcomer.clone());
        } else if self.lacks_a_share(event) {
            return Some(Failure::new(
                Cause::NoSuchEvent,
                "the type of core on which the work ran lacks this event",
            ));
        } else if groups.any(|group| group.pinned) {
            return Some(diagnosis::evicted());
        }
        let group = self.events.get(event)?.group.filter(|group| group.rule == GroupRule::Strict);
        let members = group.map(|group| {
            let members = self.events.iter().filter(|other| other.group == Some(group));
            diagnosis::some_names(members.map(|member| &*member.name))
        });
        Some(diagnosis::never_scheduled(members.as_deref(), watchdog_is_on()))
    }
}

#[cold]
fn read_failure(error: io::Error) -> Failure {
    system_failure("read", &error)
}

#[cold]
fn system_failure(action: &str, error: &io::Error) -> Failure {
    Failure::new(Cause::System, format!("cannot {action} the counters: {error}"))
        .with_errno(error.raw_os_error())
}
