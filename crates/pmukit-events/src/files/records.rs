//! Events, masks and groups as their files give them.

use std::sync::Arc;

use pmukit_core::{Counter, EventFlags, Filter, Selection};

use super::{Diagnostic, Location};

/// One definition of a core event. A name may have several, one for each counter.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EventRecord {
    /// The name as written.
    pub name: String,
    /// The short description, which may be empty.
    pub summary: String,
    /// The long description, which may be empty.
    pub details: String,
    /// How to count it, with its default mask.
    pub selection: Selection,
    /// Other facts.
    pub flags: EventFlags,
    /// The shortest sampling period that is safe, or 0.
    pub minimum_period: u32,
    /// The sampling period that its vendor suggests, or 0.
    pub default_period: u32,
    /// The masks that it takes, in OProfile's files.
    pub unit_mask: Option<Arc<UnitMask>>,
    /// The bit of CPUID leaf 0xA's EBX that is set on processors that lack the event.
    pub absent_if_cpuid_bit: Option<u8>,
    /// The kernel's name for its type of core, where a description covers several.
    pub core_pmu: Option<String>,
    /// The first few warnings about it.
    pub warnings: Vec<Diagnostic>,
    /// Where its name is.
    pub location: Location,
}

impl EventRecord {
    pub(super) fn new(name: &str, selection: Selection, location: Location) -> Self {
        Self {
            name: name.into(),
            summary: String::new(),
            details: String::new(),
            selection,
            flags: EventFlags::empty(),
            minimum_period: 0,
            default_period: 0,
            unit_mask: None,
            absent_if_cpuid_bit: None,
            core_pmu: None,
            warnings: Vec::new(),
            location,
        }
    }
}

/// An event of some unit other than the core's counters. It has no encoding here, so that its code
/// can never be given to the core, where it would count something else.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UncoreEvent {
    /// The name as written.
    pub name: String,
    /// The unit, in the file's own words.
    pub unit: String,
    /// The short description, which may be empty.
    pub summary: String,
    /// Where its name is.
    pub location: Location,
}

/// How the entries of a [`UnitMask`] are chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MaskKind {
    /// There is one entry, and it is always used.
    Mandatory,
    /// Exactly one entry is used.
    Exclusive,
    /// Any entries may be ORed together.
    Bitmask,
}

/// The values that an OProfile event's unit mask may take.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UnitMask {
    /// The name by which events refer to it.
    pub name: String,
    /// How its entries are chosen.
    pub kind: MaskKind,
    /// The value used when none is given.
    pub default: u32,
    /// The entry that the default stands for, if it is a single one.
    pub default_entry: Option<usize>,
    /// The entries, in the file's order.
    pub entries: Vec<MaskEntry>,
    /// Where its name is.
    pub location: Location,
}

impl UnitMask {
    /// Whether its entries can express `value`.
    pub fn allows(&self, value: u32) -> bool {
        let mut values = self.entries.iter().map(|entry| entry.value);
        match self.kind {
            MaskKind::Bitmask => values.fold(value, |rest, bits| rest & !bits) == 0,
            MaskKind::Mandatory | MaskKind::Exclusive => values.any(|entry| entry == value),
        }
    }

    pub(super) fn default_filter(&self) -> Filter {
        let entry = self.default_entry.and_then(|position| self.entries.get(position));
        entry.map(|entry| entry.filter).unwrap_or_default()
    }
}

/// One choice of a [`UnitMask`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MaskEntry {
    /// The bits.
    pub value: u32,
    /// Its name. The files of 2008 have none.
    pub name: Option<String>,
    /// The threshold, edge and the like that come with it.
    pub filter: Filter,
    /// Whether it is marked as a precise event.
    pub precise: bool,
    /// The description, which may be empty.
    pub summary: String,
}

/// One ready-made setting of a POWER processor's registers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GroupRecord {
    /// Its number in the file.
    pub number: u32,
    /// Its name, which may be empty and need not be unique.
    pub name: String,
    /// MMCR0 as written, with any freeze bits.
    pub mmcr0: u64,
    /// MMCR1.
    pub mmcr1: u64,
    /// MMCRA.
    pub mmcra: u64,
    /// What each counter then counts, by the event's name.
    pub members: Vec<(Counter, String)>,
    /// Where it is defined.
    pub location: Location,
}
