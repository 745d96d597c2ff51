//! Which threads this process counts, to tell their counters from copies that were inherited.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use pmukit_core::ThreadId;

/// One process's record of its handles.
#[derive(Debug, Default)]
pub struct Ledger {
    counted: Mutex<BTreeSet<ThreadId>>,
    /// Only then can a thread or child have a copy that is ours to remove.
    has_counted_itself: AtomicBool,
}

impl Ledger {
    fn counted(&self) -> MutexGuard<'_, BTreeSet<ThreadId>> {
        self.counted.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn enter(&self, thread: ThreadId, is_own: bool) {
        self.counted().insert(thread);
        self.has_counted_itself.fetch_or(is_own, Ordering::Relaxed);
    }

    pub(crate) fn remove(&self, thread: ThreadId) {
        self.counted().remove(&thread);
    }

    pub(crate) fn may_have_inherited(&self, thread: ThreadId) -> bool {
        self.has_counted_itself.load(Ordering::Relaxed) && !self.counted().contains(&thread)
    }
}
