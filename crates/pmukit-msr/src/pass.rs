//! A register program, with the bits that each of its counts depends on.

use std::convert::Infallible;

use pmukit_core::{
    Cause, CounterRead, CounterSet, Failure, GenericEvent, Privilege, Program, RegisterAddress,
    RegisterRole, RegisterWrite, Request,
};
use pmukit_x86::{CounterState, X86Pmu};

use crate::journal::{CpuRecord, SavedControl, SavedCount};
use crate::processor::{CorePmu, Processor};
use crate::registers::{BitSet, Snapshot};

/// Events that are on the counters together.
#[derive(Clone, Debug)]
pub(crate) struct Pass {
    pub(crate) program: Program,
    /// One for each of the program's reads.
    pub(crate) seats: Vec<Seat>,
    pub(crate) counters: CounterSet,
    /// Those of them whose events also move the other hyper-thread's counter.
    pub(crate) leaking: CounterSet,
    /// The counters on which someone else could be harmed by the program's writes.
    pub(crate) exposed: CounterSet,
    /// The control bits that the program writes.
    pub(crate) owned: BitSet,
    /// Their values after the start writes, and after the stop writes.
    pub(crate) running: BitSet,
    pub(crate) stopped: BitSet,
}

#[derive(Clone, Debug)]
pub(crate) struct Seat {
    /// The position of its event, and of the source within that.
    pub(crate) origin: (usize, usize),
    pub(crate) read: CounterRead,
    /// The levels that count, as far as the registers tell.
    pub(crate) privilege: Privilege,
    /// It counts even the kernel's accesses to the registers, so it cannot stand still.
    pub(crate) is_restless: bool,
    /// If any of these changes, the count is disturbed.
    pub(crate) watched: BitSet,
}

fn controls(writes: &[RegisterWrite]) -> impl Iterator<Item = &RegisterWrite> {
    writes.iter().filter(|write| write.role == RegisterRole::Control)
}

fn apply(mut image: BitSet, writes: &[RegisterWrite]) -> BitSet {
    for write in controls(writes) {
        let address = write.register.address();
        image.set(address, write.merged_into(image.of(address)));
    }
    image
}

fn is_restless(encoder: &X86Pmu, request: &Request) -> bool {
    let code = |request: &Request| encoder.perf_encoding(request).ok();
    let generic = [GenericEvent::Cycles, GenericEvent::Instructions, GenericEvent::Branches];
    let mut generic = generic.into_iter().filter_map(|event| code(&encoder.generic(event)?.into()));
    request.privilege.contains(Privilege::KERNEL)
        && request.virtualization == Default::default()
        && generic.any(|it| Some(it) == code(request))
}

/// The program's own `counters` if it writes only what is theirs alone, and otherwise all.
fn exposed(pmu: &CorePmu, program: &Program, counters: CounterSet) -> CounterSet {
    let mut own = BitSet::default();
    for counter in counters.iter() {
        own.extend(pmu.dependencies(counter, &CounterState::default()).iter());
        own.set(pmu.encoder.counter_read(counter).register.address(), u64::MAX);
    }
    let stays_within = |write: &RegisterWrite| match write.role {
        RegisterRole::Command => write.value & !counters.bits() == 0,
        _ => write.owned & !own.of(write.register.address()) == 0,
    };
    let is_private =
        !pmu.shares_enable() && program.start.iter().chain(&program.stop).all(stays_within);
    if is_private { counters } else { pmu.counters }
}

impl Pass {
    pub(crate) fn new(
        processor: &Processor,
        program: Program,
        origins: Vec<(usize, usize)>,
    ) -> Result<Self, Failure> {
        let writes = || controls(&program.start).chain(controls(&program.stop));
        let owned: BitSet = writes().map(|write| (write.register.address(), write.owned)).collect();
        let running = apply(BitSet::default(), &program.start);
        let stopped = apply(running.clone(), &program.stop);
        let seat = |(read, origin): (&CounterRead, _)| Seat {
            origin,
            // A bad index would be a SIGSEGV, so only the encoder's own is used.
            read: CounterRead { rdpmc: None, ..*read },
            privilege: Privilege::default(),
            is_restless: false,
            watched: BitSet::default(),
        };
        let mut seats: Vec<_> = program.reads.iter().zip(origins).map(seat).collect();

        let (mut counters, mut leaking) = (CounterSet::EMPTY, CounterSet::EMPTY);
        let mut attributed = BitSet::default();
        if let Some(pmu) = &processor.pmu {
            for counter in pmu.counters.iter() {
                let (selector, mask) = pmu.selector(counter);
                if owned.of(selector) & mask == 0 {
                    continue;
                }
                counters = counters.with(counter);
                let inspect = |image: &BitSet| {
                    let Ok(state) =
                        pmu.encoder.inspect(counter, |at| Ok::<_, Infallible>(image.of(at)));
                    state
                };
                let alone = |write: &RegisterWrite| apply(BitSet::default(), &[*write]);
                let mut selections = writes().filter(|write| write.register.address() == selector);
                if selections.any(|write| inspect(&alone(write)).interrupts) {
                    let message = format!("the program sets the interrupt bit of {counter}");
                    return Err(Failure::new(Cause::Invalid, message)
                        .with_remedy("clear it: the kernel has no handler for that interrupt"));
                }
                if inspect(&running).request.is_some_and(|it| pmu.encoder.leaks(&it)) {
                    leaking = leaking.with(counter);
                }
                let read = pmu.encoder.counter_read(counter);
                let is_here =
                    |seat: &&mut Seat| seat.read.register.address() == read.register.address();
                for seat in seats.iter_mut().filter(is_here) {
                    let state = inspect(&running);
                    seat.read.rdpmc = read.rdpmc;
                    seat.privilege = state.request.unwrap_or_default().privilege;
                    seat.is_restless =
                        state.request.is_some_and(|it| is_restless(&pmu.encoder, &it));
                    // A Pentium 4's events tag one another's micro-operations, so all depend on all.
                    if !processor.is_netburst() {
                        seat.watched = pmu.dependencies(counter, &state);
                        attributed.extend(seat.watched.iter());
                    }
                }
            }
        }
        for seat in &mut seats {
            let watches = |address| match seat.watched == BitSet::default() {
                true => u64::MAX,
                false => seat.watched.of(address) | !attributed.of(address),
            };
            let watched = |(at, bits)| (at, bits & watches(at) & processor.steady_bits(at));
            seat.watched = owned.iter().map(watched).collect();
        }
        let exposed =
            processor.pmu.as_ref().map_or(counters, |pmu| exposed(pmu, &program, counters));
        Ok(Self { program, seats, counters, leaking, exposed, owned, running, stopped })
    }

    /// The events that need the register at `address`.
    pub(crate) fn events_using(&self, address: RegisterAddress) -> Vec<usize> {
        let uses =
            |seat: &&Seat| seat.watched.of(address) != 0 || seat.read.register.address() == address;
        let users: Vec<_> = self.seats.iter().filter(uses).map(|seat| seat.origin.0).collect();
        if users.is_empty() { self.seats.iter().map(|seat| seat.origin.0).collect() } else { users }
    }

    pub(crate) fn writes(&self) -> impl Iterator<Item = &RegisterWrite> {
        self.program.start.iter().chain(&self.program.stop)
    }
}

impl CpuRecord {
    /// Notes what `passes` will write, and what those registers hold now.
    pub(crate) fn save(
        processor: &Processor,
        passes: &[Pass],
        snapshot: &mut Snapshot<'_>,
    ) -> Result<Self, Failure> {
        let mut record = Self {
            cpu: processor.cpu,
            bank: processor.bank(),
            counters: passes.iter().fold(CounterSet::EMPTY, |all, pass| all | pass.counters),
            controls: Vec::new(),
            counts: Vec::new(),
        };
        let owned: BitSet = passes.iter().flat_map(|pass| pass.owned.iter()).collect();
        for (address, mask) in owned.iter() {
            let before = snapshot.get(address)? & mask;
            let mut written = Vec::new();
            // A write of some bits keeps what came before it, so each pass follows itself and the
            // one before.
            let mut value = before;
            for pass in passes.iter().chain(passes) {
                let writes = pass.writes().chain(pass.writes());
                for write in writes.filter(|write| write.register.address() == address) {
                    value = write.merged_into(value);
                    if !written.contains(&value) {
                        written.push(value);
                    }
                }
            }
            record.controls.push(SavedControl { address, mask, before, written });
        }
        let writes = passes.iter().flat_map(Pass::writes);
        for write in writes.filter(|write| write.role == RegisterRole::Count) {
            let address = write.register.address();
            if record.counts.iter().all(|saved| saved.address != address) {
                record.counts.push(SavedCount { address, before: snapshot.get(address)? });
            }
        }
        Ok(record)
    }
}
