//! The syntax that all of `event_data/` shares: records of words.
//!
//! A record is a line, with any indented lines after it. `#` starts a comment. The words of a
//! `defaults` record hold for the records after it, up to the next one.

use std::path::Path;

use anyhow::{Context, Result};

pub(super) struct Record<'a> {
    pub(super) first: &'a str,
    pub(super) rest: Vec<&'a str>,
    pub(super) defaults: &'a [&'a str],
}

/// Calls `read` with each record of a file, and adds the place to its error.
pub(super) fn for_each(path: &Path, read: impl FnMut(Record<'_>) -> Result<()>) -> Result<()> {
    for_each_in(&super::read(path)?, read).with_context(|| path.display().to_string())
}

pub(super) fn for_each_in(
    text: &str,
    mut read: impl FnMut(Record<'_>) -> Result<()>,
) -> Result<()> {
    let mut records: Vec<(usize, Vec<&str>)> = Vec::new();
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
        match records.last_mut() {
            Some((_, record)) if line.starts_with([' ', '\t']) => record.extend(words),
            _ => records.push((number, words.collect())),
        }
    }
    let mut defaults = Vec::new();
    for (number, words) in records {
        match words.split_first() {
            None => {}
            Some((&"defaults", rest)) => defaults = rest.to_vec(),
            Some((first, rest)) => read(Record { first, rest: rest.to_vec(), defaults: &defaults })
                .with_context(|| format!("line {number}"))?,
        }
    }
    Ok(())
}

/// Splits `key=value`. A lone word has an empty value.
pub(super) fn key_and_value(word: &str) -> (&str, &str) {
    word.split_once('=').unwrap_or((word, ""))
}

/// A decimal number, or a hexadecimal one after `0x`.
pub(super) fn number<T: TryFrom<u64>>(text: &str) -> Result<T> {
    match text.strip_prefix("0x") {
        Some(digits) => hexadecimal(digits),
        None => narrow(text, text.parse().ok()),
    }
}

pub(super) fn hexadecimal<T: TryFrom<u64>>(text: &str) -> Result<T> {
    narrow(text, u64::from_str_radix(text, 16).ok())
}

fn narrow<T: TryFrom<u64>>(text: &str, value: Option<u64>) -> Result<T> {
    value.and_then(|n| n.try_into().ok()).with_context(|| format!("`{text}` is no number in range"))
}

/// The ends of `first..last`, or one value twice.
pub(super) fn range<T>(text: &str, parse: impl Fn(&str) -> Result<T>) -> Result<(T, T)> {
    let (first, last) = text.split_once("..").unwrap_or((text, text));
    Ok((parse(first)?, parse(last)?))
}
