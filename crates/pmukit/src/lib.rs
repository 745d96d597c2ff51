//! CPU performance counters by event name, with readings that say how far to trust them.
//!
//! ```
//! # if pmukit::Counters::this_thread("page-faults").is_err() { eprintln!("skipped: no counters"); return Ok(()); }
//! let mut data: Vec<u32> = (0..100_000).rev().collect();
//! let mut counters = pmukit::Counters::this_thread("task-clock,cycles,instructions,branch-misses")?;
//! let ((), readings) = counters.measure(|| data.sort())?;
//! println!("{readings}");
//! # Ok::<(), pmukit::Error>(())
//! ```
//!
//! Every [`Reading`] has a [`Status`]. An event that shared its counter is an estimate and says so;
//! one that never ran, or that the machine lacks, has a reason and no number.
//!
//! | To | Use |
//! |---|---|
//! | count a thread, process, command or CPUs | [`Counters`], [`Readings`] |
//! | count a command in repeats, passes or intervals | [`experiment`] |
//! | time named parts of a program | [`regions`] |
//! | tell a change from noise | [`compare`] |
//! | get rates and ratios, or PAPI's presets | [`metrics`] |
//! | learn where events happen | [`sampling`] |
//! | turn names into encodings, for any CPU | [`Target`], [`resolve`], [`decode`] |
//! | place events on counters | [`plan`] |
//! | read clocks and describe the machine | [`system`] |
//! | check this machine's counters | [`verify`] |
//!
//! The features `files` (description files, with a JSON parser), `profile` (recording profiles,
//! with an ELF parser), `serde` (results as JSON) and `snippet` (counting a few instructions) are off by default.
//! `all-tables` is on; without it, name the families of CPU
//! that you want: `intel`, `intel-legacy`, `amd-zen`, `amd-legacy`, `arm`, `power`, `power-legacy`
//! and `other`. `uncore`, which is off, adds the vendors' names for events outside the cores.
//!
//! Each stage is also a crate of its own, and
//! [`vocabulary`] holds the types that they share.

mod backends;
pub mod compare;
mod counters;
mod error;
pub mod experiment;
#[cfg(feature = "files")]
pub mod files;
pub mod metrics;
#[cfg(feature = "serde")]
pub mod ranks;
mod readings;
pub mod regions;
pub mod sampling;
#[cfg(feature = "snippet")]
pub mod snippet;
pub mod system;
mod target;
pub mod verify;

pub use pmukit_core as vocabulary;
pub use pmukit_core::{
    Backend, Capabilities, Cause, Children, CpuNumber, CpuSet, Failure, Privilege, ProcessId,
    Reading, Scope, Status, ThreadId, Whole,
};
pub use pmukit_msr as msr;
pub use pmukit_perf::PerfEvent;
pub use pmukit_plan::{Core, Encoder, Knowledge, Syntax, UnknownCpu, decode, plan, resolve};

pub use crate::backends::{BackendKind, online_cpus};
pub use crate::counters::{Builder, Counters, Events};
pub use crate::error::Error;
pub use crate::readings::{EventReading, Readings};
pub use crate::target::Target;
