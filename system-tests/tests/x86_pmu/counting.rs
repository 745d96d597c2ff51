//! Each way of counting through perf_event gives the loop's known numbers.

use std::os::unix::process::CommandExt;

use pmukit::Counters;
use serde_json::Value;

use crate::msr_guest::{command, json, model, output, require_guest, says, shell};
use crate::{
    LENGTH, LONG, LONG_LOOP, LOOP, counts_for_the_loop, is_pentium_4, on_each_cpu, only_on, perf,
    require_perf_event, stat, values,
};

#[test]
fn a_known_loop_is_exact() {
    require_perf_event!();
    on_each_cpu(|_| {
        let result = stat("-e instructions:u,branches:u,cycles:u", LOOP);
        assert_eq!(values(&result, "measured"), [LENGTH, LENGTH / 2, 20 * LENGTH]);
        assert_eq!(perf::count("instructions:u"), LENGTH);
    });
    // Wherever the scheduler puts it.
    assert_eq!(values(&stat("-e instructions:u", LONG_LOOP), "measured"), [LONG]);
}

#[test]
fn rdpmc_is_exact() {
    require_perf_event!();
    on_each_cpu(|_| {
        let mut counters = Counters::this_thread("instructions:u,branches:u").unwrap();
        counters.start().unwrap();
        // A thread that can move between two PMUs is read by system call.
        assert_eq!(counters.reads_in_user_space(), model() != "alderlake");
        // That way has work of its own between the reads, which varies a little.
        let slack = if counters.reads_in_user_space() { 0 } else { 100 };
        let counts = counts_for_the_loop(&mut counters);
        let is_right = |event: usize, expected: u64| counts[event].abs_diff(expected) <= slack;
        assert!(is_right(0, LENGTH) && is_right(1, LENGTH / 2), "{counts:?}");
    });
}

#[test]
fn passes_are_exact_on_whichever_type_of_core_the_command_runs() {
    only_on!("alderlake");
    // One more than an E-core has counters, and the watchdog holds the fixed one.
    let mut events: Vec<_> = (1..=6).map(|mask| format!("cpu_atom/r{mask:x}2e/u")).collect();
    events.push("cpu_atom/cpu_clk_unhalted.core_p/u".into());
    let line = format!("stat --json --passes -e {} -- taskset -c 1 {LOOP}", events.join(","));
    let result = serde_json::from_str(&output(&mut command(&line), 0)).unwrap();
    assert_eq!(values(&result, "measured").len(), 7);
}

#[test]
fn multiplexing_estimates_what_passes_measure() {
    require_perf_event!();
    let events: Vec<_> = (1..=12).map(|mask| format!("r{mask:x}2e:u")).collect();
    let events = events.join(",");
    on_each_cpu(|_| {
        let exact = values(&stat(&format!("--passes -e {events}"), LOOP), "measured");
        let estimates = values(&stat(&format!("-e {events}"), LONG_LOOP), "estimated");
        assert_eq!(exact.len(), 12);
        for (exact, estimate) in exact.into_iter().zip(estimates) {
            let expected = exact * (LONG / LENGTH);
            assert!(estimate.abs_diff(expected) < expected / 20, "{estimate}, not {expected}");
        }
    });
}

#[test]
fn an_ordinary_user_counts_and_samples() {
    require_perf_event!();
    shell("echo 2 > /proc/sys/kernel/perf_event_paranoid");
    let as_user = |words: &str| output(command(words).uid(1000).gid(1000), 0);
    let result = as_user(&format!("stat --json -e instructions -- {LOOP}"));
    assert_eq!(values(&serde_json::from_str(&result).unwrap(), "measured"), [LENGTH]);

    on_each_cpu(|cpu| {
        let file = format!("/tmp/profile-{cpu}");
        as_user(&format!("record -g -e instructions -c 1000000 -o {file} -- {LONG_LOOP}"));
        let report: Value =
            serde_json::from_str(&as_user(&format!("report --json {file}"))).unwrap();
        // The last overflow comes with the last instruction, and a few others are seen in the kernel.
        let hottest = &report["symbols"][0];
        assert_eq!(hottest["name"], "_start", "{report:#}");
        assert!((97..=100).contains(&hottest["samples"].as_u64().unwrap()), "{report:#}");
    });
}

#[test]
fn doctor_verifies_each_back_end() {
    require_guest!("bochs");
    let backends: &[&str] = if is_pentium_4() { &["msr"] } else { &["perf", "msr"] };
    for backend in backends {
        let report = json(&format!("doctor --verify --json --backend {backend}"));
        assert_eq!(report["verdict"], "passed", "{report:#}");
    }
}

#[test]
fn a_driver_that_miscounts_is_not_believed() {
    only_on!("pentium4");
    says(&mut command(&format!("stat -e instructions:u -- {LOOP}")), 125, &["--backend msr"]);
}
