//! Valgrind's log and Callgrind's dumps, which here are one text.

#![no_main]

use libfuzzer_sys::fuzz_target;
use pmukit_valgrind::Ledger;

fuzz_target!(|input: &[u8]| {
    let in_pieces_of = |length: usize| {
        let mut ledger = Ledger::default();
        for piece in input.chunks(length) {
            ledger.feed_log(piece);
            ledger.feed_dumps(piece);
        }
        ledger.costs()
    };
    assert_eq!(in_pieces_of(usize::MAX), in_pieces_of(1 + input.len() % 61));
});
