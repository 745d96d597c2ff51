//! The Pentium 4's wiring: which ESCRs exist, and which counters each can feed.

use pmukit_core::{Counter, CounterSet, Register, RegisterAddress};

/// An ESCR, and how a counter reaches it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct EscrWiring {
    pub(crate) register: Register,
    /// The number by which those counters' CCCRs select it.
    pub(crate) select: u8,
    pub(crate) counters: CounterSet,
}

const BPU_LOW: u32 = 0b0011;
const BPU_HIGH: u32 = 0b1100;
const MS_LOW: u32 = BPU_LOW << 4;
const MS_HIGH: u32 = BPU_HIGH << 4;
const FLAME_LOW: u32 = BPU_LOW << 8;
const FLAME_HIGH: u32 = BPU_HIGH << 8;
const IQ_LOW: u32 = BPU_LOW << 12 | 1 << 16;
const IQ_HIGH: u32 = BPU_HIGH << 12 | 1 << 17;

/// The counters of each hyper-thread's half. No ESCR feeds both halves.
pub(super) const HALVES: [CounterSet; 2] = [
    CounterSet::new(BPU_LOW | MS_LOW | FLAME_LOW | IQ_LOW, 0),
    CounterSet::new(BPU_HIGH | MS_HIGH | FLAME_HIGH | IQ_HIGH, 0),
];

/// The ESCRs that model 3 dropped.
pub(super) const EARLY_ONLY: [RegisterAddress; 2] =
    [RegisterAddress(0x3ba), RegisterAddress(0x3bb)];

const fn escr(name: &'static str, address: u32, select: u8, counters: u32) -> EscrWiring {
    let register = Register::new(name, RegisterAddress(address));
    EscrWiring { register, select, counters: CounterSet::new(counters, 0) }
}

/// Every ESCR, by address.
pub(super) static ESCRS: [EscrWiring; 45] = [
    escr("BSU_ESCR0", 0x3a0, 7, BPU_LOW),
    escr("BSU_ESCR1", 0x3a1, 7, BPU_HIGH),
    escr("FSB_ESCR0", 0x3a2, 6, BPU_LOW),
    escr("FSB_ESCR1", 0x3a3, 6, BPU_HIGH),
    escr("FIRM_ESCR0", 0x3a4, 1, FLAME_LOW),
    escr("FIRM_ESCR1", 0x3a5, 1, FLAME_HIGH),
    escr("FLAME_ESCR0", 0x3a6, 0, FLAME_LOW),
    escr("FLAME_ESCR1", 0x3a7, 0, FLAME_HIGH),
    escr("DAC_ESCR0", 0x3a8, 5, FLAME_LOW),
    escr("DAC_ESCR1", 0x3a9, 5, FLAME_HIGH),
    escr("MOB_ESCR0", 0x3aa, 2, BPU_LOW),
    escr("MOB_ESCR1", 0x3ab, 2, BPU_HIGH),
    escr("PMH_ESCR0", 0x3ac, 4, BPU_LOW),
    escr("PMH_ESCR1", 0x3ad, 4, BPU_HIGH),
    escr("SAAT_ESCR0", 0x3ae, 2, FLAME_LOW),
    escr("SAAT_ESCR1", 0x3af, 2, FLAME_HIGH),
    escr("U2L_ESCR0", 0x3b0, 3, FLAME_LOW),
    escr("U2L_ESCR1", 0x3b1, 3, FLAME_HIGH),
    escr("BPU_ESCR0", 0x3b2, 0, BPU_LOW),
    escr("BPU_ESCR1", 0x3b3, 0, BPU_HIGH),
    escr("IS_ESCR0", 0x3b4, 1, BPU_LOW),
    escr("IS_ESCR1", 0x3b5, 1, BPU_HIGH),
    escr("ITLB_ESCR0", 0x3b6, 3, BPU_LOW),
    escr("ITLB_ESCR1", 0x3b7, 3, BPU_HIGH),
    escr("CRU_ESCR0", 0x3b8, 4, IQ_LOW),
    escr("CRU_ESCR1", 0x3b9, 4, IQ_HIGH),
    escr("IQ_ESCR0", 0x3ba, 0, IQ_LOW),
    escr("IQ_ESCR1", 0x3bb, 0, IQ_HIGH),
    escr("RAT_ESCR0", 0x3bc, 2, IQ_LOW),
    escr("RAT_ESCR1", 0x3bd, 2, IQ_HIGH),
    escr("SSU_ESCR0", 0x3be, 3, IQ_LOW),
    escr("MS_ESCR0", 0x3c0, 0, MS_LOW),
    escr("MS_ESCR1", 0x3c1, 0, MS_HIGH),
    escr("TBPU_ESCR0", 0x3c2, 2, MS_LOW),
    escr("TBPU_ESCR1", 0x3c3, 2, MS_HIGH),
    escr("TC_ESCR0", 0x3c4, 1, MS_LOW),
    escr("TC_ESCR1", 0x3c5, 1, MS_HIGH),
    escr("IX_ESCR0", 0x3c8, 5, BPU_LOW),
    escr("IX_ESCR1", 0x3c9, 5, BPU_HIGH),
    escr("ALF_ESCR0", 0x3ca, 1, IQ_LOW),
    escr("ALF_ESCR1", 0x3cb, 1, IQ_HIGH),
    escr("CRU_ESCR2", 0x3cc, 5, IQ_LOW),
    escr("CRU_ESCR3", 0x3cd, 5, IQ_HIGH),
    escr("CRU_ESCR4", 0x3e0, 6, IQ_LOW),
    escr("CRU_ESCR5", 0x3e1, 6, IQ_HIGH),
];

pub(crate) fn counter_register(counter: Counter) -> Register {
    in_block(counter, ["BPU_COUNTER", "MS_COUNTER", "FLAME_COUNTER", "IQ_COUNTER"], 0x300)
}

pub(crate) fn cccr_register(counter: Counter) -> Register {
    in_block(counter, ["BPU_CCCR", "MS_CCCR", "FLAME_CCCR", "IQ_CCCR"], 0x360)
}

/// The counters come in blocks of four, but for the last, which has six.
fn in_block(counter: Counter, stems: [&'static str; 4], first: u32) -> Register {
    let block = (counter.number() / 4).min(3);
    let address = RegisterAddress(first + u32::from(counter.number()));
    Register::numbered(stems[usize::from(block)], counter.number() - 4 * block, address)
}
