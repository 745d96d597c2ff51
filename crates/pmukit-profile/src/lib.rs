//! From samples to symbols, pprof files and reports. This crate knows no back end.
//!
//! A [`Collector`] takes samples and what the processes mapped, and gives a [`Profile`] with its
//! stacks unwound and its symbols resolved. That is stored as gzipped pprof, and gives [`Row`]s, a
//! function's [`Neighbours`] and [`Spot`]s, [`Change`]s from another profile, and folded stacks.
//!
//! ```
//! use pmukit_core::sample::Sample;
//! use pmukit_core::{ProcessId, ThreadId};
//! use pmukit_profile::{Collector, Grouping, Mapping, Profile};
//!
//! let (process, thread) = (ProcessId(7), ThreadId(7));
//! let mut collector = Collector::new([("cycles", "count")]);
//! collector.map(process, &Mapping::new(0x1000..0x2000, 0, "[jit]"));
//! let sample = Sample::new(0, 0x1040, (process, thread), 0);
//! collector.sample(&sample, 100_000, 0);
//!
//! let mut file = Vec::new();
//! collector.finish().write(&mut file)?;
//! let profile = Profile::read(file.as_slice())?;
//! let rows = profile.rows(0, Grouping::Symbol);
//! assert_eq!((&*rows[0].name, rows[0].own.weight), ("[jit]+0x40", 100_000));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod collect;
mod elf;
mod pprof;
mod profile;
mod questions;
mod range_map;
mod stack;
mod symbols;
mod unwind;

pub use collect::{Callers, Collector, Mapping};
pub use pprof::ReadError;
pub use profile::{Amount, Profile, SampledEvent};
pub use questions::{Change, Grouping, Inlined, Neighbours, Row, Spot, SpotKind};
