//! `pmukit record`: statuses and files. What the samples say is tested in `system-tests`.

#![cfg(target_os = "linux")]

use std::fs;

use crate::pmukit;

fn can_sample() -> bool {
    let refusal = pmukit::Counters::this_thread("page-faults:u").err();
    refusal.inspect(|error| eprintln!("skipped: {error}")).is_none()
}

/// Records over an earlier profile, and checks the status, the message and where that profile is.
#[track_caller]
fn check(arguments: &[&str], status: i32, says: &str, earlier_is_at: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("pmukit.pb.gz"), "earlier").unwrap();
    let run =
        pmukit().current_dir(folder.path()).arg("record").args(arguments).assert().code(status);
    let said = String::from_utf8_lossy(&run.get_output().stderr).into_owned();
    assert!(said.contains(says), "{arguments:?}: {said}");
    for file in fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap()) {
        if earlier_is_at.iter().any(|name| file.file_name() == *name) {
            assert_eq!(fs::read(file.path()).unwrap(), b"earlier");
        } else {
            pmukit().arg("report").arg(file.path()).assert().success();
        }
    }
    assert!(earlier_is_at.iter().all(|name| folder.path().join(name).exists()));
}

#[test]
fn a_failed_run_never_destroys_the_earlier_profile() {
    if !can_sample() {
        return;
    }
    let (in_place, set_aside) = (&["pmukit.pb.gz"], &["pmukit.pb.gz.old"]);
    check(&["true"], 0, "Wrote pmukit.pb.gz", set_aside);
    check(&["sh", "-c", "exit 3"], 3, "incomplete: the command ended with status 3", set_aside);
    check(&["sh", "-c", "sleep 5 >&- 2>&- &"], 0, "left processes running", set_aside);
    check(&["--dry-run", "true"], 0, "", in_place);
    check(&["--call-graph", "true"], 125, "expected `fp[,DEPTH]`", in_place);
    check(&["-F", "999999999", "--strict-freq", "true"], 125, "allows fewer", in_place);
    check(&["-gb", "true"], 125, "`-b` is a flag of `perf record` that pmukit lacks", in_place);
    check(&["--uid=0", "true"], 125, "processes to -p", in_place);
    check(&["sh", "-c", "kill -9 $$"], 137, "is kept as", set_aside);
    check(&["/no/such/program"], 127, "cannot run", in_place);
    check(&["/dev/null"], 126, "cannot run", in_place);
    check(&[], 125, "nothing to record", in_place);
    check(&["-e", "cpu-clok", "true"], 125, "cpu-clock", in_place);
    check(&["-c", "0", "true"], 125, "--period", in_place);
    check(&["-c", "9", "-F", "9", "true"], 125, "cannot be used with", in_place);
    check(&["-p", "2147483647"], 125, "no process 2147483647", in_place);
    check(&["-o", "absent/out", "touch", "ran"], 125, "cannot write absent/out", in_place);
    check(&["-o", "/dev/full", "true"], 125, "cannot write /dev/full", in_place);
}

#[test]
fn the_rate_in_force_is_announced() {
    if !can_sample() {
        return;
    }
    for (flags, says) in [
        ("-e cpu-clock", "cpu-clock at 1,999 Hz"),
        ("-e cpu-clock/freq=99/ -c 50000", "at 99 Hz"),
        ("-e cpu-clock -c 100", "with a period of 10,000"),
        ("-e cpu-clock -F 999999999", "perf_event_max_sample_rate"),
        ("--syntax operf -e cpu-clock:250000:0:0:1", "with a period of 250,000"),
        ("-e cpu-clock -F max -NBzP", "cpu-clock at "),
        ("-v -m 100K --call-graph fp", "buffer: 128 KiB"),
        ("-m 99999999999999", "each buffer has"),
        ("--all-user", "only user code"),
        ("-e page-faults --json", "\"schema\": 1"),
    ] {
        check(
            &flags.split(' ').chain(["true"]).collect::<Vec<_>>(),
            0,
            says,
            &["pmukit.pb.gz.old"],
        );
    }
}

#[test]
fn a_report_without_callers_says_how_to_get_them() {
    if !can_sample() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let run = |flags: &str| pmukit().current_dir(folder.path()).args(flags.split(' ')).assert();
    run("record -q -e page-faults -c 1 true").success().stderr_eq("");
    for (flags, status) in [("report --inclusive", 0), ("report --callers main", 2)] {
        let said = run(flags).code(status).get_output().stderr.clone();
        assert!(String::from_utf8_lossy(&said).contains("record -g"), "{flags}");
    }
}
