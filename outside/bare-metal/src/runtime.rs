//! The least that lets a bare-metal x86-64 program report to Linux, so that it can be run as a test.

use core::arch::asm;
use core::fmt::{self, Write};

const WRITE: usize = 1;
const EXIT: usize = 60;

#[unsafe(no_mangle)]
extern "C" fn _start() -> ! {
    crate::main();
    exit(0)
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    let _ = writeln!(StandardError, "{info}");
    exit(1)
}

fn exit(status: usize) -> ! {
    // SAFETY: the call touches no memory, and does not return.
    unsafe { asm!("syscall", in("rax") EXIT, in("rdi") status, options(noreturn)) }
}

struct StandardError;

impl Write for StandardError {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // SAFETY: the call only reads `text`, and the registers that it changes are listed.
        unsafe {
            asm!("syscall", inout("rax") WRITE => _, in("rdi") 2, in("rsi") text.as_ptr(),
                in("rdx") text.len(), out("rcx") _, out("r11") _);
        }
        Ok(())
    }
}
