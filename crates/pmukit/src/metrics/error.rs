//! Why metrics could not be loaded, defined or chosen.

use pmukit_metrics::FormulaError;

/// The error of a [`Catalogue`](super::Catalogue). A metric that a CPU merely lacks is no error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MetricError {
    /// No metric or group has this name.
    #[error("no metric or group is called `{name}`")]
    Unknown {
        /// The name as it was given.
        name: String,
        /// Names that are spelt like it, the likeliest first.
        suggestions: Vec<String>,
    },
    /// A formula is malformed, circular or past a limit.
    #[error("{metric}: {error}")]
    Formula {
        /// The metric, after its file and line if it has them.
        metric: String,
        /// What is wrong.
        error: FormulaError,
    },
    /// The metrics need more than [`MAX_INPUTS`](super::MAX_INPUTS) events.
    #[error("these metrics need more than {} events", super::MAX_INPUTS)]
    TooManyInputs,
    /// A file cannot be read, or has errors.
    #[cfg(feature = "files")]
    #[error(transparent)]
    Load(Box<pmukit_events::files::LoadError>),
    /// A metric or preset that is asked for has a fault in its file.
    #[cfg(feature = "files")]
    #[error("{name} cannot be used: {fault}")]
    LeftOut {
        /// Its name.
        name: String,
        /// The fault.
        fault: Box<pmukit_events::files::Diagnostic>,
    },
    /// A file has no metrics for this CPU.
    #[cfg(feature = "files")]
    #[error("{} has no metrics for {cpu}", path.display())]
    NothingToUse {
        /// The file or folder.
        path: std::path::PathBuf,
        /// The target's name.
        cpu: String,
    },
}
