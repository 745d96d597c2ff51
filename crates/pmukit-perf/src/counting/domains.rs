//! The parts of the machine for which an uncore, energy or residency PMU counts.
//!
//! Such a PMU's `cpumask` has one CPU of each part, and does not say what the parts are. They are
//! the level of the topology that those CPUs divide exactly.

use pmukit_core::{CpuNumber, CpuSet, Order, Whole};

use crate::Sysfs;
use crate::sysfs::{file_names, read_line};

/// Widest first, so that a package of one die is called a socket. Each has its plural, and the file,
/// in a CPU's folder, that lists the CPUs which share it.
const LEVELS: [(Whole, &str, &str); 6] = [
    (Whole::Socket, "sockets", "topology/core_siblings_list"),
    (Whole::Die, "dies", "topology/die_cpus_list"),
    (Whole::Node, "NUMA nodes", "node/cpulist"),
    (Whole::L3Cache, "groups of cores that share an L3 cache", "cache/index3/shared_cpu_list"),
    (Whole::Core, "cores", "topology/thread_siblings_list"),
    (Whole::Cluster, "clusters of cores", "topology/cluster_cpus_list"),
];

pub(super) struct Domains {
    pub(super) whole: Whole,
    /// What they are, in the plural.
    pub(super) kind: &'static str,
    /// Each one's CPU in the mask, and all its CPUs.
    each: Vec<(CpuNumber, CpuSet)>,
}

impl Domains {
    /// `None` for a PMU that belongs to no level, such as a device's.
    pub(super) fn of(pmu: &str, mask: &CpuSet, sysfs: &Sysfs) -> Option<Self> {
        let online = sysfs.online_cpus()?;
        // Each of AMD's memory controllers is a PMU, whose mask names only its own socket.
        let is_one_sockets = pmu.starts_with("amd_umc");
        LEVELS.into_iter().find_map(|(whole, kind, file)| {
            let each = mask.iter().map(|cpu| Some((cpu, sharers(sysfs, cpu, file)?)));
            let each: Vec<_> = each.collect::<Option<_>>()?;
            let mut covered: Vec<_> = each.iter().flat_map(|(_, cpus)| cpus.iter()).collect();
            covered.retain(|&cpu| online.contains(cpu));
            covered.order();
            (is_one_sockets || covered.into_iter().eq(online.iter())).then_some(Self {
                whole,
                kind,
                each,
            })
        })
    }

    /// One of `chosen` for each domain that has any. The kernel moves the event to its own CPU.
    pub(super) fn one_cpu_each(&self, chosen: &CpuSet) -> Vec<CpuNumber> {
        let pick = |(own, cpus): &(CpuNumber, CpuSet)| {
            [*own].into_iter().chain(cpus.iter()).find(|&cpu| chosen.contains(cpu))
        };
        self.each.iter().filter_map(pick).collect()
    }
}

fn sharers(sysfs: &Sysfs, cpu: CpuNumber, file: &str) -> Option<CpuSet> {
    let folder = sysfs.root().join(format!("devices/system/cpu/cpu{cpu}"));
    let path = match file.strip_prefix("node/") {
        Some(file) => {
            folder.join(file_names(&folder).iter().find(|it| it.starts_with("node"))?).join(file)
        }
        None => folder.join(file),
    };
    read_line(&path)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two packages of two cores of two threads, numbered as Linux does on Intel's.
    fn two_sockets() -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        let cpus = root.path().join("devices/system/cpu");
        for cpu in 0..8 {
            let topology = cpus.join(format!("cpu{cpu}/topology"));
            std::fs::create_dir_all(&topology).unwrap();
            let package = if cpu % 4 < 2 { "0-1,4-5" } else { "2-3,6-7" };
            std::fs::write(topology.join("core_siblings_list"), package).unwrap();
            let core = format!("{},{}", cpu % 4, cpu % 4 + 4);
            std::fs::write(topology.join("thread_siblings_list"), core).unwrap();
        }
        std::fs::write(cpus.join("online"), "0-7").unwrap();
        root
    }

    #[test]
    fn only_the_domains_of_the_chosen_cpus_are_counted_and_each_once() {
        let root = two_sockets();
        let opened = |pmu: &str, mask: &str, chosen: &str| {
            let domains = Domains::of(pmu, &mask.parse().unwrap(), &Sysfs::at(root.path()))?;
            let cpus = domains.one_cpu_each(&chosen.parse().unwrap());
            Some((domains.kind, cpus.iter().map(|cpu| cpu.0).collect::<Vec<_>>()))
        };
        assert_eq!(opened("cstate_core", "0-3", "0"), Some(("cores", vec![0])));
        assert_eq!(opened("cstate_core", "0-3", "1,5,6"), Some(("cores", vec![1, 6])));
        assert_eq!(opened("power", "0,2", "3,6-7"), Some(("sockets", vec![3])));
        assert_eq!(opened("power", "1,2", "0-7"), Some(("sockets", vec![1, 2])));
        assert_eq!(opened("i915", "0", "7"), None);
        assert_eq!(opened("amd_umc_12", "2", "0,7"), Some(("sockets", vec![7])));
        assert_eq!(opened("amd_umc_0", "0", "7"), Some(("sockets", vec![])));
    }
}
