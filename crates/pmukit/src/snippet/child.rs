//! The process that runs a snippet, one turn at a time. It is stopped between turns, so that its
//! counters are read at exactly the same instruction each time.

use std::path::Path;
use std::process::{self, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use pmukit_core::{Cause, Failure, ProcessId};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

pub(super) struct Child {
    process: process::Child,
    timeout: Duration,
}

fn system(action: &str, error: impl std::fmt::Display) -> Failure {
    Failure::new(Cause::System, format!("cannot {action} the snippet's program: {error}"))
}

impl Child {
    /// It dies with the calling thread.
    pub(super) fn start(program: &Path, timeout: Duration) -> Result<Self, Failure> {
        let process = Command::new(program)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        let process = process.map_err(|error| {
            system("run", error).with_remedy("set TMPDIR to a folder that programs may run from")
        })?;
        let child = Self { process, timeout };
        child.wait(|| Ok(())).map(|()| child)
    }

    pub(super) fn id(&self) -> ProcessId {
        ProcessId(self.process.id())
    }

    pub(super) fn take_turn(&self) -> Result<(), Failure> {
        self.wait(|| kill_process(Pid::from_child(&self.process), Signal::CONT))
    }

    /// Waits until it stops after `begin`. It is never reaped here, so its number stays its own.
    fn wait(&self, begin: impl FnOnce() -> rustix::io::Result<()>) -> Result<(), Failure> {
        let (pid, timeout) = (Pid::from_child(&self.process), self.timeout);
        let (waiting, done) = mpsc::channel::<()>();
        let (ready, is_ready) = mpsc::channel();
        let guard = move || {
            let _ = ready.send(());
            done.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout)
                && kill_process(pid, Signal::KILL).is_ok()
        };
        let guard =
            std::thread::Builder::new().spawn(guard).map_err(|error| system("watch", error))?;
        // A thread that is still starting would take the CPU from the snippet.
        let _ = is_ready.recv();
        let options = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let status = begin().and_then(|()| retry_on_intr(|| waitid(WaitId::Pid(pid), options)));
        drop(waiting);
        let has_hung = guard.join().unwrap_or(false);
        let status = status.map_err(|error| system("wait for", error))?;
        let (what, remedy) = match status
            .and_then(|it| it.terminating_signal())
            .and_then(Signal::from_named_raw)
        {
            _ if has_hung => {
                let what = format!("was still running after {} s", timeout.as_secs_f64());
                let remedy = "if it is only slow, give it fewer loops or more time";
                return Err(
                    Failure::new(Cause::Invalid, format!("the snippet {what}")).with_remedy(remedy)
                );
            }
            None if status.is_some_and(|it| it.stopped()) => return Ok(()),
            None => ("ended its process", "leave out the system call"),
            Some(Signal::SEGV | Signal::BUS) => (
                "faulted on a bad address or a privileged instruction (SIGSEGV or SIGBUS)",
                "r14, rsi, rdi, rbp and rsp point to memory, with 2 MiB on each side; the others start at 0",
            ),
            Some(Signal::ILL) => (
                "has an instruction that this CPU lacks (SIGILL)",
                "look at the flags in /proc/cpuinfo",
            ),
            Some(Signal::FPE) => (
                "divided by zero, or overflowed a division (SIGFPE)",
                "set the registers up first; most start at 0",
            ),
            Some(Signal::TRAP) => ("hit a breakpoint (SIGTRAP)", "leave out the trap"),
            Some(_) => ("was killed by a signal", "try again"),
        };
        Err(Failure::new(Cause::Invalid, format!("the snippet {what}")).with_remedy(remedy))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
