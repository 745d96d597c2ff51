//! Folded stacks, the text that flame graph tools read.

use std::borrow::Cow;
use std::io::{self, Write};

use indexmap::IndexSet;

use crate::profile::UNKNOWN;
use crate::report::frames;
use crate::{Grouping, Profile};

/// Whether inlined functions are frames of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inlined {
    /// They are.
    Shown,
    /// They are part of the function that holds them.
    Hidden,
}

impl Profile {
    /// Whether all samples of an event have the same period, so that they can simply be counted.
    pub fn has_fixed_period(&self, event: usize) -> bool {
        let mut amounts = self.stacks(event).map(|(_, amount)| amount);
        let Some(first) = amounts.next() else { return true };
        let product = |a: u64, b: u64| u128::from(a) * u128::from(b);
        amounts.all(|it| product(it.weight, first.samples) == product(first.weight, it.samples))
    }

    /// Writes a line `thread;outer;inner N` for each stack of an event.
    ///
    /// N is the number of samples if the event [has a fixed period](Self::has_fixed_period), and
    /// otherwise their weight. A `;` within a name becomes `:`.
    pub fn write_folded(
        &self,
        event: usize,
        inlined: Inlined,
        mut out: impl Write,
    ) -> io::Result<()> {
        let grouping = match inlined {
            Inlined::Shown => Grouping::InlinedSymbol,
            Inlined::Hidden => Grouping::Symbol,
        };
        let mut names = IndexSet::<Cow<'_, str>>::from([UNKNOWN.into()]);
        let names_of_location: Vec<Vec<usize>> = (self.message.locations.iter())
            .map(|location| {
                let frames = frames(location, grouping);
                frames.map(|line| names.insert_full(self.frame_name(location, line)).0).collect()
            })
            .collect();
        let fixed_period = self.has_fixed_period(event);
        let mut stacks: Vec<_> = (self.stacks(event))
            .map(|(stack, amount)| {
                let thread = self.thread_name(stack).map(|name| names.insert_full(name.into()).0);
                let count = if fixed_period { amount.samples } else { amount.weight };
                (thread, stack.location_ids.as_slice(), count)
            })
            .collect();

        // Stacks are compared as they unfold, since unfolded they can be far larger than the file.
        stacks.sort_by(|a, b| {
            let a = outermost_first(a.0, a.1, &names_of_location);
            a.cmp(outermost_first(b.0, b.1, &names_of_location))
        });
        let alike = stacks.chunk_by(|a, b| {
            let a = outermost_first(a.0, a.1, &names_of_location);
            a.eq(outermost_first(b.0, b.1, &names_of_location))
        });
        for stacks in alike {
            let (thread, ids, _) = stacks[0];
            for (depth, name) in outermost_first(thread, ids, &names_of_location).enumerate() {
                let separator = if depth == 0 { "" } else { ";" };
                write!(out, "{separator}{}", as_frame(&names[name]))?;
            }
            writeln!(out, " {}", stacks.iter().fold(0_u64, |sum, it| sum.saturating_add(it.2)))?;
        }
        out.flush()
    }
}

fn outermost_first<'a>(
    thread: Option<usize>,
    location_ids: &'a [u64],
    names_of_location: &'a [Vec<usize>],
) -> impl Iterator<Item = usize> + 'a {
    let frames = location_ids.iter().flat_map(|&id| &names_of_location[id as usize - 1]);
    let unknown = location_ids.is_empty().then_some(0);
    thread.into_iter().chain(frames.rev().copied()).chain(unknown)
}

/// Readers split frames at `;`, skip a line that starts with `# `, and take a number after a space
/// for a count.
fn as_frame(name: &str) -> String {
    let name = name.trim().replace(';', ":");
    let ends_in_number = name.rsplit_once(' ').is_some_and(|(_, last)| last.parse::<f64>().is_ok());
    if ends_in_number || name.starts_with("# ") { name.replace(' ', "_") } else { name }
}
