//! The work that the benchmarks time, and the peers that do the same work.

pub mod encoding;
pub mod intel_json;
pub mod libpfm;
pub mod planning;
#[cfg(target_os = "linux")]
pub mod reading;
pub mod usage;
