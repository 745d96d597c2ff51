//! Stands in for the pipes on systems other than Linux.

use std::io;

use crate::ledger::Ledger;

#[derive(Debug)]
pub(crate) struct Channel {
    pub(crate) log_name: String,
    pub(crate) dumps_name: String,
}

impl Channel {
    pub(crate) fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn inspect<T>(&self, look: impl FnOnce(&Ledger, bool) -> T) -> T {
        look(&Ledger::default(), false)
    }
}
