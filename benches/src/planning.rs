//! A long list to plan.

use pmukit::plan::PlanOptions;
use pmukit::{Syntax, Target};
use pmukit_core::{EventFlags, ResolvedEvent};

/// A hundred events from all over a CPU's table, each of which can be counted alone.
pub fn hundred_events(target: &Target) -> Vec<ResolvedEvent> {
    let listed = target.cores()[0]
        .table
        .iter()
        .filter(|(_, event)| !event.flags.contains(EventFlags::ALIAS));
    let resolved = listed.filter_map(|(_, event)| target.resolve(event.name, Syntax::Pfm).ok());
    let countable: Vec<_> =
        resolved.filter(|alone| target.plan(alone, &PlanOptions::default()).is_ok()).collect();
    (0..100).flat_map(|n| countable[n * countable.len() / 100].clone()).collect()
}
