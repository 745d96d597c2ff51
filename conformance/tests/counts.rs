//! Every upstream description loads without an error, and holds as many records as its own tools
//! find in it. `pmukit check --json` prints these same counts.

use pmukit::files::{self, Document, MapFile};
use pmukit_conformance::{Row, read_tsv, reference_data};

/// How `document` differs from what `row` expects.
fn differences(document: &Document, row: &Row) -> Vec<String> {
    let counts = document.counts();
    let spelt = |count: Option<usize>| count.map_or("-".into(), |count| count.to_string());
    let found = [
        ("format", document.format().to_string()),
        ("events", spelt(counts.events)),
        ("unit_masks", spelt(counts.unit_masks)),
        ("groups", spelt(counts.groups)),
        ("metrics", spelt(counts.metrics)),
        ("distinct_names", spelt(counts.distinct_names)),
        ("mask_entries", spelt(counts.mask_entries)),
    ];
    let differing = found.into_iter().filter(|(column, value)| row[*column] != *value);
    differing.map(|(column, value)| format!("{column} is {value}, not {}", row[column])).collect()
}

#[test]
fn every_description_has_the_expected_counts() {
    let Some(upstream) = reference_data().map(|data| data.join("upstream")) else { return };
    let rows = read_tsv(upstream.join("expected-counts.tsv"));
    assert!(!rows.is_empty());
    let mut failures = Vec::new();
    for row in &rows {
        let faults =
            match files::load(upstream.join(&row["path"])).and_then(Document::without_errors) {
                Ok(document) => {
                    let table = document.table();
                    let lost =
                        document.events().iter().filter(|event| table.find(&event.name).is_none());
                    let lost = lost.map(|event| format!("{} is not in the table", event.name));
                    differences(&document, row).into_iter().chain(lost).collect()
                }
                Err(error) => vec![error.to_string()],
            };
        failures.extend(faults.into_iter().map(|fault| format!("{}: {fault}", row["path"])));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn map_files_lead_to_the_right_description() {
    let Some(upstream) = reference_data().map(|data| data.join("upstream")) else { return };
    let linux = "linux/tools/perf/pmu-events/arch";
    for (folder, identity, expected) in [
        ("intel", "GenuineIntel-6-55-4", "SKX/events/skylakex_core.json"),
        ("intel", "GenuineIntel-6-55-7", "CLX/events/cascadelakex_core.json"),
        ("intel", "GenuineIntel-6-2E-6", "NHM-EX/events/NehalemEX_core.json"),
        (&format!("{linux}/x86"), "AuthenticAMD-23-1-2", "amdzen1"),
        (&format!("{linux}/x86"), "AuthenticAMD-23-31-0", "amdzen2"),
        (&format!("{linux}/x86"), "AuthenticAMD-25-11-1", "amdzen4"),
        (&format!("{linux}/arm64"), "midr-413fd0c1", "arm/neoverse-n1"),
        (&format!("{linux}/powerpc"), "pvr-004e1202", "power9"),
    ] {
        let map = MapFile::load(upstream.join(folder).join("mapfile.csv")).unwrap();
        let row = map.matching(identity.parse().unwrap()).find(|row| row.kind == "core");
        assert_eq!(row.map(|row| &*row.path), Some(expected), "{identity}");
    }
}
