//! `pmukit check`: every fault of a description file or CPU folder, and what it holds.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use pmukit::files::{self, Diagnostic, Document, Severity};
use serde::Serialize;

use crate::output::{self, BAD, CAUTION, GOOD};
use crate::problem::{Exit, Outcome, Problem};

/// How much of a line is shown on each side of a fault, in bytes. A JSON file may be one line.
const CONTEXT: usize = 200;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A file or CPU folder from Intel, Linux, OProfile, PAPI or LIKWID
    path: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> Outcome {
    let document = files::check(&args.path).map_err(Problem::bad_input)?;
    // The status is the verdict, even if nobody reads the faults to their end.
    let _ = print_faults(&document, if args.json { Severity::Error } else { Severity::Warning });
    match args.json {
        true => output::print_json(&Report::new(&document))?,
        false => output::print(|out| write_summary(out, &document))?,
    }
    Ok(if document.has_errors() { Exit::BadInput } else { Exit::Success })
}

fn print_faults(document: &Document, least: Severity) -> io::Result<()> {
    let mut out = BufWriter::new(anstream::stderr().lock());
    for fault in document.diagnostics().iter().filter(|fault| fault.severity >= least) {
        writeln!(out, "{}\n", render(fault))?;
    }
    out.flush()
}

fn render(Diagnostic { severity, message, location, .. }: &Diagnostic) -> String {
    let (text, line, span) = (location.file_text(), location.line_span(), location.span());
    let start = text.floor_char_boundary(span.start.saturating_sub(CONTEXT).max(line.start));
    let end = text.floor_char_boundary((span.start + 2 * CONTEXT).min(line.end));
    let snippet = Snippet::source(&text[start..end])
        .path(location.path().to_string_lossy())
        .line_start(location.line())
        .annotation(AnnotationKind::Primary.span(span.start - start..span.end.min(end) - start));
    let level = if *severity == Severity::Error { Level::ERROR } else { Level::WARNING };
    Renderer::styled().render(&[level.primary_title(message).element(snippet)])
}

fn write_summary(out: &mut dyn Write, document: &Document) -> io::Result<()> {
    let counts = document.counts();
    let holdings = [
        (counts.events, "event"),
        (counts.unit_masks, "unit mask"),
        (counts.groups, "group"),
        (counts.metrics, "metric"),
    ];
    write!(out, "{}: {}", document.path().display(), document.format())?;
    for (count, noun) in holdings {
        if let Some(count) = count {
            write!(out, ", {}", counted(count, noun))?;
        }
    }
    writeln!(out)?;

    let [errors, warnings] =
        [Severity::Error, Severity::Warning].map(|severity| document.fault_count(severity));
    let style = match (errors, warnings) {
        (0, 0) => GOOD,
        (0, _) => CAUTION,
        _ => BAD,
    };
    write!(out, "{style}{}, {}{style:#}", counted(errors, "error"), counted(warnings, "warning"))?;
    match errors + warnings - document.diagnostics().len() {
        0 => writeln!(out),
        unlisted => writeln!(out, " ({unlisted} not shown)"),
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[derive(Serialize)]
struct Report<'a> {
    format: String,
    events: Option<usize>,
    unit_masks: Option<usize>,
    groups: Option<usize>,
    metrics: Option<usize>,
    distinct_names: Option<usize>,
    mask_entries: Option<usize>,
    errors: Vec<Fault<'a>>,
    warnings: Vec<Fault<'a>>,
}

#[derive(Serialize)]
struct Fault<'a> {
    file: String,
    line: usize,
    text: &'a str,
    message: &'a str,
}

impl<'a> Report<'a> {
    fn new(document: &'a Document) -> Self {
        let fault = |Diagnostic { message, location, .. }: &'a Diagnostic| Fault {
            file: location.path().display().to_string(),
            line: location.line(),
            text: &location.text()[..location.text().floor_char_boundary(2 * CONTEXT)],
            message,
        };
        let faults = |severity| {
            let all = document.diagnostics().iter();
            all.filter(|fault| fault.severity == severity).map(fault).collect()
        };
        let counts = document.counts();
        Self {
            format: document.format().to_string(),
            events: counts.events,
            unit_masks: counts.unit_masks,
            groups: counts.groups,
            metrics: counts.metrics,
            distinct_names: counts.distinct_names,
            mask_entries: counts.mask_entries,
            errors: faults(Severity::Error),
            warnings: faults(Severity::Warning),
        }
    }
}
