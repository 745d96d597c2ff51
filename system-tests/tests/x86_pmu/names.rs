//! A vendor's name gives the count that perf gives for it, through perf_event and through MSRs.

use std::path::Path;

use crate::msr_guest::{model, require_guest, shell};
use crate::{
    LOOP, counts_for_the_loop, is_all_but_own_work, is_pentium_4, on_each_cpu, perf, stat,
    through_msrs,
};

/// From Intel's manual, for the machines on which perf has no names.
const CORE_2: &str = "INST_RETIRED.LOADS=1c0 INST_RETIRED.STORES=2c0 BR_INST_RETIRED.TAKEN=cc4
    UOPS_RETIRED.ANY=fc2 UOPS_RETIRED.FUSED=7c2 MEM_LOAD_RETIRED.L1D_MISS=1cb
    MEM_LOAD_RETIRED.L2_MISS=4cb MEM_LOAD_RETIRED.DTLB_MISS=10cb RESOURCE_STALLS.ANY=1fdc
    RESOURCE_STALLS.ROB_FULL=1dc DTLB_MISSES.ANY=108 LOAD_BLOCK.STA=203 L1D_REPL=f45 L1I_MISSES=81
    MUL=12 DIV=13 FP_COMP_OPS_EXE=10 RS_UOPS_DISPATCHED=a0 SIMD_INST_RETIRED.PACKED_SINGLE=1c7
    ITLB.FLUSH=4082";
/// Those that have one code on both types of core.
const PANTHER_LAKE: &str = "LD_BLOCKS.ADDRESS_ALIAS=403 LONGEST_LAT_CACHE.MISS=412e
    LONGEST_LAT_CACHE.REFERENCE=4f2e CPU_CLK_UNHALTED.THREAD_P=3c INST_RETIRED.ANY_P=c0
    MACHINE_CLEARS.MEMORY_ORDERING=2c3 BR_INST_RETIRED.ALL_BRANCHES=c4
    BR_INST_RETIRED.COND_TAKEN_BWD=1c4 BR_INST_RETIRED.COND_TAKEN_FWD=2c4
    BR_INST_RETIRED.COND_TAKEN=3c4 BR_INST_RETIRED.COND_NTAKEN=4c4 BR_INST_RETIRED.COND=7c4
    BR_INST_RETIRED.NEAR_RETURN=8c4 BR_INST_RETIRED.NEAR_CALL=30c4
    BR_INST_RETIRED.NEAR_INDIRECT=50c4 BR_INST_RETIRED.NEAR_TAKEN=fbc4
    BR_MISP_RETIRED.ALL_BRANCHES=c5 BR_MISP_RETIRED.COND_TAKEN=3c5 BR_MISP_RETIRED.NEAR_RETURN=8c5
    MISC_RETIRED.LBR_INSERTS=1e4";
/// Each with its place in Linux's `enum P4_EVENTS`, and the bit of its mask.
const PENTIUM_4: [(&str, u64, u64); 20] = [
    ("TC_deliver_mode.DD", 0, 0),
    ("BPU_fetch_request.TCMISS", 1, 0),
    ("ITLB_reference.MISS", 2, 1),
    ("memory_cancel.64K_CONF", 3, 3),
    ("memory_complete.SSC", 4, 1),
    ("load_port_replay.SPLIT_LD", 5, 1),
    ("store_port_replay.SPLIT_ST", 6, 1),
    ("MOB_load_replay.NO_STA", 7, 1),
    ("page_walk_type.DTMISS", 8, 0),
    ("BSQ_cache_reference.RD_2ndL_MISS", 9, 8),
    ("SSE_input_assist.ALL", 15, 15),
    ("packed_DP_uop.ALL", 17, 15),
    ("x87_FP_uop.ALL", 22, 15),
    ("TC_misc.FLUSH", 23, 4),
    ("tc_ms_xfer.CISC", 25, 0),
    ("uop_queue_writes.FROM_ROM", 26, 2),
    ("retired_branch_type.CALL", 28, 2),
    ("resource_stall.SBFULL", 29, 5),
    ("x87_assist.PREA", 43, 4),
    ("machine_clear.CLEAR", 44, 0),
];

/// An event in user mode, as each tool spells it.
struct Name {
    ours: String,
    perfs: String,
}

fn names(cpu: usize) -> Vec<Name> {
    let raw =
        |name: &str, code: &str| Name { ours: format!("{name}:u"), perfs: format!("r{code}:u") };
    let listed = |list: &str| {
        let pairs = list.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        pairs.map(|(name, code)| raw(name, code)).collect()
    };
    match model().as_str() {
        "core2" => listed(CORE_2),
        "pantherlake" => listed(PANTHER_LAKE),
        "pentium4" => (PENTIUM_4.iter())
            .map(|(name, event, bit)| {
                raw(name, &format!("{:x}", (event << 25 | 1 << (9 + bit)) << 32))
            })
            .collect(),
        _ => {
            let is_hybrid = Path::new("/sys/bus/event_source/devices/cpu_core").exists();
            let pmu = if is_hybrid { ["cpu_core", "cpu_atom"][cpu] } else { "cpu" };
            let spelt = |name| Name { ours: format!("{name}:u"), perfs: format!("{pmu}/{name}/u") };
            // Intel has changed these events' values since perf 6.12.
            let is_revised = |name: &String| pmu == "cpu_atom" && name.ends_with(".l3_hit");
            perf::vendor_names(pmu)
                .into_iter()
                .filter(|name| !is_revised(name))
                // These count only while sampled by PEBS, and pmukit refuses to count them.
                .filter(|name| !name.contains("load_latency"))
                .map(spelt)
                .collect()
        }
    }
}

/// Compares `count` names on each CPU, spread evenly over the list.
fn compare(count: usize) {
    let mut disagreements = String::new();
    on_each_cpu(|cpu| {
        let all = names(cpu);
        assert!(all.len() >= 20, "only {} names", all.len());
        let count = count.min(all.len());
        let names: Vec<_> = (0..count).map(|index| &all[index * all.len() / count]).collect();
        let ours: Vec<_> = names.iter().map(|name| name.ours.as_str()).collect();
        let passes =
            (!is_pentium_4()).then(|| stat(&format!("--passes -e {}", ours.join(",")), LOOP));
        for (index, name) in names.iter().enumerate() {
            let expected = perf::count(&name.perfs);
            let event = passes.as_ref().map(|result| &result["events"][index]);
            if let Some(event) =
                event.filter(|it| it["status"] != "measured" || it["value"] != expected)
            {
                disagreements += &format!("CPU {cpu}: not {expected}: {event}\n");
            }
            let counted = counts_for_the_loop(&mut through_msrs(cpu, &name.ours))[0];
            if !is_all_but_own_work(counted, expected) {
                disagreements +=
                    &format!("CPU {cpu}: {}: MSRs give {counted}, not {expected}\n", name.ours);
            }
        }
        println!("CPU {cpu}: {count} names of {}", all.len());
    });
    assert!(disagreements.is_empty(), "{disagreements}");
}

#[test]
fn twenty_give_perfs_counts() {
    require_guest!("bochs");
    // Linux has one counter for some of the Pentium 4's events, and that is the watchdog's.
    if is_pentium_4() {
        shell("echo 0 > /proc/sys/kernel/nmi_watchdog");
    }
    compare(20);
    shell("echo 1 > /proc/sys/kernel/nmi_watchdog");
}
