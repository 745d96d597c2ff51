//! Holding another thread still with ptrace, using only what Linux 2.6 has.

use std::ffi::{c_int, c_void};
use std::ptr;

use pmukit_core::ThreadId;

use super::checked;
use crate::kernel::Errno;

const EINTR: Errno = Errno(libc::EINTR);
const ECHILD: Errno = Errno(libc::ECHILD);

/// A request whose data is a signal to deliver, or 0.
macro_rules! ptrace {
    ($request:ident, $thread:expr, $signal:expr) => {{
        let data = ptr::without_provenance_mut::<c_void>($signal as usize);
        // SAFETY: attaching, continuing and detaching dereference neither address nor data.
        checked(unsafe { libc::ptrace(libc::$request, $thread, ptr::null_mut::<c_void>(), data) })
    }};
}

pub(super) fn hold(thread: ThreadId) -> Result<(), Errno> {
    let thread = libc::pid_t::try_from(thread.0).map_err(|_| Errno::ESRCH)?;
    ptrace!(PTRACE_ATTACH, thread, 0)?;
    loop {
        match next_stop(thread) {
            Ok(libc::SIGSTOP) => return Ok(()),
            // Tracing caused this one, and passing it on would kill the thread.
            Ok(libc::SIGTRAP) if is_trap_of_exec(thread) => drop(ptrace!(PTRACE_CONT, thread, 0)?),
            // A signal of its own came before ours, and is passed on.
            Ok(signal) => drop(ptrace!(PTRACE_CONT, thread, signal)?),
            Err(EINTR) => {}
            Err(errno) => return Err(errno),
        }
    }
}

/// A traced process sends itself SIGTRAP at the end of an exec. The thread must be stopped at one.
fn is_trap_of_exec(thread: libc::pid_t) -> bool {
    // SAFETY: all zeros is a valid `siginfo_t`, the call writes only that, and a signal with the
    // code SI_USER has a sender.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::ptrace(libc::PTRACE_GETSIGINFO, thread, ptr::null_mut::<c_void>(), &raw mut info) == 0
            && info.si_code == libc::SI_USER
            && info.si_pid() == thread
    }
}

pub(super) fn let_go(thread: ThreadId) {
    let _ = ptrace!(PTRACE_DETACH, thread.0.cast_signed(), 0);
}

/// The signal that next stops the thread, or `ESRCH` if it exits first.
fn next_stop(thread: libc::pid_t) -> Result<c_int, Errno> {
    // It may be the caller's child, whose exit status must be left for the caller to collect.
    let peek = libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT;
    // SAFETY: all zeros is a valid `siginfo_t`.
    let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
    // SAFETY: it writes only `info`.
    match checked(unsafe { libc::waitid(libc::P_PID, thread.cast_unsigned(), &mut info, peek) }) {
        Ok(_) if matches!(info.si_code, libc::CLD_TRAPPED | libc::CLD_STOPPED) => {
            // SAFETY: `waitid` has filled in a child's fields.
            Ok(unsafe { info.si_status() })
        }
        Ok(_) => Err(Errno::ESRCH),
        // Linux 2.6 shows a thread other than its process's first only to `waitpid`.
        Err(ECHILD) => {
            let mut status = 0;
            // SAFETY: it writes only `status`.
            checked(unsafe { libc::waitpid(thread, &mut status, libc::__WALL) })?;
            libc::WIFSTOPPED(status).then(|| libc::WSTOPSIG(status)).ok_or(Errno::ESRCH)
        }
        Err(errno) => Err(errno),
    }
}
