//! The machines of `cargo xtask vm bochs`, whose PMUs count. Linux's drivers and its perf are the
//! judges. Each event code counts at a rate of its own, so equal counts mean equal codes.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod counting;
mod kernel_limits;
#[path = "../msr_guest/mod.rs"]
mod msr_guest;
mod names;
mod perf;
mod registers;
mod top_down;
mod uncore;
mod watchdog;

use std::process::Command;

use msr_guest::{model, output};
use pmukit::{BackendKind, Counters, Scope};
use pmukit_system_tests::{program, spin};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde_json::Value;

/// A program of [`LENGTH`] instructions, half of them branches.
const LOOP: &str = concat!(env!("OUT_DIR"), "/loop");
const LENGTH: u64 = 2_000_000;
/// The same, fifty times as long.
const LONG_LOOP: &str = concat!(env!("OUT_DIR"), "/long-loop");
const LONG: u64 = 50 * LENGTH;

/// Leaves the test, and says so, unless this is one of the machines.
macro_rules! only_on {
    ($machines:pat) => {
        $crate::msr_guest::require_guest!("bochs");
        if !matches!($crate::msr_guest::model().as_str(), $machines) {
            return print!("(for other machines) ");
        }
    };
}
use only_on;

/// Leaves the test unless Linux's driver counts rightly here. Since 6.1 its Pentium 4 driver writes
/// a stale period into the counter.
macro_rules! require_perf_event {
    () => {
        $crate::msr_guest::require_guest!("bochs");
        if $crate::is_pentium_4() {
            return print!("(for other machines) ");
        }
    };
}
use require_perf_event;

fn is_pentium_4() -> bool {
    model() == "pentium4"
}

/// Runs `test` on each CPU in turn, where the programs that it starts stay too. No two CPUs of a
/// machine are of one type.
fn on_each_cpu(mut test: impl FnMut(usize)) {
    let all = sched_getaffinity(None).unwrap();
    for cpu in 0..all.count() as usize {
        let mut only = CpuSet::new();
        only.set(cpu);
        sched_setaffinity(None, &only).unwrap();
        test(cpu);
    }
    sched_setaffinity(None, &all).unwrap();
}

/// The result of `pmukit stat FLAGS -- WORK`.
#[track_caller]
fn stat(flags: &str, work: &str) -> Value {
    let mut stat = Command::new(program("pmukit"));
    let text = output(stat.args(["stat", "--json"]).args(flags.split(' ')).args(["--", work]), 0);
    serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

/// Each event's value, which must have `status`.
#[track_caller]
fn values(result: &Value, status: &str) -> Vec<u64> {
    let value = |event: &Value| {
        assert_eq!(event["status"], status, "{event:#}");
        event["value"].as_u64().unwrap()
    };
    result["events"].as_array().unwrap().iter().map(value).collect()
}

/// What [`LENGTH`] more instructions add to each count, so that the work around the loop cancels.
#[track_caller]
fn counts_for_the_loop(counters: &mut Counters) -> Vec<u64> {
    #[inline(never)]
    fn count(counters: &mut Counters, length: u64) -> Vec<u64> {
        let ((), readings) = counters.measure(|| spin(length)).unwrap();
        readings.iter().map(|it| it.value().unwrap_or_else(|| panic!("{readings}"))).collect()
    }
    // An interrupt can make a read try again, and another task can run. Both only add.
    let lesser = |a: Vec<u64>, b: Vec<u64>| a.into_iter().zip(b).map(|(a, b)| a.min(b)).collect();
    let mut least = |length| (0..3).map(|_| count(counters, length)).reduce(lesser).unwrap();
    let (once, twice) = (least(LENGTH), least(2 * LENGTH));
    twice.iter().zip(once).map(|(twice, once)| twice - once).collect()
}

/// A whole CPU's count has pmukit's reading of the registers in it, which varies by a few hundred
/// instructions. Two events' rates differ by 0.16% or more.
fn is_all_but_own_work(count: u64, expected: u64) -> bool {
    count.abs_diff(expected) <= expected / 2000
}

#[track_caller]
fn through_msrs(cpu: usize, events: &str) -> Counters {
    let scope = Scope::Cpus(cpu.to_string().parse().unwrap());
    Counters::builder().backend(BackendKind::Msr).scope(scope).open(events).unwrap()
}
