//! What grew and shrank between two profiles.

use std::borrow::Cow;
use std::cmp::Reverse;

use indexmap::IndexMap;

use super::Row;
use crate::Amount;

/// One row of two profiles.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change<'a> {
    /// As in [`Row`], but all of a module's code without a name is `module+?`.
    pub name: Cow<'a, str>,
    /// The module's file name, in the later profile if the row is there.
    pub module: &'a str,
    /// Grouped by line, the source file and line, where known.
    pub source: Option<(&'a str, u64)>,
    /// Its samples in the earlier profile.
    pub before: Amount,
    /// Its samples in the later one.
    pub after: Amount,
}

impl<'a> Change<'a> {
    /// Pairs the rows of two profiles, the greatest change of weight first.
    ///
    /// Builds differ in their addresses and often in their file names, so rows pair by name, and
    /// lines by their file's name too. Of several rows with one name, `amount`s are added.
    pub fn between(
        before: Vec<Row<'a>>,
        after: Vec<Row<'a>>,
        amount: impl Fn(&Row<'a>) -> Amount,
    ) -> Vec<Self> {
        let mut changes = IndexMap::new();
        let after = after.into_iter().map(|row| (row, true));
        for (row, is_after) in after.chain(before.into_iter().map(|row| (row, false))) {
            let (amount, Row { module, source, .. }) = (amount(&row), &row);
            let (module, source) = (*module, *source);
            let name = if row.is_named { row.name } else { format!("{module}+?").into() };
            let line = source.map(|(file, line)| (crate::profile::file_name(file), line));
            let change = changes.entry((name.clone(), line)).or_insert_with(|| Self {
                name,
                module,
                source,
                before: Amount::default(),
                after: Amount::default(),
            });
            *(if is_after { &mut change.after } else { &mut change.before }) += amount;
        }
        let mut changes: Vec<Self> = changes.into_values().collect();
        changes.retain(|it| (it.before, it.after) != Default::default());
        changes.sort_by_key(|it| Reverse(it.before.weight.abs_diff(it.after.weight)));
        changes
    }

    /// Whether the change is within two standard deviations of what the chance of sampling gives.
    /// A machine's own changes of speed come on top of that.
    pub fn is_within_noise(&self) -> bool {
        let variance = |it: Amount| (it.weight as f64).powi(2) / it.samples.max(1) as f64;
        let deviation = (variance(self.before) + variance(self.after)).sqrt();
        self.before.weight.abs_diff(self.after.weight) as f64 <= 2.0 * deviation
    }
}
