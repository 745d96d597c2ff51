//! From records to the rows of an [`EventTable`]. Built-in tables and files read at run time both
//! come this way.

use std::collections::{BTreeSet, HashMap, HashSet};

use pmukit_core::table::{EventTable, GroupRegisters, TableBuilder};
use pmukit_core::{CounterSet, Event, EventFlags, Filter, Route, Routes, Selection};

use super::oprofile::split_group_suffix;
use super::reader::Reader;
use super::{Document, EventRecord, Format, MaskEntry, MaskKind, UnitMask};

/// What a file says of one row of its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Description<'a> {
    /// The short description, which may be empty.
    pub summary: &'a str,
    /// The long description, which may be empty.
    pub details: &'a str,
}

impl Document {
    /// The core's events and groups as a table.
    ///
    /// - Definitions of one name on different counters become one row with several routes. On the
    ///   same counter the first wins.
    /// - An OProfile event's row has its default mask. Each entry of its mask is a row
    ///   `EVENT.name`, or `EVENT.0x0f` without a name of its own.
    /// - OProfile's `PM_CYC_GRP1` is in one group, and `PM_CYC` is added as an alias that is in all
    ///   of them.
    ///
    /// Events that belong to one type of core are left out: see [`Document::table_for`].
    pub fn table(&self) -> EventTable {
        self.table_for("")
    }

    /// The kernel's names for the types of core that have events of their own, such as `cpu_atom`.
    pub fn core_pmus(&self) -> BTreeSet<&str> {
        self.events.iter().filter_map(|event| event.core_pmu.as_deref()).collect()
    }

    /// Like [`Document::table`], with the events of one of [`Document::core_pmus`] too.
    pub fn table_for(&self, core_pmu: &str) -> EventTable {
        let mut rows = Rows::default();
        let applies = |event: &&EventRecord| event.core_pmu.as_ref().is_none_or(|p| p == core_pmu);
        for record in self.events.iter().filter(applies) {
            let event = event_of(record);
            rows.add(event);
            if let Some(mask) = &record.unit_mask {
                rows.add_masks(event, mask);
            }
            if let Some(bare) = self.bare_name(&record.name) {
                let mut alias = event.renamed(bare);
                alias.flags |= EventFlags::ALIAS;
                rows.add(alias);
            }
        }

        let Rows(mut builder) = rows;
        for group in &self.groups {
            let registers =
                GroupRegisters { mmcr0: group.mmcr0, mmcr1: group.mmcr1, mmcra: group.mmcra };
            let members = group.members.iter().flat_map(|(counter, name)| {
                std::iter::once(&**name).chain(self.bare_name(name)).map(|name| (*counter, name))
            });
            let members: Vec<_> =
                members.filter(|(_, name)| builder.selection_mut(name).is_some()).collect();
            let added = builder.add_group(group.number, registers, members);
            debug_assert!(added.is_ok(), "only names with a row are offered");
        }
        builder.build()
    }

    /// Each row's name and what the file says of it, with the type of core that it belongs to. A
    /// name may come more than once, and then the first counts.
    #[doc(hidden)]
    pub fn row_descriptions(
        &self,
    ) -> impl Iterator<Item = (String, Option<&str>, Description<'_>)> {
        self.events.iter().flat_map(|event| {
            let own = Description { summary: &event.summary, details: &event.details };
            let names = std::iter::once(&*event.name).chain(self.bare_name(&event.name));
            let masks = event.unit_mask.iter().flat_map(|mask| mask_rows(&event.name, mask));
            let masks = masks.map(|(_, entry, name)| {
                (name, Description { summary: &entry.summary, details: &event.summary })
            });
            let rows = names.map(move |name| (name.to_owned(), own)).chain(masks);
            rows.map(|(name, description)| (name, event.core_pmu.as_deref(), description))
        })
    }

    /// The name without its `_GRPn`, if that is an OProfile group's suffix.
    fn bare_name<'a>(&self, name: &'a str) -> Option<&'a str> {
        let has_groups = self.format == Format::OProfile && !self.groups.is_empty();
        has_groups.then(|| Some(split_group_suffix(name)?.0))?
    }
}

fn event_of(record: &EventRecord) -> Event<'_> {
    let mut event = Event::new(&record.name, record.selection);
    event.flags = record.flags;
    event.minimum_period = record.minimum_period;
    event.default_period = record.default_period;
    event
}

#[derive(Default)]
struct Rows(TableBuilder);

impl Rows {
    fn add(&mut self, event: Event<'_>) {
        if !self.0.add(event)
            && let Some(known) = self.0.selection_mut(event.name)
        {
            merge(known, &event.selection);
        }
    }

    fn add_masks(&mut self, event: Event<'_>, mask: &UnitMask) {
        for (position, entry, name) in mask_rows(event.name, mask) {
            let mut row = event.renamed(&name);
            for route in row.selection.routes.iter_mut() {
                route.unit_mask = entry.value;
            }
            // The event's own filter is its default entry's, unless it came with the code.
            if entry.filter != Filter::default() || mask.default_filter() != Filter::default() {
                row.selection.filter = entry.filter;
            }
            let is_default = match mask.default_entry {
                Some(default) => position == default,
                None => {
                    let is_plain = entry.value != 0 && entry.filter == Filter::default();
                    is_plain && mask.kind == MaskKind::Bitmask && entry.value & !mask.default == 0
                }
            };
            row.flags.set(EventFlags::DEFAULT_MASK, is_default);
            row.flags.set(EventFlags::EXCLUSIVE_MASK, mask.kind != MaskKind::Bitmask);
            row.flags.set(EventFlags::PRECISE, entry.precise);
            self.add(row);
        }
    }
}

/// The entries of `mask` that get a row, each with its position and the row's name.
fn mask_rows<'a>(
    event: &'a str,
    mask: &'a UnitMask,
) -> impl Iterator<Item = (usize, &'a MaskEntry, String)> {
    let mut names = HashSet::new();
    mask.entries.iter().enumerate().filter_map(move |(position, entry)| {
        let name = match entry.name.as_ref().filter(|name| names.insert(name.to_lowercase())) {
            Some(name) => format!("{event}.{name}"),
            // A number stands for the bits alone, and a mandatory mask leaves nothing to choose.
            None if entry.filter != Filter::default() || mask.kind == MaskKind::Mandatory => {
                return None;
            }
            None => format!("{event}.{:#04x}", entry.value),
        };
        Some((position, entry, name))
    })
}

/// Lets `row` use the counters that only `later` reaches.
fn merge(row: &mut Selection, later: &Selection) {
    if !differ_only_in_routes(row, later) {
        return;
    }
    let taken = row.routes.counters();
    for &route in later.routes.iter() {
        let counters = route.counters - taken;
        if let Some(same) = row.routes.iter_mut().find(|known| same_select(known, &route)) {
            same.counters = same.counters | counters;
        } else if !counters.is_empty() {
            // Past the most routes that a row holds, the rest of the counters go unused.
            let _ = row.routes.push(Route { counters, ..route });
        }
    }
}

fn differ_only_in_routes(one: &Selection, other: &Selection) -> bool {
    let mut other = *other;
    other.routes = one.routes;
    *one == other
}

fn same_select(one: &Route, other: &Route) -> bool {
    *one == Route { counters: one.counters, ..*other }
}

/// Warns of each definition that the table will not hold because an earlier one has its name.
pub(super) fn warn_of_hidden_events(reader: &mut Reader) {
    // In a group file a code does not select the event, and a name recurs by design.
    if !reader.document.groups.is_empty() {
        return;
    }
    let mut events = std::mem::take(&mut reader.document.events);
    let mut first_of_name = HashMap::with_capacity(events.len());
    let mut hidden = Vec::new();
    for (position, event) in events.iter().enumerate() {
        let key = (event.name.to_ascii_uppercase(), &event.core_pmu);
        let first: &EventRecord = first_of_name.entry(key).or_insert(event);
        if !std::ptr::eq(first, event) && hides(&first.selection, &event.selection) {
            let message = format!("{} gives this name another meaning, which wins", first.location);
            hidden.push((position, message));
        }
    }
    for (position, message) in hidden {
        reader.begin();
        reader.warn(events[position].location.clone(), message);
        events[position].warnings.extend(reader.take_warnings());
    }
    reader.document.events = events;
}

fn hides(first: &Selection, later: &Selection) -> bool {
    let is_lost = |route: &Route, routes: &Routes| {
        route.counters & routes.counters() != CounterSet::EMPTY
            && !routes.iter().any(|known| same_select(known, route))
    };
    !differ_only_in_routes(first, later)
        || later.routes.iter().any(|route| is_lost(route, &first.routes))
}
