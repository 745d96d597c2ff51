//! Hybrid machines and fussy PMUs, played by the real kernel's software events.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, Write};
use std::process::{Child, Command};
use std::time::Duration;

use perf_event_open_sys::bindings as abi;
use pmukit_core::sample::{Delivery, Overflow};
use pmukit_core::{
    Admission, Backend, Cause, Children, CpuNumber, CpuSet, Group, GroupRule, PerfEncoding,
    PerfType, Privilege, Reading, ResolvedEvent, Scope, Session, Source, SourceKind, Status, Tally,
    ThreadId, Virtualization,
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
        let mut events: Vec<_> = configs.iter().map(event).collect();
        for event in events.iter_mut().filter(|it| it.sources[0].perf.unwrap().config != 0xc0) {
            event.group = Some(Group { id: 0, rule: GroupRule::Strict });
        }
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

    let mut events =
        [0x400, 0x8000].map(|config| ResolvedEvent::new("e", vec![core_source(4, config, None)]));
    events[1].set_privilege(Privilege::USER);
    let mixed = |events: &[ResolvedEvent]| -> Vec<bool> {
        let batches = batch::batches(events, &Sysfs::at(root.path()));
        batches.iter().map(batch::Batch::mixes_top_down_filters).collect()
    };
    assert_eq!(mixed(&events), [false, false]);
    events
        .iter_mut()
        .for_each(|event| event.group = Some(Group { id: 0, rule: GroupRule::Strict }));
    assert_eq!(mixed(&events), [true]);

    let Some(mut backend) = backend(one_slots_kernel) else { return };
    backend.sysfs = Sysfs::at(root.path());
    let events = [0x400, 0x8000, 0x400].map(|config| {
        let mut event = ResolvedEvent::new("e", vec![core_source(4, config, None)]);
        event.group = events[0].group;
        event
    });
    let mut session = backend.open(&events, &THIS_THREAD).unwrap();
    session.start().unwrap();
    work_for_10_ms();
    session.stop().unwrap();
    let [first, share, second] = [0, 1, 2].map(|event| total(&mut *session, event));
    assert_eq!([first.status(), share.status()], [Status::Measured; 2]);
    assert_eq!(first, second);
}

/// Takes `slots` only as a leader, as Intel's driver does in a group that has one already.
fn one_slots_kernel(
    attributes: &Attributes,
    place: Place,
    leader: Option<&File>,
) -> io::Result<File> {
    match leader {
        Some(_) if attributes.config == 0x400 => Err(io::Error::from_raw_os_error(libc::EINVAL)),
        _ => sys::open(&as_task_clock(attributes), place, leader),
    }
}

fn refusal(session: &dyn Session) -> Option<Cause> {
    match &session.admissions()[0] {
        Admission::Refused(failure) => Some(failure.cause()),
        Admission::Counting(_) => None,
    }
}

fn on_first_two_cpus() -> ResolvedEvent {
    let source = |cpu| core_source(FIRST_CORE_TYPE + cpu, 0, Some(only(cpu)));
    ResolvedEvent::new("on both", vec![source(0), source(1)])
}

#[test]
fn an_ordinary_user_counts_user_code_on_every_core_type() {
    /// The rules of paranoid level 2.
    fn paranoid(attributes: &Attributes, place: Place, leader: Option<&File>) -> io::Result<File> {
        if attributes.exclude_kernel() == 0 || place.thread.is_none() {
            return Err(io::Error::from_raw_os_error(libc::EACCES));
        }
        hybrid_kernel(attributes, place, leader)
    }
    let Some(backend) = backend(paranoid) else { return };
    if !crate::allowed_cpus().unwrap().contains(CpuNumber(1)) {
        return skipped("CPU 1 is not available");
    }
    let scope = Scope::ThisThread(Children::Included);
    let mut session = backend.open(&[on_first_two_cpus()], &scope).unwrap();
    assert_eq!(session.admissions(), [Admission::Counting(Privilege::USER)]);
    assert_eq!((session.parts().len(), session.notes()), (2, &[][..]));
    session.start().unwrap();
    work_for_10_ms();
    session.stop().unwrap();
    let reading = total(&mut *session, 0);
    assert!(reading.status() == Status::Measured && reading.raw() > 9_000_000, "{reading}");
}

#[test]
fn a_hybrid_event_is_refused_if_its_time_on_each_core_type_is_unknown() {
    fn no_clocks(attributes: &Attributes, place: Place, leader: Option<&File>) -> io::Result<File> {
        if attributes.type_ == PerfType::SOFTWARE.0 {
            return Err(io::Error::from_raw_os_error(libc::ENOMEM));
        }
        hybrid_kernel(attributes, place, leader)
    }
    let Some(backend) = backend(no_clocks) else { return };
    let session = backend.open(&[on_first_two_cpus()], &THIS_THREAD).unwrap();
    assert_eq!(refusal(&*session), Some(Cause::System));
}

thread_local! {
    static HARDWARE_EVENT: RefCell<Option<File>> = const { RefCell::new(None) };
    static CHILD: RefCell<Option<Child>> = const { RefCell::new(None) };
}

/// Keeps a copy of the hardware event, through which a test stops it as the kernel would.
fn fickle_kernel(attributes: &Attributes, place: Place, leader: Option<&File>) -> io::Result<File> {
    if attributes.type_ != PerfType::RAW.0 {
        return sys::open(attributes, place, leader);
    }
    let event = sys::open(&as_task_clock(attributes), place, leader)?;
    HARDWARE_EVENT.set(Some(event.try_clone()?));
    Ok(event)
}

#[test]
fn a_pinned_event_that_lost_its_counter_unseen_is_not_measured() {
    let Some(backend) = backend(fickle_kernel) else { return };
    let mut event = raw_event();
    event.options.pinned = true;
    let mut session = backend.open(&[event], &Scope::ThisThread(Children::Included)).unwrap();
    session.start().unwrap();
    work_for_10_ms();
    assert_eq!(total(&mut *session, 0).status(), Status::Measured);
    sys::switch(&HARDWARE_EVENT.take().unwrap(), false).unwrap();
    work_for_10_ms();
    session.stop().unwrap();
    assert_eq!(total(&mut *session, 0).status(), Status::Estimated);
}

#[test]
fn a_cpu_whose_groups_have_been_broken_up_is_disturbed_at_once() {
    thread_local!(static MEMBER: RefCell<Option<File>> = const { RefCell::new(None) });
    /// Keeps a group's member to itself, so that closing it shortens the group as going offline does.
    fn unplugged(attributes: &Attributes, place: Place, leader: Option<&File>) -> io::Result<File> {
        let event = sys::open(&as_task_clock(attributes), place, leader)?;
        if leader.is_none() {
            return Ok(event);
        }
        MEMBER.set(Some(event));
        File::open("/dev/null")
    }
    let Some(backend) = backend(unplugged) else { return };
    let mut session = backend.open(&[raw_event()], &Scope::Cpus(only(0))).unwrap();
    if refusal(&*session).is_some() {
        return skipped("this user may not count CPUs");
    }
    session.start().unwrap();
    assert_eq!(total(&mut *session, 0).status(), Status::Measured);
    MEMBER.take();
    // Another test's fork holds a copy of the member until its exec.
    let is_disturbed = |_| {
        std::thread::sleep(Duration::from_millis(1));
        total(&mut *session, 0).status() == Status::Disturbed
    };
    assert!((0..10_000).any(is_disturbed));
    assert_eq!(session.explain(0).unwrap().cause(), Cause::CpuOffline);
}

#[test]
fn a_cpu_that_joins_the_whole_machine_spoils_its_count() {
    let Some(mut backend) = backend(fickle_kernel) else { return };
    let root = tempfile::tempdir().unwrap();
    let cpus = root.path().join("devices/system/cpu");
    std::fs::create_dir_all(&cpus).unwrap();
    let set = |file, list| std::fs::write(cpus.join(file), list).unwrap();
    set("online", "0");
    set("offline", "1");
    backend.sysfs = Sysfs::at(root.path());
    let mut session = backend.open(&[raw_event()], &Scope::Cpus(only(0))).unwrap();
    if refusal(&*session).is_some() {
        return skipped("this user may not count CPUs");
    }
    session.start().unwrap();
    assert_eq!(total(&mut *session, 0).status(), Status::Measured);
    set("online", "0-1");
    assert_eq!(total(&mut *session, 0).status(), Status::Disturbed);
    assert!(session.explain(0).unwrap().message().contains("CPU 1 came online"));
}

#[test]
fn time_on_a_core_type_that_lacks_the_event_makes_an_estimate() {
    fn second_lacks_it(
        attributes: &Attributes,
        place: Place,
        leader: Option<&File>,
    ) -> io::Result<File> {
        if attributes.type_ == FIRST_CORE_TYPE + 1 {
            return Err(io::Error::from_raw_os_error(libc::ENOENT));
        }
        hybrid_kernel(attributes, place, leader)
    }
    let Some(mut backend) = backend(second_lacks_it) else { return };
    backend.sysfs = Sysfs::at("/nowhere");
    let readings = run_on(&only(0), || {
        let mut session = backend.open(&[on_first_two_cpus()], &THIS_THREAD).unwrap();
        session.start().unwrap();
        work_for_10_ms();
        let before_moving = total(&mut *session, 0);
        affinity::pin(None, &only(1)).ok()?;
        work_for_10_ms();
        session.stop().unwrap();
        Some([before_moving, total(&mut *session, 0)])
    });
    let Some([before_moving, both]) = readings.flatten() else {
        return skipped("CPUs 0 and 1 are not both available");
    };
    assert_eq!((before_moving.status(), both.status()), (Status::Measured, Status::Estimated));
    assert!(both.value().unwrap() - both.raw() > 9_000_000, "{both}");
}

#[test]
fn a_modifier_that_would_give_a_wrong_count_is_refused() {
    let Some(backend) = backend(sys::open) else { return };
    let software = |config: u32| {
        let mut source = Source::new("software".into(), SourceKind::Software);
        source.perf = Some(PerfEncoding::new(PerfType::SOFTWARE, config.into()));
        ResolvedEvent::new("e", vec![source])
    };
    let mut guests = software(abi::PERF_COUNT_SW_PAGE_FAULTS);
    guests.virtualization = Virtualization::GuestOnly;
    let mut switches = software(abi::PERF_COUNT_SW_CONTEXT_SWITCHES);
    switches.set_privilege(Privilege::USER);
    let mut busy_time = software(abi::PERF_COUNT_SW_CPU_CLOCK);
    busy_time.options.exclude_idle = true;
    for (event, scope) in
        [(guests, THIS_THREAD), (switches, THIS_THREAD), (busy_time, Scope::Cpus(only(0)))]
    {
        assert_eq!(refusal(&*backend.open(&[event], &scope).unwrap()), Some(Cause::Unsupported));
    }
}

#[test]
fn a_pentium_4_whose_driver_counts_rightly_is_not_refused() {
    let Some(mut backend) = backend(one_counter_kernel) else { return };
    let (_root, sysfs) =
        crate::sysfs::tests::mock(&[("cpu/type", "4"), ("cpu/format/escr", "config:32-62")]);
    backend.sysfs = sysfs;
    assert_eq!(refusal(&*backend.open(&[raw_event()], &THIS_THREAD).unwrap()), None);
}

#[test]
fn a_child_born_between_a_groups_members_does_not_spoil_its_reads() {
    fn forking(attributes: &Attributes, place: Place, leader: Option<&File>) -> io::Result<File> {
        if leader.is_some() && CHILD.with_borrow(Option::is_none) {
            CHILD.set(Some(Command::new("sleep").arg("10").spawn()?));
        }
        sys::open(&as_task_clock(attributes), place, leader)
    }
    let Some(backend) = backend(forking) else { return };
    let this_thread = ThreadId(rustix::thread::gettid().as_raw_nonzero().get().unsigned_abs());
    let scope = Scope::Threads(vec![this_thread], Children::Included);
    let mut session = backend.open(&grouped_pair(GroupRule::Strict), &scope).unwrap();
    session.start().unwrap();
    let read = session.read(&mut [Tally::default(); 2]);
    let mut child = CHILD.take().unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    read.unwrap();
}

fn raw_event() -> ResolvedEvent {
    ResolvedEvent::new("e", vec![core_source(PerfType::RAW.0, 1, None)])
}

fn every_millisecond(call_chains: bool) -> Option<Overflow> {
    Some(Overflow::new(1_000_000.try_into().unwrap(), Delivery::Buffer { call_chains }))
}

#[test]
fn a_pmu_that_cannot_count_guests_counts_and_samples_the_host() {
    fn apple(attributes: &Attributes, place: Place, leader: Option<&File>) -> io::Result<File> {
        if attributes.type_ == PerfType::RAW.0 && attributes.exclude_guest() == 0 {
            return Err(io::Error::from_raw_os_error(libc::EOPNOTSUPP));
        }
        sys::open(&as_task_clock(attributes), place, leader)
    }
    let Some(backend) = backend(apple) else { return };
    let mut event = raw_event();
    let mut session = backend.open(std::slice::from_ref(&event), &THIS_THREAD).unwrap();
    assert_eq!(refusal(&*session), None);
    session.set_overflow(0, every_millisecond(false)).unwrap();
    event.virtualization = Virtualization::GuestOnly;
    assert!(refusal(&*backend.open(&[event], &THIS_THREAD).unwrap()).is_some());
}

#[test]
fn an_ordinary_user_samples_call_chains() {
    fn paranoid(attributes: &Attributes, place: Place, leader: Option<&File>) -> io::Result<File> {
        let has_callers = attributes.sample_type & abi::PERF_SAMPLE_CALLCHAIN as u64 != 0;
        if attributes.exclude_kernel() == 0
            || has_callers && attributes.exclude_callchain_kernel() == 0
        {
            return Err(io::Error::from_raw_os_error(libc::EACCES));
        }
        sys::open(&as_task_clock(attributes), place, leader)
    }
    let Some(backend) = backend(paranoid) else { return };
    let mut session = backend.open(&[raw_event()], &THIS_THREAD).unwrap();
    session.set_overflow(0, every_millisecond(true)).unwrap();
}

#[test]
fn a_period_is_refused_if_the_watchdog_has_the_last_counter() {
    thread_local!(static MEMBERS: Cell<u32> = const { Cell::new(0) });
    /// The watchdog has one of three counters, so a group of three opens and never runs. Every
    /// group is tied to CPU 0, and a third member moves the thread off it.
    fn watched(attributes: &Attributes, place: Place, leader: Option<&File>) -> io::Result<File> {
        MEMBERS.set(if leader.is_some() { MEMBERS.get() + 1 } else { 1 });
        affinity::pin(None, &only((MEMBERS.get() == 3).into())).unwrap();
        sys::open(&as_task_clock(attributes), place.on(CpuNumber(0)), leader)
    }
    let Some(backend) = backend(watched) else { return };
    if !crate::allowed_cpus()
        .is_ok_and(|cpus| [0, 1].iter().all(|&it| cpus.contains(CpuNumber(it))))
    {
        return skipped("CPUs 0 and 1 are not both available");
    }
    let period_beside = |events: &[ResolvedEvent]| {
        let mut session = backend.open(events, &THIS_THREAD).unwrap();
        session.set_overflow(0, every_millisecond(false)).map_err(|failure| failure.cause())
    };
    assert_eq!(period_beside(&[raw_event()]), Ok(()));
    assert_eq!(period_beside(&[raw_event(), raw_event()]), Err(Cause::Conflict));
}
