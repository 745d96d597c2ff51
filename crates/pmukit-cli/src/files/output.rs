//! Writing one output, so that neither it nor the file before it is lost.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::place::{Place, is_open_as};
use crate::problem::Problem;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Replace,
    Append,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Readers {
    /// Whoever the earlier file, or else the umask, allows.
    Anyone,
    /// For a file that holds a command line or kernel addresses.
    Owner,
}

/// What becomes of a file that is replaced.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Earlier {
    Discard,
    /// It becomes `FILE.old`, in place of any before it.
    Rotate,
    /// The new result is a poor one, so this takes the first free of `FILE.old`, `FILE.old.2`, ...
    Preserve,
}

type Render<'a> = dyn FnMut(&mut dyn Write) -> io::Result<()> + 'a;

/// An output that has been found writable. Write it whole with [`save`](Self::save), or as a stream
/// with [`add`](Self::add) and then [`close`](Self::close).
pub(crate) struct OutputFile {
    /// As the user spelt it.
    name: PathBuf,
    place: Place,
    mode: Mode,
    readers: Readers,
    /// `FILE.old` is not itself in use.
    may_rotate: bool,
    growing: Option<Growing>,
}

/// A file that can be read while it is written.
struct Growing {
    file: File,
    /// Where our part of it begins.
    start: u64,
    /// The file that it replaces, until the end shows that this one is as good.
    set_aside: Option<PathBuf>,
}

impl OutputFile {
    pub(super) fn new(
        name: &Path,
        place: Place,
        mode: Mode,
        readers: Readers,
        may_rotate: bool,
    ) -> Result<Self, Problem> {
        if let Place::File(path) = &place {
            let exists = path.exists();
            if exists {
                File::options()
                    .append(true)
                    .open(path)
                    .map_err(|error| unwritable(name, &error))?;
            }
            if (!exists || mode == Mode::Replace)
                && let Err(error) = draft_beside(path, readers)
            {
                let problem = unwritable(name, &error);
                let why = "a file is replaced by making a new one, so its folder must be writable";
                return Err(if exists { problem.help(why) } else { problem });
            }
        }
        Ok(Self { name: name.to_owned(), place, mode, readers, may_rotate, growing: None })
    }

    /// Whether what is written next will follow something that a file holds already.
    pub(crate) fn continues_a_file(&self) -> bool {
        let existing = match &self.place {
            Place::File(path) if self.mode == Mode::Append => fs::metadata(path),
            Place::Stream(stream) if self.mode == Mode::Append => stream.metadata(),
            _ => return false,
        };
        existing.is_ok_and(|file| file.is_file() && file.len() > 0)
    }

    /// Writes all that `render` gives or none of it, and tells where the earlier file was kept.
    ///
    /// If the file cannot be written, `render` is called again to save the result elsewhere.
    pub(crate) fn save(
        self,
        earlier: Earlier,
        mut render: impl FnMut(&mut dyn Write) -> io::Result<()>,
    ) -> Result<Option<PathBuf>, Problem> {
        survive_size_limit();
        let path = match &self.place {
            Place::File(path) => path,
            Place::Stream(stream) => {
                let written = fill(stream, &mut render);
                return written.map(|()| None).map_err(|error| unwritable(&self.name, &error));
            }
        };
        let saved = match self.mode {
            Mode::Replace => self.replace(path, earlier, &mut render).map(|(_, kept)| kept),
            Mode::Append => self.append(path, &mut render).map(|_| None),
        };
        saved.map_err(|error| match rescue(path, &mut render) {
            Ok(elsewhere) => Problem::unable(format_args!(
                "cannot write {}: {error}; the result is saved as {}",
                self.name.display(),
                elsewhere.display()
            )),
            Err(_) => unwritable(&self.name, &error),
        })
    }

    /// Adds a whole record, which readers see at once.
    pub(crate) fn add(&mut self, record: &[u8]) -> Result<(), Problem> {
        let render = &mut |out: &mut dyn Write| out.write_all(record);
        let added = match (&self.place, &self.growing) {
            (Place::Stream(stream), _) => fill(stream, render),
            (_, Some(growing)) => add_whole(&growing.file, render).map(drop),
            (Place::File(path), None) => match self.mode {
                Mode::Append => self.append(path, render),
                Mode::Replace => (self.replace(path, Earlier::Preserve, render))
                    .map(|(file, set_aside)| Growing { file, start: 0, set_aside }),
            }
            .map(|growing| self.growing = Some(growing)),
        };
        added.map_err(|error| match self.growing.as_ref().and_then(|it| it.set_aside.as_ref()) {
            Some(kept) => unwritable(&self.name, &error)
                .help(format_args!("the earlier file is kept as {}", kept.display())),
            None => unwritable(&self.name, &error),
        })
    }

    /// Ends a stream of records, and tells where the earlier file was kept.
    pub(crate) fn close(mut self, earlier: Earlier) -> Result<Option<PathBuf>, Problem> {
        let (Place::File(path), Some(Growing { mut file, start, set_aside })) =
            (&self.place, self.growing.take())
        else {
            return Ok(None);
        };
        let is_in_place =
            cfg!(not(unix)) || fs::metadata(path).is_ok_and(|named| is_open_as(&file, &named));
        if !is_in_place {
            self.save(earlier, |out| {
                file.seek(SeekFrom::Start(start)).and_then(|_| io::copy(&mut file, out)).map(drop)
            })?;
        }
        Ok(set_aside.filter(|kept| {
            kept.exists() && (earlier != Earlier::Discard || fs::remove_file(kept).is_err())
        }))
    }

    fn replace(
        &self,
        path: &Path,
        earlier: Earlier,
        render: &mut Render<'_>,
    ) -> io::Result<(File, Option<PathBuf>)> {
        let draft = draft_beside(path, self.readers)?;
        let existing = fs::metadata(path).ok();
        if let Some(existing) = existing.as_ref().filter(|_| self.readers == Readers::Anyone) {
            inherit(draft.as_file(), existing);
        }
        fill(draft.as_file(), render)?;
        let mut kept = None;
        if existing.is_some_and(|file| file.len() > 0) {
            // Or a power cut could leave the name on a file that never reached the disk.
            draft.as_file().sync_data()?;
            kept = self.keep(path, earlier)?;
        }
        Ok((draft.persist(path)?, kept))
    }

    fn keep(&self, path: &Path, earlier: Earlier) -> io::Result<Option<PathBuf>> {
        let mut kept = path.with_added_extension("old");
        match earlier {
            Earlier::Discard => return Ok(None),
            Earlier::Rotate if self.may_rotate => drop(fs::remove_file(&kept)),
            Earlier::Rotate | Earlier::Preserve => {}
        }
        let mut number = 1;
        while kept.symlink_metadata().is_ok() {
            number += 1;
            kept = path.with_added_extension(format!("old.{number}"));
        }
        // With a link, `path` is never missing. Some file systems have none.
        fs::hard_link(path, &kept).or_else(|_| fs::rename(path, &kept))?;
        Ok(Some(kept))
    }

    fn append(&self, path: &Path, render: &mut Render<'_>) -> io::Result<Growing> {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, self.readers.mode());
        options.create(true).append(true);
        // Reading serves only to save the records again if the file is removed meanwhile.
        let file = options.clone().read(true).open(path).or_else(|_| options.open(path))?;
        let start = add_whole(&file, render)?;
        Ok(Growing { file, start, set_aside: None })
    }
}

impl Readers {
    #[cfg(unix)]
    fn mode(self) -> u32 {
        if self == Self::Owner { 0o600 } else { 0o666 }
    }
}

fn fill(file: &File, render: &mut Render<'_>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, file);
    let written = render(&mut out).and_then(|()| out.flush());
    // Dropping the buffer would try to write it once more.
    drop(out.into_parts());
    written
}

/// Adds everything at the end or nothing, and tells where it begins.
fn add_whole(mut file: &File, render: &mut Render<'_>) -> io::Result<u64> {
    // Other runs may be adding too. A file system without locks still appends.
    let _ = file.lock();
    let added = file.seek(SeekFrom::End(0)).and_then(|end| {
        // In one write, so that a kill cannot fall between two parts.
        let mut whole = Vec::new();
        render(&mut whole)?;
        file.write_all(&whole).map(|()| end).inspect_err(|_| drop(file.set_len(end)))
    });
    let _ = file.unlock();
    added
}

#[cfg_attr(not(unix), allow(unused))]
fn draft_beside(path: &Path, readers: Readers) -> io::Result<NamedTempFile> {
    let mut draft = tempfile::Builder::new();
    #[cfg(unix)]
    draft.permissions(std::os::unix::fs::PermissionsExt::from_mode(readers.mode()));
    // The error would name the draft, which the user never asked for.
    let unnamed = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => io::Error::other("its folder has gone"),
        _ => io::Error::other(error.to_string().split(" at path ").next().unwrap_or_default()),
    };
    draft.prefix(".pmukit-").tempfile_in(path.parent().unwrap_or(path)).map_err(unnamed)
}

/// Gives `draft` the owner and mode of the file that it replaces, as far as this user may.
fn inherit(draft: &File, existing: &fs::Metadata) {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        let _ = fchown(draft, None, Some(existing.gid()));
        let _ = fchown(draft, Some(existing.uid()), None);
    }
    let _ = draft.set_permissions(existing.permissions());
}

fn rescue(path: &Path, render: &mut Render<'_>) -> io::Result<PathBuf> {
    let mut suffix = std::ffi::OsString::from("-");
    suffix.extend(path.file_name());
    let file = tempfile::Builder::new().prefix("pmukit-").suffix(&suffix).tempfile()?;
    fill(file.as_file(), render)?;
    Ok(file.keep()?.1)
}

/// Makes a write past `ulimit -f` an error, where it would be the end of the process.
fn survive_size_limit() {
    #[cfg(unix)]
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, std::sync::Arc::default());
}

pub(super) fn unwritable(path: &Path, error: &io::Error) -> Problem {
    Problem::unable(format_args!("cannot write {}: {error}", path.display()))
}
