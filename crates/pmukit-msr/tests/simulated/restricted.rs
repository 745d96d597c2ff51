//! The optional parts of a device: write masks, other users' reservations, and `rdpmc`.

use std::sync::Arc;
use std::time::Duration;

use pmukit_core::{Cause, Counter, CpuNumber, CpuSet, Failure, RdpmcIndex, RegisterAddress};
use pmukit_msr::Device;
use pmukit_sim::{Model, Signal};

use crate::events::{coded, fixed, offcore, only_events};
use crate::{Handling, SimulatedMsr, exact, refusals, started};

/// Like msr-safe with fixed counter 2 read-only and short offcore masks, and with another
/// user on counter 0.
#[derive(Debug)]
struct Restricted(SimulatedMsr);

impl Device for Restricted {
    fn name(&self) -> &'static str {
        "restricted"
    }

    fn cpus(&self) -> Result<CpuSet, Failure> {
        self.0.cpus()
    }

    fn boot_id(&self) -> Result<String, Failure> {
        self.0.boot_id()
    }

    fn cpuid(&self, cpu: CpuNumber, leaf: u32, subleaf: u32) -> Result<[u32; 4], Failure> {
        self.0.cpuid(cpu, leaf, subleaf)
    }

    fn read(&self, cpu: CpuNumber, address: RegisterAddress) -> Result<u64, Failure> {
        self.0.read(cpu, address)
    }

    fn write(&self, cpu: CpuNumber, address: RegisterAddress, value: u64) -> Result<(), Failure> {
        match address.0 {
            0x30b => Err(Failure::new(Cause::NotAllowlisted, "read-only")),
            0x1a6 | 0x1a7 => self.0.write(cpu, address, value & 0xffff),
            _ => self.0.write(cpu, address, value),
        }
    }

    fn masks_writes(&self) -> bool {
        true
    }

    fn rdpmc(&self, cpu: CpuNumber, counters: &[RdpmcIndex]) -> Option<Vec<u64>> {
        Some(counters.iter().map(|&index| self.0.machine().rdpmc(cpu, index).unwrap()).collect())
    }

    fn reserve(&self, _: CpuNumber, counter: Counter) -> bool {
        counter.bit() != 0
    }

    fn now(&self) -> Duration {
        self.0.now()
    }
}

#[test]
fn what_the_allowlist_withholds_is_refused_and_the_rest_is_counted() {
    let simulated = SimulatedMsr::new(Model::SapphireRapids, 1).unwrap();
    let before = simulated.machine().controls();
    let msr = simulated.backend().with_device(Arc::new(Restricted(simulated.clone())));
    let pairs = [offcore(0x1_0001), fixed(2), fixed(0), coded(0xc4, 0)];
    let mut session = started(&msr, &only_events(&pairs), "0");
    let withheld = Some(Cause::NotAllowlisted);
    assert_eq!(refusals(&*session), [withheld, withheld, None, None]);
    assert_eq!(simulated.peek(0x186), 0, "counter 0 is another user's");

    simulated.emit(0, Signal::INSTRUCTIONS, 6);
    simulated.emit(0, pairs[3].1, 2);
    let accesses = simulated.machine().accesses();
    assert_eq!(exact(&mut *session), [None, None, Some(6), Some(2)]);
    assert_eq!(simulated.machine().accesses() - accesses, 3, "only the controls need the device");
    drop(session);
    assert_eq!(simulated.machine().controls(), before);
}

#[test]
fn an_event_that_shares_no_register_needs_no_look_at_the_other_counters() {
    let simulated = SimulatedMsr::new(Model::Zen2, 1).unwrap();
    let events = only_events(&[coded(0xc0, 0)]);
    let mut session = started(&simulated.backend(), &events, "0");
    let before = simulated.machine().accesses();
    session.stop().unwrap();
    // Its selector is checked and written, and then checked again after the count is read.
    assert_eq!(simulated.machine().accesses() - before, 4);
}
