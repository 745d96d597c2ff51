//! Opens sampling events on every thread and CPU of a scope, and gives each CPU one ring.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::num::NonZeroU16;

use perf_event_open_sys::bindings as abi;
use pmukit_core::{Cause, CpuNumber, Failure, ResolvedEvent, Scope};
use rustix::param::page_size;
use rustix::process::{Resource, getrlimit};

use super::sampler::{Descriptor, Sampler, system_failure};
use super::sys::{self, MappedRing};
use super::{CallGraph, HOST, Layout, Rate, record};
use crate::PerfEvent;
use crate::attributes::{self, Attributes, READ_TIMES};
use crate::diagnosis::{self, Attempt};
use crate::host::Host;
use crate::member::Member;
use crate::place::{self, Place};

/// The kernel silently lengthens a timer's period to this.
pub(super) const SHORTEST_TIMER_NS: u64 = 10_000;
/// What the kernel lets any user lock for each CPU.
pub(super) const USUAL_RING_BYTES: usize = 512 << 10;
/// The kernel takes seconds to clear a gigabyte.
const LARGEST_RING_BYTES: usize = 64 << 20;
/// The most that rings take together, unasked.
const ALL_ROOMY_RINGS_BYTES: usize = 64 << 20;
/// With its header, a record must fit a size of 16 bits.
const LARGEST_STACK_COPY: u32 = 65_528;
const READ_LOST: u64 = abi::PERF_FORMAT_LOST as u64;

#[derive(Clone, Copy)]
pub(super) enum RingSize {
    Each(usize),
    /// As much of this as is to be had. Only less than the usual size is worth a word.
    UpTo(usize),
}

/// What to open.
pub(super) struct Order<'a> {
    pub(super) backend: &'a PerfEvent,
    pub(super) scope: &'a Scope,
    /// Each with its position in the caller's list.
    pub(super) events: Vec<(usize, &'a ResolvedEvent, Rate)>,
    pub(super) call_graph: Option<CallGraph>,
    /// Whether to report mappings, forks and exits too.
    pub(super) tracked: bool,
    pub(super) starts_at_exec: bool,
    /// Whether only the trackers start at the exec.
    pub(super) paused: bool,
    pub(super) ring: RingSize,
}

struct Opening<'a> {
    order: &'a Order<'a>,
    places: Vec<Place>,
    read_format: u64,
    sampler: Sampler,
    /// The descriptors that share each ring.
    by_cpu: BTreeMap<Option<CpuNumber>, Vec<usize>>,
    notes: Vec<String>,
}

/// The events, disabled, and what the user should know about them.
pub(super) fn open(order: &Order<'_>) -> Result<(Sampler, Vec<String>), Failure> {
    if order.events.iter().any(|(_, event, _)| event.cgroup.is_some()) {
        return Err(Failure::new(Cause::Unsupported, "a cgroup can be counted, but not sampled"));
    }
    let list = || place::places(order.scope, &order.backend.sysfs);
    let mut attempts_left = 3;
    loop {
        let listed = list()?;
        let mut opening = Opening::new(order, &listed);
        opening.open_events()?;
        // A thread born meanwhile may or may not have inherited the events.
        if list().is_ok_and(|now| now.iter().any(|it| listed.binary_search(it).is_err())) {
            if attempts_left > 0 {
                attempts_left -= 1;
                continue;
            }
            opening.notes.push("threads kept starting, and some of those may be missed".into());
        }
        opening.map_rings()?;
        return Ok((opening.sampler, opening.notes));
    }
}

pub(super) fn is_timer(event: &ResolvedEvent) -> bool {
    let mut encodings = event.sources.iter().filter_map(|source| source.perf);
    encodings.any(|encoding| attributes::is_clock(&attributes::plain(encoding)))
}

impl<'a> Opening<'a> {
    /// An event that children inherit can have a ring only if it is tied to one CPU.
    fn new(order: &'a Order<'a>, listed: &[Place]) -> Self {
        let is_one_thread = listed.len() == 1 && !place::inherits(order.scope);
        let cpus = order.backend.sysfs.online_cpus().unwrap_or_else(|| {
            let count = std::thread::available_parallelism().map_or(1, |count| count.get() as u32);
            (0..count).map(CpuNumber).collect()
        });
        let spread = |&place: &Place| match place.cpu {
            None if !is_one_thread => cpus.iter().map(|cpu| place.on(cpu)).collect(),
            _ => vec![place],
        };
        let places = listed.iter().flat_map(spread).collect();
        Self {
            order,
            places,
            read_format: read_format(order.backend),
            sampler: Sampler::default(),
            by_cpu: BTreeMap::new(),
            notes: Vec::new(),
        }
    }

    fn open_events(&mut self) -> Result<(), Failure> {
        if self.order.tracked {
            let mut tracker = self.for_ring(attributes::dummy());
            tracker.set_mmap(1);
            tracker.set_mmap2(1);
            tracker.set_comm(1);
            tracker.set_comm_exec(1);
            tracker.set_task(1);
            let mut tracker = Member::exact(tracker);
            for place in self.places.clone() {
                self.open_at(&mut tracker, place, None)
                    .map_err(|error| self.diagnose(&error, Attempt::of(&tracker, place)))?;
            }
        }
        for &(position, event, rate) in &self.order.events {
            self.open_event(position, event, rate).map_err(|failure| {
                failure.in_context(format_args!("cannot sample {}", event.name))
            })?;
        }
        Ok(())
    }

    fn open_event(
        &mut self,
        position: usize,
        event: &ResolvedEvent,
        rate: Rate,
    ) -> Result<(), Failure> {
        let event = &*crate::driver::adapt(event, self.order.scope, &self.order.backend.sysfs);
        check(event, rate)?;
        if !is_timer(event) {
            self.notes.extend(attributes::idle_note(event, self.order.scope));
        }
        // A timer that keeps its frequency can stretch a period over samples that were lost.
        let rate = match rate {
            Rate::Frequency(hertz) if is_timer(event) => {
                let period = (1_000_000_000 / hertz).max(SHORTEST_TIMER_NS);
                period.try_into().map_or(rate, Rate::Period)
            }
            _ => rate,
        };
        let layout = Layout {
            event: position,
            period: if let Rate::Period(period) = rate { Some(period.get()) } else { None },
            call_chain: self.order.call_graph.is_some(),
            user_stack: HOST
                .filter(|_| matches!(self.order.call_graph, Some(CallGraph::Unwound { .. }))),
        };
        let known = self.sampler.descriptors.len();
        let mut lacking =
            Failure::new(Cause::NoSuchEvent, "perf_event has no such event on these CPUs");
        for source in &event.sources {
            let Some(encoding) = source.perf else { continue };
            let mut member = Member::new(event, source, encoding);
            member.attributes = self.sampling(member.attributes, rate);
            let covers = |cpu| source.cpus.as_ref().is_none_or(|cpus| cpus.contains(cpu));
            for place in self.places.clone().into_iter().filter(|it| it.cpu.is_none_or(covers)) {
                let opened = self.open_at(&mut member, place, Some((event, layout)));
                let Err(error) = opened else {
                    lacking = Failure::new(Cause::TargetGone, "the thread or process has exited");
                    continue;
                };
                lacking = self.diagnose(&error, Attempt::of(&member, place));
                if lacking.cause() != Cause::NoSuchEvent {
                    return Err(lacking);
                }
                self.notes.push(format!(
                    "{} cannot sample {}, so its CPUs are left out",
                    source.pmu, event.name
                ));
                break;
            }
        }
        if self.sampler.descriptors.len() == known { Err(lacking) } else { Ok(()) }
    }

    fn for_ring(&self, mut attributes: Attributes) -> Attributes {
        attributes.sample_type = (abi::PERF_SAMPLE_IDENTIFIER
            | abi::PERF_SAMPLE_IP
            | abi::PERF_SAMPLE_TID
            | abi::PERF_SAMPLE_TIME) as u64;
        attributes.read_format = self.read_format;
        attributes.clockid = libc::CLOCK_MONOTONIC;
        attributes.set_use_clockid(1);
        attributes.set_sample_id_all(1);
        attributes.set_inherit(place::inherits(self.order.scope).into());
        attributes.set_enable_on_exec(self.order.starts_at_exec.into());
        attributes
    }

    fn sampling(&self, attributes: Attributes, rate: Rate) -> Attributes {
        let mut attributes = self.for_ring(attributes);
        match rate {
            // Asked for its period as well, a software event would sample every occurrence.
            Rate::Period(period) => attributes.sample_period = period.get(),
            Rate::Frequency(frequency) => {
                attributes.set_freq(1);
                attributes.sample_freq = frequency.get();
                attributes.sample_type |= abi::PERF_SAMPLE_PERIOD as u64;
            }
        }
        if self.order.paused {
            attributes.set_enable_on_exec(0);
        }
        let Some(call_graph) = self.order.call_graph else { return attributes };
        attributes.sample_type |= abi::PERF_SAMPLE_CALLCHAIN as u64;
        match call_graph {
            CallGraph::FramePointers { depth } => {
                attributes.sample_max_stack = depth.map_or(0, NonZeroU16::get);
            }
            CallGraph::Unwound { bytes } => {
                attributes.sample_type |=
                    (abi::PERF_SAMPLE_REGS_USER | abi::PERF_SAMPLE_STACK_USER) as u64;
                attributes.sample_regs_user = HOST.map_or(0, record::register_mask);
                let bytes = u32::from(bytes.map_or(0, NonZeroU16::get));
                attributes.sample_stack_user = bytes.next_multiple_of(8).min(LARGEST_STACK_COPY);
            }
        }
        attributes
    }

    fn open_at(
        &mut self,
        member: &mut Member,
        place: Place,
        sampled: Option<(&ResolvedEvent, Layout)>,
    ) -> io::Result<()> {
        let (event, layout) = sampled.unzip();
        let open = |wanted: &Attributes| {
            let mut attributes = *wanted;
            // Newer kernels ask the same permission for the kernel's callers as for its events.
            attributes.set_exclude_callchain_kernel(attributes.exclude_kernel());
            (self.order.backend.open)(&attributes, place, None)
        };
        let file = match member.open(open) {
            // One thread of several has exited, and has nothing left to sample.
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => return Ok(()),
            opened => opened?,
        };
        if let Some(event) =
            event.filter(|it| it.privilege.is_none() && member.attributes.exclude_kernel() != 0)
        {
            let note = format!(
                "{} is sampled in user code only: this user may not sample the kernel",
                event.name
            );
            self.notes.extend((!self.notes.contains(&note)).then_some(note));
        }
        if let Some(layout) = layout {
            self.sampler.layouts.insert(sys::identifier(&file)?, layout);
            if member.attributes.exclude_kernel() | member.attributes.exclude_user() != 0 {
                self.sampler.filtered.insert(layout.event);
            }
        }
        self.by_cpu.entry(place.cpu).or_default().push(self.sampler.descriptors.len());
        self.sampler.descriptors.push(Descriptor { file, place, event: layout.map(|it| it.event) });
        Ok(())
    }

    fn diagnose(&self, error: &io::Error, attempt: Attempt<'_>) -> Failure {
        match error.raw_os_error() {
            Some(libc::EMFILE | libc::ENFILE) => {
                let each = self.order.events.len() + usize::from(self.order.tracked);
                diagnosis::out_of_descriptors(Some(self.places.len() * each))
            }
            Some(libc::EOVERFLOW) => Failure::new(
                Cause::Invalid,
                "the depth of stacks is more than kernel.perf_event_max_stack allows",
            ),
            Some(libc::EOPNOTSUPP) if attempt.attributes.precise_ip() == 0 => {
                Failure::new(Cause::NoSuchEvent, "its PMU cannot interrupt on overflow")
                    .with_remedy("sample on the timer, cpu-clock")
                    .with_errno(libc::EOPNOTSUPP)
            }
            _ => diagnosis::diagnose(error, attempt, &Host::inspect(&self.order.backend.sysfs)),
        }
    }

    /// All rings shrink together, so that the first CPUs cannot starve the last.
    fn map_rings(&mut self) -> Result<(), Failure> {
        let file = |index: usize| -> &File { &self.sampler.descriptors[index].file };
        let (asked, wanted) = match self.order.ring {
            RingSize::Each(bytes) => (bytes, bytes.min(LARGEST_RING_BYTES)),
            RingSize::UpTo(bytes) => {
                let share = ALL_ROOMY_RINGS_BYTES / self.by_cpu.len().max(1).next_power_of_two();
                (USUAL_RING_BYTES, bytes.min(share).max(USUAL_RING_BYTES))
            }
        };
        let wanted_pages = wanted.div_ceil(page_size()).next_power_of_two();
        let mut pages = wanted_pages;
        let rings = loop {
            match self.by_cpu.values().map(|it| MappedRing::new(file(it[0]), pages)).collect() {
                Ok(rings) => break rings,
                Err(error) if !matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOMEM)) => {
                    return Err(system_failure("map a buffer for", &error));
                }
                Err(error) if pages == 1 => {
                    return Err(out_of_locked_memory(self.by_cpu.len(), &error));
                }
                Err(_) => pages /= 2,
            }
        };
        let got = pages * page_size();
        if got < asked {
            let why = if pages < wanted_pages {
                "for lack of locked memory (kernel.perf_event_mlock_kb, then `ulimit -l`)"
            } else {
                "since that is the most that pmukit takes"
            };
            let (got, asked) = (got / 1024, asked / 1024);
            self.notes.push(format!("each buffer has {got} KiB, not {asked}, {why}"));
        }
        for sharers in self.by_cpu.values() {
            (sharers[1..].iter().try_for_each(|&it| sys::redirect(file(it), file(sharers[0]))))
                .map_err(|error| system_failure("share a buffer for", &error))?;
        }
        (self.sampler.rings, self.sampler.ring_bytes) = (rings, got);
        Ok(())
    }
}

/// What a read is to give: the times and, from Linux 6.0, the number of lost records.
fn read_format(backend: &PerfEvent) -> u64 {
    let mut probe = attributes::dummy();
    probe.read_format = READ_TIMES | READ_LOST;
    (backend.open)(&probe, Place::THIS_THREAD, None).map_or(READ_TIMES, |_| probe.read_format)
}

fn check(event: &ResolvedEvent, rate: Rate) -> Result<(), Failure> {
    let invalid = |message: String| Err(Failure::new(Cause::Invalid, message));
    match rate {
        _ if event.unavailable.is_some() => event.unavailable.clone().map_or(Ok(()), Err),
        Rate::Period(period) if period.get() >= 1 << 63 => {
            invalid("a period must be below 2^63".into())
        }
        Rate::Period(period) if is_timer(event) && period.get() < SHORTEST_TIMER_NS => invalid(
            format!("the timer's period is in nanoseconds, and at least {SHORTEST_TIMER_NS}"),
        ),
        _ => Ok(()),
    }
}

fn out_of_locked_memory(rings: usize, error: &io::Error) -> Failure {
    let needed = rings * 2 * page_size() / 1024;
    let limit = getrlimit(Resource::Memlock).current.unwrap_or(u64::MAX) / 1024;
    let message = format!(
        "the smallest sample buffers need {needed} KiB of locked memory, and this user has used up \
         kernel.perf_event_mlock_kb and RLIMIT_MEMLOCK ({limit} KiB)"
    );
    Failure::new(Cause::MemoryLimit, message)
        .with_remedy("end another recording, or raise `ulimit -l`")
        .with_errno(error.raw_os_error())
}
