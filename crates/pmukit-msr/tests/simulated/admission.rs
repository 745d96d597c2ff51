//! What is refused, and for which cause.

use pmukit_core::{
    Admission, Backend, Cause, Children, EnergyDomain, FreeRunning, GroupRule, Privilege,
    ResolvedEvent, Scope, Source, SourceKind,
};
use pmukit_sim::Model;

use crate::events::{coded, fixed, free_running, grouped, netburst};
use crate::{Handling, SimulatedMsr, refusals, scope, started};

#[track_caller]
fn check(
    simulated: &SimulatedMsr,
    cpus: &str,
    events: &[ResolvedEvent],
    expected: &[Option<Cause>],
) {
    let before = simulated.machine().controls();
    assert_eq!(refusals(&*started(&simulated.backend(), events, cpus)), expected);
    assert_eq!(simulated.machine().controls(), before);
    assert!(simulated.journals().is_empty() && !simulated.machine().interrupt_was_enabled());
}

#[test]
fn one_refusal_does_not_hold_the_others_back() {
    let good = || coded(0xc4, 0).0;
    let changed = |mut event: ResolvedEvent, change: fn(&mut ResolvedEvent)| {
        change(&mut event);
        event
    };
    let software =
        ResolvedEvent::new("cs", vec![Source::new("software".into(), SourceKind::Software)]);
    let energy = |domain| free_running(FreeRunning::Energy(domain));
    let user_tsc = changed(free_running(FreeRunning::Tsc), |it| it.set_privilege(Privilege::USER));
    let sampled =
        changed(good(), |it| it.sources[0].request.as_mut().unwrap().period = 9.try_into().ok());
    let on_little_cores = changed(good(), |it| it.sources[0].kind = SourceKind::Core(1));
    for (model, cpus, event, cause) in [
        (Model::Core2, "0", software, Some(Cause::Unsupported)),
        (
            Model::Core2,
            "0",
            changed(good(), |it| it.options.pinned = true),
            Some(Cause::Unsupported),
        ),
        (Model::Core2, "0", user_tsc, Some(Cause::Unsupported)),
        (Model::Core2, "0", sampled, None),
        (Model::Core2, "0", fixed(3).0, Some(Cause::NoSuchEvent)),
        (Model::Core2, "0", coded(0x1c4, 0).0, Some(Cause::NoSuchEvent)),
        (Model::Core2, "0", energy(EnergyDomain::Package), Some(Cause::NoSuchRegister)),
        (Model::SapphireRapids, "0", energy(EnergyDomain::Graphics), Some(Cause::NoSuchRegister)),
        (Model::K8, "0", free_running(FreeRunning::Aperf), Some(Cause::NoSuchRegister)),
        (Model::K8, "0", coded(0xe0, 1).0, None),
        (Model::K8, "0-1", coded(0xe0, 1).0, Some(Cause::Conflict)),
        (Model::AlderLake, "0", on_little_cores, Some(Cause::NoSuchEvent)),
    ] {
        check(&SimulatedMsr::new(model, 2).unwrap(), cpus, &[event, good()], &[cause, None]);
    }
}

#[test]
fn a_group_that_does_not_fit_follows_its_rule() {
    let simulated = SimulatedMsr::new(Model::Core2, 1).unwrap();
    let three = |rule| grouped((0xc4..0xc7).map(|code| coded(code, 0).0).collect(), rule);
    check(&simulated, "0", &three(GroupRule::Strict), &[Some(Cause::Conflict); 3]);
    check(&simulated, "0", &three(GroupRule::Weak), &[None; 3]);
    let planned = started(&simulated.backend(), &three(GroupRule::Planned), "0");
    assert!(planned.notes().iter().any(|note| note.contains("was split")));
}

#[test]
fn swallowed_writes_mean_no_pmu() {
    for (model, event) in [
        (Model::Zen2, coded(0xc0, 0).0),
        (Model::Core2, fixed(0).0),
        (Model::Pentium4, netburst(0x3b8, 2, 1).0),
    ] {
        let simulated = SimulatedMsr::new(model, 1).unwrap();
        simulated.machine().swallow_writes();
        let events = [event, free_running(FreeRunning::Tsc)];
        check(&simulated, "0", &events, &[Some(Cause::NoPmu), Some(Cause::NoSuchRegister)]);
        let counters =
            simulated.backend().examine().into_iter().find(|it| it.subject == "counters");
        assert_eq!(counters.unwrap().outcome.unwrap_err().cause(), Cause::NoPmu);
    }
}

#[test]
fn it_counts_cpus_and_says_so() {
    let msr = SimulatedMsr::new(Model::Core2, 4).unwrap().backend();
    let mut event = coded(0xc4, 0).0;
    event.set_privilege(Privilege::USER);
    let events = [event];
    let cause = |scope| msr.open(&events, &scope).unwrap_err().cause();
    assert_eq!(cause(Scope::ThisThread(Children::Excluded)), Cause::Unsupported);
    assert_eq!(cause(scope("")), Cause::Invalid);
    assert_eq!(cause(scope("3-4")), Cause::CpuOffline);
    let session = started(&msr, &events, "2-3");
    assert_eq!(session.admissions(), [Admission::Counting(Privilege::USER)]);
    assert!(session.notes()[0].ends_with("CPUs 2-3, not a process"));
}

#[test]
fn examining_reports_and_writes_nothing() {
    let simulated = SimulatedMsr::new(Model::AlderLake, 4).unwrap();
    simulated.machine().start_watchdog().unwrap();
    let found = simulated.backend().examine();
    let text =
        |subject| found.iter().find(|it| it.subject == subject).unwrap().outcome.clone().unwrap();
    assert_eq!(
        text("counters"),
        "0-7, fixed 0-3 on CPUs 0,2 (in use: fixed 1); 0-5, fixed 0-2 on CPUs 1,3 (in use: fixed 1)"
    );
    assert_eq!(
        text("free-running"),
        "TSC, APERF, MPERF, package energy, core energy, graphics energy"
    );
    let accesses =
        simulated.backend().rehearse(|msr| msr.examine().remove(0).outcome.map(drop)).unwrap();
    assert!(accesses.iter().all(|access| access.value.is_none()));
    assert!(!simulated.journal_folder().exists());
}
