//! Wraps, rotation, hybrid parts, free-running registers and programs of the caller's own.

use std::time::{Duration, Instant};

use pmukit_core::{
    Admission, Cause, CounterSet, EnergyDomain, FreeRunning, Privilege, Request, SourceKind, Status,
};
use pmukit_sim::{Burst, Model, Signal};
use pmukit_x86::X86Pmu;

use crate::events::{catalogue, coded, fixed, free_running, netburst, only_events, tagged_x87};
use crate::{CPU, Handling, SimulatedMsr, exact, readings, scope, started, tallies};

const TURN_NS: u64 = 20_000_000;

#[test]
fn a_count_that_went_unread_for_a_possible_wrap_is_disturbed() {
    let simulated = SimulatedMsr::new(Model::Core2, 1).unwrap();
    let (event, signal) = coded(0xc4, 0);
    let mut session = started(&simulated.backend(), &[event], "0");
    simulated.emit(0, signal, (1 << 40) + 5);
    assert_eq!(readings(&mut *session)[0].status(), Status::Disturbed);
    assert!(session.explain(0).unwrap().message().contains("wrap"));
}

#[test]
fn the_thread_reads_often_enough_to_miss_no_wrap() {
    let simulated = SimulatedMsr::new(Model::Core2, 1).unwrap();
    let (event, signal) = coded(0xc4, 0);
    let msr = simulated.backend_with_thread().with_interval(Duration::from_micros(100));
    let mut session = started(&msr, &[event], "0");
    let began = Instant::now();
    for _ in 0..40 {
        simulated.machine().emit(CPU, &Burst::lasting(1 << 32).with(signal, 15)).unwrap();
        // A poll takes three accesses, so a whole one lies within the next six.
        let polled = simulated.machine().accesses() + 6;
        while simulated.machine().accesses() < polled {
            assert!(began.elapsed() < Duration::from_secs(60), "the thread does not poll");
            std::thread::sleep(Duration::from_micros(100));
        }
    }
    assert_eq!(exact(&mut *session), [Some(40 * 15 * (1 << 32))]);
}

#[test]
fn more_events_than_counters_rotate_and_are_estimated() {
    for model in [Model::P6, Model::Pentium4HyperThreaded, Model::SapphireRapids, Model::Zen4] {
        let simulated = SimulatedMsr::new(model, 2).unwrap();
        let before = simulated.machine().controls();
        let pairs = catalogue(model);
        let rate = |position: usize| position as u8 % 5 + 1;
        let signals = pairs.iter().enumerate();
        let burst =
            signals.fold(Burst::lasting(TURN_NS), |it, (at, pair)| it.with(pair.1, rate(at)));
        let mut session = started(&simulated.backend(), &only_events(&pairs), "0-1");
        for _ in 0..24 {
            simulated.machine().emit(CPU, &burst).unwrap();
            tallies(&mut *session);
        }
        session.stop().unwrap();
        let readings = readings(&mut *session);
        for (position, reading) in readings.iter().enumerate() {
            let expected = 24 * TURN_NS * u64::from(rate(position));
            assert_eq!(reading.value(), Some(expected), "{model:?}, event {position}");
            assert_eq!(reading.status() == Status::Estimated, reading.raw() < expected);
        }
        assert!(readings.iter().any(|reading| reading.status() == Status::Estimated));
        drop(session);
        assert_eq!(simulated.machine().controls(), before);
    }
}

#[test]
fn an_event_whose_turn_never_came_is_not_counted_and_fixed_ones_never_wait() {
    let simulated = SimulatedMsr::new(Model::Core2, 1).unwrap();
    let pairs = [coded(0xc4, 0), coded(0xc5, 0), coded(0x2e, 0x41), fixed(0)];
    let mut session = started(&simulated.backend(), &only_events(&pairs), "0");
    simulated.emit(0, Signal::INSTRUCTIONS, TURN_NS);
    let waiting = readings(&mut *session).iter().position(|it| it.status() == Status::NotCounted);
    assert!(session.explain(waiting.unwrap()).unwrap().message().contains("turn"));
    simulated.emit(0, Signal::INSTRUCTIONS, 7);
    assert_eq!(exact(&mut *session), [None, None, None, Some(TURN_NS + 7)]);
}

#[test]
fn an_event_that_counts_tags_rotates_with_its_tagger() {
    let simulated = SimulatedMsr::new(Model::Pentium4, 1).unwrap();
    let (tagger, x87) = tagged_x87();
    let fillers = [netburst(0x3cc, 6, 1), netburst(0x3cc, 6, 2), netburst(0x3cc, 6, 4)];
    let events = [vec![tagger], only_events(&fillers), vec![netburst(0x3cc, 0xc, 1).0]].concat();
    let mut session = started(&simulated.backend(), &events, "0");
    for _ in 0..4 {
        simulated.emit(0, x87, TURN_NS);
        tallies(&mut *session);
    }
    assert_eq!(readings(&mut *session)[4].value(), Some(4 * TURN_NS));
}

#[test]
fn each_core_type_counts_its_own_source() {
    let simulated = SimulatedMsr::new(Model::AlderLake, 4).unwrap();
    let ((mut event, big), (other, little)) = (coded(0xc4, 1), coded(0xc4, 0x7e));
    event.sources.extend(other.sources);
    event.sources[1].kind = SourceKind::Core(1);
    let mut session = started(&simulated.backend(), &[event], "0-2");
    for cpu in 0..4 {
        simulated.emit(cpu, big, 1 << cpu);
        simulated.emit(cpu, little, 100 << cpu);
    }
    let counts: Vec<_> = tallies(&mut *session).iter().map(|tally| tally.raw).collect();
    let sources: Vec<_> = session.parts().iter().map(|part| part.source).collect();
    assert_eq!((sources, counts), (vec![0, 1, 0], vec![1, 200, 4]));
}

#[test]
fn free_running_registers_count_without_a_write() {
    let energy = |domain| (FreeRunning::Energy(domain), Signal::Energy(domain));
    let one_count = 1 << (32 - 14);
    for (model, (kind, signal), expected) in [
        (Model::Zen2, (FreeRunning::Aperf, Signal::Aperf), 600),
        (Model::Core2, (FreeRunning::Mperf, Signal::Mperf), 600),
        (Model::P6, (FreeRunning::Tsc, Signal::Aperf), 2 * 600),
        (Model::SapphireRapids, energy(EnergyDomain::Package), 600 * one_count),
        (Model::SapphireRapids, energy(EnergyDomain::Platform), 600 << 32),
        (Model::Zen4, energy(EnergyDomain::Cores), 600 * one_count),
    ] {
        let simulated = SimulatedMsr::new(model, 2).unwrap();
        let events = [free_running(kind)];
        let accesses = simulated.backend().dry_run(&events, &scope("0-1")).unwrap();
        assert!(accesses.iter().all(|access| access.value.is_none()));
        let mut session = started(&simulated.backend(), &events, "0-1");
        simulated.emit(0, signal, 100);
        simulated.emit(1, signal, 500);
        session.stop().unwrap();
        simulated.emit(1, signal, 9);
        assert_eq!(exact(&mut *session), [Some(expected)], "{kind:?}");
        assert!(simulated.journals().is_empty());
    }
}

#[test]
fn energy_is_followed_across_wraps() {
    let simulated = SimulatedMsr::new(Model::AlderLake, 1).unwrap();
    let package = EnergyDomain::Package;
    let mut session =
        started(&simulated.backend(), &[free_running(FreeRunning::Energy(package))], "0");
    for _ in 0..5 {
        simulated.emit(0, Signal::Energy(package), 3 << 30);
        tallies(&mut *session);
    }
    assert_eq!(exact(&mut *session), [Some((5 * (3 << 30)) << (32 - 14))]);
}

#[test]
fn a_bare_program_is_run_checked_and_restored() {
    let simulated = SimulatedMsr::new(Model::Zen4, 1).unwrap();
    let (pmu, cpus) = (X86Pmu::new(&simulated.cores()[0]).unwrap(), "0".parse().unwrap());
    let (event, signal) = coded(0xc2, 0);
    let open = |request: Request| {
        let placement = pmu.place(&[request], CounterSet::EMPTY).unwrap();
        simulated.backend().open_program(&pmu.program(&[request], &placement).unwrap(), &cpus)
    };
    let mut request = event.sources[0].request.unwrap();
    request.privilege = Privilege::USER;
    let before = simulated.machine().controls();
    let mut session = open(request).unwrap();
    assert_eq!(session.admissions(), [Admission::Counting(Privilege::USER)]);
    session.start().unwrap();
    simulated.emit(0, signal, 42);
    assert_eq!(exact(&mut *session), [Some(42)]);
    assert_eq!(open(request).unwrap_err().cause(), Cause::Busy);
    drop(session);
    assert_eq!(simulated.machine().controls(), before);

    simulated.machine().start_watchdog().unwrap();
    assert_eq!(open(request).unwrap_err().cause(), Cause::Busy);
    request.period = 1_000.try_into().ok();
    assert!(open(request).unwrap_err().message().contains("interrupt bit"));
}

#[test]
fn a_dry_run_touches_nothing() {
    let simulated = SimulatedMsr::new(Model::K8, 1).unwrap();
    let accesses = simulated.backend().dry_run(&[coded(0xc2, 0).0], &scope("0")).unwrap();
    let lines: Vec<_> = accesses.iter().map(ToString::to_string).collect();
    assert!(lines.contains(&"wrmsr -p 0 0xc0010000 0x4300c2".into()), "{lines:?}");
    assert!(lines.contains(&"rdmsr -p 0 0xc0010004".into()));
    assert_eq!(simulated.machine().accesses(), 0);
    assert!(!simulated.journal_folder().exists());
}
