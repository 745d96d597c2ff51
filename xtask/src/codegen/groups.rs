//! Adds OProfile's names to a POWER table whose groups come from elsewhere.
//!
//! The two number their groups differently, so groups are paired by what they are.

use pmukit_core::table::GroupRegisters;
use pmukit_core::{Counter, CounterSet, EventFlags, Route};

use crate::event_data::source::{Group, Row, Source};

/// Added to the number of a group that only OProfile has, to keep it apart from the table's own.
const FOREIGN_GROUPS: u32 = 1000;

pub(super) fn add_names(table: &mut Source, other: &Source) {
    let own = table.clone();
    for group in &other.groups {
        let by_registers = |known: &Group| selecting(known.registers) == selecting(group.registers);
        let by_members = |known: &Group| known.members.iter().all(|m| group.members.contains(m));
        let twin = (own.groups.iter().position(|known| by_registers(known) && by_members(known)))
            .or_else(|| own.groups.iter().position(by_registers))
            .or_else(|| own.groups.iter().position(by_members));

        let mut members = Vec::new();
        for (counter, name) in group.members.iter().filter(|(_, name)| own.get(name).is_none()) {
            // OProfile's codes are its own, so the table's name for the event has a better route.
            let synonyms = twin.map_or(group, |twin| &own.groups[twin]).members.iter();
            let synonyms = synonyms.filter(|(on, _)| on == counter).map(|(_, name)| name.as_str());
            let synonyms = synonyms.chain((name == "CYCLES").then_some("PM_CYC"));
            let rows = synonyms.filter_map(|name| own.get(name)).chain(other.get(name));
            let mut routes = rows.filter_map(|row| route_on(row, *counter));
            if let (Some(route), Some(row)) = (routes.next(), other.get(name)) {
                add_route(table, row, route);
                members.push((*counter, name.clone()));
            }
        }
        match twin {
            Some(twin) => table.groups[twin].members.extend(members),
            None if members.is_empty() => {}
            None => table.groups.push(Group {
                number: FOREIGN_GROUPS + group.number,
                registers: group.registers,
                members,
            }),
        }
    }
}

/// Without the bits for privilege, interrupts and sampling, which sources set as they like.
fn selecting(registers: GroupRegisters) -> GroupRegisters {
    GroupRegisters { mmcr0: registers.mmcr0 & 0x1f3e, mmcra: registers.mmcra & !1, ..registers }
}

fn route_on(row: &Row, counter: Counter) -> Option<Route> {
    let route = row.facts.selection.routes.iter().find(|route| route.counters.contains(counter))?;
    Some(Route { counters: CounterSet::from(counter), ..*route })
}

fn add_route(table: &mut Source, row: &Row, route: Route) {
    let Some(known) = table.get_mut(&row.name) else {
        let mut row = row.clone();
        row.facts.selection.routes = route.into();
        row.facts.flags |= EventFlags::ALIAS;
        return table.add(row);
    };
    let routes = &mut known.facts.selection.routes;
    if (routes.counters() & route.counters).is_empty() {
        routes.push(route).expect("there is room for a route on each of eight counters");
    }
}
