//! `pmukit stat`: counts events while a command runs.

mod destination;
mod dry_run;
mod json;
mod measuring;
mod metrics;
mod passes;
mod plot;
mod progress;
mod results;
mod separated;
mod text;

use std::ffi::OsString;
use std::io::{self, Write};
use std::num::NonZeroU32;
use std::path::PathBuf;

use pmukit::resolve::Syntax;
use pmukit::{BackendKind, Target};
use pmukit_core::{Privilege, ResolvedEvent, Scope, Status};

use self::destination::Destination;
use self::measuring::Job;
use self::metrics::Metrics;
use self::results::{Interval, Results};
use crate::args::{EventArgs, HostArgs, ScopeArgs};
use crate::files::{Earlier, Files, Mode, OutputFile, Readers};
use crate::metric_args::MetricFiles;
use crate::output;
use crate::problem::{Exit, Outcome, Problem};

const DEFAULT_SOFTWARE_EVENTS: &str = "task-clock,context-switches,cpu-migrations,page-faults";
const DEFAULT_HARDWARE_EVENTS: &str = "cycles,instructions,branches,branch-misses";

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
    /// Count through perf, msr, perfctr or hwpmc [default: the system's own]
    #[arg(long, value_name = "NAME")]
    backend: Option<BackendKind>,
    /// With --backend msr: print the register accesses, make none, and run nothing
    #[arg(long)]
    dry_run: bool,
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
    /// The command to run, and its arguments
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// One way to write the results.
trait Format {
    /// Writes one interval of `-I`, as it ends.
    fn interval(&mut self, out: &mut dyn Write, interval: &Interval) -> io::Result<()>;
    /// Writes what is left at the end.
    fn finish(&mut self, out: &mut dyn Write, results: &Results) -> io::Result<()>;
}

pub(crate) fn run(args: Args) -> Outcome {
    let scope = args.scope.scope()?;
    args.check(scope.as_ref())?;
    let target = args.host.target()?;
    let backend = args.backend.map_or_else(BackendKind::detect, Ok)?;
    let (events, metrics) = args.resolve(&target, backend)?;
    if backend == BackendKind::Msr && !matches!(scope, Some(Scope::Cpus(_))) {
        return Err(Problem::bad_input("the msr back end counts CPUs, not a process")
            .help("choose them with -C, which also keeps the command there, or -a"));
    }
    if args.dry_run {
        return dry_run::run(
            &target,
            &events,
            scope.filter(|_| backend == BackendKind::Msr),
            args.json,
        );
    }
    let mut files = Files::default()
        .reading(args.metric_files.paths.iter().chain(&args.host.table))
        .running(&args.command);
    let private = if args.command.is_empty() { Readers::Anyone } else { Readers::Owner };
    let readers = if args.csv || args.separator.is_some() { Readers::Anyone } else { private };
    let mode = if args.append { Mode::Append } else { Mode::Replace };
    let file = args.output.as_ref().map(|path| files.open(path, mode, readers)).transpose()?;
    let has_header = file.as_ref().is_some_and(OutputFile::continues_a_file);
    let mut outputs = vec![(args.format(&events, has_header), Destination::new(file))];
    if let Some(path) = &args.plot {
        let file = files.open(path, Mode::Replace, private)?;
        outputs.push((Box::new(plot::Plot::default()), Destination::new(Some(file))));
    }

    let job = Job { args: &args, target, backend, scope, events, metrics: metrics.into() };
    let results = job.measure(&mut |interval| {
        outputs.iter_mut().try_for_each(|(format, to)| to.add(|out| format.interval(out, interval)))
    })?;
    let earlier = if results.exit == Exit::Success { Earlier::Discard } else { Earlier::Preserve };
    for (mut format, destination) in outputs {
        destination.finish(earlier, |out| format.finish(out, &results))?;
    }
    // Standard error is free when the results are in a file, which nobody may be watching.
    if args.output.is_some() {
        results.remarks().iter().for_each(output::warn);
    }

    if args.strict {
        let (events, metrics) = (results.events(), results.metrics());
        let statuses = (events.map(|event| (event.name, event.total.status())))
            .chain(metrics.iter().map(|result| (&*result.metric.name, result.total.status())));
        let doubtful = statuses.filter(|(_, status)| *status != Status::Measured);
        let each: Vec<_> = doubtful.map(|(name, status)| format!("{name} is {status}")).collect();
        if !each.is_empty() {
            return Err(Problem::unable(format_args!("--strict: {}", each.join(", "))));
        }
    }
    Ok(results.exit)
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

    fn resolve(
        &self,
        target: &Target,
        backend: BackendKind,
    ) -> Result<(Vec<ResolvedEvent>, Metrics), Problem> {
        let mut events = if self.events.events.is_empty() && self.metrics.is_empty() {
            let software = (backend == BackendKind::Perf).then_some(DEFAULT_SOFTWARE_EVENTS);
            let defaults: Vec<_> = software.into_iter().chain([DEFAULT_HARDWARE_EVENTS]).collect();
            target.resolve(&defaults.join(","), Syntax::Perf).map_err(Problem::bad_input)?
        } else {
            self.events.resolve(target)?
        };
        let metrics = Metrics::choose(self, target, &mut events)?;
        if self.all_user || self.all_kernel {
            let privilege = if self.all_user { Privilege::USER } else { Privilege::KERNEL };
            let unspecified = events.iter_mut().filter(|event| event.privilege.is_none());
            unspecified.for_each(|event| event.set_privilege(privilege));
        }
        Ok((events, metrics))
    }

    fn format(&self, events: &[ResolvedEvent], has_header: bool) -> Box<dyn Format> {
        let per_cpu = self.per_cpu;
        match &self.separator {
            Some(separator) => Box::new(separated::PerfColumns {
                separator: separator.clone(),
                per_cpu,
                privilege_named: ResolvedEvent::entries(events)
                    .map(|terms| terms[0].privilege.is_some())
                    .collect(),
            }),
            None if self.csv => Box::new(separated::Csv::new(per_cpu, has_header)),
            None if self.json => Box::new(json::Json::new(per_cpu)),
            None => Box::new(text::Text::new(per_cpu)),
        }
    }
}
