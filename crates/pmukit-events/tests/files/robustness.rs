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
    let ways: [(&str, Save); 8] = [
        ("CRLF", |text| text.replace('\n', "\r\n").into()),
        ("CR", |text| text.replace('\n', "\r").into()),
        ("byte-order mark", |text| format!("\u{feff}{text}").into()),
        ("no last newline", |text| text.trim_end().into()),
        ("trailing blanks", |text| text.replace('\n', " \t\n").into()),
        ("spaces for tabs", |text| text.replace('\t', "    ").into()),
        ("indented", |text| format!("  {}", text.replace('\n', "\n  ")).into()),
        ("empty lines", |text| format!("\n{}", text.replace('\n', "\n\n")).into()),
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

#[test]
fn bytes_that_are_not_utf_8_are_an_error_at_their_place_unless_they_are_in_prose() {
    for (name, text, line, is_usable) in [
        ("m.json", "[\n{\"MetricName\": \"caf~\", \"MetricExpr\": \"1\"}]", 2, false),
        ("G.txt", "EVENTSET\nPMC0 A\nMETRICS\nCaf~ PMC0\n", 4, false),
        ("G.txt", "EVENTSET\nPMC0 A\nMETRICS\nA PMC0\nLONG\nCaf~\n", 6, true),
        ("t.txt", "# Caf~\nEVENT_A 0x1 PMC\n", 1, true),
    ] {
        let latin_1 = text.bytes().map(|byte| if byte == b'~' { 0xe9 } else { byte }).collect();
        let document = try_load_bytes(&[(name, latin_1)]).unwrap();
        let [fault] = document.diagnostics() else { panic!("{document:?}") };
        assert!(fault.message.contains("UTF-8") && fault.location.line() == line, "{fault}");
        assert_eq!(document.without_errors().is_ok(), is_usable, "{text}");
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
