//! The stored form of a profile: pprof, with a few conventions of ours on top.
//!
//! An event is two columns: its samples (`samples`, or `EVENT_samples` where there are several
//! events), then the sum of their periods under the event's name. Losses and warnings are comments.
//! A stack that was cut has a made-up outermost frame, in a module of its own.

pub(crate) mod message;
mod read;
mod write;

pub use read::ReadError;
pub(crate) use read::read;
pub(crate) use write::write;

pub(crate) const SAMPLES_COLUMN: &str = "samples";
pub(crate) const SAMPLES_SUFFIX: &str = "_samples";
/// For the names of a stack's thread and process, and for their ids.
pub(crate) const LABELS: [&str; 4] = ["thread", "process", "tid", "pid"];
pub(crate) const INCOMPLETE_COMMENT: &str = "incomplete: ";
pub(crate) const LOST_COMMENT: &str = "lost samples: ";
pub(crate) const THROTTLED_COMMENT: &str = "times throttled: ";
pub(crate) const WARNING_COMMENT: &str = "warning: ";

/// The most bytes that are kept of any name.
pub(crate) const LONGEST_NAME: usize = 4096;

/// Cuts a name to length, and replaces what would command a terminal or spoil a line or XML.
pub(crate) fn make_printable(name: &mut String) {
    name.truncate(name.floor_char_boundary(LONGEST_NAME));
    let is_unprintable = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    if name.contains(is_unprintable) {
        *name = name.replace(is_unprintable, "?");
    }
}
