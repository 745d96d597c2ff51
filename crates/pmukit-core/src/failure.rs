//! Why the machine could not do something, and what would help.

use alloc::string::String;
use core::fmt;

/// The kind of a [`Failure`]. Each has a different remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cause {
    /// The machine has no PMU, or its hypervisor hides it.
    NoPmu,
    /// The PMU exists and lacks this event.
    NoSuchEvent,
    /// The events do not fit on the counters together.
    Conflict,
    /// Someone else holds the counters.
    Busy,
    /// `kernel.perf_event_paranoid` forbids it.
    Paranoid,
    /// The process lacks a capability.
    Capability,
    /// A seccomp filter blocks the system call.
    Seccomp,
    /// File permissions, a security module, or no right to trace the target.
    Permission,
    /// Kernel lockdown.
    Lockdown,
    /// The msr driver's `allow_writes` is off.
    WritesOff,
    /// msr-safe's allowlist lacks the register or some of its bits.
    NotAllowlisted,
    /// The driver or library is absent.
    NoDriver,
    /// The CPU has no such register, or refused the value.
    NoSuchRegister,
    /// The CPU is offline or does not exist.
    CpuOffline,
    /// The process or thread does not exist.
    TargetGone,
    /// Some of the work was done out of the counters' reach.
    Escaped,
    /// Too many open files.
    DescriptorLimit,
    /// Too much locked memory.
    MemoryLimit,
    /// This back end, or this operating system, cannot do that.
    Unsupported,
    /// The request makes no sense, or not in this state.
    Invalid,
    /// Any other error of the system.
    System,
}

impl Cause {
    /// Its name in JSON, such as `no-pmu`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::NoPmu => "no-pmu",
            Self::NoSuchEvent => "no-such-event",
            Self::Conflict => "conflict",
            Self::Busy => "busy",
            Self::Paranoid => "paranoid",
            Self::Capability => "capability",
            Self::Seccomp => "seccomp",
            Self::Permission => "permission",
            Self::Lockdown => "lockdown",
            Self::WritesOff => "writes-off",
            Self::NotAllowlisted => "not-allowlisted",
            Self::NoDriver => "no-driver",
            Self::NoSuchRegister => "no-such-register",
            Self::CpuOffline => "cpu-offline",
            Self::TargetGone => "target-gone",
            Self::Escaped => "escaped",
            Self::DescriptorLimit => "descriptor-limit",
            Self::MemoryLimit => "memory-limit",
            Self::Unsupported => "unsupported",
            Self::Invalid => "invalid",
            Self::System => "system",
        }
    }
}

/// A diagnosed failure. It prints as its message, then its remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure(alloc::boxed::Box<Diagnosis>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Diagnosis {
    cause: Cause,
    message: String,
    remedy: Option<String>,
    errno: Option<i32>,
}

impl Failure {
    /// A failure whose `message` names the thing that failed, in lower case and with no full stop.
    #[cold]
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self(Diagnosis { cause, message: message.into(), remedy: None, errno: None }.into())
    }

    /// Adds the least change that would help.
    #[must_use]
    pub fn with_remedy(mut self, remedy: impl Into<String>) -> Self {
        self.0.remedy = Some(remedy.into());
        self
    }

    /// Keeps the system's own error number.
    #[must_use]
    pub fn with_errno(mut self, errno: impl Into<Option<i32>>) -> Self {
        self.0.errno = errno.into();
        self
    }

    /// Puts `context` and a colon before the message.
    #[must_use]
    pub fn in_context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = alloc::format!("{context}: {}", self.0.message);
        self
    }

    /// The kind of failure.
    pub fn cause(&self) -> Cause {
        self.0.cause
    }

    /// What went wrong.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The least change that would help, if any would.
    pub fn remedy(&self) -> Option<&str> {
        self.0.remedy.as_deref()
    }

    /// The system's error number, if a system call failed.
    pub fn errno(&self) -> Option<i32> {
        self.0.errno
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        self.remedy().map_or(Ok(()), |remedy| write!(f, "; {remedy}"))
    }
}

impl core::error::Error for Failure {}

/// One line of a back end's report on the machine, as `pmukit doctor` shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// What was examined, such as `hardware events`.
    pub subject: &'static str,
    /// What was found, or why it does not work.
    pub outcome: Result<String, Failure>,
}
