//! Top-down trees: the built-in one, and the deeper ones of metric files.

use std::collections::HashMap;

use pmukit_core::Family;
use pmukit_metrics::builtin::Builtin;

use super::bind::Binder;
use super::catalogue::{Catalogue, Origin, Recipe};

/// The first level's group. A depth after it names the group of all levels down to there.
const GROUP: &str = "topdown";
const BUILTIN_LEVELS: u8 = 2;
/// Intel's trees have six levels.
const MOST_LEVELS: u8 = 9;

/// A recipe's place in its tree.
#[derive(Debug)]
pub(super) struct Node {
    pub(super) parent: Option<String>,
    pub(super) level: u8,
    /// Positions among the recipes.
    children: Vec<usize>,
    /// The position of the first recipe that was added with it.
    batch: usize,
}

/// What a search for the bottleneck needs to know of a metric.
#[derive(Clone, Debug)]
pub(crate) struct Leads {
    /// The same for all metrics of one tree on one type of core.
    pub(crate) tree: (usize, Option<usize>),
    /// Whether its slots did work, where the other metrics of the first level lost theirs.
    pub(crate) is_useful: bool,
    /// The group that has its children, if they are not counted with it.
    pub(crate) deeper: Option<String>,
    pub(crate) needs_vendors_file: bool,
    /// An event whose samples show where its cost arises.
    pub(crate) sample: Option<String>,
}

/// The number of levels in a group, if it is a tree.
pub(super) fn depth_of(group: &str) -> Option<u8> {
    match group.to_lowercase().strip_prefix(GROUP)? {
        "" => Some(1),
        depth => depth.parse().ok().filter(|&depth| depth <= MOST_LEVELS),
    }
}

/// Finds the tree among the recipes from `batch` on, and gives its groups with their members, each
/// before its children. A file's tree leaves the first levels' groups to the built-in one.
pub(super) fn arrange(recipes: &mut [Recipe], batch: usize) -> Vec<(String, Vec<usize>)> {
    let key = |recipe: &Recipe, name: &str| (name.to_lowercase(), recipe.core());
    let positions: HashMap<_, _> =
        (batch..recipes.len()).map(|at| (key(&recipes[at], &recipes[at].name), at)).collect();
    let (mut children, mut pending) = (HashMap::<usize, Vec<usize>>::new(), Vec::new());
    for (at, recipe) in recipes.iter().enumerate().skip(batch) {
        let position = |name: &str| positions.get(&key(recipe, name)).copied();
        if position(&recipe.name) != Some(at) {
            continue;
        } else if recipe.first_level().is_some() {
            pending.push((at, None, 1));
        } else if let Some(parent) = recipe.parents().into_iter().find_map(position) {
            children.entry(parent).or_default().push(at);
        }
    }

    pending.reverse();
    let mut members = Vec::new();
    while let Some((at, parent, level)) = pending.pop() {
        let children = children.remove(&at).filter(|_| level < MOST_LEVELS).unwrap_or_default();
        let name = &recipes[at].name;
        pending.extend(children.iter().rev().map(|&child| (child, Some(name.clone()), level + 1)));
        recipes[at].node = Some(Node { parent, level, children, batch });
        members.push((at, level));
    }
    let is_builtin = recipes.get(batch).is_some_and(|it| matches!(it.origin, Origin::Builtin(_)));
    let least = if is_builtin { BUILTIN_LEVELS } else { BUILTIN_LEVELS + 1 };
    let most = members.iter().map(|&(_, level)| level).max().unwrap_or(0);
    let group = |depth: u8| {
        let within = members.iter().filter(|&&(_, level)| level <= depth);
        (format!("{GROUP}{depth}"), within.map(|&(at, _)| at).collect())
    };
    (least..=most).map(group).collect()
}

impl Recipe {
    /// The metric of the first level that it is, or that it is a file's version of.
    fn first_level(&self) -> Option<Builtin> {
        let metric = match self.origin {
            Origin::Builtin(metric) => metric,
            Origin::Defined(_) => return None,
            #[cfg(feature = "files")]
            Origin::File(_) => pmukit_metrics::builtin::find(
                &self.name.trim_start_matches("tma_").replace('_', "-"),
            )?,
        };
        (metric.group == Some(GROUP)).then_some(metric)
    }

    /// Names that may be its parent's. Linux's files put a metric's children in `NAME_group`.
    fn parents(&self) -> Vec<&str> {
        match &self.origin {
            Origin::Builtin(metric) => metric.parent.into_iter().collect(),
            Origin::Defined(_) => Vec::new(),
            #[cfg(feature = "files")]
            Origin::File(loaded) => {
                let groups = self.groups.iter().filter_map(|group| group.strip_suffix("_group"));
                loaded.record.parent.as_deref().into_iter().chain(groups).collect()
            }
        }
    }

    /// The events to sample for it, the best first.
    fn samples(&self) -> Vec<&str> {
        match &self.origin {
            Origin::Builtin(metric) => metric.sample.into_iter().collect(),
            Origin::Defined(_) => Vec::new(),
            #[cfg(feature = "files")]
            Origin::File(loaded) => loaded.record.locate_with.iter().map(|it| &**it).collect(),
        }
    }
}

impl Catalogue<'_> {
    /// The leads from the recipe at `position`, when `depth` levels of its tree are counted on the
    /// type of core at `only`, or on all.
    pub(super) fn leads(
        &self,
        binder: &mut Binder<'_>,
        position: usize,
        only: Option<usize>,
        depth: u8,
    ) -> Option<Leads> {
        let recipe = &self.recipes[position];
        let (node, core) = (recipe.node.as_ref()?, self.target.cores().get(only.unwrap_or(0))?);
        let is_defined = |&child: &usize| match self.recipes[child].origin {
            Origin::Builtin(metric) => metric.definition(&core.pmu.name, "").is_some(),
            _ => true,
        };
        // Intel publishes no metrics for the small cores of its hybrid parts.
        let needs_vendors_file = matches!(recipe.origin, Origin::Builtin(_))
            && node.level == BUILTIN_LEVELS
            && matches!(core.pmu.family, Family::Intel { .. })
            && only.is_none_or(|core| core == 0);
        let has_more = needs_vendors_file || node.children.iter().any(is_defined);
        Some(Leads {
            tree: (node.batch, only),
            is_useful: recipe.first_level().is_some_and(|metric| metric.name == "retiring"),
            deeper: (has_more && node.level == depth).then(|| format!("{GROUP}{}", depth + 1)),
            needs_vendors_file,
            sample: recipe.samples().into_iter().find_map(|it| binder.for_sampling(it, only)),
        })
    }
}
