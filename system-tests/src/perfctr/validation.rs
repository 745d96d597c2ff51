//! The driver's checks of a control, in its order: the first failure is the verdict.

use std::collections::HashSet;

use pmukit_perfctr::kernel::Errno;

use super::processor::{Processor, Rules};
use super::wire::{CpuControl, SlotControl};

type Verdict = Result<(), Errno>;

pub(super) const FIXED: u32 = 0x4000_0000;
pub(super) const FAST: u32 = 0x8000_0000;

fn invalid_if(condition: bool) -> Verdict {
    if condition { Err(Errno::EINVAL) } else { Ok(()) }
}

fn forbidden_if(condition: bool) -> Verdict {
    if condition { Err(Errno::EPERM) } else { Ok(()) }
}

fn bit(word: u32, number: u32) -> bool {
    word >> number & 1 == 1
}

pub(super) fn check(processor: Processor, control: &CpuControl) -> Verdict {
    let facts = processor.facts();
    let slots = u64::from(control.nractrs) + u64::from(control.nrictrs);
    let fixed = processor.fixed_counters();
    forbidden_if(control.nrictrs > 0 && facts.features & 4 == 0)?;
    invalid_if(facts.rules == Rules::WinChip && control.tsc_on != 0)?;
    invalid_if(slots > u64::from(facts.counters + fixed))?;

    let mut taken = HashSet::new();
    for (slot, interrupting) in control.used() {
        let counter = if facts.rules == Rules::P4 { slot.map & !FAST } else { slot.map };
        let exists = match facts.rules {
            Rules::C3 => counter == 1,
            _ => counter < facts.counters || (FIXED..FIXED + fixed).contains(&counter),
        };
        invalid_if(!exists || !taken.insert(counter))?;
        match facts.rules {
            Rules::P5 => {
                forbidden_if(slot.evntsel & !0x1ff != 0)?;
                invalid_if(slot.evntsel & 0xc0 == 0)?;
            }
            Rules::WinChip => forbidden_if(slot.evntsel & !0xff != 0)?,
            Rules::C3 => forbidden_if(slot.evntsel & !0x1ff != 0)?,
            Rules::P4 => check_p4_slot(processor, slot, interrupting)?,
            Rules::P6 | Rules::Core2 | Rules::Amd => check_selector(processor, slot, interrupting)?,
            Rules::PowerPc => {
                invalid_if(interrupting && bit(control.restarts[counter as usize], 31))?
            }
            Rules::Generic => {}
        }
    }

    let [first, second] = control.shared;
    match (facts.rules, processor) {
        (Rules::PowerPc, _) => return invalid_if(control.mmcrs[0] & 0x0440_0080 != 0),
        (Rules::P4, _) if first == 0 => forbidden_if(second != 0)?,
        (Rules::P4, _) => {
            forbidden_if(slots == 0 || first & !0x0100_0607 != 0)?;
            invalid_if(!bit(first, 24) || first & 0x607 == 0)?;
            forbidden_if(second & !3 != 0)?;
            invalid_if(second == 0)?;
        }
        (_, Processor::Nehalem) => invalid_if(first & !0xf7ff != 0)?,
        (_, Processor::Westmere) => invalid_if((first | second) & !0xf7ff != 0)?,
        _ => {}
    }
    invalid_if(control.used().any(|(slot, interrupting)| interrupting && slot.ireset >= 0))
}

fn check_selector(processor: Processor, slot: SlotControl, interrupting: bool) -> Verdict {
    let selector = slot.evntsel;
    invalid_if(processor == Processor::Amd10h && slot.aux & !0x30f != 0)?;
    forbidden_if(processor == Processor::K8RevisionE && selector & 0xe0 == 0xe0)?;
    forbidden_if(bit(selector, 19) || bit(selector, 21))?;
    if processor.facts().rules == Rules::P6 && slot.map == 1 {
        forbidden_if(bit(selector, 22))?;
    } else {
        invalid_if(!bit(selector, 22))?;
    }
    invalid_if(selector & 0x3_0000 == 0)?;
    invalid_if(bit(selector, 20) != interrupting)
}

/// Both of the stand-in's Pentium 4s are of model 3 or later.
fn check_p4_slot(processor: Processor, slot: SlotControl, interrupting: bool) -> Verdict {
    let (cccr, escr) = (slot.evntsel, slot.aux);
    forbidden_if(cccr & 0xb800_07ff != 0)?;
    forbidden_if(bit(cccr, 11) && !matches!(slot.map & !FAST, 12 | 15 | 16 | 17))?;
    invalid_if(cccr >> 16 & 3 != 3 && processor != Processor::Pentium4HyperThreaded)?;
    invalid_if(!bit(cccr, 12) && !bit(cccr, 30) && !bit(cccr, 11))?;
    invalid_if(bit(cccr, 26) != interrupting)?;
    invalid_if(bit(cccr, 26) && bit(cccr, 25) && slot.ireset != -1)?;
    forbidden_if(bit(escr, 31))?;
    invalid_if(escr & 3 != 0)?;
    invalid_if(matches!(escr_address(slot), 0 | 0x3ba | 0x3bb))
}

/// The ESCR that a slot's counter and CCCR lead to, or 0.
pub(super) fn escr_address(slot: SlotControl) -> u32 {
    let by_select = match slot.map & !FAST {
        0 | 1 => [0x3b2, 0x3b4, 0x3aa, 0x3b6, 0x3ac, 0x3c8, 0x3a2, 0x3a0],
        2 | 3 => [0x3b3, 0x3b5, 0x3ab, 0x3b7, 0x3ad, 0x3c9, 0x3a3, 0x3a1],
        4 | 5 => [0x3c0, 0x3c4, 0x3c2, 0, 0, 0, 0, 0],
        6 | 7 => [0x3c1, 0x3c5, 0x3c3, 0, 0, 0, 0, 0],
        8 | 9 => [0x3a6, 0x3a4, 0x3ae, 0x3b0, 0, 0x3a8, 0, 0],
        10 | 11 => [0x3a7, 0x3a5, 0x3af, 0x3b1, 0, 0x3a9, 0, 0],
        12 | 13 | 16 => [0x3ba, 0x3ca, 0x3bc, 0x3be, 0x3b8, 0x3cc, 0x3e0, 0],
        _ => [0x3bb, 0x3cb, 0x3bd, 0, 0x3b9, 0x3cd, 0x3e1, 0],
    };
    by_select[(slot.evntsel >> 13 & 7) as usize]
}
