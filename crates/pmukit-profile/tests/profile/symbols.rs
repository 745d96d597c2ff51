//! Which name an address gets, and what becomes of files that are stripped, changed or damaged.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::time::SystemTime;

use pmukit_core::ProcessId;
use pmukit_profile::{Collector, Grouping};
use proptest::prelude::*;

use crate::elf::{Elf, LINKED_AT, LOADED_AT, fields, load, mapping};
use crate::{collector, sample, seeded};

fn program() -> Elf {
    Elf::default().functions(&[("work", 0x100, 0x10)])
}

/// Samples offset 0x100, and checks its name and the one warning or lack of any.
#[track_caller]
fn check(prepare: impl FnOnce(&mut Collector, &Path), name: &str, warning: Option<&str>) {
    let (folder, mut collector) = (tempfile::tempdir().unwrap(), collector());
    collector.add_debug_folder(folder.path());
    prepare(&mut collector, folder.path());
    collector.sample(&sample(1, &[LOADED_AT + 0x100]), 1, 0);
    let profile = collector.finish();
    assert_eq!(profile.rows(0, Grouping::Symbol)[0].name, name);
    let warnings: Vec<_> = profile.warnings().collect();
    assert_eq!(warnings.len(), warning.iter().len(), "{warnings:?}");
    assert!(warning.is_none_or(|it| warnings[0].contains(it)), "{warnings:?}");
}

#[test]
fn a_symbol_covers_its_own_bytes_only() {
    let table: [(&[_], _); 9] = [
        (&[("first", 0x100, 1)], "first"),
        (&[("last", 0xf0, 0x11)], "last"),
        (&[("before", 0xf0, 0x10), ("after", 0x101, 8)], "app+0x100"),
        (&[("sizeless", 0xf0, 0)], "app+0x100"),
        (&[("label", 0x100, 0), ("sized", 0xf0, 0x20)], "sized"),
        (&[("outer", 0, 0x200), ("ended", 0x80, 8)], "outer"),
        (&[("inner", 0xf8, 0x10), ("outer", 0, 0x200)], "inner"),
        (&[("__libc_malloc", 0x100, 8), ("malloc@@GLIBC_2.2", 0x100, 8)], "malloc"),
        (&[("\x1b[2J</svg>\n", 0x100, 8)], "?[2J</svg>?"),
    ];
    for (functions, name) in table {
        check(
            |c, folder| load(c, folder, &Elf::default().functions(functions).bytes()),
            name,
            None,
        );
    }
}

#[test]
fn a_function_that_the_linker_discarded_names_nothing() {
    // A unit with a base address and a list of ranges, and a function with a name, start and size.
    let abbreviations =
        [&b"\x01\x11\x01\x11\x01\x55\x17\0\0"[..], b"\x02\x2e\0\x03\x08\x11\x01\x12\x07\0\0\0"];
    let end = LINKED_AT + 0x200;
    for (start, name) in [(LINKED_AT, "f"), (0, "app+0x100")] {
        let unit = fields(&[(2, 4), (4, 0), (1, 8), (1, 1), (8, 0), (4, 0)]);
        let function = fields(&[(1, 2), (2, b'f'.into()), (8, start), (8, end - start), (1, 0)]);
        let length = fields(&[(4, (unit.len() + function.len()) as u64)]);
        let elf = Elf::default()
            .section(".debug_abbrev", 1, 0, abbreviations.concat())
            .section(".debug_info", 1, 0, [length, unit, function].concat())
            .section(".debug_ranges", 1, 0, fields(&[(8, LINKED_AT), (8, end), (8, 0), (8, 0)]));
        check(|collector, folder| load(collector, folder, &elf.bytes()), name, None);
    }
}

#[test]
fn a_power_symbol_is_followed_through_its_descriptor() {
    const POWER: u8 = 21;
    // Sections are at address 0 here, so this symbol names the second descriptor.
    let functions = [("work", 24_u64.wrapping_sub(LINKED_AT), 0x10)];
    let descriptors = [0, 0, 0, LINKED_AT + 0x100, 0, 0].map(|word| (8, word));
    let mut bytes =
        Elf::default().functions(&functions).section(".opd", 1, 0, fields(&descriptors)).bytes();
    check(|collector, folder| load(collector, folder, &bytes), "app+0x100", None);
    bytes[18] = POWER;
    check(|collector, folder| load(collector, folder, &bytes), "work", None);
}

#[test]
fn a_debug_file_must_be_of_the_same_build() {
    for (id, name, warning) in
        [([0xab, 1, 2, 3], "work", None), ([9; 4], "app+0x100", Some("another build"))]
    {
        let prepare = |collector: &mut Collector, folder: &Path| {
            fs::create_dir_all(folder.join(".build-id/ab")).unwrap();
            let debug = program().build_id(id).bytes();
            fs::write(folder.join(".build-id/ab/010203.debug"), debug).unwrap();
            load(collector, folder, &Elf::default().build_id([0xab, 1, 2, 3]).bytes());
        };
        check(prepare, name, warning);
    }
}

#[test]
fn a_debug_link_without_a_build_id_goes_by_checksum() {
    let debug = program().bytes();
    let mut crc = flate2::Crc::new();
    crc.update(&debug);
    for (checksum, name, warning) in
        [(crc.sum(), "work", None), (!crc.sum(), "app+0x100", Some("another build"))]
    {
        let link = [&b"app.dbg\0"[..], &checksum.to_le_bytes()].concat();
        let prepare = |collector: &mut Collector, folder: &Path| {
            fs::write(folder.join("app.dbg"), &debug).unwrap();
            load(collector, folder, &Elf::default().section(".gnu_debuglink", 1, 0, link).bytes());
        };
        check(prepare, name, warning);
    }
}

#[cfg(unix)]
#[test]
fn only_the_file_that_ran_lends_symbols() {
    let other = Elf::default().functions(&[("another_build", 0x100, 0x10)]).bytes();
    let run = |collector: &mut Collector, folder: &Path| {
        load(collector, folder, &program().bytes());
        collector.sample(&sample(1, &[LOADED_AT + 0x100]), 1, 0);
        folder.join("app")
    };
    check(|c, folder| fs::remove_file(run(c, folder)).unwrap(), "work", None);
    check(|c, f| fs::write(run(c, f), &other).unwrap(), "app+0x100", Some("overwritten"));
    for (inode, mapped_at) in [(Some(0), None), (None, Some(SystemTime::UNIX_EPOCH))] {
        let prepare = |collector: &mut Collector, folder: &Path| {
            let mut mapping = mapping(&folder.join("app"));
            fs::write(&mapping.path, &other).unwrap();
            (mapping.inode, mapping.mapped_at) = (inode, mapped_at);
            collector.map(ProcessId(1), &mapping);
        };
        check(prepare, "app+0x100", Some("replaced"));
    }
}

#[test]
fn damage_is_a_warning_and_spares_what_is_whole() {
    let compressed = |kind, claimed, data: &[u8]| {
        let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::best());
        zlib.write_all(data).unwrap();
        let section = [fields(&[(8, kind), (8, claimed), (8, 1)]), zlib.finish().unwrap()].concat();
        program().section(".debug_info", 1, 0x800, section).bytes()
    };
    let whole = program().bytes();
    for (bytes, name, warning) in [
        (b"#!/bin/sh\n".to_vec(), "app+0x100", "not an ELF file"),
        (whole[..whole.len() - 1].to_vec(), "app+0x100", "past the end"),
        (
            program().section(".debug_info", 1, 0, vec![0xf0; 64]).bytes(),
            "work",
            "DWARF is damaged",
        ),
        (compressed(1, 1 << 40, b"small"), "work", "claims to inflate"),
        (compressed(1, 2 << 20, &vec![0; 2 << 20]), "work", "claims to inflate"),
        (compressed(2, 5, b"small"), "work", "other than zlib"),
    ] {
        check(|collector, folder| load(collector, folder, &bytes), name, Some(warning));
    }
}

proptest! {
    #![proptest_config(seeded())]
    #[test]
    fn no_damage_loses_a_sample(
        damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..12),
    ) {
        let mut bytes = program().build_id([1; 4]).section(".debug_info", 1, 0, vec![0; 16]).bytes();
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = byte;
        }
        let (folder, mut collector) = (tempfile::tempdir().unwrap(), collector());
        load(&mut collector, folder.path(), &bytes);
        collector.sample(&sample(1, &[LOADED_AT + 0x100]), 1, 0);
        prop_assert_eq!(collector.finish().rows(0, Grouping::Symbol)[0].own.samples, 1);
    }
}
