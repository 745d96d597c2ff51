//! Each family's constraints.

use pmukit_core::{Counter, CounterSet, RegisterAddress, Request, Slot};
use pmukit_x86::{EncodeError, HyperThread, PlaceError, X86Pmu};

use crate::{cpu, p4, requests};

fn counters_for(pmu: &X86Pmu, request: &Request) -> String {
    let counters = pmu.demand(request).map(|demand| CounterSet::from_bits(demand.counters()));
    counters.map_or_else(|error| error.to_string(), |counters| counters.to_string())
}

#[test]
fn events_reach_the_counters_that_are_wired_to_them() {
    const NOWHERE: &str = "no counter of this CPU (0-5) can count this event";
    for (name, code, expected) in [
        ("c3", "c0", "1"),
        ("p6", "14", "0"),
        ("p6", "12", "1"),
        ("core2", "c0", "0-1, fixed 0"),
        ("core2", "3c", "0-1, fixed 1"),
        ("core2", "100003c", "0-1"),
        ("core2", "300", "fixed 2"),
        ("core2", "400", "no counter of this CPU (0-1, fixed 0-2) can count this event"),
        ("haswell", "20003c", "0-3, fixed 1"),
        ("haswell", "2_0000_003c", "2"),
        ("sapphirerapids", "400", "fixed 3"),
        ("sapphirerapids", "2c2", "0-7"),
        ("skymont", "2c2", "0-7, fixed 6"),
        (
            "skylake",
            "1000300",
            "only fixed counter 2 counts this event, and it has no counter mask, edge or other filter",
        ),
        ("p4", p4::UOPS, "12-17"),
        ("15h", "f00", "3-5"),
        ("15h", "1100", "3"),
        ("15h", "304", "3"),
        ("15h", "2e", "0,3"),
        ("15h", "76", "0-2"),
        ("15h", "1_0000_0087", "0"),
        ("15h", "1_0000_00c0", "3-5"),
        ("15h", "db", "0-5"),
        ("15h", "331", NOWHERE),
        ("15h", "e0", NOWHERE),
        ("zen2", "ff03", "0,2,4"),
    ] {
        let pmu = cpu(name);
        assert_eq!(counters_for(&pmu, &requests(&pmu, code)[0]), expected, "{code} on {name}");
    }
}

#[test]
fn options_change_the_counters() {
    let uops = requests(&cpu("p4"), p4::UOPS)[0];
    let half = |thread| counters_for(&cpu("p4").with_hyper_thread(thread), &uops);
    assert_eq!([HyperThread::First, HyperThread::Second].map(half), ["12-13,16", "14-15,17"]);

    let mut request = requests(&cpu("skylake"), "c4")[0];
    request.selection.routes[0].counters = CounterSet::new(0xf, 0);
    request.selection.counters_without_smt = Some(CounterSet::new(0xff, 0));
    let with_smt = |on| counters_for(&cpu("skylake").with_smt(on), &request);
    assert_eq!([true, false].map(with_smt), ["0-3", "0-7"]);
}

#[test]
fn sets_fit_exactly_when_their_registers_do() {
    for (name, codes, fits) in [
        ("core2", "c0 3c 300 c4 c5", true),
        ("core2", "c4 c5 412e", false),
        ("p6", "10 14", false),
        ("skylake", "1b7/1 1b7/2", true),
        ("skylake", "1b7/1 1b7/2 1bb/1", true),
        ("skylake", "1b7/1 1b7/2 1b7/4", false),
        ("nehalem", "1b7/1 1b7/2", false),
        ("silvermont", "1b7/40_0000_0001 1b7/2", true),
        ("silvermont", "1b7/40_0000_0001 1b7/40_0000_0002", false),
        ("skylake", "1c6/11 1c6/11", true),
        ("skylake", "1c6/11 1c6/12", false),
        ("zen2", "ff03 103 203", true),
        ("zen2", "ff03 103 c0 76 c2", false),
        ("p4", &[p4::INSTRUCTIONS, p4::UOPS].join(" "), true),
        ("p4", &[p4::INSTRUCTIONS, p4::UOPS, p4::MISPREDICTIONS].join(" "), false),
        ("p4", &[p4::L1_MISSES, p4::L1_MISSES].join(" "), true),
        ("p4", &[p4::L1_MISSES, p4::L2_MISSES].join(" "), false),
    ] {
        let pmu = cpu(name);
        let placement = pmu.place(&requests(&pmu, codes), CounterSet::EMPTY);
        assert_eq!(placement.err(), (!fits).then_some(PlaceError::DoesNotFit), "{codes} on {name}");
    }
}

#[test]
fn an_event_taken_alone_leaves_others_only_the_fixed_counters() {
    let pmu = cpu("skylake");
    for (codes, fits) in [("1c6/11 c0 3c", true), ("1c6/11 c4", false)] {
        let mut requests = requests(&pmu, codes);
        requests[0].selection.alone = true;
        assert_eq!(pmu.place(&requests, CounterSet::EMPTY).is_ok(), fits, "{codes}");
    }
}

#[test]
fn what_others_hold_is_avoided() {
    for (name, code, busy, held, expected) in [
        ("core2", "3c", 0b11, (0, 0), Some((33, 0))),
        ("p4", p4::UOPS, 0, (0x3b8, 0x0200_020c), Some((14, 1))),
        ("p4", p4::L1_MISSES, 0, (0x3f1, 0x0100_0002), None),
        ("skylake", "1b7/1", 0b1, (0x1a6, 2), Some((1, 1))),
        ("nehalem", "1b7/1", 0b1, (0x1a6, 1), Some((1, 0))),
        ("zen2", "ff03", 0b10, (0, 0), Some((2, 0))),
    ] {
        let pmu = cpu(name);
        let (busy, held) = (CounterSet::from_bits(busy), [(RegisterAddress(held.0), held.1)]);
        let placement = pmu.place_around(&requests(&pmu, code), busy, &held).ok();
        let slot = placement.map(|it| (it.slots[0].counter.bit(), it.slots[0].route));
        assert_eq!(slot, expected, "{code} on {name}");
    }
}

#[test]
fn a_placement_that_breaks_a_rule_gets_no_program() {
    for (name, codes, counters) in [
        ("core2", "c4 c5", [0, 0]),
        ("core2", "c4 c5", [0, 32]),
        ("p4", &[p4::INSTRUCTIONS, p4::UOPS].join(" "), [12, 13]),
        ("zen2", "ff03 c0", [0, 1]),
    ] {
        let slots = counters.map(|bit| Slot { counter: Counter::from_bit(bit).unwrap(), route: 0 });
        let program = cpu(name).program(&requests(&cpu(name), codes), &slots.to_vec().into());
        assert_eq!(program, Err(EncodeError::Misplaced { request: 1 }), "{codes} on {name}");
    }
}
