//! The monitor's special-purpose registers and their fields. A `pmc` here counts from 0.

use pmukit_core::{Counter, Field, Register, RegisterAddress};

/// Monitor mode control register 0: freezing and interrupts.
pub const MMCR0: Register = Register::new("MMCR0", RegisterAddress(795));
/// Monitor mode control register 1: event selection.
pub const MMCR1: Register = Register::new("MMCR1", RegisterAddress(798));
/// Monitor mode control register 2: privilege for each counter, from POWER8 on.
pub const MMCR2: Register = Register::new("MMCR2", RegisterAddress(785));
/// Monitor mode control register 3: data sources, on POWER10.
pub const MMCR3: Register = Register::new("MMCR3", RegisterAddress(754));
/// Monitor mode control register A: marking and thresholds.
pub const MMCRA: Register = Register::new("MMCRA", RegisterAddress(786));

/// PMC1 to PMC4 have a select field on every CPU.
pub(crate) const PROGRAMMABLE: u8 = 4;

/// A counter's register. IBM numbers them from 1, and P.A. Semi from 0.
pub(crate) const fn pmc(counter: Counter, first_number: u8) -> Register {
    let number = counter.number();
    Register::numbered("PMC", first_number + number, RegisterAddress(787 + number as u32))
}

/// One name for each of PMC1 to PMC8.
macro_rules! per_pmc {
    ($suffix:literal) => {
        per_pmc!($suffix, 1 2 3 4 5 6 7 8)
    };
    ($suffix:literal, $($number:literal)*) => {
        [$(concat!("pmc", $number, "_", $suffix)),*]
    };
}

/// The field of `pmc` in a series that runs downward, `step` bits apart, from PMC1's.
const fn series(names: [&'static str; 8], pmc: u8, first: (u8, u8), step: u8) -> Field {
    Field::bits(names[pmc as usize], first.0 - step * pmc, first.1 - step * pmc)
}

pub(crate) mod mmcr0 {
    use super::Field;

    pub(crate) const FC: Field = Field::bit("fc", 31);
    pub(crate) const FCS: Field = Field::bit("fcs", 30);
    pub(crate) const FCP: Field = Field::bit("fcp", 29);
    pub(crate) const FCM1: Field = Field::bit("fcm1", 28);
    pub(crate) const FCM0: Field = Field::bit("fcm0", 27);
    pub(crate) const PMXE: Field = Field::bit("pmxe", 26);
    pub(crate) const FCECE: Field = Field::bit("fcece", 25);
    pub(crate) const TBEE: Field = Field::bit("tbee", 22);
    pub(crate) const PMC1CE: Field = Field::bit("pmc1ce", 15);
    pub(crate) const PMCJCE: Field = Field::bit("pmcjce", 14);
    pub(crate) const TRIGGER: Field = Field::bit("trigger", 13);
    pub(crate) const PMCCEXT: Field = Field::bit("pmccext", 9);
    pub(crate) const C56RUN: Field = Field::bit("c56run", 8);
    pub(crate) const PMAO: Field = Field::bit("pmao", 7);
    pub(crate) const FC56: Field = Field::bit("fc56", 4);
    pub(crate) const FCWAIT: Field = Field::bit("fcwait", 1);
    pub(crate) const FCHV: Field = Field::bit("fchv", 0);
    /// The 970 and POWER4 select the events of PMC1 and PMC2 here.
    pub(crate) const SELECTS: [Field; 2] =
        [Field::bits("pmc1_select", 12, 8), Field::bits("pmc2_select", 5, 1)];

    /// The bit that makes an overflow of `pmc` a condition. All but PMC1 share one.
    pub(crate) const fn condition(pmc: u8) -> Field {
        if pmc == 0 { PMC1CE } else { PMCJCE }
    }
}

pub(crate) mod mmcr1 {
    use super::{Field, series};

    pub(crate) const CACHE_SELECT: Field = Field::bits("cache_select", 47, 46);
    pub(crate) const RADIX_SCOPE: Field = Field::bit("radix_scope", 45);
    pub(crate) const FABRIC_MATCH: Field = Field::bits("fabric_match", 43, 36);

    /// From POWER6 on.
    pub(crate) const fn select(pmc: u8) -> Field {
        series(per_pmc!("select"), pmc, (31, 24), 8)
    }

    /// On POWER5 and POWER5+.
    pub(crate) const fn select_7_bits(pmc: u8) -> Field {
        series(per_pmc!("select"), pmc, (31, 25), 8)
    }

    /// On the 970 and POWER4, for PMC3 to PMC8.
    pub(crate) const fn select_5_bits(pmc: u8) -> Field {
        series(per_pmc!("select"), pmc, (41, 37), 5)
    }

    /// From POWER7 on.
    pub(crate) const fn unit(pmc: u8) -> Field {
        series(per_pmc!("unit"), pmc, (63, 60), 4)
    }

    /// From POWER5 to POWER8.
    pub(crate) const fn combine_bit(pmc: u8) -> Field {
        series(per_pmc!("combine"), pmc, (35, 35), 1)
    }

    /// From POWER9 on.
    pub(crate) const fn combine(pmc: u8) -> Field {
        series(per_pmc!("combine"), pmc, (39, 38), 2)
    }
}

pub(crate) mod mmcr2 {
    use super::{Field, series};

    pub(crate) const L2_L3_SELECT: Field = Field::bits("l2_l3_select", 7, 3);

    pub(crate) const fn freeze_kernel(pmc: u8) -> Field {
        series(per_pmc!("fcs"), pmc, (63, 63), 9)
    }

    pub(crate) const fn freeze_user(pmc: u8) -> Field {
        series(per_pmc!("fcp"), pmc, (62, 62), 9)
    }

    pub(crate) const fn freeze_idle(pmc: u8) -> Field {
        series(per_pmc!("fcwait"), pmc, (58, 58), 9)
    }

    pub(crate) const fn freeze_hypervisor(pmc: u8) -> Field {
        series(per_pmc!("fch"), pmc, (57, 57), 9)
    }
}

pub(crate) mod mmcr3 {
    use super::{Field, series};

    pub(crate) const fn data_source(pmc: u8) -> Field {
        series(per_pmc!("data_source"), pmc, (63, 49), 15)
    }
}

pub(crate) mod mmcra {
    use super::Field;

    pub(crate) const SAMPLE_ENABLE: Field = Field::bit("sample_enable", 0);
    pub(crate) const SAMPLE_MODE: Field = Field::bits("sample_mode", 2, 1);
    pub(crate) const SAMPLE_ELIGIBILITY: Field = Field::bits("sample_eligibility", 6, 4);
    pub(crate) const THRESHOLD_STOP: Field = Field::bits("threshold_stop", 11, 8);
    pub(crate) const THRESHOLD_START: Field = Field::bits("threshold_start", 15, 12);
    pub(crate) const THRESHOLD_SELECT: Field = Field::bits("threshold_select", 18, 16);
    pub(crate) const BRANCH_FILTER: Field = Field::bits("branch_filter", 31, 30);
    pub(crate) const POWER8_THRESHOLD_COMPARE: Field = Field::bits("threshold_compare", 41, 32);
    pub(crate) const BRANCH_HISTORY_OFF: Field = Field::bit("branch_history_off", 37);
    pub(crate) const SDAR_MODE: Field = Field::bits("sdar_mode", 43, 42);
    pub(crate) const THRESHOLD_COMPARE: Field = Field::bits("threshold_compare", 55, 45);
}
