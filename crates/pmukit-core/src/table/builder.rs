//! Collecting events and groups into a table.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::collections::btree_map::Entry;
use alloc::string::String;
use alloc::vec::Vec;

use super::layout::{Header, Pool, Row};
use super::{EventTable, GroupRegisters, Storage, group, index};
use crate::{Counter, Event, EventId, Order, Selection};

/// Makes an [`EventTable`] from events given in any order.
#[derive(Clone, Debug, Default)]
pub struct TableBuilder {
    /// By name in capitals: the name as written, and the rest of the row.
    rows: BTreeMap<String, (String, Box<Event<'static>>)>,
    groups: Vec<PendingGroup>,
}

#[derive(Clone, Debug)]
struct PendingGroup {
    number: u32,
    registers: GroupRegisters,
    members: Vec<(Counter, String)>,
}

/// A group names an event that has not been added.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("group {group} holds `{name}`, which is not an event of the table")]
pub struct UnknownMember {
    group: u32,
    name: String,
}

impl TableBuilder {
    /// A builder with no events.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a row, and says whether it did: of names that differ only in case, the first stays.
    pub fn add(&mut self, event: Event<'_>) -> bool {
        let Entry::Vacant(entry) = self.rows.entry(event.name.to_ascii_uppercase()) else {
            return false;
        };
        entry.insert((event.name.into(), Box::new(event.renamed(""))));
        true
    }

    /// How the row called `name` is counted, if it has been added.
    #[doc(hidden)]
    pub fn selection_mut(&mut self, name: &str) -> Option<&mut Selection> {
        self.rows.get_mut(&name.to_ascii_uppercase()).map(|(_, event)| &mut event.selection)
    }

    /// Adds a POWER group of events that have been added already.
    pub fn add_group<'a>(
        &mut self,
        number: u32,
        registers: GroupRegisters,
        members: impl IntoIterator<Item = (Counter, &'a str)>,
    ) -> Result<(), UnknownMember> {
        let known = |(counter, name): (Counter, &str)| {
            let key = name.to_ascii_uppercase();
            if self.rows.contains_key(&key) {
                Ok((counter, key))
            } else {
                Err(UnknownMember { group: number, name: name.into() })
            }
        };
        let members = members.into_iter().map(known).collect::<Result<_, _>>()?;
        self.groups.push(PendingGroup { number, registers, members });
        Ok(())
    }

    /// The table.
    pub fn build(&self) -> EventTable {
        let mut pool = Pool::default();
        let header = self.write(&mut pool, Pool::append_row);
        EventTable { storage: Storage::Shared(pool.bytes.into()), header }
    }

    /// Several tables over one pool, and the offset of each, for [`EventTable::from_packed`].
    #[doc(hidden)]
    pub fn pack<'a>(tables: impl IntoIterator<Item = &'a Self>) -> (Vec<u8>, Vec<u32>) {
        let mut pool = Pool::default();
        let write = |table: &Self| {
            let mut record = Vec::new();
            table.write(&mut pool, Pool::intern_row).write(&mut record);
            pool.intern(record)
        };
        let offsets = tables.into_iter().map(write).collect();
        (pool.bytes, offsets)
    }

    /// Rows recur only among several tables, so a lone one can `store` them without a search.
    fn write(&self, pool: &mut Pool, store: fn(&mut Pool, &Event<'_>) -> Row) -> Header {
        let mut rows = Vec::new();
        for (name, event) in self.rows.values() {
            let Row { name, facts } = store(pool, &event.renamed(name));
            rows.extend([name, facts].map(u32::to_le_bytes).as_flattened());
        }
        let groups = self.group_records(pool);
        let slots = index::build(self.rows.keys().map(String::as_str));
        Header {
            groups: pool.array(self.groups.len(), groups),
            rows: pool.array(self.rows.len(), rows),
            slots: pool.array(slots.len(), slots.iter().flat_map(|n| n.to_le_bytes()).collect()),
        }
    }

    fn group_records(&self, pool: &mut Pool) -> Vec<u8> {
        if self.groups.is_empty() {
            return Vec::new();
        }
        let keys: Vec<&String> = self.rows.keys().collect();
        let id = |key| EventId(keys.partition_point(|&other| other < key) as _);
        let mut groups: Vec<&PendingGroup> = self.groups.iter().collect();
        groups.order_by_key(|group| group.number);
        let mut records = Vec::new();
        for PendingGroup { number, registers, members } in groups {
            let mut members: Vec<_> =
                members.iter().map(|(counter, key)| (*counter, id(key))).collect();
            members.order();
            members.dedup();
            group::write(pool, *number, *registers, &members, &mut records);
        }
        records
    }
}
