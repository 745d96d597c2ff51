//! The driver, behind one set of operations for both of its versions.

mod marshal;
mod version_2_6;
mod version_2_7;

use std::fmt;
use std::sync::Arc;

use pmukit_core::{Failure, ThreadId};

use crate::control::{Control, Sums};
use crate::kernel::{Descriptor, Errno, Kernel, Page};

const FEATURE_READ_COUNTERS: u32 = 1;
const FEATURE_READ_TIME: u32 = 2;
const FEATURE_INTERRUPTS: u32 = 4;

/// What the driver says about itself and the machine.
#[derive(Clone, Debug, Default)]
pub(crate) struct Description {
    pub(crate) version: String,
    /// Version 2.6's number for the kind of processor.
    pub(crate) cpu_type: u32,
    features: u32,
    cpu_khz: u32,
    cycles_per_tick: u32,
    /// As many as CPUID reports, which the driver believes of an Atom.
    pub(crate) fixed_counters: u8,
    pub(crate) has_several_cpus: bool,
    /// The driver keeps each core's second thread from counting.
    pub(crate) has_hyper_threads: bool,
}

impl Description {
    pub(crate) fn can_interrupt(&self) -> bool {
        self.features & FEATURE_INTERRUPTS != 0
    }

    pub(crate) fn has_time_stamp(&self) -> bool {
        self.features & FEATURE_READ_TIME != 0
    }

    /// Whether the counted thread may read `control`'s sums from its page.
    pub(crate) fn allows_user_read(&self, control: &Control) -> bool {
        control.time_stamp
            && (control.slots.is_empty() || self.features & FEATURE_READ_COUNTERS != 0)
    }

    /// `None` if the driver does not know the clock's rate.
    pub(crate) fn nanoseconds(&self, ticks: u64) -> Option<u64> {
        let cycles = u128::from(ticks) * u128::from(self.cycles_per_tick.max(1));
        (cycles * 1_000_000).checked_div(self.cpu_khz.into())?.try_into().ok()
    }
}

/// Sums that were read from the page.
pub(crate) struct Snapshot {
    pub(crate) sums: Sums,
    /// The counters stand still: an overflow is waiting for its signal, or someone stopped them.
    pub(crate) suspended: bool,
}

/// One version of the driver. `resume` and `overflow_code` are safe in a signal handler.
pub(crate) trait Driver: fmt::Debug + Send + Sync {
    fn kernel(&self) -> &dyn Kernel;

    fn description(&self) -> &Description;

    /// Gives counters to a thread, or to the caller, and returns their handle.
    fn create(&self, thread: Option<ThreadId>) -> Result<Descriptor, Errno>;

    /// Takes from a thread, or the caller, the counters that it has, in a version whose threads
    /// inherit them.
    fn disinherit(&self, _thread: Option<ThreadId>) -> Result<(), Errno> {
        Err(Errno::EEXIST)
    }

    /// Starts counting, with every slot's sum at 0.
    fn start(&self, handle: Descriptor, control: &Control) -> Result<(), Errno>;

    /// Whether the sum of ticks goes on from where the last start left it.
    fn keeps_ticks(&self) -> bool;

    fn stop(&self, handle: Descriptor) -> Result<(), Errno>;

    /// Goes on after an overflow.
    fn resume(&self, handle: Descriptor) -> Result<(), Errno>;

    /// The `si_code` of an overflow signal.
    fn overflow_code(&self) -> i32;

    fn read(&self, handle: Descriptor) -> Result<Sums, Errno>;

    /// Reads the running counters of another thread, which is stopped.
    fn read_other(&self, handle: Descriptor) -> Result<Sums, Errno> {
        self.read(handle)
    }

    /// Reads the calling thread's own running counters without a system call.
    fn read_page(&self, page: &dyn Page, control: &Control) -> Snapshot;

    /// Takes the counters from their thread, which closing the handle does not do.
    fn unlink(&self, handle: Descriptor) -> Result<(), Errno>;
}

/// Finds the driver: version 2.7 for a PowerPC, and 2.6 for anything else.
pub(crate) fn probe(kernel: &Arc<dyn Kernel>, powerpc: bool) -> Result<Arc<dyn Driver>, Failure> {
    let kernel = Arc::clone(kernel);
    Ok(match powerpc {
        true => Arc::new(version_2_7::Version27::probe(kernel)?),
        false => Arc::new(version_2_6::Version26::probe(kernel)?),
    })
}

/// Version 2.6, whether or not the kernel has it.
#[cfg(all(test, target_os = "linux"))]
#[allow(dead_code, reason = "unused on processors that perfctr never ran on")]
pub(crate) fn unprobed(kernel: Arc<dyn Kernel>) -> Arc<dyn Driver> {
    Arc::new(version_2_6::Version26 { kernel, description: Description::default() })
}

/// The state page's status word, which both versions share.
#[derive(Clone, Copy)]
struct Status(u32);

impl Status {
    fn counts_time(self) -> bool {
        self.0 >> 31 == 1
    }

    /// How many slots are running: none between an overflow and its resumption.
    fn running_slots(self) -> usize {
        (self.0 >> 8 & 0x7f) as usize
    }

    fn is_suspended(self, control: &Control) -> bool {
        !self.counts_time() || self.running_slots() != control.slots.len()
    }
}

/// A sum brought up to date. The driver keeps only the low 32 bits of where a counter started.
fn advanced(sum: u64, start: u32, now: u32) -> u64 {
    sum.wrapping_add(now.wrapping_sub(start).into())
}
