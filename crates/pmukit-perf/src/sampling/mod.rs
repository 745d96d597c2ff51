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

use std::num::{NonZeroU16, NonZeroU64};

use pmukit_core::sample::Machine;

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
    /// So many times a second: the kernel keeps adjusting the period. The greatest number stands
    /// for as many as the kernel allows.
    Frequency(NonZeroU64),
}

/// How the callers of user code are found. The kernel finds its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallGraph {
    /// The kernel follows frame pointers, which most builds leave out.
    FramePointers {
        /// By default, as deep as `kernel.perf_event_max_stack` allows.
        depth: Option<NonZeroU16>,
    },
    /// Each sample holds the registers and a copy of the stack, to be unwound. It needs x86-64 or
    /// 64-bit Arm.
    Unwound {
        /// The size of the copy. By default 32 KiB, or less if the buffers are small or samples can
        /// come in bursts.
        bytes: Option<NonZeroU16>,
    },
}

impl Default for CallGraph {
    /// Unwinding, where that is supported.
    fn default() -> Self {
        match HOST {
            Some(_) => Self::Unwound { bytes: None },
            None => Self::FramePointers { depth: None },
        }
    }
}

/// This machine, if its stacks can be unwound.
const HOST: Option<Machine> = if cfg!(all(target_arch = "x86_64", target_pointer_width = "64")) {
    Some(Machine::X86_64)
} else if cfg!(target_arch = "aarch64") {
    Some(Machine::Arm64)
} else {
    None
};

/// How a [`Recorder`] samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordOptions {
    /// For events that name no period or frequency of their own. By default, every hit of a
    /// tracepoint or breakpoint, and other events 1,999 times a second.
    pub rate: Option<Rate>,
    /// Whether and how samples get their callers.
    pub call_graph: Option<CallGraph>,
    /// The size of each CPU's buffer, rounded up to a power of two, and at most 64 MiB. By default
    /// 512 KiB, or more where samples are large or can come in bursts. Buffers shrink if locked
    /// memory runs out.
    pub buffer_bytes: Option<usize>,
    /// Whether to take no samples until [`Recorder::set_paused`] says so.
    pub paused: bool,
}
