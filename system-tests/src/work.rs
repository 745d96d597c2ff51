//! Work whose counts are known.

#![allow(unsafe_code, reason = "only assembly has a known number of instructions")]

/// Runs exactly `instructions` instructions, which must be even and not 0, as a loop of two.
///
/// On CPUs for which no loop is written here the number is only proportional.
#[inline(always)]
pub fn spin(instructions: u64) {
    let turns = usize::try_from(instructions / 2).expect("the count fits a register");
    assert!(turns > 0);
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    // SAFETY: the loop changes only its own register and the flags.
    unsafe {
        std::arch::asm!("2: sub {0}, 1", "jnz 2b", inout(reg) turns => _, options(nostack));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the loop changes only its own register and the flags.
    unsafe {
        std::arch::asm!("2: subs {0}, {0}, 1", "b.ne 2b", inout(reg) turns => _, options(nostack));
    }
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64")))]
    for turn in 0..turns {
        std::hint::black_box(turn);
    }
}

/// Causes one page fault for each of `pages` fresh pages.
#[cfg(target_os = "linux")]
pub fn touch_pages(pages: usize) {
    let page = rustix::param::page_size();
    let length = pages * page;
    // SAFETY: a private anonymous mapping, written within its length and then unmapped.
    unsafe {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let start = libc::mmap(std::ptr::null_mut(), length, access, flags, -1, 0);
        assert_ne!(start, libc::MAP_FAILED);
        // A huge page would serve 512 touches with one fault.
        libc::madvise(start, length, libc::MADV_NOHUGEPAGE);
        for offset in (0..length).step_by(page) {
            start.cast::<u8>().add(offset).write_volatile(1);
        }
        libc::munmap(start, length);
    }
}

/// Causes about one page fault for each of `pages` fresh pages of 4 KiB.
#[cfg(not(target_os = "linux"))]
pub fn touch_pages(pages: usize) {
    std::hint::black_box(vec![1_u8; pages * 4096]);
}
