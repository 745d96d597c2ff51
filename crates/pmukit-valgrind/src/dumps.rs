//! The headers of Callgrind's dumps, each of which holds one process's costs since its last.
//!
//! All processes write to one pipe. A header begins a write, so it nearly always arrives whole,
//! while the rest may be mixed with other dumps.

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

#[derive(Debug, Default)]
pub(crate) struct Dumps {
    pub(crate) costs: Costs,
    /// How many have been read.
    pub(crate) count: u64,
    /// How many forked children began with none of their parent's costs.
    pub(crate) clean_forks: u64,
    /// When dumps were made just before a fork.
    forks: HashSet<Blocks>,
    header: Option<Header>,
}

#[derive(Debug, Default)]
struct Header {
    is_first_of_process: bool,
    span: Option<(Blocks, Blocks)>,
    is_before_fork: bool,
    has_columns: bool,
    costs: Option<Costs>,
}

impl Dumps {
    pub(crate) fn line(&mut self, line: &str) {
        if let Some(part) = line.strip_prefix("part: ") {
            self.header = Some(Header { is_first_of_process: part == "1", ..Header::default() });
        } else if let Some(mut header) = self.header.take() {
            match header.costs {
                // Only the empty line after it shows that the summary was not cut.
                Some(costs) if line.is_empty() => self.add(&header, costs),
                Some(_) => {}
                None => self.header = header.read(line).map(|()| header),
            }
        }
    }

    fn add(&mut self, header: &Header, costs: Costs) {
        let Some((start, end)) = header.span.filter(|_| header.has_columns) else { return };
        self.count += 1;
        for (total, cost) in self.costs.iter_mut().zip(costs) {
            *total = total.saturating_add(cost);
        }
        if header.is_first_of_process && start != Blocks(0) && self.forks.contains(&start) {
            self.clean_forks += 1;
        }
        if header.is_before_fork {
            self.forks.insert(end);
        }
    }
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
            // Zeros at the end are left out.
            let mut costs = Costs::default();
            for (column, number) in numbers.split_whitespace().enumerate() {
                *costs.get_mut(column)? = number.parse().ok()?;
            }
            self.costs = Some(costs);
        } else if !line.is_empty()
            && !line.split_once(':')?.0.bytes().all(|it| it.is_ascii_lowercase())
        {
            return None;
        }
        Some(())
    }
}
