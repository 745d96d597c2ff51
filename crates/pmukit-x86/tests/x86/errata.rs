//! Faults and oddities of single models.

use pmukit_core::{CounterSet, Privilege};
use pmukit_x86::WarningKind;

use crate::{cpu, requests};

#[test]
fn broadwell_keeps_user_mode_off_its_upper_counters() {
    for (name, privilege, counters) in [
        ("broadwell", Privilege::USER, 0x0f),
        ("broadwell", Privilege::KERNEL, 0xff),
        ("broadwell", Privilege::default(), 0xff),
        ("skylake", Privilege::USER, 0xff),
    ] {
        let pmu = cpu(name).with_smt(false);
        let mut request = requests(&pmu, "10e")[0];
        request.privilege = privilege;
        assert_eq!(pmu.demand(&request).unwrap().counters(), counters, "{name}, {privilege:?}");
    }
}

#[test]
fn nehalem_runs_three_events_on_its_counters_before_it_programs_them() {
    let pmu = cpu("nehalem");
    let requests = requests(&pmu, "c4");
    let placement = pmu.place(&requests, CounterSet::first(1, 0)).unwrap();
    let start = pmu.program(&requests, &placement).unwrap().start;
    let writes: Vec<_> = start.iter().map(|it| (it.register.address().0, it.value)).collect();
    let pulse = |selector| [(0x187, selector), (0x38f, 2), (0x38f, 0)];
    let rest = [(0xc2, 0), (0x390, 2), (0x187, 0x43_00c4), (0x38f, 2)];
    let pulses = [0x43_00b5, 0x43_00d2, 0x43_00b1].map(pulse);
    assert_eq!(writes, [&[(0x38f, 0)], pulses.as_flattened(), &rest].concat());
    assert!(start.iter().all(|it| it.register.address().0 != 0x38f || it.owned == 2));
}

#[test]
fn four_memory_events_leak_between_haswells_threads() {
    let leaks = |name, smt, code| {
        let pmu = cpu(name).with_smt(smt);
        pmu.leaks(&requests(&pmu, code)[0])
    };
    assert!(leaks("haswell", true, "81d0") && leaks("haswell", true, "1d3"));
    assert!(!leaks("haswell", true, "1d4") && !leaks("haswell", false, "1d1"));
    assert!(!leaks("broadwell", true, "1d1"));
}

#[test]
fn knights_landing_has_some_response_bits_in_its_second_register_alone() {
    let pmu = cpu("knightslanding");
    assert!(pmu.request_from_perf(0x1b7, 0x1_0100).is_err());
    let mut named = requests(&pmu, "1b7/10001")[0];
    named.selection.routes = named.selection.routes[0].into();
    named.selection.extra = Some(0x1_0100);
    assert_eq!(pmu.perf_encoding(&named).unwrap().config, 0x2b7);
    let program = pmu.program(&[named], &pmu.place(&[named], CounterSet::EMPTY).unwrap()).unwrap();
    let written = |address| program.start.iter().find(|it| it.register.address().0 == address);
    let values = [0x186, 0x1a6, 0x1a7].map(|address| written(address).map(|it| it.value));
    assert_eq!(values, [Some(0x43_02b7), None, Some(0x1_0100)]);
    // The latency bit is the first register's alone.
    named.selection.extra = Some(0x40_0000_0100);
    assert!(pmu.perf_encoding(&named).is_err());
}

#[test]
fn gracemonts_streaming_writes_say_that_linux_refuses_them() {
    let pmu = cpu("gracemont");
    let warnings = pmu.warnings(&requests(&pmu, "1b7/10001 1b7/800000010000"));
    let found: Vec<_> = warnings.iter().map(|it| (it.request, it.kind)).collect();
    assert_eq!(found, [(1, WarningKind::RefusedByLinux)]);
}

#[test]
fn an_event_that_counts_tags_stays_with_those_that_set_them() {
    let pmu = cpu("p4");
    // execution_event:NBOGUS0, x87_FP_uop and scalar_SP_uop with tag 0, instr_retired, then a
    // replay metric for split loads and stores with the two events that it needs.
    let mut all = requests(
        &pmu,
        "48000200_00000000 2d000000_00000000 25000000_00000000 4c000200_00000000 \
         4a000200_00000008 0a000400_00000000 0c000400_00000000",
    );
    (all[1].selection.tagging.tags, all[2].selection.tagging.tags) = (1, 1);
    all[4].selection.tagging.pebs_matrix_vert = 0b11;
    let joined = |bundles: &[&[usize]]| {
        let mut bundles = bundles.iter().map(|bundle| bundle.to_vec()).collect();
        pmu.join_taggers(&mut bundles, |member| Some(all[member]));
        bundles
    };
    assert_eq!(joined(&[&[0], &[1], &[2], &[3]]), [vec![0, 1, 2], vec![3]]);
    assert_eq!(joined(&[&[0, 1], &[2], &[3]]), [vec![0, 1], vec![2], vec![3]]);
    assert_eq!(joined(&[&[3], &[4], &[5], &[6]]), [vec![3], vec![4, 5, 6]]);
    assert!(pmu.relies_on(&all[0], &all[1]) && !pmu.relies_on(&all[1], &all[0]));
}
