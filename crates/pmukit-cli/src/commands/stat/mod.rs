//! `pmukit stat`: counts events while a command runs.

mod cells;
mod destination;
mod dry_run;
mod json;
mod per_rank;
mod plot;
mod progress;
mod separated;
mod text;

use std::ffi::OsString;
use std::io::{self, Write};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use pmukit::experiment::{Experiment, Interval, Progress, Results, ShortfallKind};
use pmukit::metrics::{Catalogue, MetricSet};
use pmukit::{BackendKind, Error, Syntax, Target};
use pmukit_core::{Capabilities, Privilege, ResolvedEvent, Scope, Status};

use self::destination::Destination;
use crate::args::{EventArgs, HostArgs, ScopeArgs};
use crate::files::{Files, Mode, OutputFile, Readers};
use crate::metric_args::MetricFiles;
use crate::output;
use crate::problem::{Exit, Outcome, Problem};
use crate::simulation::Simulation;
use crate::watch::{self, Watch};

const DEFAULT_SOFTWARE_EVENTS: &str = "task-clock,context-switches,cpu-migrations,page-faults";
const DEFAULT_HARDWARE_EVENTS: &str = "cycles,instructions,branches,branch-misses";
const DEFAULT_EMULATED_EVENTS: &str = "instructions,branches";
/// What perf shows beside its default events: name, unit and formula.
const IMPLIED_METRICS: [[&str; 3]; 2] = [
    ["ipc", "insn/cycle", "instructions / cycles"],
    ["branch-miss-rate", "%", "100 * branch-misses / branches"],
];

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    events: EventArgs,
    /// Metrics, or the groups ipc, branch, cache, tlb, flops, topdown, energy and os; may be repeated
    #[arg(short = 'M', long = "metric", value_name = "METRICS")]
    metrics: Vec<String>,
    #[command(flatten)]
    metric_files: MetricFiles,
    #[command(flatten)]
    host: HostArgs,
    #[command(flatten)]
    scope: ScopeArgs,
    /// Count through perf, msr, perfctr, hwpmc or valgrind [default: the system's own]
    #[arg(long, value_name = "NAME")]
    backend: Option<BackendKind>,
    /// With --backend msr: print the register accesses, make none, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// Run the msr back end on a simulated machine of this model, such as skx or zen4:16
    #[arg(long, value_name = "CPU", conflicts_with_all = ["assume_cpu", "table", "dry_run", "pid", "tid"])]
    simulate: Option<Simulation>,
    /// Count only user code, for events that name no privilege
    #[arg(long, conflicts_with = "all_kernel")]
    all_user: bool,
    /// Count only kernel code, for events that name no privilege
    #[arg(long)]
    all_kernel: bool,
    /// Run the command N times, and show the mean and its spread
    #[arg(short, long, value_name = "N", default_value = "1", conflicts_with = "interval")]
    repeat: NonZeroU32,
    /// Run the command once for each set of events that fits, so that no count is an estimate
    #[arg(long, conflicts_with_all = ["interval", "dry_run"])]
    passes: bool,
    /// Show the counts of every MS milliseconds
    #[arg(short = 'I', long = "interval-print", value_name = "MS")]
    interval: Option<NonZeroU32>,
    /// Stop after N intervals
    #[arg(long, value_name = "N", requires = "interval")]
    interval_count: Option<NonZeroU32>,
    /// Draw the intervals of -I in FILE, as SVG
    #[arg(long, value_name = "FILE", requires = "interval")]
    plot: Option<PathBuf>,
    /// Stop after MS milliseconds
    #[arg(long, value_name = "MS")]
    timeout: Option<NonZeroU32>,
    /// Fail unless every event was measured: no estimates, nothing missing
    #[arg(long)]
    strict: bool,
    /// Show each CPU's counts apart
    #[arg(short = 'A', long = "no-aggr")]
    per_cpu: bool,
    /// Write perf's columns, separated by SEP
    #[arg(short = 'x', long = "field-separator", value_name = "SEP", group = "format", value_parser = separated::separator)]
    separator: Option<String>,
    /// Write CSV with a header and a status column
    #[arg(long, group = "format")]
    csv: bool,
    /// Write one JSON object
    #[arg(short, long, group = "format")]
    json: bool,
    /// Write the results to FILE rather than to standard error; `-` is standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Add to FILE rather than replace it
    #[arg(long, requires = "output")]
    append: bool,
    /// Under mpirun or srun: write this rank's JSON into FOLDER, for `pmukit merge`
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["output", "csv", "separator", "plot", "dry_run"])]
    per_rank: Option<PathBuf>,
    #[arg(skip)]
    rank: Option<pmukit::ranks::Rank>,
    /// The command to run, and its arguments
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// One way to write the results.
trait Format {
    /// Writes one interval of `-I`, as it ends.
    fn interval(&mut self, out: &mut dyn Write, interval: &Interval) -> io::Result<()>;
    /// Writes what is left at the end.
    fn finish(&self, out: &mut dyn Write, results: &Results) -> io::Result<()>;
}

pub(crate) fn run(mut args: Args) -> Outcome {
    if let Some(folder) = &args.per_rank {
        let (rank, file) = per_rank::place(folder)?;
        (args.rank, args.output, args.json) = (Some(rank), Some(file), true);
    }
    let simulated = args.simulate.as_ref().map(|it| it.machine()?.detached()).transpose()?;
    let scope = match &simulated {
        Some(machine) => {
            Some(Scope::Cpus(args.scope.cpu.clone().unwrap_or(machine.machine().cpus())))
        }
        None => args.scope.scope()?,
    };
    args.check(scope.as_ref())?;
    let (target, backend) = match (&args.simulate, args.backend) {
        (Some(simulation), None | Some(BackendKind::Msr)) => {
            (simulation.target.clone(), BackendKind::Msr)
        }
        (Some(_), _) => return Err(Problem::bad_input("only the msr back end can be simulated")),
        (None, backend) => (args.host.target()?, backend.map_or_else(BackendKind::detect, Ok)?),
    };
    let capabilities = backend.for_target(&target).capabilities();
    let (mut events, metrics) = args.resolve(&target, capabilities)?;
    let counts_only_cpus =
        capabilities & (Capabilities::CPUS | Capabilities::PROCESS) == Capabilities::CPUS;
    if counts_only_cpus && !matches!(scope, Some(Scope::Cpus(_))) {
        return Err(Problem::bad_input(format_args!(
            "the {backend} back end counts CPUs, not a process"
        ))
        .help("choose them with -C, which also keeps the command there, or -a"));
    }
    if let Some(privilege) = args.privilege() {
        let unspecified = events.iter_mut().filter(|event| event.privilege.is_none());
        unspecified.for_each(|event| event.set_privilege(privilege));
    }
    if args.dry_run {
        return dry_run::run(
            &target,
            &events,
            scope.filter(|_| backend == BackendKind::Msr),
            args.json,
        );
    }
    let mut destinations = args.destinations(&events)?;
    let experiment =
        metrics.as_ref().map_or_else(|| Experiment::new(events), Experiment::of_metrics);
    let mut experiment = args.configure(experiment.target(target).backend(backend), scope);
    if let Some(machine) = simulated {
        experiment = experiment.custom_backend(machine.backend_with_thread());
    }
    let results = measure(&args, experiment, &mut destinations)?;

    // One file that cannot be written must not cost the other.
    let written: Vec<_> = destinations.into_iter().map(|to| to.finish(&results)).collect();
    if args.output.is_some() {
        // Standard error is free, and nobody may be watching the file.
        cells::remarks(&results, true).iter().for_each(output::warn);
    } else if args.csv || args.separator.is_some() {
        // As comments, which is how perf keeps them from its rows. CSV has a column for reasons.
        for remark in cells::remarks(&results, !args.csv) {
            let _ = writeln!(io::stderr(), "# {remark}");
        }
    }
    written.into_iter().collect::<Result<(), _>>()?;
    if args.strict {
        check_strictly(&results)?;
    }
    Ok(Exit::of_command(results.exit_status))
}

fn measure(
    args: &Args,
    experiment: Experiment,
    destinations: &mut [Destination],
) -> Result<Results, Problem> {
    let cancel = Watch::new()?.cancel;
    let mut bar = progress::Bar::default();
    let mut written = Ok(());
    let results = experiment.cancelled_by(&cancel).run_with(|progress| match progress {
        Progress::Interval(interval) if written.is_ok() => {
            written = destinations.iter_mut().try_for_each(|to| to.interval(&interval));
            if written.is_err() {
                cancel.cancel();
            }
        }
        Progress::Executed { done, total } => bar.show(done, total),
        _ => {}
    });
    written?;
    results.map_err(|error| match error {
        Error::Spawn(error) => watch::cannot_run(&args.command[0], &error),
        Error::Cancelled { exit_status: status @ 1.. } => Problem::new(Exit::Status(status), error),
        other => other.into(),
    })
}

fn check_strictly(results: &Results) -> Result<(), Problem> {
    let statuses = (results.events.iter().map(|event| (&event.name, event.total.status)))
        .chain(results.metrics.iter().map(|metric| (&metric.name, metric.total.status)));
    let doubtful = statuses.filter(|(_, status)| *status != Status::Measured);
    // The other shortfalls are the user's own doing, or show in the exit status.
    let unseen = results.shortfalls.iter().filter(|it| {
        matches!(it.kind, ShortfallKind::Starved | ShortfallKind::Escaped | ShortfallKind::Uneven)
    });
    let each: Vec<_> = (doubtful.map(|(name, status)| format!("{name} is {status}")))
        .chain(unseen.map(|shortfall| shortfall.message.clone()))
        .collect();
    if each.is_empty() {
        Ok(())
    } else {
        Err(Problem::unable(format_args!("--strict: {}", each.join(", "))))
    }
}

impl Args {
    fn check(&self, scope: Option<&Scope>) -> Result<(), Problem> {
        if self.command.is_empty() && scope.is_none() && !self.dry_run {
            return Err(Problem::bad_input("nothing to count")
                .help("give a command, as in `pmukit stat -- ls`, or one of -p, -t, -a and -C"));
        }
        if self.command.is_empty() && self.repeat.get() > 1 {
            return Err(Problem::bad_input("-r needs a command to repeat"));
        }
        if self.command.is_empty() && self.passes {
            return Err(Problem::bad_input("--passes needs a command to run for each pass"));
        }
        if self.per_cpu && !matches!(scope, Some(Scope::Cpus(_))) {
            return Err(Problem::bad_input("-A shows CPUs apart, so it needs -a or -C"));
        }
        Ok(())
    }

    fn privilege(&self) -> Option<Privilege> {
        self.all_user.then_some(Privilege::USER).or(self.all_kernel.then_some(Privilege::KERNEL))
    }

    /// Every event to count, and the metrics that some are for.
    fn resolve(
        &self,
        target: &Target,
        capabilities: Capabilities,
    ) -> Result<(Vec<ResolvedEvent>, Option<MetricSet>), Problem> {
        let set = if !self.metrics.is_empty() {
            let events = self.events.resolve(target)?;
            self.metric_files
                .catalogue(target, &self.metrics)?
                .select_beside(&self.metrics, events)?
        } else if !self.metric_files.paths.is_empty() {
            return Err(
                Problem::bad_input("--metrics only loads a file").help("choose from it with -M")
            );
        } else if self.events.events.is_empty() && capabilities.contains(Capabilities::EMULATION) {
            let events = target.resolve(DEFAULT_EMULATED_EVENTS, Syntax::Perf);
            return Ok((events.map_err(Problem::bad_input)?, None));
        } else if self.events.events.is_empty() {
            let software = capabilities
                .contains(Capabilities::SOFTWARE_EVENTS)
                .then_some(DEFAULT_SOFTWARE_EVENTS);
            let defaults: Vec<_> = software.into_iter().chain([DEFAULT_HARDWARE_EVENTS]).collect();
            let events =
                target.resolve(&defaults.join(","), Syntax::Perf).map_err(Problem::bad_input)?;
            let mut catalogue = Catalogue::empty(target);
            for [name, unit, formula] in IMPLIED_METRICS {
                catalogue.define(name, unit, formula)?;
            }
            catalogue.select_beside(&IMPLIED_METRICS.map(|[name, ..]| name), events)?
        } else {
            return Ok((self.events.resolve(target)?, None));
        };
        let events = set.events();
        if events.is_empty() {
            let mut reasons: Vec<_> =
                set.metrics().iter().filter_map(|it| it.unavailable.clone()).collect();
            reasons.dedup();
            let problem = Problem::unable(format_args!("cannot give {}", self.metrics.join(", ")));
            return Err(reasons.into_iter().take(5).fold(problem, Problem::help));
        }
        Ok((events, Some(set)))
    }

    fn configure(&self, experiment: Experiment, scope: Option<Scope>) -> Experiment {
        let milliseconds = |count: NonZeroU32| Duration::from_millis(count.get().into());
        let mut experiment = experiment
            .command(&self.command)
            .children(self.scope.children())
            .optional_metrics(self.metrics.is_empty())
            .require_all(self.strict)
            .per_cpu(self.per_cpu)
            .repeat(self.repeat.get())
            .passes(self.passes);
        if let Some(scope) = scope {
            experiment = experiment.scope(scope);
        }
        if let Some(privilege) = self.privilege() {
            experiment = experiment.privilege(privilege);
        }
        if let Some(length) = self.interval {
            experiment =
                experiment.intervals(milliseconds(length), self.interval_count.map(u32::from));
        }
        if let Some(timeout) = self.timeout {
            experiment = experiment.timeout(milliseconds(timeout));
        }
        experiment
    }

    fn destinations(&self, events: &[ResolvedEvent]) -> Result<Vec<Destination>, Problem> {
        let mut files = Files::default()
            .reading(self.metric_files.paths.iter().chain(&self.host.table))
            .running(&self.command);
        let private = if self.command.is_empty() { Readers::Anyone } else { Readers::Owner };
        let readers = if self.csv || self.separator.is_some() { Readers::Anyone } else { private };
        let mode = if self.append { Mode::Append } else { Mode::Replace };
        let file = self.output.as_ref().map(|path| files.open(path, mode, readers)).transpose()?;
        let format: Box<dyn Format> = match &self.separator {
            Some(separator) => Box::new(separated::PerfColumns {
                separator: separator.clone(),
                per_cpu: self.per_cpu,
                metrics_are_implied: self.metrics.is_empty(),
                privilege_named: ResolvedEvent::entries(events)
                    .map(|terms| terms[0].privilege.is_some())
                    .collect(),
            }),
            None if self.csv => Box::new(separated::Csv {
                simulated: self.simulate.is_some(),
                has_header: file.as_ref().is_some_and(OutputFile::continues_a_file),
            }),
            None if self.json => Box::new(json::Json::new(self.rank.clone())),
            None => Box::new(text::Text {
                has_colour: file.is_none()
                    && anstream::stderr().current_choice() != anstream::ColorChoice::Never,
            }),
        };
        let is_marked = self.simulate.is_some() && !self.csv && !self.json;
        let mut destinations = vec![Destination::new(format, file).marked_as_simulated(is_marked)];
        if let Some(path) = &self.plot {
            let file = files.open(path, Mode::Replace, private)?;
            destinations.push(Destination::new(Box::new(plot::Plot::default()), Some(file)));
        }
        Ok(destinations)
    }
}
