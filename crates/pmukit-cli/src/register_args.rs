//! The user's own registers, and the catalogue's errors.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use pmukit::msr::catalogue::{Catalogue, Error};

use crate::problem::Problem;

const LARGEST_REGISTER_FILE: u64 = 4 << 20;

#[derive(clap::Args)]
pub(crate) struct RegisterFiles {
    /// Add the registers and settings of this file; may be repeated
    #[arg(long, value_name = "FILE", global = true)]
    pub(crate) registers: Vec<PathBuf>,
}

impl RegisterFiles {
    pub(crate) fn add_to(&self, mut catalogue: Catalogue) -> Result<Catalogue, Problem> {
        for path in &self.registers {
            let added = catalogue.add_file(&read_text(path, LARGEST_REGISTER_FILE)?);
            added
                .map_err(|error| Problem::bad_input(format_args!("{}: {error}", path.display())))?;
        }
        Ok(catalogue)
    }
}

/// The text of a file of at most `limit` bytes.
pub(crate) fn read_text(path: &Path, limit: u64) -> Result<String, Problem> {
    let mut text = String::new();
    let fault =
        match File::open(path).and_then(|file| file.take(limit + 1).read_to_string(&mut text)) {
            Ok(length) if length as u64 <= limit => return Ok(text),
            Ok(_) => format!("it is larger than {} MiB", limit >> 20),
            Err(error) => error.to_string(),
        };
    Err(Problem::bad_input(format_args!("cannot read {}: {fault}", path.display())))
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let problem = Self::bad_input(&error);
        match (&error, error.suggestions().join(", ")) {
            (Error::Unknown { kind: "field", .. }, names) if names.is_empty() => problem.help("give its bits, as in 7:0"),
            (Error::Unknown { kind: "field", .. }, names) => problem.help(format_args!("it has {names}")),
            (Error::Unknown { .. }, names) if names.is_empty() => {
                problem.help("`pmukit msr list` has the names, and any register can be given by number, as in 0x1a0")
            }
            (Error::Unknown { .. }, names) => problem.help(format_args!("did you mean {names}?")),
            _ => problem,
        }
    }
}
