//! Counts for named parts of a program, nested and on any thread.
//!
//! ```
//! use pmukit::regions::Regions;
//!
//! static REGIONS: Regions = Regions::new("instructions,page-faults");
//!
//! for _ in 0..3 {
//!     let _request = REGIONS.enter("request");
//!     let mut data = REGIONS.measure("load", || vec![1_u32; 100_000]);
//!     REGIONS.measure("sort", || data.sort());
//! }
//!
//! # if pmukit::Counters::this_thread("page-faults").is_err() { eprintln!("skipped: no counters"); return Ok(()); }
//! let report = REGIONS.report()?;
//! assert_eq!(report.get(&["request", "sort"]).unwrap().calls(), 3);
//! println!("{report}");
//! # Ok::<(), pmukit::Error>(())
//! ```

mod report;
mod track;
mod tree;

use std::cell::RefCell;
use std::fmt;
use std::hint::black_box;
use std::rc::Rc;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use pmukit_core::{Children, Failure, ProcessId, ResolvedEvent, Scope};

use self::report::Totals;
pub use self::report::{Region, Report};
use self::track::{Ledger, Track, Visit, as_failure};
use crate::{Counters, Error, Syntax, Target};

/// The environment variable whose events, in perf's dialect, replace those of every [`Regions`].
pub const EVENTS_VARIABLE: &str = "PMUKIT_EVENTS";

/// A program's regions, kept in a `static`.
///
/// Each thread opens its own counters when it first enters a region, and closes them when it ends.
/// Entering never fails: whatever goes wrong is in the [report](Regions::report).
#[derive(Debug)]
pub struct Regions {
    default_events: &'static str,
    /// If the whole process is counted, the number of threads that are in a region.
    visitors: Option<AtomicUsize>,
    resolved: OnceLock<Result<(Target, Vec<ResolvedEvent>), Failure>>,
    threads: Mutex<Threads>,
}

#[derive(Debug)]
struct Threads {
    running: Vec<Arc<Mutex<Ledger>>>,
    ended: Option<Totals>,
}

/// Guards share it, so that one may outlive the thread's other local values.
type SharedTrack = Rc<RefCell<Track>>;

thread_local! {
    static TRACKS: RefCell<Vec<(&'static Regions, SharedTrack)>> = const { RefCell::new(Vec::new()) };
}

impl Regions {
    /// Regions that count `events`, unless [`EVENTS_VARIABLE`] names others at their first use.
    pub const fn new(events: &'static str) -> Self {
        Self {
            default_events: events,
            visitors: None,
            resolved: OnceLock::new(),
            threads: Mutex::new(Threads { running: Vec::new(), ended: None }),
        }
    }

    /// Regions that count every thread of the process, for work that is handed to a pool.
    ///
    /// Enter them from one thread at a time. A second would count the same work again, so its
    /// regions are `disturbed`.
    pub const fn whole_process(events: &'static str) -> Self {
        let mut regions = Self::new(events);
        regions.visitors = Some(AtomicUsize::new(0));
        regions
    }

    /// Counts until the guard is dropped. The region lies inside the one that the
    /// thread entered last and has not left. Guards may be dropped in any order.
    pub fn enter(&'static self, name: &str) -> Guard {
        let track = self.track();
        let visit = track.borrow_mut().enter(name);
        Guard { track, visit }
    }

    /// Does `work` in a region, and keeps the compiler from moving it out.
    #[inline]
    pub fn measure<T>(&'static self, name: &str, work: impl FnOnce() -> T) -> T {
        let _guard = self.enter(name);
        black_box(black_box(work)())
    }

    /// The totals so far, of threads running and ended. It fails only if the events are misspelt.
    pub fn report(&self) -> Result<Report, Error> {
        let (_, events) = self.resolve()?;
        let threads = lock(&self.threads);
        let mut totals = threads.ended.clone().unwrap_or_default();
        threads.running.iter().for_each(|ledger| totals.add(&lock(ledger)));
        Ok(Report::new(events, totals))
    }

    fn track(&'static self) -> SharedTrack {
        let fresh = || Rc::new(RefCell::new(Track::new(self)));
        let kept = TRACKS.try_with(|tracks| {
            let mut tracks = tracks.borrow_mut();
            let known = tracks.iter().position(|(owner, _)| std::ptr::eq(*owner, self));
            let position = known.unwrap_or_else(|| {
                tracks.push((self, fresh()));
                tracks.len() - 1
            });
            tracks[position].1.clone()
        });
        // The thread is ending, and this is another local value's destructor.
        kept.unwrap_or_else(|_| fresh())
    }

    fn resolve(&self) -> Result<&(Target, Vec<ResolvedEvent>), Failure> {
        let resolved = self.resolved.get_or_init(|| {
            let variable = std::env::var_os(EVENTS_VARIABLE).unwrap_or_default();
            let variable = variable.to_string_lossy();
            let (list, source) = match variable.trim() {
                "" => (self.default_events, "the regions' events"),
                list => (list, EVENTS_VARIABLE),
            };
            let target = Target::host();
            let events = target.resolve(list, Syntax::Perf);
            Ok((target, events.map_err(|error| as_failure(error.into()).in_context(source))?))
        });
        resolved.as_ref().map_err(Failure::clone)
    }

    fn open(&self) -> Result<Counters, Failure> {
        let (target, events) = self.resolve()?.clone();
        let scope = match self.visitors {
            Some(_) => Scope::Processes(vec![ProcessId(std::process::id())], Children::Included),
            None => Scope::ThisThread(Children::Excluded),
        };
        Counters::builder().target(target).scope(scope).open(events).map_err(as_failure)
    }
}

/// A visit to a region, which ends when this is dropped, by a panic too. It stays on its thread:
///
/// ```compile_fail
/// fn send(guard: pmukit::regions::Guard) {
///     std::thread::spawn(move || drop(guard));
/// }
/// ```
#[must_use = "the region ends when this is dropped"]
pub struct Guard {
    track: SharedTrack,
    visit: Visit,
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.track.borrow_mut().leave(std::mem::take(&mut self.visit));
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guard").finish_non_exhaustive()
    }
}

/// No code of the caller's runs under these locks, so a panic leaves nothing half done.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
