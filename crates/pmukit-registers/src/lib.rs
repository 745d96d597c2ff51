//! A catalogue of Intel's and AMD's model-specific registers. It touches no hardware.
//!
//! ```
//! use pmukit_registers::Catalogue;
//!
//! let skylake = Catalogue::for_cpu("GenuineIntel-6-55".parse()?);
//! let limit = skylake.find("pkg_power_limit")?.field("PowerLimit1")?.clone();
//! // Watts depend on the units register, which the closure reads.
//! let watts = limit.quantity(0x8168, |_| Some(0xa0e03)).unwrap();
//! assert_eq!(watts.to_string(), "45 W");
//!
//! let changes = skylake.changes("prefetch=off")?;
//! assert_eq!(changes[0].register.address.0, 0x1a4);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Find a register by name or number | [`Catalogue::find`], [`Catalogue::registers`] |
//! | Take a value apart | [`RegisterInfo::fields`], [`FieldInfo::quantity`] |
//! | Turn `REGISTER.FIELD=45W` or a setting into bits | [`Catalogue::changes`], [`Change::bits`] |
//! | Learn why a write is a bad idea | [`Change::objection`] |
//! | Add registers of your own | [`Catalogue::add_file`] |
//!
//! The fields of the performance counters' registers are `pmukit-x86`'s. Here those registers have
//! only their names.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod catalogue;
mod change;
mod error;
mod file;
mod number;
mod register;
mod unit;

pub use catalogue::{Catalogue, Setting, matches_pattern};
pub use change::{Change, Objection};
pub use error::Error;
pub use number::parse_number;
pub use pmukit_core as vocabulary;
pub use register::{Access, FieldInfo, Linear, RegisterInfo};
pub use unit::{Basis, Quantity, Unit};
