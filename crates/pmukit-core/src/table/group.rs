//! POWER groups: sets of events that one setting of the control registers counts together.

use alloc::vec::Vec;

use super::layout::{Array, Pool, Reader};
use crate::{Counter, EventId};

const GROUP_SIZE: usize = 36;
const MEMBER_SIZE: usize = 5;

/// The control register values that select a group's events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct GroupRegisters {
    /// MMCR0.
    pub mmcr0: u64,
    /// MMCR1.
    pub mmcr1: u64,
    /// MMCRA.
    pub mmcra: u64,
}

/// One group of a table. On the PA6T, whose events are selected one by one, each has one member.
#[derive(Clone, Copy, Debug)]
pub struct Group<'a> {
    /// Its number in the table's source.
    pub number: u32,
    /// What selects it.
    pub registers: GroupRegisters,
    members: &'a [[u8; MEMBER_SIZE]],
}

impl<'a> Group<'a> {
    /// What each counter counts, by counter. A counter comes once for each row that names its
    /// event.
    pub fn members(&self) -> impl Iterator<Item = (Counter, EventId)> + Clone + use<'a> {
        self.members.iter().filter_map(|&[counter, id @ ..]| {
            Some((Counter::from_bit(counter)?, EventId(u32::from_le_bytes(id))))
        })
    }

    pub(super) fn read(bytes: &'a [u8], groups: Array, n: u32) -> Option<Self> {
        let mut reader = Reader(groups.item::<GROUP_SIZE>(bytes, n)?);
        let number = reader.u32()?;
        let registers =
            GroupRegisters { mmcr0: reader.u64()?, mmcr1: reader.u64()?, mmcra: reader.u64()? };
        let Array { offset, len } = reader.array()?;
        let members = bytes.get(offset as usize..)?.as_chunks().0.get(..len as usize)?;
        Some(Self { number, registers, members })
    }
}

/// Stores a group's members, and appends its record to `groups`.
pub(super) fn write(
    pool: &mut Pool,
    number: u32,
    registers: GroupRegisters,
    members: &[(Counter, EventId)],
    groups: &mut Vec<u8>,
) {
    let mut records = Vec::new();
    for (counter, id) in members {
        records.push(counter.bit());
        records.extend(id.0.to_le_bytes());
    }
    groups.extend(number.to_le_bytes());
    for value in [registers.mmcr0, registers.mmcr1, registers.mmcra] {
        groups.extend(value.to_le_bytes());
    }
    pool.array(members.len(), records).write(groups);
}
