//! The overflow signal's handler.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::checked;
use crate::kernel::{Errno, Listener, Signal};

/// A classic signal, so that the driver's second copy merges with the first.
const SIGNAL: c_int = libc::SIGIO;

/// The driver's mask is the first word of the union in `siginfo_t`, which is aligned like a pointer.
pub(super) const MASK_OFFSET: usize =
    (3 * size_of::<c_int>()).next_multiple_of(align_of::<usize>());
const _: () = assert!(MASK_OFFSET == if size_of::<usize>() == 4 { 12 } else { 16 });
const _: () = assert!(std::mem::offset_of!(libc::siginfo_t, si_code) == 8);

thread_local! {
    /// Constant and without a destructor, so that the handler can reach it at any time.
    static LISTENER: AtomicPtr<Listener> = const { AtomicPtr::new(ptr::null_mut()) };
}

pub(super) fn listen(listener: Option<Arc<Listener>>) -> Result<c_int, Errno> {
    if listener.is_some() {
        install_handler()?;
    }
    let new = listener.map_or(ptr::null(), Arc::into_raw).cast_mut();
    let old = LISTENER.with(|slot| slot.swap(new, Ordering::AcqRel));
    if !old.is_null() {
        // SAFETY: it came from `Arc::into_raw`. Only a handler on this thread could be using it,
        // and that would have run to its end before this line.
        drop(unsafe { Arc::from_raw(old) });
    }
    Ok(SIGNAL)
}

/// The handler stays for good, since a signal can arrive late, and by default SIGIO kills.
fn install_handler() -> Result<(), Errno> {
    static HANDLER: extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void) = on_signal;
    let ours = HANDLER as libc::sighandler_t;
    // SAFETY: all zeros is a valid `sigaction`, with an empty mask.
    let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
    // SAFETY: it writes only `action`.
    checked(unsafe { libc::sigaction(SIGNAL, ptr::null(), &mut action) })?;
    if ![libc::SIG_DFL, libc::SIG_IGN, ours].contains(&action.sa_sigaction) {
        return Err(Errno::EBUSY);
    }
    (action.sa_sigaction, action.sa_flags) = (ours, libc::SA_SIGINFO | libc::SA_RESTART);
    // SAFETY: the handler has the signature that SA_SIGINFO calls for, and is async-signal-safe.
    checked(unsafe { libc::sigaction(SIGNAL, &action, ptr::null_mut()) }).map(drop)
}

extern "C" fn on_signal(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: a listener is freed only by this thread, which stands still while the handler runs.
    let Some(listener) = (unsafe { LISTENER.with(|slot| slot.load(Ordering::Acquire)).as_ref() })
    else {
        return;
    };
    // SAFETY: the kernel passes a whole `siginfo_t` and `ucontext_t`, and errno's address is valid.
    unsafe {
        let errno = libc::__errno_location().read();
        let slots = info.byte_add(MASK_OFFSET).cast::<u32>().read();
        let address = interrupted_at(context.cast());
        listener.deliver(Signal { code: (*info).si_code, slots, address });
        libc::__errno_location().write(errno);
    }
}

/// # Safety
///
/// `context` must be what the kernel passed to a signal handler.
unsafe fn interrupted_at(context: *const libc::ucontext_t) -> u64 {
    // The saved registers are an array of words, which C libraries name differently. On PowerPC
    // eight words of the signal's own come first, and NIP follows the 32 general registers.
    const INSTRUCTION_POINTER: usize = if cfg!(target_arch = "x86") {
        14
    } else if cfg!(target_arch = "x86_64") {
        16
    } else {
        8 + 32
    };
    // SAFETY: the caller vouches for the context, and the index lies inside its machine context.
    let word = unsafe {
        (&raw const (*context).uc_mcontext).cast::<usize>().add(INSTRUCTION_POINTER).read()
    };
    word as u64
}
