//! What happens in the signal handler when a counter overflows.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

use pmukit_core::sample::{Sample, SampleLoss, SignalSafe};
use pmukit_core::{ProcessId, ThreadId};

use crate::driver::Driver;
use crate::kernel::{Descriptor, Signal};

const BUFFERED_SAMPLES: usize = 1 << 15;

/// Where one event's samples go.
#[derive(Clone, Debug)]
pub(crate) enum Sink {
    Callback(&'static dyn SignalSafe),
    Buffer(Arc<Ring>),
}

/// An interrupting event.
#[derive(Debug)]
pub(crate) struct Subscriber {
    pub(crate) slot: usize,
    pub(crate) event: usize,
    pub(crate) sink: Sink,
}

/// Takes one thread's overflow signals: it hands out the samples, and lets the counters go on.
#[derive(Debug)]
pub struct Listener {
    pub(crate) driver: Arc<dyn Driver>,
    pub(crate) handle: Descriptor,
    pub(crate) owner: (ProcessId, ThreadId),
    pub(crate) subscribers: Vec<Subscriber>,
}

impl Listener {
    /// Handles one signal on the counted thread. It is async-signal-safe.
    pub fn deliver(&self, signal: Signal) {
        // The driver follows each signal with a second one that has no details.
        if signal.code != self.driver.overflow_code() {
            return;
        }
        let time_ns = self.driver.kernel().now().as_nanos() as u64;
        for Subscriber { event, sink, .. } in
            self.subscribers.iter().filter(|it| signal.slots >> it.slot & 1 == 1)
        {
            let sample = Sample::new(*event, signal.address, self.owner, time_ns);
            match sink {
                Sink::Callback(callback) => callback.on_overflow(&sample),
                Sink::Buffer(ring) => ring.push(&sample),
            }
        }
        // After a failure the counters stay suspended, which the next read reports.
        let _ = self.driver.resume(self.handle);
    }
}

/// An event, then an address and a time in halves, since not every target has 64-bit atomics.
type Entry = [AtomicU32; 5];

/// Samples on their way from the signal handler to the code that it interrupts.
#[derive(Debug)]
pub(crate) struct Ring {
    entries: Box<[Entry]>,
    written: AtomicUsize,
    taken: AtomicUsize,
    lost: AtomicUsize,
}

impl Ring {
    pub(crate) fn new() -> Self {
        let entries = std::iter::repeat_with(Entry::default).take(BUFFERED_SAMPLES).collect();
        Self { entries, written: 0.into(), taken: 0.into(), lost: 0.into() }
    }

    fn push(&self, sample: &Sample<'_>) {
        let written = self.written.load(Ordering::Relaxed);
        if written.wrapping_sub(self.taken.load(Ordering::Acquire)) == BUFFERED_SAMPLES {
            self.lost.fetch_add(1, Ordering::Relaxed);
            return;
        }
        let Sample { event, address, time_ns, .. } = *sample;
        let words = [event as u64, address >> 32, address, time_ns >> 32, time_ns];
        for (cell, word) in self.entries[written % BUFFERED_SAMPLES].iter().zip(words) {
            cell.store(word as u32, Ordering::Relaxed);
        }
        self.written.store(written.wrapping_add(1), Ordering::Release);
    }

    /// Hands over the samples that are there now, and none that `each` itself causes.
    pub(crate) fn drain(
        &self,
        owner: (ProcessId, ThreadId),
        each: &mut dyn FnMut(&Sample<'_>),
    ) -> SampleLoss {
        let (mut taken, written) =
            (self.taken.load(Ordering::Relaxed), self.written.load(Ordering::Acquire));
        while taken != written {
            let entry = self.entries[taken % BUFFERED_SAMPLES].each_ref();
            let [event, address_high, address_low, time_high, time_low] =
                entry.map(|cell| u64::from(cell.load(Ordering::Relaxed)));
            taken = taken.wrapping_add(1);
            self.taken.store(taken, Ordering::Release);
            let (address, time_ns) = (address_high << 32 | address_low, time_high << 32 | time_low);
            each(&Sample::new(event as usize, address, owner, time_ns));
        }
        SampleLoss::new(self.lost.swap(0, Ordering::Relaxed) as u64, 0)
    }
}
