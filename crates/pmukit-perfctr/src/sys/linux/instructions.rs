//! The instructions that read the clock and the counters in user mode.

#[cfg(target_arch = "powerpc64")]
pub(super) use powerpc::{counter, time_stamp};
#[cfg(not(target_arch = "powerpc64"))]
pub(super) use x86::{counter, time_stamp};

#[cfg(not(target_arch = "powerpc64"))]
mod x86 {
    use std::arch::asm;

    pub(crate) fn time_stamp() -> u64 {
        let (low, high): (u32, u32);
        // SAFETY: it writes only these two registers, and the driver has reported that it exists.
        unsafe {
            asm!("rdtsc", out("eax") low, out("edx") high, options(nostack, preserves_flags))
        };
        u64::from(high) << 32 | u64::from(low)
    }

    pub(crate) fn counter(index: u32) -> u32 {
        let low;
        // SAFETY: it writes only these two registers. The driver has reported that user code may
        // run it, and has accepted this index in the thread's control.
        unsafe {
            asm!("rdpmc", in("ecx") index, out("eax") low, out("edx") _, options(nostack, preserves_flags));
        }
        low
    }
}

/// Our minimum Rust has no inline assembly for PowerPC, so each read is a function of two
/// instructions, spelt as numbers.
#[cfg(target_arch = "powerpc64")]
mod powerpc {
    const TIME_BASE: u32 = 268;
    /// The read-only user alias of PMC1, which those of PMC2 to PMC8 follow.
    const USER_PMC1: u32 = 771;

    type Function = [u32; 2];

    /// `mfspr r3, SPR` and `blr`. The instruction holds the two halves of the number swapped.
    const fn reading(spr: u32) -> Function {
        [0x7c60_02a6 | (spr & 0x1f) << 16 | (spr >> 5) << 11, 0x4e80_0020]
    }

    /// The time base's function, then each counter's.
    #[unsafe(link_section = ".text.pmukit_perfctr_reads")]
    static FUNCTIONS: [Function; 9] = {
        let mut functions = [reading(TIME_BASE); 9];
        let mut counter = 0;
        while counter < 8 {
            functions[1 + counter] = reading(USER_PMC1 + counter as u32);
            counter += 1;
        }
        functions
    };

    fn run(function: &'static Function) -> u64 {
        // Under the first ELF ABI, a function pointer leads to a descriptor: entry, TOC, environment.
        let descriptor = [function.as_ptr(), std::ptr::null(), std::ptr::null()];
        let pointer: *const () = match cfg!(target_abi = "elfv1") {
            true => std::hint::black_box(&descriptor).as_ptr().cast(),
            false => function.as_ptr().cast(),
        };
        // SAFETY: the words are in an executable section, and form a function that sets only r3.
        unsafe { std::mem::transmute::<*const (), extern "C" fn() -> u64>(pointer)() }
    }

    pub(crate) fn time_stamp() -> u64 {
        run(&FUNCTIONS[0])
    }

    pub(crate) fn counter(number: u32) -> u32 {
        FUNCTIONS[1..].get(number as usize).map_or(0, run) as u32
    }
}
