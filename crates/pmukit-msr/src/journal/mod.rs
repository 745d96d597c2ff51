//! What a run is about to change, stored before it changes anything.
//!
//! Each run has one file in a private folder and holds a lock on it, so a file that can be locked
//! belongs to a dead run. A lock on the folder keeps runs from choosing counters, or rewriting a
//! shared register, at the same moment.

#[cfg(unix)]
mod folder;
mod record;

#[cfg(not(unix))]
#[path = "no_folder.rs"]
mod folder;

#[cfg(feature = "simulator")]
pub(crate) use folder::user;
pub(crate) use folder::{Folder, FolderLock, OpenJournal, default_path};
pub use record::reprint_journal;
pub(crate) use record::{CpuRecord, Edit, Record, SavedControl, SavedCount};

/// A file found in the folder.
#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) name: String,
    /// Whether its run is still going.
    pub(crate) live: bool,
    /// `None` if it is from an earlier boot.
    pub(crate) record: Result<Option<Record>, pmukit_core::Failure>,
}
