//! Lines of fields with commas between them, or what a spreadsheet puts there.

use csv_core::{ReadFieldResult, ReaderBuilder, Terminator};

const SEPARATORS: [u8; 3] = *b",;\t";

/// Splits the lines of one file. Each line is a record, so a stray quote spoils only its own.
pub(super) struct Splitter {
    csv: csv_core::Reader,
    separator: char,
}

impl Splitter {
    /// A splitter with the separator under which `line` is what `is_wanted` looks for.
    pub(super) fn fitting(line: &str, is_wanted: impl Fn(&[&str]) -> bool) -> Option<Self> {
        SEPARATORS.into_iter().filter(|byte| line.as_bytes().contains(byte)).find_map(|separator| {
            let mut splitter = Self::new(separator);
            is_wanted(&splitter.split(line)).then_some(splitter)
        })
    }

    pub(super) fn new(separator: u8) -> Self {
        let csv =
            ReaderBuilder::new().delimiter(separator).terminator(Terminator::Any(b'\n')).build();
        Self { csv, separator: separator.into() }
    }

    /// The fields as slices of `line`, without the blanks and quotes around them.
    pub(super) fn split<'a>(&mut self, line: &'a str) -> Vec<&'a str> {
        self.csv.reset();
        let (mut fields, mut start, mut end) = (Vec::new(), 0, 0);
        loop {
            // The copy that it makes has no place in the file, so only its progress is used.
            let (result, read, _) = self.csv.read_field(&line.as_bytes()[end..], &mut [0; 256]);
            end += read;
            match result {
                ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => {}
                ReadFieldResult::Field { .. } => {
                    let field = &line[start..end];
                    fields.push(unquoted(field.strip_suffix(self.separator).unwrap_or(field)));
                    start = end;
                }
                ReadFieldResult::End => return fields,
            }
        }
    }
}

/// `text` without blanks and either kind of quote at its ends.
fn unquoted(text: &str) -> &str {
    text.trim().trim_matches(['"', '\'']).trim()
}

/// Whether `line` is only a spreadsheet's `sep=;`.
pub(super) fn is_separator_hint(line: &str) -> bool {
    line.trim_matches('"').strip_prefix("sep=").is_some_and(|rest| rest.len() < 2)
}
