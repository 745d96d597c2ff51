//! The driver's error numbers, and what each means for the user.

use std::io;

use pmukit_core::{Cause, Failure};

/// An error number as FreeBSD counts them, on whichever system this runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Errno(i32);

impl Errno {
    const PERM: Self = Self(1);
    const NOENT: Self = Self(2);
    const SRCH: Self = Self(3);
    const NXIO: Self = Self(6);
    const ACCES: Self = Self(13);
    const BUSY: Self = Self(16);
    pub(crate) const EXIST: Self = Self(17);
    pub(crate) const INVAL: Self = Self(22);
    pub(crate) const OPNOTSUPP: Self = Self(45);
    const PROGMISMATCH: Self = Self(75);

    pub(crate) fn last() -> Self {
        Self(io::Error::last_os_error().raw_os_error().unwrap_or_default())
    }

    pub(crate) fn from_raw(number: i32) -> Self {
        Self(number)
    }

    /// `pmc_init` failed.
    pub(crate) fn at_init(self) -> Failure {
        match self {
            Self::NOENT => self
                .failure(Cause::NoDriver, "the hwpmc driver is not loaded")
                .with_remedy("run `kldload hwpmc` as root"),
            Self::PROGMISMATCH => self
                .failure(Cause::NoDriver, "libpmc and the hwpmc driver are of different releases")
                .with_remedy("run a kernel and a userland of the same release"),
            _ => self.unexpected("initialise libpmc"),
        }
    }

    /// An allocation failed for a reason other than its event.
    pub(crate) fn at_allocate(self, cpu: i32) -> Failure {
        match self {
            Self::PERM => self.failure(Cause::Permission, "hwpmc lets only root count CPUs").with_remedy(
                "outside a jail, run as root or set `sysctl security.bsd.unprivileged_syspmcs=1`",
            ),
            Self::NXIO => self.failure(Cause::CpuOffline, format!("CPU {cpu} is not active")),
            _ => self.unexpected("allocate a counter"),
        }
    }

    pub(crate) fn at_attach(self, process: i32) -> Failure {
        match self {
            Self::SRCH => self.failure(Cause::TargetGone, format!("there is no process {process}")),
            Self::PERM | Self::ACCES => self
                .failure(Cause::Permission, format!("no right to debug process {process}"))
                .with_remedy("run as its owner, or as root"),
            Self::BUSY => self
                .failure(Cause::Busy, format!("another program is counting process {process}"))
                .with_remedy("stop that program"),
            _ => self.unexpected(&format!("attach to process {process}")),
        }
    }

    pub(crate) fn at_start(self) -> Failure {
        match self {
            Self::SRCH => self.failure(Cause::TargetGone, "every counted process has exited"),
            _ => self.unexpected("start a counter"),
        }
    }

    pub(crate) fn unexpected(self, action: &str) -> Failure {
        let error = io::Error::from_raw_os_error(self.0);
        self.failure(Cause::System, format!("hwpmc cannot {action}: {error}"))
    }

    fn failure(self, cause: Cause, message: impl Into<String>) -> Failure {
        Failure::new(cause, message).with_errno(self.0)
    }
}
