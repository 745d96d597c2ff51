//! Prints the seconds that a new process takes over its first encoding, without the facade.

use std::hint::black_box;
use std::time::Instant;

use pmukit_benches::encoding::{CPU, FIRST_EVENT};
use pmukit_events::strings::{Syntax, request};
use pmukit_x86::X86Pmu;

fn main() {
    // The clock's first reading faults its page in.
    black_box(Instant::now().elapsed());
    let start = Instant::now();
    let (pmu, table) = pmukit_tables::by_name(black_box(CPU)).unwrap().cores().next().unwrap();
    let request = request(black_box(FIRST_EVENT), black_box(Syntax::Pfm), &pmu, &table).unwrap();
    black_box(X86Pmu::new(&pmu).unwrap().perf_encoding(&request).unwrap());
    println!("{}", start.elapsed().as_secs_f64());
}
