//! `pmukit msr`: raw registers, for experimenting.

mod access;
mod notation;
mod recover;
mod status;

use pmukit::Target;
use pmukit::msr::{Access, Msr};
use pmukit_core::{CpuNumber, CpuSet, Failure};
use serde::Serialize;

use crate::args::HostArgs;
use crate::output::{self, Hex};
use crate::problem::{Exit, Outcome, Problem};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    /// Print the register accesses, and make none
    #[arg(long, global = true)]
    dry_run: bool,
    /// Print one JSON object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Read a register, and decode it if it is known
    Read(access::ReadArgs),
    /// Write a register, and show its old and new values. Nothing restores it
    Write(access::WriteArgs),
    /// Show what each counter of each CPU is counting now
    Status(status::Args),
    /// Undo the writes of pmukit runs that were killed
    Recover,
}

// The CPUs, as msr-tools chooses them, and the machine that they are taken to be.
#[derive(clap::Args)]
struct Machine {
    /// This CPU, or a list such as 0,2-4 [default: 0, and all for `status`]
    #[arg(short, long, visible_alias = "cpu", value_name = "CPUS")]
    processor: Option<CpuSet>,
    /// Every online CPU
    #[arg(short, long, conflicts_with = "processor")]
    all: bool,
    #[command(flatten)]
    host: HostArgs,
}

impl Machine {
    fn cpus(&self, msr: &Msr, all_by_default: bool) -> Result<CpuSet, Problem> {
        match &self.processor {
            Some(cpus) if cpus.is_empty() => Err(Problem::bad_input("-p names no CPU")),
            Some(cpus) => Ok(cpus.clone()),
            None if self.all || all_by_default => Ok(msr.device()?.cpus()?),
            None => Ok([CpuNumber(0)].into_iter().collect()),
        }
    }
}

fn backend(target: &Target) -> Msr {
    Msr::new(target.cores().iter().map(|core| core.pmu.clone()).collect())
}

/// The flags that every action has.
#[derive(Clone, Copy)]
struct Mode {
    dry_run: bool,
    json: bool,
}

impl Mode {
    /// Does `work` and has `show` print the result or, in a dry run, prints the accesses instead.
    fn perform<T>(
        self,
        msr: &Msr,
        work: impl FnOnce(&Msr) -> Result<T, Failure>,
        show: impl FnOnce(T) -> Outcome,
    ) -> Outcome {
        if self.dry_run {
            print_accesses(&msr.rehearse(|msr| work(msr).map(drop))?, self.json)
        } else {
            show(work(msr)?)
        }
    }
}

pub(crate) fn run(args: Args) -> Outcome {
    let mode = Mode { dry_run: args.dry_run, json: args.json };
    match args.action {
        Action::Read(args) => access::read(&args, mode),
        Action::Write(args) => access::write(&args, mode),
        Action::Status(args) => status::run(&args, mode),
        Action::Recover => recover::run(mode),
    }
}

/// Prints a dry run.
pub(crate) fn print_accesses(accesses: &[Access], json: bool) -> Outcome {
    #[derive(Serialize)]
    struct Row {
        access: &'static str,
        cpu: u32,
        address: Hex,
        value: Option<Hex>,
    }
    #[derive(Serialize)]
    struct Report {
        accesses: Vec<Row>,
    }
    let row = |access: &Access| Row {
        access: if access.value.is_some() { "write" } else { "read" },
        cpu: access.cpu.0,
        address: Hex(access.address.0.into()),
        value: access.value.map(Hex),
    };
    if json {
        output::print_json(&Report { accesses: accesses.iter().map(row).collect() })?;
    } else {
        output::print(|out| {
            writeln!(
                out,
                "# dry run: nothing was accessed, and every register is taken to hold 0"
            )?;
            accesses.iter().try_for_each(|access| writeln!(out, "{access}"))
        })?;
    }
    Ok(Exit::Success)
}
