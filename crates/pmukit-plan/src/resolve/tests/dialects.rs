//! The grammars of libpfm, OProfile, pmcstat and LIKWID, and translation between them.

use pmukit_core::{ActiveThreads, Privilege, Virtualization};

use super::Syntax::{Likwid, Ocount, Operf, Perf, Pfm, Pmcstat};
use super::{check, cpu, one};

#[test]
fn oprofiles_dialects_keep_its_mandatory_masks() {
    let rows = [("MMX_UOPS_EXEC", "4:0xfb2"), ("MMX_UOPS_EXEC:0xf", "4:0xfb2")];
    check(&cpu("piii"), Ocount, &rows);
    check(&cpu("piii"), Pfm, &[("MMX_UOPS_EXEC", "4:0xb2")]);
    // The bus clock for OProfile, and the time stamp counter's rate for libpfm.
    let name = "UNHALTED_REFERENCE_CYCLES";
    check(&cpu("hsw"), Ocount, &[(name, "4:0x13c"), (&format!("{name}:0x1"), "4:0x13c")]);
    check(&cpu("hsw"), Pfm, &[(name, "4:0x300")]);
}

#[test]
fn libpfm() {
    check(
        &cpu("skx"),
        Pfm,
        &[
            ("uops_issued:c=1:any:I:U", "4:0x180010e u"),
            ("UOPS_ISSUED.ANY.c=1.i,UOPS_ISSUED.ANY:k=0", "4:0x180010e, 4:0x10e u"),
            ("UOPS_ISSUED:STALL_CYCLES:i=0:c=4", "4:0x400010e"),
            ("skl::LSD:UOPS,perf::cycles,PERF_COUNT_SW_PAGE_FAULTS:u", "4:0x1a8, 0:0x0, 1:0x2 u"),
            ("amd64_k7::RETIRED_INSTRUCTIONS", "unavailable"),
            ("nosuch::LSD:UOPS", "unknown-event `nosuch`"),
            ("LSD:0x11,OFFCORE_RESPONSE_1:0x10001", "4:0x11a8, 4:0x1bb:0x10001"),
            ("OFFCORE_RESPONSE_0:L3_MISS_LOCAL:DMND_DATA_RD", "4:0x1b7:0x3f84000001"),
            ("MEM_TRANS_RETIRED:LOAD_LATENCY:ldlat=64", "4:0x1cd:0x40"),
            ("LSD:0x100", "out-of-range `LSD:0x100`"),
            ("LSD:UOPS:u=0:k=0", "out-of-range `LSD:UOPS:u=0:k=0`"),
            ("LSD:UOPS:thr=1", "unsupported-modifier `thr`"),
            ("LSD:UOPS:0x1", "masks-not-combinable `0x1`"),
            ("CYCLE_ACTIVITY", "mask-required `CYCLE_ACTIVITY`"),
            ("UOPS_ISSUED.NO_SUCH", "unknown-mask `NO_SUCH`"),
        ],
    );
    check(
        &cpu("core"),
        Pfm,
        &[
            ("L2_LD:I_STATE:BOTH_CORES:EXCL_PREFETCH,L2_LD:MESI:I_STATE", "4:0xc129, 4:0x7f29"),
            ("L2_LD:t", "unsupported-modifier `t`"),
        ],
    );
    check(&cpu("skl"), Pfm, &[("OFFCORE_RESPONSE_0:OTHER:NO_SUPP", "4:0x1b7:0x3f80028000")]);
    check(&cpu("p6"), Pfm, &[("L2_LD:E:I,L2_LD:M:e=1:i=1", "4:0x529, 4:0x840829")]);
    check(&cpu("adl_glc"), Pfm, &[("OCR1:DEMAND_RFO_L3_MISS", "4:0x12b:0x3fbfc00002")]);
    check(
        &cpu("power9"),
        Pfm,
        &[("PM_RUN_CYC:c=1", "unsupported-modifier `c`"), ("PM_RUN_CYC:0x1", "unknown-mask `0x1`")],
    );
    assert_eq!(
        one(&cpu("zen3"), Pfm, "RETIRED_INSTRUCTIONS:h").virtualization,
        Virtualization::HostOnly
    );
}

#[test]
fn every_field_of_the_pentium_4_can_be_set() {
    let p4 = cpu("netburst");
    let fields = "thr=3:cmpl:e=1:tag=5:compare:active_thread=1:cascade:force_ovf:sibling_k:u";
    for syntax in [Pfm, Perf] {
        let request =
            one(&p4, syntax, &format!("x87_FP_uop:ALL:TAG1:{fields}")).sources[0].request.unwrap();
        let (filter, options) = (request.selection.filter, request.netburst);
        assert_eq!(
            (filter.threshold, filter.invert, filter.edge, request.selection.tagging.tags),
            (3, true, true, 7)
        );
        assert!(options.compare && options.cascade && options.force_overflow);
        assert_eq!(
            (options.active_threads, options.sibling_privilege),
            (ActiveThreads::Single, Some(Privilege::KERNEL))
        );
    }
    let tagging = one(&p4, Pfm, "replay_event:NBOGUS:DTLB_ALL_MISS").sources[0]
        .request
        .unwrap()
        .selection
        .tagging;
    assert_eq!((tagging.pebs_enable, tagging.pebs_matrix_vert), (0x100_0004, 3));
    check(
        &p4,
        Pfm,
        &[("x87_FP_uop:thr=16", "out-of-range `16`"), ("x87_FP_uop:i", "unsupported-modifier `i`")],
    );

    let warned = |lists: &[&str]| !p4.resolve_all(lists, Pfm).unwrap()[0].warnings.is_empty();
    assert!(warned(&["replay_event:L1_LD_MISS"]) && warned(&["execution_event:NBOGUS0"]));
    assert!(!warned(&["execution_event:NBOGUS0", "x87_FP_uop:ALL:TAG0"]));
}

#[test]
fn oprofile() {
    check(
        &cpu("skl"),
        Ocount,
        &[
            ("INST_RETIRED_ANY_P:0:1:0,br_misp_retired:conditional", "4:0xc0 k, 4:0x1c5"),
            ("br_misp_retired:1:0,cpu_clk_unhalted:0", "4:0x1c5 u, 4:0x3c"),
            ("uops_issued:1", "ambiguous `1`"),
            ("uops_issued:0x80", "unknown-mask `0x80`"),
            ("uops_issued:any:2", "out-of-range `2`"),
            ("uops_issued:any:0:0", "out-of-range `uops_issued:any:0:0`"),
            ("uops_issued:any:1:1:1", "malformed `1`"),
        ],
    );
    check(
        &cpu("i386/core_2"),
        Operf,
        &[
            ("CPU_CLK_UNHALTED:100000,L2_LD:500:0x4f:1:0", "4:0x3c, 4:0x4f29 k"),
            ("CPU_CLK_UNHALTED", "missing-value `CPU_CLK_UNHALTED`"),
            ("CPU_CLK_UNHALTED:10", "out-of-range `CPU_CLK_UNHALTED`"),
            ("CPU_CLK_UNHALTED:many", "not-a-number `many`"),
        ],
    );
    check(
        &cpu("i386/piii"),
        Operf,
        &[("BUS_TRAN_ANY:10000,BUS_TRAN_ANY:10000:0", "4:0x2070, 4:0x70")],
    );
    check(&cpu("pa6t"), Operf, &[("CYCLES:100000", "none")]);
    let event = one(&cpu("skl"), Operf, "br_misp_retired:400009:conditional:0:1");
    assert_eq!(
        (event.period.map(u64::from), event.privilege),
        (Some(400_009), Some(Privilege::USER))
    );
    assert_eq!(
        one(&cpu("power9"), Ocount, "PM_RUN_CYC_GRP1").sources,
        one(&cpu("power9"), Ocount, "PM_RUN_CYC").sources
    );
}

#[test]
fn pmcstat() {
    check(
        &cpu("skl"),
        Pmcstat,
        &[
            ("instructions,usr", "0:0x1 u"),
            ("Branch-Mispredicts,OS", "0:0x5 k"),
            ("unhalted-cycles,usr,os", "0:0x0 uk"),
            ("ic-misses", "3:0x10001"),
            ("uops_issued.any,cmask=1,inv,edge,anythread", "4:0x1a4010e"),
            ("offcore_response,rsp=0x10001", "4:0x1b7:0x10001"),
            ("instructions,branches", "unknown-modifier `branches`"),
            ("k8-dc-miss,usr", "none u"),
        ],
    );
    let source = one(&cpu("p6"), Pmcstat, "p6-inst-retired,usr").sources.remove(0);
    assert_eq!(
        (source.libpmc_name.as_deref(), source.perf.unwrap().config),
        (Some("p6-inst-retired,usr"), 0xc0)
    );
}

#[test]
fn likwid() {
    let skylake = cpu("skx");
    check(
        &skylake,
        Likwid,
        &[
            (
                "INSTR_RETIRED_ANY:FIXC0,CPU_CLK_UNHALTED_CORE:FIXC1,CPU_CLK_UNHALTED_REF:FIXC2",
                "4:0xc0 u, 4:0x3c u, 4:0x300 u",
            ),
            ("BR_MISP_RETIRED_ALL_BRANCHES:PMC0:KERNEL", "4:0xc5 uk"),
            ("UOPS_ISSUED_ANY:PMC7:THRESHOLD=10:INVERT:EDGEDETECT", "4:0x1084010e u"),
            ("GENERIC_EVENT:PMC1:CONFIG=0xe:UMASK=0x1", "4:0x10e u"),
            ("OFFCORE_RESPONSE_0_OPTIONS:PMC0:MATCH0=0x1:MATCH1=0x1", "4:0x1b7:0x10001 u"),
            ("GENERIC_EVENT:PMC1", "missing-value `GENERIC_EVENT`"),
            ("UOPS_ISSUED_ANY", "missing-value `UOPS_ISSUED_ANY`"),
            ("UOPS_ISSUED_ANY:PMC8", "out-of-range `UOPS_ISSUED_ANY:PMC8`"),
            ("INSTR_RETIRED_ANY:FIXC1", "out-of-range `INSTR_RETIRED_ANY:FIXC1`"),
            ("UOPS_ISSUED_ANY:MBOX0C0", "malformed `MBOX0C0`"),
        ],
    );
    check(&skylake, Likwid, &[("ITLB_MISSES_CAUSES_A_WALK:PMC0", "4:0x185 u")]);
    check(&cpu("core2"), Likwid, &[("MACHINE_NUKES_SMC:PMC0", "4:0x1c3 u")]);
    check(&cpu("zen3"), Likwid, &[("RETIRED_MISP_BRANCH_INSTR:PMC3", "0:0x5 u")]);
    let request = one(&skylake, Likwid, "UOPS_ISSUED_ANY:PMC2").sources[0].request.unwrap();
    assert_eq!(request.selection.routes.counters().to_string(), "2");
}

#[test]
fn a_string_in_the_wrong_dialect_is_told_the_right_one() {
    let skylake = cpu("skl");
    for (given, text, right) in [
        (Perf, "UOPS_ISSUED_STALL_CYCLES:PMC0", Likwid),
        (Perf, "uops_issued:2000003:stall_cycles:0:1", Operf),
        (Perf, "uops_issued:stall_cycles:0:1", Ocount),
        (Perf, "uops_issued.stall_cycles,usr", Pmcstat),
        (Perf, "cycles,UOPS_ISSUED:ANY:c=1:e", Pfm),
        (Pfm, "{cycles,instructions}:u", Perf),
        (Pfm, "cpu/event=0x3c/", Perf),
        (Ocount, "uops_issued:2000003:stall_cycles:0:1", Operf),
        (Operf, "uops_issued:stall_cycles:0:1", Ocount),
        (Likwid, "cycles:upp", Perf),
    ] {
        assert_eq!(skylake.resolve(text, given).unwrap_err().dialects(), [right], "{text}");
    }
}

#[test]
fn translations() {
    let stalls = "cpu/event=0x0e,umask=0x01,cmask=1,inv/u";
    for (name, from, text, to, expected) in [
        ("skl", Perf, stalls, Perf, "uops_issued.stall_cycles:u"),
        ("skl", Perf, stalls, Pfm, "UOPS_ISSUED:STALL_CYCLES:u"),
        ("skl", Perf, stalls, Operf, "uops_issued:2000003:stall_cycles:0:1"),
        ("skl", Perf, stalls, Ocount, "uops_issued:stall_cycles:0:1"),
        ("skl", Perf, stalls, Pmcstat, "uops_issued.stall_cycles,usr"),
        ("skl", Perf, stalls, Likwid, "UOPS_ISSUED_STALL_CYCLES:PMC0"),
        (
            "skl",
            Perf,
            "lsd.uops,inst_retired.any,arith.divider_active",
            Likwid,
            "LSD_UOPS:PMC0:KERNEL INSTR_RETIRED_ANY:FIXC0:KERNEL ARITH_DIVIDER_ACTIVE:PMC1:KERNEL",
        ),
        ("skl", Pfm, "LSD:UOPS:c=3:precise=2:k", Perf, "lsd.uops/cmask=3/kpp"),
        (
            "skl",
            Perf,
            "{cycles,branch-misses}:u",
            Pmcstat,
            "unhalted-cycles,usr branch-mispredicts,usr",
        ),
        ("skl", Perf, "rfefe:u", Likwid, "GENERIC_EVENT:PMC0:CONFIG=0xfe:UMASK=0xfe"),
        ("skl", Perf, "rfefe:u", Pfm, "perf_raw::rfefe:u"),
        ("zen3", Pfm, "RETIRED_INSTRUCTIONS", Perf, "ex_ret_instr"),
        ("zen3", Perf, "ex_ret_instr", Pfm, "RETIRED_INSTRUCTIONS:u:k"),
        ("skl", Perf, "lsd.uops/cmask=3/", Ocount, "untranslatable"),
        ("skl", Perf, "lsd.uops:k", Likwid, "untranslatable"),
        ("skl", Perf, "lsd.uops:pp", Pmcstat, "untranslatable"),
        ("skl", Perf, "page-faults", Operf, "untranslatable"),
    ] {
        let result = cpu(name).translate(&[text], from, to);
        let actual =
            result.map_or_else(|(_, error)| error.kind().as_str().into(), |texts| texts.join(" "));
        assert_eq!(actual, expected, "{text} to {to}");
    }
}
