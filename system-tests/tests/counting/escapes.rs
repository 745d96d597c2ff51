//! Work that gets away from a command's counters is never `measured`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use pmukit::{Cause, Counters, Status};
use pmukit_system_tests::{OrdinaryUser, program, skip};
use serde_json::Value;

use crate::{need, object};

macro_rules! user {
    () => {
        match OrdinaryUser::at_level_2() {
            Ok(user) => user,
            Err(reason) => skip!("{reason}"),
        }
    };
}

fn faults(user: &OrdinaryUser, flags: &str, script: &str) -> Value {
    let line = format!("pmukit stat --json {flags} -e page-faults -- sh -c '{script}'");
    let result = object(&user.shell(line).output().unwrap());
    let event = result["events"][0].clone();
    assert_eq!(result["shortfalls"][0]["kind"] == "escaped", event["cause"] == "escaped");
    event
}

#[track_caller]
fn assert_escaped(event: &Value, says: &str) {
    assert_eq!(
        (&event["status"], &event["value"], &event["cause"]),
        (&"disturbed".into(), &Value::Null, &"escaped".into())
    );
    assert!(event["reason"].as_str().unwrap().contains(says), "{event:#}");
}

#[test]
fn a_program_that_may_not_be_read_is_named() {
    let user = user!();
    if fs::read_to_string("/proc/sys/fs/suid_dumpable").unwrap().trim() == "1" {
        skip!("this kernel lets counters follow every program");
    }
    if pmukit_perf::allowed_cpus().unwrap().len() > 64 {
        skip!("children are not watched on so many CPUs");
    }
    let secret = user.home().join("secret");
    assert!(Command::new("cp").arg(program("workload")).arg(&secret).status().unwrap().success());
    let readable = faults(&user, "", "./secret touch 2000; true");
    assert!(readable["status"] == "measured" && readable["value"].as_u64() > Some(2000));

    fs::set_permissions(&secret, Permissions::from_mode(0o111)).unwrap();
    assert_escaped(&faults(&user, "", "./secret touch 2000; true"), "`secret`");
    assert_escaped(&faults(&user, "-i", "exec ./secret touch 2000"), "`secret`");
    assert_eq!(faults(&user, "-i", "./secret touch 2000; true")["status"], "measured");
    // Far more is reported of these than a buffer holds.
    let many = "for i in $(seq 150); do workload; done";
    assert_eq!(faults(&user, "", many)["status"], "measured");
    assert_escaped(&faults(&user, "", &format!("{many}; sleep 0.2; ./secret; true")), "`secret`");
}

/// The kernel closes the /proc files of such a program to it, as of one with file capabilities.
#[test]
fn pmukit_itself_works_when_it_may_not_be_read() {
    let user = user!();
    let secret = user.home().join("secret");
    assert!(Command::new("cp").arg(program("pmukit")).arg(&secret).status().unwrap().success());
    fs::set_permissions(&secret, Permissions::from_mode(0o111)).unwrap();
    let line = "workload sleep 60000 >/dev/null 2>&1 & sleep 0.2; \
        ./secret stat --json --timeout 10 -e page-faults -p $!; kill $!";
    assert_eq!(object(&user.shell(line).output().unwrap())["notes"], serde_json::json!([]));
}

#[test]
fn a_child_left_running_is_marked_unless_children_are_left_out() {
    let user = user!();
    let stray = "workload sleep 60000 touch 2000 >/dev/null 2>&1 & echo $! >> strays";
    let (with_children, without) = (faults(&user, "", stray), faults(&user, "-i", stray));
    assert!(user.shell("kill $(cat strays)").status().unwrap().success());
    assert_escaped(&with_children, "left a child running");
    assert_eq!(without["status"], "measured");
    let waited = faults(&user, "", "workload touch 2000 & wait");
    assert!(waited["status"] == "measured" && waited["value"].as_u64() > Some(2000));
}

#[test]
fn a_program_learns_of_it_and_may_still_stop_a_running_command() {
    need!("page-faults");
    let mut command = Command::new("sh");
    command.args(["-c", "exec 3<&0; cat <&3 &"]).stdin(std::process::Stdio::piped());
    let (mut counters, mut child) = Counters::command(command, "page-faults").unwrap();
    let _keeps_cat_waiting = child.stdin.take();
    child.wait().unwrap();
    let readings = counters.stop().unwrap();
    assert_eq!(readings.get(0).unwrap().status(), Status::Disturbed);
    assert_eq!(readings.missed_work().map(|it| it.cause()), Some(Cause::Escaped));

    let mut command = Command::new("cat");
    command.stdin(std::process::Stdio::piped());
    let (mut counters, mut child) = Counters::command(command, "page-faults").unwrap();
    assert_eq!(counters.stop().unwrap().missed_work(), None);
    child.wait().unwrap();
}
