//! The files of `event_data/`, which `import` writes and `codegen` reads. `docs/tables.md`
//! describes their format.

pub(crate) mod catalogue;
pub(crate) mod corrections;
pub(crate) mod errata;
mod fields;
pub(crate) mod metrics;
mod records;
pub(crate) mod source;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub(crate) fn folder() -> PathBuf {
    crate::workspace_root().join("event_data")
}

/// The file of a source such as `intel/skylakex`.
pub(crate) fn source_path(id: &str) -> PathBuf {
    folder().join(format!("{id}.txt"))
}

pub(crate) fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Writes a file unless it is up to date, which would make Cargo build again.
pub(crate) fn write(path: &Path, contents: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == contents) {
        return Ok(());
    }
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, contents))
        .with_context(|| format!("cannot write {}", path.display()))
}
