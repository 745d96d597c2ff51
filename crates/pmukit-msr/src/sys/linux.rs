//! Linux on x86: msr-safe's batch call, byte-range locks and `rdpmc`.

use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::fd::AsRawFd;

use pmukit_core::{CpuNumber, RdpmcIndex, RegisterAddress};

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct BatchOperation {
    cpu: u16,
    is_read: u16,
    negative_errno: i32,
    register: u32,
    padding: u32,
    data: u64,
    write_mask: u64,
}

#[repr(C)]
struct BatchRequest {
    count: u32,
    version: u32,
    /// A pointer, as the 64-bit kernel lays it out.
    operations: u64,
}

const _: () = assert!(size_of::<BatchOperation>() == 32 && offset_of!(BatchOperation, data) == 16);
const _: () = assert!(size_of::<BatchRequest>() == 16);
const BATCH_IOCTL: u32 = 0xc010_63a2;
const MSR_SAFE_1_8_0: u32 = 0x01_08_00;

/// Reads `addresses` in one call on /dev/cpu/msr_batch. `None` if any part of that fails.
pub(crate) fn read_batch(
    batch: &File,
    cpu: CpuNumber,
    addresses: &[RegisterAddress],
) -> Option<Vec<u64>> {
    let read = BatchOperation { cpu: cpu.0.try_into().ok()?, is_read: 1, ..Default::default() };
    let mut operations: Vec<_> =
        addresses.iter().map(|address| BatchOperation { register: address.0, ..read }).collect();
    let mut request = BatchRequest {
        count: operations.len().try_into().ok()?,
        version: MSR_SAFE_1_8_0,
        operations: operations.as_mut_ptr().expose_provenance() as u64,
    };
    // SAFETY: the request points to `count` operations of the driver's layout, and both outlive
    // the call.
    let status = unsafe { libc::ioctl(batch.as_raw_fd(), BATCH_IOCTL as _, &raw mut request) };
    let succeeded = status == 0 && operations.iter().all(|done| done.negative_errno == 0);
    succeeded.then(|| operations.iter().map(|done| done.data).collect())
}

/// Locks or unlocks one byte of `file` without waiting. The lock belongs to the open file.
pub(crate) fn set_byte_lock(file: &File, byte: u8, lock: bool) -> io::Result<()> {
    let mut range = libc::flock {
        l_type: if lock { libc::F_WRLCK } else { libc::F_UNLCK } as _,
        l_whence: libc::SEEK_SET as _,
        l_start: byte.into(),
        l_len: 1,
        l_pid: 0,
    };
    // SAFETY: F_OFD_SETLK takes a `flock`, and `range` outlives the call.
    match unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &raw mut range) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// The caller has checked that the kernel allows `rdpmc` and that the counter exists. Otherwise
/// the process gets SIGSEGV.
pub(crate) fn rdpmc(index: RdpmcIndex) -> u64 {
    let (low, high): (u32, u32);
    // SAFETY: it only writes the two registers named. Its fault ends the process, and is no
    // undefined behaviour.
    unsafe {
        std::arch::asm!("rdpmc", in("ecx") index.0, out("eax") low, out("edx") high, options(nostack));
    }
    u64::from(high) << 32 | u64::from(low)
}
