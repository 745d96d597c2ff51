//! `pmukit compare --run` on real commands. Its statistics are tested in the library.

#![cfg(target_os = "linux")]

use std::fs;

use serde_json::Value;
use snapbox::cmd::Command;

use crate::pmukit;

fn duel(base: &str, new: &str, flags: &str) -> Option<Command> {
    crate::stat::stat("")?;
    Some(pmukit().args(["compare", "--run", base, new]).args(flags.split_whitespace()))
}

fn verdict(command: Command, status: i32) -> Value {
    serde_json::from_slice(&command.arg("--json").assert().code(status).get_output().stdout)
        .unwrap()
}

#[test]
fn more_work_is_a_regression_and_less_is_not() {
    // Reading into the buffer touches each of its pages.
    let [small, large] = ["4k", "1M"].map(|size| format!("dd if=/dev/zero bs={size} count=1"));
    let flags = "-e page-faults --fail-above 10%";
    let Some(command) = duel(&small, &format!("{large} conv=swab"), flags) else { return };
    assert_eq!(verdict(command, 1)["events"][0]["verdict"], "regression");
    let passed = verdict(duel(&format!("{large} conv=swab"), &small, flags).unwrap(), 0);
    assert_eq!(passed["elapsed"]["verdict"], "not-gated");
}

#[test]
fn the_commands_take_turns_after_a_warm_up_and_get_the_same_input() {
    let folder = tempfile::tempdir().unwrap();
    let [base, new] =
        ["a", "b"].map(|name| format!("read word; printf {name}$word >> log; echo noise"));
    fs::write(folder.path().join("input"), ".\n").unwrap();
    let Some(_) = duel("", "", "") else { return };
    let line = r#""$0" compare --run "$1" "$2" -e faults:u --fail-above 900% < input "$3""#;
    let command = Command::new("sh").args(["-c", line, env!("CARGO_BIN_EXE_pmukit"), &base, &new]);
    let found = verdict(command.current_dir(folder.path()), 0);
    let log = fs::read_to_string(folder.path().join("log")).unwrap();
    assert!(log.starts_with("a.b.a.b.b.a.b.a.a.b.b.a."), "{log}");
    assert_eq!(found["rounds"], log.len() / 4 - 1);
    assert_eq!(found["events"][0]["new"]["runs"], found["rounds"]);

    duel("cat", "cat", "-e faults:u").unwrap().stdin("once").assert().code(2);
}

#[test]
fn what_goes_wrong_has_its_status_and_its_cause() {
    for (new, flags, status, says) in [
        ("echo broken >&2; exit 3", "-e faults:u", 5, "broken\n"),
        ("no-such-program", "-e faults:u", 2, "error: [..]`no-such-program`[..]\n"),
        (" ", "-e faults:u", 2, "error: a command is empty\n"),
        ("true", "-e fualts", 2, "error: [..]`fualts`\n..."),
        ("true", "--time-limit 0", 2, "error: [..]expected a time[..]\n..."),
        ("sleep 600", "-e faults:u --time-limit 200ms", 4, "error: 200ms was too short[..]\n..."),
    ] {
        let Some(command) = duel("true", new, flags) else { return };
        command.assert().code(status).stderr_eq(says);
    }
}

#[test]
fn an_interrupted_duel_judges_its_whole_rounds() {
    let folder = tempfile::tempdir().unwrap();
    let new = "echo >> log; [ $(wc -l < log) -lt 4 ] || { kill $PPID; exec sleep 600; }";
    let Some(command) = duel("true", new, "-e faults:u,elapsed --fail-above 1%") else { return };
    let found = verdict(command.current_dir(folder.path()), 4);
    assert_eq!((&found["rounds"], &found["elapsed"]["verdict"]), (&2.into(), &"undecided".into()));
    assert!(found["notes"].to_string().contains("interrupted after round 2"));
}
