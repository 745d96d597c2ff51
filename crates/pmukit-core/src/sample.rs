//! Interrupting every so many events, to learn where they happen.

use core::num::NonZeroU64;

use crate::{ProcessId, ThreadId};

/// When an event interrupts, and where its samples go.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Overflow {
    /// The number of events between interrupts.
    pub period: NonZeroU64,
    /// Where the samples go.
    pub delivery: Delivery,
}

impl Overflow {
    /// An interrupt after every `period` events.
    pub const fn new(period: NonZeroU64, delivery: Delivery) -> Self {
        Self { period, delivery }
    }
}

/// Where samples go.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Delivery {
    /// To a buffer, which safe code drains.
    Buffer {
        /// Whether samples carry their callers.
        call_chains: bool,
    },
    /// To a callback in a signal handler, on the thread that is counted.
    Signal(&'static dyn SignalSafe),
}

/// An overflow callback. It runs in a signal handler, between any two instructions of its thread.
///
/// # Safety
///
/// `on_overflow` must be async-signal-safe: it must not allocate, lock, print, panic or use the
/// counters that called it. Atomics and memory that was allocated beforehand are fine.
#[allow(unsafe_code, reason = "declares a contract and holds no unsafe operation")]
pub unsafe trait SignalSafe: Sync + core::fmt::Debug {
    /// Takes one sample, which has no call chain.
    fn on_overflow(&self, sample: &Sample<'_>);
}

/// Where a thread was when an event overflowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample<'a> {
    /// The event's position in the list that was opened.
    pub event: usize,
    /// The interrupted instruction, which can lie somewhat past the event's cause.
    pub address: u64,
    /// The process.
    pub process: ProcessId,
    /// The thread.
    pub thread: ThreadId,
    /// The time on the monotonic clock.
    pub time_ns: u64,
    /// Return addresses, innermost first.
    pub call_chain: &'a [u64],
}

impl Sample<'_> {
    /// A sample without callers.
    pub const fn new(
        event: usize,
        address: u64,
        (process, thread): (ProcessId, ThreadId),
        time_ns: u64,
    ) -> Self {
        Self { event, address, process, thread, time_ns, call_chain: &[] }
    }

    /// The same with these callers, innermost first.
    #[must_use]
    pub const fn with_call_chain<'chain>(self, call_chain: &'chain [u64]) -> Sample<'chain> {
        let Self { event, address, process, thread, time_ns, call_chain: _ } = self;
        Sample { event, address, process, thread, time_ns, call_chain }
    }
}

/// A processor whose stacks can be unwound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    /// x86-64.
    X86_64,
    /// 64-bit Arm.
    Arm64,
}

/// A thread's user code as a sample found it, from which its callers can be worked out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UserStack<'a> {
    /// Whose registers these are.
    pub machine: Machine,
    /// The general registers in the order of their DWARF numbers, then the instruction pointer.
    pub registers: &'a [u64],
    /// A copy of the stack, from the stack pointer up.
    pub bytes: &'a [u8],
    /// Whether the copy ended for lack of room, rather than at memory that could not be read.
    pub is_full: bool,
}

/// The samples that a drain could not deliver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SampleLoss {
    /// Samples dropped because the buffer was full.
    pub lost: u64,
    /// How often the kernel paused sampling because it interrupted too often.
    pub throttled: u64,
}

impl SampleLoss {
    /// So many samples dropped, and so many pauses.
    pub const fn new(lost: u64, throttled: u64) -> Self {
        Self { lost, throttled }
    }
}

impl core::ops::AddAssign for SampleLoss {
    fn add_assign(&mut self, other: Self) {
        self.lost = self.lost.saturating_add(other.lost);
        self.throttled = self.throttled.saturating_add(other.throttled);
    }
}
