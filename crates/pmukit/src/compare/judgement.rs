//! Pairing the events and metrics of two results, and deciding what can be said of each pair.

use std::collections::{HashMap, HashSet, VecDeque};

use super::likeness::{Difference, key};
use super::stored::{Entry, Object};
use super::{Change, Runs, Stored, Verdict};

/// The name of the row for the elapsed time.
pub const ELAPSED: &str = "elapsed";

/// What a [`Comparison`] is to look for.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Gate {
    /// A rise of more than this percentage is a regression.
    pub fail_above: Option<f64>,
    /// So is a fall of more than this, for what should be high, such as instructions per cycle.
    pub fail_below: Option<f64>,
    /// The events, metrics or [`ELAPSED`] to keep and judge. Without any, all are kept, and only
    /// the events are judged: time is noisy, and a metric may be better high or low.
    pub only: Vec<String>,
}

/// What is said of a row, from least to most pressing. A regression is last, so that a script that
/// forgives a machine without counters does not forgive one too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Finding {
    /// It is only shown.
    NotGated,
    /// It is within the limits, or there are none.
    Ok,
    /// The noise reaches to both sides of a limit.
    Undecided,
    /// It has no value, or is an estimate.
    NotMeasured,
    /// The two numbers do not mean the same.
    NotComparable,
    /// It is beyond a limit, whatever the noise.
    Regression,
}

impl Finding {
    /// Its name in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NotGated => "not-gated",
            Self::Ok => "ok",
            Self::Undecided => "undecided",
            Self::NotMeasured => "not-measured",
            Self::NotComparable => "not-comparable",
            Self::Regression => "regression",
        }
    }
}

/// What changed between two results.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// The events, then the metrics, then the elapsed time.
    pub rows: Vec<Row>,
    /// What a person should know before trusting the findings.
    pub notes: Vec<String>,
    /// How often each command was counted, if a [`Duel`](super::Duel) ran them.
    pub rounds: Option<usize>,
}

/// Finds the change between two entries, which depends on how their runs were made.
pub(super) type Estimator<'a> = &'a dyn Fn(&Entry, &Entry) -> Option<Change>;

/// What a [`Row`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// An event or preset.
    Event,
    /// A metric.
    Metric,
    /// The time by the clock.
    Elapsed,
}

/// One quantity in both results.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Row {
    /// Its name.
    pub name: String,
    /// What it is.
    pub kind: Kind,
    /// How it was.
    pub base: Option<Side>,
    /// How it is.
    pub new: Option<Side>,
    /// The difference, if the two can be set side by side.
    pub change: Option<Change>,
    /// What the gate makes of it.
    pub finding: Finding,
    /// Why it cannot be judged.
    pub reason: Option<String>,
}

/// One quantity in one result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Side {
    /// As text, since a later release may have others.
    pub status: String,
    /// Its values.
    pub runs: Option<Runs>,
    /// The unit of a value times the scale.
    pub unit: Option<String>,
    /// What one count amounts to.
    pub scale: Option<f64>,
}

impl Comparison {
    /// Judges `new` against `base`.
    pub fn new(Stored(base): &Stored, Stored(new): &Stored, gate: &Gate) -> Self {
        Self::by(&|base, new| Some(Change::between(base.runs()?, new.runs()?)), base, new, gate)
    }

    pub(super) fn by(estimator: Estimator<'_>, base: &Object, new: &Object, gate: &Gate) -> Self {
        let obstacle = obstacle(base, new);
        let events = pair(&base.events, &new.events);
        let unlike_input = events.iter().find_map(|pair| {
            Some(format!("for {}, {}", pair.0?.name, mismatch(pair.0?, pair.1?)?))
        });
        let elapsed = [base, new].map(Object::elapsed);
        let kinds = [
            (Kind::Event, events, obstacle.as_ref()),
            (
                Kind::Metric,
                pair(&base.metrics, &new.metrics),
                obstacle.as_ref().or(unlike_input.as_ref()),
            ),
            (Kind::Elapsed, pair(elapsed[0].as_slice(), elapsed[1].as_slice()), obstacle.as_ref()),
        ];
        let only: HashSet<_> = gate.only.iter().map(|name| key(name)).collect();
        let mut rows = Vec::new();
        for (kind, pairs, obstacle) in kinds {
            rows.extend(
                pairs
                    .into_iter()
                    .filter_map(|pair| Row::new(kind, pair, obstacle, estimator, gate)),
            );
        }
        rows.retain(|row| only.is_empty() || only.contains(&key(&row.name)));
        let mut notes = Vec::new();
        let events_decide = only.is_empty() && rows.iter().any(|row| row.kind == Kind::Event);
        for row in rows.iter_mut().filter(|row| events_decide && row.kind != Kind::Event) {
            if row.kind == Kind::Elapsed && row.finding == Finding::Regression {
                notes.push(format!("the elapsed time is beyond the limit, but is judged only if it is named, as with `-e {ELAPSED}`"));
            }
            row.finding = Finding::NotGated;
        }
        notes.extend(doubts(&rows, [base, new], gate).map(String::from));
        Self { rows, notes, rounds: None }
    }

    /// The most pressing finding.
    pub fn worst(&self) -> Finding {
        self.rows.iter().map(|row| row.finding).max().unwrap_or(Finding::NotComparable)
    }

    /// Whether a row has this name, in any letter case.
    pub fn has(&self, name: &str) -> bool {
        self.rows.iter().any(|row| key(&row.name) == key(name))
    }
}

fn doubts(
    rows: &[Row],
    results: [&Object; 2],
    gate: &Gate,
) -> impl Iterator<Item = &'static str> + use<> {
    let judged =
        || rows.iter().filter(|row| row.reason.is_none() && row.finding != Finding::NotGated);
    let is_by_order = |row: &Row| {
        let by_margin = row.change.map(|change| gate.verdict(Change { gap: None, ..change }));
        row.finding == Finding::Regression && by_margin != Some(Verdict::Above)
    };
    let is_single = |row: &Row| row.change.is_some_and(|change| change.margin().is_none());
    let is_vague = |stored: &Object| {
        let is_bare = |event: &Entry| event.privilege.is_none() || event.encoding().is_none();
        stored.cpu.name.is_none()
            || stored.events.iter().any(|it| it.runs().is_some() && is_bare(it))
    };
    let is_vague = results.into_iter().any(is_vague);
    let notes = [
        (
            judged().any(is_single),
            "single runs say nothing of their noise, so their difference is taken at face value: \
             repeat with `stat -r`, unless the count is known to be steady",
        ),
        (
            judged().any(|row| row.finding == Finding::Undecided),
            "undecided: the noise reaches to both sides of the limit, and more runs would narrow it",
        ),
        (
            judged().any(is_by_order),
            "a margin reaches the limit, but every new run is more than the limit beyond every run of the base",
        ),
        (
            results.iter().flat_map(|stored| &stored.events).any(|event| event.modelled),
            "a count that comes from a model is judged as it stands, and real hardware may differ",
        ),
        (
            is_vague,
            "a result does not record its CPU, privileges or encodings, so those are not checked",
        ),
        (
            !is_vague && results.iter().any(|stored| stored.options.is_none()),
            "a result does not record its options or how its runs ended, so those are not checked",
        ),
    ];
    notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note)
}

impl Gate {
    fn verdict(&self, change: Change) -> Verdict {
        let rise = self.fail_above.map(|limit| change.verdict(limit));
        let fall = self.fail_below.map(|limit| change.mirrored().verdict(limit));
        rise.max(fall).unwrap_or(Verdict::Within)
    }
}

type Pair<'a> = (Option<&'a Entry>, Option<&'a Entry>);

impl Row {
    fn new(
        kind: Kind,
        pair: Pair<'_>,
        obstacle: Option<&String>,
        estimator: Estimator<'_>,
        gate: &Gate,
    ) -> Option<Self> {
        let (finding, change, reason) = match (pair, obstacle) {
            (_, Some(obstacle)) => (Finding::NotComparable, None, Some(obstacle.clone())),
            ((Some(base), Some(new)), None) => judge(base, new, estimator, gate),
            ((base, _), None) => {
                let side = if base.is_some() { "base" } else { "new" };
                (Finding::NotComparable, None, Some(format!("only in the {side} result")))
            }
        };
        let side = |entry: &Entry| Side {
            status: entry.status.clone(),
            runs: entry.runs(),
            unit: entry.unit.clone(),
            scale: entry.scale,
        };
        let name = pair.0.or(pair.1)?.name.clone();
        Some(Self {
            name,
            kind,
            base: pair.0.map(side),
            new: pair.1.map(side),
            change,
            finding,
            reason,
        })
    }
}

fn judge(
    base: &Entry,
    new: &Entry,
    estimator: Estimator<'_>,
    gate: &Gate,
) -> (Finding, Option<Change>, Option<String>) {
    if let Some(mismatch) = mismatch(base, new) {
        return (Finding::NotComparable, None, Some(mismatch));
    }
    let change = estimator(base, new);
    let reason = lack(base, new);
    let finding = match change.filter(|_| reason.is_none()).map(|change| gate.verdict(change)) {
        Some(Verdict::Above) => Finding::Regression,
        Some(Verdict::Undecided) => Finding::Undecided,
        Some(Verdict::Within) => Finding::Ok,
        None => Finding::NotMeasured,
    };
    (finding, change, reason)
}

/// Why nothing in these results can be compared.
fn obstacle(base: &Object, new: &Object) -> Option<String> {
    // Part of the work would pass for a faster whole.
    let part =
        |side, stored: &Object| Some(format!("in the {side} result, {}", stored.shortfall()?));
    let is_mixed = base.simulated != new.simulated;
    (is_mixed.then(|| "one result is simulated, and the other measured".to_owned()))
        .or_else(|| part("new", new).or_else(|| part("base", base)))
        .or_else(|| Difference::of_cpus(base, new).map(as_change))
        .or_else(|| Difference::of_methods(base, new).map(as_change))
        .or_else(|| Difference::of_windows(base, new).map(as_change))
}

fn mismatch(base: &Entry, new: &Entry) -> Option<String> {
    Difference::of_entries(base, new).map(as_change)
}

fn as_change(Difference { what, one, other }: Difference) -> String {
    format!("{what} was {one} and is now {other}")
}

fn lack(base: &Entry, new: &Entry) -> Option<String> {
    let (side, entry) = match [base, new].map(Entry::can_be_judged) {
        [true, true] => return None,
        [false, false] if base.status == new.status => ("both results", new),
        [false, true] => ("the base result", base),
        [_, false] => ("the new result", new),
    };
    let why = match &*entry.status {
        "estimated" => Some("an estimate's error is unknown; count with `stat --passes`"),
        _ => entry.reason.as_deref(),
    };
    Some(format!(
        "`{}` in {side}{}",
        entry.status,
        why.map(|why| format!(": {why}")).unwrap_or_default()
    ))
}

/// Matches entries by name, and those of one name in order.
fn pair<'a>(base: &'a [Entry], new: &'a [Entry]) -> Vec<Pair<'a>> {
    let mut pairs = Vec::new();
    let mut waiting: HashMap<String, VecDeque<usize>> = HashMap::new();
    for entry in base {
        waiting.entry(key(&entry.name)).or_default().push_back(pairs.len());
        pairs.push((Some(entry), None));
    }
    for entry in new {
        match waiting.get_mut(&key(&entry.name)).and_then(VecDeque::pop_front) {
            Some(position) => pairs[position].1 = Some(entry),
            None => pairs.push((None, Some(entry))),
        }
    }
    pairs
}
