//! The one way in which commands write files.
//!
//! Tell [`Files`] what the command reads and runs, and open each [`OutputFile`] before the work, so
//! that a bad path costs no run. Nothing on disk changes until there is something to write.

mod output;
mod place;
#[cfg(all(test, unix))]
mod tests;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

pub(crate) use self::output::{Earlier, Mode, OutputFile, Readers};
use self::place::{Place, is_same_file};
use crate::problem::Problem;

/// The files of one invocation, none of which an output may overwrite.
#[derive(Default)]
pub(crate) struct Files {
    /// Each file or folder, and what it is to the user.
    taken: Vec<(PathBuf, &'static str)>,
}

impl Files {
    /// Protects input files, and the files in input folders.
    pub(crate) fn reading(mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let existing = paths.into_iter().filter_map(|path| fs::canonicalize(path).ok());
        self.taken.extend(existing.map(|path| (path, "an input")));
        self
    }

    /// Protects a command's program, the files that its arguments name, and its standard input.
    pub(crate) fn running(mut self, words: &[OsString]) -> Self {
        let Some((program, arguments)) = words.split_first() else { return self };
        let search = std::env::var_os("PATH").unwrap_or_default();
        let programs: Vec<PathBuf> = if program.as_encoded_bytes().contains(&b'/') {
            vec![program.into()]
        } else {
            std::env::split_paths(&search).map(|folder| folder.join(program)).collect()
        };
        let files = (programs.into_iter().map(|path| (path, "the program")))
            .chain(arguments.iter().map(|word| (word.into(), "an argument of the command")))
            .chain([("/dev/stdin".into(), "the command's standard input")]);
        self.taken.extend(files.filter(|(path, _)| path.is_file()));
        self
    }

    /// Checks that `path` can be written. `-` is standard output, and a link is followed.
    pub(crate) fn open(
        &mut self,
        path: &Path,
        mode: Mode,
        readers: Readers,
    ) -> Result<OutputFile, Problem> {
        let place = Place::of(path).map_err(|error| output::unwritable(path, &error))?;
        let mut may_rotate = true;
        if let Place::File(file) = &place {
            may_rotate = self.role_of(&file.with_added_extension("old")).is_none();
            if let Some(role) = self.role_of(file) {
                let problem = Problem::bad_input(format_args!(
                    "{} is {role}, so it cannot take this output",
                    path.display()
                ));
                return Err(problem.help("choose another file"));
            }
            self.taken.push((file.clone(), "another output"));
        }
        OutputFile::new(path, place, mode, readers, may_rotate)
    }

    /// The descriptor with this number, as a stream.
    pub(crate) fn descriptor(number: u16, mode: Mode) -> Result<OutputFile, Problem> {
        let place = Place::Stream(crate::control_arg::descriptor(number)?);
        OutputFile::new(
            format!("descriptor {number}").as_ref(),
            place,
            mode,
            Readers::Anyone,
            false,
        )
    }

    fn role_of(&self, file: &Path) -> Option<&'static str> {
        let existing = fs::metadata(file).ok();
        let covers = |taken: &Path| match (&existing, fs::metadata(taken)) {
            (Some(_), Ok(folder)) if folder.is_dir() => file.starts_with(taken),
            (Some(ours), Ok(theirs)) if is_same_file(ours, &theirs) => true,
            _ => file == taken,
        };
        self.taken.iter().find(|(taken, _)| covers(taken)).map(|(_, role)| *role)
    }
}
