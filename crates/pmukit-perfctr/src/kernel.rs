//! The seam at the system call: all that this crate asks of the operating system and the processor.
//!
//! [`Perfctr::new`](crate::Perfctr::new) uses the real ones. A test gives
//! [`Perfctr::with_kernel`](crate::Perfctr::with_kernel) a stand-in, which then sees the very
//! request numbers and bytes that the driver would.

use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{fmt, io};

use pmukit_core::{ProcessId, ThreadId};

pub use crate::ledger::Ledger;
pub use crate::overflow::Listener;

/// One of Linux's error numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

#[allow(missing_docs, reason = "errno(3) has them")]
impl Errno {
    pub const EPERM: Self = Self(1);
    pub const ENOENT: Self = Self(2);
    pub const ESRCH: Self = Self(3);
    pub const EIO: Self = Self(5);
    pub const ENXIO: Self = Self(6);
    pub const EACCES: Self = Self(13);
    pub const EBUSY: Self = Self(16);
    pub const EEXIST: Self = Self(17);
    pub const ENODEV: Self = Self(19);
    pub const EINVAL: Self = Self(22);
    pub const ENFILE: Self = Self(23);
    pub const EMFILE: Self = Self(24);
    pub const ENOSYS: Self = Self(38);
    pub const EPROTO: Self = Self(71);
    pub const EOVERFLOW: Self = Self(75);
}

impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        io::Error::from_raw_os_error(self.0).fmt(f)
    }
}

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        error.raw_os_error().map_or(Self::EIO, Self)
    }
}

/// An open file descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Descriptor(pub i32);

/// The argument of one of version 2.6's ioctls.
#[derive(Debug)]
pub enum Argument<'a> {
    /// An integer, or 0 for a request that takes nothing.
    Value(u32),
    /// A pointer to these words.
    Words(&'a mut [u32]),
}

/// The arguments of one of version 2.7's four system calls.
#[derive(Debug)]
pub enum Call<'a> {
    /// A thread, or 0 for the caller, and whether to create its counters.
    Open(u32, bool),
    /// A handle and a command.
    Control(Descriptor, u32),
    /// A handle, a domain and its contents.
    Write(Descriptor, u32, &'a [u8]),
    /// A handle, a domain and room for its contents.
    Read(Descriptor, u32, &'a mut [u8]),
}

/// What a signal handler learns of an overflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal {
    /// `si_code`.
    pub code: i32,
    /// The mask of slots that overflowed, if `code` is the driver's.
    pub slots: u32,
    /// The interrupted instruction.
    pub address: u64,
}

/// The operating system. A [`Listener`] calls `ioctl`, `call` and `now` from a signal handler.
pub trait Kernel: fmt::Debug + Send + Sync {
    /// Opens `/dev/perfctr` read-only.
    fn open_device(&self) -> Result<Descriptor, Errno>;

    /// `ioctl`, with its result.
    fn ioctl(&self, file: Descriptor, request: u32, argument: Argument<'_>) -> Result<i32, Errno>;

    /// The text of a file in `/sys/class/perfctr`.
    fn attribute(&self, name: &str) -> Result<String, Errno>;

    /// The kernel's release, such as `2.6.22-14-powerpc64`.
    fn release(&self) -> String;

    /// The system call with this number, with its result.
    fn call(&self, number: u32, call: Call<'_>) -> Result<i32, Errno>;

    /// Marks a descriptor to be closed at `exec`.
    fn close_on_exec(&self, file: Descriptor) -> Result<(), Errno>;

    /// `close`.
    fn close(&self, file: Descriptor);

    /// Maps a handle's state page, shared and read-only.
    fn map(&self, handle: Descriptor) -> Result<Box<dyn Page>, Errno>;

    /// The calling process and thread.
    fn caller(&self) -> (ProcessId, ThreadId);

    /// The threads that a process has now.
    fn threads_of(&self, process: ProcessId) -> Result<Vec<ThreadId>, Errno>;

    /// Becomes a thread's tracer, and waits until it has stopped.
    fn hold(&self, thread: ThreadId) -> Result<(), Errno>;

    /// Ends a [`Kernel::hold`].
    fn let_go(&self, thread: ThreadId);

    /// Hands the calling thread's overflow signals to `listener`, or to no one, and returns the
    /// signal's number. `EBUSY` means that the program handles that signal itself.
    fn listen(&self, listener: Option<Arc<Listener>>) -> Result<i32, Errno>;

    /// This process's one record of its handles.
    fn ledger(&self) -> &Ledger {
        static LEDGER: LazyLock<Ledger> = LazyLock::new(Ledger::default);
        &LEDGER
    }

    /// How many fixed counters CPUID leaf 0xA reports. It means something only on an Atom.
    fn fixed_counters(&self) -> u8 {
        pmukit_x86::cpuid::native().map_or(0, |cpuid| cpuid(0xa, 0).edx as u8 & 0x1f)
    }

    /// The monotonic clock.
    fn now(&self) -> Duration;
}

/// A mapped state page, and the instructions that bring its sums up to date. Dropping it unmaps it.
pub trait Page: fmt::Debug {
    /// The word at this byte offset, read anew from memory.
    fn word(&self, offset: usize) -> u32;

    /// The same for 64 bits, which need not be read at once.
    fn double_word(&self, offset: usize) -> u64;

    /// `rdtsc`, or PowerPC's time base.
    fn time_stamp(&self) -> u64;

    /// The low 32 bits of `rdpmc` with this index, or of the PowerPC counter with this number from 0.
    fn counter(&self, index: u32) -> u32;

    /// Whether the caller is a forked child, which has the page and not the counters.
    fn is_inherited(&self) -> bool;
}
