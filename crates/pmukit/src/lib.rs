//! CPU performance counters by event name.

pub mod decode;
#[cfg(feature = "files")]
pub mod files;
pub mod metrics;
pub mod plan;
pub mod regions;
pub mod resolve;
pub mod sampling;
pub mod system;
mod target;

pub use pmukit_msr as msr;
pub use target::{Core, Encoder, Knowledge, Target, UnknownCpu};
