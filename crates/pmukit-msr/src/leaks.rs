//! Hyper-threads whose events leak into each other's counters, from Sandy Bridge to Haswell.
//!
//! A counter with a leaking event needs the sibling's counter of the same number to be idle.

use pmukit_core::{Cause, CounterSet, Failure};

use crate::counting::CpuCounting;
use crate::device::Device;
use crate::journal::CpuRecord;
use crate::pass::Pass;
use crate::processor::Processor;
use crate::registers::Snapshot;
use crate::sharing::survey;

/// The general counters that others have on a CPU's sibling.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SiblingUse {
    pub(crate) busy: CounterSet,
    /// Those of them with an event that leaks.
    pub(crate) leaking: CounterSet,
}

impl Processor {
    pub(crate) fn has_leaks(&self) -> bool {
        self.topology.has_siblings && self.pmu.as_ref().is_some_and(|pmu| pmu.encoder.has_leaks())
    }

    pub(crate) fn is_sibling_of(&self, other: &Self) -> bool {
        self.cpu != other.cpu && self.topology.core == other.topology.core
    }
}

/// Every CPU that can be reached, if any of `counted` has leaks. Siblings need not be counted.
pub(crate) fn neighbours(device: &dyn Device, counted: &[&Processor]) -> Vec<Processor> {
    let cpus = counted.iter().any(|it| it.has_leaks()).then(|| device.cpus().ok()).flatten();
    let reach = |cpu| device.check_reads(cpu).and_then(|()| Processor::enumerate(device, cpu, &[]));
    cpus.iter().flat_map(|cpus| cpus.iter()).filter_map(|cpu| reach(cpu).ok()).collect()
}

impl SiblingUse {
    /// `claimed` are the other runs' records, which hold counters even while those are stopped.
    pub(crate) fn find(
        device: &dyn Device,
        sibling: &Processor,
        claimed: &[CpuRecord],
    ) -> Result<Self, Failure> {
        let pmu = sibling.require_pmu()?;
        let mut found = Self::default();
        let states = survey(pmu, pmu.counters, &mut Snapshot::new(device, sibling.cpu))?;
        for (counter, state) in states.into_iter().filter(|(counter, _)| !counter.is_fixed()) {
            let records = claimed.iter().filter(|record| record.bank == sibling.bank());
            let controls = records.flat_map(|record| &record.controls);
            let selectors = controls.filter(|saved| saved.address == pmu.selector(counter).0);
            let planned = selectors.flat_map(|saved| &saved.written);
            let planned = planned.filter_map(|&value| pmu.encoder.request_from_perf(value, 0).ok());
            for request in planned.chain(state.request.filter(|_| state.enabled)) {
                found.busy = found.busy.with(counter);
                if pmu.encoder.leaks(&request) {
                    found.leaking = found.leaking.with(counter);
                }
            }
        }
        Ok(found)
    }
}

/// Siblings are planned one by one, and their plans interlock only if they met the same obstacles.
pub(crate) fn check_interlock(cpus: &[CpuCounting]) -> Result<(), Failure> {
    let spoils = |(ours, theirs): (&Pass, &Pass)| !(ours.leaking & theirs.counters).is_empty();
    for first in cpus.iter().filter(|cpu| cpu.processor.has_leaks()) {
        for second in cpus.iter().filter(|cpu| cpu.processor.is_sibling_of(&first.processor)) {
            let turns = first.passes.iter().cycle().zip(second.passes.iter().cycle());
            if turns.take(first.passes.len() * second.passes.len()).any(spoils) {
                let (one, other) = (first.processor.cpu, second.processor.cpu);
                let message = format!(
                    "memory events leak between CPUs {one} and {other}, and others hold the \
                     counters that would keep them apart"
                );
                return Err(Failure::new(Cause::Busy, message)
                    .with_remedy("count one hyper-thread of each core, or wait"));
            }
        }
    }
    Ok(())
}
