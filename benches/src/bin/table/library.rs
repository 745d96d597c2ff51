//! The rows that time library calls.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use pmukit_benches::encoding::{CPU, KINDS, Strings};
use pmukit_benches::intel_json;
use pmukit_benches::libpfm::Libpfm;

use crate::row::{Row, Unit};
use crate::sibling;
use crate::timing::{command, figures, interleave, per_call, typical_round};

pub(crate) fn encode() -> Result<Vec<Row>> {
    #[allow(unsafe_code)]
    // SAFETY: this program has one thread.
    let libpfm = unsafe { Libpfm::load(CPU) }?;
    let row = |(kind, target, events): (&str, f64, [_; 4])| {
        let strings = Strings::new(&libpfm, events)?;
        let times = interleave(1000, |side| match side {
            0 => Ok(per_call(1000, || strings.ours())),
            _ => Ok(per_call(100, || strings.theirs())),
        })?;
        let each = typical_round(times).map(|time| time / events.len() as f64);
        Ok(Row::new(&format!("Encode a string, {kind}"), "libpfm4", Unit::Seconds, each)
            .target(target))
    };
    KINDS.into_iter().map(row).collect()
}

pub(crate) fn first_encoding() -> Result<Vec<Row>> {
    let row = |(through, program)| {
        let mut commands =
            [command(sibling(program)?, [""; 0]), command(sibling("probe")?, ["first-libpfm4"])];
        let times = typical_round(interleave(300, |side| Ok(figures(&mut commands[side])?[0]))?);
        Ok(Row::new(&format!("The first encoding, {through}"), "libpfm4", Unit::Seconds, times)
            .held_to(0.27))
    };
    let programs = [("by the facade", "first_facade"), ("by the lower crates", "first_crates")];
    programs.into_iter().map(row).collect()
}

#[cfg(target_os = "linux")]
pub(crate) fn read() -> Result<Vec<Row>> {
    use pmukit_benches::reading::{BareGroup, OurGroup};

    // The kernel's cost depends on where a group lands in memory, so each pair is soon replaced.
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..200 {
        let (mut ours, bare) = (OurGroup::open()?, BareGroup::open()?);
        let rounds = interleave(20, |side| match side {
            0 => Ok(per_call(500, || ours.read())),
            _ => Ok(per_call(500, || bare.read())),
        })?;
        times.iter_mut().zip(rounds).for_each(|(all, new)| all.extend(new));
    }
    let work = "Read a group of 3 by system call";
    Ok(vec![Row::new(work, "a bare `read`", Unit::Seconds, typical_round(times)).target(1.05)])
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn read() -> Result<Vec<Row>> {
    anyhow::bail!("it needs Linux")
}

pub(crate) fn load(given: Option<&Path>) -> Result<Vec<Row>> {
    const JSON_LOAD: &str = "import json, sys, time
start = time.process_time()
with open(sys.argv[1], encoding='utf-8') as file: json.load(file)
print(time.process_time() - start)";

    let file = match given {
        Some(path) => serde_json::from_slice(&std::fs::read(path)?)?,
        None => intel_json::stand_in()?,
    };
    let folder = tempfile::tempdir()?;
    let sizes = ["tenfold.json", "once.json"].map(|name| folder.path().join(name));
    intel_json::write_repeated(&file, 10, &sizes[0])?;
    intel_json::write_repeated(&file, 1, &sizes[1])?;

    let probe = sibling("probe")?;
    let ours = |path: &Path| figures(command(&probe, ["load"]).arg(path));
    let path = given.unwrap_or(&sizes[1]);
    let times =
        interleave(30, |side| match side {
            0 => Ok(ours(path)?[0]),
            _ => Ok(figures(command("python3", ["-c", JSON_LOAD]).arg(path))
                .context("needs python3")?[0]),
        })?;
    let runs = interleave(30, |side| ours(&sizes[side]))?;
    let column = |n: usize| runs.each_ref().map(|runs| runs.iter().map(|run| run[n]).collect());
    let [many, few] = typical_round(column(2));
    ensure!(many == 10.0 * few, "the tables have {many} and {few} rows");

    let origin = if given.is_some() { "Intel's" } else { "generated" };
    let work = format!("Load {origin} JSON, {few} events");
    let tenfold = |what: &str, unit, n| {
        let work = format!("Ten times the events, {what}");
        Row::new(&work, "the file itself", unit, typical_round(column(n))).target(12.0)
    };
    Ok(vec![
        Row::new(&work, "`json.load`", Unit::Seconds, typical_round(times)).target(1.0),
        tenfold("time", Unit::Seconds, 0),
        tenfold("memory", Unit::Bytes, 1),
    ])
}
