//! Choosing a back end.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use pmukit_core::{Backend, Cause, CounterSet, CpuSet, Failure, Family, Pmu};

use crate::{Core, Target};

/// The back ends that are built in. It parses from and prints as `perf`, `msr`, `perfctr` or `hwpmc`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BackendKind {
    /// Linux's perf_event.
    Perf,
    /// Raw x86 registers. It is used only when it is named.
    Msr,
    /// The perfctr driver of patched Linux 2.6 kernels.
    Perfctr,
    /// FreeBSD's hwpmc.
    Hwpmc,
}

impl BackendKind {
    /// Every back end, whether or not it works here.
    pub const ALL: &[Self] = &[Self::Perf, Self::Msr, Self::Perfctr, Self::Hwpmc];

    /// The one that `PMUKIT_BACKEND` names, or else the system's own.
    pub fn detect() -> Result<Self, Failure> {
        if let Some(name) = std::env::var_os("PMUKIT_BACKEND").filter(|name| !name.is_empty()) {
            let named = name.to_string_lossy().parse();
            return named
                .map_err(|error| Failure::new(Cause::Invalid, format!("PMUKIT_BACKEND: {error}")));
        }
        let exists = |path: &str| Path::new(path).exists();
        Ok(if cfg!(target_os = "freebsd") {
            Self::Hwpmc
        } else if exists("/dev/perfctr") && !exists("/proc/sys/kernel/perf_event_paranoid") {
            Self::Perfctr
        } else {
            Self::Perf
        })
    }

    /// Its name.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Perf => "perf",
            Self::Msr => "msr",
            Self::Perfctr => "perfctr",
            Self::Hwpmc => "hwpmc",
        }
    }

    /// The back end for `target`'s cores. It touches nothing until it opens events.
    pub fn for_target(self, target: &Target) -> Box<dyn Backend> {
        let pmus = target.cores().iter().map(|core| &core.pmu);
        match self {
            Self::Msr => Box::new(pmukit_msr::Msr::new(pmus.cloned().collect())),
            Self::Hwpmc => Box::new(pmukit_hwpmc::Hwpmc::new(pmus)),
            Self::Perf => Box::new(pmukit_perf::PerfEvent::default()),
            Self::Perfctr => {
                // The driver is older than hybrid processors, so the first core is the only one.
                let unknown = Core::new(
                    Pmu::new("unknown".into(), Family::Other, CounterSet::EMPTY),
                    Default::default(),
                );
                let core = target.cores().first().unwrap_or(&unknown);
                Box::new(pmukit_perfctr::Perfctr::new(&core.pmu, &core.table))
            }
        }
    }
}

impl fmt::Display for BackendKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for BackendKind {
    type Err = Failure;

    fn from_str(name: &str) -> Result<Self, Failure> {
        let found = Self::ALL.iter().find(|kind| kind.as_str().eq_ignore_ascii_case(name.trim()));
        found.copied().ok_or_else(|| {
            Failure::new(Cause::Invalid, format!("no back end is called `{name}`"))
                .with_remedy("choose perf, msr, perfctr or hwpmc")
        })
    }
}

/// The CPUs that are online, which need not be 0 to n, nor all open to this process.
pub fn online_cpus() -> Result<CpuSet, Failure> {
    let listed = pmukit_perf::Sysfs::default().online_cpus();
    listed.map_or_else(pmukit_perf::allowed_cpus, Ok).map_err(|error| {
        Failure::new(Cause::Unsupported, format!("cannot tell which CPUs are online: {error}"))
    })
}
