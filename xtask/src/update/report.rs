//! What an update changes, in words.

use std::collections::BTreeSet;

use anyhow::Result;
use pmukit_core::Family;

use crate::codegen::{Sources, merge};
use crate::event_data::catalogue::{self, Feature};
use crate::event_data::source::{Row, Source};
use crate::event_data::{fields, metrics, uncore};

/// The words that say where an event can be counted, and those that only advise or describe.
const COUNTERS: [&str; 3] = ["on", "no-smt", "alone"];
const PROPERTIES: [&str; 11] = [
    "set",
    "min",
    "period",
    "precise",
    "needs-precise",
    "deprecated",
    "errata",
    "needs-mask",
    "default",
    "exclusive",
    "alias",
];

pub(super) fn section(title: &str, lines: &[String]) {
    if !lines.is_empty() {
        println!("{title}:\n  {}", lines.join("\n  "));
    }
}

/// Prints what changes in each core's table.
pub(super) fn events(features: &[Feature], before: &Sources, after: &Sources) {
    for core in catalogue::cores(features) {
        if core.sources().all(|id| before[id] == after[id]) {
            continue;
        }
        let table = merge::table(core, after);
        if core.events.first().is_some_and(|id| before[id] == Source::default()) {
            println!("{}: a new table of {} events", core.name, table.rows().count());
        } else {
            section(&core.name, &differences(&merge::table(core, before), &table));
        }
    }
}

/// Prints what changes in one source of uncore events.
pub(super) fn uncore(id: &str, old: &uncore::Events, new: &uncore::Events) {
    if old.is_empty() {
        return println!("{id}: a new table of {} events", new.len());
    }
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let lines = names.into_iter().filter_map(|name| match (old.get(name), new.get(name)) {
        (Some(was), Some(is)) => (was != is).then(|| format!("changed {name}: {was} -> {is}")),
        (None, _) => Some(format!("added {name}")),
        (_, None) => Some(format!("removed {name}")),
    });
    section(id, &lines.collect::<Vec<_>>());
}

fn differences(old: &Source, new: &Source) -> Vec<String> {
    let mut lines = Vec::new();
    for (verb, table, other) in [("added", new, old), ("removed", old, new)] {
        let lone = table.rows().filter(|row| other.get(&row.name).is_none());
        lines.extend(lone.map(|row| format!("{verb} {}", row.name)));
    }
    for (old, new) in old.rows().filter_map(|row| Some((row, new.get(&row.name)?))) {
        for aspect in ["encoding", "counters", "properties"] {
            let [was, is] = [old, new].map(|row| words(row, aspect));
            if was != is {
                lines.push(format!("changed {}, {aspect}: {was} -> {is}", new.name));
            }
        }
    }
    let lone_groups = |a: &'_ Source, b: &'_ Source| -> Vec<u32> {
        a.groups.iter().filter(|group| !b.groups.contains(group)).map(|it| it.number).collect()
    };
    let groups: BTreeSet<_> =
        [lone_groups(old, new), lone_groups(new, old)].concat().into_iter().collect();
    lines.extend(groups.iter().map(|number| format!("changed group {number}")));
    lines
}

fn words(row: &Row, aspect: &str) -> String {
    let mut words = fields::words(&row.facts);
    words.retain(|word| {
        aspect
            == match word.split('=').next().unwrap_or_default() {
                key if COUNTERS.contains(&key) => "counters",
                key if PROPERTIES.contains(&key) => "properties",
                _ => "encoding",
            }
    });
    if words.is_empty() { "(default)".into() } else { words.join(" ") }
}

/// The cores that pmukit can count on, and for which no file of `metrics/` defines anything.
pub(super) fn without_presets(features: &[Feature]) -> Result<Vec<String>> {
    let names = metrics::load(features)?;
    let definitions = names.iter().flat_map(|name| &name.definitions);
    let covered: BTreeSet<_> = definitions.flat_map(|definition| &definition.cores).collect();
    let countable = catalogue::cores(features)
        .filter(|core| core.family != Family::Other && !core.events.is_empty());
    let bare: Vec<_> =
        countable.filter(|core| !covered.contains(&core.name)).map(|core| &*core.name).collect();
    Ok(bare.chunks(6).map(|line| line.join(" ")).collect())
}
