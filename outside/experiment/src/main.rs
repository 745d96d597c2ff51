//! Runs an experiment with repeats and passes, and prints JSON for `pmukit compare`. It prints
//! nothing on a machine that allows no counting.

use pmukit::experiment::Experiment;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    if let Err(error) = pmukit::Counters::this_thread("page-faults") {
        eprintln!("skipped: {error}");
        return Ok(());
    }
    let experiment = Experiment::new("page-faults:u,task-clock").command(["sh", "-c", ":"]);
    let results = experiment.repeat(3).passes(true).run()?;
    assert!(results.shortfalls.is_empty());
    println!("{}", serde_json::to_string(&results)?);
    Ok(())
}
