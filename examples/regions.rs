//! Counts the parts of a program. Set `PMUKIT_EVENTS` to count other events without a rebuild.

use pmukit::regions::Regions;

static REGIONS: Regions = Regions::new("task-clock,page-faults,instructions");

fn main() -> Result<(), pmukit::Error> {
    std::thread::scope(|scope| {
        scope.spawn(work);
        scope.spawn(work);
    });
    println!("{}", REGIONS.report()?);
    Ok(())
}

fn work() {
    let _work = REGIONS.enter("work");
    let mut numbers: Vec<u32> = REGIONS.measure("fill", || (0..200_000).rev().collect());
    REGIONS.measure("sort", || numbers.sort());
}
