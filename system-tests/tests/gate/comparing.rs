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
