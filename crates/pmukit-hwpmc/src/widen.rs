//! A total from reads of a counter that wraps, and knowing when that is in doubt.
//!
//! A process's sum is no wider than the hardware: at each switch the driver loads it into the
//! counter, and adds the difference without regard for a wrap.

use std::time::Duration;

use pmukit_core::{Tally, Width};

#[derive(Debug)]
pub(crate) struct Widener {
    width: Width,
    /// The least time in which it can go half way round.
    pub(crate) half_lap: Duration,
    last: u64,
    /// It dips when another thread of the counted process reads, and misses the last one's slice.
    position: i128,
    pub(crate) tally: Tally,
}

impl Widener {
    /// For a counter that `cpus` CPUs add to at once.
    pub(crate) fn new(width: Width, cpus: u32) -> Self {
        // The most events in a nanosecond. Only old cores, and guests, are held to 32 bits.
        let rate = if width <= Width::BITS_32 { 16 } else { 64 };
        let half_lap = Duration::from_nanos(width.max() / 2 / rate / u64::from(cpus.max(1)));
        Self { width, half_lap, last: 0, position: 0, tally: Tally::default() }
    }

    pub(crate) fn restart(&mut self, value: u64) {
        (self.last, self.position) = (value, self.tally.raw.into());
    }

    /// Takes `value`, read `interval` after the last.
    pub(crate) fn advance(&mut self, value: u64, interval: Duration) {
        let (forward, back) =
            (self.width.elapsed(self.last, value), self.width.elapsed(value, self.last));
        self.position += if forward <= back { forward.into() } else { -i128::from(back) };
        self.last = value;
        self.tally.enabled_ns += interval.as_nanos() as u64;
        self.tally.running_ns = self.tally.enabled_ns;
        if interval > self.half_lap {
            self.disturb();
        }
    }

    /// Makes the last value the total that is reported, which never goes back.
    pub(crate) fn publish(&mut self) {
        match u64::try_from(self.position).ok().filter(|&total| total >= self.tally.raw) {
            Some(total) => self.tally.raw = total,
            None => self.disturb(),
        }
    }

    pub(crate) fn disturb(&mut self) {
        self.tally.disturbances = self.tally.disturbances.saturating_add(1);
    }
}
