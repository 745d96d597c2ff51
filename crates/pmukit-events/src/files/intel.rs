//! Intel's perfmon files: events, metrics and retirement latencies.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::json::{Members, Value, names_in, text_of};
use super::json_entry::Entry;
use super::reader::{Radix, Reader, count_distinct};
use super::source::Source;
use super::{
    Architecture, Format, Formula, FormulaKind, LoadError, Metric, Operand, RetireLatency,
    Severity, Threshold, json_event, linux,
};

/// Reads a file that is one JSON object.
pub(super) fn read(reader: &mut Reader, source: &Arc<Source>) -> Result<Format, LoadError> {
    reader.document.architecture = Some(Architecture::Intel);
    let (whole, mut format) = (Value::whole(source), None);
    if let Err(error) = whole.visit_object(Root { reader, whole, format: &mut format }) {
        whole.report(reader, &error);
        format.get_or_insert(Format::IntelEvents);
    }
    let reason = "the JSON object has no `Events`, `Metrics` or `Data`";
    format.ok_or_else(|| LoadError::Unrecognized { path: source.path.clone(), reason })
}

/// Reads the file's outermost object.
struct Root<'a, 'r> {
    reader: &'r mut Reader,
    whole: Value<'a>,
    format: &'r mut Option<Format>,
}

impl<'a> Visitor<'a> for Root<'a, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        let Self { reader, whole, format } = self;
        while let Some(key) = map.next_key()? {
            match &*whole.inner(key).written().to_ascii_lowercase() {
                "events" => {
                    *format = Some(Format::IntelEvents);
                    map.next_value_seed(Events { reader, whole })?;
                }
                "metrics" => {
                    *format = Some(Format::IntelMetrics);
                    read_metrics(reader, whole.inner(map.next_value()?));
                }
                "data" => {
                    *format = Some(Format::IntelLatency);
                    read_latencies(reader, whole.inner(map.next_value()?));
                }
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

/// Reads each event as the parser reaches it. These are the largest files, so their text is
/// scanned only once.
struct Events<'a, 'r> {
    reader: &'r mut Reader,
    whole: Value<'a>,
}

impl<'a> DeserializeSeed<'a> for Events<'a, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'a> Visitor<'a> for Events<'a, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of events")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut events: A) -> Result<(), A::Error> {
        let Self { reader, whole } = self;
        let (mut count, mut names) = (0, Vec::new());
        loop {
            let (mut entry, mut odd, mut first_key) = (Entry::default(), Vec::new(), None);
            let members = Members(whole, |key, value| {
                first_key.get_or_insert(key);
                entry.set(key, value, &mut odd);
            });
            if events.next_element_seed(members)?.is_none() {
                break;
            }
            let first_key =
                first_key.ok_or_else(|| A::Error::custom("an event cannot be empty"))?;
            count += 1;
            reader.begin();
            entry.review(reader, &odd);
            entry.check_spelling(reader);
            names.extend(read_event(reader, first_key, &entry));
        }
        reader.document.counts.events = Some(count);
        reader.document.counts.distinct_names = count_distinct(names);
        Ok(())
    }
}

/// Reads one event, and gives its name even if it has errors.
fn read_event<'a>(reader: &mut Reader, object: Value<'_>, entry: &Entry<'a>) -> Option<&'a str> {
    let name = required(reader, object, entry.event_name, "EventName")?;
    if required(reader, object, entry.code, "EventCode").is_some() {
        if entry.unit.is_none() {
            check_core_widths(reader, entry);
        }
        json_event::read(reader, entry, name);
    }
    Some(name.written())
}

/// Linux's files hold wider codes and masks, but in Intel's each is one byte of the selector.
fn check_core_widths(reader: &mut Reader, entry: &Entry<'_>) {
    for list in [entry.code, entry.unit_mask].into_iter().flatten() {
        let parse = |number| Radix::Prefixed.parse(number);
        if list.listed().any(|number| parse(number).is_some_and(|value| value > 0xff)) {
            reader.error(list.location(), "a core event's code and mask are at most 0xFF");
        }
    }
}

fn required<'a>(
    reader: &mut Reader,
    object: Value<'_>,
    value: Option<Value<'a>>,
    key: &str,
) -> Option<Value<'a>> {
    if value.is_none() {
        reader.error(object.opening(), format!("this entry has no `{key}`"));
    }
    value
}

fn read_metrics(reader: &mut Reader, list: Value<'_>) {
    let items = list.items(reader);
    let mut groups = Vec::new();
    let mut latest_of_level = HashMap::new();
    for item in &items {
        reader.begin();
        let Some(entry) = item.entry(reader) else { continue };
        entry.check_spelling(reader);
        groups.extend(names_in(entry.metric_groups));
        let name = required(reader, *item, entry.metric_name, "MetricName");
        let formula = required(reader, *item, entry.formula, "Formula");
        let (Some(name), Some(formula)) = (name, formula) else { continue };

        let mut metric = Metric::new(&name.text(), self::formula(formula), name.location());
        metric.legacy_name = entry.legacy_name.map(|name| name.text().into());
        metric.summary = text_of(entry.summary);
        metric.events = operands(reader, entry.events).into();
        metric.constants = operands(reader, entry.constants);
        metric.unit = text_of(entry.unit_of_measure);
        metric.groups = names_in(entry.metric_groups);
        metric.parent = Some(text_of(entry.parent)).filter(|parent| !parent.is_empty());
        metric.locate_with = names_in(entry.locate_with);
        reader.leniently(|reader| {
            metric.level = entry.level.and_then(|level| level.number(reader));
            metric.threshold = entry.metric_threshold.and_then(|value| threshold(reader, value));
        });
        // Each metric follows its parent, which Ice Lake-SP's file does not always name.
        if let Some(level) = metric.level {
            let above = level.checked_sub(1).and_then(|above| latest_of_level.get(&above));
            metric.parent = metric.parent.or_else(|| above.cloned());
            latest_of_level.insert(level, metric.name.clone());
        }
        linux::read_scale(reader, &entry, &mut metric);
        check_aliases(reader, &metric);
        reader.end_metric(metric);
    }
    reader.document.counts.metrics = Some(items.len());
    reader.document.counts.groups = count_distinct(groups);
}

fn formula(text: Value<'_>) -> Formula {
    Formula::new(FormulaKind::Intel, &text.text(), text.location())
}

/// Reads `[{"Name": .., "Alias": ..}]`. A threshold's list has `Value` for `Name`.
fn operands(reader: &mut Reader, list: Option<Value<'_>>) -> Vec<Operand> {
    let items = list.map(|list| list.items(reader)).unwrap_or_default();
    let operand = |item: Value<'_>| {
        let (mut name, mut alias) = (None, None);
        let is_object = item.members(reader, |key, value| {
            if key.is("Name") || key.is("Value") {
                name = Some(value);
            } else if key.is("Alias") {
                alias = Some(value);
            }
        });
        if !is_object {
            return None;
        }
        let name = required(reader, item, name, "Name")?;
        let alias = required(reader, item, alias, "Alias")?.text().into();
        Some(Operand { alias, name: name.text().into(), location: name.location() })
    };
    items.into_iter().filter_map(operand).collect()
}

/// Until 2024 a threshold was free text, such as `> 15`, which is passed over.
fn threshold(reader: &mut Reader, object: Value<'_>) -> Option<Threshold> {
    let entry = Some(object).filter(|object| object.is_object())?.entry(reader)?;
    let text = entry.formula.filter(|text| !text.is_blank())?;
    let metrics = operands(reader, entry.threshold_metrics);
    Some(Threshold { formula: formula(text), metrics })
}

fn check_aliases(reader: &mut Reader, metric: &Metric) {
    const BUILT_IN: [&str; 8] =
        ["min", "max", "if", "else", "and", "or", "not", "DURATIONTIMEINSECONDS"];
    let mut known = HashSet::from(BUILT_IN);
    let mut meanings = HashMap::new();
    for Operand { alias, name, location } in metric.events.iter().chain(&metric.constants) {
        known.insert(alias);
        if meanings.insert(alias, name).is_some_and(|earlier| earlier != name) {
            let why = format_args!("the metric gives `{alias}` two meanings");
            reader.leave_out(Severity::Error, location.clone(), why);
        }
    }
    let location = &metric.formula.location;
    for word in location.text().split(|c: char| !c.is_alphanumeric() && !"_.\\".contains(c)) {
        if word.starts_with(char::is_alphabetic) && known.insert(word) {
            let message = "the metric's `Events` and `Constants` have no such alias";
            reader.warn(location.narrow(word), message);
        }
    }
}

fn read_latencies(reader: &mut Reader, table: Value<'_>) {
    #[derive(Deserialize)]
    #[serde(rename_all = "UPPERCASE")]
    struct Cycles {
        #[serde(alias = "min", alias = "Min")]
        min: f64,
        #[serde(alias = "mean", alias = "Mean")]
        mean: f64,
        #[serde(alias = "max", alias = "Max")]
        max: f64,
    }

    let mut members = Vec::new();
    table.members(reader, |event, cycles| members.push((event, cycles)));
    for &(event, cycles) in &members {
        if let Some(Cycles { min, mean, max }) = cycles.parse(reader) {
            let event = event.text().into();
            reader.document.latencies.push(RetireLatency { event, min, mean, max });
        }
    }
    reader.document.counts.events = Some(members.len());
    reader.document.counts.distinct_names =
        count_distinct(members.iter().map(|(event, _)| event.written()));
}
