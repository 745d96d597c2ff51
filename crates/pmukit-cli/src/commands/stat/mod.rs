//! `pmukit stat`: counts events while a command runs.

mod args;
mod cells;
mod cgroups;
mod choice;
mod destination;
mod dry_run;
mod json;
mod metric_table;
mod per_rank;
mod plot;
mod progress;
mod separated;
mod text;
mod tree;

use std::io::{self, Write};

use pmukit::experiment::{Experiment, Interval, Progress, Results, ShortfallKind};
use pmukit::{BackendKind, Error};
use pmukit_core::{Capabilities, ResolvedEvent, Scope, Status};

pub(crate) use self::args::Args;
use self::destination::Destination;
use crate::files::{Files, Mode, OutputFile, Readers};
use crate::output;
use crate::problem::{Exit, Outcome, Problem};
use crate::watch::{self, Watch};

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
        (None, backend) => (
            args.host.target().map_err(|it| args.with_table_hint(it))?,
            backend.map_or_else(BackendKind::detect, Ok)?,
        ),
    };
    let capabilities = backend.for_target(&target).capabilities();
    let (mut events, metrics) = choice::resolve(&args, &target, capabilities)?;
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
    let mut experiment = args.configure(experiment.target(target).backend(backend), scope)?;
    if let Some(machine) = simulated {
        experiment = experiment.custom_backend(machine.backend_with_thread());
    }
    let results = measure(&args, experiment, &mut destinations)?;

    if args.verbose > 0 {
        let _ = text::details(&mut io::stderr(), &results);
    }
    // One file that cannot be written must not cost the other.
    let written: Vec<_> = destinations.into_iter().map(|to| to.finish(&results)).collect();
    if !args.quiet {
        args.remark_on(&results);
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
        Progress::Executed { done, total } if !args.quiet => bar.show(done, total),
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
    /// Says on standard error what the results' own format or place would hide.
    fn remark_on(&self, results: &Results) {
        let mut remarks = cells::remarks(results, self.output.is_some() || !self.csv);
        if self.metric_only && self.separator.is_some() {
            let estimates =
                results.metrics.iter().filter(|it| it.total.status == Status::Estimated);
            remarks.extend(estimates.map(|metric| format!("{} is estimated", metric.name)));
        }
        if self.null && (self.csv || self.separator.is_some()) {
            remarks.push("-n has no rows: for the time, give `-e duration_time` instead".into());
        }
        if self.output.is_some() || self.log_fd.is_some_and(|number| ![0, 2].contains(&number)) {
            // Standard error is free, and nobody may be watching the file.
            remarks.iter().for_each(output::warn);
        } else if self.csv || self.separator.is_some() {
            // As comments, which is how perf keeps them from its rows. CSV has a column for reasons.
            for remark in remarks {
                let _ = writeln!(io::stderr(), "# {remark}");
            }
        }
    }

    fn destinations(&self, events: &[ResolvedEvent]) -> Result<Vec<Destination>, Problem> {
        let mut files = Files::default()
            .reading(self.metric_files.paths.iter().chain(&self.host.table))
            .running(&self.command);
        let private = if self.command.is_empty() { Readers::Anyone } else { Readers::Owner };
        let readers = if self.csv || self.separator.is_some() { Readers::Anyone } else { private };
        let mode = if self.append { Mode::Append } else { Mode::Replace };
        let file = match (&self.output, self.log_fd) {
            (Some(path), _) => Some(files.open(path, mode, readers)?),
            // To perf, 0 means that none was given.
            (None, None | Some(0)) => None,
            (None, Some(number)) => Some(Files::descriptor(number, mode)?),
        };
        let split = self.split().map(|(_, split)| split);
        let format: Box<dyn Format> = match &self.separator {
            Some(separator) if self.metric_only => Box::new(metric_table::MetricTable {
                separator: separator.clone(),
                split,
                has_header: false,
            }),
            Some(separator) => Box::new(separated::PerfColumns {
                separator: separator.clone(),
                split,
                has_cgroups: self.cgroups.are_named(),
                metrics_are_implied: self.metrics.is_empty(),
                privilege_named: ResolvedEvent::entries(events)
                    .map(|terms| terms[0].privilege.is_some())
                    .collect(),
            }),
            None if self.csv => Box::new(separated::Csv {
                simulated: self.simulate.is_some(),
                has_cgroups: self.cgroups.are_named(),
                has_events: !self.metric_only,
                has_header: file.as_ref().is_some_and(OutputFile::continues_a_file),
            }),
            None if self.json => Box::new(json::Json::new(self.rank.clone())),
            None => Box::new(text::Text {
                next_steps: tree::NextSteps::after(self),
                has_events: !self.metric_only,
                has_commas: !self.no_big_num,
                has_colour: file.is_none()
                    && anstream::stderr().current_choice() != anstream::ColorChoice::Never,
            }),
        };
        let is_marked = self.simulate.is_some() && !self.csv && !self.json;
        let mut destinations = Vec::new();
        if file.is_some() || !self.quiet {
            destinations.push(Destination::new(format, file).marked_as_simulated(is_marked));
        }
        if let Some(path) = &self.plot {
            let file = files.open(path, Mode::Replace, private)?;
            destinations.push(Destination::new(Box::new(plot::Plot::default()), Some(file)));
        }
        Ok(destinations)
    }
}
