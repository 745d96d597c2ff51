//! What every way of counting offers.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use crate::sample::{Overflow, Sample, SampleLoss};
use crate::{Cause, CpuNumber, CpuSet, Failure, Finding, Privilege, ResolvedEvent, Tally};

/// A process, as the operating system numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessId(pub u32);

/// A thread, as the operating system numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadId(pub u32);

/// Whether threads and processes that the target creates from now on count too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Children {
    /// They count.
    Included,
    /// They do not.
    Excluded,
}

/// Whose work is counted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// The calling thread. Other threads that exist already never count.
    ThisThread(Children),
    /// Every thread that these processes have now.
    Processes(Vec<ProcessId>, Children),
    /// These threads.
    Threads(Vec<ThreadId>, Children),
    /// A child that is held back just before its `exec`, and is let go after the first
    /// [`Session::start`]. Counting begins at the `exec` if the back end can arrange that.
    Command(ProcessId, Children),
    /// Whatever runs on these CPUs.
    Cpus(CpuSet),
}

bitflags::bitflags! {
    /// What a back end can do. Asking for anything else is an error, never a silent success.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Capabilities: u32 {
        /// It counts a single thread.
        const THREAD = 1 << 0;
        /// It counts a whole process.
        const PROCESS = 1 << 1;
        /// It follows children.
        const CHILDREN = 1 << 2;
        /// It counts CPUs.
        const CPUS = 1 << 3;
        /// It counts one cgroup's share of them.
        const CGROUPS = 1 << 9;
        /// It shares counters among more events than fit.
        const MULTIPLEX = 1 << 4;
        /// It interrupts on overflow.
        const OVERFLOW = 1 << 5;
        /// It can read without a system call.
        const USER_READ = 1 << 6;
        /// It counts the kernel's software events.
        const SOFTWARE_EVENTS = 1 << 7;
        /// It schedules groups of events as wholes, so the caller packs events into groups.
        const GROUPS = 1 << 8;
        /// It runs a command on an emulated CPU, through its [`Backend::launcher`]. It counts nothing
        /// else, knows no cycles, and has its counts only at the end.
        const EMULATION = 1 << 16;
    }
}

/// A way to count: perf_event, raw MSRs, perfctr, hwpmc or Valgrind.
pub trait Backend: fmt::Debug {
    /// Its name, as `--backend` takes it.
    fn name(&self) -> &'static str;

    /// What it can do.
    fn capabilities(&self) -> Capabilities;

    /// The words to put before one command, so that the next [`Backend::open`] can count it. Only a
    /// back end with [`Capabilities::EMULATION`] has any.
    fn launcher(&self) -> Result<Vec<String>, Failure> {
        Ok(Vec::new())
    }

    /// Opens `events`, stopped.
    ///
    /// An event that cannot be counted is refused in its [`Admission`] while the others go ahead.
    /// An error is for what spoils the whole set, and leaves nothing behind.
    fn open(&self, events: &[ResolvedEvent], scope: &Scope) -> Result<Box<dyn Session>, Failure>;

    /// What works on this machine, and why the rest does not. It changes nothing.
    fn examine(&self) -> Vec<Finding>;

    /// Whether its counts are made up, and its CPUs not this machine's.
    fn is_simulated(&self) -> bool {
        false
    }

    /// What else is known to hold a counter, and how to free it. It helps to explain estimates.
    fn rival(&self) -> Option<&'static str> {
        None
    }
}

/// How a back end took one event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Admission {
    /// It counts, at these levels.
    Counting(Privilege),
    /// It does not, for this reason.
    Refused(Failure),
}

/// A part of the machine that is counted as a whole, whichever tasks run there. Two measurements
/// that overlap in time on one machine hold the same counts of it, and must not be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Whole {
    /// A package.
    Socket,
    /// One die of a package.
    Die,
    /// A NUMA node.
    Node,
    /// The cores that share an L3 cache.
    L3Cache,
    /// A cluster of cores.
    Cluster,
    /// A core, with all its threads.
    Core,
    /// Something that belongs to no set of CPUs.
    Device,
}

/// Prints its name in JSON.
impl fmt::Display for Whole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Socket => "socket",
            Self::Die => "die",
            Self::Node => "node",
            Self::L3Cache => "l3-cache",
            Self::Cluster => "cluster",
            Self::Core => "core",
            Self::Device => "device",
        })
    }
}

/// One of the counts that add up to an event: its share on one CPU, thread or core type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Part {
    /// The event's position in the list that was opened.
    pub event: usize,
    /// The position in that event's [`sources`](ResolvedEvent::sources), or their number if no PMU counts it.
    pub source: usize,
    /// The thread, with those that it created, where the back end counts each apart.
    pub thread: Option<ThreadId>,
    /// The CPU, where CPUs are counted.
    pub cpu: Option<CpuNumber>,
    /// What it counts as a whole, for an uncore, energy or residency event. `cpu` stands for that.
    pub whole: Option<Whole>,
}

impl Part {
    /// A part with these fields.
    pub const fn new(event: usize, source: usize, cpu: Option<CpuNumber>) -> Self {
        Self { event, source, thread: None, cpu, whole: None }
    }

    /// This part as a count of all of `whole`, if there is one.
    #[must_use]
    pub const fn of(self, whole: Option<Whole>) -> Self {
        Self { whole, ..self }
    }
}

/// Open events. Dropping it releases everything that it holds.
///
/// It is not `Send`, because a user-space read is right only on the thread that is counted.
pub trait Session: fmt::Debug {
    /// One admission for each event, in the order asked.
    fn admissions(&self) -> &[Admission];

    /// What [`Session::read`] reports on, in any order that suits the back end.
    fn parts(&self) -> &[Part];

    /// What the user should know about how the events are counted.
    fn notes(&self) -> &[String] {
        &[]
    }

    /// Starts or resumes counting. After an error nothing counts.
    fn start(&mut self) -> Result<(), Failure>;

    /// Stops counting, and keeps the counts.
    fn stop(&mut self) -> Result<(), Failure>;

    /// Writes each part's totals since the open, running or stopped. `tallies` is as long as
    /// [`Session::parts`]. Totals never go back, so resetting is the caller's subtraction.
    fn read(&mut self, tallies: &mut [Tally]) -> Result<(), Failure>;

    /// [`Session::read`] for the start of a region. A back end that can do its other work first and
    /// read the counters last keeps that work out of the region.
    fn read_before(&mut self, tallies: &mut [Tally]) -> Result<(), Failure> {
        self.read(tallies)
    }

    /// Reads, runs `work` once, and reads again. A back end that does it all in one call has less of
    /// its own between the reads.
    fn read_around(
        &mut self,
        before: &mut [Tally],
        work: &mut dyn FnMut(),
        after: &mut [Tally],
    ) -> Result<(), Failure> {
        self.read_before(before)?;
        work();
        self.read(after)
    }

    /// Whether reads need no system call at the moment.
    fn reads_in_user_space(&self) -> bool {
        false
    }

    /// Why an admitted event has no value, if the back end can tell.
    fn explain(&self, _event: usize) -> Option<Failure> {
        None
    }

    /// Sets, changes or clears one event's overflow period while the others keep counting.
    fn set_overflow(&mut self, _event: usize, _overflow: Option<Overflow>) -> Result<(), Failure> {
        Err(no_overflow())
    }

    /// Hands over the samples buffered since the last call.
    fn drain(&mut self, _each: &mut dyn FnMut(&Sample<'_>)) -> Result<SampleLoss, Failure> {
        Err(no_overflow())
    }
}

fn no_overflow() -> Failure {
    Failure::new(Cause::Unsupported, "this back end cannot interrupt on overflow")
}
