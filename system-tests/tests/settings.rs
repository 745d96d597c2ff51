//! `stat` and `doctor` while the machine is changed under them, which only a guest with two CPUs allows.
#![cfg(target_os = "linux")]

use std::process::{Command, Output};

use pmukit_system_tests::{in_guest, pmukit, skip};
use serde_json::{Value, json};

const OFFLINE: &str = "echo 0 > /sys/devices/system/cpu/cpu1/online";
const ONLINE: &str = "echo 1 > /sys/devices/system/cpu/cpu1/online";

#[track_caller]
fn shell(line: &str) {
    assert!(in_guest() && Command::new("sh").args(["-c", line]).status().unwrap().success());
}

fn stat(flags: &str, line: &str) -> Output {
    pmukit()
        .args(["stat", "--json"])
        .args(flags.split(' '))
        .args(["--", "sh", "-c", line])
        .output()
        .unwrap()
}

/// One field of each CPU's share of each event.
fn by_cpu(output: &Output, field: &str) -> Value {
    let text = String::from_utf8_lossy(&output.stderr);
    let result: Value = serde_json::from_str(&text).unwrap_or_else(|_| panic!("{text}"));
    let of_event = |event: &Value| -> Value {
        event["cpus"].as_array().unwrap().iter().map(|cpu| cpu[field].clone()).collect()
    };
    result["events"].as_array().unwrap().iter().map(of_event).collect()
}

#[test]
fn all_cpus_skips_an_offline_one_and_naming_it_is_an_error() {
    if !in_guest() {
        skip!("only a guest's CPUs may be taken offline");
    }
    shell(OFFLINE);
    let (all, named) =
        (stat("-a -A -e cpu-clock", "true"), stat("-C 0-1 -e cpu-clock", "echo ran"));
    shell(ONLINE);
    assert_eq!(
        (by_cpu(&all, "cpu"), by_cpu(&all, "status")),
        (json!([[0]]), json!([["measured"]]))
    );
    assert_eq!(named.status.code(), Some(125));
    let said = [named.stdout, named.stderr].map(|text| String::from_utf8(text).unwrap()).concat();
    assert!(said.contains("CPU 1 is offline") && !said.contains("ran\n"), "{said}");
}

#[test]
fn a_cpu_that_went_offline_meanwhile_has_no_number() {
    if !in_guest() {
        skip!("only a guest's CPUs may be taken offline");
    }
    for (events, count) in [("cpu-clock", 1), ("cpu-clock,page-faults", 2)] {
        let output = stat(&format!("-a -A -e {events}"), &format!("{OFFLINE}; {ONLINE}"));
        assert_eq!(by_cpu(&output, "status"), json!(vec![["measured", "disturbed"]; count]));
        assert!(String::from_utf8_lossy(&output.stderr).contains("CPU 1 went offline"));
    }
}

/// No emulator has the PMU that the watchdog needs, so a file stands in for its setting.
#[test]
fn doctor_says_whether_the_watchdog_is_on() {
    if !in_guest() {
        skip!("only a guest's settings may be changed");
    }
    for (setting, says) in [(1, "on: it holds one counter"), (0, "off")] {
        shell(&format!(
            "echo {setting} > /tmp/watchdog; mount -o bind /tmp/watchdog /proc/sys/kernel/nmi_watchdog"
        ));
        let output = pmukit().args(["doctor", "--json"]).output().unwrap();
        shell("umount /proc/sys/kernel/nmi_watchdog");
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let findings = report["backends"][0]["findings"].as_array().unwrap();
        let finding = findings.iter().find(|it| it["subject"] == "NMI watchdog").unwrap();
        assert!(finding["message"].as_str().unwrap().starts_with(says), "{finding}");
    }
}
