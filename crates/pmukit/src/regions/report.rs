//! The totals of every region over every thread.

use std::fmt;

use pmukit_core::{Cause, Privilege, Reading, ResolvedEvent, Unit};

use super::track::Ledger;
use super::tree::{Node, ROOT, Tree};
use crate::Readings;

/// Keeps the report of a deep recursion from growing with the square of its depth.
const DEEPEST_INDENT: usize = 32;

/// What each region counted. It prints as a table, with notes below.
#[derive(Clone, Debug)]
pub struct Report {
    events: Vec<(String, Option<Unit>)>,
    totals: Totals,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Totals {
    regions: Tree<Total>,
    notes: Vec<String>,
}

#[derive(Clone, Debug, Default)]
struct Total {
    calls: u64,
    unfinished: u64,
    threads: u64,
    /// One for each event. Empty until a thread with counters leaves the region.
    readings: Vec<Reading>,
    /// What stands for every reading once a thread without counters has left it.
    uncounted: Option<Reading>,
}

impl Totals {
    pub(super) fn add(&mut self, ledger: &Ledger) {
        let mut notes = ledger.notes.clone();
        self.regions.merge(&ledger.regions, |total, visits| {
            total.calls += visits.left;
            total.unfinished += visits.entered - visits.left;
            if visits.left == 0 {
                return;
            }
            total.threads += 1;
            match &ledger.labels {
                Ok(labels) => {
                    let readings =
                        Readings { origin: labels.origin.clone(), tallies: visits.tallies.clone() };
                    notes.extend(caveats(&readings));
                    for (position, event) in readings.iter().enumerate() {
                        match total.readings.get_mut(position) {
                            Some(sum) => *sum = combined(*sum, event.reading()),
                            None => total.readings.push(event.reading()),
                        }
                    }
                }
                Err(failure) => {
                    notes.push(failure.to_string());
                    total.uncounted = Some(match failure.cause() {
                        Cause::Busy | Cause::Conflict | Cause::DescriptorLimit => {
                            Reading::NOT_COUNTED
                        }
                        _ => Reading::UNSUPPORTED,
                    });
                }
            }
        });
        for note in notes {
            if !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
    }
}

fn caveats(readings: &Readings) -> impl Iterator<Item = String> {
    readings.iter().filter_map(|event| match event.reason() {
        Some(reason) => Some(format!("{}: {reason}", event.name())),
        None => (event.privilege() == Some(Privilege::USER))
            .then(|| format!("{} counts user code only", event.name())),
    })
}

/// Both threads did work, so one that has neither a count nor a time leaves the sum unknown.
fn combined(a: Reading, b: Reading) -> Reading {
    let is_void = |reading: &Reading| reading.value().is_none() && reading.enabled_ns() == 0;
    [a, b].into_iter().find(is_void).unwrap_or_else(|| Reading::total([a, b]))
}

impl Report {
    pub(super) fn new(events: &[ResolvedEvent], totals: Totals) -> Self {
        let events = ResolvedEvent::entries(events)
            .map(|terms| (terms[0].reading_name().to_owned(), terms[0].unit.clone()));
        Self { events: events.collect(), totals }
    }

    /// The events' names, in the order of each region's readings.
    pub fn events(&self) -> impl ExactSizeIterator<Item = &str> {
        self.events.iter().map(|(name, _)| name.as_str())
    }

    /// Every region, each before those inside it.
    pub fn regions(&self) -> impl Iterator<Item = Region<'_>> {
        self.totals.regions.walk().map(|(depth, node)| Region { report: self, node, depth })
    }

    /// The region reached by these names, outermost first.
    pub fn get(&self, path: &[&str]) -> Option<Region<'_>> {
        let nodes = &self.totals.regions.nodes;
        let id = path.iter().try_fold(ROOT, |id, name| nodes[id].children.get(*name).copied())?;
        Some(Region { report: self, node: &nodes[id], depth: path.len().checked_sub(1)? })
    }

    /// Why events have no value, and what else to know before trusting the counts.
    pub fn notes(&self) -> &[String] {
        &self.totals.notes
    }
}

/// One region of a [`Report`]. The same name under two parents is two regions.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    report: &'a Report,
    node: &'a Node<Total>,
    depth: usize,
}

impl<'a> Region<'a> {
    /// Its own name.
    pub fn name(&self) -> &'a str {
        &self.node.name
    }

    /// The number of regions around it.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// How often it was left.
    pub fn calls(&self) -> u64 {
        self.node.value.calls
    }

    /// How often it was entered and not yet left. Those visits are in no reading.
    pub fn unfinished(&self) -> u64 {
        self.node.value.unfinished
    }

    /// The number of threads that made its calls.
    pub fn threads(&self) -> u64 {
        self.node.value.threads
    }

    /// Each event's total over all calls, with that of the regions inside.
    pub fn readings(&self) -> impl ExactSizeIterator<Item = Reading> + use<'a> {
        let total = &self.node.value;
        (0..self.report.events.len()).map(|event| {
            total.uncounted.or(total.readings.get(event).copied()).unwrap_or(Reading::NOT_COUNTED)
        })
    }

    /// The total of the event with this name, in any letter case.
    pub fn reading(&self, event: &str) -> Option<Reading> {
        self.readings().nth(self.report.events().position(|name| name.eq_ignore_ascii_case(event))?)
    }

    fn cells(&self) -> Vec<String> {
        let mut name = "  ".repeat(self.depth.min(DEEPEST_INDENT))
            + &self.name().replace(char::is_control, " ");
        if self.unfinished() > 0 {
            name += &format!(" ({} unfinished)", self.unfinished());
        }
        let counts = self.readings().zip(&self.report.events).map(|(reading, (_, unit))| {
            let value = match (reading.value(), unit) {
                (Some(value), Some(unit)) => {
                    format!("{:.3} {}", value as f64 * unit.scale, unit.name)
                }
                (Some(value), None) => value.to_string(),
                (None, _) => return reading.status().to_string(),
            };
            match reading.status() {
                pmukit_core::Status::Measured => value,
                _ => format!("{value} (estimated from {:.1}%)", 100.0 * reading.coverage()),
            }
        });
        [name, self.calls().to_string(), self.threads().to_string()]
            .into_iter()
            .chain(counts)
            .collect()
    }
}

impl fmt::Debug for Region<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(self.name()).field(&self.node.value).finish()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading =
            ["region", "calls", "threads"].into_iter().chain(self.events()).map(String::from);
        let mut rows = vec![heading.collect::<Vec<_>>()];
        rows.extend(self.regions().map(|region| region.cells()));
        let width = |cell: &String| cell.chars().count();
        let widest = |column: usize| rows.iter().map(|row| width(&row[column])).max().unwrap_or(0);
        let widths: Vec<_> = (0..rows[0].len()).map(widest).collect();
        for (line, row) in rows.iter().enumerate() {
            f.write_str(if line == 0 { "" } else { "\n" })?;
            for (column, (cell, widest)) in row.iter().zip(&widths).enumerate() {
                let padding = " ".repeat(widest - width(cell));
                match column {
                    0 => write!(f, "{cell}{padding}")?,
                    _ => write!(f, "  {padding}{cell}")?,
                }
            }
        }
        self.notes().iter().try_for_each(|note| write!(f, "\nnote: {note}"))
    }
}

#[cfg(test)]
mod tests {
    use pmukit_core::Tally;

    use super::*;

    #[test]
    fn a_thread_that_could_not_count_is_never_taken_for_zero() {
        let counted = Reading::from(Tally::new(10, 100, 100));
        assert_eq!(combined(counted, counted).value(), Some(20));
        assert_eq!(combined(counted, Reading::NOT_COUNTED).value(), None);
        assert_eq!(combined(Reading::NOT_COUNTED, counted).value(), None);
    }
}
