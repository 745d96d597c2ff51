//! `compare` on real results.

use pmukit_system_tests::pmukit;

use crate::{need, stat_into};

/// Checks that a gate of 1% passes the same work and stops 2% more of it.
#[track_caller]
fn check(flags: &str, step: &str, amount: u64) {
    let folder = tempfile::tempdir().unwrap();
    let (base, new) = (folder.path().join("base.json"), folder.path().join("new.json"));
    stat_into(&base, flags, &format!("{step} {amount:010}"));
    for (amount, status) in [(amount, 0), (amount + amount / 50, 1)] {
        stat_into(&new, flags, &format!("{step} {amount:010}"));
        let output = pmukit()
            .arg("compare")
            .args([&base, &new])
            .args(["--fail-above", "1%"])
            .output()
            .unwrap();
        println!("{}", String::from_utf8_lossy(&output.stdout));
        assert_eq!(output.status.code(), Some(status));
    }
}

#[test]
fn a_loop_made_two_percent_longer_is_a_regression() {
    need!("instructions:u");
    check("-e instructions:u", "spin", 20_000_000);
    check("-r 3 -e instructions:u", "spin", 20_000_000);
}

#[test]
fn two_percent_more_page_faults_are_a_regression() {
    need!("page-faults:u");
    check("-r 5 -e page-faults:u", "touch", 3000);
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn under_valgrind_a_thousandth_more_is_caught_in_two_rounds_host_only() {
    if std::process::Command::new("valgrind").arg("--version").output().is_err() {
        pmukit_system_tests::skip!("Valgrind is not installed");
    }
    let workload = pmukit_system_tests::program("workload");
    for (added, status) in [(0, 0), (20_000, 1)] {
        let mut command = pmukit();
        command.current_dir(workload.parent().unwrap()).args(["compare", "--run"]);
        command.args([0, added].map(|more| format!("./workload spin {}", 20_000_000 + more)));
        command.args("--backend valgrind --fail-above 0.05% --time-limit 10m --json".split(' '));
        let output = command.output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{output:?}");
        let found: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        let [base, new] =
            ["base", "new"].map(|it| found["events"][0][it]["value"].as_f64().unwrap());
        assert_eq!((new - base, &found["rounds"]), (f64::from(added), &2.into()));
    }
}
