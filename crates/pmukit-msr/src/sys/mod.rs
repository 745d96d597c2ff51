//! The system calls and instructions that need `unsafe`.

#![allow(unsafe_code)]

#[cfg(all(target_os = "freebsd", any(target_arch = "x86", target_arch = "x86_64")))]
pub(crate) mod freebsd;
#[cfg(all(target_os = "linux", any(target_arch = "x86", target_arch = "x86_64")))]
pub(crate) mod linux;

/// Has `exit` call `handler`. If there is no room for it, the journal still covers the exit.
#[cfg(unix)]
pub(crate) fn at_exit(handler: extern "C" fn()) {
    // SAFETY: `handler` is a safe function that takes nothing and lives as long as the program.
    unsafe { libc::atexit(handler) };
}

#[cfg(not(unix))]
pub(crate) fn at_exit(_handler: extern "C" fn()) {}

/// The time-stamp counter of the CPU that this thread is on, or `None` off x86. It needs no device.
pub fn time_stamp() -> Option<u64> {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    // SAFETY: it touches no memory, and every supported system lets user code execute it.
    return Some(unsafe { x86::time::rdtsc() });
    #[allow(unreachable_code, reason = "reached only on the other targets")]
    None
}
