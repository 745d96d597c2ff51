//! The MSR back end counts beside the NMI watchdog, and leaves it running.

use std::fs;

use pmukit_system_tests::spin;

use crate::msr_guest::{require_guest, shell};
use crate::{
    LENGTH, LOOP, counts_for_the_loop, is_all_but_own_work, on_each_cpu, stat, through_msrs, values,
};

/// The watchdog's period is ten seconds at the 100 MHz that Linux measures, and an instruction takes
/// 20 cycles. Two periods have at least one interrupt in them.
const TWO_PERIODS: u64 = 2 * 10 * 100_000_000 / 20;

fn interrupts(cpu: usize) -> u64 {
    let table = fs::read_to_string("/proc/interrupts").unwrap();
    let line = table.lines().find_map(|line| line.trim().strip_prefix("NMI:")).unwrap();
    line.split_whitespace().nth(cpu).unwrap().parse().unwrap()
}

#[track_caller]
fn assert_running(cpu: usize) {
    let before = interrupts(cpu);
    spin(TWO_PERIODS);
    assert!(interrupts(cpu) > before, "the watchdog of CPU {cpu} has stopped");
}

#[test]
fn it_runs_during_a_count_and_after() {
    require_guest!("bochs");
    // Linux leaves it off in a hypervisor's guest, and on the Pentium 4 loads its period only when
    // it starts for the second time.
    shell("for state in 0 1; do echo $state > /proc/sys/kernel/nmi_watchdog; done");
    on_each_cpu(|cpu| {
        let mut counters = through_msrs(cpu, "instructions:u,branches:u,cycles:u");
        counters.start().unwrap();
        assert_running(cpu);
        let counts = counts_for_the_loop(&mut counters);
        let mut pairs = counts.iter().zip([LENGTH, LENGTH / 2, 20 * LENGTH]);
        assert!(pairs.all(|(&count, loops)| is_all_but_own_work(count, loops)), "{counts:?}");
        drop(counters);

        // The whole CPU's count has the command's start in it too.
        let result = stat(&format!("--backend msr -C {cpu} -e instructions:u"), LOOP);
        assert!((LENGTH..2 * LENGTH).contains(&values(&result, "measured")[0]), "{result:#}");
        assert_running(cpu);
    });
}
