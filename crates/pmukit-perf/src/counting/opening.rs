//! Opening every batch at every place, and deciding what each failure means for its event.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashMap;
use std::io;
use std::time::{Duration, Instant};

use pmukit_core::{
    Admission, Cause, Children, CpuSet, Failure, GroupRule, Order, Part, ResolvedEvent, Scope,
    Whole,
};

use super::admission::{Outcome, admit, levels_counted};
use super::batch::{self, Batch, Reach};
use super::cgroups::Cgroups;
use super::core_time::{Clock, CoreTime};
use super::domains::Domains;
use super::group::KernelGroup;
use super::session::PerfSession;
use super::{hotplug, trial};
use crate::diagnosis::{self, Attempt};
use crate::host::{Host, watchdog_is_on};
use crate::member::{Member, Origin};
use crate::place::{self, Place};
use crate::{PerfEvent, Sysfs, attributes, driver};

/// Arm's `config1` bit that asks for user-space reads.
const ARM_USER_ACCESS: u64 = 1 << 1;
/// How often to start again for a thread that may be missed, or a group that cannot be read.
const RETRIES: u32 = 30;

pub(crate) fn open(
    backend: &PerfEvent,
    events: &[ResolvedEvent],
    scope: &Scope,
) -> Result<PerfSession, Failure> {
    let adapted = events.iter().map(|event| driver::adapt(event, scope, &backend.sysfs));
    let events: &[_] = &adapted.map(Cow::into_owned).collect::<Vec<_>>();
    let mut notes = Vec::new();
    let batches = batch::batches(events, &backend.sysfs).into_iter();
    let batches: Vec<_> =
        batches.flat_map(|batch| confirm(backend, batch, events, &mut notes)).collect();
    let needs_pmu = |batch: &Batch<'_>| batch.members.iter().any(|member| member.hardware);
    let driver_fault =
        batches.iter().any(needs_pmu).then(|| trial::driver_fault(backend)).flatten();

    let cgroups = Cgroups::open(events, scope)?;
    let mut places = place::places(scope, &backend.sysfs)?;
    for retries in 0..=RETRIES {
        let out_of_descriptors = || {
            let each = batches.iter().map(|batch| descriptors(batch, &places, &backend.sysfs));
            let cpus = places.iter().filter(|place| place.thread.is_none()).count();
            diagnosis::out_of_descriptors(Some(each.sum::<usize>() + cpus * hotplug::DESCRIPTORS))
        };
        let mut opening = Opening::new(backend, events, scope, notes.clone());
        for batch in &batches {
            if let Some(fault) = &driver_fault {
                let members = batch.members.iter().filter(|member| member.hardware);
                opening
                    .outcomes
                    .extend(members.filter_map(|it| Some((it.origin?, Err(fault.clone())))));
            }
            let places = cgroups.narrow(&places, batch.cgroup);
            opening.open_batch(batch.clone(), &places).map_err(|_| out_of_descriptors())?;
        }
        let patience = Duration::from_millis(10) * retries;
        if let Some(now) = with_new_threads(scope, &backend.sysfs, &places, patience) {
            places = now;
        } else if !opening.was_overtaken() {
            return opening.finish().watched(scope, &places).map_err(|error| {
                if is_out_of_descriptors(&error) {
                    return out_of_descriptors();
                }
                let message = format!("cannot open the events that watch the CPUs: {error}");
                Failure::new(Cause::System, message).with_errno(error.raw_os_error())
            });
        }
    }
    Err(Failure::new(
        Cause::Busy,
        "the target creates children faster than its counters can be opened",
    )
    .with_remedy("count fewer events, or leave children out, as with `-i`"))
}

/// A thread that is born between listing and opening may or may not have inherited the events, so
/// the only safe answer is to start again, unless it ends within `patience`. Gives the new list.
fn with_new_threads(
    scope: &Scope,
    sysfs: &Sysfs,
    opened: &[Place],
    patience: Duration,
) -> Option<Vec<Place>> {
    if !matches!(scope, Scope::Processes(_, Children::Included)) {
        return None;
    }
    let deadline = Instant::now() + patience;
    let mut now = place::places(scope, sysfs).ok()?;
    let mut doubtful = now.clone();
    doubtful.retain(|thread| opened.binary_search(thread).is_err());
    while !doubtful.is_empty() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(2));
        now = place::places(scope, sysfs).ok()?;
        doubtful.retain(|thread| now.binary_search(thread).is_ok());
    }
    (!doubtful.is_empty()).then_some(now)
}

/// Splits a batch that may be split until the kernel runs each piece.
fn confirm<'a>(
    backend: &PerfEvent,
    mut batch: Batch<'a>,
    events: &[ResolvedEvent],
    notes: &mut Vec<String>,
) -> Vec<Batch<'a>> {
    // POWER9 takes an L2 or L3 event only once its companion on PMC4 is in the group.
    if cfg!(target_arch = "powerpc64") && batch.members.iter().any(|member| member.hardware) {
        batch.members.order_by_cached_key(|&member| !trial::opens_alone(backend.open, member));
    }
    if batch.rule == GroupRule::Strict {
        return vec![batch];
    }
    let pieces = trial::split(backend.open, &batch);
    if pieces.len() > 1 {
        let planned = if batch.rule == GroupRule::Planned {
            ", although they fit the CPU's counters"
        } else {
            ""
        };
        let watchdog = if watchdog_is_on() { " (the NMI watchdog holds one)" } else { "" };
        let names = names(&batch.members, events);
        notes.push(format!("the kernel will not run {names} together{planned}{watchdog}, so they take turns in {} groups", pieces.len()));
    }
    pieces
        .into_iter()
        .map(|members| Batch { members, twins: batch.twins.clone(), ..batch })
        .collect()
}

fn names(members: &[Member], events: &[ResolvedEvent]) -> String {
    let named = members.iter().filter_map(|member| Some(&*events[member.origin?.event].name));
    diagnosis::some_names(named)
}

/// Where a batch is opened when the scope is at `places`.
fn places_of(reach: Reach<'_>, places: &[Place], domains: Option<&Domains>) -> Vec<Place> {
    match reach {
        Reach::Everywhere => places.to_vec(),
        Reach::Cores(cpus) => places
            .iter()
            .copied()
            .filter(|place| place.cpu.is_none_or(|cpu| cpus.contains(cpu)))
            .collect(),
        Reach::Package(_, mask) => {
            let chosen: CpuSet = places.iter().filter_map(|place| place.cpu).collect();
            match domains.filter(|_| !chosen.is_empty()) {
                Some(domains) => {
                    domains.one_cpu_each(&chosen).into_iter().map(Place::cpu).collect()
                }
                None => mask.iter().map(Place::cpu).collect(),
            }
        }
    }
}

fn domains_of(reach: Reach<'_>, sysfs: &Sysfs) -> Option<Domains> {
    if let Reach::Package(pmu, mask) = reach { Domains::of(pmu, mask, sysfs) } else { None }
}

fn descriptors(batch: &Batch<'_>, places: &[Place], sysfs: &Sysfs) -> usize {
    let clocks = match batch.reach {
        Reach::Cores(cpus) if places.iter().any(|place| place.cpu.is_none()) => cpus.len(),
        _ => 0,
    };
    places_of(batch.reach, places, domains_of(batch.reach, sysfs).as_ref()).len()
        * (batch.members.len() + clocks)
}

/// No descriptor is left, which spoils the whole set.
struct OutOfDescriptors;

/// An open group, and where its members came from.
struct Opened<'a> {
    group: KernelGroup,
    origins: Vec<Option<Origin>>,
    reach: Reach<'a>,
    whole: Option<Whole>,
}

struct Opening<'a> {
    backend: &'a PerfEvent,
    events: &'a [ResolvedEvent],
    scope: &'a Scope,
    host: OnceCell<Host>,
    opened: Vec<Opened<'a>>,
    clocks: Vec<Clock>,
    clock_positions: HashMap<(Place, Option<&'a CpuSet>), usize>,
    outcomes: HashMap<Origin, Outcome>,
    twins: HashMap<Origin, Origin>,
    /// Sources whose type of core lacks their event, at each place.
    absences: Vec<(Origin, Place, &'a CpuSet)>,
    notes: Vec<String>,
    /// The kernel refused a group for the target that it takes for this thread.
    refused_sound_group: bool,
}

impl<'a> Opening<'a> {
    fn new(
        backend: &'a PerfEvent,
        events: &'a [ResolvedEvent],
        scope: &'a Scope,
        notes: Vec<String>,
    ) -> Self {
        Self {
            backend,
            events,
            scope,
            host: OnceCell::new(),
            opened: Vec::new(),
            clocks: Vec::new(),
            clock_positions: HashMap::new(),
            outcomes: HashMap::new(),
            twins: HashMap::new(),
            absences: Vec::new(),
            notes,
            refused_sound_group: false,
        }
    }

    /// Whether the target may create a child, who inherits, while its events are being opened.
    fn may_fork(&self) -> bool {
        matches!(
            self.scope,
            Scope::Processes(_, Children::Included) | Scope::Threads(_, Children::Included)
        )
    }

    /// Whether it did so in the middle of a group. The kernel then refuses the group's reads or, if
    /// the two tasks have swapped their contexts, its remaining members.
    fn was_overtaken(&mut self) -> bool {
        self.refused_sound_group
            || self.may_fork() && self.opened.iter_mut().any(|opened| opened.group.is_torn())
    }

    fn empty_group(&self, place: Place) -> KernelGroup {
        KernelGroup::new(place, matches!(self.scope, Scope::Command(..)) && place.thread.is_some())
    }

    fn open_batch(
        &mut self,
        mut batch: Batch<'a>,
        places: &[Place],
    ) -> Result<(), OutOfDescriptors> {
        if batch.mixes_top_down_filters() {
            let message =
                "top-down events share one counter, so a group's must count at the same privilege";
            self.refuse(
                &batch,
                Failure::new(Cause::Conflict, message)
                    .with_remedy("put the modifiers on the group"),
            );
            return Ok(());
        }
        self.twins.extend(batch.twins.iter().map(|&(first, twin)| (twin, first)));
        let only_this_thread = *self.scope == Scope::ThisThread(Children::Excluded);
        // A read on the one thread that is counted always shows an eviction.
        let may_be_evicted_unseen = !only_this_thread
            && batch.members.iter().any(|member| member.hardware)
            && batch.members.iter().any(|member| member.attributes.pinned() != 0);
        let user_reads = self.backend.user_reads
            && only_this_thread
            && batch.reach == Reach::Everywhere
            && !batch.top_down
            && batch.members.iter().all(|member| member.hardware);
        let package = matches!(batch.reach, Reach::Package(..));
        for member in &mut batch.members {
            member.attributes.set_inherit((place::inherits(self.scope) && !package).into());
            if user_reads && cfg!(target_arch = "aarch64") {
                member.attributes.config1 |= ARM_USER_ACCESS;
            }
        }
        let first = self.opened.len();
        let domains = domains_of(batch.reach, &self.backend.sysfs);
        let whole = package.then(|| domains.as_ref().map_or(Whole::Device, |it| it.whole));
        for place in places_of(batch.reach, places, domains.as_ref()) {
            self.open_at(&mut batch, place, whole)?;
            let has_absences = self.note_absences(&batch, place);
            if has_absences
                || place.cpu.is_none() && (batch.reach.cores().is_some() || may_be_evicted_unseen)
            {
                self.open_clock(&batch, place)?;
            }
        }
        if user_reads {
            self.opened[first..].iter_mut().for_each(|opened| opened.group.map_pages());
        }
        if package && self.opened.len() > first {
            let names = names(&batch.members, self.events);
            let note = match domains {
                Some(Domains { kind, .. }) => {
                    format!("{names} counts for whole {kind}, whatever runs on them")
                }
                None => {
                    format!("{names} counts all that its PMU sees, whichever CPU or task causes it")
                }
            };
            // Each box of a PMU is a batch.
            if !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
        Ok(())
    }

    fn open_at(
        &mut self,
        batch: &mut Batch<'a>,
        place: Place,
        whole: Option<Whole>,
    ) -> Result<(), OutOfDescriptors> {
        let (open, reach) = (self.backend.open, batch.reach);
        let fresh = |this: &Self| Opened {
            group: this.empty_group(place),
            origins: Vec::new(),
            reach,
            whole,
        };
        let mut current = fresh(self);
        for index in 0..batch.members.len() {
            let member = &mut batch.members[index];
            if member
                .origin
                .is_some_and(|origin| matches!(self.outcomes.get(&origin), Some(Err(_))))
            {
                continue;
            }
            let mut joined = current.group.join(open, member);
            // Only trying it alone tells a bad event from a full group.
            if joined.is_err() && current.group.len() > 0 {
                let mut alone = fresh(self);
                joined = alone.group.join(open, member);
                if joined.is_ok() && batch.rule == GroupRule::Strict {
                    self.refused_sound_group |=
                        self.may_fork() && trial::open_together(open, &batch.members);
                    self.refuse_group(batch);
                    return Ok(());
                } else if joined.is_ok() {
                    self.opened.push(std::mem::replace(&mut current, alone));
                }
            }
            match joined {
                Ok(()) => {
                    current.origins.push(member.origin);
                    self.outcomes
                        .extend(member.origin.map(|origin| (origin, Ok(levels_counted(member)))));
                }
                Err(error) if is_out_of_descriptors(&error) => return Err(OutOfDescriptors),
                // One thread of several has exited, and has nothing left to count.
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => return Ok(()),
                Err(error) => {
                    let host = self.host.get_or_init(|| Host::inspect(&self.backend.sysfs));
                    let failure = diagnosis::diagnose(&error, Attempt::of(member, place), host);
                    self.outcomes.extend(member.origin.map(|origin| (origin, Err(failure))));
                }
            }
        }
        self.opened.extend((current.group.len() > 0).then_some(current));
        Ok(())
    }

    fn note_absences(&mut self, batch: &Batch<'a>, place: Place) -> bool {
        let Some(cores) = batch.reach.cores() else { return false };
        let known = self.absences.len();
        let origins = batch.members.iter().filter_map(|member| member.origin);
        let absent = origins.filter(|origin| {
            matches!(self.outcomes.get(origin), Some(Err(it)) if it.cause() == Cause::NoSuchEvent)
        });
        self.absences.extend(absent.map(|origin| (origin, place, cores)));
        self.absences.len() > known
    }

    fn refuse_group(&mut self, batch: &Batch<'_>) {
        let names = names(&batch.members, self.events);
        let failure = Failure::new(
            Cause::Conflict,
            format!("the kernel cannot put the group {{{names}}} on the PMU at once"),
        )
        .with_remedy("split it, or add `:W` to let it be split");
        self.refuse(batch, failure);
    }

    /// Refuses the members that have no failure of their own.
    fn refuse(&mut self, batch: &Batch<'_>, failure: Failure) {
        for origin in batch.members.iter().filter_map(|member| member.origin) {
            if !matches!(self.outcomes.get(&origin), Some(Err(_))) {
                self.outcomes.insert(origin, Err(failure.clone()));
            }
        }
    }

    fn open_clock(&mut self, batch: &Batch<'a>, place: Place) -> Result<(), OutOfDescriptors> {
        let key = (place, batch.reach.cores());
        if self.clock_positions.contains_key(&key) {
            return Ok(());
        }
        let mut attributes = attributes::dummy();
        attributes.set_inherit(place::inherits(self.scope).into());
        let mut member = Member::exact(attributes);
        let mut per_cpu = Vec::new();
        let on_each = |cpus: &CpuSet| cpus.iter().map(|cpu| place.on(cpu)).collect();
        for place in
            batch.reach.cores().filter(|_| place.cpu.is_none()).map_or_else(|| vec![place], on_each)
        {
            let mut group = self.empty_group(place);
            match group.join(self.backend.open, &mut member) {
                Ok(()) => per_cpu.push(group),
                Err(error) if is_out_of_descriptors(&error) => return Err(OutOfDescriptors),
                // The CPU is offline, or the thread has exited.
                Err(error) if matches!(error.raw_os_error(), Some(libc::ENODEV | libc::ESRCH)) => {}
                // Without the clock, a part of the count would pass for the whole.
                Err(error) => {
                    let message = format!("cannot open the event that times it: {error}");
                    self.refuse(
                        batch,
                        Failure::new(Cause::System, message).with_errno(error.raw_os_error()),
                    );
                    return Ok(());
                }
            }
        }
        self.clock_positions.insert(key, self.clocks.len());
        self.clocks.push(Clock { per_cpu, nanoseconds: 0 });
        Ok(())
    }

    fn finish(mut self) -> PerfSession {
        let admissions = self.events.iter().enumerate().map(|(index, event)| {
            let outcome_of = |source| {
                let origin = Origin { event: index, source };
                self.outcomes.get(self.twins.get(&origin).unwrap_or(&origin))
            };
            admit(event, self.scope, outcome_of, &mut self.notes)
        });
        let admissions: Vec<_> = admissions.collect();
        let mut core_time = CoreTime { clocks: self.clocks, ..CoreTime::default() };
        let (mut parts, mut groups) = (Vec::new(), Vec::new());
        for Opened { mut group, origins, reach, whole } in self.opened {
            let (place, pinned) = (group.place, group.pinned);
            let clock =
                self.clock_positions.get(&(place, reach.cores())).filter(|_| place.cpu.is_none());
            for (slot, origin) in group.parts.iter_mut().zip(origins) {
                let Some(origin) = origin else { continue };
                let twins = self.twins.iter().filter(|&(_, first)| *first == origin);
                let mut origins: Vec<_> = twins.map(|(&twin, _)| twin).chain([origin]).collect();
                origins.retain(|origin| !matches!(admissions[origin.event], Admission::Refused(_)));
                origins.order_by_key(|origin| origin.event);
                for origin in origins {
                    match clock.map(|&clock| (parts.len(), clock)) {
                        Some(timed) if pinned => core_time.stalled.push(timed),
                        Some(timed) if reach.cores().is_some() => {
                            core_time.shares.entry((place, origin.event)).or_default().push(timed);
                        }
                        _ => {}
                    }
                    match *slot {
                        Some(first) => group.twins.push((first, parts.len())),
                        None => *slot = Some(parts.len()),
                    }
                    parts.push(part_at(origin, place).of(whole));
                }
            }
            if group.parts.iter().any(Option::is_some) {
                groups.push(group);
            }
        }
        for (origin, place, cores) in self.absences {
            if let (Admission::Counting(_), Some(&clock)) =
                (&admissions[origin.event], self.clock_positions.get(&(place, Some(cores))))
            {
                core_time.stalled.push((parts.len(), clock));
                parts.push(part_at(origin, place));
            }
        }
        PerfSession::new(
            self.backend.clone(),
            (self.events, self.scope),
            admissions,
            parts,
            groups,
            core_time,
            self.notes,
        )
    }
}

fn part_at(origin: Origin, place: Place) -> Part {
    let mut part = Part::new(origin.event, origin.source, place.cpu);
    part.thread = place.thread.filter(|_| place != Place::THIS_THREAD);
    part
}

fn is_out_of_descriptors(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}
