//! The CPU whose events are meant: this machine's, or any other by name.

mod detect;
mod probe;

use std::borrow::Cow;
use std::fmt;

use pmukit_core::table::EventTable;
use pmukit_core::{CoreType, CpuIdentity, CpuSet, PerfType, Pmu};
use pmukit_perf::Sysfs;
use pmukit_power::PowerPmu;
use pmukit_tables::Cpu;
use pmukit_x86::X86Pmu;

/// A CPU with its event tables. It resolves, encodes and plans events without touching hardware.
#[derive(Clone, Debug)]
pub struct Target {
    pub(crate) name: Cow<'static, str>,
    pub(crate) cores: Vec<Core>,
    pub(crate) knowledge: Knowledge,
    pub(crate) cpu: Option<Cpu>,
    pub(crate) sysfs: Option<Sysfs>,
    /// The description file that the tables came from.
    #[cfg(feature = "files")]
    pub(crate) file: Option<std::sync::Arc<pmukit_events::files::Document>>,
}

/// One type of core. A hybrid processor has several.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Core {
    /// Its PMU.
    pub pmu: Pmu,
    /// Its events.
    pub table: EventTable,
    /// Its registers and constraints.
    pub encoder: Encoder,
    /// perf's name for its PMU, such as `cpu` or `cpu_atom`.
    pub perf_name: Cow<'static, str>,
    /// The `type` of its raw events.
    pub perf_type: PerfType,
    /// Its CPUs, on this machine and only if there are several types.
    pub cpus: Option<CpuSet>,
}

/// What knows a core's registers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Encoder {
    /// An x86 PMU.
    X86(X86Pmu),
    /// A POWER or PowerPC PMU.
    Power(PowerPmu),
    /// None: the table's counter lists are the only constraints.
    Plain,
}

impl Core {
    /// A core with the encoder for `pmu`'s family.
    #[inline]
    pub fn new(pmu: Pmu, table: EventTable) -> Self {
        let encoder = match X86Pmu::new(&pmu) {
            Some(x86) => Encoder::X86(x86),
            None => PowerPmu::new(&pmu).map_or(Encoder::Plain, Encoder::Power),
        };
        Self { pmu, table, encoder, perf_name: "cpu".into(), perf_type: PerfType::RAW, cpus: None }
    }
}

/// Where a target's event names come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Knowledge {
    /// The built-in table of this very model.
    Model,
    /// The built-in table of a model that the user said this machine resembles.
    Assumed,
    /// A table that the user supplied.
    File,
    /// The model is unknown, so only the events that its architecture defines.
    Architectural,
    /// Only the kernel's generic and sysfs events, and raw codes.
    Kernel,
    /// Only raw codes.
    Raw,
}

impl Knowledge {
    /// Its name in JSON.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Assumed => "assumed",
            Self::File => "file",
            Self::Architectural => "architectural",
            Self::Kernel => "kernel",
            Self::Raw => "raw",
        }
    }
}

impl fmt::Display for Knowledge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Model => "this model's built-in table",
            Self::Assumed => "another model's table, assumed to fit",
            Self::File => "a table from a file",
            Self::Architectural => {
                "unknown model: architectural events, the kernel's events and raw codes"
            }
            Self::Kernel => "unknown model: the kernel's events and raw codes",
            Self::Raw => "unknown model: raw codes only",
        })
    }
}

/// A CPU name that reaches no built-in table.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no CPU is called `{name}`")]
pub struct UnknownCpu {
    name: String,
}

impl UnknownCpu {
    /// Known names that are spelt like it, the likeliest first.
    pub fn suggestions(&self) -> Vec<&'static str> {
        let typed = self.name.to_ascii_lowercase();
        let names =
            pmukit_tables::cpus().flat_map(|cpu| std::iter::once(cpu.name()).chain(cpu.aliases()));
        let mut scored: Vec<_> =
            names.map(|name| (strsim::jaro_winkler(&typed, name), name)).collect();
        scored.retain(|(score, _)| *score > 0.8);
        scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
        scored.dedup();
        scored.into_iter().take(3).map(|(_, name)| name).collect()
    }
}

impl Target {
    /// This machine. An unknown model still works, with fewer names: see [`Target::knowledge`].
    pub fn host() -> Self {
        let sysfs = Sysfs::default();
        detect::target(probe::probes(&sysfs), sysfs, None)
    }

    /// This machine, with the events of the model called `name`. Nothing checks that they fit.
    pub fn host_assuming(name: &str) -> Result<Self, UnknownCpu> {
        let assumed = Self::named(name)?.cpu.ok_or_else(|| UnknownCpu { name: name.to_owned() })?;
        let sysfs = Sysfs::default();
        Ok(detect::target(probe::probes(&sysfs), sysfs, Some(assumed)))
    }

    /// The CPU with this name, in any letter case: pmukit's own, OProfile's (`i386/core_2`),
    /// libpfm's (`skx`), or an identity (`GenuineIntel-6-55-4`).
    #[inline]
    pub fn named(name: &str) -> Result<Self, UnknownCpu> {
        pmukit_tables::by_name(name.trim_ascii())
            .map_or_else(|| Self::named_otherwise(name.trim()), |cpu| Ok(Self::built_in(cpu)))
    }

    /// Apart from the usual case, whose first call costs a page fault for each piece of code.
    #[cold]
    fn named_otherwise(name: &str) -> Result<Self, UnknownCpu> {
        if let Some(cpu) = pmukit_tables::by_name(name) {
            return Ok(Self::built_in(cpu));
        }
        let identity = name.parse::<CpuIdentity>().ok();
        let target = identity.and_then(|identity| {
            pmukit_tables::by_identity(identity)
                .map(Self::built_in)
                .or_else(|| detect::architectural(identity))
        });
        target.ok_or_else(|| UnknownCpu { name: name.to_owned() })
    }

    /// A CPU that the caller describes.
    #[inline]
    pub fn from_cores(name: impl Into<Cow<'static, str>>, cores: Vec<Core>) -> Self {
        Self {
            name: name.into(),
            cores,
            knowledge: Knowledge::File,
            cpu: None,
            sysfs: None,
            #[cfg(feature = "files")]
            file: None,
        }
    }

    #[inline]
    fn built_in(cpu: Cpu) -> Self {
        let mut cores: Vec<_> = cpu.cores().map(|(pmu, table)| Core::new(pmu, table)).collect();
        if cores.len() > 1 {
            let mut atom_names = ["cpu_atom", "cpu_lowpower"].into_iter();
            for core in &mut cores {
                let is_atom = core.pmu.core_type.is_some_and(|core| core.kind == CoreType::ATOM);
                core.perf_name =
                    if is_atom { atom_names.next().unwrap_or("cpu_atom") } else { "cpu_core" }
                        .into();
            }
        }
        Self { knowledge: Knowledge::Model, cpu: Some(cpu), ..Self::from_cores(cpu.name(), cores) }
    }

    /// The model's name, or its identity if the model is unknown.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The types of core, the big one first.
    pub fn cores(&self) -> &[Core] {
        &self.cores
    }

    /// What the processor says it is.
    pub fn identity(&self) -> Option<CpuIdentity> {
        self.cores.first()?.pmu.identity
    }

    /// Where the event names come from.
    pub fn knowledge(&self) -> Knowledge {
        self.knowledge
    }

    /// The model's entry in the built-in catalogue.
    pub fn cpu(&self) -> Option<Cpu> {
        self.cpu
    }

    /// The kernel's PMUs, if the target is this machine.
    pub fn sysfs(&self) -> Option<&Sysfs> {
        self.sysfs.as_ref()
    }
}
