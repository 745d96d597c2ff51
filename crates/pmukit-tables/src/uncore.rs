//! Events outside the cores. They are one text, which costs a program nothing until it is searched.
//!
//! `ROWS` has a line for each event, sorted by name in lower case: the name, a bit for each source
//! that has it, the PMU, the terms, and perhaps `SCALE:UNIT` and `deprecated`. `CPUS` has each CPU's
//! name and the number of its source.

use alloc::borrow::Cow;
use core::fmt;

use pmukit_core::Unit;

use crate::Cpu;
#[cfg(feature = "uncore")]
use crate::generated::uncore::{CPUS, ROWS};

#[cfg(not(feature = "uncore"))]
const CPUS: &str = "";
#[cfg(not(feature = "uncore"))]
const ROWS: &str = "";

/// An event of a memory controller, a last-level cache or a fabric, in the terms of Linux's driver.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct UncoreEvent {
    /// The vendor's name for it.
    pub name: &'static str,
    /// Linux's name for its PMU. `uncore_imc` stands for `uncore_imc_0` and the other boxes too.
    pub pmu: &'static str,
    /// Its definition, such as `event=0x4,umask=0x3`. A value of `?` is the user's to give.
    pub terms: &'static str,
    /// Its scale and unit, unless it is a plain count.
    pub unit: Option<Unit>,
    /// The vendor has withdrawn the name.
    pub is_deprecated: bool,
}

/// Prints as perf's `pmu/terms/`.
impl fmt::Display for UncoreEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/", self.pmu, self.terms)
    }
}

impl Cpu {
    /// Its uncore events, by name. There are none without the feature `uncore`.
    pub fn uncore_events(&self) -> impl Iterator<Item = UncoreEvent> + use<> {
        let rows = self.uncore_source().map(|source| ROWS.lines().map(move |row| (row, source)));
        rows.into_iter().flatten().filter_map(|(row, source)| read(row, source))
    }

    /// The uncore event with this name, in any letter case.
    pub fn uncore_event(&self, name: &str) -> Option<UncoreEvent> {
        let source = self.uncore_source()?;
        let rows = rows_from(name).lines();
        rows.take_while(|row| name_of(row).eq_ignore_ascii_case(name))
            .find_map(|row| read(row, source))
    }

    fn uncore_source(&self) -> Option<u32> {
        let mut words = CPUS.split(' ');
        words.find(|&word| word == self.name())?;
        words.next()?.parse().ok()
    }
}

fn name_of(row: &str) -> &str {
    row.split(' ').next().unwrap_or_default()
}

/// The rows from the first whose name does not sort before `name`.
fn rows_from(name: &str) -> &'static str {
    let fold = |byte: u8| byte.to_ascii_lowercase();
    let (mut low, mut high) = (0, ROWS.len());
    while low < high {
        let start = ROWS[..low.midpoint(high)].rfind('\n').map_or(0, |end| end + 1);
        if name_of(&ROWS[start..]).bytes().map(fold).lt(name.bytes().map(fold)) {
            low = ROWS[start..].find('\n').map_or(high, |length| start + length + 1);
        } else {
            high = start;
        }
    }
    &ROWS[low..]
}

/// The row's event, if `source` has it.
fn read(row: &'static str, source: u32) -> Option<UncoreEvent> {
    let mut words = row.split_ascii_whitespace();
    let name = words.next()?;
    u64::from_str_radix(words.next()?, 16).ok().filter(|sources| sources >> source & 1 == 1)?;
    let (pmu, terms) = (words.next()?, words.next()?);
    let unit = words.clone().find_map(|word| {
        let (scale, name) = word.split_once(':')?;
        Some(Unit { scale: scale.parse().ok()?, name: Cow::Borrowed(name) })
    });
    Some(UncoreEvent { name, pmu, terms, unit, is_deprecated: words.any(|it| it == "deprecated") })
}
