//! What the kernel has charged to this process and to its children.

/// Whose usage is meant.
#[derive(Clone, Copy, Debug)]
pub enum Whose {
    /// This process's.
    Own,
    /// That of the children that have been waited for.
    Children,
}

/// Resources used so far.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// User and system time.
    pub cpu_seconds: f64,
    /// The largest resident size. It includes what a process had before its `exec`.
    pub peak_bytes: f64,
}

/// `getrusage`.
#[cfg(unix)]
#[allow(unsafe_code, reason = "the standard library has no resource usage")]
pub fn usage(whose: Whose) -> Usage {
    let who = match whose {
        Whose::Own => libc::RUSAGE_SELF,
        Whose::Children => libc::RUSAGE_CHILDREN,
    };
    // SAFETY: all zeros is a valid `rusage`, and the call writes only to that.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(who, &mut usage);
        usage
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Usage {
        cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
        peak_bytes: usage.ru_maxrss as f64 * 1024.0,
    }
}

/// Nothing is known here.
#[cfg(not(unix))]
pub fn usage(_: Whose) -> Usage {
    Usage { cpu_seconds: f64::NAN, peak_bytes: f64::NAN }
}
