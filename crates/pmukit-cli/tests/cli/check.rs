//! `pmukit check`, and the options and variables that load description files.

use std::fs;
use std::path::Path;

use serde_json::json;
use snapbox::cmd::Command;
use tempfile::TempDir;

use crate::pmukit;

const ZERO: &str = "name:zero type:mandatory default:0x0\n\t0x0 None\n";
const MINE: &str = "event:0x42 counters:0 um:zero minimum:1 name:MINE : My own words\n";

fn folder(files: &[(&str, &str)]) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

fn pmukit_in(folder: &Path, args: &str) -> Command {
    pmukit().current_dir(folder).args(args.split(' '))
}

fn object(command: Command, status: i32) -> serde_json::Value {
    serde_json::from_slice(&command.arg("--json").assert().code(status).get_output().stdout)
        .unwrap()
}

fn listed(command: Command) -> Vec<String> {
    let events = object(command, 0)["events"].as_array().unwrap().clone();
    events.iter().map(|event| event["name"].as_str().unwrap().to_uppercase()).collect()
}

#[test]
fn every_fault_is_underlined_and_an_error_fails() {
    let events = "event:0x1 counters:0 um:gone name:A : a\nevent:0x2 um:zero name:B : b\n";
    let root = folder(&[("events", events), ("unit_masks", ZERO)]);
    pmukit_in(root.path(), "check events")
        .assert()
        .code(2)
        .stdout_eq("events: oprofile, 2 events, 1 unit mask, 0 groups\n1 error, 1 warning\n")
        .stderr_eq(
            "\
error: unknown unit mask `gone`
 --> events:1:25
  |
1 | event:0x1 counters:0 um:gone name:A : a
  |                         ^^^^

warning: this event has no `counters:`, so any counter is taken
 --> events:2:24
  |
2 | event:0x2 um:zero name:B : b
  |                        ^

",
        );
    assert_eq!(object(pmukit_in(root.path(), "check events"), 2)["errors"][0]["line"], 1);
}

#[test]
fn warnings_succeed_and_are_in_the_json() {
    let root = folder(&[("events", "event:0x2 um:zero name:B : b\n"), ("unit_masks", ZERO)]);
    let message = "this event has no `counters:`, so any counter is taken";
    assert_eq!(
        object(pmukit_in(root.path(), "check events"), 0),
        json!({
            "schema": 1, "format": "oprofile", "events": 1, "unit_masks": 1, "groups": 0,
            "metrics": null, "distinct_names": 1, "mask_entries": 1, "errors": [],
            "warnings": [{"file": "events", "line": 1, "text": "B", "message": message}],
        })
    );
}

#[test]
fn a_fault_in_a_very_long_line_is_shown_with_only_its_neighbours() {
    let padding = "é".repeat(100_000);
    let line = format!(
        r#"[{{"A": "{padding}", "EventName": "e", "EventCode": "bad", "B": "{padding}"}}]"#
    );
    let root = folder(&[("a.json", &line)]);
    let run = pmukit_in(root.path(), "check a.json").assert().code(2);
    let shown = String::from_utf8_lossy(&run.get_output().stderr).into_owned();
    assert!(shown.contains("\"bad\"") && shown.contains("^^^") && shown.len() < 2000, "{shown}");
}

#[test]
fn a_path_that_is_no_description_is_a_bad_argument() {
    let root = folder(&[("letter", "Dear reader,\n")]);
    pmukit_in(root.path(), "check letter")
        .assert()
        .code(2)
        .stderr_eq("error: letter is not a description [..]\n");
    pmukit_in(root.path(), "check absent")
        .assert()
        .code(2)
        .stderr_eq("error: cannot read absent: [..]\n");
}

#[test]
fn oprofiles_variable_replaces_the_table_of_a_cpu_that_it_names() {
    let root = folder(&[("mips/24K/events", MINE), ("mips/24K/unit_masks", ZERO)]);
    let list = |cpu: &str| {
        pmukit_in(root.path(), &format!("list --cpu {cpu}")).env("OPROFILE_EVENTS_DIR", root.path())
    };
    let names = listed(list("MIPS/24k"));
    assert!(
        names.contains(&"MINE".into()) && !names.contains(&"DCACHE_MISSES".into()),
        "{names:?}"
    );
    assert!(listed(list("zen3")).contains(&"EX_RET_INSTR".into()));
    list("i386/core_2")
        .assert()
        .code(2)
        .stderr_eq("error: OPROFILE_EVENTS_DIR is set, but [..]core_2[..]\n");
}

#[test]
fn of_oprofiles_two_folders_for_a_cpu_the_one_named_is_read() {
    let other = MINE.replace("MINE", "OTHER");
    let root = folder(&[
        ("i386/nehalem/events", MINE),
        ("i386/nehalem/unit_masks", ZERO),
        ("i386/core_i7/events", &other),
        ("i386/core_i7/unit_masks", ZERO),
    ]);
    for (cpu, event) in [("i386/nehalem", "MINE"), ("I386/Core_i7", "OTHER"), ("nhm", "MINE")] {
        let encode = pmukit_in(root.path(), &format!("encode --cpu {cpu} -e {event}"));
        encode.env("OPROFILE_EVENTS_DIR", root.path()).assert().success();
    }
}

#[test]
fn a_table_alone_says_what_it_cannot_promise() {
    let events = r#"[{"EventName": "a", "EventCode": "0x1"},
        {"EventName": "a", "EventCode": "0x2"}]"#;
    let root = folder(&[("a.json", events), ("events", MINE), ("unit_masks", ZERO)]);
    pmukit_in(root.path(), "plan --table a.json -e a").assert().success().stderr_eq(
        "warning: the file lists no counters, so 32 were assumed; [..]\n\
         warning: `a`: a.json:2: [..]\n",
    );
    let plan = object(pmukit_in(root.path(), "plan --table events -e mine --reserve 3"), 0);
    assert_eq!(plan["warnings"], json!([]));
}

#[test]
fn papis_variable_is_followed_and_the_current_folder_is_not() {
    let events = "{ counter 1 }\n#0,v,g,n,n,PM_MINE,Mine\n##1\nMine.\n";
    let groups = "1\n#0,0,mine,Mine\n##1\n0,0,2,0\nMine.\n";
    let root =
        folder(&[("event_data/power5/events", events), ("event_data/power5/groups", groups)]);
    let has_mine = |path: &Path| {
        let list =
            pmukit_in(root.path(), "list --cpu ppc64/power5").env("PAPI_EVENTFILE_PATH", path);
        listed(list).contains(&"PM_MINE".into())
    };
    assert!(has_mine(root.path()));
    assert!(!has_mine(Path::new("")));
}

#[test]
fn checkouts_give_the_vendors_descriptions() {
    let event = |name| {
        format!(
            r#"{{"EventName": "{name}", "EventCode": "0xc0", "BriefDescription": "Their words."}}"#
        )
    };
    let intel = format!(r#"{{"Events": [{}]}}"#, event("INST_RETIRED.ANY_P"));
    let linux = format!("[{}]", event("ex_ret_instr"));
    let root = folder(&[
        ("perfmon/mapfile.csv", "GenuineIntel-6-55-[0-4],V1,/SKX/core.json,core,,,\n"),
        ("perfmon/SKX/core.json", &intel),
        ("linux/tools/perf/pmu-events/arch/x86/mapfile.csv", "AuthenticAMD-25-.*,v1,zen,core\n"),
        ("linux/tools/perf/pmu-events/arch/x86/zen/core.json", &linux),
        (
            "oprofile/events/mips/24K/events",
            "event:0x0 counters:0 um:zero name:CYCLES : Their words.\n",
        ),
        ("oprofile/events/mips/24K/unit_masks", ZERO),
    ]);
    for args in [
        "info --cpu skx inst_retired.any_p",
        "list --cpu zen3 ex_ret_instr",
        "info --cpu mips/24K CYCLES",
    ] {
        let run = pmukit_in(root.path(), args).env("PMUKIT_DATA", root.path()).assert().success();
        assert!(
            String::from_utf8_lossy(&run.get_output().stdout).contains("Their words."),
            "{args}"
        );
    }
}
