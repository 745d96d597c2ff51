//! pprof files: read, reported on in every way, and written back.

#![no_main]

use std::io;

use libfuzzer_sys::fuzz_target;
use pmukit_profile::Grouping::{InlinedSymbol, Line, Module, Process, Symbol, Thread};
use pmukit_profile::{Inlined, Profile};

fuzz_target!(|input: &[u8]| {
    let Ok(profile) = Profile::read(input) else { return };
    let _ = (profile.loss(), profile.duration(), profile.warnings().count());
    for (position, event) in profile.events().iter().enumerate() {
        for grouping in [Symbol, InlinedSymbol, Module, Line, Thread, Process] {
            let rows = profile.rows(position, grouping);
            let own = rows.iter().fold(0, |sum, row| row.own.samples.saturating_add(sum));
            assert_eq!(own, event.total.samples, "each sample is in one row");
            for row in rows {
                assert!((row.own.weight..=event.total.weight).contains(&row.inclusive.weight));
            }
        }
        for inlined in [Inlined::Shown, Inlined::Hidden] {
            profile.write_folded(position, inlined, io::sink()).unwrap();
            profile.write_folded_above(0.1, position, inlined, io::sink()).unwrap();
        }
        if let Some(function) = profile.rows(position, InlinedSymbol).first() {
            let callers = profile.neighbours(position, function, Inlined::Shown).callers;
            let spots = profile.annotate(position, function);
            let parts =
                callers.iter().map(|it| it.inclusive).chain(spots.iter().map(|it| it.inclusive));
            parts.for_each(|part| assert!(part.weight <= function.inclusive.weight));
        }
    }
    let mut written = Vec::new();
    profile.write(&mut written).unwrap();
    assert_eq!(Profile::read(written.as_slice()).unwrap(), profile);
});
