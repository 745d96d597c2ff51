//! What the system keeps of a child that has ended, and descriptors that the process was given.

use std::fs::File;
use std::io;
use std::process::Child;
use std::time::Duration;

/// The user and system time of `child`, and of those that it waited for. `None` while it runs. The
/// child is left for its owner to reap.
#[cfg(target_os = "linux")]
pub fn times_at_exit(child: &Child) -> io::Result<Option<[Duration; 2]>> {
    // The kernel's `rusage`, whose times a C library may declare wider than they are.
    let mut usage = [0 as libc::c_long; 36];
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: all zeroes is a valid `siginfo_t`, the kernel writes only to it and to `usage`, which
    // has room for any ABI's, and `waitid` sets the field that is read.
    let ended = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        let (info_at, usage_at) = (&raw mut info, usage.as_mut_ptr());
        if libc::syscall(libc::SYS_waitid, libc::P_PID, child.id(), info_at, options, usage_at) < 0
        {
            return Err(io::Error::last_os_error());
        }
        info.si_pid() != 0
    };
    let time = |at: usize| {
        Duration::from_secs(usage[at] as u64) + Duration::from_micros(usage[at + 1] as u64)
    };
    Ok(ended.then(|| [time(0), time(2)]))
}

/// The user and system time of `child`, which only Linux is asked for.
#[cfg(not(target_os = "linux"))]
pub fn times_at_exit(_child: &Child) -> io::Result<Option<[Duration; 2]>> {
    Err(io::ErrorKind::Unsupported.into())
}

/// A copy of the descriptor with this number, if the process was started with it.
#[cfg(unix)]
pub fn copy_descriptor(number: i32) -> io::Result<File> {
    // SAFETY: the calls touch no memory, and leave the original as it is, open or not.
    let control =
        |command, argument: libc::c_int| unsafe { libc::fcntl(number, command, argument) };
    // One that an exec would close was opened since, and belongs to some other part of the program.
    if control(libc::F_GETFD, 0) & libc::FD_CLOEXEC != 0 {
        return Err(io::Error::from_raw_os_error(libc::EBADF));
    }
    match control(libc::F_DUPFD_CLOEXEC, 3) {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, and nothing else owns it.
        copy => Ok(unsafe { std::os::fd::FromRawFd::from_raw_fd(copy) }),
    }
}

/// A copy of the descriptor with this number.
#[cfg(not(unix))]
pub fn copy_descriptor(_number: i32) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}
