//! libpfm4, loaded at run time so that the workspace builds without it.

#![allow(unsafe_code, reason = "the peer is a C library")]

use std::ffi::{CStr, c_char, c_int};

use anyhow::{Context, Result, ensure};
use libloading::Library;

const USER_AND_KERNEL: c_int = 0b1001;
/// `PFM_OS_NONE`: the register's value alone, which is libpfm4's quickest answer.
const NO_SYSTEM: c_int = 0;

/// `pfm_pmu_encode_arg_t`.
#[repr(C)]
struct Answer {
    codes: *mut u64,
    full_name: *mut *mut c_char,
    size: usize,
    count: c_int,
    index: c_int,
}

/// The library.
#[derive(Debug)]
pub struct Libpfm {
    initialize: unsafe extern "C" fn() -> c_int,
    encode: unsafe extern "C" fn(*const c_char, c_int, c_int, *mut Answer) -> c_int,
    _library: Library,
}

impl Libpfm {
    /// Loads it, to know only the PMU called `pmu`.
    ///
    /// # Safety
    ///
    /// No other thread may be running, since the PMU is named through the environment.
    pub unsafe fn load(pmu: &str) -> Result<Self> {
        // SAFETY: the caller has no other thread, and the signatures are those of pfmlib.h.
        unsafe {
            std::env::set_var("LIBPFM_FORCE_PMU", pmu);
            let library =
                Library::new("libpfm.so.4").context("install libpfm4 (Debian: libpfm4-dev)")?;
            Ok(Self {
                initialize: *library.get(b"pfm_initialize\0")?,
                encode: *library.get(b"pfm_get_os_event_encoding\0")?,
                _library: library,
            })
        }
    }

    /// `pfm_initialize`.
    pub fn initialize(&self) -> Result<()> {
        // SAFETY: it takes nothing, and may be called more than once.
        let status = unsafe { (self.initialize)() };
        ensure!(status == 0, "pfm_initialize returned {status}");
        Ok(())
    }

    /// The event select register's value for `event`.
    #[inline]
    pub fn encode(&self, event: &CStr) -> Option<u64> {
        let mut codes = [0; 4];
        let mut answer = Answer {
            codes: codes.as_mut_ptr(),
            full_name: std::ptr::null_mut(),
            size: size_of::<Answer>(),
            count: codes.len() as c_int,
            index: 0,
        };
        // SAFETY: the string ends in a zero, and `codes` has room for `count` values.
        let status =
            unsafe { (self.encode)(event.as_ptr(), USER_AND_KERNEL, NO_SYSTEM, &mut answer) };
        (status == 0).then_some(codes[0])
    }
}
