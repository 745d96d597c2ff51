//! Hybrid machines and fussy PMUs, played by the real kernel's software events.

use std::fs::File;
use std::io::{self, Write};

use perf_event_open_sys::bindings as abi;
use pmukit_core::{
    Admission, Backend, Cause, Children, CpuNumber, CpuSet, Group, GroupRule, PerfEncoding,
    PerfType, Reading, ResolvedEvent, Scope, Session, Source, SourceKind, Status, Tally,
};

use super::batch;
use crate::attributes::{self, Attributes};
use crate::place::Place;
use crate::{OpenCall, PerfEvent, Sysfs, affinity, run_on, sys};

const THIS_THREAD: Scope = Scope::ThisThread(Children::Excluded);
const FIRST_CORE_TYPE: u32 = 1000;

fn skipped(reason: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    let _ = writeln!(io::stderr(), "skipped: {test}: {reason}");
}

fn backend(open: OpenCall) -> Option<PerfEvent> {
    if sys::open(&attributes::dummy(), Place::THIS_THREAD, None).is_err() {
        skipped("perf_event is not allowed here");
        return None;
    }
    Some(PerfEvent { open, ..PerfEvent::default() })
}

fn as_task_clock(attributes: &Attributes) -> Attributes {
    let mut attributes = *attributes;
    attributes.type_ = PerfType::SOFTWARE.0;
    attributes.config = abi::PERF_COUNT_SW_TASK_CLOCK.into();
    attributes.config1 = 0;
    attributes
}

/// Each CPU is a core type, whose events count nanoseconds. As on a hybrid part, they stay enabled
/// and do not run while their thread is elsewhere.
fn hybrid_kernel(attributes: &Attributes, place: Place, leader: Option<&File>) -> io::Result<File> {
    match attributes.type_.checked_sub(FIRST_CORE_TYPE) {
        Some(cpu) => sys::open(&as_task_clock(attributes), place.on(CpuNumber(cpu)), leader),
        None => sys::open(attributes, place, leader),
    }
}

/// Takes any event alone, and none as a member.
fn one_counter_kernel(
    attributes: &Attributes,
    place: Place,
    leader: Option<&File>,
) -> io::Result<File> {
    match leader {
        Some(_) => Err(io::Error::from_raw_os_error(libc::EINVAL)),
        None => sys::open(&as_task_clock(attributes), place, None),
    }
}

fn core_source(kind: u32, config: u64, cpus: Option<CpuSet>) -> Source {
    let mut source = Source::new("cpu".into(), SourceKind::Core(0));
    source.perf = Some(PerfEncoding::new(PerfType(kind), config));
    source.cpus = cpus;
    source
}

fn only(cpu: u32) -> CpuSet {
    CpuSet::from_iter([CpuNumber(cpu)])
}

fn work_for_10_ms() {
    let now = || rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    let start = now();
    while (now() - start).tv_nsec < 10_000_000 {}
}

fn total(session: &mut dyn Session, event: usize) -> Reading {
    let mut tallies = vec![Tally::default(); session.parts().len()];
    session.read(&mut tallies).unwrap();
    let parts = session.parts().iter().zip(tallies).filter(|(part, _)| part.event == event);
    Reading::total(parts.map(|(_, tally)| tally.into()))
}

#[test]
fn time_on_the_other_core_type_is_summed_and_never_scaled_for() {
    let Some(backend) = backend(hybrid_kernel) else { return };
    let source = |cpu| core_source(FIRST_CORE_TYPE + cpu, 0, Some(only(cpu)));
    let events = [
        ResolvedEvent::new("on both", vec![source(0), source(1)]),
        ResolvedEvent::new("on the second", vec![source(1)]),
    ];
    let readings = run_on(&only(0), || {
        let mut session = backend.open(&events, &THIS_THREAD).unwrap();
        session.start().unwrap();
        work_for_10_ms();
        let before_moving = total(&mut *session, 1);
        affinity::pin(None, &only(1)).ok()?;
        work_for_10_ms();
        session.stop().unwrap();
        Some([before_moving, total(&mut *session, 0), total(&mut *session, 1)])
    });
    let Some([before_moving, both, second]) = readings.flatten() else {
        return skipped("CPUs 0 and 1 are not both available");
    };
    assert_eq!(before_moving.status(), Status::NotCounted);
    assert_eq!((both.status(), second.status()), (Status::Measured, Status::Measured));
    assert!(second.value().unwrap() > 9_000_000, "{second}");
    assert!(both.value().unwrap() - second.value().unwrap() > 9_000_000, "{both} {second}");
}

fn grouped_pair(rule: GroupRule) -> [ResolvedEvent; 2] {
    ["a", "b"].map(|name| {
        let mut event = ResolvedEvent::new(name, vec![core_source(PerfType::RAW.0, 1, None)]);
        event.group = Some(Group { id: 0, rule });
        event
    })
}

#[test]
fn a_plan_that_the_kernel_refuses_is_split_and_reported() {
    let Some(backend) = backend(one_counter_kernel) else { return };
    let mut session = backend.open(&grouped_pair(GroupRule::Planned), &THIS_THREAD).unwrap();
    assert!(session.notes()[0].contains("will not run a,b together, although they fit"));
    session.start().unwrap();
    work_for_10_ms();
    assert!((0..2).all(|event| total(&mut *session, event).value() > Some(9_000_000)));
}

#[test]
fn a_strict_group_that_the_kernel_refuses_is_refused_whole() {
    let Some(backend) = backend(one_counter_kernel) else { return };
    let session = backend.open(&grouped_pair(GroupRule::Strict), &THIS_THREAD).unwrap();
    assert!(session.parts().is_empty());
    for admission in session.admissions() {
        assert!(
            matches!(admission, Admission::Refused(failure) if failure.cause() == Cause::Conflict)
        );
    }
}

#[test]
fn top_down_metrics_are_led_by_slots_and_kept_from_user_reads() {
    let root = tempfile::tempdir().unwrap();
    let cpu = root.path().join("bus/event_source/devices/cpu");
    std::fs::create_dir_all(cpu.join("events")).unwrap();
    std::fs::write(cpu.join("type"), "4").unwrap();
    let arrange = |configs: &[u64]| -> Vec<(bool, Vec<u64>)> {
        let event = |&config| ResolvedEvent::new("e", vec![core_source(4, config, None)]);
        let events: Vec<_> = configs.iter().map(event).collect();
        let batches = batch::batches(&events, &Sysfs::at(root.path()));
        batches
            .iter()
            .map(|batch| {
                (batch.top_down, batch.members.iter().map(|m| m.attributes.config).collect())
            })
            .collect()
    };
    assert_eq!(arrange(&[0x8000]), [(false, vec![0x8000])]);
    std::fs::write(cpu.join("events/slots"), "event=0x00,umask=0x4").unwrap();
    assert_eq!(arrange(&[0x8000, 0xc0, 0x400]), [(true, vec![0x400, 0x8000]), (false, vec![0xc0])]);
    assert_eq!(arrange(&[0x8100, 0x8200]), [(true, vec![0x400, 0x8100, 0x8200])]);
}
