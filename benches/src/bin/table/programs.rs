//! The rows that measure whole programs.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pmukit::Target;
use pmukit::plan::PlanOptions;
use pmukit_benches::planning::hundred_events;

use crate::row::{Row, Unit};
use crate::timing::{command, figures, interleave, printed, typical_round, wall_time};
use crate::{sibling, workspace_root};

/// pmukit and perf. The search for perf is made here so that it is not timed.
fn tools() -> Result<[PathBuf; 2]> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let perf = std::env::split_paths(&folders).map(|it| it.join("perf")).find(|it| it.is_file());
    Ok([sibling("pmukit")?, perf.context("install perf (Debian: linux-perf)")?])
}

pub(crate) fn stat() -> Result<Vec<Row>> {
    const ARGUMENTS: [&str; 5] = ["stat", "-e", "task-clock,page-faults", "--", "true"];
    /// Linux turns its hooks off a second after the last event closes, and is slow to turn them on.
    const IDLE: Duration = Duration::from_millis(1200);

    let (tools, probe) = (tools()?, sibling("probe")?);
    let run = |side: usize| wall_time(&mut command(&tools[side], ARGUMENTS));
    let warm = typical_round(interleave(300, run)?);
    let cold = interleave(5, |side| {
        std::thread::sleep(IDLE);
        run(side)
    })?;
    let peaks = interleave(31, |side| {
        Ok(figures(command(&probe, ["peak"]).arg(&tools[side]).args(ARGUMENTS))?[0])
    })?;
    let cold = Row::time("The same, after an idle second", "`perf stat`", typical_round(cold), 0.0);
    Ok(vec![
        Row::time("`stat -e task-clock,page-faults -- true`", "`perf stat`", warm, 0.25),
        Row { limit: None, ..cold },
        Row::memory("The same, peak memory", "`perf stat`", typical_round(peaks), 0.5),
    ])
}

pub(crate) fn plan() -> Result<Vec<Row>> {
    let [pmukit, perf] = tools()?;
    let row = |cpu: &str| {
        let target = Target::named(cpu)?;
        let events = hundred_events(&target);
        let plan = target.plan(&events, &PlanOptions::default())?;
        ensure!(plan.is_fewest(), "the plan for {cpu} is not proved to have the fewest passes");

        let mut ours = command(&pmukit, ["plan", "--cpu", cpu, "--syntax", "pfm"]);
        ours.args(events.iter().flat_map(|event| ["-e", &event.name]));
        let mut commands = [ours, command(&perf, ["stat", "true"])];
        let times = interleave(50, |side| wall_time(&mut commands[side]))?;
        let work = format!("`plan` 100 events, {cpu}, {} passes", plan.rounds().len());
        Ok(Row::time(&work, "`perf stat true`", typical_round(times), 1.0))
    };
    ["skylakex", "zen3", "p4", "power7", "power9"].into_iter().map(row).collect()
}

pub(crate) fn empty_region() -> Result<Vec<Row>> {
    let arguments = "xtask vm arm64 --test counting -- empty_region".split(' ');
    let console = printed(command(env!("CARGO"), arguments).current_dir(workspace_root()))?;
    let (_, rest) = console.split_once("an empty region: ").context("the guest gave no count")?;
    let counted = rest.split(' ').next().unwrap_or_default().parse()?;
    Ok(vec![Row {
        work: "An empty region, instructions in the Arm guest".into(),
        peer: "the budget",
        unit: Unit::Instructions,
        figures: [counted, 60.0],
        limit: Some(1.0),
    }])
}
