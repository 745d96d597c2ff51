//! `-d`, breakpoints, patterns of tracepoints, and the tool events.

use std::path::Path;
use std::process::Command;

use pmukit_system_tests::skip;

use crate::{both, need_perf};

#[test]
fn each_d_adds_perfs_events_host_only() {
    need_perf!();
    if Path::new("/sys/bus/event_source/devices/cpu_atom").exists() {
        skip!("on a hybrid CPU perf has a row for each type of core");
    }
    for (flag, events) in [("-d", 5), ("-dd", 11), ("-d -d --detailed", 13)] {
        let runs = both(&format!("$TOOL stat -x@ -e faults:u {flag} true"));
        // perf marks the events that it narrows to user code, even those that then fail.
        let [perfs, ours] = runs.each_ref().map(|run| {
            let names = run.column(2).into_iter().filter(|name| !name.is_empty());
            names.map(|name| name.trim_end_matches(":u")).collect::<Vec<_>>()
        });
        assert_eq!((&ours, ours.len()), (&perfs, events));
    }
}

#[test]
fn breakpoints_count_each_access_host_only() {
    let program = concat!(env!("OUT_DIR"), "/watched");
    let Ok(printed) = Command::new(program).output() else { skip!("needs the fixture") };
    let printed = String::from_utf8(printed.stdout).unwrap();
    let (data, code) = printed.trim().split_once(' ').unwrap();
    let events = format!("-e mem:{data}:w:u,mem:{data}/8:rw:u,mem:{code}:x:u,mem:{data}:u");
    need_perf!(events);
    for run in both(&format!("$TOOL stat -x@ {events} {program}")) {
        assert_eq!(run.column(0), ["1000", "1500", "1000", "1500"]);
    }
}

#[test]
fn a_pattern_counts_each_tracepoint_that_matches() {
    // perf would mount it.
    if !Path::new("/sys/kernel/tracing/events/syscalls").exists() {
        skip!("needs tracefs, mounted and readable");
    }
    need_perf!("-e syscalls:sys_enter_write");
    let events = "'syscalls:sys_enter_writ*,sysc*:sys_exit_p[w]rite6?'";
    let runs =
        both(&format!("$TOOL stat -x@ -e {events} dd if=/dev/zero of=/dev/null bs=1 count=300"));
    let [perfs, ours] = runs.each_ref().map(|run| {
        let mut rows: Vec<_> = run.rows().iter().map(|row| (row[2], row[0])).collect();
        rows.sort_unstable();
        rows
    });
    assert_eq!((&ours, ours.len()), (&perfs, 3));
    assert!((300..310).contains(&ours[0].1.parse().unwrap()), "{ours:?}");
}

#[test]
fn the_tool_events_are_the_commands_times_host_only() {
    const EVENTS: [&str; 4] = ["duration_time", "user_time", "system_time", "task-clock"];
    need_perf!(format!("-e {}", EVENTS.join(",")));
    let work = "$WORK spin 1000000000 touch 20000 sleep 300";
    for run in both(&format!("$TOOL stat -x@ -e {} {work}", EVENTS.join(","))) {
        assert!(run.column(2).iter().map(|name| name.trim_end_matches(":u")).eq(EVENTS));
        assert_eq!(run.column(1), ["ns", "ns", "ns", "msec"]);
        // To perf, a time of 0 is not counted.
        let [wall, user, system, clock] =
            [0, 1, 2, 3].map(|row| run.column(0)[row].parse().unwrap_or(0_f64));
        assert!(user > 0.0 && wall > user + system + 0.25e9, "{}", run.text);
        assert!((0.5..1.5).contains(&((user + system) / (clock * 1e6))), "{}", run.text);
    }
}
