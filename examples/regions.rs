//! Counts the parts of a program. Set `PMUKIT_EVENTS` to count other events without a rebuild.

use pmukit::regions::Regions;

static REGIONS: Regions = Regions::new("task-clock,page-faults,instructions");
/// For work that is handed to other threads, such as a pool's.
static PHASES: Regions = Regions::whole_process("task-clock,page-faults,instructions");

fn main() -> Result<(), pmukit::Error> {
    let phase = PHASES.enter("both workers");
    std::thread::scope(|scope| {
        scope.spawn(work);
        scope.spawn(work);
    });
    drop(phase);
    println!("{}\n\n{}", REGIONS.report()?, PHASES.report()?);
    Ok(())
}

fn work() {
    let _work = REGIONS.enter("work");
    let mut numbers: Vec<u32> = REGIONS.measure("fill", || (0..200_000).rev().collect());
    REGIONS.measure("sort", || numbers.sort());
}
