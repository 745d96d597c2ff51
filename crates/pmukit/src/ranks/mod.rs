//! The results of a parallel job's ranks, added up as `pmukit merge` does.

mod launcher;
mod total;

use std::collections::{BTreeMap, HashMap, HashSet};

use pmukit_core::{Cause, Failure, Order};

pub use self::launcher::Rank;
pub use self::total::{Share, Total};
use crate::compare::Stored;
use crate::compare::likeness::{Difference, key};
use crate::compare::stored::{Entry, Object};

/// The sums and spreads of one launch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Merged {
    /// The worst that holds for a rank or an event.
    pub fit: Fit,
    /// How many ranks have a result.
    pub ranks: usize,
    /// How many the job had.
    pub expected_ranks: u64,
    /// On how many machines they ran, if they record that.
    pub hosts: Option<usize>,
    /// The first rank's CPU.
    pub cpu: Option<String>,
    /// The first rank's back end.
    pub backend: Option<String>,
    /// Whether any counts are a simulator's.
    pub simulated: bool,
    /// In the order of the first rank that has each.
    pub events: Vec<Total>,
    /// They have a spread, and no sum.
    pub metrics: Vec<Total>,
    /// The spread of the elapsed times.
    pub elapsed: Option<Total>,
    /// What a person should know before trusting the sums.
    pub notes: Vec<String>,
}

/// How well the ranks' results add up to the job's, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Fit {
    /// Every rank counted all its work, in the same way.
    Complete,
    /// A rank is missing, failed, was cut short or lacks a count.
    Partial,
    /// Ranks ran on unlike CPUs, or counted in different ways.
    Mixed,
}

impl Fit {
    /// Its name in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Complete => "complete",
            Self::Partial => "partial",
            Self::Mixed => "mixed",
        }
    }
}

/// One rank's result.
struct Member {
    number: u64,
    result: Object,
}

impl Member {
    fn host(&self) -> Option<&str> {
        Some(&self.result.rank.as_ref()?.host)
    }
}

impl Merged {
    /// Merges the latest launch among `results`. If none has a rank, they are numbered in order.
    pub fn new(results: impl IntoIterator<Item = Stored>) -> Result<Self, Failure> {
        let mut notes = Vec::new();
        let members = latest_launch(results, &mut notes)?;
        let first = &members[0].result;
        let expected_ranks = first.rank.as_ref().map_or(members.len() as u64, |rank| rank.of);

        let mut fit = Fit::Complete;
        if (members.len() as u64) < expected_ranks {
            let ends = members.iter().map(|it| it.number).chain([expected_ranks]);
            let starts = [0].into_iter().chain(members.iter().map(|it| it.number + 1));
            let gaps = starts.zip(ends).filter(|(start, end)| start < end);
            notes.push(format!("{}: no result", spans(gaps.map(|(start, end)| (start, end - 1)))));
            fit = Fit::Partial;
        }
        let mut note = |worse: Fit, fault: &dyn Fn(&Object) -> Option<String>| {
            let mut faults = BTreeMap::<String, Vec<u64>>::new();
            for (fault, it) in members.iter().filter_map(|it| Some((fault(&it.result)?, it))) {
                faults.entry(fault).or_default().push(it.number);
                fit = fit.max(worse);
            }
            notes.extend(faults.iter().map(|(fault, ranks)| format!("{}: {fault}", listed(ranks))));
            !faults.is_empty()
        };
        let unlike = |difference: Option<Difference>| Some(against(difference?, members[0].number));
        note(Fit::Partial, &Object::shortfall);
        note(Fit::Mixed, &|it| unlike(Difference::of_cpus(first, it)));
        let adds_up = !note(Fit::Mixed, &|it| unlike(Difference::of_methods(first, it)));

        let totals = |entries, adds_up| -> Vec<_> {
            let total = |column: &Vec<_>| Total::new(column, members.len(), fit, adds_up);
            columns(entries).iter().map(total).collect()
        };
        let times: Vec<_> = members.iter().map(|it| it.result.elapsed()).collect();
        let events = totals(members.iter().map(|it| (it, &*it.result.events)).collect(), adds_up);
        let metrics = totals(members.iter().map(|it| (it, &*it.result.metrics)).collect(), false);
        let elapsed =
            totals(members.iter().zip(times.iter().map(Option::as_slice)).collect(), false);
        let hosts: Option<HashSet<_>> = members.iter().map(Member::host).collect();
        Ok(Self {
            fit: events.iter().map(|event| event.fit).fold(fit, Fit::max),
            ranks: members.len(),
            expected_ranks,
            hosts: hosts.map(|hosts| hosts.len()),
            cpu: first.cpu.name.clone(),
            backend: first.backend.clone(),
            simulated: members.iter().any(|it| it.result.simulated),
            events,
            metrics,
            elapsed: elapsed.into_iter().next(),
            notes,
        })
    }
}

/// At least one member, in the order of their numbers. A folder that is used again may still hold
/// the results of ranks that have not written this time.
fn latest_launch(
    results: impl IntoIterator<Item = Stored>,
    notes: &mut Vec<String>,
) -> Result<Vec<Member>, Failure> {
    let mut results: Vec<_> = results.into_iter().map(|Stored(result)| result).collect();
    let given = results.len();
    let latest = results.iter().filter_map(|it| it.rank.clone()).max_by_key(|it| it.started_ms);
    let launch = |rank: &Option<Rank>| rank.as_ref().map(|it| (it.job.clone(), it.of));
    results.retain(|it| it.ranks.is_none() && launch(&it.rank) == launch(&latest));
    if results.len() < given {
        let others = given - results.len();
        notes.push(format!(
            "left out {others} of {given} results, as no ranks of the latest launch"
        ));
    }
    let member = |(result, position): (Object, u64)| Member {
        number: result.rank.as_ref().map_or(position, |rank| rank.number),
        result,
    };
    let mut members: Vec<_> = results.into_iter().zip(0..).map(member).collect();
    members.order_by_cached_key(|it| it.number);
    let twice = members.windows(2).find(|pair| pair[0].number == pair[1].number);
    let fault = match (twice, members.last(), latest) {
        (_, None, _) => "there is no rank's result to merge".to_owned(),
        (Some(pair), ..) => {
            format!("rank {} is given twice; name one launch's results, each once", pair[0].number)
        }
        (_, Some(last), Some(Rank { of, .. })) if last.number >= of => {
            format!("a job of {of} ranks has no rank {}", last.number)
        }
        _ => return Ok(members),
    };
    Err(Failure::new(Cause::Invalid, fault))
}

/// One name's entry in each rank that has it.
type Column<'a> = Vec<(&'a Member, &'a Entry)>;

/// Matches entries by name, and those of one name in order.
fn columns<'a>(members: Vec<(&'a Member, &'a [Entry])>) -> Vec<Column<'a>> {
    let mut columns: Vec<Column<'a>> = Vec::new();
    let mut places = HashMap::new();
    for (member, entries) in members {
        let mut seen = HashMap::<_, usize>::new();
        for entry in entries {
            let nth = *seen.entry(key(&entry.name)).and_modify(|nth| *nth += 1).or_default();
            let place = *places.entry((key(&entry.name), nth)).or_insert_with(|| {
                columns.push(Vec::new());
                columns.len() - 1
            });
            columns[place].push((member, entry));
        }
    }
    columns
}

fn against(Difference { what, one, other }: Difference, first: u64) -> String {
    format!("{what} is {other}, and for rank {first} it is {one}")
}

/// Rising numbers, as in `ranks 0-3, 7`.
fn listed(ranks: &[u64]) -> String {
    spans(ranks.chunk_by(|one, next| one + 1 == *next).map(|run| (run[0], run[run.len() - 1])))
}

fn spans(spans: impl Iterator<Item = (u64, u64)>) -> String {
    let spell =
        |(first, last)| if first == last { format!("{first}") } else { format!("{first}-{last}") };
    let list = spans.map(spell).collect::<Vec<_>>().join(", ");
    format!("rank{} {list}", if list.contains([',', '-']) { "s" } else { "" })
}
