//! From requests to a control that the driver will accept.

mod power;
mod x86;

use pmukit_core::table::EventTable;
use pmukit_core::{Cause, Failure, Family, Pmu, Request};

use crate::control::{Control, Slot};
use crate::driver::Description;
use crate::kernel::Errno;

/// A control, and where it puts each request.
#[derive(Clone, Debug, Default)]
pub(crate) struct Layout {
    pub(crate) control: Control,
    /// Each request's slot, in the order of the requests.
    pub(crate) slot_of: Vec<usize>,
}

impl Layout {
    /// Puts the interrupting slots after the others, as the driver demands. `slots` has each
    /// request's slot and then any fillers. Requests with equal slots share one.
    fn new(mut control: Control, slots: &[Slot], requests: usize) -> Self {
        for interrupting in [false, true] {
            for slot in slots.iter().filter(|slot| slot.restart.is_some() == interrupting) {
                if !control.slots.contains(slot) {
                    control.slots.push(*slot);
                }
            }
        }
        let position = |slot: &Slot| control.slots.iter().position(|placed| placed == slot);
        let slot_of = slots.iter().take(requests).filter_map(position).collect();
        Self { control, slot_of }
    }
}

/// What the driver can count on this processor.
#[derive(Clone, Debug)]
pub(crate) struct Planner {
    counters: Result<Counters, Failure>,
    can_interrupt: bool,
    time_stamp: bool,
}

#[derive(Clone, Debug)]
enum Counters {
    X86(x86::Rules),
    Power(power::Rules),
}

impl Planner {
    pub(crate) fn new(pmu: &Pmu, table: &EventTable, driver: &Description) -> Self {
        let counters = match pmukit_power::PowerPmu::new(pmu) {
            Some(power) => power::Rules::new(power, pmu.family, table).map(Counters::Power),
            None => x86::Rules::new(pmu, driver).map(Counters::X86),
        };
        let time_only = || {
            let message =
                format!("perfctr {} knows no counter of this CPU but its clock", driver.version);
            Failure::new(Cause::NoPmu, message).with_remedy("count `tsc`, or use the perf back end")
        };
        // A WinChip's counters need its time-stamp counter off.
        let winchip = matches!(pmu.family, Family::WinChipC6 | Family::WinChip2);
        Self {
            counters: counters.ok_or_else(time_only),
            can_interrupt: driver.can_interrupt(),
            time_stamp: driver.has_time_stamp() && !winchip,
        }
    }

    pub(crate) fn counts_time(&self) -> bool {
        self.time_stamp
    }

    /// The counters that the driver offers, in words.
    pub(crate) fn describe(&self) -> Result<String, Failure> {
        let counters = match self.counters.as_ref().map_err(Failure::clone)? {
            Counters::X86(rules) => rules.counters(),
            Counters::Power(rules) => rules.counters(),
        };
        Ok(format!("counters {counters}"))
    }

    /// The first of `requests` that would count nothing among them, and why.
    pub(crate) fn first_spoilt(&self, requests: &[Request]) -> Option<(usize, Failure)> {
        let Ok(Counters::X86(rules)) = &self.counters else { return None };
        let mut warnings = rules.pmu.warnings(requests).into_iter();
        warnings.find(|it| it.kind.spoils_counting()).map(|it| (it.request, unsupported(it)))
    }

    /// The failure's cause is [`Cause::Conflict`] only if each request is fine alone.
    pub(crate) fn plan(&self, requests: &[Request]) -> Result<Layout, Failure> {
        if !self.can_interrupt && requests.iter().any(|request| request.period.is_some()) {
            return Err(refusal(Errno::EPERM, "has no overflow interrupt on this machine"));
        }
        let mut layout = match &self.counters {
            _ if requests.is_empty() => Layout::default(),
            Ok(Counters::X86(rules)) => rules.plan(requests)?,
            Ok(Counters::Power(rules)) => rules.plan(requests)?,
            Err(failure) => return Err(failure.clone()),
        };
        layout.control.time_stamp = self.time_stamp;
        Ok(layout)
    }
}

/// What the driver would refuse, with the error that it would give.
fn refusal(errno: Errno, reason: &str) -> Failure {
    unsupported(format_args!("the perfctr driver {reason}")).with_errno(errno.0)
}

fn unsupported(reason: impl std::fmt::Display) -> Failure {
    Failure::new(Cause::Unsupported, reason.to_string())
}

fn conflict(reason: impl std::fmt::Display) -> Failure {
    Failure::new(Cause::Conflict, reason.to_string())
        .with_remedy("perfctr does not multiplex; `pmukit plan` shows how to split them")
}
