//! Clocks. Only the difference between two values of one clock has a meaning.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// The time since this function was first called. Setting the system's date does not move it.
pub fn real_time() -> Duration {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed()
}

/// x86's time-stamp counter, which runs whether or not the caller does. On current CPUs it ticks at
/// the base clock whatever the actual one. `None` on other architectures, whose timers do not count cycles.
pub fn real_cycles() -> Option<u64> {
    pmukit_msr::time_stamp()
}

/// The calling thread's virtual time: how long it has been on a CPU, in user code or the kernel.
pub fn thread_cpu_time() -> Option<Duration> {
    #[cfg(any(target_os = "linux", target_os = "freebsd", target_os = "macos"))]
    return rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().ok();
    #[allow(unreachable_code, reason = "reached on the other systems")]
    None
}

/// The same for all the process's threads together, including those that have ended.
pub fn process_cpu_time() -> Option<Duration> {
    #[cfg(any(target_os = "linux", target_os = "freebsd", target_os = "macos"))]
    return rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime).try_into().ok();
    #[allow(unreachable_code, reason = "reached on the other systems")]
    None
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    const SPAN: Duration = Duration::from_millis(30);

    #[test]
    fn sleep_is_real_time_and_no_cpu_time() {
        let (real, cycles, cpu) = (real_time(), real_cycles(), thread_cpu_time().unwrap());
        std::thread::sleep(SPAN);
        assert!(real_time() - real >= SPAN);
        assert!(thread_cpu_time().unwrap() - cpu < SPAN / 2);
        if cfg!(target_arch = "x86_64") {
            let at_100_megahertz = SPAN.as_micros() as u64 * 100;
            assert!(real_cycles().unwrap() - cycles.unwrap() > at_100_megahertz);
        }
    }

    #[test]
    fn another_threads_work_counts_only_for_the_process() {
        let (process, thread) = (process_cpu_time().unwrap(), thread_cpu_time().unwrap());
        std::thread::spawn(|| while thread_cpu_time().unwrap() < SPAN {}).join().unwrap();
        assert!(process_cpu_time().unwrap() - process >= SPAN);
        assert!(thread_cpu_time().unwrap() - thread < SPAN / 2);
    }
}
