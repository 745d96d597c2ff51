//! Placement of events that need more than a counter.
//!
//! A flow from demands through exclusive resources to counters is found as one bipartite matching.
//! Each resource is both a place, which a demand can take, and a seeker, which rests on its own
//! place until a demand evicts it and then needs a counter. The flow overlooks shared values, the
//! odd halves of pairs, and routes that reach fewer counters than their resource does. If it fails
//! nothing can succeed. If its answer wrongs a demand in one of those ways, each of that demand's
//! options is pinned in turn and the flow is run again.

use core::borrow::Borrow;

use crate::matching::{Matching, NODES, bits};
use crate::{Busy, Claim, Demand, MAX_COUNTERS, Route, Seat};

/// Exclusive resources beyond this many are left out of the flow, and settled by pinning.
const FLOW_RESOURCES: usize = NODES - MAX_COUNTERS;

/// The options that a demand has left.
#[derive(Clone, Copy)]
struct Options {
    /// Bit n is its route n.
    routes: u8,
    /// The counters that it must not fill.
    barred: u64,
    pinned: bool,
}

type AllOptions = [Options; MAX_COUNTERS];

struct Router<'a, D> {
    demands: &'a [D],
    seats: &'a mut [Seat],
}

/// Fills `seats`, of which there is one for each of at most [`MAX_COUNTERS`] demands.
pub(crate) fn solve<D: Borrow<Demand>>(demands: &[D], busy: Busy<'_>, seats: &mut [Seat]) -> bool {
    let mut router = Router { demands, seats };
    let mut options = [Options { routes: u8::MAX, barred: busy.counters, pinned: false }; _];
    for &claim in busy.claims {
        router.grant(&mut options, None, claim);
    }
    for index in 0..demands.len() {
        let demand = router.demand(index);
        for claim in demand.claims() {
            router.grant(&mut options, Some(index), claim);
        }
        if demand.excluded != 0 {
            router.bar_others(&mut options, index, demand.excluded);
        }
    }
    router.search(&options)
}

impl<'a, D: Borrow<Demand>> Router<'a, D> {
    fn demand(&self, index: usize) -> &'a Demand {
        self.demands[index].borrow()
    }

    /// A demand's remaining routes by position, cut down to the counters left to it.
    fn routes(
        &self,
        index: usize,
        options: Options,
    ) -> impl Iterator<Item = (u8, Route)> + use<'a, D> {
        let demand = self.demand(index);
        (0u8..).zip(demand.routes()).filter_map(move |(position, route)| {
            let counters = demand.usable(route.counters, options.barred);
            (options.routes >> position & 1 == 1 && counters != 0)
                .then_some((position, Route { counters, ..*route }))
        })
    }

    /// Takes from everyone but `owner` the routes that `claim` rules out.
    fn grant(&self, options: &mut AllOptions, owner: Option<usize>, claim: Claim) {
        for other in (0..self.demands.len()).filter(|&other| Some(other) != owner) {
            let demand = self.demand(other);
            if demand.claims().any(|theirs| theirs.clashes_with(claim)) {
                options[other].routes = 0;
            }
            for (position, route) in demand.routes().iter().enumerate() {
                if route.claim.is_some_and(|theirs| theirs.clashes_with(claim)) {
                    options[other].routes &= !(1 << position);
                }
            }
        }
    }

    fn bar_others(&self, options: &mut AllOptions, owner: usize, counters: u64) {
        for other in (0..self.demands.len()).filter(|&other| other != owner) {
            options[other].barred |= counters;
        }
    }

    fn search(&mut self, options: &AllOptions) -> bool {
        if !self.flow(options) {
            return false;
        }
        let Some(wronged) = self.first_wronged(options) else { return true };
        let demand = self.demand(wronged);
        self.routes(wronged, options[wronged]).any(|(position, route)| {
            let mut pinned = *options;
            pinned[wronged] = Options { routes: 1 << position, pinned: true, ..options[wronged] };
            if let Some(claim) = route.claim {
                self.grant(&mut pinned, Some(wronged), claim);
            }
            if !demand.paired {
                return self.search(&pinned);
            }
            bits(route.counters).any(|even| {
                let (mut pinned, pair) = (pinned, demand.footprint(1 << even));
                pinned[wronged].barred = !pair;
                self.bar_others(&mut pinned, wronged, pair);
                self.search(&pinned)
            })
        })
    }

    /// Seats every demand under the relaxed rules. A demand that flows through a resource gets that
    /// route; the others' routes are chosen afterwards.
    fn flow(&mut self, options: &AllOptions) -> bool {
        let mut resources = [0; FLOW_RESOURCES];
        let mut resource_count = 0;
        // Demands and counters are the low nodes of their sides, and resources the high ones.
        let mut places = [0u128; NODES];
        for index in 0..self.demands.len() {
            for (_, route) in self.routes(index, options[index]) {
                let exclusive = route.claim.filter(|c| c.value.is_none() && !options[index].pinned);
                let node = exclusive.and_then(|claim| {
                    let known =
                        resources[..resource_count].iter().position(|&r| r == claim.resource);
                    known.or_else(|| {
                        *resources.get_mut(resource_count)? = claim.resource;
                        resource_count += 1;
                        Some(resource_count - 1)
                    })
                });
                match node.map(|node| MAX_COUNTERS + node) {
                    Some(node) => {
                        places[index] |= 1 << node;
                        places[node] |= 1 << node | u128::from(route.counters);
                    }
                    None => places[index] |= u128::from(route.counters),
                }
            }
        }

        let mut matching = Matching::new();
        (MAX_COUNTERS..MAX_COUNTERS + resource_count).for_each(|node| matching.assign(node, node));
        if !(0..self.demands.len()).all(|index| matching.add(index, &|node| places[node])) {
            return false;
        }
        let mut place_of = [0; NODES];
        matching.pairs().for_each(|(seeker, place)| place_of[seeker] = place as u8);
        for index in 0..self.demands.len() {
            let place = usize::from(place_of[index]);
            let through = place.checked_sub(MAX_COUNTERS).map(|n| Claim::exclusive(resources[n]));
            let counter = place_of[if through.is_some() { place } else { index }];
            let route = self.routes(index, options[index]).find(|(_, route)| {
                route.counters >> counter & 1 == 1
                    && match through {
                        Some(_) => route.claim == through,
                        None => route.claim.is_none_or(|claim| claim.value.is_some()),
                    }
            });
            self.seats[index] = Seat { counter, route: route.map_or(0, |(position, _)| position) };
        }
        true
    }

    /// Gives each demand a route to its counter that agrees with those given before, or names the
    /// first that has none. A pinned demand is never wronged, so the search ends.
    fn first_wronged(&mut self, options: &AllOptions) -> Option<usize> {
        let filled = self.seats.iter().fold(0u64, |all, seat| all | 1 << seat.counter);
        let mut granted = [None; MAX_COUNTERS];
        for index in 0..self.demands.len() {
            let seat = self.seats[index];
            if self.demand(index).paired && filled >> seat.counter & 0b10 != 0 {
                return Some(index);
            }
            let earlier = || granted[..index].iter().flatten();
            let best = self
                .routes(index, options[index])
                .filter(|(_, route)| route.counters >> seat.counter & 1 == 1)
                .filter(|(_, route)| {
                    route.claim.is_none_or(|claim| !earlier().any(|&c| claim.clashes_with(c)))
                })
                // Sharing a register that is already set leaves the others free.
                .min_by_key(|&(position, route)| {
                    let takes_more = route.claim.is_some_and(|c| !earlier().any(|&e| e == c));
                    (takes_more, position != seat.route)
                });
            let Some((position, route)) = best else { return Some(index) };
            self.seats[index].route = position;
            granted[index] = route.claim;
        }
        None
    }
}
