//! Open counters, and totals that leave out what the driver counts while they are stopped.
//!
//! Stopping a process counter takes effect only when its thread next leaves the CPU, and what it
//! counted until then is added on top of any value written. So nothing is ever written: each
//! period is measured from a baseline.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use pmukit_core::sample::Overflow;
use pmukit_core::{Admission, Cause, Failure, Part, Session, Tally};

use crate::clock::Clock;
use crate::driver::{Driver, Pmc};
use crate::widen::Widener;

/// Each read interrupts every CPU, so a counter that needs more of them than this is given up.
const SHORTEST_POLL: Duration = Duration::from_millis(2);

/// Where the driver finds the value of a running counter.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reach {
    /// In the hardware, as for CPUs and our own process: exact, but only while running.
    pub(crate) hardware: bool,
    /// In a sum of finished time slices, as for other processes.
    pub(crate) time_slices: bool,
    /// It is a process's, to which every CPU may add.
    pub(crate) is_process: bool,
}

#[derive(Debug)]
pub(crate) struct Counting {
    pub(crate) driver: Driver,
    pub(crate) clock: Clock,
    pub(crate) reach: Reach,
    /// One for each part.
    pub(crate) counters: Vec<(Pmc, Widener)>,
    /// When the counters were last read, while they run.
    pub(crate) last_read: Option<Duration>,
}

impl Counting {
    fn values(&self, collect: bool) -> Result<Vec<u64>, Failure> {
        if collect {
            self.driver.collect()?;
        }
        self.counters.iter().map(|(pmc, _)| pmc.read()).collect()
    }

    fn wideners(&mut self) -> impl Iterator<Item = &mut Widener> {
        self.counters.iter_mut().map(|(_, widener)| widener)
    }

    fn take_baseline(&mut self) -> Result<(), Failure> {
        let values = self.values(self.reach.time_slices)?;
        self.wideners().zip(values).for_each(|(widener, value)| widener.restart(value));
        Ok(())
    }

    fn poll(&mut self, collect: bool) -> Result<(), Failure> {
        let Some(earlier) = self.last_read else { return Ok(()) };
        let (values, now) = (self.values(collect)?, self.clock.now());
        let interval = now.saturating_sub(earlier).max(Duration::from_nanos(1));
        self.wideners().zip(values).for_each(|(widener, value)| widener.advance(value, interval));
        self.last_read = Some(now);
        Ok(())
    }

    fn catch_up(&mut self) -> Result<(), Failure> {
        if self.last_read.is_some() {
            self.poll(self.reach.time_slices)?;
            self.wideners().for_each(Widener::publish);
        }
        Ok(())
    }

    fn start_all(&self) -> Result<(), Failure> {
        self.counters.iter().try_for_each(|(pmc, _)| pmc.start())
    }

    /// Goes on past a failure, so that nothing is left counting.
    fn stop_all(&self) -> Result<(), Failure> {
        self.counters.iter().map(|(pmc, _)| pmc.stop()).fold(Ok(()), Result::and)
    }

    fn start(&mut self) -> Result<(), Failure> {
        if self.last_read.is_some() {
            return Ok(());
        }
        // Each start on our own process sleeps for a tick, which a later baseline leaves out.
        let outcome = if self.reach.hardware {
            self.start_all().and_then(|()| self.take_baseline())
        } else {
            self.take_baseline().and_then(|()| self.start_all())
        };
        match outcome {
            Ok(()) => self.last_read = Some(self.clock.now()),
            Err(_) => drop(self.stop_all()),
        }
        outcome
    }

    fn stop(&mut self) -> Result<(), Failure> {
        if self.last_read.is_none() {
            return Ok(());
        }
        let (read, stopped) = if self.reach.hardware {
            (self.catch_up(), self.stop_all())
        } else {
            let stopped = self.stop_all();
            (self.catch_up(), stopped)
        };
        if read.is_err() {
            // The end of the period is lost, so the totals must not pass for whole.
            self.wideners().for_each(Widener::disturb);
        }
        self.last_read = None;
        read.and(stopped)
    }
}

fn locked(counting: &Mutex<Counting>) -> MutexGuard<'_, Counting> {
    counting.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Debug)]
pub(crate) struct HwpmcSession {
    counting: Arc<Mutex<Counting>>,
    admissions: Vec<Admission>,
    notes: Vec<String>,
    parts: Vec<Part>,
    opener: u32,
    /// The thread that reads in time for each wrap ends when this closes.
    _keeper: mpsc::Sender<()>,
}

impl HwpmcSession {
    pub(crate) fn new(
        counting: Counting,
        admissions: Vec<Admission>,
        parts: Vec<Part>,
        notes: Vec<String>,
    ) -> Self {
        let intervals = counting.counters.iter().map(|(_, widener)| widener.half_lap / 4);
        let interval = intervals.filter(|&interval| interval >= SHORTEST_POLL).min();
        let counting = Arc::new(Mutex::new(counting));
        let (keeper, closed) = mpsc::channel();
        if let Some(interval) = interval {
            let counting = Arc::clone(&counting);
            // If the thread or a poll fails, the next read notices whether it comes too late.
            let _ = thread::Builder::new().name("pmukit-hwpmc".into()).spawn(move || {
                while closed.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                    let mut counting = locked(&counting);
                    let collect = counting.reach.is_process;
                    let _ = counting.poll(collect);
                }
            });
        }
        Self { counting, admissions, notes, parts, opener: std::process::id(), _keeper: keeper }
    }
}

impl Session for HwpmcSession {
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
        locked(&self.counting).start()
    }

    fn stop(&mut self) -> Result<(), Failure> {
        locked(&self.counting).stop()
    }

    fn read(&mut self, tallies: &mut [Tally]) -> Result<(), Failure> {
        let mut counting = locked(&self.counting);
        counting.catch_up()?;
        tallies.iter_mut().zip(counting.wideners()).for_each(|(tally, it)| *tally = it.tally);
        Ok(())
    }

    fn explain(&self, event: usize) -> Option<Failure> {
        let mut counting = locked(&self.counting);
        let mut parts = self.parts.iter().zip(counting.wideners());
        let (_, widener) =
            parts.find(|(part, it)| part.event == event && it.tally.disturbances > 0)?;
        let message = format!(
            "its counter went back, or went unread for longer than the {:.1?} in which it may wrap",
            widener.half_lap
        );
        Some(
            Failure::new(Cause::Busy, message).with_remedy("count CPUs, or do not suspend the run"),
        )
    }

    fn set_overflow(&mut self, _: usize, _: Option<Overflow>) -> Result<(), Failure> {
        Err(Failure::new(Cause::Unsupported, "hwpmc has no overflow signal")
            .with_remedy("sample with pmcstat(8), which reads the driver's log"))
    }
}

impl Drop for HwpmcSession {
    fn drop(&mut self) {
        // A forked child has no counters, and the lock may be held by a thread that was not copied.
        if self.opener == std::process::id() {
            let mut counting = locked(&self.counting);
            (counting.counters, counting.last_read) = (Vec::new(), None);
        }
    }
}
