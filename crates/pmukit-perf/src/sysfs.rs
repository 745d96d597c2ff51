//! The PMUs that the kernel describes under `/sys/bus/event_source/devices`.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pmukit_core::kernel::{Kernel, KernelPmu};
use pmukit_core::{CpuSet, Order};

/// A view of `/sys`. Nothing is read until it is asked for.
#[derive(Clone, Debug)]
pub struct Sysfs {
    root: PathBuf,
}

/// This machine's.
impl Default for Sysfs {
    fn default() -> Self {
        Self::at("/sys")
    }
}

impl Sysfs {
    /// A copy or a mock of `/sys` in the folder `root`.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// The folder that stands for `/sys`.
    pub fn root(&self) -> &Path {
        &self.root
    }

    fn devices(&self) -> PathBuf {
        self.root.join("bus/event_source/devices")
    }

    /// The PMU with exactly this name.
    pub fn pmu(&self, name: &str) -> Option<KernelPmu> {
        KernelPmu::named(Arc::new(self.clone()), name)
    }

    /// Every PMU, by name.
    pub fn pmus(&self) -> Vec<KernelPmu> {
        KernelPmu::all(Arc::new(self.clone()))
    }

    /// The PMUs of the cores: none without a PMU, several on a hybrid part, `cpu_core` first.
    ///
    /// Linux also lists a PMU for a type of core that is absent or offline, which is left out.
    pub fn core_pmus(&self) -> Vec<KernelPmu> {
        if let Some(only) = self.pmu("cpu") {
            return vec![only];
        }
        let devices = self.devices();
        let mut pmus: Vec<_> = file_names(&devices)
            .iter()
            .filter(|name| devices.join(name).join("cpus").exists())
            .filter_map(|name| self.pmu(name))
            .filter(|pmu| pmu.cpus().is_some_and(|cpus| !cpus.is_empty()))
            .collect();
        pmus.order_by_key(|pmu| pmu.name() != "cpu_core");
        pmus
    }

    #[cfg(perf_event)]
    pub(crate) fn has_offline_cpus(&self) -> bool {
        read_line(&self.root.join("devices/system/cpu/offline"))
            .is_some_and(|cpus| !cpus.is_empty())
    }

    /// The CPUs that are online.
    pub fn online_cpus(&self) -> Option<CpuSet> {
        read_line(&self.root.join("devices/system/cpu/online"))?.parse().ok()
    }
}

impl Kernel for Sysfs {
    fn read(&self, path: &str) -> Option<String> {
        read_line(&self.root.join(path))
    }

    fn list(&self, path: &str) -> Vec<String> {
        file_names(&self.root.join(path))
    }
}

pub(crate) fn read_line(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

pub(crate) fn file_names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> =
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.order();
    names
}

#[cfg(test)]
pub(crate) mod tests {
    use pmukit_core::PerfEncoding;
    use pmukit_core::kernel::TermError;

    use super::*;

    pub(crate) fn mock(files: &[(&str, &str)]) -> (tempfile::TempDir, Sysfs) {
        let root = tempfile::tempdir().unwrap();
        let sysfs = Sysfs::at(root.path());
        for (path, text) in files {
            let path = sysfs.devices().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        (root, sysfs)
    }

    #[test]
    fn a_split_field_is_filled_from_its_lowest_bit() {
        let (_root, sysfs) = mock(&[
            ("cpu/type", "4"),
            ("cpu/format/event", "config:0-7,32-35"),
            ("cpu/format/umask", "config:8-15"),
        ]);
        let pmu = sysfs.pmu("cpu").unwrap();
        let mut encoding = PerfEncoding::new(pmu.perf_type(), 0xff00);
        pmu.set_term(&mut encoding, "event", 0x28f).unwrap();
        pmu.set_term(&mut encoding, "umask", 3).unwrap();
        assert_eq!(encoding.config, 0x2_0000_038f);
        assert_eq!(
            pmu.set_term(&mut encoding, "umask", 0x100),
            Err(TermError::TooLarge { max: 0xff })
        );
        assert_eq!(pmu.set_term(&mut encoding, "../type", 1), Err(TermError::Unknown));
    }

    #[test]
    fn scale_and_unit_belong_to_their_event() {
        let (_root, sysfs) = mock(&[
            ("power/type", "23"),
            ("power/cpumask", "0,16"),
            ("power/events/energy-pkg", "event=0x02"),
            ("power/events/energy-pkg.scale", "2.3283064365386962890625e-10"),
            ("power/events/energy-pkg.unit", "Joules"),
        ]);
        let pmu = sysfs.pmu("power").unwrap();
        assert_eq!(pmu.aliases().len(), 1);
        let unit = pmu.alias("Energy-Pkg").unwrap().unit.unwrap();
        assert_eq!((unit.scale, &*unit.name), (2f64.powi(-32), "Joules"));
        assert!(sysfs.core_pmus().is_empty());
    }

    #[test]
    fn a_hybrid_part_has_two_core_pmus_with_the_big_core_first() {
        let (_root, sysfs) = mock(&[
            ("cpu_atom/type", "10"),
            ("cpu_atom/cpus", "12-19"),
            ("cpu_core/type", "4"),
            ("cpu_core/cpus", "0-11"),
            ("software/type", "1"),
        ]);
        let names: Vec<_> = sysfs.core_pmus().iter().map(|pmu| pmu.name().to_owned()).collect();
        assert_eq!(names, ["cpu_core", "cpu_atom"]);
    }

    #[test]
    fn a_core_pmu_without_cpus_is_left_out() {
        let (_root, sysfs) = mock(&[
            ("cpu_atom/type", "10"),
            ("cpu_atom/cpus", ""),
            ("cpu_core/type", "4"),
            ("cpu_core/cpus", "0-11"),
        ]);
        let names: Vec<_> = sysfs.core_pmus().iter().map(|pmu| pmu.name().to_owned()).collect();
        assert_eq!(names, ["cpu_core"]);
    }
}
