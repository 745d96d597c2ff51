//! PAPI's presets. The file is not quite CSV: empty fields vanish, and a remark may be in single
//! quotes.

use std::collections::HashMap;
use std::sync::Arc;

use super::reader::{Reader, before_comment, count_distinct};
use super::separated::{Splitter, is_separator_hint};
use super::source::Source;
use super::{Format, Formula, FormulaKind, Metric, Operand, Severity};

const KINDS: [(&str, FormulaKind); 8] = [
    ("NOT_DERIVED", FormulaKind::First),
    ("DERIVED_CMPD", FormulaKind::First),
    ("DERIVED_ADD", FormulaKind::Sum),
    ("DERIVED_SUB", FormulaKind::Difference),
    ("DERIVED_PS", FormulaKind::PerSecond),
    ("DERIVED_ADD_PS", FormulaKind::SumPerSecond),
    ("DERIVED_POSTFIX", FormulaKind::Postfix),
    ("DERIVED_INFIX", FormulaKind::Infix),
];
const HEADINGS: [&str; 2] = ["CPU", "cuda"];
const DEFINITIONS: [&str; 2] = ["PRESET", "EVENT"];
/// In order of preference as a summary.
const REMARKS: [&str; 3] = ["SDESC", "LDESC", "NOTE"];

fn is_one_of(words: &[&str], field: &str) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(field))
}

/// What splits a file of presets, if `line` starts one.
pub(super) fn splitter_for(line: &str) -> Option<Splitter> {
    Splitter::fitting(line, |fields| match fields {
        [word, _, ..] => is_one_of(&HEADINGS, word) || is_one_of(&DEFINITIONS, word),
        _ => false,
    })
}

/// The fields that are not empty, up to any comment. A formula or a remark may hold a `#`.
fn split<'a>(splitter: &mut Splitter, line: &'a str) -> Vec<&'a str> {
    let (mut fields, mut is_remark) = (Vec::<&str>::new(), false);
    for field in splitter.split(line) {
        is_remark |= is_one_of(&REMARKS, field);
        let is_formula = fields.len() == 3 && kind_named(fields[2]).is_some_and(has_formula);
        let kept = if is_remark || is_formula { field } else { before_comment(field) };
        fields.extend(Some(kept).filter(|field| !field.is_empty()));
        if kept.len() < field.len() {
            break;
        }
    }
    fields
}

fn kind_named(word: &str) -> Option<FormulaKind> {
    KINDS.iter().find(|(known, _)| known.eq_ignore_ascii_case(word)).map(|&(_, kind)| kind)
}

fn has_formula(kind: FormulaKind) -> bool {
    matches!(kind, FormulaKind::Postfix | FormulaKind::Infix)
}

pub(super) fn read(reader: &mut Reader, source: &Arc<Source>, mut splitter: Splitter) -> Format {
    let (mut runs, mut derived, mut names) = (0, 0, Vec::new());
    let mut headings = Vec::new();
    let mut cpus = Arc::<[String]>::default();
    let mut defined = HashMap::new();
    for line in source.lines().filter(|line| !is_separator_hint(line)) {
        reader.begin();
        match split(&mut splitter, line)[..] {
            [] => {}
            [word, cpu, ref number @ ..] if is_one_of(&HEADINGS, word) => {
                runs += usize::from(headings.is_empty());
                // A number after the name picks one model, and is kept with it.
                headings
                    .push(number.first().map_or(cpu.into(), |number| format!("{cpu},{number}")));
            }
            [word, name, ref fields @ ..] if is_one_of(&DEFINITIONS, word) => {
                if !headings.is_empty() {
                    cpus = std::mem::take(&mut headings).into();
                    defined = HashMap::new();
                } else if cpus.is_empty() {
                    reader.warn(source.locate(name), "no `CPU` line comes before this preset");
                }
                names.push(name);
                let kind = fields.first().and_then(|kind| kind.get(..8));
                derived +=
                    usize::from(kind.is_some_and(|kind| kind.eq_ignore_ascii_case("DERIVED_")));
                let mut metric = read_preset(reader, source, name, fields);
                if let Some(earlier) = defined.insert(name, metric.location.clone()) {
                    let message = format!("line {} defines this preset too", earlier.line());
                    reader.warn(metric.location.clone(), message);
                }
                metric.cpus = Arc::clone(&cpus);
                reader.end_metric(metric);
            }
            // The preset is left out by name, so that no other definition passes for it.
            [word, name, kind, ..] if kind_named(kind).is_some() => {
                let why = "this preset's line does not start with `PRESET`";
                reader.leave_out(Severity::Warning, source.locate(word), why);
                let formula = Formula::new(FormulaKind::First, "", source.locate(kind));
                let metric = Metric::new(name, formula, source.locate(name));
                let cpus = if headings.is_empty() { cpus.clone() } else { headings.clone().into() };
                reader.end_metric(Metric { cpus, ..metric });
            }
            _ => {
                let message =
                    "this line is ignored: expected `CPU,name` or `PRESET,name,kind,events`";
                reader.warn(source.locate(line), message);
            }
        }
    }
    let counts = &mut reader.document.counts;
    (counts.events, counts.groups, counts.metrics) = (Some(names.len()), Some(runs), Some(derived));
    counts.distinct_names = count_distinct(names);
    Format::PapiPresets
}

/// PAPI passes over a preset that it cannot read, so those faults are warnings.
fn read_preset(reader: &mut Reader, source: &Arc<Source>, name: &str, fields: &[&str]) -> Metric {
    let (word, fields) = fields.split_first().map_or((name, fields), |(word, rest)| (*word, rest));
    let known = kind_named(word);
    let kind = known.unwrap_or(FormulaKind::First);
    let (text, fields) = match fields {
        [text, rest @ ..] if has_formula(kind) => (Some(*text), rest),
        _ => (None, fields),
    };
    let remarks_start = fields.iter().position(|field| is_one_of(&REMARKS, field));
    let (events, remarks) = fields.split_at(remarks_start.unwrap_or(fields.len()));
    let fault = match events.iter().find(|event| event.ends_with(" PRESET")) {
        _ if known.is_none() => {
            Some((word, "the preset lacks a kind such as NOT_DERIVED or DERIVED_ADD"))
        }
        _ if events.is_empty() => Some((name, "the preset lists no event")),
        Some(joined) => Some((*joined, "another preset starts on this one's line")),
        None => text.and_then(|text| formula_fault(kind, text, events.len())),
    };
    if let Some((culprit, why)) = fault {
        reader.leave_out(Severity::Warning, source.locate(culprit), why);
    }

    let formula = Formula::new(kind, text.unwrap_or(""), source.locate(text.unwrap_or(word)));
    let mut metric = Metric::new(name, formula, source.locate(name));
    let operand = |(position, &event): (usize, &&str)| Operand {
        alias: format!("N{position}"),
        name: event.into(),
        location: source.locate(event),
    };
    metric.events = events.iter().enumerate().map(operand).collect();
    // A remark runs up to the next label, since in single quotes its commas have split it.
    let remark = |label: &&str| {
        let start = remarks.iter().position(|field| label.eq_ignore_ascii_case(field))?;
        let parts = remarks[start + 1..].split(|field| is_one_of(&REMARKS, field)).next()?;
        Some(parts.join(", "))
    };
    metric.summary = REMARKS.iter().find_map(remark).unwrap_or_default();
    metric
}

/// Finds an operand that is not listed, or a postfix formula that does not leave one value.
fn formula_fault(kind: FormulaKind, text: &str, events: usize) -> Option<(&str, &'static str)> {
    let is_unlisted = |word: &&str| {
        word.strip_prefix('N').is_some_and(|n| !n.parse().is_ok_and(|n: usize| n < events))
    };
    if let Some(word) = text.split(|c: char| !c.is_alphanumeric()).find(is_unlisted) {
        return Some((word, "the preset's operand is not among the events listed"));
    }
    let mut tokens = text.split('|').map(str::trim).filter(|token| !token.is_empty());
    let depth = tokens.try_fold(0usize, |depth, token| match token {
        "+" | "-" | "*" | "/" => (depth >= 2).then(|| depth - 1),
        _ => Some(depth + 1),
    });
    (kind == FormulaKind::Postfix && depth != Some(1))
        .then_some((text, "the preset's operators and operands do not pair up"))
}
