//! Text and JSON as every command writes them.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use anstyle::{AnsiColor, Style};
use serde::{Serialize, Serializer};
use unicode_width::UnicodeWidthStr;

pub(crate) const HEADING: Style = Style::new().bold();
pub(crate) const FAINT: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const CAUTION: Style = AnsiColor::Yellow.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default();

/// Writes to standard output, with styles only on a terminal, and reports a failed flush.
pub(crate) fn print(render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::new(anstream::stdout().lock());
    match render(&mut out).and_then(|()| out.flush()) {
        // The reader has all that it wants, as with `| head`. The command's verdict still stands.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// Prints `body`'s fields as one JSON object, after the schema number.
pub(crate) fn print_json(body: &impl Serialize) -> io::Result<()> {
    print(|out| write_json(out, body))
}

/// Writes `body`'s fields as one JSON object, after the schema number.
pub(crate) fn write_json(out: &mut dyn Write, body: &impl Serialize) -> io::Result<()> {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        schema: u32,
        #[serde(flatten)]
        body: &'a T,
    }
    serde_json::to_writer_pretty(&mut *out, &Versioned { schema: 1, body })?;
    writeln!(out)
}

/// Tells the user something on standard error, and goes on.
pub(crate) fn warn(message: impl Display) {
    let _ = writeln!(anstream::stderr(), "{CAUTION}warning{CAUTION:#}: {message}");
}

/// Text from a user or a file must not move the cursor, or start a line of its own.
pub(crate) fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Each reason once, after the names that it applies to.
pub(crate) fn by_reason<'a>(reasons: impl Iterator<Item = (String, &'a str)>) -> Vec<String> {
    let mut grouped: HashMap<String, (usize, Vec<&str>)> = HashMap::new();
    for (position, (reason, name)) in reasons.enumerate() {
        grouped.entry(reason).or_insert((position, Vec::new())).1.push(name);
    }
    let mut grouped: Vec<_> = grouped.into_iter().collect();
    grouped.sort_by_key(|(_, (first, _))| *first);
    grouped
        .into_iter()
        .map(|(reason, (_, names))| format!("{}: {reason}", names.join(", ")))
        .collect()
}

/// A ratio with at least three digits, so that a small one does not show as 0.
pub(crate) fn rounded(value: f64) -> String {
    let decimals = if value == 0.0 { 2.0 } else { (2.0 - value.abs().log10().floor()).max(2.0) };
    format!("{value:.*}", decimals as usize)
}

/// A register value or address, which JSON holds as a string such as `"0x4300c0"`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hex(pub(crate) u64);

impl Serialize for Hex {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:#x}", self.0))
    }
}

/// `1234567` as `1,234,567`, whatever the locale.
pub(crate) fn with_commas(count: u64) -> String {
    let digits = count.to_string();
    let mut grouped = String::with_capacity(digits.len() * 4 / 3);
    for (position, digit) in digits.chars().enumerate() {
        if position > 0 && (digits.len() - position).is_multiple_of(3) {
            grouped.push(',');
        }
        grouped.push(digit);
    }
    grouped
}

#[derive(Clone, Copy)]
pub(crate) enum Align {
    Left,
    Right,
}

/// Aligned columns. Cells may hold styles, and a column that is empty throughout takes no room.
pub(crate) struct Columns {
    alignments: Vec<Align>,
    rows: Vec<Vec<String>>,
    indent: usize,
}

impl Columns {
    pub(crate) fn new(alignments: impl Into<Vec<Align>>) -> Self {
        Self { alignments: alignments.into(), rows: Vec::new(), indent: 0 }
    }

    pub(crate) fn indented(mut self, spaces: usize) -> Self {
        self.indent = spaces;
        self
    }

    pub(crate) fn heading(&mut self, titles: impl IntoIterator<Item = impl Display>) {
        self.row(titles.into_iter().map(|title| format!("{HEADING}{title}{HEADING:#}")));
    }

    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = impl Into<String>>) {
        self.rows.push(cells.into_iter().map(Into::into).collect());
    }

    pub(crate) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let width = |cell: &str| anstream::adapter::strip_str(cell).map(str::width).sum::<usize>();
        let mut widths = vec![0; self.alignments.len()];
        for row in &self.rows {
            for (widest, cell) in widths.iter_mut().zip(row) {
                *widest = width(cell).max(*widest);
            }
        }
        for row in &self.rows {
            let mut line = " ".repeat(self.indent);
            let columns = row.iter().zip(&widths).zip(&self.alignments);
            for ((cell, widest), alignment) in columns.filter(|((_, widest), _)| **widest > 0) {
                let padding = " ".repeat(widest - width(cell));
                line.extend(match alignment {
                    Align::Left => [cell, &padding, "  "],
                    Align::Right => [&padding, cell, "  "],
                });
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}
