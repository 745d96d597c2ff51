//! Where the results go: standard error, since the command keeps standard output, or a file.

use std::io::{self, Write};

use anstream::ColorChoice;
use anstream::adapter::strip_bytes;

use crate::files::{Earlier, OutputFile};
use crate::output;
use crate::problem::Problem;

pub(super) struct Destination {
    /// `None` for standard error.
    file: Option<OutputFile>,
    has_records: bool,
}

impl Destination {
    pub(super) fn new(file: Option<OutputFile>) -> Self {
        Self { file, has_records: false }
    }

    /// Renders in memory and writes once, so that the command's own output cannot split a line.
    pub(super) fn add(
        &mut self,
        render: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Problem> {
        let mut text = Vec::new();
        render(&mut text)?;
        self.has_records |= !text.is_empty();
        match &mut self.file {
            _ if text.is_empty() => Ok(()),
            Some(file) => file.add(&strip_bytes(&text).into_vec()),
            None => write_to_stderr(&text).map_err(|error| {
                Problem::unable(format_args!("cannot write standard error: {error}"))
            }),
        }
    }

    pub(super) fn finish(
        mut self,
        earlier: Earlier,
        render: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Problem> {
        let kept = match self.file.take_if(|_| !self.has_records) {
            Some(file) => {
                let mut text = Vec::new();
                render(&mut text)?;
                file.save(earlier, |out| out.write_all(&strip_bytes(&text).into_vec()))?
            }
            None => {
                self.add(render)?;
                self.file.map_or(Ok(None), |file| file.close(earlier))?
            }
        };
        if let Some(kept) = kept {
            output::warn(format_args!("the earlier result is kept as {}", kept.display()));
        }
        Ok(())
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
