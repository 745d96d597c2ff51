//! Turning signals into the cancelling of a measurement.

use std::ffi::OsString;
use std::io;
use std::process::Command;
use std::time::Instant;

pub(crate) use pmukit::experiment::Subject;
use pmukit::experiment::{self, Cancel};

use crate::problem::{Exit, Problem};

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
    pub(crate) cancel: Cancel,
    inner: experiment::Watch,
}

impl Watch {
    pub(crate) fn new() -> Result<Self, Problem> {
        let cancel = Cancel::default();
        cancel_on_signals(&cancel)
            .map_err(|error| Problem::unable(format_args!("cannot catch signals: {error}")))?;
        Ok(Self { inner: experiment::Watch::new(&cancel), cancel })
    }

    /// Whether the user has asked to stop.
    pub(crate) fn interrupted(&self) -> bool {
        self.cancel.is_cancelled()
    }

    /// Waits for the end, and gives the status to leave with; `None` if `deadline` comes first.
    pub(crate) fn wait(
        &mut self,
        subject: &mut Subject,
        deadline: Option<Instant>,
    ) -> Result<Option<Exit>, Problem> {
        self.wait_unless(subject, deadline, || false)
    }

    /// The same, and `None` too as soon as a listener has news.
    pub(crate) fn wait_unless(
        &mut self,
        subject: &mut Subject,
        deadline: Option<Instant>,
        has_news: impl FnMut() -> bool,
    ) -> Result<Option<Exit>, Problem> {
        Ok(self.inner.wait_unless(subject, deadline, has_news)?.map(Exit::of_command))
    }
}

#[cfg(unix)]
fn cancel_on_signals(cancel: &Cancel) -> io::Result<()> {
    use signal_hook::consts::*;
    use signal_hook::iterator::SignalsInfo;
    use signal_hook::iterator::exfiltrator::WithRawSiginfo;

    /// The `si_code` of a signal from the terminal, which the whole foreground group gets.
    const FROM_KERNEL: i32 = if cfg!(target_os = "linux") { 0x80 } else { 0x1_0006 };
    /// These too would end the program with no results, and with registers still programmed.
    const OTHER_FATAL: [i32; 8] =
        [SIGHUP, SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU, SIGXFSZ];

    // Ignoring this one would have the kernel discard the command's status.
    if experiment::is_signal_ignored(SIGCHLD) {
        signal_hook::flag::register(SIGCHLD, std::sync::Arc::default())?;
    }
    // Catching an ignored one would undo the protection of `nohup`, for the command too.
    let fatal = OTHER_FATAL.into_iter().filter(|&signal| !experiment::is_signal_ignored(signal));
    let caught: Vec<_> = [SIGINT, SIGTERM, SIGQUIT].into_iter().chain(fatal).collect();
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(&caught)?;
    for signal in caught {
        signal_hook::flag::register(signal, cancel.flag())?;
    }
    let cancel = cancel.clone();
    let pass_on = move || {
        for info in &mut signals {
            let had_its_own =
                info.si_code == FROM_KERNEL && [SIGINT, SIGQUIT].contains(&info.si_signo);
            cancel.cancel_with((!had_its_own).then_some(info.si_signo));
        }
    };
    std::thread::Builder::new().spawn(pass_on).map(drop)
}

#[cfg(not(unix))]
fn cancel_on_signals(_: &Cancel) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
