//! Asking what a signal does, without changing it.

/// Whether this process ignores `signal`, as it does SIGHUP under `nohup`.
#[cfg(unix)]
pub fn is_signal_ignored(signal: i32) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut present: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut present) == 0
            && present.sa_sigaction == libc::SIG_IGN
    }
}

/// Whether this process ignores `signal`.
#[cfg(not(unix))]
pub fn is_signal_ignored(_signal: i32) -> bool {
    false
}
