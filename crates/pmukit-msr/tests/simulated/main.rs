//! The back end on the simulator, which shares no code with it or with the encoders.

#![cfg(unix)]

mod admission;
mod counting;
mod events;
mod injection;
mod journal;
mod lab;
mod models;
mod restricted;
mod seeded;
mod sharing;

use pmukit_core::{
    Admission, Backend, Cause, CpuNumber, Reading, RegisterAddress, ResolvedEvent, Scope, Session,
    Status, Tally,
};
use pmukit_msr::{Msr, SimulatedMsr};
use pmukit_sim::{Burst, Signal};

const CPU: CpuNumber = CpuNumber(0);

fn scope(cpus: &str) -> Scope {
    Scope::Cpus(cpus.parse().unwrap())
}

#[track_caller]
fn started(msr: &Msr, events: &[ResolvedEvent], cpus: &str) -> Box<dyn Session> {
    let mut session = msr.open(events, &scope(cpus)).unwrap();
    session.start().unwrap();
    session
}

#[track_caller]
fn tallies(session: &mut dyn Session) -> Vec<Tally> {
    let mut tallies = vec![Tally::default(); session.parts().len()];
    session.read(&mut tallies).unwrap();
    tallies
}

/// Each event's total over its parts.
#[track_caller]
fn readings(session: &mut dyn Session) -> Vec<Reading> {
    let tallies = tallies(session);
    let total = |event| {
        let parts = session.parts().iter().zip(&tallies).filter(|(part, _)| part.event == event);
        Reading::total(parts.map(|(_, &tally)| Reading::from(tally)))
    };
    (0..session.admissions().len()).map(total).collect()
}

/// The counts that were measured outright.
#[track_caller]
fn exact(session: &mut dyn Session) -> Vec<Option<u64>> {
    let measured = |it: Reading| it.value().filter(|_| it.status() == Status::Measured);
    readings(session).into_iter().map(measured).collect()
}

fn refusals(session: &dyn Session) -> Vec<Option<Cause>> {
    let cause = |admission: &Admission| match admission {
        Admission::Refused(failure) => Some(failure.cause()),
        Admission::Counting(_) => None,
    };
    session.admissions().iter().map(cause).collect()
}

/// Shorthands for what tests do to a machine.
trait Handling {
    fn emit(&self, cpu: u32, signal: Signal, count: u64);
    fn peek(&self, address: u32) -> u64;
    fn poke(&self, address: u32, value: u64);
    fn journals(&self) -> Vec<std::path::PathBuf>;
    fn kill(&self, session: Box<dyn Session>);
}

impl Handling for SimulatedMsr {
    fn emit(&self, cpu: u32, signal: Signal, count: u64) {
        self.machine().emit(CpuNumber(cpu), &Burst::of(signal, count)).unwrap();
    }

    fn peek(&self, address: u32) -> u64 {
        self.machine().peek(CPU, RegisterAddress(address)).unwrap()
    }

    fn poke(&self, address: u32, value: u64) {
        self.machine().poke(CPU, RegisterAddress(address), value).unwrap();
    }

    fn journals(&self) -> Vec<std::path::PathBuf> {
        let entries = std::fs::read_dir(self.journal_folder()).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    /// Ends `session` as `kill -9` would: no register is touched, and the journal stays.
    fn kill(&self, session: Box<dyn Session>) {
        self.machine().inject(0, pmukit_sim::Trouble::Kill);
        drop(session);
        self.machine().revive();
    }
}
