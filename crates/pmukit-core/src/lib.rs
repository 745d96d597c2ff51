//! The words that every pmukit crate shares. This crate reads no file and knows no register layout.
//!
//! | Stage | Types |
//! |---|---|
//! | The machine | [`CpuIdentity`], [`CpuSet`], [`Pmu`], [`CounterSet`] |
//! | What a table says | [`table`], [`Event`], [`Selection`], [`Route`] |
//! | What the user asks for | [`Request`], [`Privilege`], [`ResolvedEvent`] |
//! | What the hardware is told | [`Placement`], [`Program`], [`Field`], [`PerfEncoding`] |
//! | Counting | [`Backend`], [`Session`], [`Scope`], [`Failure`], [`sample`] |
//! | The answer | [`Tally`], [`Reading`], [`Status`] |
//!
//! A count travels with its caveats, so an estimate cannot pass for a measurement:
//!
//! ```
//! use pmukit_core::{Reading, Status, Tally};
//!
//! let on_a_counter_half_the_time = Tally::new(500, 2_000, 1_000);
//! let reading = Reading::from(on_a_counter_half_the_time);
//! assert_eq!((reading.status(), reading.value()), (Status::Estimated, Some(1_000)));
//! assert_eq!(Reading::from(Tally::new(0, 2_000, 0)).value(), None);
//! ```

#![no_std]

extern crate alloc;

mod backend;
mod counter;
mod cpu_set;
mod decoded;
mod event;
mod failure;
mod identity;
pub mod kernel;
mod metered;
mod number;
mod order;
mod pmu;
mod privilege;
mod program;
mod reading;
mod register;
mod request;
mod resolved;
pub mod sample;
mod sorted_map;
pub mod table;

pub use backend::*;
pub use counter::*;
pub use cpu_set::*;
pub use decoded::*;
pub use event::*;
pub use failure::*;
pub use identity::*;
pub use metered::{Following, MeteredRegister, RegisterBits, Relation, Sharing};
#[doc(hidden)]
pub use number::{BadNumber, read_number};
#[doc(hidden)]
pub use order::Order;
pub use pmu::*;
pub use privilege::*;
pub use program::*;
pub use reading::*;
pub use register::*;
pub use request::*;
pub use resolved::*;
#[doc(hidden)]
pub use sorted_map::SortedMap;
