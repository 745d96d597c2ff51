//! From an event's name to MSR writes without `std`, as a kernel or a hypervisor would do it.
//!
//! It needs an allocator and no operating system. The caller brings `wrmsr`.

#![no_std]

extern crate alloc;

use alloc::boxed::Box;
use core::error::Error;

use pmukit_core::{CounterRead, CounterSet, CpuIdentity};
use pmukit_events::strings::{Syntax, parse};
use pmukit_x86::X86Pmu;

/// Starts `event` on a PMU that the caller owns and has left idle, and says where to read it.
/// `identity` comes from [`pmukit_x86::cpuid::identity`].
pub fn start(
    identity: CpuIdentity,
    event: &str,
    mut wrmsr: impl FnMut(u32, u64),
) -> Result<CounterRead, Box<dyn Error>> {
    let cpu = pmukit_tables::by_identity(identity).ok_or("no table for this CPU")?;
    let mut cores = cpu.cores();
    let (Some((pmu, table)), None) = (cores.next(), cores.next()) else {
        return Err("a hybrid CPU has a table for each type of core".into());
    };
    let encoder = X86Pmu::new(&pmu).ok_or("not an x86 CPU")?;

    let requests = [parse(event, Syntax::Perf).single()?.lookup(&pmu, &table)?.0];
    let placement = encoder.place(&requests, CounterSet::EMPTY)?;
    let program = encoder.program(&requests, &placement)?;
    for write in &program.start {
        wrmsr(write.register.address().0, write.value);
    }
    Ok(program.reads[0])
}

#[test]
fn skylake_counts_the_kernels_mispredicted_branches() {
    let (skylake, mut writes) = ("GenuineIntel-6-55-4".parse().unwrap(), alloc::vec::Vec::new());
    let read =
        start(skylake, "br_misp_retired.all_branches:k", |msr, value| writes.push((msr, value)));

    // IA32_PERFEVTSEL0 gets EN, OS and event 0xc5; IA32_PERF_GLOBAL_CTRL then starts IA32_PMC0.
    assert!(writes.ends_with(&[(0x186, 1 << 22 | 1 << 17 | 0xc5), (0x38f, 1)]), "{writes:x?}");
    assert_eq!(read.unwrap().register.address().0, 0xc1);
}
