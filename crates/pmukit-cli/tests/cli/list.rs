//! `pmukit list`.

use crate::{json, pmukit};

/// The events that `list --json` prints, as `name` or `name@pmu`.
#[track_caller]
fn check(args: &[&str], expected: &[&str]) {
    let listing = json(&[&["list"], args].concat());
    let entries = listing["events"].as_array().unwrap().iter().map(|event| {
        let pmu = event["pmu"].as_str().map(|pmu| format!("@{pmu}")).unwrap_or_default();
        format!("{}{pmu}", event["name"].as_str().unwrap())
    });
    assert_eq!(entries.collect::<Vec<_>>(), expected);
}

#[test]
fn a_pattern_chooses_among_every_kind_of_name() {
    check(&["--cpu", "skx", "longest_lat*miss"], &["LONGEST_LAT_CACHE.MISS@cpu"]);
    check(&["--cpu", "zen4", "*retired_instructions"], &["RETIRED_INSTRUCTIONS@cpu"]);
    check(&["--cpu", "skx", "L1-dcache-load-m"], &["L1-dcache-load-misses"]);
    check(&["minor-faults"], &["minor-faults"]);
    check(&["--cpu", "skx", "no such name"], &[]);
    let on_both = ["LONGEST_LAT_CACHE.MISS@cpu_core", "LONGEST_LAT_CACHE.MISS@cpu_atom"];
    check(&["--cpu", "alderlake", "longest_lat_cache:miss"], &on_both);
}

#[test]
fn other_tools_names_are_shown_on_request() {
    let text = |extra: &[&str]| {
        let run = pmukit().args(["list", "--cpu", "zen4"]).args(extra).assert().success();
        String::from_utf8(run.get_output().stdout.clone()).unwrap()
    };
    assert!(text(&[]).contains("ex_ret_instr") && !text(&[]).contains("RETIRED_INSTRUCTIONS"));
    assert!(text(&["--all"]).contains("RETIRED_INSTRUCTIONS"));
}

#[test]
fn an_unknown_model_says_which_events_it_has() {
    let listing = json(&["list", "--cpu", "GenuineIntel-6-FE-0"]);
    assert_eq!(listing["knowledge"], "architectural");
}

#[test]
fn a_file_alone_lists_its_own_events_with_their_descriptions() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("new_core.json");
    let event = r#"{"EventName": "WIDGETS.SPUN", "EventCode": "0x12", "UMask": "0x01",
        "Counter": "0,1", "BriefDescription": "Widgets that were spun"}"#;
    std::fs::write(&file, format!(r#"{{"Header": {{}}, "Events": [{event}]}}"#)).unwrap();
    check(&["--table", file.to_str().unwrap()], &["WIDGETS.SPUN@cpu"]);
    let run = pmukit().args(["list", "--table"]).arg(&file).assert().success();
    run.stdout_eq("...\n  WIDGETS.SPUN  Widgets that were spun\n");
}
