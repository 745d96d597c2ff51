//! Samples and address-space changes from every CPU, merged in order of time.

use std::num::{NonZeroU16, NonZeroU64};
use std::time::{Duration, SystemTime};

use pmukit_core::sample::SampleLoss;
use pmukit_core::{Cause, Failure, PerfType, ResolvedEvent, Scope};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::time::{ClockId, clock_gettime};

use super::opening::{self, Order, RingSize, SHORTEST_TIMER_NS, USUAL_RING_BYTES};
use super::record::time_of;
use super::sampler::{LONGEST_RECORD, Sampler, system_failure};
use super::{CallGraph, HOST, Rate, Record, RecordOptions, running};
use crate::PerfEvent;
use crate::sysfs::read_line;

/// A CPU stamps a record before it publishes it. Newer records than this wait for the next drain,
/// in case another CPU is about to publish an older one.
const SETTLING_NS: u64 = 20_000_000;
/// It keeps out of step with timers at round rates.
const USUAL_FREQUENCY: NonZeroU64 = NonZeroU64::new(1_999).unwrap();

/// Samples a command, processes, threads or CPUs, and reports what they map, fork and exec.
#[derive(Debug)]
pub struct Recorder {
    sampler: Sampler,
    scope: Scope,
    rates: Vec<Rate>,
    notes: Vec<String>,
    /// The trackers whose threads, or children of those, still run.
    live: Vec<usize>,
    started: bool,
    stopped: bool,
    options: RecordOptions,
    /// What ran before the start has yet to be reported.
    undescribed: bool,
    room: Vec<u8>,
    /// Records that have left their rings, each with its time.
    settling: Vec<(u64, Vec<u8>)>,
}

impl Recorder {
    /// Opens `events`, stopped. Unlike counting, one event that is refused refuses them all.
    pub fn open(
        events: &[ResolvedEvent],
        scope: &Scope,
        options: &RecordOptions,
    ) -> Result<Self, Failure> {
        if events.is_empty() {
            return Err(Failure::new(Cause::Invalid, "there is no event to sample"));
        }
        let mut notes = Vec::new();
        let rates: Vec<_> =
            events.iter().map(|event| rate_of(event, options.rate, &mut notes)).collect();
        if events.iter().any(|event| event.options.sample_read) {
            notes.push("`:S` has no effect: every event is sampled on its own".into());
        }
        let mut options = *options;
        let (sampler, opening_notes) = open_with_room(events, &rates, scope, &mut options)?;
        options.buffer_bytes = Some(sampler.ring_bytes);
        notes.extend(opening_notes);
        notes.dedup();
        Ok(Self {
            live: (0..sampler.descriptors.len())
                .filter(|&it| sampler.descriptors[it].is_tracker())
                .collect(),
            sampler,
            scope: scope.clone(),
            rates,
            notes,
            started: false,
            stopped: false,
            options,
            undescribed: false,
            room: vec![0; LONGEST_RECORD],
            settling: Vec::new(),
        })
    }

    /// Each event's rate, which is lower than was asked where the kernel has a limit.
    pub fn rates(&self) -> &[Rate] {
        &self.rates
    }

    /// The options in force, with the sizes that were chosen.
    pub fn options(&self) -> RecordOptions {
        self.options
    }

    /// What the user should know about how the events are sampled.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Starts or resumes. A command is sampled from its `exec`: let it go after this.
    pub fn start(&mut self) -> Result<(), Failure> {
        self.stopped = false;
        if !std::mem::replace(&mut self.started, true) && matches!(self.scope, Scope::Command(..)) {
            return Ok(());
        }
        self.undescribed = true;
        self.sampler.switch_those(true, |it| it.is_tracker() || !self.options.paused)
    }

    /// Leaves off taking samples or takes them again, while it follows mappings all along.
    pub fn set_paused(&mut self, paused: bool) -> Result<(), Failure> {
        self.options.paused = paused;
        let is_on = self.started && !self.stopped && !paused;
        self.sampler.switch_those(is_on, |it| !it.is_tracker())
    }

    /// Stops. The next drain holds nothing back.
    pub fn stop(&mut self) -> Result<(), Failure> {
        self.stopped = true;
        self.sampler.switch(false)
    }

    /// Sleeps until a buffer is half full, a signal arrives or `timeout` has passed. Returns false
    /// once every sampled thread has ended.
    pub fn wait(&mut self, timeout: Duration) -> Result<bool, Failure> {
        let file = |&tracker: &usize| &self.sampler.descriptors[tracker].file;
        let mut polled: Vec<_> =
            self.live.iter().map(|it| PollFd::new(file(it), PollFlags::IN)).collect();
        if !polled.is_empty() {
            match poll(&mut polled, Timespec::try_from(timeout).ok().as_ref()) {
                Ok(_) | Err(rustix::io::Errno::INTR) => {}
                Err(error) => return Err(system_failure("wait for", &error.into())),
            }
        }
        let mut ended = polled.iter().map(|it| it.revents().contains(PollFlags::HUP));
        self.live.retain(|_| ended.next() != Some(true));
        Ok(!self.live.is_empty())
    }

    /// Hands over what has happened since the last call, oldest first. After a start, that begins
    /// with the threads and mappings that were there already.
    pub fn drain(&mut self, mut each: impl FnMut(Record<'_>)) {
        let now = monotonic_ns();
        if std::mem::take(&mut self.undescribed) {
            running::describe(&self.scope, now, &mut each);
        }
        self.sampler.drain(&mut self.room, |bytes| {
            self.settling.push((time_of(bytes).unwrap_or(0), bytes.to_vec()));
        });
        self.settling.sort_by_key(|&(time, _)| time);
        // In a time namespace our clock is not the records', so the newest of them counts too.
        let newest = self.settling.last().map_or(0, |&(time, _)| time);
        let horizon =
            if self.stopped { u64::MAX } else { now.max(newest).saturating_sub(SETTLING_NS) };
        let settled = self.settling.partition_point(|&(time, _)| time <= horizon);
        let mut callers = Vec::new();
        for (_, bytes) in self.settling.drain(..settled) {
            self.sampler.decode(&bytes, &mut callers).map(&mut each);
        }
    }

    /// The samples that were lost since the open.
    pub fn loss(&self) -> SampleLoss {
        self.sampler.loss()
    }

    /// The share of the time, from 0 to 1, for which the event at this position had a counter.
    /// `None` if the kernel does not say, as of a pinned event that has lost its counter.
    pub fn coverage(&self, event: usize) -> Option<f64> {
        self.sampler.coverage(event).filter(|_| event < self.rates.len())
    }

    /// How often the event at this position has happened, sampled or not. A timer's count is in
    /// nanoseconds, and holds the kernel's time even if only user code is sampled.
    pub fn count(&self, event: usize) -> Option<u64> {
        self.sampler.count(event)
    }

    /// Whether the event at this position is sampled in both user code and the kernel.
    pub fn samples_every_level(&self, event: usize) -> bool {
        !self.sampler.filtered.contains(&event)
    }

    /// Whether a mapping, fork or exec may have been lost, so that samples can be misplaced.
    pub fn lost_track(&self) -> bool {
        self.sampler.lost_track()
    }

    /// The time of day at a record's `time_ns`.
    pub fn time_of_day(time_ns: u64) -> Option<SystemTime> {
        let age = monotonic_ns().checked_sub(time_ns)?;
        SystemTime::now().checked_sub(Duration::from_nanos(age))
    }
}

/// Chooses the sizes of rings and of stack copies, where the caller has not.
fn open_with_room(
    events: &[ResolvedEvent],
    rates: &[Rate],
    scope: &Scope,
    options: &mut RecordOptions,
) -> Result<(Sampler, Vec<String>), Failure> {
    /// Every sample takes the whole of this in its ring, however little stack there is to copy.
    const STACK_COPIES: std::ops::RangeInclusive<usize> = 8 << 10..=32 << 10;
    /// At the usual rate, half of them last while a busy machine keeps us waiting.
    const SAMPLES_IN_A_RING: usize = 32;
    const RINGS_FILLED_IN_A_SECOND: u64 = 16;

    let unwinds = matches!(options.call_graph, Some(CallGraph::Unwound { .. }));
    if unwinds && HOST.is_none() {
        let failure = Failure::new(Cause::Unsupported, "only x86-64 and arm64 stacks are unwound");
        return Err(failure.with_remedy("follow frame pointers, as `-g` does here"));
    }
    let has_bursts = (events.iter().zip(rates))
        .any(|(event, rate)| matches!(rate, Rate::Period(_)) && !opening::is_timer(event));
    let hertz = rates.iter().map(|&rate| match rate {
        Rate::Frequency(hertz) => hertz.get(),
        Rate::Period(nanoseconds) => 1_000_000_000 / nanoseconds,
    });
    let (least, sample_bytes) = match options.call_graph {
        Some(CallGraph::Unwound { .. }) => (4 << 20, *STACK_COPIES.end()),
        Some(CallGraph::FramePointers { .. }) => (USUAL_RING_BYTES, 512),
        None => (USUAL_RING_BYTES, 64),
    };
    let roomy = if has_bursts {
        8 * least
    } else {
        let samples = hertz.fold(0, u64::saturating_add) / RINGS_FILLED_IN_A_SECOND;
        (samples as usize).saturating_mul(sample_bytes).max(least)
    };
    let ring = options.buffer_bytes.map_or(RingSize::UpTo(roomy), RingSize::Each);
    let open = |options: &RecordOptions| {
        opening::open(&Order {
            backend: &PerfEvent::default(),
            scope,
            events: events.iter().enumerate().map(|(at, event)| (at, event, rates[at])).collect(),
            call_graph: options.call_graph,
            tracked: true,
            starts_at_exec: matches!(scope, Scope::Command(..)),
            paused: options.paused,
            ring,
        })
    };
    let Some(CallGraph::Unwound { bytes: None }) = options.call_graph else {
        return open(options);
    };
    let mut copying = |bytes| {
        options.call_graph = Some(CallGraph::Unwound { bytes: NonZeroU16::new(bytes as u16) });
        open(options)
    };
    let wanted = *if has_bursts { STACK_COPIES.start() } else { STACK_COPIES.end() };
    let opened = copying(wanted)?;
    let ring_bytes = opened.0.ring_bytes;
    let fitting = (ring_bytes / SAMPLES_IN_A_RING).max(*STACK_COPIES.start()).min(ring_bytes / 4);
    if fitting >= wanted {
        return Ok(opened);
    }
    drop(opened);
    copying(fitting)
}

fn monotonic_ns() -> u64 {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).map_or(0, |time| time.as_nanos() as u64)
}

fn rate_of(event: &ResolvedEvent, chosen: Option<Rate>, notes: &mut Vec<String>) -> Rate {
    const SHORTEST_TIMER: NonZeroU64 = NonZeroU64::new(SHORTEST_TIMER_NS).unwrap();
    let highest = read_line("/proc/sys/kernel/perf_event_max_sample_rate".as_ref());
    let highest = highest.and_then(|text| text.parse().ok()).unwrap_or(NonZeroU64::MAX);
    // Hits come in bursts, which a period that the kernel keeps adjusting would misjudge.
    let mut kinds = event.sources.iter().filter_map(|source| source.perf).map(|it| it.kind);
    let is_hit = kinds.any(|kind| [PerfType::TRACEPOINT, PerfType::BREAKPOINT].contains(&kind));
    let usual =
        if is_hit { Rate::Period(NonZeroU64::MIN) } else { Rate::Frequency(USUAL_FREQUENCY) };
    let own = event.period.map(Rate::Period).or(event.frequency.map(Rate::Frequency));
    match own.or(chosen).unwrap_or(usual) {
        Rate::Frequency(NonZeroU64::MAX) => Rate::Frequency(highest),
        Rate::Frequency(asked) if asked > highest => {
            notes.push(format!(
                "kernel.perf_event_max_sample_rate allows {highest} samples a second, not {asked}"
            ));
            Rate::Frequency(highest)
        }
        Rate::Period(asked) if opening::is_timer(event) && asked < SHORTEST_TIMER => {
            notes.push(format!("the timer's shortest period is {SHORTEST_TIMER} ns, not {asked}"));
            Rate::Period(SHORTEST_TIMER)
        }
        rate => rate,
    }
}
