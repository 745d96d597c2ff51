//! Encoding and reading take nothing from the heap. They have a binary for the allocator's sake.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use pmukit::{Counters, Syntax, Target};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise about `layout` holds here too.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` came from the system's allocator with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn encoding_a_name_allocates_nothing() {
    let skylake = Target::named("skx").unwrap();
    for (syntax, text, config) in [
        (Syntax::Perf, "cycles:u", 0),
        (Syntax::Perf, "page-faults", 2),
        (Syntax::Perf, "br_misp_retired.all_branches:upp", 0xc5),
        (Syntax::Pfm, "BACLEARS", 0x1e6),
        (Syntax::Pfm, "skx::UOPS_ISSUED:ANY:c=1:i:u", 0x180_010e),
        (Syntax::Pfm, "OFFCORE_RESPONSE_0:DMND_RFO:L3_HIT", 0x1b7),
        (Syntax::Operf, "uops_issued:2000003:stall_cycles:0:1", 0x180_010e),
        (Syntax::Pmcstat, "lsd.uops,usr", 0x1a8),
        (Syntax::Likwid, "LSD_UOPS:PMC0", 0x1a8),
    ] {
        let before = ALLOCATIONS.get();
        let encoding = skylake.encode(text, syntax).unwrap();
        assert_eq!((encoding.perf.config, ALLOCATIONS.get() - before), (config, 0), "{text}");
    }
}

#[test]
fn reading_a_group_allocates_nothing() {
    let Ok(mut counters) = Counters::this_thread("{task-clock,page-faults}") else {
        return eprintln!("skipped: no counters");
    };
    counters.start().unwrap();
    let mut readings = counters.read().unwrap();
    let clock = |readings: &pmukit::Readings| readings.get(0).unwrap().value().unwrap();
    let (earlier, before) = (clock(&readings), ALLOCATIONS.get());
    for _ in 0..100 {
        counters.read_into(&mut readings).unwrap();
    }
    assert_eq!(ALLOCATIONS.get() - before, 0);
    assert!(clock(&readings) > earlier);
}
