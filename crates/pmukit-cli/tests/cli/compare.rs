//! `pmukit compare`: verdicts, exit statuses and formats, on results that are written here.

use serde_json::{Value, json};
use snapbox::cmd::OutputAssert;
use snapbox::str;

use crate::pmukit;

/// Written by release 0.1.0. Every later release must open it, so it is never refreshed.
const STORED: &str = include_str!("../fixtures/stat-0.1.0.json");

fn compare(base: &impl ToString, new: &impl ToString, flags: &str) -> OutputAssert {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("base.json"), base.to_string()).unwrap();
    std::fs::write(folder.path().join("new.json"), new.to_string()).unwrap();
    let command = pmukit().current_dir(folder.path()).args(["compare", "base.json", "new.json"]);
    command.args(flags.split_whitespace()).assert()
}

/// An event with only the fields that every release promises.
fn event(name: &str, status: &str, runs: &[u64]) -> Value {
    let mean = (!runs.is_empty()).then(|| runs.iter().sum::<u64>() as f64 / runs.len() as f64);
    let mut event = json!({"name": name, "status": status, "value": mean, "raw": 1, "enabled_ns": 1, "running_ns": 1});
    if runs.len() > 1 {
        event["runs"] = runs.into();
    }
    event
}

fn result(events: &[Value]) -> Value {
    json!({"schema": 1, "events": events, "metrics": []})
}

#[test]
fn each_outcome_has_its_own_status() {
    let measured = |name, runs: &[u64]| event(name, "measured", runs);
    let base = result(&[measured("a", &[999, 1000, 1001]), measured("b", &[50])]);
    for (a, b, status) in [
        (measured("a", &[999, 1000, 1001]), measured("b", &[50]), 0),
        (measured("A", &[500, 501]), measured("b", &[0]), 0),
        (measured("a", &[900, 1050, 1200]), measured("b", &[50]), 4),
        (measured("a", &[1019, 1020, 1021]), measured("b", &[50]), 1),
        (measured("a", &[1000]), measured("b", &[51]), 1),
        (measured("a", &[1000]), event("b", "estimated", &[99]), 4),
        (measured("a", &[1000]), event("b", "not-counted", &[]), 4),
        (measured("a", &[1000]), event("b", "disturbed", &[50]), 4),
        (measured("a", &[1000]), event("b", "of-a-later-release", &[]), 4),
        (measured("a", &[1000]), measured("c", &[50]), 5),
        (measured("a", &[2000]), event("b", "unsupported", &[]), 1),
    ] {
        compare(&base, &result(&[a, b]), "--fail-above 1%").code(status);
    }
    let noisy = result(&[measured("a", &[900, 1050, 1200]), measured("b", &[50])]);
    compare(&base, &noisy, "--fail-above 1% --strict").code(4);
    compare(&base, &noisy, "--fail-above 1% --allow-undecided").code(0);
    compare(&base, &base, "--fail-above 1% --strict").code(0);
    let one_wild = result(&[measured("a", &[1020, 1020, 1020, 1020, 1500]), measured("b", &[50])]);
    compare(&base, &one_wild, "--fail-above 1%")
        .code(1)
        .stdout_eq("...\nnote: a margin reaches [..]\n...");
    let doubled = result(&[measured("a", &[2000]), measured("b", &[50])]);
    for (flags, status) in [
        ("", 0),
        ("--fail-above 1 -e b", 0),
        ("-e c", 2),
        ("--fail-above nan", 2),
        ("--fail-above 0,5%", 2),
    ] {
        compare(&base, &doubled, flags).code(status);
    }
}

#[test]
fn a_stored_result_opens_and_only_its_like_is_comparable() {
    compare(&STORED, &STORED, "--fail-above 1%").code(4);
    for (field, value, status) in [
        ("/command/0", json!("./new/true"), 0),
        ("/cpu/name", json!("skylake"), 5),
        ("/cpu/identity", json!("GenuineIntel-6-55-4"), 5),
        ("/backend", json!("hwpmc"), 5),
        ("/backend", json!("valgrind"), 5),
        ("/scope", json!({"kind": "cpus", "ids": [0]}), 5),
        ("/exit_status", json!(139), 5),
        ("/events/1/privilege", json!("uk"), 5),
        ("/events/1/encodings/0/config", json!("0x5"), 5),
        ("/events/1/encodings/0/type", json!(4), 5),
        ("/schema", json!(2), 2),
        ("/events", json!([]), 2),
        ("/events/1/value", json!(null), 2),
        ("/events/1/value", json!(1e9), 2),
        ("/events/1/runs/0", json!(-1), 2),
    ] {
        let mut new: Value = serde_json::from_str(STORED).unwrap();
        *new.pointer_mut(field).unwrap() = value;
        compare(&STORED, &new, "--fail-above 1% -e page-faults:u").code(status);
    }
    let simulated = STORED.replacen('{', r#"{"simulated": true,"#, 1);
    compare(&STORED, &simulated, "-e page-faults:u").code(5);
    compare(&simulated, &simulated, "-e page-faults:u").code(0);
}

#[test]
fn later_options_must_agree_and_a_models_counts_are_judged() {
    let base: Value = serde_json::from_str(include_str!("../fixtures/rank-1.json")).unwrap();
    let with = |place: &str, fields: Value| {
        let mut edited = base.clone();
        let object = edited.pointer_mut(place).unwrap().as_object_mut().unwrap();
        object.extend(fields.as_object().unwrap().clone());
        edited
    };
    compare(&base, &with("/options", json!({"delay_ns": null, "controlled": false})), "").code(0);
    compare(&base, &with("/options", json!({"delay_ns": 1e6})), "").code(5);
    compare(&base, &with("/options", json!({"controlled": true})), "").code(5);
    compare(&base, &with("/events/0", json!({"cgroup": "a"})), "").code(5);
    let model =
        |value| with("/events/0", json!({"status": "estimated", "modelled": true, "value": value}));
    compare(&model(100), &model(102), "--fail-above 1%").code(1);
    let time = |ns| {
        with("", json!({"events": [], "executions": [{"ending": "finished", "elapsed_ns": ns}]}))
    };
    compare(&time(100), &time(102), "--fail-above 1%").code(1);
}

#[test]
fn a_file_may_be_saved_again_but_must_hold_one_result() {
    compare(&STORED, &format!("\u{feff}{}", STORED.replace('\n', "\r\n")), "-e task-clock")
        .success();
    for (text, says) in [
        (String::new(), "it is empty"),
        (STORED.repeat(2), "it holds more than one result[..]"),
        (format!("{STORED}hello"), "something follows the result: [..] at line [..]"),
        (format!("hello\n{STORED}"), "it is not a JSON object: [..] at line 1 [..]"),
        ("[".repeat(100_000), "it is not a JSON object: [..]"),
        (STORED.chars().flat_map(|letter| [letter, '\0']).collect(), "it is in UTF-16[..]"),
    ] {
        compare(&STORED, &text, "").code(2).stderr_eq(format!("error: new.json: {says}\n..."));
    }
    let profile = pmukit::compare::Stored::read(&b"\x1f\x8b\x08\0"[..]);
    assert!(profile.unwrap_err().to_string().contains("profile"));
}

#[test]
fn every_shape_of_the_first_release_opens_whole() {
    for (text, verdict) in [
        (include_str!("../fixtures/stat-0.1.0-intervals.json"), "ok"),
        (include_str!("../fixtures/stat-0.1.0-cpus.json"), "ok"),
        (include_str!("../fixtures/stat-0.1.0-metrics.json"), "ok"),
        (include_str!("../fixtures/stat-0.1.0-failed.json"), "not-comparable"),
    ] {
        let stored: Value = serde_json::from_str(text).unwrap();
        let found = compare(&text, &text, "--json");
        let found: Value = serde_json::from_slice(&found.get_output().stdout).unwrap();
        assert_eq!(found["verdict"], verdict);
        assert_eq!(found["elapsed"]["base"]["value"].as_f64(), stored["elapsed_ns"].as_f64());
        for list in ["events", "metrics"] {
            for (position, entry) in stored[list].as_array().unwrap().iter().enumerate() {
                let read = found[list][position]["base"]["value"].as_f64().unwrap();
                assert!((read / entry["value"].as_f64().unwrap() - 1.0).abs() < 1e-9, "{entry}");
            }
        }
    }
}

#[test]
fn time_and_metrics_have_rows_and_are_gated_by_name() {
    let timed = |elapsed_ns: u64, ipc: f64, formula: &str| {
        let mut timed = result(&[event("a", "measured", &[7, 7])]);
        timed["elapsed_ns"] = elapsed_ns.into();
        timed["metrics"] =
            json!([{"name": "ipc", "status": "measured", "value": ipc, "formula": formula}]);
        timed
    };
    let (base, new) = (timed(10_000_000, 2.0, "i / c"), timed(100_000_000, 1.5, "i / c"));
    compare(&base, &new, "--fail-above 1%").code(0).stdout_eq(str![[r#"
event          base          new    change  95% margin  verdict
a                 7            7    +0.00%      ±0.00%  ok
ipc            2.00         1.50   -25.00%     unknown  lower, not gated
elapsed  10.00 msec  100.00 msec  +900.00%     unknown  higher, not gated

No event rose by more than 1%.
note: the elapsed time is beyond the limit, [..]
...
"#]]);
    for (flags, status) in [
        ("--fail-above 1% -e elapsed", 1),
        ("--fail-below 1% -e elapsed", 0),
        ("--fail-above 1% -e IPC", 0),
        ("--fail-below 24% -e ipc", 1),
        ("--fail-below 26% -e ipc", 0),
    ] {
        compare(&base, &new, flags).code(status);
    }
    compare(&base, &timed(1, 2.0, "c / i"), "-e ipc").code(5);
    compare(&timed(1, -2.0, ""), &timed(1, -1.0, ""), "-e ipc --fail-above 49%").code(1);
}

#[test]
fn every_format_shows_the_change_with_its_margin() {
    let base =
        result(&[event("a", "measured", &[999, 1000, 1001]), event("<b>|\n", "estimated", &[10])]);
    let new =
        result(&[event("a", "measured", &[1019, 1020, 1021]), event("<b>|\n", "estimated", &[20])]);
    // The margin is 2.776, Student's t for four degrees of freedom, times the root of 2/3.
    compare(&base, &new, "--fail-above 1%").code(1).stdout_eq(str![[r#"
event      base       new    change  95% margin  verdict
a         1,000     1,020    +2.00%      ±0.23%  regression
<b>|   about 10  about 20  +100.00%     unknown  not measured

Regression: 1 of 2 events rose by more than 1%.
note: <b>| : `estimated` in both results: an estimate's error is unknown; count with `stat --passes`
note: a result does not record its CPU, privileges or encodings, so those are not checked

"#]]);
    let markdown = compare(&base, &new, "--fail-above 1% --markdown").code(1);
    let markdown = String::from_utf8_lossy(&markdown.get_output().stdout);
    assert!(
        markdown.contains(
            "\n| a | 1,000 | 1,020 | +2.00% | ±0.23% | **regression** |\n| \\<b\\>\\|  | about"
        ),
        "{markdown}"
    );

    let object = compare(&base, &new, "--fail-above 1% --json").code(1);
    let object: Value = serde_json::from_slice(&object.get_output().stdout).unwrap();
    assert_eq!((&object["schema"], &object["verdict"]), (&1.into(), &"regression".into()));
    assert_eq!(object["events"][0]["change_percent"], 2.0);
    assert!((object["events"][0]["margin_percent"].as_f64().unwrap() - 0.2267).abs() < 1e-4);
}
