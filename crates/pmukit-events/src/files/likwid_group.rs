//! LIKWID's performance groups: events on named counters, and formulas over those names.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::reader::{Reader, before_comment, count_distinct, first_word};
use super::source::Source;
use super::{Diagnostic, Format, Formula, FormulaKind, LoadError, Metric, Operand, Severity};

const VARIABLES: [&str; 4] = ["time", "inverseClock", "num_sockets", "num_numadomains"];

/// Whether `line` starts a group.
pub(super) fn recognizes(line: &str) -> bool {
    let word = first_word(line).0;
    word == "SHORT" || ["EVENTSET", "REQUIRE_NOHT"].iter().any(|it| word.eq_ignore_ascii_case(it))
}

/// A group's counters in capitals, each with any fault of its line.
type Counters = HashMap<String, Option<Diagnostic>>;

/// Reads groups, one from each file.
pub(super) fn read(reader: &mut Reader, sources: &[Arc<Source>]) -> Result<Format, LoadError> {
    let (mut names, mut metrics) = (Vec::new(), 0);
    for source in sources {
        let sections = Sections::split(reader, source);
        metrics += sections.metrics.len();
        let (events, counters) = read_events(reader, source, &sections.events);
        names.extend(events.iter().map(|event| event.name.clone()));
        for line in sections.metrics {
            reader.spend(&source.path, sections.summary.len())?;
            reader.begin();
            let Some(mut metric) = read_metric(reader, source, line, &counters) else { continue };
            metric.summary = sections.summary.into();
            metric.events = Arc::clone(&events);
            metric.groups.extend(source.path.file_stem().map(|stem| stem.to_string_lossy().into()));
            reader.end_metric(metric);
        }
    }
    let counts = &mut reader.document.counts;
    (counts.events, counts.metrics) = (Some(names.len()), Some(metrics));
    counts.groups = Some(sources.len());
    counts.distinct_names = count_distinct(names);
    Ok(Format::LikwidGroup)
}

#[derive(Default)]
struct Sections<'a> {
    summary: &'a str,
    events: Vec<&'a str>,
    metrics: Vec<&'a str>,
}

impl<'a> Sections<'a> {
    /// LIKWID ends a section at an empty line and ignores what follows. Here it runs to the next
    /// heading, so that no event or metric is lost to a stray empty line.
    fn split(reader: &mut Reader, source: &'a Arc<Source>) -> Self {
        let mut sections = Self::default();
        let mut section = None;
        for line in source.lines() {
            let (word, rest) = first_word(line);
            let is_alone = |heading: &str| {
                word.eq_ignore_ascii_case(heading) && before_comment(rest).is_empty()
            };
            // A metric's title may start with "Long" or "Short".
            match &mut section {
                _ if word == "LONG" || is_alone("LONG") => break,
                _ if is_alone("REQUIRE_NOHT") => {}
                _ if is_alone("EVENTSET") => section = Some(&mut sections.events),
                _ if is_alone("METRICS") => section = Some(&mut sections.metrics),
                Some(lines) if word != "SHORT" => lines.push(line),
                _ if word.eq_ignore_ascii_case("SHORT") => sections.summary = rest,
                _ => reader.warn(source.locate(line), "this line is in no section, and is ignored"),
            }
        }
        if sections.events.is_empty() {
            let start = source.lines().next().unwrap_or(&source.text[..0]);
            reader.error(source.locate(start), "this group has no `EVENTSET` with an event in it");
        }
        sections
    }
}

/// `PMC3` for `pmc3:EDGEDETECT`.
fn counter_of(alias: &str) -> String {
    alias.split(':').next().unwrap_or(alias).to_ascii_uppercase()
}

/// Reads lines of `COUNTER EVENT`. Options may follow either, with blanks around `:` and `=`.
fn read_events(
    reader: &mut Reader,
    source: &Arc<Source>,
    lines: &[&str],
) -> (Arc<[Operand]>, Counters) {
    let mut counters = Counters::new();
    let operand = |line: &&str| {
        reader.begin();
        // Each word that stands alone: where it starts, and its text with its options.
        let mut words: Vec<(&str, String)> = Vec::new();
        for word in before_comment(line).split_whitespace() {
            match words.last_mut() {
                Some((_, text)) if word.starts_with([':', '=']) || text.ends_with([':', '=']) => {
                    *text += word;
                }
                _ => words.push((word, word.into())),
            }
        }
        let [(counter_place, counter), (event_place, event), more @ ..] = &words[..] else {
            reader.error(source.locate(line), "expected a counter and an event");
            return None;
        };
        if let Some((word, _)) = more.first() {
            let why = "this word after the event is neither an option (`:`) nor a comment (`#`)";
            reader.leave_out(Severity::Error, source.locate(word), why);
        } else if counters.contains_key(&counter_of(counter)) {
            let why = "the group has another event on this counter";
            reader.leave_out(Severity::Warning, source.locate(counter_place), why);
        }
        counters.insert(counter_of(counter), reader.obstacle.take());
        let (name, options) = event.split_at(event.find(':').unwrap_or(event.len()));
        let alias = format!("{counter}{options}");
        Some(Operand { alias, name: name.into(), location: source.locate(event_place) })
    };
    (lines.iter().filter_map(operand).collect(), counters)
}

/// Reads `Title with spaces [unit] formula`.
fn read_metric(
    reader: &mut Reader,
    source: &Arc<Source>,
    line: &str,
    counters: &Counters,
) -> Option<Metric> {
    let is_known =
        |name: &str| VARIABLES.contains(&name) || counters.contains_key(&counter_of(name));
    // A title may hold a `#`, as in "Mean # of loads", so a comment must follow a formula.
    let commented = Some(before_comment(line)).filter(|start| {
        let formula = split_metric(start, &is_known).map_or("", |(_, formula)| formula);
        let is_number = |text: &str| text.parse::<f64>().is_ok();
        let rest_has_formula =
            names(line.rsplit(char::is_whitespace).next().unwrap_or("")).any(is_known);
        names(formula).any(is_known) || is_number(formula) && !rest_has_formula
    });
    let Some((title, text)) = split_metric(commented.unwrap_or(line), &is_known) else {
        reader.error(source.locate(line), "expected a title and then a formula");
        return None;
    };
    let bracketed = title.strip_suffix(']').and_then(|rest| rest.rsplit_once('['));
    let (name, unit) = bracketed.map_or((title, ""), |(name, unit)| (name.trim_end(), unit));
    let formula = Formula::new(FormulaKind::Likwid, text, source.locate(text));
    let mut metric = Metric::new(name, formula, source.locate(title));
    metric.unit = unit.into();

    // In "Level 2 - PMC0" and "Total time - PMC0" the dash may end the title.
    let (first, rest) = first_word(text);
    let may_be_prose = first.parse::<u32>().is_ok()
        || !counters.contains_key(&counter_of(first)) && first.chars().all(char::is_alphanumeric);
    if bracketed.is_none() && may_be_prose && rest.starts_with('-') {
        let why = "the metric is ambiguous: write its formula without blanks, or after a `[unit]`";
        reader.leave_out(Severity::Error, source.locate(text), why);
        return Some(metric);
    }
    let mut seen = HashSet::new();
    for word in names(text).filter(|word| seen.insert(*word)) {
        let location = source.locate(word);
        match counters.get(&counter_of(word)) {
            Some(fault) => reader.obstacle = reader.obstacle.take().or_else(|| fault.clone()),
            None if VARIABLES.contains(&word) => {
                metric.constants.push(Operand { alias: word.into(), name: word.into(), location });
            }
            None if matches!(word, "min" | "max" | "MIN" | "MAX") => {}
            None => reader.warn(location, format!("the group puts no event on `{word}`")),
        }
    }
    Some(metric)
}

/// The names in a formula, without their options.
fn names(formula: &str) -> impl Iterator<Item = &str> {
    let words = formula.split(|c: char| !c.is_alphanumeric() && !"_.:=".contains(c));
    words.filter_map(|word| word.split(':').next()).filter(|it| it.starts_with(char::is_alphabetic))
}

/// The title and the formula. For LIKWID the formula is the last word. Here it takes in each word
/// before it that an operator or a parenthesis ties to it.
fn split_metric<'a>(line: &'a str, is_known: &impl Fn(&str) -> bool) -> Option<(&'a str, &'a str)> {
    let balance =
        |word: &str| word.matches(')').count() as isize - word.matches('(').count() as isize;
    let last_word = |text: &'a str| text.rsplit(char::is_whitespace).next().unwrap_or(text);
    let (mut title, mut unclosed) = (line, 0);
    loop {
        let word = last_word(title);
        title = title[..title.len() - word.len()].trim_end();
        unclosed += balance(word);
        let before = last_word(title);
        // A title may end in `%`.
        let ends_in_remainder = || {
            let left = title.strip_suffix('%').map(|left| last_word(left.trim_end()));
            left.is_some_and(|left| names(left).any(|it| is_known(it) && it != "time"))
        };
        let is_tied = word.starts_with(['+', '-', '*', '/', '%', ','])
            || before.ends_with(['+', '-', '*', '/', '(', ','])
            || unclosed > 0 && names(before).all(|it| is_known(it) || matches!(it, "min" | "max"))
            || ends_in_remainder();
        // "Loss -PMC0" is LIKWID's own way to write a negative.
        let is_sign = word.len() > 1
            && word.starts_with('-')
            && !names(before).any(is_known)
            && before.ends_with(char::is_alphabetic);
        if !is_tied || is_sign || title.ends_with(']') || title.is_empty() {
            return (!title.is_empty()).then(|| (title, line[title.len()..].trim_start()));
        }
    }
}
