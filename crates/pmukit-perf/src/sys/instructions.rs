//! Reading counters and the clock without the kernel.
//!
//! None of the blocks is `nomem`, so the compiler keeps each between the loads of the page's lock.

use crate::user_read::Hardware;

/// The CPU that the caller runs on. Only [`Page`](crate::user_read::Page) drives it, and only with
/// what the kernel has published there.
pub(crate) struct ThisCpu;

#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
impl Hardware for ThisCpu {
    #[inline(always)]
    fn counter(&self, number: u32) -> Option<u64> {
        let (low, high): (u32, u32);
        // SAFETY: the page grants `rdpmc` and named this counter. The fences keep the region's
        // instructions on their own side of the read.
        unsafe {
            std::arch::asm!("lfence", "rdpmc", "lfence", in("ecx") number, out("eax") low, out("edx") high, options(nostack, preserves_flags));
        }
        Some(u64::from(high) << 32 | u64::from(low))
    }

    #[inline(always)]
    fn clock(&self) -> u64 {
        let (low, high): (u32, u32);
        // SAFETY: the page grants the time-stamp counter.
        unsafe {
            std::arch::asm!("rdtsc", out("eax") low, out("edx") high, options(nostack, preserves_flags));
        }
        u64::from(high) << 32 | u64::from(low)
    }
}

#[cfg(target_arch = "aarch64")]
impl Hardware for ThisCpu {
    #[inline(always)]
    fn counter(&self, number: u32) -> Option<u64> {
        // The register is part of the instruction, so each counter needs its own.
        macro_rules! read_one_of {
            ($($number:literal)*) => {
                match number {
                    $($number => read!(concat!("pmevcntr", $number, "_el0")),)*
                    31 => read!("pmccntr_el0"),
                    _ => return None,
                }
            };
        }
        macro_rules! read {
            ($register:expr) => {{
                let value: u64;
                // SAFETY: the page grants user access and named this counter.
                unsafe {
                    std::arch::asm!("isb", concat!("mrs {}, ", $register), out(reg) value, options(nostack, preserves_flags));
                }
                value
            }};
        }
        Some(
            read_one_of!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30),
        )
    }

    #[inline(always)]
    fn clock(&self) -> u64 {
        let value: u64;
        // SAFETY: the page grants the virtual timer.
        unsafe {
            std::arch::asm!("mrs {}, cntvct_el0", out(reg) value, options(nostack, preserves_flags));
        }
        value
    }
}

#[cfg(not(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64")))]
impl Hardware for ThisCpu {
    fn counter(&self, _: u32) -> Option<u64> {
        None
    }

    fn clock(&self) -> u64 {
        0
    }
}
