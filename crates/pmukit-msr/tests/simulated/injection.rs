//! Trouble at every single register access in turn.

use pmukit_core::{Backend, Counter, Failure, Reading, Status, Tally};
use pmukit_msr::Recovered;
use pmukit_sim::{Burst, Machine, Model, Trouble};

use crate::events::{Pair, catalogue, only_events};
use crate::{CPU, Handling, SimulatedMsr, scope};

const MODELS: [(Model, usize); 7] = [
    (Model::P6, 2),
    (Model::Pentium4, 3),
    (Model::Pentium4HyperThreaded, 2),
    (Model::Core2, 6),
    (Model::SapphireRapids, 5),
    (Model::Zen2, 2),
    (Model::Zen4, 6),
];
const CYCLES: u64 = 30_000_000;

/// A machine in use: a watchdog where there is room for one, and what Linux leaves in a selector.
fn reset(simulated: &SimulatedMsr, model: Model) {
    *simulated.machine() = Machine::new(model, 2);
    if !matches!(model, Model::P6 | Model::Pentium4HyperThreaded) {
        simulated.machine().start_watchdog().unwrap();
    }
    match model {
        Model::P6 => simulated.poke(0x187, 0x13_0079),
        Model::Core2 | Model::SapphireRapids => simulated.poke(0x186, 0x13_00c4),
        Model::Zen2 | Model::Zen4 => simulated.poke(0xc001_0204, 0x13_00c2),
        _ => simulated.poke(0x3cc, 0x0c00_1e0c),
    }
}

/// Opens, counts through a rotation and a pause, and closes. Each signal fires `2 * CYCLES` times.
fn life(simulated: &SimulatedMsr, pairs: &[Pair], cpus: &str) -> Result<Vec<Tally>, Failure> {
    let mut session = simulated.backend().open(&only_events(pairs), &scope(cpus))?;
    let mut tallies = vec![Tally::default(); session.parts().len()];
    let burst = pairs.iter().fold(Burst::lasting(CYCLES), |burst, pair| burst.with(pair.1, 1));
    for _ in 0..2 {
        session.start()?;
        simulated.machine().emit(CPU, &burst).unwrap();
        session.read(&mut tallies)?;
        session.stop()?;
    }
    session.read(&mut tallies).map(|()| tallies)
}

/// Runs a life with `trouble` at each access, and hands its outcome to `judge`.
fn at_every_access(
    (model, events): (Model, usize),
    cpus: &str,
    trouble: Trouble,
    judge: impl Fn(&SimulatedMsr, Machine, Result<Vec<Tally>, Failure>, &str),
) {
    let simulated = SimulatedMsr::new(model, 2).unwrap();
    let pairs = &catalogue(model)[..events];
    reset(&simulated, model);
    assert_eq!(life(&simulated, pairs, cpus).unwrap().len(), events * cpus.len().div_ceil(2));
    let accesses = simulated.machine().accesses();
    for access in 0..accesses {
        reset(&simulated, model);
        let before = simulated.machine().clone();
        simulated.machine().inject(access, trouble);
        let outcome = life(&simulated, pairs, cpus);
        simulated.machine().revive();
        judge(&simulated, before, outcome, &format!("{model:?}, access {access} of {accesses}"));
    }
}

fn cpus_of(model: Model) -> &'static str {
    if matches!(model, Model::Pentium4HyperThreaded | Model::Core2) { "0-1" } else { "0" }
}

#[test]
fn after_an_error_closing_restores_every_register() {
    for case in MODELS {
        at_every_access(case, cpus_of(case.0), Trouble::Error, |simulated, before, _, place| {
            assert_eq!(simulated.machine().controls(), before.controls(), "{place}");
            assert!(simulated.journals().is_empty(), "{place}");
        });
    }
}

#[test]
fn after_a_kill_recovery_restores_every_register() {
    for case in MODELS {
        at_every_access(case, cpus_of(case.0), Trouble::Kill, |simulated, before, _, place| {
            for recovery in simulated.backend().recover().unwrap() {
                assert!(matches!(recovery.outcome, Ok(Recovered::Restored { .. })), "{place}");
            }
            assert_eq!(simulated.machine().controls(), before.controls(), "{place}");
            assert!(simulated.journals().is_empty(), "{place}");
        });
    }
}

#[test]
fn recovery_can_itself_be_killed_at_any_access() {
    for (model, events) in MODELS {
        let simulated = SimulatedMsr::new(model, 2).unwrap();
        let events = only_events(&catalogue(model)[..events]);
        for access in 0.. {
            reset(&simulated, model);
            let before = simulated.machine().controls();
            simulated.kill(crate::started(&simulated.backend(), &events, cpus_of(model)));
            simulated.machine().inject(access, Trouble::Kill);
            let finished = simulated.backend().recover().unwrap()[0].outcome.is_ok();
            simulated.machine().revive();
            simulated.backend().recover().unwrap();
            assert_eq!(simulated.machine().controls(), before, "{model:?}, access {access}");
            if finished {
                break;
            }
        }
    }
}

#[test]
fn a_rival_at_any_access_never_yields_a_wrong_count() {
    for (case, counter) in [
        ((Model::P6, 2), Counter::general(1)),
        ((Model::Pentium4, 1), Counter::general(12)),
        ((Model::Core2, 5), Counter::general(0)),
        ((Model::Core2, 5), Counter::fixed(0)),
        ((Model::Zen4, 2), Counter::general(1)),
    ] {
        let (rival, disturbed) = (Trouble::Rival(CPU, counter.unwrap()), std::cell::Cell::new(0));
        at_every_access(case, "0", rival, |_, _, outcome, place| {
            for reading in outcome.unwrap().into_iter().map(Reading::from) {
                disturbed.set(disturbed.get() + u32::from(reading.status() == Status::Disturbed));
                let is_right = reading.value().is_none_or(|value| value == 2 * CYCLES);
                assert!(is_right, "{place}: {reading}");
            }
        });
        assert!(disturbed.get() > 0, "{case:?}");
    }
}
