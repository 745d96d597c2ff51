//! The rules stated afresh, with exhaustive search over them.

use pmukit_solver::{Busy, Claim, Demand, Route, Seat};

/// A demand with its parts in view.
#[derive(Clone, Debug)]
pub(crate) struct Event {
    pub(crate) routes: Vec<Route>,
    pub(crate) claim: Option<Claim>,
    pub(crate) alone_on: u64,
    pub(crate) paired: bool,
}

impl Event {
    pub(crate) fn demand(&self) -> Demand {
        let demand = Demand::via(self.routes.iter().copied()).unwrap().alone_on(self.alone_on);
        let demand = self.claim.map_or(demand, |claim| demand.claiming(claim).unwrap());
        if self.paired { demand.paired() } else { demand }
    }

    fn fills(&self, seat: Seat) -> u64 {
        (if self.paired { 0b11 } else { 0b1 }) << seat.counter
    }

    fn claims(&self, seat: Seat) -> impl Iterator<Item = Claim> + Clone {
        self.routes[usize::from(seat.route)].claim.into_iter().chain(self.claim)
    }
}

fn agree(ours: impl Iterator<Item = Claim>, theirs: impl Iterator<Item = Claim> + Clone) -> bool {
    ours.flat_map(|a| theirs.clone().map(move |b| (a, b))).all(|(a, b)| {
        a.resource != b.resource || matches!((a.value, b.value), (Some(x), Some(y)) if x == y)
    })
}

/// Whether the last of `seats` is legal beside those before it.
fn last_is_legal(events: &[Event], seats: &[Seat], busy: Busy<'_>) -> bool {
    let (&seat, earlier) = seats.split_last().unwrap();
    let event = &events[earlier.len()];
    event.routes[usize::from(seat.route)].counters >> seat.counter & 1 == 1
        && (!event.paired || seat.counter % 2 == 0)
        && event.fills(seat) & busy.counters == 0
        && agree(event.claims(seat), busy.claims.iter().copied())
        && events.iter().zip(earlier).all(|(other, &theirs)| {
            event.fills(seat) & (other.fills(theirs) | other.alone_on) == 0
                && other.fills(theirs) & event.alone_on == 0
                && agree(event.claims(seat), other.claims(theirs))
        })
}

pub(crate) fn is_legal(events: &[Event], seats: &[Seat], busy: Busy<'_>) -> bool {
    seats.len() == events.len()
        && (1..=seats.len()).all(|n| last_is_legal(events, &seats[..n], busy))
}

pub(crate) fn fits(events: &[Event], busy: Busy<'_>) -> bool {
    fn extend(events: &[Event], seats: &mut Vec<Seat>, busy: Busy<'_>) -> bool {
        let Some(event) = events.get(seats.len()) else { return true };
        (0u8..).zip(&event.routes).any(|(route, Route { counters, .. })| {
            (0..64 - counters.leading_zeros() as u8).any(|counter| {
                seats.push(Seat { counter, route });
                let fits = last_is_legal(events, seats, busy) && extend(events, seats, busy);
                seats.pop();
                fits
            })
        })
    }
    extend(events, &mut Vec::new(), busy)
}

/// The fewest parts into which `0..count` can be cut so that `fits` accepts each.
pub(crate) fn fewest_parts(count: usize, fits: impl Fn(&[usize]) -> bool) -> Option<usize> {
    let members = |set: usize| (0..count).filter(|n| set >> n & 1 == 1).collect::<Vec<_>>();
    let accepted: Vec<usize> = (1..1 << count).filter(|&set| fits(&members(set))).collect();
    let mut fewest = vec![Some(0)];
    for set in 1..1usize << count {
        let parts = accepted.iter().filter(|&part| part & !set == 0);
        fewest.push(parts.filter_map(|part| fewest[set ^ part]).min().map(|rest: usize| rest + 1));
    }
    fewest.pop().flatten()
}
