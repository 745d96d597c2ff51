//! One address means different code in different processes, and at different times.

use pmukit_core::{ProcessId, ThreadId};
use pmukit_profile::{Collector, Mapping};

use crate::{collector, folded, sample};

fn ids(id: u32) -> (ProcessId, ThreadId) {
    (ProcessId(id), ThreadId(id))
}

fn map(collector: &mut Collector, process: u32, start: u64, end: u64, name: &str) {
    collector.map(ProcessId(process), &Mapping::new(start..end, 0, name));
}

/// Starts from process 1, `shell`, with `[a]` at 0x1000 to 0x4000.
#[track_caller]
fn check(then: impl FnOnce(&mut Collector), samples: &[(u32, &[u64])], expected: &[&str]) {
    let mut collector = collector();
    collector.name_thread(ProcessId(1), ThreadId(1), "shell");
    map(&mut collector, 1, 0x1000, 0x4000, "[a]");
    then(&mut collector);
    for &(process, stack) in samples {
        collector.sample(&sample(process, stack), 1, 0);
    }
    assert_eq!(folded(&collector.finish()), expected);
}

#[test]
fn a_child_starts_with_a_copy_that_later_mappings_do_not_share() {
    let then = |collector: &mut Collector| {
        collector.fork(ids(1), ids(2));
        map(collector, 2, 0x2000, 0x3000, "[b]");
    };
    let samples: [(_, &[_]); 4] = [(1, &[0x2010]), (2, &[0x2010]), (2, &[0x3010]), (1, &[0x3010])];
    check(then, &samples, &["shell;[a]+0x1010 1", "shell;[a]+0x2010 2", "shell;[b]+0x10 1"]);
}

#[test]
fn exec_forgets_the_old_program() {
    let then = |collector: &mut Collector| {
        collector.exec(ProcessId(1));
        collector.name_thread(ProcessId(1), ThreadId(1), "tool");
    };
    check(then, &[(1, &[0x1010])], &["tool;[unknown]+0x1010 1"]);
}

#[test]
fn a_library_loaded_over_another_takes_only_later_samples() {
    let then = |collector: &mut Collector| {
        collector.sample(&sample(1, &[0x1010]), 1, 0);
        map(collector, 1, 0x1000, 0x2000, "[b]");
    };
    check(then, &[(1, &[0x1010])], &["shell;[a]+0x10 1", "shell;[b]+0x10 1"]);
}

#[test]
fn a_process_outlives_its_main_thread_and_its_id_can_be_reused() {
    let then = |collector: &mut Collector| {
        collector.fork(ids(1), ids(2));
        collector.exit(ProcessId(2), ThreadId(2));
        collector.fork(ids(1), ids(2));
        collector.fork(ids(1), (ProcessId(1), ThreadId(3)));
        collector.exit(ProcessId(1), ThreadId(1));
        for (process, thread) in (10..2000).map(ids) {
            collector.fork(ids(2), (process, thread));
            collector.exit(process, thread);
        }
    };
    check(then, &[(1, &[0x1010]), (2, &[0x1010])], &["[a]+0x10 1", "shell;[a]+0x10 1"]);
}

#[test]
fn callers_point_into_their_call_and_end_at_rubbish() {
    check(|_| {}, &[(1, &[0x1010, 0x4000, 0x7, 0x1020])], &["shell;[a]+0x2fff;[a]+0x10 1"]);
}
