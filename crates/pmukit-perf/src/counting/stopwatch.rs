//! Noticing that the kernel has silently ended a CPU's events.
//!
//! When a CPU goes offline, as all but one do in a suspend, its events stop for good. Both of their
//! times stand still, so what they counted until then would pass for the whole.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// How much of the time, beyond one part in a hundred, the kernel's own clock may lack.
const COARSENESS: Duration = Duration::from_millis(50);

/// The least time for which a group has been switched on.
#[derive(Debug, Default)]
pub(super) struct Stopwatch {
    earlier: Duration,
    since: Option<Duration>,
}

impl Stopwatch {
    pub(super) fn start(&mut self) {
        self.since.get_or_insert_with(now);
    }

    pub(super) fn stop(&mut self) {
        (self.earlier, self.since) = (self.elapsed(), None);
    }

    /// The enabled time below which a read, made after this call, is of events that have ended.
    pub(super) fn least_enabled_ns(&self) -> u64 {
        let elapsed = self.elapsed();
        elapsed.saturating_sub(elapsed / 100 + COARSENESS).as_nanos() as u64
    }

    fn elapsed(&self) -> Duration {
        self.earlier + self.since.map_or(Duration::ZERO, |since| now().saturating_sub(since))
    }
}

/// Like the clock behind an event's times, this one is never slewed.
fn now() -> Duration {
    clock_gettime(ClockId::MonotonicRaw).try_into().unwrap_or_default()
}
