//! A strict stand-in for a kernel with the perfctr driver.
//!
//! It takes the back end's system calls as they are, applies the driver's validation and state
//! rules, and counts by programming a [`pmukit_sim::Machine`] as the driver would. It shares no code
//! with the back end or the encoders. PowerPC has no simulator, so there a test says what each
//! counter sees.

mod kernel;
mod powerpc;
mod processor;
mod state;
mod validation;
mod wire;
mod x86;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pmukit::Target;
use pmukit_core::ThreadId;
use pmukit_perfctr::Perfctr;
use pmukit_perfctr::kernel::{Errno, Ledger, Signal};
use pmukit_sim::Burst;

pub use processor::Processor;
use state::World;
pub use wire::{CpuControl, SlotControl};

/// Where every overflow interrupts its thread.
pub const INTERRUPTED_AT: u64 = 0x40_1000;
/// The `si_code` of a signal that has no details.
const SI_KERNEL: i32 = 0x80;
/// Overflows are noticed at the end of each step of this many cycles.
const STEP: u64 = 100;

/// A machine with the driver loaded. Clones are the same machine.
#[derive(Clone, Debug)]
pub struct StandIn(Arc<Mutex<World>>, Arc<Ledger>);

impl StandIn {
    /// The thread that makes the system calls.
    pub const CALLER: ThreadId = ThreadId(100);

    /// An idle machine.
    pub fn new(processor: Processor) -> Self {
        Self(Arc::new(Mutex::new(World::new(processor))), Arc::default())
    }

    fn world(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Its processor, with the built-in table.
    pub fn target(&self) -> Target {
        Target::named(self.world().processor.facts().name).expect("the processor has a table")
    }

    /// The back end over this machine.
    pub fn backend(&self) -> Perfctr {
        let target = self.target();
        let core = &target.cores()[0];
        Perfctr::with_kernel(&core.pmu, &core.table, Arc::new(self.clone()))
    }

    /// Starts another process, whose one thread has the same number.
    pub fn spawn(&self) -> ThreadId {
        self.world().spawn(None)
    }

    /// Starts another thread in the process of `sibling`.
    pub fn spawn_beside(&self, sibling: ThreadId) -> ThreadId {
        self.world().spawn(Some(sibling))
    }

    /// Has `parent` fork. Under version 2.7 the child gets a running copy of its counters.
    pub fn fork(&self, parent: ThreadId) -> ThreadId {
        self.world().fork(parent)
    }

    /// Ends a thread.
    pub fn exit(&self, thread: ThreadId) {
        let mut world = self.world();
        world.unlink(thread);
        world.threads.remove(&thread);
    }

    /// Has a thread call `exec`.
    pub fn exec(&self, thread: ThreadId) {
        self.world().exec(thread);
    }

    /// Runs `burst` on an x86 thread, and then delivers any overflow.
    pub fn run(&self, thread: ThreadId, burst: &Burst) {
        self.world().run(thread, |hardware| hardware.emit(burst));
        self.deliver();
    }

    /// Retires `count` instructions in user mode on the calling thread, one in each cycle.
    pub fn run_instructions(&self, count: u64) {
        let (processor, mut left) = (self.world().processor, count);
        while left > 0 {
            let step = if self.world().listener.is_some() { STEP } else { 1 << 30 }.min(left);
            let burst = Burst::of(processor.instructions_signal(), step);
            self.run(Self::CALLER, &burst.with(processor.cycles_signal(), 1));
            left -= step;
        }
    }

    /// Runs a PowerPC thread for `ticks` of the time base, in which each PMC sees these events.
    pub fn run_powerpc(&self, thread: ThreadId, ticks: u64, events: [u32; 8], in_kernel: bool) {
        self.world().run(thread, |hardware| hardware.advance(ticks, events, in_kernel));
        self.deliver();
    }

    /// Blocks or unblocks the caller's overflow signal.
    pub fn block_signals(&self, blocked: bool) {
        self.world().signals_blocked = blocked;
        self.deliver();
    }

    /// Has the thread be switched out and in again at its next `rdpmc`, running `burst` in between.
    pub fn preempt_next_read(&self, burst: Burst) {
        self.world().preemption = Some(burst);
    }

    /// Makes the next request that would start counters fail.
    pub fn fail_next_start(&self) {
        self.fail_call_after(0, true);
    }

    /// Makes one system call fail after this many more. With `starts_only`, only starts are counted.
    pub fn fail_call_after(&self, calls: u32, starts_only: bool) {
        self.world().failure = Some((calls, starts_only));
    }

    /// How many requests the driver has had.
    pub fn requests(&self) -> u64 {
        self.world().requests
    }

    /// The control that a thread's counters last accepted.
    pub fn control(&self, thread: ThreadId) -> Option<CpuControl> {
        let world = self.world();
        Some(world.counters[world.threads.get(&thread)?.counters?].control.clone())
    }

    /// The driver's verdict on a version 2.6 control.
    pub fn verdict(&self, control: &CpuControl) -> Result<(), Errno> {
        validation::check(self.world().processor, control)
    }

    /// The writes by which the driver would start a valid version 2.6 control, counts aside.
    pub fn control_writes(&self, control: &CpuControl) -> Vec<(u32, u64)> {
        x86::control_writes(self.world().processor, control)
    }

    /// Whether nothing is left of any client: no descriptor, mapping, counters, trace or handler.
    pub fn is_clean(&self) -> bool {
        let world = self.world();
        let idle = world.threads.values().all(|thread| thread.counters.is_none() && !thread.held);
        idle && world.files.is_empty() && world.mappings == 0 && world.listener.is_none()
    }

    /// The handler makes requests of its own, so it runs with the machine unlocked.
    fn deliver(&self) {
        let Some((listener, code, slots)) = self.world().take_signal() else { return };
        let signal = Signal { code, slots, address: INTERRUPTED_AT };
        listener.deliver(signal);
        listener.deliver(Signal { code: SI_KERNEL, slots: u32::MAX, ..signal });
    }
}
