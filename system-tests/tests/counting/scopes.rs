//! Whose work each named scope counts, shown with page faults.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc;
use std::thread;

use pmukit::{Cause, Children, Counters, CpuNumber, CpuSet, ProcessId, Scope, Status, ThreadId};
use pmukit_system_tests::{pmukit, skip, touch_pages, workload};

use crate::{assert_near, first, first_value, measured, need, object, stat_json};

const FAULTS: &str = "page-faults:u";

/// The caller touches 1,000 pages, a thread that existed before the open 2,000, and a new one 4,000.
fn faults_in(open: impl FnOnce() -> Counters) -> u64 {
    let (go, wait) = mpsc::channel();
    let old = thread::spawn(move || wait.recv().map(|()| touch_pages(2000)));
    measured(&mut open(), || {
        touch_pages(1000);
        go.send(()).unwrap();
        old.join().unwrap().unwrap();
        thread::spawn(|| touch_pages(4000)).join().unwrap();
    })
}

/// A workload that has reached its `ready` step.
fn waiting(steps: &str) -> Child {
    let mut child = workload()
        .args(steps.split(' '))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

fn finish(mut child: Child) {
    writeln!(child.stdin.as_mut().unwrap()).unwrap();
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_thread_counts_its_future_children_only_if_asked() {
    need!("page-faults");
    assert_near(faults_in(|| Counters::this_thread(FAULTS).unwrap()), 1000, 100);
    assert_near(faults_in(|| Counters::thread_and_children(FAULTS).unwrap()), 5000, 100);
}

#[test]
fn a_process_includes_the_threads_that_it_has_already() {
    need!("page-faults");
    let child = waiting("thread ready touch 2000 thread touch 4000");
    let mut whole = Counters::process(ProcessId(child.id()), FAULTS).unwrap();
    let first_thread = Scope::Threads(vec![ThreadId(child.id())], Children::Included);
    let mut first_thread = Counters::builder().scope(first_thread).open(FAULTS).unwrap();
    first_thread.start().unwrap();
    assert_near(measured(&mut whole, || finish(child)), 6000, 100);
    assert_near(first(&first_thread.stop().unwrap()), 0, 100);
}

#[test]
fn a_command_counts_from_its_exec_with_or_without_children() {
    need!("page-faults");
    let mut command = workload();
    command.args(["touch", "3000"]);
    let (mut counters, mut child) = Counters::command(command, FAULTS).unwrap();
    touch_pages(1000);
    child.wait().unwrap();
    assert_near(first(&counters.stop().unwrap()), 3100, 100);

    let steps = "touch 1000 thread touch 4000";
    assert_near(first_value(&stat_json("-e page-faults", steps)), 5100, 100);
    assert_near(first_value(&stat_json("-i -e page-faults", steps)), 1100, 100);
}

#[test]
fn a_commands_set_can_be_changed_after_its_exec() {
    need!("page-faults");
    let mut command = workload();
    command.args(["ready", "touch", "3000"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let (mut counters, mut child) = Counters::command(command, FAULTS).unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    counters.stop().unwrap();
    counters.add("major-faults:u").unwrap();
    assert_near(measured(&mut counters, || finish(child)), 3000, 100);
}

#[test]
fn stat_follows_a_running_process_or_thread_to_its_end() {
    need!("page-faults");
    for flag in ["-p", "-t"] {
        let child = waiting("ready touch 3000");
        let mut stat = pmukit();
        stat.args(["stat", "-x,", "-I", "10", "-e", FAULTS, flag, &child.id().to_string()]);
        let mut stat = stat.stderr(Stdio::piped()).spawn().unwrap();
        let mut intervals = BufReader::new(stat.stderr.take().unwrap()).lines().map(Result::unwrap);
        // The first interval shows that the counters are on.
        assert!(intervals.next().unwrap().contains("<not counted>"));
        finish(child);
        let faults = intervals.filter_map(|line| line.split(',').nth(1)?.parse::<u64>().ok());
        assert_near(faults.sum(), 3000, 100);
        assert!(stat.wait().unwrap().success());
    }
}

#[test]
fn cpus_are_counted_apart_and_an_offline_one_is_an_error() {
    let online = pmukit::online_cpus().unwrap();
    if let Err(error) = Counters::cpus(online.clone(), "cpu-clock") {
        skip!("{error}");
    }
    let result = stat_json("-a -A -e page-faults", "touch 3000");
    let cpus = result["events"][0]["cpus"].as_array().unwrap();
    assert!(
        cpus.iter()
            .map(|cpu| cpu["cpu"].as_u64().unwrap())
            .eq(online.iter().map(|cpu| u64::from(cpu.0)))
    );
    assert_eq!(
        cpus.iter().map(|cpu| cpu["value"].as_u64().unwrap()).sum::<u64>(),
        first_value(&result)
    );
    assert!(first_value(&result) >= 3000);

    let last = online.iter().last().unwrap();
    let output = pmukit()
        .args(["stat", "--json", "--timeout", "20", "-e", "cpu-clock", "-C", &last.to_string()])
        .output()
        .unwrap();
    assert!(first_value(&object(&output)) >= 19_000_000);

    let beyond = CpuSet::from_iter([last, CpuNumber(last.0 + 1)]);
    let error = Counters::cpus(beyond, "cpu-clock").unwrap_err();
    assert_eq!(error.failure().unwrap().cause(), Cause::CpuOffline);
}

#[test]
fn a_process_that_keeps_starting_threads_is_attached_to_host_only() {
    need!("page-faults");
    let (stop, stopped) = mpsc::channel::<()>();
    let churn = thread::spawn(move || {
        while stopped.try_recv() == Err(mpsc::TryRecvError::Empty) {
            thread::spawn(|| ()).join().unwrap();
        }
    });
    let opened =
        Counters::process(ProcessId(std::process::id()), "page-faults").map(|it| it.notes());
    drop(stop);
    churn.join().unwrap();
    assert_eq!(opened.unwrap(), [""; 0]);
}

#[test]
fn a_reset_also_forgets_children_that_have_exited() {
    need!("page-faults");
    let mut counters = Counters::thread_and_children(FAULTS).unwrap();
    assert_eq!(counters.read().unwrap().get(0).unwrap().status(), Status::NotCounted);
    counters.start().unwrap();
    workload().args(["touch", "4000"]).status().unwrap();
    counters.reset().unwrap();
    touch_pages(1000);
    assert_near(first(&counters.stop().unwrap()), 1000, 100);
}

#[test]
#[allow(unsafe_code, reason = "the standard library cannot fork without an exec")]
fn a_forked_child_cannot_read_or_stop_its_parents_counters() {
    need!("page-faults");
    let events =
        if Counters::this_thread("instructions:u").is_ok() { "instructions:u" } else { FAULTS };
    let mut counters = Counters::this_thread(events).unwrap();
    counters.start().unwrap();
    // SAFETY: the child only allocates, which glibc allows, and leaves through `_exit`.
    let status = unsafe {
        let child = libc::fork();
        if child == 0 {
            let refused = counters.read().is_err() && counters.stop().is_err();
            drop(counters);
            libc::_exit((!refused).into());
        }
        let mut status = -1;
        libc::waitpid(child, &mut status, 0);
        status
    };
    assert_eq!(status, 0);
    assert!(measured(&mut counters, || touch_pages(1000)) >= 1000);
}
