//! Breakpoints, patterns of tracepoints, and perf's tool events.

use pmukit_core::ToolEvent;

use super::Syntax::Perf;
use super::{check, cpu, one};

#[test]
fn a_breakpoint_has_perfs_defaults() {
    let target = cpu("skylake");
    // `bp_addr`, `bp_len` and `bp_type`, as `perf stat -vv` shows them.
    for (text, expected) in [
        ("mem:0x404020", (0x404020, 4, 3)),
        ("mem:0x404020:u", (0x404020, 4, 3)),
        ("mem:4096/8:w:u", (4096, 8, 2)),
        ("mem:0x1000/2:r", (0x1000, 2, 1)),
        ("mem:0x1000/8:x", (0x1000, 8, 4)),
    ] {
        let attr = target.perf_event_attr(text, Perf).unwrap();
        assert_eq!((attr.r#type, attr.config), (5, 0), "{text}");
        assert_eq!((attr.config1, attr.config2, attr.bp_type), expected, "{text}");
    }
    check(
        &target,
        Perf,
        &[
            ("mem:0x10/8:w:u,faults", "5:0x0:0x10 u, 1:0x2"),
            ("mem:counter:w", "malformed `counter`"),
            ("mem:0x10/0", "malformed `0`"),
            ("mem:0x10:wx", "malformed `wx`"),
        ],
    );
}

#[test]
fn a_pattern_gives_each_tracepoint_that_matches() {
    let files = [
        ("sched/enable", "0"),
        ("sched/sched_switch/id", "1"),
        ("syscalls/sys_enter_read/id", "2"),
        ("syscalls/sys_enter_readv/id", "3"),
        ("syscalls/sys_exit_read/id", "4"),
    ];
    let files = files.map(|(path, id)| (format!("kernel/tracing/events/{path}"), id.into()));
    let target = cpu("skylake").with_kernel(Vec::from(files));
    check(
        &target,
        Perf,
        &[
            ("syscalls:sys_enter_read*", "2:0x2, 2:0x3"),
            ("sched:*", "2:0x1"),
            ("s*:*_read:k", "2:0x2 k, 2:0x4 k"),
            ("sched:none*", "unavailable"),
        ],
    );
    assert_eq!(one(&target, Perf, "*:*v:k").name, "syscalls:sys_enter_readv:k");
    check(&cpu("skylake"), Perf, &[("sched:*,*:x", "unavailable, unavailable")]);
}

#[test]
fn a_tool_event_is_no_counters() {
    let event = one(&cpu("skylake"), Perf, "user_time:u");
    assert!(event.tool == Some(ToolEvent::User) && event.unavailable.is_some());
}
