//! Many threads, many cycles, few descriptors, and processes that come and go.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::Barrier;
use std::thread;

use pmukit::sampling::Histogram;
use pmukit::{Cause, Counters, Error, ProcessId, Readings, Status};
use pmukit_system_tests::{in_guest, skip, touch_pages, workload};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::capped;

const FAULTS: &str = "page-faults:u";
const TWO_EVENTS: &str = "page-faults:u,minor-faults:u";

/// Allows for the faults of the test's own code and data.
#[track_caller]
fn assert_faults(readings: &Readings, pages: u64) {
    for event in readings.iter() {
        assert_eq!(event.status(), Status::Measured, "{readings}");
        assert!((pages..pages + 100).contains(&event.value().unwrap()), "{pages}: {readings}");
    }
}

fn cause(error: &Error) -> Option<Cause> {
    error.failure().map(|failure| failure.cause())
}

#[derive(Debug, PartialEq)]
struct Held {
    descriptors: usize,
    event_mappings: usize,
}

fn held() -> Held {
    Held {
        descriptors: fs::read_dir("/proc/self/fd").unwrap().count(),
        event_mappings: mappings().matches("[perf_event]").count(),
    }
}

fn mappings() -> String {
    fs::read_to_string("/proc/self/maps").unwrap()
}

/// Opens, uses and closes counters many times. `open` must map memory if `maps` says so.
fn check_cycles(maps: bool, open: impl Fn() -> Counters) {
    let before = held();
    let first = open();
    assert!(held().descriptors > before.descriptors);
    assert!(!maps || held().event_mappings > before.event_mappings);
    drop(first);

    let all_mappings = mappings().lines().count();
    for _ in 0..if in_guest() { 200 } else { 10_000 } {
        let (_, readings) = open().measure(|| touch_pages(1)).unwrap();
        assert!(readings.iter().all(|event| event.value() > Some(0)), "{readings}");
    }
    assert_eq!(held(), before);
    assert!(mappings().lines().count() < all_mappings + 10, "only the heap may have grown");
}

#[test]
fn a_thousand_threads_each_count_their_own_work() {
    const THREADS: u64 = 1000;
    capped(|| {
        let limit = getrlimit(Resource::Nofile);
        if limit.maximum.is_some_and(|most| most < 3 * THREADS) {
            skip!("the hard limit on descriptors is too low");
        }
        setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
        let before = held();
        let all_are_counting = &Barrier::new(THREADS as usize);
        let work = move |pages: u64| {
            let started = Counters::this_thread(TWO_EVENTS).and_then(|mut counters| {
                counters.start()?;
                Ok(counters)
            });
            all_are_counting.wait();
            (0..pages / 10).for_each(|_| touch_pages(10));
            assert_faults(&started.unwrap().stop().unwrap(), pages);
        };
        thread::scope(|scope| {
            for number in 0..THREADS {
                let pages = if number.is_multiple_of(20) { 200 } else { 10 };
                let small = thread::Builder::new().stack_size(256 << 10);
                small.spawn_scoped(scope, move || work(pages)).unwrap();
            }
        });
        assert_eq!(held(), before);
    });
}

#[test]
fn cycles_of_counting_leak_nothing() {
    capped(|| check_cycles(false, || Counters::this_thread(TWO_EVENTS).unwrap()));
}

#[test]
fn cycles_with_periods_leak_nothing() {
    capped(|| {
        let histogram = &*Box::leak(Box::new(Histogram::new(0..u64::MAX, u64::MAX).unwrap()));
        check_cycles(true, || {
            let mut counters = Counters::this_thread(TWO_EVENTS).unwrap();
            counters.set_period(FAULTS, 1).unwrap();
            counters.on_overflow("minor-faults:u", 1000, histogram).unwrap();
            counters
        });
    });
}

#[test]
fn cycles_with_user_space_reads_leak_nothing() {
    capped(|| {
        if in_guest() {
            fs::write("/proc/sys/kernel/perf_user_access", "1").unwrap();
        }
        let open = || {
            let mut counters = Counters::this_thread("instructions:u,cycles:u")?;
            counters.start().map(|()| counters)
        };
        match open().map(|counters| counters.reads_in_user_space()) {
            Ok(true) => check_cycles(true, || open().unwrap()),
            Ok(false) => skip!("counters cannot be read in user space"),
            Err(error) => skip!("{error}"),
        }
    });
}

#[test]
fn a_forked_child_counts_for_itself_and_leaves_its_parents_samples_alone() {
    capped(|| {
        let mut counters = Counters::this_thread(FAULTS).unwrap();
        counters.set_period(FAULTS, 1).unwrap();
        counters.start().unwrap();
        touch_pages(1000);
        // SAFETY: the only other thread is the harness's, which waits and holds no lock.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                // The kernel does not copy rings, so the new one may land where the old one was.
                let mut own = Counters::this_thread(FAULTS).unwrap();
                own.set_period(FAULTS, 1).unwrap();
                assert!(counters.drain(|_| {}).is_err());
                drop(counters);
                let (_, readings) = own.measure(|| touch_pages(3000)).unwrap();
                assert_faults(&readings, 3000);
                assert!(samples(&mut own) >= 3000);
            }));
            // SAFETY: it takes no pointer.
            unsafe { libc::_exit(outcome.is_err().into()) };
        }
        let mut status = -1;
        // SAFETY: `status` outlives the call.
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!(status, 0);
        touch_pages(1000);
        assert_faults(&counters.stop().unwrap(), 2000);
        assert!((2000..2100).contains(&samples(&mut counters)));
    });
}

fn samples(counters: &mut Counters) -> u64 {
    let mut samples = 0;
    counters.drain(|_| samples += 1).unwrap().lost + samples
}

#[test]
fn a_target_that_exits_during_reads_and_opens_keeps_its_count() {
    capped(|| {
        for _ in 0..if in_guest() { 3 } else { 20 } {
            let mut command = workload();
            command.args("thread ready touch 300 thread touch 200".split(' '));
            let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
            let process = ProcessId(child.id());
            let mut counters = Counters::process(process, TWO_EVENTS).unwrap();
            counters.start().unwrap();

            writeln!(child.stdin.as_mut().unwrap()).unwrap();
            while child.try_wait().unwrap().is_none() {
                let readings = counters.read().unwrap();
                assert!(readings.iter().all(|event| event.value() < Some(600)), "{readings}");
                match Counters::process(process, TWO_EVENTS) {
                    Ok(mut late) => drop(late.measure(|| ()).unwrap()),
                    Err(error) => assert_eq!(cause(&error), Some(Cause::TargetGone), "{error}"),
                }
            }
            assert_faults(&counters.stop().unwrap(), 500);
        }
    });
}

#[test]
fn the_last_of_64_descriptors_give_whole_counts_or_name_the_limit() {
    capped(|| {
        setrlimit(Resource::Nofile, Rlimit { current: Some(64), maximum: Some(64) }).unwrap();
        let before = held();
        let own = ProcessId(std::process::id());
        let ways: [&dyn Fn() -> Result<Counters, Error>; 3] = [
            &|| Counters::this_thread(TWO_EVENTS),
            &|| Counters::process(own, TWO_EVENTS),
            &|| {
                let mut counters = Counters::thread_and_children(TWO_EVENTS)?;
                counters.set_period(FAULTS, 1000).map(|()| counters)
            },
        ];
        for (way, open) in ways.iter().enumerate() {
            let mut taken: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
            let opened = std::iter::from_fn(|| {
                let outcome = open().inspect_err(|error| {
                    assert_eq!(cause(error), Some(Cause::DescriptorLimit), "way {way}: {error}");
                });
                taken.pop().map(|_freed| outcome)
            });
            for mut counters in opened.flatten().take(2) {
                assert_faults(&counters.measure(|| touch_pages(200)).unwrap().1, 200);
            }
        }
        assert_eq!(held(), before);
    });
}
