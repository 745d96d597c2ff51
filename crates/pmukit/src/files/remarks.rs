//! What a description file adds to the resolving of its events.

use std::sync::Arc;

use pmukit_core::{Family, Request};
use pmukit_events::strings::Word;
use pmukit_plan::Target;
use pmukit_plan::resolve::{EventError, EventErrorKind, TableFile};

use super::{Architecture, Document, fit};

/// How many of its file's warnings an event repeats.
const MOST_FAULTS: usize = 3;

#[derive(Debug)]
pub(super) struct Remarks(pub(super) Arc<Document>);

impl TableFile for Remarks {
    fn layout(&self, request: &Request) -> Option<Family> {
        Some(match self.0.architecture()? {
            Architecture::Amd | Architecture::X86 => Family::Amd,
            Architecture::Intel if request.selection.filter.any_thread => {
                Family::Intel { version: 4 }
            }
            Architecture::Intel => Family::Intel { version: 6 },
            _ => return None,
        })
    }

    fn why_unknown(&self, name: Word<'_>) -> Option<EventError> {
        let mut uncore = self.0.uncore_events().iter();
        if let Some(event) = uncore.find(|event| event.name.eq_ignore_ascii_case(name.as_str())) {
            let unit = &event.unit;
            let message = format_args!(
                "{name} belongs to the unit {unit}; only the cores' events are read from files"
            );
            return Some(name.error(EventErrorKind::Unavailable, message));
        }
        let place = self.0.left_out(name.as_str())?;
        let message =
            format_args!("{name} is left out for a fault near {place}; `pmukit check` shows it");
        Some(name.error(EventErrorKind::Malformed, message))
    }

    /// Warns of an event whose definition `check` finds fault with, or that is another model's.
    fn warnings(&self, target: &Target, row: &str) -> Vec<String> {
        let stem = row.split_once('.').map_or(row, |(stem, _)| stem);
        let faults = self.0.diagnostics().iter().filter(|fault| {
            [row, stem].iter().any(|name| name.eq_ignore_ascii_case(fault.location.text()))
        });
        let other_model = fit::other_model(&self.0, target).map(|model| {
            let here = target.name();
            format!(
                "its code comes from a table for {model}, and may count something else on {here}"
            )
        });
        faults.take(MOST_FAULTS).map(ToString::to_string).chain(other_model).collect()
    }
}
