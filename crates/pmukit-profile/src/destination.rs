//! Saves a profile without ever leaving half a file in place of an earlier one.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::Profile;

/// A path that has been found writable, so that a long recording is not made in vain.
#[derive(Debug)]
pub struct Destination(Kind);

#[derive(Debug)]
enum Kind {
    File(PathBuf),
    /// A pipe or device, which must not be replaced.
    Stream(File),
}

impl Destination {
    /// Checks `path`, and changes nothing there. A symbolic link is followed.
    pub fn new(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        let path = match fs::metadata(path) {
            Ok(existing) => {
                let file = File::options().write(true).open(path)?;
                if !existing.is_file() {
                    return Ok(Self(Kind::Stream(file)));
                }
                fs::canonicalize(path)?
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => std::path::absolute(path)?,
            Err(error) => return Err(error),
        };
        if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        temporary_beside(&path)?;
        Ok(Self(Kind::File(path)))
    }

    /// Copies the file that is there now to `FILE.old` or the first free `FILE.old.N`,
    /// where it outlives [`Destination::save`]. `None` if there is no such file.
    pub fn keep_earlier(&self) -> io::Result<Option<PathBuf>> {
        let Kind::File(path) = &self.0 else { return Ok(None) };
        if !path.exists() {
            return Ok(None);
        }
        let mut kept = path.with_added_extension("old");
        let mut number = 1;
        while kept.symlink_metadata().is_ok() {
            number += 1;
            kept = path.with_added_extension(format!("old.{number}"));
        }
        fs::copy(path, &kept).inspect_err(|_| drop(fs::remove_file(&kept)))?;
        Ok(Some(kept))
    }

    /// Writes a whole new file and then renames it into place. Only its owner may read it, since a
    /// profile can show where the kernel lies in memory.
    pub fn save(self, profile: &Profile) -> io::Result<()> {
        match self.0 {
            Kind::Stream(stream) => profile.write(stream),
            Kind::File(path) => {
                let mut file = temporary_beside(&path)?;
                profile.write(file.as_file_mut())?;
                file.persist(path)?;
                Ok(())
            }
        }
    }
}

fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    // The error would name the temporary file, which the user never asked for.
    NamedTempFile::with_prefix_in(".pmukit-", path.parent().unwrap_or(path))
        .map_err(|error| error.kind().into())
}
