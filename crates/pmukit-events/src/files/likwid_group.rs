//! LIKWID's performance groups: events on named counters, and formulas over those names.

use std::collections::HashSet;
use std::sync::Arc;

use super::reader::{Reader, count_distinct, first_word};
use super::source::Source;
use super::{Format, Formula, FormulaKind, LoadError, Metric, Operand};

const VARIABLES: [&str; 4] = ["time", "inverseClock", "num_sockets", "num_numadomains"];

/// Whether `line` starts a group.
pub(super) fn recognizes(line: &str) -> bool {
    matches!(first_word(line).0, "SHORT" | "EVENTSET" | "REQUIRE_NOHT")
}

/// Reads groups, one from each file.
pub(super) fn read(reader: &mut Reader, sources: &[Arc<Source>]) -> Result<Format, LoadError> {
    let (mut names, mut metrics) = (Vec::new(), 0);
    for source in sources {
        let sections = Sections::split(reader, source);
        names.extend(sections.events.iter().map(|line| first_word(line).1));
        metrics += sections.metrics.len();
        let events = read_events(reader, source, &sections.events);
        let counters = events.iter().map(|event| counter_of(&event.alias)).collect();
        for line in sections.metrics {
            reader.spend(&source.path, sections.summary.len())?;
            let Some(mut metric) = read_metric(reader, source, line, &counters) else { continue };
            metric.summary = sections.summary.into();
            metric.events = Arc::clone(&events);
            metric.groups.extend(source.path.file_stem().map(|stem| stem.to_string_lossy().into()));
            reader.document.metrics.push(metric);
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
        let mut heading = "";
        for line in source.lines() {
            match (first_word(line), heading) {
                (("LONG", _), _) => break,
                (("SHORT", summary), _) => sections.summary = summary,
                (("REQUIRE_NOHT", ""), _) => {}
                ((word @ ("EVENTSET" | "METRICS"), ""), _) => heading = word,
                (_, "EVENTSET") => sections.events.push(line),
                (_, "METRICS") => sections.metrics.push(line),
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

/// `PMC3` for `PMC3:EDGEDETECT`.
fn counter_of(alias: &str) -> &str {
    alias.split(':').next().unwrap_or(alias)
}

fn read_events(reader: &mut Reader, source: &Arc<Source>, lines: &[&str]) -> Arc<[Operand]> {
    let mut counters = HashSet::new();
    let operand = |line: &&str| {
        let (alias, rest) = first_word(line);
        let (name, _) = first_word(rest);
        if name.is_empty() {
            reader.error(source.locate(line), "expected a counter and an event");
            return None;
        }
        if !counters.insert(counter_of(alias).to_owned()) {
            reader.warn(source.locate(alias), "the group has another event on this counter");
        }
        Some(Operand { alias: alias.into(), name: name.into(), location: source.locate(name) })
    };
    lines.iter().filter_map(operand).collect()
}

/// Reads `Title with spaces [unit] formula`.
fn read_metric(
    reader: &mut Reader,
    source: &Arc<Source>,
    line: &str,
    counters: &HashSet<&str>,
) -> Option<Metric> {
    let Some((title, text)) = line.rsplit_once(char::is_whitespace) else {
        reader.error(source.locate(line), "expected a title and then a formula");
        return None;
    };
    let title = title.trim_end();
    let bracketed = title.strip_suffix(']').and_then(|rest| rest.rsplit_once('['));
    let (name, unit) = bracketed.map_or((title, ""), |(name, unit)| (name.trim_end(), unit));
    let formula = Formula::read(reader, FormulaKind::Likwid, text, source.locate(text));
    let mut metric = Metric::new(name, formula, source.locate(title));
    metric.unit = unit.into();

    let mut seen = HashSet::new();
    let words = text.split(|c: char| !c.is_alphanumeric() && !"_.:=".contains(c)).map(counter_of);
    for word in words.filter(|word| word.starts_with(char::is_alphabetic) && seen.insert(*word)) {
        let location = source.locate(word);
        if VARIABLES.contains(&word) {
            metric.constants.push(Operand { alias: word.into(), name: word.into(), location });
        } else if !counters.contains(word) {
            reader.warn(location, format!("the group puts no event on `{word}`"));
        }
    }
    Some(metric)
}
