//! Why events do not fit: a minimal clashing set, and what it runs out of.

use alloc::vec::Vec;
use core::borrow::Borrow;

use crate::order::rising;
use crate::{Busy, Claim, Demand, Route, place};

/// Demands that do not fit together, and do fit when any one of them is left out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conflict {
    /// Their positions, ascending.
    pub members: Vec<usize>,
    /// What they run out of.
    pub cause: Cause,
    /// The part of what they could use that is busy: counters.
    pub busy_counters: u64,
    /// The same for other resources.
    pub busy_resources: Vec<u32>,
}

/// What the members of a [`Conflict`] run out of.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// There are more of them than free counters among those that they can use.
    Counters {
        /// The counters that they can use, busy or not.
        wanted: u64,
    },
    /// The counters would do if some members did not need a pair.
    Pairs {
        /// The counters that they can use, busy or not.
        wanted: u64,
        /// The positions of those members.
        paired: Vec<usize>,
    },
    /// One member keeps the others off the counters.
    Alone {
        /// Its position.
        member: usize,
    },
    /// There are more of them than free exclusive resources among those that they can use.
    Exclusive {
        /// Those resources, ascending.
        resources: Vec<u32>,
    },
    /// They want more different values than their shared registers can hold.
    Values {
        /// Those registers, ascending.
        resources: Vec<u32>,
    },
    /// There are enough resources and enough counters, but the one does not lead to the other.
    Wiring {
        /// The resources on their routes, ascending.
        resources: Vec<u32>,
        /// The counters that they can use, busy or not.
        wanted: u64,
    },
}

/// Explains why [`place`] fails, or returns `None` if it succeeds.
pub fn conflict<D: Borrow<Demand>>(demands: &[D], busy: Busy<'_>) -> Option<Conflict> {
    let pick = |positions: &[usize]| -> Vec<&Demand> {
        positions.iter().map(|&position| demands[position].borrow()).collect()
    };
    let members = minimal_clash(demands.len(), |subset| place(&pick(subset), busy).is_some())?;
    let clashing = pick(&members);
    let wanted = clashing.iter().fold(0, |all, demand| {
        all | demand.counters | demand.footprint(demand.usable(demand.counters, 0))
    });
    let cause = find_cause(&members, &clashing, wanted, busy);
    let mut busy_resources = resources(&clashing);
    busy_resources.retain(|&resource| busy.claims.iter().any(|claim| claim.resource == resource));
    Some(Conflict { members, cause, busy_counters: wanted & busy.counters, busy_resources })
}

/// Shrinks the positions `0..count` to a set that `fits` refuses, but accepts without any one of
/// them. It returns `None` if they all fit. Whatever `fits` accepts, it must accept any part of.
pub fn minimal_clash(count: usize, mut fits: impl FnMut(&[usize]) -> bool) -> Option<Vec<usize>> {
    let mut members = Vec::new();
    (0..count).find(|&next| {
        members.push(next);
        !fits(&members)
    })?;
    for candidate in (0..members.len() - 1).rev() {
        let removed = members.remove(candidate);
        if fits(&members) {
            members.insert(candidate, removed);
        }
    }
    Some(members)
}

/// Lifts one rule at a time, to see which one binds.
fn find_cause(members: &[usize], clashing: &[&Demand], wanted: u64, busy: Busy<'_>) -> Cause {
    let fits_with = |busy: Busy<'_>, change: &dyn Fn(Demand) -> Demand| {
        place(&clashing.iter().map(|&&demand| change(demand)).collect::<Vec<_>>(), busy).is_some()
    };
    let members_where = |test: fn(&Demand) -> bool| {
        members.iter().zip(clashing).filter(move |(_, demand)| test(demand)).map(|(&m, _)| m)
    };

    let on_any_counter = |mut demand: Demand| {
        let reachable = demand.routes.iter_mut().filter(|route| route.counters != 0);
        reachable.for_each(|route: &mut Route| route.counters = u64::MAX);
        (demand.counters, demand.excluded, demand.paired) = (u64::MAX, 0, false);
        demand
    };
    let contested = contested_claims(clashing, busy);
    let mut resources: Vec<u32> = contested.iter().map(|claim| claim.resource).collect();
    resources.dedup();
    if !contested.is_empty() && !fits_with(Busy { counters: 0, ..busy }, &on_any_counter) {
        return if contested.iter().all(|claim| claim.value.is_some()) {
            Cause::Values { resources }
        } else {
            Cause::Exclusive { resources }
        };
    }
    if !fits_with(busy, &|demand| Demand::on(demand.counters)) {
        return Cause::Counters { wanted };
    }
    let sociable = |mut demand: Demand| {
        demand.excluded = 0;
        demand
    };
    if let Some(member) = members_where(|demand| demand.excluded != 0).next()
        && fits_with(busy, &sociable)
    {
        return Cause::Alone { member };
    }
    let paired: Vec<usize> = members_where(|demand| demand.paired).collect();
    if paired.is_empty() {
        Cause::Wiring { resources: self::resources(clashing), wanted }
    } else {
        Cause::Pairs { wanted, paired }
    }
}

fn all_claims(demand: &Demand) -> impl Iterator<Item = Claim> + '_ {
    let open_routes = demand.routes().iter().filter(|route| route.counters != 0);
    demand.claims().chain(open_routes.filter_map(|route| route.claim))
}

fn resources(demands: &[&Demand]) -> Vec<u32> {
    let mut all: Vec<u32> =
        demands.iter().flat_map(|d| all_claims(d)).map(|c| c.resource).collect();
    rising(&mut all, |&resource| resource as usize);
    all.dedup();
    all
}

/// The claims that clash with another demand's or with a busy one, sorted. If claims that cannot
/// be avoided clash, those are the whole story.
fn contested_claims(demands: &[&Demand], busy: Busy<'_>) -> Vec<Claim> {
    let among = |claims_of: &dyn Fn(&Demand) -> Vec<Claim>| {
        let claims: Vec<Vec<Claim>> = demands.iter().map(|demand| claims_of(demand)).collect();
        let mut contested = Vec::new();
        for (owner, own) in claims.iter().enumerate() {
            let others = claims.iter().enumerate().filter(|&(other, _)| other != owner);
            let rivals = others.flat_map(|(_, theirs)| theirs).chain(busy.claims);
            contested.extend(own.iter().filter(|c| rivals.clone().any(|&r| c.clashes_with(r))));
        }
        contested.sort_unstable();
        contested
    };
    let unavoidable = among(&|demand| demand.claims().collect());
    if unavoidable.is_empty() { among(&|demand| all_claims(demand).collect()) } else { unavoidable }
}
