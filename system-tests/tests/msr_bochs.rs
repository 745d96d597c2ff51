//! Prescott and Penryn under Bochs, which stores PMU registers and never counts, beside Linux's own
//! drivers for them: `cargo xtask vm bochs`.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod msr_guest;

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use msr_guest::{command, json, model, output, peek, poke, require_guest, says};
use pmukit::Target;
use pmukit::resolve::Syntax;
use pmukit_core::{Admission, Backend, Reading, Scope, Session, Status, Tally};
use pmukit_msr::Msr;
use pmukit_perf::PerfEvent;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

type Registers = BTreeMap<u32, u64>;

fn is_prescott() -> bool {
    model().starts_with("p4")
}

fn controls() -> Registers {
    let addresses: Vec<u32> = match is_prescott() {
        true => (0x360..=0x371).chain(0x3a0..=0x3e1).chain([0x3f1, 0x3f2]).collect(),
        false => vec![0x186, 0x187, 0x38d, 0x38f],
    };
    addresses.into_iter().map(|address| (address, peek(0, address))).collect()
}

/// The CCCRs or event selects whose enable bit is set.
fn enabled(registers: &Registers) -> Registers {
    let (range, bit) = if is_prescott() { (0x360..=0x371, 12) } else { (0x186..=0x187, 22) };
    registers
        .range(range)
        .filter(|&(_, value)| value >> bit & 1 == 1)
        .map(|(&at, &it)| (at, it))
        .collect()
}

#[track_caller]
fn started(backend: &dyn Backend, list: &str) -> Box<dyn Session> {
    let events = Target::host().resolve(list, Syntax::default()).unwrap();
    let mut session = backend.open(&events, &Scope::Cpus("0".parse().unwrap())).unwrap();
    let admitted = session.admissions().iter().all(|it| matches!(it, Admission::Counting(_)));
    assert!(admitted, "{list} on {}: {:?}", backend.name(), session.admissions());
    session.start().unwrap();
    session
}

/// What `backend` programs for `event`, without interrupt bits. Either may choose any of the
/// event's counters, and either ESCR of its pair.
fn programmed(backend: &dyn Backend, event: &str) -> Vec<(u32, u64)> {
    controls().into_keys().filter(|&address| address != 0x38f).for_each(|at| poke(0, at, 0));
    let _session = started(backend, event);
    let neutral = |(address, value): (u32, u64)| match address {
        0x186 | 0x187 => (0x186, value & !(1 << 20)),
        0x360..=0x371 => (0x360, value & !(3 << 26)),
        0x3a0..=0x3e1 => (address & !1, value),
        _ => (address, value),
    };
    controls().into_iter().filter(|&(at, value)| value != 0 && at != 0x38f).map(neutral).collect()
}

#[test]
fn registers_agree_with_linux() {
    require_guest!("bochs");
    // Linux maps the generic events itself. Core 2's fixed counters crash it under Bochs.
    let generic = ["cache-references:u", "cache-misses:k", "branches", "branch-misses:u"];
    let particular: &[&str] = match is_prescott() {
        true => &[
            "instructions:u",
            "cycles",
            "ITLB_reference.MISS:u",
            "page_walk_type.DTMISS:k",
            "MOB_load_replay.NO_STA",
            "memory_cancel.64K_CONF:u",
            "load_port_replay.SPLIT_LD:u",
            "x87_FP_uop.ALL:u",
            "uop_queue_writes.FROM_ROM:u",
            "retired_branch_type.CALL:u",
            "TC_misc.FLUSH:u",
            "resource_stall.SBFULL:u",
            "BPU_fetch_request.TCMISS:u",
            "replay_event:NBOGUS:L1_LD_MISS:u",
        ],
        false => &["bus-cycles:u", "r2844f2e:u", "r1c400a0:k", "L2_LINES_IN:u", "MUL:u"],
    };
    let disagreements = generic.iter().chain(particular).filter_map(|event| {
        let linux = programmed(&PerfEvent::default().without_user_reads(), event);
        let ours = programmed(&Msr::default(), event);
        (linux.is_empty() || ours != linux).then(|| format!("{event}: {ours:x?}, not {linux:x?}\n"))
    });
    let disagreements: String = disagreements.collect();
    assert!(disagreements.is_empty(), "{disagreements}");
}

/// Leaves what Linux leaves behind, so that restoring is more than zeroing.
fn used_machine() -> Registers {
    drop(started(&PerfEvent::default().without_user_reads(), "branch-misses:u,cache-misses:u"));
    controls()
}

/// A `stat` that is counting two events on general counters.
fn counting_stat() -> Child {
    let third = if is_prescott() { "" } else { ",instructions" };
    let busy = enabled(&controls()).len();
    let mut stat = command(&format!("stat --backend msr -C 0 -e branches,cache-misses{third} --"));
    stat.args(["sh", "-c", "touch /tmp/counting; exec sleep 600"]);
    let child = stat.process_group(0).stderr(Stdio::null()).spawn().unwrap();
    let began = Instant::now();
    while std::fs::remove_file("/tmp/counting").is_err() {
        assert!(began.elapsed() < Duration::from_secs(60), "stat did not start");
        std::thread::sleep(Duration::from_millis(50));
    }
    assert_eq!(enabled(&controls()).len(), busy + 2);
    child
}

fn kill(mut stat: Child) {
    kill_process_group(Pid::from_child(&stat), Signal::KILL).unwrap();
    stat.wait().unwrap();
}

#[test]
fn after_kill_9_recovery_restores_every_control_register() {
    require_guest!("bochs");
    let before = used_machine();
    let stat = counting_stat();
    let name = if is_prescott() { "retired_branch_type" } else { "BR_INST" };
    says(&mut command("msr status"), 0, &[name, &format!("pmukit, process {}", stat.id())]);
    assert_eq!(json("msr recover --json")["journals"][0]["outcome"], "running");
    kill(stat);
    assert_eq!(enabled(&controls()).len(), 2);
    says(&mut command("msr status"), 0, &["dead: run `pmukit msr recover`"]);
    says(&mut command("msr recover --dry-run"), 0, &["wrmsr -p 0"]);
    assert_eq!(json("msr recover --json")["journals"][0]["outcome"], "restored");
    assert_eq!(controls(), before);

    kill(counting_stat());
    says(&mut command("stat --backend msr -C 0 -e branches -- true"), 0, &["left behind"]);
    assert_eq!(controls(), before);
}

#[test]
fn a_signal_restores_them() {
    require_guest!("bochs");
    let before = used_machine();
    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        let mut stat = counting_stat();
        kill_process(Pid::from_child(&stat), signal).unwrap();
        stat.wait().unwrap();
        assert_eq!(controls(), before, "{signal:?}");
    }
    assert_eq!(output(&mut command("msr recover"), 0), "nothing to recover\n");
}

#[test]
#[allow(clippy::exit, reason = "it is what is tested")]
fn exit_without_a_drop_restores_them() {
    require_guest!("bochs");
    if std::env::var_os("EXIT_WHILE_COUNTING").is_some() {
        let _session = started(&Msr::default(), "branches");
        std::process::exit(enabled(&controls()).len() as i32);
    }
    let before = used_machine();
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    output(again.arg("exit_without_a_drop").env("EXIT_WHILE_COUNTING", "1"), 1);
    assert_eq!(controls(), before);
}

#[test]
fn it_plans_around_perf() {
    require_guest!("bochs");
    let _perf = started(&PerfEvent::default().without_user_reads(), "cache-references:u");
    let with_perf = controls();
    let ours = started(&Msr::default(), "cache-misses:u");
    let with_both = enabled(&controls());
    assert_eq!(with_both.len(), 2);
    assert!(enabled(&with_perf).iter().all(|(address, value)| with_both[address] == *value));
    drop(ours);
    assert_eq!(controls(), with_perf);
}

#[test]
fn a_count_is_read_and_a_change_of_selector_is_noticed() {
    require_guest!("bochs");
    let mut session = started(&Msr::default(), "cache-misses:u");
    let (selector, value) = enabled(&controls()).pop_first().unwrap();
    let mut reading = || {
        let mut tallies = [Tally::default()];
        session.read(&mut tallies).unwrap();
        Reading::from(tallies[0])
    };
    // Bochs never counts, so the test moves the counter.
    poke(0, selector - if is_prescott() { 0x360 - 0x300 } else { 0x186 - 0xc1 }, 1_234);
    assert_eq!(reading().value(), Some(1_234));
    poke(0, selector, value ^ 1 << 18);
    assert_eq!(reading().status(), Status::Disturbed);
    poke(0, selector, value);
}

#[test]
fn a_dry_run_of_stat_changes_nothing() {
    require_guest!("bochs");
    let before = used_machine();
    let write = if is_prescott() { "0x3c2 0x8003c04" } else { "0x186 0x4100c4" };
    says(&mut command("stat --backend msr --dry-run -C 0 -e branches:u -- true"), 0, &[write]);
    assert_eq!(controls(), before);
}

#[test]
fn the_cpu_refuses_absent_registers_and_reserved_bits() {
    require_guest!("bochs");
    says(&mut command("msr read 0x777"), 4, &["CPU 0 has no register 0x777"]);
    says(&mut command("msr write 0x186 0x200000"), 4, &["refused 0x200000", "reserved bit"]);
    if !is_prescott() {
        says(&mut command("msr write perfevtsel0 0x100c5"), 0, &["-> 0x100c5", "MISPRED"]);
        says(&mut command("msr read IA32_PERFEVTSEL0"), 0, &["0x100c5", "MISPRED"]);
    }
}
