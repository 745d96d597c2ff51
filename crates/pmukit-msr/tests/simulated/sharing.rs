//! Living with the watchdog, perf and other pmukit runs.

use pmukit_core::{Cause, Counter, Reading, Status};
use pmukit_sim::{Model, Signal};

use crate::events::{coded, fixed, netburst, offcore, only_events, replay};
use crate::{CPU, Handling, SimulatedMsr, exact, refusals, started, tallies};

#[test]
fn the_watchdog_keeps_counting() {
    for (model, (event, signal), cycles, count) in [
        (Model::P6, coded(0xc4, 0), Signal::event(0x79, 0), 0xc1),
        (Model::Core2, coded(0x3c, 0), Signal::INTEL_CYCLES, 0x30a),
        (Model::Core2, fixed(0), Signal::INTEL_CYCLES, 0x30a),
        (Model::Zen4, coded(0xc0, 0), Signal::event(0x76, 0), 0xc001_0201),
        (Model::Pentium4, netburst(0x3a2, 0x17, 1), netburst(0x3a2, 0x13, 1).1, 0x300),
    ] {
        let simulated = SimulatedMsr::new(model, 1).unwrap();
        simulated.machine().start_watchdog().unwrap();
        let first = simulated.peek(count);
        let mut session = started(&simulated.backend(), &[event], "0");
        simulated.emit(0, signal, 5);
        if signal != cycles {
            simulated.emit(0, cycles, 5);
        }
        session.stop().unwrap();
        simulated.emit(0, cycles, 20);
        assert_eq!(exact(&mut *session), [Some(5)], "{model:?}");
        drop(session);
        simulated.emit(0, cycles, 100);
        assert_eq!(simulated.peek(count) - first, 125, "{model:?}");
    }
}

#[test]
fn an_event_whose_only_counter_is_in_use_is_refused_as_busy() {
    let simulated = SimulatedMsr::new(Model::P6, 1).unwrap();
    simulated.machine().start_watchdog().unwrap();
    let session =
        started(&simulated.backend(), &only_events(&[coded(0x14, 0), coded(0x12, 0)]), "0");
    assert_eq!(refusals(&*session), [Some(Cause::Busy), None]);
}

#[test]
fn a_stale_p6_selector_is_not_woken_by_the_shared_enable_bit() {
    let simulated = SimulatedMsr::new(Model::P6, 1).unwrap();
    simulated.poke(0x187, 0x13_0079);
    let session = started(&simulated.backend(), &[coded(0x14, 0).0], "0");
    simulated.emit(0, Signal::event(0x79, 0), 5);
    drop(session);
    assert_eq!([0xc2, 0x186, 0x187].map(|address| simulated.peek(address)), [0, 0, 0x13_0079]);
}

#[test]
fn an_extra_register_in_use_is_shared_only_at_the_same_value() {
    let simulated = SimulatedMsr::new(Model::SapphireRapids, 1).unwrap();
    for (address, value) in
        [(0x1a6, 0x1_0001), (0x186, 0x53_012a), (0x1a7, 0x8_0008), (0x187, 0x53_012b)]
    {
        simulated.poke(address, value);
    }
    let before = simulated.machine().controls();
    let pairs = [offcore(0x1_0001), offcore(0x2_0002)];
    let mut session = started(&simulated.backend(), &only_events(&pairs), "0");
    simulated.emit(0, pairs[0].1, 9);
    assert_eq!(
        (refusals(&*session), exact(&mut *session)[0]),
        (vec![None, Some(Cause::Busy)], Some(9))
    );
    drop(session);
    assert_eq!(simulated.machine().controls(), before);
}

#[test]
fn a_rival_disturbs_only_its_victim_and_keeps_the_counter() {
    let simulated = SimulatedMsr::new(Model::Core2, 1).unwrap();
    let mut rival_alone = simulated.machine().clone();
    let pairs = [fixed(0), fixed(2), coded(0xc4, 0)];
    let mut session = started(&simulated.backend(), &only_events(&pairs), "0");
    let victim = Counter::fixed(0).unwrap();
    simulated.machine().rival_takes(CPU, victim).unwrap();
    rival_alone.rival_takes(CPU, victim).unwrap();
    session.stop().unwrap();
    session.start().unwrap();
    pairs.iter().for_each(|pair| simulated.emit(0, pair.1, 3));
    assert_eq!(exact(&mut *session), [None, Some(3), Some(3)]);
    assert_eq!(session.explain(0).unwrap().cause(), Cause::Busy);
    drop(session);
    assert_eq!(simulated.machine().controls(), rival_alone.controls());
    assert_eq!(simulated.peek(0x309), (1 << 40) - 1 - 0x7fff_0000 + 3);
}

#[test]
fn any_change_spoils_the_interval_that_holds_it_and_no_later_one() {
    for (model, pair, address, value) in [
        (Model::Core2, coded(0xc4, 0), 0x38f, 0),
        (Model::Core2, fixed(0), 0x38d, 0),
        (Model::Core2, fixed(0), 0x309, 0),
        (Model::SapphireRapids, offcore(1), 0x1a6, 2),
        (Model::Pentium4, replay(1, 1), 0x3f1, 0),
        (Model::Zen2, coded(0xc0, 0), 0xc001_0200, 0x41_00c0),
    ] {
        let simulated = SimulatedMsr::new(model, 1).unwrap();
        let mut session = started(&simulated.backend(), &[pair.0], "0");
        simulated.emit(0, pair.1, 10);
        assert_eq!(exact(&mut *session), [Some(10)]);
        simulated.poke(address, value);
        assert_eq!(
            Reading::from(tallies(&mut *session)[0]).status(),
            Status::Disturbed,
            "{address:#x}"
        );
        if model != Model::Zen2 {
            session.stop().unwrap();
            let spoilt = tallies(&mut *session)[0];
            session.start().unwrap();
            simulated.emit(0, pair.1, 4);
            assert_eq!(Reading::from(tallies(&mut *session)[0].since(spoilt)).value(), Some(4));
        }
    }
}

#[test]
fn two_runs_never_take_the_same_counter_even_while_one_is_stopped() {
    for (model, [first, second], third) in [
        (Model::Core2, [coded(0xc4, 0), coded(0xc5, 0)], coded(0xc6, 0)),
        (Model::SapphireRapids, [offcore(1), offcore(2)], offcore(1)),
        (
            Model::Pentium4HyperThreaded,
            [netburst(0x3b8, 2, 1), netburst(0x3b8, 1, 1)],
            netburst(0x3b8, 3, 1),
        ),
    ] {
        let simulated = SimulatedMsr::new(model, 2).unwrap();
        let before = simulated.machine().controls();
        let second_cpu = u32::from(model == Model::Pentium4HyperThreaded);
        let mut one = started(&simulated.backend(), &[first.0], "0");
        one.stop().unwrap();
        let mut two = started(&simulated.backend(), &[second.0], &second_cpu.to_string());
        let three = started(&simulated.backend(), &[third.0], "0");
        assert_eq!(refusals(&*three), [Some(Cause::Busy)], "{model:?}");
        one.start().unwrap();
        simulated.emit(0, first.1, 3);
        assert_eq!(exact(&mut *one), [Some(3)]);
        drop(one);
        simulated.emit(second_cpu, second.1, 4);
        assert_eq!(exact(&mut *two), [Some(4)]);
        drop(two);
        assert_eq!(simulated.machine().controls(), before);
    }
}

#[test]
fn runs_that_start_at_once_get_a_counter_each() {
    let simulated = SimulatedMsr::new(Model::Zen4, 1).unwrap();
    let before = simulated.machine().controls();
    let meeting = std::sync::Barrier::new(6);
    let count = |unit_mask| {
        let (event, signal) = coded(0x60, unit_mask);
        meeting.wait();
        let mut session = started(&simulated.backend(), &[event], "0");
        meeting.wait();
        simulated.emit(0, signal, unit_mask.into());
        assert_eq!(exact(&mut *session), [Some(unit_mask.into())]);
    };
    std::thread::scope(|threads| (1..=6).for_each(|mask| drop(threads.spawn(move || count(mask)))));
    assert_eq!(simulated.machine().controls(), before);
}

#[test]
fn status_tells_whose_each_counter_is() {
    let simulated = SimulatedMsr::new(Model::Core2, 1).unwrap();
    simulated.machine().start_watchdog().unwrap();
    let session = started(&simulated.backend(), &[coded(0xc4, 0).0], "0");
    simulated.emit(0, Signal::event(0xc4, 0), 12);
    let counting = || {
        let all = simulated.backend().status(&"0".parse().unwrap()).unwrap();
        let rows = all.into_iter().filter(|it| it.counting).map(|it| {
            let code = it.request.unwrap().selection.routes[0].code;
            (code, it.interrupts, it.owner.map(|owner| (owner.alive, it.value)))
        });
        rows.collect::<Vec<_>>()
    };
    assert_eq!(counting(), [(0xc4, false, Some((true, 12))), (0x3c, true, None)]);
    simulated.kill(session);
    assert_eq!(counting(), [(0xc4, false, Some((false, 12))), (0x3c, true, None)]);
}
