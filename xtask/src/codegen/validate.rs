//! What must hold before a table is generated.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use pmukit_core::{EventFlags, Family};

use crate::event_data::catalogue::{Core, Cpu, Feature};
use crate::event_data::source::{Row, Source};

/// No name reaches two CPUs.
pub(super) fn names(features: &[Feature]) -> Result<()> {
    let mut seen = HashSet::new();
    for cpu in features.iter().flat_map(|feature| &feature.cpus) {
        ensure!(!cpu.cores.is_empty(), "{} has no core", cpu.name);
        let core_types = cpu.cores.iter().filter(|core| core.name != cpu.name);
        let of_cores = core_types.flat_map(|core| core.aliases.iter().chain([&core.name]));
        for name in cpu.aliases.iter().chain([&cpu.name]).chain(of_cores) {
            ensure!(seen.insert(name.to_ascii_lowercase()), "`{name}` names two CPUs");
        }
    }
    Ok(())
}

/// A line for each fault.
pub(super) fn table(cpu: &Cpu, core: &Core, table: &Source) -> Vec<String> {
    let mut faults = Vec::new();
    let mut report =
        |name: &str, fault: &str| faults.push(format!("{}: {name}: {fault}", core.name));
    if let (Some(default), Some(_)) = (&cpu.default_event, table.rows().next()) {
        let row = table.get(&default.name);
        if row.is_none_or(|row| row.facts.flags.contains(EventFlags::NEEDS_MASK)) {
            report(&default.name, "the default event is missing or needs a mask");
        }
    }
    for event in table.rows() {
        if let Err(fault) = row(core, event) {
            report(&event.name, &fault.to_string());
        }
    }
    for (counter, name) in table.groups.iter().flat_map(|group| &group.members) {
        if !core.counters.contains(*counter) {
            report(name, &format!("a group has it on {counter}, which is missing"));
        }
    }
    faults
}

fn row(core: &Core, row: &Row) -> Result<()> {
    let selection = row.facts.selection;
    ensure!(!selection.routes.is_empty(), "it has no code");
    let (largest_code, largest_mask) = match core.family {
        Family::P5 | Family::WinChipC6 | Family::WinChip2 => (0x3f, 0),
        Family::P6 | Family::Intel { version: ..=5 } => (0xff, 0xff),
        Family::Intel { .. } => (0xff, 0xffff),
        Family::NetBurst => (0x3f, 0xffff),
        Family::Amd => (0xfff, 0xff),
        Family::Arm => (0xffff, 0),
        _ => (u64::MAX, u32::MAX),
    };
    for route in selection.routes.iter() {
        ensure!(route.code <= largest_code, "code {:#x} is too large", route.code);
        ensure!(route.unit_mask <= largest_mask, "unit mask {:#x} is too large", route.unit_mask);
        ensure!(selection.extra.is_none() || route.register.is_some(), "its value has no register");
    }
    let counters = selection.routes.counters();
    let is_perf_metric = matches!(core.family, Family::Intel { .. })
        && matches!(selection.routes[0], route if route.code == 0 && route.unit_mask >= 0x10);
    ensure!(
        is_perf_metric || !(counters & core.counters).is_empty(),
        "it needs counter {counters}, but there are only {}",
        core.counters
    );
    Ok(())
}
