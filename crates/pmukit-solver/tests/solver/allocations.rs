//! A placement makes no heap allocation, whichever way it is found or refused.

#![expect(unsafe_code, reason = "a global allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;

use pmukit_solver::{Busy, Claim, Demand, place};

use crate::cases::{offcore, wired};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every call is passed unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises about `layout` are the ones that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` came from `System.alloc` with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn allocations_in<T>(work: impl FnOnce() -> T) -> (T, usize) {
    let before = ALLOCATIONS.get();
    (black_box(work()), ALLOCATIONS.get() - before)
}

#[test]
fn a_placement_allocates_nothing() {
    assert_eq!(allocations_in(|| Box::new(1)).1, 1, "the count must see an allocation");
    let any = Demand::on(0xf);
    let busy = Busy { counters: 1 << 9, claims: &[Claim::shared(7, 2)] };
    let check = |demands: &[Demand], fits| {
        assert_eq!(allocations_in(|| place(demands, busy).is_some()), (fits, 0), "{demands:?}");
    };
    check(&[any; 4], true);
    check(&[any, Demand::on(1)], true);
    check(&[Demand::on(0x7ff); 12], false);
    check(&[any, any.paired()], true);
    check(&[any, any.alone_on(0xf)], false);
    check(&[2, 1, 2].map(offcore), true);
    check(&[1, 2, 3].map(offcore), false);
    check(&[wired(&[(1, 0x3), (2, 0xc)]), wired(&[(1, 0x3)])], true);
}
