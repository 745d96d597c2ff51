//! Problems whose answers can be seen by eye, some of them too large for exhaustive search.

use pmukit_solver::{Busy, Cause, Claim, Demand, Effort, Route, conflict, fewest_passes, place};

pub(crate) fn offcore(value: u64) -> Demand {
    Demand::via([6, 7].map(|register| Route::through(Claim::shared(register, value), 0xf))).unwrap()
}

pub(crate) fn wired(routes: &[(u32, u64)]) -> Demand {
    let route = |&(resource, counters)| Route::through(Claim::exclusive(resource), counters);
    Demand::via(routes.iter().map(route)).unwrap()
}

#[test]
fn a_conflict_names_what_ran_out() {
    let check = |demands: &[Demand], busy, members: &[usize], cause| {
        let clash = conflict(demands, Busy::counters(busy)).unwrap();
        assert_eq!((&clash.members[..], clash.cause), (members, cause));
        assert_eq!(clash.busy_counters, busy);
    };
    let any = Demand::on(0xf);
    check(&[Demand::on(3), any, Demand::on(3)], 1, &[0, 2], Cause::Counters { wanted: 3 });
    check(&[Demand::on(1)], 1, &[0], Cause::Counters { wanted: 1 });
    check(&[any, any.alone_on(0xf)], 0, &[0, 1], Cause::Alone { member: 1 });
    check(&[any.paired(); 2], 2, &[0, 1], Cause::Pairs { wanted: 0xf, paired: vec![0, 1] });
    check(&[1, 2, 1, 3].map(offcore), 0, &[0, 1, 3], Cause::Values { resources: vec![6, 7] });
    let either = wired(&[(1, 0x3), (2, 0xc)]);
    check(&[either; 3], 0, &[0, 1, 2], Cause::Exclusive { resources: vec![1, 2] });
    let wiring = Cause::Wiring { resources: vec![1, 2], wanted: 0xf };
    check(&[either; 2], 0x3, &[0, 1], wiring);
    let replay = |value| either.claiming(Claim::shared(9, value)).unwrap();
    check(&[replay(1), replay(2)], 0, &[0, 1], Cause::Values { resources: vec![9] });
}

#[test]
fn all_64_counters_can_be_filled_but_no_more() {
    let narrowing: Vec<Demand> = (0..64).map(|n| Demand::on(u64::MAX >> n)).collect();
    let seats = place(&narrowing, Busy::NONE).unwrap();
    assert!(seats.iter().map(|seat| seat.counter).eq((0..64).rev()));
    assert!(place(&[Demand::on(u64::MAX); 65], Busy::NONE).is_none());
    assert!(place(&[Demand::on(u64::MAX).paired(); 32], Busy::NONE).is_some());
    assert!(place(&[Demand::on(u64::MAX).paired(); 32], Busy::counters(1 << 63)).is_none());
}

#[test]
fn more_exclusive_resources_than_the_flow_holds_are_still_exclusive() {
    let own_three =
        |n: u32| wired(&[(3 * n, u64::MAX), (3 * n + 1, u64::MAX), (3 * n + 2, u64::MAX)]);
    let mut demands: Vec<Demand> = (0..30).map(own_three).collect();
    demands.extend([wired(&[(500, u64::MAX), (501, u64::MAX)]); 2]);
    let seats = place(&demands, Busy::NONE).unwrap();
    assert_ne!(seats[30].route, seats[31].route);
    demands.push(demands[30]);
    assert!(place(&demands, Busy::NONE).is_none());
}

#[test]
fn counting_proves_long_lists_without_search() {
    let check = |demands: Vec<Demand>, passes| {
        let bundles: Vec<[Demand; 1]> = demands.into_iter().map(|demand| [demand]).collect();
        let split = fewest_passes(&bundles, Busy::NONE, Effort(0)).unwrap();
        assert_eq!((split.passes.len(), split.proved), (passes, true));
    };
    let any = Demand::on(0xf);
    check(vec![any; 100], 25);
    check([vec![any; 70], vec![Demand::on(0b100); 30]].concat(), 30);
    check([vec![any; 30], (0..70).map(offcore).collect()].concat(), 35);
    check([vec![any; 90], vec![any.alone_on(0xf); 10]].concat(), 33);
    check([vec![any; 96], vec![Demand::on(0x10).alone_on(0xf)]].concat(), 25);
    check([vec![any; 80], vec![any.paired(); 20]].concat(), 30);
}
