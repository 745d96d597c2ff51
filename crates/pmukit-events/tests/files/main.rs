//! Description files, as small fixtures of our own.

#![cfg(feature = "files")]

mod json;
mod likwid;
mod limits;
mod oprofile;
mod papi;
mod robustness;

use std::fmt::Write;
use std::fs;

use pmukit_core::table::EventTable;
use pmukit_core::{Event, Filter};
use pmukit_events::files::{self, Document, LoadError, Severity};

/// Paths and contents. The first file is the one that is loaded; a path that ends in `/` loads
/// that folder.
type Fixture<'a> = &'a [(&'a str, &'a str)];

fn try_load_bytes(fixture: &[(&str, Vec<u8>)]) -> Result<Document, LoadError> {
    let root = tempfile::tempdir().unwrap();
    for (path, bytes) in fixture.iter().filter(|(path, _)| !path.ends_with('/')) {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    files::load(root.path().join(fixture[0].0))
}

fn try_load(fixture: Fixture<'_>) -> Result<Document, LoadError> {
    try_load_bytes(&fixture.iter().map(|&(path, text)| (path, text.into())).collect::<Vec<_>>())
}

/// Loads a fixture that has no fault at all.
#[track_caller]
fn load(fixture: Fixture<'_>) -> Document {
    let document = try_load(fixture).unwrap();
    assert!(document.diagnostics().is_empty(), "{:#?}", document.diagnostics());
    document
}

/// Checks every fault: its place as `error file:line text`, and some words of its message.
#[track_caller]
fn check_faults(fixture: Fixture<'_>, expected: &[(&str, &str)]) {
    let document = try_load(fixture).unwrap();
    let faults = document.diagnostics();
    let place = |fault: &files::Diagnostic| {
        let severity = if fault.severity == Severity::Error { "error" } else { "warning" };
        let file = fault.location.path().file_name().unwrap().display();
        format!("{severity} {file}:{} {}", fault.location.line(), fault.location.text())
    };
    let places: Vec<_> = expected.iter().map(|(place, _)| *place).collect();
    assert_eq!(faults.iter().map(place).collect::<Vec<_>>(), places, "{faults:#?}");
    for (fault, (_, words)) in faults.iter().zip(expected) {
        assert!(fault.message.contains(words), "`{words}` is not in: {}", fault.message);
    }
    let has_errors = places.iter().any(|place| place.starts_with("error"));
    assert_eq!(document.has_errors(), has_errors);
    let is_fatal = |fault: &files::Diagnostic| {
        fault.severity == Severity::Error && !fault.message.ends_with("left out")
    };
    assert_eq!(faults.iter().any(is_fatal), document.without_errors().is_err());
}

/// A row as `NAME code/mask@counters+register ...`, and then whatever else is set.
fn spell(event: Event<'_>) -> String {
    let (mut row, selection) = (event.name.to_owned(), event.selection);
    for route in selection.routes.iter() {
        write!(row, " {:x}/{:x}@{}", route.code, route.unit_mask, route.counters).unwrap();
        row.extend(route.register.map(|register| format!("+{register}")));
    }
    let Filter { threshold, invert, edge, equal, any_thread, .. } = selection.filter;
    row.extend(selection.extra.map(|extra| format!(" ={extra:#x}")));
    row.extend(selection.counters_without_smt.map(|counters| format!(" no-smt@{counters}")));
    row.extend((threshold != 0).then(|| format!(" c{threshold}")));
    let switches = [
        (invert, " inv"),
        (edge, " edge"),
        (equal, " eq"),
        (any_thread, " any"),
        (selection.alone, " alone"),
    ];
    row.extend(switches.iter().filter(|(on, _)| *on).map(|(_, word)| *word));
    row.extend(event.flags.iter_names().map(|(flag, _)| format!(" {flag}")));
    row
}

/// The rows, and then the groups as `group N mmcr0,mmcr1,mmcra counter:NAME ...`.
fn rows(table: &EventTable) -> Vec<String> {
    let groups = table.groups().map(|group| {
        let registers = group.registers;
        let members = group
            .members()
            .map(|(counter, id)| format!(" {}:{}", counter.number(), table.name(id).unwrap()));
        let (number, members) = (group.number, members.collect::<String>());
        format!(
            "group {number} {:x},{:x},{:x}{members}",
            registers.mmcr0, registers.mmcr1, registers.mmcra
        )
    });
    table.iter().map(|(_, event)| spell(event)).chain(groups).collect()
}

#[track_caller]
fn check_rows(fixture: Fixture<'_>, expected: &[&str]) {
    assert_eq!(rows(&load(fixture).table()), expected);
}

/// Each metric as `name = Kind text [alias=operand ...] xSCALE unit {group} <cpu>`.
fn metrics(document: &Document) -> Vec<String> {
    let spell = |metric: &files::Metric| {
        let operands = metric.events.iter().chain(&metric.constants);
        let operands: Vec<_> =
            operands.map(|operand| format!("{}={}", operand.alias, operand.name)).collect();
        let parts = [
            format!("{} = {:?}", metric.name, metric.formula.kind),
            metric.formula.text.clone(),
            format!("[{}]", operands.join(" ")),
            if metric.scale == 1.0 { String::new() } else { format!("x{}", metric.scale) },
            metric.unit.clone(),
            metric.groups.iter().map(|group| format!("{{{group}}}")).collect(),
            metric.cpus.iter().map(|cpu| format!("<{cpu}>")).collect(),
        ];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
    };
    document.metrics().iter().map(spell).collect()
}
