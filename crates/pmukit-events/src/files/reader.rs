//! What every format's parser shares: opening files within the limits, and noting faults.

use std::collections::HashSet;
use std::fmt::Display;
use std::fs::{self, File};
use std::hash::Hash;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pmukit_core::CounterSet;

use super::source::Source;
use super::{
    Diagnostic, Document, EventRecord, Format, LoadError, Location, MAX_BYTES, MAX_FILES, Metric,
    Severity,
};

/// How many warnings one record keeps.
const MOST_WARNINGS: usize = 3;

/// A document being read.
pub(super) struct Reader {
    pub(super) document: Document,
    bytes_spent: usize,
    sources: Vec<Arc<Source>>,
    /// The warnings about the record being read.
    warnings: Vec<Diagnostic>,
    /// The first fault that keeps that record out.
    pub(super) obstacle: Option<Diagnostic>,
    is_lenient: bool,
}

impl Reader {
    pub(super) fn new(path: &Path) -> Self {
        Self {
            document: Document::empty(path),
            bytes_spent: 0,
            sources: Vec::new(),
            warnings: Vec::new(),
            obstacle: None,
            is_lenient: false,
        }
    }

    pub(super) fn open(&mut self, path: &Path) -> Result<Arc<Source>, LoadError> {
        if self.document.files.len() == MAX_FILES {
            return Err(LoadError::TooManyFiles { path: path.into() });
        }
        self.document.files.push(path.into());
        let unreadable = |cause| LoadError::Io { path: path.into(), cause };
        let file = File::open(path).map_err(unreadable)?;
        let room = (MAX_BYTES - self.bytes_spent) as u64;
        let size = file.metadata().map_err(unreadable)?.len();
        if size > room {
            return Err(LoadError::TooLarge { path: path.into() });
        }
        // A pipe or device states no size.
        let mut bytes = Vec::with_capacity(size as usize + 1);
        file.take(room + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        self.spend(path, bytes.len())?;
        if memchr::memchr(0, &bytes).is_some() {
            return Err(LoadError::NotText { path: path.into() });
        }
        let source = Source::new(path.into(), &bytes);
        self.sources.push(Arc::clone(&source));
        Ok(source)
    }

    /// Counts bytes against the limit. Parsers call it for text that a reference repeats.
    pub(super) fn spend(&mut self, path: &Path, bytes: usize) -> Result<(), LoadError> {
        let total = self.bytes_spent.checked_add(bytes).filter(|&total| total <= MAX_BYTES);
        self.bytes_spent = total.ok_or_else(|| LoadError::TooLarge { path: path.into() })?;
        Ok(())
    }

    /// Starts a record. The faults from here on are its own.
    pub(super) fn begin(&mut self) {
        self.warnings.clear();
        self.obstacle = None;
    }

    /// Notes a fault that keeps the whole file from use.
    pub(super) fn error(&mut self, location: Location, message: impl Into<String>) {
        if self.is_lenient {
            let message = message.into();
            return self.warn(location, format!("{message}; nothing here depends on it"));
        }
        let (severity, message) = (Severity::Error, message.into());
        self.obstruct(Diagnostic { severity, message, location, is_fatal: true });
    }

    /// Notes a fault that could change what the record counts, and so keeps it out.
    pub(super) fn leave_out(&mut self, severity: Severity, location: Location, why: impl Display) {
        let message = format!("{why}, so it is left out");
        self.obstruct(Diagnostic { severity, message, location, is_fatal: false });
    }

    fn obstruct(&mut self, fault: Diagnostic) {
        self.obstacle.get_or_insert_with(|| fault.clone());
        self.document.note(fault);
    }

    /// Notes a fault that leaves the record as its own tool reads it.
    pub(super) fn warn(&mut self, location: Location, message: impl Into<String>) {
        let (severity, message) = (Severity::Warning, message.into());
        let fault = Diagnostic { severity, message, location, is_fatal: false };
        if self.warnings.len() < MOST_WARNINGS {
            self.warnings.push(fault.clone());
        }
        self.document.note(fault);
    }

    /// The warnings since [`Reader::begin`] or the last call.
    pub(super) fn take_warnings(&mut self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.warnings)
    }

    /// Reads something that changes no number, so that its errors are only warnings.
    pub(super) fn leniently<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        self.is_lenient = true;
        let value = read(self);
        self.is_lenient = false;
        value
    }

    /// Ends an event's record. There is no `record` only after a fault that keeps it out.
    pub(super) fn end_event(&mut self, name: Location, record: Option<EventRecord>) {
        match (&self.obstacle, record) {
            (Some(fault), _) => self.document.left_out_events.push((name, fault.clone())),
            (None, Some(mut record)) => {
                record.warnings.append(&mut self.warnings);
                self.document.events.push(record);
            }
            (None, None) => {}
        }
    }

    /// Ends a metric's record.
    pub(super) fn end_metric(&mut self, mut metric: Metric) {
        metric.warnings.append(&mut self.warnings);
        match self.obstacle.clone() {
            Some(fault) => self.document.left_out_metrics.push((metric, fault)),
            None => self.document.metrics.push(metric),
        }
    }

    /// Notes a list of counters that is written out, and gives it back.
    pub(super) fn listed(&mut self, counters: CounterSet) -> CounterSet {
        self.document.lists_every_counter |= counters == CounterSet::ANY_GENERAL;
        counters
    }

    /// The number at `location`, or an error if it is malformed or too large for `T`.
    pub(super) fn number<T: TryFrom<u64>>(&mut self, at: Location, radix: Radix) -> Option<T> {
        let Some(value) = radix.parse(at.text()) else {
            self.error(at, format!("expected {}", radix.description()));
            return None;
        };
        let narrowed = T::try_from(value).ok();
        if narrowed.is_none() {
            self.error(at, format!("this does not fit in {} bits", 8 * size_of::<T>()));
        }
        narrowed
    }

    pub(super) fn finish(mut self, format: Format) -> Document {
        self.document.format = format;
        super::rows::warn_of_hidden_events(&mut self);
        for source in std::mem::take(&mut self.sources) {
            let long = || source.text.find("\nLONG").filter(|_| format == Format::LikwidGroup);
            let free_text = std::cell::LazyCell::new(long);
            for (before, place) in source.damage() {
                // One of OProfile's own files has a Latin-1 byte in a description.
                let is_prose = before.trim_start().starts_with('#')
                    || free_text.is_some_and(|start| start < place.span().start)
                    || format == Format::OProfile && before.contains(" :");
                let message = "this is not UTF-8; save the file in that encoding";
                if is_prose { self.warn(place, message) } else { self.error(place, message) }
            }
        }
        self.document.sort_faults();
        self.document
    }
}

/// How a format writes a number.
#[derive(Clone, Copy)]
pub(super) enum Radix {
    Decimal,
    /// With or without `0x`.
    Hex,
    /// Hexadecimal after `0x`, else decimal.
    Prefixed,
}

impl Radix {
    pub(super) fn parse(self, text: &str) -> Option<u64> {
        let after_prefix = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"));
        match (self, after_prefix) {
            (Self::Hex | Self::Prefixed, Some(digits)) => u64::from_str_radix(digits, 16).ok(),
            (Self::Hex, None) => u64::from_str_radix(text, 16).ok(),
            (Self::Decimal | Self::Prefixed, _) => text.parse().ok(),
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::Decimal => "a decimal number",
            Self::Hex => "a hexadecimal number of at most 64 bits",
            Self::Prefixed => "a number of at most 64 bits, decimal or hexadecimal after `0x`",
        }
    }
}

/// The first word of `text` and the rest, both trimmed.
pub(super) fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    let (word, rest) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
    (word, rest.trim_start())
}

/// `text` without `prefix`, which may be in any letter case.
pub(super) fn after_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// `text` up to a `#` that starts a word.
pub(super) fn before_comment(text: &str) -> &str {
    let starts_word = |&at: &usize| !text[..at].ends_with(|c: char| !c.is_whitespace());
    let comment = text.match_indices('#').map(|(at, _)| at).find(starts_word);
    text[..comment.unwrap_or(text.len())].trim_end()
}

pub(super) fn count_distinct<T: Eq + Hash>(items: impl IntoIterator<Item = T>) -> Option<usize> {
    Some(items.into_iter().collect::<HashSet<_>>().len())
}

/// The files directly in `folder` with this extension, in order of name. Hidden files, which
/// editors and archivers leave behind, are passed over.
pub(super) fn files_in(folder: &Path, extension: &str) -> Result<Vec<PathBuf>, LoadError> {
    let unreadable = |cause| LoadError::Io { path: folder.into(), cause };
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).map_err(unreadable)? {
        let path = entry.map_err(unreadable)?.path();
        let wanted = path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension));
        if wanted && !file_name(&path).starts_with('.') && path.is_file() {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

/// The last part of `path`, or nothing if it is not Unicode.
pub(super) fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The folder that holds `file`, spelt so that its own name and parents can be read from it.
pub(super) fn folder_of(file: &Path) -> PathBuf {
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    folder.canonicalize().unwrap_or_else(|_| folder.into())
}
