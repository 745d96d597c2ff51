//! Opening, switching, reading and mapping an event.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::NonNull;
use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering};

use perf_event_open_sys::{bindings, ioctls};

use crate::attributes::Attributes;
use crate::place::Place;
use crate::user_read::Page;

/// `perf_event_open`, closed on exec.
pub(crate) fn open(
    attributes: &Attributes,
    place: Place,
    leader: Option<&File>,
) -> io::Result<File> {
    // A kernel that finds the structure too long writes its own size into it.
    let mut attributes = *attributes;
    let (pid, cpu) = place.arguments();
    let leader = leader.map_or(-1, File::as_raw_fd);
    let of_cgroup = place.cgroup.map_or(0, |_| bindings::PERF_FLAG_PID_CGROUP);
    let flags = (bindings::PERF_FLAG_FD_CLOEXEC | of_cgroup).into();
    // SAFETY: the kernel touches only `attributes`, within the size that its own field gives.
    match unsafe { perf_event_open_sys::perf_event_open(&mut attributes, pid, cpu, leader, flags) }
    {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, and nothing else owns it.
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
    }
}

/// Enables or disables an event, and with a leader its group.
pub(crate) fn switch(event: &File, on: bool) -> io::Result<()> {
    let request = if on { ioctls::ENABLE } else { ioctls::DISABLE };
    // SAFETY: both requests take an integer and touch no memory of ours.
    match unsafe { request(event.as_raw_fd(), 0) } {
        ..0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Reads an event's words, and returns how many there were.
#[inline]
pub(crate) fn read(event: &File, words: &mut [u64]) -> io::Result<usize> {
    // SAFETY: the same memory, borrowed for as long, and any bytes make valid words.
    let bytes = unsafe {
        std::slice::from_raw_parts_mut(words.as_mut_ptr().cast::<u8>(), size_of_val(words))
    };
    Ok(rustix::io::read(event, bytes)? / size_of::<u64>())
}

static FORKS: AtomicU32 = AtomicU32::new(0);

/// Tells the process that opened an event from a child that it forked later.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Opener(u32);

impl Opener {
    pub(crate) fn current() -> Self {
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }
        static REGISTERED: Once = Once::new();
        REGISTERED.call_once(|| {
            // SAFETY: the handler only adds to an atomic, which is allowed after a fork.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        });
        Self(FORKS.load(Ordering::Relaxed))
    }

    #[inline]
    pub(crate) fn is_current(self) -> bool {
        self.0 == FORKS.load(Ordering::Relaxed)
    }
}

/// An event's first page, mapped. The raw pointer keeps it on the thread that the event counts.
#[derive(Debug)]
pub(crate) struct MappedPage {
    page: NonNull<Page>,
    opener: Opener,
}

impl MappedPage {
    pub(crate) fn new(event: &File) -> Option<Self> {
        let (length, opener) = (rustix::param::page_size(), Opener::current());
        // Writable only because an atomic load from read-only memory is not defined everywhere.
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping, at an address that the kernel picks.
        let start = unsafe {
            libc::mmap(std::ptr::null_mut(), length, access, libc::MAP_SHARED, event.as_raw_fd(), 0)
        };
        let page = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED)?;
        Some(Self { page, opener })
    }

    /// The page, except in a forked child, which does not inherit the mapping.
    #[inline]
    pub(crate) fn get(&self) -> Option<&Page> {
        if !self.opener.is_current() {
            return None;
        }
        // SAFETY: the mapping lasts as long as `self` in the opener, and every field is atomic.
        Some(unsafe { self.page.as_ref() })
    }
}

impl Drop for MappedPage {
    fn drop(&mut self) {
        if self.opener.is_current() {
            // SAFETY: this is the mapping that `new` made, and no borrow of it is left.
            unsafe { libc::munmap(self.page.as_ptr().cast(), rustix::param::page_size()) };
        }
    }
}
