//! Sums a profile's samples by symbol, module, source line, thread or process.

use std::borrow::Cow;
use std::cmp::Reverse;

use indexmap::IndexMap;

use super::{Inlined, Keyed, Sums};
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
    /// A thread, under each name that it had.
    Thread,
    /// A process, under each name that it had.
    Process,
}

/// One line of a report.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row<'a> {
    /// The function, or `module+0xoffset` without one. Grouped by module, thread or
    /// process, the name of that.
    pub name: Cow<'a, str>,
    /// False for code that no symbol covers.
    pub is_named: bool,
    /// The thread's or process's id, where known.
    pub id: Option<u32>,
    /// The module's file name. Empty for a thread or process.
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

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Key<'a> {
    name: Cow<'a, str>,
    is_named: bool,
    id: Option<u32>,
    path: &'a str,
    source: Option<(&'a str, u64)>,
}

impl Key<'_> {
    pub(super) fn is(&self, function: &Row<'_>) -> bool {
        self.name == function.name && self.path == function.path
    }
}

impl Profile {
    /// Where the samples of the event at this position in [`Profile::events`] fell, the greatest
    /// own weight first. Functions of one name in one module share a row.
    pub fn rows(&self, event: usize, grouping: Grouping) -> Vec<Row<'_>> {
        let inlined = match grouping {
            Grouping::Thread | Grouping::Process => return self.task_rows(event, grouping),
            Grouping::InlinedSymbol | Grouping::Line => Inlined::Shown,
            Grouping::Symbol | Grouping::Module => Inlined::Hidden,
        };
        let keyed = Keyed::new(self, event, inlined, |at, line| self.key(at, line, grouping));
        let mut sums = vec![Sums::default(); keyed.keys.len()];
        for stack in self.stacks(event).iter().enumerate() {
            keyed.of(stack.1).enumerate().for_each(|(depth, row)| sums[row].add(stack, depth == 0));
        }
        sorted_rows(keyed.keys.into_iter().zip(sums))
    }

    fn task_rows(&self, event: usize, grouping: Grouping) -> Vec<Row<'_>> {
        let mut sums = IndexMap::<Key<'_>, Sums>::new();
        for stack in self.stacks(event).iter().enumerate() {
            let task = stack.1.task;
            let (name, id) = match grouping {
                Grouping::Thread => (task.thread_name, task.thread_id),
                _ => (task.process_name, task.process_id),
            };
            let name = if name == 0 { UNKNOWN } else { self.text(name.into()) }.into();
            let key = Key { name, is_named: true, id: (id != 0).then_some(id), ..Key::default() };
            sums.entry(key).or_default().add(stack, true);
        }
        sorted_rows(sums)
    }

    pub(super) fn key(&self, at: &Location, line: Option<&Line>, grouping: Grouping) -> Key<'_> {
        let path = self.module_path(at);
        let (name, is_named) = match grouping {
            Grouping::Module => (file_name(path).into(), true),
            _ => (self.frame_name(at, line), self.has_name(at, line)),
        };
        let source = line.filter(|_| grouping == Grouping::Line).and_then(|it| self.source(it));
        Key { name, is_named, id: None, path, source }
    }
}

/// A row for each key that has samples, the greatest own weight first.
pub(super) fn sorted_rows<'a>(sums: impl IntoIterator<Item = (Key<'a>, Sums)>) -> Vec<Row<'a>> {
    fn order<'a>(row: &'a Row<'_>) -> impl Ord + 'a {
        (Reverse((row.own.weight, row.inclusive.weight)), &*row.name, row.path, row.source, row.id)
    }
    let mut rows: Vec<_> = (sums.into_iter())
        .filter(|(_, sums)| sums.last_stack.is_some())
        .map(|(Key { name, is_named, id, path, source }, Sums { own, inclusive, .. })| Row {
            name,
            is_named,
            id,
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
