//! What `doctor` reports about perf_event. Everything is tried, and nothing is changed.

use perf_event_open_sys::bindings as abi;
use pmukit_core::{
    Admission, Backend, Cause, Children, CpuSet, Failure, Finding, PerfEncoding, PerfType,
    Privilege, Reading, ResolvedEvent, Scope, Session, Source, SourceKind, Tally,
};
use rustix::process::{Resource, getrlimit};

use crate::host::Host;
use crate::{KernelPmu, PerfEvent, generic, run_on};

/// The self-test's loop, each turn of which takes from one to a few hundred instructions.
const TURNS: u64 = 200_000;

pub(crate) fn examine(backend: &PerfEvent) -> Vec<Finding> {
    let host = Host::inspect(&backend.sysfs);
    let this_thread = Scope::ThisThread(Children::Excluded);
    let software = |privilege, scope: &Scope| {
        let encoding = PerfEncoding::new(PerfType::SOFTWARE, abi::PERF_COUNT_SW_PAGE_FAULTS.into());
        let mut source = Source::new("software".into(), SourceKind::Software);
        source.perf = Some(encoding);
        open_one(backend, source, privilege, scope).map(|_| "works".to_owned())
    };
    let one_cpu = backend.sysfs.online_cpus().unwrap_or_default().iter().take(1).collect();
    let mut findings = vec![
        ("software events", software(Privilege::USER, &this_thread)),
        ("counting in the kernel", software(Privilege::default(), &this_thread)),
        ("counting whole CPUs", software(Privilege::USER, &Scope::Cpus(one_cpu))),
    ];
    let pmus = backend.sysfs.core_pmus();
    let mut user_reads_work = None;
    for test in self_tests(backend, &pmus) {
        user_reads_work = user_reads_work.or(test.as_ref().ok().map(|&(_, works)| works));
        findings.push(("hardware events", test.and_then(|(verdict, _)| verdict)));
    }
    findings
        .extend(user_reads_work.map(|works| ("user-space reads", user_reads(works, pmus.len()))));
    findings.extend(settings(&host).map(|(subject, state)| (subject, Ok(state))));
    findings.into_iter().map(|(subject, outcome)| Finding { subject, outcome }).collect()
}

fn open_one(
    backend: &PerfEvent,
    source: Source,
    privilege: Privilege,
    scope: &Scope,
) -> Result<Box<dyn Session>, Failure> {
    let mut event = ResolvedEvent::new("test", vec![source]);
    event.set_privilege(privilege);
    let session = backend.open(&[event], scope)?;
    match session.admissions() {
        [Admission::Refused(failure)] => Err(failure.clone()),
        _ => Ok(session),
    }
}

/// The verdict on known work, and whether reads stayed in user space.
type SelfTest = Result<(Result<String, Failure>, bool), Failure>;

/// One test for each type of core, on its own CPUs, with the event as `stat` would open it.
fn self_tests(backend: &PerfEvent, pmus: &[KernelPmu]) -> Vec<SelfTest> {
    if pmus.len() < 2 {
        return vec![self_test(backend, PerfType(0), None)];
    }
    let test = |pmu: &KernelPmu| {
        let (name, cpus) = (pmu.name(), pmu.cpus().cloned().unwrap_or_default());
        let named = |failure: Failure| failure.in_context(name);
        let (verdict, user_reads) =
            run_on(&cpus, || self_test(backend, pmu.perf_type(), Some(&cpus)))
                .unwrap_or_else(|| {
                    Err(Failure::new(
                        Cause::Permission,
                        format!("not tried, since this process may not run on CPU {cpus}"),
                    ))
                })
                .map_err(named)?;
        Ok((verdict.map(|verdict| format!("{name} {verdict}")).map_err(named), user_reads))
    };
    pmus.iter().map(test).collect()
}

fn self_test(backend: &PerfEvent, pmu: PerfType, cpus: Option<&CpuSet>) -> SelfTest {
    let mut source = Source::new("cpu".into(), SourceKind::Core(0));
    source.perf = Some(generic::on_pmu(abi::PERF_COUNT_HW_INSTRUCTIONS, pmu));
    source.cpus = cpus.cloned();
    let mut session =
        open_one(backend, source, Privilege::USER, &Scope::ThisThread(Children::Excluded))?;
    session.start()?;
    for turn in 0..TURNS {
        std::hint::black_box(turn);
    }
    let user_reads = session.reads_in_user_space();
    session.stop()?;
    let mut tally = [Tally::default()];
    session.read(&mut tally)?;
    Ok((judge(tally[0].into()), user_reads))
}

fn judge(instructions: Reading) -> Result<String, Failure> {
    match instructions.value() {
        None => Err(Failure::new(Cause::Busy, "the PMU is there, but no counter is free")
            .with_remedy("stop the program that pins them")),
        Some(count) if (TURNS..TURNS * 500).contains(&count) => {
            Ok(format!("works: a loop of {TURNS} turns counted {count} instructions"))
        }
        Some(count) => Err(Failure::new(
            Cause::NoPmu,
            format!("the PMU is implausible: a loop of {TURNS} turns counted {count} instructions"),
        )
        .with_remedy("do not trust hardware events here; a hypervisor may only be pretending")),
    }
}

fn user_reads(works: bool, core_types: usize) -> Result<String, Failure> {
    let failure = Failure::new(Cause::Unsupported, "each read takes a system call");
    Err(if core_types > 1 {
        failure.in_context(format_args!("with several types of core"))
    } else if works {
        return Ok("works".to_owned());
    } else if cfg!(target_arch = "aarch64") {
        failure.with_remedy("run `sysctl kernel.perf_user_access=1`")
    } else if crate::HAS_USER_READS {
        failure.with_remedy("write 1 to /sys/bus/event_source/devices/cpu/rdpmc")
    } else {
        failure
    })
}

fn settings(host: &Host) -> [(&'static str, String); 5] {
    let held = [(host.cap_perfmon, "CAP_PERFMON"), (host.cap_sys_admin, "CAP_SYS_ADMIN")];
    let held: Vec<_> = held.into_iter().filter_map(|(has, name)| has.then_some(name)).collect();
    let limit = getrlimit(Resource::Nofile);
    let number = |limit: Option<u64>| limit.map_or("unlimited".to_owned(), |n| n.to_string());
    let watchdog = if host.watchdog {
        "on: it holds one counter of each CPU, so a group that needs them all never runs"
    } else {
        "off"
    };
    [
        ("paranoid level", host.paranoid.map_or("unknown".into(), |level| level.to_string())),
        (
            "capabilities",
            if held.is_empty() {
                "neither CAP_PERFMON nor CAP_SYS_ADMIN".into()
            } else {
                held.join(", ")
            },
        ),
        ("seccomp", if host.seccomp { "a filter is active" } else { "no filter" }.into()),
        ("NMI watchdog", watchdog.into()),
        (
            "descriptor limit",
            format!(
                "{} (hard limit {}); each event takes one on each CPU or thread",
                number(limit.current),
                number(limit.maximum)
            ),
        ),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_self_test_tells_a_busy_pmu_from_a_lying_one() {
        let verdict = |raw, running_ns| {
            judge(Tally::new(raw, 1_000_000, running_ns).into()).map_err(|e| e.cause())
        };
        assert!(verdict(4 * TURNS, 1_000_000).is_ok());
        assert_eq!(verdict(0, 0), Err(Cause::Busy));
        assert_eq!(verdict(300, 1_000_000), Err(Cause::NoPmu));
    }

    #[test]
    fn each_core_type_is_tried_under_its_own_name() {
        let (_root, sysfs) = crate::sysfs::tests::mock(&[
            ("armv8_cortex_a53/type", "9"),
            ("armv8_cortex_a53/cpus", "0-1023"),
            ("armv8_cortex_a72/type", "8"),
            ("armv8_cortex_a72/cpus", "0-1023"),
        ]);
        let open: crate::OpenCall = |attributes, _, _| {
            Err(std::io::Error::from_raw_os_error(match attributes.config {
                0x9_0000_0001 => libc::EBUSY,
                0x8_0000_0001 => libc::ENOENT,
                _ => libc::ENOMEM,
            }))
        };
        let findings = examine(&PerfEvent { sysfs, open, user_reads: false });
        let hardware = findings.into_iter().filter(|it| it.subject == "hardware events");
        let messages: Vec<_> = hardware.map(|it| it.outcome.unwrap_err().to_string()).collect();
        assert_eq!(messages.len(), 2);
        assert!(messages[0].starts_with("armv8_cortex_a53: another program"), "{messages:?}");
        assert!(messages[1].starts_with("armv8_cortex_a72: the kernel knows no"), "{messages:?}");
    }

    #[test]
    fn user_space_reads_are_not_promised_on_a_hybrid_part() {
        assert!(user_reads(true, 1).is_ok());
        assert_eq!(user_reads(true, 2).unwrap_err().remedy(), None);
    }
}
