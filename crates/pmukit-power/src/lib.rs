//! The performance monitor of POWER and PowerPC CPUs: which events fit together, and the values of
//! the monitor mode control registers (MMCRs) that count them. It computes, and touches no hardware.
//!
//! ```
//! use pmukit_power::vocabulary::table::EventTable;
//! use pmukit_power::vocabulary::{CounterSet, Family, Pmu};
//! use pmukit_power::PowerPmu;
//!
//! let power9 = Pmu::new("power9".into(), Family::Power9, CounterSet::first(6, 0));
//! let pmu = PowerPmu::new(&power9).unwrap();
//! let cycles_and_instructions = [pmu.request_from_perf(0x1e, 0)?, pmu.request_from_perf(0x2, 0)?];
//!
//! let table = EventTable::default(); // Only the CPUs that count in groups read it.
//! let placement = pmu.place(&cycles_and_instructions, CounterSet::EMPTY, &table)?;
//! let program = pmu.program(&cycles_and_instructions, &placement, &table)?;
//! let mmcr1 = program.start.iter().find(|write| write.register == pmukit_power::MMCR1).unwrap();
//! assert_eq!(mmcr1.value, 0x1e02_0000);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | CPUs | Events fit together if | Registers come from |
//! |---|---|---|
//! | 970, POWER4 to POWER7 | one of the table's groups holds them all | that group |
//! | PA6T | their mappings are equal | the mapping, unchanged |
//! | POWER8 to POWER10 | their codes agree on the fields that they share | the codes |
//!
//! Bit 0 is the least significant, where IBM's manuals call it bit 63. PMC1 is counter 0. Layouts
//! and rules are those of Linux's `arch/powerpc/perf`.

#![no_std]

extern crate alloc;

mod computed;
mod decode;
mod error;
mod generic;
mod grouped;
mod pmu;
mod program;
mod registers;

pub use error::{Clash, EncodeError, PlaceError};
pub use pmu::PowerPmu;
pub use pmukit_core as vocabulary;
pub use registers::{MMCR0, MMCR1, MMCR2, MMCR3, MMCRA};
