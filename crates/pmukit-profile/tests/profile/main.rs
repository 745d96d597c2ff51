//! Collecting, resolving, storing and reporting, on ELF files that the tests build themselves.

mod address_spaces;
mod elf;
mod linked;
mod reports;
mod storage;
mod symbols;

use pmukit_core::sample::Sample;
use pmukit_core::{ProcessId, ThreadId};
use pmukit_profile::{Collector, Inlined, Profile};

fn collector() -> Collector {
    Collector::new([("cycles", "count")])
}

/// A sample of the process's main thread; `stack` is innermost first.
fn sample(process: u32, stack: &[u64]) -> Sample<'_> {
    Sample::new(0, stack[0], (ProcessId(process), ThreadId(process)), 0)
        .with_call_chain(&stack[1..])
}

fn folded(profile: &Profile) -> Vec<String> {
    let mut text = Vec::new();
    profile.write_folded(0, Inlined::Shown, &mut text).unwrap();
    let mut lines: Vec<_> = String::from_utf8(text).unwrap().lines().map(String::from).collect();
    lines.sort();
    lines
}

fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
