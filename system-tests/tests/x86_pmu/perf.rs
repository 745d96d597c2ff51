//! Linux's perf, as the judge.

use std::process::Command;

use serde_json::Value;

use crate::msr_guest::output;
use crate::{LENGTH, LOOP, is_pentium_4};

/// The lines of `perf stat -x, FLAGS -- WORK`, in columns.
#[track_caller]
pub(crate) fn stat(flags: &[&str], work: &str) -> Vec<Vec<String>> {
    let text = output(Command::new("perf").args(["stat", "-x;"]).args(flags).args(["--", work]), 0);
    text.lines().map(|line| line.split(';').map(String::from).collect()).collect()
}

/// perf's count of an event in [`LOOP`]. The event has its modifier for user mode.
#[track_caller]
pub(crate) fn count(event: &str) -> u64 {
    let counts = |flags: &[&str]| -> Vec<u64> {
        stat(flags, LOOP).iter().filter_map(|line| line[0].parse().ok()).collect()
    };
    if is_pentium_4() {
        // Its driver is right only while a counter stays loaded, and if the last one there had the
        // same period. So count the whole CPU, twice, and scale to the loop's instructions.
        let flags = ["-C0", "-e", &format!("{{instructions:u,{event}}}")];
        let [instructions, events] = [counts(&flags), counts(&flags)][1][..] else {
            panic!("perf cannot count {event}")
        };
        assert_eq!(events % instructions, 0, "{event}");
        return events / instructions * LENGTH;
    }
    match counts(&["-e", event])[..] {
        // perf adds `slots` before the events that need it.
        [.., count] => count,
        [] => panic!("perf cannot count {event}: {:?}", stat(&["-e", event], LOOP)),
    }
}

/// The vendor's names that perf has for the events of this PMU.
pub(crate) fn vendor_names(pmu: &str) -> Vec<String> {
    let listing = Command::new("perf").args(["list", "--json", "pmu"]).output().unwrap();
    let events: Vec<Value> = serde_json::from_slice(&listing.stdout).unwrap();
    let is_wanted = |event: &&Value| {
        let unit = event["Unit"].as_str().unwrap_or_default();
        let is_a_cores = unit == "default_core" && pmu.starts_with("cpu");
        event["Topic"].is_string()
            && (unit.trim_end_matches(|c: char| c == '_' || c.is_ascii_digit()) == pmu
                || unit == pmu
                || is_a_cores)
    };
    let name = |event: &Value| event["EventName"].as_str().unwrap().to_owned();
    events.iter().filter(is_wanted).map(name).collect()
}
