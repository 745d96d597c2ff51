//! The built-in event tables, and the catalogue of the CPUs that they belong to.
//!
//! ```
//! # #[cfg(feature = "intel")] {
//! let skylake = pmukit_tables::by_name("skx").unwrap();
//! let (pmu, table) = skylake.cores().next().unwrap();
//! assert_eq!(pmu.counters.to_string(), "0-3, fixed 0-2");
//!
//! let misses = table.find("br_misp_retired.all_branches").and_then(|id| table.get(id)).unwrap();
//! assert_eq!(misses.selection.routes[0].code, 0xc5);
//! # }
//! ```
//!
//! Nothing here allocates or parses. Each family of CPUs is a Cargo feature, and all are on by
//! default. The feature `uncore`, which is off, adds [`Cpu::uncore_events`].

#![no_std]

extern crate alloc;

mod cpu;
mod generated;
mod record;
mod uncore;

use pmukit_core::table::EventTable;
use pmukit_core::{CpuIdentity, Family};

pub use cpu::{Cpu, DefaultEvent};
pub use pmukit_core as vocabulary;
pub use uncore::UncoreEvent;

/// Every known CPU, family by family. The core types of a hybrid part are not listed apart.
pub fn cpus() -> impl Iterator<Item = Cpu> + Clone {
    generated::FAMILIES.iter().flat_map(Cpu::all_of).filter(|cpu| !cpu.is_core_type())
}

/// The CPU with this name or alias, in any letter case. The name of one core type of a hybrid
/// part, such as `adl_grt`, gives a CPU with only that type.
#[inline]
pub fn by_name(name: &str) -> Option<Cpu> {
    generated::FAMILIES.iter().find_map(|family| Cpu::named(family, name))
}

/// The CPU that has this identity. Its PMUs carry `identity` rather than a typical one.
///
/// An x86 identity without a stepping is taken for the first CPU of its model.
pub fn by_identity(identity: CpuIdentity) -> Option<Cpu> {
    generated::FAMILIES.iter().find_map(|family| Cpu::identified(family, identity))
}

/// The events that every CPU of a family has, for a model that has no table: Intel's
/// architectural events, those that Arm requires, and those that AMD has kept since the K7.
pub fn architectural(family: Family) -> Option<EventTable> {
    let name = match family {
        Family::Intel { .. } => "intel-architectural",
        Family::Amd => "amd-architectural",
        Family::Arm => "arm-architectural",
        _ => return None,
    };
    by_name(name)?.cores().next().map(|(_, table)| table)
}
