//! The top-down tree, against the shares that the machines are given and against perf's.

use serde_json::{Value, json};

use crate::msr_guest::{command, model, output};
use crate::{LONG_LOOP, LOOP, on_each_cpu, only_on, perf, stat};

const FIRST_LEVEL: [(&str, f64); 4] = [
    ("retiring", 40.0),
    ("bad-speculation", 10.0),
    ("frontend-bound", 20.0),
    ("backend-bound", 30.0),
];

/// Golden Cove's in the model, which has them in PERF_METRICS and on general counters alike.
const SECOND_LEVEL: [(&str, &str, f64); 8] = [
    ("light-operations", "retiring", 30.0),
    ("heavy-operations", "retiring", 10.0),
    ("branch-mispredicts", "bad-speculation", 4.0),
    ("machine-clears", "bad-speculation", 6.0),
    ("fetch-latency", "frontend-bound", 15.0),
    ("fetch-bandwidth", "frontend-bound", 5.0),
    ("memory-bound", "backend-bound", 20.0),
    ("core-bound", "backend-bound", 10.0),
];

/// The metric of this name that has a value. On a hybrid part the type of core follows the name.
#[track_caller]
fn metric<'a>(result: &'a Value, name: &str) -> &'a Value {
    let is_named = |it: &Value| it["name"].as_str().unwrap().split(' ').next() == Some(name);
    let mut metrics = result["metrics"].as_array().unwrap().iter();
    let found = metrics.find(|it| is_named(it) && it["value"].is_number());
    found.unwrap_or_else(|| panic!("no {name} in {result:#}"))
}

#[track_caller]
fn assert_share(result: &Value, name: &str, share: f64, margin: f64) {
    let value = metric(result, name)["value"].as_f64().unwrap();
    assert!((value - share).abs() < margin, "{name} is {value}, not {share}");
}

fn reads_perf_metrics(result: &Value) -> bool {
    let mut events = result["events"].as_array().unwrap().iter();
    events.any(|event| event["encodings"][0]["config"] == "0x8300")
}

#[test]
fn the_first_level_has_the_models_shares() {
    only_on!(
        "skylake"
            | "icelake"
            | "sapphirerapids"
            | "sapphirerapids-guest"
            | "alderlake"
            | "alderlake-without-e-cores"
            | "zen4"
    );
    on_each_cpu(|_| {
        let result = stat("-M topdown", LONG_LOOP);
        FIRST_LEVEL.into_iter().for_each(|(name, share)| assert_share(&result, name, share, 1.0));
    });
}

#[test]
fn two_levels_have_them_with_perf_metrics_and_without() {
    only_on!("sapphirerapids" | "sapphirerapids-guest");
    for (flags, work) in
        [("-M topdown2", LONG_LOOP), ("-M topdown2 --passes --strict --all-user", LOOP)]
    {
        let result = stat(flags, work);
        assert_eq!(reads_perf_metrics(&result), model() == "sapphirerapids", "{result:#}");
        FIRST_LEVEL.into_iter().for_each(|(name, share)| assert_share(&result, name, share, 0.5));
        for (name, parent, share) in SECOND_LEVEL {
            assert_share(&result, name, share, 0.5);
            let metric = metric(&result, name);
            assert!(metric["parent"] == parent && metric["level"] == 2, "{metric:#}");
            assert_eq!(metric["bottleneck"].is_object(), name == "memory-bound", "{metric:#}");
        }
    }
}

#[test]
fn a_file_of_intels_gives_a_third_level_with_perf_metrics_and_without() {
    only_on!("sapphirerapids" | "sapphirerapids-guest");
    let metrics = [
        ("Backend_Bound", "", "PERF_METRICS.BACKEND_BOUND"),
        ("Memory", "Backend_Bound", "PERF_METRICS.MEMORY_BOUND"),
        ("Other", "Backend_Bound", "PERF_METRICS.BAD_SPECULATION"),
        ("Leaf", "Memory", "UOPS_RETIRED.HEAVY"),
    ];
    let metrics = metrics.map(|(name, parent, event)| {
        json!({"MetricName": name, "ParentCategory": parent, "Formula": "100 * a / b", "Events": [
            {"Name": event, "Alias": "a"}, {"Name": "TOPDOWN.SLOTS:perf_metrics", "Alias": "b"}]})
    });
    std::fs::write("/tmp/spr.json", json!({"Header": {}, "Metrics": metrics}).to_string()).unwrap();
    let result = stat("--metrics /tmp/spr.json -M topdown3", LOOP);
    assert_eq!(reads_perf_metrics(&result), model() == "sapphirerapids", "{result:#}");
    for (name, share) in [("Backend_Bound", 30.0), ("Memory", 20.0), ("Other", 5.0), ("Leaf", 10.0)]
    {
        assert_share(&result, name, share, 0.5);
    }
    assert!(metric(&result, "Leaf")["bottleneck"].is_object(), "{result:#}");
}

#[test]
fn the_command_that_is_offered_works() {
    only_on!("sapphirerapids" | "sapphirerapids-guest" | "zen4");
    let text = output(&mut command(&format!("stat -M topdown2 -- {LONG_LOOP}")), 0);
    println!("{text}");
    assert!(text.contains("├─ memory-bound <- bottleneck"), "{text}");
    let words = text.lines().find_map(|line| line.split_once("pmukit record")).unwrap().1;
    output(command(&format!("record{}", words.replace(LONG_LOOP, LOOP))).current_dir("/tmp"), 0);
}

#[test]
fn the_msr_back_end_takes_general_counters() {
    only_on!("sapphirerapids");
    let result = stat("--backend msr -C 0 -M topdown", LOOP);
    assert!(!reads_perf_metrics(&result), "{result:#}");
    FIRST_LEVEL.into_iter().for_each(|(name, share)| assert_share(&result, name, share, 1.0));
}

#[test]
fn zens_ratios_stay_whole_beside_the_watchdog() {
    only_on!("zen4");
    for (flags, work) in [("-M topdown2", LONG_LOOP), ("-M topdown2 --passes --all-user", LOOP)] {
        let result = stat(flags, work);
        for (name, share) in [
            ("heavy-operations", 10.0),
            ("branch-mispredicts", 7.5),
            ("fetch-latency", 15.0),
            ("memory-bound", 20.0),
        ] {
            // Counts of the same moments leave no error of estimation.
            assert_share(&result, name, share, 0.01);
        }
        assert!(!result["notes"].to_string().contains("will not run"), "{result:#}");
    }
}

#[test]
fn the_shares_are_perfs() {
    only_on!("skylake" | "icelake" | "sapphirerapids");
    let result = stat("-M topdown2", LONG_LOOP);
    let lines = perf::stat(&["-M", "TopdownL1,TopdownL2"], LONG_LOOP);
    // The model's Skylake retires more heavy operations than all, and perf then leaves a gap.
    let second = SECOND_LEVEL.map(|(name, ..)| name).into_iter().filter(|_| model() != "skylake");
    // perf prints one decimal. Where events take turns, it divides counts of different moments.
    let margin = if model() == "sapphirerapids" { 0.1 } else { 1.0 };
    for name in FIRST_LEVEL.map(|(name, _)| name).into_iter().chain(second) {
        let title = format!(" tma_{}", name.replace('-', "_"));
        let theirs = lines.iter().find_map(|line| match &line[..] {
            [.., value, unit] if unit.ends_with(&title) => value.parse::<f64>().ok(),
            _ => None,
        });
        let theirs = theirs.unwrap_or_else(|| panic!("perf has no{title}: {lines:?}"));
        println!("{name}: {} against perf's {theirs}", metric(&result, name)["value"]);
        assert_share(&result, name, theirs, margin);
    }
}
