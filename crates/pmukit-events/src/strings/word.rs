//! Pieces of an event string that remember their place in it, and the numbers in them.

use core::fmt;
use core::num::IntErrorKind;
use core::ops::Range;

use super::{EventError, EventErrorKind as Kind};

/// A piece of an event list. It prints between backquotes, shortened if it is very long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Word<'a> {
    text: &'a str,
    start: usize,
}

/// How a dialect writes numbers. All of them take `0x`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Radix {
    /// Decimal, or octal after a zero.
    C,
    /// Decimal. perf's manual reads `010` as 8 and its program as 10, so that is refused.
    Perf,
    /// Hexadecimal even without `0x`.
    Hex,
}

impl<'a> Word<'a> {
    pub(super) fn whole(text: &'a str) -> Self {
        Self { text, start: 0 }
    }

    /// The text.
    pub fn as_str(self) -> &'a str {
        self.text
    }

    /// The bytes of the list that it covers.
    pub fn span(self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    /// An error that points at this word.
    #[cold]
    pub fn error(self, kind: Kind, message: impl fmt::Display) -> EventError {
        EventError::new(kind, self.span(), message)
    }

    pub(super) fn is_empty(self) -> bool {
        self.text.is_empty()
    }

    pub(super) fn bytes(self) -> &'a [u8] {
        self.text.as_bytes()
    }

    pub(super) fn is(self, name: &str) -> bool {
        self.text.eq_ignore_ascii_case(name)
    }

    /// The text before byte `end`.
    #[inline(always)]
    pub(super) fn before(self, end: usize) -> Self {
        Self { text: self.text.get(..end).unwrap_or(self.text), ..self }
    }

    /// The text from byte `start` on.
    #[inline(always)]
    pub(super) fn after(self, start: usize) -> Self {
        let text = self.text.get(start..).unwrap_or_default();
        Self { text, start: self.span().end - text.len() }
    }

    pub(super) fn strip_prefix(self, prefix: &str) -> Option<Self> {
        self.before(prefix.len()).is(prefix).then(|| self.after(prefix.len()))
    }

    pub(super) fn strip_suffix(self, suffix: &str) -> Option<Self> {
        let end = self.text.len().checked_sub(suffix.len())?;
        self.after(end).is(suffix).then(|| self.before(end))
    }

    /// Without white space or a byte-order mark at either end.
    #[inline(always)]
    pub(super) fn trim(self) -> Self {
        let ends = self.bytes().first().zip(self.bytes().last());
        if ends.is_none_or(|(first, last)| first.is_ascii_graphic() && last.is_ascii_graphic()) {
            return self;
        }
        self.trim_ends()
    }

    #[cold]
    fn trim_ends(self) -> Self {
        let blank = |c: char| c.is_whitespace() || c == '\u{feff}';
        let rest = self.after(self.text.len() - self.text.trim_start_matches(blank).len());
        rest.before(rest.text.trim_end_matches(blank).len())
    }

    /// What stands before byte `at`, trimmed, and what follows that byte.
    #[inline(always)]
    pub(super) fn cut_at(self, at: Option<usize>) -> (Self, Option<Self>) {
        match at {
            Some(at) => (self.before(at).trim(), Some(self.after(at + 1))),
            None => (self.trim(), None),
        }
    }

    /// What stands before the first `separator`, trimmed, and what follows it.
    #[inline(always)]
    pub(super) fn cut(self, separator: u8) -> (Self, Option<Self>) {
        self.cut_at(self.bytes().iter().position(|&byte| byte == separator))
    }

    /// Whether it is written like a number, however large.
    pub(super) fn is_numeric(self) -> bool {
        match self.bytes() {
            [b'0', b'x' | b'X', digits @ ..] => digits.iter().all(u8::is_ascii_hexdigit),
            digits => !digits.is_empty() && digits.iter().all(u8::is_ascii_digit),
        }
    }

    pub(super) fn number(self, radix: Radix) -> Result<u64, EventError> {
        let (digits, base) = match (self.bytes(), radix) {
            ([b'0', b'x' | b'X', ..], _) => (self.after(2), 16),
            (_, Radix::Hex) => (self, 16),
            ([b'0', _, ..], Radix::C) => (self, 8),
            _ => (self, 10),
        };
        let value = u64::from_str_radix(digits.text, base).map_err(|error| {
            let negative = self.strip_prefix("-").is_some_and(Self::is_numeric);
            if negative || *error.kind() == IntErrorKind::PosOverflow {
                self.error(Kind::OutOfRange, format_args!("{self} is out of range"))
            } else {
                self.error(Kind::NotANumber, format_args!("{self} is not a number"))
            }
        })?;
        if base == 10 && value > 9 && self.text.starts_with('0') {
            let message = format_args!("{self} could be octal or decimal; write it with 0x");
            return Err(self.error(Kind::Ambiguous, message));
        }
        Ok(value)
    }
}

impl fmt::Display for Word<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const LONGEST: usize = 100;
        let shown = &self.text[..self.text.floor_char_boundary(LONGEST)];
        f.write_str("`")?;
        for c in shown.chars() {
            if c.is_control() { c.escape_default().fmt(f)? } else { c.fmt(f)? }
        }
        f.write_str(if shown.len() < self.text.len() { "...`" } else { "`" })
    }
}

/// The trimmed pieces of `text` between separators. `None` has no piece, and empty text has one.
#[inline(always)]
pub(super) fn fields<'a>(
    mut text: Option<Word<'a>>,
    is_separator: impl Fn(u8) -> bool + Clone,
) -> impl Iterator<Item = Word<'a>> + Clone {
    core::iter::from_fn(move || {
        let rest = text?;
        let field;
        (field, text) = rest.cut_at(rest.bytes().iter().position(|&byte| is_separator(byte)));
        Some(field)
    })
}
