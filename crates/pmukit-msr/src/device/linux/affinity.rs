//! Running an instruction on a chosen CPU.

use pmukit_core::{Cause, CpuNumber, Failure};
use rustix::io::Errno;
use rustix::thread::{CpuSet as Mask, sched_getaffinity, sched_setaffinity};

use super::refusal::Host;

fn only(cpu: CpuNumber) -> Option<Mask> {
    let mut mask = Mask::new();
    ((cpu.0 as usize) < Mask::MAX_CPU).then(|| mask.set(cpu.0 as usize))?;
    Some(mask)
}

/// Whether the calling thread can run nowhere but on `cpu`.
pub(super) fn is_confined_to(cpu: CpuNumber) -> bool {
    sched_getaffinity(None).is_ok_and(|allowed| Some(allowed) == only(cpu))
}

/// Moves the calling thread to `cpu` for the length of `work`.
pub(super) fn run_on<T>(cpu: CpuNumber, work: impl FnOnce() -> T) -> Result<T, Failure> {
    let refusal = |errno: Errno| {
        let failure = Host::observe().absent_cpu(cpu).unwrap_or_else(|| {
            Failure::new(Cause::Permission, format!("this process may not run on CPU {cpu}"))
                .with_remedy("choose a CPU of its cpuset, or widen the cpuset")
        });
        failure.with_errno(errno.raw_os_error())
    };
    let before = sched_getaffinity(None).map_err(refusal)?;
    let there = only(cpu).ok_or(Errno::INVAL).map_err(refusal)?;
    sched_setaffinity(None, &there).map_err(refusal)?;
    let result = work();
    sched_setaffinity(None, &before).map_err(refusal)?;
    Ok(result)
}
