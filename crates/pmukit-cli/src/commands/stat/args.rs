//! The flags of `pmukit stat`, and the experiment that they ask for.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use pmukit::BackendKind;
use pmukit::experiment::{Experiment, Split};
use pmukit_core::{Privilege, Scope};

use super::cgroups::Cgroups;
use super::separated;
use crate::args::{EventArgs, HostArgs, RARER, ScopeArgs};
use crate::control_arg::{self, ControlArg};
use crate::metric_args::MetricFiles;
use crate::perf_flags;
use crate::problem::Problem;
use crate::simulation::Simulation;

#[derive(clap::Args)]
#[command(mut_args = perf_flags::let_last_win)]
pub(crate) struct Args {
    // Before the events, whose places are gone once they are read.
    #[command(flatten)]
    pub(super) cgroups: Cgroups,
    #[command(flatten)]
    pub(super) events: EventArgs,
    /// Metrics, or the groups ipc, branch, cache, tlb, flops, topdown, topdown2, memory, energy and os; may be repeated
    #[arg(short = 'M', long = "metric", value_name = "METRICS")]
    pub(super) metrics: Vec<String>,
    /// Add the data caches; twice, the instruction cache and TLBs; three times, prefetches
    #[arg(short, long, action = clap::ArgAction::Count)]
    pub(super) detailed: u8,
    #[command(flatten)]
    pub(super) scope: ScopeArgs,
    /// Run the command N times, and show the mean and its spread
    #[arg(short, long, value_name = "N", default_value = "1", value_parser = runs)]
    repeat: NonZeroU32,
    /// Run the command once for each set of events that fits, so that no count is an estimate
    #[arg(long, conflicts_with_all = ["interval", "dry_run"])]
    pub(super) passes: bool,
    /// Show the counts of every MS milliseconds
    #[arg(short = 'I', long = "interval-print", value_name = "MS")]
    interval: Option<NonZeroU32>,
    /// Fail unless every event was measured: no estimates, nothing missing
    #[arg(long)]
    pub(super) strict: bool,
    /// Write perf's columns, separated by SEP
    #[arg(short = 'x', long = "field-separator", value_name = "SEP", group = "format", value_parser = separated::separator)]
    pub(super) separator: Option<String>,
    /// Write CSV with a header and a status column
    #[arg(long, group = "format")]
    pub(super) csv: bool,
    /// Write one JSON object
    #[arg(short, long, alias = "json-output", group = "format")]
    pub(super) json: bool,
    /// Write the results to FILE rather than to standard error; `-` is standard output
    #[arg(short, long, value_name = "FILE", group = "place")]
    pub(super) output: Option<PathBuf>,
    /// The command to run, and its arguments
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    pub(super) command: Vec<OsString>,

    #[command(flatten, next_help_heading = RARER)]
    pub(super) metric_files: MetricFiles,
    #[command(flatten)]
    pub(super) host: HostArgs,
    /// Count through perf, msr, perfctr, hwpmc or valgrind [default: the system's own]
    #[arg(long, value_name = "NAME")]
    pub(super) backend: Option<BackendKind>,
    /// With --backend msr: print the register accesses, make none, and run nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Run the msr back end on a simulated machine of this model, such as skx or zen4:16
    #[arg(long, value_name = "CPU", conflicts_with_all = ["assume_cpu", "table", "dry_run", "pid", "tid"])]
    pub(super) simulate: Option<Simulation>,
    /// Count only user code, for events that name no privilege
    #[arg(long, conflicts_with = "all_kernel")]
    pub(super) all_user: bool,
    /// Count only kernel code, for events that name no privilege
    #[arg(long)]
    pub(super) all_kernel: bool,
    /// Count nothing, and only time the command
    #[arg(short, long, conflicts_with_all = ["metrics", "metric_only", "dry_run", "plot"])]
    pub(super) null: bool,
    /// Show each CPU's counts apart
    #[arg(short = 'A', long = "no-aggr", group = "split")]
    per_cpu: bool,
    /// Show each core's
    #[arg(long, group = "split")]
    per_core: bool,
    /// Show each die's
    #[arg(long, group = "split")]
    per_die: bool,
    /// Show each socket's
    #[arg(long, group = "split")]
    per_socket: bool,
    /// Show each NUMA node's
    #[arg(long, group = "split")]
    per_node: bool,
    /// Show each thread's, with -p or -t
    #[arg(long, group = "split")]
    per_thread: bool,
    /// Start to count after MS milliseconds; with -1, when --control says so
    #[arg(short = 'D', long, value_name = "MS", value_parser = clap::value_parser!(i32).range(-1..))]
    #[arg(allow_negative_numbers = true)]
    delay: Option<i32>,
    /// Take `enable` and `disable` from fifo:COMMANDS[,ANSWERS] or fd:N[,M]
    #[arg(long, value_name = "PIPES")]
    control: Option<ControlArg>,
    /// Stop after MS milliseconds
    #[arg(long, value_name = "MS")]
    timeout: Option<NonZeroU32>,
    /// Stop after N intervals
    #[arg(long, value_name = "N", requires = "interval")]
    interval_count: Option<NonZeroU32>,
    /// Draw the intervals of -I in FILE, as SVG
    #[arg(long, value_name = "FILE", requires = "interval")]
    pub(super) plot: Option<PathBuf>,
    /// Run this shell command before each run, uncounted
    #[arg(long, value_name = "SCRIPT")]
    pre: Option<OsString>,
    /// Run this shell command after each run that does not fail
    #[arg(long, value_name = "SCRIPT")]
    post: Option<OsString>,
    /// Show the metrics without their events
    #[arg(long)]
    pub(super) metric_only: bool,
    /// Write the results to descriptor N
    #[arg(long, value_name = "N", group = "place")]
    pub(super) log_fd: Option<u16>,
    /// Add to FILE rather than replace it
    #[arg(long, requires = "place")]
    pub(super) append: bool,
    /// Under mpirun or srun: write this rank's JSON into FOLDER, for `pmukit merge`
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["place", "csv", "separator", "plot", "dry_run"])]
    pub(super) per_rank: Option<PathBuf>,
    #[arg(skip)]
    pub(super) rank: Option<pmukit::ranks::Rank>,
    /// Leave the commas out of large numbers
    #[arg(long, overrides_with = "big_num")]
    pub(super) no_big_num: bool,
    /// Put them in, as is the default
    #[arg(
        short = 'B',
        long,
        overrides_with = "no_big_num",
        conflicts_with = "format",
        hide = true
    )]
    big_num: bool,
    /// Write nothing but errors to standard error
    #[arg(short, long, conflicts_with = "verbose")]
    pub(super) quiet: bool,
    /// Also print each event's codes, unscaled count and times
    #[arg(short, long, action = clap::ArgAction::Count)]
    pub(super) verbose: u8,
    /// perf's flag for what pmukit does anyway
    #[arg(long, hide = true)]
    scale: bool,
}

fn runs(text: &str) -> Result<NonZeroU32, &'static str> {
    match text.trim() {
        "0" => Err("pmukit lacks perf's endless repeats; give a large number, and end with Ctrl-C"),
        number => number.parse().map_err(|_| "expected a positive number"),
    }
}

impl Args {
    pub(super) fn check(&self, scope: Option<&Scope>) -> Result<(), Problem> {
        if self.command.is_empty() && scope.is_none() && !self.dry_run {
            let problem = Problem::bad_input("nothing to count")
                .help("give a command, as in `pmukit stat -- ls`, or one of -p, -t, -a and -C");
            return Err(self.with_table_hint(problem));
        }
        if self.command.is_empty() && self.repeat.get() > 1 {
            return Err(Problem::bad_input("-r needs a command to repeat"));
        }
        if self.interval.is_some() && self.repeat.get() > 1 {
            return Err(Problem::bad_input("-I shows a single run, so it cannot go with -r"));
        }
        if self.command.is_empty() && self.passes {
            return Err(Problem::bad_input("--passes needs a command to run for each pass"));
        }
        if self.delay == Some(-1) && self.control.is_none() {
            return Err(control_arg::nothing_to_wait_for());
        }
        let has_cpus = matches!(scope, Some(Scope::Cpus(_)));
        if self.cgroups.are_named() && (!has_cpus || self.dry_run) {
            return Err(Problem::bad_input("-G counts a cgroup on CPUs, so it needs -a or -C"));
        }
        match self.split() {
            Some((_, Split::Thread)) if has_cpus => {
                Err(Problem::bad_input("pmukit lacks perf's --per-thread for whole CPUs")
                    .help("give the processes to -p"))
            }
            Some((_, Split::Thread)) if scope.is_none() => Err(Problem::bad_input(
                "--per-thread shows threads that run already, so it needs -p or -t",
            )),
            Some((flag, split)) if split != Split::Cpu && self.simulate.is_some() => {
                Err(Problem::bad_input(format_args!("{flag} does not work on the simulator"))
                    .help("-A shows each CPU"))
            }
            Some((flag, split)) if split != Split::Thread && !has_cpus => Err(Problem::bad_input(
                format_args!("{flag} shows CPUs apart, so it needs -a or -C"),
            )),
            _ => Ok(()),
        }
    }

    /// In a line written for perf, `--table` has taken the command's first word for its file.
    pub(super) fn with_table_hint(&self, problem: Problem) -> Problem {
        let may_be_perfs = self.host.table.is_some() && self.repeat.get() > 1;
        if may_be_perfs { problem.help(perf_flags::TABLE) } else { problem }
    }

    pub(super) fn privilege(&self) -> Option<Privilege> {
        self.all_user.then_some(Privilege::USER).or(self.all_kernel.then_some(Privilege::KERNEL))
    }

    /// With the flag that asked for it.
    pub(super) fn split(&self) -> Option<(&'static str, Split)> {
        let flags = [
            (self.per_cpu, ("-A", Split::Cpu)),
            (self.per_core, ("--per-core", Split::Core)),
            (self.per_die, ("--per-die", Split::Die)),
            (self.per_socket, ("--per-socket", Split::Socket)),
            (self.per_node, ("--per-node", Split::Node)),
            (self.per_thread, ("--per-thread", Split::Thread)),
        ];
        flags.into_iter().find_map(|(is_given, split)| is_given.then_some(split))
    }

    pub(super) fn configure(
        &self,
        experiment: Experiment,
        scope: Option<Scope>,
    ) -> Result<Experiment, Problem> {
        let milliseconds = |count: NonZeroU32| Duration::from_millis(count.get().into());
        let in_a_shell = |script: &Option<OsString>| {
            let words = script.iter().flat_map(|it| ["/bin/sh".into(), "-c".into(), it.clone()]);
            words.collect::<Vec<OsString>>()
        };
        let mut experiment = experiment
            .command(&self.command)
            .before_each(in_a_shell(&self.pre))
            .after_each(in_a_shell(&self.post))
            .children(self.scope.children())
            .optional_metrics(self.metrics.is_empty() && !self.metric_only)
            .require_all(self.strict)
            .delay(Duration::from_millis(self.delay.unwrap_or(0).try_into().unwrap_or(0)))
            .repeat(self.repeat.get())
            .passes(self.passes);
        if let Some(scope) = scope {
            experiment = experiment.scope(scope);
        }
        if let Some(privilege) = self.privilege() {
            experiment = experiment.privilege(privilege);
        }
        if let Some(cgroup) = self.cgroups.for_every_event() {
            experiment = experiment.cgroup(cgroup);
        }
        if let Some((_, split)) = self.split() {
            experiment = experiment.split(split);
        }
        if let Some(control) = &self.control {
            experiment = experiment.controlled_by(control.open()?, self.delay == Some(-1));
        }
        if let Some(length) = self.interval {
            experiment =
                experiment.intervals(milliseconds(length), self.interval_count.map(u32::from));
        }
        if let Some(timeout) = self.timeout {
            experiment = experiment.timeout(milliseconds(timeout));
        }
        Ok(experiment)
    }
}
