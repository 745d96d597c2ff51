//! Undoing what a run that died left behind.

use pmukit_core::Failure;

use crate::Msr;
use crate::device::Device;
use crate::edits::{self, Standing};
use crate::journal::{Entry, Folder, Record};
use crate::processor::Processor;

/// What became of one journal.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recovery {
    /// Its file name.
    pub journal: String,
    /// The process that wrote it, if it could be read.
    pub pid: Option<u32>,
    /// What was done. After a failure the journal is kept, and recovery can be tried again.
    pub outcome: Result<Recovered, Failure>,
}

/// What was done about a journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Recovered {
    /// Its run's writes were undone, and it was removed.
    Restored {
        /// How many control registers were put back.
        registers: usize,
        /// How many were left alone, because someone else has taken them since.
        taken_over: usize,
    },
    /// Nothing, since its run is still going.
    StillRunning,
    /// It was removed, since it is from an earlier boot.
    Dropped,
}

impl Msr {
    /// Undoes the writes of this user's runs that were killed. Opening a session does this too.
    pub fn recover(&self) -> Result<Vec<Recovery>, Failure> {
        let device = self.device()?;
        let Some(folder) = Folder::open(&self.folder_path())? else { return Ok(Vec::new()) };
        let _lock = folder.lock()?;
        let entries = folder.entries(&device.boot_id()?)?;
        Ok(entries.iter().map(|entry| self.recover_entry(&*device, &folder, entry)).collect())
    }

    /// The folder must be locked.
    pub(crate) fn recover_entry(
        &self,
        device: &dyn Device,
        folder: &Folder,
        entry: &Entry,
    ) -> Recovery {
        let recover = || {
            let recovered = match &entry.record {
                _ if entry.live => return Ok(Recovered::StillRunning),
                Err(failure) => return Err(failure.clone()),
                Ok(None) => Recovered::Dropped,
                Ok(Some(record)) if self.is_rehearsal => rehearse(device, record)?,
                Ok(Some(record)) => {
                    let others = Standing::find(folder, &device.boot_id()?, &entry.name)?;
                    restore(device, record, &others)?
                }
            };
            if !self.is_rehearsal {
                folder.remove(&entry.name)?;
            }
            Ok(recovered)
        };
        let pid = entry.record.as_ref().ok().and_then(|record| Some(record.as_ref()?.pid));
        Recovery { journal: entry.name.clone(), pid, outcome: recover() }
    }
}

/// One CPU's failure does not keep the others from being restored.
fn restore(device: &dyn Device, record: &Record, others: &Standing) -> Result<Recovered, Failure> {
    let (mut registers, mut taken_over, mut first_failure) = (0, 0, Ok(()));
    let counting = record.cpus.iter().map(|cpu| {
        Processor::enumerate(device, cpu.cpu, &[]).and_then(|it| cpu.restore(device, &it))
    });
    for outcome in counting.chain([edits::undo(device, record, others)]) {
        match outcome {
            Ok(undone) => {
                registers += undone.restored;
                taken_over += undone.taken_over;
            }
            Err(failure) => first_failure = first_failure.and(Err(failure)),
        }
    }
    first_failure.map(|()| Recovered::Restored { registers, taken_over })
}

/// Without reading the real registers, every one must be taken to need restoring.
fn rehearse(recorder: &dyn Device, record: &Record) -> Result<Recovered, Failure> {
    for cpu in &record.cpus {
        let controls = cpu.controls.iter().map(|saved| (saved.address, saved.before));
        for (address, before) in controls.chain(cpu.counts.iter().map(|it| (it.address, it.before)))
        {
            recorder.read(cpu.cpu, address)?;
            recorder.write(cpu.cpu, address, before)?;
        }
    }
    for edit in &record.edits {
        let others = recorder.read(edit.cpu, edit.address)? & !edit.mask;
        recorder.write(edit.cpu, edit.address, others | edit.original)?;
    }
    let registers =
        record.cpus.iter().map(|cpu| cpu.controls.len()).sum::<usize>() + record.edits.len();
    Ok(Recovered::Restored { registers, taken_over: 0 })
}
