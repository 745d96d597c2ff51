//! Pairing the events of two results, and deciding what can be said of each pair.

use std::collections::{HashMap, VecDeque};

use pmukit::compare::{Change, Verdict};

use super::stored::{Event, Scope, Stored};
use crate::problem::Exit;

/// What is said of an event, from least to most pressing. A regression is last, so that a script
/// that forgives a machine without counters does not forgive one too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Finding {
    Ok,
    Undecided,
    NotMeasured,
    NotComparable,
    Regression,
}

impl Finding {
    /// Its name in JSON.
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Undecided => "undecided",
            Self::NotMeasured => "not-measured",
            Self::NotComparable => "not-comparable",
            Self::Regression => "regression",
        }
    }

    pub(super) fn exit(self, strict: bool) -> Exit {
        match self {
            Self::Undecided if strict => Exit::Unable,
            Self::Ok | Self::Undecided => Exit::Success,
            Self::NotMeasured => Exit::Unable,
            Self::NotComparable => Exit::NotComparable,
            Self::Regression => Exit::Regression,
        }
    }
}

pub(super) struct Comparison<'a> {
    pub(super) limit: Option<f64>,
    pub(super) rows: Vec<Row<'a>>,
    pub(super) notes: Vec<String>,
}

pub(super) struct Row<'a> {
    pub(super) name: &'a str,
    pub(super) base: Option<&'a Event>,
    pub(super) new: Option<&'a Event>,
    pub(super) change: Option<Change>,
    pub(super) finding: Finding,
    /// Why it is not judged.
    pub(super) reason: Option<String>,
}

impl<'a> Comparison<'a> {
    pub(super) fn new(base: &'a Stored, new: &'a Stored, limit: Option<f64>) -> Self {
        let obstacle = obstacle(base, new);
        let row = |(name, base, new)| Row::new(name, base, new, obstacle.as_deref(), limit);
        let rows: Vec<_> = pair(&base.events, &new.events).into_iter().map(row).collect();

        let judged = || rows.iter().filter(|row| row.reason.is_none());
        let is_unsure = |row: &Row<'_>| row.finding == Finding::Undecided;
        let is_by_order = |row: &Row<'_>| {
            let least = row.change.and_then(|it| Some(it.percent()? - it.margin_percent()?));
            row.finding == Finding::Regression && least.is_some_and(|least| Some(least) <= limit)
        };
        let is_single = |row: &Row<'_>| row.change.is_some_and(|change| change.margin().is_none());
        let is_vague = |stored: &Stored| {
            let is_bare = |event: &Event| event.privilege.is_none() || event.encoding().is_none();
            stored.cpu.name.is_none()
                || stored.events.iter().any(|event| event.runs().is_some() && is_bare(event))
        };
        let notes = [
            (
                judged().any(is_single),
                "single runs say nothing of their noise, so their difference is taken at face value: \
                 repeat with `stat -r`, unless the count is known to be steady",
            ),
            (
                judged().any(is_unsure),
                "undecided: the noise reaches to both sides of the limit, and more runs would narrow it",
            ),
            (
                judged().any(is_by_order),
                "a margin reaches the limit, but every new run is more than the limit above every run of the base",
            ),
            (
                is_vague(base) || is_vague(new),
                "a result does not record its CPU, privileges or encodings, so those are not checked",
            ),
            (
                obstacle.is_none() && new.exit_status.is_some_and(|status| status != 0),
                "the command failed, so it may not have done all its work",
            ),
            (
                !(base.metrics.is_empty() && new.metrics.is_empty()),
                "metrics are not compared, only the events",
            ),
        ];
        let notes =
            notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned());
        Self { limit, notes: notes.collect(), rows }
    }

    pub(super) fn worst(&self) -> Finding {
        self.rows.iter().map(|row| row.finding).max().unwrap_or(Finding::NotComparable)
    }
}

impl<'a> Row<'a> {
    fn new(
        name: &'a str,
        base: Option<&'a Event>,
        new: Option<&'a Event>,
        obstacle: Option<&str>,
        limit: Option<f64>,
    ) -> Self {
        let row = |finding, change, reason| Self { name, base, new, change, finding, reason };
        if let Some(obstacle) = obstacle {
            return row(Finding::NotComparable, None, Some(obstacle.to_owned()));
        }
        let Some((base, new)) = base.zip(new) else {
            let side = if base.is_some() { "base" } else { "new" };
            return row(Finding::NotComparable, None, Some(format!("only in the {side} result")));
        };
        let change = base.runs().zip(new.runs()).map(|(base, new)| Change::between(base, new));
        let mismatch = differs("the privilege", base.privilege.clone(), new.privilege.clone())
            .or_else(|| differs("the encoding", base.encoding(), new.encoding()))
            .or_else(|| differs("the scale", base.scale, new.scale));
        if change.is_some() && mismatch.is_some() {
            return row(Finding::NotComparable, None, mismatch);
        }
        if let Some(reason) = shortfall(base, new) {
            return row(Finding::NotMeasured, change, Some(reason));
        }
        let finding = match change.zip(limit).map(|(change, limit)| change.verdict(limit)) {
            Some(Verdict::Above) => Finding::Regression,
            Some(Verdict::Undecided) => Finding::Undecided,
            Some(Verdict::Within) | None => Finding::Ok,
        };
        row(finding, change, None)
    }
}

/// Why no event of these results can be compared.
fn obstacle(base: &Stored, new: &Stored) -> Option<String> {
    let scope = |stored: &Stored| stored.scope.as_ref().map(Scope::description);
    differs("the CPU", base.cpu.name.as_ref(), new.cpu.name.as_ref())
        .or_else(|| differs("the CPU", base.cpu.identity.as_ref(), new.cpu.identity.as_ref()))
        .or_else(|| differs("the back end", base.backend.as_ref(), new.backend.as_ref()))
        .or_else(|| differs("the scope", scope(base), scope(new)))
        // A command that crashes early would pass for a faster one.
        .or_else(|| differs("the command's exit status", base.exit_status, new.exit_status))
}

/// What a result does not record cannot differ.
fn differs<T: PartialEq + std::fmt::Display>(
    what: &str,
    base: Option<T>,
    new: Option<T>,
) -> Option<String> {
    let (base, new) = base.zip(new).filter(|(base, new)| base != new)?;
    Some(format!("{what} was {base} and is now {new}"))
}

fn shortfall(base: &Event, new: &Event) -> Option<String> {
    let (side, event) = match [base, new].map(|event| event.status == "measured") {
        [true, true] => return None,
        [false, false] if base.status == new.status => ("both results", new),
        [false, true] => ("the base result", base),
        [_, false] => ("the new result", new),
    };
    let why = match &*event.status {
        "estimated" => Some("an estimate's error is unknown; count with `stat --passes`"),
        _ => event.reason.as_deref(),
    };
    Some(format!(
        "`{}` in {side}{}",
        event.status,
        why.map(|why| format!(": {why}")).unwrap_or_default()
    ))
}

/// Matches events by name, and those of one name in order.
fn pair<'a>(
    base: &'a [Event],
    new: &'a [Event],
) -> Vec<(&'a str, Option<&'a Event>, Option<&'a Event>)> {
    let mut pairs = Vec::new();
    let mut waiting: HashMap<String, VecDeque<usize>> = HashMap::new();
    for event in base {
        waiting.entry(event.key()).or_default().push_back(pairs.len());
        pairs.push((&*event.name, Some(event), None));
    }
    for event in new {
        match waiting.get_mut(&event.key()).and_then(VecDeque::pop_front) {
            Some(position) => pairs[position].2 = Some(event),
            None => pairs.push((&event.name, None, Some(event))),
        }
    }
    pairs
}
