//! Why a formula is refused.

use alloc::string::String;
use core::ops::Range;

/// The deepest nesting of parentheses, calls, signs and conditionals, and the longest chain of
/// references between metrics.
pub const MAX_DEPTH: usize = 64;
/// The most numbers, operands and operators in a formula, with those that it refers to.
pub const MAX_SIZE: usize = 50_000;

/// A formula that is malformed, or past a limit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FormulaError {
    /// The text does not follow the dialect's grammar.
    #[error("expected {expected} at byte {} of the formula", span.start)]
    Syntax {
        /// What would have been right.
        expected: &'static str,
        /// The bytes that stand there instead.
        span: Range<usize>,
    },
    /// It nests deeper than [`MAX_DEPTH`].
    #[error("the formula nests more than {MAX_DEPTH} deep")]
    TooDeep,
    /// It is bigger than [`MAX_SIZE`].
    #[error("the formula has more than {MAX_SIZE} parts")]
    TooBig,
    /// The metric of this name refers to itself, perhaps through others.
    #[error("`{0}` is defined in terms of itself")]
    Cycle(String),
}
