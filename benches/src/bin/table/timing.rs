//! Timing two things so that noise falls on both alike.

use std::ffi::OsStr;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

/// The results of `rounds` runs each of 0, which is ours, and 1, the peer's. They take turns to
/// go first.
pub(crate) fn interleave<T>(
    rounds: usize,
    mut run: impl FnMut(usize) -> Result<T>,
) -> Result<[Vec<T>; 2]> {
    let mut results = [Vec::new(), Vec::new()];
    for round in 0..rounds {
        for side in [round % 2, 1 - round % 2] {
            results[side].push(run(side)?);
        }
    }
    Ok(results)
}

/// The round whose ratio is the median. A shared machine changes speed from one second to the
/// next, so only figures that were taken side by side can be compared.
pub(crate) fn typical_round([ours, theirs]: [Vec<f64>; 2]) -> [f64; 2] {
    let mut rounds: Vec<[f64; 2]> = ours.into_iter().zip(theirs).map(Into::into).collect();
    rounds.sort_by(|a, b| (a[0] / a[1]).total_cmp(&(b[0] / b[1])));
    rounds[rounds.len() / 2]
}

/// The mean seconds of `calls` calls in a row.
pub(crate) fn per_call(calls: u32, mut work: impl FnMut()) -> f64 {
    let start = Instant::now();
    (0..calls).for_each(|_| work());
    start.elapsed().as_secs_f64() / f64::from(calls)
}

/// A command without Cargo's library path, which would slow perf's many libraries down.
pub(crate) fn command<A: AsRef<OsStr>>(
    program: impl AsRef<OsStr>,
    arguments: impl IntoIterator<Item = A>,
) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).env_remove("LD_LIBRARY_PATH").stdin(Stdio::null());
    command
}

/// Seconds from start to exit.
pub(crate) fn wall_time(command: &mut Command) -> Result<f64> {
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let start = Instant::now();
    let status = command.status()?;
    let seconds = start.elapsed().as_secs_f64();
    ensure!(status.success(), "{command:?}: {status}");
    Ok(seconds)
}

pub(crate) fn printed(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8(output.stdout)?)
}

/// The numbers that `command` prints.
pub(crate) fn figures(command: &mut Command) -> Result<Vec<f64>> {
    printed(command)?.split_whitespace().map(|word| Ok(word.parse()?)).collect()
}
