//! The hwpmc driver's rules: what may be allocated, in which state, and when counts are collected.

use std::collections::BTreeMap;
use std::time::Duration;

use pmukit_core::{CpuNumber, ProcessId};
use pmukit_sim::Burst;

use super::hardware::{ARMV8, Hardware, IAF, IAP, K8, Row};
use super::{Release, Setup};

/// FreeBSD's number for an error.
pub(super) type Errno = i32;
const EPERM: Errno = 1;
pub(super) const ENOENT: Errno = 2;
const ESRCH: Errno = 3;
const EBUSY: Errno = 16;
const EEXIST: Errno = 17;
pub(super) const EINVAL: Errno = 22;
const EOPNOTSUPP: Errno = 45;
pub(super) const EPROGMISMATCH: Errno = 75;

const SYSTEM_COUNTING: u32 = 1;
const PROCESS_COUNTING: u32 = 3;
const DESCENDANTS: u32 = 0x2;
const EV_PMU: u32 = 0x200;

/// The caller runs on this CPU, and every other process on the next.
const HOME: CpuNumber = CpuNumber(0);
const AWAY: CpuNumber = CpuNumber(1);
pub(super) const CPUS: u16 = 2;

#[derive(Clone, Copy, Debug)]
pub(super) struct Request {
    pub(super) capabilities: u32,
    pub(super) cpu: i32,
    pub(super) class: u32,
    pub(super) flags: u32,
    pub(super) mode: u32,
    pub(super) count: u64,
    pub(super) config: u64,
    /// AMD's kind of counter. Intel's offcore value, which lies here too, is dropped.
    pub(super) kind: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Allocated,
    Running,
    Stopped,
}

#[derive(Debug)]
struct Pmc {
    row: Row,
    row_index: usize,
    control: u64,
    /// `None` in process mode.
    cpu: Option<CpuNumber>,
    follows_children: bool,
    state: State,
    targets: Vec<ProcessId>,
    was_attached: bool,
    saved: u64,
    /// The CPUs that it is counting on, each with the value that it began at.
    loaded: BTreeMap<CpuNumber, u64>,
}

#[derive(Debug)]
pub(super) struct Driver {
    pub(super) setup: Setup,
    pub(super) hardware: Hardware,
    pmcs: BTreeMap<u32, Pmc>,
    /// Every living process, with its parent.
    processes: BTreeMap<ProcessId, Option<ProcessId>>,
    /// The other process that is on a CPU. It stays there until something displaces it.
    away: Option<ProcessId>,
    pub(super) affinity: u8,
    pub(super) starts_until_failure: Option<u32>,
    pub(super) now: Duration,
    pub(super) reads: u64,
}

pub(super) fn caller() -> ProcessId {
    ProcessId(std::process::id())
}

pub(super) fn capabilities(class: u32) -> u32 {
    let interrupt_user_system_read_write = 0b110_0111;
    if class == IAF { interrupt_user_system_read_write } else { 0x1ff }
}

impl Driver {
    pub(super) fn new(setup: Setup) -> Self {
        Self {
            setup,
            hardware: Hardware::new(setup, CPUS),
            pmcs: BTreeMap::new(),
            processes: [(caller(), None)].into(),
            away: None,
            affinity: (1 << CPUS) - 1,
            starts_until_failure: None,
            now: Duration::ZERO,
            reads: 0,
        }
    }

    /// How many counters are allocated, and how many of them run.
    pub(super) fn census(&self) -> (usize, usize) {
        (self.pmcs.len(), self.pmcs.values().filter(|pmc| pmc.state == State::Running).count())
    }

    pub(super) fn allocate(&mut self, request: Request) -> Result<u32, Errno> {
        let Request { class, flags, mode, config, .. } = request;
        let cpu = match (mode, u16::try_from(request.cpu)) {
            (PROCESS_COUNTING, _) if request.cpu == -1 => None,
            (SYSTEM_COUNTING, Ok(cpu)) if cpu < CPUS => Some(CpuNumber(cpu.into())),
            _ => return Err(EINVAL),
        };
        if cpu.is_some() && !self.setup.is_root {
            return Err(EPERM);
        }
        let knows_flag = self.setup.release == Release::Fifteen;
        let valid_flags = if knows_flag { DESCENDANTS | EV_PMU } else { DESCENDANTS };
        let lacks_flag = knows_flag && class != K8 && flags & EV_PMU == 0;
        if flags & !valid_flags != 0 || lacks_flag {
            return Err(EINVAL);
        }
        if request.capabilities & !capabilities(class) != 0 {
            return Err(EOPNOTSUPP);
        }
        assert_eq!(
            config & (1 << 20 | 1 << 22),
            0,
            "the interrupt and enable bits are the driver's"
        );

        let rows = self.hardware.rows();
        let is_taken = |index: usize| {
            let clashes = |pmc: &Pmc| pmc.cpu.is_none() || cpu.is_none() || pmc.cpu == cpu;
            self.pmcs.values().any(|pmc| pmc.row_index == index && clashes(pmc))
        };
        // It knows no event's constraints but those of the fixed counters.
        let suits = |row: Row| match class {
            IAF => config & 0xffff == u64::from(row.number + 1) << 8,
            K8 => request.kind == 0 && row.number < self.hardware.core_counters(),
            _ => class == IAP || class == ARMV8,
        };
        let row_index = (0..rows.len())
            .find(|&index| rows[index].class == class && suits(rows[index]) && !is_taken(index))
            .ok_or(EINVAL)?;

        let id = (request.cpu as u32) << 20 | mode << 16 | class << 8 | row_index as u32;
        let pmc = Pmc {
            row: rows[row_index],
            row_index,
            control: if class == IAF { fixed_control(&request) } else { config },
            cpu,
            follows_children: flags & DESCENDANTS != 0,
            state: State::Allocated,
            targets: Vec::new(),
            was_attached: false,
            saved: if cpu.is_some() { request.count } else { 0 },
            loaded: BTreeMap::new(),
        };
        self.pmcs.insert(id, pmc);
        Ok(id)
    }

    pub(super) fn attach(&mut self, id: u32, process: i32) -> Result<(), Errno> {
        let process = match u32::try_from(process) {
            Ok(0) => caller(),
            Ok(process) => ProcessId(process),
            Err(_) => return Err(EINVAL),
        };
        let pmc = self.pmc(id)?;
        let follows_children = pmc.follows_children;
        match (pmc.cpu, pmc.state) {
            (Some(_), _) => return Err(EINVAL),
            (None, State::Running) => return Err(EBUSY),
            _ => {}
        }
        match self.processes.get(&process) {
            None => return Err(ESRCH),
            Some(None) if process != caller() && !self.setup.is_root => return Err(EPERM),
            Some(_) => {}
        }
        let descends = |&it: &ProcessId| {
            let mut line = std::iter::successors(Some(it), |it| *self.processes.get(it)?);
            it == process || follows_children && line.any(|ancestor| ancestor == process)
        };
        let tree: Vec<_> = self.processes.keys().copied().filter(descends).collect();
        let pmc = self.pmc(id)?;
        if pmc.targets.iter().any(|target| tree.contains(target)) {
            // It undoes more than it did.
            pmc.targets.retain(|target| !follows_children || !tree.contains(target));
            return Err(EEXIST);
        }
        pmc.targets.extend(tree);
        pmc.was_attached = true;
        Ok(())
    }

    /// A written value is subject to the driver's quirks once it has started, so that aborts.
    pub(super) fn write(&mut self, id: u32, value: u64) -> Result<(), Errno> {
        let pmc = self.pmc(id)?;
        assert!(pmc.state == State::Allocated && pmc.cpu.is_none(), "a write that would be lost");
        pmc.saved = value;
        Ok(())
    }

    pub(super) fn start(&mut self, id: u32) -> Result<(), Errno> {
        if let Some(left) = self.starts_until_failure {
            self.starts_until_failure = Some(left.checked_sub(1).ok_or(EINVAL)?);
        }
        let pmc = self.pmc(id)?;
        if pmc.state == State::Running {
            return Ok(());
        }
        if pmc.cpu.is_none() && pmc.targets.is_empty() {
            if pmc.was_attached {
                return Err(ESRCH);
            }
            self.attach(id, 0)?;
        }
        let pmc = self.pmcs.get_mut(&id).ok_or(EINVAL)?;
        pmc.state = State::Running;
        if let Some(cpu) = pmc.cpu {
            pmc.load(&mut self.hardware, cpu);
        } else if pmc.targets.contains(&caller()) {
            self.switch(HOME, Some(caller()));
        }
        Ok(())
    }

    /// In process mode the hardware runs on until the next switch.
    pub(super) fn stop(&mut self, id: u32) -> Result<(), Errno> {
        if self.pmc(id)?.state == State::Allocated {
            return Err(EINVAL);
        }
        let pmc = self.pmcs.get_mut(&id).ok_or(EINVAL)?;
        pmc.state = State::Stopped;
        if let Some(cpu) = pmc.cpu {
            pmc.unload(&mut self.hardware, cpu);
        }
        Ok(())
    }

    pub(super) fn read(&mut self, id: u32) -> Result<u64, Errno> {
        self.reads += 1;
        let pmc = self.pmc(id)?;
        let is_own = pmc.state == State::Running && pmc.targets.contains(&caller());
        let (row, saved) = (pmc.row, pmc.saved);
        Ok(pmc.cpu.or(is_own.then_some(HOME)).map_or(saved, |cpu| self.hardware.count(cpu, row)))
    }

    pub(super) fn release(&mut self, id: u32) -> Result<(), Errno> {
        self.pmc(id)?;
        let mut pmc = self.pmcs.remove(&id).ok_or(EINVAL)?;
        [HOME, AWAY].into_iter().for_each(|cpu| pmc.unload(&mut self.hardware, cpu));
        Ok(())
    }

    /// A caller that must leave its CPU displaces whatever runs on the other.
    pub(super) fn set_affinity(&mut self, mask: u8) {
        self.affinity = mask;
        if mask & 1 << HOME.0 == 0 {
            self.switch(AWAY, None);
            self.switch(HOME, Some(caller()));
        }
    }

    pub(super) fn fork(&mut self, parent: Option<ProcessId>, child: ProcessId) {
        self.processes.insert(child, parent);
        for pmc in self.pmcs.values_mut().filter(|pmc| pmc.follows_children) {
            if parent.is_some_and(|parent| pmc.targets.contains(&parent)) {
                pmc.targets.push(child);
            }
        }
    }

    pub(super) fn run(&mut self, process: ProcessId, burst: &Burst) {
        assert!(self.processes.contains_key(&process), "{process:?} does not exist");
        let cpu = if process == caller() { HOME } else { AWAY };
        if cpu == AWAY && self.away != Some(process) {
            self.switch(AWAY, Some(process));
        }
        self.hardware.machine.emit(cpu, burst).expect("both CPUs exist");
    }

    pub(super) fn exit(&mut self, process: ProcessId) {
        if self.away == Some(process) {
            self.switch(AWAY, None);
        }
        self.processes.remove(&process);
        self.pmcs.values_mut().for_each(|pmc| pmc.targets.retain(|&target| target != process));
        // Whoever waited for it has slept.
        self.switch(HOME, Some(caller()));
    }

    fn switch(&mut self, cpu: CpuNumber, next: Option<ProcessId>) {
        if cpu == AWAY {
            self.away = next;
        }
        for pmc in self.pmcs.values_mut().filter(|pmc| pmc.cpu.is_none()) {
            pmc.unload(&mut self.hardware, cpu);
            if pmc.state == State::Running && next.is_some_and(|it| pmc.targets.contains(&it)) {
                pmc.load(&mut self.hardware, cpu);
            }
        }
    }

    fn pmc(&mut self, id: u32) -> Result<&mut Pmc, Errno> {
        let unknown = if self.pmcs.is_empty() { ESRCH } else { EINVAL };
        self.pmcs.get_mut(&id).ok_or(unknown)
    }
}

impl Pmc {
    fn load(&mut self, hardware: &mut Hardware, cpu: CpuNumber) {
        hardware.start(cpu, self.row, self.control, self.saved);
        self.loaded.insert(cpu, self.saved);
    }

    fn unload(&mut self, hardware: &mut Hardware, cpu: CpuNumber) {
        if let Some(first) = self.loaded.remove(&cpu) {
            let last = hardware.stop(cpu, self.row);
            // The driver does not allow for a wrap.
            self.saved = self.saved.wrapping_add(last.wrapping_sub(first));
        }
    }
}

/// A fixed counter's four control bits. Without a level among the capabilities, both count.
fn fixed_control(request: &Request) -> u64 {
    let levels = |user: u64, kernel: u64| (user & 1) << 1 | kernel & 1;
    let (config, capabilities) = (request.config, u64::from(request.capabilities));
    let asked = match levels(capabilities >> 1, capabilities >> 2) {
        0 => 0b11,
        asked => asked,
    };
    asked | levels(config >> 16, config >> 17) | (config >> 21 & 1) << 2
}
