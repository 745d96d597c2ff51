//! The CPUs that count in groups, over a made-up table.

use pmukit_core::table::{EventTable, GroupRegisters, TableBuilder};
use pmukit_core::{Counter, CounterSet, Event, Family, Privilege, Request, Route};
use pmukit_power::{Clash, EncodeError, MMCR0, MMCR1, PlaceError};

use crate::{final_value, pmu};

/// A number, MMCR1, and each counter's event.
type Group<'a> = (u32, u64, &'a [(u8, &'a str)]);

fn table(groups: &[Group<'_>]) -> EventTable {
    let mut builder = TableBuilder::new();
    for name in ["PM_CYC", "LOADS", "STORES", "RUN", "ORPHAN"] {
        builder.add(Event::new(name, Route::new(0, 0).into()));
    }
    for &(number, mmcr1, members) in groups {
        let members = members.iter().map(|&(n, name)| (Counter::general(n).unwrap(), name));
        let registers = GroupRegisters { mmcr0: 0x0400_c51f, mmcr1, mmcra: 0x2000 };
        builder.add_group(number, registers, members).unwrap();
    }
    builder.build()
}

fn two_groups() -> EventTable {
    table(&[
        (3, 0x30, &[(0, "PM_CYC"), (1, "LOADS"), (5, "RUN")]),
        (7, 0x70, &[(0, "STORES"), (2, "PM_CYC"), (3, "PM_CYC")]),
    ])
}

/// Names take perf's `:u` and `:k`.
fn requests(table: &EventTable, names: &str) -> Vec<Request> {
    let request = |text: &str| {
        let (name, level) = text.split_once(':').unwrap_or((text, ""));
        let mut request = Request::default();
        request.event = table.find(name);
        request.privilege = match level {
            "u" => Privilege::USER,
            "k" => Privilege::KERNEL,
            _ => Privilege::default(),
        };
        request
    };
    names.split(' ').map(request).collect()
}

/// The group, the counters, MMCR0 and MMCR1.
type Outcome = Result<(u16, Vec<u8>, u64, u64), PlaceError>;

fn check(family: Family, table: &EventTable, names: &str, busy: u32, expected: Outcome) {
    let (pmu, requests) = (pmu(family), requests(table, names));
    let outcome = pmu.place(&requests, CounterSet::new(busy, 0), table).map(|placement| {
        let program = pmu.program(&requests, &placement, table).unwrap();
        let counters = placement.slots.iter().map(|slot| slot.counter.number()).collect();
        let value = |register| final_value(&program, register);
        (placement.group.unwrap().0, counters, value(MMCR0), value(MMCR1))
    });
    assert_eq!(outcome, expected, "{names}");
}

#[test]
fn the_first_group_that_holds_all_is_taken_with_our_freeze_bits() {
    let table = two_groups();
    let check = |names, busy, expected| check(Family::Ppc970, &table, names, busy, expected);
    check("LOADS PM_CYC", 0, Ok((3, vec![1, 0], 0x51f, 0x30)));
    check("PM_CYC:u STORES:u", 0, Ok((7, vec![2, 0], 0x4000_051f, 0x70)));
    check("PM_CYC:k", 0b101, Ok((7, vec![3], 0x2000_051f, 0x70)));
    check("LOADS LOADS", 0, Ok((3, vec![1, 1], 0x51f, 0x30)));
    check("LOADS STORES", 0, Err(Clash::NoCommonGroup.into()));
    check("LOADS", 0b10, Err(Clash::NoCommonGroup.into()));
    check("LOADS:u PM_CYC:k", 0, Err(Clash::Privilege.into()));
    check(
        "LOADS ORPHAN",
        0,
        Err(PlaceError::Invalid { request: 1, error: EncodeError::InNoGroup }),
    );
}

#[test]
fn counters_that_never_freeze_take_no_event_that_excludes_anything() {
    let refused = PlaceError::Invalid { request: 0, error: EncodeError::OnlyOnUnstoppable };
    check(Family::Power6, &two_groups(), "RUN:u", 0, Err(refused));
    check(Family::Power6, &two_groups(), "RUN", 0, Ok((3, vec![5], 0x51f, 0x30)));
    check(Family::Power7, &two_groups(), "RUN:u", 0, Ok((3, vec![5], 0x4000_051f, 0x30)));
}

#[test]
fn equal_pa6t_mappings_count_together() {
    let table = table(&[
        (0x10, 0xaa, &[(0, "PM_CYC")]),
        (0x12, 0xaa, &[(2, "LOADS")]),
        (0x23, 0xbb, &[(3, "STORES")]),
    ]);
    check(Family::Pa6t, &table, "LOADS PM_CYC", 0, Ok((1, vec![2, 0], 0x0400_c51f, 0xaa)));
    check(Family::Pa6t, &table, "LOADS STORES", 0, Err(Clash::NoCommonGroup.into()));
}

#[test]
fn mmcr1_decodes_to_its_groups_members() {
    let table = two_groups();
    let decoded = pmu(Family::Power5).decode(MMCR1, 0x70, &table);
    let names =
        decoded.events.iter().map(|event| table.name(event.request.event.unwrap()).unwrap());
    assert_eq!(names.collect::<Vec<_>>(), ["STORES", "PM_CYC", "PM_CYC"]);
}

#[test]
fn no_two_fields_of_a_register_overlap() {
    use Family::*;
    for family in [Ppc970, Power4, Power5, Power6, Power7, Power8, Power9, Power10, Pa6t] {
        let pmu = pmu(family);
        for register in pmu.all_registers() {
            let fields = pmu.decode(register, 0, &EventTable::default()).fields;
            let apart = fields.windows(2).all(|pair| pair[0].field.high() < pair[1].field.low());
            assert!(apart && !fields.is_empty(), "{family:?} {register}");
        }
    }
}
