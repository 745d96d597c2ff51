//! What a kernel or a hypervisor lacks gives the right count or a refusal, and never another count.

use std::os::unix::process::CommandExt;

use crate::msr_guest::{command, output, says, shell};
use crate::{LENGTH, LOOP, on_each_cpu, only_on, perf, stat, values};

#[test]
fn one_driver_for_two_types_of_core_counts_only_what_they_share() {
    only_on!("pantherlake");
    on_each_cpu(|_| {
        let result = stat("-e instructions:u,UOPS_ISSUED.ANY:u", LOOP);
        assert_eq!(result["events"][0]["value"], LENGTH);
        assert_eq!(result["events"][1]["status"], "unsupported", "{result:#}");
    });
    // On CPUs of one type it is that type's event. The counts are multiples of the instructions.
    for (cpu, code) in [(0, "r1ae:u"), (1, "r0e:u")] {
        let result = stat(&format!("-C {cpu} -e {{UOPS_ISSUED.ANY:u,{code}}}"), LOOP);
        let [named, raw] = values(&result, "measured")[..] else { panic!("{result:#}") };
        assert_eq!(named, raw);
    }
}

#[test]
fn bits_that_the_driver_would_drop_are_refused() {
    only_on!("pantherlake");
    let result = stat("-C 0 -e instructions:u,OCR.DEMAND_DATA_RD.L3_MISS:u", LOOP);
    assert_eq!(result["events"][1]["status"], "unsupported", "{result:#}");
    assert!(result["events"][1]["reason"].as_str().unwrap().contains("kernel"), "{result:#}");
}

#[test]
fn an_amd_guest_is_planned_with_its_four_counters() {
    only_on!("zen2-guest");
    let result = stat("--passes -e r1:u,r2:u,r4:u,r5:u,r6:u,r7:u", LOOP);
    assert_eq!(values(&result, "measured")[5], perf::count("r7:u"));
}

#[test]
fn slots_is_shared_by_those_who_ask_for_it() {
    only_on!("icelake" | "sapphirerapids" | "alderlake-without-e-cores");
    let result = stat("-e slots,topdown-retiring -M topdown", LOOP);
    let counts = values(&result, "measured");
    assert!((counts[1] as f64 / counts[0] as f64 - 0.4).abs() < 0.01, "{result:#}");
    let metrics = result["metrics"].as_array().unwrap();
    assert!(metrics.iter().all(|metric| metric["status"] == "measured"), "{result:#}");
}

#[test]
fn precision_and_any_thread_are_refused_for_their_true_causes() {
    only_on!("skylake");
    says(&mut command(&format!("stat -e cycles:ppp -- {LOOP}")), 125, &["pmukit record"]);
    shell("echo 2 > /proc/sys/kernel/perf_event_paranoid");
    let mut any_thread = command(&format!("stat -e CPU_CLK_UNHALTED.THREAD_ANY -- {LOOP}"));
    says(any_thread.uid(1000).gid(1000), 125, &["perf_event_paranoid"]);
}

#[test]
fn multiplexing_that_the_watchdog_causes_is_blamed_on_it() {
    only_on!("zen4");
    let text = output(&mut command(&format!("stat -e r1,r2,r4,r5,r6,r7 -- {LOOP}")), 0);
    assert!(text.contains("watchdog"), "{text}");
}
