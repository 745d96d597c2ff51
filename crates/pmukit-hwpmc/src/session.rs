//! Open counters, and totals that leave out what the driver counts while they are stopped.
//!
//! Stopping a process counter takes effect only when its thread next leaves the CPU, and what it
//! counted until then is added on top of any value written. So nothing is ever written: each
//! period is measured from a baseline.

use std::time::{Duration, Instant};

use pmukit_core::sample::Overflow;
use pmukit_core::{Admission, Cause, Failure, Part, Session, Tally, Width};

use crate::driver::{Driver, Pmc};

/// More than any core retires, for telling whether a counter can have wrapped unseen.
const MOST_EVENTS_PER_NANOSECOND: u128 = 16;

/// Where the driver finds the value of a running counter.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reach {
    /// In the hardware, as for CPUs and our own process: exact, but narrow and only while running.
    pub(crate) hardware: bool,
    /// In a sum of finished time slices, as for other processes.
    pub(crate) time_slices: bool,
}

#[derive(Debug)]
pub(crate) struct OpenCounter {
    pmc: Pmc,
    width: Width,
    last: u64,
    tally: Tally,
}

impl OpenCounter {
    pub(crate) fn new(pmc: Pmc, reach: Reach) -> Result<Self, Failure> {
        let width = if reach.hardware { pmc.width()? } else { Width::BITS_64 };
        Ok(Self { pmc, width, last: 0, tally: Tally::default() })
    }

    fn advance(&mut self, value: u64, interval: Duration) {
        let step = self.width.elapsed(self.last, value);
        // A step of half the range is likelier a value that the driver cut short than a count.
        let jumped = step > self.width.max() / 2;
        let may_have_lapped =
            interval.as_nanos() * MOST_EVENTS_PER_NANOSECOND > self.width.max().into();
        let tally = &mut self.tally;
        tally.raw = tally.raw.wrapping_add(step);
        tally.enabled_ns += interval.as_nanos() as u64;
        tally.running_ns = tally.enabled_ns;
        tally.disturbances += u32::from(jumped || may_have_lapped);
        self.last = value;
    }
}

#[derive(Debug)]
pub(crate) struct HwpmcSession {
    pub(crate) driver: Driver,
    pub(crate) reach: Reach,
    pub(crate) admissions: Vec<Admission>,
    pub(crate) notes: Vec<String>,
    pub(crate) parts: Vec<Part>,
    /// One for each part.
    pub(crate) counters: Vec<OpenCounter>,
    /// When the counters were last read, while they run.
    pub(crate) last_read: Option<Instant>,
}

impl HwpmcSession {
    fn values(&self) -> Result<Vec<u64>, Failure> {
        if self.reach.time_slices {
            self.driver.collect()?;
        }
        self.counters.iter().map(|counter| counter.pmc.read()).collect()
    }

    fn take_baseline(&mut self) -> Result<(), Failure> {
        let values = self.values()?;
        self.counters.iter_mut().zip(values).for_each(|(counter, value)| counter.last = value);
        Ok(())
    }

    fn catch_up(&mut self) -> Result<(), Failure> {
        let Some(earlier) = self.last_read else { return Ok(()) };
        let (values, now) = (self.values()?, Instant::now());
        let interval = (now - earlier).max(Duration::from_nanos(1));
        for (counter, value) in self.counters.iter_mut().zip(values) {
            counter.advance(value, interval);
        }
        self.last_read = Some(now);
        Ok(())
    }

    fn start_all(&self) -> Result<(), Failure> {
        self.counters.iter().try_for_each(|counter| counter.pmc.start())
    }

    /// Goes on past a failure, so that nothing is left counting.
    fn stop_all(&self) -> Result<(), Failure> {
        self.counters.iter().map(|counter| counter.pmc.stop()).fold(Ok(()), Result::and)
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
            Ok(()) => self.last_read = Some(Instant::now()),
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
            self.counters.iter_mut().for_each(|counter| counter.tally.disturbances += 1);
        }
        self.last_read = None;
        read.and(stopped)
    }

    fn read(&mut self, tallies: &mut [Tally]) -> Result<(), Failure> {
        self.catch_up()?;
        tallies.iter_mut().zip(&self.counters).for_each(|(tally, counter)| *tally = counter.tally);
        Ok(())
    }

    fn set_overflow(&mut self, _: usize, _: Option<Overflow>) -> Result<(), Failure> {
        Err(Failure::new(Cause::Unsupported, "hwpmc has no overflow signal")
            .with_remedy("sample with pmcstat(8), which reads the driver's log"))
    }
}
