//! Any performance event as a [criterion] measurement, in place of time.
//!
//! ```no_run
//! use criterion::Criterion;
//! use pmukit_criterion::Event;
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let event = Event::new("instructions:u")?;
//!     let name = event.name();
//!     let mut criterion = Criterion::default().with_measurement(event).configure_from_args();
//!     criterion.benchmark_group(name).bench_function("sum", |bencher| {
//!         bencher.iter(|| (0..std::hint::black_box(1000_u64)).sum::<u64>())
//!     });
//!     Ok(())
//! }
//! ```
//!
//! Three habits of criterion matter here:
//!
//! - It files a baseline under the benchmark's name, whatever was measured. Put [`Event::name`] in
//!   the name, or it may report the change from last week's nanoseconds to today's instructions.
//! - It labels every row `time:`. The unit after each number is the event.
//! - It drops a benchmark if any sample is zero. A count of zero is passed on as it is, with a line
//!   on standard error that says what happened.

use std::cell::{Cell, RefCell};
use std::io::Write;

use criterion::Throughput;
use criterion::measurement::{Measurement, ValueFormatter};
use pmukit::{Cause, Children, Counters, Error, Failure, ProcessId, Readings, Scope, Status};

/// One event, counted on the thread that runs the benchmarks or in [the whole process](Self::whole_process).
///
/// # Panics
///
/// A benchmark panics, with the reason, if the event loses its counter during a sample. criterion
/// has no other way to refuse a sample, and no place to mark an estimate.
#[derive(Debug)]
pub struct Event {
    name: &'static str,
    sample: RefCell<Sample>,
    units: Units,
    has_explained_zero: Cell<bool>,
}

#[derive(Debug)]
struct Sample {
    counters: Counters,
    before: Readings,
    after: Readings,
}

impl Event {
    /// Counts `event`, in perf's dialect, on this thread. The error says why the machine cannot.
    pub fn new(event: &str) -> Result<Self, Error> {
        let builder = Counters::builder().scope(Scope::ThisThread(Children::Excluded));
        Self::from_counters(builder.require_all(true).open(event)?)
    }

    /// Counts `event` on every thread of this process, for work that is handed to a pool.
    pub fn whole_process(event: &str) -> Result<Self, Error> {
        Self::from_counters(Counters::process(ProcessId(std::process::id()), event)?)
    }

    /// Measures with counters that hold one event, in any scope and on any back end.
    pub fn from_counters(mut counters: Counters) -> Result<Self, Error> {
        counters.start()?;
        let readings = counters.read()?;
        let Some(event) = readings.get(0).filter(|_| readings.len() == 1) else {
            let message =
                format!("criterion measures one event, and {} were given", readings.len());
            return Err(Failure::new(Cause::Invalid, message).into());
        };
        if let Some(refusal) = event.reason().filter(|_| event.privilege().is_none()) {
            return Err(refusal.clone().into());
        }
        let name = leak(event.name().to_owned());
        let units = match event.unit() {
            Some(unit) => Units::new(leak(format!("{} of {name}", unit.name)), unit.scale),
            None => Units::new(name, 1.0),
        };
        let sample = Sample { counters, before: readings.clone(), after: readings };
        Ok(Self { name, sample: sample.into(), units, has_explained_zero: false.into() })
    }

    /// The event's name, to keep its baselines apart from those of other measurements.
    pub fn name(&self) -> &'static str {
        self.name
    }
}

impl Sample {
    fn finish(&mut self) -> Result<u64, String> {
        self.counters.read_into(&mut self.after).map_err(|error| error.to_string())?;
        let readings = self.after.since(&self.before).ok_or("its count went backwards")?;
        let exact = readings.get(0).filter(|event| event.status() == Status::Measured);
        exact
            .and_then(|event| event.value())
            .ok_or_else(|| format!("it was not on a counter throughout: {readings}"))
    }
}

impl Measurement for Event {
    type Intermediate = Result<(), Error>;
    type Value = u64;

    fn start(&self) -> Self::Intermediate {
        let sample = &mut *self.sample.borrow_mut();
        sample.counters.read_into(&mut sample.before)
    }

    fn end(&self, started: Self::Intermediate) -> u64 {
        let count = self.sample.borrow_mut().finish();
        let count = started.map_err(|error| error.to_string()).and(count);
        count.unwrap_or_else(|reason| panic!("cannot measure {}: {reason}", self.name))
    }

    fn add(&self, first: &u64, second: &u64) -> u64 {
        first.saturating_add(*second)
    }

    fn zero(&self) -> u64 {
        0
    }

    fn to_f64(&self, count: &u64) -> f64 {
        if *count == 0 && !self.has_explained_zero.replace(true) {
            // criterion's own message would blame the benchmark's timing loop.
            let _ = writeln!(
                std::io::stderr(),
                "note: a sample counted no {}, and criterion drops such a benchmark as taking \"zero time\"; \
                 if the event is only rare, lengthen the samples with SamplingMode::Flat and measurement_time",
                self.name
            );
        }
        *count as f64
    }

    fn formatter(&self) -> &dyn ValueFormatter {
        &self.units
    }
}

/// Shows counts as they are: no prefix is chosen, so two rows never differ by an unseen thousand.
#[derive(Debug)]
struct Units {
    scale: f64,
    each: &'static str,
    per_byte: &'static str,
    per_bit: &'static str,
    per_element: &'static str,
}

impl Units {
    fn new(each: &'static str, scale: f64) -> Self {
        let per = |what| leak(format!("{each}/{what}"));
        Self {
            scale,
            each,
            per_byte: per("byte"),
            per_bit: per("bit"),
            per_element: per("element"),
        }
    }

    fn divide(&self, values: &mut [f64], by: u64) {
        values.iter_mut().for_each(|value| *value *= self.scale / by as f64);
    }
}

impl ValueFormatter for Units {
    fn scale_values(&self, _: f64, values: &mut [f64]) -> &'static str {
        self.scale_for_machines(values)
    }

    fn scale_throughputs(
        &self,
        _: f64,
        throughput: &Throughput,
        values: &mut [f64],
    ) -> &'static str {
        let (amount, unit) = match *throughput {
            Throughput::Bytes(bytes) | Throughput::BytesDecimal(bytes) => (bytes, self.per_byte),
            Throughput::Bits(bits) => (bits, self.per_bit),
            Throughput::Elements(elements) | Throughput::ElementsAndBytes { elements, .. } => {
                (elements, self.per_element)
            }
        };
        self.divide(values, amount);
        unit
    }

    fn scale_for_machines(&self, values: &mut [f64]) -> &'static str {
        self.divide(values, 1);
        self.each
    }
}

/// criterion wants its units to live for ever.
fn leak(text: String) -> &'static str {
    text.leak()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(name: &str) -> Option<Event> {
        let skipped = |error: &Error| drop(writeln!(std::io::stderr(), "skipped: {name}: {error}"));
        Counters::this_thread(name).inspect_err(skipped).ok()?;
        Some(Event::new(name).unwrap())
    }

    #[test]
    fn a_sample_is_its_own_count_and_zero_stays_zero() {
        let Some(faults) = event("page-faults:u") else { return };
        let sample = |bytes: usize| {
            let started = faults.start();
            std::hint::black_box(vec![1_u8; bytes]);
            faults.to_f64(&faults.end(started))
        };
        // Even in pages of 2 MiB, 64 MiB takes 32 faults.
        assert!(sample(64 << 20) >= 32.0);
        assert_eq!([sample(0), sample(0)][1], 0.0);
    }

    #[test]
    fn the_whole_process_includes_a_thread_that_was_there_before() {
        let Some(_) = event("page-faults:u") else { return };
        let (go, wait) = std::sync::mpsc::channel();
        let worker = std::thread::spawn(move || wait.recv().map(|()| vec![1_u8; 64 << 20].pop()));
        let faults = Event::whole_process("page-faults:u").unwrap();
        let started = faults.start();
        go.send(()).unwrap();
        worker.join().unwrap().unwrap();
        assert!(faults.end(started) >= 32);
    }

    #[test]
    fn numbers_carry_the_events_name_and_unit() {
        let Some(clock) = event("task-clock") else { return };
        assert_eq!(clock.formatter().format_value(2.5e6), "2.5000 msec of task-clock");
        let per_byte = clock.formatter().format_throughput(&Throughput::Bytes(2), 2.5e6);
        assert_eq!(per_byte, "1.2500 msec of task-clock/byte");
    }

    #[test]
    fn what_cannot_be_measured_is_refused_with_the_reason() {
        let Some(_) = event("page-faults:u") else { return };
        for (list, reason) in [
            ("faults:u,minor-faults:u", "one event, and 2 were given"),
            ("software/config=999/", "cannot count software/config=999/"),
            ("cycels", "has no event `cycels`"),
        ] {
            let error = Event::new(list).unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
        }
    }
}
