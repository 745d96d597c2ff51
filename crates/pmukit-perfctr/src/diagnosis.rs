//! From the driver's error numbers to causes and remedies.

use pmukit_core::{Cause, Failure, ThreadId};

use crate::kernel::Errno;

/// Why the driver at `path` could not be reached.
pub(crate) fn of_probe(path: &str, errno: Errno) -> Failure {
    match errno {
        Errno::ENOENT | Errno::ENODEV | Errno::ENXIO => {
            Failure::new(Cause::NoDriver, format!("this kernel has no perfctr driver at {path}"))
                .with_remedy(
                    "perfctr is a patch for Linux 2.6; on a later kernel use the perf back end",
                )
        }
        Errno::ENOSYS => Failure::new(Cause::Unsupported, "perfctr exists only on Linux"),
        Errno::EACCES | Errno::EPERM => {
            Failure::new(Cause::Permission, format!("{path} may not be read"))
                .with_remedy(format!("as root, run `chmod a+r {path}`"))
        }
        _ => return of_request(format_args!("query {path}"), errno),
    }
    .with_errno(errno.0)
}

/// Why `thread` could not be given counters.
pub(crate) fn of_create(thread: ThreadId, errno: Errno) -> Failure {
    match errno {
        Errno::EEXIST => Failure::new(
            Cause::Busy,
            format!("thread {} has perfctr counters already", thread.0),
        )
        .with_remedy(
            "a thread can have one set at a time; close the other, or add these events to it",
        ),
        Errno::EBUSY => {
            Failure::new(Cause::Busy, "perfctr's global mode or another driver has the counters")
                .with_remedy("stop the other tool, such as OProfile")
        }
        _ => return of_request(format_args!("create counters for thread {}", thread.0), errno),
    }
    .with_errno(errno.0)
}

/// Why `thread` could not be stopped, which the driver demands of every request for it.
pub(crate) fn of_hold(thread: ThreadId, errno: Errno) -> Failure {
    match errno {
        Errno::EPERM => Failure::new(
            Cause::Permission,
            format!("perfctr must trace thread {} to count it, and may not", thread.0),
        )
        .with_remedy(
            "run as its user with no debugger on it; a thread of this process must count itself",
        ),
        Errno::ESRCH => Failure::new(Cause::TargetGone, format!("there is no thread {}", thread.0)),
        _ => return of_request(format_args!("stop thread {}", thread.0), errno),
    }
    .with_errno(errno.0)
}

/// Why any other request failed.
pub(crate) fn of_request(what: std::fmt::Arguments<'_>, errno: Errno) -> Failure {
    let cause = match errno {
        Errno::ESRCH => Cause::TargetGone,
        Errno::EBUSY => Cause::Busy,
        Errno::EMFILE | Errno::ENFILE => Cause::DescriptorLimit,
        Errno::EPERM | Errno::EACCES => Cause::Permission,
        _ => Cause::System,
    };
    Failure::new(cause, format!("perfctr could not {what}: {errno}")).with_errno(errno.0)
}
