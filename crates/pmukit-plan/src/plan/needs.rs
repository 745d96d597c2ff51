//! What each event needs of one type of core, worked out once for the many sets that are tried.

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use pmukit_core::{Request, ResolvedEvent};
use pmukit_power::{Clash, PlaceError};
use pmukit_solver::{Demand, GroupSet};

use super::rules::Rules;
use super::{PlanError, PlanOptions, together};
use crate::Core;

struct Need {
    request: Request,
    demand: Demand,
    /// The groups that hold it, or all of them on a CPU that has none.
    groups: GroupSet,
}

/// What the events ask of one type of core. Events are named throughout by their position.
pub(super) struct CoreEvents<'a> {
    pub(super) position: usize,
    pub(super) rules: Rules,
    pub(super) events: &'a [ResolvedEvent],
    needs: Vec<Option<Need>>,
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
            let source = together::source_on(event, position);
            let need = source.and_then(|source| source.request).map(|mut request| {
                request.period = request.period.or(event.period);
                let demand = this.rules.demand(&request)?;
                Ok(Need { request, demand, groups: this.rules.groups(&request) })
            });
            this.needs.push(need.transpose().map_err(|reason| this.invalid(index, reason))?);
        }
        Ok(this)
    }

    pub(super) fn invalid(&self, event: usize, reason: String) -> PlanError {
        let (name, cpu) = (self.events[event].name.clone(), self.rules.name.to_string());
        PlanError::Invalid { event, name, cpu, reason }
    }

    pub(super) fn counts(&self, event: usize) -> bool {
        self.needs[event].is_some()
    }

    /// Those of `events` that need a counter of this core.
    pub(super) fn counted(&self, events: &[usize]) -> Vec<usize> {
        events.iter().copied().filter(|&event| self.counts(event)).collect()
    }

    fn needs_of(&self, events: &[usize]) -> impl Iterator<Item = &Need> {
        events.iter().filter_map(|&event| self.needs[event].as_ref())
    }

    pub(super) fn requests(&self, events: &[usize]) -> Vec<Request> {
        self.needs_of(events).map(|need| need.request).collect()
    }

    pub(super) fn demands(&self, events: &[usize]) -> Vec<&Demand> {
        self.needs_of(events).map(|need| &need.demand).collect()
    }

    pub(super) fn common_groups(&self, events: &[usize]) -> GroupSet {
        self.needs_of(events).fold(GroupSet::ALL, |common, need| common & need.groups)
    }

    pub(super) fn power_clash(&self, events: &[usize]) -> Option<Clash> {
        let Rules { reserved, table, .. } = &self.rules;
        match self.rules.power()?.place(&self.requests(events), *reserved, table).err()? {
            PlaceError::Clash(clash) => Some(clash),
            // `new` lets through no invalid event but one that is in no group.
            _ => Some(Clash::NoCommonGroup),
        }
    }

    /// Whether `events` leave room for each other. One that lacks a companion still does, so that
    /// any part of what fits also fits.
    pub(super) fn fit(&self, events: &[usize]) -> bool {
        if self.rules.counts_in_groups() {
            let mut privileges = self.needs_of(events).map(|need| need.request.privilege);
            let first = privileges.next();
            return !self.common_groups(events).is_empty()
                && privileges.all(|other| Some(other) == first);
        }
        pmukit_solver::place(&self.demands(events), self.rules.busy()).is_some()
            && matches!(self.power_clash(events), None | Some(Clash::NeedsPmc4 { .. }))
    }

    /// Whether `events` would fit but for a companion that one of them needs.
    pub(super) fn lack_a_companion(&self, events: &[usize]) -> bool {
        !self.rules.counts_in_groups()
            && matches!(self.power_clash(events), Some(Clash::NeedsPmc4 { .. }))
    }

    pub(super) fn relies_on(&self, follower: usize, leader: usize) -> bool {
        match (self.rules.power(), &self.needs[follower], &self.needs[leader]) {
            (Some(power), Some(follower), Some(leader)) => {
                power.relies_on(&follower.request, &leader.request)
            }
            _ => false,
        }
    }
}
