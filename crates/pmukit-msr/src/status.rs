//! What each counter is doing now, and for whom.

use pmukit_core::{Counter, CpuNumber, CpuSet, Failure, Request};

use crate::Msr;
use crate::journal::{Entry, Folder, FolderLock};
use crate::registers::Snapshot;
use crate::sharing::survey;

/// One counter of one CPU.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CounterStatus {
    /// The CPU.
    pub cpu: CpuNumber,
    /// The position of its core type among those given to [`Msr::new`].
    pub core: usize,
    /// The counter.
    pub counter: Counter,
    /// Its own enable bits are set, so pmukit would not take it.
    pub enabled: bool,
    /// It is enabled, and no global control holds it back.
    pub counting: bool,
    /// It is set to interrupt on overflow, as the kernel's counters are.
    pub interrupts: bool,
    /// What its registers select, whether or not it is enabled.
    pub request: Option<Request>,
    /// What it reads.
    pub value: u64,
    /// The pmukit run of this user that has it.
    pub owner: Option<Owner>,
}

/// A pmukit run that has a journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Owner {
    /// Its process.
    pub pid: u32,
    /// False if it died, so that [`Msr::recover`] would free the counter.
    pub alive: bool,
}

impl Msr {
    /// Every counter of `cpus`. It writes nothing.
    pub fn status(&self, cpus: &CpuSet) -> Result<Vec<CounterStatus>, Failure> {
        let device = self.device()?;
        let processors = self.enumerate(&*device, cpus)?;
        // The lock keeps a rotating run from being seen between two passes.
        let (journals, _lock) = self.journals(&device.boot_id()?)?;
        let mut statuses = Vec::new();
        for processor in &processors {
            let pmu = processor.require_pmu()?;
            let mut snapshot = Snapshot::new(&*device, processor.cpu);
            for (counter, state) in survey(pmu, pmu.counters, &mut snapshot)? {
                let mut owner = None;
                for entry in &journals {
                    let Ok(Some(record)) = &entry.record else { continue };
                    for claim in record.cpus.iter().filter(|it| it.bank == processor.bank()) {
                        let is_idle_claim = !state.enabled && claim.counters.contains(counter);
                        if is_idle_claim || claim.drives(processor, counter, &mut snapshot)? {
                            owner = Some(Owner { pid: record.pid, alive: entry.live });
                        }
                    }
                }
                let held_back = match pmu.master_enable(counter) {
                    Some((address, bit)) => snapshot.get(address)? & bit == 0,
                    None => false,
                };
                statuses.push(CounterStatus {
                    cpu: processor.cpu,
                    core: processor.core,
                    counter,
                    enabled: state.enabled,
                    counting: state.enabled && !held_back,
                    interrupts: state.interrupts,
                    request: state.request,
                    value: snapshot.get(pmu.encoder.counter_read(counter).register.address())?,
                    owner,
                });
            }
        }
        Ok(statuses)
    }

    /// This user's journals, and the lock that keeps them true. It creates and removes nothing.
    pub(crate) fn journals(&self, boot: &str) -> Result<(Vec<Entry>, Option<FolderLock>), Failure> {
        let Some(folder) = Folder::open(&self.folder_path())? else {
            return Ok(Default::default());
        };
        let lock = folder.lock()?;
        Ok((folder.entries(boot)?, Some(lock)))
    }
}
