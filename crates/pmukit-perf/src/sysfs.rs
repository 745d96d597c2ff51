//! The PMUs that the kernel describes under `/sys/bus/event_source/devices`.

use std::fs;
use std::path::{Path, PathBuf};

use pmukit_core::{CpuSet, PerfEncoding, PerfType, Unit};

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
        let folder = child(&self.devices(), name)?;
        let perf_type = PerfType(read_line(&folder.join("type"))?.parse().ok()?);
        let list = |file| read_line(&folder.join(file))?.parse().ok();
        let (core_cpus, package_cpus) = (list("cpus"), list("cpumask"));
        Some(KernelPmu { name: name.to_owned(), perf_type, core_cpus, package_cpus, folder })
    }

    /// Every PMU, by name.
    pub fn pmus(&self) -> Vec<KernelPmu> {
        file_names(&self.devices()).iter().filter_map(|name| self.pmu(name)).collect()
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
        pmus.sort_by_key(|pmu| pmu.name != "cpu_core");
        pmus
    }

    /// The CPUs that are online.
    pub fn online_cpus(&self) -> Option<CpuSet> {
        read_line(&self.root.join("devices/system/cpu/online"))?.parse().ok()
    }
}

/// One PMU as the kernel describes it.
#[derive(Clone, Debug)]
pub struct KernelPmu {
    name: String,
    perf_type: PerfType,
    core_cpus: Option<CpuSet>,
    package_cpus: Option<CpuSet>,
    folder: PathBuf,
}

/// An event that the kernel names for a PMU.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Alias {
    /// Its name, as the kernel spells it.
    pub name: String,
    /// Its definition, such as `event=0x3c,umask=0x01`. A value of `?` is the user's to give.
    pub terms: String,
    /// Its scale and unit, if it has either.
    pub unit: Option<Unit>,
    /// It is a level, such as a temperature, so its readings cannot be added or subtracted.
    pub is_snapshot: bool,
}

/// A `key=value` term that a PMU cannot take.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TermError {
    /// The PMU has no such field.
    #[error("the PMU has no such term")]
    Unknown,
    /// The value needs more bits than the field has.
    #[error("the value is too large: the field holds at most {max:#x}")]
    TooLarge {
        /// The largest value that fits.
        max: u64,
    },
    /// The kernel places the field somewhere that pmukit cannot reach.
    #[error("the kernel describes the term as `{0}`, which pmukit cannot encode")]
    Format(String),
}

impl KernelPmu {
    /// Its name, as in `name/terms/`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The `type` that selects it.
    pub fn perf_type(&self) -> PerfType {
        self.perf_type
    }

    /// A core PMU's CPUs on a hybrid or Arm machine, or the CPUs on which an uncore PMU is opened.
    pub fn cpus(&self) -> Option<&CpuSet> {
        self.core_cpus.as_ref().or(self.package_cpus.as_ref())
    }

    /// Whether it belongs to the cores rather than to the kernel or a package.
    pub fn is_core(&self) -> bool {
        self.name == "cpu" || self.core_cpus.is_some()
    }

    /// The names of its fields.
    pub fn terms(&self) -> Vec<String> {
        file_names(&self.folder.join("format"))
    }

    /// Puts `value` in the field `term` of `encoding`, in place of what was there.
    pub fn set_term(
        &self,
        encoding: &mut PerfEncoding,
        term: &str,
        value: u64,
    ) -> Result<(), TermError> {
        let format = child(&self.folder.join("format"), term).and_then(|file| read_line(&file));
        let format = format.ok_or(TermError::Unknown)?;
        let unreadable = || TermError::Format(format.clone());
        let (word, ranges) = format.split_once(':').ok_or_else(unreadable)?;
        let word = match word {
            "config" => &mut encoding.config,
            "config1" => &mut encoding.config1,
            "config2" => &mut encoding.config2,
            _ => return Err(unreadable()),
        };
        let bits = ranges.parse::<CpuSet>().ok().filter(|bits| bits.iter().all(|bit| bit.0 < 64));
        let bits = bits.filter(|bits| !bits.is_empty()).ok_or_else(unreadable)?;
        let max = u64::MAX >> (64 - bits.len());
        if value > max {
            return Err(TermError::TooLarge { max });
        }
        for (from, to) in bits.iter().enumerate() {
            *word = *word & !(1 << to.0) | (value >> from & 1) << to.0;
        }
        Ok(())
    }

    /// The event that the kernel calls `name`, in any letter case.
    pub fn alias(&self, name: &str) -> Option<Alias> {
        self.alias_names()
            .find(|known| known.eq_ignore_ascii_case(name))
            .and_then(|known| self.read_alias(known))
    }

    /// Every event that the kernel names.
    pub fn aliases(&self) -> Vec<Alias> {
        self.alias_names().filter_map(|name| self.read_alias(name)).collect()
    }

    fn alias_names(&self) -> impl Iterator<Item = String> {
        const ATTRIBUTES: [&str; 4] = [".scale", ".unit", ".per-pkg", ".snapshot"];
        file_names(&self.folder.join("events"))
            .into_iter()
            .filter(|name| !ATTRIBUTES.iter().any(|ending| name.ends_with(ending)))
    }

    fn read_alias(&self, name: String) -> Option<Alias> {
        let file = |ending| read_line(&self.folder.join(format!("events/{name}{ending}")));
        // An unreadable scale must not pass for a scale of 1.
        let scale = file(".scale").map(|scale| scale.parse()).transpose().ok()?;
        let unit = match (scale, file(".unit")) {
            (None, None) => None,
            (scale, unit) => {
                Some(Unit { scale: scale.unwrap_or(1.0), name: unit.unwrap_or_default().into() })
            }
        };
        let is_snapshot = file(".snapshot").is_some_and(|flag| flag != "0");
        Some(Alias { terms: file("")?, name, unit, is_snapshot })
    }
}

/// The entry `name` of `folder`, unless the name would lead elsewhere.
fn child(folder: &Path, name: &str) -> Option<PathBuf> {
    (Path::new(name).file_name() == Some(name.as_ref())).then(|| folder.join(name))
}

pub(crate) fn read_line(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

pub(crate) fn file_names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> =
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort_unstable();
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mock(files: &[(&str, &str)]) -> (tempfile::TempDir, Sysfs) {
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
        let names: Vec<_> = sysfs.core_pmus().into_iter().map(|pmu| pmu.name).collect();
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
        let names: Vec<_> = sysfs.core_pmus().into_iter().map(|pmu| pmu.name).collect();
        assert_eq!(names, ["cpu_core"]);
    }
}
