//! From event names to counters, registers and `perf_event_attr`, for any CPU and with no operating
//! system.

#![cfg_attr(not(test), no_std)]

extern crate alloc;

mod arm;
pub mod decode;
#[doc(hidden)]
pub mod detect;
pub mod plan;
pub mod resolve;
mod setup;
mod spelling;
mod target;

pub use pmukit_core as vocabulary;
pub use pmukit_core::kernel::Kernel;

pub use crate::arm::ArmPmu;
pub use crate::resolve::Syntax;
pub use crate::setup::{Setup, SetupError, setup};
pub use crate::target::{Core, Encoder, Knowledge, Target, UnknownCpu};
