//! The events that a target has, and what its presets are made of.

use alloc::borrow::ToOwned;
use alloc::collections::BTreeSet;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use pmukit_core::{EventFlags, ResolvedEvent};
use pmukit_events::strings;
use pmukit_metrics::builtin::{self, Builtin, Definition};

use crate::Target;
use crate::resolve::Syntax;

/// An event that needs no table, as [`builtin_names`] lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BuiltinName {
    /// perf's name for it.
    pub name: String,
    /// Its other names.
    pub aliases: Vec<String>,
    /// `hardware`, `software`, `cache` or `free-running`.
    pub kind: &'static str,
}

/// The names that mean the same on every CPU, whether or not this machine can count them.
pub fn builtin_names() -> Vec<BuiltinName> {
    let all: Vec<_> = strings::Builtin::all().collect();
    let events = all.chunk_by(|(_, one), (_, other)| one == other).map(|names| BuiltinName {
        name: names[0].0.clone(),
        aliases: names[1..].iter().map(|(name, _)| name.clone()).collect(),
        kind: match names[0].1 {
            strings::Builtin::Software(_) => "software",
            strings::Builtin::Cache(_) => "cache",
            strings::Builtin::FreeRunning(_) => "free-running",
            _ => "hardware",
        },
    });
    events.collect()
}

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
    /// The names of its events in perf's dialect, each of which resolves as it is: the generic
    /// ones, then the presets, the tables' and the kernel's. Other tools' spellings and withdrawn
    /// names are left out; [`Core::table`](crate::Core::table) has them, with each event's facts.
    pub fn event_names(&self) -> Vec<String> {
        let generic = builtin_names().into_iter().map(|event| event.name);
        let presets = self.presets().into_iter().map(|preset| preset.name.to_owned());
        let hidden = EventFlags::ALIAS | EventFlags::DEPRECATED | EventFlags::NEEDS_MASK;
        let rows = self.cores().iter().flat_map(|core| core.table.iter());
        let rows =
            rows.filter(|(_, row)| !row.flags.intersects(hidden)).map(|(_, row)| row.name.into());
        let uncore = self.cpu.iter().flat_map(|cpu| cpu.uncore_events());
        let rows = rows.chain(uncore.filter(|it| !it.is_deprecated).map(|it| it.name.into()));
        let of_kernel = self.kernel_pmus().into_iter().flat_map(|pmu| {
            pmu.aliases().into_iter().map(move |alias| format!("{}/{}/", pmu.name(), alias.name))
        });
        let mut seen = BTreeSet::new();
        let is_usable = |name: &String| {
            let is_available = |events: Vec<ResolvedEvent>| events[0].unavailable.is_none();
            seen.insert(name.to_ascii_lowercase())
                && self.read(name, Syntax::Perf).is_ok_and(is_available)
        };
        generic.chain(presets).chain(rows).chain(of_kernel).filter(is_usable).collect()
    }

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
