//! The crate's one entry point, which hands each call to the CPU's scheme.

use alloc::vec::Vec;

use pmukit_core::table::EventTable;
use pmukit_core::{
    Counter, CounterSet, Decoded, EventId, Family, Filter, GenericEvent, GroupNumber,
    NetBurstOptions, PerfEncoding, PerfType, Placement, Pmu, Privilege, Program, Register,
    RegisterAddress, RegisterValue, Request, Route, Selection, Slot, Width,
};
use pmukit_solver::GroupSet;

use crate::computed::{self, Code, Generation, code};
use crate::grouped::Groups;
use crate::program::{self, Mmcrs};
use crate::registers::{self, MMCR0, MMCR1, MMCR2, MMCR3, MMCRA};
use crate::{EncodeError, PlaceError, decode, generic};

/// The performance monitor of one POWER or PowerPC CPU.
///
/// Where a method takes an [`EventTable`], it is the one that the requests came from. POWER8 and
/// later do not read it, except to name what they decode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PowerPmu {
    pub(crate) family: Family,
    pub(crate) counters: CounterSet,
    pub(crate) group: Option<GroupNumber>,
    per_task: bool,
    kernel_is_hypervisor: bool,
}

impl PowerPmu {
    /// The monitor that `pmu` describes, or `None` if it is of another family.
    pub fn new(pmu: &Pmu) -> Option<Self> {
        let most = match pmu.family {
            Family::Ppc970 | Family::Power4 => 8,
            Family::Power5 | Family::Power5Plus | Family::Power6 | Family::Power7 => 6,
            Family::Power8 | Family::Power9 | Family::Power10 | Family::Pa6t => 6,
            _ => return None,
        };
        let counters = pmu.counters & CounterSet::first(most, 0);
        Some(Self {
            family: pmu.family,
            counters,
            group: None,
            per_task: false,
            kernel_is_hypervisor: false,
        })
    }

    /// Says that the counters run only while a task does. Cycles and instructions can then move to
    /// PMC5 and PMC6 on POWER8 and POWER9, which pause in idle.
    #[must_use]
    pub const fn with_per_task(mut self, per_task: bool) -> Self {
        self.per_task = per_task;
        self
    }

    /// Says that the kernel runs in hypervisor state, as it does on bare metal and on Apple's G5.
    /// The hypervisor's freeze bit is then the one that excludes the kernel.
    #[must_use]
    pub const fn with_kernel_as_hypervisor(mut self, kernel_is_hypervisor: bool) -> Self {
        self.kernel_is_hypervisor = kernel_is_hypervisor;
        self
    }

    /// Keeps to one of the table's groups, on a CPU that counts in groups.
    #[must_use]
    pub const fn with_group(mut self, group: Option<GroupNumber>) -> Self {
        self.group = group;
        self
    }

    /// The table's groups by number, each with the event that it has on each counter.
    pub fn groups(&self, table: &EventTable) -> Vec<(GroupNumber, Vec<(Counter, EventId)>)> {
        Groups { pmu: self, table }.list()
    }

    /// Where its counters wrap.
    pub(crate) fn width(&self) -> Width {
        if self.family == Family::Pa6t { Width::BITS_40 } else { Width::BITS_32 }
    }

    /// Its counters.
    pub const fn counters(&self) -> CounterSet {
        self.counters
    }

    /// Whether events are counted in a table's ready-made groups.
    pub const fn counts_in_groups(&self) -> bool {
        self.generation().is_none()
    }

    /// The event that Linux counts for a generic name.
    pub fn generic(&self, event: GenericEvent) -> Option<Selection> {
        let &(_, code, _) = generic::events(self.family).iter().find(|row| row.0 == event)?;
        Some(Route::new(code, 0).into())
    }

    /// The request for a raw perf_event code. Up to POWER7 the code is not checked, and can be
    /// placed only if it is that of a generic event.
    pub fn request_from_perf(&self, config: u64, config1: u64) -> Result<Request, EncodeError> {
        let mut request = Request::from(Selection::from(Route::new(config, 0)));
        request.selection.extra = (config1 != 0).then_some(config1);
        self.validate(&request).map(|_| request)
    }

    /// What perf_event is told. Up to POWER7 a table's events have no such form.
    pub fn perf_encoding(&self, request: &Request) -> Result<PerfEncoding, EncodeError> {
        let is_perf_code = self.validate(request)?.is_some() || request.event.is_none();
        let route = request.selection.routes.first().filter(|_| is_perf_code);
        let config = route.ok_or(EncodeError::NoPerfEncoding)?.code;
        let mut encoding = PerfEncoding::new(PerfType::RAW, config);
        encoding.config1 = request.selection.extra.unwrap_or(0);
        Ok(encoding)
    }

    /// The event's code as `evtsel`, then the control registers that count it alone, if any are
    /// known to.
    pub fn registers(
        &self,
        request: &Request,
        table: &EventTable,
    ) -> Result<Vec<RegisterValue>, EncodeError> {
        self.validate(request)?;
        let codes = request.selection.routes.iter().take(1);
        let mut values: Vec<_> =
            codes.map(|r| RegisterValue::new("evtsel", None, r.code)).collect();
        let alone = core::slice::from_ref(request);
        if let Ok(placement) = self.place(alone, CounterSet::EMPTY, table) {
            let Mmcrs { mmcr0, mmcr1, mmcr2, mmcr3, mmcra } =
                self.mmcrs(alone, &placement, table)?;
            let all = [
                ("mmcr0", MMCR0, Some(mmcr0)),
                ("mmcr1", MMCR1, Some(mmcr1)),
                ("mmcr2", MMCR2, mmcr2),
                ("mmcr3", MMCR3, mmcr3),
                ("mmcra", MMCRA, Some(mmcra).filter(|_| self.family != Family::Pa6t)),
            ];
            values.extend(all.into_iter().filter_map(|(key, register, value)| {
                Some(RegisterValue::new(key, Some(register), value?))
            }));
        }
        Ok(values)
    }

    /// The counters that can take an event, under any of its equivalent codes or in any group.
    pub fn counters_for(
        &self,
        request: &Request,
        table: &EventTable,
    ) -> Result<CounterSet, EncodeError> {
        let Some(code) = self.validate(request)? else {
            return Ok(Groups { pmu: self, table }.holding(request, CounterSet::EMPTY)?.1);
        };
        let reached = code.stand_ins(self.per_task).flat_map(|code| code.counters().iter());
        Ok(reached.collect::<CounterSet>() & self.counters)
    }

    /// The groups that hold an event on a counter that is not `busy`, by position in the table.
    pub fn groups_for(
        &self,
        request: &Request,
        busy: CounterSet,
        table: &EventTable,
    ) -> Result<GroupSet, EncodeError> {
        self.validate(request)?;
        Ok(Groups { pmu: self, table }.holding(request, busy)?.0)
    }

    /// Whether `follower` counts only beside an event like `leader`, which Linux must be given
    /// first. POWER9's L2 and L3 events need one with the same select on PMC4.
    pub fn relies_on(&self, follower: &Request, leader: &Request) -> bool {
        let code = |request| Code::of(self.generation()?, request).ok();
        code(follower).zip(code(leader)).is_some_and(|(follower, leader)| {
            follower.is_banked()
                && !follower.leads_bank()
                && leader.leads_bank()
                && follower.get(code::SELECT) == leader.get(code::SELECT)
        })
    }

    /// Gives each request a counter that is not `busy`. From POWER8 on, a slot's `route` is 0 for
    /// the code as given, and otherwise names an equivalent code that took its place.
    pub fn place(
        &self,
        requests: &[Request],
        busy: CounterSet,
        table: &EventTable,
    ) -> Result<Placement, PlaceError> {
        let mut codes = Vec::new();
        for (index, request) in requests.iter().enumerate() {
            let invalid = |error| PlaceError::Invalid { request: index, error };
            codes.extend(self.validate(request).map_err(invalid)?);
        }
        if self.counts_in_groups() && !requests.is_empty() {
            Groups { pmu: self, table }.place(requests, busy)
        } else {
            Ok(computed::place(&codes, self.counters - busy, self.per_task)?.into())
        }
    }

    /// The writes that start and stop a placement of these requests.
    pub fn program(
        &self,
        requests: &[Request],
        placement: &Placement,
        table: &EventTable,
    ) -> Result<Program, EncodeError> {
        if requests.is_empty() {
            return Ok(Program::default());
        }
        program::assemble(self, self.mmcrs(requests, placement, table)?, requests, &placement.slots)
    }

    /// The register of one of its counters, such as `PMC1` for counter 0.
    pub fn counter_register(&self, counter: Counter) -> Register {
        registers::pmc(counter, u8::from(self.family != Family::Pa6t))
    }

    /// Every register that this CPU has.
    pub fn all_registers(&self) -> impl Iterator<Item = Register> + '_ {
        let controls = [
            Some(MMCR0),
            Some(MMCR1),
            self.generation().map(|_| MMCR2),
            (self.family == Family::Power10).then_some(MMCR3),
            (self.family != Family::Pa6t).then_some(MMCRA),
        ];
        controls.into_iter().flatten().chain(self.counters.iter().map(|c| self.counter_register(c)))
    }

    /// The register with this name, in any letter case.
    pub fn register_named(&self, name: &str) -> Option<Register> {
        self.all_registers()
            .find(|register| alloc::format!("{register}").eq_ignore_ascii_case(name))
    }

    /// The register with this special-purpose register number.
    pub fn register_at(&self, address: RegisterAddress) -> Option<Register> {
        self.all_registers().find(|register| register.address() == address)
    }

    /// Takes a register's value apart. For MMCR1 it also finds the events selected.
    pub fn decode(&self, register: Register, value: u64, table: &EventTable) -> Decoded {
        decode::decode(self, register, value, table)
    }

    pub(crate) const fn generation(&self) -> Option<Generation> {
        Generation::of(self.family)
    }

    /// The counters that ignore the freeze bits and cannot be written.
    pub(crate) const fn unstoppable(&self) -> CounterSet {
        match self.family {
            Family::Power5Plus | Family::Power6 => CounterSet::new(0b11_0000, 0),
            _ => CounterSet::EMPTY,
        }
    }

    /// The states in which the processor runs the code that `privilege` names.
    pub(crate) fn processor_states(&self, mut privilege: Privilege) -> Privilege {
        if self.kernel_is_hypervisor {
            privilege.set(Privilege::HYPERVISOR, privilege.contains(Privilege::KERNEL));
        }
        privilege
    }

    /// Refuses what this CPU cannot do. From POWER8 on, it returns the checked code.
    fn validate(&self, request: &Request) -> Result<Option<Code>, EncodeError> {
        let selection = &request.selection;
        let lacking = [
            (selection.filter != Filter::default(), "counter mask, edge or invert modifier"),
            (selection.routes.iter().any(|route| route.unit_mask != 0), "unit mask"),
            (request.netburst != NetBurstOptions::default(), "Pentium 4 fields"),
            (self.counts_in_groups() && selection.extra.is_some(), "use for config1"),
        ];
        if let Some((_, what)) = lacking.into_iter().find(|&(asked_for, _)| asked_for) {
            return Err(EncodeError::Unsupported(what));
        }
        program::preload(self, request.period)?;
        self.generation().map(|generation| Code::of(generation, request)).transpose()
    }

    fn mmcrs(
        &self,
        requests: &[Request],
        placement: &Placement,
        table: &EventTable,
    ) -> Result<Mmcrs, EncodeError> {
        if requests.len() != placement.slots.len() {
            return Err(EncodeError::WrongPlacement);
        }
        let Some(generation) = self.generation() else {
            let mmcrs = Groups { pmu: self, table }.mmcrs(requests, placement);
            return mmcrs.ok_or(EncodeError::WrongPlacement);
        };
        let event = |(request, slot): (&Request, &Slot)| {
            let code =
                Code::of(generation, request)?.stand_ins(self.per_task).nth(slot.route.into());
            let code = code.filter(|code| code.counters().contains(slot.counter));
            let counted = self.processor_states(request.privilege);
            Ok((code.ok_or(EncodeError::WrongPlacement)?, slot.counter.number(), counted))
        };
        let events = requests.iter().zip(&placement.slots).map(event);
        Ok(computed::mmcrs(generation, &events.collect::<Result<Vec<_>, EncodeError>>()?)?)
    }
}
