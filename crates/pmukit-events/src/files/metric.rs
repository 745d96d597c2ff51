//! Metrics as their files give them. Formulas stay text: evaluating them is another crate's job.

use std::sync::Arc;

use super::{Diagnostic, Location};

/// A named formula over events. A PAPI preset is one, even if it only renames an event.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Metric {
    /// The name as written. For LIKWID, the title without its unit.
    pub name: String,
    /// The other name by which Intel's thresholds refer to it.
    pub legacy_name: Option<String>,
    /// The description, which may be empty.
    pub summary: String,
    /// How to compute it.
    pub formula: Formula,
    /// The events that the formula may use. Linux's formulas name their events themselves, so
    /// there it is empty. Metrics of one LIKWID group share theirs.
    pub events: Arc<[Operand]>,
    /// The facts about the machine that the formula uses.
    pub constants: Vec<Operand>,
    /// What the formula's value is multiplied by.
    pub scale: f64,
    /// The unit after scaling, which may be empty.
    pub unit: String,
    /// The groups that it belongs to. A LIKWID group is named after its file.
    pub groups: Vec<String>,
    /// The metric above it in the top-down tree.
    pub parent: Option<String>,
    /// Its depth in that tree, from 1.
    pub level: Option<u8>,
    /// Events whose samples show where in a program its cost arises, as Intel writes them.
    pub locate_with: Vec<String>,
    /// When its value deserves attention.
    pub threshold: Option<Threshold>,
    /// The processors that a PAPI preset is for. Elsewhere it is empty.
    pub cpus: Arc<[String]>,
    /// The PMU that a Linux metric is tied to.
    pub pmu: Option<String>,
    /// The first few warnings about it.
    pub warnings: Vec<Diagnostic>,
    /// Where its name is.
    pub location: Location,
}

impl Metric {
    pub(super) fn new(name: &str, formula: Formula, location: Location) -> Self {
        Self {
            name: name.into(),
            legacy_name: None,
            summary: String::new(),
            formula,
            events: Arc::default(),
            constants: Vec::new(),
            scale: 1.0,
            unit: String::new(),
            groups: Vec::new(),
            parent: None,
            level: None,
            locate_with: Vec::new(),
            threshold: None,
            cpus: Arc::default(),
            pmu: None,
            warnings: Vec::new(),
            location,
        }
    }
}

/// A formula's text and the language that it is in.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Formula {
    /// The language.
    pub kind: FormulaKind,
    /// The text, with JSON's escapes undone. It is empty where the kind says everything.
    pub text: String,
    /// Where the text is, or the kind if there is no text.
    pub location: Location,
}

impl Formula {
    pub(super) fn new(kind: FormulaKind, text: &str, location: Location) -> Self {
        Self { kind, text: text.into(), location }
    }
}

/// The language of a [`Formula`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FormulaKind {
    /// Intel's: Python's expressions over the aliases.
    Intel,
    /// Linux's `MetricExpr`.
    Linux,
    /// LIKWID's: arithmetic over counter names, `time` and `inverseClock`.
    Likwid,
    /// PAPI's `NOT_DERIVED` and `DERIVED_CMPD`: program every event, and read the first.
    First,
    /// `DERIVED_ADD`: the sum of the events.
    Sum,
    /// `DERIVED_SUB`: the first event less all the others.
    Difference,
    /// `DERIVED_PS`: the second event per second. The first counts cycles.
    PerSecond,
    /// `DERIVED_ADD_PS`: the sum of the later events per second. The first counts cycles.
    SumPerSecond,
    /// `DERIVED_POSTFIX`: `N0|N1|+|`, where `#` is the clock rate in hertz.
    Postfix,
    /// `DERIVED_INFIX`: `N0+N1`, with the same operands.
    Infix,
}

/// Something that a formula refers to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Operand {
    /// What the formula calls it: `a`, `N0` or `PMC3:EDGEDETECT`.
    pub alias: String,
    /// What it is, in the format's own spelling and with any modifiers.
    pub name: String,
    /// Where the name is.
    pub location: Location,
}

/// A condition on metrics.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Threshold {
    /// The condition.
    pub formula: Formula,
    /// The metrics behind its aliases, by legacy name. Without any, it names metrics itself.
    pub metrics: Vec<Operand>,
}

/// How many cycles an event's instructions take to retire, for want of a measurement.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RetireLatency {
    /// The event.
    pub event: String,
    /// The least that Intel saw.
    pub min: f64,
    /// The mean.
    pub mean: f64,
    /// The most.
    pub max: f64,
}
