//! Where within one function its samples fell.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::{Grouping, Inlined, Row, Sums, frames};
use crate::pprof::message::Location;
use crate::{Amount, Profile};

/// A place within a function.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SpotKind<'a> {
    /// A line of source.
    Line {
        /// The file's path, as the compiler saw it.
        file: &'a str,
        /// The line's number, from 1.
        line: u64,
    },
    /// Code without line information, by its offset in the module's file. That of a call lies in
    /// the call's last byte.
    Offset(u64),
}

/// The samples at one place in a function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Spot<'a> {
    /// The function that the place is in.
    pub function: Cow<'a, str>,
    /// The place.
    pub kind: SpotKind<'a>,
    /// The samples that fell here, or in code that was inlined here.
    pub own: Amount,
    /// The same, with the samples in what is called from here.
    pub inclusive: Amount,
    /// The innermost lines of the code that was inlined here.
    pub inlined: Vec<Spot<'a>>,
}

/// A place in the function, and perhaps a function and place that were inlined there.
type Key<'a> = (SpotKind<'a>, Option<(Cow<'a, str>, SpotKind<'a>)>);

impl Profile {
    /// The places in `function`, one of this event's [`Profile::rows`] of symbols, that have samples,
    /// in order of file and line. Copies of it that were inlined elsewhere count too.
    pub fn annotate(&self, event: usize, function: &Row<'_>) -> Vec<Spot<'_>> {
        let mut numbers = BTreeMap::<Key<'_>, usize>::new();
        let mut number = |key| {
            let next = numbers.len();
            *numbers.entry(key).or_insert(next)
        };
        let of_location: Vec<Vec<usize>> = (self.message.locations.iter())
            .map(|it| self.spots_at(it, function).into_iter().map(&mut number).collect())
            .collect();
        let mut sums = vec![Sums::default(); numbers.len()];
        for stack in self.stacks(event).iter().enumerate() {
            for (depth, position) in stack.1.frames.positions().enumerate() {
                of_location[position].iter().for_each(|&spot| sums[spot].add(stack, depth == 0));
            }
        }

        let mut spots = Vec::<Spot<'_>>::new();
        for ((kind, inlined), number) in numbers {
            let Sums { own, inclusive, last_stack: Some(_) } = sums[number] else { continue };
            let spot =
                |function, kind| Spot { function, kind, own, inclusive, inlined: Vec::new() };
            match (inlined, spots.last_mut()) {
                (Some((name, kind)), Some(holder)) => holder.inlined.push(spot(name, kind)),
                _ => spots.push(spot(function.name.to_string().into(), kind)),
            }
        }
        spots
    }

    fn spots_at<'a>(&'a self, location: &'a Location, function: &Row<'_>) -> Vec<Key<'a>> {
        let kind = |line: Option<_>| match line.and_then(|line| self.source(line)) {
            Some((file, line)) => SpotKind::Line { file, line },
            None => SpotKind::Offset(self.offset(location)),
        };
        let is_asked = |&(_, line): &_| self.key(location, line, Grouping::Symbol).is(function);
        let Some((depth, line)) = frames(location, Inlined::Shown).enumerate().find(is_asked)
        else {
            return Vec::new();
        };
        let innermost = location.lines.first().filter(|_| depth > 0);
        let inlined = innermost.map(|it| (self.frame_name(location, Some(it)), kind(Some(it))));
        [None].into_iter().chain(inlined.map(Some)).map(|inlined| (kind(line), inlined)).collect()
    }
}
