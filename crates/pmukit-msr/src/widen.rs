//! Turning reads of a register that wraps into a 64-bit count, and knowing when that is in doubt.

use std::ops::Range;
use std::time::Duration;

use pmukit_core::Width;

/// Covers a coarse clock, and the time between a read and the start of the clock.
const SLACK: Duration = Duration::from_millis(1);

#[derive(Clone, Debug)]
pub(crate) struct Widener {
    width: Width,
    /// The least time in which it can wrap.
    pub(crate) wrap_time: Duration,
    /// The most that it can gain in a nanosecond.
    top_rate: Option<u32>,
    last: u64,
    last_read: Duration,
}

impl Widener {
    /// For a counter of events. The cores with narrow counters manage at most 16 events a cycle at
    /// 4 GHz; later ones have events that count whole queues.
    pub(crate) fn of_events(width: Width) -> Self {
        let rate = if width <= Width::BITS_40 { 64 } else { 512 };
        let wrap_time = Duration::from_nanos(width.max() / u64::from(rate));
        Self { top_rate: Some(rate), ..Self::of_steps(width, wrap_time) }
    }

    /// For a register that moves in steps of any size.
    pub(crate) fn of_steps(width: Width, wrap_time: Duration) -> Self {
        Self { width, wrap_time, top_rate: None, last: 0, last_read: Duration::ZERO }
    }

    /// Takes `value`, read no earlier than `time`, as the starting point.
    pub(crate) fn restart(&mut self, value: u64, time: Duration) {
        (self.last, self.last_read) = (value, time);
    }

    /// The gain up to `value`, which was read within `time`. `None` if a wrap may have been missed,
    /// or if the gain is impossible, as it is after someone has reset the counter.
    pub(crate) fn advance(&mut self, value: u64, time: &Range<Duration>) -> Option<u64> {
        let gain = self.width.elapsed(self.last, value);
        let longest = time.end.saturating_sub(self.last_read);
        self.restart(value, time.start);
        let allows = |rate| u128::from(gain) <= (longest + SLACK).as_nanos() * u128::from(rate);
        (longest < self.wrap_time && self.top_rate.is_none_or(allows)).then_some(gain)
    }
}
