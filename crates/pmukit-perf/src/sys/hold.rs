//! Stopping a child between its fork and its exec.

use std::io::{self, Read, Write};
use std::os::fd::RawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// Makes `command`'s child send its process id down `line`, then wait there for one byte before it
/// execs. `other_end` is the parent's end of the line.
pub(crate) fn hold_before_exec(command: &mut Command, mut line: UnixStream, other_end: RawFd) {
    let wait = move || -> io::Result<()> {
        // SAFETY: this is the child's own copy, which nothing uses again. While it is open, the
        // parent's death would not end the wait.
        unsafe { libc::close(other_end) };
        line.write_all(&std::process::id().to_ne_bytes())?;
        line.read_exact(&mut [0])
    };
    // SAFETY: the closure makes only async-signal-safe system calls, and allocates nothing.
    unsafe { command.pre_exec(wait) };
}
