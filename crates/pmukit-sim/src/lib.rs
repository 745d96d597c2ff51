//! A register-level model of x86 performance monitoring units, for testing without one.
//!
//! A script of [`Burst`]s runs on a [`Machine`], and a counter moves only if its registers really
//! select a [`Signal`] of the burst:
//!
//! ```
//! use pmukit_sim::vocabulary::{CpuNumber, RegisterAddress};
//! use pmukit_sim::{Burst, Machine, Model, Signal};
//!
//! let (cpu, mut machine) = (CpuNumber(0), Machine::new(Model::Core2, 1));
//! let work = Burst::of(Signal::INSTRUCTIONS, 1_000);
//!
//! machine.write(cpu, RegisterAddress(0x186), 0x4100c0)?; // user-mode instructions
//! machine.emit(cpu, &work)?; // lost: the global control is still off
//! machine.write(cpu, RegisterAddress(0x38f), 1)?;
//! machine.emit(cpu, &work)?;
//! machine.emit(cpu, &work.clone().in_kernel())?; // lost: the wrong ring
//! assert_eq!(machine.read(cpu, RegisterAddress(0xc1))?, 1_000);
//! # Ok::<(), pmukit_sim::Fault>(())
//! ```
//!
//! It also has the registers that people experiment with, such as the prefetchers' and the power
//! limits, and a made-up workload that answers to them: see [`Machine::work_until`].
//!
//! It shares no code with pmukit's encoders, so it can judge them. It does not model PEBS,
//! PERF_METRICS, uncore counters, bogus micro-operations, forced overflow, extended cascading or
//! errata, and it knows of no event but those in the script.

#![forbid(unsafe_code)]

mod bank;
mod event_select;
mod machine;
mod model;
mod netburst;
mod platform;
mod script;

pub use machine::{Fault, Machine, Trouble};
pub use model::Model;
pub use pmukit_core as vocabulary;
pub use script::{Burst, Signal};
