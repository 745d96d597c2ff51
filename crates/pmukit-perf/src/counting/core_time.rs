//! The time that a thread spends on each core type of a hybrid machine.
//!
//! While the thread is on another type, an event's enabled time grows and its running time does
//! not. That looks like multiplexing, and scaling for it would invent counts. So each part's
//! enabled time is replaced by the time spent on its own type, which an empty software event on
//! each CPU of the type measures.
//!
//! A pinned event needs the same on any machine. When it loses its counter both of its times stand
//! still, and a read shows no trace of that if it happened in a child, or once the thread has gone.
//! So does the share of a core type that lacks the event, which has no times of its own.

use std::collections::BTreeMap;
use std::io;

use pmukit_core::Tally;

use super::group::KernelGroup;
use crate::place::Place;

#[derive(Debug, Default)]
pub(super) struct CoreTime {
    pub(super) clocks: Vec<Clock>,
    /// For each thread and event, its parts, each with the position of its clock.
    pub(super) shares: BTreeMap<(Place, usize), Vec<(usize, usize)>>,
    /// Likewise, the parts whose own times can stand still while they should be counting.
    pub(super) stalled: Vec<(usize, usize)>,
}

/// One thread's time on one core type, or anywhere.
#[derive(Debug)]
pub(super) struct Clock {
    pub(super) per_cpu: Vec<KernelGroup>,
    pub(super) nanoseconds: u64,
}

impl CoreTime {
    /// Whether some event's parts leave part of its enabled time unexplained.
    pub(super) fn needs_clocks(&self, tallies: &[Tally]) -> bool {
        !self.stalled.is_empty()
            || self.shares.values().any(|parts| !accounts_for_all_time(parts, tallies))
    }

    pub(super) fn read_clocks(&mut self) -> io::Result<()> {
        for clock in &mut self.clocks {
            let times = clock.per_cpu.iter_mut().map(|cpu| Ok(cpu.read_words()?.running_ns));
            clock.nanoseconds = times.sum::<io::Result<u64>>()?;
        }
        Ok(())
    }

    /// The clocks start last, stop first and are read first, so they never show more time than an
    /// event that ran throughout.
    pub(super) fn correct(&self, tallies: &mut [Tally]) {
        for parts in self.shares.values() {
            let complete = accounts_for_all_time(parts, tallies);
            for &(part, clock) in parts {
                let on_its_type = if complete { 0 } else { self.clocks[clock].nanoseconds };
                tallies[part].enabled_ns = tallies[part].running_ns.max(on_its_type);
            }
        }
        for &(part, clock) in &self.stalled {
            tallies[part].enabled_ns = tallies[part].running_ns.max(self.clocks[clock].nanoseconds);
        }
    }
}

fn accounts_for_all_time(parts: &[(usize, usize)], tallies: &[Tally]) -> bool {
    let shares = || parts.iter().map(|&(part, _)| &tallies[part]);
    Some(shares().map(|share| share.running_ns).sum())
        >= shares().map(|share| share.enabled_ns).min()
}
