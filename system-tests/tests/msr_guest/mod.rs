//! What the tests that write real MSRs share. msru is their independent reader.

use std::path::Path;
use std::process::Command;

use msru::Accessor;
use pmukit_system_tests::{in_guest, pmukit};
use serde_json::Value;

/// Leaves the test unless it is in this throwaway guest, and loads the driver there.
macro_rules! require_guest {
    ($guest:literal) => {
        if !$crate::msr_guest::enter($guest) {
            pmukit_system_tests::skip!("it writes MSRs: run `cargo xtask vm {}`", $guest);
        }
    };
}
pub(crate) use require_guest;

pub(crate) fn enter(guest: &str) -> bool {
    let is_there = in_guest() && std::env::var("PMUKIT_GUEST").is_ok_and(|name| name == guest);
    if is_there && !Path::new("/dev/cpu/0/msr").exists() {
        shell("insmod /msr.ko allow_writes=on");
    }
    is_there
}

pub(crate) fn model() -> String {
    std::env::var("PMUKIT_GUEST_CPU").unwrap()
}

#[track_caller]
pub(crate) fn shell(line: &str) {
    assert!(
        in_guest() && Command::new("sh").args(["-c", line]).status().unwrap().success(),
        "{line}"
    );
}

#[track_caller]
pub(crate) fn peek(cpu: u16, address: u32) -> u64 {
    msru::Msr::new(address, cpu).unwrap().read().unwrap()
}

#[track_caller]
pub(crate) fn poke(cpu: u16, address: u32, value: u64) {
    assert!(in_guest());
    let mut register = msru::Msr::new(address, cpu).unwrap();
    register.set_value(value);
    register.write().unwrap();
}

/// `pmukit` with these words.
pub(crate) fn command(words: &str) -> Command {
    assert!(in_guest());
    let mut command = pmukit();
    command.args(words.split(' '));
    command
}

/// Runs `command`, checks its exit status, and returns its standard output and then its errors.
#[track_caller]
pub(crate) fn output(command: &mut Command, status: i32) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{command:?}: {text}");
    text
}

#[track_caller]
pub(crate) fn says(command: &mut Command, status: i32, words: &[&str]) {
    let text = output(command, status);
    // Long messages are wrapped.
    let flat = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.iter().all(|word| flat.contains(word)), "{command:?} lacks {words:?}: {text}");
}

#[track_caller]
pub(crate) fn json(words: &str) -> Value {
    let text = output(&mut command(words), 0);
    serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error}: {text}"))
}
