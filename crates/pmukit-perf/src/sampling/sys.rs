//! The system calls of sampling, and its signal handler.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

use perf_event_open_sys::bindings::perf_event_mmap_page as ControlPage;
use perf_event_open_sys::ioctls;
use pmukit_core::sample::SignalSafe;
use rustix::param::page_size;

use super::Ring;
use super::sampler::Sampler;
use crate::sys::Opener;

fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// The number by which an event's records name it.
pub(super) fn identifier(event: &File) -> io::Result<u64> {
    let mut identifier = 0;
    // SAFETY: the kernel writes one u64 through the pointer.
    checked(unsafe { ioctls::ID(event.as_raw_fd(), &mut identifier) })?;
    Ok(identifier)
}

/// Sends an event's records to the buffer that `owner` has mapped.
pub(super) fn redirect(event: &File, owner: &File) -> io::Result<()> {
    // SAFETY: the request takes a descriptor and touches no memory of ours.
    checked(unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), owner.as_raw_fd()) }).map(drop)
}

/// An event's control page and ring.
#[derive(Debug)]
pub(crate) struct MappedRing {
    start: NonNull<AtomicU64>,
    page_words: usize,
    words: usize,
    opener: Opener,
}

// SAFETY: the mapping belongs to the process, and is reached only through atomics.
unsafe impl Send for MappedRing {}

impl MappedRing {
    /// `pages` is a power of two.
    pub(crate) fn new(event: &File, pages: usize) -> io::Result<Self> {
        let page_words = page_size() / size_of::<u64>();
        // A ring that is mapped read-only overwrites what has not been read.
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let (length, event) = ((1 + pages) * page_size(), event.as_raw_fd());
        // SAFETY: a new mapping, at an address that the kernel picks.
        let start =
            unsafe { libc::mmap(ptr::null_mut(), length, access, libc::MAP_SHARED, event, 0) };
        let start = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED);
        let start = start.ok_or_else(io::Error::last_os_error)?;
        Ok(Self { start, page_words, words: (1 + pages) * page_words, opener: Opener::current() })
    }

    /// [`Ring::drain`], at the speed that copies of stacks need.
    pub(super) fn drain(&self, room: &mut [u8], each: impl FnMut(&[u8])) -> bool {
        let copy = |from: &[AtomicU64], to: &mut [[u8; 8]]| {
            // SAFETY: an atomic has the layout of its bytes. These lie between the ring's tail and
            // head, where the kernel writes nothing.
            to.copy_from_slice(unsafe {
                std::slice::from_raw_parts(from.as_ptr().cast(), from.len())
            });
        };
        self.get().is_none_or(|ring| ring.drain_by(copy, room, each))
    }

    /// The ring, except in a forked child, which does not inherit the mapping.
    pub(crate) fn get(&self) -> Option<Ring<'_>> {
        const HEAD: usize = std::mem::offset_of!(ControlPage, data_head) / size_of::<u64>();
        const TAIL: usize = std::mem::offset_of!(ControlPage, data_tail) / size_of::<u64>();
        const _: () = assert!(HEAD == 1024 / 8 && TAIL == 1032 / 8);

        self.opener.is_current().then(|| {
            // SAFETY: the mapping is this long and lasts as long as `self`; atomics let the kernel
            // write to it meanwhile.
            let words = unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.words) };
            Ring { head: &words[HEAD], tail: &words[TAIL], data: &words[self.page_words..] }
        })
    }
}

impl Drop for MappedRing {
    fn drop(&mut self) {
        if self.opener.is_current() {
            // SAFETY: this is the mapping that `new` made, and no borrow of it is left.
            unsafe { libc::munmap(self.start.as_ptr().cast(), self.words * size_of::<u64>()) };
        }
    }
}

/// Not a real-time signal: when their queue is full the kernel sends SIGIO, which kills. That
/// SIGPROFs merge does no harm, since the samples wait in the ring.
const SIGNAL: c_int = libc::SIGPROF;

/// Has the calling thread signalled whenever `event` overflows.
pub(super) fn signal_this_thread(event: &File) -> io::Result<()> {
    const F_SETSIG: c_int = 10;
    const F_SETOWN_EX: c_int = 15;
    const F_OWNER_TID: c_int = 0;

    let owner: [c_int; 2] = [F_OWNER_TID, rustix::thread::gettid().as_raw_nonzero().get()];
    let event = event.as_raw_fd();
    // SAFETY: F_SETOWN_EX reads two ints through the pointer; the other commands take integers.
    unsafe {
        checked(libc::fcntl(event, F_SETOWN_EX, owner.as_ptr()))?;
        checked(libc::fcntl(event, F_SETSIG, SIGNAL))?;
        checked(libc::fcntl(event, libc::F_SETFL, libc::O_ASYNC)).map(drop)
    }
}

/// Installs our handler for good, since a signal can arrive after its event is closed. Returns
/// false, and changes nothing, if the program has a handler of its own.
pub(super) fn install_handler() -> io::Result<bool> {
    static HANDLER: extern "C" fn(c_int) = on_signal;
    // SAFETY: all zeros is a valid `sigaction`, with an empty mask.
    let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
    // SAFETY: this only writes the current action to `action`.
    checked(unsafe { libc::sigaction(SIGNAL, ptr::null(), &mut action) })?;
    let ours = HANDLER as libc::sighandler_t;
    if ![libc::SIG_DFL, libc::SIG_IGN, ours].contains(&action.sa_sigaction) {
        return Ok(false);
    }
    (action.sa_sigaction, action.sa_flags) = (ours, libc::SA_RESTART);
    // SAFETY: the handler has the signature that these flags call for, and is async-signal-safe.
    checked(unsafe { libc::sigaction(SIGNAL, &action, ptr::null_mut()) })?;
    Ok(true)
}

type Listening = (Sampler, &'static dyn SignalSafe);

pub(super) const MOST_LISTENERS: usize = 32;

thread_local! {
    /// Constant and without a destructor, so that the handler can reach it at any time.
    static LISTENERS: [AtomicPtr<Listening>; MOST_LISTENERS] =
        const { [const { AtomicPtr::new(ptr::null_mut()) }; MOST_LISTENERS] };
}

extern "C" fn on_signal(_: c_int) {
    // SAFETY: errno's address is valid on this thread.
    let errno = unsafe { libc::__errno_location().read() };
    LISTENERS.with(|slots| {
        for slot in slots {
            // SAFETY: a `Listener` empties its slot before it frees the memory, and does so on
            // this thread, which stands still while the handler runs.
            if let Some((sampler, callback)) = unsafe { slot.load(Ordering::Acquire).as_ref() } {
                sampler.drain_samples(&mut [0; 64], &mut |sample| callback.on_overflow(sample));
            }
        }
    });
    // SAFETY: as above.
    unsafe { libc::__errno_location().write(errno) };
}

/// A sampler that this thread's signal handler drains. The pointer keeps it on this thread.
#[derive(Debug)]
pub(super) struct Listener {
    listening: NonNull<Listening>,
    slot: usize,
}

impl Listener {
    /// `None` if the thread has [`MOST_LISTENERS`] already.
    pub(super) fn new(sampler: Sampler, callback: &'static dyn SignalSafe) -> Option<Self> {
        LISTENERS.with(|slots| {
            let slot = slots.iter().position(|slot| slot.load(Ordering::Relaxed).is_null())?;
            let listening = NonNull::from(Box::leak(Box::new((sampler, callback))));
            slots[slot].store(listening.as_ptr(), Ordering::Release);
            Some(Self { listening, slot })
        })
    }

    pub(super) fn sampler(&self) -> &Sampler {
        // SAFETY: the memory lasts as long as `self`, and is only ever shared.
        unsafe { &self.listening.as_ref().0 }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        LISTENERS.with(|slots| slots[self.slot].swap(ptr::null_mut(), Ordering::AcqRel));
        // SAFETY: this is the box that `new` leaked, and the handler can no longer find it.
        drop(unsafe { Box::from_raw(self.listening.as_ptr()) });
    }
}
