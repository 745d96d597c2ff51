//! Counting through perfctr, the out-of-tree driver for Linux 2.6: version 2.6 of its ABI on x86,
//! and 2.7 on ppc64. On any other system [`Backend::open`](pmukit_core::Backend::open) says that
//! the driver is absent.
//!
//! ```
//! use pmukit_perfctr::vocabulary::table::EventTable;
//! use pmukit_perfctr::vocabulary::{Backend, Children, CounterSet, Family, GenericEvent, Pmu, Request};
//! use pmukit_perfctr::vocabulary::{ResolvedEvent, Scope, Source, SourceKind, Tally};
//! use pmukit_perfctr::Perfctr;
//! use pmukit_perfctr::x86::X86Pmu;
//!
//! let core2 = Pmu::new("core2".into(), Family::Intel { version: 2 }, CounterSet::first(2, 3));
//! let mut source = Source::new("cpu".into(), SourceKind::Core(0));
//! source.request = X86Pmu::new(&core2).unwrap().generic(GenericEvent::Cycles).map(Request::from);
//! let events = [ResolvedEvent::new("cycles", vec![source])];
//!
//! let perfctr = Perfctr::new(&core2, &EventTable::default());
//! match perfctr.open(&events, &Scope::ThisThread(Children::Excluded)) {
//!     Ok(mut session) => {
//!         let mut tallies = [Tally::default()];
//!         session.start()?;
//!         session.read(&mut tallies)?;
//!         println!("{} cycles", tallies[0].raw);
//!     }
//!     Err(failure) => println!("{failure}"),
//! }
//! # Ok::<(), pmukit_perfctr::vocabulary::Failure>(())
//! ```
//!
//! | Here | In the driver |
//! |---|---|
//! | A session | One handle for each thread, which can have only one |
//! | An event | A slot. Interrupting slots go last, and results keep the caller's order |
//! | A read of the calling thread | The mapped page and `rdpmc`, with no system call |
//! | Any request for another thread | The same request, while ptrace holds that thread still |
//! | An overflow | SIGIO, whose handler takes the sample and resumes the counters |

mod admission;
mod backend;
mod control;
mod diagnosis;
mod driver;
mod handle;
#[doc(hidden)]
pub mod kernel;
mod ledger;
mod overflow;
mod plan;
mod session;
mod sys;

pub use backend::Perfctr;
pub use pmukit_core as vocabulary;
pub use pmukit_x86 as x86;
