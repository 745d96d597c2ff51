//! What can be wrong with a name, a value or a file.

use alloc::string::String;
use alloc::vec::Vec;

/// Text that the catalogue cannot follow.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A name that this CPU's catalogue lacks.
    #[error("{owner} has no {kind} `{}`", text.escape_debug())]
    #[non_exhaustive]
    Unknown {
        /// The CPU, register or field that was searched.
        owner: String,
        /// What was looked for, such as `field`.
        kind: &'static str,
        /// What was typed.
        text: String,
        /// What may have been meant.
        suggestions: Vec<String>,
    },
    /// A register's number that reads differently in decimal and in hexadecimal.
    #[error(
        "`{typed}` is ambiguous: did you mean 0x{typed}, or {decimal:#x} as a decimal would be?"
    )]
    #[non_exhaustive]
    Ambiguous {
        /// The digits.
        typed: String,
        /// Their value in decimal.
        decimal: u64,
    },
    /// The text is no number.
    #[error("`{}` is not a number; write hexadecimal with 0x, as in 0x4300c0", .0.escape_debug())]
    NotANumber(String),
    /// The number needs more than 64 bits.
    #[error("`{}` does not fit in a register's 64 bits", .0.escape_debug())]
    TooLarge(String),
    /// A value that its place cannot take, or a change that is badly written.
    #[error("{0}")]
    Invalid(String),
    /// A fault in a register file.
    #[error("line {line}: {message}")]
    #[non_exhaustive]
    File {
        /// Its line, from 1.
        line: usize,
        /// What is wrong there.
        message: String,
    },
}

impl Error {
    /// What may have been meant, the likeliest first.
    pub fn suggestions(&self) -> &[String] {
        match self {
            Self::Unknown { suggestions, .. } => suggestions,
            _ => &[],
        }
    }
}
