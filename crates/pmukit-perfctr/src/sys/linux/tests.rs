//! The real calls, as far as a kernel without the driver can answer them.

use std::io::Write;
use std::os::fd::AsRawFd;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};

use pmukit_core::sample::SignalSafe;

use super::*;
use crate::driver;
use crate::overflow::{Sink, Subscriber};

#[test]
fn a_mapped_page_shows_its_file_and_the_clock_moves() {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(&[7_u64, 0x1_2345_6789].map(u64::to_ne_bytes).concat()).unwrap();
    let page = Host.map(Descriptor(file.as_raw_fd())).unwrap();
    assert_eq!((page.double_word(8), page.word(0) | page.word(4)), (0x1_2345_6789, 7));
    assert_eq!((page.word(4096), page.is_inherited()), (0, false));

    let before = page.time_stamp();
    std::thread::sleep(Duration::from_millis(2));
    assert!(page.time_stamp() > before);
    assert_eq!(Host.map(Descriptor(-1)).err(), Some(Errno(libc::EBADF)));
}

#[test]
fn an_ioctl_reaches_the_kernel_with_its_buffer() {
    let (reader, mut writer) = io::pipe().unwrap();
    writer.write_all(b"12345").unwrap();
    let mut waiting = [0];
    let request = libc::FIONREAD as u32;
    Host.ioctl(Descriptor(reader.as_raw_fd()), request, Argument::Words(&mut waiting)).unwrap();
    assert_eq!(waiting, [5]);
}

#[test]
fn a_child_is_held_let_go_and_keeps_its_exit_status() {
    let mut child =
        Command::new("sh").args(["-c", "read x; exit 3"]).stdin(Stdio::piped()).spawn().unwrap();
    let thread = ThreadId(child.id());
    assert_eq!(Host.threads_of(ProcessId(child.id())), Ok(vec![thread]));
    let is_held = || {
        fs::read_to_string(format!("/proc/{}/status", thread.0)).unwrap().contains("tracing stop")
    };
    match Host.hold(thread) {
        Err(Errno::EPERM) => {
            _ = writeln!(io::stderr(), "skipped: holding a child: ptrace is not allowed")
        }
        result => {
            assert_eq!((result, is_held()), (Ok(()), true));
            Host.let_go(thread);
            assert!(!is_held());
        }
    }
    drop(child.stdin.take());
    assert_eq!(child.wait().unwrap().code(), Some(3));
}

#[derive(Debug)]
struct LastSample(AtomicU64, AtomicU64);

// SAFETY: it only stores to atomics.
unsafe impl SignalSafe for LastSample {
    fn on_overflow(&self, sample: &pmukit_core::sample::Sample<'_>) {
        self.0.store(sample.event as u64, Ordering::Relaxed);
        self.1.store(sample.address, Ordering::Relaxed);
    }
}

/// The thread queues itself a signal with the details that version 2.6 gives.
#[test]
fn the_handler_finds_the_slot_and_the_interrupted_code() {
    static LAST: LastSample = LastSample(AtomicU64::new(0), AtomicU64::new(0));
    let subscriber = |slot, event| Subscriber { slot, event, sink: Sink::Callback(&LAST) };
    let (process, thread) = Host.caller();
    let listener = Listener {
        driver: driver::unprobed(Arc::new(Host)),
        handle: Descriptor(-1),
        owner: (process, thread),
        subscribers: vec![subscriber(1, 11), subscriber(2, 22)],
    };
    let signal = Host.listen(Some(Arc::new(listener))).unwrap();

    let mut info = [0; 32];
    (info[0], info[2], info[signal::MASK_OFFSET / 4]) = (signal, 0x50, 1 << 1);
    let queue = libc::SYS_rt_tgsigqueueinfo;
    // SAFETY: `info` is as large as a `siginfo_t`.
    checked(unsafe { libc::syscall(queue, process.0, thread.0, signal, info.as_ptr()) }).unwrap();
    Host.listen(None).unwrap();

    assert_eq!(LAST.0.load(Ordering::Relaxed), 11);
    let address = LAST.1.load(Ordering::Relaxed);
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let holds_it = |line: &str| {
        let mut bounds = line.split(['-', ' ']).map(|it| u64::from_str_radix(it, 16).unwrap());
        (bounds.next().unwrap()..bounds.next().unwrap()).contains(&address)
    };
    assert!(maps.lines().any(|line| line.contains(" r-xp ") && holds_it(line)), "{address:#x}");
}

/// `spawn` returns before the exec is over, so some of these holds fall inside it.
#[test]
fn a_child_that_is_held_during_its_exec_survives() {
    for _ in 0..100 {
        let mut child = Command::new("sleep").arg("10").spawn().unwrap();
        let thread = ThreadId(child.id());
        let held = Host.hold(thread);
        Host.let_go(thread);
        child.kill().and_then(|()| child.wait()).unwrap();
        if held == Err(Errno::EPERM) {
            _ = writeln!(io::stderr(), "skipped: holding a child: ptrace is not allowed");
            return;
        }
        assert_eq!(held, Ok(()));
    }
}
