//! The state page, mapped.

use std::ptr;
use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering, compiler_fence};

use super::instructions;
use crate::kernel::{Descriptor, Errno, Page};

const PAGE_BYTES: usize = 4096;

/// How many forks lie behind this process. Asking for the process ID would be a system call.
static FORKS: AtomicU32 = AtomicU32::new(0);

extern "C" fn count_fork() {
    FORKS.fetch_add(1, Ordering::Relaxed);
}

#[derive(Debug)]
pub(super) struct Mapping {
    start: *mut libc::c_void,
    forks: u32,
}

impl Mapping {
    pub(super) fn new(handle: Descriptor) -> Result<Self, Errno> {
        static WATCH_FORKS: Once = Once::new();
        // SAFETY: the hook only adds to an atomic.
        WATCH_FORKS.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(count_fork)) });
        // SAFETY: the kernel chooses the address, so no memory of ours is replaced.
        let start = unsafe {
            libc::mmap(ptr::null_mut(), PAGE_BYTES, libc::PROT_READ, libc::MAP_SHARED, handle.0, 0)
        };
        if start == libc::MAP_FAILED {
            return Err(std::io::Error::last_os_error().into());
        }
        Ok(Self { start, forks: FORKS.load(Ordering::Relaxed) })
    }

    /// The driver writes only on this thread's CPU, so ordering needs no more than the compiler.
    fn load<T: Default>(&self, offset: usize) -> T {
        if !offset.is_multiple_of(size_of::<T>()) || offset >= PAGE_BYTES {
            return T::default();
        }
        compiler_fence(Ordering::SeqCst);
        // SAFETY: the offset is aligned and inside the mapping, and `T` is an integer.
        let value = unsafe { self.start.byte_add(offset).cast::<T>().read_volatile() };
        compiler_fence(Ordering::SeqCst);
        value
    }
}

impl Page for Mapping {
    fn word(&self, offset: usize) -> u32 {
        self.load(offset)
    }

    fn double_word(&self, offset: usize) -> u64 {
        self.load(offset)
    }

    fn time_stamp(&self) -> u64 {
        instructions::time_stamp()
    }

    fn counter(&self, index: u32) -> u32 {
        instructions::counter(index)
    }

    fn is_inherited(&self) -> bool {
        FORKS.load(Ordering::Relaxed) != self.forks
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and nothing borrows from it.
        unsafe { libc::munmap(self.start, PAGE_BYTES) };
    }
}
