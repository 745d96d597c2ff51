//! Periods, callbacks and profiles on a real kernel: on the host's timer, and on cycles in the Arm
//! guest, whose counts are exact.

#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

#[path = "sampling/overflow.rs"]
mod overflow;
#[path = "sampling/recording.rs"]
mod recording;
#[path = "sampling/stacks.rs"]
mod stacks;

/// Leaves the test if this user may not sample its own code.
#[macro_export]
macro_rules! need_perf_event {
    () => {
        if let Err(error) = pmukit::Counters::this_thread("page-faults:u") {
            pmukit_system_tests::skip!("{error}");
        }
    };
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance, "{found} is not {expected} ± {tolerance}");
}
