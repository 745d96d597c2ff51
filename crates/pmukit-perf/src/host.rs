//! The settings of this machine that decide what perf_event allows.

use std::path::Path;
use std::sync::LazyLock;

use crate::place::Place;
use crate::sysfs::read_line;
use crate::{Sysfs, attributes, sys};

/// Read only after a failure: settings do not predict what the kernel will allow.
#[derive(Clone, Debug, Default)]
pub(crate) struct Host {
    pub(crate) paranoid: Option<i32>,
    pub(crate) root: bool,
    pub(crate) cap_perfmon: bool,
    pub(crate) cap_sys_admin: bool,
    pub(crate) seccomp: bool,
    pub(crate) watchdog: bool,
    /// The kernel lists its PMUs, and none is a core's.
    pub(crate) lacks_pmu: bool,
    /// Intel's, whose events can count both threads of a core.
    pub(crate) has_any_thread: bool,
    /// Its PMU has offcore response registers.
    pub(crate) has_offcore: bool,
    /// Some of its events always count both.
    pub(crate) pentium_4: bool,
    pub(crate) virtual_machine: bool,
    /// The least demanding event of all opens.
    pub(crate) counts_own_thread: bool,
}

impl Host {
    pub(crate) fn inspect(sysfs: &Sysfs) -> Self {
        const CAP_SYS_ADMIN: u64 = 1 << 21;
        const CAP_PERFMON: u64 = 1 << 38;

        let text = |path: &str| read_line(Path::new(path)).unwrap_or_default();
        let status = text("/proc/thread-self/status");
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        // The kernel asks for capabilities in the first user namespace, where every id maps.
        let id_map = text("/proc/self/uid_map");
        let first_namespace = id_map.is_empty() || id_map.ends_with("4294967295");
        let capabilities = field("CapEff:")
            .and_then(|mask| u64::from_str_radix(mask, 16).ok())
            .filter(|_| first_namespace)
            .unwrap_or(0);
        let core_pmus = sysfs.core_pmus();
        let has_term = |name| core_pmus.iter().any(|pmu| pmu.terms().iter().any(|it| it == name));
        Self {
            paranoid: text("/proc/sys/kernel/perf_event_paranoid").parse().ok(),
            root: rustix::process::geteuid().is_root(),
            cap_perfmon: capabilities & CAP_PERFMON != 0,
            cap_sys_admin: capabilities & CAP_SYS_ADMIN != 0,
            seccomp: field("Seccomp:").is_some_and(|mode| mode != "0"),
            watchdog: watchdog_is_on(),
            lacks_pmu: sysfs.pmu("software").is_some() && core_pmus.is_empty(),
            has_any_thread: has_term("any"),
            has_offcore: has_term("offcore_rsp"),
            pentium_4: has_term("escr"),
            virtual_machine: has_hypervisor_flag(),
            counts_own_thread: sys::open(&attributes::dummy(), Place::THIS_THREAD, None).is_ok(),
        }
    }
}

/// Asked once, since this is also wanted between reads, where its cost would be counted.
pub(crate) fn watchdog_is_on() -> bool {
    static ON: LazyLock<bool> = LazyLock::new(|| {
        read_line(Path::new("/proc/sys/kernel/nmi_watchdog")).is_some_and(|state| state == "1")
    });
    *ON
}

/// Stops at the first CPU's flags, since the kernel takes a while over each further CPU.
fn has_hypervisor_flag() -> bool {
    use std::io::{BufRead, BufReader};

    let Ok(file) = std::fs::File::open("/proc/cpuinfo") else { return false };
    BufReader::with_capacity(512, file)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .any(|line| line.starts_with("flags") && line.contains(" hypervisor"))
}
