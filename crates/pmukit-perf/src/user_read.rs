//! Reading a counter through the page that the kernel shares, without a system call.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64, compiler_fence};

use perf_event_open_sys::bindings::perf_event_mmap_page;
use pmukit_core::Tally;

/// The instructions behind a user-space read.
pub(crate) trait Hardware {
    /// The counter's value, or `None` for a number that has no instruction.
    fn counter(&self, number: u32) -> Option<u64>;
    /// The cycle clock from which the kernel derives an event's times.
    fn clock(&self) -> u64;
}

/// The head of `perf_event_mmap_page`. The kernel changes it under the reader, so every field is
/// atomic, and `lock` changes with every update.
#[repr(C)]
#[derive(Debug, Default)]
pub(crate) struct Page {
    _versions: AtomicU64,
    lock: AtomicU32,
    index: AtomicU32,
    offset: AtomicU64,
    time_enabled: AtomicU64,
    time_running: AtomicU64,
    capabilities: AtomicU64,
    pmc_width: AtomicU16,
    time_shift: AtomicU16,
    time_mult: AtomicU32,
    time_offset: AtomicU64,
    _time_zero_and_size: [AtomicU64; 2],
    time_cycles: AtomicU64,
    time_mask: AtomicU64,
}

macro_rules! assert_same_offsets {
    ($($field:ident),*) => {
        $(const _: () = assert!(offset_of!(Page, $field) == offset_of!(perf_event_mmap_page, $field));)*
    };
}
assert_same_offsets!(lock, index, offset, time_enabled, time_running, pmc_width, time_shift);
assert_same_offsets!(time_mult, time_offset, time_cycles, time_mask);

// The architectures that have the instructions are all little-endian.
const CAN_READ_COUNTER: u64 = 1 << 2;
const CAN_READ_TIME: u64 = 1 << 3;
const TIME_IS_SHORT: u64 = 1 << 5;

/// Which end of a region a read marks. The counter is read as near to the region as can be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Edge {
    Before,
    After,
}

/// What one read saw. The arithmetic is left for later, where it is not counted.
#[derive(Clone, Copy)]
pub(crate) struct Glimpse {
    counter: u64,
    width: u16,
    offset: u64,
    times: (u64, u64),
}

impl Glimpse {
    #[inline(always)]
    pub(crate) fn tally(self) -> Tally {
        // The kernel starts counters below zero, so masking would be wrong by 2^width.
        let unused = 64_u32.wrapping_sub(self.width.into());
        let signed = (self.counter as i64).wrapping_shl(unused).wrapping_shr(unused);
        let mut tally =
            Tally::new(self.offset.wrapping_add_signed(signed), self.times.0, self.times.1);
        tally.on_counter = true;
        tally
    }
}

impl Page {
    /// The event's totals, or `None` where only a system call can give them.
    #[inline(always)]
    pub(crate) fn read(&self, hardware: &impl Hardware, edge: Edge) -> Option<Tally> {
        loop {
            if let Some(glimpse) = self.glimpse(hardware, edge)? {
                return Some(glimpse.tally());
            }
        }
    }

    /// One try of [`Page::read`], which gives `Some(None)` if the kernel changed the page meanwhile.
    /// Whatever can be done on the far side of the counter's read is done there.
    #[inline(always)]
    pub(crate) fn glimpse(&self, hardware: &impl Hardware, edge: Edge) -> Option<Option<Glimpse>> {
        let lock = self.lock.load(Relaxed);
        // The kernel writes from this same CPU, so only the compiler needs holding back.
        compiler_fence(SeqCst);
        // Index 0 is normal: the event is stopped, or waiting its turn.
        let number = self.index.load(Relaxed).checked_sub(1)?;
        let capabilities = self.capabilities.load(Relaxed);
        if capabilities & CAN_READ_COUNTER == 0 {
            return None;
        }
        let early = if edge == Edge::After { Some(hardware.counter(number)?) } else { None };
        let times = self.times(capabilities, hardware)?;
        let (offset, width) = (self.offset.load(Relaxed), self.pmc_width.load(Relaxed));
        let counter = early.or_else(|| hardware.counter(number))?;
        compiler_fence(SeqCst);
        Some((self.lock.load(Relaxed) == lock).then_some(Glimpse { counter, width, offset, times }))
    }

    /// The page's times are those of its last update, and the clock supplies the rest.
    #[inline(always)]
    fn times(&self, capabilities: u64, hardware: &impl Hardware) -> Option<(u64, u64)> {
        let (enabled, running) = (self.time_enabled.load(Relaxed), self.time_running.load(Relaxed));
        if capabilities & CAN_READ_TIME == 0 {
            // Stale times still show that nothing needs scaling, but cannot scale.
            return (enabled == running).then_some((enabled, running));
        }
        let mut cycles = hardware.clock();
        if capabilities & TIME_IS_SHORT != 0 {
            let epoch = self.time_cycles.load(Relaxed);
            cycles = epoch.wrapping_add(cycles.wrapping_sub(epoch) & self.time_mask.load(Relaxed));
        }
        let product = u128::from(cycles) * u128::from(self.time_mult.load(Relaxed));
        let nanoseconds = product.wrapping_shr(self.time_shift.load(Relaxed).into()) as u64;
        let since_update = self.time_offset.load(Relaxed).wrapping_add(nanoseconds);
        Some((enabled.wrapping_add(since_update), running.wrapping_add(since_update)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Scripted<F>(F);

    impl<F: Fn(u32) -> u64> Hardware for Scripted<F> {
        fn counter(&self, number: u32) -> Option<u64> {
            Some(self.0(number))
        }
        fn clock(&self) -> u64 {
            1 << 62
        }
    }

    fn running_page() -> Page {
        Page {
            index: 3.into(),
            offset: 0x7fff_ffff_ffff.into(),
            pmc_width: 48.into(),
            capabilities: CAN_READ_COUNTER.into(),
            ..Page::default()
        }
    }

    fn read(page: &Page, counter: impl Fn(u32) -> u64) -> Option<Tally> {
        page.read(&Scripted(counter), Edge::After)
    }

    #[test]
    fn a_counter_that_started_below_zero_is_sign_extended() {
        let started_at = 0x8000_0000_0001;
        assert_eq!(read(&running_page(), |_| started_at + 1_000).unwrap().raw, 1_000);
    }

    #[test]
    fn junk_above_a_32_bit_counter_is_ignored() {
        let page = Page { pmc_width: 32.into(), offset: 100.into(), ..running_page() };
        assert_eq!(read(&page, |_| 0xdead_beef_0000_0005).unwrap().raw, 105);
    }

    #[test]
    fn without_an_index_or_the_capability_no_counter_is_touched() {
        let descheduled = Page { index: 0.into(), ..running_page() };
        let forbidden = Page { capabilities: 2.into(), ..running_page() };
        for page in [descheduled, forbidden] {
            assert_eq!(read(&page, |_| unreachable!()), None);
        }
    }

    #[test]
    fn a_page_that_changes_in_mid_read_is_read_again() {
        let page = running_page();
        let moved_to_another_counter = |number| {
            if number == 4 {
                return 7;
            }
            page.index.store(5, Relaxed);
            page.offset.store(500, Relaxed);
            page.lock.fetch_add(2, Relaxed);
            999_999
        };
        assert_eq!(read(&page, moved_to_another_counter).unwrap().raw, 507);
    }

    #[test]
    fn a_multiplexed_event_needs_the_clock() {
        let page = Page { time_enabled: 900.into(), time_running: 400.into(), ..running_page() };
        assert_eq!(read(&page, |_| 0), None);

        // Half a nanosecond a cycle, through a product that overflows 64 bits.
        page.capabilities.fetch_or(CAN_READ_TIME, Relaxed);
        page.time_mult.store(1 << 30, Relaxed);
        page.time_shift.store(31, Relaxed);
        page.time_offset.store(50_u64.wrapping_sub(1 << 61), Relaxed);
        let tally = read(&page, |_| 0).unwrap();
        assert_eq!((tally.enabled_ns, tally.running_ns), (950, 450));
    }
}
