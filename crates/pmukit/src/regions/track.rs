//! One thread's counters, and its way through the regions.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use pmukit_core::{Cause, Failure, Tally};

use super::tree::{NodeId, ROOT, Tree};
use super::{Regions, lock};
use crate::{Counters, Readings};

const OVERLAP: &str =
    "two threads were in regions of the whole process at once, which would count its work twice";

/// What one thread has counted. Only a report ever contends for its lock.
#[derive(Debug)]
pub(super) struct Ledger {
    /// Readings that give the tallies their meaning, or why the thread has no counters.
    pub(super) labels: Result<Readings, Failure>,
    pub(super) notes: Vec<String>,
    pub(super) regions: Tree<Visits>,
}

#[derive(Debug, Default)]
pub(super) struct Visits {
    pub(super) entered: u64,
    pub(super) left: u64,
    /// Unscaled sums: a short visit's own times would make a wild estimate.
    pub(super) tallies: Vec<Tally>,
}

pub(super) struct Track {
    owner: &'static Regions,
    ledger: Arc<Mutex<Ledger>>,
    /// With the readings of the latest exit.
    counters: Option<(Counters, Readings)>,
    /// The regions that the thread is in, outermost first.
    open: Vec<NodeId>,
    /// Another thread was counting the whole process when this one began to.
    is_second: bool,
    /// Buffers from earlier visits, so that a new one allocates nothing.
    spare: Vec<Vec<Tally>>,
}

/// An entry into a region.
#[derive(Debug, Default)]
pub(super) struct Visit {
    region: NodeId,
    before: Vec<Tally>,
    is_spoilt: bool,
}

impl Track {
    pub(super) fn new(owner: &'static Regions) -> Self {
        let opened = owner.open().and_then(|mut counters| {
            let readings = counters.start().and_then(|()| counters.read()).map_err(as_failure)?;
            Ok((counters, readings))
        });
        let ledger = Arc::new(Mutex::new(Ledger {
            labels: opened.as_ref().map(|(_, readings)| readings.clone()).map_err(Failure::clone),
            notes: opened.as_ref().map(|(counters, _)| counters.notes()).unwrap_or_default(),
            regions: Tree::default(),
        }));
        lock(&owner.threads).running.push(ledger.clone());
        Self {
            owner,
            ledger,
            counters: opened.ok(),
            open: Vec::new(),
            is_second: false,
            spare: Vec::new(),
        }
    }

    /// Reads last, so that the bookkeeping stays outside the count.
    pub(super) fn enter(&mut self, name: &str) -> Visit {
        let mut ledger = lock(&self.ledger);
        let region = ledger.regions.child(self.open.last().copied().unwrap_or(ROOT), name);
        ledger.regions.nodes[region].value.entered += 1;
        if let Some(visitors) = self.owner.visitors.as_ref().filter(|_| self.open.is_empty()) {
            self.is_second = visitors.fetch_add(1, Ordering::SeqCst) > 0;
            if self.is_second && !ledger.notes.iter().any(|note| note == OVERLAP) {
                ledger.notes.push(OVERLAP.into());
            }
        }
        drop(ledger);
        self.open.push(region);
        let mut visit = Visit {
            region,
            before: self.spare.pop().unwrap_or_default(),
            is_spoilt: self.is_second,
        };
        if let Some((counters, latest)) = &mut self.counters {
            visit.before.clone_from(&latest.tallies);
            visit.is_spoilt |= counters.session.read_before(&mut visit.before).is_err();
        }
        visit
    }

    pub(super) fn leave(&mut self, mut visit: Visit) {
        let mut after: &[Tally] = &[];
        if let Some((counters, latest)) = &mut self.counters {
            visit.is_spoilt |= counters.read_into(latest).is_err();
            after = &latest.tallies;
        }
        let mut ledger = lock(&self.ledger);
        let visits = &mut ledger.regions.nodes[visit.region].value;
        visits.left += 1;
        let mut nothing = Tally::default();
        nothing.on_counter = true;
        visits.tallies.resize(after.len(), nothing);
        for (sum, (after, before)) in visits.tallies.iter_mut().zip(after.iter().zip(&visit.before))
        {
            let added = after.since(*before);
            sum.raw = sum.raw.saturating_add(added.raw);
            sum.enabled_ns = sum.enabled_ns.saturating_add(added.enabled_ns);
            sum.running_ns = sum.running_ns.saturating_add(added.running_ns);
            sum.disturbances |= added.disturbances | u32::from(visit.is_spoilt);
            sum.on_counter &= added.on_counter;
        }
        if let Some(position) = self.open.iter().rposition(|&open| open == visit.region) {
            self.open.remove(position);
        }
        if let Some(visitors) = self.owner.visitors.as_ref().filter(|_| self.open.is_empty()) {
            visitors.fetch_sub(1, Ordering::SeqCst);
        }
        self.spare.push(visit.before);
    }
}

/// Folds the ledger into the totals, so that memory does not grow with the number of threads.
impl Drop for Track {
    fn drop(&mut self) {
        let mut threads = lock(&self.owner.threads);
        threads.running.retain(|ledger| !Arc::ptr_eq(ledger, &self.ledger));
        threads.ended.get_or_insert_default().add(&lock(&self.ledger));
    }
}

/// An [`Error`](crate::Error) in a form that every later report can repeat.
pub(super) fn as_failure(error: crate::Error) -> Failure {
    error.failure().cloned().unwrap_or_else(|| Failure::new(Cause::Invalid, error.to_string()))
}
