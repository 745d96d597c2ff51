//! One type of core under the plan's options: the one place that tells the CPU families apart.

use alloc::borrow::{Cow, ToOwned};
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use pmukit_core::table::EventTable;
use pmukit_core::{
    Counter, CounterSet, Family, Placement, Program, RegisterAddress, Request, Slot,
};
use pmukit_power::{EncodeError, PowerPmu};
use pmukit_solver::{Busy, Demand, GroupSet, Route};

use super::PlanOptions;
use crate::{Core, Encoder};

/// Errors are text here, since each family has its own and a plan only passes them on.
#[derive(Clone, Debug)]
pub(super) struct Rules {
    pub(super) name: Cow<'static, str>,
    pub(super) family: Family,
    pub(super) encoder: Encoder,
    pub(super) table: EventTable,
    pub(super) counters: CounterSet,
    pub(super) reserved: CounterSet,
    smt_off: bool,
}

impl Rules {
    pub(super) fn new(core: &Core, options: &PlanOptions) -> Self {
        let smt_off = options.smt == Some(false);
        let (encoder, counters) = match core.encoder.clone() {
            Encoder::X86(mut x86) => {
                if let Some(on) = options.smt {
                    x86 = x86.with_smt(on);
                }
                if let Some(thread) = options.hyper_thread {
                    x86 = x86.with_hyper_thread(thread);
                }
                let counters = x86.counters();
                (Encoder::X86(x86), counters)
            }
            Encoder::Power(power) => (
                Encoder::Power(power.with_per_task(options.per_task).with_group(options.group)),
                power.counters(),
            ),
            listed => {
                let without_smt = core.pmu.counters_without_smt.filter(|_| smt_off);
                (listed, without_smt.unwrap_or(core.pmu.counters))
            }
        };
        Self {
            name: core.pmu.name.clone(),
            family: core.pmu.family,
            encoder,
            table: core.table.clone(),
            counters,
            reserved: options.reserved & counters,
            smt_off,
        }
    }

    pub(super) fn busy(&self) -> Busy<'static> {
        Busy::counters(self.reserved.bits())
    }

    pub(super) fn power(&self) -> Option<&PowerPmu> {
        match &self.encoder {
            Encoder::Power(power) => Some(power),
            _ => None,
        }
    }

    pub(super) fn counts_in_groups(&self) -> bool {
        self.power().is_some_and(PowerPmu::counts_in_groups)
    }

    /// The groups that hold an event. Where there are no groups, nothing is ruled out.
    pub(super) fn groups(&self, request: &Request) -> GroupSet {
        match self.power().filter(|power| power.counts_in_groups()) {
            Some(power) => {
                power.groups_for(request, self.reserved, &self.table).unwrap_or_default()
            }
            None => GroupSet::ALL,
        }
    }

    /// What an event needs. On POWER that is only its counters, and [`Rules::place`] knows the rest.
    pub(super) fn demand(&self, request: &Request) -> Result<Demand, String> {
        match &self.encoder {
            Encoder::X86(x86) => x86.demand(request).map_err(|error| error.to_string()),
            Encoder::Power(power) => match power.counters_for(request, &self.table) {
                Ok(counters) => Ok(Demand::on(counters.bits())),
                // A real event that fits nowhere is a conflict of one, and no mistake of the user's.
                Err(EncodeError::InNoGroup) if request.event.is_some() => Ok(Demand::on(0)),
                Err(error) => Err(error.to_string()),
            },
            Encoder::Arm(_) | Encoder::Plain => self.listed_demand(request),
        }
    }

    fn listed_demand(&self, request: &Request) -> Result<Demand, String> {
        let selection = &request.selection;
        let routes = selection.routes.iter().map(|route| {
            let listed =
                selection.counters_without_smt.filter(|_| self.smt_off).unwrap_or(route.counters);
            let fixed = match self.encoder {
                Encoder::Arm(arm) => arm.fixed_counters(route.code),
                _ => CounterSet::EMPTY,
            };
            Route::direct(((listed | fixed) & self.counters).bits())
        });
        let demand = Demand::via(routes).map_err(|error| error.to_string())?;
        if demand.counters() == 0 {
            return Err(format!("it can use none of this CPU's counters ({})", self.counters));
        }
        Ok(demand)
    }

    pub(super) fn place(&self, requests: &[Request]) -> Option<Placement> {
        match &self.encoder {
            Encoder::X86(x86) => x86.place(requests, self.reserved).ok(),
            Encoder::Power(power) => power.place(requests, self.reserved, &self.table).ok(),
            Encoder::Arm(_) | Encoder::Plain => {
                let demands = requests.iter().map(|request| self.demand(request).ok());
                let seats =
                    pmukit_solver::place(&demands.collect::<Option<Vec<_>>>()?, self.busy())?;
                let slots = seats.iter().map(|seat| {
                    Some(Slot { counter: Counter::from_bit(seat.counter)?, route: seat.route })
                });
                slots.collect::<Option<Vec<_>>>().map(Placement::from)
            }
        }
    }

    pub(super) fn program(
        &self,
        requests: &[Request],
        placement: &Placement,
    ) -> Result<Program, String> {
        match &self.encoder {
            Encoder::X86(x86) => {
                x86.program(requests, placement).map_err(|error| error.to_string())
            }
            Encoder::Power(power) => {
                power.program(requests, placement, &self.table).map_err(|error| error.to_string())
            }
            Encoder::Arm(arm) => arm.program(requests, placement).map_err(String::from),
            Encoder::Plain => Ok(Program::default()),
        }
    }

    /// The name of a register that events compete for, without the `MSR_` that some have before it.
    pub(super) fn resource_name(&self, resource: u32) -> String {
        let address = RegisterAddress(resource);
        let register = match &self.encoder {
            Encoder::X86(x86) => x86.register_at(address),
            _ => None,
        };
        let name = register.map_or_else(|| address.to_string(), |register| register.to_string());
        name.strip_prefix("MSR_").unwrap_or(&name).to_owned()
    }

    /// `counter 0`, `fixed counter 1`, or on POWER `PMC1`.
    pub(super) fn counter_name(&self, counter: Counter) -> String {
        self.power().map_or_else(
            || counter.to_string(),
            |power| power.counter_register(counter).to_string(),
        )
    }
}
