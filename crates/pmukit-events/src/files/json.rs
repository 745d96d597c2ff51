//! The JSON objects of Intel's and Linux's files, which share their keys. Values are borrowed from
//! the file, so each knows its place and a bad one spoils only its own entry.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;
use smallvec::SmallVec;

use super::Location;
use super::json_entry::Entry;
use super::reader::{Radix, Reader};
use super::source::Source;

/// Every event has several short lists, which would be most of a file's allocations.
pub(super) type List<T> = SmallVec<[T; 8]>;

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
        unquoted.unwrap_or(self.json).trim_ascii()
    }

    pub(super) fn text(self) -> Cow<'a, str> {
        let escape = memchr::memchr(b'\\', self.json.as_bytes());
        match escape.map(|_| serde_json::from_str::<String>(self.json)) {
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

    /// Whether it is "none" or zero.
    pub(super) fn is_nothing(self) -> bool {
        self.is_blank() || Radix::Prefixed.parse(self.written()) == Some(0)
    }

    pub(super) fn is_null(self) -> bool {
        self.json == "null"
    }

    pub(super) fn is_object(self) -> bool {
        self.json.starts_with('{')
    }

    /// Whether it is the string `word`, in any letter case.
    pub(super) fn is(self, word: &str) -> bool {
        self.written().eq_ignore_ascii_case(word)
    }

    /// A number, where "none" is 0.
    pub(super) fn number<T: TryFrom<u64> + Default>(self, reader: &mut Reader) -> Option<T> {
        match self.written() {
            "0" | "false" => Some(T::default()),
            "true" => T::try_from(1).ok(),
            _ if self.is_blank() => Some(T::default()),
            digits => self.item(reader, digits),
        }
    }

    fn item<T: TryFrom<u64>>(self, reader: &mut Reader, digits: &str) -> Option<T> {
        // A spreadsheet or a data frame writes a whole number as `2.0`.
        let digits = digits.strip_suffix(".0").unwrap_or(digits);
        let valid = Radix::Prefixed.parse(digits).and_then(|number| number.try_into().ok());
        valid.or_else(|| reader.number(self.source.locate(digits), Radix::Prefixed))
    }

    /// A list of numbers with commas between them.
    pub(super) fn numbers<T: TryFrom<u64>>(self, reader: &mut Reader) -> Option<List<T>> {
        if self.is_blank() {
            return Some(List::new());
        }
        let mut numbers = List::new();
        for digits in self.listed() {
            numbers.push(self.item(reader, digits)?);
        }
        Some(numbers)
    }

    /// The pieces between its commas.
    pub(super) fn listed(self) -> impl Iterator<Item = &'a str> {
        // On short text an array is a quicker pattern than a lone character.
        self.written().split([',']).map(str::trim_ascii)
    }

    /// Reads the value as a `T`, or reports where that failed.
    pub(super) fn parse<T: Deserialize<'a>>(self, reader: &mut Reader) -> Option<T> {
        serde_json::from_str(self.json).map_err(|error| self.report(reader, &error)).ok()
    }

    pub(super) fn report(self, reader: &mut Reader, error: &serde_json::Error) {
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
    pub(super) fn members(self, reader: &mut Reader, visit: impl FnMut(Self, Self)) -> bool {
        let outcome = self.visit_object(Members(self, visit));
        outcome.map_err(|error| self.report(reader, &error)).is_ok()
    }

    pub(super) fn visit_object<V: Visitor<'a>>(self, visitor: V) -> serde_json::Result<V::Value> {
        let mut deserializer = serde_json::Deserializer::from_str(self.json);
        let value = deserializer.deserialize_map(visitor)?;
        deserializer.end().map(|()| value)
    }

    /// Reads an object with the keys of an event or metric.
    pub(super) fn entry(self, reader: &mut Reader) -> Option<Entry<'a>> {
        let (mut entry, mut odd) = (Entry::default(), Vec::new());
        let is_object = self.members(reader, |key, value| entry.set(key, value, &mut odd));
        entry.review(reader, &odd);
        is_object.then_some(entry)
    }

    /// The brace that opens this object, or the one that has this as its first key. It is the place
    /// of a key that the object lacks.
    pub(super) fn opening(self) -> Location {
        let text = &self.source.text;
        let end = text.ceil_char_boundary(self.source.locate(self.json).span().start + 1);
        let brace = text[..end].rfind('{').map_or(self.json, |at| &text[at..=at]);
        self.source.locate(brace)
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

/// Visits each key and value of an object in the same file as the first field.
pub(super) struct Members<'a, F>(pub(super) Value<'a>, pub(super) F);

impl<'a, F: FnMut(Value<'a>, Value<'a>)> Visitor<'a> for Members<'a, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        let Self(file, mut visit) = self;
        while let Some((Key(key), value)) = map.next_entry()? {
            match key {
                Cow::Borrowed(json) => visit(Value { json, ..file }, file.inner(value)),
                // It has no place in the file, and may be one that matters.
                Cow::Owned(key) if key.is_ascii() => {
                    return Err(A::Error::custom(format_args!("write the key {key:?} plainly")));
                }
                Cow::Owned(_) => {}
            }
        }
        Ok(())
    }
}

impl<'a, F: FnMut(Value<'a>, Value<'a>)> DeserializeSeed<'a> for Members<'a, F> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

/// Quicker to read than a raw value, and as much a slice of the file.
#[derive(Deserialize)]
#[serde(transparent)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);
