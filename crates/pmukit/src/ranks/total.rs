//! One quantity over all ranks.

use std::collections::{HashMap, HashSet};

use super::{Column, Fit, Member, against};
use crate::compare::likeness::Difference;

/// An event, a metric or the elapsed time, over all ranks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Total {
    /// Its name.
    pub name: String,
    /// `partial` or `mixed` as in [`Fit`], or else the worst of the ranks' statuses.
    pub status: String,
    /// The sum, if the values can be added.
    pub value: Option<f64>,
    /// Whether ranks on one host saw the same counts, so that the greatest stands for them all.
    pub once_per_host: bool,
    /// The least value.
    pub min: Option<Share>,
    /// The greatest value.
    pub max: Option<Share>,
    /// The middle value.
    pub median: Option<f64>,
    /// The value farthest from the median, unless all are equal.
    pub outlier: Option<Share>,
    /// The levels that counted.
    pub privilege: Option<String>,
    /// The unit of a value times the scale.
    pub unit: Option<String>,
    /// What one count amounts to.
    pub scale: Option<f64>,
    /// Why values are missing.
    pub reason: Option<String>,
    pub(super) fit: Fit,
}

/// One rank's value.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Share {
    /// The rank.
    pub rank: u64,
    /// Its value.
    pub value: f64,
}

impl Total {
    pub(super) fn new(column: &Column<'_>, ranks: usize, fit: Fit, adds_up: bool) -> Self {
        let (mut counted, lacking): (Column<'_>, Column<'_>) =
            column.iter().copied().partition(|(_, entry)| entry.runs().is_some());
        let &(first_member, first) = counted.first().unwrap_or(&column[0]);
        let mut reason = lacking.iter().find_map(|(_, entry)| entry.reason.clone());
        let mut fit = fit;
        if (1..ranks).contains(&counted.len()) {
            let why = reason.map(|why| format!(": {why}")).unwrap_or_default();
            reason = Some(format!("only {} of {ranks} ranks have a value{why}", counted.len()));
            fit = fit.max(Fit::Partial);
        }
        let worst = counted.iter().map(|it| it.1).find(|entry| entry.status != "measured");
        let has_values = !counted.is_empty();
        if let Some(difference) = counted.iter().find_map(|it| Difference::of_entries(first, it.1))
        {
            (fit, reason) = (Fit::Mixed, Some(against(difference, first_member.number)));
            counted.clear();
        }

        let values: Vec<_> =
            counted.iter().filter_map(|it| Some((it.0, it.1.runs()?.mean()))).collect();
        let is_whole = counted.iter().any(|(_, entry)| entry.whole.is_some());
        let once_per_host = is_whole || !first_member.result.watched().is_empty();
        // Neither temperatures nor the wall times of ranks that ran side by side have a sum.
        let is_amount = !first.sampled && first.name.split(':').next() != Some("duration_time");
        let value = if !adds_up || !is_amount || values.is_empty() {
            None
        } else if once_per_host {
            let sum = sum_of_hosts(&values, is_whole);
            sum.inspect_err(|&why| (fit, reason) = (Fit::Mixed, Some(why.into()))).ok()
        } else {
            Some(values.iter().map(|(_, value)| value).sum())
        };

        let shares = || values.iter().map(|&(member, value)| Share { rank: member.number, value });
        let min = shares().min_by(|one, other| one.value.total_cmp(&other.value));
        let max = shares().rev().max_by(|one, other| one.value.total_cmp(&other.value));
        let median = median(shares().map(|it| it.value).collect());
        let outlier = min.zip(max).zip(median).filter(|((min, max), _)| min.value < max.value);
        Self {
            name: first.name.clone(),
            status: match fit {
                Fit::Partial | Fit::Mixed if has_values => fit.as_str().to_owned(),
                _ => worst.unwrap_or(first).status.clone(),
            },
            value,
            once_per_host,
            min,
            max,
            median,
            outlier: outlier.map(
                |((min, max), median)| {
                    if median - min.value > max.value - median { min } else { max }
                },
            ),
            privilege: first.privilege.clone(),
            unit: first.unit.clone(),
            scale: first.scale,
            reason,
            fit,
        }
    }
}

/// Ranks that watched the same part of a host saw the same work, and the greatest count saw most of it.
fn sum_of_hosts(values: &[(&Member, f64)], is_whole: bool) -> Result<f64, &'static str> {
    let (mut places, mut greatest, mut taken) = (HashMap::new(), Vec::new(), HashSet::new());
    for &(member, value) in values {
        let host = member.host().ok_or("the results do not say which of them share a host")?;
        let watched = member.result.watched();
        let place = *places.entry((host, watched.clone())).or_insert(greatest.len());
        if let Some(greatest) = greatest.get_mut(place) {
            *greatest = value.max(*greatest);
            continue;
        }
        greatest.push(value);
        // Different CPUs may still be of one socket.
        let parts = if is_whole { vec![0] } else { watched };
        if !parts.into_iter().all(|part| taken.insert((host, part))) {
            return Err("ranks on one host counted different parts of it, which may overlap");
        }
    }
    Ok(greatest.iter().sum())
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    let middles = [values.len().checked_sub(1)? / 2, values.len() / 2];
    let [low, high] = middles.map(|place| *values.select_nth_unstable_by(place, f64::total_cmp).1);
    Some(f64::midpoint(low, high))
}
