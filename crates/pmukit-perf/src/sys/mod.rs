//! The system calls and instructions that need `unsafe`.

#![allow(unsafe_code)]

#[cfg(perf_event)]
mod event;
#[cfg(unix)]
mod hold;
#[cfg(perf_event)]
pub(crate) mod instructions;
pub(crate) mod known_loop;
mod process;
mod signals;

#[cfg(perf_event)]
pub(crate) use event::*;
#[cfg(unix)]
pub(crate) use hold::hold_before_exec;
pub use process::{copy_descriptor, times_at_exit};
pub use signals::is_signal_ignored;

// SAFETY: `add` does arithmetic that cannot panic, and changes one atomic.
unsafe impl pmukit_core::sample::SignalSafe for crate::sampling::Histogram {
    fn on_overflow(&self, sample: &pmukit_core::sample::Sample<'_>) {
        self.add(sample.address);
    }
}
