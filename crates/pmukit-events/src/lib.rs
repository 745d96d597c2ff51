//! Parsers for performance event strings and event description files.
//!
//! ```
//! use pmukit_events::strings::{Syntax, parse};
//!
//! let list = parse("{cycles,cpu/event=0xa8,umask=1/k}:u,page-faults", Syntax::Perf);
//! let events = list.collect::<Result<Vec<_>, _>>()?;
//! assert_eq!(events[1].text().as_str(), "cpu/event=0xa8,umask=1/k");
//! assert_eq!((events[0].group(), events[2].group()), (Some(0), None));
//! # Ok::<(), pmukit_events::strings::EventError>(())
//! ```
//!
//! [`strings`] reads and writes what users type, in six tools' dialects. `files` reads the
//! descriptions that vendors and those tools publish; without that feature the crate is `no_std`.

#![cfg_attr(not(feature = "files"), no_std)]

extern crate alloc;

pub use pmukit_core as vocabulary;

#[cfg(feature = "files")]
pub mod files;
pub mod strings;
