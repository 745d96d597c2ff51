//! Places events on performance counters, explains why some cannot share them, and splits a long
//! list into the fewest passes. It knows no event, register or CPU: a counter is a bit of a `u64`,
//! and anything else that events compete for is a number that the caller chooses.
//!
//! ```
//! use pmukit_solver::{Busy, Cause, Demand, Effort, conflict, fewest_passes, place};
//!
//! let (either, first_only) = (Demand::on(0b11), Demand::on(0b01));
//! let seats = place(&[either, first_only], Busy::NONE).unwrap();
//! assert_eq!((seats[0].counter, seats[1].counter), (1, 0));
//!
//! let clash = conflict(&[first_only, Demand::on(0b1110), first_only], Busy::NONE).unwrap();
//! assert_eq!(clash.members, [0, 2]);
//! assert_eq!(clash.cause, Cause::Counters { wanted: 0b01 });
//!
//! let bundles = [[first_only], [either], [first_only]];
//! let split = fewest_passes(&bundles, Busy::NONE, Effort::DEFAULT).unwrap();
//! assert_eq!((split.passes.len(), split.proved), (2, true));
//! ```
//!
//! | Question | Counters chosen freely | Ready-made groups (POWER) |
//! |---|---|---|
//! | Do they fit? | [`place`] | [`GroupSet`]'s `&` |
//! | Why not? | [`conflict()`] | [`minimal_clash`] |
//! | In how few passes? | [`fewest_passes`] | [`fewest_groups`] |
//!
//! With `default-features = false` only the first row is left, and no allocator is needed.

#![no_std]

#[cfg(feature = "alloc")]
extern crate alloc;

#[cfg(feature = "alloc")]
mod conflict;
mod demand;
mod groups;
mod matching;
#[cfg(feature = "alloc")]
mod order;
#[cfg(feature = "alloc")]
mod passes;
mod place;
mod routing;

#[cfg(feature = "alloc")]
pub use conflict::{Cause, Conflict, conflict, minimal_clash};
pub use demand::{Busy, Claim, Demand, Route, Seat, TooComplex};
pub use groups::GroupSet;
#[cfg(feature = "alloc")]
pub use passes::{Effort, Split, Unplaceable, fewest_groups, fewest_passes, fewest_passes_where};
pub use place::{Seats, place};

/// The number of counters, and so the most events that one placement holds.
pub const MAX_COUNTERS: usize = u64::BITS as usize;
