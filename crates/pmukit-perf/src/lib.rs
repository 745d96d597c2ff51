//! Counting and sampling through Linux perf_event.

pub mod sampling;
mod sysfs;

pub use sysfs::{Alias, KernelPmu, Sysfs, TermError};
