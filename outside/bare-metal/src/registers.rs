//! Event strings to registers on three families, through one call and with no operating system.

#![no_std]
#![no_main]

extern crate alloc;

mod runtime;

use alloc::string::ToString;
use core::alloc::{GlobalAlloc, Layout};
use core::sync::atomic::{AtomicUsize, Ordering};

use pmukit_plan::{Syntax, setup};

/// The values are worked out from Intel's manual and the Power ISA.
fn main() {
    // Event 9 with the mask NBOGUS, for the first thread's user code. The CCCR is enabled and
    // selects ESCR 5. PEBS_ENABLE tags (bit 24) first-level misses (bit 0) of loads.
    let replay = "replay_event:NBOGUS:L1_LD_MISS:u";
    assert_eq!(written("p4", replay, 0x3cc) & !1, 9 << 25 | 1 << 9 | 1 << 2);
    assert_eq!(written("p4", replay, 0x36c), 3 << 16 | 5 << 13 | 1 << 12);
    assert_eq!(written("p4", replay, 0x3f1) & !(1 << 25), 1 << 24 | 1);
    assert_eq!(written("p4", replay, 0x3f2), 1);

    // With both general counters taken, instructions go to fixed counter 0 and cycles to 1.
    assert_eq!(written("core2", "branches,branch-misses,instructions:u,cycles:k", 0x38d), 0x12);

    // MMCR1 has the codes of PMC1 and PMC2 in its fifth and sixth bytes.
    assert_eq!(written("power9", "r1001e,r20002", 798), 0x1e02_0000);

    let two_causes = "replay_event:NBOGUS:L1_LD_MISS,replay_event:NBOGUS:DTLB_ST_MISS";
    let conflict = setup("p4", two_causes, Syntax::Pfm).unwrap_err().to_string();
    assert!(conflict.contains("need different values in PEBS_ENABLE"), "{conflict}");
}

/// The last value that starting `events` writes to the register at `address`.
fn written(cpu: &str, events: &str, address: u32) -> u64 {
    let start = setup(cpu, events, Syntax::Perf).unwrap().program.start;
    let write = start.iter().rfind(|write| write.register.address().0 == address);
    write.unwrap_or_else(|| panic!("{address:#x} is not among {start:?}")).value
}

const HEAP_BYTES: usize = 1 << 20;
static mut HEAP: [u8; HEAP_BYTES] = [0; HEAP_BYTES];

/// Hands out the heap from its start, and takes nothing back.
struct Bump(AtomicUsize);

#[global_allocator]
static ALLOCATOR: Bump = Bump(AtomicUsize::new(0));

// SAFETY: each block is aligned within a range of the heap that no other block has.
unsafe impl GlobalAlloc for Bump {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let room = layout.size() + layout.align();
        let offset = self.0.fetch_add(room, Ordering::Relaxed);
        if offset + room > HEAP_BYTES {
            return core::ptr::null_mut();
        }
        let start = (&raw mut HEAP).cast::<u8>().wrapping_add(offset);
        start.wrapping_add(start.align_offset(layout.align()))
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}
