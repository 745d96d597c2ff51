//! The `pmukit` binary as a user runs it, one module a command.

mod check;
mod compare;
mod cpus;
mod data;
mod decode;
mod doctor;
mod duel;
mod encode;
mod endings;
mod info;
mod lab;
mod list;
mod manuals;
mod merge;
mod metrics;
mod msr;
mod plan;
mod record;
mod report;
mod script;
mod stat;
mod writing;

use snapbox::cmd::Command;

/// The binary, deaf to the variables and fetched files that would change its tables.
fn pmukit() -> Command {
    ["PMUKIT_DATA", "OPROFILE_EVENTS_DIR", "PAPI_EVENTFILE_PATH"]
        .into_iter()
        .fold(Command::new(env!("CARGO_BIN_EXE_pmukit")), Command::env_remove)
        .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
}

/// The object that a successful command prints with `--json`.
fn json(args: &[&str]) -> serde_json::Value {
    let run = pmukit().args(args).arg("--json").assert().success();
    let object: serde_json::Value = serde_json::from_slice(&run.get_output().stdout).unwrap();
    assert_eq!(object["schema"], 1);
    object
}
