//! Changes that undo themselves: checked, journalled, written, read back, and put back.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use pmukit_core::{
    Cause, CoreType, CpuNumber, CpuSet, Failure, Order, RegisterAddress, Sharing, SortedMap,
};
use pmukit_registers::{Access, Change, Objection};

use super::{Caution, Lab, refusal};
use crate::edits::{self, Place, Standing};
use crate::journal::{CpuRecord, Edit, Folder, OpenJournal, Record};
use crate::registers::{Snapshot, write_bits};
use crate::session::{Restore, register};
use crate::{Device, locked};

/// Changes that are in force. Dropping it, `exit` and [`restore_all`](crate::restore_all) undo them,
/// and after a kill [`Msr::recover`](crate::Msr::recover) does.
#[derive(Debug)]
#[must_use = "dropping it undoes the changes"]
pub struct Applied {
    state: Arc<Mutex<State>>,
    notes: Vec<String>,
}

#[derive(Debug)]
struct State {
    device: Arc<dyn Device>,
    /// `None` in a rehearsal.
    journal: Option<(Folder, OpenJournal)>,
    /// `None` once it is undone.
    record: Option<Record>,
}

impl State {
    /// If it fails the journal stays, for recovery. The folder must be locked.
    fn undo(&mut self) -> Result<(), Failure> {
        let (Some(record), journal) = (self.record.take(), self.journal.take()) else {
            return Ok(());
        };
        let Some((folder, journal)) = journal else {
            return edits::undo(&*self.device, &record, &Standing::default()).map(drop);
        };
        let others = Standing::find(&folder, &self.device.boot_id()?, journal.name())?;
        let attempt = || edits::undo(&*self.device, &record, &others);
        attempt().or_else(|_| attempt()).and_then(|_| folder.remove(journal.name()))
    }
}

impl Restore for Mutex<State> {
    fn restore(&self) -> Result<(), Failure> {
        let mut state = locked(self);
        // Restoring without the lock is better than not restoring.
        let _lock = state.journal.as_ref().map(|(folder, _)| folder.lock());
        state.undo()
    }
}

impl Applied {
    /// What the user should know, such as other CPUs that the changes reach.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The registers, with their CPUs, that no longer hold the changes. Whatever was measured then
    /// did not run as intended.
    pub fn lapsed(&self) -> Vec<(RegisterAddress, CpuSet)> {
        let state = locked(&self.state);
        let holds = |edit: &&Edit| {
            state.device.read(edit.cpu, edit.address).is_ok_and(|it| it & edit.mask == edit.written)
        };
        let edits = state.record.iter().flat_map(|record| &record.edits);
        by_register(edits.filter(|edit| !holds(edit)).map(|edit| (edit.cpu, edit.address)))
    }

    /// Puts the bits back, but for any that someone else has changed since.
    pub fn undo(self) -> Result<(), Failure> {
        self.state.restore()
    }
}

impl Drop for Applied {
    fn drop(&mut self) {
        // In a forked child, the registers and the journal's lock are the parent's.
        if locked(&self.state).record.as_ref().is_some_and(|it| it.pid != std::process::id()) {
            return std::mem::forget(self.state.clone());
        }
        let _ = self.state.restore();
    }
}

fn by_register(places: impl Iterator<Item = Place>) -> Vec<(RegisterAddress, CpuSet)> {
    let cpus = SortedMap::grouping(places.map(|(cpu, address)| (address, cpu)));
    cpus.into_iter().map(|(address, cpus)| (address, cpus.into_iter().collect())).collect()
}

impl Lab {
    /// Makes `changes` on `cpus`, and on the CPUs that share their registers, all or none. Where two
    /// changes meet, the later one holds.
    pub fn apply(
        &self,
        changes: &[Change],
        cpus: &CpuSet,
        caution: Caution,
    ) -> Result<Applied, Failure> {
        let (device, mut notes) = (&*self.device, Vec::new());
        let reach = self.reach(changes, cpus, &mut notes)?;
        let folder = (!self.msr.is_rehearsal)
            .then(|| Folder::create(&self.msr.folder_path()))
            .transpose()?;
        let _lock = folder.as_ref().map(Folder::lock).transpose()?;
        let boot = device.boot_id()?;
        let (counting, others) = match &folder {
            Some(folder) => (
                self.msr.standing_claims(device, folder, &boot, &mut notes)?,
                Standing::find(folder, &boot, "")?,
            ),
            None => Default::default(),
        };

        let mut record = Record::new(&boot, Vec::new());
        record.order =
            others.all().map(|(rank, _)| rank.order.saturating_add(1)).max().unwrap_or(0);
        let mut snapshots = BTreeMap::new();
        let mut wanted = BTreeMap::<Place, Vec<Edit>>::new();
        for (change, cpus) in changes.iter().zip(&reach) {
            self.check_others(change, cpus, &counting, &others, &mut notes)?;
            for cpu in cpus.iter() {
                let edit = self.edit(change, cpu, caution, &others, &mut snapshots)?;
                let edits = wanted.entry((cpu, edit.address)).or_default();
                for earlier in edits.iter_mut() {
                    earlier.mask &= !edit.mask;
                    (earlier.original, earlier.written) =
                        (earlier.original & earlier.mask, earlier.written & earlier.mask);
                }
                edits.push(edit);
            }
        }
        record.edits = wanted.values().flatten().copied().collect();
        cpus.iter().take(1).try_for_each(|cpu| device.check_writes(cpu).map(drop))?;

        let journal =
            folder.map(|folder| folder.add(&record).map(|it| (folder, it))).transpose()?;
        let mut state = State { device: self.device.clone(), journal, record: Some(record) };
        if let Err(failure) =
            wanted.iter().try_for_each(|(&place, edits)| self.write_and_verify(place, edits))
        {
            return Err(match state.undo() {
                Ok(()) => failure,
                Err(_) => failure
                    .with_remedy("some changes could not be undone: run `pmukit msr recover`"),
            });
        }
        let state = Arc::new(Mutex::new(state));
        register(Arc::downgrade(&state) as _);
        Ok(Applied { state, notes })
    }

    /// The CPUs of each change.
    fn reach(
        &self,
        changes: &[Change],
        cpus: &CpuSet,
        notes: &mut Vec<String>,
    ) -> Result<Vec<CpuSet>, Failure> {
        let chosen: Vec<_> =
            cpus.iter().map(|cpu| self.processor(cpu)).collect::<Result<_, _>>()?;
        let is_shared =
            |change: &Change| change.register.sharing.is_some_and(|it| it != Sharing::Thread);
        let rest = if changes.iter().any(is_shared) {
            self.cpus()?.difference(cpus)
        } else {
            CpuSet::default()
        };
        // A CPU outside this process's cpuset cannot be asked where it is.
        let rest: Vec<_> = rest.iter().filter_map(|cpu| self.processor(cpu).ok()).collect();
        let mut reach = Vec::new();
        for change in changes {
            let (register, kind) =
                (&change.register, change.field.as_ref().and_then(|it| it.core_kind));
            let mut keys: Vec<_> =
                chosen.iter().map(|it| it.sharing_key(register.sharing)).collect();
            keys.order();
            let sharers = rest
                .iter()
                .filter(|it| keys.binary_search(&it.sharing_key(register.sharing)).is_ok());
            let others: CpuSet = sharers.map(|it| it.cpu).collect();
            let note = format!("CPUs {others} share {register}, so the change reaches them too");
            if !others.is_empty() && !notes.contains(&note) {
                notes.push(note);
            }
            let has_field = |&cpu: &CpuNumber| kind.is_none_or(|kind| kind == self.core_kind(cpu));
            reach.push(cpus.iter().chain(others.iter()).filter(has_field).collect::<CpuSet>());
        }
        if reach.iter().all(CpuSet::is_empty) {
            return Err(Failure::new(
                Cause::Unsupported,
                format!("the cores of CPUs {cpus} have nothing of that to change"),
            ));
        }
        Ok(reach)
    }

    fn core_kind(&self, cpu: CpuNumber) -> u8 {
        let eax = |leaf| self.device.cpuid(cpu, leaf, 0).map_or(0, |answer| answer[0]);
        let is_atom = eax(0) >= 0x1a && eax(0x1a) >> 24 == u32::from(CoreType::ATOM);
        if is_atom { CoreType::ATOM } else { CoreType::CORE }
    }

    fn check_others(
        &self,
        change: &Change,
        cpus: &CpuSet,
        counting: &[CpuRecord],
        others: &Standing,
        notes: &mut Vec<String>,
    ) -> Result<(), Failure> {
        let (register, mask) = (&change.register, change.mask());
        let busy = |message| {
            Err(Failure::new(Cause::Busy, message).with_remedy("wait until that run has ended"))
        };
        let mut controls =
            counting.iter().filter(|it| cpus.contains(it.cpu)).flat_map(|it| &it.controls);
        if controls.any(|saved| saved.address == register.address && saved.mask & mask != 0) {
            return busy(format!("another pmukit run is counting with {register}"));
        }
        let rivals =
            others.all().filter(|(_, it)| it.address == register.address && it.mask & mask != 0);
        for (rank, theirs) in SortedMap::grouping(rivals.map(|(rank, edit)| (*rank, edit.cpu))) {
            let theirs = CpuSet::from_iter(theirs);
            // Runs hand bits over CPU by CPU, which needs to know all the CPUs that share them.
            let is_known = register.sharing.is_some_and(|it| it != Sharing::Module);
            if !is_known && theirs != *cpus {
                return busy(format!(
                    "process {} has changed {change} on other CPUs, which may share it",
                    rank.pid
                ));
            }
            let note = format!(
                "process {} has changed {register} too; this run's value holds for both",
                rank.pid
            );
            if theirs.iter().any(|cpu| cpus.contains(cpu)) && !notes.contains(&note) {
                notes.push(note);
            }
        }
        Ok(())
    }

    fn edit<'a>(
        &'a self,
        change: &Change,
        cpu: CpuNumber,
        caution: Caution,
        others: &Standing,
        snapshots: &mut BTreeMap<CpuNumber, Snapshot<'a>>,
    ) -> Result<Edit, Failure> {
        let (register, address) = (&change.register, change.register.address);
        let snapshot = snapshots.entry(cpu).or_insert_with(|| Snapshot::new(&*self.device, cpu));
        let old = if register.access == Access::WriteOnly { 0 } else { snapshot.get(address)? };
        let new = old & !change.mask() | self.bits(cpu, change)?;
        if let Some(objection) = change.objection(old, new, true) {
            let can_be_forced =
                matches!(objection, Objection::ReadOnly(_) | Objection::Reserved(..));
            if !can_be_forced || caution == Caution::Full {
                return Err(refusal(&objection, can_be_forced));
            }
        }
        // Status bits move by themselves, so they are no part of a change to the whole register.
        let status = register
            .fields
            .iter()
            .filter(|it| matches!(it.access, Access::ReadOnly | Access::Sticky));
        let mask = status.fold(change.mask(), |mask, it| mask & !it.bits.mask()) | (old ^ new);
        let original = others.original((cpu, address), old) & mask;
        Ok(Edit { cpu, address, mask, original, written: new & mask })
    }

    fn write_and_verify(&self, (cpu, address): Place, edits: &[Edit]) -> Result<(), Failure> {
        let (mask, bits) =
            edits.iter().fold((0, 0), |(mask, bits), it| (mask | it.mask, bits | it.written));
        write_bits(&*self.device, cpu, address, mask, bits)?;
        let found = self.read(cpu, address)?;
        if found & mask == bits {
            return Ok(());
        }
        let (register, wanted) = (self.catalogue.at(address), found & !mask | bits);
        let message =
            format!("{register} of CPU {cpu} reads {found:#x} after {wanted:#x} was written");
        Err(Failure::new(Cause::Unsupported, message).with_remedy(if self.device.masks_writes() {
            "add those bits to the write mask in msr-safe's allowlist"
        } else {
            "a hypervisor or the firmware keeps those bits to itself; nothing was left changed"
        }))
    }
}
