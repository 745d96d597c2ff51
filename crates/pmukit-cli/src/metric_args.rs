//! `--metrics`, which `stat`, `list` and `info` share.

use std::path::PathBuf;

use pmukit::Target;
use pmukit::metrics::engine::builtin;
use pmukit::metrics::{Catalogue, MetricError};

use crate::problem::Problem;

#[derive(clap::Args)]
pub(crate) struct MetricFiles {
    /// Load metrics from a file or folder of Intel's, Linux's, LIKWID's or PAPI's; may be repeated
    #[arg(long = "metrics", value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
}

impl MetricFiles {
    /// Every metric, the vendor's included.
    pub(crate) fn all<'a>(&self, target: &'a Target) -> Result<Catalogue<'a>, Problem> {
        let mut catalogue = self.own(target)?;
        catalogue.load_vendors().map_err(Problem::bad_input)?;
        Ok(catalogue)
    }

    /// The metrics that have the names in `lists`. The vendor's files are large, so they are read
    /// only for a name that nothing else has.
    pub(crate) fn catalogue<'a>(
        &self,
        target: &'a Target,
        lists: &[impl AsRef<str>],
    ) -> Result<Catalogue<'a>, Problem> {
        let mut catalogue = self.own(target)?;
        if !lists.iter().all(|list| catalogue.has(list.as_ref())) {
            catalogue.load_vendors().map_err(Problem::bad_input)?;
        }
        Ok(catalogue)
    }

    fn own<'a>(&self, target: &'a Target) -> Result<Catalogue<'a>, Problem> {
        let mut catalogue = Catalogue::new(target);
        self.paths.iter().try_for_each(|path| catalogue.load(path))?;
        Ok(catalogue)
    }
}

impl From<MetricError> for Problem {
    fn from(error: MetricError) -> Self {
        let problem = Self::bad_input(&error);
        match error {
            MetricError::Unknown { name, .. } if builtin::find(&name).is_some() => {
                problem.help("it is a preset, which goes with the events after -e")
            }
            MetricError::Unknown { name, .. } if is_deep_top_down(&name) => problem.help(
                "the levels below the second come from Intel's metric file for the CPU, if that goes so deep: \
                 `pmukit data fetch` gets it, and --metrics loads one",
            ),
            MetricError::Unknown { suggestions, .. } if !suggestions.is_empty() => {
                problem.help(format_args!("did you mean {}?", suggestions.join(", ")))
            }
            MetricError::Unknown { .. } => problem.help(
"`pmukit list metrics` shows the names, with the vendor's after `pmukit data fetch`"),
            _ => problem,
        }
    }
}

fn is_deep_top_down(group: &str) -> bool {
    group.to_lowercase().strip_prefix("topdown").and_then(|it| it.parse::<u8>().ok()) > Some(2)
}
