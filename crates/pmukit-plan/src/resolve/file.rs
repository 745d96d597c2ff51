//! What a target's description file adds to its tables.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::Debug;
use core::panic::RefUnwindSafe;

use pmukit_core::{Family, Request, ResolvedEvent, SourceKind};
use pmukit_events::strings::Word;

use super::EventError;
use crate::{Core, Target};

/// The file that a target's tables came from.
pub trait TableFile: Debug + Send + Sync + RefUnwindSafe {
    /// The family that can lay `request` out. A file alone names no CPU, but an x86 file's events
    /// all have the common selector.
    fn layout(&self, request: &Request) -> Option<Family>;

    /// Why an event that the file has is still unknown.
    fn why_unknown(&self, name: Word<'_>) -> Option<EventError>;

    /// What to know of the event in the row called `row`.
    fn warnings(&self, target: &Target, row: &str) -> Vec<String>;
}

/// A core whose encoder can lay `request` out, where `core` has none.
pub(super) fn stand_in(target: &Target, core: &Core, request: &Request) -> Option<Core> {
    let mut pmu = Some(&core.pmu).filter(|pmu| pmu.family == Family::Other)?.clone();
    pmu.family = target.file.as_ref()?.layout(request)?;
    Some(Core::new(pmu, Default::default()))
}

pub(super) fn add_warnings(target: &Target, events: &mut [ResolvedEvent]) {
    let Some(file) = &target.file else { return };
    for event in events {
        let row = event.sources.iter().find_map(|source| {
            let SourceKind::Core(index) = source.kind else { return None };
            target.cores()[index].table.name(source.request?.event?)
        });
        event.warnings.extend(row.into_iter().flat_map(|row| file.warnings(target, row)));
    }
}
