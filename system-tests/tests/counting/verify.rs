//! `pmukit doctor --verify`, where there is a PMU and where there is none.

use pmukit::verify::{Path, Verdict, verify};
use pmukit::{BackendKind, Target};
use pmukit_system_tests::{in_guest, pmukit, skip, workload};
use serde_json::Value;

use crate::{need, stderr};

fn report() -> (Option<i32>, Value) {
    // Only `--backend` chooses, so that no variable can cause a write to a register.
    let mut command = pmukit();
    command.args(["doctor", "--verify", "--json"]).env("PMUKIT_BACKEND", "perfctr");
    let output = command.output().unwrap();
    let report = serde_json::from_slice(&output.stdout);
    (output.status.code(), report.unwrap_or_else(|_| panic!("{}", stderr(&output))))
}

#[test]
fn every_path_passes_where_instructions_count() {
    need!("instructions:u");
    crate::hardware::allow_user_reads();
    let (status, report) = report();
    assert_eq!((status, &report["verdict"]), (Some(0), &"passed".into()), "{report:#}");
    let checks = report["checks"].as_array().unwrap().iter();
    let checks: Vec<_> = checks.filter(|check| check["event"] == "instructions:u").collect();
    assert!(checks.iter().take(3).map(|it| &it["path"]).eq(&[
        "system-call",
        "user-space",
        "command"
    ]));
    if in_guest() {
        for check in &checks[..2] {
            assert_eq!(check["measured"], 4_000_000, "{check:#}");
        }
        assert_eq!(checks[2]["verdict"], "passed", "{report:#}");
    }
}

#[test]
fn other_work_than_the_known_loop_fails() {
    need!("instructions:u");
    let half_as_long = |turns: std::num::NonZeroU32| {
        let mut command = workload();
        command.args(["spin", &turns.to_string()]);
        command
    };
    let checks = verify(&Target::host(), BackendKind::Perf, Some(&half_as_long));
    let check = checks.iter().find(|check| check.path == Path::Command).unwrap();
    assert_eq!(check.verdict(), Verdict::Failed, "{check:?}");
}

#[test]
fn without_a_pmu_nothing_passes_host_only() {
    if !Target::host().sysfs().unwrap().core_pmus().is_empty() {
        skip!("this machine has a PMU");
    }
    let (status, report) = report();
    assert_eq!((status, &report["verdict"]), (Some(4), &"skipped".into()));
    for check in report["checks"].as_array().unwrap() {
        assert_eq!((&check["backend"], &check["cause"]), (&"perf".into(), &"no-pmu".into()));
    }
    let text = pmukit().args(["doctor", "--verify"]).output().unwrap().stdout;
    let text = String::from_utf8(text).unwrap();
    assert!(text.starts_with("Nothing was verified") && text.contains("no PMU"), "{text}");
}

#[test]
fn the_report_names_the_kernel_but_no_host_or_folder() {
    let (_, report) = report();
    let names = rustix::system::uname();
    assert_eq!(report["kernel"]["release"], names.release().to_str().unwrap());
    assert!(report["pmus"].as_array().unwrap().iter().any(|pmu| pmu["name"] == "software"));
    let text = report.to_string();
    let host = format!("\"{}\"", names.nodename().to_string_lossy());
    assert!(!text.contains(&host) && !text.contains("\"/") && !text.contains("`/"), "{text}");
}
