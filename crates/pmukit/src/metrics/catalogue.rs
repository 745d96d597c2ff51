//! The metrics that a target can be asked for, by name or group.

use std::collections::HashMap;

use pmukit_core::{Capabilities, Order, ResolvedEvent};
use pmukit_metrics::builtin::{self, Builtin};
use pmukit_metrics::{Dialect, Formula};

use super::bind::Binder;
use super::tree::{self, Node};
use super::{Metric, MetricError, MetricSet};
use crate::Target;
use crate::resolve::similar;

/// The built-in metrics, and any that are loaded or defined, for one CPU. A later name or group
/// hides an earlier one. Nothing is parsed until it is chosen.
#[derive(Debug)]
pub struct Catalogue<'a> {
    pub(super) target: &'a Target,
    /// Whether the back end takes events that only the kernel has codes for.
    has_kernels_events: bool,
    pub(super) recipes: Vec<Recipe>,
    pub(super) index: Index,
    /// The vendor's metrics, which every name in `index` hides.
    pub(super) vendors: Index,
    /// Intel's usual retirement latencies, by event.
    #[cfg_attr(not(feature = "files"), expect(dead_code))]
    pub(super) latencies: HashMap<String, f64>,
}

/// Positions among the recipes, by name in lower case. A name has one for each type of core.
#[derive(Debug, Default)]
pub(super) struct Index {
    names: HashMap<String, Vec<usize>>,
    groups: HashMap<String, Vec<usize>>,
}

impl Index {
    pub(super) fn members(&self, name: &str) -> Option<&[usize]> {
        let name = name.to_lowercase();
        self.groups.get(&name).or_else(|| self.names.get(&name)).map(Vec::as_slice)
    }
}

/// A metric that has not been fitted to a CPU.
#[derive(Debug)]
pub(super) struct Recipe {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) unit: String,
    pub(super) groups: Vec<String>,
    pub(super) origin: Origin,
    pub(super) node: Option<Node>,
}

impl From<Builtin> for Recipe {
    fn from(metric: Builtin) -> Self {
        Self {
            name: metric.name.into(),
            description: metric.description.into(),
            unit: metric.unit.into(),
            groups: metric.group.into_iter().map(String::from).collect(),
            origin: Origin::Builtin(metric),
            node: None,
        }
    }
}

#[derive(Debug)]
pub(super) enum Origin {
    Builtin(Builtin),
    Defined(String),
    #[cfg(feature = "files")]
    File(Box<super::files::Loaded>),
}

impl Recipe {
    /// The position of the one type of core that it is for.
    pub(super) fn core(&self) -> Option<usize> {
        match &self.origin {
            #[cfg(feature = "files")]
            Origin::File(loaded) => Some(loaded.core),
            _ => None,
        }
    }

    pub(super) fn is_vendors(&self) -> bool {
        match &self.origin {
            #[cfg(feature = "files")]
            Origin::File(loaded) => loaded.is_vendors,
            _ => false,
        }
    }
}

impl<'a> Catalogue<'a> {
    /// The built-in metrics.
    pub fn new(target: &'a Target) -> Self {
        let mut catalogue = Self::empty(target);
        catalogue.extend(builtin::all().filter(|it| !it.is_preset()).map(Recipe::from));
        catalogue
    }

    /// No metrics at all.
    pub fn empty(target: &'a Target) -> Self {
        let (index, vendors, latencies) = Default::default();
        Self { target, has_kernels_events: true, recipes: Vec::new(), index, vendors, latencies }
    }

    /// Takes only events that a back end with these capabilities can count, where a metric has a
    /// choice. Without this, the back end is taken to be perf_event.
    pub fn for_backend(self, capabilities: Capabilities) -> Self {
        Self { has_kernels_events: capabilities.contains(Capabilities::SOFTWARE_EVENTS), ..self }
    }

    pub(super) fn can_count(&self, events: &[ResolvedEvent]) -> bool {
        let mut on_cores = events.iter().flat_map(|it| &it.sources).filter(|it| it.kind.is_core());
        (self.has_kernels_events || on_cores.all(|source| source.request.is_some()))
            && self.target.fits(events)
    }

    /// Adds a metric of the caller's own. Its formula may use events in perf's syntax, presets,
    /// other metrics and `duration_time` in seconds, with spaces around each operator.
    pub fn define(&mut self, name: &str, unit: &str, formula: &str) -> Result<(), MetricError> {
        Formula::parse(formula, Dialect::Native)
            .map_err(|error| MetricError::Formula { metric: name.into(), error })?;
        self.extend([Recipe {
            name: name.into(),
            description: String::new(),
            unit: unit.into(),
            groups: Vec::new(),
            origin: Origin::Defined(formula.into()),
            node: None,
        }]);
        Ok(())
    }

    pub(super) fn extend(&mut self, recipes: impl IntoIterator<Item = Recipe>) {
        let mut groups = HashMap::<String, Vec<usize>>::new();
        let first = self.recipes.len();
        for recipe in recipes {
            let (position, name) = (self.recipes.len(), recipe.name.to_lowercase());
            for group in &recipe.groups {
                groups.entry(group.to_lowercase()).or_default().push(position);
            }
            self.index.groups.remove(&name);
            let namesakes = self.index.names.entry(name).or_default();
            let is_for_another_core = |&other: &usize| {
                recipe.core().zip(self.recipes[other].core()).is_some_and(|(new, old)| new != old)
            };
            namesakes.retain(is_for_another_core);
            namesakes.push(position);
            self.recipes.push(recipe);
        }
        self.index.groups.extend(groups);
        self.index.groups.extend(tree::arrange(&mut self.recipes, first));
    }

    /// What `name` stands for on the type of core at `core`.
    pub(super) fn recipe(&self, index: &Index, name: &str, core: usize) -> Option<&Recipe> {
        let mut namesakes =
            index.names.get(&name.to_lowercase())?.iter().map(|&at| &self.recipes[at]);
        namesakes.find(|recipe| recipe.core().is_none_or(|own| own == core))
    }

    /// Every metric that the target has the events for. One with a faulty formula is left out.
    pub fn available(&self) -> Vec<Metric> {
        let mut binder = Binder::new(self);
        let is_listed = |recipe: &&Recipe| match recipe.origin {
            Origin::Builtin(metric) => metric.group.is_some(),
            _ => !recipe.is_vendors() || self.index.members(&recipe.name).is_none(),
        };
        let bound = self.recipes.iter().filter(is_listed).filter_map(|it| binder.bind(it).ok());
        bound.flatten().filter(|metric| metric.unavailable.is_none()).collect()
    }

    /// Whether it knows each metric and group of a list.
    pub fn has(&self, names: &str) -> bool {
        self.split(names).iter().all(|name| self.members(name).is_some())
    }

    /// The metrics and groups of a list such as `"ipc,l1d-mpki"`, with the events that they need.
    /// A built-in group gives those of its metrics that the target has.
    pub fn select(&self, names: &str) -> Result<MetricSet, MetricError> {
        self.select_beside(&[names], Vec::new())
    }

    /// The metrics of several lists, to be counted after `events`, which they share where they can.
    pub fn select_beside(
        &self,
        lists: &[impl AsRef<str>],
        events: Vec<ResolvedEvent>,
    ) -> Result<MetricSet, MetricError> {
        #[cfg(feature = "files")]
        let events = self.beside_own_presets(events)?;
        let mut binder = Binder::new(self);
        let mut is_chosen = vec![false; self.recipes.len()];
        let mut depths = vec![None; self.recipes.len()];
        let mut chosen = Vec::new();
        for name in lists.iter().flat_map(|list| self.split(list.as_ref())) {
            let members = self.members(name).ok_or_else(|| self.unknown(name))?;
            let depth = tree::depth_of(name);
            let mut bound = Vec::new();
            for &member in members {
                depths[member] = depths[member].max(depth);
                if !std::mem::replace(&mut is_chosen[member], true) {
                    let metrics = binder.bind(&self.recipes[member])?;
                    bound.extend(metrics.into_iter().map(|metric| (member, metric)));
                }
            }
            if matches!(self.recipes[members[0]].origin, Origin::Builtin(_))
                && bound.iter().any(|(_, metric)| metric.unavailable.is_none())
            {
                bound.retain(|(_, metric)| metric.unavailable.is_none());
            }
            if depth.is_some() {
                bound.order_by_key(|(_, metric)| self.core_of(metric));
            }
            chosen.append(&mut bound);
        }
        let with_leads = |(member, metric): (usize, Metric)| {
            let core = self.core_of(&metric);
            let leads = depths[member].and_then(|it| self.leads(&mut binder, member, core, it));
            Metric { leads, ..metric }
        };
        let metrics = chosen.into_iter().map(with_leads).collect();
        MetricSet::new(self.target, metrics, events)
    }

    fn core_of(&self, metric: &Metric) -> Option<usize> {
        let core_type = metric.core_type.as_deref()?;
        self.target.cores().iter().position(|core| core.perf_name == core_type)
    }

    /// A title from a file may hold a comma.
    fn split<'t>(&self, list: &'t str) -> Vec<&'t str> {
        match list.trim() {
            whole if self.members(whole).is_some() => vec![whole],
            _ => list.split(',').map(str::trim).collect(),
        }
    }

    fn members(&self, name: &str) -> Option<&[usize]> {
        self.index.members(name).or_else(|| self.vendors.members(name))
    }

    fn unknown(&self, name: &str) -> MetricError {
        let indexes = [&self.index, &self.vendors].into_iter();
        let known = indexes.flat_map(|it| it.groups.keys().chain(it.names.keys())).cloned();
        MetricError::Unknown { name: name.into(), suggestions: similar(name, known) }
    }
}
