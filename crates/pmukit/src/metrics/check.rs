//! Finding the formulas of a file that could not be used, before anyone chooses them.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use pmukit_events::files::{self, Document, LoadError, Location, MAX_BYTES, Metric, Severity};
use pmukit_metrics::{Dialect, Formula, FormulaError};

use super::files::{can_refer, parse};

enum Stop {
    Faulty(FormulaError),
    /// The fault is in a metric that it refers to, and is reported there.
    Elsewhere,
    TooLarge,
}

impl From<FormulaError> for Stop {
    fn from(error: FormulaError) -> Self {
        Self::Faulty(error)
    }
}

/// As [`load`](files::load), with an error for each formula that is malformed, circular or past a
/// limit. A formula counts against the size limit each time that another refers to it.
pub fn check(path: impl AsRef<Path>) -> Result<Document, LoadError> {
    let mut document = files::load(&path)?;
    // A name stands for a metric of the same processors and type of core.
    let key = |from: &Metric, name: &str| {
        (
            name.to_lowercase(),
            from.pmu.clone().filter(|it| it.starts_with("cpu_")),
            from.cpus.first().cloned(),
        )
    };
    let by_name: HashMap<_, _> =
        document.metrics().iter().map(|metric| (key(metric, &metric.name), metric)).collect();
    let events: HashSet<_> = document.events().iter().map(|it| it.name.to_lowercase()).collect();

    let (mut faults, mut room) = (Vec::new(), MAX_BYTES);
    for metric in document.metrics() {
        let definition = |name: &str| {
            let other = by_name.get(&key(metric, name)).filter(|other| can_refer(metric, other));
            let Some(other) = other.filter(|_| !events.contains(&name.to_lowercase())) else {
                return Ok(None);
            };
            let (text, formula) = parse(other).map_err(|_| Stop::Elsewhere)?;
            room = room.checked_sub(text.len()).ok_or(Stop::TooLarge)?;
            Ok(Some(formula))
        };
        match parse(metric).map_err(Stop::from).and_then(|(_, formula)| formula.link(definition)) {
            Ok(_) | Err(Stop::Elsewhere) => {}
            Err(Stop::Faulty(error)) => {
                faults.push(fault(Severity::Error, &metric.formula, &error))
            }
            Err(Stop::TooLarge) => return Err(LoadError::TooLarge { path: path.as_ref().into() }),
        }
        if let Some(threshold) = &metric.threshold {
            let is_linux = threshold.formula.kind == files::FormulaKind::Linux;
            let dialect = if is_linux { Dialect::Linux } else { Dialect::Intel };
            let error = Formula::parse(&threshold.formula.text, dialect).err();
            faults.extend(error.map(|error| fault(Severity::Warning, &threshold.formula, &error)));
        }
    }
    document.add_faults(faults);
    Ok(document)
}

fn fault(
    severity: Severity,
    formula: &files::Formula,
    error: &FormulaError,
) -> (Severity, Location, String) {
    let whole = &formula.location;
    // The span is of the text after JSON's escapes are undone.
    if let FormulaError::Syntax { expected, span } = error
        && whole.text() == formula.text
        && let Some(part) = whole.text().get(span.clone())
    {
        return (severity, whole.narrow(part), format!("expected {expected} in this formula"));
    }
    (severity, whole.clone(), error.to_string())
}
