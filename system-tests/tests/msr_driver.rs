//! The real msr driver under QEMU, which swallows writes to PMU registers: `cargo xtask vm x86`.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod msr_guest;

use std::os::unix::process::CommandExt;
use std::process::Command;

use msr_guest::{command, json, model, output, peek, poke, require_guest, says, shell};
use pmukit_core::{Counter, CpuNumber};

/// An unused memory type range register, one of the few that QEMU stores.
const SCRATCH: u32 = 0x20e;
const COUNT: &str = "stat --backend msr -C 0 -e cycles -- true";

/// This model's CPUID promises counters, so that only writing to them shows the truth.
fn claims_counters() -> bool {
    model().starts_with("Opteron")
}

/// `msr`, `doctor` and, where it gets that far, `stat` must all give the same cause and remedy.
#[track_caller]
fn check_refusal(access: &str, prepare: fn(&mut Command) -> &mut Command, words: &[&str]) {
    says(prepare(&mut command(access)), 4, words);
    let doctor = prepare(&mut command("doctor --json")).output().unwrap();
    let doctor = String::from_utf8(doctor.stdout).unwrap();
    assert!(words.iter().all(|word| doctor.contains(word)), "doctor lacks {words:?}: {doctor}");
    if access.starts_with("msr read") || claims_counters() {
        says(prepare(&mut command(COUNT)), 125, words);
    }
}

#[test]
fn without_the_module() {
    require_guest!("x86");
    shell("rmmod msr");
    check_refusal("msr read 0x10", |it| it, &["module is not loaded", "modprobe msr"]);
}

#[test]
fn file_mode_and_capability() {
    require_guest!("x86");
    check_refusal("msr read 0x10", |it| it.uid(1000), &["file mode of /dev/cpu/0/msr", "as root"]);
    shell("chmod 666 /dev/cpu/0/msr");
    check_refusal("msr read 0x10", |it| it.uid(1000), &["needs CAP_SYS_RAWIO", "nosuid"]);
    shell("chmod 600 /dev/cpu/0/msr");
}

#[test]
fn writes_switched_off() {
    require_guest!("x86");
    shell("echo off > /sys/module/msr/parameters/allow_writes");
    output(&mut command("msr read 0x20e"), 0);
    check_refusal("msr write 0x20e 0", |it| it, &["`allow_writes` is off", "echo on"]);
    shell("echo on > /sys/module/msr/parameters/allow_writes");
}

#[test]
fn offline_and_absent_cpus() {
    require_guest!("x86");
    shell("echo 0 > /sys/devices/system/cpu/cpu1/online");
    says(&mut command("msr read -p 1 0x10"), 4, &["CPU 1 is offline", "cpu1/online"]);
    says(&mut command("stat --backend msr -C 1 -e tsc -- true"), 125, &["CPU 1", "offline"]);
    assert_eq!(output(&mut command("msr read -a -x 0x20f"), 0), "CPU 0: 0\n");
    shell("echo 1 > /sys/devices/system/cpu/cpu1/online");
    says(&mut command("msr read -p 7 0x10"), 4, &["there is no CPU 7", "0-1"]);
}

/// Lockdown cannot be undone, so this comes last.
#[test]
fn zz_lockdown() {
    require_guest!("x86");
    shell("echo integrity > /sys/kernel/security/lockdown");
    output(&mut command("msr read 0x20e"), 0);
    check_refusal("msr write 0x20e 0", |it| it, &["lockdown (integrity)", "--backend perf"]);
}

#[test]
fn swallowed_writes_give_no_pmu_and_no_zeros() {
    require_guest!("x86");
    let evidence = if claims_counters() { "reads 0x0 after 0x430076" } else { "reports no" };
    let run = command("stat --backend msr -C 0 -e cycles,tsc --json -- true").output().unwrap();
    let text = String::from_utf8(run.stderr).unwrap();
    assert!(text.contains("no PMU") && text.contains(evidence), "{text}");
    let events = &serde_json::from_str::<serde_json::Value>(&text).unwrap()["events"];
    assert_eq!(events[0]["status"], "unsupported");
    assert!(events[0]["value"].is_null());
    assert_eq!(output(&mut command("msr recover"), 0), "nothing to recover\n");
    says(&mut command("msr write 0x186 0x4100c0"), 0, &["0x0 -> 0x0", "dropped bits"]);
}

#[test]
fn the_command_is_pinned_and_the_time_stamp_counts() {
    require_guest!("x86");
    let line = "stat --backend msr -C 1 -e tsc -- grep Cpus_allowed_list /proc/self/status";
    says(&mut command(line), 0, &["Cpus_allowed_list: 1 ", "CPU 1, not a process"]);
    let before = pmukit_msr::time_stamp().unwrap();
    let report = json("stat --backend msr -C 1 -e tsc --json -- sleep 1");
    let outside = pmukit_msr::time_stamp().unwrap() - before;
    let inside = report["events"][0]["value"].as_u64().unwrap();
    assert!(outside / 50 < inside && inside < outside, "{inside} of {outside}");
}

#[test]
fn reads_and_writes_reach_the_chosen_cpu() {
    require_guest!("x86");
    let both = || [peek(0, SCRATCH), peek(1, SCRATCH)];
    (0..2).for_each(|cpu| poke(cpu, SCRATCH, 0));
    for (line, printed, after) in [
        ("write -p 1 0x20e 0x12345000", "0x0 -> 0x12345000\n", [0, 0x1234_5000]),
        ("read -p 1 0x20e", " = 0x12345000\n", [0, 0x1234_5000]),
        ("read -a -0 -f 31:12 0x20e", "CPU 0: 00000\nCPU 1: 12345\n", [0, 0x1234_5000]),
        ("write -a -f 15:12 -u 0x20e 9", "CPU 0: 0 -> 9\nCPU 1: 5 -> 9\n", [0x9000, 0x1234_9000]),
        ("write 0x20e 4096 0x2000", "0x9000 -> 0x1000\n0x1000 -> 0x2000\n", [0x2000, 0x1234_9000]),
    ] {
        // The register's fields may come between these lines.
        let said = output(&mut command(&format!("msr {line}")), 0);
        let mut lines = said.lines();
        assert!(printed.lines().all(|wanted| lines.any(|it| it.ends_with(wanted))), "{said}");
        assert_eq!(both(), after, "{line}");
    }
    let written = &json("msr write --json 0x20e 0x3000")["cpus"][0];
    assert_eq!([&written["old"], &written["value"]], ["0x2000", "0x3000"]);
    for (line, status, words) in [
        ("msr write --dry-run -a 0x20e 0x7000", 0, "wrmsr -p 1 0x20e 0x7000"),
        ("msr write 0x20e 0x1000 0x12g4", 2, "not a number"),
        ("msr write 0x20e 00001000", 2, "not a number"),
        ("msr write -f 15:12 0x20e 16", 2, "too large"),
        ("msr write 0x2oe 0", 2, "0x2oe"),
    ] {
        says(&mut command(line), status, &[words]);
        assert_eq!(both(), [0x3000, 0x1234_9000], "{line}");
    }
}

#[test]
fn a_reservation_on_the_device_keeps_other_users_off_a_counter() {
    require_guest!("x86");
    let [one, other] = [(); 2].map(|()| pmukit_msr::device::system().unwrap());
    let (cpu, counter) = (CpuNumber(0), |number| Counter::general(number).unwrap());
    assert!(one.reserve(cpu, counter(0)) && one.reserve(cpu, counter(1)));
    assert!(!other.reserve(cpu, counter(0)));
    assert!(other.reserve(cpu, counter(2)) && other.reserve(CpuNumber(1), counter(0)));
    one.release(cpu, counter(0));
    assert!(other.reserve(cpu, counter(0)) && !other.reserve(cpu, counter(1)));
    drop(one);
    assert!(other.reserve(cpu, counter(1)));
}

#[test]
fn a_journal_folder_of_another_user_is_not_trusted() {
    require_guest!("x86");
    shell("mkdir -p -m 700 /run/pmukit && chown 1000 /run/pmukit");
    says(&mut command("msr recover"), 4, &["/run/pmukit", "not private"]);
    shell("rmdir /run/pmukit");
}
