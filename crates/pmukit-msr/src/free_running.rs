//! The registers that count by themselves: the TSC, APERF, MPERF and RAPL. They are only ever read.

use std::time::Duration;

use pmukit_core::{
    Cause, EnergyDomain, Failure, Field, FreeRunning, RegisterAddress, Width, X86Vendor,
};

use crate::device::{Device, TSC};
use crate::processor::Processor;
use crate::widen::Widener;

const MPERF: RegisterAddress = RegisterAddress(0xe7);
pub(crate) const APERF: RegisterAddress = RegisterAddress(0xe8);
const INTEL_UNITS: RegisterAddress = RegisterAddress(0x606);
const AMD_UNITS: RegisterAddress = RegisterAddress(0xc001_0299);
const ENERGY_UNIT: Field = Field::bits("energy unit", 12, 8);

/// Intel models whose unit differs from what the units register says.
const FIXED_DRAM_UNIT: [u8; 8] = [0x3f, 0x4f, 0x55, 0x56, 0x57, 0x6a, 0x6c, 0x85];
const PLATFORM_IN_JOULES: [u8; 2] = [0x8f, 0xcf];
const IN_MICROJOULES: [u8; 4] = [0x37, 0x4a, 0x4c, 0x5a];
/// The family and model of Cascade Lake-AP, whose two dies each have their own registers.
const METERED_BY_DIE: (u16, u8) = (6, 0x55);

/// More than any one register meters.
const MOST_WATTS: f64 = 2_000.0;
/// Energy is reported in units of 2^-32 joules.
const JOULE: u128 = 1 << 32;

/// One free-running register of one CPU.
#[derive(Clone, Debug)]
pub(crate) struct Meter {
    pub(crate) origin: (usize, usize),
    address: RegisterAddress,
    /// What one count is worth, as a fraction.
    worth: (u128, u128),
    pub(crate) widener: Widener,
}

/// Equal for the CPUs that share the register, of which only one must be read.
pub(crate) fn sharing_key(processor: &Processor, kind: FreeRunning) -> u32 {
    match kind {
        FreeRunning::Energy(EnergyDomain::Platform) => 0,
        FreeRunning::Energy(EnergyDomain::Cores) if processor.is_amd() => processor.topology.core,
        // Later parts may list dies too, and still meter the package as a whole.
        FreeRunning::Energy(_)
            if METERED_BY_DIE == (processor.identity.family, processor.identity.model) =>
        {
            processor.topology.die
        }
        FreeRunning::Energy(_) => processor.topology.package,
        _ => processor.cpu.0,
    }
}

/// The units register and the domain's own.
pub(crate) fn energy_registers(
    processor: &Processor,
    domain: EnergyDomain,
) -> Option<(RegisterAddress, RegisterAddress)> {
    let (units, address) = match (processor.is_amd(), domain) {
        (true, EnergyDomain::Package) => (AMD_UNITS, 0xc001_029b),
        (true, EnergyDomain::Cores) => (AMD_UNITS, 0xc001_029a),
        (false, EnergyDomain::Package) => (INTEL_UNITS, 0x611),
        (false, EnergyDomain::Cores) => (INTEL_UNITS, 0x639),
        (false, EnergyDomain::Graphics) => (INTEL_UNITS, 0x641),
        (false, EnergyDomain::Dram) => (INTEL_UNITS, 0x619),
        (false, EnergyDomain::Platform) => (INTEL_UNITS, 0x64d),
        _ => return None,
    };
    let is_family_6 =
        (processor.identity.vendor, processor.identity.family) == (X86Vendor::INTEL, 6);
    // Before Sandy Bridge these numbers could mean other registers.
    let has_rapl = match processor.is_amd() {
        true => processor.identity.family >= 0x17,
        false => is_family_6 && processor.identity.model >= 0x2a || processor.identity.family > 0xf,
    };
    has_rapl.then_some((units, RegisterAddress(address)))
}

fn energy_worth(intel_model: Option<u8>, domain: EnergyDomain, units: u64) -> (u128, u128) {
    let exponent = ENERGY_UNIT.get(units);
    let is_in = |models: &[u8]| intel_model.is_some_and(|model| models.contains(&model));
    match domain {
        EnergyDomain::Dram if is_in(&FIXED_DRAM_UNIT) => (JOULE >> 16, 1),
        EnergyDomain::Platform if is_in(&PLATFORM_IN_JOULES) => (JOULE, 1),
        _ if is_in(&IN_MICROJOULES) => (JOULE << exponent, 1_000_000),
        _ => (JOULE >> exponent, 1),
    }
}

impl Meter {
    /// With `verify`, a register that reads 0 is taken to be absent: all of these have been running
    /// since power-on, and hypervisors and unused RAPL domains answer with zeros.
    pub(crate) fn open(
        device: &dyn Device,
        processor: &Processor,
        kind: FreeRunning,
        origin: (usize, usize),
        verify: bool,
    ) -> Result<Self, Failure> {
        let cpu = processor.cpu;
        let absent = |what: &str| {
            Failure::new(Cause::NoSuchRegister, format!("CPU {cpu} does not meter {what}"))
                .with_remedy("`pmukit doctor` lists what it does meter")
        };
        let cycles = |address| Self {
            origin,
            address,
            worth: (1, 1),
            widener: Widener::of_events(Width::BITS_64),
        };
        let (meter, what) = match kind {
            FreeRunning::Tsc => (cycles(TSC), "time"),
            FreeRunning::Aperf if processor.has_aperf => (cycles(APERF), "APERF"),
            FreeRunning::Mperf if processor.has_aperf => (cycles(MPERF), "MPERF"),
            FreeRunning::Energy(domain) => {
                let what = "the energy of that domain";
                let (units, address) =
                    energy_registers(processor, domain).ok_or_else(|| absent(what))?;
                let model = (processor.identity.family == 6).then_some(processor.identity.model);
                let worth = energy_worth(model, domain, device.read(cpu, units)?);
                let joules_per_wrap = worth.0 as f64 / worth.1 as f64;
                let wrap_time = Duration::from_secs_f64(joules_per_wrap / MOST_WATTS);
                let widener = Widener::of_steps(Width::BITS_32, wrap_time);
                (Self { origin, address, worth, widener }, what)
            }
            _ => return Err(absent("APERF and MPERF")),
        };
        if verify && meter.read(device, processor)? == 0 { Err(absent(what)) } else { Ok(meter) }
    }

    pub(crate) fn read(&self, device: &dyn Device, processor: &Processor) -> Result<u64, Failure> {
        match self.address {
            TSC => device.time_stamp(processor.cpu),
            address => device.read(processor.cpu, address),
        }
    }

    /// `counts` in the unit that is reported.
    pub(crate) fn scale(&self, counts: u64) -> u64 {
        (u128::from(counts) * self.worth.0 / self.worth.1) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn some_models_overrule_the_units_register() {
        for (model, domain, units, microjoules) in [
            (None, EnergyDomain::Package, 0xa_1003, 15),
            (Some(0x55), EnergyDomain::Package, 0xa_0e03, 61),
            (Some(0x55), EnergyDomain::Dram, 0xa_0e03, 15),
            (Some(0x8f), EnergyDomain::Dram, 0xa_0e03, 61),
            (Some(0x8f), EnergyDomain::Platform, 0xa_0e03, 1_000_000),
            (Some(0x37), EnergyDomain::Package, 0x505, 32),
        ] {
            let (numerator, denominator) = energy_worth(model, domain, units);
            assert_eq!(numerator * 1_000_000 / denominator / JOULE, microjoules, "{model:x?}");
        }
    }
}
