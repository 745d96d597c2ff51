//! Formulas over counter readings, and portable presets.
//!
//! ```
//! use pmukit_metrics::{Dialect, Formula, Gap, Value};
//!
//! let formula = Formula::parse("100 * d_ratio(l2_misses, l2_accesses)", Dialect::Linux)?;
//! assert_eq!(formula.operands(), ["l2_misses", "l2_accesses"]);
//!
//! let of = |counts: [f64; 2]| formula.evaluate(|operand| Value::exact(counts[operand])).number();
//! assert_eq!(of([5.0, 20.0]), Ok(25.0));
//! assert_eq!(of([0.0, 0.0]), Err(Gap::DivisionByZero));
//! # Ok::<(), pmukit_metrics::FormulaError>(())
//! ```
//!
//! One engine reads every [`Dialect`]. It knows no events, files or back ends: the `pmukit` crate
//! binds operands to a CPU's events.

#![no_std]

extern crate alloc;

pub mod builtin;
mod error;
mod evaluate;
mod formula;
mod parse;
mod ratios;
mod tokens;

pub use error::{FormulaError, MAX_DEPTH, MAX_SIZE};
pub use evaluate::{Gap, Value};
pub use formula::{Dialect, Formula};
pub use pmukit_core as vocabulary;
#[doc(hidden)]
pub use ratios::Ratios;
