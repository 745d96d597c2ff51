//! A run as a [`Session`], with the thread that keeps reading it and the hook that restores it.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, Once, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use pmukit_core::{Admission, Cause, Failure, Part, Session, Tally};

use crate::run::Run;
use crate::{Msr, locked, sys, system_failure};

/// Often enough to notice a rival soon, and far below any real counter's wrap time.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A turn costs a few writes for each counter, so it is longer than the kernel's.
const TURN: Duration = Duration::from_millis(20);

/// With the process that opened each, since a forked child must leave them alone.
static OPEN_RUNS: Mutex<Vec<(u32, Weak<dyn Restore>)>> = Mutex::new(Vec::new());
static LAST_OPENER: AtomicU32 = AtomicU32::new(0);

/// Something that has changed registers.
pub(crate) trait Restore: Send + Sync {
    fn restore(&self) -> Result<(), Failure>;
}

impl Restore for Mutex<Run> {
    fn restore(&self) -> Result<(), Failure> {
        let mut run = locked(self);
        // A failed stop marks the counts, and is no reason not to restore.
        let _ = run.stop();
        run.close()
    }
}

/// Stops every open session of this process, and restores its registers and those of any
/// [`Applied`](crate::lab::Applied). The sessions can still be
/// read, and cannot be started again.
///
/// Dropping a session and `exit` do this anyway. Call it before ending the process in another way:
/// from a thread that waits for signals, or from the panic hook with `panic = "abort"`. It takes
/// locks, so it must not be called inside a signal handler.
pub fn restore_all() -> Result<(), Failure> {
    let pid = std::process::id();
    // In a forked child the list's lock may be held by a thread that was not copied.
    if LAST_OPENER.load(Ordering::Acquire) != pid {
        return Ok(());
    }
    let own = |(opener, run): &(u32, Weak<_>)| run.upgrade().filter(|_| *opener == pid);
    let runs: Vec<Arc<dyn Restore>> = locked(&OPEN_RUNS).iter().filter_map(own).collect();
    runs.iter().map(|run| run.restore()).fold(Ok(()), Result::and)
}

pub(crate) fn register(run: Weak<dyn Restore>) {
    extern "C" fn restore_at_exit() {
        let _ = restore_all();
    }
    static HOOK: Once = Once::new();
    HOOK.call_once(|| sys::at_exit(restore_at_exit));
    let (mut runs, pid) = (locked(&OPEN_RUNS), std::process::id());
    runs.retain(|(_, run)| run.strong_count() > 0);
    runs.push((pid, run));
    LAST_OPENER.store(pid, Ordering::Release);
}

#[derive(Debug)]
pub(crate) struct MsrSession {
    run: Arc<Mutex<Run>>,
    opener: u32,
    admissions: Vec<Admission>,
    parts: Vec<Part>,
    notes: Vec<String>,
    turn: Duration,
    /// The thread ends when its channel closes.
    keeper: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl MsrSession {
    pub(crate) fn new(
        options: &Msr,
        run: Run,
        admissions: Vec<Admission>,
        notes: Vec<String>,
    ) -> Result<Self, Failure> {
        let turn = options.interval.unwrap_or(TURN);
        let usual = if run.rotates() { turn } else { options.interval.unwrap_or(POLL_INTERVAL) };
        let interval = run.cpus.iter().map(|cpu| cpu.wrap_time() / 4).fold(usual, Duration::min);
        let interval = interval.max(Duration::from_micros(100));
        let parts: Vec<_> = run.tallies().map(|(part, _)| part).collect();
        let (run, opener) = (Arc::new(Mutex::new(run)), std::process::id());
        register(Arc::downgrade(&run) as _);
        let keep = || {
            let (sender, closed) = mpsc::channel();
            let run = run.clone();
            let thread = thread::Builder::new().name("pmukit-msr".into()).spawn(move || {
                while closed.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                    locked(&run).tick(turn);
                }
            });
            let failed = |error| system_failure(format_args!("start a thread"), &error);
            thread.map(|thread| (sender, thread)).map_err(failed)
        };
        let keeper = (options.has_thread && !parts.is_empty()).then(keep).transpose()?;
        Ok(Self { run, opener, admissions, parts, notes, turn, keeper })
    }

    /// A forked child would write its parent's registers, perhaps after the journal has gone.
    fn own_run(&self) -> Result<MutexGuard<'_, Run>, Failure> {
        if self.opener != std::process::id() {
            let message = "these counters belong to the process that forked this one";
            return Err(
                Failure::new(Cause::Invalid, message).with_remedy("open new ones after a fork")
            );
        }
        Ok(locked(&self.run))
    }
}

impl Session for MsrSession {
    fn admissions(&self) -> &[Admission] {
        &self.admissions
    }

    fn parts(&self) -> &[Part] {
        &self.parts
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }

    fn start(&mut self) -> Result<(), Failure> {
        self.own_run()?.start()
    }

    fn stop(&mut self) -> Result<(), Failure> {
        self.own_run()?.stop()
    }

    fn read(&mut self, tallies: &mut [Tally]) -> Result<(), Failure> {
        if tallies.len() != self.parts.len() {
            return Err(Failure::new(Cause::Invalid, "there must be one tally for each part"));
        }
        let mut run = self.own_run()?;
        run.poll()?;
        tallies.iter_mut().zip(run.tallies()).for_each(|(tally, (_, total))| *tally = total);
        if self.keeper.is_none() && run.rotates() {
            run.tick(self.turn);
        }
        Ok(())
    }

    fn explain(&self, event: usize) -> Option<Failure> {
        let run = self.own_run().ok()?;
        let parts = || run.tallies().filter(|(part, _)| part.event == event);
        if let Some((part, _)) = parts().find(|(_, tally)| tally.disturbances > 0) {
            let message = format!(
                "someone changed its registers on CPU {}, or it went unread for long enough to wrap",
                part.cpu?
            );
            return Some(Failure::new(Cause::Busy, message).with_remedy(
                "keep perf and other counting tools off these CPUs, and do not suspend the run",
            ));
        }
        parts().any(|(_, tally)| tally.enabled_ns > 0 && tally.running_ns == 0).then(|| {
            Failure::new(Cause::Conflict, "the run ended before its turn on the counters")
                .with_remedy("count fewer events, or for longer")
        })
    }
}

impl Drop for MsrSession {
    fn drop(&mut self) {
        if self.opener != std::process::id() {
            // In a forked child, the registers, the journal's lock and the thread are the parent's.
            return std::mem::forget((self.run.clone(), self.keeper.take()));
        }
        if let Some((sender, thread)) = self.keeper.take() {
            drop(sender);
            let _ = thread.join();
        }
        let _ = locked(&self.run).close();
    }
}
