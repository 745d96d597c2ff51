//! Fetches the vendors' event and metric files with git: one revision, and only the files that are
//! read.
//!
//! ```no_run
//! let cache = pmukit_upstream::cache_folder().ok_or("there is no home folder")?;
//! for vendor in pmukit_upstream::VENDORS {
//!     let checkout = vendor.fetch(&cache)?;
//!     checkout.keep_as(&cache.join(vendor.name))?;
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod generated;
mod git;

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use tempfile::TempDir;

pub use generated::VENDORS;

/// Some files of a git repository, at one revision.
#[derive(Clone, Copy, Debug)]
pub struct Upstream<'a> {
    /// Our name for it, such as `intel`.
    pub name: &'a str,
    /// A URL or a local path.
    pub repository: &'a str,
    /// A tag, a branch, `HEAD`, or a commit's hash, which may be abbreviated.
    pub revision: &'a str,
    /// Patterns as in `.gitignore`, with commas between. The first is a plain path, by which the
    /// project is recognised.
    pub paths: &'a str,
}

/// Fetched files, which are deleted unless they are kept.
#[derive(Debug)]
pub struct Checkout {
    folder: TempDir,
    revision: String,
}

/// Why files could not be fetched.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Error {
    /// Git is not installed.
    #[error("cannot run git: {0}")]
    NoGit(io::Error),
    /// Git failed.
    #[error("cannot fetch from {repository}: {message}")]
    Git { repository: String, message: String },
    /// The repository can be read, but lacks the revision.
    #[error("{repository} has no revision {revision}")]
    NoRevision { repository: String, revision: String },
    /// The repository is that of another project.
    #[error("{repository} has no {path}, so it does not hold {name}")]
    OtherProject { repository: String, name: String, path: String },
    /// The files could not be stored.
    #[error("cannot write {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
}

fn writing(path: &Path) -> impl Fn(io::Error) -> Error {
    |cause| Error::Io { path: path.into(), cause }
}

impl Upstream<'_> {
    /// Fetches the files into a new folder in `parent`.
    pub fn fetch(&self, parent: &Path) -> Result<Checkout, Error> {
        fs::create_dir_all(parent).map_err(writing(parent))?;
        let folder = TempDir::with_prefix_in(".fetching-", parent).map_err(writing(parent))?;
        let mut checkout = Checkout { folder, revision: String::new() };
        checkout.revision = git::check_out(self, &checkout.path())?;
        let path = self.paths.split(',').next().unwrap_or_default().trim_matches('/');
        if !checkout.path().join(path).exists() {
            let (repository, name) = (self.repository.into(), self.name.into());
            return Err(Error::OtherProject { repository, name, path: path.into() });
        }
        Ok(checkout)
    }

    /// Its repository in a local folder of mirrors: the one with its name, with or without `.git`.
    pub fn mirror_in(&self, folder: &str) -> Option<String> {
        let folder = Path::new(folder.strip_prefix("file://").unwrap_or(folder));
        let names = [self.name.to_owned(), format!("{}.git", self.name)];
        let is_repository =
            |path: &PathBuf| ["HEAD", ".git"].iter().any(|mark| path.join(mark).exists());
        let path = names.into_iter().map(|name| folder.join(name)).find(is_repository)?;
        path.into_os_string().into_string().ok()
    }
}

impl Checkout {
    /// Where the files are.
    pub fn path(&self) -> PathBuf {
        self.folder.path().join("files")
    }

    /// A name for the revision that will not move: its tag if it was asked for by one, else its hash.
    pub fn revision(&self) -> &str {
        &self.revision
    }

    /// Moves the files to `path`, on the same file system. What was there is deleted, unless this
    /// fails.
    pub fn keep_as(self, path: &Path) -> Result<(), Error> {
        let replaced = self.folder.path().join("replaced");
        if path.exists() {
            fs::rename(path, &replaced).map_err(writing(path))?;
        }
        let moved = fs::rename(self.path(), path);
        moved.inspect_err(|_| drop(fs::rename(&replaced, path))).map_err(writing(path))
    }
}

/// Where `pmukit data fetch` keeps a folder for each of [`VENDORS`]: `pmukit/data` in
/// `$XDG_CACHE_HOME`, or else in `~/.cache`.
pub fn cache_folder() -> Option<PathBuf> {
    let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(named.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("pmukit/data"))
}
