//! From event names to counters, registers and `perf_event_attr`, for any CPU and with no operating
//! system. The crate is `no_std`, with `alloc`.
//!
//! ```
//! use pmukit_plan::{Syntax, Target, setup};
//!
//! // The writes that start two events, for a kernel or a hypervisor to make.
//! let program = setup("core2", "branch-misses:u,mul", Syntax::Perf)?.program;
//! assert!(program.start.iter().any(|write| (write.register.address().0, write.value) == (0x186, 0x4100c5)));
//!
//! let clash = setup("core2", "mul,div", Syntax::Perf).unwrap_err();
//! assert!(clash.to_string().starts_with("`mul` and `div` both need counter 1"));
//!
//! // The same names for any binding of perf_event_open.
//! let attr = Target::named("skylake")?.perf_event_attr("UOPS_ISSUED:ANY:c=1:i:u", Syntax::Pfm)?;
//! assert_eq!((attr.r#type, attr.config), (4, 0x180010e));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | get registers for events that count at once | [`setup()`], [`Target::setup`] |
//! | ask Linux for an event | [`Target::perf_event_attr`], [`Target::encode`] |
//! | list a CPU's events | [`Target::event_names`] |
//! | reach the kernel's own PMUs and names | [`Target::with_kernel`] |
//! | divide many events among passes or groups | [`plan`] |
//! | take a register's value apart | [`decode`] |
//!
//! The feature `all-tables` is on. Without it, name the families of CPU that you want: `intel`,
//! `intel-legacy`, `amd-zen`, `amd-legacy`, `arm`, `power`, `power-legacy` and `other`. The feature
//! `registers`, which is part of `all-tables`, adds the catalogue of x86's registers. `uncore`, which
//! is off, adds the vendors' names for events outside the cores.

#![cfg_attr(not(test), no_std)]

extern crate alloc;

mod arm;
pub mod decode;
#[doc(hidden)]
pub mod detect;
pub mod plan;
pub mod resolve;
mod setup;
mod spelling;
mod target;

pub use pmukit_core as vocabulary;
pub use pmukit_core::kernel::Kernel;

pub use crate::arm::ArmPmu;
pub use crate::resolve::Syntax;
pub use crate::setup::{Setup, SetupError, setup};
pub use crate::target::{Core, Encoder, Knowledge, Target, UnknownCpu};
