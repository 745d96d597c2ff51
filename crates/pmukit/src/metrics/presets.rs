//! What a preset is made of on a target.

use pmukit_metrics::builtin::{self, Builtin, Definition};

use crate::Target;
use crate::resolve::Syntax;

/// A name that stands for the same quantity on every CPU, wherever an event can.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Preset {
    /// pmukit's name for it.
    pub name: &'static str,
    /// PAPI's.
    pub papi_name: &'static str,
    /// What it counts, in one line.
    pub description: &'static str,
    /// Each way to count it on the target, with perf's name for the PMU. Empty if there is none.
    pub definitions: Vec<(String, Definition)>,
}

impl Target {
    /// The presets that it has the events for.
    pub fn presets(&self) -> Vec<Preset> {
        let all = builtin::all().filter_map(|preset| self.describe(preset));
        all.filter(|preset| !preset.definitions.is_empty()).collect()
    }

    /// The preset of this name, whether or not the target has its events.
    pub fn preset(&self, name: &str) -> Option<Preset> {
        self.describe(builtin::find(name)?)
    }

    fn describe(&self, preset: Builtin) -> Option<Preset> {
        let (name, papi_name) = (preset.name, preset.papi_name?);
        let mut definitions = Vec::new();
        for core in self.cores() {
            let holds = |definition: &Definition| {
                let dot = if definition.variant.is_empty() { "" } else { "." };
                let text = format!("{}::{name}{dot}{}", core.perf_name, definition.variant);
                preset.definition(&core.pmu.name, definition.variant) == Some(*definition)
                    && self
                        .resolve_without_advice(&text, Syntax::Perf)
                        .is_ok_and(|events| events[0].unavailable.is_none())
            };
            let own = preset.definitions().filter(holds);
            definitions.extend(own.map(|definition| (core.perf_name.to_string(), definition)));
        }
        Some(Preset { name, papi_name, description: preset.description, definitions })
    }
}
