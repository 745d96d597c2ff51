//! Bits that are changed for a while and then put back, whoever else is doing the same.
//!
//! A run's journal holds each bit's value from before *any* of the runs now standing. So they can end
//! in any order, and none has to rewrite another's journal.

use std::collections::BTreeMap;

use pmukit_core::{CpuNumber, Failure, Order, RegisterAddress, SortedMap};

use crate::device::Device;
use crate::journal::{Edit, Folder, Record};
use crate::registers::write_bits;
use crate::sharing::Undone;

pub(crate) type Place = (CpuNumber, RegisterAddress);

/// The edits of other runs, living or dead, with their records, in the order in which they were made.
#[derive(Debug, Default)]
pub(crate) struct Standing(SortedMap<Place, Vec<(Rank, Edit)>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    pub(crate) order: u32,
    pub(crate) pid: u32,
}

impl Standing {
    /// Those of every journal but `own`. The folder must be locked.
    pub(crate) fn find(folder: &Folder, boot: &str, own: &str) -> Result<Self, Failure> {
        let mut all = Vec::new();
        for entry in folder.entries(boot)?.into_iter().filter(|entry| entry.name != own) {
            let Ok(Some(record)) = entry.record else { continue };
            for edit in record.edits {
                let rank = Rank { order: record.order, pid: record.pid };
                all.push(((edit.cpu, edit.address), (rank, edit)));
            }
        }
        all.order_by_key(|(_, (rank, _))| *rank);
        Ok(Self(SortedMap::grouping(all)))
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &(Rank, Edit)> {
        self.0.values().flatten()
    }

    pub(crate) fn at(&self, place: Place) -> &[(Rank, Edit)] {
        self.0.get(&place).map_or(&[], Vec::as_slice)
    }

    /// What a register that now holds `current` held before them all.
    pub(crate) fn original(&self, place: Place, current: u64) -> u64 {
        self.at(place).iter().fold(current, |value, (_, edit)| value & !edit.mask | edit.original)
    }
}

/// Takes back `record`'s edits, however many of them were made. Bits go to what the latest of the
/// earlier runs gave them, or else to their original value. Those that a later run has changed are
/// left to it. It can be interrupted and repeated.
pub(crate) fn undo(
    device: &dyn Device,
    record: &Record,
    others: &Standing,
) -> Result<Undone, Failure> {
    let (mut undone, mut outcome) = (Undone::default(), Ok(()));
    let mut writes = BTreeMap::<Place, (u64, u64)>::new();
    // Everything is read first, since a write on one CPU may show on the next.
    for edit in &record.edits {
        let place = (edit.cpu, edit.address);
        let (mut mask, mut target) = (edit.mask, edit.original);
        for (rank, other) in others.at(place) {
            if rank.order > record.order {
                mask &= !other.mask;
            } else {
                target = target & !other.mask | other.written;
            }
        }
        match device.read(edit.cpu, edit.address) {
            Err(failure) => outcome = outcome.and(Err(failure)),
            Ok(current) if (current ^ target) & mask == 0 => {}
            // A write may have arrived in part, but a bit with a third value is someone else's.
            Ok(current) if (current ^ target) & (current ^ edit.written) & mask != 0 => {
                undone.taken_over += 1
            }
            Ok(_) => {
                let (all, value) = writes.entry(place).or_default();
                (*all, *value) = (*all | mask, *value & !mask | target & mask);
            }
        }
    }
    for ((cpu, address), (mask, value)) in writes {
        outcome = outcome.and(write_bits(device, cpu, address, mask, value));
        undone.restored += 1;
    }
    outcome.map(|()| undone)
}
