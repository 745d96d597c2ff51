//! The fields of a raw event code, and what makes one valid.

use pmukit_core::{CounterSet, Family, Field, Request};

use crate::EncodeError;
use crate::registers::{PROGRAMMABLE, mmcr1};

pub(crate) const SELECT: Field = Field::bits("select", 7, 0);
pub(crate) const MARKED: Field = Field::bit("marked", 8);
pub(crate) const RADIX_SCOPE: Field = Field::bit("radix scope", 9);
pub(crate) const UNIT: Field = Field::bits("unit", 15, 12);
pub(crate) const PMC: Field = Field::bits("PMC", 19, 16);
pub(crate) const CACHE_SELECT: Field = Field::bits("cache select", 21, 20);
/// On POWER8, whether the cache select applies.
const L1_QUALIFIED: Field = Field::bit("L1 qualifier", 22);
const L2_BANK: Field = Field::bit("L2 bank", 23);
pub(crate) const SAMPLING: Field = Field::bits("sampling mode", 28, 24);
pub(crate) const THRESHOLD_SELECT: Field = Field::bits("threshold select", 31, 29);
pub(crate) const THRESHOLD_STOP: Field = Field::bits("threshold stop", 35, 32);
pub(crate) const THRESHOLD_START: Field = Field::bits("threshold start", 39, 36);
/// What two POWER8 events keep in place of the threshold's start and stop.
pub(crate) const FABRIC_MATCH: Field = Field::bits("fabric match value", 39, 32);
const THRESHOLD_COMPARE: Field = Field::bits("threshold compare", 49, 40);
pub(crate) const L2_L3_SELECT: Field = Field::bits("L2/L3 select", 44, 40);
pub(crate) const DATA_SOURCE: Field = Field::bits("data source", 59, 45);
pub(crate) const BRANCH_FILTER: Field = Field::bits("branch filter", 61, 60);
pub(crate) const BRANCH_HISTORY: Field = Field::bit("branch history", 62);
pub(crate) const EVENT_BASED_BRANCH: Field = Field::bit("event-based branch flag", 63);
/// POWER10 takes the threshold as a plain number, apart from the code.
const POWER10_THRESHOLD: Field = Field::bits("the threshold compare value", 17, 0);

/// The only events of PMC5 and PMC6.
pub(crate) const RUN_INSTRUCTIONS: u64 = 0x5_00fa;
pub(crate) const RUN_CYCLES: u64 = 0x6_00f4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Generation {
    Power8,
    Power9,
    Power10,
}

impl Generation {
    pub(crate) const fn of(family: Family) -> Option<Self> {
        match family {
            Family::Power8 => Some(Self::Power8),
            Family::Power9 => Some(Self::Power9),
            Family::Power10 => Some(Self::Power10),
            _ => None,
        }
    }

    pub(crate) const fn combine(self) -> Field {
        Field::bits("combine", 11, if matches!(self, Self::Power8) { 11 } else { 10 })
    }

    pub(crate) const fn combine_in_mmcr1(self, pmc: u8) -> Field {
        if matches!(self, Self::Power8) { mmcr1::combine_bit(pmc) } else { mmcr1::combine(pmc) }
    }

    /// Where a code says when the sampled data address is updated.
    pub(crate) const fn sdar_mode(self) -> Option<Field> {
        match self {
            Self::Power8 => None,
            Self::Power9 => Some(Field::bits("SDAR mode", 51, 50)),
            Self::Power10 => Some(Field::bits("SDAR mode", 23, 22)),
        }
    }

    fn defined_bits(self) -> u64 {
        let mask = |fields: &[Field]| fields.iter().fold(0, |all, field| all | field.mask());
        let own = match self {
            Self::Power10 => mask(&[RADIX_SCOPE, L2_L3_SELECT, DATA_SOURCE]),
            _ => mask(&[L1_QUALIFIED, L2_BANK, THRESHOLD_COMPARE]),
        };
        own | self.sdar_mode().map_or(0, Field::mask)
            | mask(&[SELECT, MARKED, self.combine(), UNIT, PMC, CACHE_SELECT, SAMPLING])
            | mask(&[THRESHOLD_SELECT, THRESHOLD_STOP, THRESHOLD_START])
            | mask(&[BRANCH_FILTER, BRANCH_HISTORY, EVENT_BASED_BRANCH])
    }
}

/// A valid event code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Code {
    pub(crate) generation: Generation,
    pub(crate) bits: u64,
    /// As MMCRA holds it: an exponent above a mantissa.
    pub(crate) threshold_compare: u64,
}

impl Code {
    /// The code of a request's first route, which is the one that the kernel is given.
    pub(crate) fn of(generation: Generation, request: &Request) -> Result<Self, EncodeError> {
        let bits = request.selection.routes.first().ok_or(EncodeError::NoPerfEncoding)?.code;
        let threshold_compare = match (generation, request.selection.extra.unwrap_or(0)) {
            (Generation::Power10, number) => floating(POWER10_THRESHOLD.encode(number)?),
            (_, 0) => THRESHOLD_COMPARE.get(bits),
            _ => return Err(EncodeError::Unsupported("use for config1")),
        };
        let code = Self { generation, bits, threshold_compare };
        code.fault().map_or(Ok(code), |reason| Err(EncodeError::InvalidCode { code: bits, reason }))
    }

    pub(crate) const fn get(self, field: Field) -> u64 {
        field.get(self.bits)
    }

    pub(crate) const fn has(self, field: Field) -> bool {
        self.get(field) != 0
    }

    /// The counter that the code names, from 0.
    pub(crate) const fn pmc(self) -> Option<u8> {
        (self.get(PMC) as u8).checked_sub(1)
    }

    pub(crate) fn counters(self) -> CounterSet {
        self.pmc().map_or(CounterSet::first(PROGRAMMABLE, 0), |pmc| CounterSet::new(1 << pmc, 0))
    }

    pub(crate) fn is_on_pmc5_or_6(self) -> bool {
        self.pmc().is_some_and(|pmc| pmc >= PROGRAMMABLE)
    }

    pub(crate) const fn is_l2_or_l3(self) -> bool {
        matches!(self.get(UNIT), 6..=9)
    }

    /// POWER9 takes the select of every L2 and L3 event from PMC4.
    pub(crate) fn is_banked(self) -> bool {
        self.generation == Generation::Power9 && self.is_l2_or_l3()
    }

    /// Whether this is the banked event that the others of its bank rely on.
    pub(crate) fn leads_bank(self) -> bool {
        self.is_banked() && self.get(PMC) == 4
    }

    pub(crate) fn uses_cache_select(self) -> bool {
        self.generation != Generation::Power8 || self.has(L1_QUALIFIED)
    }

    pub(crate) fn uses_l2_l3_select(self) -> bool {
        self.generation == Generation::Power10 && self.get(UNIT) == 6
    }

    pub(crate) fn is_fabric_match(self) -> bool {
        self.generation == Generation::Power8 && matches!(self.bits & 0xf_f0fe, 0x3_0056 | 0x4_f052)
    }

    /// On POWER8 even a threshold of all zeros binds the other events.
    pub(crate) fn binds_threshold(self) -> bool {
        match self.generation {
            Generation::Power8 => !self.is_fabric_match(),
            _ => self.has(THRESHOLD_SELECT),
        }
    }

    fn fault(self) -> Option<&'static str> {
        let power8 = self.generation == Generation::Power8;
        let flags = BRANCH_FILTER.mask() | BRANCH_HISTORY.mask() | EVENT_BASED_BRANCH.mask();
        let without_flags = self.bits & !flags;
        let sampling = self.get(SAMPLING);
        let reserved_sampling = sampling & 3 == 3
            || matches!(sampling, 0x05 | 0x09 | 0x0d | 0x19 | 0x1a | 0x1d | 0x1e)
            || sampling == if self.generation == Generation::Power9 { 0x0c } else { 0x10 };
        let unnormalised = self.generation != Generation::Power10
            && self.threshold_compare >> 7 != 0
            && self.threshold_compare & 0x60 == 0;
        let rules = [
            (self.bits & !self.generation.defined_bits() != 0, "it sets bits that are in no field"),
            (self.get(PMC) > 6, "it names a PMC above 6"),
            (
                self.is_on_pmc5_or_6() && !matches!(without_flags, RUN_INSTRUCTIONS | RUN_CYCLES),
                "PMC5 counts only 0x500fa, and PMC6 only 0x600f4",
            ),
            (
                self.has(EVENT_BASED_BRANCH) && self.pmc().is_none(),
                "an event-based branch (bit 63) must name its PMC",
            ),
            (
                self.has(BRANCH_HISTORY) && !self.has(EVENT_BASED_BRANCH),
                "branch history (bit 62) needs an event-based branch (bit 63)",
            ),
            (
                power8 && self.is_l2_or_l3() && (self.has(CACHE_SELECT) || self.has(L1_QUALIFIED)),
                "only the hypervisor can set the cache select (bits 22:20) of an L2 or L3 event",
            ),
            (
                self.binds_threshold() && unnormalised,
                "its threshold compare has an exponent, but the mantissa's top two bits are clear",
            ),
            (!power8 && reserved_sampling, "its sampling mode (bits 28:24) is reserved"),
            (
                !power8 && (self.get(THRESHOLD_START) == 0xf || self.get(THRESHOLD_STOP) == 0xf),
                "a threshold start or stop of 0xf is reserved",
            ),
        ];
        rules.into_iter().find(|&(broken, _)| broken).map(|(_, reason)| reason)
    }
}

/// POWER10's threshold: an 8-bit mantissa, under the number of times that it was divided by 4.
fn floating(number: u64) -> u64 {
    const LARGEST: u64 = 0xff << 10;
    let number = number.min(LARGEST);
    let exponent = (u64::BITS - number.leading_zeros()).saturating_sub(8).div_ceil(2);
    u64::from(exponent) << 8 | number >> (2 * exponent)
}
