//! One thread's counters, and their totals across starts and stops.

use std::sync::Arc;

use pmukit_core::{Failure, ThreadId};

use crate::control::Sums;
use crate::diagnosis;
use crate::driver::Driver;
use crate::kernel::{Descriptor, Errno, Page};
use crate::plan::Layout;

/// Totals since the open, by request, so that they outlast any change of the slots' order.
#[derive(Clone, Debug)]
pub(crate) struct Totals {
    pub(crate) ticks: u64,
    pub(crate) requests: Vec<u64>,
    /// How often the counters were found standing still.
    pub(crate) disturbances: u32,
}

impl Totals {
    pub(crate) fn zero(requests: usize) -> Self {
        Self { ticks: 0, requests: vec![0; requests], disturbances: 0 }
    }

    pub(crate) fn clear(&mut self) {
        self.requests.fill(0);
        (self.ticks, self.disturbances) = (0, 0);
    }

    fn add_slots(&mut self, sums: &Sums, layout: &Layout) {
        for (total, &slot) in self.requests.iter_mut().zip(&layout.slot_of) {
            *total = total.wrapping_add(sums.slots[slot]);
        }
    }
}

#[derive(Debug)]
pub(crate) struct Handle {
    driver: Arc<dyn Driver>,
    pub(crate) descriptor: Descriptor,
    thread: ThreadId,
    /// The caller's own counters have their page mapped. Another thread's have none.
    page: Option<Box<dyn Page>>,
    running: bool,
    /// What was counted up to the last stop.
    earlier: Totals,
}

/// Makes a request for another thread, which the driver grants only to its tracer while it is
/// stopped. The first try succeeds if the caller is that already, or reads a thread that has exited.
fn for_thread<T>(
    driver: &dyn Driver,
    thread: ThreadId,
    request: impl Fn() -> Result<T, Errno>,
) -> Result<Result<T, Errno>, Failure> {
    match request() {
        Err(Errno::ESRCH) => {
            driver.kernel().hold(thread).map_err(|errno| diagnosis::of_hold(thread, errno))?;
            let result = request();
            driver.kernel().let_go(thread);
            Ok(result)
        }
        result => Ok(result),
    }
}

impl Handle {
    pub(crate) fn create(
        driver: &Arc<dyn Driver>,
        thread: ThreadId,
        requests: usize,
    ) -> Result<Self, Failure> {
        let kernel = driver.kernel();
        let is_own = thread == kernel.caller().1;
        let create = |which| match driver.create(which) {
            Err(Errno::EEXIST) if kernel.ledger().may_have_inherited(thread) => {
                driver.disinherit(which).and_then(|()| driver.create(which))
            }
            created => created,
        };
        let created = match is_own {
            true => create(None),
            false => for_thread(&**driver, thread, || create(Some(thread)))?,
        };
        let descriptor = created.map_err(|errno| diagnosis::of_create(thread, errno))?;
        kernel.ledger().enter(thread, is_own);
        let earlier = Totals::zero(requests);
        let mut handle = Self {
            driver: Arc::clone(driver),
            descriptor,
            thread,
            page: None,
            running: false,
            earlier,
        };
        let failed = |errno| diagnosis::of_request(format_args!("set up its handle"), errno);
        kernel.close_on_exec(descriptor).map_err(failed)?;
        if is_own {
            handle.page = Some(kernel.map(descriptor).map_err(failed)?);
        }
        Ok(handle)
    }

    pub(crate) fn is_own(&self) -> bool {
        self.page.is_some()
    }

    /// The page, if this control's sums may be read from it.
    pub(crate) fn readable_page(&self, layout: &Layout) -> Option<&dyn Page> {
        let allowed = self.driver.description().allows_user_read(&layout.control);
        self.page.as_deref().filter(|page| allowed && !page.is_inherited())
    }

    fn request<T>(&self, what: &str, request: impl Fn() -> Result<T, Errno>) -> Result<T, Failure> {
        // A forked child must not take to tracing its parent.
        let result = match self.is_own() {
            true => request(),
            false => for_thread(&*self.driver, self.thread, request)?,
        };
        let thread = self.thread.0;
        result.map_err(|errno| {
            diagnosis::of_request(format_args!("{what} thread {thread}'s counters"), errno)
        })
    }

    /// The final sums of a thread that has exited, which anyone may read.
    fn sums_after_exit(&self, failure: Failure) -> Result<Sums, Failure> {
        let gone = [Errno::ESRCH.0, Errno::EPERM.0].map(Some).contains(&failure.errno());
        let sums = (gone && !self.is_own()).then(|| self.driver.read(self.descriptor).ok());
        sums.flatten().ok_or(failure)
    }

    /// Returns false if the thread has exited.
    pub(crate) fn start(&mut self, layout: &Layout) -> Result<bool, Failure> {
        let mut control = layout.control.clone();
        // Left on after an exec, the counters would belong to no one and refuse every new set.
        control.unlink_at_exec = self.is_own();
        match self.request("start", || self.driver.start(self.descriptor, &control)) {
            Ok(()) => self.running = true,
            Err(failure) => drop(self.sums_after_exit(failure)?),
        }
        Ok(self.running)
    }

    pub(crate) fn stop(&mut self, layout: &Layout) -> Result<(), Failure> {
        if !self.running {
            return Ok(());
        }
        let (driver, descriptor) = (&*self.driver, self.descriptor);
        let page = self.readable_page(layout).filter(|_| layout.control.interrupting() > 0);
        let suspended = page.is_some_and(|page| driver.read_page(page, &layout.control).suspended);
        let sums = self
            .request("stop", || driver.stop(descriptor).and_then(|()| driver.read(descriptor)))
            .or_else(|failure| self.sums_after_exit(failure))?;
        self.running = false;
        self.earlier.ticks = self.ticks_with(&sums);
        self.earlier.add_slots(&sums, layout);
        self.earlier.disturbances = self.earlier.disturbances.saturating_add(suspended.into());
        Ok(())
    }

    /// Adds this thread's totals to `totals`.
    pub(crate) fn read(&mut self, layout: &Layout, totals: &mut Totals) -> Result<(), Failure> {
        let mut ticks = self.earlier.ticks;
        if self.running {
            let sums = if let Some(page) = self.readable_page(layout) {
                let snapshot = self.driver.read_page(page, &layout.control);
                let disturbances = &mut self.earlier.disturbances;
                *disturbances = disturbances.saturating_add(snapshot.suspended.into());
                snapshot.sums
            } else {
                let read =
                    if self.is_own() { <dyn Driver>::read } else { <dyn Driver>::read_other };
                self.request("read", || read(&*self.driver, self.descriptor))
                    .or_else(|failure| self.sums_after_exit(failure))?
            };
            ticks = self.ticks_with(&sums);
            totals.add_slots(&sums, layout);
        }
        totals.ticks = totals.ticks.wrapping_add(ticks);
        totals.disturbances = totals.disturbances.saturating_add(self.earlier.disturbances);
        for (total, earlier) in totals.requests.iter_mut().zip(&self.earlier.requests) {
            *total = total.wrapping_add(*earlier);
        }
        Ok(())
    }

    fn ticks_with(&self, sums: &Sums) -> u64 {
        sums.ticks.wrapping_add(if self.driver.keeps_ticks() { 0 } else { self.earlier.ticks })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // It fails only for a thread that has exited or cannot be traced any more.
        let _ = self.request("release", || self.driver.unlink(self.descriptor));
        self.page = None;
        self.driver.kernel().ledger().remove(self.thread);
        self.driver.kernel().close(self.descriptor);
    }
}
