//! The whole way from names to register writes, in one call.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use pmukit_core::{Order, Program, ResolvedEvent, SourceKind};

use crate::plan::{PlanError, PlanOptions};
use crate::resolve::{EventError, Syntax};
use crate::{Encoder, Target, UnknownCpu};

/// How to count some events at once on one core.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Setup {
    /// The events, as they were listed. A preset that is a sum has one for each term.
    pub events: Vec<ResolvedEvent>,
    /// The writes that start and stop them, and a read for each of `events`.
    pub program: Program,
    /// What to know before trusting the counts.
    pub warnings: Vec<String>,
}

/// Why there is no [`Setup`]. It prints as a sentence or two for the user.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// The CPU's name is wrong, or its family of tables is not built in.
    #[error(transparent)]
    Cpu(#[from] UnknownCpu),
    /// An event string is wrong.
    #[error(transparent)]
    Event(#[from] EventError),
    /// The events clash, or this CPU's registers cannot count one of them.
    #[error(transparent)]
    Plan(#[from] PlanError),
}

/// The register accesses that count all of `events` at once on the CPU called `cpu`, whatever its
/// family. See [`Target::named`] for the names, and [`Target::setup`] for more choices.
pub fn setup(cpu: &str, events: &str, syntax: Syntax) -> Result<Setup, SetupError> {
    let target = Target::named(cpu)?;
    Ok(target.setup(target.resolve(events, syntax)?, &PlanOptions::default())?)
}

impl Target {
    /// The register accesses that count all of `events` at once. Each must take a counter, and on a
    /// hybrid processor all must name the same type of core.
    pub fn setup(
        &self,
        events: Vec<ResolvedEvent>,
        options: &PlanOptions,
    ) -> Result<Setup, PlanError> {
        for (position, event) in events.iter().enumerate() {
            if let Some(reason) = self.why_no_registers(event, &events[0]) {
                let (name, cpu) = (event.name.clone(), self.name().into());
                return Err(PlanError::Invalid { event: position, name, cpu, reason });
            }
        }
        let plan = self.plan(&events, &PlanOptions { single_pass: true, ..*options })?;
        let (mut program, mut warnings) = (Program::default(), Vec::new());
        if let Some(pass) = plan.passes().first() {
            (program, warnings) = (pass.program()?, pass.warnings());
            let mut reads: Vec<_> = pass.events().iter().zip(program.reads).collect();
            reads.order_by_key(|(event, _)| event.index);
            program.reads = reads.into_iter().map(|(_, read)| read).collect();
        }
        for event in &events {
            warnings.extend(event.warnings.iter().map(|text| format!("`{}`: {text}", event.name)));
        }
        warnings.order();
        warnings.dedup();
        Ok(Setup { events, program, warnings })
    }

    fn why_no_registers(&self, event: &ResolvedEvent, first: &ResolvedEvent) -> Option<String> {
        let source = match &event.sources[..] {
            [] => return Some(event.unavailable.iter().map(ToString::to_string).collect()),
            [source] if source.kind == first.sources[0].kind || !source.kind.is_core() => source,
            _ => return Some("name one type of core for all, as in `cpu_core/cycles/`".into()),
        };
        let reason = match source.kind {
            SourceKind::Core(_) if source.request.is_none() => "only the kernel knows its code",
            SourceKind::Core(core) => match self.cores().get(core).map(|core| &core.encoder) {
                None | Some(Encoder::Plain) => "this CPU's registers are not known",
                _ => return None,
            },
            _ => "it is not counted by a core's counters",
        };
        Some(reason.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The last value that starting writes to each of some registers.
    #[track_caller]
    fn check(cpu: &str, events: &str, expected: &[(&str, u32, u64)]) {
        let start = setup(cpu, events, Syntax::Perf).unwrap().program.start;
        for &(name, address, value) in expected {
            let write = start.iter().rfind(|write| write.register.to_string() == name).expect(name);
            assert_eq!((write.register.address().0, write.value), (address, value), "{name}");
        }
    }

    /// The addresses are an assembler's, and the bits are those of Linux's `arm_pmuv3.h`.
    #[test]
    fn arm_has_registers_too() {
        check(
            "neoverse-n1",
            "inst_retired:u,cpu/event=0x4003,period=1000/kh,r1,r2,r3,r4,cycles:k",
            &[
                ("PMEVTYPER0", 0x1b_ec00, 0x8000_0008),
                ("PMEVTYPER1", 0x1b_ec20, 0x4800_4003),
                ("PMEVCNTR1", 0x1b_e820, 0xffff_fc18),
                ("PMCCFILTR_EL0", 0x1b_efe0, 0x4000_0000),
                ("PMCCNTR_EL0", 0x1b_9d00, 0),
                ("PMOVSCLR_EL0", 0x1b_9c60, 0x8000_003f),
                ("PMINTENSET_EL1", 0x18_9e20, 0b10),
                ("PMCR_EL0", 0x1b_9c00, 0x41),
                ("PMCNTENSET_EL0", 0x1b_9c20, 0x8000_003f),
            ],
        );
    }

    #[test]
    fn reads_are_in_the_order_of_the_events() {
        // The second leads the first's bank, and so is opened before it.
        let reads = setup("power9", "r16880,r46880", Syntax::Perf).unwrap().program.reads;
        assert_eq!(
            Vec::from_iter(reads.iter().map(|it| it.register.to_string())),
            ["PMC1", "PMC4"]
        );
    }

    #[test]
    fn no_event_is_passed_over_in_silence() {
        for (cpu, events, words) in [
            ("skylake", "cycles,page-faults", "not counted by a core's counters"),
            ("skylake", "cycles,L1-dcache-loads", "only the kernel knows its code"),
            ("alderlake", "cycles", "name one type of core"),
            ("alderlake", "cpu_core/cycles/,cpu_atom/cycles/", "name one type of core"),
            ("power9", "cycles,tsc", "is an x86 register"),
            ("alpha/ev4", "cycles", "registers are not known"),
            ("core2", "mul,div", "both need counter 1"),
        ] {
            let error = setup(cpu, events, Syntax::Perf).unwrap_err().to_string();
            assert!(error.contains(words), "{events}: {error}");
        }
    }
}
