//! `pmukit msr recover`.

use pmukit::msr::{Msr, Recovered, Recovery};
use serde::Serialize;

use super::Machine;
use crate::output;
use crate::problem::{Exit, Outcome};

#[derive(Serialize)]
struct Report<'a> {
    journals: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    journal: &'a str,
    pid: Option<u32>,
    outcome: &'static str,
    restored: usize,
    taken_over: usize,
    message: String,
}

impl<'a> Row<'a> {
    fn new(recovery: &'a Recovery) -> Self {
        let (outcome, restored, taken_over, message) = match &recovery.outcome {
            &Ok(Recovered::Restored { registers, taken_over }) => {
                let message =
                    format!("registers restored: {registers}; left to others: {taken_over}");
                ("restored", registers, taken_over, message)
            }
            Ok(Recovered::StillRunning) => ("running", 0, 0, "still running, so left alone".into()),
            Ok(_) => ("dropped", 0, 0, "from an earlier boot, so dropped".into()),
            Err(failure) => ("failed", 0, 0, failure.to_string()),
        };
        Self {
            journal: &recovery.journal,
            pid: recovery.pid,
            outcome,
            restored,
            taken_over,
            message,
        }
    }
}

pub(super) fn run(machine: &Machine) -> Outcome {
    let mut recoveries = Vec::new();
    let recover = |msr: &Msr| msr.recover().map(|found| recoveries = found);
    // A dry run shows its accesses first.
    machine.perform(recover, |()| Ok(Exit::Success))?;
    let journals = || recoveries.iter().map(Row::new);
    let line = |row: Row<'_>| match row.pid {
        Some(pid) => format!("process {pid}: {}", row.message),
        None => format!("{}: {}", row.journal.escape_debug(), row.message),
    };
    if machine.dry_run {
        journals().filter(|row| row.outcome == "failed").map(line).for_each(output::warn);
    } else {
        machine.format.print(
            || Report { journals: journals().collect() },
            |out| {
                if recoveries.is_empty() {
                    writeln!(out, "nothing to recover")?;
                }
                journals().try_for_each(|row| writeln!(out, "{}", line(row)))
            },
        )?;
    }
    let failed = recoveries.iter().any(|recovery| recovery.outcome.is_err());
    Ok(if failed { Exit::Unable } else { Exit::Success })
}
