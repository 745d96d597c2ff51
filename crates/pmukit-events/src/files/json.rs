//! The JSON objects of Intel's and Linux's files, which share their keys. Values are borrowed from
//! the file, so each knows its place and a bad one spoils only its own entry.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::Location;
use super::reader::{Radix, Reader};
use super::source::Source;

/// A JSON value that has not been interpreted yet.
#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    source: &'a Arc<Source>,
    json: &'a str,
}

impl<'a> Value<'a> {
    pub(super) fn whole(source: &'a Arc<Source>) -> Self {
        Self { source, json: &source.text }
    }

    pub(super) fn inner(self, raw: &'a RawValue) -> Self {
        Self { source: self.source, json: raw.get() }
    }

    /// A string without its quotes, or any other value, as the file spells it.
    pub(super) fn written(self) -> &'a str {
        let unquoted = self.json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        unquoted.unwrap_or(self.json).trim()
    }

    pub(super) fn text(self) -> Cow<'a, str> {
        let unescaped = self.json.contains('\\').then(|| serde_json::from_str::<String>(self.json));
        match unescaped {
            Some(Ok(text)) => Cow::Owned(text.trim().into()),
            _ => Cow::Borrowed(self.written()),
        }
    }

    pub(super) fn location(self) -> Location {
        self.source.locate(self.written())
    }

    /// Whether it is one of the spellings of "none" other than zero.
    pub(super) fn is_blank(self) -> bool {
        matches!(self.written(), "" | "na" | "NA" | "null")
    }

    /// A number, where "none" is 0.
    pub(super) fn number<T: TryFrom<u64> + Default>(self, reader: &mut Reader) -> Option<T> {
        if self.is_blank() || self.written() == "0" {
            return Some(T::default());
        }
        reader.number(self.location(), Radix::Prefixed)
    }

    /// A list of numbers with commas between them.
    pub(super) fn numbers<T: TryFrom<u64>>(self, reader: &mut Reader) -> Option<Vec<T>> {
        if self.is_blank() {
            return Some(Vec::new());
        }
        let items = self.written().split(',').map(|item| self.source.locate(item.trim()));
        items.map(|item| reader.number(item, Radix::Prefixed)).collect()
    }

    /// Reads the value as a `T`, or reports where that failed.
    pub(super) fn parse<T: Deserialize<'a>>(self, reader: &mut Reader) -> Option<T> {
        serde_json::from_str(self.json).map_err(|error| self.report(reader, &error)).ok()
    }

    fn report(self, reader: &mut Reader, error: &serde_json::Error) {
        let line = self.json.split('\n').nth(error.line().saturating_sub(1)).unwrap_or(self.json);
        let (line, column) = if error.is_eof() {
            (self.json.trim_end(), self.json.trim_end().len())
        } else {
            (line, error.column())
        };
        let start = line.floor_char_boundary(column.saturating_sub(1));
        let culprit = &line[start..line.ceil_char_boundary((start + 1).min(line.len()))];
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        reader.error(self.source.locate(culprit), format!("malformed JSON: {cause}"));
    }

    /// The items of an array.
    pub(super) fn items(self, reader: &mut Reader) -> Vec<Self> {
        let items: Vec<&RawValue> = self.parse(reader).unwrap_or_default();
        items.into_iter().map(|item| self.inner(item)).collect()
    }

    /// Calls `visit` with each key and value of an object, and says whether it was one.
    pub(super) fn members(self, reader: &mut Reader, mut visit: impl FnMut(Self, Self)) -> bool {
        let mut deserializer = serde_json::Deserializer::from_str(self.json);
        let members = Members(|key, value| visit(self.inner(key), self.inner(value)));
        let outcome = deserializer.deserialize_map(members).and_then(|()| deserializer.end());
        outcome.map_err(|error| self.report(reader, &error)).is_ok()
    }

    /// Reads an object with the keys of an event or metric.
    pub(super) fn entry(self, reader: &mut Reader) -> Option<Entry<'a>> {
        let mut entry = Entry::default();
        let mut unknown = Vec::new();
        let is_object = self.members(reader, |key, value| match entry.slot(key.written()) {
            Some(slot) => *slot = Some(value).filter(|value| value.json != "null"),
            None if is_ignored(key.written()) => {}
            None => unknown.push(key),
        });
        for key in unknown {
            let Some(meant) = misspelt_key(key.written()) else { continue };
            let matters = SELECTING_KEYS.contains(&meant)
                && entry.slot(meant).is_some_and(|slot| slot.is_none());
            entry.is_doubtful |= matters;
            let outcome = if matters { "the event is left out" } else { "it is ignored" };
            reader.warn(key.location(), format!("unknown key, so {outcome}; is `{meant}` meant?"));
        }
        is_object.then_some(entry)
    }

    /// The brace that opens an object: the place of a key that it lacks.
    pub(super) fn opening(self) -> Location {
        let json = self.json.trim_start();
        self.source.locate(&json[..json.ceil_char_boundary(json.len().min(1))])
    }

    pub(super) fn size(self) -> usize {
        self.json.len()
    }
}

/// The text of an optional value.
pub(super) fn text_of(value: Option<Value<'_>>) -> String {
    value.map(|value| value.text().into_owned()).unwrap_or_default()
}

/// The names in a list such as `Frontend;TopdownL1`.
pub(super) fn names_in(list: Option<Value<'_>>) -> Vec<String> {
    let list = text_of(list);
    list.split(';').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect()
}

struct Members<F>(F);

impl<'a, F: FnMut(&'a RawValue, &'a RawValue)> Visitor<'a> for Members<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some((key, value)) = map.next_entry()? {
            (self.0)(key, value);
        }
        Ok(())
    }
}

// Not derived: the files' own tools accept a repeated key, and misspelt keys need their places.
macro_rules! entry {
    ($($field:ident: $key:literal,)*) => {
        /// One event or metric.
        #[derive(Clone, Copy, Default)]
        pub(super) struct Entry<'a> {
            $(pub(super) $field: Option<Value<'a>>,)*
            /// One of [`SELECTING_KEYS`] seems to be misspelt.
            pub(super) is_doubtful: bool,
        }

        const KEYS: &[&str] = &[$($key),*];

        impl<'a> Entry<'a> {
            fn slot(&mut self, key: &str) -> Option<&mut Option<Value<'a>>> {
                match key {
                    $($key => Some(&mut self.$field),)*
                    _ => None,
                }
            }

            /// This entry, with whatever it lacks taken from `base`.
            pub(super) fn over(self, base: &Self) -> Self {
                let is_doubtful = self.is_doubtful || base.is_doubtful;
                Self { $($field: self.$field.or(base.$field),)* is_doubtful }
            }
        }
    };
}

entry! {
    event_name: "EventName",
    standard_name: "ArchStdEvent",
    summary: "BriefDescription",
    details: "PublicDescription",
    unit: "Unit",
    code: "EventCode",
    config: "ConfigCode",
    unit_mask: "UMask",
    second_unit_mask: "UMaskExt",
    counters: "Counter",
    counters_without_smt: "CounterHTOff",
    threshold: "CounterMask",
    invert: "Invert",
    edge: "EdgeDetect",
    equal: "Equal",
    any_thread: "AnyThread",
    registers: "MSRIndex",
    register_value: "MSRValue",
    restriction: "ProgrammingRestriction",
    alone: "TakenAlone",
    pebs: "PEBS",
    precise: "Precise",
    pebs_record: "CollectPEBSRecord",
    deprecated: "Deprecated",
    errata: "Errata",
    period: "SampleAfterValue",
    metric_name: "MetricName",
    legacy_name: "LegacyName",
    metric_groups: "MetricGroup",
    expression: "MetricExpr",
    threshold_expression: "MetricThreshold",
    scale_unit: "ScaleUnit",
    formula: "Formula",
    events: "Events",
    constants: "Constants",
    unit_of_measure: "UnitOfMeasure",
    level: "Level",
    parent: "ParentCategory",
    metric_threshold: "Threshold",
    threshold_metrics: "ThresholdMetrics",
}

/// Keys without which an event still encodes, but counts something else.
const SELECTING_KEYS: [&str; 9] = [
    "UMask",
    "UMaskExt",
    "CounterMask",
    "Invert",
    "EdgeDetect",
    "AnyThread",
    "MSRIndex",
    "MSRValue",
    "Unit",
];

/// Common keys that say nothing we use. Listing them spares a search for a misspelling.
fn is_ignored(key: &str) -> bool {
    matches!(
        key,
        "PEBScounters"
            | "PDISTCounter"
            | "PDIR_COUNTER"
            | "PRECISE_STORE"
            | "Data_LA"
            | "L1_Hit_Indication"
            | "Offcore"
            | "Offmodule"
            | "Speculative"
            | "ELLC"
            | "CounterType"
            | "FCMask"
            | "PortMask"
    )
}

fn misspelt_key(key: &str) -> Option<&'static str> {
    let is_near = |known: &&str| {
        key.eq_ignore_ascii_case(known)
            || known.len().abs_diff(key.len()) <= 1 && strsim::osa_distance(key, known) == 1
    };
    KEYS.iter().copied().find(is_near)
}
