//! Exact passes, the regression gate, ranks and named regions, on work whose counts are known.

#![cfg(target_os = "linux")]

mod comparing;
mod passes;
mod ranks;
mod regions;

use std::path::Path;

use pmukit_system_tests::{in_guest, pmukit, program};
use serde_json::Value;

/// Leaves a test unless this machine can count the event.
macro_rules! need {
    ($event:literal) => {
        if let Err(error) = pmukit::Counters::this_thread($event) {
            pmukit_system_tests::skip!("{error}");
        }
    };
}
use need;

/// Runs `pmukit stat --json -o RESULT FLAGS -- workload STEPS`.
fn stat_into(result: &Path, flags: &str, steps: &str) -> Value {
    if in_guest() {
        // The loader's work depends on where things land.
        std::fs::write("/proc/sys/kernel/randomize_va_space", "0").unwrap();
    }
    let mut command = pmukit();
    command.args(["stat", "--json", "-o"]).arg(result).args(flags.split_whitespace()).arg("--");
    assert!(
        command.arg(program("workload")).args(steps.split_whitespace()).status().unwrap().success()
    );
    serde_json::from_slice(&std::fs::read(result).unwrap()).unwrap()
}
