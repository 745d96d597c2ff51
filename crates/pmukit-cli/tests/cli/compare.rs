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
        (measured("a", &[900, 1050, 1200]), measured("b", &[50]), 0),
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
}

#[test]
fn a_file_may_be_saved_again_but_must_hold_one_result() {
    compare(&STORED, &format!("\u{feff}{}", STORED.replace('\n', "\r\n")), "-e task-clock")
        .success();
    for text in [String::new(), STORED.repeat(2), format!("hello\n{STORED}"), "[".repeat(100_000)] {
        compare(&STORED, &text, "").code(2).stderr_eq("error: new.json: [..] at line [..]\n...");
    }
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
