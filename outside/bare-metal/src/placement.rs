//! The solver's placement, in a program that has no allocator.

#![no_std]
#![no_main]

mod runtime;

use pmukit_solver::{Busy, Demand, place};

fn main() {
    let seats = place(&[Demand::on(0b11), Demand::on(0b01)], Busy::NONE).unwrap();
    assert_eq!((seats[0].counter, seats[1].counter), (1, 0));
    assert!(place(&[Demand::on(0b01); 2], Busy::NONE).is_none());
}
