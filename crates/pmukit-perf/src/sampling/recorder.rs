//! Samples and address-space changes from every CPU, merged in order of time.

use std::num::NonZeroU64;
use std::time::{Duration, SystemTime};

use pmukit_core::sample::SampleLoss;
use pmukit_core::{Cause, Failure, ResolvedEvent, Scope};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::time::{ClockId, clock_gettime};

use super::opening::{self, Order, SHORTEST_TIMER_NS};
use super::record::time_of;
use super::sampler::{LONGEST_RECORD, Sampler, system_failure};
use super::{Rate, Record, RecordOptions, running};
use crate::PerfEvent;
use crate::sysfs::read_line;

/// A CPU stamps a record before it publishes it. Newer records than this wait for the next drain,
/// in case another CPU is about to publish an older one.
const SETTLING_NS: u64 = 20_000_000;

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
        let (sampler, opening_notes) = opening::open(&Order {
            backend: &PerfEvent::default(),
            scope,
            events: events.iter().enumerate().map(|(at, event)| (at, event, rates[at])).collect(),
            call_chains: options.call_chains,
            tracked: true,
            starts_at_exec: matches!(scope, Scope::Command(..)),
            ring_bytes: options.buffer_bytes,
        })?;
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
            undescribed: false,
            room: vec![0; LONGEST_RECORD],
            settling: Vec::new(),
        })
    }

    /// Each event's rate, which is lower than was asked where the kernel has a limit.
    pub fn rates(&self) -> &[Rate] {
        &self.rates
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
        self.sampler.switch(true)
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

fn monotonic_ns() -> u64 {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).map_or(0, |time| time.as_nanos() as u64)
}

fn rate_of(event: &ResolvedEvent, default: Rate, notes: &mut Vec<String>) -> Rate {
    const SHORTEST_TIMER: NonZeroU64 = NonZeroU64::new(SHORTEST_TIMER_NS).unwrap();
    let highest = read_line("/proc/sys/kernel/perf_event_max_sample_rate".as_ref());
    let highest = highest.and_then(|text| text.parse().ok()).unwrap_or(NonZeroU64::MAX);
    match event.period.map(Rate::Period).or(event.frequency.map(Rate::Frequency)).unwrap_or(default)
    {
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
