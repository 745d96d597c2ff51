//! Loops of known length. The guest's counts are exact; a real PMU also sees a few interrupts.

use pmukit::{Cause, Children, Counters, PerfEvent, Scope, Status, Target};
use pmukit_system_tests::{in_guest, skip, spin};

use crate::{assert_near, first, first_value, measured, need, stat, stat_json, stderr};

const N: u64 = 10_000_000;
const LONG: u64 = 400_000_000;

fn slack() -> u64 {
    if in_guest() { 0 } else { N / 1000 }
}

fn this_thread(backend: PerfEvent, events: &str) -> Counters {
    let builder = Counters::builder().custom_backend(backend);
    builder.scope(Scope::ThisThread(Children::Excluded)).open(events).unwrap()
}

/// One copy of the code measures every length, so everything but the loop cancels.
#[inline(never)]
fn count_loop(counters: &mut Counters, instructions: u64) -> u64 {
    measured(counters, || spin(instructions))
}

pub(crate) fn allow_user_reads() {
    if in_guest() {
        std::fs::write("/proc/sys/kernel/perf_user_access", "1").unwrap();
    }
}

fn repeated(event: &str, times: usize) -> String {
    vec![event; times].join(",")
}

/// The number of `instructions` events that fit at once in the guest.
const GUEST_COUNTERS: usize = 6;

#[test]
fn stat_counts_exactly_n_more_for_a_loop_of_2n() {
    need!("instructions:u");
    let count =
        |length: u64| first_value(&stat_json("-e instructions:u", &format!("spin {length:010}")));
    if in_guest() {
        // The loader's work depends on where things land.
        std::fs::write("/proc/sys/kernel/randomize_va_space", "0").unwrap();
    }
    let (once, twice) = (count(N), count(2 * N));
    println!("stat: {once} and {twice}");
    assert_near(twice - once, N, slack());
}

#[test]
fn a_system_call_counts_exactly_n_more_for_a_loop_of_2n() {
    need!("instructions:u");
    let mut counters = this_thread(PerfEvent::default().without_user_reads(), "instructions:u");
    counters.start().unwrap();
    assert!(!counters.reads_in_user_space());
    count_loop(&mut counters, 2);
    let (once, twice) = (count_loop(&mut counters, N), count_loop(&mut counters, 2 * N));
    println!("system call: {once} and {twice}");
    assert_near(twice - once, N, slack());
}

#[test]
fn a_user_space_read_counts_exactly_n_more_for_a_loop_of_2n() {
    need!("instructions:u");
    allow_user_reads();
    for events in ["instructions:u", "{instructions,cycles}:u"] {
        let mut counters = this_thread(PerfEvent::default(), events);
        counters.start().unwrap();
        if !counters.reads_in_user_space() {
            skip!("this machine allows no user-space reads");
        }
        // An update of the page in mid-read adds a retry, so the least of a few is the loop's own.
        let mut least = |length| (0..5).map(|_| count_loop(&mut counters, length)).min().unwrap();
        let (once, twice) = (least(N), least(2 * N));
        println!("user-space read of {events}: {once} and {twice}");
        assert_near(twice - once, N, slack());
    }
}

#[test]
fn an_empty_region_counts_at_most_60_instructions() {
    if !in_guest() {
        skip!("only the Arm guest is exact and built with optimisation");
    }
    allow_user_reads();
    let mut counters = Counters::this_thread("instructions:u").unwrap();
    let empty = (0..5).map(|_| measured(&mut counters, || ())).min().unwrap();
    println!("an empty region: {empty} instructions");
    assert!(empty <= 60, "{empty}");
}

#[test]
fn user_space_reads_survive_being_descheduled_and_a_32_bit_wrap() {
    need!("instructions:u");
    allow_user_reads();
    let mut counters = this_thread(PerfEvent::default(), "instructions:u");
    let naps = measured(&mut counters, || {
        for _ in 0..10 {
            spin(N / 10);
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
    });
    assert_near(naps, N, N / 100);
    // Linux reloads a 32-bit counter every 2^31 events.
    let past_the_reload = (1 << 31) + N;
    assert_near(count_loop(&mut counters, past_the_reload), past_the_reload, N / 100);
}

#[test]
fn another_task_is_never_read_in_user_space() {
    need!("instructions:u");
    allow_user_reads();
    let mut counters =
        Counters::process(pmukit::ProcessId(std::process::id()), "instructions:u").unwrap();
    counters.start().unwrap();
    assert!(!counters.reads_in_user_space());
    assert!(count_loop(&mut counters, N) >= N);
}

#[test]
fn twelve_events_multiplex_to_within_one_percent_and_say_so() {
    need!("instructions:u");
    let events = repeated("instructions:u", 12);
    let tolerance = if in_guest() { LONG / 100 } else { LONG / 20 };

    let result = stat_json(&format!("-e {events}"), &format!("spin {LONG}"));
    for event in result["events"].as_array().unwrap() {
        println!(
            "stat: {} from {:.3} of the time",
            event["value"],
            event["coverage"].as_f64().unwrap()
        );
        assert_eq!(event["status"], "estimated");
        assert!(event["raw"].as_u64() < event["value"].as_u64());
        assert_near(event["value"].as_u64().unwrap(), LONG, tolerance);
    }

    // A reset clears the times too, or the first, slower phase would distort the estimate.
    allow_user_reads();
    let mut counters = Counters::this_thread(&events).unwrap();
    counters.start().unwrap();
    (0..20_000).for_each(|_| std::thread::yield_now());
    counters.reset().unwrap();
    spin(LONG);
    for event in counters.read().unwrap().iter() {
        println!("facade: {}", event.reading());
        assert_eq!(event.status(), Status::Estimated);
        assert_near(event.value().unwrap(), LONG, tolerance);
    }

    let strict =
        stat(&format!("--strict -e {events}"), &format!("spin {}", LONG / 10)).output().unwrap();
    assert_eq!(strict.status.code(), Some(125), "{}", stderr(&strict));
}

#[test]
fn a_group_that_never_runs_is_not_counted_and_never_zero() {
    if !in_guest() {
        skip!("it needs the Arm guest's known number of counters");
    }
    // The pinned event plays the watchdog: the group opens, and then never finds all its counters.
    let events =
        format!("-e instructions:uD -e {{{}}}", repeated("instructions:u", GUEST_COUNTERS));
    let result = stat_json(&events, &format!("spin {N}"));
    let events = result["events"].as_array().unwrap();
    assert_eq!(events[0]["status"], "measured");
    for event in &events[1..] {
        assert_eq!(
            (&event["status"], &event["value"]),
            (&"not-counted".into(), &serde_json::Value::Null)
        );
        assert!(
            event["reason"].as_str().unwrap().contains("the group {instructions:u,"),
            "{event:#}"
        );
    }
}

#[test]
fn a_group_too_large_for_the_pmu_has_no_numbers() {
    need!("instructions:u");
    let group = format!("{{{}}}", repeated("instructions:u", 20));
    let result = stat_json(&format!("-e page-faults -e {group}"), &format!("spin {N}"));
    for event in &result["events"].as_array().unwrap()[1..] {
        assert_eq!(
            (&event["status"], &event["cause"]),
            (&"not-counted".into(), &"conflict".into())
        );
    }
    let weak = stat_json(&format!("-e {group}:W"), &format!("spin {LONG}"));
    assert!(weak["events"].as_array().unwrap().iter().all(|event| event["status"] == "estimated"));
}

#[test]
fn a_plan_that_the_kernel_will_not_run_is_split_and_reported() {
    if !in_guest() {
        skip!("it needs the Arm guest's known number of counters");
    }
    let mut watchdog = Counters::this_thread("instructions:uD").unwrap();
    watchdog.start().unwrap();
    let mut counters = Counters::this_thread(&repeated("instructions:u", GUEST_COUNTERS)).unwrap();
    assert!(counters.notes()[0].contains("although they fit"), "{:?}", counters.notes());
    let ((), readings) = counters.measure(|| spin(LONG)).unwrap();
    readings.iter().for_each(|event| assert_near(event.value().unwrap(), LONG, LONG / 100));
}

#[test]
fn pinned_events_beyond_the_counters_have_no_numbers() {
    if !in_guest() {
        skip!("it needs the Arm guest's known number of counters");
    }
    let mut counters =
        Counters::this_thread(&repeated("instructions:uD", GUEST_COUNTERS + 1)).unwrap();
    let ((), readings) = counters.measure(|| spin(N)).unwrap();
    assert_near(first(&readings), N, N / 100);
    let last = readings.get(GUEST_COUNTERS).unwrap();
    assert_eq!(
        (last.status(), last.reason().map(|reason| reason.cause())),
        (Status::NotCounted, Some(Cause::Busy))
    );
}

#[test]
fn the_guests_model_is_detected_and_its_vendor_names_count() {
    if !in_guest() {
        skip!("it needs the Arm guest's known model");
    }
    assert_eq!(Target::host().name(), "neoverse-n1");
    let result = stat_json(
        "-e inst_retired:u,r8:u,armv8_pmuv3/event=0x8/u,instructions:u",
        &format!("spin {N}"),
    );
    for event in result["events"].as_array().unwrap() {
        assert_eq!(event["value"], first_value(&result));
    }
    assert_near(first_value(&result), N, N / 10);

    // The real core has this event. QEMU's does not declare it, and would count 0.
    let lacking = stat_json("-e inst_retired:u,l1d_cache:u", &format!("spin {N}"));
    assert_eq!(lacking["events"][1]["status"], "unsupported", "{lacking:#}");
}
