//! Rounds of the shorter and the longer program, and the difference of their medians.

use std::time::{Duration, Instant};

use pmukit_core::{Cause, Children, CpuSet, Failure, Privilege, ResolvedEvent, Scope, Status};

use super::child::Child;
use super::{Snippet, SnippetCount, program};
use crate::{Counters, Error, Readings, Target};

const ROUNDS: usize = 15;
/// A slow snippet gets only this many, once an event has taken `PATIENCE`.
const FEWEST_ROUNDS: usize = 3;
const PATIENCE: Duration = Duration::from_millis(500);

pub(super) fn measure(
    snippet: &Snippet,
    target: &Target,
    events: &[ResolvedEvent],
) -> Result<Vec<SnippetCount>, Failure> {
    let system =
        |error| Failure::new(Cause::System, format!("cannot prepare for the snippet: {error}"));
    let folder = tempfile::tempdir().map_err(system)?;
    let program = program::build(snippet, folder.path())?;
    let cpus: CpuSet = snippet
        .cpu
        .or(pmukit_perf::allowed_cpus().map_err(system)?.iter().next())
        .into_iter()
        .collect();
    let work = || {
        let child = Child::start(&program, snippet.timeout)?;
        drop(folder);
        // This faults its pages in, and finds any fault in it before the counters' own.
        child.take_turn().and_then(|()| child.take_turn())?;
        let is_together = |one: &ResolvedEvent, next: &ResolvedEvent| {
            next.term.as_ref().is_some_and(|term| term.position > 0)
                || one.group.is_some() && one.group == next.group
        };
        let mut counts = Vec::new();
        for events in events.chunk_by(is_together) {
            counts.extend(count(snippet, target, &child, events)?);
        }
        Ok::<_, Failure>(counts)
    };
    let elsewhere =
        || Failure::new(Cause::CpuOffline, format!("this process may not run on CPU {cpus}"));
    let counts = pmukit_perf::run_on(&cpus, work).ok_or_else(elsewhere)??;
    match counts.iter().find_map(|count| count.reason.clone()) {
        Some(reason) if counts.iter().all(|count| count.status == Status::Unsupported) => {
            Err(reason)
        }
        _ => Ok(counts),
    }
}

fn failure(error: Error) -> Failure {
    match error {
        Error::Machine(failure) => failure,
        other => Failure::new(Cause::Invalid, other.to_string()),
    }
}

fn count(
    snippet: &Snippet,
    target: &Target,
    child: &Child,
    events: &[ResolvedEvent],
) -> Result<Vec<SnippetCount>, Failure> {
    let scope = Scope::Processes(vec![child.id()], Children::Excluded);
    let builder =
        Counters::builder().target(target.clone()).scope(scope).privilege(Privilege::USER);
    let mut counters = match builder.open(events.to_vec()).map_err(failure) {
        Ok(counters) => counters,
        Err(refusal) => {
            let refused = |terms: &[ResolvedEvent]| SnippetCount {
                name: terms[0].term.as_ref().map_or(&terms[0].name, |term| &term.sum).clone(),
                status: Status::Unsupported,
                value: None,
                unit: None,
                privilege: None,
                reason: Some(refusal.clone()),
            };
            return Ok(ResolvedEvent::entries(events).map(refused).collect());
        }
    };
    let (began, mut turns) = (Instant::now(), [Vec::new(), Vec::new()]);
    while turns[1].len() < if began.elapsed() < PATIENCE { ROUNDS } else { FEWEST_ROUNDS } {
        for turns in &mut turns {
            let (outcome, readings) = counters.measure(|| child.take_turn()).map_err(failure)?;
            turns.push(outcome.map(|()| readings)?);
        }
    }
    let extra_copies = f64::from(snippet.unroll.get()) * f64::from(snippet.loops.get());
    let count = |index| {
        let worst =
            turns.iter().flatten().filter_map(|it| it.get(index)).max_by_key(|it| it.status())?;
        let difference = median(&turns[1], index)
            .zip(median(&turns[0], index))
            .map(|(long, short)| long - short);
        Some(SnippetCount {
            name: worst.name().into(),
            status: worst.status(),
            value: difference.map(|difference| difference / extra_copies),
            unit: worst.unit().cloned(),
            privilege: worst.privilege(),
            reason: worst.reason().cloned(),
        })
    };
    Ok((0..).map_while(count).collect())
}

/// An interrupt spoils only the turn that it falls in.
fn median(turns: &[Readings], index: usize) -> Option<f64> {
    let mut values: Vec<_> =
        turns.iter().map(|readings| readings.get(index)?.value()).collect::<Option<_>>()?;
    values.sort_unstable();
    values.get(values.len() / 2).map(|&value| value as f64)
}
