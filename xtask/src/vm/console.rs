//! Runs an emulator whose standard output is the guest's console.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell};

use super::verdict::EXIT_MARK;

/// Shows the console as it comes, and returns it.
pub(super) fn follow(sh: &Shell, emulator: Cmd) -> Result<String> {
    let log = sh.current_dir().join("emulator.log");
    let mut emulator = Command::from(emulator);
    emulator.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(File::create(&log)?);
    let mut child = emulator.spawn().context("cannot start the emulator")?;

    let mut console = String::new();
    for line in BufReader::new(child.stdout.take().expect("it is piped")).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).trim_end().to_owned() + "\n";
        print!("{line}");
        console += &line;
    }
    // Its status says nothing: Bochs exits with 1 even after a clean power-off.
    child.wait()?;
    if !console.contains(EXIT_MARK) {
        eprint!("{}", sh.read_file(log)?);
    }
    Ok(console)
}
