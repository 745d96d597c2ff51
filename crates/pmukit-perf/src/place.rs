//! The threads and CPUs on which a scope's events are opened.

use std::fs;
use std::os::fd::RawFd;
use std::path::Path;

use pmukit_core::{Cause, Children, CpuNumber, Failure, Order, ProcessId, Scope, ThreadId};

use crate::Sysfs;
use crate::diagnosis::out_of_descriptors;

/// The `pid` and `cpu` of one open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Place {
    /// `None` for whatever runs on the CPU.
    pub(crate) thread: Option<ThreadId>,
    /// `None` for wherever the thread runs.
    pub(crate) cpu: Option<CpuNumber>,
    /// The folder of the only cgroup that counts on the CPU. It need stay open only for the open.
    pub(crate) cgroup: Option<RawFd>,
}

impl Place {
    pub(crate) const THIS_THREAD: Self = Self::thread(ThreadId(0));

    pub(crate) const fn thread(thread: ThreadId) -> Self {
        Self { thread: Some(thread), cpu: None, cgroup: None }
    }

    pub(crate) const fn cpu(cpu: CpuNumber) -> Self {
        Self { thread: None, cpu: Some(cpu), cgroup: None }
    }

    pub(crate) const fn on(self, cpu: CpuNumber) -> Self {
        Self { cpu: Some(cpu), ..self }
    }

    pub(crate) fn arguments(self) -> (i32, i32) {
        // A number too large must name nothing, rather than wrap round to "any".
        let signed = |number: u32| number.try_into().unwrap_or(i32::MAX);
        let target = self.cgroup.or(self.thread.map(|id| signed(id.0)));
        (target.unwrap_or(-1), self.cpu.map_or(-1, |cpu| signed(cpu.0)))
    }
}

/// Where `scope` is at this moment, in rising order and without repeats.
pub(crate) fn places(scope: &Scope, sysfs: &Sysfs) -> Result<Vec<Place>, Failure> {
    let mut places = match scope {
        Scope::ThisThread(_) => vec![Place::THIS_THREAD],
        Scope::Command(process, _) => vec![Place::thread(ThreadId(process.0))],
        Scope::Threads(threads, _) => {
            if let Some(gone) =
                threads.iter().find(|id| !Path::new(&format!("/proc/{}", id.0)).exists())
            {
                return Err(Failure::new(
                    Cause::TargetGone,
                    format!("there is no thread {}", gone.0),
                ));
            }
            threads.iter().copied().map(Place::thread).collect()
        }
        Scope::Processes(processes, _) => {
            let threads: Result<Vec<_>, _> = processes.iter().copied().map(threads_of).collect();
            threads?.concat()
        }
        Scope::Cpus(cpus) => {
            if let Some(online) = sysfs.online_cpus()
                && let offline = cpus.difference(&online)
                && !offline.is_empty()
            {
                return Err(Failure::new(
                    Cause::CpuOffline,
                    format!("CPU {offline} is offline or does not exist"),
                )
                .with_remedy(format!("choose from the online CPUs, {online}")));
            }
            cpus.iter().map(Place::cpu).collect()
        }
        _ => return Err(Failure::new(Cause::Unsupported, "perf_event cannot count this scope")),
    };
    places.order();
    places.dedup();
    if places.is_empty() {
        return Err(Failure::new(Cause::Invalid, "the scope names no thread, process or CPU"));
    }
    Ok(places)
}

fn threads_of(process: ProcessId) -> Result<Vec<Place>, Failure> {
    let entries = match fs::read_dir(format!("/proc/{}/task", process.0)) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
            return Err(out_of_descriptors(None));
        }
        entries => entries.into_iter().flatten().flatten(),
    };
    let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let threads: Vec<_> = ids.map(ThreadId).map(Place::thread).collect();
    if threads.is_empty() {
        return Err(Failure::new(Cause::TargetGone, format!("there is no process {}", process.0)));
    }
    Ok(threads)
}

/// Whether counters on `scope` are in use while this thread runs.
pub(crate) fn covers_this_thread(scope: &Scope, sysfs: &Sysfs) -> bool {
    let own = ThreadId(rustix::thread::gettid().as_raw_nonzero().get().unsigned_abs());
    let here = Place::cpu(CpuNumber(rustix::thread::sched_getcpu() as u32));
    let places = places(scope, sysfs).unwrap_or_default();
    [Place::THIS_THREAD, Place::thread(own), here].iter().any(|place| places.contains(place))
}

pub(crate) fn inherits(scope: &Scope) -> bool {
    use Scope::{Command, Processes, ThisThread, Threads};
    matches!(
        scope,
        ThisThread(Children::Included)
            | Processes(_, Children::Included)
            | Threads(_, Children::Included)
            | Command(_, Children::Included)
    )
}
