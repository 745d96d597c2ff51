//! Lower bounds on the number of passes, by counting. An answer that meets one is proved.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use crate::order::rising;
use crate::{Busy, Claim, Demand};

/// Real PMUs have a handful of distinct masks; this only stops contrived ones taking long.
const MOST_COUNTER_SETS: usize = 64;

/// No split has fewer passes than this. Every bundle must fit by itself.
pub(super) fn passes_needed(bundles: &[&[Demand]], busy: Busy<'_>) -> usize {
    let all: Vec<&Demand> = bundles.iter().copied().flatten().collect();
    by_counters(&all, busy).max(by_resources(&all, busy)).max(with_loners(bundles, busy))
}

/// Demands that are confined to a set of counters fill it only so many at a time.
fn by_counters(demands: &[&Demand], busy: Busy<'_>) -> usize {
    let mut load = BTreeMap::<u64, usize>::new();
    for demand in demands {
        let reach = demand.footprint(demand.usable(demand.counters, busy.counters));
        *load.entry(reach).or_default() += 1 + usize::from(demand.paired);
    }
    let mut sets = alloc::vec![load.keys().fold(0, |all, reach| all | reach)];
    sets.extend(load.keys().take(MOST_COUNTER_SETS));
    let mut next = 0;
    while let Some(&set) = sets.get(next) {
        for reach in load.keys().filter(|&reach| reach & set != 0) {
            if sets.len() < MOST_COUNTER_SETS && !sets.contains(&(set | reach)) {
                sets.push(set | reach);
            }
        }
        next += 1;
    }
    let passes_for = |set: u64| {
        let confined = load.iter().filter(|&(reach, _)| reach & !set == 0);
        confined.map(|(_, count)| count).sum::<usize>().div_ceil(set.count_ones().max(1) as usize)
    };
    sets.into_iter().map(passes_for).max().unwrap_or(0)
}

/// Likewise for a set of resources, where demands for one value count once.
fn by_resources(demands: &[&Demand], busy: Busy<'_>) -> usize {
    #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
    enum User {
        Sole { demand: usize },
        Sharing { value: u64 },
    }
    let mut users = BTreeMap::<Vec<u32>, BTreeSet<User>>::new();
    let mut needs_one_of = |demand: usize, claims: &[Claim]| {
        let Some(value) = claims.first().map(|claim| claim.value) else { return };
        if claims.iter().all(|claim| claim.value == value) {
            let mut resources: Vec<u32> = claims.iter().map(|claim| claim.resource).collect();
            rising(&mut resources, |&resource| resource as usize);
            resources.dedup();
            let user = value.map_or(User::Sole { demand }, |value| User::Sharing { value });
            users.entry(resources).or_default().insert(user);
        }
    };
    for (index, demand) in demands.iter().enumerate() {
        let open = demand.routes().iter().filter(|route| {
            let held = |claim: Claim| busy.claims.iter().any(|&other| claim.clashes_with(other));
            demand.usable(route.counters, busy.counters) != 0 && !route.claim.is_some_and(held)
        });
        if let Some(claims) = open.map(|route| route.claim).collect::<Option<Vec<Claim>>>() {
            needs_one_of(index, &claims);
        }
        demand.claims().for_each(|claim| needs_one_of(index, &[claim]));
    }
    let passes_for = |set: &Vec<u32>| {
        let confined = users.iter().filter(|(theirs, _)| theirs.iter().all(|r| set.contains(r)));
        let mut distinct = BTreeSet::<User>::new();
        confined.for_each(|(_, users)| distinct.extend(users));
        distinct.len().div_ceil(set.len())
    };
    users.keys().map(passes_for).max().unwrap_or(0)
}

/// Bundles that keep everyone off the same counters, and need one of them, each take a pass that
/// is closed to all others who need one.
fn with_loners(bundles: &[&[Demand]], busy: Busy<'_>) -> usize {
    let exclusions = bundles.iter().copied().flatten().map(|demand| demand.excluded);
    let Some(closed) = exclusions.filter(|&counters| counters != 0).reduce(|a, b| a & b) else {
        return 0;
    };
    let confined = |demand: &&Demand| demand.counters & !busy.counters & !closed == 0;
    let (loners, rest): (Vec<&[Demand]>, Vec<&[Demand]>) =
        bundles.iter().partition(|bundle| bundle.iter().filter(confined).any(|d| d.excluded != 0));
    // Those that sit elsewhere themselves may all share a pass, but it is closed too.
    let closed_from_outside = rest.iter().copied().flatten().any(|demand| demand.excluded != 0);
    let rest: Vec<&Demand> = rest.into_iter().flatten().filter(confined).collect();
    loners.len()
        + usize::from(closed_from_outside)
        + by_counters(&rest, busy).max(by_resources(&rest, busy))
}
