//! The rows that measure whole programs.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::peers::compile;
use crate::row::{Row, Unit};
use crate::sibling;
use crate::timing::{command, figures, interleave, typical_round, wall_time};

/// The search for perf is made here so that it is not timed.
fn perf() -> Result<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let perf = std::env::split_paths(&folders).map(|it| it.join("perf")).find(|it| it.is_file());
    perf.context("install perf (Debian: linux-perf)")
}

fn peak_bytes(program: &Path, arguments: &[&str]) -> Result<f64> {
    Ok(figures(command(sibling("probe")?, ["peak"]).arg(program).args(arguments))?[0])
}

pub(crate) fn stat() -> Result<Vec<Row>> {
    const ARGUMENTS: [&str; 5] = ["stat", "-e", "task-clock,page-faults", "--", "true"];
    /// Linux turns its hooks off a second after the last event closes, and is slow to turn them on.
    const IDLE: Duration = Duration::from_millis(1200);

    let (tools, launcher) = ([sibling("pmukit")?, perf()?], compile("launcher", &[])?);
    let run = |side: usize| wall_time(&mut command(&tools[side], ARGUMENTS));
    let warm = typical_round(interleave(300, run)?);
    let floor = typical_round(interleave(300, |side| match side {
        0 => run(0),
        _ => wall_time(&mut command(&launcher, ["true"])),
    })?);
    let cold = typical_round(interleave(5, |side| {
        std::thread::sleep(IDLE);
        run(side)
    })?);
    let peaks = typical_round(interleave(31, |side| peak_bytes(&tools[side], &ARGUMENTS))?);
    let private = typical_round(interleave(11, |side| {
        let of_parent = ["sh", "-c", "awk '/^RssAnon/ { print $2 * 1024 }' /proc/$PPID/status"];
        Ok(figures(command(&tools[side], &ARGUMENTS[..4]).args(of_parent))?[0])
    })?);
    let work = "`stat -e task-clock,page-faults -- true`";
    Ok(vec![
        Row::new(work, "a C launcher", Unit::Seconds, floor).target(1.4).held_to(2.3),
        Row::new("The same", "`perf stat`", Unit::Seconds, warm).held_to(0.25),
        Row::new("The same, after an idle second", "`perf stat`", Unit::Seconds, cold),
        Row::new("The same, peak memory", "`perf stat`", Unit::Bytes, peaks)
            .target(0.33)
            .held_to(0.55),
        Row::new("The same, memory that is not a file's", "`perf stat`", Unit::Bytes, private)
            .held_to(0.33),
    ])
}

/// `stat` with ten times the work, beside itself.
pub(crate) fn growth() -> Result<Vec<Row>> {
    let pmukit = sibling("pmukit")?;
    let passes = interleave(11, |side| {
        let events = (0..[1000, 100][side]).map(|n| format!("software/config=2,name=e{n}/"));
        let events = events.collect::<Vec<_>>().join(",");
        wall_time(&mut command(&pmukit, ["stat", "--passes", "-e", &events, "--", "true"]))
    })?;
    let intervals = interleave(1, |side| {
        let line = "stat -I 1 --json -e task-clock,page-faults -- sleep".split(' ');
        peak_bytes(&pmukit, &line.chain([["30", "3"][side]]).collect::<Vec<_>>())
    })?;
    let (passes, intervals) = (typical_round(passes), typical_round(intervals));
    Ok(vec![
        Row::new("`stat --passes`, 1,000 events", "100 events", Unit::Seconds, passes).target(12.0),
        Row::new("`stat -I 1 --json`, memory at 30 s", "at 3 s", Unit::Bytes, intervals)
            .target(1.1),
    ])
}
