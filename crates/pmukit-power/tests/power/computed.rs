//! POWER8 to POWER10. The register values were computed by Linux 6.12's own code.

use std::num::NonZeroU64;

use pmukit_core::Family::{self, Power8, Power9, Power10};
use pmukit_core::table::{EventTable, TableBuilder};
use pmukit_core::{CounterSet, Event, Privilege, Program, Request, Route};
use pmukit_power::{Clash, MMCR0, MMCR1, MMCR2, MMCR3, MMCRA, PlaceError, PowerPmu};

use crate::{final_value, pmu};

const ALL: Privilege = Privilege::all();
const USER: Privilege = Privilege::USER;

fn requests(pmu: PowerPmu, codes: &[u64], privilege: Privilege) -> Vec<Request> {
    let request = |&code| {
        let mut request = pmu.request_from_perf(code, 0).unwrap();
        request.privilege = privilege;
        request
    };
    codes.iter().map(request).collect()
}

/// The PMCs from 1, and the program.
fn run(pmu: PowerPmu, requests: &[Request]) -> Result<(Vec<u8>, Program), PlaceError> {
    let table = EventTable::default();
    let placement = pmu.place(requests, CounterSet::EMPTY, &table)?;
    let pmcs = placement.slots.iter().map(|slot| slot.counter.number() + 1).collect();
    Ok((pmcs, pmu.program(requests, &placement, &table).unwrap()))
}

fn mmcrs(program: &Program) -> [u64; 5] {
    [MMCR0, MMCR1, MMCR2, MMCRA, MMCR3].map(|register| final_value(program, register))
}

#[test]
#[rustfmt::skip]
fn registers_equal_those_of_linux() {
    let check = |family, codes: &[u64], privilege, pmcs: &[u8], expected| {
        let (placed, program) = run(pmu(family), &requests(pmu(family), codes, privilege)).unwrap();
        assert_eq!((&placed[..], mmcrs(&program)), (pmcs, expected), "{family:?} {codes:x?}");
    };
    check(Power8, &[0x1e, 0x2], ALL, &[1, 2], [0xc010, 0x1e020000, 0, 0x40000000000, 0]);
    check(Power8, &[0x100ee, 0x3e054, 0x500fa, 0x600f4], USER, &[1, 3, 5, 6],
        [0xc000, 0xe00000ee005400, 0x8200208008241000, 0x40000000000, 0]);
    check(Power8, &[0x10401e0], ALL, &[4], [0x4010, 0xe0, 0, 0x40000000003, 0]);
    check(Power9, &[0x1e, 0x2], ALL, &[1, 2], [0xc010, 0x1e020000, 0, 0x80000000000, 0]);
    check(Power9, &[0x16880, 0x46880], ALL, &[1, 4], [0xc010, 0x6006008280000080, 0, 0x80000000000, 0]);
    check(Power9, &[0x1e, 0x34340401e0], ALL, &[1, 4], [0xc010, 0x1e0000e0, 0, 0x13451, 0]);
    check(Power10, &[0x600f4, 0x500fa], USER, &[6, 5], [0x4300, 0, 0x8241000, 0x82000000000, 0]);
    check(Power10, &[0x1340000001c040, 0x10000046080], ALL, &[1, 4],
        [0xc310, 0xc006000040000080, 0x8, 0x82000000000, 0x134000000000000]);

    let mut loads = pmu(Power10).request_from_perf(0x35340401e0, 1000).unwrap();
    loads.privilege = ALL;
    assert_eq!(mmcrs(&run(pmu(Power10), &[loads]).unwrap().1), [0x4310, 0xe0, 0, 0x3f402000013551, 0]);
}

#[test]
fn clashes_name_their_cause() {
    let check = |family, codes: &[u64], clash: Clash| {
        let outcome = run(pmu(family), &requests(pmu(family), codes, ALL));
        assert_eq!(outcome.err(), Some(clash.into()), "{family:?} {codes:x?}");
    };
    check(Power8, &[0x100ee, 0x100f8], Clash::Counters);
    check(Power8, &[0x1e, 0x34340401e0], Clash::Field("threshold"));
    check(Power9, &[0x16880], Clash::NeedsPmc4 { partner: 0x46880 });
    check(Power9, &[0x16880, 0x46882], Clash::Field("L2/L3 select"));
    check(Power9, &[0x1e, 0x2, 0x1e, 0x2, 0x1e], Clash::Counters);
    check(Power10, &[0x100f8, 0x200f8, 0x300f8, 0x400f8, 0xf8], Clash::Counters);
    check(Power10, &[0x100f8, 0x2d24e], Clash::Field("radix scope"));
}

#[test]
fn invalid_codes_are_refused_with_the_rule() {
    let check = |family: Family, code, config1, rule| {
        let message = pmu(family).request_from_perf(code, config1).unwrap_err().to_string();
        assert!(message.contains(rule), "{message}");
    };
    check(Power8, 0x5001e, 0, "PMC5 counts only");
    check(Power8, 0x117080, 0, "cache select");
    check(Power8, 0x1041e, 0, "in no field");
    check(Power8, 0x80 << 40, 0, "mantissa");
    check(Power9, 0x7001e, 0, "above 6");
    check(Power9, 0xc01001e, 0, "sampling mode");
    check(Power9, 1 << 63 | 0x1e, 0, "must name its PMC");
    check(Power9, 0x1e, 1, "config1");
    check(Power10, 0xf << 32, 0, "start or stop");
    check(Power10, 0x35340401e0, 1 << 18, "too large");
}

#[test]
fn equivalent_codes_settle_a_clash() {
    let check = |pmu, codes: &[u64], pmcs: &[u8], mmcr1| {
        let (placed, program) = run(pmu, &requests(pmu, codes, ALL)).unwrap();
        assert_eq!((&placed[..], final_value(&program, MMCR1)), (pmcs, mmcr1), "{codes:x?}");
    };
    check(pmu(Power8), &[0x3e054, 0x300f0], &[4, 3], 0xf0f0);
    check(
        pmu(Power9).with_per_task(true),
        &[0x1e, 0x2, 0x1e, 0x2, 0x1e],
        &[1, 2, 3, 4, 6],
        0x1e021e02,
    );
    check(pmu(Power10), &[0x1e, 0x2, 0x1e, 0x2, 0x1e], &[1, 2, 3, 4, 6], 0x1e021e02);
}

#[test]
fn counters_are_set_up_frozen_and_marking_starts_last() {
    let mut marked = requests(pmu(Power8), &[0x10401e0], ALL);
    marked[0].period = NonZeroU64::new(0x1000);
    let (_, program) = run(pmu(Power8), &marked).unwrap();
    let writes: Vec<_> =
        program.start.iter().map(|w| format!("{} {:x}", w.register, w.value)).collect();
    let expected = "MMCRA 40000000002, MMCR1 e0, MMCR0 86004010, MMCR2 0, PMC4 7ffff000, \
                    MMCR0 6004010, MMCRA 40000000003";
    assert_eq!(writes.join(", "), expected);
    marked[0].period = NonZeroU64::new(0x8000_0001);
    assert!(matches!(run(pmu(Power8), &marked), Err(PlaceError::Invalid { request: 0, .. })));
}

#[test]
fn a_kernel_in_hypervisor_state_is_counted_by_the_hypervisor_bit() {
    let bare_metal = pmu(Power9).with_kernel_as_hypervisor(true);
    let (_, program) = run(bare_metal, &requests(bare_metal, &[0x1e], Privilege::KERNEL)).unwrap();
    assert_eq!(final_value(&program, MMCR2), 1 << 62);
}

#[test]
fn mmcr1_decodes_to_the_events_that_made_it() {
    let mut builder = TableBuilder::new();
    for (name, code) in [("L2_STORES", 0x16880), ("SAME_BUT_PMC2", 0x26880), ("CYCLES", 0x1e)] {
        builder.add(Event::new(name, Route::new(code, 0).into()));
    }
    let table = builder.build();
    let decoded = pmu(Power9).decode(MMCR1, 0x6006_0082_8000_1e80, &table);
    let events = decoded.events.iter().map(|event| {
        let name = event.request.event.and_then(|id| table.name(id));
        (event.counter.unwrap().number() + 1, name, event.request.selection.routes[0].code)
    });
    let expected = [(1, Some("L2_STORES"), 0x16880), (3, Some("CYCLES"), 0x1e), (4, None, 0x46880)];
    assert_eq!(events.collect::<Vec<_>>(), expected);
    assert_eq!(decoded.unknown_bits(), 0);
}
