//! `pmukit msr with`: changes that last as long as a command.

use std::ffi::OsString;

use pmukit::experiment::Headroom;
use pmukit::msr::Msr;
use pmukit_core::{CpuSet, Failure};

use super::{Cpus, Machine, caution};
use crate::output;
use crate::problem::{Exit, Outcome, Problem};
use crate::watch::{self, Subject, Watch};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    cpus: Cpus,
    /// Change even what the catalogue takes to be read-only or reserved
    #[arg(long)]
    force: bool,
    /// REGISTER=VALUE, REGISTER.FIELD=VALUE, or a setting such as prefetch=off or power-limit=45W
    #[arg(required = true, value_name = "CHANGE")]
    changes: Vec<String>,
    /// The command to run, and its arguments. With -p it is kept on those CPUs
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub(super) fn run(args: &Args, machine: &Machine) -> Outcome {
    let mut changes = Vec::new();
    for text in &args.changes {
        changes.extend(machine.catalogue.changes(text)?);
    }
    let cpus = args.cpus.chosen(&machine.msr, true)?;
    let mut watch = Watch::new()?;
    let apply = |msr: &Msr| {
        let lab = machine.lab(msr)?;
        let apply = || lab.apply(&changes, &cpus, caution(args.force));
        let mut headroom = Headroom::default();
        headroom
            .retry(|failure: &Failure| Some(failure.cause()), apply)
            .map(|applied| (applied, headroom))
    };
    machine.perform(apply, |(applied, _headroom)| {
        // Standard output is the command's.
        machine.format.mark(&mut anstream::stderr())?;
        applied.notes().iter().for_each(output::warn);
        let kept_on = args.cpus.processor.as_ref().filter(|_| !machine.format.simulated);
        let exit = execute(&args.command, kept_on, &mut watch);
        for (address, cpus) in applied.lapsed() {
            let register = machine.catalogue.at(address);
            output::warn(format_args!(
                "something else changed {register} on CPUs {cpus}, so the command did not run as asked throughout"
            ));
        }
        applied.undo().map_err(|failure| {
            Problem::from(failure).help("the changes still stand: run `pmukit msr recover`")
        })?;
        exit
    })
}

fn execute(words: &[OsString], cpus: Option<&CpuSet>, watch: &mut Watch) -> Outcome {
    let Some(mut command) = watch::command(words).filter(|_| !watch.interrupted()) else {
        return Err(Problem::unable("interrupted before the command began"));
    };
    let child = match cpus {
        Some(cpus) => pmukit_perf::run_on(cpus, || command.spawn()).ok_or_else(|| {
            Problem::unable(format_args!("the command may not run on CPUs {cpus}"))
        })?,
        None => command.spawn(),
    };
    let child = child.map_err(|error| watch::cannot_run(&words[0], &error))?;
    Ok(watch.wait(&mut Subject::Command(child), None)?.unwrap_or(Exit::Success))
}
