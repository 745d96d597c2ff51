//! The real [`Kernel`](crate::kernel::Kernel). All of this crate's `unsafe` is under this module.

#![allow(unsafe_code)]

#[cfg_attr(
    not(all(
        target_os = "linux",
        any(target_arch = "x86", target_arch = "x86_64", target_arch = "powerpc64")
    )),
    path = "elsewhere.rs"
)]
mod linux;

/// The operating system that this program runs on.
#[derive(Debug)]
pub(crate) struct Host;
