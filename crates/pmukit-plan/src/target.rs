//! The CPU whose events are meant: any by name, or one that the caller describes.

use alloc::borrow::{Cow, ToOwned};
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;

use pmukit_core::kernel::{Kernel, KernelPmu};
use pmukit_core::table::EventTable;
use pmukit_core::{CoreType, CpuIdentity, CpuSet, PerfType, Pmu};
use pmukit_power::PowerPmu;
use pmukit_tables::Cpu;
use pmukit_x86::X86Pmu;

use crate::arm::ArmPmu;
use crate::detect;
use crate::resolve::TableFile;
use crate::spelling::similar;

/// A CPU with its event tables. It resolves, encodes and plans events without touching hardware.
#[derive(Clone, Debug)]
pub struct Target {
    pub(crate) name: Cow<'static, str>,
    pub(crate) cores: Vec<Core>,
    pub(crate) knowledge: Knowledge,
    pub(crate) cpu: Option<Cpu>,
    pub(crate) kernel: Option<Arc<dyn Kernel>>,
    pub(crate) file: Option<Arc<dyn TableFile>>,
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
    /// An Arm PMU.
    Arm(ArmPmu),
    /// None: the table's counter lists are the only constraints.
    Plain,
}

impl Core {
    /// A core with the encoder for `pmu`'s family.
    #[inline]
    pub fn new(pmu: Pmu, table: EventTable) -> Self {
        let encoder = (X86Pmu::new(&pmu).map(Encoder::X86))
            .or_else(|| PowerPmu::new(&pmu).map(Encoder::Power))
            .or_else(|| ArmPmu::new(&pmu).map(Encoder::Arm))
            .unwrap_or(Encoder::Plain);
        Self { pmu, table, encoder, perf_name: "cpu".into(), perf_type: PerfType::RAW, cpus: None }
    }
}

/// Gives the cores of a hybrid Intel CPU the names that Linux has for them once it knows the CPU.
pub(crate) fn name_core_types(cores: &mut [Core]) {
    let mut atom_names = ["cpu_atom", "cpu_lowpower"].into_iter();
    for core in cores {
        let is_atom = core.pmu.core_type.is_some_and(|core| core.kind == CoreType::ATOM);
        core.perf_name =
            if is_atom { atom_names.next().unwrap_or("cpu_atom") } else { "cpu_core" }.into();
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
    pub(crate) name: String,
}

impl UnknownCpu {
    /// Known names that are spelt like it, the likeliest first.
    pub fn suggestions(&self) -> Vec<&'static str> {
        let names =
            pmukit_tables::cpus().flat_map(|cpu| core::iter::once(cpu.name()).chain(cpu.aliases()));
        similar(&self.name, names)
    }
}

impl Target {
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
            kernel: None,
            file: None,
        }
    }

    #[inline]
    fn built_in(cpu: Cpu) -> Self {
        let mut cores: Vec<_> = cpu.cores().map(|(pmu, table)| Core::new(pmu, table)).collect();
        if cores.len() > 1 {
            name_core_types(&mut cores);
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

    /// This CPU under a running Linux, whose own PMUs, formats and event names then resolve too.
    #[must_use]
    pub fn with_kernel(mut self, kernel: impl Kernel + 'static) -> Self {
        self.kernel = Some(Arc::new(kernel));
        for position in 0..self.cores.len() {
            let Some(pmu) = self.kernel_pmu(&self.cores[position].perf_name) else { continue };
            let cpus = pmu.cpus().filter(|_| self.cores.len() > 1).cloned();
            (self.cores[position].perf_type, self.cores[position].cpus) = (pmu.perf_type(), cpus);
        }
        self.with_declared_events()
    }

    /// Tells each Arm core's encoder which optional events the kernel has found on it.
    pub(crate) fn with_declared_events(mut self) -> Self {
        let Some(kernel) = &self.kernel else { return self };
        for core in &mut self.cores {
            if let Encoder::Arm(arm) = &mut core.encoder
                && let Some(pmu) = KernelPmu::named(kernel.clone(), &core.perf_name)
            {
                *arm = ArmPmu::under(&pmu);
            }
        }
        self
    }

    /// This CPU with `tables` for the cores at those positions, and what `file` says of them.
    #[doc(hidden)]
    #[must_use]
    pub fn with_tables(
        mut self,
        tables: Vec<(usize, EventTable)>,
        file: Arc<dyn TableFile>,
    ) -> Self {
        for (position, table) in tables {
            (self.cores[position].table, self.knowledge) = (table, Knowledge::File);
        }
        Self { file: Some(file), ..self }
    }

    /// Every PMU that the kernel describes, if the target has a kernel.
    pub fn kernel_pmus(&self) -> Vec<KernelPmu> {
        self.kernel.clone().map(KernelPmu::all).unwrap_or_default()
    }

    /// On FreeBSD, the names that libpmc can list. They resolve in pmcstat's syntax.
    pub fn libpmc_names(&self) -> Vec<alloc::string::String> {
        self.kernel.as_ref().map(|kernel| kernel.libpmc_names()).unwrap_or_default()
    }

    pub(crate) fn kernel_pmu(&self, name: &str) -> Option<KernelPmu> {
        KernelPmu::named(self.kernel.clone()?, name)
    }
}
