//! `stat` on the kernel's own events, which need no PMU.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use pmukit_system_tests::{pmukit, program};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::{assert_near, first_value, need, object, stat, stat_json, stderr};

#[test]
#[cfg(not(target_arch = "aarch64"))]
fn page_faults_are_within_one_percent_of_perf() {
    need!("page-faults");
    let mut perf = std::process::Command::new("perf");
    perf.args(["stat", "-x,", "-e", "page-faults", "--"])
        .arg(program("workload"))
        .args(["touch", "50000"]);
    let Some(theirs) = perf
        .output()
        .ok()
        .and_then(|output| stderr(&output).split(',').next()?.parse::<u64>().ok())
    else {
        pmukit_system_tests::skip!("perf is not installed");
    };
    let ours = first_value(&stat_json("-e page-faults", "touch 50000"));
    println!("page faults: {ours}, and perf's {theirs}");
    assert!(theirs >= 50_000);
    assert_near(ours, theirs, theirs / 100);
}

#[test]
fn repeats_give_each_run_and_their_mean() {
    need!("page-faults");
    let result = stat_json("-r 4 -e page-faults", "touch 500");
    let event = &result["events"][0];
    let runs: Vec<u64> = serde_json::from_value(event["runs"].clone()).unwrap();
    assert_eq!(runs.len(), 4);
    runs.iter().for_each(|&run| assert_near(run, 600, 100));
    assert_eq!(event["value"].as_f64(), Some(runs.iter().sum::<u64>() as f64 / 4.0));
}

#[test]
fn intervals_add_up_to_the_total() {
    need!("page-faults");
    let result = stat_json("-I 30 -e page-faults", "touch 300 sleep 100 touch 700");
    let intervals = result["intervals"].as_array().unwrap();
    let each = intervals.iter().map(|interval| interval["events"][0]["raw"].as_u64().unwrap());
    assert!(intervals.len() >= 2);
    assert_eq!(each.sum::<u64>(), first_value(&result));
}

#[test]
fn an_interrupt_still_prints_the_results() {
    need!("page-faults");
    // The terminal signals the whole group, and `kill` only pmukit.
    let (group, one): (fn(_, _) -> _, fn(_, _) -> _) = (kill_process_group, kill_process);
    for (send, signal) in
        [(group, Signal::INT), (one, Signal::INT), (one, Signal::USR1), (one, Signal::ALARM)]
    {
        let mut command = stat("--json -e page-faults", "touch 1000 ready");
        let mut child = command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let _kept_open = child.stdin.take();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        send(Pid::from_child(&child), signal).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(128 + signal.as_raw()));
        assert_near(first_value(&object(&output)), 1100, 100);
    }
}

/// Page faults stand for start-up work, which a timed test could not check reliably: parsing one
/// vendor's table would touch thousands of pages.
#[test]
fn starting_up_parses_no_tables() {
    need!("page-faults");
    let mut outer = pmukit();
    outer.args(["stat", "--json", "-i", "-e", "page-faults", "--"]).arg(program("pmukit"));
    let output = outer
        .args(["stat", "-o", "/dev/null", "-e", "page-faults", "--", "true"])
        .output()
        .unwrap();
    assert!(first_value(&object(&output)) < 1000, "{}", stderr(&output));
}
