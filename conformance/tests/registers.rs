//! The register catalogue against the headers that it came from, read here in another way: bit
//! positions come from their comments, where the importer adds up the widths in their code.

use std::collections::{HashMap, HashSet};
use std::fs;

use pmukit_conformance::reference_data;
use pmukit_core::RegisterAddress;
use pmukit_registers::{Catalogue, RegisterInfo, matches_pattern};

/// Linux's names for processors before Core 2 and Zen, and for other makers'. The last is a mask.
const OUT_OF_SCOPE: [&str; 13] = [
    "K6_*",
    "IDT_*",
    "VIA_*",
    "TMTA_*",
    "KNC_*",
    "GEODE_*",
    "K7_CLK_*",
    "K7_FID_*",
    "F15H_*_CFG",
    "F15H_CU_*",
    "F15H_PTSC",
    "F16H_L2I_*",
    "*_RSVD",
];

fn catalogue(identity: &str) -> Catalogue {
    Catalogue::for_cpu(identity.parse().unwrap())
}

fn definition(line: &str) -> Option<(&str, RegisterAddress)> {
    let ["#define", name, value, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let address = u32::from_str_radix(value.strip_prefix("0x")?, 16).ok()?;
    Some((name, RegisterAddress(address)))
}

fn is_called(register: &RegisterInfo, upstream: &str) -> bool {
    register.names().any(|name| {
        let stem = name.trim_start_matches("MSR_").trim_start_matches("IA32_");
        matches_pattern(&format!("*{stem}"), upstream)
    })
}

/// The models that a header is for.
fn models(header: &str) -> Vec<Catalogue> {
    let listed =
        header.lines().filter_map(|line| line.trim().strip_prefix("DisplayModel == 0x")?.get(..2));
    let mut identities: Vec<_> = listed.map(|model| format!("GenuineIntel-6-{model}")).collect();
    if header.contains("IS_PENTIUM_4") {
        identities.extend([1, 4, 6].map(|model| format!("GenuineIntel-15-{model}")));
    } else if identities.is_empty() {
        identities.extend(
            ["GenuineIntel-6-8F", "GenuineIntel-15-4", "AuthenticAMD-25-11"].map(String::from),
        );
    }
    identities.iter().map(|identity| catalogue(identity)).collect()
}

/// The name of each field with the bits that its comment gives, by the name of their union.
fn commented_fields(header: &str) -> HashMap<String, Vec<(String, u8, u8)>> {
    let (mut unions, mut fields, mut bits) = (HashMap::new(), Vec::new(), None);
    for line in header.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        match words[..] {
            ["///", "[Bit" | "[Bits", range, ..] => {
                let range = range.trim_end_matches(']');
                let (high, low) = range.split_once(':').unwrap_or((range, range));
                bits = high.parse().ok().zip(low.parse().ok());
            }
            ["UINT32", name, ":", ..] => {
                fields.extend(bits.take().map(|(high, low)| (name.to_owned(), high, low)))
            }
            ["}", name] if line.starts_with('}') => {
                unions.insert(
                    name.trim_end_matches("_REGISTER;").to_owned(),
                    std::mem::take(&mut fields),
                );
            }
            _ => {}
        }
    }
    unions
}

#[test]
fn every_register_of_edk2_is_there_with_its_fields_in_place() {
    let Some(data) = reference_data() else { return };
    let folder = data.join("upstream/edk2/MdePkg/Include/Register");
    let paths = ["Intel", "Intel/Msr", "Amd"]
        .into_iter()
        .flat_map(|it| fs::read_dir(folder.join(it)).unwrap());
    let (mut registers, mut fields, mut faults) = (0, 0, Vec::new());
    for path in paths.map(|entry| entry.unwrap().path()).filter(|path| path.is_file()) {
        if ["PentiumMsr.h", "P6Msr.h", "PentiumMMsr.h", "CoreMsr.h"]
            .iter()
            .any(|old| path.ends_with(old))
        {
            continue;
        }
        let header = fs::read_to_string(&path).unwrap();
        let (models, unions) = (models(&header), commented_fields(&header));
        for (name, mut address) in
            header.lines().filter_map(definition).filter(|it| !it.0.contains("_REGISTER_"))
        {
            if name == "MSR_HASWELL_E_C16_PMON_CTR3" {
                // Its neighbours are at 0xf08 to 0xf0a, and Linux's uncore driver agrees.
                address = RegisterAddress(0xf0b);
            } else if !name.starts_with("MSR_") && !name.starts_with("AMD_64") {
                continue;
            }
            let found: Vec<_> =
                models.iter().map(|it| it.at(address)).filter(|it| is_called(it, name)).collect();
            registers += 1;
            faults.extend(found.is_empty().then(|| format!("{name} is missing")));
            for (field, high, low) in unions.get(name).into_iter().flatten() {
                // A field that crosses bit 32 is two in C.
                let fits = |mask: u64| {
                    mask.trailing_zeros() == u32::from(*low)
                        && (*high == 31 || mask.ilog2() == u32::from(*high))
                };
                let masks: Vec<_> =
                    found.iter().filter_map(|it| Some(it.field(field).ok()?.bits.mask())).collect();
                fields += usize::from(!masks.is_empty());
                if !masks.is_empty() && !masks.iter().copied().any(fits) {
                    faults.push(format!("{name}.{field} is {masks:x?}, not {high}:{low}"));
                }
            }
        }
    }
    assert_eq!(faults, [""; 0]);
    assert!(registers > 2_100 && fields > 900, "{registers} registers, {fields} fields");
}

#[test]
fn every_register_of_linux_is_there() {
    let Some(data) = reference_data() else { return };
    let header =
        fs::read_to_string(data.join("upstream/linux/arch/x86/include/asm/msr-index.h")).unwrap();
    let cpus = pmukit_tables::cpus().filter_map(|cpu| cpu.cores().next()?.0.identity);
    let mut known = HashSet::new();
    for catalogue in cpus.map(Catalogue::for_cpu) {
        for (name, address) in header.lines().filter_map(definition) {
            known.extend(is_called(&catalogue.at(address), name).then_some(name));
        }
    }
    let names = header.lines().filter_map(definition).map(|(name, _)| name);
    let is_in_scope = |name: &&str| {
        name.strip_prefix("MSR_")
            .is_some_and(|it| !OUT_OF_SCOPE.iter().any(|old| matches_pattern(old, it)))
    };
    let missing: Vec<_> = names.filter(is_in_scope).filter(|name| !known.contains(name)).collect();
    assert_eq!(missing, [""; 0]);
    assert!(known.len() > 450, "{}", known.len());
}

#[test]
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
fn the_x86_crate_has_the_same_addresses() {
    let haswell = catalogue("GenuineIntel-6-3C");
    macro_rules! check {
        ($($name:ident)*) => { $(assert_eq!(haswell.find(stringify!($name)).unwrap().address.0, x86::msr::$name);)* };
    }
    check! {
        IA32_TIME_STAMP_COUNTER IA32_PLATFORM_ID IA32_APIC_BASE IA32_FEATURE_CONTROL IA32_TSC_ADJUST IA32_BIOS_SIGN_ID
        IA32_PMC0 IA32_MPERF IA32_APERF IA32_MTRRCAP IA32_SYSENTER_CS IA32_MCG_CAP IA32_PERFEVTSEL0 IA32_PERF_STATUS
        IA32_PERF_CTL IA32_CLOCK_MODULATION IA32_THERM_INTERRUPT IA32_THERM_STATUS IA32_MISC_ENABLE IA32_ENERGY_PERF_BIAS
        IA32_PACKAGE_THERM_STATUS IA32_DEBUGCTL IA32_PAT IA32_MTRR_DEF_TYPE IA32_MC0_STATUS IA32_VMX_BASIC IA32_DS_AREA
        IA32_TSC_DEADLINE IA32_X2APIC_ICR IA32_EFER IA32_LSTAR IA32_TSC_AUX MSR_SMI_COUNT MSR_PLATFORM_INFO
        MSR_PKG_CST_CONFIG_CONTROL MSR_TEMPERATURE_TARGET MSR_OFFCORE_RSP_0 MSR_MISC_PWR_MGMT MSR_TURBO_RATIO_LIMIT
        MSR_LBR_SELECT MSR_POWER_CTL MSR_PKG_C3_RESIDENCY MSR_CORE_C6_RESIDENCY MSR_RAPL_POWER_UNIT MSR_PKG_POWER_LIMIT
        MSR_PKG_ENERGY_STATUS MSR_PKG_POWER_INFO MSR_DRAM_ENERGY_STATUS MSR_PP0_POWER_LIMIT MSR_PP1_ENERGY_STATUS
        MSR_CONFIG_TDP_NOMINAL MSR_CONFIG_TDP_CONTROL MSR_TURBO_ACTIVATION_RATIO
    }
}
