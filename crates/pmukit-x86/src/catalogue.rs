//! Every register that a PMU has, by name and by address.

use alloc::string::ToString;
use alloc::vec::Vec;

use pmukit_core::{Counter, CounterSet, Register, RegisterAddress};

use crate::amd::{self, Amd};
use crate::extra;
use crate::intel::{self, Intel};
use crate::microarchitecture::Microarchitecture;
use crate::netburst::{self, wiring};
use crate::pentium::Pentium;
use crate::pmu::{Scheme, X86Pmu};

/// What a register holds, which decides how it is decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Contents {
    Selector(Counter),
    PentiumSelectors(Pentium),
    Count(Counter),
    FixedControl,
    /// A bit for each counter, which means this when it is set.
    CounterBits(&'static str),
    /// The same, with the other bits of Intel's status.
    StatusBits(&'static str),
    Extra,
    Escr,
    Cccr(Counter),
    ReplayEnable,
    ReplayMatrix,
    Capabilities,
    Metrics,
    MiscEnable,
    EnergyUnits,
    Energy,
    Cycles(&'static str),
}

type Catalogue = Vec<(Register, Contents)>;

const fn named(name: &'static str, address: u32, contents: Contents) -> (Register, Contents) {
    (Register::new(name, RegisterAddress(address)), contents)
}

const TIME_STAMP: (Register, Contents) =
    named("TSC", 0x10, Contents::Cycles("reference cycles since reset"));
const FREQUENCY: [(Register, Contents); 2] = [
    named("MPERF", 0xe7, Contents::Cycles("reference cycles while awake")),
    named("APERF", 0xe8, Contents::Cycles("actual cycles while awake")),
];
const MISC_ENABLE: (Register, Contents) = named("IA32_MISC_ENABLE", 0x1a0, Contents::MiscEnable);
const INTEL_ENERGY: [(Register, Contents); 6] = [
    named("MSR_RAPL_POWER_UNIT", 0x606, Contents::EnergyUnits),
    named("MSR_PKG_ENERGY_STATUS", 0x611, Contents::Energy),
    named("MSR_DRAM_ENERGY_STATUS", 0x619, Contents::Energy),
    named("MSR_PP0_ENERGY_STATUS", 0x639, Contents::Energy),
    named("MSR_PP1_ENERGY_STATUS", 0x641, Contents::Energy),
    named("MSR_PLATFORM_ENERGY_STATUS", 0x64d, Contents::Energy),
];
const AMD_ENERGY: [(Register, Contents); 3] = [
    named("RAPL_POWER_UNIT", 0xc001_0299, Contents::EnergyUnits),
    named("CORE_ENERGY_STATUS", 0xc001_029a, Contents::Energy),
    named("PKG_ENERGY_STATUS", 0xc001_029b, Contents::Energy),
];

const ENABLED: Contents = Contents::CounterBits("enabled");

impl X86Pmu {
    /// The registers of the counters, and those for time, frequency and energy that processors of
    /// this kind have. A register with two addresses comes twice, the usual one first.
    pub fn all_registers(&self) -> Vec<Register> {
        self.catalogue().into_iter().map(|(register, _)| register).collect()
    }

    /// The register at `address`.
    pub fn register_at(&self, address: RegisterAddress) -> Option<Register> {
        self.all_registers().into_iter().find(|register| register.address() == address)
    }

    /// The register called `name`, in any letter case and with or without `MSR_`, `IA32_` or `PERF_`.
    /// Whatever the vendor, `evtselN` is counter N's selector, and `evtsel` the first of them.
    pub fn register_named(&self, name: &str) -> Option<Register> {
        let name = name.trim().to_ascii_uppercase();
        let name = without_prefix(&name);
        let matches = |&(register, contents): &(Register, Contents)| {
            let selector = name.strip_prefix("EVTSEL").is_some_and(|number| match contents {
                Contents::Selector(counter) => {
                    number.is_empty() || number.parse() == Ok(counter.number())
                }
                Contents::PentiumSelectors(_) => number.is_empty(),
                _ => false,
            });
            selector || without_prefix(&register.to_string()) == name
        };
        self.catalogue().into_iter().find(matches).map(|(register, _)| register)
    }

    pub(crate) fn catalogue(&self) -> Catalogue {
        let counters = self.every_counter();
        let mut all = Catalogue::new();
        match self.scheme {
            Scheme::Pentium(pentium) => {
                all.push((pentium.selector(0).0, Contents::PentiumSelectors(pentium)));
            }
            Scheme::NetBurst(netburst) => {
                all.extend(netburst.escrs().map(|escr| (escr.register, Contents::Escr)));
                let cccr = |counter| (wiring::cccr_register(counter), Contents::Cccr(counter));
                all.extend(counters.iter().map(cccr));
                all.push((netburst::PEBS_ENABLE, Contents::ReplayEnable));
                all.push((netburst::PEBS_MATRIX_VERT, Contents::ReplayMatrix));
                all.push(MISC_ENABLE);
            }
            Scheme::Intel(intel) => add_intel(&mut all, intel, counters),
            Scheme::Amd(amd) => add_amd(&mut all, amd, counters),
        }
        let count = |counter| (self.counter_read(counter).register, Contents::Count(counter));
        let counts: Catalogue = counters.iter().map(count).collect();
        all.splice(0..0, counts);
        all.push(TIME_STAMP);
        all
    }
}

fn without_prefix(name: &str) -> &str {
    ["MSR_", "IA32_", "PERF_"]
        .into_iter()
        .fold(name, |name, prefix| name.strip_prefix(prefix).unwrap_or(name))
}

fn add_intel(all: &mut Catalogue, intel: Intel, counters: CounterSet) {
    use Microarchitecture::{Bonnell, Core2, CoreDuo, Nehalem, P6, Westmere};
    let selector = |intel: Intel, counter: Counter| {
        (intel.selector(counter.number()), Contents::Selector(counter))
    };
    all.extend(counters.general().iter().map(|counter| selector(intel, counter)));
    if intel.version == 0 {
        return;
    }
    // Version 6 keeps the old addresses of the counters that had them.
    let older = Intel { version: intel.version.min(5), ..intel };
    if intel.version >= 6 {
        for counter in (counters & CounterSet::first(8, 4)).iter() {
            all.push((older.counter(counter), Contents::Count(counter)));
            all.extend((!counter.is_fixed()).then(|| selector(older, counter)));
        }
    }
    if intel.has_global_control() {
        all.extend([
            (intel::FIXED_CONTROL, Contents::FixedControl),
            (intel::GLOBAL_STATUS, Contents::StatusBits("overflowed")),
            (intel::GLOBAL_CONTROL, ENABLED),
            (intel::STATUS_CLEAR, Contents::StatusBits("overflow to be cleared")),
            (intel::CAPABILITIES, Contents::Capabilities),
        ]);
    }
    if intel.version >= 4 {
        all.push((intel::STATUS_SET, Contents::StatusBits("overflow to be set")));
        all.push((intel::IN_USE, Contents::CounterBits("in use")));
    }
    if intel::has_metrics(counters) {
        all.push((intel::METRICS, Contents::Metrics));
    }
    for event in extra::events(intel.core) {
        if !all.contains(&(event.register, Contents::Extra)) {
            all.push((event.register, Contents::Extra));
        }
    }
    if intel.core == Microarchitecture::Unknown && intel.version >= 3 {
        all.extend(extra::USUAL_REGISTERS.map(|register| (register, Contents::Extra)));
    }
    all.push(MISC_ENABLE);
    all.extend(FREQUENCY);
    if intel.version >= 3
        && !matches!(intel.core, P6 | CoreDuo | Core2 | Bonnell | Nehalem | Westmere)
    {
        let alias = |counter: Counter| {
            (Intel::full_width_counter(counter.number()), Contents::Count(counter))
        };
        all.extend((counters.general() & older.counters()).iter().map(alias));
        all.extend(INTEL_ENERGY);
    }
}

fn add_amd(all: &mut Catalogue, amd: Amd, counters: CounterSet) {
    let selector =
        |amd: Amd, counter: Counter| (amd.selector(counter.number()), Contents::Selector(counter));
    all.extend(counters.iter().map(|counter| selector(amd, counter)));
    if amd.extended {
        let k7 = Amd { extended: false, ..amd };
        for counter in (counters & k7.counters()).iter() {
            all.push(selector(k7, counter));
            all.push((k7.counter(counter.number()), Contents::Count(counter)));
        }
        all.extend(FREQUENCY);
    }
    if amd.global_control {
        all.extend([
            (amd::GLOBAL_STATUS, Contents::CounterBits("overflowed")),
            (amd::GLOBAL_CONTROL, ENABLED),
            (amd::STATUS_CLEAR, Contents::CounterBits("overflow to be cleared")),
            (amd::STATUS_SET, Contents::CounterBits("overflow to be set")),
        ]);
    }
    if amd.is_zen() {
        all.extend(AMD_ENERGY);
    }
}
