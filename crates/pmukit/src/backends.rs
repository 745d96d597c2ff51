//! Choosing a back end.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use pmukit_core::{Backend, Cause, CounterSet, CpuSet, Failure, Family, Pmu};

use crate::{Core, Target};

/// The back ends that are built in. It parses from and prints as a name, such as `perf`.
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
    /// The system's Valgrind, for an [`Experiment`](crate::experiment::Experiment)'s command. It needs
    /// no PMU, and is used only when it is named.
    Valgrind,
}

type Make = fn(&[Core]) -> Box<dyn Backend>;

/// A line for each variant, in their order.
const LIST: &[(BackendKind, &str, Make)] = &[
    (BackendKind::Perf, "perf", |_| Box::new(pmukit_perf::PerfEvent::default())),
    (BackendKind::Msr, "msr", |cores| {
        Box::new(pmukit_msr::Msr::new(pmus(cores).cloned().collect()))
    }),
    (BackendKind::Perfctr, "perfctr", perfctr),
    (BackendKind::Hwpmc, "hwpmc", |cores| Box::new(pmukit_hwpmc::Hwpmc::new(pmus(cores)))),
    (BackendKind::Valgrind, "valgrind", |_| Box::new(pmukit_valgrind::Valgrind::default())),
];

fn pmus(cores: &[Core]) -> impl Iterator<Item = &Pmu> {
    cores.iter().map(|core| &core.pmu)
}

/// The driver is older than hybrid processors, so the first core is the only one.
fn perfctr(cores: &[Core]) -> Box<dyn Backend> {
    let unknown = Pmu::new("unknown".into(), Family::Other, CounterSet::EMPTY);
    let unknown = Core::new(unknown, Default::default());
    let core = cores.first().unwrap_or(&unknown);
    Box::new(pmukit_perfctr::Perfctr::new(&core.pmu, &core.table))
}

impl BackendKind {
    /// Every back end, whether or not it works here.
    pub const ALL: &[Self] = &{
        let (mut all, mut line) = ([Self::Perf; LIST.len()], 0);
        while line < all.len() {
            all[line] = LIST[line].0;
            assert!(all[line] as usize == line, "the list is out of order");
            line += 1;
        }
        all
    };

    /// Its name.
    pub const fn as_str(self) -> &'static str {
        LIST[self as usize].1
    }

    /// The back end for `target`'s cores. It touches nothing until it opens events.
    pub fn for_target(self, target: &Target) -> Box<dyn Backend> {
        LIST[self as usize].2(target.cores())
    }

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
            let names: Vec<_> = Self::ALL.iter().map(|kind| kind.as_str()).collect();
            Failure::new(Cause::Invalid, format!("no back end is called `{name}`"))
                .with_remedy(format!("choose one of {}", names.join(", ")))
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
