//! What a profile can be asked.

mod annotation;
mod difference;
mod folded;
mod neighbours;
mod rows;

use std::hash::Hash;

use indexmap::IndexSet;

pub use self::annotation::{Spot, SpotKind};
pub use self::difference::Change;
pub use self::neighbours::Neighbours;
pub use self::rows::{Grouping, Row};
use crate::pprof::message::{Line, Location};
use crate::stack::Stack;
use crate::{Amount, Profile};

/// Whether inlined functions are frames of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inlined {
    /// They are.
    Shown,
    /// They are part of the function that holds them.
    Hidden,
}

/// The frames that one address stands for, innermost first. There is always one.
fn frames(location: &Location, inlined: Inlined) -> impl Iterator<Item = Option<&Line>> {
    let (outermost, within) = location.lines.split_last().unzip();
    within.filter(|_| inlined == Inlined::Shown).into_iter().flatten().map(Some).chain([outermost])
}

/// Stands in for the frames of a stack that has none.
static NOWHERE: Location = Location { id: 0, mapping_id: 0, address: 0, lines: Vec::new() };

/// The frames of one event, each reduced to a key, and the keys numbered.
struct Keyed<K> {
    keys: IndexSet<K>,
    /// Empty for a location that the event does not use. [`NOWHERE`] comes last.
    of_location: Vec<Vec<usize>>,
}

impl<K: Hash + Eq> Keyed<K> {
    fn new<'a>(
        profile: &'a Profile,
        event: usize,
        inlined: Inlined,
        mut key: impl FnMut(&'a Location, Option<&'a Line>) -> K,
    ) -> Self {
        let locations = &profile.message.locations;
        let mut keyed =
            Self { keys: IndexSet::new(), of_location: vec![Vec::new(); locations.len() + 1] };
        let stacks = profile.stacks(event).iter();
        for position in stacks.flat_map(|stack| positions(stack, locations.len())) {
            if keyed.of_location[position].is_empty() {
                let location = locations.get(position).unwrap_or(&NOWHERE);
                let keys = frames(location, inlined).map(|line| key(location, line));
                keyed.of_location[position] = keys.map(|it| keyed.keys.insert_full(it).0).collect();
            }
        }
        keyed
    }

    /// The numbers of a stack's keys, innermost first. There is always one.
    fn of(&self, stack: &Stack) -> impl DoubleEndedIterator<Item = usize> + Clone {
        let positions = positions(stack, self.of_location.len() - 1);
        positions.flat_map(|position| &self.of_location[position]).copied()
    }
}

fn positions(stack: &Stack, nowhere: usize) -> impl DoubleEndedIterator<Item = usize> + Clone {
    stack.frames.positions().chain(stack.frames.packed().is_empty().then_some(nowhere))
}

/// What has been added up for one row.
#[derive(Clone, Copy, Default)]
struct Sums {
    own: Amount,
    inclusive: Amount,
    last_stack: Option<usize>,
}

impl Sums {
    /// Counts a stack once, however often recursion puts the row on it.
    fn add(&mut self, (index, stack): (usize, &Stack), is_innermost: bool) {
        if is_innermost {
            self.own += stack.amount;
        }
        if self.last_stack.replace(index) != Some(index) {
            self.inclusive += stack.amount;
        }
    }
}
