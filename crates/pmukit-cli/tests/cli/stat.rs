//! `pmukit stat`: statuses, formats and files. The counts themselves are in the system tests.

#![cfg(target_os = "linux")]

use std::fs;
use std::io::Write;

use serde_json::Value;
use snapbox::cmd::Command;
use snapbox::str;

use crate::pmukit;

/// `pmukit stat` with these words, unless this machine lets it count nothing.
pub(crate) fn stat(words: &str) -> Option<Command> {
    if let Err(error) = pmukit::Counters::this_thread("page-faults:u") {
        let _ = writeln!(std::io::stderr(), "skipped: stat {words}: {error}");
        return None;
    }
    Some(pmukit().arg("stat").args(words.split_whitespace()).env("LC_ALL", "de_DE.UTF-8"))
}

#[test]
fn the_status_is_the_commands_or_else_that_of_env() {
    for (words, script, status) in [
        ("-e faults -- sh -c", Some("exit 3"), 3),
        ("-e faults sh -c", Some("kill -9 $$"), 137),
        ("-e faults -r 2 -- false", None, 1),
        ("-e faults -- /no/such/program", None, 127),
        ("-e faults -- /dev/null", None, 126),
        ("-e no_such_event -- true", None, 125),
        ("--no-such-flag true", None, 125),
        ("-e faults", None, 125),
        ("-e faults -A true", None, 125),
        ("-e faults -p 2147483647", None, 125),
        ("-e faults -o /dev/full true", None, 125),
        ("-e faults --strict true", None, 0),
    ] {
        let Some(command) = stat(words) else { return };
        command.args(script).assert().code(status);
    }
}

#[test]
fn results_go_to_standard_error_and_the_command_keeps_its_output() {
    let Some(command) = stat("-e faults:u -- echo hello") else { return };
    command.assert().success().stdout_eq("hello\n").stderr_eq(str![[r#"

Counts for `echo hello` on [..]

  [..]  faults:u  user

  0.[..] s elapsed
  0.[..] s user
  0.[..] s system

"#]]);
}

#[test]
fn percore_is_counted_only_where_whole_cores_are() {
    let first = |scope: &str| {
        let words = format!("--json -o - {scope} -e cpu-clock/percore/,faults -- true");
        let output = stat(&words)?.output().unwrap();
        Some(serde_json::from_slice::<Value>(&output.stdout).ok()?["events"][0].clone())
    };
    let Some(of_task) = first("") else { return };
    assert!(of_task["reason"].as_str().unwrap().contains("percore"), "{of_task}");
    // Not every user may count CPUs.
    let Some(by_core) = first("-a --per-core") else { return };
    assert_eq!(by_core["status"], "measured");
    assert_eq!(first("-a -A").unwrap()["status"], "unsupported");
}

#[test]
fn an_event_that_could_only_read_zero_is_refused_once() {
    let temporary = tempfile::tempdir().unwrap();
    let words = "stat --simulate skx -o - -e cycles,mem-loads -- true".split(' ');
    let output = pmukit().args(words).env("TMPDIR", temporary.path()).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(text.contains("unsupported  mem-loads"), "{text}");
    assert_eq!(text.matches("`pmukit record`").count(), 1, "{text}");
}

#[test]
fn a_misspelt_event_is_underlined_with_a_suggestion() {
    pmukit().args(["stat", "-e", "faults,cycels", "true"]).assert().code(125).stderr_eq(str![[
        r#"
error: [..] has no event `cycels`
  |
1 | faults,cycels
  |        ^^^^^^
  |
  = help: did you mean `cycles`[..]

"#
    ]]);
}

#[test]
fn columns_stay_in_place_whatever_the_name_and_the_locale() {
    let Some(command) = stat("-x, -e software/config=2,config1=0/u,task-clock true") else {
        return;
    };
    let output = command.output().unwrap();
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(&*output.stderr);
    let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
    assert_eq!(
        (rows[0].len(), &rows[0][2], &rows[0][4]),
        (7, "software/config=2,config1=0/u", "100.00")
    );
    assert!(rows[1][0].parse::<f64>().unwrap() > 0.0 && &rows[1][1] == "msec");
}

#[test]
fn csv_has_a_header_and_a_status_and_keeps_names_as_text() {
    let Some(command) =
        stat("--csv -e software/config=2,name='@SUM(1)'/,software/config=999/ true")
    else {
        return;
    };
    let output = command.output().unwrap();
    let rows: Vec<std::collections::HashMap<String, String>> =
        csv::Reader::from_reader(&*output.stderr).deserialize().map(Result::unwrap).collect();
    assert_eq!((&*rows[0]["event"], &*rows[0]["status"]), ("'@SUM(1)", "measured"));
    assert_eq!((&*rows[1]["value"], &*rows[1]["status"]), ("", "unsupported"));
}

#[test]
fn a_file_is_replaced_only_by_results() {
    let folder = tempfile::tempdir().unwrap();
    let (old, new) = (folder.path().join("old.json"), folder.path().join("new.json"));
    let earlier = "x".repeat(10_000);
    fs::write(&old, &earlier).unwrap();
    for path in [&old, &new] {
        let Some(command) = stat("--json -e faults -o") else { return };
        command.arg(path).arg("/no/such/program").assert().code(127);
    }
    assert!(fs::read_to_string(&old).unwrap() == earlier && !new.exists());

    stat("--json -e faults -o").unwrap().arg(&old).arg("true").assert().success().stderr_eq("");
    let result: Value = serde_json::from_slice(&fs::read(&old).unwrap()).unwrap();
    let event = &result["events"][0];
    assert_eq!(
        (&result["schema"], &event["name"], &event["status"]),
        (&1.into(), &"faults".into(), &"measured".into())
    );
    assert!(event["value"].as_u64() > Some(0) && event["value"] == event["raw"]);
    assert!(event["enabled_ns"].as_u64() > Some(0) && event["enabled_ns"] == event["running_ns"]);
}

#[test]
fn arguments_and_paths_need_not_be_utf8() {
    use std::os::unix::ffi::OsStrExt;

    let folder = tempfile::tempdir().unwrap();
    let odd = std::ffi::OsStr::from_bytes(b"caf\xe9");
    let Some(command) = stat("--json -e faults -o") else { return };
    let output = command.arg(folder.path().join(odd)).arg("printf").arg(odd).output().unwrap();
    assert_eq!(output.stdout, odd.as_bytes());
    let result: Value =
        serde_json::from_slice(&fs::read(folder.path().join(odd)).unwrap()).unwrap();
    assert_eq!(result["command"][1], "caf\u{fffd}");
}

#[test]
fn passes_run_the_command_no_more_often_than_the_events_need() {
    let Some(command) = stat("--json --passes -r 2 -e faults,software/config=999/ echo ran") else {
        return;
    };
    let output = command.output().unwrap();
    assert_eq!(output.stdout, b"ran\nran\n");
    let result: Value = serde_json::from_slice(&output.stderr).unwrap();
    assert_eq!(result["passes"], serde_json::json!([{"events": [0, 1]}]));
    assert_eq!(result["events"][0]["runs"].as_array().unwrap().len(), 2);
}

#[test]
fn a_plot_keeps_names_as_text_and_draws_nothing_for_a_missing_event() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.svg");
    let Some(command) = stat("-I 10 -e faults,software/config=999/ --plot") else { return };
    command.arg(&path).args(["true", "<b>&\u{1}"]).assert().success();
    let svg = fs::read_to_string(path).unwrap();
    assert!(svg.contains("true &lt;b&gt;&amp; ") && svg.contains("faults per second\n"), "{svg}");
    let (first, second) = svg.split_once("(no value in any interval)").unwrap();
    assert!(first.contains("#0072B2") && !second.contains("#0072B2"), "{svg}");
}

#[test]
fn flags_that_cannot_be_honoured_say_why() {
    for (words, message) in [
        ("-aS true", "`-S` is a flag of `perf stat` that pmukit lacks"),
        ("--table -r 2 true", "`--table` is a flag of `perf stat`"),
        ("-r 2 --table /no/such/program", "for perf's list of each run's time, use --json"),
        ("-r 0 true", "lacks perf's endless repeats"),
        ("--per-core true", "needs -a or -C"),
        ("--per-thread true", "needs -p or -t"),
        ("-G a true", "needs -a or -C"),
        ("-a -e faults -G a,b true", "more cgroups than there are events"),
        ("-a -d -e faults -G a, true", "one cgroup for all"),
        ("--simulate skx -e cycles -G a true", "cannot tell cgroups apart"),
        ("-D -1 true", "needs --control"),
        ("--control fifo:/dev/null true", "not a named pipe"),
        ("--control fd:x true", "expected fifo:"),
        ("--log-fd 60000 true", "descriptor 60000 is not open"),
        ("--metric-only -e faults true", "no metric to show"),
        ("-e faults --pre false true", "before the command, failed with status 1"),
    ] {
        let Some(command) = stat(words) else { return };
        let output = command.output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(125) && error.contains(message), "{words}: {error}");
    }
}

#[test]
fn counters_that_were_never_on_give_no_number() {
    let Some(command) = stat("--json -D 600000 -e faults:u,duration_time true") else { return };
    let result: Value = serde_json::from_slice(&command.output().unwrap().stderr).unwrap();
    let events = result["events"].as_array().unwrap();
    assert!(events.iter().all(|event| event["status"] == "not-counted"), "{result}");
    assert_eq!(result["options"]["delay_ns"], 600_000_000_000_u64);
}

#[test]
fn a_control_command_that_would_go_unheeded_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    Command::new("mkfifo").arg(folder.path().join("ctl")).assert().success();
    let Some(command) = stat("--control fifo:ctl -e faults:u sh -c") else { return };
    let run = command.arg("echo enable faults > ctl; exec sleep 600").current_dir(folder.path());
    run.assert()
        .code(125)
        .stderr_eq("error: pmukit lacks the control command `enable faults`\n...\n");
}

#[test]
fn metrics_alone_have_a_column_each() {
    // The simulator's workload runs two instructions a cycle.
    let Some(command) =
        stat("--simulate skx -C 1,2 -A -x, --metric-only -e cycles:u,instructions:u true")
    else {
        return;
    };
    command
        .assert()
        .success()
        .stderr_eq("...\ncpu,insn/cycle  ipc,\nCPU1,2.00,\nCPU2,2.00,\n...\n");
}

#[test]
fn a_later_flag_replaces_an_earlier_one() {
    let words = "-e faults:u -e task-clock -r 5 -r 1 -I 1000 --json --json -o - true";
    let Some(command) = stat(words) else { return };
    let result: Value = serde_json::from_slice(&command.output().unwrap().stdout).unwrap();
    assert_eq!(result["options"]["repeat"], 1);
    assert_eq!(result["events"].as_array().unwrap().len(), 2);
}

#[test]
fn what_cannot_be_done_as_typed_is_explained() {
    for (words, status, says) in [
        ("-e faults -I 0 true", 125, "it must be at least 1"),
        ("-e faults -I 1s true", 125, "with no unit"),
        ("-e faults -I 10 -r 2 true", 125, "cannot go with -r"),
        ("-e faults -C 0 -C 1 true", 125, "multiple times"),
        ("--simulate skx --per-core true", 125, "does not work on the simulator"),
        ("-n --csv true", 0, "-e duration_time"),
    ] {
        let Some(command) = stat(words) else { return };
        let run = command.assert().code(status);
        assert!(String::from_utf8_lossy(&run.get_output().stderr).contains(says), "{words}");
    }
}

#[test]
fn a_hybrid_model_is_assumed_or_refused_and_never_only_named() {
    let says = |words, text| {
        stat(words)
            .is_none_or(|it| String::from_utf8_lossy(&it.output().unwrap().stderr).contains(text))
    };
    let hybrid = "--assume-cpu adl -e faults true";
    assert!(
        says(hybrid, "alderlake-goldencove, alderlake-gracemont") || says(hybrid, "nothing checks")
    );
    assert!(says("--assume-cpu alderlake-goldencove -e faults true", "on alderlake-goldencove"));
}
