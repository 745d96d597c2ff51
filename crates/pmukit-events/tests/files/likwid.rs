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
            ("error t.txt:2 EVENT_A 0x01", "counters"),
            ("error t.txt:3 0xZ", "hexadecimal"),
            ("error t.txt:5 C_TWO", "one number or three"),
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
    check_faults(&fixture, &[("warning t.txt:3 EVNT_B", "masks are left out")]);
    assert_eq!(rows(&try_load(&fixture).unwrap().table()), ["A 1/1@0-31"]);
}
