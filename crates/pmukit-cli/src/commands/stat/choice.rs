//! Which events and metrics the flags ask for.

use pmukit::metrics::{Catalogue, MetricSet};
use pmukit::{Syntax, Target};
use pmukit_core::{Capabilities, ResolvedEvent};

use super::Args;
use crate::problem::Problem;

const DEFAULT_SOFTWARE_EVENTS: &str = "task-clock,context-switches,cpu-migrations,page-faults";
const DEFAULT_HARDWARE_EVENTS: &str = "cycles,instructions,branches,branch-misses";
const DEFAULT_EMULATED_EVENTS: &str = "instructions,branches";
/// What each `-d` adds.
const DETAILS: [&str; 3] = [
    "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
    "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "L1-dcache-prefetches,L1-dcache-prefetch-misses",
];
/// The ratios that perf shows unasked: name, unit, numerator and denominator.
const IMPLIED_METRICS: [[&str; 4]; 8] = [
    ["ipc", "insn/cycle", "instructions", "cycles"],
    ["branch-miss-rate", "%", "branch-misses", "branches"],
    ["cache-miss-rate", "%", "cache-misses", "cache-references"],
    ["l1d-load-miss-rate", "%", "L1-dcache-load-misses", "L1-dcache-loads"],
    ["llc-load-miss-rate", "%", "LLC-load-misses", "LLC-loads"],
    ["l1i-load-miss-rate", "%", "L1-icache-load-misses", "L1-icache-loads"],
    ["dtlb-load-miss-rate", "%", "dTLB-load-misses", "dTLB-loads"],
    ["itlb-load-miss-rate", "%", "iTLB-load-misses", "iTLB-loads"],
];

/// Every event to count, and the metrics that some are for.
pub(super) fn resolve(
    args: &Args,
    target: &Target,
    capabilities: Capabilities,
) -> Result<(Vec<ResolvedEvent>, Option<MetricSet>), Problem> {
    if args.metrics.is_empty() && !args.metric_files.paths.is_empty() {
        return Err(Problem::bad_input("--metrics only loads a file")
            .help("choose from it with -M, which is also what perf's --metrics means"));
    }
    let mut events = args.events.resolve(target)?;
    if args.null {
        return Ok((Vec::new(), None));
    }
    let by_default = events.is_empty() && args.metrics.is_empty();
    let shows_ratios = by_default || args.detailed > 0 || args.metric_only;
    if args.cgroups.are_named() && args.cgroups.for_every_event().is_none() {
        if shows_ratios || !args.metrics.is_empty() {
            return Err(Problem::bad_input(
                "metrics, -d and the default events need one cgroup for all",
            )
            .help("give -G a single name, after every -e"));
        }
        let count = |lists: usize| {
            let events = target.resolve_all(&args.events.events[..lists], args.events.syntax);
            ResolvedEvent::entries(&events.unwrap_or_default()).count()
        };
        args.cgroups.assign(&mut events, count)?;
    }
    let defaults = defaults(capabilities).into_iter().filter(|_| by_default);
    for list in defaults.chain(DETAILS.into_iter().take(args.detailed.into())) {
        events.extend(target.resolve(list, Syntax::Perf).map_err(Problem::bad_input)?);
    }

    let set = if !args.metrics.is_empty() {
        let catalogue = args.metric_files.catalogue(target, &args.metrics)?;
        catalogue.for_backend(capabilities).select_beside(&args.metrics, events)?
    } else if shows_ratios {
        with_implied_metrics(target, events)?
    } else {
        return Ok((events, None));
    };
    if args.metric_only && set.metrics().is_empty() {
        return Err(Problem::bad_input("--metric-only has no metric to show")
            .help("name some with -M; `pmukit list metrics` shows them"));
    }
    let events = set.events();
    if events.is_empty() {
        let mut reasons: Vec<_> =
            set.metrics().iter().filter_map(|it| it.unavailable.clone()).collect();
        reasons.dedup();
        let problem = Problem::unable(format_args!("cannot give {}", args.metrics.join(", ")));
        return Err(reasons.into_iter().take(5).fold(problem, Problem::help));
    }
    Ok((events, Some(set)))
}

fn defaults(capabilities: Capabilities) -> Vec<&'static str> {
    if capabilities.contains(Capabilities::EMULATION) {
        return vec![DEFAULT_EMULATED_EVENTS];
    }
    let software =
        capabilities.contains(Capabilities::SOFTWARE_EVENTS).then_some(DEFAULT_SOFTWARE_EVENTS);
    software.into_iter().chain([DEFAULT_HARDWARE_EVENTS]).collect()
}

/// Each ratio whose two events are both there, with the same modifiers.
fn with_implied_metrics(target: &Target, events: Vec<ResolvedEvent>) -> Result<MetricSet, Problem> {
    let (mut catalogue, mut names) = (Catalogue::empty(target), Vec::new());
    let has = |name: String| events.iter().any(|event| event.name == name);
    for [name, unit, above, below] in IMPLIED_METRICS {
        let pair = ["", ":u", ":k"]
            .into_iter()
            .find(|levels| has(format!("{above}{levels}")) && has(format!("{below}{levels}")));
        if let Some(levels) = pair {
            let factor = if unit == "%" { "100 * " } else { "" };
            catalogue.define(name, unit, &format!("{factor}{above}{levels} / {below}{levels}"))?;
            names.push(name);
        }
    }
    Ok(catalogue.select_beside(&names, events)?)
}
