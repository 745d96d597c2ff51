//! Controls for the PowerPC 970 and the POWER processors that count in groups.

use pmukit_core::table::EventTable;
use pmukit_core::{CounterSet, Family, Register, Request};
use pmukit_power::{MMCR0, MMCR1, MMCRA, PlaceError, PowerPmu};

use super::{Layout, conflict, unsupported};
use crate::control::{Control, Slot};

/// MMCR0's PMXE, which is the driver's to set, and FCECE, which would freeze what it suspends.
const MMCR0_LEFT_TO_THE_DRIVER: u64 = 0x0400_0000 | 0x0200_0000;

#[derive(Clone, Debug)]
pub(super) struct Rules {
    pmu: PowerPmu,
    table: EventTable,
}

impl Rules {
    /// `None` for a processor whose registers the driver does not have.
    pub(super) fn new(pmu: PowerPmu, family: Family, table: &EventTable) -> Option<Self> {
        // Apple's 970s run the kernel in hypervisor state, so that state counts as the kernel.
        let pmu = pmu.with_kernel_as_hypervisor(family == Family::Ppc970);
        (pmu.counts_in_groups() && family != Family::Pa6t)
            .then(|| Self { pmu, table: table.clone() })
    }

    pub(super) fn counters(&self) -> CounterSet {
        self.pmu.counters()
    }

    pub(super) fn plan(&self, requests: &[Request]) -> Result<Layout, pmukit_core::Failure> {
        let placement = self.pmu.place(requests, CounterSet::EMPTY, &self.table).map_err(
            |error| match error {
                PlaceError::Invalid { error, .. } => unsupported(error),
                clash => conflict(clash),
            },
        )?;
        let program = self.pmu.program(requests, &placement, &self.table).map_err(unsupported)?;
        let last_written = |register: Register| {
            program.start.iter().rfind(|write| write.register == register).map_or(0, |it| it.value)
        };

        let mut slots = Vec::new();
        for (request, placed) in requests.iter().zip(&placement.slots) {
            // One event asked for twice has one counter, and so one period.
            let mut sharers = requests
                .iter()
                .zip(&placement.slots)
                .filter(|(_, it)| it.counter == placed.counter);
            if sharers.any(|(other, _)| other.period != request.period) {
                return Err(conflict(
                    "two of the events share a counter, and only one has this period",
                ));
            }
            let restart = last_written(self.pmu.counter_register(placed.counter)) as u32;
            let map = placed.counter.number().into();
            slots.push(Slot { map, restart: request.period.map(|_| restart), ..Slot::default() });
        }
        let mut mmcrs = [MMCR0, MMCR1, MMCRA].map(last_written);
        mmcrs[0] &= !MMCR0_LEFT_TO_THE_DRIVER;
        Ok(Layout::new(Control { mmcrs, ..Control::default() }, &slots, requests.len()))
    }
}
