//! Numbers as people write register values.

use alloc::borrow::ToOwned;

use pmukit_core::{BadNumber, read_number};

use crate::Error;

/// Reads a register's value or number: decimal, `0x4300c0`, `4300C0H` as in the manuals, or `0b101`.
/// Underscores may part the digits.
pub fn parse_number(text: &str) -> Result<u64, Error> {
    read_number(text).map_err(|why| match why {
        BadNumber::Malformed => Error::NotANumber(text.to_owned()),
        BadNumber::TooLarge => Error::TooLarge(text.to_owned()),
    })
}
