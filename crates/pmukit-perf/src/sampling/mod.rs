//! Samples from the kernel's ring buffers.
//!
//! A [`Recorder`] samples commands, processes or CPUs and reports what they map, for profiles.
//! Periods on the events of a counting session go through
//! [`Session::set_overflow`](pmukit_core::Session::set_overflow) instead. [`Record::parse`] and
//! [`Ring`] work on any memory, on every system.

mod histogram;
#[cfg(perf_event)]
mod opening;
#[cfg(perf_event)]
mod overflows;
mod record;
#[cfg(perf_event)]
mod recorder;
#[cfg(not(perf_event))]
#[path = "unsupported.rs"]
mod recorder;
mod ring;
#[cfg(perf_event)]
mod running;
#[cfg(perf_event)]
mod sampler;
#[cfg(perf_event)]
mod sys;

use std::num::NonZeroU64;

pub use histogram::Histogram;
#[cfg(perf_event)]
pub(crate) use overflows::Overflows;
#[cfg(perf_event)]
pub(crate) use record::time_of;
pub use record::{Layout, Record};
pub use recorder::Recorder;
pub use ring::Ring;
#[cfg(perf_event)]
pub(crate) use sys::MappedRing;

/// How often an event is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    /// Once in so many events.
    Period(NonZeroU64),
    /// So many times a second: the kernel keeps adjusting the period.
    Frequency(NonZeroU64),
}

/// How a [`Recorder`] samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordOptions {
    /// For events that name no period or frequency of their own. By default 1,999 a second, which
    /// keeps out of step with timers at round rates.
    pub rate: Rate,
    /// Whether samples carry their callers, which the kernel finds by frame pointers.
    pub call_chains: bool,
    /// The size of each CPU's buffer, rounded up to a power of two. By default 512 KiB, which is
    /// what the kernel lets any user lock. Buffers shrink if locked memory runs out.
    pub buffer_bytes: usize,
}

impl Default for RecordOptions {
    fn default() -> Self {
        const FREQUENCY: NonZeroU64 = NonZeroU64::new(1_999).unwrap();
        Self { rate: Rate::Frequency(FREQUENCY), call_chains: false, buffer_bytes: 512 << 10 }
    }
}
