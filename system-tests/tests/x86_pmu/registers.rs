//! The MSR back end shares the counters' registers, and leaves them as it found them.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use pmukit::Target;
use pmukit::resolve::Syntax;
use pmukit_core::{Admission, Backend, Reading, Scope, Session, Status, Tally};
use pmukit_msr::Msr;
use pmukit_perf::PerfEvent;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::msr_guest::{command, json, model, output, peek, poke, require_guest, says, shell};
use crate::{is_pentium_4, only_on, require_perf_event};

type Registers = BTreeMap<u32, u64>;

/// CPU 0's CCCRs or event selects, and their enable bit.
fn selectors() -> (Vec<u32>, u32) {
    match model().as_str() {
        "pentium4" => ((0x360..=0x371).collect(), 12),
        "zen2-guest" => ((0xc001_0000..0xc001_0004).collect(), 22),
        "zen2" | "zen4" => ((0xc001_0200..0xc001_020c).step_by(2).collect(), 22),
        "core2" => ((0x186..0x188).collect(), 22),
        "skylake" => ((0x186..0x18a).collect(), 22),
        _ => ((0x186..0x18e).collect(), 22),
    }
}

fn controls() -> Registers {
    let others = match model().as_str() {
        "pentium4" => (0x3a0..=0x3e1).chain([0x3f1, 0x3f2]).collect(),
        "zen2" | "zen2-guest" => vec![],
        "zen4" => vec![0xc000_0301],
        "core2" => vec![0x38d, 0x38f],
        _ => vec![0x38d, 0x38f, 0x1a6, 0x1a7, 0x3f7],
    };
    selectors().0.into_iter().chain(others).map(|address| (address, peek(0, address))).collect()
}

fn enabled(registers: &Registers) -> Registers {
    let (selectors, bit) = selectors();
    let values = selectors.into_iter().map(|address| (address, registers[&address]));
    values.filter(|(_, value)| value >> bit & 1 == 1).collect()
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

/// Has the watchdog on, and leaves what Linux leaves behind, so that restoring is more than zeroing.
fn used_machine() -> Registers {
    shell("echo 1 > /proc/sys/kernel/nmi_watchdog");
    shell("perf stat -C 0 -e branch-misses:u,cache-misses:u -- true 2> /dev/null");
    controls()
}

/// A `stat` that is counting two events on general counters.
fn counting_stat() -> Child {
    let busy = enabled(&controls()).len();
    let mut stat = command("stat --backend msr -C 0 -e branches,cache-misses --");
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
    says(&mut command("msr status"), 0, &[&format!("pmukit, process {}", stat.id())]);
    assert_eq!(json("msr recover --json")["journals"][0]["outcome"], "running");
    kill(stat);
    assert_eq!(enabled(&controls()).len(), enabled(&before).len() + 2);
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
    let busy = enabled(&before).len() as i32 + 1;
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    output(again.arg("exit_without_a_drop").env("EXIT_WHILE_COUNTING", "1"), busy);
    assert_eq!(controls(), before);
}

#[test]
fn it_plans_around_perf() {
    require_perf_event!();
    let _perf = started(&PerfEvent::default().without_user_reads(), "cache-references:u");
    let with_perf = controls();
    let ours = started(&Msr::default(), "cache-misses:u");
    let with_both = enabled(&controls());
    assert_eq!(with_both.len(), enabled(&with_perf).len() + 1);
    assert!(enabled(&with_perf).iter().all(|(address, value)| with_both[address] == *value));
    drop(ours);
    assert_eq!(controls(), with_perf);
}

#[test]
fn a_change_of_selector_is_noticed() {
    require_guest!("bochs");
    let others = enabled(&controls());
    let mut session = started(&Msr::default(), "cache-misses:u");
    let mut ours = enabled(&controls()).into_iter().filter(|(at, _)| !others.contains_key(at));
    let (selector, value) = ours.next().unwrap();
    let mut status = || {
        let mut tallies = vec![Tally::default(); session.admissions().len()];
        session.read(&mut tallies).unwrap();
        Reading::from(tallies[0]).status()
    };
    assert_eq!(status(), Status::Measured);
    poke(0, selector, value ^ 1 << 18);
    assert_eq!(status(), Status::Disturbed);
    poke(0, selector, value);
}

#[test]
fn a_dry_run_of_stat_changes_nothing() {
    require_guest!("bochs");
    let before = used_machine();
    let write = match () {
        () if is_pentium_4() => "0x3c2 0x8003c04",
        () if model().starts_with("zen") => " 0x4100c2",
        () => "0x186 0x4100c4",
    };
    says(&mut command("stat --backend msr --dry-run -C 0 -e branches:u -- true"), 0, &[write]);
    assert_eq!(controls(), before);
}

#[test]
fn the_cpu_refuses_absent_registers_and_reserved_bits() {
    only_on!("core2");
    says(&mut command("msr read 0x777"), 4, &["CPU 0 has no register 0x777"]);
    says(&mut command("msr write 0x186 0x200000"), 4, &["refused 0x200000", "reserved bit"]);
    says(&mut command("msr write perfevtsel0 0x100c5"), 0, &["-> 0x100c5", "MISPRED"]);
    says(&mut command("msr read IA32_PERFEVTSEL0"), 0, &["0x100c5", "MISPRED"]);
}
