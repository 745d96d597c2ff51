//! What a path given for output really names.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

pub(super) enum Place {
    /// A regular file, which need not exist. The path is absolute and holds no link.
    File(PathBuf),
    /// A pipe, a device, or a descriptor that the shell opened, none of which may be replaced.
    Stream(File),
}

impl Place {
    pub(super) fn of(path: &Path) -> io::Result<Self> {
        if path == Path::new("-") {
            return duplicate(io::stdout()).map(Self::Stream);
        }
        let stream = || File::options().append(true).open(path).map(Self::Stream);
        // The kernel follows the links first, so its refusal of a loop or a planted link stands.
        match fs::metadata(path) {
            Ok(existing) => {
                let mut own =
                    [duplicate(io::stdout()), duplicate(io::stderr())].into_iter().flatten();
                if let Some(own) = own.find(|own| is_open_as(own, &existing)) {
                    return Ok(Self::Stream(own));
                } else if !existing.is_file() {
                    return stream();
                }
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        let mut file = std::path::absolute(path)?;
        // Linux's own limit.
        for _ in 0..40 {
            let is_folder = file.as_os_str().as_encoded_bytes().ends_with(b"/");
            let (Some(folder), Some(name), false) = (file.parent(), file.file_name(), is_folder)
            else {
                return Err(io::ErrorKind::IsADirectory.into());
            };
            let folder = fs::canonicalize(folder)?;
            if folder.ends_with("fd") && (folder.starts_with("/proc") || folder.starts_with("/dev"))
            {
                return stream();
            }
            match fs::read_link(folder.join(name)) {
                Ok(target) => file = folder.join(target),
                Err(_) => return Ok(Self::File(folder.join(name))),
            }
        }
        Err(io::Error::other("too many links"))
    }
}

pub(super) fn is_open_as(file: &File, named: &Metadata) -> bool {
    file.metadata().is_ok_and(|open| is_same_file(&open, named))
}

#[cfg(unix)]
pub(super) fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;

    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

#[cfg(not(unix))]
pub(super) fn is_same_file(_: &Metadata, _: &Metadata) -> bool {
    false
}

#[cfg(unix)]
fn duplicate(stream: impl std::os::fd::AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

#[cfg(windows)]
fn duplicate(stream: impl std::os::windows::io::AsHandle) -> io::Result<File> {
    stream.as_handle().try_clone_to_owned().map(File::from)
}
