//! AMD's core counters from the K7 to Zen: their addresses, and which events each can count.

use pmukit_core::{CounterSet, Register, RegisterAddress, Route, X86Identity};

use crate::registers::{AmdEventSelect, EventSelect};

const fn global(name: &'static str, offset: u32) -> Register {
    Register::new(name, RegisterAddress(0xc000_0300 + offset))
}

pub(crate) const GLOBAL_STATUS: Register = global("PERF_CNTR_GLOBAL_STATUS", 0);
pub(crate) const GLOBAL_CONTROL: Register = global("PERF_CNTR_GLOBAL_CTL", 1);
pub(crate) const STATUS_CLEAR: Register = global("PERF_CNTR_GLOBAL_STATUS_CLR", 2);
pub(crate) const STATUS_SET: Register = global("PERF_CNTR_GLOBAL_STATUS_SET", 3);

/// The selector that lends an odd counter's input lines to the even one below it: event 0xFFF,
/// enabled.
pub(crate) const MERGE: EventSelect = EventSelect(0xf_0040_00ff);

const FIRST_WITH_12_BIT_CODES: u16 = 0x10;
const BULLDOZER: u16 = 0x15;
const FIRST_ZEN: u16 = 0x17;
const FIRST_ZEN_5: u16 = 0x1a;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Amd {
    /// The displayed family, where the processor is named.
    pub(crate) family: Option<u16>,
    /// Which Zen it is, or 0. 4 stands for every later one too.
    pub(crate) zen: u8,
    /// The counters are at 0xC0010200, and not only at the K7's addresses.
    pub(crate) extended: bool,
    /// PerfMonV2.
    pub(crate) global_control: bool,
}

impl Amd {
    pub(crate) fn new(identity: Option<X86Identity>, counters: CounterSet) -> Self {
        let family = identity.map(|identity| identity.family);
        let zen = identity.map_or(0, |X86Identity { family, model, .. }| match (family, model) {
            (..FIRST_ZEN, _) => 0,
            (0x17, ..0x30 | 0x50..0x60) | (0x18, _) => 1,
            (0x17, _) => 2,
            (0x19, 0x10..=0x1f | 0x60..=0xaf) | (0x1a.., _) => 4,
            (0x19, _) => 3,
        });
        Self { family, zen, extended: counters.len() > 4, global_control: zen >= 4 }
    }

    pub(crate) fn counters(self) -> CounterSet {
        CounterSet::first(if self.extended { 16 } else { 4 }, 0)
    }

    pub(crate) fn valid_bits(self) -> u64 {
        let modern = self.family.is_none_or(|family| family >= FIRST_WITH_12_BIT_CODES);
        let upper = AmdEventSelect::LAYOUT.iter().fold(0, |bits, (field, _)| bits | field.mask());
        u64::from(u32::MAX) & !EventSelect::ANY_THREAD.mask() | if modern { upper } else { 0 }
    }

    pub(crate) fn selector(self, number: u8) -> Register {
        self.in_series("PERF_CTL", number, 0xc001_0000, 0xc001_0200)
    }

    pub(crate) fn counter(self, number: u8) -> Register {
        self.in_series("PERF_CTR", number, 0xc001_0004, 0xc001_0201)
    }

    fn in_series(self, stem: &'static str, number: u8, first: u32, extended: u32) -> Register {
        let offset = u32::from(number);
        let address = if self.extended { extended + 2 * offset } else { first + offset };
        Register::numbered(stem, number, RegisterAddress(address))
    }

    pub(crate) fn is_zen(self) -> bool {
        self.zen > 0
    }

    /// Whether the event can exceed 15 a cycle, and so needs the next counter for [`MERGE`].
    pub(crate) fn needs_merge(self, route: &Route) -> bool {
        self.is_zen() && route.code == 0x003
    }

    /// Whether it is the event for floating-point operations, with a type of operand in the mask's
    /// high bits and no operation in its low ones.
    pub(crate) fn selects_no_operation(self, route: &Route) -> bool {
        let has_operand_types = self.family.is_some_and(|family| family >= FIRST_ZEN_5);
        has_operand_types && route.code == 0x003 && route.unit_mask & 0x0f == 0
    }

    /// Whether the event is the node's, though a core's counter counts it.
    pub(crate) fn is_shared_northbridge_event(self, route: &Route) -> bool {
        matches!(self.family, Some(0xf..BULLDOZER)) && route.code & 0xe0 == 0xe0
    }

    /// The counters that are wired to `route`'s event.
    pub(crate) fn wired_counters(self, route: &Route) -> CounterSet {
        let mask = if self.needs_merge(route) {
            0x5555_5555
        } else if self.family == Some(BULLDOZER) {
            bulldozer_counters(route.code, route.unit_mask)
        } else {
            u32::MAX
        };
        CounterSet::new(mask, 0)
    }
}

/// Family 15h wires each unit to three counters or to all six, with exceptions.
fn bulldozer_counters(code: u64, unit_mask: u32) -> u32 {
    const LOW: u32 = 0b000_111;
    const HIGH: u32 = 0b111_000;
    const ONLY_0: u32 = 1;
    const ONLY_3: u32 = 1 << 3;
    let several_bits = unit_mask.count_ones() > 1;
    match code {
        0x000 if unit_mask & 0x0f != 0 && unit_mask & 0xf0 != 0 => ONLY_3,
        0x004 if several_bits => ONLY_3,
        0x003 | 0x00b | 0x00d | 0x02d => ONLY_3,
        0x031 if several_bits => 0,
        0x023 | 0x031 | 0x043 | 0x045 | 0x046 | 0x054 | 0x055 => LOW,
        0x02e => ONLY_0 | ONLY_3,
        0x1c0 => HIGH,
        0x08f | 0x187 | 0x188 => ONLY_0,
        0x0db..=0x0df | 0x1d6 | 0x1d8 => LOW | HIGH,
        _ => match code & 0xff {
            0x00..=0x1f => HIGH,
            0x20..=0x5f | 0xc0..=0xcf => LOW | HIGH,
            0x60..=0x9f | 0xd0..=0xdf => LOW,
            _ => 0,
        },
    }
}
