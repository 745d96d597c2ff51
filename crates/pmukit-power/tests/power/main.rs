//! POWER's registers and verdicts, against values from Linux's code and small tables of our own.

mod computed;
mod grouped;

use pmukit_core::{CounterSet, Family, Pmu, Program, Register};
use pmukit_power::PowerPmu;

fn pmu(family: Family) -> PowerPmu {
    PowerPmu::new(&Pmu::new("test".into(), family, CounterSet::first(8, 0))).unwrap()
}

/// What a register holds once counting has started.
fn final_value(program: &Program, register: Register) -> u64 {
    program.start.iter().rfind(|write| write.register == register).map_or(0, |write| write.value)
}
