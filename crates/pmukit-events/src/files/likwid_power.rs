//! How LIKWID's POWER tables spread an event's code over its counters, its code and its masks.

use pmukit_core::{CounterSet, Field, Route, Routes, Selection};

const COUNTER: Field = Field::bits("pmc", 19, 16);

/// The two tables differ in what a mask's numbers mean.
#[derive(Clone, Copy)]
pub(super) enum Layout {
    Power8,
    Power9,
    /// The file's name does not say.
    Unknown,
}

impl Layout {
    pub(super) fn of_file(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let layouts = [("power8", Self::Power8), ("power9", Self::Power9)];
        layouts.into_iter().find(|(word, _)| name.contains(word)).map(|(_, layout)| layout)
    }

    /// The event that has the `EVENT_` line's `route` and these numbers, or why there is none.
    pub(super) fn select(self, route: Route, numbers: &[u64]) -> Result<Selection, &'static str> {
        let upper = match (self, numbers) {
            (_, [0]) => 0,
            (Self::Power9, &[byte @ ..=0xff]) | (Self::Unknown, &[byte @ 0x10..=0xff]) => byte << 8,
            (Self::Power8, &[unit @ ..=0xf]) => unit << 12,
            // The cache selector, and above it the bits `combine` and `mark`.
            (Self::Power8 | Self::Unknown, &[unit @ ..=0xf, bits @ ..=0x3f, 0]) => {
                unit << 12 | (bits & 0xf) << 20 | (bits & 0x10) << 7 | (bits & 0x20) << 3
            }
            (Self::Unknown, [_]) => {
                return Err("the event's mask needs `power8` or `power9` in the file's name");
            }
            _ => return Err("the event's numbers do not make a whole POWER code"),
        };
        let code = route.code | upper;
        let programmable = CounterSet::first(4, 0);
        if route.counters == programmable || route.counters == CounterSet::ANY_GENERAL {
            return Ok(Route { counters: programmable, ..Route::new(code, 0) }.into());
        }
        // LIKWID numbers the counters from 0, and a code from 1.
        let mut routes = Routes::default();
        for counter in route.counters.iter() {
            let bits = COUNTER.encode(u64::from(counter.number()) + 1).ok();
            let route = bits.map(|bits| Route::new(code | bits, 0));
            route
                .and_then(|route| routes.push(Route { counters: counter.into(), ..route }).ok())
                .ok_or("the event has counters that no POWER processor has")?;
        }
        let mut selection = Selection::default();
        selection.routes = routes;
        Ok(selection)
    }
}
