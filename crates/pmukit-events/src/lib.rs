//! Parsers for performance event strings and event description files.

#![cfg_attr(not(feature = "files"), no_std)]

extern crate alloc;

#[cfg(feature = "files")]
pub mod files;
pub mod strings;
