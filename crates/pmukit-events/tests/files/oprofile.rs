//! OProfile's folders.

use pmukit_core::{Counter, CounterSet};
use pmukit_events::files::{Format, Setting, SettingFault};

use crate::{Fixture, check_faults, check_rows, load, rows};

const ZERO: &str = "name:zero type:mandatory default:0x0\n\t0x0 None\n";

pub(crate) const X86: Fixture = &[
    ("i386/new/", ""),
    (
        "i386/new/events",
        "# A comment
include:i386/base
name:LINES\tum:state,who minimum:500 counters:0,1 event:0X24 :Lines: all of them
event:0x0c counters:1 um:walks minimum:6000 name:WALKS :
event:0x18000a0 counters:0 um:zero minimum:1000 name:IDLE : Nothing dispatched
event:0xf000 ext:sampler um:zero minimum:500 name:SAMPLED : Needs no counter
",
    ),
    (
        "i386/new/unit_masks",
        "include:i386/base
name:state type:bitmask default:0x3
\t0x01 Shared
\t0x02 Owned
name:who type:bitmask default:0x40
\t0x40 This core
\t0x80 The other
name:walks type:exclusive default:starts
\t0x3 extra:edge,cmask=10 starts Walks begun
\t0x3 extra: cycles
\t0x4 extra:pebs,inv,any late Late ones
",
    ),
    (
        "i386/base/events",
        "event:0x3c counters:cpuid um:zero minimum:6000 filter:0 name:TICKS : Ticks\n",
    ),
    ("i386/base/unit_masks", ZERO),
];

pub(crate) const POWER: Fixture = &[
    (
        "ppc64/new/events",
        "event:0X001 counters:1 um:zero minimum:10000 name:CYCLES : Cycles
event:0X010 counters:0 um:zero minimum:1000 name:PM_A_GRP1 : A
event:0X011 counters:1 um:zero minimum:1000 name:PM_CYC_GRP1 : Cycles
event:0X021 counters:1 um:zero minimum:1000 name:PM_A_GRP2 : A
",
    ),
    ("ppc64/new/unit_masks", ZERO),
    (
        "ppc64/new/event_mappings",
        "event:0X001 mmcr0:0X0 mmcr1:0X8000000000000011 mmcra:0X1
event:0X010 mmcr0:0X0 mmcr1:0X8000000000000011 mmcra:0X1
event:0X011 mmcr0:0X0 mmcr1:0X8000000000000011 mmcra:0X1
event:0X021 mmcr0:0X2 mmcr1:0X22 mmcra:0X0
",
    ),
];

#[test]
fn masks_become_rows_and_defaults_are_applied() {
    check_rows(
        X86,
        &[
            "IDLE a0/0@0 c1 inv",
            "LINES 24/43@0-1",
            "LINES.0x01 24/1@0-1 DEFAULT_MASK",
            "LINES.0x02 24/2@0-1 DEFAULT_MASK",
            "LINES.0x40 24/40@0-1 DEFAULT_MASK",
            "LINES.0x80 24/80@0-1",
            "TICKS 3c/0@0-31",
            "WALKS c/3@1 c16 edge",
            "WALKS.cycles c/3@1 EXCLUSIVE_MASK",
            "WALKS.late c/4@1 inv any PRECISE EXCLUSIVE_MASK",
            "WALKS.starts c/3@1 c16 edge DEFAULT_MASK EXCLUSIVE_MASK",
        ],
    );
    let document = load(X86);
    let counts = document.counts();
    assert_eq!(
        (counts.events, counts.unit_masks, counts.mask_entries),
        (Some(5), Some(4), Some(8))
    );
    assert_eq!(document.uncore_events()[0].unit, "sampler");
    assert_eq!(document.find("lines").unwrap().summary, "Lines: all of them");
    assert_eq!(document.with_code(0x3c).next().unwrap().absent_if_cpuid_bit, Some(0));
}

#[test]
fn any_file_of_the_folder_brings_the_others() {
    for first in 1..POWER.len() {
        let mut fixture = POWER.to_vec();
        fixture.swap(0, first);
        assert_eq!(rows(&load(&fixture).table()), rows(&load(POWER).table()));
    }
    let empty = load(&[("cpu/", ""), ("cpu/events", "# None yet\n"), ("cpu/unit_masks", "")]);
    assert_eq!((empty.format(), empty.counts().events), (Format::OProfile, Some(0)));
}

#[test]
fn mappings_become_groups() {
    check_rows(
        POWER,
        &[
            "CYCLES 1/0@1",
            "PM_A 10/0@0 21/0@1 ALIAS",
            "PM_A_GRP1 10/0@0",
            "PM_A_GRP2 21/0@1",
            "PM_CYC 11/0@1 ALIAS",
            "PM_CYC_GRP1 11/0@1",
            "group 1 0,8000000000000011,1 0:PM_A 0:PM_A_GRP1 1:CYCLES 1:PM_CYC 1:PM_CYC_GRP1",
            "group 2 2,22,0 1:PM_A 1:PM_A_GRP2",
        ],
    );
}

#[test]
fn one_name_may_have_a_code_for_each_counter() {
    let events = "event:0x1 counters:0 um:zero name:A :\nevent:0x7 counters:1 um:zero name:A :\n\
                  event:0x1 counters:2 um:zero name:A :\n";
    check_rows(&[("events", events), ("unit_masks", ZERO)], &["A 1/0@0,2 7/0@1"]);
}

#[test]
fn a_power8_threshold_mask_is_part_of_the_code() {
    let events = "event:0x200301ea counters:2 um:slow minimum:1 name:PM_SLOW :\n";
    let masks = "name:slow type:mandatory default:0x67\n\t0x67 Start and stop\n";
    check_rows(
        &[("ppc64/p/events", events), ("ppc64/p/unit_masks", masks)],
        &["PM_SLOW 67200301ea/0@2"],
    );
}

#[test]
fn every_fault_is_found_in_one_run() {
    let events = "event:0x1 event:0x2 counters:0 um:zero name:TWICE : a
event:0x1 colour:red counters:0 um:zero name:TAG : a
event:0x1 counters:0 um:nowhere name:MASK : a
event:0x1 counters:0 um:two name:A/B : a
event:0x1 counters:0,x um:pick,bits name:A.B : a
event:0xg counters:0 um:named minimum:1e3 name:NUMBERS : a
counters:0 um:zero name:NO_CODE : a
event:0x1 counters:0 um:zero name:NO_COLON and words
event:0x2 um:zero name:NO_COUNTERS : a
include:no/where
";
    let masks = "name:zero type:mandatory default:0x0\n\t0x0 a
name:two type:mandatory default:0x1\n\t0x1 a\n\t0x2 b
name:pick type:exclusive default:0x3\n\t0x1 a\n\t0x2 b
name:bits type:bitmask default:0x7\n\t0x1 a\n\t0x2 extra:loud b b
name:named type:exclusive default:absent\n\t0x1 extra: present a
name:spare type:sometimes default:0x0\n\t0x0 a
";
    let mappings = "event:0x2 mmcr0:0x0 mmcr1:0x0\n";
    check_faults(
        &[("events", events), ("unit_masks", masks), ("event_mappings", mappings)],
        &[
            ("error events:1 event:0x2", "repeated tag `event`"),
            ("error events:2 colour", "unknown tag `colour`"),
            ("error events:3 nowhere", "unknown unit mask"),
            ("error events:4 A/B", "cannot contain `/`"),
            ("error events:5 x", "counters from 0 to 31"),
            ("error events:5 pick,bits", "one type"),
            ("error events:5 A.B", "cannot contain `.`"),
            ("error events:6 0xg", "hexadecimal"),
            ("error events:6 1e3", "decimal"),
            ("error events:7 counters:0 um:zero name:NO_CODE : a", "lacks `event:`"),
            ("error events:8 and", "`:` before a description"),
            ("warning events:9 NO_COUNTERS", "no `counters:`"),
            ("error events:10 no/where", "no such folder"),
            ("error unit_masks:3 two", "exactly one entry, not 2"),
            ("error unit_masks:6 0x3", "cannot express its default"),
            ("error unit_masks:9 0x7", "cannot express its default"),
            ("error unit_masks:11 loud", "unknown flag"),
            ("error unit_masks:12 absent", "names no entry"),
            ("error unit_masks:14 spare", "unused"),
            ("error unit_masks:14 sometimes", "unknown type"),
            ("error event_mappings:1 event:0x2 mmcr0:0x0 mmcr1:0x0", "lacks `mmcra:`"),
        ],
    );
}

#[test]
fn a_setting_has_each_of_its_faults_reported() {
    use SettingFault::{Counter as WrongCounter, Event, Period, UnitMask};
    let document = load(X86);
    let only_1 = WrongCounter { allowed: CounterSet::new(0b10, 0) };
    for (counter, code, unit_mask, period, expected) in [
        (0, 0x24, 0xc1, Some(500), &[][..]),
        (0, 0x24, 0x04, None, &[UnitMask]),
        (0, 0x99, 0x00, None, &[Event]),
        (0, 0x0c, 0x04, None, &[only_1]),
        (0, 0x0c, 0x07, Some(5999), &[only_1, UnitMask, Period { minimum: 6000 }]),
    ] {
        let setting =
            Setting { counter: Counter::general(counter).unwrap(), code, unit_mask, period };
        assert_eq!(document.check_setting(setting), expected, "{setting:?}");
    }
}
