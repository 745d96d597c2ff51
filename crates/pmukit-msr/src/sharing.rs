//! What others are counting with, and putting back what we changed without touching that.

use pmukit_core::{Counter, CounterSet, Failure, Order, RegisterAddress};
use pmukit_x86::CounterState;

use crate::device::Device;
use crate::journal::{CpuRecord, SavedControl};
use crate::processor::{CorePmu, Processor};
use crate::registers::{BitSet, Snapshot, write_bits};

/// The state of each of `counters`.
pub(crate) fn survey(
    pmu: &CorePmu,
    counters: CounterSet,
    snapshot: &mut Snapshot<'_>,
) -> Result<Vec<(Counter, CounterState)>, Failure> {
    snapshot.fetch(counters.iter().map(|counter| pmu.selector(counter).0))?;
    let inspect = |counter| Ok((counter, pmu.encoder.inspect(counter, |at| snapshot.get(at))?));
    counters.iter().map(inspect).collect()
}

/// The running counters that are not ours. Enable bits decide, since Linux leaves its event selects
/// behind.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Others {
    pub(crate) counters: CounterSet,
    /// Their counts, and every control bit that they depend on.
    pub(crate) bits: BitSet,
    /// Their ESCRs and extra registers, with the values.
    pub(crate) held: Vec<(RegisterAddress, u64)>,
    /// Stopped counters that would run if the P6's shared enable bit were set.
    pub(crate) dormant: CounterSet,
}

impl Others {
    pub(crate) fn find(
        processor: &Processor,
        snapshot: &mut Snapshot<'_>,
        ours: Option<&CpuRecord>,
    ) -> Result<Self, Failure> {
        let all = processor.pmu.as_ref().map_or(CounterSet::EMPTY, |pmu| pmu.counters);
        Self::among(all, processor, snapshot, ours)
    }

    /// Those on `counters`, which spares reading the registers of the rest.
    pub(crate) fn among(
        counters: CounterSet,
        processor: &Processor,
        snapshot: &mut Snapshot<'_>,
        ours: Option<&CpuRecord>,
    ) -> Result<Self, Failure> {
        let mut others = Self::default();
        let Some(pmu) = &processor.pmu else { return Ok(others) };
        for (counter, state) in survey(pmu, counters, snapshot)? {
            if !state.enabled {
                if state.request.is_some_and(|it| !it.privilege.is_empty()) && pmu.shares_enable() {
                    others.dormant = others.dormant.with(counter);
                }
            } else if !ours.map_or(Ok(false), |ours| ours.drives(processor, counter, snapshot))? {
                others.counters = others.counters.with(counter);
                others.bits.extend(pmu.dependencies(counter, &state).iter());
                others.bits.set(pmu.encoder.counter_read(counter).register.address(), u64::MAX);
                others.held.extend(state.held);
            }
        }
        Ok(others)
    }
}

impl SavedControl {
    /// Whether each bit of `found` is either as `wanted` or as before.
    pub(crate) fn is_partial_write(&self, found: u64, wanted: u64) -> bool {
        (found ^ wanted) & (found ^ self.before) == 0
    }

    fn wrote(&self, value: u64, mask: u64) -> bool {
        self.written.iter().any(|written| (written ^ value) & mask & self.mask == 0)
    }
}

/// What restoring did, in control registers.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Undone {
    pub(crate) restored: usize,
    /// Left, because someone else has changed them or counts with them.
    pub(crate) taken_over: usize,
}

impl CpuRecord {
    /// Whether `counter` is this run's, and still selects what the run chose.
    pub(crate) fn drives(
        &self,
        processor: &Processor,
        counter: Counter,
        snapshot: &mut Snapshot<'_>,
    ) -> Result<bool, Failure> {
        let Some(pmu) = processor.pmu.as_ref().filter(|_| self.counters.contains(counter)) else {
            return Ok(false);
        };
        let (address, mask) = pmu.selector(counter);
        let (value, mask) = (snapshot.get(address)?, mask & processor.steady_bits(address));
        Ok(self.controls.iter().any(|saved| saved.address == address && saved.wrote(value, mask)))
    }

    /// Counts as this run's the values that came of writing `wanted` and losing some of its bits.
    pub(crate) fn adopt_partial_writes(
        &mut self,
        wanted: &BitSet,
        snapshot: &mut Snapshot<'_>,
    ) -> Result<(), Failure> {
        for saved in &mut self.controls {
            let found = snapshot.get(saved.address)? & saved.mask;
            if saved.is_partial_write(found, wanted.of(saved.address)) {
                saved.written.push(found);
            }
        }
        Ok(())
    }

    /// Undoes this run's writes, however many of them were made, and nobody else's. It can be
    /// interrupted and repeated.
    pub(crate) fn restore(
        &self,
        device: &dyn Device,
        processor: &Processor,
    ) -> Result<Undone, Failure> {
        let mut snapshot = Snapshot::new(device, self.cpu);
        snapshot.fetch(self.controls.iter().map(|saved| saved.address))?;
        let others = Others::find(processor, &mut snapshot, Some(self))?;
        let mut undone = Undone::default();
        let mut first_failure = Ok(());
        // Selectors go first, so that no counter runs on with its ESCR or extra register changed.
        let is_selector = |address| {
            let mut pmu = processor.pmu.iter();
            pmu.any(|pmu| self.counters.iter().any(|counter| pmu.selector(counter).0 == address))
        };
        let mut controls: Vec<_> = self.controls.iter().collect();
        controls.order_by_key(|saved| !is_selector(saved.address));
        for saved in controls {
            let current = snapshot.get(saved.address)?;
            let steady = saved.mask & processor.steady_bits(saved.address);
            let free = steady & !others.bits.of(saved.address);
            let mask = if saved.mask != u64::MAX {
                // Each bit of a shared register is ours if we ever gave it its present value.
                let ours = |bits: u64, written: &u64| bits | !(written ^ current);
                free & saved.written.iter().fold(0, ours)
            } else if saved.wrote(current, free) {
                !others.bits.of(saved.address)
            } else {
                0
            };
            let changed = current ^ saved.before;
            if changed & mask != 0 {
                let written = write_bits(device, self.cpu, saved.address, mask, saved.before);
                first_failure = first_failure.and(written);
                undone.restored += 1;
            } else if changed & steady != 0 {
                undone.taken_over += 1;
            }
        }
        first_failure?;
        for saved in self.counts.iter().filter(|saved| others.bits.of(saved.address) == 0) {
            if device.read(self.cpu, saved.address)? != saved.before {
                device.write(self.cpu, saved.address, saved.before)?;
            }
        }
        Ok(undone)
    }
}
