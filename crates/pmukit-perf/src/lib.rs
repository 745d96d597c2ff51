//! Counting and sampling through Linux perf_event. This crate knows no event names: it takes
//! encodings, from pmukit's tables or from anywhere else.
//!
//! ```
//! use pmukit_perf::vocabulary::{Backend, Children, PerfEncoding, PerfType, Reading, ResolvedEvent, Scope};
//! use pmukit_perf::vocabulary::{Source, SourceKind, Tally};
//!
//! let mut source = Source::new("software".into(), SourceKind::Software);
//! source.perf = Some(PerfEncoding::new(PerfType::SOFTWARE, 2));
//! let events = [ResolvedEvent::new("page-faults", vec![source])];
//!
//! let backend = pmukit_perf::PerfEvent::default();
//! # if backend.capabilities().is_empty() { eprintln!("skipped: no perf_event"); return Ok(()); }
//! let mut session = backend.open(&events, &Scope::ThisThread(Children::Excluded))?;
//! session.start()?;
//! std::hint::black_box(vec![1_u8; 1 << 20]);
//! let mut tallies = vec![Tally::default(); session.parts().len()];
//! session.read(&mut tallies)?;
//! println!("{}", Reading::total(tallies.into_iter().map(Reading::from)));
//! # Ok::<(), pmukit_perf::vocabulary::Failure>(())
//! ```
//!
//! A [`Session`] holds one descriptor for each event on each thread or CPU, in the kernel's groups.
//! On other systems, and on 32-bit Arm and PowerPC, opening one fails as unsupported.

mod affinity;
#[cfg(perf_event)]
mod attributes;
#[cfg(perf_event)]
mod counting;
#[cfg(perf_event)]
mod diagnosis;
#[cfg(perf_event)]
mod driver;
#[cfg(perf_event)]
mod examine;
#[cfg(perf_event)]
mod generic;
#[cfg(perf_event)]
mod host;
mod launch;
#[cfg(perf_event)]
mod member;
#[cfg(perf_event)]
mod place;
mod privileged;
pub mod sampling;
mod sys;
mod sysfs;
#[cfg(perf_event)]
mod user_read;

use pmukit_core::{Backend, Capabilities, Failure, Finding, ResolvedEvent, Scope, Session};

pub use affinity::{PinnedThread, allowed_cpus, run_on};
pub use launch::HeldCommand;
pub use pmukit_core as vocabulary;
pub use pmukit_core::kernel::{Alias, KernelPmu, TermError};
#[doc(hidden)]
pub use sys::known_loop::KNOWN_LOOP;
#[doc(hidden)]
pub use sys::{copy_descriptor, is_signal_ignored, times_at_exit};
pub use sysfs::Sysfs;

/// Whether this architecture has instructions that read a counter.
const HAS_USER_READS: bool =
    cfg!(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"));

/// The seam at the system call.
#[cfg(perf_event)]
type OpenCall = fn(
    &attributes::Attributes,
    place::Place,
    Option<&std::fs::File>,
) -> std::io::Result<std::fs::File>;

/// The perf_event back end.
#[derive(Clone, Debug)]
pub struct PerfEvent {
    user_reads: bool,
    #[cfg(perf_event)]
    sysfs: Sysfs,
    #[cfg(perf_event)]
    open: OpenCall,
}

impl Default for PerfEvent {
    fn default() -> Self {
        Self {
            user_reads: HAS_USER_READS,
            #[cfg(perf_event)]
            sysfs: Sysfs::default(),
            #[cfg(perf_event)]
            open: if cfg!(target_arch = "aarch64") {
                |attributes, place, leader| {
                    generic::open((sys::open, &Sysfs::default()), attributes, place, leader)
                }
            } else {
                sys::open
            },
        }
    }
}

impl PerfEvent {
    /// Reads by system call even where `rdpmc` or `mrs` would be valid. Under a hypervisor that
    /// traps those instructions, that can be the faster way to read a group.
    #[must_use]
    pub fn without_user_reads(mut self) -> Self {
        self.user_reads = false;
        self
    }
}

impl Backend for PerfEvent {
    fn name(&self) -> &'static str {
        "perf"
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::all() - Capabilities::EMULATION;
        capabilities.set(Capabilities::USER_READ, self.user_reads);
        if cfg!(perf_event) { capabilities } else { Capabilities::empty() }
    }

    #[cfg(perf_event)]
    fn open(&self, events: &[ResolvedEvent], scope: &Scope) -> Result<Box<dyn Session>, Failure> {
        Ok(Box::new(counting::open(self, events, scope)?))
    }

    #[cfg(not(perf_event))]
    fn open(&self, _: &[ResolvedEvent], _: &Scope) -> Result<Box<dyn Session>, Failure> {
        Err(unsupported())
    }

    #[cfg(perf_event)]
    fn rival(&self) -> Option<&'static str> {
        host::watchdog_is_on()
            .then_some("the NMI watchdog holds a counter; `sysctl kernel.nmi_watchdog=0` frees it")
    }

    fn examine(&self) -> Vec<Finding> {
        #[cfg(perf_event)]
        return examine::examine(self);
        #[cfg(not(perf_event))]
        vec![Finding { subject: "system", outcome: Err(unsupported()) }]
    }
}

#[cfg(not(perf_event))]
fn unsupported() -> Failure {
    Failure::new(
        pmukit_core::Cause::Unsupported,
        "pmukit has no perf_event for this operating system and architecture",
    )
}
