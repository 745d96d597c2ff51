//! `msr with`, dumps and snippets on the machines of `cargo xtask vm bochs`, through Linux's msr
//! driver. msru is the independent reader.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

#[allow(dead_code, reason = "other tests use the rest")]
mod msr_guest;

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use msr_guest::{command, json, model, output, peek, poke, require_guest, says};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

/// A register of this machine, a setting in it, and that setting's bits on CPU 0, from the manuals.
fn switch() -> (u32, &'static str, u64) {
    match model().as_str() {
        "pentium4" => (0x1a0, "prefetch", 1 << 9 | 1 << 19),
        "core2" => (0x1a0, "prefetch", 1 << 9 | 1 << 19 | 1 << 37 | 1 << 39),
        "skylake" | "icelake" => (0x1a4, "prefetch", 0xf),
        "zen4" => (0xc000_0108, "prefetch", 0x2f),
        name if name.starts_with("zen") => (0xc001_0015, "turbo", 1 << 25),
        _ => (0x1a4, "prefetch", 0x2f),
    }
}

/// A run of `msr with`, whose command has begun and lasts until its input closes.
struct Run(Child);

impl Run {
    fn start(change: &str) -> Self {
        let mut with = command(&format!("msr with -p 0 {change} -- sh -c"));
        let mut child = with
            .arg("echo; exec cat")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        assert_eq!(
            BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap(),
            1
        );
        Self(child)
    }

    fn end(mut self, signal: Option<Signal>) -> Option<i32> {
        let input = self.0.stdin.take();
        match signal {
            Some(signal) => kill_process(Pid::from_child(&self.0), signal).unwrap(),
            None => drop(input),
        }
        self.0.wait().unwrap().code()
    }
}

#[test]
fn a_change_shows_inside_and_is_gone_however_the_run_ends() {
    require_guest!("bochs");
    let (address, setting, bits) = switch();
    let before = peek(0, address);
    for (signal, status) in
        [(None, Some(0)), (Some(Signal::TERM), Some(143)), (Some(Signal::KILL), None)]
    {
        let run = Run::start(&format!("{setting}=off"));
        assert_eq!(peek(0, address), before | bits);
        assert_eq!(run.end(signal), status);
        if signal == Some(Signal::KILL) {
            assert_eq!(peek(0, address), before | bits);
            assert_eq!(json("msr recover --json")["journals"][0]["outcome"], "restored");
        }
        assert_eq!(peek(0, address), before);
    }
}

#[test]
fn overlapping_runs_end_with_the_first_value() {
    require_guest!("bochs");
    let (address, setting, bits) = switch();
    let pristine = peek(0, address);
    let before = pristine | 1 << bits.trailing_zeros();
    poke(0, address, before);
    for first_ends_first in [true, false] {
        let (first, second) =
            (Run::start(&format!("{setting}=off")), Run::start(&format!("{setting}=on")));
        assert_eq!(peek(0, address), before & !bits);
        let (ending, staying, meanwhile) = if first_ends_first {
            (first, second, before & !bits)
        } else {
            (second, first, before | bits)
        };
        assert_eq!((ending.end(None), peek(0, address)), (Some(0), meanwhile));
        assert_eq!((staying.end(None), peek(0, address)), (Some(0), before));
    }
    poke(0, address, pristine);
}

#[test]
fn watts_become_the_bits_of_the_power_limit() {
    require_guest!("bochs");
    if switch().0 != 0x1a4 {
        return says(&mut command("msr with power-limit=45W -- true"), 125, &["no setting"]);
    } else if std::env::var("PMUKIT_GUEST_CPU").is_ok_and(|cpu| cpu.ends_with("-guest")) {
        // KVM keeps the power registers from its guests.
        return says(&mut command("msr with power-limit=45W -- true"), 125, &["register"]);
    }
    let (before, per_watt) = (peek(0, 0x610), 1 << (peek(0, 0x606) & 0xf));
    let run = Run::start("power-limit=45W");
    assert_eq!(peek(0, 0x610), before & !0x7fff | 0x1_8000 | (45 * per_watt));
    assert_eq!((run.end(None), peek(0, 0x610)), (Some(0), before));
    let seen = json("msr watch --json -n 1 -I 100");
    assert_eq!(
        seen["cpus"][0]["celsius"],
        ((peek(0, 0x1a2) >> 16 & 0xff) - (peek(0, 0x19c) >> 16 & 0x7f)) as f64
    );
    assert!(seen["packages"][0]["watts"].is_f64(), "{seen}");
}

#[test]
fn a_dump_has_the_real_values_and_needs_one_descriptor_for_each_cpu() {
    require_guest!("bochs");
    let (address, ..) = switch();
    // The standard three, and two CPUs, with a few to spare for the files that explain a refusal.
    let pmukit = command("msr").get_program().to_owned();
    let mut dump = std::process::Command::new("sh");
    let dump: Value = serde_json::from_str(&output(
        dump.args(["-c", "ulimit -n 10; exec $0 msr dump --json"]).arg(pmukit),
        0,
    ))
    .unwrap();
    let find = |address: u32| {
        dump["registers"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["address"] == format!("{address:#x}") && it["cpu"] == 0)
    };
    assert_eq!(find(address).unwrap()["value"], format!("{:#x}", peek(0, address)));
    // LSTAR would give away where the kernel lies.
    assert!(find(0xc000_0081).is_some() && find(0xc000_0082).is_none());
}

#[test]
fn a_snippet_gives_the_counts_of_one_execution() {
    require_guest!("bochs");
    if model() == "pentium4" {
        return says(&mut command("snippet nop"), 4, &["Pentium 4"]);
    }
    for (code, instructions, branches) in
        [("add rax, rbx; nop", 2.0, 0.0), ("mov ecx, 3; 1: dec ecx; jnz 1b", 7.0, 3.0)]
    {
        let text =
            output(command("snippet --json -e instructions,branches --init nop").arg(code), 0);
        let events = &serde_json::from_str::<Value>(&text).unwrap()["events"];
        assert!(events[0]["value"] == instructions && events[1]["value"] == branches, "{text}");
    }
}
