//! The hwpmc back end against the stand-in for libpmc and its driver.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::time::{Duration, Instant};

use pmukit::resolve::Syntax;
use pmukit_core::sample::Overflow;
use pmukit_core::{
    Admission, Backend, Cause, Children, CounterSet, Failure, Family, Group, GroupRule, Pmu,
    Privilege, ProcessId, Reading, Request, ResolvedEvent, Route, Scope, Selection, Session,
    Source, SourceKind, Status, Tally, ThreadId,
};
use pmukit_hwpmc::Libpmc;
use pmukit_sim::{Burst, Model, Signal};
use pmukit_system_tests::hwpmc::{Found, Release, Setup, StandIn};

/// Above any real process's number.
const CHILD: ProcessId = ProcessId(9_000_001);
const GRANDCHILD: ProcessId = ProcessId(9_000_002);

fn pmus(model: Model) -> Vec<Pmu> {
    let pmu = |family, identity: &str, general, fixed| {
        let mut pmu = Pmu::new("simulated".into(), family, CounterSet::first(general, fixed));
        pmu.identity = identity.parse().ok();
        pmu
    };
    let intel = |version| Family::Intel { version };
    match model {
        Model::Core2 => vec![pmu(intel(2), "GenuineIntel-6-17", 2, 3)],
        Model::SapphireRapids => vec![pmu(intel(5), "GenuineIntel-6-8F", 8, 4)],
        Model::AlderLake => {
            [(8, 4), (6, 3)].map(|(g, f)| pmu(intel(5), "GenuineIntel-6-97", g, f)).into()
        }
        Model::K8 => vec![pmu(Family::Amd, "AuthenticAMD-15-5", 4, 0)],
        _ => vec![pmu(Family::Amd, "AuthenticAMD-23-31", 6, 0)],
    }
}

fn source(core: usize, route: Route) -> Source {
    let mut source = Source::new("cpu".into(), SourceKind::Core(core));
    source.request = Some(Request::from(Selection::from(route)));
    source
}

fn raw(code: u64) -> ResolvedEvent {
    on(code, u32::MAX)
}

/// An event that only these general counters count.
fn on(code: u64, counters: u32) -> ResolvedEvent {
    let route = Route { counters: CounterSet::new(counters, 0), ..Route::new(code, 0) };
    ResolvedEvent::new(format!("r{code:x}"), vec![source(0, route)])
}

fn named(name: &str) -> ResolvedEvent {
    let mut source = Source::new("cpu".into(), SourceKind::Core(0));
    source.libpmc_name = Some(name.into());
    ResolvedEvent::new(name, vec![source])
}

fn at(mut event: ResolvedEvent, privilege: Privilege) -> ResolvedEvent {
    event.set_privilege(privilege);
    event
}

fn instructions(count: u64) -> Burst {
    Burst::of(Signal::INSTRUCTIONS, count)
}

fn only(process: ProcessId) -> Scope {
    Scope::Processes(vec![process], Children::Excluded)
}

struct Rig {
    system: StandIn,
    model: Model,
}

impl Rig {
    fn new(setup: impl Into<Setup>) -> Self {
        let setup = setup.into();
        Self { system: StandIn::new(setup), model: setup.model }
    }

    fn open(&self, events: &[ResolvedEvent], scope: &Scope) -> Result<Box<dyn Session>, Failure> {
        self.system.backend(&pmus(self.model)).open(events, scope)
    }

    fn open_own(&self, events: &[ResolvedEvent]) -> Box<dyn Session> {
        self.open(events, &only(self.system.caller())).unwrap()
    }

    fn work(&self, burst: &Burst) {
        self.system.run(self.system.caller(), burst);
    }
}

fn readings(session: &mut dyn Session) -> Vec<Reading> {
    let mut tallies = vec![Tally::default(); session.parts().len()];
    session.read(&mut tallies).unwrap();
    tallies.into_iter().map(Reading::from).collect()
}

fn counts(session: &mut dyn Session) -> Vec<u64> {
    readings(session).iter().map(|reading| reading.value().unwrap()).collect()
}

/// Counts 1,000 instructions in user code and 30 in the kernel, and 100 n of each event 0xd0 + n.
#[track_caller]
fn check(setup: impl Into<Setup>, events: &[ResolvedEvent], expected: &[Result<u64, Cause>]) {
    let rig = Rig::new(setup);
    let mut session = rig.open_own(events);
    session.start().unwrap();
    rig.work(&instructions(1_000));
    rig.work(&instructions(30).in_kernel());
    (1..10).for_each(|n| rig.work(&Burst::of(Signal::event(0xd0 + n, 0), 100 * u64::from(n))));
    session.stop().unwrap();

    let counts = counts(&mut *session);
    let outcome = |(event, admission): (usize, &Admission)| match admission {
        Admission::Refused(failure) => Err(failure.cause()),
        Admission::Counting(_) => {
            Ok(counts[session.parts().iter().position(|part| part.event == event).unwrap()])
        }
    };
    assert_eq!(session.admissions().iter().enumerate().map(outcome).collect::<Vec<_>>(), expected);
    assert_eq!(rig.system.census(), (counts.len(), 0));
    drop(session);
    assert_eq!(rig.system.census(), (0, 0));
}

#[test]
fn our_encodings_keep_their_privilege_on_every_class() {
    let events = [at(raw(0xc0), Privilege::USER), at(raw(0xc0), Privilege::KERNEL), raw(0xc0)];
    for model in [Model::Core2, Model::SapphireRapids, Model::K8, Model::Zen2, Model::Zen4] {
        for release in [Release::Fourteen, Release::Fifteen] {
            check(Setup { release, ..model.into() }, &events, &[Ok(1_000), Ok(30), Ok(1_030)]);
        }
    }
}

#[test]
fn library_names_keep_their_privilege() {
    let table = ["INST_RETIRED.ANY_P,usr", "inst_retired.any, OS", "inst_retired.any_p"];
    check(Model::SapphireRapids, &table.map(named), &[Ok(1_000), Ok(30), Ok(1_030)]);
    check(Model::Zen2, &[at(named("ex_ret_instr"), Privilege::KERNEL)], &[Ok(30)]);
}

#[test]
fn amds_older_names_would_count_nothing_and_are_refused() {
    let old = [named("k8-fr-retired-x86-instructions,usr")];
    for (model, release) in [(Model::K8, Release::EarlyThirteen), (Model::Zen2, Release::Fifteen)] {
        let session = Rig::new(Setup { release, ..model.into() }).open_own(&old);
        let [Admission::Refused(failure)] = session.admissions() else { panic!("{session:?}") };
        assert!(failure.to_string().contains("ask for `instructions`"), "{failure}");
    }
}

#[test]
fn a_machine_without_counters_is_blamed_and_not_the_event() {
    let guest = Setup { found: Found::Nothing, ..Model::SapphireRapids.into() };
    check(guest, &[raw(0xc0), named("inst_retired.any_p")], &[Err(Cause::NoPmu); 2]);
}

#[test]
fn arm_counts_generic_events_and_libpmcs_names() {
    let system = StandIn::new(Setup { found: Found::Arm, ..Model::Zen2.into() });
    // FreeBSD shows no MIDR, so there is no table.
    let unknown = Pmu::new("unknown".into(), Family::Other, CounterSet::first(2, 0));
    let core = pmukit::Core::new(unknown, Default::default());
    let target =
        pmukit_plan::Target::from_cores("unknown", vec![core]).with_kernel(system.backend([]));
    let mut events =
        target.resolve("cycles,instructions:k,stalled-cycles-backend", Syntax::Perf).unwrap();
    events.extend(target.resolve("LDREX_SPEC,usr", Syntax::Pmcstat).unwrap());
    assert!(target.resolve("LDREX_SPECK", Syntax::Pmcstat).is_err());
    assert!(target.resolve("LDREX_SPEC", Syntax::Perf).is_err());
    assert_eq!(target.libpmc_names(), ["SOFT-CLOCK.HARD", "SW_INCR"]);

    let backend = system.backend(target.cores().iter().map(|core| &core.pmu));
    let mut session = backend.open(&events, &only(system.caller())).unwrap();
    session.start().unwrap();
    for (code, count) in [(0x11, 900), (0x08, 400), (0x6c, 20)] {
        system.run(system.caller(), &Burst::of(Signal::event(code, 0), count));
        system.run(system.caller(), &Burst::of(Signal::event(code, 0), 1).in_kernel());
    }
    assert_eq!(counts(&mut *session), [901, 1, 20]);
    assert!(matches!(session.admissions()[2], Admission::Refused(_)));
}

#[test]
fn haswells_leaking_events_count_on_one_cpu_alone() {
    // The driver offers a Core 2's few counters, as it would with SMT on.
    let system = StandIn::new(Model::Core2);
    let mut haswell = pmus(Model::Core2);
    haswell[0].identity = "GenuineIntel-6-3C".parse().ok();
    for (cpus, counted) in [("0", 2), ("0-1", 1)] {
        let scope = Scope::Cpus(cpus.parse().unwrap());
        let session = system.backend(&haswell).open(&[raw(0xd4), raw(0xd1)], &scope).unwrap();
        assert_eq!(session.parts().iter().map(|part| part.event + 1).max(), Some(counted));
    }
}

#[test]
fn a_process_and_its_descendant_are_each_counted_once() {
    const OTHER: ProcessId = ProcessId(9_000_003);
    for (parent, child) in [(CHILD, GRANDCHILD), (GRANDCHILD, CHILD)] {
        let rig = Rig::new(Model::Zen2);
        rig.system.fork(None, parent);
        rig.system.fork(Some(parent), child);
        rig.system.fork(Some(child), OTHER);
        let scope = Scope::Processes(vec![parent, child], Children::Included);
        let mut session = rig.open(&[raw(0xc0)], &scope).unwrap();
        session.start().unwrap();
        for (process, count) in [(parent, 100), (child, 20), (OTHER, 3)] {
            rig.system.run(process, &instructions(count));
        }
        assert_eq!(counts(&mut *session), [123]);
    }
}

#[test]
fn what_would_be_counted_wrongly_is_refused() {
    let mut offcore = ResolvedEvent::new("offcore", vec![source(0, Route::new(0x2a, 1))]);
    let without_value = offcore.clone();
    offcore.sources[0].request.as_mut().unwrap().selection.extra = Some(0x10001);
    let mut pinned = raw(0xc0);
    pinned.options.pinned = true;
    let software = Source::new("software".into(), SourceKind::Software);
    for event in [
        offcore,
        without_value,
        pinned,
        at(raw(0xc0), Privilege::HYPERVISOR),
        ResolvedEvent::new("task-clock", vec![software]),
        named("ocr.demand_data_rd.any_response"),
        named("frontend_retired.l1i_miss"),
        named("uops_retired.stalls"),
        named("inst_retired.any_p,cmask=2"),
        named("soft-clock.hard,usr"),
    ] {
        check(Model::SapphireRapids, &[event, raw(0xd1)], &[Err(Cause::Unsupported), Ok(100)]);
    }
    // Floating-point operations need a second counter to merge with.
    let flops = ResolvedEvent::new("flops", vec![source(0, Route::new(0x03, 0xff))]);
    check(Model::Zen2, &[flops], &[Err(Cause::Unsupported)]);
}

#[test]
fn an_unknown_name_is_refused_and_never_reaches_a_library_that_would_exit() {
    let events = [named("no_such_event"), named("nul\0"), named("")];
    check(Model::Core2, &events, &[Err(Cause::NoSuchEvent); 3]);
    let early = Setup { release: Release::EarlyThirteen, ..Model::Core2.into() };
    check(early, &[named("no_such_event"), raw(0xc0)], &[Err(Cause::Unsupported); 2]);
}

#[test]
fn the_most_constrained_event_chooses_first() {
    check(Model::Core2, &[raw(0xd1), on(0xd2, 0b01)], &[Ok(100), Ok(200)]);
    check(Model::Core2, &[raw(0xc0), raw(0xd1), raw(0xd2)], &[Ok(1_030), Ok(100), Ok(200)]);
}

#[test]
fn an_event_is_steered_to_a_counter_that_can_count_it() {
    // Left alone, the driver would give these two counters 0 and 1, and admit both.
    let events = [on(0xd1, 0b100), on(0xd2, 0b100), raw(0xd3)];
    check(Model::SapphireRapids, &events, &[Ok(100), Err(Cause::Conflict), Ok(300)]);
}

#[test]
fn events_beyond_the_counters_are_refused_in_the_order_asked() {
    check(Model::Core2, &[0xd3, 0xd1, 0xd2].map(raw), &[Ok(300), Ok(100), Err(Cause::Conflict)]);
    // The rows of AMD's L3 cache and data fabric are no help.
    let events: Vec<_> = (0xd1..=0xd7).map(raw).collect();
    let six = (1..=6).map(|n| Ok(100 * n));
    check(Model::Zen4, &events, &six.chain([Err(Cause::Conflict)]).collect::<Vec<_>>());
}

#[test]
fn a_strict_group_counts_whole_or_not_at_all() {
    let grouped = |mut event: ResolvedEvent, rule| {
        event.group = Some(Group { id: 0, rule });
        event
    };
    let events = |rule| [raw(0xd1), grouped(raw(0xd2), rule), grouped(raw(0xd3), rule), raw(0xd4)];
    let refused = Err(Cause::Conflict);
    check(Model::Core2, &events(GroupRule::Strict), &[Ok(100), refused, refused, Ok(400)]);
    check(Model::Core2, &events(GroupRule::Weak), &[Ok(100), Ok(200), refused, refused]);
    let spoilt = [raw(0xd1), named("no_such_event")].map(|event| grouped(event, GroupRule::Strict));
    check(Model::Core2, &spoilt, &[refused, Err(Cause::NoSuchEvent)]);
}

#[test]
fn a_hybrid_cpu_counts_only_what_its_core_types_share() {
    let on_each = |codes: &[u64]| {
        let sources =
            codes.iter().enumerate().map(|(core, &code)| source(core, Route::new(code, 0)));
        ResolvedEvent::new("hybrid", sources.collect())
    };
    let events = [on_each(&[0xd1, 0xd1]), on_each(&[0xd1, 0xd2]), on_each(&[0xd1])];
    check(Model::AlderLake, &events, &[Ok(100), Err(Cause::Unsupported), Err(Cause::Unsupported)]);
}

#[test]
fn only_work_between_start_and_stop_counts() {
    let cpus = Scope::Cpus("1".parse().unwrap());
    let own = ProcessId(std::process::id());
    for (scope, worker) in [(only(own), own), (only(CHILD), CHILD), (cpus, CHILD)] {
        let rig = Rig::new(Model::SapphireRapids);
        rig.system.fork(Some(own), CHILD);
        let work = |count| rig.system.run(worker, &instructions(count));
        let mut session = rig.open(&[raw(0xc0), raw(0xc0)], &scope).unwrap();
        assert_eq!(readings(&mut *session)[0].status(), Status::NotCounted);

        work(5);
        session.start().unwrap();
        work(100);
        assert_eq!(counts(&mut *session), [100; 2], "{scope:?}");
        work(20);
        session.stop().unwrap();
        work(7_000);
        assert_eq!(counts(&mut *session), [120; 2], "{scope:?}");
        session.start().unwrap();
        work(3);
        session.stop().unwrap();
        assert_eq!(counts(&mut *session), [123; 2], "{scope:?}");
        assert_eq!(rig.system.affinity(), 0b11);
    }
}

/// The driver refuses a write while running, overwrites a CPU's at its start, and adds a process's
/// unfinished time slice on top of one. The stand-in aborts on any.
#[test]
fn reset_and_write_hold_in_every_state_and_mode() {
    type Step = fn(&mut pmukit::Counters) -> Result<(), pmukit::Error>;

    let own = ProcessId(std::process::id());
    let cpus = Scope::Cpus("1".parse().unwrap());
    for (scope, worker) in [(only(own), own), (only(CHILD), CHILD), (cpus, CHILD)] {
        let rig = Rig::new(Model::Core2);
        rig.system.fork(Some(own), CHILD);
        let target = pmukit::Target::named("core2").unwrap();
        let backend = rig.system.backend(target.cores().iter().map(|core| &core.pmu));
        let builder = pmukit::Counters::builder().target(target).custom_backend(backend);
        let mut counters = builder.scope(scope.clone()).open("instructions").unwrap();
        // Each step is followed by 10 instructions.
        let steps: [(Step, u64); 9] = [
            (|it| it.write(&[500]), 500),
            (|it| it.start(), 510),
            (|it| it.write(&[1 << 50]), (1 << 50) + 10),
            (|it| it.reset(), 10),
            (|it| it.stop().map(drop), 10),
            (|it| it.write(&[70]), 70),
            (|it| it.start(), 80),
            (|it| it.stop().and_then(|_| it.reset()), 0),
            (|it| it.start(), 10),
        ];
        for (position, (step, expected)) in steps.into_iter().enumerate() {
            step(&mut counters).unwrap();
            rig.system.run(worker, &instructions(10));
            let value = counters.read().unwrap().get(0).unwrap().value();
            assert_eq!(value, Some(expected), "step {position} of {scope:?}");
        }
    }
}

#[test]
fn a_command_is_counted_with_or_without_its_children_after_it_exits() {
    for (children, expected) in [(Children::Included, 110), (Children::Excluded, 100)] {
        let rig = Rig::new(Model::Zen2);
        rig.system.fork(Some(rig.system.caller()), CHILD);
        let mut session = rig.open(&[raw(0xc0)], &Scope::Command(CHILD, children)).unwrap();
        session.start().unwrap();
        rig.work(&instructions(5_000));
        rig.system.run(CHILD, &instructions(100));
        rig.system.fork(Some(CHILD), GRANDCHILD);
        rig.system.run(GRANDCHILD, &instructions(10));
        rig.system.exit(GRANDCHILD);
        rig.system.exit(CHILD);
        session.stop().unwrap();
        assert_eq!(counts(&mut *session), [expected]);
        assert_eq!(
            session.notes().iter().any(|note| note.contains("threads that start later")),
            children == Children::Excluded
        );
        assert_eq!(session.start().unwrap_err().cause(), Cause::TargetGone);
    }
}

#[test]
fn each_cpu_is_a_part_and_system_rows_are_closed_to_processes() {
    let rig = Rig::new(Model::Core2);
    rig.system.fork(None, CHILD);
    let mut session =
        rig.open(&[raw(0xd1), raw(0xd1)], &Scope::Cpus("0-1".parse().unwrap())).unwrap();
    session.start().unwrap();
    rig.work(&Burst::of(Signal::event(0xd1, 0), 40));
    rig.system.run(CHILD, &Burst::of(Signal::event(0xd1, 0), 2));
    let cpus: Vec<_> = session.parts().iter().map(|part| part.cpu.unwrap().0).collect();
    assert_eq!((cpus, counts(&mut *session)), (vec![0, 0, 1, 1], vec![40, 40, 2, 2]));

    let second = rig.open_own(&[raw(0xd1)]);
    assert!(matches!(second.admissions(), [Admission::Refused(it)] if it.cause() == Cause::Busy));
}

#[test]
fn a_processs_count_is_followed_across_wraps() {
    let own = ProcessId(std::process::id());
    // A Core 2's fixed counters have 40 bits. At a switch its general ones keep 32 of the total.
    for (model, code, step) in [
        (Model::Core2, 0xc0, 1 << 38),
        (Model::Core2, 0xd1, 1 << 30),
        (Model::SapphireRapids, 0xd1, 1 << 46),
    ] {
        for worker in [own, CHILD] {
            let rig = Rig::new(model);
            rig.system.fork(None, CHILD);
            let mut session = rig.open(&[raw(code.into())], &only(worker)).unwrap();
            session.start().unwrap();
            for steps in 1..=9 {
                rig.system.run(worker, &Burst::of(Signal::event(code, 0), step));
                // The caller sleeps, and so is switched.
                rig.system.fork(None, GRANDCHILD);
                rig.system.exit(GRANDCHILD);
                assert_eq!(counts(&mut *session), [steps * step], "{model:?}, {worker:?}");
            }
        }
    }
}

#[test]
fn a_thread_reads_a_narrow_counter_in_time() {
    let rig = Rig::new(Model::Core2);
    rig.system.fork(None, CHILD);
    let mut session = rig.open(&[raw(0xd1)], &only(CHILD)).unwrap();
    session.start().unwrap();
    let began = Instant::now();
    for _ in 0..9 {
        rig.system.run(CHILD, &Burst::of(Signal::event(0xd1, 0), 1 << 30));
        rig.system.wait(Duration::from_millis(30));
        // The first of these may have collected too early.
        let polled = rig.system.reads() + 2;
        while rig.system.reads() < polled {
            assert!(began.elapsed() < Duration::from_secs(120), "the thread does not poll");
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    assert_eq!(counts(&mut *session), [9 << 30]);
}

#[test]
fn a_count_that_went_unread_for_a_possible_wrap_is_disturbed() {
    for (model, unread, status) in [
        (Model::Core2, 1, Status::Disturbed),
        (Model::SapphireRapids, 600, Status::Measured),
        (Model::SapphireRapids, 3_600, Status::Disturbed),
    ] {
        let rig = Rig::new(model);
        rig.system.fork(None, CHILD);
        let mut session = rig.open(&[raw(0xd1)], &only(CHILD)).unwrap();
        session.start().unwrap();
        rig.system.wait(Duration::from_secs(unread));
        assert_eq!(readings(&mut *session)[0].status(), status, "{model:?}, {unread} s");
        assert_eq!(session.explain(0).is_some(), status == Status::Disturbed);
    }
}

#[test]
fn a_failed_start_leaves_nothing_running() {
    let rig = Rig::new(Model::SapphireRapids);
    let mut session = rig.open_own(&[raw(0xc0), raw(0xd1), raw(0xd2)]);
    rig.system.fail_start_after(Some(2));
    session.start().unwrap_err();
    assert_eq!(rig.system.census(), (3, 0));

    rig.work(&instructions(500));
    rig.system.fail_start_after(None);
    session.start().unwrap();
    rig.work(&instructions(9));
    assert_eq!(counts(&mut *session), [9, 0, 0]);
}

#[test]
fn a_set_that_cannot_open_says_why_and_holds_nothing() {
    let root = Setup::from(Model::Zen4);
    let user = Setup { is_root: false, ..root };
    let cpus = |list: &str| Scope::Cpus(list.parse().unwrap());
    for (setup, scope, cause, words) in [
        (Setup { is_loaded: false, ..root }, only(CHILD), Cause::NoDriver, "kldload hwpmc"),
        (root, Scope::ThisThread(Children::Excluded), Cause::Unsupported, "single thread"),
        (root, Scope::Threads(vec![ThreadId(7)], Children::Excluded), Cause::Unsupported, "thread"),
        (root, only(GRANDCHILD), Cause::TargetGone, "no process 9000002"),
        (root, only(ProcessId(0)), Cause::TargetGone, "no process 0"),
        (root, only(ProcessId(u32::MAX)), Cause::TargetGone, "no process"),
        (root, cpus("1-2"), Cause::CpuOffline, "CPU 2"),
        (root, cpus(""), Cause::Invalid, "nothing"),
        (user, only(CHILD), Cause::Permission, "debug process"),
        (user, cpus("0"), Cause::Permission, "unprivileged_syspmcs"),
    ] {
        let rig = Rig::new(setup);
        rig.system.fork(None, CHILD);
        let failure = rig.open(&[raw(0xc0), raw(0xd1)], &scope).unwrap_err();
        assert_eq!(failure.cause(), cause, "{failure}");
        assert!(failure.to_string().contains(words), "{failure}");
        assert_eq!(rig.system.census(), (0, 0));
    }
}

#[test]
fn overflow_is_refused_by_name() {
    let mut session = Rig::new(Model::Zen4).open_own(&[raw(0xc0)]);
    let failure = session.set_overflow(0, None::<Overflow>).unwrap_err();
    assert_eq!(failure.message(), "hwpmc has no overflow signal");
}

#[test]
fn the_usable_counters_are_not_the_rows() {
    for (model, driver, counters) in [
        (Model::Core2, "loaded, for 2 CPUs of INTEL_CORE2", "5 on each CPU"),
        (Model::Zen2, "loaded, for 2 CPUs of AMD_K8", "6 on each CPU"),
        (Model::AlderLake, "loaded, for 2 CPUs of type 0x9d", "9 on each CPU"),
    ] {
        let findings = StandIn::new(model).backend(&pmus(model)).examine();
        let found: Vec<_> = findings.into_iter().map(|it| it.outcome.unwrap()).collect();
        assert_eq!(found, [driver, counters, "available"]);
    }
}

#[test]
#[allow(unsafe_code)]
fn a_missing_or_wrong_library_is_named() {
    for (path, words) in [("/nonexistent/libpmc.so.5", "No such file"), ("libm.so.6", "pmc_init")] {
        // SAFETY: the one does not exist, and the other has none of libpmc's functions.
        let failure = unsafe { Libpmc::load(path) }.unwrap_err();
        assert_eq!(failure.cause(), Cause::NoDriver);
        assert!(failure.message().contains(path) && failure.message().contains(words), "{failure}");
    }
    let findings = pmukit_hwpmc::Hwpmc::new([]).examine();
    assert_eq!(findings[0].outcome.as_ref().unwrap_err().cause(), Cause::Unsupported);
}
