//! The fewest ready-made groups that hold a list of events: set cover, by branch and bound.

use alloc::vec::Vec;

use super::{Effort, Split, Unplaceable};
use crate::GroupSet;
use crate::order::{falling, rising};

/// Looking at this many sets takes about as long as one placement.
const SETS_PER_STEP: usize = 8;

/// Divides bundles among the fewest passes, where the bundles of a pass must have a group in
/// common. Each bundle is given as the groups that hold all its events.
pub fn fewest_groups(bundles: &[GroupSet], effort: Effort) -> Result<Split, Unplaceable> {
    if let Some(bundle) = bundles.iter().position(GroupSet::is_empty) {
        return Err(Unplaceable { bundle });
    }
    let (mut chosen, mut proved) = (Vec::new(), true);
    let mut search = Search { effort, chosen: Vec::new(), best: None };
    let mut parts = independent_parts(essential(bundles));
    rising(&mut parts, Vec::len);
    for part in parts {
        proved &= search.cover(part);
        chosen.extend(search.best.take().unwrap_or_default());
    }
    let mut passes = alloc::vec![Vec::new(); chosen.len()];
    for (position, groups) in bundles.iter().enumerate() {
        let home = chosen.iter().position(|&group| groups.contains(group));
        passes[home.ok_or(Unplaceable { bundle: position })?].push(position);
    }
    passes.retain(|pass| !pass.is_empty());
    Ok(Split::new(passes, proved))
}

/// Leaves out each set that contains another, since it is covered whenever that one is.
fn essential(sets: &[GroupSet]) -> Vec<GroupSet> {
    let mut smallest_first = sets.to_vec();
    rising(&mut smallest_first, GroupSet::len);
    let mut kept: Vec<GroupSet> = Vec::new();
    for set in smallest_first {
        if !kept.iter().any(|&smaller| (smaller - set).is_empty()) {
            kept.push(set);
        }
    }
    kept
}

/// Splits sets into parts that share no group, whose searches would otherwise multiply.
fn independent_parts(sets: Vec<GroupSet>) -> Vec<Vec<GroupSet>> {
    let mut parts: Vec<(GroupSet, Vec<GroupSet>)> = Vec::new();
    for set in sets {
        let (mut groups, mut members) = (set, alloc::vec![set]);
        for (theirs, others) in parts.extract_if(.., |(theirs, _)| !(*theirs & set).is_empty()) {
            groups = groups | theirs;
            members.extend(others);
        }
        parts.push((groups, members));
    }
    parts.into_iter().map(|(_, members)| members).collect()
}

struct Search {
    effort: Effort,
    chosen: Vec<usize>,
    best: Option<Vec<usize>>,
}

impl Search {
    /// Tries every way to cover `open` that would beat the best. It returns `false` if the effort
    /// ran out first, which it does not before there is an answer.
    fn cover(&mut self, mut open: Vec<GroupSet>) -> bool {
        rising(&mut open, GroupSet::len);
        let at_least = self.chosen.len() + count_disjoint(&open);
        let hopeless =
            |best: &Option<Vec<usize>>| best.as_ref().is_some_and(|b| b.len() <= at_least);
        if hopeless(&self.best) {
            return true;
        }
        let Some(&scarcest) = open.first() else {
            self.best = Some(self.chosen.clone());
            return true;
        };
        let mut tried = GroupSet::EMPTY;
        for group in worthwhile_groups(scarcest, &open) {
            if hopeless(&self.best) {
                break;
            }
            if !self.effort.spend(1 + open.len() / SETS_PER_STEP) && self.best.is_some() {
                return false;
            }
            let uncovered = open.iter().filter(|set| !set.contains(group));
            self.chosen.push(group);
            let finished = self.cover(uncovered.map(|&set| set - tried).collect());
            self.chosen.pop();
            if !finished {
                return false;
            }
            tried = tried.with(group).unwrap_or(tried);
        }
        true
    }
}

/// Sets that share no group need one each.
fn count_disjoint(sets: &[GroupSet]) -> usize {
    let mut used = GroupSet::EMPTY;
    let disjoint = sets.iter().filter(|&&set| {
        let apart = (set & used).is_empty();
        if apart {
            used = used | set;
        }
        apart
    });
    disjoint.count()
}

/// The `candidates` that cover something that no better one does, those that cover most first.
fn worthwhile_groups(candidates: GroupSet, open: &[GroupSet]) -> Vec<usize> {
    let covered_by = |group: usize| open.iter().filter(move |set| set.contains(group));
    let mut groups: Vec<usize> = candidates.iter().collect();
    falling(&mut groups, |&group| covered_by(group).count());
    let mut kept = Vec::new();
    for group in groups {
        let as_good = covered_by(group).fold(candidates, |common, &set| common & set);
        if !kept.iter().any(|&better| as_good.contains(better)) {
            kept.push(group);
        }
    }
    kept
}
