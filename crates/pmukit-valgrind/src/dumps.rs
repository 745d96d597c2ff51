//! Callgrind's dumps, each of which holds one process's costs since its last.
//!
//! A dump gives its costs twice. The `totals` at its end lack the block in which a thread ended.
//! The `summary` in its header has that block, but lacks signal handlers, and is wrong inside one.
//!
//! All processes write to one pipe, in pieces of a few pages, so long dumps can be mixed. Now and
//! then that tears a line that matters, and the dump must then go uncounted.

use std::collections::HashSet;

/// Callgrind's names for what it counts with both simulations on, in its order.
pub(crate) const COLUMNS: [&str; 13] =
    ["Ir", "Dr", "Dw", "I1mr", "D1mr", "D1mw", "ILmr", "DLmr", "DLmw", "Bc", "Bcm", "Bi", "Bim"];

pub(crate) type Costs = [u64; COLUMNS.len()];

/// A forked child inherits the costs since the last dump, so there is one on entering these.
pub(crate) const FORKS: [&str; 5] = ["fork", "_Fork", "vfork", "clone", "__clone"];
/// An exec discards the costs since the last dump, so there is one on entering these.
pub(crate) const EXECS: [&str; 3] = ["execve", "execveat", "fexecve"];

/// Whether a dump with this trigger was made on entering one of `functions`.
pub(crate) fn is_before(trigger: &str, functions: &[&str]) -> bool {
    trigger.strip_prefix("--dump-before=").is_some_and(|name| functions.contains(&name))
}

/// Callgrind's clock: the basic blocks run since the exec. A forked child goes on from its parent's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Blocks(u64);

/// More instructions than the last blocks of a process's threads hold.
const LAST_BLOCKS: u64 = 256;

#[derive(Debug, Default)]
pub(crate) struct Dumps {
    pub(crate) costs: Costs,
    /// How many have been read whole.
    pub(crate) count: u64,
    /// How many forked children began with none of their parent's costs.
    pub(crate) clean_forks: u64,
    /// When dumps were made just before a fork.
    forks: HashSet<Blocks>,
    header: Option<Header>,
    /// The summaries of those whose totals are yet to come.
    open: Vec<Costs>,
    last_line_was_totals: bool,
}

#[derive(Debug, Default)]
struct Header {
    is_first_of_process: bool,
    span: Option<(Blocks, Blocks)>,
    is_before_fork: bool,
    has_columns: bool,
    summary: Option<Costs>,
}

impl Dumps {
    pub(crate) fn line(&mut self, line: &str) {
        let follows_totals = std::mem::take(&mut self.last_line_was_totals);
        if let Some(part) = line.strip_prefix("part: ") {
            // A header brings its own line end, which has then cut the totals short.
            self.count -= u64::from(follows_totals);
            self.header = Some(Header { is_first_of_process: part == "1", ..Header::default() });
        } else if let Some(mut header) = self.header.take() {
            match header.summary {
                // Only the empty line after it shows that the summary was not torn.
                Some(summary) if line.is_empty() => self.begin(&header, summary),
                Some(_) => {}
                None => self.header = header.read(line).map(|()| header),
            }
        } else if let Some(totals) = line.strip_prefix("totals:").and_then(costs) {
            self.end(totals);
        }
    }

    fn begin(&mut self, header: &Header, summary: Costs) {
        let Some((start, end)) = header.span.filter(|_| header.has_columns) else { return };
        self.open.push(summary);
        if header.is_first_of_process && start != Blocks(0) && self.forks.contains(&start) {
            self.clean_forks += 1;
        }
        if header.is_before_fork {
            self.forks.insert(end);
        }
    }

    fn end(&mut self, totals: Costs) {
        // Totals that another dump tore end in the far smaller costs of one line of source.
        let could_end = |summary: &Costs| {
            self.open.len() == 1
                || summary
                    .iter()
                    .zip(totals)
                    .all(|(it, total)| it.saturating_sub(total) <= LAST_BLOCKS)
        };
        let candidates = self.open.iter().enumerate().filter(|(_, summary)| could_end(summary));
        let nearest = candidates.min_by_key(|(_, summary)| summary[0].abs_diff(totals[0]));
        let Some((position, _)) = nearest else { return };
        let summary = self.open.swap_remove(position);
        let adds_last_blocks =
            summary[0].checked_sub(totals[0]).is_some_and(|it| it <= LAST_BLOCKS);
        for (sum, cost) in
            self.costs.iter_mut().zip(if adds_last_blocks { summary } else { totals })
        {
            *sum = sum.saturating_add(cost);
        }
        self.count += 1;
        self.last_line_was_totals = true;
    }
}

/// Zeros at the end are left out.
fn costs(numbers: &str) -> Option<Costs> {
    let mut costs = Costs::default();
    for (column, number) in numbers.split_whitespace().enumerate() {
        *costs.get_mut(column)? = number.parse().ok()?;
    }
    Some(costs)
}

impl Header {
    /// `None` if the line has no place in a header.
    fn read(&mut self, line: &str) -> Option<()> {
        if let Some(span) = line.strip_prefix("desc: Timerange: Basic block ") {
            let (start, end) = span.split_once(" - ")?;
            self.span = Some((Blocks(start.parse().ok()?), Blocks(end.parse().ok()?)));
        } else if let Some(trigger) = line.strip_prefix("desc: Trigger: ") {
            self.is_before_fork = is_before(trigger, &FORKS);
        } else if let Some(names) = line.strip_prefix("events: ") {
            self.has_columns = names.split(' ').eq(COLUMNS);
        } else if let Some(numbers) = line.strip_prefix("summary:") {
            self.summary = Some(costs(numbers)?);
        } else if !line.is_empty()
            && !line.split_once(':')?.0.bytes().all(|it| it.is_ascii_lowercase())
        {
            return None;
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header(summary: &str) -> String {
        format!(
            "\npart: 2\n\ndesc: Timerange: Basic block 1 - 2\nevents: {}\nsummary: {summary}\n\nfn=(1)\n",
            COLUMNS.join(" ")
        )
    }

    /// How many dumps are whole, and their instructions.
    fn read(pieces: &[&str]) -> (u64, u64) {
        let mut dumps = Dumps::default();
        pieces.concat().lines().for_each(|line| dumps.line(line));
        (dumps.count, dumps.costs[0])
    }

    #[test]
    fn the_summary_adds_the_last_block_and_nothing_else() {
        for (summary, expected) in [("5003", 5003), ("4000", 5000), ("128000", 5000)] {
            assert_eq!(read(&[&header(summary), "totals: 5000\n"]), (1, expected));
        }
    }

    #[test]
    fn mixed_dumps_count_unless_their_totals_are_torn() {
        let (one, other) = (&header("5003 900"), &header("70002 8000"));
        assert_eq!(read(&[one, other, "totals: 5000 900\n", "totals: 70000 8000\n"]), (2, 75_005));
        assert_eq!(
            read(&[one, other, "totals: 500", "12 3\ntotals: 70000 8000\n", "0 900\n"]).0,
            1
        );
        assert_eq!(read(&[one, "totals: 50", other, "totals: 70000 8000\n", "00 900\n"]).0, 1);
    }
}
