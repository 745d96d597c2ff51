//! Takes only names and encodings from pmukit, and counts with another crate, perf-event2.

use std::error::Error;

use pmukit_core::{PerfEncoding, Request};
use pmukit_tables::Cpu;
use pmukit_x86::{X86Pmu, cpuid};

/// Retired branches, as Intel and AMD name them.
const BRANCHES: [&str; 2] = ["br_inst_retired.all_branches", "ex_ret_brn"];

fn main() -> Result<(), Box<dyn Error>> {
    let skylake = pmukit_tables::by_name("skylake").ok_or("no table for Skylake")?;
    println!("on Skylake, config is {:#x}", branches(skylake)?.config);

    // An encoding means something else on another model, so count only with this machine's own.
    let this_cpu =
        cpuid::native().and_then(|reader| pmukit_tables::by_identity(cpuid::identity(&reader)));
    match this_cpu.ok_or("no table for this CPU".into()).and_then(branches).and_then(count) {
        Ok(count) => println!("{count} branches"),
        Err(error) => eprintln!("skipped: counting on this machine: {error}"),
    }
    Ok(())
}

fn branches(cpu: Cpu) -> Result<PerfEncoding, Box<dyn Error>> {
    let (pmu, table) = cpu.cores().next().ok_or("no cores")?;
    let event =
        BRANCHES.iter().find_map(|name| table.get(table.find(name)?)).ok_or("no such event")?;
    let encoder = X86Pmu::new(&pmu).ok_or("not an x86 CPU")?;
    Ok(encoder.perf_encoding(&Request::from(event.selection))?)
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn count(encoding: PerfEncoding) -> Result<u64, Box<dyn Error>> {
    let event = perf_event::events::Raw::new(encoding.config).config1(encoding.config1);
    let mut counter = perf_event::Builder::new(event).build()?;
    counter.enable()?;
    std::hint::black_box((0..1000).map(|number| number.to_string()).collect::<Vec<_>>());
    Ok(counter.read()?)
}

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
fn count(_: PerfEncoding) -> Result<u64, Box<dyn Error>> {
    Err("this example counts on x86-64 Linux".into())
}
