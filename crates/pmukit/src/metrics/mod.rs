//! Rates and ratios over counts, built in or from Intel's, Linux's, LIKWID's and PAPI's files.
//!
//! ```
//! # if pmukit::Counters::this_thread("page-faults").is_err() { eprintln!("skipped: no counters"); return Ok(()); }
//! use pmukit::metrics::Catalogue;
//! use pmukit::{Counters, Target};
//!
//! let metrics = Catalogue::new(&Target::host()).select("ipc,page-fault-rate")?;
//! let mut counters = Counters::builder().open(metrics.events())?;
//! let start = std::time::Instant::now();
//! let (_, readings) = counters.measure(|| vec![1_u8; 1 << 20])?;
//! for metric in metrics.evaluate(&readings, start.elapsed()) {
//!     println!("{metric}");
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Preset`], such as `PAPI_L1_DCM`, needs none of this: it stands wherever an event does.

mod bind;
mod catalogue;
#[cfg(feature = "files")]
pub(crate) mod check;
mod error;
#[cfg(feature = "files")]
mod files;
mod gathering;
mod machine;
mod set;
#[cfg(test)]
mod tests;
pub(crate) mod tree;

use std::collections::HashSet;

use pmukit_core::ResolvedEvent;
pub use pmukit_metrics::builtin::Definition;
pub use pmukit_metrics::{self as engine, FormulaError};
use pmukit_metrics::{Formula, Value};

pub use catalogue::Catalogue;
pub use error::MetricError;
pub use pmukit_plan::resolve::Preset;
pub use set::{MetricReading, MetricSet};

/// The most events and presets that one set of metrics may need.
pub const MAX_INPUTS: usize = 1024;

/// A metric as it is on one target.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Metric {
    /// Its name, and after it in parentheses its type of core if it has one.
    pub name: String,
    /// What it is. This may be empty.
    pub description: String,
    /// Its unit, which may be empty.
    pub unit: String,
    /// The groups that it belongs to.
    pub groups: Vec<String>,
    /// perf's name for a PMU, if it covers only that type of core of a hybrid part.
    pub core_type: Option<String>,
    /// The metric above it in a top-down tree.
    pub parent: Option<String>,
    /// Its depth from 1, if it is in such a tree.
    pub level: Option<u8>,
    /// Its name and formula, then what its aliases and the metrics in it stand for.
    pub formulas: Vec<(String, String)>,
    /// What the formula's value is multiplied by.
    pub scale: f64,
    /// What a user should know before trusting it. Its events have their own warnings.
    pub caveats: Vec<String>,
    /// Why the target cannot give it.
    pub unavailable: Option<String>,
    program: Option<Formula>,
    /// One for each of the program's operands.
    inputs: Vec<Input>,
    /// Its events are right only if they count at the same times.
    is_indivisible: bool,
    /// It has these if it was chosen with all its siblings and ancestors.
    pub(crate) leads: Option<tree::Leads>,
}

#[derive(Clone, Debug)]
struct Input {
    name: String,
    source: Source,
}

#[derive(Clone, Debug)]
enum Source {
    /// One event or preset, whose reading is at `entry`.
    Events {
        events: Vec<ResolvedEvent>,
        scale: f64,
        entry: usize,
    },
    Constant(Value),
    /// This much for each second that elapsed.
    Time(f64),
    /// An event that the target lacks, and why.
    Absent(String),
    /// A constant that is not known.
    Unknown,
    /// It is only in a branch that this machine never takes.
    Unused,
}

impl Source {
    fn constant(&self) -> Option<f64> {
        if let Self::Constant(value) = self { value.number().ok() } else { None }
    }
}

impl Metric {
    fn new(recipe: &catalogue::Recipe) -> Self {
        Self {
            name: recipe.name.clone(),
            description: recipe.description.clone(),
            unit: recipe.unit.clone(),
            groups: recipe.groups.clone(),
            core_type: None,
            parent: recipe.node.as_ref().and_then(|node| node.parent.clone()),
            level: recipe.node.as_ref().map(|node| node.level),
            formulas: Vec::new(),
            scale: 1.0,
            caveats: Vec::new(),
            unavailable: None,
            program: None,
            inputs: Vec::new(),
            is_indivisible: false,
            leads: None,
        }
    }

    /// Each event or preset that it counts, by name, with the events behind it.
    pub fn inputs(&self) -> impl Iterator<Item = (&str, &[ResolvedEvent])> {
        let mut seen = HashSet::new();
        self.inputs.iter().filter_map(move |Input { name, source }| match source {
            Source::Events { events, .. } if seen.insert(name) => Some((&**name, &events[..])),
            _ => None,
        })
    }

    /// The positions of its inputs among the readings of its set's events.
    pub fn entries(&self) -> impl Iterator<Item = usize> {
        let mut seen = HashSet::new();
        self.inputs.iter().filter_map(move |input| match input.source {
            Source::Events { entry, .. } if self.unavailable.is_none() => {
                seen.replace(entry).is_none().then_some(entry)
            }
            _ => None,
        })
    }
}
