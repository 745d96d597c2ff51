//! Bundles the events that must share a pass, and divides the bundles among the fewest passes.

use std::collections::HashMap;

use pmukit_core::{GroupRule, Privilege, Request, ResolvedEvent, SourceKind};
use pmukit_power::{Clash, PlaceError, PowerPmu};
use pmukit_solver::{Demand, Effort, GroupSet, Split, Unplaceable};

use super::rules::Rules;
use super::{Conflict, PlanError, PlanOptions};
use crate::Core;

/// What the events ask of one type of core. Events are named throughout by their position.
pub(super) struct CoreEvents<'a> {
    pub(super) position: usize,
    pub(super) rules: Rules,
    pub(super) events: &'a [ResolvedEvent],
    needs: Vec<Option<(Request, Demand)>>,
}

impl<'a> CoreEvents<'a> {
    pub(super) fn new(
        position: usize,
        core: &Core,
        events: &'a [ResolvedEvent],
        options: &PlanOptions,
    ) -> Result<Self, PlanError> {
        let needs = Vec::with_capacity(events.len());
        let mut this = Self { position, rules: Rules::new(core, options), events, needs };
        for (index, event) in events.iter().enumerate() {
            let source =
                event.sources.iter().find(|source| source.kind == SourceKind::Core(position));
            let need = source.and_then(|source| source.request).map(|mut request| {
                request.period = request.period.or(event.period);
                this.rules.demand(&request).map(|demand| (request, demand))
            });
            this.needs.push(need.transpose().map_err(|reason| this.invalid(index, reason))?);
        }
        Ok(this)
    }

    fn invalid(&self, event: usize, reason: String) -> PlanError {
        let (name, cpu) = (self.events[event].name.clone(), self.rules.name.to_string());
        PlanError::Invalid { event, name, cpu, reason }
    }

    /// Those of `events` that need a counter of this core.
    pub(super) fn counted(&self, events: &[usize]) -> Vec<usize> {
        events.iter().copied().filter(|&event| self.needs[event].is_some()).collect()
    }

    fn needs_of(&self, events: &[usize]) -> impl Iterator<Item = &(Request, Demand)> {
        events.iter().filter_map(|&event| self.needs[event].as_ref())
    }

    pub(super) fn requests(&self, events: &[usize]) -> Vec<Request> {
        self.needs_of(events).map(|(request, _)| *request).collect()
    }

    pub(super) fn demands(&self, events: &[usize]) -> Vec<&Demand> {
        self.needs_of(events).map(|(_, demand)| demand).collect()
    }

    pub(super) fn power_clash(&self, events: &[usize]) -> Option<Clash> {
        let Rules { reserved, table, .. } = &self.rules;
        match self.rules.power()?.place(&self.requests(events), *reserved, table).err()? {
            PlaceError::Clash(clash) => Some(clash),
            _ => Some(Clash::Counters),
        }
    }

    /// Whether `events` leave room for each other. One that lacks a companion still does, so that
    /// any part of what fits also fits.
    pub(super) fn fit(&self, events: &[usize]) -> bool {
        let Some(power) = self.rules.power() else {
            return pmukit_solver::place(&self.demands(events), self.rules.busy()).is_some();
        };
        (power.counts_in_groups()
            || pmukit_solver::place(&self.demands(events), self.rules.busy()).is_some())
            && matches!(self.power_clash(events), None | Some(Clash::NeedsPmc4 { .. }))
    }

    pub(super) fn relies_on(&self, follower: usize, leader: usize) -> bool {
        match (self.rules.power(), &self.needs[follower], &self.needs[leader]) {
            (Some(power), Some((follower, _)), Some((leader, _))) => {
                power.relies_on(follower, leader)
            }
            _ => false,
        }
    }
}

/// The events of each round, ascending, and whether fewer rounds are impossible.
pub(super) struct Division {
    pub(super) rounds: Vec<Vec<usize>>,
    pub(super) proved: bool,
}

/// Finds rounds that each fit on all of `cores`.
pub(super) fn divide(
    cores: &[CoreEvents<'_>],
    events: &[ResolvedEvent],
) -> Result<Division, PlanError> {
    let Some(first) = cores.first() else {
        return Ok(Division { rounds: Vec::new(), proved: true });
    };
    let fit = |events: &[usize]| cores.iter().all(|core| core.fit(events));
    let mut bundles = bundle(cores, events, &fit);
    join_companions(first, &mut bundles);
    let members = |pass: &[usize]| {
        let mut members: Vec<usize> =
            pass.iter().flat_map(|&bundle| &bundles[bundle]).copied().collect();
        members.sort_unstable();
        members
    };
    if let Some(conflict) = bundles.iter().find_map(|bundle| {
        cores.iter().find_map(|core| Conflict::among(core, bundle)).map(Conflict::within_a_group)
    }) {
        return Err(PlanError::Clash(Box::new(conflict)));
    }

    let splits = match first.rules.power().filter(|power| power.counts_in_groups()) {
        Some(power) => cover_with_groups(first, power, &bundles),
        None => {
            let demands =
                bundles.iter().map(|bundle| first.demands(bundle).into_iter().copied().collect());
            let demands: Vec<Vec<Demand>> = demands.collect();
            let (busy, effort) = (first.rules.busy(), Effort::DEFAULT);
            let split = if cores.len() == 1 && first.rules.power().is_none() {
                pmukit_solver::fewest_passes(&demands, busy, effort)
            } else {
                pmukit_solver::fewest_passes_where(&demands, busy, effort, |pass| {
                    fit(&members(pass))
                })
            };
            split.map(|split| vec![split])
        }
    };
    let splits = splits.map_err(|Unplaceable { bundle }| {
        first.invalid(bundles[bundle][0], "it does not fit in a pass of its own".to_owned())
    })?;
    let mut rounds: Vec<_> =
        splits.iter().flat_map(|split| &split.passes).map(|pass| members(pass)).collect();
    rounds.sort_unstable();
    Ok(Division { rounds, proved: splits.iter().all(|split| split.proved) })
}

/// One bundle for each group, and one for each other event that needs a counter.
fn bundle(
    cores: &[CoreEvents<'_>],
    events: &[ResolvedEvent],
    fit: &dyn Fn(&[usize]) -> bool,
) -> Vec<Vec<usize>> {
    let mut bundles: Vec<Vec<usize>> = Vec::new();
    let mut bundle_of_group = HashMap::new();
    for (index, event) in events.iter().enumerate() {
        if cores.iter().all(|core| core.needs[index].is_none()) {
            continue;
        }
        let new = bundles.len();
        let bundle =
            event.group.map_or(new, |group| *bundle_of_group.entry(group.id).or_insert(new));
        if bundle == new {
            bundles.push(Vec::new());
        }
        bundles[bundle].push(index);
    }
    let is_weak = |bundle: &[usize]| {
        events[bundle[0]].group.is_some_and(|group| group.rule == GroupRule::Weak)
    };
    let split_if_weak = |bundle: Vec<usize>| match is_weak(&bundle) && !fit(&bundle) {
        true => bundle.into_iter().map(|event| vec![event]).collect(),
        false => vec![bundle],
    };
    bundles.into_iter().flat_map(split_if_weak).collect()
}

/// Moves each bundle that counts only beside another event into a bundle that has such an event.
fn join_companions(core: &CoreEvents<'_>, bundles: &mut Vec<Vec<usize>>) {
    if core.rules.power().is_none_or(PowerPmu::counts_in_groups) {
        return;
    }
    for lonely in 0..bundles.len() {
        if !matches!(core.power_clash(&bundles[lonely]), Some(Clash::NeedsPmc4 { .. })) {
            continue;
        }
        let joined = |host: usize| [&bundles[host][..], &bundles[lonely]].concat();
        let mut others = (0..bundles.len()).filter(|&host| host != lonely);
        if let Some(host) = others.find(|&host| core.power_clash(&joined(host)).is_none()) {
            let moved = std::mem::take(&mut bundles[lonely]);
            bundles[host].extend(moved);
            bundles[host].sort_unstable();
        }
    }
    bundles.retain(|bundle| !bundle.is_empty());
}

/// All counters share one privilege setting, so each privilege is covered by itself.
fn cover_with_groups(
    core: &CoreEvents<'_>,
    power: &PowerPmu,
    bundles: &[Vec<usize>],
) -> Result<Vec<Split>, Unplaceable> {
    let mut classes: Vec<(Privilege, Vec<usize>, Vec<GroupSet>)> = Vec::new();
    for (position, bundle) in bundles.iter().enumerate() {
        let requests = core.requests(bundle);
        let groups = requests.iter().fold(GroupSet::ALL, |common, request| {
            common
                & power
                    .groups_for(request, core.rules.reserved, &core.rules.table)
                    .unwrap_or_default()
        });
        let privilege = requests.first().map(|request| request.privilege).unwrap_or_default();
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
