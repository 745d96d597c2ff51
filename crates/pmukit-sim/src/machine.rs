//! A whole machine: its CPUs, its clock, and the trouble that can be arranged for it.

use std::collections::BTreeMap;
use std::time::Duration;

use pmukit_core::{
    Counter, CounterSet, CpuNumber, CpuSet, EnergyDomain, RdpmcIndex, RegisterAddress,
};

use crate::bank::{Bank, low_bits};
use crate::event_select::Layout;
use crate::model::Design;
use crate::{Burst, Model, Signal, netburst, platform};

const TSC: u32 = 0x10;
const FREQUENCY: [(Signal, u32); 2] = [(Signal::Mperf, 0xe7), (Signal::Aperf, 0xe8)];
/// Free-running registers have been running since power-on.
const UPTIME: u64 = 1_000_000;

/// Why an access failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The machine has no such CPU.
    #[error("no such CPU")]
    NoSuchCpu,
    /// No such register, a read-only one, or a reserved bit.
    #[error("general protection fault")]
    Protection,
    /// [`Trouble::Error`] or [`Trouble::Kill`].
    #[error("injected error")]
    Injected,
}

/// What can be arranged to happen at a register access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trouble {
    /// That access fails.
    Error,
    /// That access and all later ones fail until [`Machine::revive`], as if the caller had died.
    Kill,
    /// Just before it, [`Machine::rival_takes`] this counter.
    Rival(CpuNumber, Counter),
}

/// A simulated machine.
#[derive(Clone, Debug)]
pub struct Machine {
    model: Model,
    cpus: u16,
    cores: Vec<Bank>,
    package: Bank,
    nanoseconds: u64,
    /// How far each core has run the made-up workload.
    worked: Vec<u64>,
    accesses: u64,
    troubles: BTreeMap<u64, Trouble>,
    killed: bool,
    swallows_writes: bool,
    interrupt_was_enabled: bool,
}

/// The RAPL units register, and the register of each domain.
fn energy_registers(model: Model) -> Option<(u32, &'static [(EnergyDomain, u32)])> {
    use EnergyDomain::{Cores, Dram, Graphics, Package, Platform};
    match model {
        Model::SapphireRapids => {
            Some((0x606, &[(Package, 0x611), (Dram, 0x619), (Platform, 0x64d)]))
        }
        Model::SkylakeX => Some((0x606, &[(Package, 0x611)])),
        Model::AlderLake | Model::Skylake => {
            Some((0x606, &[(Package, 0x611), (Cores, 0x639), (Graphics, 0x641)]))
        }
        Model::Zen2 | Model::Zen4 => {
            Some((0xc001_0299, &[(Package, 0xc001_029b), (Cores, 0xc001_029a)]))
        }
        _ => None,
    }
}

impl Machine {
    /// A machine with idle counters and CPUs numbered from 0. Its RAPL unit is 2^-14 joules.
    pub fn new(model: Model, cpus: u16) -> Self {
        let mut package = Bank::default();
        let first_threads = (0..u32::from(cpus)).step_by(model.threads_per_core() as usize);
        let mut cores: Vec<_> = first_threads.map(|cpu| core(model, CpuNumber(cpu))).collect();
        if let Some((units, domains)) = energy_registers(model) {
            package.declare_constant(units, 0xa_0e03);
            for &(domain, address) in domains {
                if model.is_amd() && domain == EnergyDomain::Cores {
                    cores.iter_mut().for_each(|core| core.declare_constant(address, UPTIME));
                } else {
                    package.declare_constant(address, UPTIME);
                }
            }
        }
        platform::declare_package(&mut package, model);
        Self {
            worked: vec![UPTIME; cores.len()],
            model,
            cpus,
            cores,
            package,
            nanoseconds: UPTIME,
            accesses: 0,
            troubles: BTreeMap::new(),
            killed: false,
            swallows_writes: false,
            interrupt_was_enabled: false,
        }
    }

    /// Its CPUs.
    pub fn cpus(&self) -> CpuSet {
        (0..self.cpus.into()).map(CpuNumber).collect()
    }

    /// The counters that `cpu` reaches.
    pub fn counters(&self, cpu: CpuNumber) -> CounterSet {
        self.layout(cpu).map_or(netburst::COUNTERS, Layout::counters)
    }

    /// The `cpuid` instruction: EAX, EBX, ECX and EDX.
    pub fn cpuid(&self, cpu: CpuNumber, leaf: u32, subleaf: u32) -> Result<[u32; 4], Fault> {
        self.core_index(cpu).map(|_| self.model.cpuid(cpu, leaf, subleaf))
    }

    /// The `rdmsr` instruction.
    pub fn read(&mut self, cpu: CpuNumber, address: RegisterAddress) -> Result<u64, Fault> {
        self.begin_access()?;
        if self.swallows_writes { Ok(0) } else { self.peek(cpu, address) }
    }

    /// The `wrmsr` instruction. The TSC, APERF, MPERF and RAPL cannot be written here.
    pub fn write(
        &mut self,
        cpu: CpuNumber,
        address: RegisterAddress,
        value: u64,
    ) -> Result<(), Fault> {
        self.begin_access()?;
        if !self.swallows_writes {
            self.interrupt_was_enabled |= self.store(cpu, address, value)?;
        }
        Ok(())
    }

    /// The `rdpmc` instruction.
    pub fn rdpmc(&self, cpu: CpuNumber, index: RdpmcIndex) -> Result<u64, Fault> {
        let layout = self.layout(cpu);
        let number = u8::try_from(index.0 & 0x3fff_ffff).map_err(|_| Fault::Protection)?;
        let (counter, bits) = match index.0 >> 30 {
            0 => (Counter::general(number), u64::MAX),
            1 => (Counter::fixed(number), u64::MAX),
            2 if layout.is_none() => (Counter::general(number), low_bits(32)),
            _ => (None, 0),
        };
        let counter =
            counter.filter(|&it| self.counters(cpu).contains(it)).ok_or(Fault::Protection)?;
        let address = layout.map_or(netburst::count(counter), |layout| layout.count(counter));
        Ok(self.peek(cpu, RegisterAddress(address))? & bits)
    }

    /// Reads a register from outside: it is no access, and no trouble reaches it.
    pub fn peek(&self, cpu: CpuNumber, address: RegisterAddress) -> Result<u64, Fault> {
        let core = &self.cores[self.core_index(cpu)?];
        let time_stamp = (address.0 == TSC).then_some(self.nanoseconds);
        time_stamp
            .or(core.read(address.0))
            .or(self.package.read(address.0))
            .ok_or(Fault::Protection)
    }

    /// Writes a register from outside, as another program would.
    pub fn poke(
        &mut self,
        cpu: CpuNumber,
        address: RegisterAddress,
        value: u64,
    ) -> Result<(), Fault> {
        self.store(cpu, address, value).map(drop)
    }

    /// Runs `burst` on `cpu`, while the other CPUs idle.
    pub fn emit(&mut self, cpu: CpuNumber, burst: &Burst) -> Result<(), Fault> {
        let (index, layout) = (self.core_index(cpu)?, self.layout(cpu));
        let core = &mut self.cores[index];
        match layout {
            Some(layout) => layout.emit(core, burst),
            None => netburst::emit(core, cpu.0 % self.model.threads_per_core(), burst),
        }
        let run = |bank: &mut Bank, signal: Signal, address: u32, width: u32| {
            let added = burst.rate(|fired| fired == signal).wrapping_mul(burst.cycles);
            bank.set(address, bank.get(address).wrapping_add(added) & low_bits(width));
        };
        FREQUENCY.into_iter().for_each(|(signal, address)| run(core, signal, address, 64));
        for &(domain, address) in energy_registers(self.model).map_or(&[][..], |(_, all)| all) {
            let bank = if core.read(address).is_some() { &mut *core } else { &mut self.package };
            run(bank, Signal::Energy(domain), address, 32);
        }
        self.nanoseconds = self.nanoseconds.wrapping_add(burst.cycles);
        Ok(())
    }

    /// Moves the clock on to `time`, and has `cpu` run a made-up workload until then, in place of a
    /// script. It has cycles, instructions, branches, cache misses and energy, which answer to the
    /// prefetchers, turbo and the power limit. A Pentium 4's counters see none of it.
    pub fn work_until(&mut self, cpu: CpuNumber, time: Duration) -> Result<(), Fault> {
        let (index, before) = (self.core_index(cpu)?, self.nanoseconds);
        let now = before.max(time.as_nanos() as u64);
        let since = std::mem::replace(&mut self.worked[index], now);
        if since == now {
            return Ok(());
        }
        for burst in platform::workload(&self.cores[index], self.model, now - since) {
            self.emit(cpu, &burst)?;
        }
        self.nanoseconds = now;
        for &(domain, address) in energy_registers(self.model).map_or(&[][..], |(_, all)| all) {
            let watts = platform::watts(&self.package, domain);
            let (bank, watts, since) = match self.cores[index].read(address) {
                Some(_) => (&mut self.cores[index], 5, since),
                None => (&mut self.package, watts, before),
            };
            let counts = |time| ((u128::from(time) * u128::from(watts)) << 14) / 1_000_000_000;
            let gain = (counts(now) - counts(since)) as u64;
            bank.set(address, bank.get(address).wrapping_add(gain) & low_bits(32));
        }
        Ok(())
    }

    /// Lets time pass with every CPU halted.
    pub fn idle(&mut self, time: Duration) {
        self.nanoseconds = self.nanoseconds.wrapping_add(time.as_nanos() as u64);
    }

    /// The time since power-on, which the TSC counts in nanoseconds.
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds)
    }

    /// The counters of `cpu` that wrapped with their interrupt on since the last call.
    pub fn take_interrupts(&mut self, cpu: CpuNumber) -> Result<CounterSet, Fault> {
        let index = self.core_index(cpu)?;
        Ok(std::mem::take(&mut self.cores[index].interrupts))
    }

    /// Whether any [`Machine::write`] has turned an interrupt bit on.
    pub fn interrupt_was_enabled(&self) -> bool {
        self.interrupt_was_enabled
    }

    /// Every control register's value, for comparing before and after.
    pub fn controls(&self) -> BTreeMap<(CpuNumber, RegisterAddress), u64> {
        let mut controls = BTreeMap::new();
        for (core, index) in self.cores.iter().zip(0..) {
            let cpu = CpuNumber(index * self.model.threads_per_core());
            controls.extend(core.controls().map(|(at, value)| ((cpu, RegisterAddress(at)), value)));
        }
        controls
    }

    /// Starts an NMI watchdog on every core, and returns the counter that it holds.
    pub fn start_watchdog(&mut self) -> Result<Counter, Fault> {
        let has_fixed = !self.counters(CpuNumber(0)).fixed().is_empty();
        let counter = if has_fixed { Counter::fixed(1) } else { Counter::general(0) };
        let counter = counter.ok_or(Fault::Protection)?;
        for cpu in self.cpus().iter().step_by(self.model.threads_per_core() as usize) {
            self.rival_takes(cpu, counter)?;
        }
        Ok(counter)
    }

    /// Reprograms `counter` without looking who has it, as the kernel's perf does.
    pub fn rival_takes(&mut self, cpu: CpuNumber, counter: Counter) -> Result<(), Fault> {
        let (index, layout) = (self.core_index(cpu)?, self.layout(cpu));
        if !self.counters(cpu).contains(counter) {
            return Err(Fault::Protection);
        }
        let core = &mut self.cores[index];
        match layout {
            Some(layout) => layout.seize(core, counter),
            None => netburst::seize(core, cpu.0 % self.model.threads_per_core(), counter),
        }
        Ok(())
    }

    /// Acts from now on like a hypervisor without a PMU: every write succeeds, every read gives 0.
    pub fn swallow_writes(&mut self) {
        self.swallows_writes = true;
    }

    /// How many reads and writes have been tried.
    pub fn accesses(&self) -> u64 {
        self.accesses
    }

    /// Arranges `trouble` for the access that follows `after` more accesses.
    pub fn inject(&mut self, after: u64, trouble: Trouble) {
        self.troubles.insert(self.accesses.saturating_add(after), trouble);
    }

    /// Ends a [`Trouble::Kill`], and cancels any trouble still to come.
    pub fn revive(&mut self) {
        self.killed = false;
        self.troubles.clear();
    }

    fn begin_access(&mut self) -> Result<(), Fault> {
        let trouble = self.troubles.remove(&self.accesses);
        self.accesses += 1;
        match trouble {
            Some(Trouble::Error) => return Err(Fault::Injected),
            Some(Trouble::Kill) => self.killed = true,
            Some(Trouble::Rival(cpu, counter)) => self.rival_takes(cpu, counter)?,
            None => {}
        }
        if self.killed { Err(Fault::Injected) } else { Ok(()) }
    }

    fn store(
        &mut self,
        cpu: CpuNumber,
        address: RegisterAddress,
        value: u64,
    ) -> Result<bool, Fault> {
        let index = self.core_index(cpu)?;
        let core = self.cores[index].write(address.0, value);
        core.or_else(|| self.package.write(address.0, value)).ok_or(Fault::Protection)
    }

    fn core_index(&self, cpu: CpuNumber) -> Result<usize, Fault> {
        let index = (cpu.0 / self.model.threads_per_core()) as usize;
        if cpu.0 < self.cpus.into() { Ok(index) } else { Err(Fault::NoSuchCpu) }
    }

    fn layout(&self, cpu: CpuNumber) -> Option<Layout> {
        Layout::of(self.model.design(cpu))
    }
}

fn core(model: Model, cpu: CpuNumber) -> Bank {
    let mut bank = Bank::default();
    let design = model.design(cpu);
    match Layout::of(design) {
        Some(layout) => layout.declare(&mut bank),
        None => netburst::declare(&mut bank, model.threads_per_core() > 1),
    }
    platform::declare_core(&mut bank, model, design);
    if matches!(design, Design::Intel(_) | Design::Zen { .. }) {
        FREQUENCY.into_iter().for_each(|(_, address)| bank.declare_constant(address, UPTIME));
    }
    bank
}
