//! pmukit's own presets and metrics, generated from `event_data/metrics/`.
//!
//! A preset is a sum of events that goes by one name on every CPU, and a metric is any formula
//! over presets and events. Both are in [`Dialect::Native`].
//!
//! ```
//! let misses = pmukit_metrics::builtin::find("PAPI_L1_DCM").unwrap();
//! assert_eq!(misses.definition("skylake", "").unwrap().formula, "L1D.REPLACEMENT");
//! ```

#[rustfmt::skip]
mod generated;

use alloc::string::String;
use alloc::vec::Vec;

use crate::{Dialect, Formula};

/// The start and end of some of the generated text. Offsets, unlike pointers, cost nothing to load.
type Span = (u32, u32);

struct NameRow {
    name: Span,
    papi_name: Span,
    group: Span,
    parent: Span,
    sample: Span,
    unit: Span,
    description: Span,
    /// Its rows among the definitions.
    definitions: (u16, u16),
}

/// Cores, variant, formula, caveat, and the reason for differing from PAPI.
type DefinitionRow = [Span; 5];

fn text((start, end): Span) -> &'static str {
    &generated::TEXT[start as usize..end as usize]
}

fn optional(span: Span) -> Option<&'static str> {
    Some(text(span)).filter(|text| !text.is_empty())
}

/// A preset or a metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Builtin {
    /// pmukit's name for it.
    pub name: &'static str,
    /// PAPI's name for a preset. A metric has none.
    pub papi_name: Option<&'static str>,
    /// The group of a metric, unless it only serves other metrics.
    pub group: Option<&'static str>,
    /// The metric above it in the top-down tree.
    pub parent: Option<&'static str>,
    /// The preset whose samples show where in a program a metric's cost arises.
    pub sample: Option<&'static str>,
    /// The unit of a metric, which may be empty.
    pub unit: &'static str,
    /// What it is, in one line.
    pub description: &'static str,
    definitions: (u16, u16),
}

/// How some cores compute a preset or metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Definition {
    /// The choice that it stands for, such as `x87`. It is empty for the default.
    pub variant: &'static str,
    /// The formula. A preset's event with a weight of 0 only marks work for another to count.
    pub formula: &'static str,
    /// What a user should know before trusting it.
    pub caveat: Option<&'static str>,
    /// Why its events are not those of PAPI's preset.
    pub unlike_papi: Option<&'static str>,
    cores: &'static str,
}

/// Every preset, then every metric.
pub fn all() -> impl Iterator<Item = Builtin> + Clone {
    generated::NAMES.iter().map(|row| Builtin {
        name: text(row.name),
        papi_name: optional(row.papi_name),
        group: optional(row.group),
        parent: optional(row.parent),
        sample: optional(row.sample),
        unit: text(row.unit),
        description: text(row.description),
        definitions: row.definitions,
    })
}

/// The preset or metric of this name in any letter case. PAPI's names need no `PAPI_`.
pub fn find(name: &str) -> Option<Builtin> {
    all().find(|builtin| {
        let short = builtin.papi_name.and_then(|papi| papi.strip_prefix("PAPI_"));
        let names = [Some(builtin.name), builtin.papi_name, short];
        names.into_iter().flatten().any(|known| known.eq_ignore_ascii_case(name))
    })
}

impl Builtin {
    /// Whether it can stand wherever an event can.
    pub fn is_preset(&self) -> bool {
        self.papi_name.is_some()
    }

    /// Its definitions on every core.
    pub fn definitions(&self) -> impl Iterator<Item = Definition> + Clone + use<> {
        self.rows().filter(|definition| !definition.formula.is_empty())
    }

    /// Why the core whose PMU has this name lacks the preset, if PAPI has it there.
    pub fn why_absent(&self, core: &str) -> Option<&'static str> {
        let mut absences = self.rows().filter(|row| row.formula.is_empty());
        absences.find(|row| row.cores().any(|name| name == core))?.unlike_papi
    }

    fn rows(&self) -> impl Iterator<Item = Definition> + Clone + use<> {
        let rows = &generated::DEFINITIONS[self.definitions.0.into()..self.definitions.1.into()];
        rows.iter().map(|&[cores, variant, formula, caveat, unlike_papi]| Definition {
            cores: text(cores),
            variant: text(variant),
            formula: text(formula),
            caveat: optional(caveat),
            unlike_papi: optional(unlike_papi),
        })
    }

    /// Its definition on the core whose PMU has this name, or else the one for any core.
    pub fn definition(&self, core: &str, variant: &str) -> Option<Definition> {
        let mut fitting = self
            .definitions()
            .filter(|definition| definition.variant.eq_ignore_ascii_case(variant));
        let own = fitting.clone().find(|definition| definition.cores().any(|name| name == core));
        own.or_else(|| fitting.find(|definition| definition.cores.is_empty()))
    }
}

impl Definition {
    /// The events, presets and metrics that its formula names.
    pub fn events(&self) -> Vec<String> {
        let formula = Formula::parse(self.formula, Dialect::Native);
        formula.map(|formula| formula.operands().to_vec()).unwrap_or_default()
    }

    /// The names of the PMUs that it is for. Without any, it is for every core that has its inputs.
    pub fn cores(&self) -> impl Iterator<Item = &'static str> + Clone + use<> {
        self.cores.split_ascii_whitespace()
    }
}
