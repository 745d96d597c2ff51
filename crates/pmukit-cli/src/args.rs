//! Arguments that several commands share.

use std::path::PathBuf;

use pmukit::resolve::{EventError, Syntax};
use pmukit::{Target, UnknownCpu};
use pmukit_core::{Children, CpuSet, ProcessId, ResolvedEvent, Scope, ThreadId};

use crate::problem::Problem;

/// The heading in `--help` for all but the everyday flags.
pub(crate) const RARER: &str = "Less common options";

// The CPU of a command that needs no hardware.
#[derive(clap::Args)]
pub(crate) struct TargetArgs {
    /// A CPU from `pmukit cpus`, or an identity such as GenuineIntel-6-55-4 [default: this machine]
    #[arg(long, value_name = "NAME")]
    pub(crate) cpu: Option<String>,
    /// Take the events from this description file or CPU folder
    #[arg(long, value_name = "PATH")]
    pub(crate) table: Option<PathBuf>,
}

impl TargetArgs {
    pub(crate) fn target(&self) -> Result<Target, Problem> {
        match (&self.cpu, &self.table) {
            (None, Some(table)) => Target::from_file(table).map_err(Problem::bad_input),
            (None, None) => with_table(Target::host(), None),
            (Some(name), table) => with_table(Target::named(name)?, table.as_ref()),
        }
    }
}

// The event names of a command that counts on this machine.
#[derive(clap::Args)]
pub(crate) struct HostArgs {
    /// Take the events from this description file or CPU folder
    #[arg(long, value_name = "PATH", global = true)]
    pub(crate) table: Option<PathBuf>,
    /// Treat this machine as that model, for a CPU newer than the tables
    #[arg(long, value_name = "NAME", global = true)]
    pub(crate) assume_cpu: Option<String>,
}

impl HostArgs {
    /// The same for a command that needs no hardware, so that any model can be assumed.
    pub(crate) fn described(&self) -> Result<Target, Problem> {
        TargetArgs { cpu: self.assume_cpu.clone(), table: self.table.clone() }.target()
    }

    pub(crate) fn target(&self) -> Result<Target, Problem> {
        let host = self.assume_cpu.as_deref().map_or_else(|| Ok(Target::host()), host_assuming)?;
        with_table(host, self.table.as_ref())
    }
}

fn host_assuming(name: &str) -> Result<Target, Problem> {
    let host = Target::host_assuming(name)?;
    if host.knowledge() == pmukit::Knowledge::Assumed {
        return Ok(host);
    }
    let model = Target::named(name)?;
    let fault = format!("{} has several types of core, and this machine", model.name());
    if host.cpu().is_some() {
        crate::output::warn(format_args!("{fault} has one that gets none of their tables"));
        return Ok(host);
    }
    let cores: Vec<_> = model.cores().iter().map(|core| &*core.pmu.name).collect();
    Err(Problem::bad_input(format_args!("{fault} does not say which it has"))
        .help(format_args!("assume one of them: {}", cores.join(", "))))
}

fn with_table(target: Target, table: Option<&PathBuf>) -> Result<Target, Problem> {
    match table {
        Some(table) => target.with_file(table),
        None => target.with_environment(),
    }
    .map_err(Problem::bad_input)
}

impl From<UnknownCpu> for Problem {
    fn from(error: UnknownCpu) -> Self {
        let mut problem = Self::bad_input(&error);
        if let alike @ [_, ..] = &*error.suggestions() {
            problem = problem.help(format_args!("did you mean {}?", alike.join(", ")));
        }
        problem.help("`pmukit cpus` lists the names")
    }
}

#[derive(clap::Args)]
pub(crate) struct EventArgs {
    /// Events, such as cycles:u,instructions or '{cycles,branch-misses}'; may be repeated
    #[arg(short, long = "event", value_name = "EVENTS")]
    pub(crate) events: Vec<String>,
    /// The dialect of -e: perf, pfm, operf, ocount, pmcstat or likwid
    #[arg(long, value_name = "DIALECT", default_value = "perf")]
    pub(crate) syntax: Syntax,
}

impl EventArgs {
    /// The events of every `-e`, in order.
    pub(crate) fn resolve(&self, target: &Target) -> Result<Vec<ResolvedEvent>, Problem> {
        let resolved = target.resolve_all(&self.events, self.syntax);
        resolved.map_err(|(list, error)| event_problem(&self.events[list], &error))
    }
}

// The events of a command that runs no program, so that `-e` may be left out.
#[derive(clap::Args)]
pub(crate) struct BareEventArgs {
    #[command(flatten)]
    flagged: EventArgs,
    /// Events, as for -e
    #[arg(value_name = "EVENTS", conflicts_with = "events")]
    bare: Vec<String>,
}

impl BareEventArgs {
    /// At least one list of events, whichever way they were given.
    pub(crate) fn required(&self) -> Result<EventArgs, Problem> {
        let events = [&*self.flagged.events, &*self.bare].concat();
        if events.is_empty() {
            let problem = Problem::bad_input("no event was given");
            return Err(problem.help("name some, as in `-e cycles:u,instructions`"));
        }
        Ok(EventArgs { events, syntax: self.flagged.syntax })
    }
}

// What to count, if not the command itself.
#[derive(clap::Args)]
pub(crate) struct ScopeArgs {
    /// Count on every online CPU
    #[arg(short, long, conflicts_with_all = ["pid", "tid"])]
    all_cpus: bool,
    /// Count on these CPUs, such as 0,2-4
    #[arg(short = 'C', long, value_name = "CPUS", conflicts_with_all = ["pid", "tid"])]
    pub(crate) cpu: Option<CpuSet>,
    /// Count these running processes
    #[arg(short, long, value_name = "PIDS", value_delimiter = ',', value_parser = task_id, conflicts_with = "tid")]
    pid: Vec<u32>,
    /// Count these running threads
    #[arg(short, long, value_name = "TIDS", value_delimiter = ',', value_parser = task_id)]
    tid: Vec<u32>,
    /// Leave out the threads and processes that the target creates
    #[arg(short = 'i', long)]
    no_inherit: bool,
}

fn task_id(text: &str) -> Result<u32, &'static str> {
    let id = text.trim().parse::<i32>().ok().filter(|&id| id > 0);
    id.map(i32::unsigned_abs).ok_or("expected a positive number")
}

impl ScopeArgs {
    pub(crate) fn children(&self) -> Children {
        if self.no_inherit { Children::Excluded } else { Children::Included }
    }

    /// `None` stands for the command.
    pub(crate) fn scope(&self) -> Result<Option<Scope>, Problem> {
        Ok(if let Some(cpus) = &self.cpu {
            Some(Scope::Cpus(cpus.clone()))
        } else if self.all_cpus {
            Some(Scope::Cpus(pmukit::online_cpus()?))
        } else if !self.pid.is_empty() {
            Some(Scope::Processes(
                self.pid.iter().copied().map(ProcessId).collect(),
                self.children(),
            ))
        } else if !self.tid.is_empty() {
            Some(Scope::Threads(self.tid.iter().copied().map(ThreadId).collect(), self.children()))
        } else {
            None
        })
    }
}

/// `error` with its place in `list` underlined.
pub(crate) fn event_problem(list: &str, error: &EventError) -> Problem {
    let problem = Problem::bad_input(error.message()).at(list, error.span());
    error.help().into_iter().fold(problem, Problem::help)
}

/// In plain words, where `usage` would quote Rust's parser of integers.
pub(crate) fn bad_number(usage: &clap::Error) -> Option<Problem> {
    use std::num::{IntErrorKind, ParseIntError};

    use clap::error::ContextKind;

    let why = match std::error::Error::source(usage)?.downcast_ref::<ParseIntError>()?.kind() {
        IntErrorKind::Zero => "it must be at least 1",
        IntErrorKind::Empty | IntErrorKind::InvalidDigit => "expected digits alone, with no unit",
        _ => "it is out of range",
    };
    let (value, flag) =
        (usage.get(ContextKind::InvalidValue)?, usage.get(ContextKind::InvalidArg)?);
    let value = crate::output::one_line(&value.to_string());
    Some(Problem::bad_input(format_args!("invalid value '{value}' for '{flag}': {why}")))
}
