//! PAPI's POWER folders and its presets.

use crate::{Fixture, check_faults, check_rows, load, metrics};

const EVENTS: &str = "{ A comment
2,2

{ counter 1 }
#0,v,g,n,n,PM_A,Some, or all
##0224,0824
The long description.
#1,v,g,n,n,PM_ALONE,In no group
##8001

$$$$

{ counter 2 }
#0,u,g,n,n,PM_B,B
##8002
B.
#1,v,g,n,n,PM_A,Some
##0225
A.
";

pub(crate) const POWER: Fixture = &[
    ("cpu/", ""),
    ("cpu/events", EVENTS),
    (
        "cpu/groups",
        "{ Number of groups
\t2

#0,0,0,pm_both,A, and B
##0824,8002
00000D0E,00000001,4A5675AC,00022000
Both.

#1,0,1,pm_twice,A twice
##0224,0225
00000000,00000000,00000010,00000000
Twice.
",
    ),
];

pub(crate) const PRESETS: Fixture = &[(
    "presets.csv",
    "# A comment
CPU,Maker (K1)

CPU,other,12
PRESET,ONE,NOT_DERIVED,pmu::A:MASK:c=1,,NOTE,'It's one, really.'
PRESET,\tFIRST, DERIVED_CMPD, A, B,
PRESET,LESS,DERIVED_SUB,A,B,LDESC,\"Long, this.\",SDESC,Short
PRESET,POST,DERIVED_POSTFIX,N0|#|*|N1|/,A,B
EVENT,IN,DERIVED_INFIX,(N0+N1)*2,A,B
cuda,chip
PRESET,RATE,DERIVED_PS,CYCLES,A
PRESET,RATES,DERIVED_ADD_PS,CYCLES,A,B
PRESET,SUM,DERIVED_ADD,A
",
)];

#[test]
fn a_name_keeps_each_counters_code_and_knows_its_groups() {
    check_rows(
        POWER,
        &[
            "PM_A 224/0@0 225/0@1",
            "PM_ALONE 8001/0@0",
            "PM_B 8002/0@1",
            "group 0 d0e,14a5675ac,22000 0:PM_A 1:PM_B",
            "group 1 0,10,0 0:PM_A 1:PM_A",
        ],
    );
    let document = load(POWER);
    let groups = |name| document.groups_with(name).map(|group| group.number).collect::<Vec<_>>();
    assert_eq!([groups("pm_a"), groups("PM_B"), groups("PM_ALONE")], [vec![0, 1], vec![0], vec![]]);
    let first = document.find("PM_A").unwrap();
    assert_eq!((&*first.summary, &*first.details), ("Some, or all", "The long description."));
}

#[test]
fn a_record_without_its_first_line_is_not_taken_for_a_description() {
    let events = format!("{EVENTS}2,v,g,n,n,PM_LOST,x\n##1\n");
    check_faults(
        &[("events", &events), ("groups", POWER[2].1)],
        &[("error events:21 ##1", "index")],
    );
}

#[test]
fn every_fault_of_a_power_folder_is_found_in_one_run() {
    let events = format!(
        "{EVENTS}#1,v,g,n,n,PM_AGAIN,x\n##1\n#2,v,g,n,n,PM_BAD,x\n##XY\n#3,PM_SHORT\n##1\n#4,v,g,n,n,PM_NONE,x\n"
    );
    let groups =
        "9\n#0,0,7,a,a\n##224,1\n0,0,0,0\n#1,0,0,b,b\n##224,9\n0,0,0\n#2,0,c,c\n##224\n0,0,0,0\n";
    check_faults(
        &[("events", &events), ("groups", groups)],
        &[
            ("error events:20 1", "this index already"),
            ("error events:23 XY", "hexadecimal"),
            ("error events:24 #3,PM_SHORT", "four flags"),
            ("error events:26 #4,v,g,n,n,PM_NONE,x", "`##`"),
            ("warning groups:1 9", "has 3 groups"),
            ("error groups:2 7", "group 0 refers to no event"),
            ("warning groups:5 0", "PM_B"),
            ("error groups:7 0,0,0", "MMCRA"),
            ("error groups:8 #2,0,c,c", "each of 2 counters"),
        ],
    );
}

#[test]
fn presets_keep_their_kind_events_and_processors() {
    let document = load(PRESETS);
    assert_eq!(
        metrics(&document),
        [
            "ONE = First [N0=pmu::A:MASK:c=1] <Maker (K1)><other,12>",
            "FIRST = First [N0=A N1=B] <Maker (K1)><other,12>",
            "LESS = Difference [N0=A N1=B] <Maker (K1)><other,12>",
            "POST = Postfix N0|#|*|N1|/ [N0=A N1=B] <Maker (K1)><other,12>",
            "IN = Infix (N0+N1)*2 [N0=A N1=B] <Maker (K1)><other,12>",
            "RATE = PerSecond [N0=CYCLES N1=A] <chip>",
            "RATES = SumPerSecond [N0=CYCLES N1=A N2=B] <chip>",
            "SUM = Sum [N0=A] <chip>",
        ]
    );
    assert_eq!(document.metrics()[0].summary, "It's one, really.");
    assert_eq!(document.metrics()[2].summary, "Short");
    let counts = document.counts();
    assert_eq!((counts.events, counts.groups, counts.metrics), (Some(8), Some(2), Some(7)));
}

#[test]
fn presets_that_papi_passes_over_are_warnings() {
    let presets = "PRESET,EARLY,NOT_DERIVED,A
CPU,x
PRESET,P,NOT_DERIVED,A
PRESET,P,NOT_DERIVED,B
PRESET,NO_KIND,A
PRESET,JOINED,DERIVED_ADD,A,B PRESET,NEXT,NOT_DERIVED,C
PRESET,FAR,DERIVED_POSTFIX,N0|N2|+|,A,B
PRESET,ODD,DERIVED_POSTFIX,N0|+|,A
PRESET,EMPTY,DERIVED_ADD
nonsense
";
    check_faults(
        &[("p.csv", presets)],
        &[
            ("warning p.csv:1 EARLY", "no `CPU` line"),
            ("warning p.csv:4 P", "line 3"),
            ("warning p.csv:5 A", "lacks a kind"),
            ("warning p.csv:6 B PRESET", "another preset"),
            ("warning p.csv:7 N2", "not among the events"),
            ("warning p.csv:8 N0|+|", "do not pair up"),
            ("warning p.csv:9 EMPTY", "lists no event"),
            ("warning p.csv:10 nonsense", "expected `CPU,name`"),
        ],
    );
}

#[test]
fn presets_read_the_same_from_a_spreadsheet_and_with_comments() {
    let clean = "CPU,x\nPRESET,P,DERIVED_INFIX,N0 * # / N1,A,B\n";
    for typed in [
        clean.replace(',', ";"),
        clean.replace(',', "\t"),
        format!("sep=;\n{}", clean.replace(',', ";")),
        clean.replace('\n', " # mine, really\n"),
        clean.replace('\n', ",,# mine,C\n"),
        "\"CPU\",\"x\"\n\"PRESET\",\"P\",\"DERIVED_INFIX\",\"N0 * # / N1\",\"A\",\"B\"\n".into(),
    ] {
        let expected = ["P = Infix N0 * # / N1 [N0=A N1=B] <x>"];
        assert_eq!(metrics(&load(&[("p.csv", &typed)])), expected, "{typed}");
    }
}
