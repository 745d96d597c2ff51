//! Description files in every format, from detection to encodings and metrics.
//!
//! An input is a few files, each after a line `==> NAME <==`, as `tail -v -n +1` prints them. The
//! first is loaded, or the folder if that file is empty.

#![no_main]

use std::fs;
use std::path::Path;

use libfuzzer_sys::fuzz_target;
use pmukit::Target;
use pmukit::metrics::Catalogue;
use pmukit_events::files::{Document, Location, load};
use pmukit_events::strings::Syntax;

/// Names that mean something to a parser. Any other stands for the first.
const NAMES: [&str; 10] = [
    "file",
    "events",
    "unit_masks",
    "event_mappings",
    "groups",
    "a.json",
    "b.json",
    "A.txt",
    "../base/events",
    "../base/unit_masks",
];

fuzz_target!(|input: &[u8]| {
    if includes_from_outside(input) {
        return;
    }
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("i386/new");
    fs::create_dir_all(&folder).unwrap();
    fs::create_dir(root.path().join("i386/base")).unwrap();

    let files = split(input);
    let Some((first, contents)) = files.first() else { return };
    let path = if contents.is_empty() { folder.clone() } else { folder.join(first) };
    for (name, contents) in &files {
        fs::write(folder.join(name), contents).unwrap();
    }
    match load(&path) {
        Ok(document) => check(&document, &path),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});

fn includes_from_outside(input: &[u8]) -> bool {
    String::from_utf8_lossy(input).split("include:").skip(1).any(|rest| {
        let folder = rest.lines().next().unwrap_or_default();
        folder.trim_start().starts_with('/') || folder.contains("..")
    })
}

fn split(input: &[u8]) -> Vec<(&'static str, Vec<u8>)> {
    let mut files: Vec<(_, Vec<u8>)> = Vec::new();
    for line in input.split_inclusive(|&byte| byte == b'\n') {
        let heading = line.strip_prefix(b"==> ").and_then(|rest| rest.strip_suffix(b" <==\n"));
        match (heading, files.last_mut()) {
            (Some(heading), _) => {
                let name = NAMES.into_iter().find(|name| name.as_bytes() == heading);
                files.push((name.unwrap_or(NAMES[0]), Vec::new()));
            }
            (None, Some((_, contents))) => contents.extend(line),
            (None, None) => files.push((NAMES[0], line.into())),
        }
    }
    files
}

fn check(document: &Document, path: &Path) {
    document.diagnostics().iter().for_each(|fault| check_place(&fault.location));
    document.metrics().iter().for_each(|metric| check_place(&metric.formula.location));
    document.row_descriptions().for_each(drop);
    let table = document.table();
    for (_, event) in table.iter() {
        assert!(table.find(event.name).is_some(), "{} is listed but not found", event.name);
    }
    if document.has_errors() {
        return;
    }
    if !document.metrics().is_empty() {
        let skylake = Target::named("skylake").unwrap();
        let mut catalogue = Catalogue::empty(&skylake);
        let _ = catalogue.load(path).map(|()| catalogue.available());
    }
    if let Ok(target) = Target::from_file(path) {
        for (_, event) in table.iter().take(4) {
            let _ = target.encode(event.name, Syntax::Perf);
        }
    }
}

fn check_place(place: &Location) {
    let (text, line, span) = (place.file_text(), place.line_span(), place.span());
    assert!((line.start..=line.end).contains(&span.start));
    assert!(text.get(line).is_some() && text.get(span).is_some());
}
