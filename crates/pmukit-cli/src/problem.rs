//! Exit statuses, and the errors that end a command.

use std::fmt::Display;
use std::io::{self, Write};
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use pmukit_core::{Cause, Failure};

pub(crate) type Outcome = Result<Exit, Problem>;

/// The exit statuses, which scripts rely on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Success,
    Regression,
    BadInput,
    DoesNotFit,
    Unable,
    NotComparable,
    /// `stat` or `record` itself failed.
    OwnFailure,
    CommandNotRunnable,
    CommandNotFound,
    /// The measured command's own status, or 128 plus a signal.
    Status(u8),
}

impl Exit {
    pub(crate) fn of_command(status: u8) -> Self {
        if status == 0 { Self::Success } else { Self::Status(status) }
    }

    pub(crate) fn code(self) -> u8 {
        match self {
            Exit::Success => 0,
            Exit::Regression => 1,
            Exit::BadInput => 2,
            Exit::DoesNotFit => 3,
            Exit::Unable => 4,
            Exit::NotComparable => 5,
            Exit::OwnFailure => 125,
            Exit::CommandNotRunnable => 126,
            Exit::CommandNotFound => 127,
            Exit::Status(status) => status,
        }
    }
}

/// An error for the user, with the exit status that it leads to.
#[derive(Debug)]
pub(crate) struct Problem {
    exit: Exit,
    message: String,
    /// The user's text, and the part of it that is at fault.
    place: Option<(String, Range<usize>)>,
    help: Vec<String>,
}

impl Problem {
    pub(crate) fn new(exit: Exit, message: impl Display) -> Self {
        Self { exit, message: message.to_string(), place: None, help: Vec::new() }
    }

    /// A bad argument, event or file.
    pub(crate) fn bad_input(message: impl Display) -> Self {
        Self::new(Exit::BadInput, message)
    }

    /// The machine cannot do it.
    pub(crate) fn unable(message: impl Display) -> Self {
        Self::new(Exit::Unable, message)
    }

    /// Underlines the bytes `span` of `text`.
    pub(crate) fn at(mut self, text: &str, span: Range<usize>) -> Self {
        self.place = text.get(span.clone()).map(|_| (text.to_owned(), span));
        self
    }

    pub(crate) fn help(mut self, help: impl Display) -> Self {
        self.help.push(help.to_string());
        self
    }

    pub(crate) fn exit(&self) -> Exit {
        self.exit
    }

    pub(crate) fn print(&self) {
        if self.message.is_empty() {
            return;
        }
        let snippet = self.place.iter().map(|(text, span)| {
            Snippet::source(text).annotation(AnnotationKind::Primary.span(span.clone()))
        });
        let group = Group::with_title(Level::ERROR.primary_title(&self.message))
            .elements(snippet)
            .elements(self.help.iter().map(|help| Level::HELP.message(help)));
        let _ = writeln!(anstream::stderr(), "{}", Renderer::styled().render(&[group]));
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        let exit = if failure.cause() == Cause::Invalid { Exit::BadInput } else { Exit::Unable };
        let mut problem = Self::new(exit, failure.message());
        problem.help.extend(failure.remedy().map(str::to_owned));
        problem
    }
}

impl From<pmukit::Error> for Problem {
    fn from(error: pmukit::Error) -> Self {
        match error {
            pmukit::Error::Machine(failure) => failure.into(),
            other => Self::bad_input(other),
        }
    }
}

/// For writing output only. An error in reading must name its file.
impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        Self::unable(format_args!("cannot write the output: {error}"))
    }
}
