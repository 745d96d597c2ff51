//! libpfm's names, through its public API.
//!
//! The API lists names and defaults. Values, the sets that masks fall into, and which masks stand
//! alone are found by asking it to encode strings.

mod oracle;

use anyhow::Result;
use pmukit_core::{EventFlags, RegisterAddress, Route, Selection};

use crate::event_data::source::{Row, Source};
pub(super) use oracle::Program;
use oracle::{Answer, Encoding, Listed, Mask, Oracle};

pub(super) fn import(program: &Program, pmu: &str) -> Result<Source> {
    let (oracle, events) = Oracle::start(program, pmu)?;
    let mut prober = Prober { oracle, is_amd: pmu.starts_with("amd64") };
    let mut source = Source::default();
    let has_plain_codes = ["arm_", "qcom_", "power"].iter().any(|start| pmu.starts_with(start));
    for event in events {
        if has_plain_codes {
            source.add(Row::new(event.name, Route::new(event.code, 0).into()));
            continue;
        }
        prober.rows(&event)?.into_iter().for_each(|row| source.add(row));
    }
    Ok(source)
}

struct Prober {
    oracle: Oracle,
    is_amd: bool,
}

impl Prober {
    fn rows(&mut self, event: &Listed) -> Result<Vec<Row>> {
        let bare = self.encode(&event.name)?;
        let mut rows = Vec::new();
        for mask in &event.masks {
            let name = format!("{}.{}", event.name, mask.name);
            let encoding = self.encode(&format!("{}:{}", event.name, mask.name))?;
            let mut row = match &encoding {
                Some(encoding) => Row::new(name, self.selection(encoding.select, encoding.extra)),
                None => self.partial_row(name, event, mask),
            };
            row.facts.mask_group = set_of(mask, encoding.as_ref(), event, bare.as_ref());
            row.facts.flags.set(EventFlags::DEFAULT_MASK, mask.is_default);
            rows.push(row);
        }
        let sets: Vec<u8> = rows.iter().map(|row| row.facts.mask_group).collect();
        for (n, row) in rows.iter_mut().enumerate() {
            let rivals = (0..sets.len()).filter(|&other| other != n && sets[other] == sets[n]);
            let exclusive = self.stands_alone(event, n, rivals.collect())?;
            row.facts.flags.set(EventFlags::EXCLUSIVE_MASK, exclusive);
        }
        rows.extend(
            bare.map(|bare| Row::new(&event.name, self.selection(bare.select, bare.extra))),
        );
        Ok(rows)
    }

    /// Supplies the least value of a modifier that the event cannot do without.
    fn encode(&mut self, string: &str) -> Result<Option<Encoding>> {
        for modifier in ["", ":ldlat=3", ":fe_thres=1"] {
            if let Answer::Encoded(encoding) = self.oracle.ask(&format!("{string}{modifier}"))? {
                return Ok(Some(encoding));
            }
        }
        Ok(None)
    }

    /// The row of a mask that needs another beside it, from a set that has no default.
    fn partial_row(&self, name: String, event: &Listed, mask: &Mask) -> Row {
        let mut row = Row::new(name, Route::new(event.code, 0).into());
        if !self.is_amd {
            row.facts.selection = match u8::try_from(mask.bits) {
                Ok(bits) if !event.name.starts_with("OFFCORE_RESPONSE") => {
                    self.selection(event.code | u64::from(bits) << 8, 0)
                }
                _ => self.selection(event.code, mask.bits),
            };
        } else {
            row.facts.selection.routes[0].unit_mask = mask.bits as u32;
        }
        row.facts.flags |= EventFlags::NEEDS_MASK;
        row
    }

    fn stands_alone(&mut self, event: &Listed, mask: usize, rivals: Vec<usize>) -> Result<bool> {
        for &rival in &rivals {
            let (mask, rival) = (&event.masks[mask].name, &event.masks[rival].name);
            let answer = self.oracle.ask(&format!("{}:{mask}:{rival}", event.name))?;
            if !matches!(answer, Answer::NotCombinable) {
                return Ok(false);
            }
        }
        Ok(!rivals.is_empty())
    }

    /// Takes an event select apart.
    fn selection(&self, select: u64, extra: u64) -> Selection {
        let byte = |n: usize| select.to_le_bytes()[n];
        let bit = |n: u8| select >> n & 1 == 1;
        let high_code = if self.is_amd { byte(4) & 0xf } else { 0 };
        let mut route = Route::new(u16::from_le_bytes([byte(0), high_code]).into(), byte(1).into());
        route.register = (extra != 0).then(|| extra_register(&route));
        let mut selection = Selection::from(route);
        selection.extra = (extra != 0).then_some(extra);
        selection.filter.threshold = byte(3);
        selection.filter.edge = bit(18);
        selection.filter.any_thread = bit(21);
        selection.filter.invert = bit(23);
        selection.filter.in_transaction = !self.is_amd && bit(32);
        selection.filter.checkpointed = !self.is_amd && bit(33);
        selection
    }
}

/// Where the second value goes, which libpfm leaves to the kernel.
fn extra_register(route: &Route) -> RegisterAddress {
    RegisterAddress(match (route.code, route.unit_mask) {
        (0xb7, 2) | (0xbb | 0x2b, _) => 0x1a7,
        (0xb7 | 0x2a, _) => 0x1a6,
        (0x0b | 0xcd | 0xd0, _) => 0x3f6,
        _ => 0x3f7,
    })
}

/// Numbers a mask's set after the default that it replaces. Masks that replace none share the last.
fn set_of(mask: &Mask, encoding: Option<&Encoding>, event: &Listed, bare: Option<&Encoding>) -> u8 {
    let defaults: Vec<&Mask> = event.masks.iter().filter(|mask| mask.is_default).collect();
    let is_itself = |default: &&Mask| default.name == mask.name;
    let overlaps = |default: &&Mask| default.bits & mask.bits != 0;
    let is_displaced = |default: &&Mask| {
        let is_in = |encoding: &Encoding| encoding.attributes.contains(&default.name);
        bare.is_none_or(is_in) && !encoding.is_some_and(is_in)
    };
    // A default that is another name for something never appears under its own.
    let keeps_every_default = || match (bare, encoding) {
        (Some(bare), Some(encoding)) => {
            let mut masks = bare.attributes.iter().filter(|name| !name.contains('='));
            mask.bits != 0 && masks.all(|name| encoding.attributes.contains(name))
        }
        _ => false,
    };
    let set = (defaults.iter().position(is_itself))
        .or_else(|| defaults.iter().position(overlaps))
        .or_else(|| defaults.iter().position(is_displaced));
    match set {
        Some(set) => set as u8,
        None if bare.is_none() || keeps_every_default() => defaults.len() as u8,
        None => 0,
    }
}
