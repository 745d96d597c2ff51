//! Files that were read, places in them, and the faults found there.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// One file's text, without a byte-order mark and with every line ending in `\n`.
pub(super) struct Source {
    pub(super) path: PathBuf,
    pub(super) text: String,
    /// Some bytes were not UTF-8, and each stands in the text as U+FFFD.
    is_damaged: bool,
    line_starts: OnceLock<Vec<usize>>,
}

impl Source {
    pub(super) fn new(path: PathBuf, bytes: &[u8]) -> Arc<Self> {
        let text = String::from_utf8_lossy(bytes);
        let is_damaged = matches!(text, Cow::Owned(_));
        let mut text = text.into_owned();
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        if memchr::memchr(b'\r', text.as_bytes()).is_some() {
            text = text.replace("\r\n", "\n").replace('\r', "\n");
        }
        Arc::new(Self { path, text, is_damaged, line_starts: OnceLock::new() })
    }

    /// For each line with bytes that are not UTF-8: the text before the first, and its place.
    pub(super) fn damage(self: &Arc<Self>) -> impl Iterator<Item = (&str, Location)> {
        self.text.lines().take_while(|_| self.is_damaged).filter_map(|line| {
            let (at, mark) = line.match_indices(char::REPLACEMENT_CHARACTER).next()?;
            Some((&line[..at], self.locate(mark)))
        })
    }

    /// The place of `part`, which is a slice of this file's text.
    pub(super) fn locate(self: &Arc<Self>, part: &str) -> Location {
        let start = part.as_ptr().addr().wrapping_sub(self.text.as_ptr().addr());
        let span = start..start.wrapping_add(part.len());
        debug_assert!(self.text.get(span.clone()).is_some(), "`{part}` is not in the file");
        let span = if self.text.get(span.clone()).is_some() { span } else { 0..0 };
        Location { source: Arc::clone(self), span }
    }

    /// The trimmed lines that are neither empty nor `#` comments.
    pub(super) fn lines(&self) -> impl Iterator<Item = &str> {
        self.text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
    }

    fn line_starts(&self) -> &[usize] {
        self.line_starts.get_or_init(|| {
            let after_newlines = self.text.match_indices('\n').map(|(at, _)| at + 1);
            std::iter::once(0).chain(after_newlines).collect()
        })
    }
}

/// A piece of text in a file. It prints as `path:line`.
#[derive(Clone)]
pub struct Location {
    source: Arc<Source>,
    span: Range<usize>,
}

impl Location {
    /// The file.
    pub fn path(&self) -> &Path {
        &self.source.path
    }

    /// The whole file, without a byte-order mark and with `\n` for every line end.
    pub fn file_text(&self) -> &str {
        &self.source.text
    }

    /// The bytes of [`Location::file_text`] that are meant.
    pub fn span(&self) -> Range<usize> {
        self.span.clone()
    }

    /// The text that is meant.
    pub fn text(&self) -> &str {
        &self.source.text[self.span()]
    }

    /// The place of `part`, which is a slice of the same file.
    #[doc(hidden)]
    pub fn narrow(&self, part: &str) -> Self {
        self.source.locate(part)
    }

    /// The line on which the text starts, from 1.
    pub fn line(&self) -> usize {
        self.source.line_starts().partition_point(|&start| start <= self.span.start)
    }

    /// The bytes of [`Location::file_text`] that make up that line, without its end.
    pub fn line_span(&self) -> Range<usize> {
        let (starts, line) = (self.source.line_starts(), self.line());
        starts[line - 1]..starts.get(line).map_or(self.source.text.len(), |next| next - 1)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.path().display(), self.line())
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// How much a fault matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// A mistake that the format's own tool passes over.
    Warning,
    /// The file, or one record of it, cannot be used.
    Error,
}

/// One fault in a file. It prints as `path:line: message`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diagnostic {
    /// How much it matters.
    pub severity: Severity,
    /// What is wrong.
    pub message: String,
    /// The text at fault.
    pub location: Location,
    /// It is an error that keeps the whole file from use.
    pub(super) is_fatal: bool,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.location, self.message)
    }
}
