//! Events that are counted at the same time on one type of core.

use alloc::borrow::ToOwned;
use alloc::boxed::Box;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};

use pmukit_core::{
    Counter, CounterSet, EventFlags, Family, GroupNumber, Order, Placement, Program, Request, Slot,
};

use super::needs::CoreEvents;
use super::rules::Rules;
use super::{Conflict, PlanError};
use crate::Encoder;

/// An event on its counter.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlacedEvent {
    /// Its position among the events that were planned.
    pub index: usize,
    /// Its name.
    pub name: String,
    /// Its counter.
    pub counter: Counter,
    /// The next counter, if it fills that too.
    pub partner: Option<Counter>,
    /// On the Pentium 4, the name of its ESCR.
    pub escr: Option<String>,
}

/// Events that are counted at the same time on one type of core.
#[derive(Clone, Debug)]
pub struct Pass {
    core: usize,
    round: usize,
    events: Vec<PlacedEvent>,
    pub(super) rules: Rules,
    pub(super) requests: Vec<Request>,
    placement: Placement,
}

impl Pass {
    /// Places those of `members` that need this core, if any do.
    pub(super) fn new(
        core: &CoreEvents<'_>,
        round: usize,
        members: &[usize],
    ) -> Result<Option<Self>, PlanError> {
        let mut order = core.counted(members);
        if order.is_empty() {
            return Ok(None);
        }
        order.order_by_cached_key(|&event| {
            !members.iter().any(|&other| core.relies_on(other, event))
        });
        let (rules, requests) = (core.rules.clone(), core.requests(&order));
        let Some(placement) = rules.place(&requests) else {
            return Err(PlanError::Clash(Box::new(Conflict::within(core, &order))));
        };
        let seated = order.iter().zip(core.demands(&order)).zip(&placement.slots);
        let events = seated.map(|((&index, demand), slot)| {
            let claim = demand.routes().get(usize::from(slot.route)).and_then(|route| route.claim);
            let escr = claim.filter(|_| rules.family == Family::NetBurst);
            PlacedEvent {
                index,
                name: core.events[index].name.clone(),
                counter: slot.counter,
                partner: Counter::from_bit(slot.counter.bit() + 1).filter(|_| demand.is_paired()),
                escr: escr.map(|claim| rules.resource_name(claim.resource)),
            }
        });
        Ok(Some(Self {
            core: core.position,
            round,
            events: events.collect(),
            rules,
            requests,
            placement,
        }))
    }

    /// Its type of core, by position in [`Target::cores`](crate::Target::cores).
    pub fn core(&self) -> usize {
        self.core
    }

    /// Its number from 0 on that type of core. Other types can run their passes at the same time.
    pub fn round(&self) -> usize {
        self.round
    }

    /// Its events, in an order in which the kernel accepts them as a group.
    pub fn events(&self) -> &[PlacedEvent] {
        &self.events
    }

    /// The group that holds them, on CPUs that count in groups.
    pub fn group(&self) -> Option<GroupNumber> {
        self.placement.group
    }

    /// The counters that it could choose from, with the reserved ones.
    pub fn counters(&self) -> CounterSet {
        self.rules.counters
    }

    /// What this CPU's manual calls a counter: `counter 0`, `fixed counter 1`, or on POWER `PMC1`.
    pub fn counter_name(&self, counter: Counter) -> String {
        self.rules.counter_name(counter)
    }

    /// The accesses that run it, with reads in the order of [`Pass::events`]. It is empty where only
    /// the counters of a CPU are known, and not its registers.
    pub fn program(&self) -> Result<Program, PlanError> {
        self.rules.program(&self.requests, &self.placement).map_err(|reason| {
            let fails_alone = |&position: &usize| {
                let mut placement = self.placement.clone();
                placement.slots = vec![self.placement.slots[position]];
                self.rules.program(&self.requests[position..=position], &placement).is_err()
            };
            self.invalid((0..self.events.len()).find(fails_alone).unwrap_or(0), reason)
        })
    }

    /// The error for the event at `position` in this pass.
    pub(super) fn invalid(&self, position: usize, reason: String) -> PlanError {
        let PlacedEvent { index, name, .. } = self.events[position].clone();
        PlanError::Invalid { event: index, name, cpu: self.rules.name.to_string(), reason }
    }

    /// What to know before trusting its counts, such as that an event's tagger is not in it.
    pub fn warnings(&self) -> Vec<String> {
        if self.rules.family == Family::Pa6t {
            return vec![
                "the PA6T's MMCR0 is its mapping's, unchanged: a driver must still add the bits for \
                 the privilege levels (0x80 user, 0x40 kernel, 0x100 hypervisor)"
                    .to_owned(),
            ];
        }
        let Encoder::X86(x86) = &self.rules.encoder else { return Vec::new() };
        let describe = |warning: pmukit_x86::Warning| {
            format!("`{}`: {warning}", self.events[warning.request].name)
        };
        x86.warnings(&self.requests).into_iter().map(describe).collect()
    }

    /// The names in the core's table of which any one could join this pass, at the privilege of its
    /// first event. The events already in it may have to change counters.
    pub fn still_fitting(&self) -> Vec<&str> {
        let mut requests = self.requests.clone();
        let rows = self.rules.table.iter().filter(|(id, event)| {
            let present = self.requests.iter().any(|request| request.event == Some(*id));
            if present || event.flags.intersects(EventFlags::ALIAS | EventFlags::NEEDS_MASK) {
                return false;
            }
            let mut request = Request::from(event.selection);
            (request.event, request.privilege) = (Some(*id), self.requests[0].privilege);
            requests.truncate(self.requests.len());
            requests.push(request);
            self.rules.place(&requests).is_some()
        });
        rows.map(|(_, event)| event.name).collect()
    }

    /// The program of each event alone, for every route and unreserved counter that it can take.
    pub(super) fn every_seating(&self) -> impl Iterator<Item = Program> + '_ {
        let free = self.rules.counters - self.rules.reserved;
        self.requests.chunks(1).flat_map(move |alone| {
            let routes = 0..alone[0].selection.routes.len() as u8;
            let slots = routes
                .flat_map(move |route| free.iter().map(move |counter| Slot { counter, route }));
            slots.filter_map(|slot| self.rules.program(alone, &vec![slot].into()).ok())
        })
    }
}
