//! The value from which a counter overflows after a given number of events.

use pmukit_core::{Counter, Request};

use crate::error::EncodeError;
use crate::pmu::{Scheme, X86Pmu};

/// From a start of -8 to -1, a Pentium 4 can interrupt the same instruction forever.
const SHORTEST_NETBURST_PERIOD: u64 = 10;

impl X86Pmu {
    /// What to write to `counter` so that it interrupts after the request's period, or 0 without
    /// one. The value is negative in the counter's width, with no bit set above that.
    ///
    /// A period may not exceed 2^31 where a write takes 32 bits, nor elsewhere half the counter's
    /// range, because handlers take a clear top bit for an overflow.
    pub fn preload(&self, counter: Counter, request: &Request) -> Result<u64, EncodeError> {
        let Some(period) = request.period.map(u64::from) else { return Ok(0) };
        let width = self.width(counter);
        let half_the_range = 1 << (width.bits() - 1);
        let (least, most, events_to_overflow) = match self.scheme {
            Scheme::Pentium(_) => {
                return Err(EncodeError::Unsupported { feature: "overflow interrupt" });
            }
            Scheme::NetBurst(_) if request.netburst.force_overflow => (1, 1, 1),
            // The interrupt comes with the event after the overflow.
            Scheme::NetBurst(_) => (SHORTEST_NETBURST_PERIOD, half_the_range, period - 1),
            Scheme::Intel(intel) if !intel.counter_for_writing(counter).1 => {
                (1, half_the_range.min(1 << 31), period)
            }
            Scheme::Intel(_) | Scheme::Amd(_) => (1, half_the_range, period),
        };
        if !(least..=most).contains(&period) {
            return Err(EncodeError::Period { period, least, most });
        }
        Ok(events_to_overflow.wrapping_neg() & width.max())
    }
}
