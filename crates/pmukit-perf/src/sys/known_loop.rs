//! A loop whose counts are known. Only machine code has such counts.

use std::num::NonZeroU32;

/// Runs so many turns of a loop of two instructions, one of which is a branch. `None` on an
/// architecture for which there is no such loop.
pub const KNOWN_LOOP: Option<fn(NonZeroU32)> = LOOP;

#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
const LOOP: Option<fn(NonZeroU32)> = Some(|turns| {
    // SAFETY: the loop changes only its own register and the flags.
    unsafe {
        std::arch::asm!("2: sub {0:e}, 1", "jnz 2b", inout(reg) turns.get() => _, options(nostack));
    }
});

#[cfg(target_arch = "aarch64")]
const LOOP: Option<fn(NonZeroU32)> = Some(|turns| {
    // SAFETY: the loop changes only its own register and the flags.
    unsafe {
        std::arch::asm!("2: subs {0:w}, {0:w}, 1", "b.ne 2b", inout(reg) turns.get() => _, options(nostack));
    }
});

/// Rust 1.93 has no stable assembly for POWER, so the instructions are data among the code.
#[cfg(all(target_arch = "powerpc64", target_abi = "elfv2"))]
const LOOP: Option<fn(NonZeroU32)> = Some(|turns| {
    /// `2: addic. r3, r3, -1`, `bne 2b`, `blr`.
    #[unsafe(link_section = ".text.pmukit_known_loop")]
    static CODE: [u32; 3] = [0x3463_ffff, 0x4082_fffc, 0x4e80_0020];
    // SAFETY: the section is executable, and in this ABI a function's address is that of its code.
    // The code changes only its argument's register, the carry and CR0, none of which a call keeps.
    let run: extern "C" fn(u64) = unsafe { std::mem::transmute(CODE.as_ptr()) };
    run(turns.get().into());
});

#[cfg(not(any(
    target_arch = "x86",
    target_arch = "x86_64",
    target_arch = "aarch64",
    all(target_arch = "powerpc64", target_abi = "elfv2")
)))]
const LOOP: Option<fn(NonZeroU32)> = None;
