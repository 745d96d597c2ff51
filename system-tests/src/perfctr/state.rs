//! The driver's life cycle: threads, their counters, and who may touch them.

use std::collections::BTreeMap;
use std::sync::Arc;

use pmukit_core::{CounterSet, RdpmcIndex, ThreadId};
use pmukit_perfctr::kernel::{Descriptor, Errno, Listener};
use pmukit_sim::{Burst, Machine, Model};

use super::powerpc::Monitor;
use super::processor::{Processor, Rules};
use super::wire::{CpuControl, SLOTS};
use super::{StandIn, validation, x86};

pub(super) const SIGIO: i32 = 29;
const ENOMEM: Errno = Errno(12);

#[derive(Clone, Copy, Debug)]
pub(super) enum File {
    Device,
    /// The position of its [`Counters`].
    Handle(usize),
}

#[derive(Debug)]
pub(super) struct Thread {
    pub(super) process: u32,
    /// The caller traces it, and it is stopped.
    pub(super) held: bool,
    pub(super) counters: Option<usize>,
}

/// A CPU that runs one thread and nothing else, so that no switch needs saving anything.
#[derive(Debug)]
pub(super) struct Hardware {
    processor: Processor,
    /// Without a model of its own, it serves as a clock.
    machine: Machine,
    monitor: Monitor,
}

impl Hardware {
    fn new(processor: Processor) -> Self {
        let mut machine = Machine::new(processor.facts().model.unwrap_or(Model::P6), 2);
        if processor == Processor::Core2 {
            x86::write(&mut machine, 0x38f, CounterSet::first(2, 3).bits());
        }
        Self { processor, machine, monitor: Monitor::default() }
    }

    pub(super) fn emit(&mut self, burst: &Burst) {
        self.machine.emit(x86::CPU, burst).unwrap();
    }

    pub(super) fn advance(&mut self, ticks: u64, events: [u32; 8], in_kernel: bool) {
        self.emit(&Burst::lasting(ticks));
        self.monitor.advance(events, in_kernel);
    }

    pub(super) fn time_stamp(&self) -> u64 {
        self.machine.now().as_nanos() as u64
    }

    pub(super) fn count(&self, map: u32) -> u32 {
        let facts = self.processor.facts();
        match facts.model {
            Some(_) => self.machine.rdpmc(x86::CPU, RdpmcIndex(map)).expect("rdpmc faults") as u32,
            None if facts.rules == Rules::PowerPc => self.monitor.counts[map as usize],
            None => 0,
        }
    }

    fn switch(&mut self, control: &CpuControl, on: bool) {
        self.monitor.mmcr0 = on.then_some(control.mmcrs[0]);
        if self.processor.facts().model.is_some() {
            for (address, value) in x86::control_writes(self.processor, control) {
                x86::write(&mut self.machine, address, if on { value } else { 0 });
            }
        }
    }

    fn reload(&mut self, control: &CpuControl, slot: usize) {
        let (facts, slot) = (self.processor.facts(), control.slots[slot]);
        if facts.rules == Rules::PowerPc {
            self.monitor.counts[slot.map as usize] = control.restarts[slot.map as usize];
        } else if facts.model.is_some() {
            x86::load(&mut self.machine, facts.rules, slot.map, slot.ireset);
        }
    }

    /// The interrupting slots that have overflowed.
    fn overflows(&mut self, control: &CpuControl) -> u32 {
        let wrapped = self.machine.take_interrupts(x86::CPU).unwrap();
        let has_overflowed = |map| match self.processor.facts().rules {
            Rules::PowerPc => self.monitor.signals(map),
            _ => wrapped.contains(x86::counter_of(map)),
        };
        let slots = control.used().zip(0..);
        slots
            .filter(|&((slot, interrupts), _)| interrupts && has_overflowed(slot.map))
            .map(|(_, n)| 1 << n)
            .sum()
    }
}

/// A 64-bit sum, and the low 32 bits of its counter when that was last added in.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sum {
    pub(super) start: u32,
    pub(super) total: u64,
}

impl Sum {
    fn sample(&mut self, now: u32) {
        self.total += u64::from(now.wrapping_sub(self.start));
        self.start = now;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Stopped,
    Running,
    /// Version 2.7's suspension, from which a resumption keeps the sums.
    Suspended,
    /// The slots are suspended after an overflow, and the clock goes on.
    Waiting,
}

/// One thread's counters, which outlive it while a handle is open.
#[derive(Debug)]
pub(super) struct Counters {
    owner: Option<ThreadId>,
    pub(super) hardware: Hardware,
    pub(super) control: CpuControl,
    phase: Phase,
    pub(super) sequence: u32,
    pub(super) time: Sum,
    pub(super) slots: [Sum; SLOTS],
}

impl Counters {
    pub(super) fn status(&self) -> u32 {
        let CpuControl { tsc_on, nractrs, nrictrs, .. } = self.control;
        match self.phase {
            Phase::Stopped | Phase::Suspended => 0,
            Phase::Waiting => tsc_on << 31,
            Phase::Running => tsc_on << 31 | nrictrs << 16 | (nractrs + nrictrs) << 8 | nractrs,
        }
    }

    pub(super) fn is_waiting(&self) -> bool {
        matches!(self.phase, Phase::Waiting | Phase::Suspended)
    }

    pub(super) fn pause(&mut self) {
        if self.phase != Phase::Stopped {
            self.suspend(Phase::Suspended);
        }
    }

    /// Adds in the clock and the accumulating slots, and at a switch the interrupting ones too.
    pub(super) fn sample(&mut self, switching: bool) {
        self.sequence += 2;
        if matches!(self.phase, Phase::Running | Phase::Waiting) && self.control.tsc_on != 0 {
            self.time.sample(self.hardware.time_stamp() as u32);
        }
        for ((slot, interrupting), sum) in self.control.used().zip(&mut self.slots) {
            if self.phase == Phase::Running && (switching || !interrupting) {
                sum.sample(self.hardware.count(slot.map));
            }
        }
    }

    pub(super) fn halt(&mut self) {
        self.suspend(Phase::Stopped);
    }

    pub(super) fn clear(&mut self) {
        self.halt();
        (self.control, self.time, self.slots) = Default::default();
    }

    fn suspend(&mut self, phase: Phase) {
        self.sample(true);
        if self.phase == Phase::Running {
            self.hardware.switch(&self.control, false);
        }
        self.phase = phase;
    }

    fn resume(&mut self) {
        self.sample(true);
        self.hardware.switch(&self.control, true);
        self.time.start = self.hardware.time_stamp() as u32;
        for ((slot, _), sum) in self.control.used().zip(&mut self.slots) {
            sum.start = self.hardware.count(slot.map);
        }
        self.phase = Phase::Running;
    }
}

#[derive(Debug)]
pub(super) struct World {
    pub(super) processor: Processor,
    pub(super) threads: BTreeMap<ThreadId, Thread>,
    pub(super) counters: Vec<Counters>,
    /// Each open descriptor, and whether it closes at `exec`.
    pub(super) files: BTreeMap<Descriptor, (File, bool)>,
    pub(super) mappings: u32,
    pub(super) listener: Option<Arc<Listener>>,
    pub(super) signals_blocked: bool,
    pending_overflows: Option<u32>,
    pub(super) preemption: Option<Burst>,
    /// The calls to go before one fails, and whether only starts are counted.
    pub(super) failure: Option<(u32, bool)>,
    pub(super) requests: u64,
    pub(super) nanoseconds: u64,
    next_number: u32,
}

impl World {
    pub(super) fn new(processor: Processor) -> Self {
        let caller = Thread { process: StandIn::CALLER.0, held: false, counters: None };
        Self {
            processor,
            threads: [(StandIn::CALLER, caller)].into(),
            counters: Vec::new(),
            files: BTreeMap::new(),
            mappings: 0,
            listener: None,
            signals_blocked: false,
            pending_overflows: None,
            preemption: None,
            failure: None,
            requests: 0,
            nanoseconds: 0,
            next_number: StandIn::CALLER.0,
        }
    }

    pub(super) fn spawn(&mut self, sibling: Option<ThreadId>) -> ThreadId {
        self.next_number += 1;
        let process = sibling.map_or(self.next_number, |sibling| self.threads[&sibling].process);
        self.threads
            .insert(ThreadId(self.next_number), Thread { process, held: false, counters: None });
        ThreadId(self.next_number)
    }

    /// Counts a call, and fails it if that was arranged.
    pub(super) fn begin_call(&mut self, is_start: bool) -> Result<(), Errno> {
        self.requests += u64::from(!is_start);
        match self.failure.take_if(|&mut (_, starts_only)| starts_only == is_start) {
            Some((0, _)) => return Err(ENOMEM),
            Some((calls, starts_only)) => self.failure = Some((calls - 1, starts_only)),
            None => {}
        }
        Ok(())
    }

    pub(super) fn open(&mut self, file: File) -> Descriptor {
        self.next_number += 1;
        let descriptor = Descriptor(self.next_number.cast_signed());
        self.files.insert(descriptor, (file, false));
        descriptor
    }

    pub(super) fn file(&self, descriptor: Descriptor) -> File {
        self.files.get(&descriptor).expect("the descriptor is not open").0
    }

    /// Only a thread itself may touch its counters, or its tracer while it is stopped.
    fn check_access(&self, thread: ThreadId) -> Result<ThreadId, Errno> {
        let allowed =
            thread == StandIn::CALLER || self.threads.get(&thread).is_some_and(|it| it.held);
        allowed.then_some(thread).ok_or(Errno::ESRCH)
    }

    pub(super) fn live_owner(&self, counters: usize) -> Result<ThreadId, Errno> {
        self.check_access(self.counters[counters].owner.ok_or(Errno::ESRCH)?)
    }

    pub(super) fn create(&mut self, thread: ThreadId) -> Result<i32, Errno> {
        let owner = self.check_access(if thread.0 == 0 { StandIn::CALLER } else { thread })?;
        let index = self.give_counters(owner)?;
        Ok(self.open(File::Handle(index)).0)
    }

    pub(super) fn reopen(&mut self, thread: ThreadId) -> Result<i32, Errno> {
        let owner = self.check_access(if thread.0 == 0 { StandIn::CALLER } else { thread })?;
        let index = self.threads[&owner].counters.ok_or(Errno::ENODEV)?;
        Ok(self.open(File::Handle(index)).0)
    }

    pub(super) fn fork(&mut self, parent: ThreadId) -> ThreadId {
        let child = self.spawn(None);
        let inherits = self.processor.facts().rules == Rules::PowerPc;
        if let Some(original) = self.threads[&parent].counters.filter(|_| inherits) {
            let copy = self.give_counters(child).expect("a new thread has none");
            self.control(copy, self.counters[original].control.clone()).expect("it was valid");
        }
        child
    }

    fn give_counters(&mut self, owner: ThreadId) -> Result<usize, Errno> {
        let (index, slot) =
            (self.counters.len(), &mut self.threads.get_mut(&owner).unwrap().counters);
        if slot.is_some() {
            return Err(Errno::EEXIST);
        }
        *slot = Some(index);
        self.counters.push(Counters {
            owner: Some(owner),
            hardware: Hardware::new(self.processor),
            control: CpuControl::default(),
            phase: Phase::Stopped,
            sequence: 0,
            time: Sum::default(),
            slots: Default::default(),
        });
        Ok(index)
    }

    pub(super) fn control(&mut self, index: usize, control: CpuControl) -> Result<i32, Errno> {
        if control.is_stop() {
            self.counters[index].halt();
            return Ok(0);
        }
        self.begin_call(true)?;
        let counters = &mut self.counters[index];
        counters.halt();
        validation::check(self.processor, &control)?;
        if control.tsc_on == 0 {
            counters.time.total = 0;
        }
        for (slot, (_, interrupting)) in control.used().enumerate() {
            if control.preserve >> slot & 1 == 0 {
                counters.slots[slot].total = 0;
            }
            if interrupting {
                counters.hardware.reload(&control, slot);
            }
        }
        counters.control = control;
        counters.resume();
        Ok(0)
    }

    pub(super) fn resume_after_overflow(&mut self, index: usize) -> Result<i32, Errno> {
        let counters = Some(&mut self.counters[index]).filter(|counters| counters.is_waiting());
        counters.ok_or(Errno::EPERM)?.resume();
        Ok(0)
    }

    pub(super) fn read_sums(&mut self, index: usize) -> Result<(u64, [u64; SLOTS]), Errno> {
        // A stopped tracee has been switched out, which brought every slot up to date.
        if let Some(owner) = self.counters[index].owner {
            self.check_access(owner)?;
            let counters = &mut self.counters[index];
            counters.sample(owner != StandIn::CALLER);
            // Version 2.7 samples the reader's CPU into them, whoever is reading.
            let is_2_7 = self.processor.facts().rules == Rules::PowerPc;
            if is_2_7 && owner != StandIn::CALLER && counters.phase == Phase::Running {
                counters.slots.iter_mut().for_each(|sum| sum.total += 0xbad);
            }
        }
        let counters = &self.counters[index];
        Ok((counters.time.total, counters.slots.map(|sum| sum.total)))
    }

    pub(super) fn unlink_handle(&mut self, index: usize) -> Result<i32, Errno> {
        if let Some(owner) = self.counters[index].owner {
            self.unlink(self.check_access(owner)?);
        }
        Ok(0)
    }

    pub(super) fn unlink(&mut self, thread: ThreadId) {
        if let Some(index) = self.threads.get_mut(&thread).and_then(|it| it.counters.take()) {
            self.counters[index].halt();
            self.counters[index].owner = None;
        }
    }

    pub(super) fn exec(&mut self, thread: ThreadId) {
        if self.threads[&thread].counters.is_some_and(|it| self.counters[it].control.flags & 1 == 1)
        {
            self.unlink(thread);
        }
        if thread == StandIn::CALLER {
            self.files.retain(|_, &mut (_, closes)| !closes);
            (self.mappings, self.listener) = (0, None);
        }
    }

    /// Lets a thread work. The driver has sampled just before, as its timer would have.
    pub(super) fn run(&mut self, thread: ThreadId, work: impl FnOnce(&mut Hardware)) {
        assert!(!self.threads[&thread].held, "thread {} was left stopped", thread.0);
        let Some(index) = self.threads[&thread].counters else { return };
        let counters = &mut self.counters[index];
        counters.sample(false);
        let began = counters.hardware.time_stamp();
        work(&mut counters.hardware);
        self.nanoseconds += counters.hardware.time_stamp() - began;

        let overflows = counters.hardware.overflows(&counters.control);
        if overflows != 0 && counters.phase == Phase::Running {
            assert_eq!((thread, counters.control.signal), (StandIn::CALLER, SIGIO.cast_unsigned()));
            counters.suspend(Phase::Waiting);
            for slot in (0..SLOTS).filter(|slot| overflows >> slot & 1 == 1) {
                counters.hardware.reload(&counters.control, slot);
            }
            self.pending_overflows = Some(overflows);
        }
    }

    /// The handler, `si_code` and slots of a signal that is due.
    pub(super) fn take_signal(&mut self) -> Option<(Arc<Listener>, i32, u32)> {
        let slots = self.pending_overflows.take_if(|_| !self.signals_blocked)?;
        let code = if self.processor.facts().rules == Rules::PowerPc { -8 } else { 0x50 };
        Some((self.listener.clone()?, code, slots))
    }
}
