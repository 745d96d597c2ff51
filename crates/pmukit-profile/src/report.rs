//! Sums a profile's samples by symbol, module or source line.

use std::borrow::Cow;
use std::cmp::Reverse;

use indexmap::IndexSet;

use crate::pprof::message::{Line, Location};
use crate::profile::{UNKNOWN, file_name};
use crate::{Amount, Profile};

/// What a [`Row`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grouping {
    /// A function, with all that was inlined into it.
    Symbol,
    /// A function, whether or not it was inlined.
    InlinedSymbol,
    /// An executable or library, or the kernel.
    Module,
    /// A line of source in a function. Code without line information is grouped by function.
    Line,
}

/// One line of a report.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row<'a> {
    /// The function, or `module+0xoffset` without one. Grouped by module, the module.
    pub name: Cow<'a, str>,
    /// The module's file name.
    pub module: &'a str,
    /// The module's path.
    pub path: &'a str,
    /// Grouped by line, the source file and line, where known.
    pub source: Option<(&'a str, u64)>,
    /// The samples that fell here.
    pub own: Amount,
    /// The samples that fell here or in what this called. Recursion counts once.
    pub inclusive: Amount,
}

#[derive(PartialEq, Eq, Hash)]
struct Key<'a> {
    name: Cow<'a, str>,
    path: &'a str,
    source: Option<(&'a str, u64)>,
}

#[derive(Clone, Default)]
struct Sums {
    own: Amount,
    inclusive: Amount,
    last_stack: Option<usize>,
}

impl Profile {
    /// Where the samples of the event at this position in [`Profile::events`] fell, the greatest
    /// own weight first. Functions of one name in one module share a row.
    pub fn rows(&self, event: usize, grouping: Grouping) -> Vec<Row<'_>> {
        let mut keys = IndexSet::from([Key { name: UNKNOWN.into(), path: UNKNOWN, source: None }]);
        let rows_of_empty_stack = [0];
        let rows_of_location: Vec<Vec<usize>> = (self.message.locations.iter())
            .map(|location| {
                let frames = frames(location, grouping);
                frames.map(|line| keys.insert_full(self.key(location, line, grouping)).0).collect()
            })
            .collect();

        let mut sums = vec![Sums::default(); keys.len()];
        for (index, (stack, amount)) in self.stacks(event).enumerate() {
            let ids = &stack.location_ids;
            let rows = ids.iter().flat_map(|&id| &rows_of_location[id as usize - 1]);
            let rows = rows.chain(rows_of_empty_stack.iter().filter(|_| ids.is_empty()));
            for (depth, &row) in rows.enumerate() {
                let sums = &mut sums[row];
                if depth == 0 {
                    sums.own += amount;
                }
                if sums.last_stack.replace(index) != Some(index) {
                    sums.inclusive += amount;
                }
            }
        }

        let mut rows: Vec<_> = (keys.into_iter().zip(sums))
            .filter(|(_, sums)| sums.last_stack.is_some())
            .map(|(Key { name, path, source }, Sums { own, inclusive, .. })| Row {
                name,
                module: file_name(path),
                path,
                source,
                own,
                inclusive,
            })
            .collect();
        rows.sort_by(|a, b| order(a).cmp(&order(b)));
        rows
    }

    fn key(&self, location: &Location, line: Option<&Line>, grouping: Grouping) -> Key<'_> {
        let path = self.module_path(location);
        let name = match grouping {
            Grouping::Module => file_name(path).into(),
            _ => self.frame_name(location, line),
        };
        let source = line
            .filter(|_| grouping == Grouping::Line)
            .map(|line| (self.source_file(line), line.line))
            .filter(|&(file, line)| !file.is_empty() && line != 0);
        Key { name, path, source }
    }
}

fn order<'a>(row: &'a Row<'_>) -> impl Ord + 'a {
    (Reverse((row.own.weight, row.inclusive.weight)), &*row.name, row.path, row.source)
}

/// The frames that one address stands for, innermost first. There is always one.
pub(crate) fn frames(
    location: &Location,
    grouping: Grouping,
) -> impl Iterator<Item = Option<&Line>> {
    let (outermost, inlined) = location.lines.split_last().unzip();
    let inlined = inlined.filter(|_| matches!(grouping, Grouping::InlinedSymbol | Grouping::Line));
    inlined.into_iter().flatten().map(Some).chain([outermost])
}
