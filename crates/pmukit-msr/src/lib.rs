//! Counting through raw x86 model-specific registers, with nothing but the stock msr driver,
//! msr-safe or FreeBSD's cpuctl. It counts CPUs, not processes, and leaves the registers as it found
//! them.
//!
//! ```no_run
//! use pmukit_msr::vocabulary::{CounterSet, GenericEvent, Reading, Request, Tally};
//! use pmukit_msr::Msr;
//! use pmukit_msr::x86::{X86Pmu, cpuid};
//!
//! let reader = cpuid::native().ok_or("not x86")?;
//! let pmu = cpuid::pmu(&reader).and_then(|pmu| X86Pmu::new(&pmu)).ok_or("no PMU")?;
//! let pmu = pmu.with_cpuid(&reader);
//! let requests = [Request::from(pmu.generic(GenericEvent::Branches).ok_or("no such event")?)];
//! let program = pmu.program(&requests, &pmu.place(&requests, CounterSet::EMPTY)?)?;
//!
//! let mut session = Msr::default().open_program(&program, &"2".parse()?)?;
//! session.start()?;
//! std::thread::sleep(std::time::Duration::from_secs(1));
//! session.stop()?;
//! let mut tallies = [Tally::default()];
//! session.read(&mut tallies)?;
//! println!("{} branches on CPU 2", Reading::from(tallies[0]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Call |
//! |---|---|
//! | Count events, planned around busy counters | [`Backend::open`](pmukit_core::Backend::open) on an [`Msr`] |
//! | Run a register program of your own | [`Msr::open_program`] |
//! | See the accesses and make none | [`Msr::dry_run`], [`Msr::rehearse`] |
//! | See what each counter is doing | [`Msr::status`] |
//! | Undo a run that was killed | [`Msr::recover`] |
//! | Restore before dying of a signal | [`restore_all`] |
//! | Read or write one register | [`device::system`] |
//! | Change, dump or watch any register by name | [`lab`] |
//! | Test without hardware | `SimulatedMsr`, with the feature `simulator` |
//!
//! Its counting has been checked on a simulator, and its register accesses in emulators.

mod backend;
mod claim;
mod counting;
pub mod device;
mod edits;
mod examine;
mod free_running;
mod journal;
pub mod lab;
mod leaks;
mod pass;
mod plan;
mod processor;
mod recovery;
mod registers;
mod run;
mod session;
mod sharing;
#[cfg(feature = "simulator")]
mod simulated;
mod status;
mod sys;
mod topology;
mod widen;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fmt, io};

use pmukit_core::{Cause, Failure};

pub use backend::Msr;
pub use device::{Access, Device};
#[doc(hidden)]
pub use journal::reprint_journal;
pub use pmukit_core as vocabulary;
pub use pmukit_registers as catalogue;
pub use pmukit_x86 as x86;
pub use recovery::{Recovered, Recovery};
pub use session::restore_all;
pub use status::{CounterStatus, Owner};
pub use sys::time_stamp;
#[cfg(feature = "simulator")]
pub use {pmukit_sim as sim, simulated::SimulatedMsr};

/// Registers must be restored after a panic too, so a poisoned lock is still taken.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The failure to do `action`, where no better diagnosis exists.
fn system_failure(action: fmt::Arguments<'_>, error: &io::Error) -> Failure {
    let message = format!("cannot {action}: {error}");
    let failure = match error.raw_os_error() {
        #[cfg(unix)]
        Some(libc::EMFILE) => Failure::new(Cause::DescriptorLimit, message)
            .with_remedy("raise `ulimit -n`: it takes one file for each CPU"),
        _ => Failure::new(Cause::System, message),
    };
    failure.with_errno(error.raw_os_error())
}
