//! Intel's and Linux's JSON, and their map files.

use pmukit_events::files::{Architecture, Format, MapFile};

use crate::{Fixture, check_faults, check_rows, load, metrics, rows, try_load};

pub(crate) const INTEL_EVENTS: Fixture = &[(
    "core.json",
    r#"{"Header": {"Version": "1"}, "Events": [
  {"EventName": "STALLS.LONG", "EventCode": "0XA3 ", "UMask": "0x04", "Counter": "0,1", "CounterMask": "12",
   "Invert": "1", "EdgeDetect": "1", "MSRIndex": "0x00", "Errata": "null", "BriefDescription": "A \"long\" stall."},
  {"EventName": "UNC_BOX.TICKS", "Unit": "UPI LL", "EventCode": "0x01", "UMask": "0x00", "Counter": "FIXED"}
]}
"#,
)];

pub(crate) const INTEL_METRICS: Fixture = &[(
    "metrics.json",
    r#"{"Header": {}, "Metrics": [
  {"MetricName": "Waiting", "LegacyName": "metric_waiting", "Level": 2, "ParentCategory": "Slow",
   "Events": [{"Name": "STALLS.LONG:c1", "Alias": "a"}], "Constants": [{"Name": "20", "Alias": "weight"}],
   "Formula": "a * weight if a > = 1e3 else 0", "UnitOfMeasure": "percent", "MetricGroup": "One; Two;",
   "Threshold": {"Formula": "a > 5", "ThresholdMetrics": [{"Alias": "a", "Value": "metric_waiting"}]}}
]}
"#,
)];

pub(crate) const INTEL_LATENCY: Fixture = &[(
    "latency.json",
    "{\"Data\": {\n\"LOADS.SLOW\": {\"MIN\": 0, \"MAX\": 90, \"MEAN\": 4.5}}}\n",
)];

pub(crate) const LINUX: Fixture = &[
    ("arm64/maker/core/", ""),
    (
        "arm64/maker/core/all.json",
        r#"[
  {"ArchStdEvent": "ticks", "BriefDescription": "Local words."},
  {"ArchStdEvent": "Rate", "MetricExpr": "work / ticks"},
  {"EventName": "work", "ConfigCode": "0x8000000000000003"},
  {"EventName": "bus.reads", "EventidCode": "0x1", "NodeType": "0x5", "Unit": "bus", "Compat": "4.*"},
  {"MetricName": "bytes", "MetricExpr": "bus@reads\\,port\\=1@ * 64", "ScaleUnit": "9.5e-4KB", "Unit": "bus"}
]
"#,
    ),
    (
        "arm64/common.json",
        r#"[
  {"EventName": "TICKS", "EventCode": "0x11", "BriefDescription": "Standard words."},
  {"MetricName": "rate", "MetricExpr": "1", "ScaleUnit": "1e3per_1k", "MetricGroup": "General"}
]
"#,
    ),
];

pub(crate) const MAP: Fixture = &[(
    "mapfile.csv",
    "Family-model,Version,Filename,EventType,Core Type,Native Model ID,Core Role Name
GenuineIntel-6-55-[0-4],V1,/early.json,core,,,
GenuineIntel-6-55-[5-9A-F],V1,/late.json,core,,,
GenuineIntel-6-97,V1,/small.json,hybridcore,0x20,0x000001,Atom
GenuineIntel-6-97,V1,/big.json,hybridcore,0x40,0x000001,Core
# The first match wins.
AuthenticAMD-23-([12][0-9A-F]|[0-9A-F]),v1,first,core
AuthenticAMD-23-[[:xdigit:]]+,v1,second,core
0x00000000410fd0c0,v1,arm,core
0x004e[[:xdigit:]]{4},1,power,core
",
)];

#[test]
fn intel_keys_become_routes() {
    for (keys, expected) in [
        (
            r#""EventCode": "0xC4", "UMask": "0x01", "UMaskExt": "0x80", "Counter": "2,3,9""#,
            "c4/8001@2-3,9",
        ),
        (r#""EventCode": 196, "Counter": "0", "Equal": "1", "AnyThread": "1""#, "c4/0@0 eq any"),
        (
            r#""EventCode": "0x24", "Counter": "0,1", "CounterHTOff": "0,1,2,3""#,
            "24/0@0-1 no-smt@0-3",
        ),
        (
            r#""EventCode": "0x24", "Counter": "0", "Deprecated": "1", "Errata": "X1", "PEBS": "2""#,
            "24/0@0 PRECISE NEEDS_PRECISE DEPRECATED ERRATA",
        ),
        (
            r#""EventCode": "0xCD", "UMask": "0x01", "Counter": "3", "MSRIndex": "0x3F6", "MSRValue": "0", "TakenAlone": "1""#,
            "cd/1@3+0x3f6 =0x0 alone",
        ),
        (
            r#""EventCode": "0xB7, 0xBB", "UMask": "0x01", "Counter": "0", "MSRIndex": "0x1a6, 0x1a7", "MSRValue": "0x3F00000001""#,
            "b7/1@0+0x1a6 bb/1@0+0x1a7 =0x3f00000001",
        ),
        (
            r#""EventCode": "0xB7", "UMask": "0x01,0x02", "Counter": "0", "MSRIndex": "0x1a6", "MSRValue": "1""#,
            "b7/1@0+0x1a6 =0x1",
        ),
        (
            r#""EventCode": "0xB7", "UMask": "0x01,0x02", "Counter": "0", "MSRIndex": "0x1a7", "MSRValue": "1""#,
            "b7/2@0+0x1a7 =0x1",
        ),
        (
            r#""EventCode": "0xB7", "UMask": "0x01", "Counter": "0", "MSRIndex": "0x1a6,0x1a7", "MSRValue": "1""#,
            "b7/1@0+0x1a6 =0x1",
        ),
        (
            r#""EventCode": "0xB7, 0xBB", "UMask": "0x01", "Counter": "0", "MSRIndex": "0", "MSRValue": "0""#,
            "b7/1@0+0x1a6 bb/1@0+0x1a7 NEEDS_MASK",
        ),
        (
            r#""EventCode": "0x2A", "UMask": "0x01,0x02,0x04", "Counter": "4,5,6", "MSRIndex": "0x3E0,0x3E1,0x3E2",
            "MSRValue": "7", "ProgrammingRestriction": "MSRIndex-UMask-Counter""#,
            "2a/1@4+0x3e0 2a/2@5+0x3e1 2a/4@6+0x3e2 =0x7",
        ),
        (r#""eventcode": 2.0, "Umask": "3", "counter_mask": 1, "INVERT": true"#, "2/3@0-31 c1 inv"),
    ] {
        let file = format!(r#"{{"Events": [{{"EventName": "E", {keys}}}]}}"#);
        check_rows(&[("core.json", &file)], &[&format!("E {expected}")]);
    }
}

#[test]
fn fixed_counters_are_numbered_from_0_under_perf_events_codes() {
    for (name, mask, written, expected) in [
        ("INST_RETIRED.ANY", 1, 0, "c0/0@fixed 0"),
        ("INST_RETIRED.ANY", 0, 1, "c0/0@fixed 0"),
        ("CPU_CLK_UNHALTED.THREAD", 0, 2, "3c/0@fixed 1"),
        ("CPU_CLK_UNHALTED.THREAD_ANY", 2, 2, "3c/0@fixed 1"),
        ("CPU_CLK_UNHALTED.REF", 0, 3, "0/3@fixed 2"),
        ("TOPDOWN.SLOTS", 4, 3, "0/4@fixed 3"),
        ("TOPDOWN_FE_BOUND.ALL", 6, 5, "9c/1@fixed 5"),
    ] {
        let keys = format!(
            r#""EventCode": "0x00", "UMask": "{mask}", "Counter": "Fixed counter {written}""#
        );
        let file = format!(r#"{{"Events": [{{"EventName": "{name}", {keys}}}]}}"#);
        check_rows(&[("core.json", &file)], &[&format!("{name} {expected}")]);
    }
}

#[test]
fn uncore_events_are_counted_but_never_in_the_table() {
    let document = load(INTEL_EVENTS);
    assert_eq!(rows(&document.table()), ["STALLS.LONG a3/4@0-1 c12 inv edge"]);
    assert_eq!(document.counts().events, Some(2));
    assert_eq!(document.uncore_events()[0].unit, "UPI LL");
    assert_eq!(document.find("stalls.long").unwrap().summary, "A \"long\" stall.");
}

#[test]
fn intel_metrics_and_latencies_are_kept() {
    let document = load(INTEL_METRICS);
    let expected = "Waiting = Intel a * weight if a > = 1e3 else 0 [a=STALLS.LONG:c1 weight=20] percent {One}{Two}";
    assert_eq!(metrics(&document), [expected]);
    let metric = &document.metrics()[0];
    assert_eq!((metric.level, metric.parent.as_deref()), (Some(2), Some("Slow")));
    assert_eq!(metric.threshold.as_ref().unwrap().metrics[0].name, "metric_waiting");
    assert_eq!(metric.formula.location.line(), 4);
    assert_eq!(load(INTEL_LATENCY).latencies()[0].mean, 4.5);
}

#[test]
fn linux_entries_extend_the_standard_ones() {
    let document = load(LINUX);
    assert_eq!(
        (document.format(), document.architecture()),
        (Format::Linux, Some(Architecture::Arm))
    );
    assert_eq!(rows(&document.table()), ["TICKS 11/0@0-31", "work 8000000000000003/0@0-31"]);
    assert_eq!(document.find("ticks").unwrap().summary, "Local words.");
    assert_eq!(
        metrics(&document),
        [
            "rate = Linux work / ticks [] x1000 per_1k {General}",
            r"bytes = Linux bus@reads\,port\=1@ * 64 [] x0.00095 KB"
        ]
    );
    assert_eq!(load(&LINUX[2..]).format(), Format::LinuxStandard);
}

#[test]
fn linuxs_hybrid_folders_give_each_core_its_own_table() {
    let events = r#"[
        {"EventName": "BRANCHES", "EventCode": "0xc4", "UMask": "0x11", "Unit": "cpu_core"},
        {"EventName": "BRANCHES", "EventCode": "0xc4", "UMask": "0x7e", "Unit": "cpu_atom"},
        {"EventName": "TOPDOWN.SLOTS", "UMask": "0x4", "SampleAfterValue": "1000", "Unit": "cpu_core"},
        {"Unit": "core", "CountersNumFixed": "3"}
    ]"#;
    let document = load(&[("cpu/", ""), ("cpu/all.json", events), ("cpu/metricgroups.json", "{}")]);
    assert!(document.table().is_empty());
    assert_eq!(rows(&document.table_for("cpu_atom")), ["BRANCHES c4/7e@0-31"]);
    assert_eq!(
        rows(&document.table_for("cpu_core")),
        ["BRANCHES c4/11@0-31", "TOPDOWN.SLOTS 0/4@fixed 3"]
    );
}

#[test]
fn every_fault_is_found_in_one_run() {
    let intel = r#"{"Events": [
        {"EventName": "A", "EventCode": "0xZZ", "CounterMask": "256"},
        {"EventCode": "0x01"},

        {"EventName": "B", "EventCode": "0x100", "Counter": "0,99"},
        {"EventName": "C", "EventCode": "0x01", "BriefDescrition": "A typo."},
        {"EventName": "c", "EventCode": "0x02"},
        {"EventName": "D", "EventCode": "0x01", "MSRValue": "0x5"}
    ]}"#;
    check_faults(
        &[("i.json", intel)],
        &[
            ("error i.json:2 0xZZ", "expected a number"),
            ("error i.json:2 256", "8 bits"),
            ("error i.json:3 {", "no `EventName`"),
            ("error i.json:5 0x100", "at most 0xFF"),
            ("error i.json:5 0,99", "expected counters"),
            ("warning i.json:6 BriefDescrition", "`BriefDescription` meant"),
            ("warning i.json:7 c", "i.json:6 gives this name another meaning"),
            ("warning i.json:8 0x5", "left out"),
        ],
    );
    check_faults(
        &[("i.json", "{\"Events\": [\n7]}")],
        &[("error i.json:2 7", "expected an object")],
    );
    let linux = r#"[
        {"ArchStdEvent": "NOWHERE"},
        {"EventName": "no_code"},
        {"MetricName": "m", "MetricExpr": "(a", "ScaleUnit": "percent"}
    ]"#;
    check_faults(
        &[("l.json", linux)],
        &[
            ("error l.json:2 NOWHERE", "architecture's folder"),
            ("warning l.json:3 no_code", "no `EventCode`"),
            ("error l.json:4 percent", "a number and then a unit"),
        ],
    );
    let metric = r#"{"Metrics": [{"MetricName": "m", "Formula": "a / b", "Events": [{"Name": "E", "Alias": "a"}]}]}"#;
    check_faults(&[("m.json", metric)], &[("warning m.json:1 b", "no such alias")]);
    check_faults(
        &[("t.json", "[\n{\"EventName\": \"é\"},\n]")],
        &[("error t.json:3 ]", "trailing comma")],
    );
    check_faults(&[("t.json", "{\"Events\": [\n{\n")], &[("error t.json:2 {", "EOF")]);
    check_faults(
        &[("mapfile.csv", "A(,v1,a,core\nB,v1\n")],
        &[
            ("error mapfile.csv:1 A(", "regular expression"),
            ("error mapfile.csv:2 B,v1", "with commas"),
        ],
    );
    assert!(try_load(&[("package.json", r#"{"name": "x"}"#)]).is_err());
}

#[test]
fn the_first_pattern_of_a_map_that_matches_wins() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("mapfile.csv"), MAP[0].1).unwrap();
    let map = MapFile::load(folder.path().join("mapfile.csv")).unwrap();
    for (identity, expected) in [
        ("GenuineIntel-6-55-4", &["early.json"][..]),
        ("GenuineIntel-6-55-B", &["late.json"]),
        ("GenuineIntel-6-5", &[]),
        ("GenuineIntel-6-97-2", &["small.json", "big.json"]),
        ("AuthenticAMD-23-18-1", &["first"]),
        ("AuthenticAMD-23-31-0", &["second"]),
        ("midr-413fd0c1", &["arm"]),
        ("pvr-004e1202", &["power"]),
    ] {
        let paths: Vec<_> = map.matching(identity.parse().unwrap()).map(|row| &*row.path).collect();
        assert_eq!(paths, expected, "{identity}");
    }
    assert_eq!(map.rows()[2].core_type.map(|core| (core.kind, core.native_model)), Some((0x20, 1)));
}

#[test]
fn an_event_with_a_misspelt_key_that_selects_is_left_out() {
    for (key, meant) in [
        ("UnitMask", "UMask"),
        ("UMsak", "UMask"),
        ("CMask", "CounterMask"),
        ("Threshold", "CounterMask"),
        ("edge", "EdgeDetect"),
    ] {
        let events = format!(
            r#"[{{"EventName": "e", "EventCode": "0x01", "{key}": "1"}}, {{"EventName": "f", "EventCode": "2"}}]"#
        );
        for text in [format!(r#"{{"Events": {events}}}"#), events] {
            let document = try_load(&[("e.json", &text)]).unwrap().without_errors().unwrap();
            assert!(
                document.left_out("e").unwrap().message.contains(&format!("`{meant}`")),
                "{key}"
            );
            assert_eq!(rows(&document.table()), ["f 2/0@0-31"]);
        }
    }
}

#[test]
fn an_event_keeps_the_warnings_about_its_keys() {
    for (keys, words) in [(r#""EventCode": "2""#, "repeated"), (r#""Novel": "1""#, "unknown key")] {
        let text = format!(r#"[{{"EventName": "e", "EventCode": "1", {keys}}}]"#);
        let document = try_load(&[("e.json", &text)]).unwrap();
        assert!(document.events()[0].warnings[0].message.contains(words));
    }
}

#[test]
fn a_scale_is_applied_or_the_metric_is_left_out() {
    for (member, expected) in [
        (r#""Scaleunit": "100%""#, Ok(100.0)),
        (r#""ScaleUnit": "1 64B lines""#, Ok(1.0)),
        (r#""ScaleUnit": "0,001k""#, Err("comma")),
        (r#""ScaleUnit": "1,5k""#, Err("comma")),
        (r#""ScaleUnit": "1 000k""#, Err("separator")),
        (r#""ScaleUnit": "0k""#, Err("zero")),
        (r#""Scale": "100""#, Err("`ScaleUnit`")),
    ] {
        let text = format!(r#"[{{"MetricName": "m", "MetricExpr": "a", {member}}}]"#);
        let document = try_load(&[("m.json", &text)]).unwrap();
        match expected {
            Ok(scale) => assert_eq!(document.metrics()[0].scale, scale),
            Err(words) => {
                assert!(document.left_out_metrics()[0].1.message.contains(words), "{member}")
            }
        }
    }
}

#[test]
fn what_changes_no_number_does_not_refuse_an_intel_metric() {
    for member in [
        r#""Threshold": "> 15""#,
        r#""Level": "n/a""#,
        r#""Threshold": {"Formula": "a", "ThresholdMetrics": 1}"#,
    ] {
        let text = format!(r#"{{"Metrics": [{{"MetricName": "m", "Formula": "1", {member}}}]}}"#);
        let document = try_load(&[("m.json", &text)]).unwrap();
        assert!(!document.has_errors() && document.metrics().len() == 1, "{member}");
    }
}

#[test]
fn a_map_is_read_as_a_spreadsheet_saves_it() {
    let folder = tempfile::tempdir().unwrap();
    for text in [
        "\"GenuineIntel-6-5{1,2}\",V1,a.json,core\n",
        "GenuineIntel-6-55;V1;a.json;core\n",
        "GenuineIntel-6-55\tV1\ta.json\tcore # mine\n",
        "sep=;\nEvent type;File name;Version;Family model\nCore;a.json;V1;GenuineIntel-6-55\n",
    ] {
        std::fs::write(folder.path().join("map"), text).unwrap();
        let map = MapFile::load(folder.path().join("map")).unwrap();
        let row = map.matching("GenuineIntel-6-55-4".parse().unwrap()).next().unwrap();
        assert_eq!((&*row.path, &*row.kind), ("a.json", "core"), "{text}");
    }
}

#[test]
fn a_key_that_hides_behind_an_escape_is_refused_unless_it_cannot_be_ours() {
    let load = |key: &str| {
        let text = format!(r#"[{{"EventName": "e", "EventCode": "0x01", "{key}": "0x02"}}]"#);
        try_load(&[("l.json", &text)]).unwrap().without_errors()
    };
    assert!(load(r"\u0055Mask").unwrap_err().to_string().contains(r#"the key "UMask" plainly"#));
    assert_eq!(load(r"Gr\u00f6\u00dfe").unwrap().table().len(), 1);
}

#[test]
fn a_missing_key_is_reported_at_the_brace_whatever_the_first_key_is() {
    for key in ["Größe", "élan", ""] {
        let text = format!(r#"{{"Events": [{{"{key}": "0", "EventCode": "0x01"}}]}}"#);
        check_faults(&[("i.json", &text)], &[("error i.json:1 {", "has no `EventName`")]);
    }
}
