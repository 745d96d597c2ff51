//! What a target's description file adds to its tables.

use pmukit_core::{Family, Request, ResolvedEvent, SourceKind};
use pmukit_events::files::Architecture;
use pmukit_events::strings::Spec;

use super::{EventError, EventErrorKind};
use crate::{Core, Target};

/// How many of its file's warnings an event repeats.
const MOST_FAULTS: usize = 3;

/// A file alone names no CPU, but an x86 file's events all have the common selector. This is a
/// core whose encoder can lay `request` out.
pub(super) fn stand_in(target: &Target, core: &Core, request: &Request) -> Option<Core> {
    let mut pmu = Some(&core.pmu).filter(|pmu| pmu.family == Family::Other)?.clone();
    pmu.family = match target.file()?.architecture()? {
        Architecture::Amd | Architecture::X86 => Family::Amd,
        Architecture::Intel if request.selection.filter.any_thread => Family::Intel { version: 4 },
        Architecture::Intel => Family::Intel { version: 6 },
        _ => return None,
    };
    Some(Core::new(pmu, Default::default()))
}

/// Why an event that the file has is still unknown.
pub(super) fn why_unknown(target: &Target, spec: &Spec<'_>) -> Option<EventError> {
    uncore(target, spec).or_else(|| left_out(target, spec))
}

fn left_out(target: &Target, spec: &Spec<'_>) -> Option<EventError> {
    let name = spec.name();
    let place = target.file()?.left_out(name.as_str())?;
    let message =
        format_args!("{name} is left out for a fault near {place}; `pmukit check` shows it");
    Some(name.error(EventErrorKind::Malformed, message))
}

fn uncore(target: &Target, spec: &Spec<'_>) -> Option<EventError> {
    let name = spec.name();
    let mut events = target.file()?.uncore_events().iter();
    let unit = &events.find(|event| event.name.eq_ignore_ascii_case(name.as_str()))?.unit;
    let message = format_args!(
        "{name} belongs to the unit {unit}; only the cores' events are read from files"
    );
    Some(name.error(EventErrorKind::Unavailable, message))
}

/// Warns of events whose definition `check` finds fault with, or that are another model's.
pub(super) fn add_warnings(target: &Target, events: &mut [ResolvedEvent]) {
    let Some(file) = target.file() else { return };
    let other_model = crate::files::other_model(target);
    for event in events {
        let row = event.sources.iter().find_map(|source| {
            let SourceKind::Core(index) = source.kind else { return None };
            target.cores()[index].table.name(source.request?.event?)
        });
        let Some(row) = row else { continue };
        let stem = row.split_once('.').map_or(row, |(stem, _)| stem);
        let faults = file.diagnostics().iter().filter(|fault| {
            [row, stem].iter().any(|name| name.eq_ignore_ascii_case(fault.location.text()))
        });
        event.warnings.extend(faults.take(MOST_FAULTS).map(ToString::to_string));
        event.warnings.extend(other_model.map(|model| {
            let here = target.name();
            format!(
                "its code comes from a table for {model}, and may count something else on {here}"
            )
        }));
    }
}
