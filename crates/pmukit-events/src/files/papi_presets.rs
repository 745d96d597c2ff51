//! PAPI's presets. The file is not quite CSV: empty fields vanish, and either kind of quote may
//! hold commas.

use std::collections::HashMap;
use std::sync::Arc;

use super::reader::{Reader, count_distinct};
use super::source::Source;
use super::{Format, Formula, FormulaKind, Metric, Operand};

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

/// Whether `line` starts a file of presets.
pub(super) fn recognizes(line: &str) -> bool {
    let fields = split(line);
    fields.len() > 1 && (is_one_of(&HEADINGS, fields[0]) || is_one_of(&DEFINITIONS, fields[0]))
}

fn split(line: &str) -> Vec<&str> {
    let mut fields = Vec::new();
    let mut rest = line;
    while !rest.is_empty() {
        rest = rest.trim_start();
        let (field, after) = match rest.chars().next() {
            Some(quote @ ('\'' | '"')) => split_quoted(&rest[1..], quote),
            _ => rest.split_once(',').unwrap_or((rest, "")),
        };
        fields.extend(Some(field.trim()).filter(|field| !field.is_empty()));
        rest = after;
    }
    fields
}

/// Splits at the first `quote` that ends a field. One inside it is an apostrophe.
fn split_quoted(text: &str, quote: char) -> (&str, &str) {
    let closings =
        text.match_indices(quote).map(|(at, _)| (&text[..at], text[at + 1..].trim_start()));
    let mut closings = closings.filter(|(_, after)| after.is_empty() || after.starts_with(','));
    closings.next().unwrap_or((text, ""))
}

pub(super) fn read(reader: &mut Reader, source: &Arc<Source>) -> Format {
    let (mut runs, mut derived, mut names) = (0, 0, Vec::new());
    let mut headings = Vec::new();
    let mut cpus = Arc::<[String]>::default();
    let mut defined = HashMap::new();
    for line in source.lines() {
        match split(line)[..] {
            [] => {}
            [comment, ..] if comment.starts_with('#') => {}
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
                let Some(mut metric) = read_preset(reader, source, name, fields) else { continue };
                if let Some(earlier) = defined.insert(name, metric.location.clone()) {
                    let message = format!("line {} defines this preset too", earlier.line());
                    reader.warn(metric.location.clone(), message);
                }
                metric.cpus = Arc::clone(&cpus);
                reader.document.metrics.push(metric);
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
fn read_preset(
    reader: &mut Reader,
    source: &Arc<Source>,
    name: &str,
    fields: &[&str],
) -> Option<Metric> {
    let mut leave_out = |culprit: &str, why: &str| {
        reader.warn(source.locate(culprit), format!("{why}, so the preset is left out"));
        None
    };
    let word = *fields.first().unwrap_or(&name);
    let Some(&(_, kind)) = KINDS.iter().find(|(known, _)| known.eq_ignore_ascii_case(word)) else {
        return leave_out(word, "expected a kind such as NOT_DERIVED or DERIVED_ADD");
    };
    let (text, fields) = match (kind, fields.get(1..)?) {
        (FormulaKind::Postfix | FormulaKind::Infix, [text, rest @ ..]) => (Some(*text), rest),
        (_, rest) => (None, rest),
    };
    let remarks_start = fields.iter().position(|field| is_one_of(&REMARKS, field));
    let (events, remarks) = fields.split_at(remarks_start.unwrap_or(fields.len()));
    if events.is_empty() {
        return leave_out(name, "no event is listed");
    }
    if let Some(joined) = events.iter().find(|event| event.ends_with(" PRESET")) {
        return leave_out(joined, "another preset starts on this line");
    }
    if let Some((culprit, why)) = text.and_then(|text| formula_fault(kind, text, events.len())) {
        return leave_out(culprit, why);
    }

    let formula = match text {
        Some(text) => Formula::read(reader, kind, text, source.locate(text)),
        None => Formula { kind, text: String::new(), location: source.locate(word) },
    };
    let mut metric = Metric::new(name, formula, source.locate(name));
    let operand = |(position, &event): (usize, &&str)| Operand {
        alias: format!("N{position}"),
        name: event.into(),
        location: source.locate(event),
    };
    metric.events = events.iter().enumerate().map(operand).collect();
    let remark = |label: &&str| remarks.windows(2).find(|pair| label.eq_ignore_ascii_case(pair[0]));
    metric.summary = REMARKS.iter().find_map(remark).map_or("", |pair| pair[1]).into();
    Some(metric)
}

/// Finds an operand that is not listed, or a postfix formula that does not leave one value.
fn formula_fault(kind: FormulaKind, text: &str, events: usize) -> Option<(&str, &'static str)> {
    let is_unlisted = |word: &&str| {
        word.strip_prefix('N').is_some_and(|n| !n.parse().is_ok_and(|n: usize| n < events))
    };
    if let Some(word) = text.split(|c: char| !c.is_alphanumeric()).find(is_unlisted) {
        return Some((word, "this operand is not among the events listed"));
    }
    let mut tokens = text.split('|').map(str::trim).filter(|token| !token.is_empty());
    let depth = tokens.try_fold(0usize, |depth, token| match token {
        "+" | "-" | "*" | "/" => (depth >= 2).then(|| depth - 1),
        _ => Some(depth + 1),
    });
    (kind == FormulaKind::Postfix && depth != Some(1))
        .then_some((text, "the operators and operands do not pair up"))
}
