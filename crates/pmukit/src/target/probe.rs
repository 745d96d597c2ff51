//! Asking this machine what its cores are.

use std::fs;

use pmukit_core::{CpuIdentity, CpuSet, Family, Order};
use pmukit_perf::{Sysfs, run_on};
use pmukit_plan::detect::Probe;
use pmukit_x86::cpuid;

/// One probe for each type of core, and never none.
pub(super) fn probes(sysfs: &Sysfs) -> Vec<Probe> {
    let pmus = sysfs.core_pmus();
    if pmus.len() < 2 {
        let kernel = pmus.first().map(|pmu| (pmu.name().to_owned(), pmu.perf_type()));
        let only = Probe { kernel, ..this_core(sysfs, None) };
        return match only.kernel {
            None if only.pmu.is_some() && only.core_type.is_some() => {
                each_cpu(sysfs).unwrap_or(vec![only])
            }
            // A kernel that is older than the CPU has one driver for all its cores.
            Some((ref name, _)) if name == "cpu" && only.core_type.is_some() && is_hybrid() => {
                let with_driver = |probe| Probe { kernel: only.kernel.clone(), ..probe };
                let types = each_cpu(sysfs).map(|all| all.into_iter().map(with_driver).collect());
                types.unwrap_or(vec![only])
            }
            // CPUID cannot say that an AMD guest has no counters, and the kernel has found none.
            None if cfg!(target_os = "linux")
                && only.pmu.as_ref().is_some_and(|pmu| pmu.family == Family::Amd) =>
            {
                vec![Probe { pmu: None, ..only }]
            }
            _ => vec![only],
        };
    }
    let probe = |pmu: &pmukit_perf::KernelPmu| {
        let cpus = pmu.cpus().cloned().unwrap_or_default();
        let there = cpuid::native().and_then(|_| run_on(&cpus, || this_core(sysfs, None)));
        // From another type of core, only the identity holds.
        let identity =
            || Probe { identity: this_core(sysfs, Some(&cpus)).identity, ..Probe::default() };
        let found = there.unwrap_or_else(identity);
        Probe {
            kernel: Some((pmu.name().to_owned(), pmu.perf_type())),
            cpus: Some(cpus),
            leaves: None,
            ..found
        }
    };
    pmus.iter().map(probe).collect()
}

fn is_hybrid() -> bool {
    const FEATURES: u32 = 7;
    const HYBRID: u32 = 1 << 15;
    cpuid::native().is_some_and(|cpuid| cpuid(FEATURES, 0).edx & HYBRID != 0)
}

/// Sorts the CPUs by type, on a hybrid part whose kernel does not.
fn each_cpu(sysfs: &Sysfs) -> Option<Vec<Probe>> {
    let mut types: Vec<Probe> = Vec::new();
    for cpu in sysfs.online_cpus().or_else(|| pmukit_perf::allowed_cpus().ok())?.iter() {
        let only = CpuSet::from_iter([cpu]);
        let Some(probe) = run_on(&only, || this_core(sysfs, None)) else { continue };
        match types.iter_mut().find(|known| known.core_type == probe.core_type) {
            Some(known) => {
                known.cpus = Some(known.cpus.iter().flat_map(CpuSet::iter).chain([cpu]).collect())
            }
            None => types.push(Probe { cpus: Some(only), leaves: None, ..probe }),
        }
    }
    types.order_by_key(|probe| std::cmp::Reverse(probe.core_type.map(|core| core.kind)));
    (types.len() > 1).then_some(types)
}

fn this_core(sysfs: &Sysfs, among: Option<&CpuSet>) -> Probe {
    let by_register = || Probe { identity: midr(sysfs, among).or_else(pvr), ..Probe::default() };
    cpuid::native().map_or_else(by_register, Probe::by_cpuid)
}

/// The MIDR of `among`, or of the online CPUs, if they are all one model: with one PMU for
/// different cores, no model's table is right for every CPU.
fn midr(sysfs: &Sysfs, among: Option<&CpuSet>) -> Option<CpuIdentity> {
    const VARIANT_AND_REVISION: u32 = 0x00f0_000f;
    let cpus = among.cloned().or_else(|| sysfs.online_cpus())?;
    let mut values = cpus.iter().filter_map(|cpu| {
        let file =
            sysfs.root().join(format!("devices/system/cpu/cpu{cpu}/regs/identification/midr_el1"));
        u32::from_str_radix(fs::read_to_string(file).ok()?.trim().trim_start_matches("0x"), 16).ok()
    });
    let midr = values.next()?;
    values
        .all(|other| (other ^ midr) & !VARIANT_AND_REVISION == 0)
        .then_some(CpuIdentity::Arm { midr })
}

fn pvr() -> Option<CpuIdentity> {
    pvr_in(&fs::read_to_string("/proc/cpuinfo").ok()?)
}

fn pvr_in(cpuinfo: &str) -> Option<CpuIdentity> {
    let (halves, _) = cpuinfo.split_once("(pvr ")?.1.split_once(')')?;
    Some(CpuIdentity::Power { pvr: u32::from_str_radix(&halves.replace(' ', ""), 16).ok()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pvr_is_on_the_revision_line() {
        let cpuinfo = "processor\t: 0\ncpu\t\t: POWER9 (raw)\nrevision\t: 2.2 (pvr 004e 1202)\n";
        assert_eq!(pvr_in(cpuinfo), Some(CpuIdentity::Power { pvr: 0x004e_1202 }));
    }
}
