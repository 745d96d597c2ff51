//! Waiting for a command, for running tasks, or for Ctrl-C.

use std::ffi::OsString;
use std::io;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use pmukit_core::Scope;

use crate::problem::{Exit, Problem};

/// How often to look whether tasks that are not our children have ended.
const POLL: Duration = Duration::from_millis(20);

/// What ends a measurement.
pub(crate) enum Subject {
    /// Its exit.
    Command(Child),
    /// The exit of all these, by their ids.
    Processes(Vec<u32>),
    Threads(Vec<u32>),
    /// Only a signal.
    Machine,
}

impl From<&Scope> for Subject {
    fn from(scope: &Scope) -> Self {
        match scope {
            Scope::Processes(processes, _) => {
                Self::Processes(processes.iter().map(|id| id.0).collect())
            }
            Scope::Threads(threads, _) => Self::Threads(threads.iter().map(|id| id.0).collect()),
            _ => Self::Machine,
        }
    }
}

/// The command line after `--`, if there is one.
pub(crate) fn command(words: &[OsString]) -> Option<Command> {
    let (program, arguments) = words.split_first()?;
    let mut command = Command::new(program);
    command.args(arguments);
    Some(command)
}

/// A failed exec, with the status that `env` would give.
pub(crate) fn cannot_run(program: &std::ffi::OsStr, error: &io::Error) -> Problem {
    let exit = if error.kind() == io::ErrorKind::NotFound {
        Exit::CommandNotFound
    } else {
        Exit::CommandNotRunnable
    };
    Problem::new(exit, format_args!("cannot run `{}`: {error}", program.display()))
}

/// Catches the signals that would end the program, so that it can report and tidy up first.
/// Make one before opening counters.
pub(crate) struct Watch {
    signals: system::Signals,
    interrupted: bool,
}

impl Watch {
    pub(crate) fn new() -> Result<Self, Problem> {
        let signals = system::Signals::new()
            .map_err(|error| Problem::unable(format_args!("cannot catch signals: {error}")))?;
        Ok(Self { signals, interrupted: false })
    }

    /// Whether the user has asked to stop.
    pub(crate) fn interrupted(&self) -> bool {
        self.interrupted
    }

    /// Waits for the end, and gives the status to leave with; `None` if `deadline` comes first.
    ///
    /// A signal ends the wait at once, unless there is a command: that gets the signal too, and
    /// decides for itself when to end.
    pub(crate) fn wait(
        &mut self,
        subject: &mut Subject,
        deadline: Option<Instant>,
    ) -> Result<Option<Exit>, Problem> {
        let failed = |error| Problem::unable(format_args!("cannot wait: {error}"));
        let mut pause = Some(Duration::ZERO);
        loop {
            let child = match subject {
                Subject::Command(child) => Some(&*child),
                _ => None,
            };
            self.interrupted |= self.signals.wait(pause, child).map_err(failed)?;
            let (ended, poll) = match subject {
                Subject::Command(child) => {
                    (child.try_wait().map_err(failed)?.map(Exit::from), None)
                }
                _ if self.interrupted => (Some(Exit::Success), None),
                Subject::Processes(ids) => (all_gone(ids, true), Some(POLL)),
                Subject::Threads(ids) => (all_gone(ids, false), Some(POLL)),
                Subject::Machine => (None, None),
            };
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if ended.is_some() || left == Some(Duration::ZERO) {
                return Ok(ended);
            }
            pause = left.into_iter().chain(poll).min();
        }
    }

    /// Ends the measurement early: a command is asked to terminate, and waited for.
    pub(crate) fn cut_short(&mut self, subject: &mut Subject) -> Result<Exit, Problem> {
        let Subject::Command(child) = subject else { return Ok(Exit::Success) };
        system::terminate(child);
        Ok(self.wait(subject, None)?.unwrap_or(Exit::Success))
    }
}

fn all_gone(ids: &mut Vec<u32>, whole_process: bool) -> Option<Exit> {
    ids.retain(|&id| system::exists(id) && !is_zombie(id, whole_process));
    ids.is_empty().then_some(Exit::Success)
}

/// A first thread that has exited shows as a zombie while the others still run.
fn is_zombie(id: u32, whole_process: bool) -> bool {
    let status = std::fs::read(format!("/proc/{id}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    status.contains("\nState:\tZ") && (!whole_process || status.contains("\nThreads:\t1\n"))
}

#[cfg(unix)]
mod system {
    use std::os::unix::net::UnixStream;

    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::io::Errno;
    use rustix::process::{Pid, Signal, kill_process, test_kill_process};
    use signal_hook::consts::{
        SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGPROF, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGVTALRM,
        SIGXCPU, SIGXFSZ,
    };
    use signal_hook::iterator::backend::SignalDelivery;
    use signal_hook::iterator::exfiltrator::WithRawSiginfo;

    use super::{Child, Duration, io};

    /// The `si_code` of a signal from the terminal, which the whole foreground group gets.
    const FROM_KERNEL: i32 = if cfg!(target_os = "linux") { 0x80 } else { 0x1_0006 };

    /// These too would end the program with no results, and with registers still programmed.
    const OTHER_FATAL: [i32; 8] =
        [SIGHUP, SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU, SIGXFSZ];

    pub(super) struct Signals(SignalDelivery<UnixStream, WithRawSiginfo>);

    impl Signals {
        pub(super) fn new() -> io::Result<Self> {
            let ignored = ignored_signals();
            let fatal = OTHER_FATAL.into_iter().filter(|signal| ignored >> (signal - 1) & 1 == 0);
            let caught = [SIGCHLD, SIGINT, SIGTERM, SIGQUIT].into_iter().chain(fatal);
            let (reader, writer) = UnixStream::pair()?;
            SignalDelivery::with_pipe(reader, writer, WithRawSiginfo, caught).map(Self)
        }

        /// Sleeps until a signal or the timeout. Tells whether one asked to stop, and passes that
        /// on to `child` unless it has had its own.
        pub(super) fn wait(
            &mut self,
            timeout: Option<Duration>,
            child: Option<&Child>,
        ) -> io::Result<bool> {
            let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
            match poll(&mut [PollFd::new(self.0.get_read(), PollFlags::IN)], timeout.as_ref()) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(errno) => return Err(errno.into()),
            }
            let mut stop = false;
            for info in self.0.pending().filter(|info| info.si_signo != SIGCHLD) {
                stop = true;
                if let Some((child, signal)) = child.zip(Signal::from_named_raw(info.si_signo))
                    && (info.si_code != FROM_KERNEL || ![SIGINT, SIGQUIT].contains(&info.si_signo))
                {
                    let _ = kill_process(Pid::from_child(child), signal);
                }
            }
            Ok(stop)
        }
    }

    /// A bit for each. Catching one would undo the protection of `nohup`, for the command too.
    fn ignored_signals() -> u64 {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let ignored = status
            .lines()
            .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
        ignored.unwrap_or(0)
    }

    pub(super) fn terminate(child: &mut Child) {
        let _ = kill_process(Pid::from_child(child), Signal::TERM);
    }

    pub(super) fn exists(id: u32) -> bool {
        Pid::from_raw(id.cast_signed())
            .is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH))
    }
}

#[cfg(not(unix))]
mod system {
    use super::{Child, Duration, io};

    pub(super) enum Signals {}

    impl Signals {
        pub(super) fn new() -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub(super) fn wait(&mut self, _: Option<Duration>, _: Option<&Child>) -> io::Result<bool> {
            match *self {}
        }
    }

    pub(super) fn terminate(child: &mut Child) {
        let _ = child.kill();
    }

    pub(super) fn exists(_: u32) -> bool {
        false
    }
}
