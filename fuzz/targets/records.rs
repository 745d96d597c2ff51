//! perf_event's ring buffer and the records in it.
//!
//! An input is the bytes that wait in the ring. They are drained from two starting points, of which
//! one makes both the ring and its counters wrap.

#![no_main]

use std::sync::atomic::{AtomicU64, Ordering};

use libfuzzer_sys::fuzz_target;
use pmukit_core::sample::Machine;
use pmukit_perf::sampling::{Layout, Record, Ring};

const ROOM: usize = 256;

fuzz_target!(|input: &[u8]| {
    let words = input.as_chunks().0;
    let (records, whole) = drain(words, 0);
    assert_eq!(drain(words, u64::MAX - 23), (records.clone(), whole));
    assert_eq!(whole, records.concat() == words.as_flattened());
    records.iter().for_each(|record| check(record));
    check(input);
});

fn drain(words: &[[u8; 8]], start: u64) -> (Vec<Vec<u8>>, bool) {
    let mut data: Vec<_> = words.iter().map(|&word| u64::from_ne_bytes(word).into()).collect();
    let length = words.len().next_power_of_two();
    data.resize_with(length, AtomicU64::default);
    data.rotate_right((start / 8 % length as u64) as usize);

    let end = start.wrapping_add(size_of_val(words) as u64);
    let ring = Ring { head: &end.into(), tail: &start.into(), data: &data };
    let mut records = Vec::new();
    let whole = ring.drain(&mut [0; ROOM], |record| records.push(record.to_vec()));
    assert_eq!(ring.tail.load(Ordering::Relaxed), end, "the space is freed");
    (records, whole)
}

fn check(bytes: &[u8]) {
    let layout_of = |id: u64| {
        let period = (id & 1 == 0).then_some(1000);
        let user_stack =
            [None, Some(Machine::X86_64), Some(Machine::Arm64)].get(id as usize / 4)?;
        Some(Layout { event: 0, period, call_chain: id & 2 != 0, user_stack: *user_stack })
    };
    match Record::parse(bytes, layout_of, &mut Vec::new()) {
        Some(Record::Sample { sample, kernel_frames, .. }) => {
            assert!(size_of_val(sample.call_chain) < bytes.len());
            assert!(kernel_frames <= sample.call_chain.len() + 1);
        }
        Some(Record::Mapping { addresses, path, .. }) => {
            assert!(addresses.start <= addresses.end && !path.contains(&0));
        }
        _ => {}
    }
}
