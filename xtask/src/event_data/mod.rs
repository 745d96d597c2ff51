//! The files of `event_data/`, which `update` writes and `codegen` reads. Its README
//! describes their format.

pub(crate) mod catalogue;
pub(crate) mod corrections;
pub(crate) mod errata;
pub(crate) mod fields;
pub(crate) mod metrics;
mod records;
pub(crate) mod source;
pub(crate) mod uncore;
pub(crate) mod upstreams;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

/// The contents of files that are yet to be written.
pub(crate) type Files = BTreeMap<PathBuf, Vec<u8>>;

/// The folder above `event_data/` and the generated files. Tests name a copy.
pub(crate) fn root() -> PathBuf {
    env::var_os("PMUKIT_XTASK_ROOT").map_or(crate::workspace_root().into(), PathBuf::from)
}

pub(crate) fn folder() -> PathBuf {
    root().join("event_data")
}

/// The file of a source such as `intel/skylakex`.
pub(crate) fn source_path(id: &str) -> PathBuf {
    folder().join(format!("{id}.txt"))
}

pub(crate) fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// The files whose contents are not these. Writing the others would make Cargo build again.
pub(crate) fn outdated(files: &Files) -> impl Iterator<Item = (&PathBuf, &Vec<u8>)> {
    files.iter().filter(|(path, new)| !fs::read(path).is_ok_and(|old| old == **new))
}

/// Replaces no file until every one has been written beside its place. Gives how many changed.
pub(crate) fn write(files: &Files) -> Result<usize> {
    let mut staged = Vec::new();
    for (path, contents) in outdated(files) {
        let stage = || {
            let folder = path.parent().unwrap_or(path);
            fs::create_dir_all(folder)?;
            let create = |path: &Path| fs::write(path, contents);
            tempfile::Builder::new().make_in(folder, create)
        };
        staged.push((stage().with_context(|| format!("cannot write {}", path.display()))?, path));
    }
    let count = staged.len();
    for (file, path) in staged {
        file.into_temp_path().persist(path)?;
    }
    Ok(count)
}
