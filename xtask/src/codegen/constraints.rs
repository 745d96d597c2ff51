//! Which counters an event can use, when its own source does not say or is not the best.

use std::collections::HashMap;

use pmukit_core::{Counter, CounterSet, EventFlags, Route, Selection};

use crate::event_data::source::{Row, Source};

/// A source's rows for general counters, by event code.
pub(super) struct Constraints<'a>(HashMap<u64, Vec<(&'a Row, &'a Route)>>);

impl<'a> Constraints<'a> {
    pub(super) fn new(source: &'a Source) -> Self {
        let mut by_code: HashMap<_, Vec<_>> = HashMap::new();
        for row in source.rows() {
            for route in row.facts.selection.routes.iter() {
                if !route.counters.general().is_empty() {
                    by_code.entry(route.code).or_default().push((row, route));
                }
            }
        }
        Self(by_code)
    }

    fn with_code(&self, code: u64) -> &[(&'a Row, &'a Route)] {
        self.0.get(&code).map_or(&[], Vec::as_slice)
    }

    /// Whether every known use of this code and unit mask fills an extra register.
    pub(super) fn needs_extra(&self, route: &Route) -> bool {
        let mut same = self.with_code(route.code).to_vec();
        same.retain(|(_, known)| known.unit_mask == route.unit_mask);
        !same.is_empty() && same.iter().all(|(_, known)| known.register.is_some())
    }

    /// Gives a row what the most similar known rows agree on.
    pub(super) fn apply(&self, row: &mut Row) {
        let selection = &mut row.facts.selection;
        for n in 0..selection.routes.len() {
            let route = selection.routes[n];
            let (similar, is_same_event) = self.most_similar(&route, selection);
            if similar.is_empty() || route.counters.general().is_empty() {
                continue;
            }
            let usable = common(similar.iter().map(|(_, known)| known.counters));
            // Where one code means a different event on each counter, the row's own list stands.
            if usable.is_empty() {
                continue;
            }
            selection.routes[n].counters = usable;
            let known = || similar.iter().map(|(row, _)| row.facts);
            let without_smt = known().map(|facts| facts.selection.counters_without_smt);
            selection.counters_without_smt =
                without_smt.collect::<Option<Vec<_>>>().map(|sets| common(sets.into_iter()));
            if is_same_event {
                selection.alone |= known().all(|facts| facts.selection.alone);
                let inherited =
                    EventFlags::PRECISE | EventFlags::NEEDS_PRECISE | EventFlags::ERRATA;
                row.facts.flags |= known().fold(inherited, |flags, facts| flags & facts.flags);
            }
        }
    }

    /// The rows with this code that match best, and whether they have this unit mask too.
    fn most_similar(&self, route: &Route, of: &Selection) -> (Vec<(&'a Row, &'a Route)>, bool) {
        let likeness = |(row, known): &(&Row, &Route)| {
            let same_mask = known.unit_mask == route.unit_mask;
            (same_mask, same_mask && row.facts.selection.filter == of.filter)
        };
        let mut rows = self.with_code(route.code).to_vec();
        let best = rows.iter().map(likeness).max().unwrap_or_default();
        rows.retain(|row| likeness(row) == best);
        (rows, best.0)
    }
}

fn common(sets: impl Iterator<Item = CounterSet>) -> CounterSet {
    sets.reduce(|a, b| a & b).unwrap_or_default()
}

/// Intel's event 0 is no event: by convention, unit mask n + 1 names fixed counter n. Other unit
/// masks name fields of PERF_METRICS, which no counter can take.
pub(super) fn place_intel_pseudo_event(route: &mut Route) {
    if route.code != 0 {
        return;
    }
    let fixed = |n| Counter::fixed(n).map_or(CounterSet::EMPTY, CounterSet::from);
    (route.code, route.unit_mask, route.counters) = match route.unit_mask {
        1 => (0xc0, 0, fixed(0)),
        2 => (0x3c, 0, fixed(1)),
        3 => (0, 3, fixed(2)),
        4 => (0, 4, fixed(3)),
        other => (0, other, CounterSet::EMPTY),
    };
}

/// Arm's cycle counter, our fixed counter 0, counts the same as event 0x11.
pub(super) fn offer_cycle_counter(source: &mut Source) {
    const CPU_CYCLES: u64 = 0x11;
    let routes = source.rows_mut().flat_map(|row| row.facts.selection.routes.iter_mut());
    for route in routes.filter(|route| route.code == CPU_CYCLES) {
        route.counters = route.counters | CounterSet::first(0, 1);
    }
}
