//! Finds counters for a set of events by trial.
//!
//! The driver gives each request the first row that it thinks fits and never moves it, so the most
//! constrained event goes first. It has no multiplexing: what does not fit is refused.

use pmukit_core::{Cause, Failure, Order};

use crate::abi::Place;
use crate::driver::{Driver, Pmc};
use crate::errno::Errno;
use crate::recipe::{Recipe, Way};
use crate::sys::SystemCall;

/// A counter for each recipe, in their order, or `None` if they do not all get one.
pub(crate) fn allocate(
    driver: &Driver,
    recipes: &[&Recipe],
    place: Place,
) -> Result<Option<Vec<Pmc>>, Failure> {
    let mut queue: Vec<_> = recipes.iter().enumerate().collect();
    queue.order_by_key(|(_, recipe)| recipe.freedom());
    let mut allocated = Vec::new();
    for (position, recipe) in queue {
        match allocate_one(driver, recipe, place) {
            Ok(pmc) => allocated.push((position, pmc)),
            // The first stands alike for a bad event and for no free counter.
            Err(Errno::INVAL | Errno::OPNOTSUPP) => return Ok(None),
            Err(errno) => return Err(errno.at_allocate(place.cpu)),
        }
    }
    allocated.order_by_key(|&(position, _)| position);
    Ok(Some(allocated.into_iter().map(|(_, pmc)| pmc).collect()))
}

/// Why `recipe` got no counter in company, told by trying it alone.
pub(crate) fn explain(driver: &Driver, recipe: &Recipe, place: Place) -> Failure {
    match (allocate_one(driver, recipe, place), recipe) {
        (Ok(_), _) => {
            Failure::new(Cause::Conflict, "no counter is left for it, and hwpmc does not multiplex")
                .with_remedy("count it in another run")
        }
        (Err(Errno::OPNOTSUPP), _) => {
            Failure::new(Cause::Unsupported, "its class of counter lacks a feature that it needs")
        }
        (Err(_), Recipe::Direct(..)) => {
            Failure::new(Cause::Busy, "every counter that could take it is in use")
                .with_remedy("`pmccontrol -l` shows by whom")
        }
        (Err(_), Recipe::Named(_)) => Failure::new(
            Cause::NoSuchEvent,
            "libpmc has no such event or qualifier, or no counter is free for it",
        )
        .with_remedy("`pmccontrol -L` lists the events"),
    }
}

fn allocate_one(driver: &Driver, recipe: &Recipe, place: Place) -> Result<Pmc, Errno> {
    match recipe {
        Recipe::Named(name) => driver.allocate_named(name, place),
        Recipe::Direct(call, ways) => {
            let mut tries = ways.iter().map(|way| steer(driver, *call, way, place));
            tries.find(|outcome| !matches!(outcome, Err(Errno::INVAL))).unwrap_or(Err(Errno::INVAL))
        }
    }
}

/// Allocates until the driver offers a counter that suits `way`, holding the others meanwhile.
fn steer(driver: &Driver, call: SystemCall, way: &Way, place: Place) -> Result<Pmc, Errno> {
    let mut unsuitable = Vec::new();
    for _ in driver.counters(way.allocation.class).iter() {
        let pmc = driver.allocate(call, way.allocation.at(place))?;
        let counter = driver.counter_of(&pmc);
        if way.counters.is_none_or(|suitable| counter.is_some_and(|it| suitable.contains(it))) {
            return Ok(pmc);
        }
        unsuitable.push(pmc);
    }
    Err(Errno::INVAL)
}
