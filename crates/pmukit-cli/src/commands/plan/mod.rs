//! `pmukit plan`: counters, passes and register writes, or why the events clash.

mod group;
mod json;
mod text;

use std::num::NonZeroU64;

use pmukit::Target;
use pmukit::plan::{HyperThread, Pass, Plan, PlanError, PlanOptions};
use pmukit_core::{
    Counter, CounterSet, Family, GroupNumber, Program, ResolvedEvent, Source, SourceKind,
};

use crate::args::{BareEventArgs, TargetArgs};
use crate::output;
use crate::problem::{Exit, Outcome, Problem};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    events: BareEventArgs,
    #[command(flatten)]
    target: TargetArgs,
    /// Exit with status 3 unless the events fit together
    #[arg(long)]
    single_pass: bool,
    /// Counters that someone else holds, from 0, such as 0,3 or 0-1,fixed1
    #[arg(long, value_name = "COUNTERS", value_delimiter = ',', value_parser = parse_counters)]
    reserve: Vec<CounterSet>,
    /// Use this group of a POWER CPU, as `list groups` numbers them [default events: all of it]
    #[arg(long, value_name = "NUMBER")]
    group: Option<u16>,
    /// List the events that would still fit
    #[arg(long, conflicts_with = "to")]
    also: bool,
    /// Whether simultaneous multithreading (Hyper-Threading) is on
    #[arg(long, value_name = "STATE", ignore_case = true)]
    smt: Option<Smt>,
    /// Keep to one hyper-thread's half of a Pentium 4
    #[arg(long, value_name = "0|1", value_parser = clap::value_parser!(u8).range(0..=1))]
    hyper_thread: Option<u8>,
    /// Interrupt after this many events, for events that name no period of their own
    #[arg(short = 'c', long, value_name = "EVENTS")]
    period: Option<NonZeroU64>,
    /// Show the register writes that start each pass
    #[arg(short, long, visible_alias = "verbose", visible_short_alias = 'v')]
    writes: bool,
    /// Print the plan for another tool
    #[arg(long, value_name = "TOOL", ignore_case = true)]
    to: Option<Tool>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Smt {
    On,
    Off,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Tool {
    /// A shell script for msr-tools
    Wrmsr,
    /// An allowlist with write masks
    MsrSafe,
}

/// `3`, `0-2`, `fixed1` or `fixed 0-2`.
fn parse_counters(typed: &str) -> Result<CounterSet, String> {
    let lower = typed.trim().to_ascii_lowercase();
    let (range, counter): (_, fn(u8) -> Option<Counter>) = match lower.strip_prefix("fixed") {
        Some(range) => (range, Counter::fixed),
        None => (&*lower, Counter::general),
    };
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let bounds = first.trim().parse::<u8>().ok().zip(last.trim().parse().ok());
    let counters = bounds
        .filter(|(first, last)| first <= last)
        .and_then(|(a, b)| (a..=b).map(counter).collect());
    counters.ok_or_else(|| "expected a counter from 0 to 31, such as 3, 0-2 or fixed1".to_owned())
}

/// Everything that either form of output shows.
struct Report<'a> {
    target: &'a Target,
    events: &'a [ResolvedEvent],
    plan: &'a Plan,
    passes: Vec<PassReport<'a>>,
    reserved: CounterSet,
    warnings: Vec<String>,
}

struct PassReport<'a> {
    pass: &'a Pass,
    program: Program,
    /// With `--also`.
    still_fitting: Option<Vec<&'a str>>,
}

pub(crate) fn run(args: Args) -> Outcome {
    let target = args.target.target()?;
    let options = options(&args, &target)?;
    let mut events = match options.group {
        Some(number) => group::events(&target, number, &args.events)?,
        None => args.events.required()?.resolve(&target)?,
    };
    for event in &mut events {
        if let Some(failure) = event.unavailable.take() {
            return Err(failure.into());
        }
        event.period = event.period.or(args.period);
    }

    let plan = match target.plan(&events, &options) {
        Err(PlanError::Clash(conflict)) if args.json => {
            output::print_json(&json::Plan::refused(&target, &conflict))?;
            return Ok(Exit::DoesNotFit);
        }
        outcome => outcome?,
    };
    let mut report = Report::new(&target, &events, &plan, &options, args.also)?;
    let exported = args.to.map(|tool| export(&mut report, tool)).transpose()?;
    if args.json {
        output::print_json(&json::Plan::new(&report, exported))?;
        return Ok(Exit::Success);
    }
    output::print(|out| match &exported {
        Some(exported) => out.write_all(exported.as_bytes()),
        None => text::write(out, &report, args.writes),
    })?;
    report.warnings.iter().for_each(output::warn);
    Ok(Exit::Success)
}

fn options(args: &Args, target: &Target) -> Result<PlanOptions, Problem> {
    let mut options = PlanOptions::default();
    options.reserved = args.reserve.iter().fold(CounterSet::EMPTY, |all, &more| all | more);
    options.smt = args.smt.map(|smt| smt == Smt::On);
    options.hyper_thread =
        args.hyper_thread.map(|n| if n == 0 { HyperThread::First } else { HyperThread::Second });
    options.single_pass = args.single_pass;
    options.group = args.group.map(GroupNumber);

    let (name, pmus) = (target.name(), || target.cores().iter().map(|core| &core.pmu));
    if options.hyper_thread.is_some() && pmus().any(|pmu| pmu.family != Family::NetBurst) {
        return Err(Problem::bad_input(format_args!(
            "--hyper-thread is for the Pentium 4, and this is {name}"
        ))
        .help("on other CPUs each thread has counters of its own; see --smt"));
    }
    if options.hyper_thread.is_some() && options.smt == Some(false) {
        return Err(Problem::bad_input("--hyper-thread cannot be used with --smt off"));
    }
    let existing = pmus().fold(CounterSet::EMPTY, |all, pmu| {
        all | pmu
            .counters_without_smt
            .filter(|_| options.smt == Some(false))
            .unwrap_or(pmu.counters)
    });
    // A CPU may have counters that its file never names.
    match (options.reserved - existing).iter().find(|_| !is_file_alone(target)) {
        Some(missing) => {
            Err(Problem::bad_input(format_args!("{name} has no {missing} to reserve"))
                .help(format_args!("its counters are {existing}")))
        }
        None => Ok(options),
    }
}

fn is_file_alone(target: &Target) -> bool {
    target.file().is_some() && target.cpu().is_none() && target.identity().is_none()
}

/// What a plan for a file alone may overlook.
fn unchecked_limits(target: &Target) -> Option<String> {
    let file = target.file().filter(|_| is_file_alone(target))?;
    let unlimited = target.cores().iter().any(|core| core.pmu.counters == CounterSet::ANY_GENERAL);
    let overlooked = if !file.groups().is_empty() {
        "the file's POWER groups were not applied"
    } else if unlimited && !file.lists_every_counter() {
        "the file lists no counters, so 32 were assumed"
    } else {
        return None;
    };
    Some(format!("{overlooked}; add --cpu for a plan that fits a real CPU"))
}

/// The text for `tool`. The report is warned of each event that it leaves out.
fn export(report: &mut Report<'_>, tool: Tool) -> Result<String, Problem> {
    let plan = report.plan;
    let core = plan.passes().first().map_or(0, Pass::core);
    let (text, left_out): (_, Vec<_>) = match tool {
        Tool::MsrSafe => {
            let has_register = |it: &Source| it.request.is_some() || it.free_running.is_some();
            let lacking = report.events.iter().filter(|it| !it.sources.iter().any(has_register));
            (plan.allowlist()?.to_string(), lacking.map(ResolvedEvent::reading_name).collect())
        }
        Tool::Wrmsr if plan.passes().iter().any(|pass| pass.core() != core) => {
            return Err(Problem::bad_input(
                "a script programs one type of core, and these events count on several",
            )
            .help("choose one for each event, as in cpu_core/cycles/ or cpu_atom/cycles/"));
        }
        Tool::Wrmsr => {
            let script = plan.wrmsr_script(core)?;
            if script.is_empty() {
                return Err(Problem::bad_input("a script can read none of these events"));
            }
            (script.to_string(), script.left_out().collect())
        }
    };
    for name in left_out {
        let start = format!("`{name}` is left out");
        if !report.warnings.iter().any(|known| known.starts_with(&start)) {
            report.warnings.push(format!("{start}: pmukit knows no register that counts it"));
        }
    }
    Ok(text)
}

impl<'a> Report<'a> {
    fn new(
        target: &'a Target,
        events: &'a [ResolvedEvent],
        plan: &'a Plan,
        options: &PlanOptions,
        also: bool,
    ) -> Result<Self, PlanError> {
        let passes = plan.passes().iter().map(|pass| {
            Ok(PassReport {
                pass,
                program: pass.program()?,
                still_fitting: also.then(|| pass.still_fitting()),
            })
        });
        let passes = passes.collect::<Result<_, PlanError>>()?;
        let mut warnings = Vec::from_iter(unchecked_limits(target));
        let of_events = events.iter().flat_map(|event| {
            event.warnings.iter().map(|text| format!("`{}`: {text}", event.name))
        });
        for warning in plan.passes().iter().flat_map(Pass::warnings).chain(of_events) {
            if !warnings.iter().any(|known| known.starts_with(&warning)) {
                warnings.push(warning);
            }
        }
        let unplanned = events.iter().filter(|event| {
            let mut sources = event.sources.iter();
            sources.any(|source| {
                matches!(source.kind, SourceKind::Core(_)) && source.request.is_none()
            })
        });
        warnings.extend(unplanned.map(|event| {
            format!(
                "`{}` is left out: only the kernel knows its code, and it may take a counter too",
                event.name
            )
        }));
        Ok(Self { target, events, plan, passes, reserved: options.reserved, warnings })
    }

    /// The events that no core PMU counts, by position.
    fn without_counter(&self) -> Vec<usize> {
        let on_a_core = |event: &ResolvedEvent| {
            event.sources.iter().any(|source| matches!(source.kind, SourceKind::Core(_)))
        };
        (0..self.events.len()).filter(|&index| !on_a_core(&self.events[index])).collect()
    }
}

impl From<PlanError> for Problem {
    fn from(error: PlanError) -> Self {
        match error {
            PlanError::Clash(conflict) => {
                Self::new(Exit::DoesNotFit, conflict.explanation()).help(conflict.remedy())
            }
            other => Self::bad_input(other),
        }
    }
}
