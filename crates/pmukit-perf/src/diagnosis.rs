//! From an error number to its cause and the least remedy.

use std::io;

use pmukit_core::{Cause, CpuNumber, Failure, PerfType};
use rustix::process::{Resource, getrlimit};

use crate::attributes::{self, Attributes};
use crate::host::Host;
use crate::member::Member;
use crate::place::Place;

/// An open that failed.
#[derive(Clone, Copy)]
pub(crate) struct Attempt<'a> {
    pub(crate) attributes: &'a Attributes,
    pub(crate) place: Place,
    /// It needs a core's PMU.
    pub(crate) hardware: bool,
}

impl<'a> Attempt<'a> {
    pub(crate) fn of(member: &'a Member, place: Place) -> Self {
        Self { attributes: &member.attributes, place, hardware: member.hardware }
    }

    /// The core's own code for the event, unless it is a generic one.
    fn raw_code(self) -> Option<u64> {
        let is_generic = [PerfType::HARDWARE.0, PerfType::CACHE.0].contains(&self.attributes.type_);
        (self.hardware && !is_generic).then_some(self.attributes.config)
    }
}

pub(crate) fn diagnose(error: &io::Error, attempt: Attempt<'_>, host: &Host) -> Failure {
    let errno = error.raw_os_error().unwrap_or(0);
    let is_breakpoint = attempt.attributes.type_ == PerfType::BREAKPOINT.0;
    let failure = match errno {
        libc::EPERM | libc::ENOSYS if host.seccomp && !host.counts_own_thread => {
            Failure::new(Cause::Seccomp, "a seccomp filter blocks perf_event_open")
                .with_remedy("allow that system call in the container's or service's profile (Docker's default one does with --cap-add PERFMON)")
        }
        libc::ENOSYS => Failure::new(Cause::NoDriver, "this kernel has no perf_event")
            .with_remedy("use one built with CONFIG_PERF_EVENTS"),
        libc::EMFILE | libc::ENFILE => out_of_descriptors(None),
        libc::ESRCH => Failure::new(Cause::TargetGone, "the thread or process has exited"),
        // Permission is checked before the event, and no permission brings a PMU.
        _ if attempt.hardware && host.lacks_pmu => no_pmu(host),
        libc::EACCES => access_denied(attempt, host),
        libc::EPERM => Failure::new(Cause::Permission, "kernel lockdown or a security module forbids this event"),
        libc::ENOSPC if is_breakpoint => Failure::new(Cause::Conflict, "every debug register holds a breakpoint already")
            .with_remedy("watch fewer addresses at once"),
        libc::EINVAL | libc::EOPNOTSUPP if is_breakpoint => Failure::new(Cause::Invalid, "the CPU cannot set this breakpoint")
            .with_remedy("make the address a multiple of the length; x86 has `rw`, `w` and `x`, but no `r` alone"),
        libc::EBADF | libc::ENOENT if attempt.place.cgroup.is_some() && !attempt.hardware => {
            Failure::new(Cause::TargetGone, "the cgroup has gone or lacks the perf_event controller, or the kernel lacks the event")
        }
        libc::ENOENT => Failure::new(Cause::NoSuchEvent, "the kernel knows no such event on this CPU"),
        libc::ENODEV => match attempt.place.cpu {
            Some(cpu) => Failure::new(Cause::CpuOffline, format!("CPU {cpu} is offline")),
            None => Failure::new(Cause::NoSuchEvent, "this CPU lacks a feature that the event needs"),
        },
        libc::ENXIO => Failure::new(Cause::NoSuchRegister, "the event needs an extra register that the hypervisor does not expose"),
        libc::EBUSY => Failure::new(Cause::Busy, "another program has the PMU to itself"),
        libc::EOPNOTSUPP | libc::EINVAL => refused_attributes(attempt, error, host),
        _ => Failure::new(Cause::System, format!("perf_event_open failed: {error}")),
    };
    failure.with_errno(errno)
}

fn no_pmu(host: &Host) -> Failure {
    let (message, cure) = if host.virtual_machine {
        ("the hypervisor gives this virtual machine no PMU", "enable its virtual PMU")
    } else {
        ("the kernel found no PMU that it can drive", "get a newer kernel or a virtual PMU")
    };
    Failure::new(Cause::NoPmu, message).with_remedy(format!(
        "privileges will not help: {cure}, or count instructions with `stat --backend valgrind`"
    ))
}

fn access_denied(attempt: Attempt<'_>, host: &Host) -> Failure {
    const ANY_THREAD: u64 = 1 << 21;
    let counts_kernel = attempt.attributes.exclude_kernel() == 0;
    let sees_sibling =
        attempt.raw_code().is_some_and(|code| host.has_any_thread && code & ANY_THREAD != 0)
            || attempt.hardware && host.pentium_4 && !counts_kernel;
    let (action, allowed_up_to) = match attempt.place.thread {
        None => ("counting whole CPUs", 0),
        Some(_) if sees_sibling => ("an event that counts both threads of a core", 0),
        Some(_) if counts_kernel => ("counting in the kernel", 1),
        Some(_) => ("any counting", 2),
    };
    // Levels above 2 are Debian's and Android's; other kernels take them as 2.
    let strict_distribution = !host.counts_own_thread && host.paranoid > Some(2);
    let exempt = host.cap_sys_admin || host.cap_perfmon && !strict_distribution;
    let level = host.paranoid.filter(|&level| {
        let level = if strict_distribution { level } else { level.min(2) };
        !exempt && level > allowed_up_to
    });
    let Some(level) = level else {
        return match attempt.place.thread.filter(|_| attempt.place != Place::THIS_THREAD && !exempt)
        {
            Some(thread) => Failure::new(
                Cause::Permission,
                format!("this user may not trace thread {}", thread.0),
            )
            .with_remedy("run as its owner, or with CAP_PERFMON"),
            None => Failure::new(
                Cause::Permission,
                "a security module such as SELinux forbids this event",
            ),
        };
    };
    let capability = if strict_distribution { "CAP_SYS_ADMIN" } else { "CAP_PERFMON" };
    let forbids = format!("kernel.perf_event_paranoid is {level}, which forbids {action}");
    let lower = format!("`sysctl kernel.perf_event_paranoid={allowed_up_to}`");
    if host.cap_perfmon {
        Failure::new(
            Cause::Capability,
            format!("{forbids}, and this kernel accepts only CAP_SYS_ADMIN in its place"),
        )
        .with_remedy(format!("run {lower}"))
    } else if host.root {
        Failure::new(
            Cause::Capability,
            format!("{forbids}, and this root lacks {capability}, as in a container"),
        )
        .with_remedy(format!("grant that capability, or run {lower} on the host"))
    } else {
        let or_less = if allowed_up_to == 1
            && !strict_distribution
            && !attributes::needs_kernel(attempt.attributes)
        {
            "count `:u` only, "
        } else {
            ""
        };
        Failure::new(Cause::Paranoid, forbids)
            .with_remedy(format!("{or_less}run {lower}, or grant {capability}"))
    }
}

fn refused_attributes(attempt: Attempt<'_>, error: &io::Error, host: &Host) -> Failure {
    const OFFCORE_EVENTS: [u8; 4] = [0xb7, 0xbb, 0x2a, 0x2b];
    let attributes = attempt.attributes;
    let is_offcore = host.has_offcore
        && attempt.raw_code().is_some_and(|code| OFFCORE_EVENTS.contains(&(code as u8)));
    let filters = attributes.exclude_user()
        | attributes.exclude_kernel()
        | attributes.exclude_hv()
        | attributes.exclude_idle()
        | attributes.exclude_host()
        | attributes.exclude_guest();
    let failure = Failure::new(Cause::NoSuchEvent, format!("the PMU refuses this event: {error}"));
    if attributes.precise_ip() != 0 && attributes.sample_period == 0 {
        Failure::new(Cause::Invalid, "precision applies only to sampling")
            .with_remedy("remove every `p`, or sample the event, as `pmukit record` does")
    } else if attributes.precise_ip() != 0 {
        failure.with_remedy("it may lack this precision: drop a `p`")
    } else if is_offcore && attributes.config1 != 0 {
        let message = format!(
            "this kernel does not allow every bit of the offcore response {:#x} on this CPU",
            attributes.config1
        );
        Failure::new(Cause::NoSuchEvent, message)
            .with_remedy("a newer kernel may, and `--backend msr` does not ask it")
    } else if filters != 0 {
        failure.with_remedy("if it cannot filter by privilege, drop the modifiers")
    } else {
        failure
    }
}

/// `needed` is how many descriptors the whole set takes, where that is known.
pub(crate) fn out_of_descriptors(needed: Option<usize>) -> Failure {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let (need, new_limit) = match needed {
        Some(needed) => (
            format!(
                "these events need {needed} file descriptors, one for each event on each CPU or thread"
            ),
            (needed as u64).saturating_add(limit.min(1024)),
        ),
        None => ("no file descriptor is left".to_owned(), limit.saturating_mul(2)),
    };
    Failure::new(Cause::DescriptorLimit, format!("{need}, and RLIMIT_NOFILE allows {limit} in all"))
        .with_remedy(format!("raise it with `ulimit -n {new_limit}`, or count less at once"))
        .with_errno(libc::EMFILE)
}

pub(crate) fn went_offline(cpu: CpuNumber) -> Failure {
    Failure::new(Cause::CpuOffline, format!("CPU {cpu} went offline, which ended its counters"))
        .with_remedy("count again, with no CPU hotplug or suspend meanwhile")
}

/// The first names of a group. Each member gets a copy, so all of them would take quadratic memory.
pub(crate) fn some_names<'a>(names: impl Iterator<Item = &'a str>) -> String {
    const MOST_NAMES: usize = 20;
    let mut names: Vec<_> = names.take(MOST_NAMES + 1).collect();
    names.iter_mut().skip(MOST_NAMES).for_each(|name| *name = "...");
    names.join(",")
}

pub(crate) fn evicted() -> Failure {
    Failure::new(Cause::Busy, "it is pinned, so it stopped for good when no counter was free")
        .with_remedy("pin fewer events, or leave out `D`")
}

/// Why an open event got no counter. `group` names the members of its group, if it has one.
pub(crate) fn never_scheduled(group: Option<&str>, watchdog: bool) -> Failure {
    let rival = if watchdog {
        "the NMI watchdog holds a counter"
    } else {
        "other events may hold counters"
    };
    match group {
        Some(members) => Failure::new(
            Cause::Conflict,
            format!("the group {{{members}}} never got all its counters at once ({rival})"),
        )
        .with_remedy("split it, or add `:W` to let it be split"),
        None => Failure::new(
            Cause::Busy,
            format!("it never got a counter: the run ended before its turn, or {rival}"),
        )
        .with_remedy("count fewer events, or for longer"),
    }
}

#[cfg(test)]
mod tests {
    use pmukit_core::{PerfEncoding, PerfType, ThreadId};

    use super::*;

    #[track_caller]
    fn check(
        errno: i32,
        (attributes, place): (Attributes, Place),
        host: Host,
        cause: Cause,
        says: &str,
    ) {
        let attempt = Attempt { attributes: &attributes, place, hardware: true };
        let failure = diagnose(&io::Error::from_raw_os_error(errno), attempt, &host);
        assert_eq!((failure.cause(), failure.errno()), (cause, Some(errno)), "{failure}");
        assert!(failure.to_string().contains(says), "{failure}");
    }

    fn user(place: Place) -> (Attributes, Place) {
        (attributes::user_only(PerfType::HARDWARE, 0), place)
    }

    fn with_kernel() -> (Attributes, Place) {
        (attributes::plain(PerfEncoding::new(PerfType::HARDWARE, 0)), Place::THIS_THREAD)
    }

    fn at_level(level: i32) -> Host {
        Host { paranoid: Some(level), counts_own_thread: true, ..Host::default() }
    }

    #[test]
    fn a_missing_pmu_is_never_blamed_on_files_or_permissions() {
        let guest = || Host { lacks_pmu: true, virtual_machine: true, ..at_level(2) };
        check(libc::ENOENT, with_kernel(), guest(), Cause::NoPmu, "hypervisor");
        check(libc::EACCES, with_kernel(), guest(), Cause::NoPmu, "privileges will not help");
        check(libc::ENOENT, with_kernel(), guest(), Cause::NoPmu, "--backend valgrind");
        check(libc::ENOENT, with_kernel(), at_level(2), Cause::NoSuchEvent, "no such event");
    }

    #[test]
    fn the_remedy_is_the_highest_level_that_would_do() {
        check(libc::EACCES, with_kernel(), at_level(2), Cause::Paranoid, "paranoid=1`");
        check(
            libc::EACCES,
            user(Place::cpu(CpuNumber(0))),
            at_level(1),
            Cause::Paranoid,
            "paranoid=0`",
        );
        let debian = Host { counts_own_thread: false, ..at_level(4) };
        check(
            libc::EACCES,
            user(Place::THIS_THREAD),
            debian,
            Cause::Paranoid,
            "paranoid=2`, or grant CAP_SYS_ADMIN",
        );
    }

    #[test]
    fn the_gates_of_a_container_are_told_apart() {
        let blocked = || Host { counts_own_thread: false, ..at_level(3) };
        let own = || user(Place::THIS_THREAD);
        check(libc::EPERM, own(), Host { seccomp: true, ..blocked() }, Cause::Seccomp, "seccomp");
        check(libc::ENOSYS, own(), Host { seccomp: true, ..blocked() }, Cause::Seccomp, "seccomp");
        check(libc::ENOSYS, own(), blocked(), Cause::NoDriver, "CONFIG_PERF_EVENTS");
        check(
            libc::EACCES,
            own(),
            Host { cap_perfmon: true, ..blocked() },
            Cause::Capability,
            "only CAP_SYS_ADMIN",
        );
        check(
            libc::EACCES,
            with_kernel(),
            Host { root: true, ..at_level(2) },
            Cause::Capability,
            "lacks CAP_PERFMON",
        );
    }

    #[test]
    fn a_level_that_does_not_apply_is_not_blamed() {
        let other = user(Place::thread(ThreadId(42)));
        check(libc::EACCES, other, at_level(3), Cause::Permission, "trace thread 42");
        check(
            libc::EACCES,
            with_kernel(),
            Host { cap_perfmon: true, ..at_level(2) },
            Cause::Permission,
            "security module",
        );
        check(libc::EMFILE, with_kernel(), at_level(2), Cause::DescriptorLimit, "ulimit -n");
    }

    fn raw(config: u32, place: Place) -> (Attributes, Place) {
        (attributes::user_only(PerfType::RAW, config), place)
    }

    #[test]
    fn an_event_of_both_threads_needs_the_level_of_whole_cpus() {
        let skylake = || Host { has_any_thread: true, ..at_level(1) };
        for place in [Place::THIS_THREAD, Place::thread(ThreadId(42))] {
            check(libc::EACCES, raw(0x20_003c, place), skylake(), Cause::Paranoid, "paranoid=0`");
            let pentium_4 = Host { pentium_4: true, ..at_level(2) };
            check(libc::EACCES, raw(0, place), pentium_4, Cause::Paranoid, "both threads");
        }
        let other = Place::thread(ThreadId(42));
        check(libc::EACCES, raw(0x3c, other), skylake(), Cause::Permission, "trace thread 42");
    }

    #[test]
    fn precision_is_blamed_on_counting_unless_the_event_samples() {
        let (mut precise, place) = user(Place::THIS_THREAD);
        precise.set_precise_ip(3);
        for errno in [libc::EINVAL, libc::EOPNOTSUPP] {
            check(errno, (precise, place), at_level(2), Cause::Invalid, "remove every `p`");
        }
        precise.sample_period = 1000;
        check(libc::EOPNOTSUPP, (precise, place), at_level(2), Cause::NoSuchEvent, "drop a `p`");
    }

    #[test]
    fn refused_offcore_bits_are_blamed_on_the_kernel_and_not_on_the_modifiers() {
        let (mut streaming, place) = raw(0x01b7, Place::THIS_THREAD);
        streaming.config1 = 0x8000_0001_0000;
        let gracemont = Host { has_offcore: true, ..at_level(2) };
        check(libc::EINVAL, (streaming, place), gracemont, Cause::NoSuchEvent, "0x800000010000");
    }

    #[test]
    fn the_watchdog_is_named_when_a_group_never_runs() {
        let failure = never_scheduled(Some("a,b"), true);
        assert!(failure.message().contains("{a,b}") && failure.message().contains("NMI watchdog"));
    }
}
