//! Description files, read at run time.

pub use pmukit_events::files::*;
