//! A plan as an allowlist for msr-safe. Making it touches no register.

use alloc::collections::BTreeMap;
use alloc::string::ToString;
use alloc::vec::Vec;
use core::fmt;

use pmukit_core::{
    EnergyDomain, FreeRunning, Program, Register, RegisterAddress, RegisterRole, ResolvedEvent,
};
use pmukit_x86::X86Pmu;

use super::{Pass, Plan, PlanError};
use crate::{Core, Encoder};

/// One line of an [`Allowlist`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AllowedRegister {
    /// The register, which may be read.
    pub register: Register,
    /// The bits that may be written.
    pub write_mask: u64,
}

/// The registers that msr-safe must allow. It prints as the text for `/dev/cpu/msr_allowlist`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Allowlist {
    by_address: BTreeMap<RegisterAddress, AllowedRegister>,
}

impl Pass {
    pub(super) fn x86(&self) -> Result<&X86Pmu, PlanError> {
        match &self.rules.encoder {
            Encoder::X86(x86) => Ok(x86),
            _ => Err(PlanError::NoMsrs { cpu: self.rules.name.to_string() }),
        }
    }
}

impl Plan {
    /// What the MSR back end needs to count these events. It chooses among the counters that are
    /// free at the time, so the list covers every counter that is not reserved and that an event
    /// can use, and allows reading the controls of the others.
    pub fn allowlist(&self) -> Result<Allowlist, PlanError> {
        let mut list = Allowlist::default();
        for pass in &self.passes {
            let x86 = pass.x86()?;
            list.allow_program(&pass.program()?);
            pass.every_seating().for_each(|program| list.allow_program(&program));
            x86.inspected_registers().into_iter().for_each(|register| list.allow(register, 0));
        }
        let events = self.irregular.iter().map(|(_, event)| event);
        let free_running =
            self.cores.iter().flat_map(|core| free_running_registers(core, events.clone()));
        free_running.for_each(|register| list.allow(register, 0));
        Ok(list)
    }
}

/// The registers of this core that `events` read without taking a counter.
fn free_running_registers<'a>(
    core: &Core,
    events: impl Iterator<Item = &'a ResolvedEvent>,
) -> Vec<Register> {
    const UNIT: &str = "RAPL_POWER_UNIT";
    let Encoder::X86(x86) = &core.encoder else { return Vec::new() };
    let sources: Vec<_> =
        events.flat_map(|event| &event.sources).filter_map(|it| it.free_running).collect();
    let numbered = sources.iter().flat_map(|what| match what {
        FreeRunning::Register(it) => [Some(it.bits), it.reference.map(|(_, bits)| bits)],
        _ => [None; 2],
    });
    let numbered =
        numbered.flatten().map(|bits| Register::new("an event's register", bits.address));
    let names = sources.iter().flat_map(|what| match what {
        FreeRunning::Tsc => &["TSC"][..],
        FreeRunning::Aperf => &["APERF"],
        FreeRunning::Mperf => &["MPERF"],
        FreeRunning::Energy(EnergyDomain::Package) => &[UNIT, "PKG_ENERGY_STATUS"],
        FreeRunning::Energy(EnergyDomain::Cores) => {
            &[UNIT, "PP0_ENERGY_STATUS", "CORE_ENERGY_STATUS"]
        }
        FreeRunning::Energy(EnergyDomain::Graphics) => &[UNIT, "PP1_ENERGY_STATUS"],
        FreeRunning::Energy(EnergyDomain::Dram) => &[UNIT, "DRAM_ENERGY_STATUS"],
        FreeRunning::Energy(EnergyDomain::Platform) => &[UNIT, "PLATFORM_ENERGY_STATUS"],
        _ => &[],
    });
    names.filter_map(|name| x86.register_named(name)).chain(numbered).collect()
}

impl Allowlist {
    /// Its lines, by address.
    pub fn registers(&self) -> impl Iterator<Item = AllowedRegister> + '_ {
        self.by_address.values().copied()
    }

    fn allow(&mut self, register: Register, write_mask: u64) {
        let unwritable = AllowedRegister { register, write_mask: 0 };
        self.by_address.entry(register.address()).or_insert(unwritable).write_mask |= write_mask;
    }

    fn allow_program(&mut self, program: &Program) {
        for write in program.start.iter().chain(&program.stop) {
            let is_command = write.role == RegisterRole::Command;
            self.allow(write.register, if is_command { write.value } else { write.owned });
        }
        program.reads.iter().for_each(|read| self.allow(read.register, 0));
    }
}

impl fmt::Display for Allowlist {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# MSR      write mask")?;
        self.registers().try_for_each(|AllowedRegister { register, write_mask }| {
            writeln!(f, "0x{:08X} 0x{write_mask:016X} # {register}", register.address().0)
        })
    }
}
