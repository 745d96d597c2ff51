//! A simulated FreeBSD for the hwpmc back end, which reaches it through the real loader.
//!
//! The library is `fixtures/libpmc.c`. The driver behind it enforces hwpmc's rules for counting,
//! collects counts only at a context switch as hwpmc does, and counts with `pmukit-sim`. It has no
//! sampling or log, and aborts on an operation that the back end is not meant to use.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod driver;
mod hardware;
mod system_call;

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use pmukit_core::{Pmu, ProcessId};
use pmukit_hwpmc::{Hwpmc, Libpmc};
use pmukit_sim::{Burst, Model};

use self::driver::Driver;

/// A release of FreeBSD, as far as hwpmc tells them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// Its interface is version 9, and its library exits on a name that is not in the table.
    EarlyThirteen,
    /// Its driver rejects the `EV_PMU` flag.
    Fourteen,
    /// Its driver requires that flag.
    Fifteen,
}

impl Release {
    fn version(self) -> u32 {
        if self == Self::EarlyThirteen { 0x0903_0000 } else { 0x0a00_0000 }
    }
}

/// The counters that the driver finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// The model's.
    Native,
    /// None, as in a guest without a PMU.
    Nothing,
    /// Those of a Cortex-A53, played by those of a Zen model.
    Arm,
}

/// What kind of machine to simulate. It has two CPUs.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// The processor: Core 2 or later, or AMD.
    pub model: Model,
    /// Its counters.
    pub found: Found,
    /// The system.
    pub release: Release,
    /// Whether the driver is loaded.
    pub is_loaded: bool,
    /// Whether the caller may count CPUs, and processes that are not its descendants.
    pub is_root: bool,
}

/// Root on FreeBSD 15, with the driver loaded.
impl From<Model> for Setup {
    fn from(model: Model) -> Self {
        Self {
            model,
            found: Found::Native,
            release: Release::Fifteen,
            is_loaded: true,
            is_root: true,
        }
    }
}

/// One simulated machine. Only the work given to [`StandIn::run`] happens on it.
#[derive(Debug)]
pub struct StandIn {
    library: Libpmc,
    driver: &'static Mutex<Driver>,
}

impl StandIn {
    /// A machine on which only the calling process exists.
    pub fn new(setup: impl Into<Setup>) -> Self {
        let setup = setup.into();
        // The loader gives each copy of a library its own variables, so tests stay apart.
        let folder = tempfile::tempdir().expect("there is a temporary folder");
        let copy = folder.path().join("libpmc.so.5");
        std::fs::copy(concat!(env!("OUT_DIR"), "/libpmc.so"), &copy).expect("build.rs made it");
        // A back end may outlive its stand-in.
        let driver = Box::leak(Box::new(Mutex::new(Driver::new(setup))));
        let library = system_call::connect(&copy, driver, setup.model != Model::K8);
        Self { library, driver }
    }

    /// The production back end, on this machine.
    pub fn backend<'a>(&self, pmus: impl IntoIterator<Item = &'a Pmu>) -> Hwpmc {
        let driver = self.driver;
        let now = move || driver.lock().expect("the driver has not panicked").now;
        Hwpmc::new(pmus).with_library(self.library.clone()).with_clock(now)
    }

    /// Moves the clock, which nothing else does.
    pub fn wait(&self, time: Duration) {
        self.driver().now += time;
    }

    /// How often a counter has been read.
    pub fn reads(&self) -> u64 {
        self.driver().reads
    }

    /// The real process that calls the back end.
    pub fn caller(&self) -> ProcessId {
        driver::caller()
    }

    /// Makes a process exist. One without a parent belongs to another user.
    pub fn fork(&self, parent: Option<ProcessId>, child: ProcessId) {
        self.driver().fork(parent, child);
    }

    /// Has `process` do `burst`: the caller on CPU 0, any other on CPU 1, where it then stays.
    pub fn run(&self, process: ProcessId, burst: &Burst) {
        self.driver().run(process, burst);
    }

    /// Ends a process.
    pub fn exit(&self, process: ProcessId) {
        self.driver().exit(process);
    }

    /// Lets `starts` more counters start, and fails the rest. `None` ends that.
    pub fn fail_start_after(&self, starts: Option<u32>) {
        self.driver().starts_until_failure = starts;
    }

    /// How many counters are allocated, and how many of them run.
    pub fn census(&self) -> (usize, usize) {
        self.driver().census()
    }

    /// The CPUs that the caller may run on, a bit each.
    pub fn affinity(&self) -> u8 {
        self.driver().affinity
    }

    fn driver(&self) -> MutexGuard<'_, Driver> {
        self.driver.lock().expect("the driver has not panicked")
    }
}
