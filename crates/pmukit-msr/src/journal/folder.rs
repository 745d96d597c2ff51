//! The folder of journals. Every file is reached through the descriptor whose owner was checked,
//! and no symbolic link is followed, so another user can neither plant nor redirect one.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pmukit_core::{Cause, Failure, Order};
use rustix::fs::{AtFlags, Dir, Mode, OFlags};
use rustix::process::geteuid;

use super::{Entry, Record};
use crate::system_failure;

/// A journal is written under this name and then renamed, so a kill never leaves half of one.
const DRAFT: &str = "draft";
const SUFFIX: &str = ".journal";
const LARGEST_JOURNAL: u64 = 64 << 20;
const SAFELY: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

pub(crate) fn user() -> u32 {
    geteuid().as_raw()
}

/// It depends on no environment variable, so that all runs of one user meet.
pub(crate) fn default_path() -> PathBuf {
    match user() {
        0 if cfg!(target_os = "linux") => "/run/pmukit".into(),
        0 => "/var/run/pmukit".into(),
        user => format!("/tmp/pmukit-{user}").into(),
    }
}

#[derive(Debug)]
pub(crate) struct Folder {
    path: PathBuf,
    handle: Arc<File>,
}

/// Holds the folder's lock.
#[derive(Debug)]
pub(crate) struct FolderLock(Arc<File>);

/// Holds the lock that marks a journal's run as alive.
#[derive(Debug)]
pub(crate) struct OpenJournal {
    name: String,
    file: File,
}

// Unlocking outright also covers the copies that a forked child holds until its `exec`.
impl Drop for FolderLock {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl Drop for OpenJournal {
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

impl OpenJournal {
    pub(crate) fn name(&self) -> &str {
        &self.name
    }
}

fn is_private(file: &File) -> bool {
    file.metadata().is_ok_and(|it| it.uid() == user() && it.mode() & 0o077 == 0)
}

fn untrusted(path: &Path) -> Failure {
    let message = format!("{} is a link, or not private to this user", path.display());
    Failure::new(Cause::Permission, message)
        .with_remedy("look at who made it, then remove it; pmukit trusts no such journal")
}

impl Folder {
    pub(crate) fn create(path: &Path) -> Result<Self, Failure> {
        let failed = |error| system_failure(format_args!("create {}", path.display()), &error);
        match DirBuilder::new().mode(0o700).create(path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(failed(error)),
            _ => Self::open(path)?.ok_or_else(|| failed(io::ErrorKind::NotFound.into())),
        }
    }

    /// `None` if no run has made it yet.
    pub(crate) fn open(path: &Path) -> Result<Option<Self>, Failure> {
        // A trailing slash would have the kernel follow a link after all.
        let path: PathBuf = path.components().collect();
        match rustix::fs::open(&path, SAFELY | OFlags::DIRECTORY, Mode::empty()).map(File::from) {
            Ok(handle) if is_private(&handle) => Ok(Some(Self { path, handle: handle.into() })),
            Err(rustix::io::Errno::NOENT) => Ok(None),
            Err(errno) if errno != rustix::io::Errno::ACCESS && !path.is_symlink() => {
                Err(system_failure(format_args!("open {}", path.display()), &errno.into()))
            }
            _ => Err(untrusted(&path)),
        }
    }

    /// Waits until no other run is choosing or changing registers.
    pub(crate) fn lock(&self) -> Result<FolderLock, Failure> {
        loop {
            match self.handle.lock() {
                Ok(()) => return Ok(FolderLock(self.handle.clone())),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(self.failure("lock", "", error)),
            }
        }
    }

    /// Every journal. The folder must be locked.
    pub(crate) fn entries(&self, boot: &str) -> Result<Vec<Entry>, Failure> {
        let names = self.names()?.into_iter().filter(|name| name.ends_with(SUFFIX));
        Ok(names.map(|name| self.entry(name, boot)).collect())
    }

    /// Stores `record` for a live run. The folder must be locked. There is no need to reach the
    /// disk, since a crash of the machine resets the registers too.
    pub(crate) fn add(&self, record: &Record) -> Result<OpenJournal, Failure> {
        let taken = self.names()?;
        let name = (0..=taken.len()).map(|number| format!("run-{}-{number}{SUFFIX}", record.pid));
        let name = name.into_iter().find(|name| !taken.contains(name)).unwrap_or_default();
        if taken.iter().any(|name| name == DRAFT) {
            self.remove(DRAFT)?;
        }
        let store = || {
            let flags = SAFELY | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
            let draft = rustix::fs::openat(&self.handle, DRAFT, flags, Mode::RUSR | Mode::WUSR)?;
            let mut file = File::from(draft);
            file.try_lock()?;
            file.write_all(record.to_string().as_bytes())?;
            rustix::fs::renameat(&self.handle, DRAFT, &self.handle, &name)?;
            io::Result::Ok(file)
        };
        let file = store().map_err(|error| self.failure("write", &name, error))?;
        Ok(OpenJournal { name, file })
    }

    pub(crate) fn remove(&self, name: &str) -> Result<(), Failure> {
        let removed = rustix::fs::unlinkat(&self.handle, name, AtFlags::empty());
        removed.map_err(|errno| self.failure("remove", name, errno))
    }

    fn names(&self) -> Result<Vec<String>, Failure> {
        let listing = Dir::read_from(&self.handle).and_then(Iterator::collect);
        let listing: Vec<_> = listing.map_err(|errno| self.failure("list", "", errno))?;
        let mut names: Vec<String> =
            listing.iter().filter_map(|it| Some(it.file_name().to_str().ok()?.into())).collect();
        names.order();
        Ok(names)
    }

    fn entry(&self, name: String, boot: &str) -> Entry {
        let path = self.path.join(&name);
        let mut live = false;
        let mut read = || {
            let file = match rustix::fs::openat(&self.handle, &name, SAFELY, Mode::empty()) {
                Err(_) if path.is_symlink() => return Err(untrusted(&path)),
                file => File::from(file.map_err(|errno| self.failure("open", &name, errno))?),
            };
            if !is_private(&file) {
                return Err(untrusted(&path));
            }
            live = match file.try_lock().and_then(|()| file.unlock().map_err(TryLockError::Error)) {
                Ok(()) => false,
                Err(TryLockError::WouldBlock) => true,
                Err(TryLockError::Error(error)) => return Err(self.failure("lock", &name, error)),
            };
            let mut text = String::new();
            let read = file.take(LARGEST_JOURNAL).read_to_string(&mut text);
            read.map_err(|error| self.failure("read", &name, error))?;
            Record::parse(&text, boot, &path)
        };
        let record = read();
        Entry { name, live, record }
    }

    fn failure(&self, verb: &str, name: &str, error: impl Into<io::Error>) -> Failure {
        system_failure(format_args!("{verb} {}", self.path.join(name).display()), &error.into())
    }
}
