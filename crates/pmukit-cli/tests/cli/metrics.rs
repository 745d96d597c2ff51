//! Presets and metrics in `stat`, `list` and `info`.

use snapbox::str;

use crate::{json, pmukit};

#[test]
fn list_shows_only_what_the_cpu_has() {
    let has = |cpu, section: &str, name| {
        let listing = json(&["list", "--cpu", cpu, section]);
        listing[section].as_array().unwrap().iter().any(|entry| entry["name"] == name)
    };
    assert!(has("broadwell", "presets", "dp-ops") && !has("haswell", "presets", "dp-ops"));
    assert!(has("zen4", "metrics", "retiring") && !has("zen3", "metrics", "retiring"));
}

#[test]
fn info_shows_events_formula_and_errata() {
    pmukit().args(["info", "--cpu", "broadwell", "PAPI_TLB_IM"]).assert().success().stdout_eq(str![[r#"
code-tlb-walks, or PAPI_TLB_IM, on broadwell

  code-tlb-walks  Instruction fetches that missed every TLB level and needed the page tables
    Formula  ITLB_MISSES.MISS_CAUSES_A_WALK
    Events   ITLB_MISSES.MISS_CAUSES_A_WALK
    note: ITLB_MISSES.MISS_CAUSES_A_WALK: its vendor lists errata for this event, so the count may be off

"#]]);
    let metric = json(&["info", "--cpu", "power9", "cpi"]);
    assert_eq!(metric["definitions"][0]["uses"][0]["formula"], "PM_RUN_CYC");
}

#[cfg(target_os = "linux")]
mod counted {
    use serde_json::Value;
    use snapbox::str;

    use crate::stat::stat;

    fn object(command: snapbox::cmd::Command) -> Value {
        serde_json::from_slice(&command.assert().success().get_output().stderr).unwrap()
    }

    #[test]
    fn a_metric_is_its_formula_over_the_counts_of_each_run() {
        let Some(command) = stat("-e faults -M page-fault-rate -r 2 --json true") else { return };
        let object = object(command);
        let [faults, clock] = &object["events"].as_array().unwrap()[..] else { panic!("{object}") };
        for run in 0..2 {
            let of = |value: &Value| value["runs"][run].as_f64().unwrap();
            let expected = of(faults) / (of(clock) / 1e9);
            assert!((of(&object["metrics"][0]) / expected - 1.0).abs() < 1e-9);
        }
    }

    /// A file of Intel's with a tree whose metrics are constants, or else have no value.
    fn tree(values: [&str; 8]) -> tempfile::NamedTempFile {
        let nodes = [
            ("Retiring", ""),
            ("Backend_Bound", ""),
            ("Frontend_Bound", ""),
            ("Memory", "Backend_Bound"),
            ("Core", "Backend_Bound"),
            ("Near", "Memory"),
            ("Far", "Memory"),
            ("Farthest", "Far"),
        ];
        let metrics = nodes.into_iter().zip(values).map(|((name, parent), value)| {
            serde_json::json!({"MetricName": name, "ParentCategory": parent, "UnitOfMeasure": "%",
                "Formula": format!("{value} + 0 * a"), "Events": [{"Name": "faults", "Alias": "a"}],
                "LocateWith": "#NA; major-faults"})
        });
        let text = serde_json::json!({"Header": {}, "Metrics": metrics.collect::<Vec<_>>()});
        let file = tempfile::Builder::new().suffix(".json").tempfile().unwrap();
        std::fs::write(&file, text.to_string()).unwrap();
        file
    }

    #[test]
    fn a_tree_is_drawn_with_its_bottleneck_and_the_commands_to_run_next() {
        let file = tree(["45", "40", "15", "30", "10", "5", "25", "20"]);
        let flags = format!("--metrics {} -M topdown3 true a;b", file.path().display());
        let Some(command) = stat(&flags) else { return };
        command.assert().success().stderr_eq(str![[r#"
...
[..]45.00  %  Retiring
[..]40.00  %  Backend_Bound
[..]30.00  %  ├─ Memory
[..] 5.00  %  │  ├─ Near
[..]25.00  %  │  └─ Far <- bottleneck
[..]10.00  %  └─ Core
[..]15.00  %  Frontend_Bound
...
The bottleneck is Far.
  To see why:    pmukit stat --metrics [..].json -M topdown4 -- true 'a;b'
  To see where:  pmukit record -e major-faults -- true 'a;b'

"#]]);
    }

    #[test]
    fn the_bottleneck_goes_only_as_deep_as_the_values_bear_out() {
        const NONE: &str = "1 / 0";
        for (values, expected) in [
            (["45", "40", "15", "30", "10", "5", "25", "20"], Some(("Farthest", 4, Some("Far")))),
            (
                ["45", "40", "15", "30", "10", "1", "2", "2"],
                Some(("Memory", 2, Some("Backend_Bound"))),
            ),
            (["45", "40", "15", NONE, "10", "5", "25", "20"], Some(("Backend_Bound", 1, None))),
            (
                ["45", "40", "15", NONE, "21", "5", "25", "20"],
                Some(("Core", 2, Some("Backend_Bound"))),
            ),
            (["80", "14", "6", "10", "4", "5", "5", "5"], Some(("Retiring", 1, None))),
            (["45", "40", NONE, "30", "10", "5", "25", "20"], None),
            (["0"; 8], None),
        ] {
            let file = tree(values);
            let flags = format!("--metrics {} -M topdown4 --json true", file.path().display());
            let Some(command) = stat(&flags) else { return };
            let object = object(command);
            let metrics = object["metrics"].as_array().unwrap().iter();
            let marked: Vec<_> = (metrics.filter(|it| it["bottleneck"].is_object()))
                .map(|it| {
                    (
                        it["name"].as_str().unwrap(),
                        it["level"].as_u64().unwrap(),
                        it["parent"].as_str(),
                    )
                })
                .collect();
            assert_eq!(marked, expected.as_slice(), "{values:?}");
        }
    }

    #[test]
    fn a_metric_from_a_file_has_a_value_or_a_reason() {
        let file = tempfile::Builder::new().suffix(".json").tempfile().unwrap();
        let text = r#"[{"MetricName": "two", "MetricExpr": "2 * faults / faults", "MetricGroup": "g"},
            {"MetricName": "none", "MetricExpr": "faults / (faults - faults)", "MetricGroup": "g"},
            {"MetricName": "lost", "MetricExpr": "faults + no_such_event", "MetricGroup": "g"},
            {"MetricName": "ring", "MetricExpr": "1 + ring"}]"#;
        std::fs::write(&file, text).unwrap();
        let stat = |words| Some(stat(words)?.arg("--metrics").arg(file.path()).arg("true"));
        let Some(command) = stat("-M g -x ;") else { return };
        command.assert().success().stderr_eq(str![[r#"
[..];;faults[..];100.00;;
;;;;;2.00;two
;;;;;<not counted>;none
;;;;;<not supported>;lost
# none: its formula divides by zero
# lost: it needs no_such_event: [..]

"#]]);
        let metrics = &object(stat("-M g -I 1000 --json").unwrap())["intervals"][0]["metrics"];
        assert_eq!((&metrics[0]["value"], &metrics[1]["value"]), (&2.0.into(), &Value::Null));
        assert_eq!(metrics[1]["reason"], "its formula divides by zero");
        stat("-M g --strict").unwrap().assert().code(125);
        stat("-M ring")
            .unwrap()
            .assert()
            .code(125)
            .stderr_eq("error: [..]:4: ring: `ring` is defined in terms of itself\n");
    }
}
