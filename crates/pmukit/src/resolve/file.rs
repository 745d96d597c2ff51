//! What a target's description file adds to its tables.

use pmukit_core::{Family, Request};
use pmukit_events::files::Architecture;
use pmukit_events::strings::Spec;

use super::{EventError, EventErrorKind};
use crate::{Core, Target};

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
pub(super) fn uncore(target: &Target, spec: &Spec<'_>) -> Option<EventError> {
    let name = spec.name();
    let mut events = target.file()?.uncore_events().iter();
    let unit = &events.find(|event| event.name.eq_ignore_ascii_case(name.as_str()))?.unit;
    let message = format_args!(
        "{name} belongs to the unit {unit}; only the cores' events are read from files"
    );
    Some(name.error(EventErrorKind::Unavailable, message))
}
