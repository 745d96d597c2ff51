//! Counting through FreeBSD's hwpmc driver, as a [`Backend`](pmukit_core::Backend) of pmukit.
//!
//! ```
//! use pmukit_hwpmc::vocabulary::{Backend, Children, ProcessId, ResolvedEvent, Scope, Source, SourceKind, Tally};
//! use pmukit_hwpmc::Hwpmc;
//!
//! let mut source = Source::new("cpu".into(), SourceKind::Core(0));
//! source.libpmc_name = Some("inst_retired.any_p,usr".into());
//! let events = [ResolvedEvent::new("instructions", vec![source])];
//! let this_process = Scope::Processes(vec![ProcessId(std::process::id())], Children::Excluded);
//!
//! match Hwpmc::new([]).open(&events, &this_process) {
//!     Ok(mut session) => {
//!         let mut tallies = vec![Tally::default(); session.parts().len()];
//!         session.start()?;
//!         session.stop()?;
//!         session.read(&mut tallies)?;
//!         println!("{:?}: {tallies:?}", session.admissions());
//!     }
//!     Err(failure) => println!("{failure}"), // "hwpmc exists only on FreeBSD"
//! }
//! # Ok::<(), pmukit_hwpmc::vocabulary::Failure>(())
//! ```
//!
//! libpmc is loaded at run time. Because it ignores `,usr` and `,os` for the events of its tables,
//! those and our own encodings go to the driver by its system call. Only the older names are
//! allocated by the library.
//!
//! This crate has run only against a stand-in for libpmc and the driver, never on FreeBSD.

mod abi;
mod allocate;
mod backend;
mod clock;
mod driver;
mod errno;
mod names;
mod recipe;
mod session;
mod sys;
mod widen;

pub use backend::Hwpmc;
pub use pmukit_core as vocabulary;
pub use sys::Libpmc;
#[cfg(target_os = "freebsd")]
#[doc(hidden)]
pub use sys::process;
