//! Named regions. Their work is page faults, which any Linux counts, or a loop where there is a PMU.

use std::process::Command;
use std::sync::Barrier;
use std::thread;

use pmukit::Status;
use pmukit::regions::{EVENTS_VARIABLE, Regions, Report};
use pmukit_system_tests::{in_guest, spin, touch_pages};

use crate::need;

const FAULTS: &str = "page-faults:u";

/// The first run of any code faults in a few pages of its own.
const SLACK: u64 = 40;

/// Checks each region's path, calls, threads and page faults.
#[track_caller]
fn check(report: &Report, expected: &[(&[&str], u64, u64, u64)]) {
    assert_eq!(report.regions().count(), expected.len(), "{report}");
    for (region, &(path, calls, threads, faults)) in report.regions().zip(expected) {
        assert_eq!(
            (region.name(), region.depth()),
            (path[path.len() - 1], path.len() - 1),
            "{report}"
        );
        assert_eq!(
            (region.calls(), region.threads(), region.unfinished()),
            (calls, threads, 0),
            "{report}"
        );
        let counted = report.get(path).unwrap().reading(FAULTS).unwrap().value().unwrap();
        assert!((faults..faults + SLACK).contains(&counted), "{report}");
    }
}

#[test]
fn a_region_holds_those_inside_it_and_nothing_between_visits() {
    need!("page-faults:u");
    static REGIONS: Regions = Regions::new(FAULTS);
    for _ in 0..2 {
        touch_pages(500);
        let _outer = REGIONS.enter("outer");
        touch_pages(100);
        REGIONS.measure("z", || touch_pages(200));
        REGIONS.measure("a", || touch_pages(400));
    }
    REGIONS.measure("z", || touch_pages(100));
    check(
        &REGIONS.report().unwrap(),
        &[
            (&["outer"], 2, 1, 1400),
            (&["outer", "z"], 2, 1, 400),
            (&["outer", "a"], 2, 1, 800),
            (&["z"], 1, 1, 100),
        ],
    );
}

#[test]
fn regions_may_be_left_in_any_order() {
    need!("page-faults:u");
    static REGIONS: Regions = Regions::new(FAULTS);
    let first = REGIONS.enter("first");
    touch_pages(100);
    let second = REGIONS.enter("second");
    touch_pages(200);
    drop(first);
    touch_pages(400);
    drop(second);
    REGIONS.measure("third", || touch_pages(100));
    check(
        &REGIONS.report().unwrap(),
        &[(&["first"], 1, 1, 300), (&["first", "second"], 1, 1, 600), (&["third"], 1, 1, 100)],
    );
}

#[test]
fn threads_count_whether_they_run_end_or_panic() {
    need!("page-faults:u");
    static REGIONS: Regions = Regions::new(FAULTS);
    let unwind = || std::panic::resume_unwind(Box::new(()));
    // The unwinder's tables are faulted in here, outside any region.
    thread::spawn(unwind).join().unwrap_err();
    thread::spawn(|| REGIONS.measure("work", || touch_pages(100))).join().unwrap();
    let panicking = thread::spawn(move || {
        let _work = REGIONS.enter("work");
        touch_pages(200);
        unwind();
    });
    panicking.join().unwrap_err();
    let pause = Barrier::new(2);
    let while_running = thread::scope(|scope| {
        scope.spawn(|| {
            REGIONS.measure("work", || touch_pages(400));
            pause.wait();
            pause.wait();
        });
        pause.wait();
        let report = REGIONS.report();
        pause.wait();
        report
    });
    for report in [while_running, REGIONS.report()] {
        check(&report.unwrap(), &[(&["work"], 3, 3, 700)]);
    }
}

#[test]
fn a_region_counts_while_its_thread_is_being_destroyed() {
    need!("page-faults:u");
    static REGIONS: Regions = Regions::new(FAULTS);
    struct Cleanup;
    impl Drop for Cleanup {
        fn drop(&mut self) {
            REGIONS.measure("cleanup", || touch_pages(200));
        }
    }
    thread_local!(static CLEANUP: Cleanup = const { Cleanup });
    thread::spawn(|| CLEANUP.with(|_| REGIONS.measure("work", || touch_pages(100))))
        .join()
        .unwrap();
    check(&REGIONS.report().unwrap(), &[(&["work"], 1, 1, 100), (&["cleanup"], 1, 1, 200)]);
}

#[test]
fn what_was_not_counted_has_a_reason_and_no_number() {
    need!("page-faults:u");
    static REGIONS: Regions = Regions::new("software/config=999/");
    REGIONS.measure("done", || ());
    let _open = REGIONS.enter("open");
    let report = REGIONS.report().unwrap();
    let status = |name| report.get(&[name]).unwrap().readings().next().unwrap().status();
    assert_eq!((status("done"), status("open")), (Status::Unsupported, Status::NotCounted));
    let text = report.to_string();
    assert!(text.contains("open (1 unfinished)") && text.contains("note: cannot count"), "{text}");
}

#[test]
fn the_environment_changes_the_events() {
    static REGIONS: Regions = Regions::new(FAULTS);
    if std::env::var_os(EVENTS_VARIABLE).is_some() {
        REGIONS.measure("work", || ());
        return println!(
            "{:?}",
            REGIONS.report().map(|report| report.events().collect::<Vec<_>>().join("+"))
        );
    }
    for (events, expected) in
        [(" cs, task-clock\n", "\"cs+task-clock\""), ("", FAULTS), ("cycels", "PMUKIT_EVENTS: ")]
    {
        let mut again = Command::new(std::env::current_exe().unwrap());
        again
            .args(["the_environment_changes_the_events", "--nocapture"])
            .env(EVENTS_VARIABLE, events);
        let printed = String::from_utf8(again.output().unwrap().stdout).unwrap();
        assert!(printed.contains(expected), "{printed}");
    }
}

#[test]
fn a_region_counts_a_loop_exactly() {
    need!("instructions:u");
    static REGIONS: Regions = Regions::new("instructions:u");
    #[inline(never)]
    fn visit(name: &str, instructions: u64) {
        REGIONS.measure(name, || spin(instructions));
    }
    const N: u64 = 1_000_000;
    visit("warm", 2);
    visit("once", N);
    visit("more", 2 * N);
    let report = REGIONS.report().unwrap();
    println!("{report}");
    let count = |name| report.get(&[name]).unwrap().readings().next().unwrap().value().unwrap();
    assert!((count("more") - count("once")).abs_diff(N) <= if in_guest() { 0 } else { N / 100 });
}

#[test]
fn regions_of_the_whole_process_count_a_pool_and_never_count_it_twice() {
    need!("page-faults:u");
    static REGIONS: Regions = Regions::whole_process(FAULTS);
    let turn = Barrier::new(2);
    thread::scope(|scope| {
        scope.spawn(|| {
            turn.wait();
            REGIONS.measure("worker", || touch_pages(2000));
            turn.wait();
        });
        REGIONS.measure("job", || [turn.wait(), turn.wait()]);
    });
    let report = REGIONS.report().unwrap();
    let reading = |name| report.get(&[name]).unwrap().reading(FAULTS).unwrap();
    // The other tests' threads count too.
    assert!(reading("job").value() >= Some(2000), "{report}");
    assert_eq!(reading("worker").status(), Status::Disturbed, "{report}");
}
