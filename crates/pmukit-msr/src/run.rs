//! Everything that one session holds on all its CPUs. Dropping it puts the registers back.

use std::sync::Arc;
use std::time::Duration;

use pmukit_core::{Cause, Counter, CounterSet, CpuNumber, Failure, Part, Tally};

use crate::counting::CpuCounting;
use crate::device::Device;
use crate::journal::{Folder, OpenJournal, Record};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// No register has been written.
    Planning,
    Stopped,
    Running,
    Closed,
}

#[derive(Debug)]
pub(crate) struct Run {
    device: Arc<dyn Device>,
    /// `None` in a rehearsal.
    folder: Option<Folder>,
    journal: Option<OpenJournal>,
    reserved: Vec<(CpuNumber, Counter)>,
    pub(crate) cpus: Vec<CpuCounting>,
    phase: Phase,
    turn_began: Duration,
    /// What ended the counting while nobody was asking.
    unreported: Option<Failure>,
}

impl Run {
    pub(crate) fn new(device: Arc<dyn Device>, folder: Option<Folder>) -> Self {
        Self {
            device,
            folder,
            journal: None,
            reserved: Vec::new(),
            cpus: Vec::new(),
            phase: Phase::Planning,
            turn_began: Duration::ZERO,
            unreported: None,
        }
    }

    /// Reserves all of `counters` or none, and then names one that another user has.
    pub(crate) fn reserve(&mut self, cpu: CpuNumber, counters: CounterSet) -> Result<(), Counter> {
        let before = self.reserved.len();
        for counter in counters.iter() {
            if !self.device.reserve(cpu, counter) {
                self.release_from(before);
                return Err(counter);
            }
            self.reserved.push((cpu, counter));
        }
        Ok(())
    }

    fn release_from(&mut self, first: usize) {
        self.reserved.drain(first..).for_each(|(cpu, counter)| self.device.release(cpu, counter));
    }

    /// Stores the journal, after which registers may be written. The folder must be locked.
    pub(crate) fn begin_writing(&mut self, record: Record) -> Result<(), Failure> {
        if let Some(folder) = self.folder.as_ref().filter(|_| !record.cpus.is_empty()) {
            self.journal = Some(folder.add(&record)?);
        }
        self.phase = Phase::Stopped;
        Ok(())
    }

    pub(crate) fn rotates(&self) -> bool {
        self.cpus.iter().any(|cpu| cpu.passes.len() > 1)
    }

    pub(crate) fn tallies(&self) -> impl Iterator<Item = (Part, Tally)> {
        self.cpus.iter().flat_map(|cpu| {
            let part = |(event, source)| {
                let meter = cpu.meters.iter().find(|meter| meter.origin == (event, source));
                Part::new(event, source, Some(cpu.processor.cpu)).of(meter.and_then(|it| it.whole))
            };
            cpu.tallies(self.phase == Phase::Running)
                .map(move |(origin, tally)| (part(origin), tally))
        })
    }

    pub(crate) fn start(&mut self) -> Result<(), Failure> {
        match self.phase {
            Phase::Running => return Ok(()),
            Phase::Closed => {
                return Err(Failure::new(Cause::Invalid, "the registers were restored"));
            }
            _ => {}
        }
        let _lock = self.folder.as_ref().map(Folder::lock).transpose()?;
        let device = &*self.device;
        if let Err(failure) = self.cpus.iter_mut().try_for_each(|cpu| cpu.start(device)) {
            self.cpus.iter_mut().for_each(|cpu| cpu.halt(device));
            return Err(failure);
        }
        (self.phase, self.turn_began) = (Phase::Running, device.now());
        Ok(())
    }

    pub(crate) fn stop(&mut self) -> Result<(), Failure> {
        if self.phase != Phase::Running {
            return self.report();
        }
        let _lock = self.folder.as_ref().map(Folder::lock).transpose()?;
        self.phase = Phase::Stopped;
        self.cpus.iter_mut().map(|cpu| cpu.stop(&*self.device)).fold(Ok(()), Result::and)
    }

    /// Brings the tallies up to date.
    pub(crate) fn poll(&mut self) -> Result<(), Failure> {
        if self.phase != Phase::Running {
            return self.report();
        }
        self.cpus.iter_mut().map(|cpu| cpu.poll(&*self.device)).fold(Ok(()), Result::and)
    }

    fn report(&mut self) -> Result<(), Failure> {
        self.unreported.take().map_or(Ok(()), Err)
    }

    /// Rotates if the pass on the counters has had them for `turn`, and otherwise polls.
    pub(crate) fn tick(&mut self, turn: Duration) {
        if self.phase != Phase::Running {
            return;
        }
        if !self.rotates() || self.device.now().saturating_sub(self.turn_began) < turn {
            // A failed poll loses nothing: the next one notices if it comes too late.
            let _ = self.poll();
        } else if let Err(failure) = self.rotate() {
            self.cpus.iter_mut().for_each(|cpu| cpu.abandon(&*self.device));
            (self.phase, self.unreported) = (Phase::Stopped, Some(failure));
        }
    }

    /// All stop before any starts, because a Pentium 4's hyper-threads share the replay registers.
    fn rotate(&mut self) -> Result<(), Failure> {
        let _lock = self.folder.as_ref().map(Folder::lock).transpose()?;
        let device = &*self.device;
        let rotates = |cpu: &&mut CpuCounting| cpu.passes.len() > 1;
        for cpu in &mut self.cpus {
            if rotates(&cpu) { cpu.stop(device) } else { cpu.poll(device) }?;
        }
        self.cpus.iter_mut().filter(rotates).try_for_each(|cpu| cpu.take_turn(device))?;
        self.turn_began = device.now();
        Ok(())
    }

    /// Restores the registers. If that fails the journal stays, for the next run to recover.
    pub(crate) fn close(&mut self) -> Result<(), Failure> {
        let has_written = matches!(self.phase, Phase::Stopped | Phase::Running);
        self.phase = Phase::Closed;
        // Restoring without the lock is better than not restoring.
        let _lock = self.folder.as_ref().filter(|_| has_written).map(Folder::lock);
        let written = self.cpus.iter().filter(|cpu| has_written && !cpu.passes.is_empty());
        let restore = |cpu: &CpuCounting| {
            let attempt = || cpu.record.restore(&*self.device, &cpu.processor).map(drop);
            attempt().or_else(|_| attempt())
        };
        let mut outcome = written.map(restore).fold(Ok(()), Result::and);
        if let Some((folder, journal)) = self.folder.as_ref().zip(self.journal.take()) {
            outcome = outcome.and_then(|()| folder.remove(journal.name()));
        }
        self.release_from(0);
        outcome
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = self.close();
    }
}
