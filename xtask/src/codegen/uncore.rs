//! The uncore events of all CPUs as one text, which `pmukit-tables/src/uncore.rs` reads.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use crate::event_data::catalogue::Feature;
use crate::event_data::uncore::Sources;

/// The Rust module, and the text that it includes.
pub(super) fn generate(features: &[Feature], sources: &Sources) -> Result<(String, String)> {
    ensure!(sources.len() <= 64, "a row has room for 64 uncore sources");
    // Generations share most of their events, so a row has a bit for each source that has it.
    let mut rows: BTreeMap<_, u64> = BTreeMap::new();
    let mut cpus = String::new();
    for (bit, (id, events)) in sources.iter().enumerate() {
        for (name, event) in events {
            ensure!(name.is_ascii(), "{id} has the name {name}");
            let marks = if event.is_deprecated { " deprecated" } else { "" };
            let unit = event.unit.as_ref().map(|unit| format!(" {unit}")).unwrap_or_default();
            let facts = format!("{} {}{unit}{marks}", event.pmu, event.terms);
            *rows.entry((name.to_ascii_lowercase(), name, facts)).or_default() |= 1 << bit;
        }
        for cpu in features.iter().flat_map(|feature| &feature.cpus) {
            if cpu.uncore.as_ref() == Some(id) {
                cpus += &format!("{} {bit} \\\n    ", cpu.name);
            }
        }
    }
    let rows = rows.iter().map(|((_, name, facts), bits)| format!("{name} {bits:x} {facts}\n"));
    let module = format!(
        "{}\npub(crate) const ROWS: &str = include_str!(\"uncore.txt\");\n\
         pub(crate) const CPUS: &str = \"\\\n    {cpus}\";\n",
        super::render::HEADER
    );
    Ok((module, rows.collect()))
}
