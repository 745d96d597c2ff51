//! perf_event on the real kernel: page faults anywhere, and instructions where there is a PMU.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::{Mutex, MutexGuard};

use pmukit::{BackendKind, Builder, Children, Counters, ProcessId, Scope};
use pmukit_system_tests::{spin, touch_pages, workload};

use crate::{Rig, contract};

contract!(software: Kernel<false>);
contract!(hardware: Kernel<true>);

/// Descriptors are the process's, so only one of these tests runs at a time.
struct Kernel<const PMU: bool> {
    _alone: MutexGuard<'static, ()>,
}

impl<const PMU: bool> Rig for Kernel<PMU> {
    const WORK: &str = if PMU { "instructions" } else { "page-faults" };
    const QUIET: &str = if PMU { "minor-faults" } else { "major-faults" };
    const CROWDING: Option<&str> = if PMU { Some("instructions:u") } else { None };
    const UNIT: u64 = if PMU { 10_000_000 } else { 2_000 };
    const SLACK: u64 = Self::UNIT / 20;

    fn new() -> Result<Self, String> {
        static ALONE: Mutex<()> = Mutex::new(());
        let _alone = ALONE.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        Counters::this_thread(Self::WORK).map_err(|error| error.to_string())?;
        Ok(Self { _alone })
    }

    fn builder(&self) -> Builder {
        Counters::builder().backend(BackendKind::Perf)
    }

    fn work(&self, amount: u64) {
        if PMU { spin(amount) } else { touch_pages(amount as usize) }
    }

    fn other(&self, amount: u64) -> (Scope, Box<dyn FnOnce() + '_>) {
        let steps = ["ready", if PMU { "spin" } else { "touch" }, &amount.to_string()];
        let mut child =
            workload().args(steps).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        let scope = Scope::Processes(vec![ProcessId(child.id())], Children::Excluded);
        let finish = move || {
            writeln!(child.stdin.as_mut().unwrap()).unwrap();
            child.wait().unwrap();
        };
        (scope, Box::new(finish))
    }

    /// The kernel never refuses to enable an open event.
    fn sabotaged<T>(&self, _: impl FnOnce() -> T) -> Option<T> {
        None
    }

    fn is_clean(&self) -> bool {
        let mut files = std::fs::read_dir("/proc/self/fd")
            .unwrap()
            .filter_map(|entry| entry.ok()?.path().read_link().ok());
        let mappings = std::fs::read_to_string("/proc/self/maps").unwrap();
        !files.any(|file| file.to_string_lossy().contains("[perf_event]"))
            && !mappings.contains("[perf_event]")
    }
}
