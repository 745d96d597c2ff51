//! The crate from outside. Expected values come from the vendors' manuals and Linux's drivers.

mod addresses;
mod cpuid;
mod encoding;
mod errata;
mod placement;
mod programs;
mod round_trip;

use pmukit_core::{CoreType, CounterSet, Family, Pmu, Request};
use pmukit_x86::X86Pmu;

const CPUS: [&str; 20] = [
    "p5",
    "winchip",
    "c3",
    "p6",
    "coreduo",
    "p4",
    "prescott",
    "core2",
    "nehalem",
    "haswell",
    "skylake",
    "silvermont",
    "sapphirerapids",
    "gracemont",
    "skymont",
    "k8",
    "10h",
    "15h",
    "zen2",
    "zen4",
];

fn cpu(name: &str) -> X86Pmu {
    let intel = |version| Family::Intel { version };
    let (identity, family, general, fixed) = match name {
        "p5" => ("GenuineIntel-5-2", Family::P5, 2, 0),
        "winchip" => ("CentaurHauls-5-8", Family::WinChip2, 2, 0),
        "c3" => ("CentaurHauls-6-7", Family::ViaC3, 2, 0),
        "p6" => ("GenuineIntel-6-8", Family::P6, 2, 0),
        "coreduo" => ("GenuineIntel-6-E", intel(1), 2, 0),
        "p4" => ("GenuineIntel-15-2", Family::NetBurst, 18, 0),
        "prescott" => ("GenuineIntel-15-4", Family::NetBurst, 18, 0),
        "core2" => ("GenuineIntel-6-17", intel(2), 2, 3),
        "nehalem" => ("GenuineIntel-6-1A", intel(3), 4, 3),
        "haswell" => ("GenuineIntel-6-3C", intel(3), 4, 3),
        "broadwell" => ("GenuineIntel-6-4F", intel(3), 4, 3),
        "knightslanding" => ("GenuineIntel-6-57", intel(3), 2, 3),
        "skylake" => ("GenuineIntel-6-5E", intel(4), 4, 3),
        "silvermont" => ("GenuineIntel-6-37", intel(3), 2, 3),
        "sapphirerapids" => ("GenuineIntel-6-8F", intel(5), 8, 4),
        "gracemont" => ("GenuineIntel-6-97", intel(5), 6, 3),
        "skymont" => ("GenuineIntel-6-BD", intel(6), 8, 7),
        "k8" => ("AuthenticAMD-15-5", Family::Amd, 4, 0),
        "10h" => ("AuthenticAMD-16-2", Family::Amd, 4, 0),
        "15h" => ("AuthenticAMD-21-1", Family::Amd, 6, 0),
        "zen2" => ("AuthenticAMD-23-31", Family::Amd, 6, 0),
        "zen4" => ("AuthenticAMD-25-11", Family::Amd, 6, 0),
        "zen5" => ("AuthenticAMD-26-02", Family::Amd, 6, 0),
        _ => panic!("no test CPU is called {name}"),
    };
    let mut pmu = Pmu::new(name.to_owned().into(), family, CounterSet::first(general, fixed));
    pmu.identity = Some(identity.parse().unwrap());
    match name {
        "broadwell" | "skylake" => pmu.counters_without_smt = Some(CounterSet::first(8, 3)),
        "gracemont" => pmu.core_type = Some(CoreType { kind: CoreType::ATOM, native_model: 1 }),
        "skymont" => {
            pmu.core_type = Some(CoreType { kind: CoreType::ATOM, native_model: 3 });
            pmu.counters = CounterSet::new(0xff, 0b111_0111);
        }
        _ => {}
    }
    X86Pmu::new(&pmu).unwrap()
}

/// Requests from raw codes in hexadecimal, parted by spaces. `config1` follows a slash.
fn requests(pmu: &X86Pmu, codes: &str) -> Vec<Request> {
    let hex = |digits: &str| u64::from_str_radix(&digits.replace('_', ""), 16).unwrap();
    let request = |code: &str| {
        let (config, config1) = code.split_once('/').unwrap_or((code, "0"));
        pmu.request_from_perf(hex(config), hex(config1)).unwrap()
    };
    codes.split_whitespace().map(request).collect()
}

/// Pentium 4 events as perf codes them.
mod p4 {
    pub(crate) const INSTRUCTIONS: &str = "4c000200_00000000";
    pub(crate) const UOPS: &str = "4e000200_00000000";
    pub(crate) const MISPREDICTIONS: &str = "54000200_00000000";
    pub(crate) const L1_MISSES: &str = "4a000200_00000001";
    pub(crate) const L2_MISSES: &str = "4a000200_00000002";
}
