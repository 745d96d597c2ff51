//! One entry of the catalogue.

use alloc::borrow::Cow;
use core::fmt;
use core::ops::RangeInclusive;

use pmukit_core::table::EventTable;
use pmukit_core::{CounterSet, CpuIdentity, Pmu, X86Vendor};

use crate::record::{CpuFamily, CpuRecord, Pattern, Span, compare_names};

/// A known processor: its names, and a PMU and table for each type of core.
#[derive(Clone, Copy)]
pub struct Cpu {
    family: &'static CpuFamily,
    record: &'static CpuRecord,
    identity: Option<CpuIdentity>,
    reached_by: Span,
}

/// What a profiler samples when it is given no event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DefaultEvent {
    /// The event's name.
    pub name: &'static str,
    /// Its unit mask.
    pub unit_mask: u32,
    /// Events between samples.
    pub period: u32,
}

impl Cpu {
    /// Our name for it, such as `skylakex`.
    #[inline]
    pub fn name(&self) -> &'static str {
        self.family.text(self.record.name)
    }

    /// The name or alias that it was looked up by, else its own name.
    pub fn reached_by(&self) -> &'static str {
        self.family.text(self.reached_by)
    }

    /// The other names that reach it or one of its core types, OProfile's and libpfm's among them.
    pub fn aliases(&self) -> impl Iterator<Item = &'static str> + Clone + use<> {
        let family = self.family;
        family.aliases[self.record.aliases.range()].iter().map(|&alias| family.text(alias))
    }

    /// The event to sample by default, unless it has no events.
    pub fn default_event(&self) -> Option<DefaultEvent> {
        let (name, unit_mask, period) = self.record.default_event?;
        Some(DefaultEvent { name: self.family.text(name), unit_mask, period })
    }

    /// The PMU and events of each type of core, the biggest first. There is at least one.
    #[inline]
    pub fn cores(&self) -> impl ExactSizeIterator<Item = (Pmu, EventTable)> + Clone + use<> {
        let Self { family, record, identity, .. } = *self;
        family.cores[record.cores.range()].iter().map(move |core| {
            let name = Cow::Borrowed(family.text(core.name));
            let mut pmu = Pmu::new(name, core.family, CounterSet::from_bits(core.counters));
            pmu.identity = identity;
            pmu.core_type = core.core_type;
            pmu.counters_without_smt = core.counters_without_smt.map(CounterSet::from_bits);
            (pmu, EventTable::from_packed(family.tables, core.table))
        })
    }

    /// The x86 processors that are this CPU: vendor, family, models, and a bit for each stepping.
    #[doc(hidden)]
    pub fn x86_models(
        &self,
    ) -> impl Iterator<Item = (X86Vendor, u16, RangeInclusive<u8>, u16)> + use<> {
        let Self { family, record, .. } = *self;
        family.identities.iter().filter_map(move |(pattern, cpu)| match *pattern {
            Pattern::X86(vendor, number, first, last, steppings)
                if core::ptr::eq(&family.cpus[usize::from(*cpu)], record) =>
            {
                Some((vendor, number, first..=last, steppings))
            }
            _ => None,
        })
    }

    pub(crate) fn is_core_type(&self) -> bool {
        self.record.is_core_type
    }

    #[inline]
    fn new(family: &'static CpuFamily, record: &'static CpuRecord) -> Self {
        Self { family, record, identity: record.typical, reached_by: record.name }
    }

    pub(crate) fn all_of(family: &'static CpuFamily) -> impl Iterator<Item = Self> + Clone {
        family.cpus.iter().map(move |record| Self::new(family, record))
    }

    #[inline]
    pub(crate) fn named(family: &'static CpuFamily, name: &str) -> Option<Self> {
        let text = family.text.as_bytes();
        let compare =
            |(known, _): &(Span, u16)| compare_names(&text[known.range()], name.as_bytes());
        let (reached_by, cpu) = family.names[family.names.binary_search_by(compare).ok()?];
        Some(Self { reached_by, ..Self::new(family, &family.cpus[usize::from(cpu)]) })
    }

    pub(crate) fn identified(family: &'static CpuFamily, identity: CpuIdentity) -> Option<Self> {
        let (_, cpu) = family.identities.iter().find(|(pattern, _)| pattern.matches(identity))?;
        Some(Self {
            identity: Some(identity),
            ..Self::new(family, &family.cpus[usize::from(*cpu)])
        })
    }
}

impl fmt::Debug for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cpu").field(&self.name()).finish()
    }
}
