//! Places events on the counters of a made-up device. The solver knows no CPU: a counter is a bit.

use pmukit_solver::{Busy, Demand, Effort, conflict, fewest_passes, place};

const NAMES: [&str; 4] = ["reads", "writes", "stalls", "retries"];
const DEMANDS: [Demand; 4] =
    [Demand::on(0b111), Demand::on(0b011), Demand::on(0b001), Demand::on(0b001)];

fn main() {
    if let Some(clash) = conflict(&DEMANDS, Busy::NONE) {
        let names: Vec<_> = clash.members.iter().map(|&event| NAMES[event]).collect();
        println!("{} cannot be counted together", names.join(" and "));
    }

    // A bundle's events must share a pass. Here each event is a bundle of its own.
    let bundles = DEMANDS.map(|demand| [demand]);
    let split =
        fewest_passes(&bundles, Busy::NONE, Effort::DEFAULT).expect("each event fits alone");
    for (number, pass) in split.passes.iter().enumerate() {
        let demands: Vec<_> = pass.iter().map(|&event| DEMANDS[event]).collect();
        let seats = place(&demands, Busy::NONE).expect("a pass fits");
        for (&event, seat) in pass.iter().zip(seats.iter()) {
            println!("pass {number}: {} on counter {}", NAMES[event], seat.counter);
        }
    }
}
