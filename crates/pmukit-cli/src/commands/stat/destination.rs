//! Where the results go: standard error, since the command keeps standard output, or a file.

use std::io::{self, BufWriter, Write};

use pmukit::experiment::{Ending, Interval, Results};

use super::Format;
use crate::files::{Earlier, OutputFile};
use crate::output;
use crate::problem::Problem;
use crate::simulation::MARK;

pub(super) struct Destination {
    format: Box<dyn Format>,
    /// `None` for standard error.
    file: Option<OutputFile>,
    has_records: bool,
    /// What goes before the first output.
    heading: Vec<u8>,
}

impl Destination {
    pub(super) fn new(format: Box<dyn Format>, file: Option<OutputFile>) -> Self {
        Self { format, file, has_records: false, heading: Vec::new() }
    }

    pub(super) fn marked_as_simulated(self, is_marked: bool) -> Self {
        Self { heading: if is_marked { format!("# {MARK}\n").into() } else { Vec::new() }, ..self }
    }

    /// Renders in memory and writes once, so that the command's own output cannot split a line.
    pub(super) fn interval(&mut self, interval: &Interval) -> Result<(), Problem> {
        let mut text = std::mem::take(&mut self.heading);
        self.format.interval(&mut text, interval)?;
        self.has_records |= !text.is_empty();
        match &mut self.file {
            _ if text.is_empty() => Ok(()),
            Some(file) => file.add(&text),
            None => Ok(io::stderr().write_all(&text)?),
        }
    }

    pub(super) fn finish(self, results: &Results) -> Result<(), Problem> {
        let earlier = match results.executions.last() {
            _ if !results.shortfalls.is_empty() => Earlier::Preserve,
            // Without a command or a limit that is the usual end, and it may have come too soon.
            Some(last) if last.ending == Ending::Interrupted => Earlier::Rotate,
            _ => Earlier::Discard,
        };
        let kept = match self.file {
            Some(mut file) if self.has_records => {
                let mut text = Vec::new();
                self.format.finish(&mut text, results)?;
                file.add(&text)?;
                file.close(earlier)?
            }
            Some(file) => file.save(earlier, |out| {
                out.write_all(&self.heading)?;
                self.format.finish(out, results)
            })?,
            None => {
                let mut out = BufWriter::with_capacity(1 << 16, io::stderr());
                out.write_all(&self.heading)?;
                self.format.finish(&mut out, results)?;
                return Ok(out.flush()?);
            }
        };
        if let Some(kept) = kept {
            output::warn(format_args!("the earlier result is kept as {}", kept.display()));
        }
        Ok(())
    }
}
