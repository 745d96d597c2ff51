//! Counting through perf_event on a real kernel: exact loops, multiplexing, scopes and refusals.

#![cfg(target_os = "linux")]

mod escapes;
mod hardware;
mod refusals;
mod scopes;
mod software;
mod verify;

use std::process::{Command, Output};

use pmukit::{Counters, Readings};
use pmukit_system_tests::{pmukit, program};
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

/// `pmukit stat FLAGS -- workload STEPS`.
fn stat(flags: &str, steps: &str) -> Command {
    let mut command = pmukit();
    command.arg("stat").args(flags.split_whitespace()).arg("--");
    command.arg(program("workload")).args(steps.split_whitespace());
    command
}

fn stat_json(flags: &str, steps: &str) -> Value {
    let output = stat(&format!("--json {flags}"), steps).output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    object(&output)
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

fn object(output: &Output) -> Value {
    serde_json::from_slice(&output.stderr)
        .unwrap_or_else(|error| panic!("{error}: {}", stderr(output)))
}

fn first_value(result: &Value) -> u64 {
    result["events"][0]["value"].as_u64().unwrap_or_else(|| panic!("{result:#}"))
}

fn first(readings: &Readings) -> u64 {
    readings.get(0).unwrap().value().unwrap_or_else(|| panic!("{readings}"))
}

fn measured(counters: &mut Counters, work: impl FnOnce()) -> u64 {
    first(&counters.measure(work).unwrap().1)
}

#[track_caller]
fn assert_near(actual: u64, expected: u64, slack: u64) {
    assert!(actual.abs_diff(expected) <= slack, "{actual} is not within {slack} of {expected}");
}
