//! Processors that the simulator lacks, as one of its machines that answers CPUID differently.

use std::sync::Arc;
use std::time::{Duration, Instant};

use pmukit_core::{
    Backend, Cause, CpuNumber, CpuSet, EnergyDomain, Failure, FreeRunning, GroupRule, Privilege,
    RegisterAddress, ResolvedEvent,
};
use pmukit_msr::{Device, Msr};
use pmukit_sim::{Model, Signal};

use crate::events::{coded, free_running, grouped, netburst, only_events};
use crate::{Handling, SimulatedMsr, exact, readings, refusals, scope, started, tallies};

type Leaves = fn(cpu: u32, leaf: u32, subleaf: u32) -> Option<[u32; 4]>;

#[derive(Debug)]
struct Disguised(Arc<dyn Device>, Leaves, Option<Instant>);

impl Device for Disguised {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn cpus(&self) -> Result<CpuSet, Failure> {
        self.0.cpus()
    }

    fn boot_id(&self) -> Result<String, Failure> {
        self.0.boot_id()
    }

    fn cpuid(&self, cpu: CpuNumber, leaf: u32, subleaf: u32) -> Result<[u32; 4], Failure> {
        self.1(cpu.0, leaf, subleaf).map_or_else(|| self.0.cpuid(cpu, leaf, subleaf), Ok)
    }

    fn read(&self, cpu: CpuNumber, address: RegisterAddress) -> Result<u64, Failure> {
        self.0.read(cpu, address)
    }

    fn write(&self, cpu: CpuNumber, address: RegisterAddress, value: u64) -> Result<(), Failure> {
        self.0.write(cpu, address, value)
    }

    fn now(&self) -> Duration {
        self.2.map_or_else(|| self.0.now(), |origin| origin.elapsed())
    }
}

fn disguised(simulated: &SimulatedMsr, leaves: Leaves) -> Msr {
    let msr = simulated.backend();
    let device = msr.device().unwrap();
    msr.with_device(Arc::new(Disguised(device, leaves, None)))
}

/// An Intel core of version 3. With four general counters, CPUs 2n and 2n + 1 share a core.
fn intel(signature: u32, general: u32, cpu: u32, leaf: u32, subleaf: u32) -> Option<[u32; 4]> {
    match (leaf, subleaf) {
        (1, _) => Some([signature, 0, 0, 0]),
        (0xa, _) => Some([0x0730_0003 | general << 8, 0, 0, 0x603]),
        (0xb, 0) if general == 4 => Some([1, 2, 0x100, cpu]),
        _ => None,
    }
}

fn haswell() -> (SimulatedMsr, Msr) {
    let simulated = SimulatedMsr::new(Model::SapphireRapids, 2).unwrap();
    let msr = disguised(&simulated, |cpu, leaf, subleaf| intel(0x3_06c3, 4, cpu, leaf, subleaf));
    (simulated, msr)
}

/// The event code on each of `cpu`'s first `N` general counters, or 0 where it is not enabled.
fn running<const N: usize>(simulated: &SimulatedMsr, cpu: u32) -> [u8; N] {
    std::array::from_fn(|number| {
        let address = RegisterAddress(0x186 + number as u32);
        let selector = simulated.machine().peek(CpuNumber(cpu), address).unwrap();
        selector as u8 * (selector >> 22 & 1) as u8
    })
}

fn events(codes: &[u16]) -> Vec<ResolvedEvent> {
    codes.iter().map(|&code| coded(code, 1).0).collect()
}

#[test]
fn a_zen_guest_without_the_extension_counts_on_four_counters_at_the_old_addresses() {
    // The K8 has no other registers.
    let simulated = SimulatedMsr::new(Model::K8, 1).unwrap();
    let msr = disguised(&simulated, |_, leaf, _| (leaf == 1).then_some([0x83_0f10, 0, 1 << 31, 0]));
    let pairs = [0xc0, 0xc2, 0xc3, 0x76].map(|code| coded(code, 0));
    let mut session = started(&msr, &only_events(&pairs), "0");
    (1..).zip(&pairs).for_each(|(count, pair)| simulated.emit(0, pair.1, count));
    assert_eq!(exact(&mut *session)[..3], [Some(1), Some(2), Some(3)]);
    drop(session);
    let five = grouped(events(&[0x40, 0x41, 0x42, 0x43, 0x44]), GroupRule::Strict);
    assert_eq!(refusals(&*started(&msr, &five, "0")), [Some(Cause::Conflict); 5]);

    simulated.machine().swallow_writes();
    assert_eq!(refusals(&*started(&msr, &events(&[0x40]), "0")), [Some(Cause::NoPmu)]);
}

#[test]
fn an_alder_lake_that_names_no_core_type_is_all_golden_cove() {
    // Both types are offered, and CPU 0 is a big core.
    let simulated = SimulatedMsr::new(Model::AlderLake, 2).unwrap();
    let msr = disguised(&simulated, |_, leaf, _| matches!(leaf, 7 | 0x1a).then_some([0; 4]));
    let (event, signal) = coded(0xc4, 0x11);
    let mut session = started(&msr, &[event], "0");
    simulated.emit(0, signal, 7);
    assert_eq!(exact(&mut *session), [Some(7)]);
}

#[test]
fn cascade_lake_ap_is_metered_on_each_die() {
    fn two_dies(signature: u32, cpu: u32, leaf: u32, subleaf: u32) -> Option<[u32; 4]> {
        let levels = [[0, 1, 0x100, cpu], [1, 2, 0x201, cpu], [16, 4, 0x502, cpu]];
        let level = (leaf == 0x1f).then(|| levels.get(subleaf as usize).copied()).flatten();
        level.or_else(|| intel(signature, 8, cpu, leaf, subleaf))
    }
    let metered = |leaves| {
        let simulated = SimulatedMsr::new(Model::SapphireRapids, 4).unwrap();
        let events = [free_running(FreeRunning::Energy(EnergyDomain::Package))];
        let session = started(&disguised(&simulated, leaves), &events, "0-3");
        session.parts().iter().map(|part| part.cpu.unwrap().0).collect::<Vec<_>>()
    };
    assert_eq!(metered(|cpu, leaf, subleaf| two_dies(0x5_0657, cpu, leaf, subleaf)), [0, 2]);
    assert_eq!(metered(|cpu, leaf, subleaf| intel(0x5_0657, 8, cpu, leaf, subleaf)), [0]);
}

#[test]
fn skylake_leaves_counter_3_to_transactions() {
    let simulated = SimulatedMsr::new(Model::SapphireRapids, 1).unwrap();
    let msr = disguised(&simulated, |cpu, leaf, subleaf| match leaf {
        7 => Some([0, 0, 0, 1 << 13]),
        _ => intel(0x5_06e3, 4, cpu, leaf, subleaf),
    });
    let mut session = started(&msr, &events(&[0x40, 0x41, 0x42, 0x43]), "0");
    for _ in 0..2 {
        assert_eq!(running::<4>(&simulated, 0)[3], 0);
        simulated.emit(0, Signal::INSTRUCTIONS, 20_000_000);
        tallies(&mut *session);
    }
    assert!(readings(&mut *session).iter().all(|reading| reading.value().is_some()));
}

#[test]
fn broadwell_counts_user_mode_on_its_lower_counters_alone() {
    let simulated = SimulatedMsr::new(Model::SapphireRapids, 1).unwrap();
    let msr = disguised(&simulated, |cpu, leaf, subleaf| intel(0x4_06f1, 8, cpu, leaf, subleaf));
    let mut events = events(&[0x40, 0x41, 0x42, 0x43, 0x44, 0x45, 0x46, 0x47]);
    events[4..].iter_mut().for_each(|event| event.set_privilege(Privilege::USER));
    let _session = started(&msr, &events, "0");
    let codes = running::<8>(&simulated, 0);
    assert!(codes[..4].iter().all(|code| (0x44..=0x47).contains(code)), "{codes:x?}");
    assert!(codes[4..].iter().all(|code| (0x40..=0x43).contains(code)), "{codes:x?}");
}

#[test]
fn nehalems_reset_is_not_counted_and_spares_the_watchdog() {
    let simulated = SimulatedMsr::new(Model::SapphireRapids, 1).unwrap();
    let msr = disguised(&simulated, |cpu, leaf, subleaf| intel(0x1_06a5, 4, cpu, leaf, subleaf));
    simulated.machine().start_watchdog().unwrap();
    let before = simulated.machine().controls();
    let (event, signal) = coded(0xc4, 0);
    let accesses = msr.dry_run(std::slice::from_ref(&event), &scope("0")).unwrap();
    assert!(accesses.iter().any(|access| access.value == Some(0x43_00d2)));
    // However far a killed run got, recovery undoes it.
    for after in 0..80 {
        simulated.machine().inject(after, pmukit_sim::Trouble::Kill);
        drop(msr.open(std::slice::from_ref(&event), &scope("0")));
        simulated.machine().revive();
        msr.recover().unwrap();
        assert_eq!(simulated.machine().controls(), before, "killed after {after}");
    }
    let mut session = started(&msr, &[event], "0");
    simulated.emit(0, signal, 9);
    assert_eq!(exact(&mut *session), [Some(9)]);
}

#[track_caller]
fn assert_nothing_leaks(simulated: &SimulatedMsr) {
    let (first, second) = (running::<4>(simulated, 0), running::<4>(simulated, 1));
    let spoils = |ours: u8, theirs: u8| (0xd0..=0xd3).contains(&ours) && theirs != 0;
    let mut pairs = first.into_iter().zip(second);
    assert!(!pairs.any(|(a, b)| spoils(a, b) || spoils(b, a)), "{first:x?} beside {second:x?}");
}

#[test]
fn haswells_threads_never_count_opposite_a_leaking_event() {
    for (codes, is_exact) in [
        (&[0xd0, 0xd1][..], true),
        (&[0xd1, 0x24, 0x48], true),
        (&[0x24, 0x48, 0x51, 0x60], true),
        (&[0xd0, 0xd1, 0xd2, 0xd3, 0x24], false),
    ] {
        let (simulated, msr) = haswell();
        let mut session = started(&msr, &events(codes), "0-1");
        for _ in 0..6 {
            assert_nothing_leaks(&simulated);
            simulated.emit(1, Signal::event(codes[0], 1), 20_000_000);
            tallies(&mut *session);
        }
        assert_eq!(readings(&mut *session)[0].value(), Some(120_000_000), "{codes:x?}");
        assert_eq!(exact(&mut *session).iter().all(Option::is_some), is_exact, "{codes:x?}");
    }
}

#[test]
fn haswell_minds_what_others_count_on_the_sibling() {
    for (theirs, ours) in [([0xd1, 0x24], [0x48, 0x51]), ([0x48, 0x24], [0xd1, 0xd2])] {
        // Another run, which is stopped while ours plans.
        let (simulated, msr) = haswell();
        let mut other = msr.open(&events(&theirs), &scope("1")).unwrap();
        let session = started(&msr, &events(&ours), "0");
        other.start().unwrap();
        assert_eq!(refusals(&*session), [None, None]);
        assert_nothing_leaks(&simulated);
        drop((other, session));

        // Another tool.
        for (address, code) in (0x186..).zip(theirs) {
            let selector = 0x43_0100 | u64::from(code);
            simulated.machine().poke(CpuNumber(1), RegisterAddress(address), selector).unwrap();
        }
        let _session = started(&msr, &events(&ours), "0");
        assert_eq!(running::<4>(&simulated, 0).iter().filter(|&&code| code != 0).count(), 2);
        assert_nothing_leaks(&simulated);
    }
}

#[test]
fn a_guest_whose_counters_stand_still_has_no_pmu() {
    // Time passes, and the simulator's counters move only with its script.
    let simulated = SimulatedMsr::new(Model::Zen2, 1).unwrap();
    let guest: Leaves = |_, leaf, _| (leaf == 1).then_some([0x83_0f10, 0, 1 << 31, 0]);
    let device = Disguised(simulated.backend().device().unwrap(), guest, Some(Instant::now()));
    let msr = simulated.backend().with_device(Arc::new(device));
    let before = simulated.machine().controls();
    let events = [coded(0xc0, 0).0, coded(0xc3, 0).0];
    assert_eq!(refusals(&*started(&msr, &events, "0")), [Some(Cause::NoPmu); 2]);
    assert_eq!(simulated.machine().controls(), before);
}

#[test]
fn a_pentium_4_counts_nothing_twice_and_nothing_without_its_tagger() {
    let simulated = SimulatedMsr::new(Model::Pentium4HyperThreaded, 2).unwrap();
    // page_walk_type, instr_retired and execution_event.
    let pairs = [netburst(0x3ac, 1, 1), netburst(0x3b8, 2, 1), netburst(0x3cc, 0xc, 1)];
    let session = started(&simulated.backend(), &only_events(&pairs), "0-1");
    let parts: Vec<_> = session.parts().iter().map(|it| (it.event, it.cpu.unwrap().0)).collect();
    assert_eq!(parts, [(0, 0), (1, 0), (1, 1)]);
    assert_eq!(refusals(&*session), [None, None, Some(Cause::Unsupported)]);
}
