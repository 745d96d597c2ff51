//! The stand-in's system calls and its state page.

use std::sync::Arc;
use std::time::Duration;

use pmukit_core::{ProcessId, ThreadId};
use pmukit_perfctr::kernel::{Argument, Call, Descriptor, Errno, Kernel, Ledger, Listener, Page};

use super::processor::Rules;
use super::state::{File, SIGIO};
use super::{StandIn, powerpc};

impl StandIn {
    fn is_powerpc(&self) -> bool {
        self.world().processor.facts().rules == Rules::PowerPc
    }
}

impl Kernel for StandIn {
    fn open_device(&self) -> Result<Descriptor, Errno> {
        if self.is_powerpc() {
            return Err(Errno::ENOENT);
        }
        let mut world = self.world();
        world.begin_call(false)?;
        Ok(world.open(File::Device))
    }

    fn ioctl(&self, file: Descriptor, request: u32, argument: Argument<'_>) -> Result<i32, Errno> {
        let mut world = self.world();
        world.begin_call(false)?;
        world.ioctl(file, request, argument)
    }

    fn attribute(&self, name: &str) -> Result<String, Errno> {
        powerpc::attribute(name).filter(|_| self.is_powerpc()).ok_or(Errno::ENOENT)
    }

    fn release(&self) -> String {
        powerpc::RELEASE.to_owned()
    }

    fn call(&self, number: u32, call: Call<'_>) -> Result<i32, Errno> {
        assert!(self.is_powerpc(), "system call {number} is not perfctr's on x86");
        let mut world = self.world();
        world.begin_call(false)?;
        world.call(number, call)
    }

    fn close_on_exec(&self, file: Descriptor) -> Result<(), Errno> {
        let mut world = self.world();
        world.begin_call(false)?;
        world.files.get_mut(&file).expect("the descriptor is not open").1 = true;
        Ok(())
    }

    fn close(&self, file: Descriptor) {
        self.world().files.remove(&file).expect("the descriptor is not open");
    }

    fn map(&self, handle: Descriptor) -> Result<Box<dyn Page>, Errno> {
        let mut world = self.world();
        world.begin_call(false)?;
        let File::Handle(counters) = world.file(handle) else { return Err(Errno::EPERM) };
        world.mappings += 1;
        Ok(Box::new(StatePage { machine: self.clone(), counters }))
    }

    fn caller(&self) -> (ProcessId, ThreadId) {
        (ProcessId(Self::CALLER.0), Self::CALLER)
    }

    fn threads_of(&self, process: ProcessId) -> Result<Vec<ThreadId>, Errno> {
        let world = self.world();
        let threads = world.threads.iter().filter(|(_, thread)| thread.process == process.0);
        Some(threads.map(|(&id, _)| id).collect())
            .filter(|it: &Vec<_>| !it.is_empty())
            .ok_or(Errno::ENOENT)
    }

    fn hold(&self, thread: ThreadId) -> Result<(), Errno> {
        let mut world = self.world();
        let thread = world.threads.get_mut(&thread).ok_or(Errno::ESRCH)?;
        if thread.held || thread.process == Self::CALLER.0 {
            return Err(Errno::EPERM);
        }
        thread.held = true;
        Ok(())
    }

    fn let_go(&self, thread: ThreadId) {
        assert!(std::mem::take(&mut self.world().threads.get_mut(&thread).unwrap().held));
    }

    fn listen(&self, listener: Option<Arc<Listener>>) -> Result<i32, Errno> {
        self.world().listener = listener;
        Ok(SIGIO)
    }

    fn ledger(&self) -> &Ledger {
        &self.1
    }

    fn fixed_counters(&self) -> u8 {
        self.world().processor.fixed_counters() as u8
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(self.world().nanoseconds)
    }
}

#[derive(Debug)]
struct StatePage {
    machine: StandIn,
    counters: usize,
}

impl StatePage {
    /// The field of this size at this offset. Reading anything else is a fault in the client.
    fn field(&self, offset: usize, size: usize) -> u64 {
        let powerpc = self.machine.is_powerpc();
        let world = self.machine.world();
        let counters = &world.counters[self.counters];
        let offset = offset - if powerpc { powerpc::STATE_OFFSET } else { 0 };
        let slot = || offset.checked_sub(24).map(|it| (counters.slots[it / 16], it / 16, it % 16));
        match (powerpc, offset, size) {
            (_, 0, 4) => counters.status().into(),
            (true, 4, 4) => counters.sequence.into(),
            (true, 8, 8) | (false, 12, 4) => counters.time.start.into(),
            (_, 16, 8) => counters.time.total,
            _ => match (powerpc, slot(), size) {
                (false, Some((_, index, 0)), 4) => counters.control.slots[index].map.into(),
                (true, Some((sum, _, 0)), 8) | (false, Some((sum, _, 4)), 4) => sum.start.into(),
                (_, Some((sum, _, 8)), 8) => sum.total,
                _ => panic!("the state has no field of {size} bytes at {offset}"),
            },
        }
    }
}

impl Page for StatePage {
    fn word(&self, offset: usize) -> u32 {
        self.field(offset, 4) as u32
    }

    fn double_word(&self, offset: usize) -> u64 {
        self.field(offset, 8)
    }

    fn time_stamp(&self) -> u64 {
        let world = self.machine.world();
        assert!(world.processor.facts().features & 2 != 0, "this processor has no rdtsc");
        world.counters[self.counters].hardware.time_stamp()
    }

    fn counter(&self, index: u32) -> u32 {
        let mut world = self.machine.world();
        assert!(world.processor.facts().features & 1 != 0, "this processor has no rdpmc");
        assert_eq!(
            world.live_owner(self.counters),
            Ok(StandIn::CALLER),
            "rdpmc for another thread"
        );
        if let Some(burst) = world.preemption.take() {
            let counters = &mut world.counters[self.counters];
            counters.hardware.emit(&burst);
            counters.sample(true);
        }
        world.counters[self.counters].hardware.count(index)
    }

    fn is_inherited(&self) -> bool {
        false
    }
}

impl Drop for StatePage {
    fn drop(&mut self) {
        self.machine.world().mappings -= 1;
    }
}
