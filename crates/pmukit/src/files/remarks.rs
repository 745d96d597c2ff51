//! What a description file adds to the resolving of its events.

use std::sync::Arc;

use pmukit_core::table::EventTable;
use pmukit_core::{Family, Request};
use pmukit_events::strings::{Word, find_loosely};
use pmukit_plan::Target;
use pmukit_plan::resolve::{EventError, EventErrorKind, TableFile};

use super::{Architecture, Document, Origin};

/// How many of its file's warnings an event repeats.
const MOST_FAULTS: usize = 3;

#[derive(Debug)]
pub(super) struct Remarks {
    document: Arc<Document>,
    origin: Origin,
    /// The tables that the file's take the place of.
    built_in: Vec<EventTable>,
}

impl Remarks {
    pub(super) fn new(document: Arc<Document>, target: &Target) -> Self {
        let origin = Origin::of(&document, target);
        let built_in = target.cores().iter().map(|core| core.table.clone()).collect();
        Self { document, origin, built_in }
    }

    /// Whether the CPU's own table gives the row the code that the file does.
    fn is_confirmed(&self, target: &Target, row: &str) -> bool {
        let code = |table: &EventTable| {
            let selection = table.get(find_loosely(table, &[row])?)?.selection;
            let route = selection.routes.first()?;
            Some((route.code, route.unit_mask, selection.filter, selection.extra))
        };
        let mut pairs = target.cores().iter().zip(&self.built_in);
        pairs.all(|(core, own)| code(&core.table).is_none_or(|ours| Some(ours) == code(own)))
    }
}

impl TableFile for Remarks {
    fn layout(&self, request: &Request) -> Option<Family> {
        Some(match self.document.architecture()? {
            Architecture::Amd | Architecture::X86 => Family::Amd,
            Architecture::Intel if request.selection.filter.any_thread => {
                Family::Intel { version: 4 }
            }
            Architecture::Intel => Family::Intel { version: 6 },
            _ => return None,
        })
    }

    fn why_unknown(&self, name: Word<'_>) -> Option<EventError> {
        let mut uncore = self.document.uncore_events().iter();
        if let Some(event) = uncore.find(|event| event.name.eq_ignore_ascii_case(name.as_str())) {
            let unit = &event.unit;
            let message = format_args!(
                "{name} belongs to the unit {unit}; only the cores' events are read from files"
            );
            return Some(name.error(EventErrorKind::Unavailable, message));
        }
        let fault = self.document.left_out(name.as_str())?;
        Some(name.error(EventErrorKind::Malformed, format_args!("{name} cannot be used: {fault}")))
    }

    /// Warns of an event whose definition `check` finds fault with, or that may be another model's.
    fn warnings(&self, target: &Target, row: &str) -> Vec<String> {
        let stem = row.split_once('.').map_or(row, |(stem, _)| stem);
        let records = self.document.events().iter().filter(|record| {
            row.eq_ignore_ascii_case(&record.name)
                || record.unit_mask.is_some() && stem.eq_ignore_ascii_case(&record.name)
        });
        let faults = records.flat_map(|record| &record.warnings).take(MOST_FAULTS);
        let (here, path) = (target.name(), self.document.path().display());
        let origin = match self.origin {
            Origin::Ours => None,
            _ if self.is_confirmed(target, row) => None,
            Origin::Other(model) => Some(format!(
                "its code comes from a table for {model}, and may count something else on {here}"
            )),
            Origin::Unknown => Some(format!(
                "nothing ties {path} to {here}; if it is for this CPU, put that in its name"
            )),
        };
        faults.map(ToString::to_string).chain(origin).collect()
    }
}
