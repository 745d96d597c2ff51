//! Event tables: sorted rows over one pool of names and values.
//!
//! A table is plain bytes, so one that is built into a program costs nothing until it is read.
//!
//! ```
//! use pmukit_core::table::TableBuilder;
//! use pmukit_core::{Event, Route};
//!
//! let mut builder = TableBuilder::new();
//! builder.add(Event::new("L2_RQSTS.MISS", Route::new(0x24, 0x3f).into()));
//! let table = builder.build();
//!
//! let miss = table.find("l2_rqsts.miss").and_then(|id| table.get(id)).unwrap();
//! assert_eq!(miss.selection.routes[0].unit_mask, 0x3f);
//! assert_eq!(table.masks("L2_RQSTS").count(), 1);
//! ```

mod builder;
mod group;
mod index;
mod layout;
#[cfg(test)]
mod tests;

use alloc::sync::Arc;
use core::fmt;
use core::ops::Range;

use crate::{Event, EventFlags, EventId, Selection};
use layout::{Header, Row};

pub use builder::{TableBuilder, UnknownMember};
pub use group::{Group, GroupRegisters};

/// The events of one PMU, sorted by name. Cloning it copies no rows.
#[derive(Clone)]
pub struct EventTable {
    storage: Storage,
    header: Header,
}

#[derive(Clone)]
enum Storage {
    BuiltIn(&'static [u8]),
    Shared(Arc<[u8]>),
}

impl EventTable {
    /// The table at `offset` in the output of [`TableBuilder::pack`]. The layout is private to one
    /// version of this crate.
    #[doc(hidden)]
    #[inline]
    pub fn from_packed(bytes: &'static [u8], offset: u32) -> Self {
        Self { header: Header::read(bytes, offset), storage: Storage::BuiltIn(bytes) }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.header.rows.len as usize
    }

    /// Whether there is no row.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The row with this name, in any letter case.
    #[inline]
    pub fn find(&self, name: &str) -> Option<EventId> {
        self.find_bytes(name.as_bytes())
    }

    /// The row named `event.mask`, in any letter case.
    #[inline]
    pub fn find_mask(&self, event: &str, mask: &str) -> Option<EventId> {
        let mut buffer = [b'.'; 96];
        let Some(name) = buffer.get_mut(..event.len() + 1 + mask.len()) else {
            return self.search(event.bytes().chain(*b".").chain(mask.bytes()));
        };
        name[..event.len()].copy_from_slice(event.as_bytes());
        name[event.len() + 1..].copy_from_slice(mask.as_bytes());
        self.find_bytes(name)
    }

    /// One row.
    #[inline]
    pub fn get(&self, id: EventId) -> Option<Event<'_>> {
        layout::read_event(self.bytes(), self.name(id)?, self.row(id)?.facts)
    }

    /// Puts one row's selection into `selection`, which must be the default, and gives its flags and
    /// mask group. It spares an encoder's hot path the copying that [`get`](Self::get) costs.
    #[doc(hidden)]
    #[inline(always)]
    pub fn select(&self, id: EventId, selection: &mut Selection) -> Option<(EventFlags, u8)> {
        let (flags, mask_group, _) =
            layout::read_facts(self.bytes(), self.row(id)?.facts, selection)?;
        Some((flags, mask_group))
    }

    /// One row's mask group, first unit mask and extra value.
    #[doc(hidden)]
    #[inline]
    pub fn mask_bits(&self, id: EventId) -> Option<(u8, u32, u64)> {
        layout::read_mask_bits(self.bytes(), self.row(id)?.facts)
    }

    /// The rows whose names are the same as this one's up to and including its first dot.
    #[doc(hidden)]
    #[inline]
    pub fn siblings(&self, id: EventId) -> impl Iterator<Item = EventId> {
        let name = self.name_bytes(id).unwrap_or_default();
        let prefix = name.split_inclusive(|&byte| byte == b'.').next().unwrap_or_default();
        let is_sibling = move |&row: &u32| {
            let start = self.name_bytes(EventId(row)).and_then(|name| name.get(..prefix.len()));
            start.is_some_and(|start| index::same_name(start, prefix))
        };
        let before = (0..id.0).rev().take_while(is_sibling);
        before.chain((id.0..self.header.rows.len).take_while(is_sibling)).map(EventId)
    }

    /// One row's name, which is cheaper than the whole row.
    #[inline]
    pub fn name(&self, id: EventId) -> Option<&str> {
        core::str::from_utf8(self.name_bytes(id)?).ok()
    }

    /// Every row, in the order of the names in capitals.
    pub fn iter(&self) -> impl Iterator<Item = (EventId, Event<'_>)> + Clone {
        self.events(0..self.header.rows.len)
    }

    /// The rows named `event.MASK`, in order. There need be no row named `event`.
    pub fn masks<'t>(
        &'t self,
        event: &str,
    ) -> impl Iterator<Item = (EventId, Event<'t>)> + Clone + use<'t> {
        // '/' is the character after '.'.
        let bound = |separator: u8| self.lower_bound(event.bytes().chain([separator]));
        self.events(bound(b'.')..bound(b'/'))
    }

    /// The rows that have a route with this event code, in order.
    pub fn by_code(&self, code: u64) -> impl Iterator<Item = (EventId, Event<'_>)> + Clone {
        self.iter().filter(move |(_, event)| event.selection.routes.iter().any(|r| r.code == code))
    }

    /// The POWER groups, by number. Other tables have none.
    pub fn groups(&self) -> impl Iterator<Item = Group<'_>> + Clone {
        let groups = self.header.groups;
        (0..groups.len).filter_map(move |n| Group::read(self.bytes(), groups, n))
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        match &self.storage {
            Storage::BuiltIn(bytes) => bytes,
            Storage::Shared(bytes) => bytes,
        }
    }

    #[inline]
    fn row(&self, id: EventId) -> Option<Row> {
        self.header.rows.item(self.bytes(), id.0).and_then(Row::read)
    }

    #[inline]
    fn name_bytes(&self, id: EventId) -> Option<&[u8]> {
        layout::read_name(self.bytes(), self.row(id)?.name)
    }

    fn events(&self, rows: Range<u32>) -> impl Iterator<Item = (EventId, Event<'_>)> + Clone {
        rows.map(EventId).filter_map(|id| Some((id, self.get(id)?)))
    }
}

impl Default for EventTable {
    fn default() -> Self {
        Self { storage: Storage::BuiltIn(&[]), header: Header::default() }
    }
}

impl fmt::Debug for EventTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let groups = self.header.groups.len;
        f.debug_struct("EventTable").field("rows", &self.len()).field("groups", &groups).finish()
    }
}
