//! What FreeBSD tells a process about itself and the machine, for want of `/proc`.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{ptr, slice};

/// The process's memory use, in bytes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Memory {
    /// The size of the address space.
    pub size: u64,
    /// What is in physical memory.
    pub resident: u64,
    /// The most that has been.
    pub peak_resident: u64,
    /// The program's code.
    pub text: u64,
    /// The main stack.
    pub stack: u64,
}

/// The process's memory use, unless the kernel refuses to tell.
pub fn memory() -> Option<Memory> {
    let name = [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_PID, std::process::id() as c_int];
    let mut process = MaybeUninit::<libc::kinfo_proc>::zeroed();
    let mut size = size_of_val(&process);
    // SAFETY: the kernel writes at most `size` bytes, and zeroes are a valid `kinfo_proc`.
    let (result, process, page) = unsafe {
        let (name, buffer) = (name.as_ptr(), process.as_mut_ptr().cast());
        let result = libc::sysctl(name, 4, buffer, &mut size, ptr::null(), 0);
        (result, process.assume_init(), libc::getpagesize() as u64)
    };
    (result == 0 && size == size_of_val(&process)).then(|| Memory {
        size: process.ki_size as u64,
        resident: process.ki_rssize as u64 * page,
        peak_resident: process.ki_rusage.ru_maxrss as u64 * 1024,
        text: process.ki_tsize as u64 * page,
        stack: process.ki_ssize as u64 * page,
    })
}

/// The value of a sysctl that is a positive `int`, such as `hw.ncpu`.
pub fn setting(name: &CStr) -> Option<u32> {
    let (mut value, mut size): (c_int, _) = (0, size_of::<c_int>());
    // SAFETY: `name` is a C string, and the kernel writes at most `size` bytes.
    let result = unsafe {
        libc::sysctlbyname(name.as_ptr(), (&raw mut value).cast(), &mut size, ptr::null(), 0)
    };
    u32::try_from(value).ok().filter(|&value| result == 0 && value > 0)
}

/// Each executable segment of the program and its shared libraries: the file, and its addresses.
pub fn code_segments() -> Vec<(PathBuf, Range<u64>)> {
    const PF_X: u32 = 1;
    type Segments = Vec<(PathBuf, Range<u64>)>;

    unsafe extern "C" fn add(object: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and `all` is the vector below.
        let (object, all) = unsafe { (&*object, &mut *all.cast::<Segments>()) };
        if object.dlpi_name.is_null() || object.dlpi_phdr.is_null() {
            return 0;
        }
        // SAFETY: they are the object's name and its `dlpi_phnum` program headers.
        let (name, headers) = unsafe {
            let headers = slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
            (CStr::from_ptr(object.dlpi_name), headers)
        };
        for header in headers {
            if header.p_type == libc::PT_LOAD && header.p_flags & PF_X != 0 {
                let start = u64::from(object.dlpi_addr.wrapping_add(header.p_vaddr));
                let path = OsStr::from_bytes(name.to_bytes()).into();
                all.push((path, start..start + u64::from(header.p_memsz)));
            }
        }
        0
    }

    let mut all = Segments::new();
    // SAFETY: `add` is called only before this returns, with our pointer.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut all).cast()) };
    all
}
