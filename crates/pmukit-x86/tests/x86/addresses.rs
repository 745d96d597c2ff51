//! Register names and addresses.

use pmukit_core::RegisterAddress;

use crate::{CPUS, cpu};

#[track_caller]
fn check(cpu_name: &str, name: &str, address: u32) {
    let found = cpu(cpu_name).register_named(name).map(|register| register.address());
    assert_eq!(found, Some(RegisterAddress(address)), "{name} on {cpu_name}");
}

#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
#[test]
fn the_x86_crate_has_the_same_addresses() {
    macro_rules! agree {
        ($cpu:literal: $($name:ident)*) => { $(check($cpu, stringify!($name), x86::msr::$name);)* };
    }
    agree!("p4":
        MSR_BPU_COUNTER0 MSR_MS_COUNTER3 MSR_FLAME_COUNTER1 MSR_IQ_COUNTER4 MSR_IQ_COUNTER5
        MSR_BPU_CCCR2 MSR_MS_CCCR0 MSR_FLAME_CCCR3 MSR_IQ_CCCR0 MSR_IQ_CCCR5
        MSR_BSU_ESCR0 MSR_BSU_ESCR1 MSR_FSB_ESCR0 MSR_FSB_ESCR1 MSR_FIRM_ESCR0 MSR_FIRM_ESCR1
        MSR_FLAME_ESCR0 MSR_FLAME_ESCR1 MSR_DAC_ESCR0 MSR_DAC_ESCR1 MSR_MOB_ESCR0 MSR_MOB_ESCR1
        MSR_PMH_ESCR0 MSR_PMH_ESCR1 MSR_SAAT_ESCR0 MSR_SAAT_ESCR1 MSR_U2L_ESCR0 MSR_U2L_ESCR1
        MSR_BPU_ESCR0 MSR_BPU_ESCR1 MSR_IS_ESCR0 MSR_IS_ESCR1 MSR_ITLB_ESCR0 MSR_ITLB_ESCR1
        MSR_CRU_ESCR0 MSR_CRU_ESCR1 MSR_IQ_ESCR0 MSR_IQ_ESCR1 MSR_RAT_ESCR0 MSR_RAT_ESCR1
        MSR_SSU_ESCR0 MSR_MS_ESCR0 MSR_MS_ESCR1 MSR_TBPU_ESCR0 MSR_TBPU_ESCR1 MSR_TC_ESCR0
        MSR_TC_ESCR1 MSR_IX_ESCR0 MSR_ALF_ESCR0 MSR_ALF_ESCR1 MSR_CRU_ESCR2 MSR_CRU_ESCR3
        MSR_CRU_ESCR4 MSR_CRU_ESCR5 MSR_PEBS_ENABLE MSR_PEBS_MATRIX_VERT
    );
    agree!("skylake":
        IA32_PMC0 IA32_PMC7 IA32_A_PMC0 IA32_A_PMC7 IA32_PERFEVTSEL0 IA32_PERFEVTSEL7
        IA32_FIXED_CTR0 IA32_FIXED_CTR2 IA32_FIXED_CTR_CTRL IA32_PERF_GLOBAL_CTRL
        IA32_PERF_GLOBAL_OVF_CTRL IA32_PERF_CAPABILITIES IA32_MISC_ENABLE IA32_APERF IA32_MPERF
        MSR_OFFCORE_RSP_0 MSR_OFFCORE_RSP_1 MSR_PEBS_LD_LAT MSR_RAPL_POWER_UNIT
        MSR_PKG_ENERGY_STATUS MSR_DRAM_ENERGY_STATUS MSR_PP0_ENERGY_STATUS MSR_PP1_ENERGY_STATUS
    );
}

#[test]
fn names_match_as_people_type_them() {
    check("core2", " perfevtsel1 ", 0x187);
    check("core2", "evtsel", 0x186);
    check("core2", "global_ctrl", 0x38f);
    check("skymont", "IA32_PERFEVTSEL2", 0x1909);
    check("skymont", "fixed_ctr4", 0x1990);
    check("k8", "evtsel3", 0xc001_0003);
    check("zen4", "perf_ctl5", 0xc001_020a);
    check("zen4", "PERF_CTR5", 0xc001_020b);
    check("p5", "cesr", 0x11);
    check("c3", "evntsel1", 0x187);
    assert_eq!(cpu("prescott").register_named("IQ_ESCR0"), None);
    assert_eq!(cpu("core2").register_named("evtsel2"), None);
}

#[test]
fn an_address_has_one_register_and_each_has_fields() {
    for name in CPUS {
        let pmu = cpu(name);
        for register in pmu.all_registers() {
            assert_eq!(pmu.register_at(register.address()), Some(register), "{name}");
            let fields = pmu.decode(register, 0).fields;
            assert!(!fields.is_empty(), "{register} on {name}");
            let apart = fields.windows(2).all(|pair| pair[0].field.high() < pair[1].field.low());
            assert!(apart, "the fields of {register} on {name} overlap");
        }
    }
}
