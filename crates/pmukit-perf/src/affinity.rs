//! Keeping a task on certain CPUs.

use std::io;
use std::marker::PhantomData;

use pmukit_core::{CpuNumber, CpuSet, ProcessId};

use self::system::{allowed, restrict};

/// Runs `work` on a thread that may use only `cpus`, and leaves the caller's affinity alone.
/// `None` if the system allows this process none of them.
pub fn run_on<T: Send>(cpus: &CpuSet, work: impl FnOnce() -> T + Send) -> Option<T> {
    std::thread::scope(|scope| {
        let pinned = || restrict(None, cpus).ok().map(|()| work());
        std::thread::Builder::new().spawn_scoped(scope, pinned).ok()?.join().ok()?
    })
}

/// The CPUs that the calling thread may use.
pub fn allowed_cpus() -> io::Result<CpuSet> {
    allowed(None)
}

pub(crate) fn pin(process: Option<ProcessId>, cpus: &CpuSet) -> io::Result<()> {
    restrict(process, cpus)?;
    let refused = cpus.difference(&allowed(process)?);
    if refused.is_empty() {
        return Ok(());
    }
    Err(io::Error::other(format!("CPU {refused} is offline, or outside this process's cpuset")))
}

/// Keeps the calling thread on the CPU that it is on, until dropped.
#[derive(Debug)]
pub struct PinnedThread {
    cpu: CpuNumber,
    allowed_before: CpuSet,
    /// Dropping it on another thread would change that thread.
    _this_thread: PhantomData<*const ()>,
}

impl PinnedThread {
    /// Pins the calling thread.
    pub fn here() -> io::Result<Self> {
        let allowed_before = allowed(None)?;
        #[cfg(target_os = "linux")]
        let cpu = CpuNumber(rustix::thread::sched_getcpu() as u32);
        #[cfg(not(target_os = "linux"))]
        let cpu = allowed_before.iter().next().ok_or(io::ErrorKind::NotFound)?;
        pin(None, &CpuSet::from_iter([cpu]))?;
        Ok(Self { cpu, allowed_before, _this_thread: PhantomData })
    }

    /// Pins it to one of `cpus` that it may use already, if there is one.
    pub fn among(cpus: &CpuSet) -> Option<Self> {
        let allowed_before = allowed(None).ok()?;
        let cpu = cpus.iter().find(|&cpu| allowed_before.contains(cpu))?;
        pin(None, &CpuSet::from_iter([cpu])).ok()?;
        Some(Self { cpu, allowed_before, _this_thread: PhantomData })
    }

    /// The CPU.
    pub fn cpu(&self) -> CpuNumber {
        self.cpu
    }
}

impl Drop for PinnedThread {
    fn drop(&mut self) {
        let _ = restrict(None, &self.allowed_before);
    }
}

#[cfg(any(target_os = "linux", target_os = "freebsd"))]
mod system {
    use rustix::process::Pid;
    use rustix::thread::{self, CpuSet as Mask};

    use super::{CpuNumber, CpuSet, ProcessId, io};

    fn pid(process: Option<ProcessId>) -> Option<Pid> {
        Pid::from_raw(process?.0.try_into().ok()?)
    }

    /// The system quietly leaves out the CPUs that it does not allow.
    pub(super) fn restrict(process: Option<ProcessId>, cpus: &CpuSet) -> io::Result<()> {
        let mut mask = Mask::new();
        cpus.iter()
            .map(|cpu| cpu.0 as usize)
            .filter(|&cpu| cpu < Mask::MAX_CPU)
            .for_each(|cpu| mask.set(cpu));
        Ok(thread::sched_setaffinity(pid(process), &mask)?)
    }

    pub(super) fn allowed(process: Option<ProcessId>) -> io::Result<CpuSet> {
        let mask = thread::sched_getaffinity(pid(process))?;
        Ok((0..Mask::MAX_CPU)
            .filter(|&cpu| mask.is_set(cpu))
            .map(|cpu| CpuNumber(cpu as u32))
            .collect())
    }
}

#[cfg(not(any(target_os = "linux", target_os = "freebsd")))]
mod system {
    use super::{CpuSet, ProcessId, io};

    pub(super) fn restrict(_: Option<ProcessId>, _: &CpuSet) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn allowed(_: Option<ProcessId>) -> io::Result<CpuSet> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
