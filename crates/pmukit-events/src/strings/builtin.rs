//! The events that need no table: perf's generic, software and cache events, raw codes, and the
//! registers that count by themselves.

use alloc::string::{String, ToString};
use core::fmt;

use pmukit_core::{EnergyDomain, FreeRunning, GenericEvent, PerfEncoding, PerfType};

/// An event whose name means the same on every CPU. It prints as perf's name for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Builtin {
    /// Such as `cycles`.
    Hardware(GenericEvent),
    /// Such as `page-faults`, with perf's `config`.
    Software(u64),
    /// Such as `dTLB-store-misses`, with perf's `config`.
    Cache(u64),
    /// Such as `r1a8`.
    Raw(u64),
    /// Such as `tsc` or `energy-pkg`.
    FreeRunning(FreeRunning),
}

const fn energy(domain: EnergyDomain) -> Builtin {
    Builtin::FreeRunning(FreeRunning::Energy(domain))
}

/// An event's first name is the one that is printed.
const NAMES: &[(&str, Builtin)] = &[
    ("cycles", Builtin::Hardware(GenericEvent::Cycles)),
    ("cpu-cycles", Builtin::Hardware(GenericEvent::Cycles)),
    ("instructions", Builtin::Hardware(GenericEvent::Instructions)),
    ("cache-references", Builtin::Hardware(GenericEvent::CacheReferences)),
    ("cache-misses", Builtin::Hardware(GenericEvent::CacheMisses)),
    ("branches", Builtin::Hardware(GenericEvent::Branches)),
    ("branch-instructions", Builtin::Hardware(GenericEvent::Branches)),
    ("branch-misses", Builtin::Hardware(GenericEvent::BranchMisses)),
    ("bus-cycles", Builtin::Hardware(GenericEvent::BusCycles)),
    ("stalled-cycles-frontend", Builtin::Hardware(GenericEvent::StalledCyclesFrontend)),
    ("idle-cycles-frontend", Builtin::Hardware(GenericEvent::StalledCyclesFrontend)),
    ("stalled-cycles-backend", Builtin::Hardware(GenericEvent::StalledCyclesBackend)),
    ("idle-cycles-backend", Builtin::Hardware(GenericEvent::StalledCyclesBackend)),
    ("ref-cycles", Builtin::Hardware(GenericEvent::RefCycles)),
    ("cpu-clock", Builtin::CPU_CLOCK),
    ("task-clock", Builtin::TASK_CLOCK),
    ("page-faults", Builtin::Software(2)),
    ("faults", Builtin::Software(2)),
    ("context-switches", Builtin::Software(3)),
    ("cs", Builtin::Software(3)),
    ("cpu-migrations", Builtin::Software(4)),
    ("migrations", Builtin::Software(4)),
    ("minor-faults", Builtin::Software(5)),
    ("major-faults", Builtin::Software(6)),
    ("alignment-faults", Builtin::Software(7)),
    ("emulation-faults", Builtin::Software(8)),
    ("dummy", Builtin::Software(9)),
    ("cgroup-switches", Builtin::Software(11)),
    ("tsc", Builtin::FreeRunning(FreeRunning::Tsc)),
    ("aperf", Builtin::FreeRunning(FreeRunning::Aperf)),
    ("mperf", Builtin::FreeRunning(FreeRunning::Mperf)),
    ("energy-pkg", energy(EnergyDomain::Package)),
    ("energy-cores", energy(EnergyDomain::Cores)),
    ("energy-gpu", energy(EnergyDomain::Graphics)),
    ("energy-ram", energy(EnergyDomain::Dram)),
    ("energy-psys", energy(EnergyDomain::Platform)),
];

/// By perf's number: each cache's names, and a bit for each operation that it has.
const CACHES: [(&[&str], u8); 7] = [
    (&["L1-dcache", "l1-d", "l1d", "L1-data"], 0b111),
    (&["L1-icache", "l1-i", "l1i", "L1-instruction"], 0b101),
    (&["LLC"], 0b111),
    (&["dTLB", "d-tlb", "Data-TLB"], 0b111),
    (&["iTLB", "i-tlb", "Instruction-TLB"], 0b001),
    (&["branch", "bpu", "btb", "bpc"], 0b001),
    (&["node"], 0b111),
];
const OPERATIONS: [&[&str]; 3] = [
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &["prefetch", "prefetches", "speculative-read", "speculative-load"],
];
const RESULTS: [&[&str]; 2] = [&["refs", "reference", "ops", "access"], &["misses", "miss"]];

impl Builtin {
    /// `cpu-clock`, in nanoseconds.
    pub const CPU_CLOCK: Self = Self::Software(0);
    /// `task-clock`, in nanoseconds.
    pub const TASK_CLOCK: Self = Self::Software(1);

    /// The event that perf calls `name`, in any letter case.
    #[inline]
    pub fn named(name: &str) -> Option<Self> {
        // Nearly every vendor's name has one of these early on, and no name here has any.
        if name.bytes().any(|byte| byte == b'_' || byte == b'.') {
            return None;
        }
        let listed = NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        listed.map(|&(_, event)| event).or_else(|| raw(name)).or_else(|| cache(name))
    }

    /// Every event but the raw codes under each of its usual names, the printed name first.
    pub fn all() -> impl Iterator<Item = (String, Self)> {
        let configs =
            (0..7).flat_map(|cache| (0..6).map(move |n| cache | (n / 2) << 8 | (n % 2) << 16));
        let caches = configs.filter(|&config| is_possible(config)).map(Self::Cache);
        let listed = NAMES.iter().map(|&(name, event)| (name.to_string(), event));
        listed.chain(caches.map(|event| (event.to_string(), event)))
    }

    /// Its encoding on a machine with one core PMU. The kernel numbers the PMUs of the
    /// free-running registers at boot, so they have none here.
    pub fn perf_encoding(self) -> Option<PerfEncoding> {
        let (kind, config) = match self {
            Self::Hardware(event) => (PerfType::HARDWARE, event as u64),
            Self::Software(config) => (PerfType::SOFTWARE, config),
            Self::Cache(config) => (PerfType::CACHE, config),
            Self::Raw(config) => (PerfType::RAW, config),
            Self::FreeRunning(_) => return None,
        };
        Some(PerfEncoding::new(kind, config))
    }
}

impl fmt::Display for Builtin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (*self, NAMES.iter().find(|(_, event)| event == self)) {
            (_, Some((name, _))) => f.write_str(name),
            (Self::Raw(config), _) => write!(f, "r{config:x}"),
            (Self::Cache(config), _) if is_possible(config) => {
                let [cache, operation, result, ..] = config.to_le_bytes().map(usize::from);
                let operation = OPERATIONS[operation][usize::from(result == 0)];
                write!(f, "{}-{operation}{}", CACHES[cache].0[0], ["", "-misses"][result])
            }
            (Self::Software(config), _) => write!(f, "software/config={config}/"),
            (other, _) => write!(f, "{other:?}"),
        }
    }
}

fn raw(name: &str) -> Option<Builtin> {
    let digits = name.strip_prefix(['r', 'R'])?;
    let digits = digits.strip_prefix("0x").or(digits.strip_prefix("0X")).unwrap_or(digits);
    u64::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+')).map(Builtin::Raw)
}

pub(super) fn is_possible(config: u64) -> bool {
    let [cache, operation, ..] = config.to_le_bytes();
    let operations = CACHES.get(usize::from(cache)).map_or(0, |&(_, operations)| operations);
    operation < 3 && operations >> operation & 1 == 1 && config >> 16 < 2
}

/// `CACHE-OPERATION-RESULT`. Without an operation it means loads, and without a result accesses.
fn cache(name: &str) -> Option<Builtin> {
    let (cache, rest) = leading(name, CACHES.iter().map(|&(names, _)| names))?;
    if rest.is_empty() {
        return None;
    }
    let (operation, rest) = leading(rest, OPERATIONS.into_iter()).unwrap_or((0, rest));
    let (result, rest) = leading(rest, RESULTS.into_iter()).unwrap_or((0, rest));
    let config = cache | operation << 8 | result << 16;
    (rest.is_empty() && is_possible(config)).then_some(Builtin::Cache(config))
}

/// The number of the choice that has a name with which `text` starts, and what follows its hyphen.
fn leading(
    text: &str,
    choices: impl Iterator<Item = &'static [&'static str]>,
) -> Option<(u64, &str)> {
    (0..).zip(choices).find_map(|(number, names)| {
        names.iter().find_map(|name| {
            let (start, rest) = text.split_at_checked(name.len())?;
            let after = rest.strip_prefix('-').filter(|after| !after.is_empty());
            let rest = if rest.is_empty() { rest } else { after? };
            start.eq_ignore_ascii_case(name).then_some((number, rest))
        })
    })
}
