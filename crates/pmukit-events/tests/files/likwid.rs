//! LIKWID's event tables and groups.

use pmukit_events::files::Architecture;

use crate::{Fixture, check_faults, check_rows, load, metrics, rows, try_load};

pub(crate) const EVENTS: Fixture = &[(
    "table.txt",
    "# A comment
EVENT_HEAT 0x00 TMP0
UMASK_HEAT 0x00
EVENT_CLOCK\t0x00\tFIXC1
UMASK_CLOCK_CORE 0x00
EVENT_WORK 0x0E PMC0|PMC2
UMASK_WORK_ALL 0x01 # A remark
DEFAULT_OPTIONS_IDLE EVENT_OPTION_THRESHOLD=0xA,EVENT_OPTION_INVERT=1
UMASK_WORK_IDLE 0x01
UMASK_WORK_BUSY 0x01 0x84 0x02
UMASK_WORK_IDLE_TOO 0x02
EVENT_OFFCORE_RESPONSE_1 0xBB PMC
OPTIONS_OFFCORE_RESPONSE_1_OPTIONS EVENT_OPTION_MATCH0_MASK|EVENT_OPTION_MATCH1_MASK
UMASK_OFFCORE_RESPONSE_1_OPTIONS 0x01 0xFF 0xFF
UMASK_OFFCORE_RESPONSE_1_READS 0x01 0x01 0x10
EVENT_LOADS 0xCD PMC3
UMASK_LOADS_SLOW 0x01 0x0 0x200
",
)];

pub(crate) const GROUP: Fixture = &[(
    "STALLS.txt",
    "SHORT Stalls
REQUIRE_NOHT

EVENTSET
FIXC1 CLOCK_CORE
PMC0:EDGEDETECT\tWORK_IDLE

METRICS
Stall rate (mean) [1/s]  1.E-06*PMC0:EDGEDETECT/time/num_sockets
Share FIXC1/num_numadomains

LONG
Share = prose, not a formula
",
)];

#[test]
fn each_mask_line_is_an_event() {
    check_rows(
        EVENTS,
        &[
            "CLOCK_CORE 3c/0@fixed 1",
            "LOADS_SLOW cd/1@3+0x3f6 =0x200",
            "OFFCORE_RESPONSE_1_OPTIONS bb/1@0-31+0x1a7 NEEDS_MASK",
            "OFFCORE_RESPONSE_1_READS bb/1@0-31+0x1a7 =0x10002",
            "WORK_ALL e/1@0,2",
            "WORK_BUSY e/1@0,2 c2 inv edge",
            "WORK_IDLE e/1@0,2 c10 inv",
            "WORK_IDLE_TOO e/2@0,2 c10 inv",
        ],
    );
    assert_eq!(load(EVENTS).uncore_events()[0].unit, "TMP0");
}

#[test]
fn amds_fixed_counters_are_not_intels() {
    let table =
        "EVENT_ACTUAL 0x01 FIXC1\nUMASK_ACTUAL 0x00\nEVENT_WIDE 0x1C0 PMC\nUMASK_WIDE 0x07\n";
    check_rows(&[("t.txt", table)], &["WIDE 1c0/7@0-31"]);
    assert_eq!(load(&[("t.txt", table)]).architecture(), Some(Architecture::Amd));
}

#[test]
fn a_group_keeps_its_formulas_over_counter_names() {
    let events = "FIXC1=CLOCK_CORE PMC0:EDGEDETECT=WORK_IDLE";
    assert_eq!(
        metrics(&load(GROUP)),
        [
            format!(
                "Stall rate (mean) = Likwid 1.E-06*PMC0:EDGEDETECT/time/num_sockets [{events} time=time num_sockets=num_sockets] 1/s {{STALLS}}"
            ),
            format!(
                "Share = Likwid FIXC1/num_numadomains [{events} num_numadomains=num_numadomains] {{STALLS}}"
            ),
        ]
    );
    let folder = load(&[("cpu/", ""), ("cpu/A.txt", GROUP[0].1), ("cpu/B.txt", GROUP[0].1)]);
    assert_eq!((folder.counts().groups, folder.metrics().len()), (Some(2), 4));
}

#[test]
fn every_fault_is_found_in_one_run() {
    let table = "UMASK_EARLY 0x01
EVENT_A 0x01
EVENT_B 0xZ PMC
EVENT_C 0x03 PMC
UMASK_C_TWO 0x01 0x02
DEFAULT_OPTIONS_NOTHING EVENT_OPTION_EDGE=1
DEFAULT_OPTIONS_C_ODD EVENT_OPTION_OPCODE=0x1
UMASK_C_ODD 0x01
stray
";
    check_faults(
        &[("t.txt", table)],
        &[
            ("error t.txt:1 EARLY", "EVENT_ line"),
            ("warning t.txt:2 EVENT_A 0x01", "counters"),
            ("error t.txt:3 0xZ", "hexadecimal"),
            ("warning t.txt:5 C_TWO", "one number or three"),
            ("warning t.txt:6 NOTHING", "never used"),
            ("warning t.txt:8 C_ODD", "left out"),
            ("warning t.txt:9 stray", "ignored"),
        ],
    );
    check_faults(
        &[("g.txt", "EVENTSET\nPMC0 A\nPMC0 B\nPMC1\nMETRICS\nRatio PMC0/PMC7\nPMC0\n")],
        &[
            ("warning g.txt:3 PMC0", "another event"),
            ("error g.txt:4 PMC1", "a counter and an event"),
            ("warning g.txt:6 PMC7", "no event on `PMC7`"),
            ("error g.txt:7 PMC0", "a title"),
        ],
    );
}

#[test]
fn masks_under_a_misspelt_event_line_do_not_take_the_previous_code() {
    let fixture = [("t.txt", "EVENT_A 0x01 PMC\nUMASK_A 0x01\nEVNT_B 0x02 PMC\nUMASK_B 0x01\n")];
    check_faults(&fixture, &[("warning t.txt:3 EVNT_B", "left out")]);
    assert_eq!(rows(&try_load(&fixture).unwrap().table()), ["A 1/1@0-31"]);
}

#[test]
fn an_irregular_line_costs_only_its_own_event() {
    let table = "EVENT_L1D 0x51 PMC\nUMASK_L1D_REPL 0x01\nUMASK_L1D_TWO 0x02 0x06\nUMASK_L1D_NONE
DEFAULT_OPTIONS_L1D_CYCLES_ANY EVENT_OPTION_THRESHOLD=0x1\nUMASK_L1D_CYCLES 0x04
DEFAULT_OPTION_L1D_EDGES EVENT_OPTION_EDGE=1\nUMASK_L1D_EDGES 0x04\numask_l1d_last 0x08
EVENT_UNC_MATCH 0x35 UPMC\nUMASK_UNC_MATCH_OR 0x00 0x06\nEVENT_SHORT 0x36\nUMASK_SHORT 0x01\n";
    let document = try_load(&[("t.txt", table)]).unwrap();
    assert!(!document.has_errors());
    let expected = ["l1d_last 51/8@0-31", "L1D_REPL 51/1@0-31", "L1D_TWO 51/2@0-31"];
    assert_eq!(rows(&document.table()), expected);
    assert_eq!(document.find("L1D_TWO").unwrap().warnings.len(), 1);
    for (name, line) in [("L1D_NONE", 4), ("L1D_CYCLES", 5), ("L1D_EDGES", 7), ("SHORT", 12)] {
        assert_eq!(document.left_out(name).unwrap().location.line(), line, "{name}");
    }
}

/// The codes are those of Linux's tables.
#[test]
fn a_power_code_is_put_together_from_the_counter_and_the_masks() {
    for (file, event, mask, expected) in [
        ("power9", "0x3E PMC3", "0x00", "4003e/0@3"),
        ("power9", "0x42 PMC0", "0xC0", "1c042/0@0"),
        ("other", "0x42 PMC0", "0xC0", "1c042/0@0"),
        ("power9", "0xA8 PMC0|PMC1|PMC2|PMC3", "0xD0", "d0a8/0@0-3"),
        ("power9", "0xFA PMC3|PMC4", "0x00", "400fa/0@3 500fa/0@4"),
        ("power8", "0x5E PMC0", "0x0F", "1f05e/0@0"),
        ("power8", "0x50 PMC1", "0x00 0x05 0x00", "520050/0@1"),
        ("power8", "0x30 PMC0", "0x00 0x20 0x00", "10130/0@0"),
        ("power8", "0x9C PMC", "0x04 0x10 0x00", "489c/0@0-3"),
    ] {
        let table = format!("EVENT_PM_A {event}\nUMASK_PM_A {mask}\n");
        check_rows(
            &[(&format!("perfmon_{file}_events.txt"), &table)],
            &[&format!("PM_A {expected}")],
        );
    }
    let either = [("t.txt", "EVENT_PM_A 0x5E PMC0\nUMASK_PM_A 0x01\n")];
    check_faults(&either, &[("warning t.txt:2 PM_A", "`power8` or `power9`")]);
}

#[test]
fn a_metrics_formula_may_have_blanks_and_a_comment() {
    for (line, expected) in [
        ("Runtime [ms] time * 1000", Some(("Runtime", "time * 1000"))),
        ("Runtime time * 1000 # in ms", Some(("Runtime", "time * 1000"))),
        ("Hit rate (PMC0 - PMC1) / PMC0", Some(("Hit rate", "(PMC0 - PMC1) / PMC0"))),
        ("Hits PMC0 -PMC1", Some(("Hits", "PMC0 -PMC1"))),
        ("Hit rate [%] 100 - PMC1", Some(("Hit rate", "100 - PMC1"))),
        ("Most max( PMC0 , PMC1 )", Some(("Most", "max( PMC0 , PMC1 )"))),
        ("Odd PMC0 % 2", Some(("Odd", "PMC0 % 2"))),
        ("Ratio pmc0/PMC1 # was PMC1/PMC0", Some(("Ratio", "pmc0/PMC1"))),
        ("Limit 4 # a guess", Some(("Limit", "4"))),
        ("Port 0 # of uops PMC0", Some(("Port 0 # of uops", "PMC0"))),
        ("Stall time % PMC0/PMC1", Some(("Stall time %", "PMC0/PMC1"))),
        ("Long stalls (all) PMC0", Some(("Long stalls (all)", "PMC0"))),
        ("Loss -PMC0", Some(("Loss", "-PMC0"))),
        ("Level 2 - PMC0/PMC1", None),
        ("Miss ratio - PMC0/PMC1", None),
    ] {
        let group = format!("EVENTSET\nPMC0 A\nPMC1 B\nMETRICS\n{line}\n");
        let document = try_load(&[("G.txt", &group)]).unwrap();
        let found = document.metrics().first().map(|it| (&*it.name, &*it.formula.text));
        assert_eq!(found, expected, "{line}");
        assert_eq!(document.diagnostics().len(), usize::from(expected.is_none()), "{line}");
    }
}

#[test]
fn an_events_options_may_stand_anywhere_on_its_line() {
    for line in [
        "PMC0:THRESHOLD=0x1 A # note",
        "PMC0 A :THRESHOLD=0x1",
        "PMC0 A:THRESHOLD=0x1",
        "PMC0 : THRESHOLD = 0x1 A",
    ] {
        let group = format!("eventset # mine\n{line}\nMetrics\nM PMC0\n");
        let expected = ["M = Likwid PMC0 [PMC0:THRESHOLD=0x1=A] {G}"];
        assert_eq!(metrics(&load(&[("G.txt", &group)])), expected, "{line}");
    }
    let group = "EVENTSET\nPMC0 A EDGEDETECT\nPMC1 B\nMETRICS\nM PMC0\nN PMC1\n";
    let document = try_load(&[("G.txt", group)]).unwrap();
    assert_eq!((&*document.left_out_metrics()[0].0.name, &*document.metrics()[0].name), ("M", "N"));
}
