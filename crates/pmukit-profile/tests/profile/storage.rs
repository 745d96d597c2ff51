//! Writing, replacing and reading pprof files, sound and otherwise.

use std::io::{Read, Write};

use pmukit_core::ProcessId;
use pmukit_core::sample::SampleLoss;
use pmukit_profile::{Collector, Grouping, Mapping, Profile};
use proptest::prelude::*;

use crate::{collector, folded, sample, seeded};

fn profile() -> Profile {
    let mut collector = collector();
    collector.map(ProcessId(1), &Mapping::new(0x1000..0x2000, 0x500, "[a]"));
    collector.sample(&sample(1, &[0x1010, 0x1021]), 7, 0);
    collector.add_loss(SampleLoss::new(3, 2));
    collector.warn("a caveat");
    collector.finish()
}

fn written(profile: &Profile) -> Vec<u8> {
    let mut file = Vec::new();
    profile.write(&mut file).unwrap();
    file
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(bytes).unwrap();
    gzip.finish().unwrap()
}

/// The strings "" and "samples", and one column with that name.
const COUNTS: &[u8] = b"\x32\x00\x32\x07samples\x0a\x02\x08\x01";

#[test]
fn what_is_written_is_read_back() {
    let original = profile();
    let read = Profile::read(written(&original).as_slice()).unwrap();
    assert_eq!(read, original);
    assert_eq!(read.loss(), SampleLoss::new(3, 2));
    assert_eq!(read.warnings().collect::<Vec<_>>(), ["a caveat"]);
    assert_eq!(folded(&read), ["[a]+0x520;[a]+0x510 1"]);
}

#[test]
fn thousands_of_events_are_read_back() {
    let names: Vec<_> = (0..2000).map(|event| format!("e{event}")).collect();
    let mut collector = Collector::new(names.iter().map(|name| (&**name, "count")));
    for event in 0..names.len() {
        let mut sample = sample(1, &[0x10]);
        sample.event = event;
        collector.sample(&sample, event as u64 + 1, 0);
    }
    let read = Profile::read(written(&collector.finish()).as_slice()).unwrap();
    assert!(read.events().iter().map(|event| event.total.weight).eq(1..=2000));
}

/// Reading allows 500 bytes of memory for each in the file, and these stacks shrink the most.
#[test]
fn the_deepest_and_most_alike_stacks_are_no_bomb() {
    let size_with = |depths: std::ops::Range<usize>| {
        let mut collector = collector();
        collector.map(ProcessId(1), &Mapping::new(0x1000..0x2000, 0, "[a]"));
        depths.for_each(|depth| collector.sample(&sample(1, &vec![0x1002; depth]), 1, 0));
        written(&collector.finish()).len()
    };
    let (in_memory, in_file) = (100 * (4096 + 200), size_with(3896..4096) - size_with(3896..3996));
    assert!(in_memory < 250 * in_file, "{in_file}");
}

/// Every later release must pass this. The expected counts are those of `go tool pprof -top`.
#[test]
fn a_profile_of_release_0_1_0_still_opens() {
    let profile = Profile::read(&include_bytes!("written-by/0.1.0.pb.gz")[..]).unwrap();
    let events = profile.events().iter().map(|it| (&*it.name, &*it.unit, it.total.samples));
    let expected = [("cpu-clock:u", "nanoseconds", 145), ("page-faults/period=50/u", "count", 9)];
    assert_eq!(events.collect::<Vec<_>>(), expected);
    assert_eq!(profile.events()[1].total.weight, 450);
    for (grouping, rank, name, source, own, inclusive) in [
        (Grouping::Symbol, 0, "words::count", None, 72, 74),
        (Grouping::Symbol, 2, "core::slice::sort::unstable::quicksort::quicksort", None, 15, 17),
        (Grouping::InlinedSymbol, 0, "words::scramble", None, 50, 50),
        (Grouping::Line, 1, "words::scramble", Some(("demo/words.rs", 9)), 21, 21),
    ] {
        let row = &profile.rows(0, grouping)[rank];
        assert_eq!((&*row.name, row.module, row.source), (name, "words", source));
        assert_eq!((row.own.samples, row.inclusive.samples), (own, inclusive));
    }
    let inlined =
        |line: &String| line.starts_with("words;") && line.contains("generate;words::scramble");
    assert!(folded(&profile).iter().any(inlined));
}

#[test]
fn another_writer_may_use_any_ids_no_gzip_and_empty_stacks() {
    let location_99_at_0x20 = b"\x22\x04\x08\x63\x18\x20";
    let samples = b"\x12\x04\x08\x63\x10\x05\x12\x02\x10\x02";
    let profile =
        Profile::read([COUNTS, location_99_at_0x20, samples].concat().as_slice()).unwrap();
    assert_eq!(folded(&profile), ["[unknown] 2", "[unknown]+0x20 5"]);
    assert_eq!(profile.rows(0, Grouping::Module)[0].own.samples, 7);
}

#[test]
fn a_bad_file_is_refused_with_its_fault() {
    let whole = written(&profile());
    let with = |rest: &[u8]| [COUNTS, rest].concat();
    for (bytes, fault) in [
        (Vec::new(), "it is empty"),
        (b"PERFILE2".to_vec(), "perf report"),
        (b"main;work 12\n".to_vec(), "bad protobuf at byte"),
        (whole[..whole.len() - 5].to_vec(), "gzip"),
        (b"\x32\x00".to_vec(), "not a CPU profile"),
        (with(b"\x12\x04\x08\x09\x10\x01"), "location 9 is used but missing"),
        (with(b"\x22\x02\x08\x01\x22\x02\x08\x01"), "location id 1 is reserved or repeated"),
        (with(b"\x2a\x04\x08\x01\x10\x09"), "string 9 is used but missing"),
        (with(b"\x12\x00"), "not one value a column"),
        (with(b"\x12\x0b\x10\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), "negative"),
        (with(&[&b"\x12\x80\x80\x80\x01"[..], &vec![0; 2 << 20]].concat()), "over 1 MiB"),
        (gzip(&vec![0; 1 << 20]).repeat(300), "bad protobuf at byte 0"),
        (gzip(&b"\x0a\x00".repeat(1 << 20)).repeat(300), "times its size in memory"),
    ] {
        let error = Profile::read(bytes.as_slice()).unwrap_err().to_string();
        assert!(error.contains(fault), "{error} lacks {fault}");
    }
}

proptest! {
    #![proptest_config(seeded())]
    #[test]
    fn a_damaged_profile_is_refused_or_adds_up(
        damage in prop::collection::vec((any::<prop::sample::Index>(), 0..12_u8), 1..3),
    ) {
        let mut bytes = Vec::new();
        flate2::read::GzDecoder::new(written(&profile()).as_slice()).read_to_end(&mut bytes)?;
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = byte;
        }
        if let Ok(profile) = Profile::read(bytes.as_slice()) {
            folded(&profile);
            let own: u64 = profile.rows(0, Grouping::Line).iter().map(|row| row.own.samples).sum();
            prop_assert_eq!(own, profile.events()[0].total.samples);
        }
    }
}
