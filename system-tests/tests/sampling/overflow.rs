//! The library: periods on a set that counts. Page faults serve as an event whose number is known.

use pmukit::Counters;
use pmukit::sampling::{Histogram, SampleLoss};
use pmukit_core::{Cause, ProcessId, Status};
use pmukit_system_tests::touch_pages;

use crate::{assert_near, need_perf_event};

const FAULTS: &str = "page-faults:u";
/// The faults that the test's own code and data can add.
const STRAY: f64 = 40.0;

/// The samples of each of two events.
fn drain(counters: &mut Counters) -> ([f64; 2], SampleLoss) {
    let mut samples = [0.0; 2];
    let loss = counters.drain(|sample| samples[sample.event] += 1.0).unwrap();
    (samples, loss)
}

fn counts(counters: &mut Counters) -> Vec<u64> {
    let readings = counters.read().unwrap();
    assert!(readings.iter().all(|event| event.reading().status() == Status::Measured));
    readings.iter().map(|event| event.reading().raw()).collect()
}

fn cause<T: std::fmt::Debug>(refused: Result<T, pmukit::Error>) -> Cause {
    refused.unwrap_err().failure().unwrap().cause()
}

fn everywhere() -> &'static Histogram {
    Box::leak(Box::new(Histogram::new(0..u64::MAX, u64::MAX).unwrap()))
}

fn total(histogram: &Histogram) -> f64 {
    histogram.buckets().map(|(_, samples)| samples as f64).sum()
}

#[test]
fn periods_change_while_every_count_goes_on() {
    need_perf_event!();
    let mut counters = Counters::this_thread("minor-faults:u,page-faults:u").unwrap();
    let mut witness = Counters::this_thread(FAULTS).unwrap();
    witness.start().unwrap();
    counters.start().unwrap();
    for (period, samples) in [(Some(100), 20.0), (Some(500), 4.0), (None, 0.0), (Some(200), 10.0)] {
        match period {
            Some(period) => counters.set_period(FAULTS, period).unwrap(),
            None => counters.clear_period(FAULTS).unwrap(),
        }
        touch_pages(2000);
        assert_eq!(drain(&mut counters), ([0.0, samples], SampleLoss::default()));
    }
    counters.stop().unwrap();
    witness.stop().unwrap();
    let witnessed = counts(&mut witness)[0] as f64;
    assert!(witnessed >= 8000.0);
    counts(&mut counters).into_iter().for_each(|count| assert_near(count as f64, witnessed, 3.0));
    touch_pages(2000);
    assert_eq!(drain(&mut counters).0, [0.0; 2], "stopped counters take no samples");
}

#[test]
fn samples_say_who_and_when_and_outlive_their_period() {
    need_perf_event!();
    let mut counters = Counters::thread_and_children(FAULTS).unwrap();
    counters.set_period_with_call_chains(FAULTS, 1).unwrap();
    let now = || {
        let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    };
    let (before, work) = (now(), || {
        touch_pages(300);
        rustix::thread::gettid().as_raw_nonzero().get() as u32
    });
    let (worker, _) = counters.measure(|| std::thread::spawn(work).join().unwrap()).unwrap();
    let period = before..now();
    counters.clear_period(FAULTS).unwrap();
    let mut of_worker = 0.0;
    let each = counters.drain(|sample| {
        assert_eq!(sample.process, ProcessId(std::process::id()));
        assert!(period.contains(&sample.time_ns));
        of_worker += f64::from(sample.thread.0 == worker);
    });
    assert_eq!(each.unwrap(), SampleLoss::default());
    assert_near(of_worker, 300.0, STRAY);
}

#[test]
fn what_a_full_buffer_drops_is_counted_and_the_ring_goes_on_round() {
    need_perf_event!();
    let mut counters = Counters::this_thread(FAULTS).unwrap();
    counters.set_period(FAULTS, 1).unwrap();
    for overflows in [true, false, false, false] {
        let rounds = if overflows { 15 } else { 5 };
        let ((), readings) =
            counters.measure(|| (0..rounds).for_each(|_| touch_pages(1000))).unwrap();
        let ([samples, _], loss) = drain(&mut counters);
        assert_eq!(loss.lost > 0, overflows);
        let faults = readings.iter().next().unwrap().reading().raw();
        assert_near(samples + loss.lost as f64, faults as f64, 3.0);
    }
}

#[test]
fn each_thread_has_its_own_callbacks() {
    need_perf_event!();
    let check = |pages: usize| {
        let (often, seldom) = (everywhere(), everywhere());
        let mut counters = Counters::this_thread("minor-faults:u,page-faults:u").unwrap();
        counters.on_overflow("minor-faults:u", 100, often).unwrap();
        counters.on_overflow(FAULTS, 500, seldom).unwrap();
        counters.measure(|| touch_pages(pages)).unwrap();
        assert_eq!(drain(&mut counters), ([0.0; 2], SampleLoss::default()));
        drop(counters);
        touch_pages(pages);
        assert_eq!([total(often), total(seldom)], [pages / 100, pages / 500].map(|it| it as f64));
    };
    let other = std::thread::spawn(move || check(3000));
    check(1000);
    other.join().unwrap();
}

#[test]
fn a_refused_period_leaves_the_old_one() {
    need_perf_event!();
    let mut counters = Counters::thread_and_children("page-faults:u,task-clock").unwrap();
    counters.set_period(FAULTS, 1).unwrap();
    for (event, period) in [(FAULTS, 0), (FAULTS, u64::MAX), ("task-clock", 5), ("absent", 1)] {
        assert_eq!(cause(counters.set_period(event, period)), Cause::Invalid);
    }
    assert_eq!(cause(counters.on_overflow(FAULTS, 1, everywhere())), Cause::Unsupported);
    counters.measure(|| touch_pages(500)).unwrap();
    assert_near(drain(&mut counters).0[0], 500.0, STRAY);
}

#[cfg(target_arch = "aarch64")]
mod cycles {
    use pmukit_system_tests::{in_guest, skip, spin};

    use super::*;

    #[inline(never)]
    fn twenty_million_cycles() {
        spin(20_000_000);
    }

    #[test]
    fn a_period_of_100_000_over_20_million_gives_200_samples_in_the_loop() {
        if !in_guest() {
            skip!("only the guest's cycles are exact");
        }
        let start = twenty_million_cycles as *const () as u64;
        let histogram = Box::leak(Box::new(Histogram::new(start..start + 512, 4).unwrap()));
        let mut counters = Counters::this_thread("cycles:u,instructions:u").unwrap();

        counters.set_period("cycles:u", 100_000).unwrap();
        counters.measure(twenty_million_cycles).unwrap();
        let loss = counters.drain(|sample| histogram.add(sample.address)).unwrap();
        assert_eq!(
            (total(histogram), histogram.outside(), loss),
            (200.0, 0, SampleLoss::default())
        );
        assert_near(counts(&mut counters)[1] as f64, 20e6, 5e3);

        // The handler's own cycles count, and bring a few overflows more.
        histogram.clear();
        counters.reset().unwrap();
        counters.on_overflow("cycles:u", 100_000, histogram).unwrap();
        counters.measure(twenty_million_cycles).unwrap();
        let overflows = counts(&mut counters)[0] / 100_000;
        assert_eq!((total(histogram), histogram.outside()), (overflows as f64, 0));
        assert!((200..210).contains(&overflows), "{overflows}");
    }

    #[test]
    fn a_period_that_would_make_counts_into_estimates_is_refused() {
        if !in_guest() {
            skip!("needs the guest's seven counters");
        }
        for (others, fits) in [(5, true), (6, false)] {
            let events = format!("cycles:u{}", ",instructions:u".repeat(others));
            let mut counters = Counters::this_thread(&events).unwrap();
            let set = counters.set_period("cycles:u", 100_000);
            assert_eq!(
                set.err().map(|error| cause::<()>(Err(error))),
                (!fits).then_some(Cause::Conflict)
            );
            counters.measure(twenty_million_cycles).unwrap();
            assert_near(counts(&mut counters)[others] as f64, 20e6, 2e4);
        }
    }
}
