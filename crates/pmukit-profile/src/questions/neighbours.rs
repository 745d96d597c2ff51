//! Who calls a function, and what it calls.

use super::rows::sorted_rows;
use super::{Grouping, Inlined, Keyed, Row, Sums};
use crate::Profile;

/// The functions on either side of one function.
///
/// A neighbour's `inclusive` is the samples whose stacks hold that call, and its `own` is those of
/// them that fell in the called function itself. The greatest inclusive weight comes first.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Neighbours<'a> {
    /// Those that call it.
    pub callers: Vec<Row<'a>>,
    /// Those that it calls.
    pub callees: Vec<Row<'a>>,
}

impl Profile {
    /// The callers and callees of `function`, one of this event's [`Profile::rows`] of symbols.
    pub fn neighbours(&self, event: usize, function: &Row<'_>, inlined: Inlined) -> Neighbours<'_> {
        let keyed = Keyed::new(self, event, inlined, |at, it| self.key(at, it, Grouping::Symbol));
        let asked = keyed.keys.iter().position(|key| key.is(function));
        let mut callers = vec![Sums::default(); keyed.keys.len()];
        let mut callees = callers.clone();
        for stack in self.stacks(event).iter().enumerate() {
            let keys = keyed.of(stack.1);
            for (depth, (callee, caller)) in keys.clone().zip(keys.skip(1)).enumerate() {
                if Some(callee) == asked {
                    callers[caller].add(stack, depth == 0);
                }
                if Some(caller) == asked {
                    callees[callee].add(stack, depth == 0);
                }
            }
        }
        let [callers, callees] = [callers, callees].map(|sums| {
            let mut rows = sorted_rows(keyed.keys.iter().cloned().zip(sums));
            rows.sort_by_key(|row| std::cmp::Reverse(row.inclusive.weight));
            rows
        });
        Neighbours { callers, callees }
    }
}
