//! Random problems that mix every rule, judged by exhaustive search.

use pmukit_solver::{
    Busy, Claim, Demand, Effort, GroupSet, Route, Split, conflict, fewest_groups, fewest_passes,
    place,
};
use proptest::collection::vec;
use proptest::option::weighted as sometimes;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::brute_force::{self, Event};

const COUNTERS: u64 = 0b11_1111;

fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(4);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// Resources 0 to 3 are exclusive, 4 and 5 shared, and 6 is used both ways.
fn claim() -> impl Strategy<Value = Claim> {
    (0..7u32, 0..3u64).prop_map(|(resource, value)| match (resource, value) {
        (0..4, _) | (6, 0) => Claim::exclusive(resource),
        _ => Claim::shared(resource, value),
    })
}

fn event(special: f64) -> impl Strategy<Value = Event> {
    let route = (1..=COUNTERS, sometimes(special, claim()))
        .prop_map(|(counters, claim)| Route { counters, claim });
    let rarely = special / 6.0;
    let parts = (
        vec(route, 1..if special < 0.1 { 2 } else { 4 }),
        sometimes(
            rarely,
            (7..9u32, 0..2u64).prop_map(|(register, value)| Claim::shared(register, value)),
        ),
        sometimes(rarely / 2.0, Just(0b1111)),
        prop::bool::weighted(rarely),
    );
    parts.prop_map(|(routes, claim, alone_on, paired)| Event {
        routes,
        claim,
        alone_on: alone_on.unwrap_or(0),
        paired,
    })
}

/// From sets of nearly plain masks to sets in which nearly every route claims something.
fn events(most: usize) -> impl Strategy<Value = Vec<Event>> {
    prop::sample::select(&[0.01, 0.5, 0.95][..])
        .prop_flat_map(move |special| vec(event(special), 0..=most))
}

fn others() -> impl Strategy<Value = (u64, Vec<Claim>)> {
    (sometimes(0.4, 0..6u32), vec(claim(), 0..2))
        .prop_map(|(n, claims)| (n.map_or(0, |n: u32| 1u64 << n), claims))
}

fn pick<T: Clone>(all: &[T], positions: &[usize]) -> Vec<T> {
    positions.iter().map(|&position| all[position].clone()).collect()
}

/// A split must use every bundle once, in passes that fit. With `proved` it must be the least.
fn check_split(split: Option<Split>, count: usize, fits: impl Fn(&[usize]) -> bool) -> bool {
    let fewest = brute_force::fewest_parts(count, &fits);
    assert_eq!(split.is_some(), fewest.is_some());
    let Some(split) = split else { return true };
    let mut used = split.passes.concat();
    used.sort_unstable();
    assert_eq!(used, (0..count).collect::<Vec<_>>());
    assert!(split.passes.iter().all(|pass| fits(pass)));
    assert!(!split.proved || Some(split.passes.len()) == fewest, "{split:?}, not {fewest:?}");
    split.proved
}

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn verdict_seats_and_conflict_are_right(events in events(6), (counters, claims) in others()) {
        let busy = Busy { counters, claims: &claims };
        let demands: Vec<Demand> = events.iter().map(Event::demand).collect();
        let (seats, clash) = (place(&demands, busy), conflict(&demands, busy));
        prop_assert_eq!(seats.is_some(), brute_force::fits(&events, busy));
        prop_assert_eq!(seats.is_some(), clash.is_none());
        prop_assert!(seats.is_none_or(|seats| brute_force::is_legal(&events, &seats, busy)));
        if let Some(clash) = clash {
            let members = pick(&events, &clash.members);
            prop_assert!(!brute_force::fits(&members, busy));
            for left_out in 0..members.len() {
                let mut rest = members.clone();
                rest.remove(left_out);
                prop_assert!(brute_force::fits(&rest, busy));
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn passes_are_the_fewest(
        events in events(9),
        bundle_size in 1..=2usize,
        (counters, claims) in others(),
        reserved in prop::sample::select(&[0, 0b10_0000, 0b11_0000][..]),
    ) {
        let busy = Busy { counters: counters | reserved, claims: &claims };
        let bundles: Vec<Vec<Demand>> =
            events.chunks(bundle_size).map(|bundle| bundle.iter().map(Event::demand).collect()).collect();
        let fits = |pass: &[usize]| place(&pick(&bundles, pass).concat(), busy).is_some();
        let split = |effort| fewest_passes(&bundles, busy, effort).ok();
        prop_assert!(check_split(split(Effort(u64::MAX)), bundles.len(), fits));
        check_split(split(Effort(3)), bundles.len(), fits);
    }

    #[test]
    fn groups_are_the_fewest(members in vec(vec(0..10usize, 1..4), 0..=9)) {
        let spread = |groups: &Vec<usize>| GroupSet::of(groups.iter().map(|group| group * 50));
        let sets: Vec<GroupSet> = members.iter().map(spread).collect::<Option<_>>().unwrap();
        let fits = |pass: &[usize]| (0..10).any(|group| pass.iter().all(|&n| members[n].contains(&group)));
        prop_assert!(check_split(fewest_groups(&sets, Effort(u64::MAX)).ok(), sets.len(), fits));
        check_split(fewest_groups(&sets, Effort(0)).ok(), sets.len(), fits);
    }
}
