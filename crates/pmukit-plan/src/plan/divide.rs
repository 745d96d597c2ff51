//! Bundles the events that must share a pass, and divides the bundles among the fewest passes.

use alloc::borrow::ToOwned;
use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;

use pmukit_core::{GroupRule, Order, Privilege};
use pmukit_solver::{Demand, Effort, GroupSet, Split, Unplaceable};

use super::needs::CoreEvents;
use super::together::{Unit, merge_by};
use super::{Conflict, PlanError};

/// The events of each round, ascending, and whether fewer rounds are impossible.
pub(super) struct Division {
    pub(super) rounds: Vec<Vec<usize>>,
    pub(super) proved: bool,
}

/// Finds rounds that each fit on all of `cores`.
pub(super) fn divide(cores: &[CoreEvents<'_>], units: &[Unit]) -> Result<Division, PlanError> {
    // The core with the fewest counters gives the best bounds.
    let Some(first) = cores.iter().min_by_key(|core| core.rules.counters.len()) else {
        return Ok(Division { rounds: Vec::new(), proved: true });
    };
    let fit = |events: &[usize]| cores.iter().all(|core| core.fit(events));
    let mut bundles = bundle(cores, units, &fit);
    join_companions(first, &mut bundles);
    let members = |pass: &[usize]| {
        let mut members: Vec<usize> =
            pass.iter().flat_map(|&bundle| &bundles[bundle]).copied().collect();
        members.order();
        members
    };
    if let Some(conflict) = bundles.iter().find_map(|bundle| {
        cores
            .iter()
            .find_map(|core| Conflict::among(core, bundle))
            .map(|it| it.within_a_unit(first.events))
    }) {
        return Err(PlanError::Clash(Box::new(conflict)));
    }

    let splits = if first.rules.counts_in_groups() {
        cover_with_groups(first, &bundles)
    } else {
        let demands =
            bundles.iter().map(|bundle| first.demands(bundle).into_iter().copied().collect());
        let demands: Vec<Vec<Demand>> = demands.collect();
        let busy = first.rules.busy();
        let split = if cores.len() == 1 && first.rules.power().is_none() {
            pmukit_solver::fewest_passes(&demands, busy, Effort::DEFAULT)
        } else {
            // Each step here makes several placements.
            let effort = Effort(Effort::DEFAULT.0 / 4);
            pmukit_solver::fewest_passes_where(&demands, busy, effort, |pass| fit(&members(pass)))
        };
        split.map(|split| vec![split])
    };
    let splits = splits.map_err(|Unplaceable { bundle }| {
        first.invalid(bundles[bundle][0], "it does not fit in a pass of its own".to_owned())
    })?;
    let mut rounds: Vec<_> =
        splits.iter().flat_map(|split| &split.passes).map(|pass| members(pass)).collect();
    rounds.order();
    Ok(Division { rounds, proved: splits.iter().all(|split| split.proved) })
}

/// The units that need a counter, with those of a weak group joined where it fits.
fn bundle(cores: &[CoreEvents<'_>], units: &[Unit], fit: &dyn Fn(&[usize]) -> bool) -> Vec<Unit> {
    let counted = |unit: &Unit| -> Unit {
        unit.iter().copied().filter(|&event| cores.iter().any(|core| core.counts(event))).collect()
    };
    let weak_id = |unit: &Unit| {
        let mut groups = unit.iter().filter_map(|&event| cores[0].events[event].group);
        groups.find(|group| group.rule == GroupRule::Weak).map(|group| u64::from(group.id))
    };
    let bundles: Vec<_> = units.iter().map(counted).filter(|unit| !unit.is_empty()).collect();
    let weak = bundles.iter().filter(|it| weak_id(it).is_some()).cloned().collect();
    let whole = merge_by(weak, &weak_id);
    let mut fitting: Vec<_> = whole.iter().filter(|it| fit(it)).filter_map(weak_id).collect();
    fitting.order();
    merge_by(bundles, &|unit| weak_id(unit).filter(|id| fitting.binary_search(id).is_ok()))
}

/// Moves each bundle that counts only beside another event into a bundle that has such an event.
fn join_companions(core: &CoreEvents<'_>, bundles: &mut Vec<Vec<usize>>) {
    for lonely in 0..bundles.len() {
        if !core.lack_a_companion(&bundles[lonely]) {
            continue;
        }
        let joined = |host: usize| [&bundles[host][..], &bundles[lonely]].concat();
        let mut others = (0..bundles.len()).filter(|&host| host != lonely);
        if let Some(host) = others.find(|&host| core.power_clash(&joined(host)).is_none()) {
            let moved = core::mem::take(&mut bundles[lonely]);
            bundles[host].extend(moved);
            bundles[host].order();
        }
    }
    bundles.retain(|bundle| !bundle.is_empty());
}

/// All counters share one privilege setting, so each privilege is covered by itself.
fn cover_with_groups(
    core: &CoreEvents<'_>,
    bundles: &[Vec<usize>],
) -> Result<Vec<Split>, Unplaceable> {
    let mut classes: Vec<(Privilege, Vec<usize>, Vec<GroupSet>)> = Vec::new();
    for (position, bundle) in bundles.iter().enumerate() {
        let groups = core.common_groups(bundle);
        let privilege =
            core.requests(bundle).first().map(|request| request.privilege).unwrap_or_default();
        match classes.iter_mut().find(|(known, ..)| *known == privilege) {
            Some((_, positions, sets)) => {
                positions.push(position);
                sets.push(groups);
            }
            None => classes.push((privilege, vec![position], vec![groups])),
        }
    }
    let cover = |(_, positions, sets): (_, Vec<usize>, Vec<GroupSet>)| {
        let mut split = pmukit_solver::fewest_groups(&sets, Effort::DEFAULT)
            .map_err(|Unplaceable { bundle }| Unplaceable { bundle: positions[bundle] })?;
        split.passes.iter_mut().flatten().for_each(|bundle| *bundle = positions[*bundle]);
        Ok(split)
    };
    classes.into_iter().map(cover).collect()
}
