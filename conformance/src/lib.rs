//! Support for the tests that compare pmukit with reference data from independent sources.
//!
//! The data is not part of the project. `PMUKIT_REFERENCE_DATA` names the folder that holds its
//! `upstream/` and `vectors/`.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};

/// The reference folder. Without one it says that the calling test was skipped.
pub fn reference_data() -> Option<PathBuf> {
    let Some(folder) = std::env::var_os("PMUKIT_REFERENCE_DATA") else {
        let test = std::thread::current().name().unwrap_or("a test").to_owned();
        // Written past the test harness, which hides what a passing test prints.
        let _ = writeln!(std::io::stderr(), "skipped: {test}: PMUKIT_REFERENCE_DATA is not set");
        return None;
    };
    // Tests run in their package's folder, and people type paths from the workspace's.
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder);
    assert!(folder.join("vectors").is_dir(), "{} has no vectors/", folder.display());
    Some(folder)
}

/// One line of a tab-separated file, indexed by column name.
pub type Row = HashMap<String, String>;

/// The rows of a tab-separated file that has a header.
pub fn read_tsv(path: impl AsRef<Path>) -> Vec<Row> {
    let path = path.as_ref();
    csv::ReaderBuilder::new()
        .delimiter(b'\t')
        .quoting(false)
        .from_path(path)
        .and_then(|mut reader| reader.deserialize().collect())
        .unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}
