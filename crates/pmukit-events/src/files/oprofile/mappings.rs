//! `event_mappings`: the POWER registers that select each event, and the groups that they make.

use std::collections::HashMap;

use pmukit_core::Counter;

use super::{split_group_suffix, tags};
use crate::files::reader::{Radix, Reader};
use crate::files::{EventRecord, GroupRecord, LoadError, Location};

const TAGS: [&str; 4] = ["event", "mmcr0", "mmcr1", "mmcra"];

type Registers = [u64; 3];

/// Reads the mappings of events that have been read already.
pub(super) fn read(reader: &mut Reader, lines: &[Location]) -> Result<(), LoadError> {
    // `None` stands for a mapping whose errors have been reported.
    let mut mappings: HashMap<u64, (Option<Registers>, &Location)> = HashMap::new();
    let mut warnings = HashMap::new();
    for line in lines {
        reader.begin();
        let (values, _) = tags::read(reader, line, TAGS);
        let [code, mmcr0, mmcr1, mmcra] = std::array::from_fn(|tag| {
            let value = tags::required(reader, line, TAGS[tag], values[tag])?;
            reader.number::<u64>(line.narrow(value), Radix::Hex)
        });
        let registers = mmcr0.zip(mmcr1).zip(mmcra).map(|((zero, one), a)| [zero, one, a]);
        let Some(code) = code else { continue };
        let (first, place) = *mappings.entry(code).or_insert((registers, line));
        if registers.is_some() && first != registers {
            reader.warn(line.clone(), format!("{place} maps this event otherwise, and wins"));
            warnings.insert(code, reader.take_warnings());
        }
    }

    let mut events = std::mem::take(&mut reader.document.events);
    let has_groups = events.iter().any(|event| split_group_suffix(&event.name).is_some());
    let mut groups = Groups::default();
    // Numbered groups come first, so that an event such as CYCLES can join one.
    for numbered in [true, false] {
        for event in &mut events {
            let number = split_group_suffix(&event.name).map(|(_, number)| number);
            if number.is_some() != numbered {
                continue;
            }
            let code = event.selection.routes[0].code;
            event.warnings.extend(warnings.get(&code).into_iter().flatten().cloned());
            let Some(&(registers, location)) = mappings.get(&code) else {
                let message = "`event_mappings` lacks this event, so it cannot be counted";
                reader.begin();
                reader.warn(event.location.clone(), message);
                event.warnings.extend(reader.take_warnings());
                continue;
            };
            let Some(registers) = registers else { continue };
            let number = match number {
                Some(number) => number,
                None if has_groups => groups.first_with.get(&registers).copied().unwrap_or(0),
                // The PA6T's events are selected one by one.
                None => u32::try_from(code).unwrap_or(u32::MAX),
            };
            reader.spend(
                location.path(),
                event.name.len() * event.selection.routes[0].counters.len(),
            )?;
            groups.add(number, registers, event, location);
        }
    }
    reader.document.events = events;
    reader.document.groups = groups.records;
    Ok(())
}

#[derive(Default)]
struct Groups {
    records: Vec<GroupRecord>,
    positions: HashMap<(u32, Registers), usize>,
    first_with: HashMap<Registers, u32>,
}

impl Groups {
    fn add(&mut self, number: u32, registers: Registers, event: &EventRecord, at: &Location) {
        self.first_with.entry(registers).or_insert(number);
        let position = *self.positions.entry((number, registers)).or_insert(self.records.len());
        if position == self.records.len() {
            let [mmcr0, mmcr1, mmcra] = registers;
            let (name, members, location) = (String::new(), Vec::new(), at.clone());
            self.records.push(GroupRecord { number, name, mmcr0, mmcr1, mmcra, members, location });
        }
        let member = |counter: Counter| (counter, event.name.clone());
        self.records[position].members.extend(event.selection.routes.counters().iter().map(member));
    }
}
