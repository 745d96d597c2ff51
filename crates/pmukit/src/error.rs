//! Why counters could not be opened, changed or read.

use pmukit_core::Failure;

use crate::plan::PlanError;
use crate::resolve::EventError;

/// The error of [`Counters`](crate::Counters). Each kind prints its cause and, where there is one,
/// the way out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An event string is misspelt or malformed.
    #[error(transparent)]
    Event(Box<EventError>),
    /// The events do not fit on the counters together.
    #[error(transparent)]
    Plan(Box<PlanError>),
    /// The machine or the back end cannot do it.
    #[error(transparent)]
    Machine(#[from] Failure),
    /// The command could not be run.
    #[error("cannot run the command: {0}")]
    Spawn(std::io::Error),
    /// An experiment was cancelled before it had anything to give.
    #[error("interrupted before one whole run had ended")]
    Cancelled {
        /// The command's first status other than 0, if it had one.
        exit_status: u8,
    },
}

impl From<EventError> for Error {
    fn from(error: EventError) -> Self {
        Self::Event(error.into())
    }
}

impl From<PlanError> for Error {
    fn from(error: PlanError) -> Self {
        Self::Plan(error.into())
    }
}

impl Error {
    /// The diagnosis, if the machine was the obstacle.
    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Machine(failure) => Some(failure),
            _ => None,
        }
    }
}
