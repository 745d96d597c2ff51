//! `pmukit msr`: raw registers, for experimenting.

mod access;
mod describe;
mod dumps;
mod notation;
mod recover;
mod status;
mod watch;
mod with;

use std::io::{self, Write};

use pmukit::Target;
use pmukit::msr::catalogue::Catalogue;
use pmukit::msr::lab::{Caution, Lab};
use pmukit::msr::{Access, Msr};
use pmukit_core::{CpuNumber, CpuSet, Failure};
use serde::Serialize;

use crate::args::HostArgs;
use crate::output::{self, CAUTION, Hex};
use crate::problem::{Exit, Outcome, Problem};
use crate::register_args::RegisterFiles;
use crate::simulation::{self, Simulation};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    common: Common,
}

// The flags that every action has.
#[derive(clap::Args)]
struct Common {
    /// Use a simulated machine of this model, such as skx or zen4:16 (with 16 CPUs)
    #[arg(long, global = true, value_name = "CPU", conflicts_with_all = ["assume_cpu", "table"])]
    simulate: Option<Simulation>,
    #[command(flatten)]
    host: HostArgs,
    #[command(flatten)]
    files: RegisterFiles,
    /// Print the register accesses, and make none
    #[arg(long, global = true)]
    dry_run: bool,
    /// Print one JSON object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the known registers and settings
    List(describe::ListArgs),
    /// Show a register's fields and units, or what a setting changes
    Info(describe::InfoArgs),
    /// Read a register, and decode it if it is known
    Read(access::ReadArgs),
    /// Write a register, and show its old and new values. Nothing restores it
    Write(access::WriteArgs),
    /// Change registers while a command runs, and then put them back
    With(with::Args),
    /// Show registers over time, or each CPU's frequency, temperature and power
    Watch(watch::Args),
    /// Read every known register that is safe to read
    Dump(dumps::DumpArgs),
    /// Decode the registers of a dump, from any machine
    Show(dumps::ShowArgs),
    /// Show what differs between two dumps
    Diff(dumps::DiffArgs),
    /// Show what each counter of each CPU is counting now
    Status(status::Args),
    /// Undo the writes of pmukit runs that were killed
    Recover,
    /// Start the simulated machine afresh
    ResetSimulation,
}

// The CPUs, as msr-tools chooses them.
#[derive(clap::Args)]
struct Cpus {
    /// This CPU, or a list such as 0,2-4 [default: 0 to read, write or watch a register, else all]
    #[arg(short, long, visible_alias = "cpu", value_name = "CPUS")]
    processor: Option<CpuSet>,
    /// Every online CPU
    #[arg(short, long, conflicts_with = "processor")]
    all: bool,
}

impl Cpus {
    fn chosen(&self, msr: &Msr, all_by_default: bool) -> Result<CpuSet, Problem> {
        match &self.processor {
            Some(cpus) if cpus.is_empty() => Err(Problem::bad_input("-p names no CPU")),
            Some(cpus) => Ok(cpus.clone()),
            None if self.all || all_by_default => Ok(msr.device()?.cpus()?),
            None => Ok([CpuNumber(0)].into_iter().collect()),
        }
    }
}

fn caution(force: bool) -> Caution {
    if force { Caution::Forced } else { Caution::Full }
}

/// The machine that an action works on.
struct Machine {
    target: Target,
    catalogue: Catalogue,
    msr: Msr,
    format: Format,
    dry_run: bool,
}

impl Common {
    fn format(&self) -> Format {
        Format { json: self.json, simulated: self.simulate.is_some() }
    }

    fn machine(&self) -> Result<Machine, Problem> {
        let (target, msr) = match &self.simulate {
            Some(simulation) => {
                (simulation.target.clone(), simulation.machine()?.backend_with_thread())
            }
            None => {
                let target = self.host.target()?;
                let msr = Msr::new(target.cores().iter().map(|core| core.pmu.clone()).collect());
                (target, msr)
            }
        };
        let catalogue = self.files.add_to(target.catalogue())?;
        Ok(Machine { target, catalogue, msr, format: self.format(), dry_run: self.dry_run })
    }
}

impl Machine {
    fn lab(&self, msr: &Msr) -> Result<Lab, Failure> {
        Lab::new(msr.clone(), self.catalogue.clone())
    }

    /// Does `work` and has `show` print the result or, in a dry run, prints the accesses instead.
    fn perform<T>(
        &self,
        work: impl FnOnce(&Msr) -> Result<T, Failure>,
        show: impl FnOnce(T) -> Outcome,
    ) -> Outcome {
        if self.dry_run {
            print_accesses(&self.msr.rehearse(|msr| work(msr).map(drop))?, self.format)
        } else {
            show(work(&self.msr)?)
        }
    }
}

/// How results are printed.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub(crate) json: bool,
    pub(crate) simulated: bool,
}

/// JSON that says where it came from.
#[derive(Serialize)]
struct Marked<T> {
    simulated: bool,
    #[serde(flatten)]
    body: T,
}

impl Format {
    fn print<T: Serialize>(
        self,
        json: impl FnOnce() -> T,
        text: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Outcome {
        if self.json {
            output::print_json(&Marked { simulated: self.simulated, body: json() })?;
        } else {
            output::print(|out| self.mark(out).and_then(|()| text(out)))?;
        }
        Ok(Exit::Success)
    }

    fn mark(self, out: &mut dyn Write) -> io::Result<()> {
        if self.simulated {
            writeln!(out, "{CAUTION}# {}{CAUTION:#}", simulation::MARK)
        } else {
            Ok(())
        }
    }
}

pub(crate) fn run(Args { action, common }: Args) -> Outcome {
    match action {
        Action::List(args) => describe::list(&args, &common),
        Action::Info(args) => describe::info(&args, &common),
        Action::Read(args) => access::read(&args, &common.machine()?),
        Action::Write(args) => access::write(&args, &common.machine()?),
        Action::With(args) => with::run(&args, &common.machine()?),
        Action::Watch(args) => watch::run(&args, &common.machine()?),
        Action::Dump(args) => dumps::dump(&args, &common),
        Action::Show(args) => dumps::show(&args, &common),
        Action::Diff(args) => dumps::diff(&args, &common),
        Action::Status(args) => status::run(&args, &common.machine()?),
        Action::Recover => recover::run(&common.machine()?),
        Action::ResetSimulation => {
            let simulation =
                common.simulate.ok_or(Problem::bad_input("name the machine with --simulate"))?;
            if !common.dry_run {
                simulation.machine()?.reboot()?;
            }
            Ok(Exit::Success)
        }
    }
}

/// Prints a dry run.
pub(crate) fn print_accesses(accesses: &[Access], format: Format) -> Outcome {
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
    format.print(
        || Report { accesses: accesses.iter().map(row).collect() },
        |out| {
            writeln!(
                out,
                "# dry run: nothing was accessed, and every register is taken to hold 0"
            )?;
            accesses.iter().try_for_each(|access| writeln!(out, "{access}"))
        },
    )
}
