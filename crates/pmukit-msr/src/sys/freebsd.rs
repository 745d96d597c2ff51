//! FreeBSD on x86: the ioctls of `sys/cpuctl.h`, and the boot ID.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use pmukit_core::RegisterAddress;

#[repr(C)]
struct MsrArguments {
    register: u32,
    data: u64,
}

#[repr(C)]
struct CpuidArguments {
    leaf: u32,
    subleaf: u32,
    data: [u32; 4],
}

const RDMSR: u8 = 1;
const WRMSR: u8 = 2;
const CPUID_COUNT: u8 = 7;

/// `_IOWR('c', number, T)`.
const fn request<T>(number: u8) -> libc::c_ulong {
    (0xc000_6300 | size_of::<T>() << 16 | number as usize) as _
}

const _: () = assert!(request::<CpuidArguments>(CPUID_COUNT) == 0xc018_6307);
const _: () = assert!(
    request::<MsrArguments>(RDMSR)
        == if cfg!(target_arch = "x86_64") { 0xc010_6301 } else { 0xc00c_6301 }
);

/// `T` is one of the structures above, for which any bytes are a value.
fn call<T>(file: &File, number: u8, mut arguments: T) -> io::Result<T> {
    // SAFETY: the request encodes the size of `T`, so the kernel copies exactly `arguments`.
    match unsafe { libc::ioctl(file.as_raw_fd(), request::<T>(number), &raw mut arguments) } {
        0 => Ok(arguments),
        _ => Err(io::Error::last_os_error()),
    }
}

pub(crate) fn read_msr(file: &File, address: RegisterAddress) -> io::Result<u64> {
    Ok(call(file, RDMSR, MsrArguments { register: address.0, data: 0 })?.data)
}

pub(crate) fn write_msr(file: &File, address: RegisterAddress, data: u64) -> io::Result<()> {
    call(file, WRMSR, MsrArguments { register: address.0, data }).map(drop)
}

pub(crate) fn cpuid(file: &File, leaf: u32, subleaf: u32) -> io::Result<[u32; 4]> {
    Ok(call(file, CPUID_COUNT, CpuidArguments { leaf, subleaf, data: [0; 4] })?.data)
}

pub(crate) fn boot_id() -> io::Result<u128> {
    let mut id = [0_u8; 16];
    let mut length = id.len();
    let (name, buffer) = (c"kern.boot_id".as_ptr(), id.as_mut_ptr().cast());
    // SAFETY: `buffer` has `length` bytes, and no new value is passed.
    match unsafe { libc::sysctlbyname(name, buffer, &raw mut length, std::ptr::null(), 0) } {
        0 => Ok(u128::from_be_bytes(id)),
        _ => Err(io::Error::last_os_error()),
    }
}
