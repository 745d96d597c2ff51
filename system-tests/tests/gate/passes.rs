//! `stat --passes` with more events than counters.

use pmukit_system_tests::{in_guest, skip};
use serde_json::Value;

use crate::{need, stat_into};

const N: u64 = 20_000_000;

fn stat(flags: &str, steps: &str) -> Value {
    stat_into(tempfile::NamedTempFile::new().unwrap().path(), flags, steps)
}

fn twelve(event: &str) -> String {
    format!("--passes -e {}", [event; 12].join(","))
}

/// The values of twelve events, which must all be measured.
#[track_caller]
fn measured(result: &Value) -> Vec<f64> {
    let events = result["events"].as_array().unwrap();
    let all_measured = events.iter().all(|event| event["status"] == "measured");
    assert!(events.len() == 12 && all_measured, "{result:#}");
    events.iter().map(|event| event["value"].as_f64().unwrap()).collect()
}

/// Checks that twice the work adds `amount` to every event, and gives the second result.
#[track_caller]
fn check(flags: &str, step: &str, amount: u64, slack: u64) -> Value {
    let [once, twice] =
        [amount, 2 * amount].map(|amount| stat(flags, &format!("{step} {amount:010}")));
    for (once, twice) in measured(&once).into_iter().zip(measured(&twice)) {
        assert!((twice - once - amount as f64).abs() <= slack as f64, "{once} and {twice}");
    }
    println!(
        "{}: passes {}, drift {}",
        twice["events"][0]["name"], twice["passes"], twice["drift"]
    );
    twice
}

fn passes(result: &Value) -> usize {
    result["passes"].as_array().unwrap().len()
}

#[test]
fn twelve_events_are_all_measured_and_exact() {
    need!("instructions:u");
    let slack = if in_guest() { 0 } else { N / 1000 };
    let result = check(&format!("-r 2 {}", twelve("instructions:u")), "spin", N, slack);
    if in_guest() {
        assert_eq!((passes(&result), &result["drift"]["percent"]), (2, &0.0.into()));
        assert_eq!(result["drift"]["values"].as_array().unwrap().len(), 2);
        assert_eq!(result["events"][11]["runs"].as_array().unwrap().len(), 2);
    }
}

#[test]
fn events_that_only_the_kernel_can_place_are_exact_too() {
    if !in_guest() {
        skip!("it needs the Arm guest's PMU");
    }
    assert_eq!(passes(&check(&twelve("armv8_pmuv3/inst_retired/u"), "spin", N, 0)), 2);
}

#[test]
fn a_watchdog_on_a_counter_costs_a_pass_and_no_exactness() {
    if !in_guest() {
        skip!("it needs the Arm guest's six counters, and the right to count on every CPU");
    }
    let mut watchdog =
        pmukit::Counters::cpus(pmukit::online_cpus().unwrap(), "instructions:D").unwrap();
    watchdog.start().unwrap();
    assert_eq!(passes(&check(&twelve("instructions:u"), "spin", N, 0)), 3);
}

#[test]
fn a_sum_whose_terms_run_in_different_passes_is_whole() {
    if !in_guest() {
        skip!("it needs the Arm guest's six counters, and the right to count on every CPU");
    }
    // The preset is one of these plus twice the other. Here both count instructions.
    let table = tempfile::NamedTempFile::new().unwrap();
    let terms = ["FP_FIXED_OPS_SPEC", "FP_SCALE_OPS_SPEC"];
    let terms = terms.map(|name| serde_json::json!({"EventName": name, "EventCode": "0x08"}));
    serde_json::to_writer(&table, &terms).unwrap();
    let path = table.path().display();
    let flags = format!("--passes --assume-cpu neoverse-v1 --table {path} -e fp-ops:u");

    let five = ["instructions:D"; 5].join(",");
    let mut others = pmukit::Counters::cpus(pmukit::online_cpus().unwrap(), &five).unwrap();
    others.start().unwrap();
    let [once, twice] = [N, 2 * N].map(|amount| stat(&flags, &format!("spin {amount:010}")));
    let value = |result: &Value| result["events"][0]["value"].as_u64().unwrap();
    assert_eq!((passes(&twice), &twice["events"][0]["status"]), (2, &"measured".into()));
    assert_eq!(value(&twice) - value(&once), 3 * N);
}

#[test]
fn twelve_counts_of_page_faults_need_one_pass() {
    need!("page-faults:u");
    // Starting a program takes a few faults more or less.
    assert_eq!(passes(&check(&twelve("page-faults:u"), "touch", 2000, 20)), 1);
}
