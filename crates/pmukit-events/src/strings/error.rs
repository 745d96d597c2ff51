//! What is wrong with an event string, and where.

use alloc::boxed::Box;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;
use core::ops::Range;

use super::Syntax;

/// The kind of an [`EventError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EventErrorKind {
    /// The text does not follow the dialect's grammar.
    Malformed,
    /// The text has more than one reading.
    Ambiguous,
    /// No event has this name.
    UnknownEvent,
    /// The event has no such mask.
    UnknownMask,
    /// The event selects nothing without a mask.
    MaskRequired,
    /// These masks do not go together.
    MasksNotCombinable,
    /// The dialect has no such modifier.
    UnknownModifier,
    /// The modifier exists, but not on this CPU or for this event.
    UnsupportedModifier,
    /// The modifier needs a value.
    MissingValue,
    /// The value is not a number.
    NotANumber,
    /// The value does not fit its field.
    OutOfRange,
    /// The modifier has two different values.
    SetTwice,
    /// The event is well formed, and this machine has no way to count it.
    Unavailable,
    /// The dialect asked for has no way to write the event.
    Untranslatable,
}

impl EventErrorKind {
    /// Its name in JSON, such as `unknown-mask`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Malformed => "malformed",
            Self::Ambiguous => "ambiguous",
            Self::UnknownEvent => "unknown-event",
            Self::UnknownMask => "unknown-mask",
            Self::MaskRequired => "mask-required",
            Self::MasksNotCombinable => "masks-not-combinable",
            Self::UnknownModifier => "unknown-modifier",
            Self::UnsupportedModifier => "unsupported-modifier",
            Self::MissingValue => "missing-value",
            Self::NotANumber => "not-a-number",
            Self::OutOfRange => "out-of-range",
            Self::SetTwice => "set-twice",
            Self::Unavailable => "unavailable",
            Self::Untranslatable => "untranslatable",
        }
    }
}

/// A fault in an event string. It prints as its message, then its [`help`](Self::help).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventError(Box<Fault>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Fault {
    kind: EventErrorKind,
    span: Range<usize>,
    message: String,
    suggestions: Vec<String>,
    dialects: Vec<Syntax>,
}

impl EventError {
    /// A fault in these bytes of the list.
    #[cold]
    pub fn new(kind: EventErrorKind, span: Range<usize>, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self(Fault { kind, span, message, suggestions: Vec::new(), dialects: Vec::new() }.into())
    }

    /// Adds texts that could stand in the span, the likeliest first.
    #[must_use]
    #[doc(hidden)]
    pub fn with_suggestions(mut self, suggestions: Vec<String>) -> Self {
        self.0.suggestions = suggestions;
        self
    }

    /// Adds the dialects in which the string is right as it stands.
    #[must_use]
    #[doc(hidden)]
    pub fn with_dialects(mut self, dialects: Vec<Syntax>) -> Self {
        self.0.dialects = dialects;
        self
    }

    /// The kind of fault.
    pub fn kind(&self) -> EventErrorKind {
        self.0.kind
    }

    /// The bytes of the list that are at fault.
    pub fn span(&self) -> Range<usize> {
        self.0.span.clone()
    }

    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Texts that could stand in the span, the likeliest first.
    pub fn suggestions(&self) -> &[String] {
        &self.0.suggestions
    }

    /// The dialects in which the string is right as it stands.
    pub fn dialects(&self) -> &[Syntax] {
        &self.0.dialects
    }

    /// The way out, if one is known: another dialect, else another spelling.
    pub fn help(&self) -> Option<String> {
        let either = |choices: Vec<String>| match choices.split_last() {
            Some((last, others @ [_, ..])) => alloc::format!("{} or {last}", others.join(", ")),
            _ => choices.concat(),
        };
        if !self.dialects().is_empty() {
            let flags = self.dialects().iter().map(|syntax| alloc::format!("`--syntax {syntax}`"));
            return Some(alloc::format!("it is valid with {}", either(flags.collect())));
        }
        let names: Vec<_> =
            self.suggestions().iter().map(|name| alloc::format!("`{name}`")).collect();
        (!names.is_empty()).then(|| alloc::format!("did you mean {}?", either(names)))
    }
}

impl fmt::Display for EventError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        self.help().map_or(Ok(()), |help| write!(f, "; {help}"))
    }
}

impl core::error::Error for EventError {}
