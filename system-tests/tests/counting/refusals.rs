//! Each obstacle, met for real, is named by `stat` and by `doctor`.

#![allow(unsafe_code, reason = "a child's limits and filters are set between its fork and exec")]

use std::os::unix::process::CommandExt;
use std::process::Command;

use pmukit::{Cause, Counters};
use pmukit_system_tests::{in_guest, pmukit, skip};
use rustix::process::{Resource, Rlimit, setrlimit};
use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};
use serde_json::Value;

use crate::{need, object, stat, stderr};

const NOBODY: u32 = 65534;

/// What `doctor` finds about `subject` for perf_event, when run as `prepare` sets it up.
fn doctor(subject: &str, prepare: impl FnOnce(&mut Command) -> &mut Command) -> Value {
    let output = prepare(pmukit().args(["doctor", "--json"])).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let findings = report["backends"][0]["findings"].as_array().unwrap();
    findings.iter().find(|finding| finding["subject"] == subject).unwrap().clone()
}

#[track_caller]
fn assert_refused(command: &mut Command, says: &str) {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(125), "{}", stderr(&output));
    assert!(stderr(&output).contains(says), "{}", stderr(&output));
    assert!(output.stdout.is_empty(), "the command ran");
}

fn descriptor_limit(command: &mut Command, soft: u64, hard: u64) -> &mut Command {
    let limit = Rlimit { current: Some(soft), maximum: Some(hard) };
    // SAFETY: one system call.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, limit)?)) }
}

fn without(command: &mut Command, capability: CapabilitySet) -> &mut Command {
    // SAFETY: one system call.
    unsafe { command.pre_exec(move || Ok(remove_capability_from_bounding_set(capability)?)) }
}

/// Makes `perf_event_open` fail in the child as it does under a container's default profile.
fn filtered(command: &mut Command, errno: i32) -> &mut Command {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, libc::SYS_perf_event_open as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | errno as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    // SAFETY: two system calls, of which the second reads a program that outlives it.
    unsafe {
        command.pre_exec(move || {
            rustix::thread::set_no_new_privs(true)?;
            let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
            match libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) {
                0 => Ok(()),
                _ => Err(std::io::Error::last_os_error()),
            }
        })
    }
}

#[test]
fn hardware_events_either_pass_the_self_test_or_are_explained_in_one_line() {
    need!("page-faults");
    let finding = doctor("hardware events", |command| command);
    let output = stat("", "").output().unwrap();
    assert!(output.status.success());
    match Counters::this_thread("instructions").map_err(|error| error.failure().unwrap().cause()) {
        Ok(_) => assert_eq!(finding["ok"], true, "{finding}"),
        Err(cause) => {
            assert_eq!((cause, &finding["cause"]), (Cause::NoPmu, &"no-pmu".into()));
            assert_eq!(stderr(&output).matches("privileges will not help").count(), 1);
            assert_refused(&mut stat("-e cycles,instructions", "ready"), "PMU");
            assert_refused(&mut stat("--strict -e page-faults,cycles", "ready"), "PMU");
        }
    }
}

#[test]
fn seccomp_is_named() {
    need!("page-faults");
    for errno in [libc::EPERM, libc::ENOSYS] {
        assert_refused(filtered(&mut stat("-e page-faults", "ready"), errno), "seccomp");
        assert_eq!(
            doctor("software events", |command| filtered(command, errno))["cause"],
            "seccomp"
        );
    }
}

#[test]
fn the_descriptor_limit_is_raised_if_it_may_be_and_else_named_with_the_need() {
    need!("page-faults");
    let hundred = format!("--json -e {}", ["page-faults"; 100].join(","));
    assert_refused(
        descriptor_limit(&mut stat(&hundred, "ready"), 64, 64),
        "need 100 file descriptors",
    );
    let output =
        descriptor_limit(&mut stat(&format!("-r 2 {hundred}"), ""), 64, 512).output().unwrap();
    assert_eq!(object(&output)["events"][99]["status"], "measured");
    let finding = doctor("descriptor limit", |command| descriptor_limit(command, 64, 512));
    assert!(finding["message"].as_str().unwrap().starts_with("64 (hard limit 512)"));
}

#[test]
fn paranoid_levels_and_capabilities_are_tried_and_told_apart() {
    if !in_guest() {
        skip!("only a guest's settings may be changed");
    }
    let set_level = |level| std::fs::write("/proc/sys/kernel/perf_event_paranoid", level).unwrap();
    let container = |command: &mut Command| {
        without(without(command, CapabilitySet::SYS_ADMIN), CapabilitySet::PERFMON);
    };

    set_level("2");
    let narrowed =
        object(&stat("--json -e instructions,context-switches", "").uid(NOBODY).output().unwrap());
    assert_eq!(narrowed["events"][0]["privilege"], "u");
    // Counted for user code alone, context switches would be a believable 0.
    assert_eq!(narrowed["events"][1]["cause"], "paranoid");
    assert_refused(stat("-e instructions:k", "ready").uid(NOBODY), "perf_event_paranoid=1");
    assert_refused(stat("-a -e instructions", "ready").uid(NOBODY), "perf_event_paranoid=0");
    assert_refused(stat("-p 1 -e instructions", "ready").uid(NOBODY), "may not trace");
    assert_eq!(
        doctor("counting in the kernel", |command| command.uid(NOBODY))["cause"],
        "paranoid"
    );

    let mut perfmon_only = stat("--json -e instructions", "");
    let honoured = object(&without(&mut perfmon_only, CapabilitySet::SYS_ADMIN).output().unwrap());
    assert_eq!(honoured["events"][0]["privilege"], "uk");
    let finding = doctor("counting in the kernel", |command| {
        container(command);
        command
    });
    assert_eq!(finding["cause"], "capability");

    set_level("3");
    assert_refused(stat("-e instructions", "ready").uid(NOBODY), "perf_event_paranoid=2");
    assert_refused(
        without(&mut stat("-e instructions", "ready"), CapabilitySet::SYS_ADMIN),
        "only CAP_SYS_ADMIN",
    );
    assert_eq!(std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap(), "3\n");
}
