//! RAPL: which register meters a domain, and in what unit. Each has 32 bits.

use pmukit_core::{EnergyDomain, Field, RegisterAddress, X86Identity, X86Vendor};

const INTEL_UNITS: RegisterAddress = RegisterAddress(0x606);
const AMD_UNITS: RegisterAddress = RegisterAddress(0xc001_0299);

/// Intel's models whose unit differs from what the units register says.
const FIXED_DRAM_UNIT: [u8; 8] = [0x3f, 0x4f, 0x55, 0x56, 0x57, 0x6a, 0x6c, 0x85];
const PLATFORM_IN_JOULES: [u8; 2] = [0x8f, 0xcf];
const IN_MICROJOULES: [u8; 4] = [0x37, 0x4a, 0x4c, 0x5a];

/// What one count of an energy register is worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EnergyUnit {
    /// 2^-n joules, where n is [`EnergyMeter::EXPONENT`] of the units register.
    Stated,
    /// 2^n microjoules, with the same n.
    Microjoules,
    /// 2 to the minus this many joules.
    Fixed(u8),
}

/// The register that would meter a domain. Many parts lack some domains, which read 0 or fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EnergyMeter {
    /// The register that counts.
    pub address: RegisterAddress,
    /// The units register.
    pub units: RegisterAddress,
    /// What a count is worth.
    pub unit: EnergyUnit,
}

impl EnergyMeter {
    /// The field of the units register that concerns energy.
    pub const EXPONENT: Field = Field::bits("energy unit", 12, 8);

    /// `None` where `identity` has no RAPL, or its vendor no such domain.
    pub fn of(identity: X86Identity, domain: EnergyDomain) -> Option<Self> {
        let X86Identity { vendor, family, model, .. } = identity;
        let (units, address) = match (vendor, domain) {
            (X86Vendor::AMD | X86Vendor::HYGON, _) if family < 0x17 => return None,
            (X86Vendor::AMD | X86Vendor::HYGON, EnergyDomain::Package) => (AMD_UNITS, 0xc001_029b),
            (X86Vendor::AMD | X86Vendor::HYGON, EnergyDomain::Cores) => (AMD_UNITS, 0xc001_029a),
            // Before Sandy Bridge these numbers could mean other registers.
            _ if !(family == 6 && model >= 0x2a || family > 0xf) => return None,
            (X86Vendor::INTEL, EnergyDomain::Package) => (INTEL_UNITS, 0x611),
            (X86Vendor::INTEL, EnergyDomain::Cores) => (INTEL_UNITS, 0x639),
            (X86Vendor::INTEL, EnergyDomain::Graphics) => (INTEL_UNITS, 0x641),
            (X86Vendor::INTEL, EnergyDomain::Dram) => (INTEL_UNITS, 0x619),
            (X86Vendor::INTEL, EnergyDomain::Platform) => (INTEL_UNITS, 0x64d),
            _ => return None,
        };
        let is_in = |models: &[u8]| family == 6 && models.contains(&model);
        let unit = match domain {
            EnergyDomain::Dram if is_in(&FIXED_DRAM_UNIT) => EnergyUnit::Fixed(16),
            EnergyDomain::Platform if is_in(&PLATFORM_IN_JOULES) => EnergyUnit::Fixed(0),
            _ if is_in(&IN_MICROJOULES) => EnergyUnit::Microjoules,
            _ => EnergyUnit::Stated,
        };
        Some(Self { address: RegisterAddress(address), units, unit })
    }
}
