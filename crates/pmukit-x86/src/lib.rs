//! The performance counter registers of x86 processors, from the Pentium to Intel's architectural
//! version 6 and AMD's Zen. Everything here is a function over values: it touches no register, and
//! runs on any machine.
//!
//! ```
//! use pmukit_x86::vocabulary::{CounterSet, Family, GenericEvent, Pmu, Request};
//! use pmukit_x86::X86Pmu;
//!
//! let core2 = Pmu::new("core2".into(), Family::Intel { version: 2 }, CounterSet::first(2, 3));
//! let pmu = X86Pmu::new(&core2).unwrap();
//!
//! let requests = [Request::from(pmu.generic(GenericEvent::BranchMisses).unwrap())];
//! let placement = pmu.place(&requests, CounterSet::EMPTY)?;
//! let program = pmu.program(&requests, &placement)?;
//!
//! let writes: Vec<_> =
//!     program.start.iter().map(|write| format!("{} = {:#x}", write.register, write.value)).collect();
//! assert_eq!(writes, [
//!     "IA32_PERF_GLOBAL_CTRL = 0x0",
//!     "IA32_PMC0 = 0x0",
//!     "IA32_PERF_GLOBAL_OVF_CTRL = 0x1",
//!     "IA32_PERFEVTSEL0 = 0x4300c5",
//!     "IA32_PERF_GLOBAL_CTRL = 0x1",
//! ]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Call |
//! |---|---|
//! | Describe the PMU | [`cpuid::pmu`], [`X86Pmu::new`], [`X86Pmu::with_cpuid`] |
//! | Encode one event | [`X86Pmu::perf_encoding`], [`X86Pmu::registers`], [`X86Pmu::warnings`] |
//! | Fit events on counters | [`X86Pmu::place`], or [`X86Pmu::demand`] for [`pmukit_solver`] |
//! | Keep an event with those that tag for it | [`X86Pmu::join_taggers`] |
//! | Start, read and stop them | [`X86Pmu::program`] |
//! | Go back from values | [`X86Pmu::decode`], [`X86Pmu::inspect`], [`X86Pmu::request_from_perf`] |
//! | Work with single fields | [`registers`] |
//!
//! A value too large for its field, or a field that the processor lacks, is an [`EncodeError`].
//! Nothing is masked or dropped. Placements and programs work round the errata that are known.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod amd;
mod catalogue;
pub mod cpuid;
mod decode;
mod encode;
mod energy;
mod errata;
mod error;
mod extra;
mod generic;
mod inspect;
mod intel;
mod microarchitecture;
mod netburst;
mod pentium;
mod place;
mod pmu;
mod preload;
mod program;
pub mod registers;
mod selector;
mod warnings;

pub use energy::{EnergyMeter, EnergyUnit};
pub use error::{EncodeError, PlaceError};
pub use inspect::CounterState;
pub use netburst::HyperThread;
pub use pmu::X86Pmu;
pub use pmukit_core as vocabulary;
pub use warnings::{Warning, WarningKind};
