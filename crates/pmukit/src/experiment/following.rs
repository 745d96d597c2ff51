//! One execution while it lasts: its delay, its switching, its intervals and its time limit.

use std::time::{Duration, Instant};

use pmukit_core::{Cause, Failure};

use super::measuring::Job;
use super::{Listener, Progress, Subject, Watch};
use crate::counters::Stopwatch;
use crate::{Counters, Error, Readings};

pub(super) struct Following<'a> {
    job: &'a Job<'a>,
    counters: &'a mut Counters,
    observe: &'a mut dyn FnMut(Progress),
    /// What intervals and the time limit are measured from: the end of the delay.
    started: Instant,
    time_counted: Stopwatch,
    /// What was counted before the counters could be held back, which is left out.
    unwanted: Option<Readings>,
    intervals_left: u64,
    /// The readings and the time counted when the present interval began.
    interval_start: Option<(Readings, Duration)>,
}

impl<'a> Following<'a> {
    pub(super) fn new(
        job: &'a Job<'a>,
        counters: &'a mut Counters,
        observe: &'a mut dyn FnMut(Progress),
    ) -> Self {
        let started = counters.started_at().unwrap_or_else(Instant::now);
        let most = job.asked.interval_count.map_or(u64::MAX, u64::from);
        Self {
            job,
            counters,
            observe,
            started,
            time_counted: Stopwatch::on_since(started),
            unwanted: None,
            intervals_left: job.asked.interval.map_or(0, |_| most),
            interval_start: None,
        }
    }

    /// Waits for the exit status, reporting intervals on the way. `None` if a limit came first.
    pub(super) fn wait(
        &mut self,
        watch: &mut Watch,
        subject: &mut Subject,
        mut listener: Option<&mut Listener>,
    ) -> Result<Option<u8>, Error> {
        let asked = self.job.asked;
        self.job.splitter.note_threads(self.counters)?;
        if asked.paused || asked.delay.is_some() {
            // Counters that start at the exec also see what escapes them, so all start there.
            self.unwanted = Some(self.counters.stop()?);
            self.time_counted = Stopwatch::default();
        }
        if let Some(delay) = asked.delay {
            if let Some(status) = watch.wait(subject, self.started.checked_add(delay))? {
                return Ok(Some(status));
            }
            self.switch(!asked.paused)?;
            self.started = Instant::now();
        }
        let timeout = asked.timeout.and_then(|timeout| self.started.checked_add(timeout));
        let mut tick = self.next_tick(timeout);
        loop {
            let has_news = || listener.as_mut().is_some_and(|it| it.has_news());
            if let Some(status) = watch.wait_unless(subject, tick.or(timeout), has_news)? {
                return Ok(Some(status));
            }
            if let Some(listener) = &mut listener {
                listener.obey(|on| self.switch(on))?;
            }
            if tick.or(timeout).is_none_or(|due| Instant::now() < due) {
                continue;
            } else if tick.is_none() {
                return Ok(None);
            }
            let readings = self.counters.read()?;
            self.report(readings, self.started.elapsed())?;
            if self.intervals_left == 0 {
                return Ok(None);
            }
            tick = self.next_tick(timeout);
        }
    }

    /// Stops the counters, and gives their readings and the time for which they were on.
    pub(super) fn finish(mut self) -> Result<(Readings, Duration), Error> {
        self.time_counted.switch(false);
        let end = self.started.elapsed();
        let readings = self.counters.stop()?;
        if self.intervals_left > 0 {
            self.report(readings.clone(), end)?;
        }
        Ok((since(readings, self.unwanted.as_ref())?, self.time_counted.total()))
    }

    pub(super) fn note_command_times(&self, times: Option<[Duration; 2]>) {
        self.counters.note_command_times(times);
    }

    fn switch(&mut self, on: bool) -> Result<(), Error> {
        self.time_counted.switch(on);
        if on { self.counters.start() } else { self.counters.stop().map(drop) }
    }

    /// The end of the present interval, unless `timeout` comes first.
    fn next_tick(&self, timeout: Option<Instant>) -> Option<Instant> {
        let length = self.job.asked.interval?.as_nanos();
        // Ticks keep to the clock, and those that a stall has overtaken are dropped.
        let due = (self.started.elapsed().as_nanos() / length + 1) * length;
        let tick = self.started.checked_add(Duration::from_nanos_u128(due))?;
        timeout.is_none_or(|timeout| tick < timeout).then_some(tick)
    }

    fn report(&mut self, now: Readings, end: Duration) -> Result<(), Failure> {
        let counted = self.time_counted.total();
        let (earlier, counted_earlier) =
            self.interval_start.replace((now.clone(), counted)).unzip();
        let readings = since(now, earlier.as_ref().or(self.unwanted.as_ref()))?;
        let length = counted.saturating_sub(counted_earlier.unwrap_or_default());
        self.intervals_left -= 1;
        (self.observe)(Progress::Interval(self.job.interval(&readings, end, length)));
        Ok(())
    }
}

fn since(now: Readings, earlier: Option<&Readings>) -> Result<Readings, Failure> {
    let Some(earlier) = earlier else { return Ok(now) };
    now.since(earlier).ok_or_else(|| Failure::new(Cause::System, "a count went backwards"))
}
