//! What every format's parser shares: opening files within the limits, and noting faults.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::hash::Hash;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pmukit_core::CounterSet;

use super::source::Source;
use super::{
    Diagnostic, Document, Format, LoadError, Location, MAX_BYTES, MAX_DIAGNOSTICS, MAX_FILES,
    Severity,
};

/// A document being read.
pub(super) struct Reader {
    pub(super) document: Document,
    bytes_spent: usize,
    opened: Vec<PathBuf>,
}

impl Reader {
    pub(super) fn new(path: &Path) -> Self {
        Self { document: Document::empty(path), bytes_spent: 0, opened: Vec::new() }
    }

    pub(super) fn open(&mut self, path: &Path) -> Result<Arc<Source>, LoadError> {
        if self.opened.len() == MAX_FILES {
            return Err(LoadError::TooManyFiles { path: path.into() });
        }
        self.opened.push(path.into());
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
        Ok(Source::new(path.into(), bytes))
    }

    /// Counts bytes against the limit. Parsers call it for text that a reference repeats.
    pub(super) fn spend(&mut self, path: &Path, bytes: usize) -> Result<(), LoadError> {
        let total = self.bytes_spent.checked_add(bytes).filter(|&total| total <= MAX_BYTES);
        self.bytes_spent = total.ok_or_else(|| LoadError::TooLarge { path: path.into() })?;
        Ok(())
    }

    pub(super) fn error(&mut self, location: Location, message: impl Into<String>) {
        self.document.errors += 1;
        if self.document.errors <= MAX_DIAGNOSTICS {
            self.keep(Severity::Error, location, message.into());
        }
    }

    pub(super) fn warn(&mut self, location: Location, message: impl Into<String>) {
        self.document.warnings += 1;
        if self.document.warnings <= MAX_DIAGNOSTICS {
            self.keep(Severity::Warning, location, message.into());
        }
    }

    fn keep(&mut self, severity: Severity, location: Location, message: String) {
        self.document.diagnostics.push(Diagnostic { severity, message, location });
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
        let file_order: HashMap<&Path, usize> =
            self.opened.iter().enumerate().map(|(order, path)| (&**path, order)).collect();
        self.document.diagnostics.sort_by_cached_key(|Diagnostic { location, .. }| {
            (file_order.get(location.path()).copied(), location.span().start)
        });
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
