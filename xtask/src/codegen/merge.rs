//! One table from several sources: the first to have a name decides what it means, and the others
//! add only what is missing.

use std::collections::{HashMap, HashSet};

use pmukit_core::{EventFlags, Family, RegisterAddress, Selection};

use super::constraints::{Constraints, offer_cycle_counter, place_intel_pseudo_event};
use super::{Sources, groups};
use crate::event_data::catalogue::Core;
use crate::event_data::source::{Row, Source};

const MASK_RULES: EventFlags = EventFlags::DEFAULT_MASK.union(EventFlags::EXCLUSIVE_MASK);

/// What a source is trusted for.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Values and counters, but it has no rules for combining masks.
    Vendor,
    /// Values and rules for masks, but it knows no counters.
    Libpfm,
    /// OProfile's and PAPI's tables.
    Tool,
}

impl Kind {
    fn of(id: &str) -> Self {
        match id.split(['/', '-']).next() {
            Some("intel" | "linux" | "own") => Self::Vendor,
            Some("libpfm") => Self::Libpfm,
            _ => Self::Tool,
        }
    }
}

pub(crate) fn table(core: &Core, sources: &Sources) -> Source {
    let vendor = core.events.first().filter(|id| Kind::of(id) == Kind::Vendor);
    let constraints = core.constraints.as_ref().or(vendor);
    let mut merger = Merger {
        core,
        table: Source::default(),
        constraints: constraints.map(|id| Constraints::new(&sources[id])),
        has_vendor: vendor.is_some(),
        tools_events: HashSet::new(),
    };
    let listed = core.events.iter().map(|id| (id, EventFlags::empty()));
    for (id, flags) in listed.chain(core.names.iter().map(|id| (id, EventFlags::ALIAS))) {
        let source = &sources[id];
        if Some(id) == core.events.first() && Kind::of(id) != Kind::Libpfm {
            merger.table = source.clone();
        } else if source.groups.is_empty() {
            merger.add(source, Kind::of(id), flags);
        } else {
            groups::add_names(&mut merger.table, source);
        }
    }
    name_load_latency(&mut merger.table);
    if core.family == Family::Arm {
        offer_cycle_counter(&mut merger.table);
    }
    merger.table
}

/// Intel lists load latency only with fixed thresholds. libpfm's name for it takes `ldlat=`.
fn name_load_latency(table: &mut Source) {
    const LEAST_THRESHOLD: u64 = 3;
    let row = table.rows().find(|row| row.name.ends_with(".LOAD_LATENCY_GT_4"));
    let Some(mut row) = row.cloned() else { return };
    row.name = format!("{}.LOAD_LATENCY", row.event_name());
    row.facts.selection.extra = Some(LEAST_THRESHOLD);
    row.facts.flags = (row.facts.flags - MASK_RULES) | EventFlags::ALIAS;
    table.add(row);
}

struct Merger<'a> {
    core: &'a Core,
    table: Source,
    constraints: Option<Constraints<'a>>,
    has_vendor: bool,
    tools_events: HashSet<String>,
}

/// libpfm writes `_` for every `.` of a vendor's name but the first.
fn loosely(name: &str) -> String {
    name.to_ascii_uppercase().replace('.', "_")
}

impl Merger<'_> {
    fn add(&mut self, source: &Source, kind: Kind, flags: EventFlags) {
        let earlier = self.table.clone();
        let by_loose_name: HashMap<String, &Row> =
            earlier.rows().map(|row| (loosely(&row.name), row)).collect();
        let same_row = |row: &Row| {
            let loose = by_loose_name.get(&loosely(&row.name)).filter(|_| self.has_vendor);
            earlier.get(&row.name).or(loose.copied())
        };

        let mut added = Vec::new();
        for row in source.rows() {
            // An event without a mask means what its default mask means.
            let known = same_row(row).or_else(|| same_row(default_mask(source, row)?));
            let mut row = match known {
                Some(known) => Some(with_values_of(known, row)),
                None => self.adapted(row, kind, &earlier),
            };
            if let (Some(row), Kind::Tool) = (&mut row, kind) {
                self.defer_to_earlier_masks(row, &earlier);
            }
            added.extend(row);
        }
        if self.core.family == Family::Arm && flags.contains(EventFlags::ALIAS) {
            // Most of Arm's events are optional, and one that a core lacks counts 0. Other tools'
            // lists have such events, so they only name those that the core is known to have.
            let code = |row: &Row| row.facts.selection.routes[0].code;
            added.retain(|row| earlier.rows().any(|known| code(known) == code(row)));
        }
        for mut row in added {
            match self.table.get_mut(&row.name) {
                Some(known) if kind == Kind::Libpfm => {
                    known.facts.flags |= row.facts.flags & MASK_RULES;
                    known.facts.mask_group = row.facts.mask_group;
                }
                Some(_) => {}
                None => {
                    row.facts.flags |= flags;
                    self.table.add(row);
                }
            }
        }
        if kind == Kind::Tool {
            for event in source.rows() {
                // Of OProfile's versions, the first to have an event gives its default.
                let is_first = self.tools_events.insert(loosely(&event.name));
                if is_first && earlier.get(&event.name).is_some() {
                    self.mark_differing_default(event, source, &earlier);
                }
            }
        }
        if !self.has_vendor {
            self.adopt_minimum_periods(source);
        }
    }

    /// A row that no earlier source has, fitted to what those know; `None` if they show it wrong.
    fn adapted(&self, row: &Row, kind: Kind, earlier: &Source) -> Option<Row> {
        let mut row = row.clone();
        let selection = &mut row.facts.selection;
        if matches!(self.core.family, Family::Intel { version: 2.. }) {
            selection.routes.iter_mut().for_each(place_intel_pseudo_event);
        }
        if kind == Kind::Libpfm && row.facts.mask_group == 1 {
            let_supplier_count(selection);
        }
        let (route, has_extra) = (*selection.routes.first()?, selection.extra.is_some());
        let has_code =
            |known: &Row| known.facts.selection.routes.iter().any(|r| r.code == route.code);
        let namesakes: Vec<&Row> = earlier.event(row.event_name()).collect();
        if kind == Kind::Tool && !namesakes.is_empty() && !namesakes.into_iter().any(has_code) {
            return None;
        }
        if let Some(constraints) = &self.constraints {
            if !has_extra && constraints.needs_extra(&route) {
                return None;
            }
            if kind == Kind::Libpfm || self.has_vendor {
                constraints.apply(&mut row);
            }
        }
        Some(row)
    }

    /// An event's masks have one set of defaults: that of the first source with masks for it.
    fn defer_to_earlier_masks(&self, row: &mut Row, earlier: &Source) {
        if self.has_vendor {
            // OProfile's newer tables give the vendor's suggested period as the minimum.
            row.facts.minimum_period = 0;
        }
        if earlier.masks(row.event_name()).next().is_none() {
            return;
        }
        row.facts.flags -= EventFlags::DEFAULT_MASK;
        let picks_a_mask = row.facts.selection.routes.iter().any(|route| route.unit_mask != 0);
        if self.has_vendor && !row.is_mask() && picks_a_mask {
            row.facts.flags |= EventFlags::NEEDS_MASK | EventFlags::FALLBACK_MASK;
        }
    }

    /// Where OProfile picks another mask than libpfm for an event without one, scripts written for
    /// either must keep their meaning.
    fn mark_differing_default(&mut self, event: &Row, source: &Source, earlier: &Source) {
        if source.masks(&event.name).next().is_none() {
            return self.keep_mandatory_mask(event, earlier);
        }
        let name = default_mask(source, event).map_or(numbered(event), |mask| mask.name.clone());
        let mask = self.table.get(&name).cloned().or_else(|| {
            let mut mask = self.adapted(event, Kind::Tool, earlier)?;
            mask.name.clone_from(&name);
            mask.facts.flags |= EventFlags::ALIAS;
            self.defer_to_earlier_masks(&mut mask, earlier);
            Some(mask)
        });
        let meaning = |row: &Row| {
            let Selection { routes, filter, .. } = row.facts.selection;
            (routes[0].code, routes[0].unit_mask, filter)
        };
        let bare = earlier.get(&event.name).map(meaning);
        if let Some(mask) = mask.filter(|mask| Some(meaning(mask)) != bare) {
            self.table.add(mask);
            if let Some(mask) = self.table.get_mut(&name) {
                mask.facts.flags |= EventFlags::FALLBACK_MASK;
            }
        }
    }

    /// The same for an event with one mask, which libpfm lacks, has moved to a fixed counter that
    /// runs at another rate, or has given a threshold. Where they differ otherwise, OProfile's has been the wrong one.
    fn keep_mandatory_mask(&mut self, event: &Row, earlier: &Source) {
        let Some(known) = earlier.get(&event.name).filter(|_| !event.is_mask()) else { return };
        let [ours, theirs] = [known, event].map(|row| row.facts.selection.routes[0]);
        let lacks_it = !self.has_vendor && (ours.code, ours.unit_mask) == (theirs.code, 0);
        let is_moved = ours.code == 0 && theirs.code != 0;
        let has_masks = earlier.masks(&event.name).next().is_some();
        let counts_cycles = has_masks
            && (ours.code, ours.unit_mask) == (theirs.code, theirs.unit_mask)
            && known.facts.selection.filter != event.facts.selection.filter;
        if theirs.unit_mask != 0 && (counts_cycles || !has_masks && (lacks_it || is_moved)) {
            let mut mask = Row { name: numbered(event), facts: event.facts };
            mask.facts.flags |= EventFlags::ALIAS | EventFlags::FALLBACK_MASK;
            self.table.add(mask);
        }
    }

    fn adopt_minimum_periods(&mut self, source: &Source) {
        for row in self.table.rows_mut().filter(|row| row.facts.minimum_period == 0) {
            let namesake = source.get(row.event_name());
            row.facts.minimum_period = namesake.map_or(0, |event| event.facts.minimum_period);
        }
    }
}

/// On Skylake clients libpfm gives each offcore supplier "any response" too, which overrides it.
fn let_supplier_count(selection: &mut Selection) {
    const ANY_RESPONSE: u64 = 1 << 16;
    const SUPPLIERS: u64 = 0x7ffe_0000;
    let is_offcore = |register: RegisterAddress| matches!(register.0, 0x1a6 | 0x1a7);
    if selection.routes.iter().filter_map(|route| route.register).any(is_offcore)
        && let Some(response) = selection.extra.as_mut().filter(|it| **it & SUPPLIERS != 0)
    {
        *response &= !ANY_RESPONSE;
    }
}

/// The name of `event`'s unit mask as a row.
fn numbered(event: &Row) -> String {
    format!("{}.{:#04x}", event.name, event.facts.selection.routes[0].unit_mask)
}

/// `row`'s name and rules for masks, with everything else from `known`.
fn with_values_of(known: &Row, row: &Row) -> Row {
    let mut facts = known.facts;
    facts.flags =
        (facts.flags - MASK_RULES - EventFlags::FALLBACK_MASK) | (row.facts.flags & MASK_RULES);
    facts.mask_group = row.facts.mask_group;
    Row { name: row.name.clone(), facts }
}

/// The mask that `event` stands for by itself, if it is just one.
fn default_mask<'a>(source: &'a Source, event: &Row) -> Option<&'a Row> {
    source.masks(&event.name).find(|mask| {
        mask.facts.flags.contains(EventFlags::DEFAULT_MASK)
            && mask.facts.selection == event.facts.selection
    })
}
