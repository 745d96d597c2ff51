//! Where the results go: standard error, since the command keeps standard output, or a file.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anstream::ColorChoice;
use anstream::adapter::strip_bytes;

use crate::problem::Problem;

pub(super) enum Destination {
    Stderr,
    File(ResultFile),
}

/// Opened before the command runs, so that a bad path costs no run, and replaced only when the new
/// results are known to fit, so that neither a failed run nor a full disk costs an earlier result.
pub(super) struct ResultFile {
    file: File,
    path: PathBuf,
    holds_old_results: bool,
    is_unused: bool,
}

impl Destination {
    pub(super) fn open(path: Option<&Path>, append: bool) -> Result<Self, Problem> {
        let Some(path) = path else { return Ok(Self::Stderr) };
        let existed = path.symlink_metadata().is_ok();
        let file = File::options()
            .create(true)
            .write(true)
            .append(append)
            .open(path)
            .map_err(|error| unwritable(path, &error))?;
        let holds_old_results =
            !append && file.metadata().is_ok_and(|data| data.is_file() && data.len() > 0);
        Ok(Self::File(ResultFile {
            file,
            path: path.to_owned(),
            holds_old_results,
            is_unused: !existed,
        }))
    }

    /// Renders in memory and writes once, so that the command's own output cannot split a line.
    pub(super) fn write(
        &mut self,
        render: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Problem> {
        let mut text = Vec::new();
        render(&mut text)?;
        match self {
            _ if text.is_empty() => Ok(()),
            Self::Stderr => write_to_stderr(&text)
                .map_err(|error| unwritable("standard error".as_ref(), &error)),
            Self::File(file) => file.write(&text).map_err(|error| unwritable(&file.path, &error)),
        }
    }
}

/// Left to itself, a stream without colour would write each piece between two styles apart.
fn write_to_stderr(styled: &[u8]) -> io::Result<()> {
    let mut stderr = anstream::stderr();
    match stderr.current_choice() {
        ColorChoice::Never => io::stderr().write_all(&strip_bytes(styled).into_vec()),
        _ => stderr.write_all(styled),
    }
}

impl ResultFile {
    fn write(&mut self, styled: &[u8]) -> io::Result<()> {
        let text = strip_bytes(styled).into_vec();
        self.add_whole(&text)?;
        // Unlike a rename, this keeps the file's owner and links, and needs no writable folder.
        if std::mem::take(&mut self.holds_old_results) {
            self.file.rewind()?;
            self.file.write_all(&text)?;
            self.file.set_len(text.len() as u64)?;
        }
        self.is_unused = false;
        Ok(())
    }

    /// Adds all of `text` at the end, or none of it. A pipe has no end to go back to.
    fn add_whole(&mut self, text: &[u8]) -> io::Result<()> {
        let end = self.file.seek(SeekFrom::End(0));
        self.file.write_all(text).inspect_err(|_| {
            let _ = end.and_then(|end| self.file.set_len(end));
        })
    }
}

impl Drop for ResultFile {
    fn drop(&mut self) {
        if self.is_unused {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn unwritable(path: &Path, error: &io::Error) -> Problem {
    Problem::unable(format_args!("cannot write {}: {error}", path.display()))
}
