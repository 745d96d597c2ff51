//! Placement: the entry point, and the quick ways for events that need only a counter.

use core::borrow::Borrow;
use core::fmt;
use core::ops::Deref;

use crate::matching::Matching;
use crate::{Busy, Demand, MAX_COUNTERS, Seat, routing};

/// A slice of one [`Seat`] for each demand, held inline.
#[derive(Clone, Copy)]
pub struct Seats {
    len: usize,
    seats: [Seat; MAX_COUNTERS],
}

impl Deref for Seats {
    type Target = [Seat];
    fn deref(&self) -> &[Seat] {
        &self.seats[..self.len]
    }
}

impl fmt::Debug for Seats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// Seats every demand around what is `busy`, or returns `None` if that is impossible. The verdict
/// is exact and does not depend on the order of the demands. Nothing is allocated.
///
/// Counter masks, and exclusive resources that are each wired to their own set of counters, take
/// polynomial time. Only shared registers with alternatives, pairs and irregular wiring are
/// searched, and only where the matching gets them wrong.
#[inline]
pub fn place<D: Borrow<Demand>>(demands: &[D], busy: Busy<'_>) -> Option<Seats> {
    match take_lowest_free(demands, busy.counters) {
        Some(counters) => {
            let mut seats = [Seat::default(); MAX_COUNTERS];
            seats.iter_mut().zip(counters).for_each(|(seat, counter)| seat.counter = counter);
            Some(Seats { len: demands.len(), seats })
        }
        None => search(demands, busy),
    }
}

/// Most sets are short, and need no event to give way to another. Their counters are gathered in
/// one word, a byte each, since copying out an array that was just written bytewise stalls the CPU.
#[inline]
fn take_lowest_free<D: Borrow<Demand>>(demands: &[D], busy: u64) -> Option<[u8; 8]> {
    if demands.len() > size_of::<u64>() {
        return None;
    }
    let (mut free, mut counters) = (!busy, 0u64);
    for (index, demand) in demands.iter().map(Borrow::borrow).enumerate() {
        let choices = demand.counters & free;
        if choices == 0 || !demand.plain {
            return None;
        }
        counters |= u64::from(choices.trailing_zeros()) << (8 * index);
        free ^= choices & choices.wrapping_neg();
    }
    Some(counters.to_le_bytes())
}

#[inline(never)]
fn search<D: Borrow<Demand>>(demands: &[D], busy: Busy<'_>) -> Option<Seats> {
    let mut seats = [Seat::default(); MAX_COUNTERS];
    fill(demands, busy, seats.get_mut(..demands.len())?)
        .then_some(Seats { len: demands.len(), seats })
}

fn fill<D: Borrow<Demand>>(demands: &[D], busy: Busy<'_>, seats: &mut [Seat]) -> bool {
    let (mut reached, mut needed, mut plain) = (0, 0, true);
    for demand in demands.iter().map(Borrow::borrow) {
        reached |= demand.footprint(demand.usable(demand.counters, busy.counters));
        needed += 1 + u32::from(demand.paired);
        plain &= demand.plain;
    }
    if reached.count_ones() < needed {
        return false;
    }
    if !plain {
        return routing::solve(demands, busy, seats);
    }
    let counters_of = |index: usize| u128::from(demands[index].borrow().counters & !busy.counters);
    let mut matching = Matching::new();
    if !(0..demands.len()).all(|index| matching.add(index, &counters_of)) {
        return false;
    }
    for (index, counter) in matching.pairs() {
        seats[index].counter = counter as u8;
    }
    true
}
