//! The description of the machine's processors.

use std::fmt;
use std::path::Path;

use super::{cpuid, linux};

/// The machine's processors. What the system does not tell is `None`, or missing from a list.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Processor {
    /// Such as `GenuineIntel`, `Arm` or `IBM`.
    pub vendor: Option<String>,
    /// Such as `Intel(R) Xeon(R) Gold 6148 CPU @ 2.40GHz` or `POWER9`.
    pub model: Option<String>,
    /// The logical CPUs that are online.
    pub cpus: Option<u32>,
    /// Their cores.
    pub cores: Option<u32>,
    /// Their packages.
    pub packages: Option<u32>,
    /// The nominal clock, in hertz.
    pub base_hz: Option<u64>,
    /// The highest clock of any core, in hertz.
    pub max_hz: Option<u64>,
    /// The first CPU's clock as the kernel last saw it, in hertz.
    pub current_hz: Option<u64>,
    /// Each different cache, nearest first. A hybrid processor has several at one level.
    pub caches: Vec<Cache>,
    /// The TLBs of the core that was asked. Only x86 describes them.
    pub tlbs: Vec<Tlb>,
    /// Whether this is a virtual machine, in which case the rest is what the hypervisor claims.
    pub hypervisor: Option<Hypervisor>,
}

impl Processor {
    /// Asks the kernel and, on x86, CPUID. On Linux that reads several files for each CPU.
    pub fn detect() -> Self {
        let from_cpuid = pmukit_x86::cpuid::native().map(cpuid::describe).unwrap_or_default();
        #[cfg(target_os = "freebsd")]
        let from_cpuid = from_cpuid.or(Self::from_sysctl());
        linux::describe(Path::new("/")).or(from_cpuid)
    }

    #[cfg(target_os = "freebsd")]
    fn from_sysctl() -> Self {
        use pmukit_hwpmc::process::setting;
        let hertz = |name| setting(name).map(|megahertz| u64::from(megahertz) * 1_000_000);
        Self {
            cpus: setting(c"hw.ncpu"),
            cores: setting(c"kern.smp.cores"),
            base_hz: hertz(c"hw.clockrate"),
            current_hz: hertz(c"dev.cpu.0.freq"),
            ..Self::default()
        }
    }

    fn or(self, other: Self) -> Self {
        Self {
            vendor: self.vendor.or(other.vendor),
            model: self.model.or(other.model),
            cpus: self.cpus.or(other.cpus),
            cores: self.cores.or(other.cores),
            packages: self.packages.or(other.packages),
            base_hz: self.base_hz.or(other.base_hz),
            max_hz: self.max_hz.or(other.max_hz),
            current_hz: self.current_hz.or(other.current_hz),
            caches: if self.caches.is_empty() { other.caches } else { self.caches },
            tlbs: if self.tlbs.is_empty() { other.tlbs } else { self.tlbs },
            hypervisor: self.hypervisor.or(other.hypervisor),
        }
    }
}

/// What a cache or TLB serves. It prints in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Contents {
    /// Loads and stores.
    Data,
    /// Loads only.
    Loads,
    /// Stores only.
    Stores,
    /// Instruction fetches.
    Instructions,
    /// Data and instructions.
    Unified,
}

/// One kind of cache. It prints as `L1 data: 48 KiB, 12-way, 64-byte lines, 8 of them`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Cache {
    /// 1 is nearest to the core.
    pub level: u8,
    /// What it holds.
    pub contents: Contents,
    /// The size of one, in bytes.
    pub size: Option<u64>,
    /// The size of a line, in bytes.
    pub line_size: Option<u32>,
    /// Its associativity.
    pub ways: Option<u32>,
    /// How many the machine has.
    pub instances: Option<u32>,
}

/// One translation lookaside buffer. It prints as `L1 data: 64 entries for 4 KiB pages, 4-way`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Tlb {
    /// 1 is nearest to the core. Intel's older descriptions often leave it out.
    pub level: Option<u8>,
    /// Whose addresses it translates.
    pub contents: Contents,
    /// The sizes of page that share its entries, in bytes.
    pub page_sizes: Vec<u64>,
    /// How many translations it holds.
    pub entries: u32,
    /// Its associativity, which equals `entries` if it is fully associative.
    pub ways: Option<u32>,
}

/// What the system says of running under a hypervisor. It prints as `none`, `present` or the name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hypervisor {
    /// There is none, or it hides itself.
    Absent,
    /// There is one, with this name if it gives any.
    Present(Option<String>),
}

/// A size in the largest binary unit that keeps it whole.
struct Bytes(u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = ["bytes", "KiB", "MiB", "GiB"];
        let power = (self.0.trailing_zeros() as usize / 10).min(units.len() - 1);
        write!(f, "{} {}", self.0 >> (10 * power), units[power])
    }
}

impl fmt::Display for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Data => "data",
            Self::Loads => "loads",
            Self::Stores => "stores",
            Self::Instructions => "instructions",
            Self::Unified => "unified",
        })
    }
}

impl fmt::Display for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "L{} {}: ", self.level, self.contents)?;
        match self.size {
            Some(size) => Bytes(size).fmt(f)?,
            None => f.write_str("size unknown")?,
        }
        let instances = self.instances.filter(|&instances| instances > 1);
        [(self.ways, "-way"), (self.line_size, "-byte lines"), (instances, " of them")]
            .into_iter()
            .try_for_each(|(figure, what)| figure.map_or(Ok(()), |it| write!(f, ", {it}{what}")))
    }
}

impl fmt::Display for Tlb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.level.map_or(Ok(()), |level| write!(f, "L{level} "))?;
        let pages: Vec<_> = self.page_sizes.iter().map(|&size| Bytes(size).to_string()).collect();
        write!(f, "{}: {} entries for {} pages", self.contents, self.entries, pages.join(" or "))?;
        match self.ways {
            Some(ways) if ways == self.entries => f.write_str(", fully associative"),
            Some(ways) => write!(f, ", {ways}-way"),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Hypervisor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Absent => "none",
            Self::Present(name) => name.as_deref().unwrap_or("present"),
        })
    }
}
