//! Names that mean what their own tool or vendor means by them, or are refused.

use super::Syntax::{Likwid, Perf, Pfm};
use super::{check, cpu, one};
use crate::plan::PlanOptions;

/// The values are libpfm 4.13's.
#[test]
fn libpfms_cache_events_have_its_defaults() {
    let skx = cpu("skx");
    for (rest, expected) in [
        ("L1D:READ:MISS", "3:0x10000"),
        ("LL", "3:0x10002"),
        ("L1D:ACCESS", "3:0x0"),
        ("dtlb:u:write", "3:0x10103 u"),
        ("NODE.PREFETCH.ACCESS", "3:0x206"),
        ("L1I:WRITE", "masks-not-combinable `WRITE`"),
        ("BPU:MISS:ACCESS", "masks-not-combinable `ACCESS`"),
        ("MISSES", "0:0x3"),
    ] {
        for syntax in [Pfm, Perf] {
            check(&skx, syntax, &[(&format!("perf::PERF_COUNT_HW_CACHE_{rest}"), expected)]);
        }
    }
}

#[test]
fn libpfms_architectural_events_are_the_same_on_every_intel_core() {
    let reference = "ix86arch::UNHALTED_REFERENCE_CYCLES";
    for name in ["core2", "skx", "spr", "goldmont"] {
        let rows = [
            ("ix86arch::LLC_MISSES,IX86ARCH::llc_references:u", "4:0x412e, 4:0x4f2e u"),
            ("ix86arch::INSTRUCTION_RETIRED:c=1", "4:0x10000c0"),
            (reference, "4:0x13c"),
            ("ix86arch::LSD", "unknown-event `LSD`"),
        ];
        check(&cpu(name), Pfm, &rows);
        assert_eq!(cpu(name).encode(reference, Pfm).unwrap().perf.config, 0x13c);
    }
    check(&cpu("zen4"), Pfm, &[("ix86arch::LLC_MISSES", "unavailable")]);
}

/// The values are those of LIKWID's tables. libpfm has these names for other events.
#[test]
fn likwids_names_do_not_take_libpfms_meaning() {
    check(&cpu("skx"), Likwid, &[("CYCLE_ACTIVITY_CYCLES_LDM_PENDING:PMC0", "4:0x100010a3 u")]);
    check(&cpu("hsw"), Likwid, &[("CYCLE_ACTIVITY_CYCLES_LDM_PENDING:PMC0", "4:0x20002a3 u")]);
    check(&cpu("snb"), Likwid, &[("L3_LAT_CACHE_MISS:PMC0", "4:0x412e u")]);
}

/// The values are those of Linux 6.12's tables.
#[test]
fn perfs_spellings_of_offcore_events_are_known() {
    for (name, masks, expected) in [
        ("clx", "DEMAND_DATA_RD.L3_HIT.HITM_OTHER_CORE", "4:0x1b7:0x10003c0001"),
        ("nehalemep", "any_data.any_cache_dram:u", "4:0x1b7:0x7f11 u"),
        ("westmereex", "ANY_DATA.ANY_DRAM", "4:0x1b7:0x6011"),
    ] {
        check(&cpu(name), Perf, &[(&format!("OFFCORE_RESPONSE.{masks}"), expected)]);
    }
}

#[test]
fn likwids_merge_is_part_of_the_event_below_it() {
    let zen3 = cpu("zen3");
    let events = zen3.resolve("FP_RET_SSE_AVX_OPS_ALL:PMC2,MERGE:PMC3", Likwid).unwrap();
    assert_eq!(events.len(), 1);
    assert_eq!(zen3.plan(&events, &PlanOptions::default()).unwrap().passes().len(), 1);
    // Above any other event, only the user asks for it.
    check(&zen3, Likwid, &[("LS_ALLOC_MAB_COUNT:PMC0,MERGE:PMC1", "4:0x5f u, 4:0xf000000ff u")]);
}

#[test]
fn the_core_2_has_intels_names_for_its_fixed_counters() {
    let names = ["INST_RETIRED.ANY", "CPU_CLK_UNHALTED.CORE", "CPU_CLK_UNHALTED.REF"];
    check(&cpu("core2"), Perf, &[(&names.join(","), "4:0xc0, 4:0x3c, 4:0x300")]);
    for (number, name) in (0..).zip(names) {
        let routes = one(&cpu("core2"), Perf, name).sources[0].request.unwrap().selection.routes;
        assert_eq!(routes.counters().iter().next(), pmukit_core::Counter::fixed(number), "{name}");
    }
}

/// PAPI's definitions, in libpfm's codes.
#[test]
fn the_k8_has_papis_corrected_floating_point_counts() {
    for (choice, correction) in [("sse_sp", 0x400), ("sse_dp", 0x2000)] {
        let events = cpu("k8").resolve(&format!("PAPI_FP_OPS.{choice}"), Perf).unwrap();
        let terms = events.iter().map(|event| {
            (event.term.as_ref().unwrap().weight, event.sources[0].perf.unwrap().config)
        });
        assert_eq!(Vec::from_iter(terms), [(1, 0xdcb), (-1, correction)]);
    }
}

/// Intel's manual: with bit 16 set, the supplier and snoop bits are ignored.
#[test]
fn any_response_never_hides_a_named_response() {
    check(&cpu("skl"), Pfm, &[("OFFCORE_RESPONSE_0:L3_HIT", "4:0x1b7:0x3f801c8007")]);
    let hit = "OFFCORE_RESPONSE_0:DMND_RFO:L3_HIT:SNP_HITM";
    check(&cpu("skl"), Pfm, &[(hit, "4:0x1b7:0x10001c0002")]);
    for (name, masks) in [
        ("skl", "SNP_HITM"),
        ("hsw", "DMND_RFO:SNP_MISS"),
        ("slm", "SNP_HITM"),
        ("glm", "DMND_DATA_RD:L2_MISS_SNP_ANY"),
    ] {
        let event = format!("OFFCORE_RESPONSE_0:{masks}");
        check(&cpu(name), Pfm, &[(&event, &format!("mask-required `{event}`"))]);
        assert!(cpu(name).encode(&event, Pfm).is_err());
    }
}

/// The values are libpfm's for the same masks.
#[test]
fn a_type_of_operand_counts_every_operation_unless_one_is_named() {
    for name in ["zen5", "zen6"] {
        let rows = [
            ("fp_ret_sse_avx_ops.packed_double_flops", "4:0xaf03"),
            ("fp_ret_sse_avx_ops:all:scalar_single_flops", "4:0x4f03"),
            ("fp_ret_sse_avx_ops:mac_flops:div_flops:packed_double_flops", "4:0xac03"),
        ];
        check(&cpu(name), Perf, &rows);
        let two = "fp_ret_sse_avx_ops:scalar_double_flops:packed_double_flops";
        check(&cpu(name), Perf, &[(two, "masks-not-combinable `fp_ret_sse_avx_ops`")]);
    }
}

#[test]
fn an_event_that_could_only_read_zero_is_not_countable() {
    for (name, list, expected) in [
        ("skl", "cycles,mem-loads,cpu/event=0xb7,umask=1/", &[true, false, false][..]),
        ("p4", "execution_event:NBOGUS0", &[false]),
        ("p4", "execution_event:NBOGUS0,x87_FP_uop:ALL:TAG0", &[true, true]),
    ] {
        let events = cpu(name).resolve(list, Perf).unwrap();
        let checked = cpu(name).countable(&events);
        assert_eq!(Vec::from_iter(checked.iter().map(|it| it.unavailable.is_none())), expected);
    }
}
