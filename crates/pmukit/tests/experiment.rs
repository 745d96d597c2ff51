//! Passes and their notes, on a stand-in for a machine that has room for two events.

#![cfg(all(unix, feature = "intel"))]

use std::cell::Cell;

use pmukit::experiment::{Experiment, Results, ShortfallKind};
use pmukit::vocabulary::{Admission, Finding, Part, ResolvedEvent, Session, Tally};
use pmukit::{Backend, Capabilities, Failure, Privilege, Scope, Status, Target};

/// Each execution of the command counts the next of `work`, for every event.
#[derive(Debug)]
struct Machine {
    work: Vec<u64>,
    executions: Cell<usize>,
}

#[derive(Debug)]
struct Open(Vec<Admission>, Vec<Part>, Tally);

impl Backend for Machine {
    fn name(&self) -> &'static str {
        "stand-in"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::THREAD | Capabilities::PROCESS
    }

    fn open(&self, events: &[ResolvedEvent], scope: &Scope) -> Result<Box<dyn Session>, Failure> {
        let work = match scope {
            Scope::Command(..) => self.work[self.executions.replace(self.executions.get() + 1)],
            _ => 1,
        };
        let counters = events.iter().filter(|event| event.name.starts_with('r')).count();
        Ok(Box::new(Open(
            vec![Admission::Counting(Privilege::USER); events.len()],
            (0..events.len()).map(|event| Part::new(event, 0, None)).collect(),
            Tally::new(work, 100, if counters > 2 { 50 } else { 100 }),
        )))
    }

    fn examine(&self) -> Vec<Finding> {
        Vec::new()
    }

    fn rival(&self) -> Option<&'static str> {
        Some("a watchdog holds a counter")
    }
}

impl Session for Open {
    fn admissions(&self) -> &[Admission] {
        &self.0
    }

    fn parts(&self) -> &[Part] {
        &self.1
    }

    fn start(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    fn stop(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    fn read(&mut self, tallies: &mut [Tally]) -> Result<(), Failure> {
        tallies.fill(self.2);
        Ok(())
    }
}

fn run(passes: bool, repeat: u32, work: &[u64]) -> Results {
    let machine = Machine { work: work.into(), executions: Cell::new(0) };
    let experiment = Experiment::new("r1,r2,r3").target(Target::named("skylake").unwrap());
    experiment
        .custom_backend(machine)
        .command(["true"])
        .passes(passes)
        .repeat(repeat)
        .run()
        .unwrap()
}

#[test]
fn an_estimate_names_what_holds_a_counter() {
    let results = run(false, 1, &[1000]);
    assert_eq!(results.events[0].total.status, Status::Estimated);
    assert!(results.notes.contains(&"events took turns, and a watchdog holds a counter".into()));
}

#[test]
fn each_event_has_the_runs_of_its_own_pass() {
    let results = run(true, 2, &[1000, 1010, 1002, 1012]);
    for (pass, runs) in results.passes.iter().zip([[1000, 1002], [1010, 1012]]) {
        for &event in &pass.events {
            assert_eq!(results.events[event].total.runs, runs.map(Some));
        }
    }
    assert_eq!(results.passes.iter().map(|pass| pass.events.len()).sum::<usize>(), 3);
    assert_eq!((results.passes.len(), &results.shortfalls[..]), (2, &[][..]));
}

#[test]
fn passes_that_did_different_work_are_a_shortfall() {
    for work in [[1000, 10], [1000, 0], [1000, 1101]] {
        assert_eq!(run(true, 1, &work).shortfalls[0].kind, ShortfallKind::Uneven);
    }
}
