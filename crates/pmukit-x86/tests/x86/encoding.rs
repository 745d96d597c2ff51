//! Single requests: their values, refusals and warnings.

use std::num::NonZeroU64;

use pmukit_core::{ActiveThreads, Counter, GenericEvent, Privilege, Request, Virtualization};
use pmukit_x86::{HyperThread, X86Pmu};

use crate::{cpu, p4, requests};

#[track_caller]
fn check(pmu: &X86Pmu, code: &str, change: fn(&mut Request), expected: &str) {
    let mut request = requests(pmu, code)[0];
    change(&mut request);
    let found = pmu.registers(&request).map_or_else(
        |error| error.to_string(),
        |values| values.iter().map(|it| format!("{}={:#x} ", it.key, it.value)).collect(),
    );
    assert_eq!(found.trim(), expected);
}

#[test]
fn selectors_hold_every_field() {
    check(&cpu("p5"), "16", |it| it.privilege = Privilege::USER, "evtsel=0x96");
    check(&cpu("p5"), "116", |_| (), "evtsel=0x1d6");
    check(&cpu("winchip"), "c1", |_| (), "evtsel=0xc1");
    check(&cpu("c3"), "1c0", |_| (), "evtsel=0x1c0");
    check(&cpu("core2"), "5100c0", |_| (), "evtsel=0x4100c0");
    check(&cpu("core2"), "c0", |it| it.period = NonZeroU64::new(9), "evtsel=0x5300c0");
    check(&cpu("haswell"), "3_02a4_010e", |_| (), "evtsel=0x302e7010e");
    check(&cpu("skylake"), "1b7/10001", |_| (), "evtsel=0x4301b7 extra=0x10001");
    check(
        &cpu("skymont"),
        "c4",
        |it| it.selection.routes[0].unit_mask = 0x1fb,
        "evtsel=0x1000043fbc4",
    );
    check(&cpu("10h"), "f7e0", |it| it.selection.routes[0].code = 0x4e0, "evtsel=0x40043f7e0");
    check(
        &cpu("zen4"),
        "76",
        |it| it.virtualization = Virtualization::GuestOnly,
        "evtsel=0x10000430076",
    );
}

#[test]
fn escr_and_cccr_hold_every_field() {
    let (pmu, second) = (cpu("p4"), cpu("p4").with_hyper_thread(HyperThread::Second));
    let check_instructions = |change, expected| check(&pmu, p4::INSTRUCTIONS, change, expected);
    check_instructions(|it| it.privilege = Privilege::USER, "escr=0x4000204 cccr=0x39000");
    check_instructions(|it| it.selection.tagging.tags = 0b101, "escr=0x40002bc cccr=0x39000");
    check_instructions(|it| it.selection.filter.threshold = 3, "escr=0x400020c cccr=0x379000");
    check_instructions(|it| it.selection.filter.invert = true, "escr=0x400020c cccr=0xf9000");
    check_instructions(|it| it.selection.filter.edge = true, "escr=0x400020c cccr=0x1079000");
    check_instructions(|it| it.netburst.compare = true, "escr=0x400020c cccr=0x79000");
    check_instructions(|it| it.netburst.cascade = true, "escr=0x400020c cccr=0x40038000");
    check_instructions(|it| it.netburst.force_overflow = true, "escr=0x400020c cccr=0x2039000");
    check_instructions(|it| it.period = NonZeroU64::new(99), "escr=0x400020c cccr=0x4039000");
    check_instructions(
        |it| it.netburst.active_threads = ActiveThreads::Single,
        "escr=0x400020c cccr=0x19000",
    );
    check_instructions(
        |it| it.netburst.sibling_privilege = Some(Privilege::KERNEL),
        "escr=0x400020e cccr=0x39000",
    );
    check(
        &second,
        p4::INSTRUCTIONS,
        |it| it.period = NonZeroU64::new(99),
        "escr=0x4000203 cccr=0x8039000",
    );
    check(
        &pmu,
        p4::L1_MISSES,
        |it| it.privilege = Privilege::USER,
        "escr=0x12000204 cccr=0x3b000 pebs_enable=0x1000001 pebs_matrix_vert=0x1",
    );
}

#[test]
fn nothing_is_masked_or_dropped() {
    let lacks = |name, code, change, feature| {
        check(&cpu(name), code, change, &format!("this CPU's counters have no {feature}"));
    };
    lacks("core2", "c0", |it| it.selection.filter.any_thread = true, "AnyThread bit");
    lacks("sapphirerapids", "c0", |it| it.selection.filter.any_thread = true, "AnyThread bit");
    lacks("gracemont", "c0", |it| it.selection.filter.in_transaction = true, "transaction filter");
    lacks("zen4", "c0", |it| it.selection.filter.checkpointed = true, "transaction filter");
    lacks("skylake", "c0", |it| it.selection.filter.equal = true, "comparison for equality");
    lacks("skylake", "c0", |it| it.netburst.cascade = true, "Pentium 4 CCCR");
    lacks(
        "k8",
        "c0",
        |it| it.virtualization = Virtualization::HostOnly,
        "filter for guests or the host",
    );
    lacks("p5", "16", |it| it.selection.filter.edge = true, "edge detection");
    lacks("p5", "16", |it| it.period = NonZeroU64::new(9), "overflow interrupt");
    lacks("winchip", "1", |it| it.privilege = Privilege::USER, "privilege filter");

    let too_large = |name, code, change, value, field, most| {
        let message = format!("{value} is too large for {field}, which holds at most {most}");
        check(&cpu(name), code, change, &message);
    };
    too_large("k8", "c0", |it| it.selection.routes[0].code = 0x1c0, "0x1c0", "event", "0xff");
    too_large("zen2", "c0", |it| it.selection.routes[0].code = 0x1000, "0x1000", "event", "0xfff");
    too_large("zen2", "c0", |it| it.selection.routes[0].unit_mask = 256, "0x100", "umask", "0xff");
    too_large("p4", p4::UOPS, |it| it.selection.filter.threshold = 16, "0x10", "threshold", "0xf");

    check(
        &cpu("nehalem"),
        "1b7/1",
        |it| it.selection.extra = Some(0x1_0000),
        "MSR_OFFCORE_RSP_0 takes only bits 0xffff for this event, and 0x10000 sets others",
    );
    check(
        &cpu("skylake"),
        "c0",
        |it| it.selection.extra = Some(4),
        "this event has no offcore, latency or front-end register to hold 0x4",
    );
    check(
        &cpu("core2"),
        "c0",
        |it| it.privilege = Privilege::HYPERVISOR,
        "the event counts in neither user nor kernel mode, so it would stay at 0",
    );
    let reserved = cpu("core2").request_from_perf(0x1_0020_00c0, 0).unwrap_err();
    assert_eq!(reserved.to_string(), "bits 0x100200000 of the raw code are reserved on this CPU");
}

#[test]
fn preloads_follow_each_familys_width_and_sign_rules() {
    let (general, fixed) = (Counter::general(0).unwrap(), Counter::fixed(0).unwrap());
    let full_width = cpu("skylake").with_full_width_writes(true);
    for (pmu, counter, period, expected) in [
        (cpu("p6"), general, 100_000, Some(0xff_fffe_7960)),
        (cpu("p6"), general, 1 << 31, Some(0xff_8000_0000)),
        (cpu("p6"), general, (1 << 31) + 1, None),
        (cpu("p4"), general, 100_000, Some(0xff_fffe_7961)),
        (cpu("p4"), general, 9, None),
        (cpu("core2"), fixed, 1 << 32, Some(0xff_0000_0000)),
        (cpu("skylake"), general, 1 << 32, None),
        (full_width, general, 1 << 32, Some(0xffff_0000_0000)),
        (cpu("skymont"), general, 1 << 32, Some(0xffff_0000_0000)),
        (cpu("k8"), general, 1, Some(0xffff_ffff_ffff)),
        (cpu("k8"), general, (1 << 47) + 1, None),
        (cpu("p5"), general, 1000, None),
    ] {
        let mut request = Request::default();
        request.period = NonZeroU64::new(period);
        assert_eq!(pmu.preload(counter, &request).ok(), expected, "{period} on {pmu:?}");
    }
}

#[test]
fn events_that_would_count_nothing_are_warned_of() {
    const FRONT_END: &str = "46000200_00000000";
    const EXECUTION_TAG1: &str = "48000400_00000000";
    for (name, codes, expected) in [
        ("p4", p4::L1_MISSES, ""),
        ("p4", "4a000000_00000001", "0 ReplayWithoutMask"),
        ("p4", "4a000200_00000000", "0 ReplayWithoutMetric"),
        ("p4", "4a000200_00000008", "0 MissingTagger"),
        ("p4", "4a000200_00000008 0a000400_00000000", ""),
        ("p4", "4c000000_00000000", "0 EmptyMask"),
        ("p4", FRONT_END, "0 MissingTagger"),
        ("p4", &format!("{FRONT_END} 50000400_00000000"), ""),
        ("p4", &format!("2d000030_00000000 {EXECUTION_TAG1}"), "1 MissingTagger"),
        ("p4", &format!("2d000050_00000000 {EXECUTION_TAG1}"), ""),
        ("skylake", "c0 1b7", "1 EmptyExtra"),
        ("skylake", "1b7/10001 1b7/3f801d8007 1c6/30006", "1 SuppliersIgnored"),
        ("skylake", "1cd/4", "0 NeedsPebs"),
        ("skylake", "1000300", "0 FilteredFixedEvent"),
        ("k8", "7e0", "0 SharedNorthbridge"),
        ("zen5", "af03 a003", "1 NoOperation"),
        ("zen4", "1003", ""),
    ] {
        let pmu = cpu(name);
        let warnings = pmu.warnings(&requests(&pmu, codes));
        let found: String =
            warnings.iter().map(|it| format!("{} {:?}", it.request, it.kind)).collect();
        assert_eq!(found.split(" {").next(), Some(expected), "{codes}");
    }
}

#[test]
fn generic_events_are_those_that_linux_counts() {
    use GenericEvent::{
        BranchMisses, Branches, CacheMisses, CacheReferences, Cycles, Instructions, RefCycles,
        StalledCyclesFrontend,
    };
    for (name, event, config) in [
        ("p4", Cycles, 0x3000_020f_0003_d000),
        ("p4", Instructions, 0x4c00_0a0f_0003_9000),
        ("p4", CacheReferences, 0x1200_7e0f_0003_f000),
        ("p4", CacheMisses, 0x120e_000f_0003_f000),
        ("p4", Branches, 0x3800_3c0f_0003_5000),
        ("p4", BranchMisses, 0x5400_020f_0003_9000),
        ("p6", Cycles, 0x79),
        ("skylake", CacheMisses, 0x412e),
        ("k8", CacheMisses, 0x077e),
        ("zen2", CacheMisses, 0x0964),
        ("zen2", StalledCyclesFrontend, 0xa9),
        ("zen4", RefCycles, 0x1_0000_0120),
    ] {
        let request = cpu(name).generic(event).unwrap().into();
        assert_eq!(
            cpu(name).perf_encoding(&request).unwrap().config,
            config,
            "{event:?} on {name}"
        );
    }
}
