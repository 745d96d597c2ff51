//! The registers around the counters (prefetchers, turbo, power limits, temperature), and a made-up
//! workload that answers to some of them.

use pmukit_core::EnergyDomain;

use crate::bank::{Bank, Behaviour, bit};
use crate::model::Design;
use crate::{Burst, Model, Signal};

const MISC_ENABLE: u32 = 0x1a0;
const INTEL_PREFETCH: u32 = 0x1a4;
const POWER_LIMIT: u32 = 0x610;
const AMD_PREFETCH: u32 = 0xc000_0108;
const HWCR: u32 = 0xc001_0015;

/// Core 2's four prefetchers, in MISC_ENABLE.
const OLD_PREFETCH: u64 = 1 << 9 | 1 << 19 | 1 << 37 | 1 << 39;
const NO_TURBO: u32 = 38;
const NO_BOOST: u32 = 25;

fn setting(bank: &mut Bank, address: u32, value: u64, valid: u64, lock: u64) {
    bank.declare(address, Behaviour::Setting { valid: valid | value | lock, lock });
    bank.set(address, value);
}

fn is_recent_intel(model: Model) -> bool {
    matches!(model, Model::Skylake | Model::SkylakeX | Model::SapphireRapids | Model::AlderLake)
}

pub(crate) fn declare_core(bank: &mut Bank, model: Model, design: Design) {
    let counters_available = 1 << 7;
    match design {
        Design::NetBurst => setting(bank, MISC_ENABLE, counters_available, 1 << 9 | 1 << 19, 0),
        Design::Intel(_) if model == Model::Core2 => {
            setting(bank, MISC_ENABLE, counters_available, OLD_PREFETCH | 1 << NO_TURBO, 0);
        }
        Design::Intel(design) => {
            let prefetchers = match model {
                Model::Skylake | Model::SkylakeX => 0xf,
                _ if design.front_end => 0x2f,
                _ => 0x3d,
            };
            setting(bank, INTEL_PREFETCH, 0, prefetchers, 0);
            setting(bank, MISC_ENABLE, counters_available | 1, 1 << NO_TURBO, 0);
            setting(bank, 0x3a, 5, 0, 1); // FEATURE_CONTROL, locked as firmware leaves it
            setting(bank, 0x48, 0, 7, 0); // SPEC_CTRL
            setting(bank, 0x1b0, 6, 0xf, 0); // ENERGY_PERF_BIAS
            setting(bank, 0x774, 0x8000_0f08, 0x7ff_ffff_ffff, 0); // HWP_REQUEST
            bank.declare_constant(0x34, 3); // SMI_COUNT
            bank.declare_constant(0x19c, 0x8837_0000); // THERM_STATUS: 55 degrees to go
        }
        Design::Zen { global_control } => {
            setting(bank, HWCR, 0x100_0010, 1 << NO_BOOST | 1 << 30, 0);
            setting(bank, 0x48, 0, 7, 0);
            if global_control {
                setting(bank, AMD_PREFETCH, 0, 0x2f, 0);
            }
        }
        Design::P6 | Design::K8 => {}
    }
}

pub(crate) fn declare_package(bank: &mut Bank, model: Model) {
    if is_recent_intel(model) {
        setting(bank, POWER_LIMIT, 0x42_8280_00dc_8208, 0xff_ffff_00ff_ffff, 1 << 63); // 65 W, 80 W
        setting(bank, 0x620, 0x0818, 0x7f7f, 0); // UNCORE_RATIO_LIMIT
        setting(bank, 0x770, 0, 0, 1); // PM_ENABLE
        bank.declare_constant(0xce, 0x0800_0000_0a00); // PLATFORM_INFO: 1000 MHz, like the TSC
        bank.declare_constant(0x1a2, 0x64_0000); // TEMPERATURE_TARGET: 100 degrees
        bank.declare_constant(0x1ad, 0x0f0f_0f0f); // TURBO_RATIO_LIMIT
        bank.declare_constant(0x1b1, 0x34_0000); // PACKAGE_THERM_STATUS
        bank.declare_constant(0x614, 0x208); // PKG_POWER_INFO
    }
}

/// What a core does in `nanoseconds`. It is busy for three quarters of them, at 1 GHz or with turbo
/// at 1.5. Each prefetcher that is off costs cache misses and instructions.
pub(crate) fn workload(core: &Bank, model: Model, nanoseconds: u64) -> Vec<Burst> {
    let prefetchers = core.get(INTEL_PREFETCH) | core.get(AMD_PREFETCH);
    let off = u64::from((prefetchers | core.get(MISC_ENABLE) & OLD_PREFETCH).count_ones());
    let has_turbo = !bit(core.get(MISC_ENABLE), NO_TURBO) && !bit(core.get(HWCR), NO_BOOST);
    let busy = nanoseconds / 4 * 3;
    let cycles = if has_turbo { busy / 2 * 3 } else { busy };
    let instructions = cycles / 5 * (10 - off);
    let codes = match model {
        Model::P6 => [(0x79, 0), (0xc4, 0), (0xc5, 0), (0x2e, 0xf), (0x24, 0)],
        _ if model.is_amd() => [(0x76, 0), (0xc2, 0), (0xc3, 0), (0x60, 0xff), (0x64, 9)],
        _ => [(0x3c, 0), (0xc4, 0), (0xc5, 0), (0x2e, 0x4f), (0x2e, 0x41)],
    };
    // Cycles, branches, their misses, cache references and their misses.
    let counts = [
        cycles,
        instructions / 5,
        instructions / 500,
        instructions / 50,
        instructions / 500 * (1 + off),
    ];
    let events = codes.map(|(code, mask)| Signal::event(code, mask)).into_iter().zip(counts);
    let others = [
        (Signal::INSTRUCTIONS, instructions),
        (Signal::REFERENCE_CYCLES, busy),
        (Signal::Mperf, busy),
        (Signal::Aperf, cycles),
    ];
    events.chain(others).map(|(signal, count)| Burst::of(signal, count)).collect()
}

/// The power of a domain, which keeps to the package's long-term limit.
pub(crate) fn watts(package: &Bank, domain: EnergyDomain) -> u64 {
    let limit = package.get(POWER_LIMIT);
    let whole = if bit(limit, 15) { ((limit & 0x7fff) / 8).min(60) } else { 60 };
    match domain {
        EnergyDomain::Package => whole,
        EnergyDomain::Platform => whole + 20,
        EnergyDomain::Cores => whole / 2,
        _ => 5,
    }
}
