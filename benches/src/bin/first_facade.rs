//! Prints the seconds that a new process takes over its first encoding, through the facade.

use std::hint::black_box;
use std::time::Instant;

use pmukit::{Syntax, Target};
use pmukit_benches::encoding::{CPU, FIRST_EVENT};

fn main() {
    // The clock's first reading faults its page in.
    black_box(Instant::now().elapsed());
    let start = Instant::now();
    let target = Target::named(black_box(CPU)).unwrap();
    black_box(target.encode(black_box(FIRST_EVENT), black_box(Syntax::Pfm)).unwrap());
    println!("{}", start.elapsed().as_secs_f64());
}
