//! What goes into a builder comes out of its table.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::*;
use crate::{Counter, CounterSet, EventFlags, RegisterAddress, Route, Selection, Tagging};

fn builder_of<S: AsRef<str>>(names: &[S]) -> TableBuilder {
    let mut builder = TableBuilder::new();
    for (code, name) in (0..).zip(names) {
        builder.add(Event::new(name.as_ref(), Route::new(code, 0).into()));
    }
    builder
}

#[test]
fn every_field_survives() {
    let changes: [fn(&mut Event<'_>); 18] = [
        |e| e.selection = Selection::default(),
        |e| e.selection.filter.threshold = 0xff,
        |e| e.selection.filter.invert = true,
        |e| e.selection.filter.edge = true,
        |e| e.selection.filter.equal = true,
        |e| e.selection.filter.any_thread = true,
        |e| e.selection.filter.in_transaction = true,
        |e| e.selection.filter.checkpointed = true,
        |e| e.selection.filter.pin_control = true,
        |e| e.selection.alone = true,
        |e| e.selection.extra = Some(0),
        |e| e.selection.counters_without_smt = Some(CounterSet::first(8, 3)),
        |e| e.selection.tagging = Tagging { tags: 1, pebs_enable: 2, pebs_matrix_vert: 3 },
        |e| e.selection.routes.push(Route::new(u64::MAX, u32::MAX)).unwrap(),
        |e| e.selection.routes[0].register = Some(RegisterAddress(0x1a6)),
        |e| e.flags = EventFlags::all(),
        |e| e.mask_group = 3,
        |e| (e.minimum_period, e.default_period) = (500, 2_000_003),
    ];
    let plain = Event::new("Mixed.Case", Route::new(0x3c, 1).into());
    let mut all = plain;
    for change in changes.into_iter().rev() {
        let mut one = plain;
        change(&mut one);
        change(&mut all);
        for event in [one, all] {
            let mut builder = TableBuilder::new();
            builder.add(event);
            assert_eq!(builder.build().get(EventId(0)), Some(event));
        }
    }
}

#[test]
fn names_are_found_in_any_case_and_at_any_length() {
    let names: Vec<String> = (0..3000).map(|n| format!("Ev{n}.{}", "m".repeat(n % 120))).collect();
    let table = builder_of(&names).build();
    for name in &names {
        let id = table.find(&name.to_ascii_uppercase()).unwrap();
        assert_eq!(table.name(id), Some(name.as_str()));
        let (event, mask) = name.split_once('.').unwrap();
        assert_eq!(table.find_mask(&event.to_ascii_lowercase(), mask), Some(id));
        assert_eq!(table.find(&format!("{name}x")), None);
    }
    assert_eq!(EventTable::default().find(""), None);
    assert_eq!(table.get(EventId(3000)), None);
}

#[test]
fn names_that_all_hash_alike_are_still_found() {
    // '[' and '{' differ only in the bit that the hash ignores.
    let name = |n: u32| (0..8).map(|bit| if n >> bit & 1 == 1 { '[' } else { '{' }).collect();
    let names: Vec<String> = (0..255).map(name).collect();
    let table = builder_of(&names).build();
    for name in &names {
        assert_eq!(table.find(name).and_then(|id| table.name(id)), Some(name.as_str()));
    }
    assert_eq!(table.find(&name(255)), None);
}

#[test]
fn masks_are_the_rows_under_a_name() {
    let table = builder_of(&["a_b.x", "A.z", "a", "a.Y.w", "AB.x", "a-", "A.Z"]).build();
    let names = |event| table.masks(event).map(|(_, mask)| mask.name).collect::<Vec<_>>();
    assert_eq!(names("a"), ["a.Y.w", "A.z"]);
    assert_eq!(names("A.y"), ["a.Y.w"]);
    assert!(names("b").is_empty());
    assert_eq!(table.by_code(1).map(|(_, event)| event.name).collect::<Vec<_>>(), ["A.z"]);
}

#[test]
fn groups_refer_to_rows() {
    let counter = |n| Counter::general(n).unwrap();
    let registers = GroupRegisters { mmcr0: 1, mmcr1: u64::MAX, mmcra: 3 };
    let mut builder = builder_of(&["PM_INST", "PM_CYC"]);
    builder.add_group(7, registers, [(counter(3), "pm_cyc"), (counter(0), "PM_INST")]).unwrap();
    builder.add_group(2, GroupRegisters::default(), []).unwrap();
    assert!(builder.add_group(9, registers, [(counter(0), "PM_NONE")]).is_err());

    let table = builder.build();
    let groups: Vec<_> = table.groups().collect();
    assert_eq!(groups.iter().map(|group| group.number).collect::<Vec<_>>(), [2, 7]);
    assert_eq!(groups[1].registers, registers);
    let members: Vec<_> = groups[1].members().map(|(n, id)| (n, table.name(id).unwrap())).collect();
    assert_eq!(members, [(counter(0), "PM_INST"), (counter(3), "PM_CYC")]);
}

#[test]
fn packed_tables_share_what_is_equal() {
    let (first, second) = (builder_of(&["A", "B"]), builder_of(&["A", "C", "D"]));
    let (bytes, offsets) = TableBuilder::pack([&first, &second, &first]);
    assert_eq!(offsets[0], offsets[2]);
    let bytes = bytes.leak();
    assert!(EventTable::from_packed(bytes, offsets[1]).iter().eq(second.build().iter()));
    assert!(EventTable::from_packed(bytes, u32::MAX).is_empty());
}
