//! Counting a command under the system's Valgrind, as a [`Backend`](pmukit_core::Backend) of pmukit.
//! It needs no PMU and no privilege, and the same work gives the same count.
//!
//! ```
//! use std::process::Command;
//!
//! use pmukit_valgrind::Valgrind;
//! use pmukit_valgrind::vocabulary::{Backend, Children, GenericEvent, ProcessId, Reading, Scope, Tally};
//!
//! let valgrind = Valgrind::default();
//! # if valgrind.launcher().is_err() { eprintln!("skipped: no Valgrind"); return Ok(()); }
//! let launcher = valgrind.launcher()?;
//! let mut child = Command::new(&launcher[0]).args(&launcher[1..]).args(["sh", "-c", "ls | wc"]).spawn()?;
//!
//! let events = [Valgrind::event("instructions", GenericEvent::Instructions)];
//! let mut session = valgrind.open(&events, &Scope::Command(ProcessId(child.id()), Children::Included))?;
//! session.start()?;
//! child.wait()?;
//!
//! let mut tallies = [Tally::default()];
//! session.read(&mut tallies)?;
//! let instructions = Reading::from(tallies[0]);
//! println!("the shell, ls and wc took {instructions} instructions");
//! assert!(instructions.value() > Some(100_000));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The counts are those of the whole command, and exist once all of its processes have ended. A
//! session that is stopped or read before then is [disturbed](pmukit_core::Status::Disturbed).

mod backend;
#[cfg_attr(not(target_os = "linux"), path = "no_channel.rs")]
mod channel;
mod dumps;
mod events;
mod ledger;
mod lines;
mod log;
mod session;

pub use backend::Valgrind;
#[doc(hidden)]
pub use ledger::Ledger;
pub use pmukit_core as vocabulary;
