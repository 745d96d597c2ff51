//! Which codes fit together, and on which counters. Where there is a choice it is the one that
//! Linux makes, so that a plan shows the registers that the kernel would write.

use alloc::vec::Vec;

use pmukit_core::{Counter, CounterSet, Field, Slot};

use super::code::{self, Code, Generation};
use crate::Clash;

const COUNTERS: usize = 6;

/// A setting of which there is one, and the value that a code needs there if it cares.
type SharedSetting = (&'static str, fn(Code) -> Option<u64>);

fn needs(code: Code, field: Field, cares: bool) -> Option<u64> {
    (cares && !code.is_on_pmc5_or_6()).then(|| code.get(field))
}

const SHARED_SETTINGS: [SharedSetting; 9] = [
    ("event-based branch flag", |c| Some(c.get(code::EVENT_BASED_BRANCH))),
    ("branch filter", |c| c.has(code::BRANCH_HISTORY).then(|| c.get(code::BRANCH_FILTER))),
    ("cache select", |c| needs(c, code::CACHE_SELECT, c.uses_cache_select() && !c.is_l2_or_l3())),
    ("sampling mode", |c| needs(c, code::SAMPLING, c.has(code::MARKED))),
    ("threshold", |c| {
        let control = Field::bits("select, stop and start", 39, 29);
        Some(c.threshold_compare << 11 | needs(c, control, c.binds_threshold())?)
    }),
    ("fabric match value", |c| needs(c, code::FABRIC_MATCH, c.is_fabric_match())),
    ("L2/L3 select", |c| needs(c, code::SELECT, c.is_banked())),
    ("L2/L3 select", |c| needs(c, code::L2_L3_SELECT, c.uses_l2_l3_select())),
    ("radix scope", |c| needs(c, code::RADIX_SCOPE, c.generation == Generation::Power10)),
];

/// Whether these very codes can be counted together on the `free` counters.
fn check(codes: &[Code], free: CounterSet) -> Result<(), Clash> {
    for (name, value_of) in SHARED_SETTINGS {
        let mut values = codes.iter().filter_map(|&code| value_of(code));
        if values.next().is_some_and(|first| values.any(|value| value != first)) {
            return Err(Clash::Field(name));
        }
    }
    counters(codes, free).map(drop).ok_or(Clash::Counters)
}

/// Codes that name a PMC get it, and the others take the lowest that is left.
fn counters(codes: &[Code], mut free: CounterSet) -> Option<[Option<Counter>; COUNTERS]> {
    let mut given = [None; COUNTERS];
    for naming_a_pmc in [true, false] {
        for (index, code) in codes.iter().enumerate() {
            if code.pmc().is_some() == naming_a_pmc {
                let counter = (code.counters() & free).iter().next()?;
                free = free - counter.into();
                *given.get_mut(index)? = Some(counter);
            }
        }
    }
    Some(given)
}

/// Extends `chosen` by the first combination of equivalents of the remaining `codes` that fits.
fn choose(codes: &[Code], chosen: &mut Vec<Code>, free: CounterSet, per_task: bool) -> bool {
    let Some(next) = codes.get(chosen.len()) else { return true };
    next.equivalents(per_task).any(|equivalent| {
        chosen.push(equivalent);
        let fits = check(chosen, free).is_ok() && choose(codes, chosen, free, per_task);
        if !fits {
            chosen.pop();
        }
        fits
    })
}

pub(crate) fn place(asked: &[Code], free: CounterSet, per_task: bool) -> Result<Vec<Slot>, Clash> {
    let mut chosen = asked.to_vec();
    if let Err(clash) = check(asked, free) {
        // Linux tries no equivalents beside a bank that spans several counters.
        let banked = || asked.iter().filter(|code| code.is_banked());
        if banked().any(|code| code.leads_bank()) && banked().any(|code| !code.leads_bank()) {
            return Err(clash);
        }
        // It opens the events one by one, and each keeps the code that fitted when it was opened.
        let mut opened = Vec::new();
        for (index, &code) in asked.iter().enumerate() {
            opened.push(code);
            chosen.clear();
            if !choose(&opened, &mut chosen, free, per_task) {
                return Err(clash);
            }
            opened[index] = chosen[index];
        }
    }
    if let Some(follower) = chosen.iter().find(|code| code.is_banked())
        && !chosen.iter().any(|code| code.leads_bank())
    {
        let partner = follower.bits & !code::PMC.mask() | 4 << code::PMC.low();
        return Err(Clash::NeedsPmc4 { partner });
    }
    let counters = counters(&chosen, free).ok_or(Clash::Counters)?.into_iter().flatten();
    let slots = asked.iter().zip(chosen).zip(counters).map(|((asked, chosen), counter)| {
        let route = asked.stand_ins(per_task).position(|code| code == chosen)?;
        Some(Slot { counter, route: route as u8 })
    });
    slots.collect::<Option<_>>().ok_or(Clash::Counters)
}
