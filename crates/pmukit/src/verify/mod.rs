//! Checking the counters against work whose counts are known, as `pmukit doctor --verify` does.
//!
//! A loop of two instructions, one of them a branch, is counted at two lengths. All else that is
//! counted with it is the same both times, so the difference is known exactly.
//!
//! ```
//! use pmukit::verify::{Verdict, verify};
//!
//! let checks = verify(&pmukit::Target::host(), pmukit::BackendKind::Perf, None);
//! for check in checks.iter().filter(|check| check.verdict() == Verdict::Failed) {
//!     println!("{} on {}: {:?}, not {}", check.event, check.core_type, check.counted, check.expected);
//! }
//! ```

#[cfg(test)]
mod tests;

use std::num::NonZeroU32;
use std::process::Command;

use pmukit_core::{Capabilities, Cause, Children, Failure, Status};
use pmukit_perf::{KNOWN_LOOP, PerfEvent, run_on};

use crate::{BackendKind, Builder, Counters, Error, Readings, Target};

/// The shorter length. It takes about a millisecond, so most tries see no switch of task.
const TURNS: u32 = 2_000_000;
/// Interrupts and other tasks only ever add to a count, so the least of a few is the loop's own.
const TRIES: usize = 5;
/// Each with its count for one turn.
const EVENTS: [(&str, u64); 2] = [("instructions:u", 2), ("branches:u", 1)];

/// Makes a command that does nothing but call [`spin`] with this many turns.
pub type Launcher = dyn Fn(NonZeroU32) -> Command + Sync;

/// The way in which a count is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Path {
    /// The caller's own work, read through the kernel.
    SystemCall,
    /// The same, read by `rdpmc` or `mrs`.
    UserSpace,
    /// A command, from its `exec` to its exit.
    Command,
}

impl Path {
    /// Its name in JSON, such as `system-call`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::SystemCall => "system-call",
            Self::UserSpace => "user-space",
            Self::Command => "command",
        }
    }

    /// Real cores count an instruction or a branch too many at each interrupt or page fault. A
    /// command's start-up also varies with where its memory lands.
    const fn tolerance(self, expected: u64) -> u64 {
        expected / if matches!(self, Self::Command) { 200 } else { 5_000 }
    }
}

/// What a [`Check`] shows. The verdict on several is the greatest of theirs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// The machine, or this user, cannot count that.
    Skipped,
    /// The count is right.
    Passed,
    /// The count is wrong, or there is none where there should be.
    Failed,
}

impl Verdict {
    /// Its name in JSON, such as `passed`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Skipped => "skipped",
            Self::Passed => "passed",
            Self::Failed => "failed",
        }
    }
}

/// One event, counted in one way on one type of core.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Check {
    /// The back end.
    pub backend: BackendKind,
    /// The type of core, by perf's name for its PMU.
    pub core_type: String,
    /// How the count was taken.
    pub path: Path,
    /// The event.
    pub event: &'static str,
    /// The loop's true count.
    pub expected: u64,
    /// How far from that a sound PMU may be.
    pub tolerance: u64,
    /// What was counted, or why nothing was.
    pub counted: Result<Counted, Failure>,
}

/// What the two lengths of the loop gave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counted {
    /// The loop's count: that of twice its length, less that of its length.
    pub measured: i64,
    /// What the shorter run counted besides: the reads, or the command's start and exit.
    pub overhead: i64,
}

impl Check {
    /// Whether the count is right.
    pub fn verdict(&self) -> Verdict {
        match &self.counted {
            Ok(Counted { measured, overhead }) => {
                let is_near = measured.abs_diff(self.expected as i64) <= self.tolerance;
                let is_whole = *overhead >= -(self.tolerance as i64);
                if is_near && is_whole { Verdict::Passed } else { Verdict::Failed }
            }
            Err(failure) => match failure.cause() {
                // Branches are optional on Arm. Every PMU counts instructions.
                Cause::NoSuchEvent if self.event == EVENTS[0].0 => Verdict::Failed,
                Cause::Conflict | Cause::Invalid | Cause::System => Verdict::Failed,
                _ => Verdict::Skipped,
            },
        }
    }
}

/// Runs the loop. It does nothing on an architecture for which pmukit has none.
pub fn spin(turns: NonZeroU32) {
    if let Some(run) = KNOWN_LOOP {
        run(turns);
    }
}

/// The CPUID leaves that describe this core and its PMU, each with EAX to EDX, for a bug report.
pub fn cpuid_leaves() -> Vec<(u32, [u32; 4])> {
    const LEAVES: [u32; 8] = [0, 1, 7, 0xa, 0x1a, 0x23, 0x8000_0001, 0x8000_0022];
    let Some(cpuid) = pmukit_x86::cpuid::native() else { return Vec::new() };
    let exists = |&leaf: &u32| leaf <= cpuid(leaf & 0x8000_0000, 0).eax;
    let answers = LEAVES.into_iter().filter(exists).map(|leaf| (leaf, cpuid(leaf, 0)));
    answers.map(|(leaf, it)| (leaf, [it.eax, it.ebx, it.ecx, it.edx])).collect()
}

/// Counts the loop through `backend`, in each way that it has and on each type of core of `target`,
/// which is this machine. Commands are tried only with a `launcher`.
///
/// With [`BackendKind::Msr`] this writes the counters' registers, and restores them.
pub fn verify(target: &Target, backend: BackendKind, launcher: Option<&Launcher>) -> Vec<Check> {
    let capabilities = backend.for_target(target).capabilities();
    let has_user_reads = capabilities.contains(Capabilities::USER_READ);
    let paths = [
        (Path::SystemCall, backend == BackendKind::Perf || !has_user_reads),
        (Path::UserSpace, has_user_reads),
        (Path::Command, capabilities.contains(Capabilities::PROCESS) && launcher.is_some()),
    ];
    let mut checks = Vec::new();
    for core in target.cores() {
        for (path, _) in paths.into_iter().filter(|&(_, exists)| exists) {
            let builder = || {
                let builder = Counters::builder().target(target.clone()).backend(backend);
                match (backend, path) {
                    (BackendKind::Perf, Path::SystemCall) => {
                        builder.custom_backend(PerfEvent::default().without_user_reads())
                    }
                    _ => builder,
                }
            };
            for (event, each_turn) in EVENTS {
                let expected = u64::from(TURNS) * each_turn;
                let count = || match launcher.filter(|_| path == Path::Command) {
                    Some(launcher) => count_command(&builder, event, launcher),
                    None => count_here(builder(), event, path),
                };
                let lengths = match &core.cpus {
                    Some(cpus) => run_on(cpus, count).unwrap_or_else(|| {
                        let message = format!("this process may not run on CPU {cpus}");
                        Err(Failure::new(Cause::Permission, message))
                    }),
                    None => count(),
                };
                checks.push(Check {
                    backend,
                    core_type: core.perf_name.to_string(),
                    path,
                    event,
                    expected,
                    tolerance: path.tolerance(expected),
                    counted: lengths.map(|lengths| Counted::from_lengths(lengths, expected)),
                });
            }
        }
    }
    checks
}

impl Counted {
    fn from_lengths([once, twice]: [u64; 2], expected: u64) -> Self {
        Self {
            measured: twice.wrapping_sub(once) as i64,
            overhead: once.wrapping_sub(expected) as i64,
        }
    }
}

fn count_here(builder: Builder, event: &str, path: Path) -> Result<[u64; 2], Failure> {
    let mut counters = builder.open(event).map_err(failure)?;
    counters.start().map_err(failure)?;
    if path == Path::UserSpace && !counters.reads_in_user_space() {
        return Err(Failure::new(Cause::Unsupported, "reads take a system call here")
            .with_remedy("`pmukit doctor` says why"));
    }
    at_both_lengths(|turns| Ok(counters.measure(|| spin(turns))?.1))
}

fn count_command(
    builder: &dyn Fn() -> Builder,
    event: &str,
    launcher: &Launcher,
) -> Result<[u64; 2], Failure> {
    at_both_lengths(|turns| {
        let (mut counters, mut child) =
            builder().children(Children::Excluded).spawn(launcher(turns), event)?;
        let status = child.wait().map_err(Error::Spawn)?;
        if !status.success() {
            let message = format!("the loop's command ended with {status}");
            return Err(Failure::new(Cause::System, message).into());
        }
        counters.stop()
    })
}

fn at_both_lengths(
    mut count: impl FnMut(NonZeroU32) -> Result<Readings, Error>,
) -> Result<[u64; 2], Failure> {
    const LENGTHS: [NonZeroU32; 2] =
        [NonZeroU32::new(TURNS).unwrap(), NonZeroU32::new(2 * TURNS).unwrap()];
    let mut least = [u64::MAX; 2];
    for _ in 0..TRIES {
        for (least, turns) in least.iter_mut().zip(LENGTHS) {
            *least = exact(&count(turns).map_err(failure)?)?.min(*least);
        }
    }
    match KNOWN_LOOP {
        Some(_) => Ok(least),
        None => {
            Err(Failure::new(Cause::Unsupported, "pmukit has no known loop for this architecture"))
        }
    }
}

fn exact(readings: &Readings) -> Result<u64, Failure> {
    let event =
        readings.get(0).ok_or_else(|| Failure::new(Cause::Invalid, "there is no reading"))?;
    match (event.status(), event.value(), event.reason()) {
        (Status::Measured, Some(value), _) => Ok(value),
        (_, _, Some(reason)) => Err(reason.clone()),
        (Status::Estimated, ..) => {
            Err(Failure::new(Cause::Busy, "it took turns with others' events"))
        }
        (status, ..) => Err(Failure::new(Cause::System, format!("the count is {status}"))),
    }
}

fn failure(error: Error) -> Failure {
    match error {
        Error::Machine(failure) => failure,
        Error::Event(_) => Failure::new(Cause::NoSuchEvent, error.to_string()),
        other => Failure::new(Cause::System, other.to_string()),
    }
}
