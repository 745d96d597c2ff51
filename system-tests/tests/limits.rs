//! The library and the command at the edges of what a process may do, under caps on memory and time.

#![cfg(target_os = "linux")]
#![allow(unsafe_code, reason = "the standard library can neither limit a child nor fork")]

#[path = "limits/commands.rs"]
mod commands;
#[path = "limits/library.rs"]
mod library;

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::process::{Resource, Rlimit, setrlimit};

const MOST_BYTES: u64 = 512 << 20;
const MOST_CPU_SECONDS: u64 = 120;
/// Ends a hang, and leaves room for a busy machine.
const MOST_SECONDS: u32 = 600;

/// Runs the calling test again, alone in a capped process, and does `body` there.
fn capped(body: impl FnOnce()) {
    const IS_CAPPED: &str = "PMUKIT_TEST_IS_CAPPED";
    if std::env::var_os(IS_CAPPED).is_some() {
        return match pmukit::Counters::this_thread("page-faults:u") {
            Ok(_keeps_the_kernels_hooks_on) => body(),
            Err(error) => pmukit_system_tests::skip!("{error}"),
        };
    }
    let mut test = Command::new(std::env::current_exe().unwrap());
    test.args(["--exact", std::thread::current().name().unwrap()]).env(IS_CAPPED, "1");
    limit(&mut test, Resource::Data, MOST_BYTES);
    limit(&mut test, Resource::Cpu, MOST_CPU_SECONDS);
    let set_alarm = || {
        // SAFETY: it takes no pointer.
        unsafe { libc::alarm(MOST_SECONDS) };
        Ok(())
    };
    // SAFETY: one system call.
    let output = unsafe { test.pre_exec(set_alarm) }.stderr(Stdio::inherit()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains(" 1 passed"), "{}{report}", output.status);
}

fn limit(command: &mut Command, resource: Resource, most: u64) -> &mut Command {
    let limit = Rlimit { current: Some(most), maximum: Some(most) };
    // SAFETY: one system call.
    unsafe { command.pre_exec(move || Ok(setrlimit(resource, limit)?)) }
}
