//! The back ends whose systems cannot run here, each on a simulated Core 2.

use std::collections::BTreeMap;

use pmukit::{Builder, Children, Counters, CpuNumber, CpuSet, ProcessId, Scope, Target};
use pmukit_core::RegisterAddress;
use pmukit_msr::SimulatedMsr;
use pmukit_sim::{Burst, Model, Signal, Trouble};
use pmukit_system_tests::{hwpmc, perfctr};

use crate::{Rig, contract};

contract!(msr_backend: Registers);
contract!(perfctr_backend: perfctr::StandIn);
contract!(hwpmc_backend: hwpmc::StandIn);

macro_rules! exact_core_2_events {
    () => {
        const WORK: &str = "instructions";
        const QUIET: &str = "branch-misses";
        const CROWDING: Option<&str> = Some("branches");
        const UNIT: u64 = 1_000_000;
        const SLACK: u64 = 0;
    };
}

fn core_2() -> Builder {
    Counters::builder().target(Target::named("core2").unwrap())
}

fn instructions(count: u64) -> Burst {
    Burst::of(Signal::INSTRUCTIONS, count)
}

struct Registers {
    simulated: SimulatedMsr,
    idle: BTreeMap<(CpuNumber, RegisterAddress), u64>,
}

impl Registers {
    fn only(cpu: u32) -> Scope {
        Scope::Cpus(CpuSet::from_iter([CpuNumber(cpu)]))
    }

    fn run(&self, cpu: u32, amount: u64) {
        self.simulated.machine().emit(CpuNumber(cpu), &instructions(amount)).unwrap();
    }
}

impl Rig for Registers {
    exact_core_2_events!();

    fn new() -> Result<Self, String> {
        let simulated = SimulatedMsr::new(Model::Core2, 2).unwrap();
        let idle = simulated.machine().controls();
        Ok(Self { simulated, idle })
    }

    /// The CPU that this thread is really on need not exist in the simulator.
    fn builder(&self) -> Builder {
        core_2().custom_backend(self.simulated.backend()).scope(Self::only(0))
    }

    fn work(&self, amount: u64) {
        self.run(0, amount);
    }

    fn other(&self, amount: u64) -> (Scope, Box<dyn FnOnce() + '_>) {
        (Self::only(1), Box::new(move || self.run(1, amount)))
    }

    fn sabotaged<T>(&self, start: impl FnOnce() -> T) -> Option<T> {
        self.simulated.machine().inject(5, Trouble::Error);
        Some(start())
    }

    fn is_clean(&self) -> bool {
        self.simulated.machine().controls() == self.idle
    }
}

impl Rig for perfctr::StandIn {
    exact_core_2_events!();

    fn new() -> Result<Self, String> {
        Ok(Self::new(perfctr::Processor::Core2))
    }

    fn builder(&self) -> Builder {
        Counters::builder().target(self.target()).custom_backend(self.backend())
    }

    fn work(&self, amount: u64) {
        self.run_instructions(amount);
    }

    fn other(&self, amount: u64) -> (Scope, Box<dyn FnOnce() + '_>) {
        let thread = self.spawn();
        let scope = Scope::Threads(vec![thread], Children::Excluded);
        (scope, Box::new(move || self.run(thread, &instructions(amount))))
    }

    fn sabotaged<T>(&self, start: impl FnOnce() -> T) -> Option<T> {
        self.fail_next_start();
        Some(start())
    }

    fn is_clean(&self) -> bool {
        self.is_clean()
    }
}

impl Rig for hwpmc::StandIn {
    exact_core_2_events!();

    fn new() -> Result<Self, String> {
        Ok(Self::new(Model::Core2))
    }

    fn builder(&self) -> Builder {
        let target = Target::named("core2").unwrap();
        core_2().custom_backend(self.backend(target.cores().iter().map(|core| &core.pmu)))
    }

    fn work(&self, amount: u64) {
        self.run(self.caller(), &instructions(amount));
    }

    fn other(&self, amount: u64) -> (Scope, Box<dyn FnOnce() + '_>) {
        // Above any real process's number.
        let process = ProcessId(9_000_001);
        self.fork(None, process);
        let scope = Scope::Processes(vec![process], Children::Excluded);
        (scope, Box::new(move || self.run(process, &instructions(amount))))
    }

    fn sabotaged<T>(&self, start: impl FnOnce() -> T) -> Option<T> {
        self.fail_start_after(Some(1));
        let outcome = start();
        self.fail_start_after(None);
        Some(outcome)
    }

    fn is_clean(&self) -> bool {
        self.census() == (0, 0)
    }
}
