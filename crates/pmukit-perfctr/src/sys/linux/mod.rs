//! The system calls.

mod instructions;
mod page;
mod signal;
#[cfg(test)]
mod tests;
mod trace;

use std::ffi::c_long;
use std::fs::{self, File};
use std::io;
use std::os::fd::IntoRawFd;
use std::sync::Arc;
use std::time::Duration;

use pmukit_core::{ProcessId, ThreadId};
use rustix::time::{ClockId, clock_gettime};

use super::Host;
use crate::kernel::{Argument, Call, Descriptor, Errno, Kernel, Listener, Page};

fn checked(result: impl Into<i64>) -> Result<i32, Errno> {
    match result.into() {
        -1 => Err(io::Error::last_os_error().into()),
        result => Ok(result as i32),
    }
}

// `Host` is private, so the only descriptors, requests and buffers that reach it are the `driver`
// module's: each descriptor is open and ours, and each buffer has the size that it declares.
impl Kernel for Host {
    fn open_device(&self) -> Result<Descriptor, Errno> {
        Ok(Descriptor(File::open("/dev/perfctr")?.into_raw_fd()))
    }

    fn ioctl(&self, file: Descriptor, request: u32, argument: Argument<'_>) -> Result<i32, Errno> {
        let request = request as libc::Ioctl;
        checked(match argument {
            // SAFETY: such a request takes an integer, and touches no memory of ours.
            Argument::Value(value) => unsafe {
                libc::ioctl(file.0, request, libc::c_ulong::from(value))
            },
            // SAFETY: the driver stays within the length that the request or the buffer declares.
            Argument::Words(words) => unsafe { libc::ioctl(file.0, request, words.as_mut_ptr()) },
        })
    }

    fn attribute(&self, name: &str) -> Result<String, Errno> {
        Ok(fs::read_to_string(format!("/sys/class/perfctr/{name}"))?)
    }

    fn release(&self) -> String {
        rustix::system::uname().release().to_string_lossy().into_owned()
    }

    fn call(&self, number: u32, call: Call<'_>) -> Result<i32, Errno> {
        if !cfg!(all(target_arch = "powerpc64", target_endian = "big")) {
            return Err(Errno::ENOSYS);
        }
        let file = |file: Descriptor| file.0 as usize;
        let arguments = match call {
            Call::Open(thread, create) => [thread as usize, create.into(), 0, 0],
            Call::Control(handle, command) => [file(handle), command as usize, 0, 0],
            Call::Write(handle, domain, bytes) => {
                [file(handle), domain as usize, bytes.as_ptr().expose_provenance(), bytes.len()]
            }
            Call::Read(handle, domain, bytes) => {
                [file(handle), domain as usize, bytes.as_mut_ptr().expose_provenance(), bytes.len()]
            }
        };
        let [first, second, third, fourth] = arguments;
        // SAFETY: sysfs has shown that these numbers are perfctr's calls, and a pointer among the
        // arguments comes with the length of a buffer that outlives the call.
        checked(unsafe { libc::syscall(number as c_long, first, second, third, fourth) })
    }

    fn close_on_exec(&self, file: Descriptor) -> Result<(), Errno> {
        // SAFETY: this command takes an integer.
        checked(unsafe { libc::fcntl(file.0, libc::F_SETFD, libc::FD_CLOEXEC) }).map(drop)
    }

    fn close(&self, file: Descriptor) {
        // SAFETY: the caller owns the descriptor, and does not use it again.
        unsafe { libc::close(file.0) };
    }

    fn map(&self, handle: Descriptor) -> Result<Box<dyn Page>, Errno> {
        Ok(Box::new(page::Mapping::new(handle)?))
    }

    fn caller(&self) -> (ProcessId, ThreadId) {
        let thread = rustix::thread::gettid().as_raw_nonzero().get();
        (ProcessId(std::process::id()), ThreadId(thread.cast_unsigned()))
    }

    fn threads_of(&self, process: ProcessId) -> Result<Vec<ThreadId>, Errno> {
        let mut threads = Vec::new();
        for entry in fs::read_dir(format!("/proc/{}/task", process.0))? {
            threads.extend(
                entry?.file_name().to_str().and_then(|name| name.parse().ok()).map(ThreadId),
            );
        }
        Ok(threads)
    }

    fn hold(&self, thread: ThreadId) -> Result<(), Errno> {
        trace::hold(thread)
    }

    fn let_go(&self, thread: ThreadId) {
        trace::let_go(thread);
    }

    fn listen(&self, listener: Option<Arc<Listener>>) -> Result<i32, Errno> {
        signal::listen(listener)
    }

    fn now(&self) -> Duration {
        clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
    }
}
