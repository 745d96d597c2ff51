//! Why a description could not be read at all, and the limits on what is read.

use std::io;
use std::path::PathBuf;

use super::Diagnostic;

/// The most bytes that one description may hold. An included file counts each time that it is
/// included, and so does a mask or standard event each time that it is used.
pub const MAX_BYTES: usize = 64 << 20;
/// The most files that one description may open, counted in the same way.
pub const MAX_FILES: usize = 256;
/// The most errors, and the most warnings, that are kept for one description.
pub const MAX_DIAGNOSTICS: usize = 10_000;

/// A description that cannot be used. [`load`](super::load) reports a fault inside a file as a
/// [`Diagnostic`] instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum LoadError {
    /// The system would not read a file or folder.
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    /// The description is past [`MAX_BYTES`].
    #[error("{} takes the description past the limit of {} MiB", path.display(), MAX_BYTES >> 20)]
    TooLarge { path: PathBuf },
    /// The description is past [`MAX_FILES`].
    #[error("{} takes the description past the limit of {MAX_FILES} files, includes counted", path.display())]
    TooManyFiles { path: PathBuf },
    /// The file is binary, or text in a wide encoding.
    #[error("{} holds NUL bytes; if it is UTF-16 text, save it as UTF-8", path.display())]
    NotText { path: PathBuf },
    /// The contents are in none of the formats.
    #[error("{} is not a description that pmukit reads: {reason}", path.display())]
    Unrecognized { path: PathBuf, reason: &'static str },
    /// The description has errors. See [`Document::without_errors`](super::Document::without_errors).
    #[error("{first}{}", more(*others))]
    Invalid { first: Diagnostic, others: usize },
}

fn more(others: usize) -> String {
    if others == 0 { String::new() } else { format!(" (and {others} more)") }
}
