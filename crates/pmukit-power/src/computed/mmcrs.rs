//! From placed codes to the control registers.

use pmukit_core::{Field, FieldOverflow, Privilege};

use super::code::{self, Code, Generation};
use crate::program::Mmcrs;
use crate::registers::{PROGRAMMABLE, mmcr0, mmcr1, mmcr2, mmcr3, mmcra};

/// When the sampled data address is updated, unless a code or marking says otherwise.
const SDAR_ON_TLB_MISS: u64 = 1;
const SDAR_ON_CACHE_MISS: u64 = 2;

/// The registers for events given as their code, their counter from 0, and the states that count.
pub(crate) fn mmcrs(
    generation: Generation,
    events: &[(Code, u8, Privilege)],
) -> Result<Mmcrs, FieldOverflow> {
    let power10 = generation == Generation::Power10;
    let any = |field: Field| events.iter().any(|(code, ..)| code.has(field));
    let uses_pmc5_or_6 = events.iter().any(|&(_, pmc, _)| pmc >= PROGRAMMABLE);
    let mut all = Mmcrs {
        mmcr0: mmcr0::FC56.flag(!uses_pmc5_or_6)
            | mmcr0::PMCCEXT.flag(power10)
            | mmcr0::C56RUN.flag(power10),
        mmcra: mmcra::BRANCH_HISTORY_OFF.flag(power10 && !any(code::BRANCH_HISTORY)),
        ..Mmcrs::default()
    };
    let (mut mmcr2, mut mmcr3) = (0, 0);
    for &(code, pmc, counted) in events {
        all.mmcr0 |= mmcr0::condition(pmc).mask();
        all.mmcra |= marking(code)? | threshold(code)? | sdar_mode(code, any(code::MARKED))?;
        mmcr2 |= mmcr2::freeze_user(pmc).flag(!counted.contains(Privilege::USER))
            | mmcr2::freeze_kernel(pmc).flag(!counted.contains(Privilege::KERNEL))
            | mmcr2::freeze_hypervisor(pmc).flag(!counted.contains(Privilege::HYPERVISOR));
        if code.uses_l2_l3_select() {
            mmcr2 |= mmcr2::L2_L3_SELECT.encode(code.get(code::L2_L3_SELECT))?;
        }
        if pmc < PROGRAMMABLE {
            all.mmcr1 |= selection(code, pmc)?;
            if power10 {
                mmcr3 |= mmcr3::data_source(pmc).encode(code.get(code::DATA_SOURCE))?;
            }
        }
    }
    Ok(Mmcrs { mmcr2: Some(mmcr2), mmcr3: power10.then_some(mmcr3), ..all })
}

/// Moves each field of the code that applies to its place in a register.
fn copy(code: Code, moves: &[(bool, Field, Field)]) -> Result<u64, FieldOverflow> {
    let mut applying = moves.iter().filter(|(applies, ..)| *applies);
    applying.try_fold(0, |register, (_, from, to)| Ok(register | to.encode(code.get(*from))?))
}

fn selection(code: Code, pmc: u8) -> Result<u64, FieldOverflow> {
    let moves = [
        (true, code::SELECT, mmcr1::select(pmc)),
        (true, code::UNIT, mmcr1::unit(pmc)),
        (true, code.generation.combine(), code.generation.combine_in_mmcr1(pmc)),
        (code.uses_cache_select(), code::CACHE_SELECT, mmcr1::CACHE_SELECT),
        (code.generation == Generation::Power10, code::RADIX_SCOPE, mmcr1::RADIX_SCOPE),
        (code.is_fabric_match(), code::FABRIC_MATCH, mmcr1::FABRIC_MATCH),
    ];
    copy(code, &moves)
}

fn marking(code: Code) -> Result<u64, FieldOverflow> {
    let marked = code.has(code::MARKED);
    let moves = [
        (marked, code::MARKED, mmcra::SAMPLE_ENABLE),
        (marked, Field::bits("sampling mode", 25, 24), mmcra::SAMPLE_MODE),
        (marked, Field::bits("sampling eligibility", 28, 26), mmcra::SAMPLE_ELIGIBILITY),
        (code.has(code::BRANCH_HISTORY), code::BRANCH_FILTER, mmcra::BRANCH_FILTER),
    ];
    copy(code, &moves)
}

fn threshold(code: Code) -> Result<u64, FieldOverflow> {
    if code.is_fabric_match() {
        return Ok(0);
    }
    let compare = match code.generation {
        Generation::Power8 => mmcra::POWER8_THRESHOLD_COMPARE,
        _ => mmcra::THRESHOLD_COMPARE,
    };
    let moves = [
        (true, code::THRESHOLD_SELECT, mmcra::THRESHOLD_SELECT),
        (true, code::THRESHOLD_STOP, mmcra::THRESHOLD_STOP),
        (true, code::THRESHOLD_START, mmcra::THRESHOLD_START),
    ];
    Ok(copy(code, &moves)? | compare.encode(code.threshold_compare)?)
}

fn sdar_mode(code: Code, any_marked: bool) -> Result<u64, FieldOverflow> {
    mmcra::SDAR_MODE.encode(match code.generation.sdar_mode().map(|field| code.get(field)) {
        None => SDAR_ON_TLB_MISS,
        Some(_) if any_marked => 0,
        Some(0) => SDAR_ON_CACHE_MISS,
        Some(mode) => mode,
    })
}
