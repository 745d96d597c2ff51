//! Thousands of seeded event sets for each family count exactly what the script emitted.

use fastrand::Rng;
use pmukit_core::{Backend, Cause, CpuNumber, GroupRule, Privilege};
use pmukit_sim::{Burst, Machine, Model, Signal};

use crate::events::{catalogue, grouped, only_events};
use crate::{SimulatedMsr, exact, refusals, scope, tallies};

const SETS: usize = 2_000;
const RINGS: [Privilege; 3] =
    [Privilege::USER, Privilege::KERNEL, Privilege::USER.union(Privilege::KERNEL)];

/// Whether the set drawn from `seed` fitted, and so was counted.
fn check(simulated: &SimulatedMsr, model: Model, width: u32, most: usize, seed: u64) -> bool {
    let mut rng = Rng::with_seed(seed);
    *simulated.machine() = Machine::new(model, 2);
    if rng.bool() {
        simulated.machine().start_watchdog().unwrap();
    }
    let before = simulated.machine().controls();
    let mut pairs = catalogue(model);
    rng.shuffle(&mut pairs);
    let chosen = rng.usize(1..=most);
    pairs.iter_mut().for_each(|(event, _)| event.set_privilege(RINGS[rng.usize(..3)]));
    let events = grouped(only_events(&pairs[..chosen]), GroupRule::Strict);
    let (list, counted) = [("0", 0..1), ("1", 1..2), ("0-1", 0..2)][rng.usize(..3)].clone();

    let mut session = simulated.backend().open(&events, &scope(list)).unwrap();
    let refused = refusals(&*session);
    let admitted = |position: usize| refused[position].is_none();
    for cause in refused.iter().flatten() {
        assert!(matches!(cause, Cause::Busy | Cause::Conflict), "seed {seed}: {session:?}");
    }

    // Every event of the catalogue fires, chosen or not. A long script makes the first wrap thrice.
    let (bursts, cycles) =
        if seed.is_multiple_of(16) { (64, 1 << (width - 10)) } else { (4, 1 << 20) };
    let mut expected = vec![0; chosen];
    session.start().unwrap();
    for round in 0..bursts + 2 {
        let (stopped, steady) = (round == 1, round >= 2 && bursts > 4);
        let cpu = if steady { counted.start } else { rng.u32(..2) };
        let in_kernel =
            if steady { pairs[0].0.privilege == Some(Privilege::KERNEL) } else { rng.bool() };
        let cycles = cycles - rng.u64(..1_000);
        let mut burst = Burst::lasting(cycles);
        for (position, (event, signal)) in pairs.iter().enumerate() {
            let rate = if steady && position == 0 { 60 } else { rng.u8(..4) };
            burst = burst.with(*signal, rate);
            let ring = if in_kernel { Privilege::KERNEL } else { Privilege::USER };
            let is_for_both_threads = model == Model::Pentium4HyperThreaded
                && matches!(signal, Signal::NetBurst { escr, select, .. }
                    if matches!((escr.0, select), (0x3a2, 0x17) | (0x3a4 | 0x3ac, _)));
            let is_seen = !stopped
                && (counted.contains(&cpu) || is_for_both_threads)
                && event.privilege.unwrap().contains(ring);
            if is_seen && position < chosen {
                expected[position] += u64::from(rate) * cycles;
            }
        }
        if stopped { session.stop() } else { session.start() }.unwrap();
        let burst = if in_kernel { burst.in_kernel() } else { burst };
        simulated.machine().emit(CpuNumber(cpu), &burst).unwrap();
        tallies(&mut *session);
    }
    session.stop().unwrap();

    assert!(bursts == 4 || expected[0] > 3 << width);
    let expected: Vec<_> = (0..chosen).map(|at| admitted(at).then_some(expected[at])).collect();
    assert_eq!(exact(&mut *session), expected, "seed {seed}");
    drop(session);
    assert_eq!(simulated.machine().controls(), before, "seed {seed}");
    assert!(!simulated.machine().interrupt_was_enabled(), "seed {seed}");
    (0..chosen).all(admitted)
}

fn check_family(models: &[Model], width: u32, most: usize) {
    let machines: Vec<_> =
        models.iter().map(|&model| (SimulatedMsr::new(model, 2).unwrap(), model)).collect();
    let seeds = (0..3 * SETS).filter(|&seed| {
        let (simulated, model) = &machines[seed / 16 % machines.len()];
        check(simulated, *model, width, most, seed as u64)
    });
    assert_eq!(seeds.take(SETS).count(), SETS, "too few sets fitted");
}

#[test]
fn p6() {
    check_family(&[Model::P6], 40, 2);
}

#[test]
fn pentium_4() {
    check_family(&[Model::Pentium4, Model::Pentium4HyperThreaded], 40, 7);
}

#[test]
fn core_2() {
    check_family(&[Model::Core2], 40, 3);
}

#[test]
fn sapphire_rapids() {
    check_family(&[Model::SapphireRapids], 48, 10);
}

#[test]
fn zen() {
    check_family(&[Model::Zen2, Model::Zen4], 48, 6);
}
