//! A plan in the forms that other tools take: a shell script for msr-tools, and an allowlist for
//! msr-safe. Making either touches no register.

use alloc::borrow::ToOwned;
use alloc::collections::BTreeMap;
use alloc::string::ToString;
use alloc::vec::Vec;
use core::fmt;

use pmukit_core::{
    EnergyDomain, FreeRunning, Program, Register, RegisterAddress, RegisterRole, RegisterWrite,
    ResolvedEvent,
};
use pmukit_x86::X86Pmu;

use super::{Pass, Plan, PlanError};
use crate::{Core, Encoder};

/// A POSIX shell script that counts a command with `wrmsr` and `rdmsr`, once for each pass. It
/// prints as the script.
#[derive(Clone, Debug)]
pub struct WrmsrScript<'a> {
    passes: Vec<(&'a Pass, Program)>,
}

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
    fn x86(&self) -> Result<&X86Pmu, PlanError> {
        match &self.rules.encoder {
            Encoder::X86(x86) => Ok(x86),
            _ => Err(PlanError::NoMsrs { cpu: self.rules.name.to_string() }),
        }
    }
}

impl Plan {
    /// The script that runs the passes of one type of core, given by position. An event with a
    /// period is refused, since the kernel has no handler for an interrupt that a script sets up.
    pub fn wrmsr_script(&self, core: usize) -> Result<WrmsrScript<'_>, PlanError> {
        let passes = self.passes.iter().filter(|pass| pass.core() == core);
        let passes = passes.map(|pass| {
            pass.x86()?;
            match pass.requests.iter().position(|request| request.period.is_some()) {
                Some(position) => {
                    let reason = "a script must not enable interrupts; leave out the period";
                    Err(pass.invalid(position, reason.to_owned()))
                }
                None => Ok((pass, pass.program()?)),
            }
        });
        Ok(WrmsrScript { passes: passes.collect::<Result<_, PlanError>>()? })
    }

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
        self.free_running.iter().for_each(|&register| list.allow(register, 0));
        Ok(list)
    }
}

/// The registers of this core that `events` read without taking a counter.
pub(super) fn free_running_registers(core: &Core, events: &[ResolvedEvent]) -> Vec<Register> {
    const UNIT: &str = "RAPL_POWER_UNIT";
    let Encoder::X86(x86) = &core.encoder else { return Vec::new() };
    let sources = events.iter().flat_map(|event| &event.sources);
    let names = sources.filter_map(|source| source.free_running).flat_map(|what| match what {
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
    names.filter_map(|name| x86.register_named(name)).collect()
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

const PREAMBLE: &str = r#"#!/bin/sh
# Usage, as root: CPU=2 sh THIS-FILE COMMAND [ARGUMENT...]
# Runs COMMAND (by default, sleep 1) on that CPU (by default, 0) once for each pass, and prints what
# the CPU counted meanwhile. It does not check that the counters are free, and leaves them stopped
# rather than restored: `pmukit stat --backend msr` does both.
set -eu
cpu=${CPU:-0}
[ $# -gt 0 ] || set -- sleep 1
status=0
trap 'exit 130' INT TERM HUP

report() {
    count=$(rdmsr -p "$cpu" -u "$1")
    printf '%s\t%s\n' "$count" "$2"
}
"#;

impl fmt::Display for WrmsrScript<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(PREAMBLE)?;
        for (pass, program) in &self.passes {
            let (number, cpu) = (pass.round() + 1, pass.rules.name.escape_default());
            writeln!(f, "\n# Pass {number} of {}, for {cpu}", self.passes.len())?;
            writeln!(f, "stop() {{\n    trap - EXIT")?;
            program.stop.iter().try_for_each(|write| write_line(f, "    ", write))?;
            writeln!(f, "}}\ntrap stop EXIT")?;
            program.start.iter().try_for_each(|write| write_line(f, "", write))?;
            writeln!(f, "taskset -c \"$cpu\" \"$@\" || status=$?\nstop")?;
            for (event, read) in pass.events().iter().zip(&program.reads) {
                let quoted = event.name.replace('\'', r"'\''");
                writeln!(f, "report {} '{quoted}'", read.register.address())?;
            }
        }
        writeln!(f, "\nexit \"$status\"")
    }
}

/// Where other counters own bits of the register, the line reads it first and keeps them.
fn write_line(f: &mut fmt::Formatter<'_>, indent: &str, write: &RegisterWrite) -> fmt::Result {
    let RegisterWrite { register, value, owned, .. } = *write;
    let address = register.address();
    write!(f, "{indent}wrmsr -p \"$cpu\" {address} ")?;
    if owned == u64::MAX {
        writeln!(f, "{value:#x} # {register}")
    } else {
        let current = format_args!("$(rdmsr -p \"$cpu\" -u {address})");
        writeln!(f, "$(({current} & ~{owned:#x} | {value:#x})) # {register}")
    }
}
