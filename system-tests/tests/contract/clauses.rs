//! The clauses of the contract.

use pmukit::{
    Capabilities, Cause, Children, Counters, CpuNumber, CpuSet, Error, Privilege, Readings, Scope,
    Status,
};

use crate::Rig;

fn open<R: Rig>(rig: &R, events: &[&str]) -> Counters {
    rig.builder().privilege(Privilege::USER).open(&events.join(",")).unwrap()
}

fn names(counters: &mut Counters) -> Vec<String> {
    counters.read().unwrap().iter().map(|event| event.name().to_owned()).collect()
}

/// Asserts that the event at `index` was measured as `units` steps of work.
#[track_caller]
fn assert_units<R: Rig>(readings: &Readings, index: usize, units: u64) {
    let event = readings.get(index).unwrap();
    let expected = units * R::UNIT;
    assert_eq!(event.status(), Status::Measured, "{readings}");
    assert!(
        (expected..=expected + R::SLACK).contains(&event.value().unwrap()),
        "expected {expected}: {readings}"
    );
}

fn one_step<R: Rig>(rig: &R, counters: &mut Counters) -> Readings {
    counters.measure(|| rig.work(R::UNIT)).unwrap().1
}

#[track_caller]
fn cause<T: std::fmt::Debug>(outcome: Result<T, Error>) -> Cause {
    let error = outcome.unwrap_err();
    error.failure().unwrap_or_else(|| panic!("{error}")).cause()
}

pub(crate) fn counts_only_between_start_and_stop<R: Rig>(rig: &R) {
    let mut counters = open(rig, &[R::WORK]);
    rig.work(R::UNIT);
    assert_eq!(counters.read().unwrap().get(0).unwrap().status(), Status::NotCounted);

    counters.start().unwrap();
    rig.work(R::UNIT);
    assert_units::<R>(&counters.read().unwrap(), 0, 1);
    rig.work(R::UNIT);
    let stopped = counters.stop().unwrap();
    assert_units::<R>(&stopped, 0, 2);

    rig.work(R::UNIT);
    assert_eq!(counters.read().unwrap().get(0).unwrap().value(), stopped.get(0).unwrap().value());
    counters.start().unwrap();
    rig.work(R::UNIT);
    let resumed = counters.stop().unwrap();
    assert_units::<R>(&resumed, 0, 3);
    assert_units::<R>(&resumed.since(&stopped).unwrap(), 0, 1);
}

pub(crate) fn reset_write_and_accumulate_work_running_or_stopped<R: Rig>(rig: &R) {
    let mut counters = open(rig, &[R::WORK]);
    counters.write(&[5 * R::UNIT]).unwrap();
    counters.start().unwrap();
    rig.work(R::UNIT);
    assert_units::<R>(&counters.read().unwrap(), 0, 6);

    counters.reset().unwrap();
    rig.work(R::UNIT);
    assert_units::<R>(&counters.read().unwrap(), 0, 1);

    // Beyond any counter's width.
    counters.write(&[(1 << 40) * R::UNIT]).unwrap();
    rig.work(R::UNIT);
    assert_units::<R>(&counters.read().unwrap(), 0, (1 << 40) + 1);

    counters.reset().unwrap();
    let mut totals = None;
    for _ in 0..3 {
        rig.work(R::UNIT);
        counters.accumulate(&mut totals).unwrap();
    }
    assert_units::<R>(&counters.stop().unwrap(), 0, 0);
    assert_units::<R>(&totals.unwrap(), 0, 3);

    counters.reset().unwrap();
    assert_eq!(counters.read().unwrap().get(0).unwrap().value(), Some(0));
    assert_eq!(cause(counters.write(&[1, 2])), Cause::Invalid);
}

pub(crate) fn measure_counts_its_closure_alone<R: Rig>(rig: &R) {
    let mut counters = open(rig, &[R::WORK]);
    assert_units::<R>(&one_step(rig, &mut counters), 0, 1);
    assert!(!counters.is_running());
    counters.start().unwrap();
    rig.work(R::UNIT);
    assert_units::<R>(&one_step(rig, &mut counters), 0, 1);
    assert!(counters.is_running());
}

pub(crate) fn results_come_in_the_order_asked<R: Rig>(rig: &R) {
    for (events, work) in [([R::WORK, R::QUIET], 0), ([R::QUIET, R::WORK], 1)] {
        let mut counters = open(rig, &events);
        let readings = one_step(rig, &mut counters);
        assert_eq!(names(&mut counters), events);
        assert_units::<R>(&readings, work, 1);
        assert!(readings.get(1 - work).unwrap().value().unwrap() < R::UNIT / 10, "{readings}");
    }
}

pub(crate) fn events_are_added_and_removed_while_stopped<R: Rig>(rig: &R) {
    let mut counters = open(rig, &[]);
    assert_eq!(cause(counters.start()), Cause::Invalid);
    counters.add(R::QUIET).unwrap();
    counters.add(R::WORK).unwrap();
    assert_units::<R>(&one_step(rig, &mut counters), 1, 1);

    counters.start().unwrap();
    assert_eq!(cause(counters.remove(R::QUIET)), Cause::Invalid);
    counters.stop().unwrap();
    counters.remove(R::QUIET).unwrap();
    assert_eq!(cause(counters.remove(R::QUIET)), Cause::Invalid);
    assert!(matches!(counters.add("no_such_event"), Err(Error::Event(_))));
    assert_eq!(names(&mut counters), [R::WORK]);
    assert_units::<R>(&one_step(rig, &mut counters), 0, 1);
}

pub(crate) fn a_clash_is_explained_and_changes_nothing<R: Rig>(rig: &R) {
    let mut counters = open(rig, &[R::WORK]);
    // Without a PMU, the nearest thing to a clash is an event that the kernel refuses.
    let crowding = R::CROWDING.unwrap_or("software/config=999/");
    let mut fitted = 1;
    let error = loop {
        counters.write(&vec![7; fitted]).unwrap();
        match counters.add(crowding) {
            Ok(()) => fitted += 1,
            Err(error) => break error,
        }
        assert!(fitted < 40, "everything fits");
    };
    assert!(error.to_string().contains(crowding), "{error}");
    assert_eq!(matches!(error, Error::Plan(_)), R::CROWDING.is_some(), "{error}");
    let kept: Vec<_> = counters.read().unwrap().iter().map(|event| event.value()).collect();
    assert_eq!(kept, vec![Some(7); fitted]);
    assert_units::<R>(&one_step(rig, &mut counters), 0, 1);
}

pub(crate) fn privilege_changes_for_the_set_and_for_one_event<R: Rig>(rig: &R) {
    let mut counters = open(rig, &[R::WORK, R::QUIET]);
    let levels = |readings: &Readings| {
        readings.iter().map(|event| event.privilege().unwrap()).collect::<Vec<_>>()
    };
    if let Err(error) = counters.set_privilege(Privilege::KERNEL) {
        // An ordinary user may not count the kernel, and then keeps the set as it was.
        assert!(
            matches!(error.failure().unwrap().cause(), Cause::Paranoid | Cause::Capability),
            "{error}"
        );
        return assert_units::<R>(&one_step(rig, &mut counters), 0, 1);
    }
    let readings = one_step(rig, &mut counters);
    assert_eq!(levels(&readings), [Privilege::KERNEL; 2]);
    assert!(readings.get(0).unwrap().value().unwrap() < R::UNIT / 10, "{readings}");

    counters.set_event_privilege(R::WORK, Privilege::USER).unwrap();
    let readings = one_step(rig, &mut counters);
    assert_eq!(levels(&readings), [Privilege::USER, Privilege::KERNEL]);
    assert_units::<R>(&readings, 0, 1);

    assert_eq!(cause(counters.set_privilege(Privilege::empty())), Cause::Invalid);
    counters.start().unwrap();
    assert_eq!(cause(counters.set_privilege(Privilege::USER)), Cause::Invalid);
}

pub(crate) fn attach_and_detach_change_who_is_counted<R: Rig>(rig: &R) {
    let mut counters = open(rig, &[R::WORK]);
    let home = counters.scope().clone();
    let (scope, others_work) = rig.other(3 * R::UNIT);
    counters.attach(scope).unwrap();
    counters.start().unwrap();
    rig.work(R::UNIT);
    others_work();
    assert_units::<R>(&counters.stop().unwrap(), 0, 3);

    counters.detach().unwrap();
    assert_eq!(counters.scope(), &home);
    assert_units::<R>(&one_step(rig, &mut counters), 0, 1);
}

pub(crate) fn what_it_cannot_do_is_an_error<R: Rig>(rig: &R) {
    let mut counters = open(rig, &[R::WORK]);
    let capabilities = counters.backend().capabilities();
    let period = counters.set_period(R::WORK, R::UNIT);
    assert_eq!(period.is_ok(), capabilities.contains(Capabilities::OVERFLOW), "{period:?}");
    drop(counters);

    for (needs, scope) in [
        (Capabilities::THREAD, Scope::ThisThread(Children::Excluded)),
        (Capabilities::THREAD | Capabilities::CHILDREN, Scope::ThisThread(Children::Included)),
        (Capabilities::CPUS, Scope::Cpus(CpuSet::from_iter([CpuNumber(0)]))),
    ] {
        let opened = rig.builder().privilege(Privilege::USER).scope(scope).open(R::WORK);
        let unsupported = opened
            .as_ref()
            .is_err_and(|error| error.failure().unwrap().cause() == Cause::Unsupported);
        assert_eq!(unsupported, !capabilities.contains(needs), "{needs:?}: {opened:?}");
    }
    let software = rig.builder().open("page-faults");
    assert_eq!(
        software.is_ok(),
        capabilities.contains(Capabilities::SOFTWARE_EVENTS),
        "{software:?}"
    );
}

pub(crate) fn a_failed_start_leaks_nothing<R: Rig>(rig: &R) {
    let mut counters = open(rig, &[R::WORK, R::QUIET]);
    if let Some(started) = rig.sabotaged(|| counters.start()) {
        assert!(started.is_err() && !counters.is_running());
        rig.work(R::UNIT);
        counters.start().unwrap();
        rig.work(R::UNIT);
        assert_units::<R>(&counters.read().unwrap(), 0, 1);
    }
    assert!(!rig.is_clean());
    drop(counters);
    let refused =
        rig.builder().require_all(true).open(&format!("{},software/config=999/", R::WORK));
    assert!(refused.is_err() && rig.is_clean());
}
