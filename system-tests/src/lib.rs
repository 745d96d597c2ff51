//! Support for tests that run on a real kernel: the host's, or a guest's under `cargo xtask vm`.

pub mod hwpmc;
#[cfg(target_os = "linux")]
mod ordinary_user;
pub mod perfctr;
mod work;

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

#[cfg(target_os = "linux")]
pub use ordinary_user::OrdinaryUser;
pub use work::{spin, touch_pages};

/// The path of a program that was built with the tests.
pub fn program(name: &str) -> PathBuf {
    // Cargo names this package's program, and the others are beside it. A guest keeps them all
    // beside the test.
    let test = std::env::current_exe().expect("the test binary has a path");
    let neighbour = std::env::var_os("CARGO_BIN_EXE_workload").map_or(test, PathBuf::from);
    // A Cargo before 1.94 names nothing, and keeps test binaries one folder below the programs.
    let found = (neighbour.ancestors().skip(1).take(2))
        .map(|folder| folder.join(name))
        .find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("`{name}` is not built: run `cargo test --workspace`"))
}

/// The `pmukit` command.
pub fn pmukit() -> Command {
    Command::new(program("pmukit"))
}

/// The program whose work is known; see `src/bin/workload.rs`.
pub fn workload() -> Command {
    Command::new(program("workload"))
}

/// Whether this is a throwaway guest, where a test may change the machine.
pub fn in_guest() -> bool {
    std::fs::read_to_string("/proc/cmdline")
        .is_ok_and(|line| line.split_whitespace().any(|word| word == "pmu_rig=1"))
}

/// Says that the calling test was skipped. Use [`skip!`].
pub fn report_skip(reason: std::fmt::Arguments<'_>) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    // Written past the test harness, which hides what a passing test prints.
    let _ = writeln!(std::io::stderr(), "skipped: {test}: {reason}");
}

/// Leaves a test, saying why it cannot run here.
#[macro_export]
macro_rules! skip {
    ($($reason:tt)+) => {{
        $crate::report_skip(format_args!($($reason)+));
        return;
    }};
}
