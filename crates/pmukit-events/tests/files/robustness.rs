//! Every format, saved in other ways and damaged at random.

use pmukit_events::files::Document;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::{Fixture, json, likwid, load, metrics, oprofile, papi, rows, try_load_bytes};

const FIXTURES: &[Fixture] = &[
    json::INTEL_EVENTS,
    json::INTEL_METRICS,
    json::INTEL_LATENCY,
    json::LINUX,
    json::MAP,
    oprofile::X86,
    oprofile::POWER,
    papi::POWER,
    papi::PRESETS,
    likwid::EVENTS,
    likwid::GROUP,
];

/// All that a user can learn from a document, but for places.
fn contents(document: &Document) -> String {
    let descriptions: Vec<_> = document.row_descriptions().collect();
    let faults: Vec<_> = document.diagnostics().iter().map(|fault| &fault.message).collect();
    let records = (rows(&document.table()), metrics(document), document.latencies());
    format!("{:#?}", (document.format(), document.counts(), records, descriptions, faults))
}

#[test]
fn each_way_of_saving_a_file_loads_as_the_clean_one_does() {
    type Save = fn(&str) -> Vec<u8>;
    let ways: [(&str, Save); 9] = [
        ("CRLF", |text| text.replace('\n', "\r\n").into()),
        ("CR", |text| text.replace('\n', "\r").into()),
        ("byte-order mark", |text| format!("\u{feff}{text}").into()),
        ("no last newline", |text| text.trim_end().into()),
        ("trailing blanks", |text| text.replace('\n', " \t\n").into()),
        ("spaces for tabs", |text| text.replace('\t', "    ").into()),
        ("indented", |text| format!("  {}", text.replace('\n', "\n  ")).into()),
        ("empty lines", |text| format!("\n{}", text.replace('\n', "\n\n")).into()),
        ("Latin-1 in a comment", |text| match text.split_once(" A comment") {
            Some((before, after)) => [before.as_bytes(), b" caf\xe9", after.as_bytes()].concat(),
            None => text.into(),
        }),
    ];
    for fixture in FIXTURES {
        let clean = contents(&load(fixture));
        for (way, save) in ways {
            let saved: Vec<_> = fixture.iter().map(|&(path, text)| (path, save(text))).collect();
            assert_eq!(
                contents(&try_load_bytes(&saved).unwrap()),
                clean,
                "{way}: {}",
                fixture[0].0
            );
        }
    }
}

/// Text that means something to some parser, or that is awkward for all of them.
const SPLICES: &[&str] = &[
    "",
    "\n",
    " ",
    ",",
    ":",
    "#",
    "##",
    "\"",
    "'",
    "\\",
    "{",
    "}",
    "[",
    "]",
    "(",
    "|",
    "=",
    "é",
    "\u{a0}",
    "0",
    "-1",
    "0x",
    "255",
    "99999999999999999999",
    "0xffffffffffffffff",
    "null",
    "_GRP",
    "extra:",
    "include:i386/new\n",
    "{ counter 0 }\n",
    "Fixed counter 40",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_damage_makes_a_parser_panic(
        fixture in select(FIXTURES),
        edits in prop::collection::vec((any::<Index>(), any::<Index>(), 0..12usize, select(SPLICES)), 1..6),
    ) {
        let mut files: Vec<(&str, Vec<u8>)> = fixture.iter().map(|&(path, text)| (path, text.into())).collect();
        for (file, place, length, splice) in edits {
            let bytes = &mut file.get_mut(&mut files).1;
            let start = place.index(bytes.len() + 1);
            bytes.splice(start..bytes.len().min(start + length), splice.bytes());
        }
        if let Ok(document) = try_load_bytes(&files) {
            contents(&document);
            for fault in document.diagnostics() {
                let (line, span) = (fault.location.line_span(), fault.location.span());
                prop_assert!(line.start <= span.start && span.start <= line.end, "{fault}");
                prop_assert!(fault.location.file_text().get(span).is_some(), "{fault}");
            }
        }
    }
}
