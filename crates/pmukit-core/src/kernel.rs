//! What a running Linux says of its PMUs, apart from how it is asked.

use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt::Debug;
use core::panic::RefUnwindSafe;

use crate::{CpuSet, Order, PerfEncoding, PerfType, Unit};

const DEVICES: &str = "bus/event_source/devices";

/// The files under Linux's `/sys`, by paths such as `bus/event_source/devices/cpu/type`.
///
/// `pmukit_perf::Sysfs` reads the real ones. A list of paths and texts stands in for them:
///
/// ```
/// use pmukit_core::kernel::KernelPmu;
///
/// let kernel = std::sync::Arc::new(vec![("bus/event_source/devices/msr/type", "20")]);
/// assert_eq!(KernelPmu::all(kernel)[0].perf_type().0, 20);
/// ```
pub trait Kernel: Debug + Send + Sync + RefUnwindSafe {
    /// A file's text without its line end, if it can be read.
    fn read(&self, path: &str) -> Option<String>;

    /// The names in a folder, sorted. There are none if it cannot be read.
    fn list(&self, path: &str) -> Vec<String>;

    /// On FreeBSD, the event names that libpmc can list.
    fn libpmc_names(&self) -> Vec<String> {
        Vec::new()
    }

    /// On FreeBSD, whether libpmc has this event. It has more than it can list.
    fn has_libpmc_name(&self, _name: &str) -> bool {
        false
    }
}

impl<Text: AsRef<str> + Debug + Send + Sync + RefUnwindSafe> Kernel for Vec<(Text, Text)> {
    fn read(&self, path: &str) -> Option<String> {
        self.iter().find(|(known, _)| known.as_ref() == path).map(|(_, text)| text.as_ref().into())
    }

    fn list(&self, path: &str) -> Vec<String> {
        let entry = |(known, _): &(Text, Text)| {
            known
                .as_ref()
                .strip_prefix(path)?
                .strip_prefix('/')?
                .split('/')
                .next()
                .map(String::from)
        };
        let mut names: Vec<_> = self.iter().filter_map(entry).collect();
        names.order();
        names.dedup();
        names
    }
}

/// One PMU as the kernel describes it.
#[derive(Clone, Debug)]
pub struct KernelPmu {
    name: String,
    perf_type: PerfType,
    core_cpus: Option<CpuSet>,
    package_cpus: Option<CpuSet>,
    kernel: Arc<dyn Kernel>,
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
    /// The PMU of `kernel` with exactly this name.
    pub fn named(kernel: Arc<dyn Kernel>, name: &str) -> Option<Self> {
        let read = |file| kernel.read(&format!("{DEVICES}/{}/{file}", plain(name)?));
        let perf_type = PerfType(read("type")?.parse().ok()?);
        let list = |file| read(file)?.parse().ok();
        let (core_cpus, package_cpus) = (list("cpus"), list("cpumask"));
        Some(Self { name: name.into(), perf_type, core_cpus, package_cpus, kernel })
    }

    /// Every PMU of `kernel`, by name.
    pub fn all(kernel: Arc<dyn Kernel>) -> Vec<Self> {
        kernel.list(DEVICES).iter().filter_map(|name| Self::named(kernel.clone(), name)).collect()
    }

    /// The text of a file in its folder, such as `caps/max_precise`.
    pub fn read(&self, file: &str) -> Option<String> {
        self.kernel.read(&format!("{DEVICES}/{}/{file}", self.name))
    }

    fn list(&self, folder: &str) -> Vec<String> {
        self.kernel.list(&format!("{DEVICES}/{}/{folder}", self.name))
    }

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
        self.list("format")
    }

    /// Puts `value` in the field `term` of `encoding`, in place of what was there.
    pub fn set_term(
        &self,
        encoding: &mut PerfEncoding,
        term: &str,
        value: u64,
    ) -> Result<(), TermError> {
        let format = plain(term).and_then(|term| self.read(&format!("format/{term}")));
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
        self.list("events")
            .into_iter()
            .filter(|name| !ATTRIBUTES.iter().any(|ending| name.ends_with(ending)))
    }

    fn read_alias(&self, name: String) -> Option<Alias> {
        let file = |ending| self.read(&format!("events/{name}{ending}"));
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

/// `name`, unless in a path it would lead to another folder.
fn plain(name: &str) -> Option<&str> {
    (!matches!(name, "" | "." | "..") && !name.contains(['/', '\\'])).then_some(name)
}
