//! Folded stacks, the text that flame graph tools read.

use std::io::{self, Write};

use super::{Inlined, Keyed};
use crate::Profile;
use crate::stack::Stack;

impl Profile {
    /// Whether all samples of an event have the same period, so that they can simply be counted.
    pub fn has_fixed_period(&self, event: usize) -> bool {
        let mut amounts = self.stacks(event).iter().map(|stack| stack.amount);
        let Some(first) = amounts.next() else { return true };
        let product = |a: u64, b: u64| u128::from(a) * u128::from(b);
        amounts.all(|it| product(it.weight, first.samples) == product(first.weight, it.samples))
    }

    /// Writes a line `thread;outer;inner N` for each stack of an event.
    ///
    /// N is the number of samples if the event [has a fixed period](Self::has_fixed_period), and
    /// otherwise their weight. A `;` within a name becomes `:`.
    pub fn write_folded(&self, event: usize, inlined: Inlined, out: impl Write) -> io::Result<()> {
        self.write_folded_above(0.0, event, inlined, out)
    }

    /// [`Profile::write_folded`], less the frames under which lies less than `share` of the whole,
    /// from 0 to 1. Those count for their callers. A picture has no room for them.
    pub fn write_folded_above(
        &self,
        share: f64,
        event: usize,
        inlined: Inlined,
        mut out: impl Write,
    ) -> io::Result<()> {
        let mut keyed = Keyed::new(self, event, inlined, |at, line| self.frame_name(at, line));
        let fixed_period = self.has_fixed_period(event);
        let mut stacks: Vec<Folded<'_>> = (self.stacks(event).iter())
            .map(|stack| {
                let name = Some(stack.task.thread_name).filter(|&name| name != 0);
                let thread = name.map(|it| keyed.keys.insert_full(self.text(it.into()).into()).0);
                let count = if fixed_period { stack.amount.samples } else { stack.amount.weight };
                Folded { thread, stack, count, depth: usize::MAX }
            })
            .collect();

        // Stacks are compared as they unfold, since unfolded they can be far larger than the file.
        stacks.sort_by(|a, b| a.names(&keyed).cmp(b.names(&keyed)));
        if share > 0.0 {
            trim(&mut stacks, &keyed, share);
        }
        let names: Vec<String> = keyed.keys.iter().map(|name| as_frame(name)).collect();
        for alike in stacks.chunk_by(|a, b| a.names(&keyed).eq(b.names(&keyed))) {
            for (depth, name) in alike[0].names(&keyed).enumerate() {
                write!(out, "{}{}", if depth == 0 { "" } else { ";" }, names[name])?;
            }
            writeln!(out, " {}", alike.iter().fold(0_u64, |sum, it| sum.saturating_add(it.count)))?;
        }
        out.flush()
    }
}

struct Folded<'a> {
    thread: Option<usize>,
    stack: &'a Stack,
    count: u64,
    /// How many of its names are written.
    depth: usize,
}

impl Folded<'_> {
    /// Outermost first.
    fn names<K: std::hash::Hash + Eq>(&self, keyed: &Keyed<K>) -> impl Iterator<Item = usize> {
        self.thread.into_iter().chain(keyed.of(self.stack).rev()).take(self.depth)
    }
}

/// Ends each of the sorted stacks at its last frame that has `share` of the count under it.
fn trim<K: std::hash::Hash + Eq>(stacks: &mut [Folded<'_>], keyed: &Keyed<K>, share: f64) {
    let common = |a: &Folded<'_>, b: &Folded<'_>| {
        a.names(keyed).zip(b.names(keyed)).take_while(|(a, b)| a == b).count()
    };
    let total: u128 = stacks.iter().map(|it| u128::from(it.count)).sum();
    let least = ((total as f64 * share).ceil() as u128).max(1);
    // The stacks under a frame are neighbours. The first finds the frame to be wide enough by
    // looking ahead, and hands that on to the others.
    let (mut end, mut ahead) = (0, 0);
    for start in 0..stacks.len() {
        while ahead < least && end < stacks.len() {
            ahead += u128::from(stacks[end].count);
            end += 1;
        }
        let own = if ahead >= least { common(&stacks[start], &stacks[end - 1]) } else { 0 };
        let handed_on = start.checked_sub(1).map_or(0, |it| common(&stacks[it], &stacks[start]));
        stacks[start].depth = own.max(handed_on).max(1);
        ahead -= u128::from(stacks[start].count);
    }
}

/// Readers split frames at `;`, skip a line that starts with `# `, and take a number after a space
/// for a count.
fn as_frame(name: &str) -> String {
    let name = name.trim().replace(';', ":");
    let ends_in_number = name.rsplit_once(' ').is_some_and(|(_, last)| last.parse::<f64>().is_ok());
    if ends_in_number || name.starts_with("# ") { name.replace(' ', "_") } else { name }
}
