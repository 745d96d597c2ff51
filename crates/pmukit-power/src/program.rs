//! The order of the writes that start and stop the counters, which is the same on every CPU.

use alloc::vec::Vec;
use core::num::NonZeroU64;

use pmukit_core::{
    CounterRead, Family, Program, Register, RegisterRole, RegisterWrite, Request, Slot,
};

use crate::registers::{MMCR0, MMCR1, MMCR2, MMCR3, MMCRA, mmcr0, mmcra};
use crate::{EncodeError, PowerPmu};

/// The control registers while counting, before any interrupt is enabled.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mmcrs {
    pub(crate) mmcr0: u64,
    pub(crate) mmcr1: u64,
    pub(crate) mmcr2: Option<u64>,
    pub(crate) mmcr3: Option<u64>,
    pub(crate) mmcra: u64,
}

/// The value from which a counter signals after `period` events, by setting its top bit.
pub(crate) fn preload(pmu: &PowerPmu, period: Option<NonZeroU64>) -> Result<u64, EncodeError> {
    let Some(period) = period.map(NonZeroU64::get) else { return Ok(0) };
    (pmu.width().max() / 2 + 1).checked_sub(period).ok_or(EncodeError::PeriodTooLong(period))
}

fn control(register: Register, value: u64) -> RegisterWrite {
    RegisterWrite::whole(register, RegisterRole::Control, value)
}

/// Everything is set up while the counters are frozen, and marking starts last.
pub(crate) fn assemble(
    pmu: &PowerPmu,
    mut mmcrs: Mmcrs,
    requests: &[Request],
    slots: &[Slot],
) -> Result<Program, EncodeError> {
    let mut program = Program::default();
    let mut counts = Vec::new();
    for (request, slot) in requests.iter().zip(slots) {
        let register = pmu.counter_register(slot.counter);
        program.reads.push(CounterRead { register, width: pmu.width(), rdpmc: None });
        let write =
            RegisterWrite::whole(register, RegisterRole::Count, preload(pmu, request.period)?);
        if !pmu.unstoppable().contains(slot.counter) && !counts.contains(&write) {
            counts.push(write);
        }
        // The PA6T's mappings enable their counters' interrupts already.
        if request.period.is_some() && pmu.family != Family::Pa6t {
            let condition = mmcr0::condition(slot.counter.number());
            mmcrs.mmcr0 |= condition.mask() | mmcr0::PMXE.mask() | mmcr0::FCECE.mask();
        }
    }

    let start = &mut program.start;
    if pmu.family == Family::Pa6t {
        start.extend(counts);
        start.extend([control(MMCR1, mmcrs.mmcr1), control(MMCR0, mmcrs.mmcr0)]);
        program.stop.push(control(MMCR0, 0));
        return Ok(program);
    }
    let frozen = control(MMCR0, mmcrs.mmcr0 | mmcr0::FC.mask());
    let unmarked = control(MMCRA, mmcrs.mmcra & !mmcra::SAMPLE_ENABLE.mask());
    let marking = unmarked.value != mmcrs.mmcra;
    start.extend([unmarked, control(MMCR1, mmcrs.mmcr1), frozen]);
    start.extend(mmcrs.mmcr2.map(|value| control(MMCR2, value)));
    start.extend(mmcrs.mmcr3.map(|value| control(MMCR3, value)));
    start.extend(counts);
    start.push(control(MMCR0, mmcrs.mmcr0));
    start.extend(marking.then(|| control(MMCRA, mmcrs.mmcra)));
    program.stop.push(frozen);
    program.stop.extend(marking.then_some(unmarked));
    Ok(program)
}
