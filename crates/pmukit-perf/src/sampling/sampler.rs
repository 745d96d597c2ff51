//! Open sampling events and the rings that they write to.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};

use pmukit_core::sample::{Sample, SampleLoss};
use pmukit_core::{Cause, Failure};

use super::sys::MappedRing;
use super::{Layout, Record};
use crate::place::Place;

/// Room for any record, whose size has 16 bits.
pub(super) const LONGEST_RECORD: usize = 1 << 16;

/// One event on one thread or CPU.
#[derive(Debug)]
pub(super) struct Descriptor {
    pub(super) file: File,
    pub(super) place: Place,
    /// The position of its event. A tracker has none: it reports mappings, forks and exits.
    pub(super) event: Option<usize>,
}

/// What a read of a descriptor gives.
struct Totals {
    count: u64,
    enabled_ns: u64,
    running_ns: u64,
    /// Its lost records, from Linux 6.0.
    lost: Option<u64>,
}

impl Descriptor {
    pub(super) fn is_tracker(&self) -> bool {
        self.event.is_none()
    }

    /// A pinned event that has found no counter has none.
    fn totals(&self) -> Option<Totals> {
        let mut words = [0; 4];
        let length = crate::sys::read(&self.file, &mut words).ok()?;
        let [count, enabled_ns, running_ns, lost] = words;
        (length >= 3).then_some(Totals {
            count,
            enabled_ns,
            running_ns,
            lost: (length == 4).then_some(lost),
        })
    }
}

/// It is shared with a signal handler, so what changes is atomic.
#[derive(Debug, Default)]
pub(super) struct Sampler {
    pub(super) descriptors: Vec<Descriptor>,
    pub(super) rings: Vec<MappedRing>,
    /// The size of each.
    pub(super) ring_bytes: usize,
    pub(super) layouts: HashMap<u64, Layout>,
    /// The events that leave out user code or the kernel.
    pub(super) filtered: HashSet<usize>,
    announced_lost: AtomicU64,
    /// By the PMU, so that no total of the kernel's includes them.
    dropped: AtomicU64,
    throttled: AtomicU64,
    torn: AtomicU64,
}

impl Sampler {
    pub(super) fn switch(&self, on: bool) -> Result<(), Failure> {
        self.switch_those(on, |_| true)
    }

    /// Trackers come first, so they start before any sample and stop after the last.
    pub(super) fn switch_those(
        &self,
        on: bool,
        is_meant: impl Fn(&Descriptor) -> bool,
    ) -> Result<(), Failure> {
        let switch =
            |it: &Descriptor| if is_meant(it) { crate::sys::switch(&it.file, on) } else { Ok(()) };
        let switched = if on {
            self.descriptors.iter().try_for_each(switch)
        } else {
            self.descriptors.iter().rev().map(switch).fold(Ok(()), Result::and)
        };
        switched.map_err(|error| system_failure(if on { "start" } else { "stop" }, &error))
    }

    /// Hands over the waiting records undecoded, ring by ring.
    pub(super) fn drain(&self, room: &mut [u8], mut each: impl FnMut(&[u8])) {
        for ring in &self.rings {
            if !ring.drain(room, &mut each) {
                self.torn.fetch_add(1, Ordering::Relaxed);
            }
        }
    }

    /// Decodes a record, unless it only adds to [`Sampler::loss`].
    pub(super) fn decode<'a>(
        &self,
        bytes: &'a [u8],
        callers: &'a mut Vec<u64>,
    ) -> Option<Record<'a>> {
        match Record::parse(bytes, |id| self.layouts.get(&id).copied(), callers) {
            Some(Record::Lost(count)) => self.announced_lost.fetch_add(count, Ordering::Relaxed),
            Some(Record::Dropped(count)) => self.dropped.fetch_add(count, Ordering::Relaxed),
            Some(Record::Throttled) => self.throttled.fetch_add(1, Ordering::Relaxed),
            None => self.torn.fetch_add(1, Ordering::Relaxed),
            record => return record,
        };
        None
    }

    /// Without call chains this is async-signal-safe.
    pub(super) fn drain_samples(&self, room: &mut [u8], each: &mut dyn FnMut(&Sample<'_>)) {
        let mut callers = Vec::new();
        self.drain(room, |bytes| {
            if let Some(Record::Sample { sample, .. }) = self.decode(bytes, &mut callers) {
                each(&sample);
            }
        });
    }

    /// The losses since the open. The ring announces one only ahead of a later record, so the
    /// kernel's own total is better where there is one.
    pub(super) fn loss(&self) -> SampleLoss {
        let lost = self.counted_lost(false).unwrap_or(self.announced_lost.load(Ordering::Relaxed));
        SampleLoss::new(
            lost + self.dropped.load(Ordering::Relaxed) + self.torn.load(Ordering::Relaxed),
            self.throttled.load(Ordering::Relaxed),
        )
    }

    /// Whether any of the trackers' records may have been lost.
    pub(super) fn lost_track(&self) -> bool {
        let lost = self.counted_lost(true).unwrap_or(self.announced_lost.load(Ordering::Relaxed));
        lost > 0 || self.torn.load(Ordering::Relaxed) > 0
    }

    /// Whether a pinned event found no counter, after which it reads as an empty file.
    pub(super) fn is_evicted(&self) -> bool {
        self.descriptors.iter().any(|it| matches!(crate::sys::read(&it.file, &mut [0; 4]), Ok(0)))
    }

    /// The share of the time for which `event` had a counter.
    ///
    /// A thread's event on one CPU also rests while the thread is on another, so it is measured
    /// against the tracker beside it, which needs no counter.
    pub(super) fn coverage(&self, event: usize) -> Option<f64> {
        let trackers = self.descriptors.iter().filter(|it| it.is_tracker());
        let trackers: HashMap<_, _> = trackers.map(|it| (it.place, it)).collect();
        let (mut had, mut wanted) = (0.0, 0.0);
        for descriptor in self.descriptors.iter().filter(|it| it.event == Some(event)) {
            let (own, tracker) = (descriptor.totals()?, trackers.get(&descriptor.place)?.totals()?);
            let share_here = tracker.running_ns as f64 / tracker.enabled_ns.max(1) as f64;
            had += own.running_ns as f64;
            wanted += own.enabled_ns as f64 * share_here;
        }
        Some(if had >= wanted { 1.0 } else { had / wanted })
    }

    /// How often `event` has happened, sampled or not.
    pub(super) fn count(&self, event: usize) -> Option<u64> {
        let own = self.descriptors.iter().filter(|it| it.event == Some(event));
        own.map(|it| Some(it.totals()?.count)).try_fold(0_u64, |sum, it| sum.checked_add(it?))
    }

    fn counted_lost(&self, of_trackers: bool) -> Option<u64> {
        let chosen = self.descriptors.iter().filter(|it| it.is_tracker() == of_trackers);
        chosen.map(|it| it.totals()?.lost).sum()
    }
}

pub(super) fn system_failure(action: &str, error: &io::Error) -> Failure {
    Failure::new(Cause::System, format!("cannot {action} sampling: {error}"))
        .with_errno(error.raw_os_error())
}

#[cfg(test)]
mod tests {
    use super::super::record::tests::record;
    use super::*;

    #[test]
    fn samples_that_the_pmu_dropped_are_lost_but_no_mapping_is() {
        let sampler = Sampler::default();
        let lost_samples = record(13, 0, &[5, 0, 99, 1]);
        assert_eq!(sampler.decode(&lost_samples, &mut Vec::new()), None);
        assert_eq!((sampler.loss().lost, sampler.lost_track()), (5, false));
    }
}
