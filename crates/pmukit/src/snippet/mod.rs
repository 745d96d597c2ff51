//! Counts for one execution of a few instructions, on x86-64 Linux with binutils.
//!
//! ```no_run
//! use pmukit::Target;
//! use pmukit::snippet::Snippet;
//!
//! let target = Target::host();
//! let events = target.resolve("instructions,cycles", pmukit::Syntax::Perf)?;
//! for count in Snippet::new("imul rax, rax").measure(&target, &events)? {
//!     println!("{}: {:?}", count.name, count.value);
//! }
//! # Ok::<(), pmukit::Error>(())
//! ```
//!
//! The instructions are unrolled at two lengths in a program of their own, and what the longer has
//! more is divided by the extra copies. So the loop, the set-up and the counting itself cancel out.

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod child;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod measuring;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod program;

use std::num::NonZeroU32;
use std::time::Duration;

use pmukit_core::{CpuNumber, Failure, Privilege, ResolvedEvent, Status, Unit};

use crate::{Error, Target};

const HUNDRED: NonZeroU32 = NonZeroU32::new(100).unwrap();

/// Instructions in Intel's syntax, parted by `;` or by lines, and how to run them.
///
/// They start with `r14`, `rsi`, `rdi`, `rbp` and `rsp` each in the middle of 4 MiB of memory, and
/// the other general registers 0. They may change any of them. Labels must be numbers, as in `1:`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snippet {
    /// The instructions to count.
    pub code: String,
    /// Instructions that run once before the copies, and are not counted.
    pub init: String,
    /// How many copies the shorter program has in a row. The longer has twice as many.
    pub unroll: NonZeroU32,
    /// How often each program runs through its copies.
    pub loops: NonZeroU32,
    /// The CPU to run on, if not the first that is allowed.
    pub cpu: Option<CpuNumber>,
    /// How long one program may take.
    pub timeout: Duration,
}

/// One event, for one execution.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SnippetCount {
    /// The event, as it was written.
    pub name: String,
    /// The worst status of any round.
    pub status: Status,
    /// The count. Noise can take one near 0 below it.
    pub value: Option<f64>,
    /// What one count amounts to.
    pub unit: Option<Unit>,
    /// The levels that counted.
    pub privilege: Option<Privilege>,
    /// Why the value is missing or in doubt.
    pub reason: Option<Failure>,
}

impl Snippet {
    /// `code` in 100 copies and 100 loops, with 5 seconds for each program.
    pub fn new(code: impl Into<String>) -> Self {
        Self {
            code: code.into(),
            init: String::new(),
            unroll: HUNDRED,
            loops: HUNDRED,
            cpu: None,
            timeout: Duration::from_secs(5),
        }
    }

    /// Assembles and runs it in a child process, and counts `events` one at a time, so that any
    /// number of them fit. Those that name no privilege count user code. It fails if the code does
    /// not assemble, faults or hangs, or if no event can be counted.
    #[allow(unused_variables, reason = "only one system can")]
    pub fn measure(
        &self,
        target: &Target,
        events: &[ResolvedEvent],
    ) -> Result<Vec<SnippetCount>, Error> {
        #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
        return Ok(measuring::measure(self, target, events)?);
        #[allow(unreachable_code, reason = "reached only on the other targets")]
        Err(Failure::new(pmukit_core::Cause::Unsupported, "snippets need Linux on x86-64").into())
    }
}
