//! Opening every batch at every place, and deciding what each failure means for its event.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::io;

use pmukit_core::{
    Admission, Cause, Children, CpuSet, Failure, GroupRule, Part, PerfType, Privilege,
    ResolvedEvent, Scope, Source, Virtualization,
};

use super::batch::{self, Batch, Reach};
use super::core_time::{Clock, CoreTime};
use super::domains::Domains;
use super::group::KernelGroup;
use super::session::PerfSession;
use super::trial;
use crate::diagnosis::{self, Attempt};
use crate::host::{Host, watchdog_is_on};
use crate::member::{Member, Origin};
use crate::place::{self, Place};
use crate::{PerfEvent, Sysfs, attributes};

/// Arm's `config1` bit that asks for user-space reads.
const ARM_USER_ACCESS: u64 = 1 << 1;
/// How often to start again for a thread that may be missed, and for a group that cannot be read.
const RETRIES_FOR_THREADS: u32 = 3;
const RETRIES_FOR_GROUPS: u32 = 30;

pub(crate) fn open(
    backend: &PerfEvent,
    events: &[ResolvedEvent],
    scope: &Scope,
) -> Result<PerfSession, Failure> {
    let mut batches = batch::batches(events, &backend.sysfs);
    let mut notes: Vec<_> =
        events.iter().filter_map(|event| attributes::idle_note(event, scope)).collect();
    batches =
        batches.into_iter().flat_map(|batch| confirm(backend, batch, events, &mut notes)).collect();

    // A thread that is born between listing and opening may or may not have inherited the events,
    // so the only safe answer is to start again.
    let mut places = place::places(scope, &backend.sysfs)?;
    for retries in 0..=RETRIES_FOR_GROUPS {
        let mut opening = Opening::new(backend, events, scope, notes.clone());
        for batch in &batches {
            opening.open_batch(batch.clone(), &places).map_err(|_| {
                let each = batches.iter().map(|batch| descriptors(batch, &places, &backend.sysfs));
                diagnosis::out_of_descriptors(Some(each.sum()))
            })?;
        }
        if matches!(scope, Scope::Processes(..))
            && let Ok(now) = place::places(scope, &backend.sysfs)
            && now.iter().any(|thread| places.binary_search(thread).is_err())
        {
            places = now;
            if retries < RETRIES_FOR_THREADS {
                continue;
            }
            opening.notes.push("threads kept starting while the counters were opened, and some of those may be missed".into());
        }
        if !opening.was_overtaken() {
            return Ok(opening.finish().watched(scope, &places));
        }
    }
    Err(Failure::new(Cause::Busy, "the target creates children faster than a group can be opened")
        .with_remedy("count fewer events, or leave children out, as with `-i`"))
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
        batch.members.sort_by_cached_key(|&member| !trial::opens_alone(backend.open, member));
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
    if let Reach::Package(_, mask) = reach { Domains::of(mask, sysfs) } else { None }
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
}

struct Opening<'a> {
    backend: &'a PerfEvent,
    events: &'a [ResolvedEvent],
    scope: &'a Scope,
    host: OnceCell<Host>,
    opened: Vec<Opened<'a>>,
    clocks: Vec<Clock>,
    clock_positions: HashMap<(Place, Option<&'a CpuSet>), usize>,
    outcomes: HashMap<Origin, Result<Privilege, Failure>>,
    twins: HashMap<Origin, Origin>,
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
        for place in places_of(batch.reach, places, domains.as_ref()) {
            self.open_at(&mut batch, place)?;
            if place.cpu.is_none() && (batch.reach.cores().is_some() || may_be_evicted_unseen) {
                self.open_clock(&batch, place)?;
            }
        }
        if user_reads {
            self.opened[first..].iter_mut().for_each(|opened| opened.group.map_pages());
        }
        if package && self.opened.len() > first {
            let names = names(&batch.members, self.events);
            self.notes.push(match domains {
                Some(Domains { kind, .. }) => {
                    format!("{names} counts for whole {kind}, whatever runs on them")
                }
                None => {
                    format!("{names} counts all that its PMU sees, whichever CPU or task causes it")
                }
            });
        }
        Ok(())
    }

    fn open_at(&mut self, batch: &mut Batch<'a>, place: Place) -> Result<(), OutOfDescriptors> {
        let (open, reach) = (self.backend.open, batch.reach);
        let fresh =
            |this: &Self| Opened { group: this.empty_group(place), origins: Vec::new(), reach };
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
        for place in batch.reach.cores().map_or_else(|| vec![place], on_each) {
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

    /// An event counts if every source that could count it does.
    fn admit(&mut self, index: usize) -> Admission {
        let event = &self.events[index];
        if let Some(failure) = &event.unavailable {
            return Admission::Refused(failure.clone());
        }
        if event.virtualization == Virtualization::GuestOnly
            && event.sources.iter().any(is_kernels_own)
        {
            let failure = Failure::new(
                Cause::Unsupported,
                "the kernel would ignore `G` on its own event, and count the host",
            );
            return Admission::Refused(failure.with_remedy("leave `G` out"));
        }
        let (mut counting, mut lacking) = (None, None);
        for (position, source) in event.sources.iter().enumerate() {
            let origin = Origin { event: index, source: position };
            match self.outcomes.get(self.twins.get(&origin).unwrap_or(&origin)) {
                Some(Ok(privilege)) => counting = Some(*privilege),
                Some(Err(failure)) if failure.cause() == Cause::NoSuchEvent => {
                    lacking = Some((source, failure))
                }
                Some(Err(failure)) => return Admission::Refused(failure.clone()),
                None => {}
            }
        }
        let name = &event.name;
        match (counting, lacking) {
            (Some(privilege), lacking) => {
                self.notes.extend(lacking.map(|(source, _)| {
                    format!("{} has no {name}, so the count leaves those cores out", source.pmu)
                }));
                if event.privilege.is_some_and(|asked| !asked.contains(privilege)) {
                    self.notes.push(format!("{name} counts user and kernel time alike: the kernel's clocks ignore privilege"));
                }
                let mut encodings = event.sources.iter().filter_map(|source| source.perf);
                if !privilege.contains(Privilege::KERNEL)
                    && encodings
                        .any(|encoding| attributes::needs_kernel(&attributes::plain(encoding)))
                {
                    self.notes.push(format!(
                        "{name} happens in the kernel, so counting user code alone will miss it"
                    ));
                }
                Admission::Counting(privilege)
            }
            (None, Some((_, failure))) => Admission::Refused(failure.clone()),
            (None, None) if event.sources.iter().all(|source| source.perf.is_none()) => {
                Admission::Refused(Failure::new(
                    Cause::NoSuchEvent,
                    "perf_event has no such event on this machine",
                ))
            }
            (None, None) if matches!(self.scope, Scope::Cpus(_)) => {
                Admission::Refused(Failure::new(
                    Cause::NoSuchEvent,
                    "the event belongs to a type of core that none of these CPUs has",
                ))
            }
            (None, None) => Admission::Refused(Failure::new(
                Cause::TargetGone,
                "the thread or process has exited",
            )),
        }
    }

    fn finish(mut self) -> PerfSession {
        let admissions: Vec<_> = (0..self.events.len()).map(|index| self.admit(index)).collect();
        let mut core_time = CoreTime { clocks: self.clocks, ..CoreTime::default() };
        let (mut parts, mut groups) = (Vec::new(), Vec::new());
        for Opened { mut group, origins, reach } in self.opened {
            let (place, pinned) = (group.place, group.pinned);
            let clock = self.clock_positions.get(&(place, reach.cores()));
            for (slot, origin) in group.parts.iter_mut().zip(origins) {
                let Some(origin) = origin else { continue };
                let twins = self.twins.iter().filter(|&(_, first)| *first == origin);
                let mut origins: Vec<_> = twins.map(|(&twin, _)| twin).chain([origin]).collect();
                origins.retain(|origin| !matches!(admissions[origin.event], Admission::Refused(_)));
                origins.sort_by_key(|origin| origin.event);
                for origin in origins {
                    match clock.map(|&clock| (parts.len(), clock)) {
                        Some(timed) if pinned => core_time.pinned.push(timed),
                        Some(timed) if reach.cores().is_some() => {
                            core_time.shares.entry((place, origin.event)).or_default().push(timed);
                        }
                        _ => {}
                    }
                    match *slot {
                        Some(first) => group.twins.push((first, parts.len())),
                        None => *slot = Some(parts.len()),
                    }
                    parts.push(Part::new(origin.event, origin.source, place.cpu));
                }
            }
            if group.parts.iter().any(Option::is_some) {
                groups.push(group);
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

fn is_kernels_own(source: &Source) -> bool {
    source.perf.is_some_and(|it| [PerfType::SOFTWARE, PerfType::TRACEPOINT].contains(&it.kind))
}

fn levels_counted(member: &Member) -> Privilege {
    let attributes = &member.attributes;
    let excluded = [
        (attributes.exclude_user(), Privilege::USER),
        (attributes.exclude_kernel(), Privilege::KERNEL),
        (attributes.exclude_hv(), Privilege::HYPERVISOR),
    ];
    let counted: Privilege =
        excluded.into_iter().filter(|(bit, _)| *bit == 0).map(|(_, level)| level).collect();
    if counted == Privilege::all() || attributes::is_clock(attributes) {
        Privilege::default()
    } else {
        counted
    }
}

fn is_out_of_descriptors(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}
