//! Waiting for a command, for running tasks, or for the caller to cancel.

use std::io;
use std::process::{Child, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pmukit_core::{Cause, Failure, Scope};
pub use pmukit_perf::is_signal_ignored;

/// How often to look whether tasks that are not our children have ended.
const POLL: Duration = Duration::from_millis(20);
const SIGTERM: i32 = 15;

/// Stops experiments from another thread. Clones share one state, and it stays cancelled.
///
/// An execution that is interrupted is left out of a series. If it is the only one, it is kept, and
/// the results say so.
#[derive(Clone, Debug, Default)]
pub struct Cancel {
    flag: Arc<AtomicBool>,
    news: Arc<(Mutex<News>, Condvar)>,
}

#[derive(Debug, Default)]
struct News {
    /// Goes up whenever a waiter should look again.
    version: u64,
    /// Every signal so far that commands were to get.
    signals: Vec<i32>,
}

impl Cancel {
    /// Cancels. A running command gets SIGTERM, and is waited for.
    pub fn cancel(&self) {
        self.cancel_with(Some(SIGTERM));
    }

    /// Cancels, and sends a running command this signal, or none if it has had its own.
    pub fn cancel_with(&self, signal: Option<i32>) {
        self.flag.store(true, Ordering::SeqCst);
        self.announce(signal);
    }

    /// Whether it has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.flag.load(Ordering::SeqCst)
    }

    /// For a signal handler to set, ahead of a thread's call to [`Cancel::cancel_with`]. A command
    /// that ends on the same Ctrl-C then cannot pass for one that finished.
    pub fn flag(&self) -> Arc<AtomicBool> {
        self.flag.clone()
    }

    pub(super) fn announce(&self, signal: Option<i32>) {
        let mut news = self.lock();
        news.version += 1;
        news.signals.extend(signal);
        self.news.1.notify_all();
    }

    fn lock(&self) -> MutexGuard<'_, News> {
        self.news.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What ends a measurement.
#[derive(Debug)]
pub enum Subject {
    /// Its exit.
    Command(Child),
    /// The exit of all these processes.
    Processes(Vec<u32>),
    /// The exit of all these threads.
    Threads(Vec<u32>),
    /// Only cancelling.
    Machine,
}

impl From<&Scope> for Subject {
    fn from(scope: &Scope) -> Self {
        match scope {
            Scope::Processes(ids, _) => Self::Processes(ids.iter().map(|id| id.0).collect()),
            Scope::Threads(ids, _) => Self::Threads(ids.iter().map(|id| id.0).collect()),
            _ => Self::Machine,
        }
    }
}

/// Waits for a [`Subject`].
#[derive(Debug)]
pub struct Watch {
    cancel: Cancel,
    /// How many of the signals have been passed on.
    passed_on: usize,
    /// The command whose exit a thread is waiting to announce.
    awaited: Option<u32>,
    /// The user and system time of the command, once it has ended.
    pub(super) times: Option<[Duration; 2]>,
}

impl Watch {
    /// A watch that heeds `cancel`.
    pub fn new(cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), passed_on: 0, awaited: None, times: None }
    }

    /// Waits for the end, and gives the status as a shell would; `None` if `deadline` comes first.
    ///
    /// Cancelling ends the wait at once, unless there is a command: that gets the signal, and
    /// decides for itself when to end.
    pub fn wait(
        &mut self,
        subject: &mut Subject,
        deadline: Option<Instant>,
    ) -> Result<Option<u8>, Failure> {
        self.wait_unless(subject, deadline, || false)
    }

    /// [`wait`](Self::wait), which also gives `None` when a [`Listener`](super::Listener) has news.
    pub fn wait_unless(
        &mut self,
        subject: &mut Subject,
        deadline: Option<Instant>,
        mut has_news: impl FnMut() -> bool,
    ) -> Result<Option<u8>, Failure> {
        let failed = |error: io::Error| {
            Failure::new(Cause::System, format!("cannot wait: {error}"))
                .with_errno(error.raw_os_error())
        };
        loop {
            let version = self.cancel.lock().version;
            let (ended, poll) = match subject {
                Subject::Command(child) => match self.reap(child).map_err(failed)? {
                    Some(status) => (Some(as_in_a_shell(status)), None),
                    None => (None, self.attend(child)),
                },
                _ if self.cancel.is_cancelled() => (Some(0), None),
                Subject::Processes(ids) => (all_gone(ids, true), Some(POLL)),
                Subject::Threads(ids) => (all_gone(ids, false), Some(POLL)),
                Subject::Machine => (None, None),
            };
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if ended.is_some() || left == Some(Duration::ZERO) || has_news() {
                return Ok(ended);
            }
            let pause = left.into_iter().chain(poll).min().unwrap_or(Duration::MAX);
            let is_old = |news: &mut News| news.version == version;
            drop(self.cancel.news.1.wait_timeout_while(self.cancel.lock(), pause, is_old));
        }
    }

    /// Ends the measurement early: a command is asked to terminate, and waited for.
    pub fn cut_short(&mut self, subject: &mut Subject) -> Result<u8, Failure> {
        let Subject::Command(child) = subject else { return Ok(0) };
        match self.reap(child) {
            Ok(Some(status)) => return Ok(as_in_a_shell(status)),
            Ok(None) => system::signal(child, SIGTERM),
            Err(_) => {}
        }
        Ok(self.wait(subject, None)?.unwrap_or(0))
    }

    /// The times go with the child, so they are taken first.
    fn reap(&mut self, child: &mut Child) -> io::Result<Option<ExitStatus>> {
        match pmukit_perf::times_at_exit(child) {
            Ok(None) => return Ok(None),
            Ok(times) => self.times = times,
            Err(_) => {}
        }
        child.try_wait()
    }

    /// Passes signals on to a running command, and has its exit announced. If that cannot be, tells
    /// how often to look.
    fn attend(&mut self, child: &mut Child) -> Option<Duration> {
        let news = self.cancel.lock();
        news.signals[self.passed_on..].iter().for_each(|&signal| system::signal(child, signal));
        self.passed_on = news.signals.len();
        drop(news);
        if self.awaited != Some(child.id()) {
            let cancel = self.cancel.clone();
            self.awaited =
                system::on_exit(child, move || cancel.announce(None)).then(|| child.id());
        }
        self.awaited.is_none().then_some(Duration::from_millis(1))
    }
}

fn as_in_a_shell(status: ExitStatus) -> u8 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal as u8;
    }
    status.code().map_or(u8::MAX, |code| code as u8)
}

fn all_gone(ids: &mut Vec<u32>, whole_process: bool) -> Option<u8> {
    ids.retain(|&id| system::exists(id) && !is_zombie(id, whole_process));
    ids.is_empty().then_some(0)
}

/// A first thread that has exited shows as a zombie while the others still run.
fn is_zombie(id: u32, whole_process: bool) -> bool {
    let status = std::fs::read(format!("/proc/{id}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    status.contains("\nState:\tZ") && (!whole_process || status.contains("\nThreads:\t1\n"))
}

#[cfg(unix)]
mod system {
    use std::process::Child;

    use rustix::io::{Errno, retry_on_intr};
    use rustix::process::{
        Pid, Signal, WaitId, WaitIdOptions, kill_process, test_kill_process, waitid,
    };

    pub(super) fn signal(child: &mut Child, signal: i32) {
        if let Some(signal) = Signal::from_named_raw(signal) {
            let _ = kill_process(Pid::from_child(child), signal);
        }
    }

    /// The child is left for its owner to reap, so that its id cannot go to another meanwhile.
    pub(super) fn on_exit(child: &Child, then: impl FnOnce() + Send + 'static) -> bool {
        let (id, options) = (Pid::from_child(child), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        let wait = move || {
            let _ = retry_on_intr(|| waitid(WaitId::Pid(id), options));
            then();
        };
        std::thread::Builder::new().spawn(wait).is_ok()
    }

    pub(super) fn exists(id: u32) -> bool {
        Pid::from_raw(id.cast_signed())
            .is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH))
    }
}

#[cfg(not(unix))]
mod system {
    use std::process::Child;

    pub(super) fn signal(child: &mut Child, _: i32) {
        let _ = child.kill();
    }

    pub(super) fn on_exit(_: &Child, _: impl FnOnce()) -> bool {
        false
    }

    pub(super) fn exists(_: u32) -> bool {
        false
    }
}
