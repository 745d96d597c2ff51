//! Every call into C.
#![allow(unsafe_code)]

mod libpmc;
#[cfg(target_os = "freebsd")]
pub mod process;

pub use libpmc::Libpmc;
pub(crate) use libpmc::SystemCall;
