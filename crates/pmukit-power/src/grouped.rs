//! The CPUs whose events reach the counters through shared multiplexers, and so are counted in
//! ready-made groups: the 970, POWER4 to POWER7, and the PA6T.

use alloc::vec::Vec;

use pmukit_core::table::{EventTable, Group};
use pmukit_core::{
    Counter, CounterSet, EventFlags, EventId, Family, GroupNumber, Order, Placement, Privilege,
    Request, Slot, SortedMap,
};
use pmukit_solver::GroupSet;

use crate::program::Mmcrs;
use crate::registers::mmcr0;
use crate::{Clash, EncodeError, PlaceError, PowerPmu, generic};

/// A table's groups, as one PMU sees them.
#[derive(Clone, Copy)]
pub(crate) struct Groups<'a> {
    pub(crate) pmu: &'a PowerPmu,
    pub(crate) table: &'a EventTable,
}

impl<'a> Groups<'a> {
    /// A request's row. A bare code has one only if it is that of a generic event.
    fn row(self, request: &Request) -> Option<EventId> {
        request.event.or_else(|| {
            let code = request.selection.routes.first()?.code;
            let (.., name) = generic::events(self.pmu.family).iter().find(|row| row.1 == code)?;
            self.table.find(name)
        })
    }

    /// The PA6T's table has a record for each event, and equal records are one group: the first.
    fn position_of(self, position: usize, group: &Group<'_>) -> usize {
        if self.pmu.family != Family::Pa6t {
            return position;
        }
        self.table.groups().position(|first| first.registers == group.registers).unwrap_or(position)
    }

    fn number(self, group: &Group<'_>) -> Option<GroupNumber> {
        // A PA6T record is numbered by its event's code, whose last digit is the counter.
        let shift = if self.pmu.family == Family::Pa6t { 4 } else { 0 };
        u16::try_from(group.number >> shift).ok().map(GroupNumber)
    }

    /// Where several rows name one counter's event, the table's own is given before another tool's.
    pub(crate) fn list(self) -> Vec<(GroupNumber, Vec<(Counter, EventId)>)> {
        let mut groups = SortedMap::<_, SortedMap<_, _>>::default();
        for group in self.table.groups() {
            let Some(number) = self.number(&group) else { continue };
            let is_alias =
                |id| self.table.get(id).is_some_and(|it| it.flags.contains(EventFlags::ALIAS));
            let mut members: Vec<_> = group.members().collect();
            members.order_by_key(|&(_, event)| is_alias(event));
            for (counter, event) in members {
                groups.or_default(number).or_insert_with(counter, || event);
            }
        }
        groups
            .into_iter()
            .map(|(number, members)| (number, members.into_iter().collect()))
            .collect()
    }

    /// Every group position and counter where the table has this event.
    fn seats(self, request: &Request) -> impl Iterator<Item = (usize, Counter)> + use<'a> {
        self.seats_from(0, usize::MAX, request)
    }

    /// The counters on which the group at `position` has this event.
    fn counters_in(self, position: usize, request: &Request) -> CounterSet {
        let records = if self.pmu.family == Family::Pa6t { usize::MAX } else { 1 };
        let seats = self.seats_from(position, records, request);
        seats.filter(|&(group, _)| group == position).map(|(_, counter)| counter).collect()
    }

    fn seats_from(
        self,
        first: usize,
        records: usize,
        request: &Request,
    ) -> impl Iterator<Item = (usize, Counter)> + use<'a> {
        let row = self.row(request);
        self.table.groups().enumerate().skip(first).take(records).flat_map(
            move |(position, group)| {
                let is_allowed = self.pmu.group.is_none() || self.pmu.group == self.number(&group);
                let own = group.members().filter(move |&(_, it)| is_allowed && Some(it) == row);
                own.map(move |(counter, _)| (self.position_of(position, &group), counter))
            },
        )
    }

    /// The counters that would count exactly what `request` asks for.
    fn faithful_counters(self, request: &Request) -> CounterSet {
        let counts_all = request.privilege.contains(Privilege::USER | Privilege::KERNEL);
        if counts_all && request.period.is_none() {
            self.pmu.counters
        } else {
            self.pmu.counters - self.pmu.unstoppable()
        }
    }

    /// The groups that hold an event on a counter that is not `busy`, and those counters.
    pub(crate) fn holding(
        self,
        request: &Request,
        busy: CounterSet,
    ) -> Result<(GroupSet, CounterSet), EncodeError> {
        let faithful = self.faithful_counters(request);
        let (mut groups, mut listed) = (GroupSet::EMPTY, CounterSet::EMPTY);
        for (position, counter) in self.seats(request) {
            listed = listed.with(counter);
            if (faithful - busy).contains(counter) {
                groups = groups.with(position).ok_or(EncodeError::TooManyGroups)?;
            }
        }
        if (listed & self.pmu.counters).is_empty() {
            Err(EncodeError::InNoGroup)
        } else if (listed & faithful).is_empty() {
            Err(EncodeError::OnlyOnUnstoppable)
        } else {
            Ok((groups, (listed & faithful) - busy))
        }
    }

    /// Takes the first group that holds every event.
    pub(crate) fn place(
        self,
        requests: &[Request],
        busy: CounterSet,
    ) -> Result<Placement, PlaceError> {
        let mut common = GroupSet::ALL;
        for (index, request) in requests.iter().enumerate() {
            let invalid = |error| PlaceError::Invalid { request: index, error };
            common = common & self.holding(request, busy).map_err(invalid)?.0;
        }
        if common.is_empty() {
            return Err(Clash::NoCommonGroup.into());
        }
        if requests.windows(2).any(|pair| pair[0].privilege != pair[1].privilege) {
            return Err(Clash::Privilege.into());
        }
        let seated = common.iter().find_map(|position| {
            let mut placement = Placement::from(self.slots(position, requests, busy)?);
            placement.group = self.number(&self.table.groups().nth(position)?);
            Some(placement)
        });
        seated.ok_or(Clash::Counters.into())
    }

    /// An event that is asked for twice is read twice from one counter, if the periods agree.
    fn slots(self, position: usize, requests: &[Request], busy: CounterSet) -> Option<Vec<Slot>> {
        let mut slots: Vec<Slot> = Vec::with_capacity(requests.len());
        for request in requests {
            let counters = self.counters_in(position, request);
            let counter =
                ((counters & self.faithful_counters(request)) - busy).iter().find(|&c| {
                    let mut earlier = slots.iter().zip(requests);
                    earlier.all(|(slot, other)| slot.counter != c || other.period == request.period)
                })?;
            slots.push(Slot { counter, route: 0 });
        }
        Some(slots)
    }

    pub(crate) fn mmcrs(self, requests: &[Request], placement: &Placement) -> Option<Mmcrs> {
        let (_, group) = self.table.groups().enumerate().find(|(position, group)| {
            self.number(group) == placement.group
                && requests.iter().zip(&placement.slots).all(|(request, slot)| {
                    self.counters_in(*position, request).contains(slot.counter)
                })
        })?;
        let registers = group.registers;
        let mmcr0 = if self.pmu.family == Family::Pa6t {
            registers.mmcr0
        } else {
            // Some sources leave freeze and interrupt bits of their own in MMCR0.
            let selects = mmcr0::SELECTS[0].mask() | mmcr0::SELECTS[1].mask();
            let privilege = requests.first().map(|request| request.privilege).unwrap_or_default();
            let counted = self.pmu.processor_states(privilege);
            registers.mmcr0 & selects
                | mmcr0::FCP.flag(!counted.contains(Privilege::USER))
                | mmcr0::FCS.flag(!counted.contains(Privilege::KERNEL))
                | mmcr0::FCHV.flag(!counted.contains(Privilege::HYPERVISOR))
        };
        Some(Mmcrs { mmcr0, mmcr1: registers.mmcr1, mmcra: registers.mmcra, ..Mmcrs::default() })
    }
}
