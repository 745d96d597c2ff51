//! From "how many" to "where": an event interrupts every so often, and leaves a [`Sample`].
//!
//! | To get | Use |
//! |---|---|
//! | Samples, in safe code | [`Counters::set_period`], then [`Counters::drain`] |
//! | A call at each overflow | [`Counters::on_overflow`], with a [`SignalSafe`] callback |
//! | Samples by address | A [`Histogram`], fed in either way |
//! | A profile with symbols | `Recording`, with the `profile` feature |
//!
//! ```
//! # if pmukit::Counters::this_thread("page-faults").is_err() { eprintln!("skipped: no counters"); return Ok(()); }
//! let mut counters = pmukit::Counters::this_thread("page-faults")?;
//! counters.set_period("page-faults", 10)?;
//! counters.measure(|| vec![1_u8; 1 << 20])?;
//! let loss = counters.drain(|sample| println!("a fault at {:#x}", sample.address))?;
//! assert_eq!(loss.lost, 0);
//! # Ok::<(), pmukit::Error>(())
//! ```
//!
//! A histogram of one function:
//!
//! ```
//! # if pmukit::Counters::this_thread("page-faults").is_err() { eprintln!("skipped: no counters"); return Ok(()); }
//! use pmukit::sampling::Histogram;
//!
//! fn work() -> Vec<u8> {
//!     vec![1; 1 << 20]
//! }
//! let start = work as *const () as u64;
//! let histogram = Box::leak(Box::new(Histogram::new(start..start + 4096, 16)?));
//!
//! let mut counters = pmukit::Counters::this_thread("page-faults")?;
//! counters.on_overflow("page-faults", 10, histogram)?;
//! counters.measure(work)?;
//! for (addresses, samples) in histogram.buckets().filter(|&(_, samples)| samples > 0) {
//!     println!("{:#x}: {samples}", addresses.start);
//! }
//! println!("elsewhere: {}", histogram.outside());
//! # Ok::<(), pmukit::Error>(())
//! ```

#[cfg(feature = "profile")]
mod recording;

use std::num::NonZeroU64;

use pmukit_core::sample::{Delivery, Overflow};
pub use pmukit_core::sample::{Sample, SampleLoss, SignalSafe};
use pmukit_core::{Capabilities, Cause, Failure};
pub use pmukit_perf::sampling::Histogram;
#[cfg(feature = "profile")]
pub use pmukit_perf::{HeldCommand, sampling::CallGraph, sampling::Rate, sampling::RecordOptions};
#[cfg(feature = "profile")]
pub use pmukit_profile as profile;

#[cfg(feature = "profile")]
pub use self::recording::Recording;
use crate::{Counters, Error};

/// Periods can be set, changed and cleared at any time, and every count goes on undisturbed. Events
/// are named as they were opened. A period reaches the threads that run now and those that start
/// later, but not child processes that had started already.
impl Counters {
    /// Buffers a sample after every `period` of `event`, for [`Counters::drain`].
    pub fn set_period(&mut self, event: &str, period: u64) -> Result<(), Error> {
        self.deliver(event, period, Delivery::Buffer { call_chains: false })
    }

    /// [`Counters::set_period`], with each sample's callers as frame pointers give them.
    pub fn set_period_with_call_chains(&mut self, event: &str, period: u64) -> Result<(), Error> {
        self.deliver(event, period, Delivery::Buffer { call_chains: true })
    }

    /// Calls `callback` in a signal handler after every `period` of `event`. The counters must
    /// count the calling thread alone, and what the handler does is counted too.
    ///
    /// On perf_event the signal is SIGPROF. Its handler stays installed, and is refused if the
    /// program has its own. For a callback that is not a `static`, use [`Box::leak`].
    pub fn on_overflow(
        &mut self,
        event: &str,
        period: u64,
        callback: &'static dyn SignalSafe,
    ) -> Result<(), Error> {
        self.deliver(event, period, Delivery::Signal(callback))
    }

    /// Ends the sampling of `event`. Its buffered samples can still be drained.
    pub fn clear_period(&mut self, event: &str) -> Result<(), Error> {
        Ok(self.set_overflow(self.position(event)?, None)?)
    }

    /// Hands over the buffered samples, and tells how many were lost since the last call, those
    /// for callbacks included. Samples from different CPUs or events are not in order of time.
    ///
    /// Drain before changing the set's events, privilege or target, which discards the buffers.
    pub fn drain(&mut self, mut each: impl FnMut(&Sample<'_>)) -> Result<SampleLoss, Error> {
        self.check_overflow()?;
        Ok(self.session.drain(&mut each)?)
    }

    fn deliver(&mut self, event: &str, period: u64, delivery: Delivery) -> Result<(), Error> {
        self.check_overflow()?;
        let period = NonZeroU64::new(period).ok_or_else(|| {
            Failure::new(Cause::Invalid, "a period must be at least 1")
                .with_remedy("to end sampling, use `clear_period`")
        })?;
        Ok(self.set_overflow(self.position(event)?, Some(Overflow::new(period, delivery)))?)
    }

    fn check_overflow(&self) -> Result<(), Failure> {
        if self.backend().capabilities().contains(Capabilities::OVERFLOW) {
            return Ok(());
        }
        let name = self.backend().name();
        let message = format!("the {name} back end gets no interrupt when a counter overflows");
        Err(Failure::new(Cause::Unsupported, message).with_remedy("use perf_event or perfctr"))
    }
}

/// A sum has no one counter whose overflow would mark a sample.
pub(crate) fn refuse_sums(events: &[pmukit_core::ResolvedEvent]) -> Result<(), Failure> {
    let Some(term) = events.iter().find_map(|event| event.term.as_ref()) else { return Ok(()) };
    let message = format!("{} is made of several events here, and cannot be sampled", term.sum);
    Err(Failure::new(Cause::Invalid, message).with_remedy("sample one of its events"))
}
