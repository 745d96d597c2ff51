//! An event's facts for a reader.

use std::io::{self, Write};

use super::event::{EventInfo, Perf, RouteInfo, SourceInfo, UncoreInfo};
use crate::output::{Align, CAUTION, Columns, FAINT, HEADING, with_commas};

pub(super) fn write(
    out: &mut dyn Write,
    info: &EventInfo<'_>,
    is_undescribed: bool,
) -> io::Result<()> {
    writeln!(out, "{HEADING}{}{HEADING:#} on {} ({})", info.name, info.cpu, info.knowledge)?;
    if let Some(uncore) = &info.uncore {
        write_uncore(out, info, uncore)?;
    }
    for source in info.sources.iter().filter(|_| info.uncore.is_none()) {
        writeln!(out)?;
        let is_repeated = |summary: &&str| source.details.is_some_and(|d| d.starts_with(summary));
        let summary = source.description.filter(|summary| !is_repeated(summary));
        for paragraph in summary.iter().chain(&source.details) {
            writeln!(out, "  {}\n", paragraph.trim())?;
        }
        facts(info, source).write(out)?;
        write_masks(out, source)?;
    }
    for caveat in info.unavailable.iter().chain(&info.warnings) {
        writeln!(out, "\n{CAUTION}note{CAUTION:#}: {caveat}")?;
    }
    if is_undescribed {
        writeln!(out, "\n{FAINT}`pmukit data fetch` gets the vendor's descriptions.{FAINT:#}")?;
    }
    Ok(())
}

/// A server has dozens of boxes, which differ only in their types.
fn write_uncore(
    out: &mut dyn Write,
    info: &EventInfo<'_>,
    uncore: &UncoreInfo<'_>,
) -> io::Result<()> {
    writeln!(out)?;
    uncore.description.iter().try_for_each(|text| writeln!(out, "  {}\n", text.trim()))?;
    let boxes = match &info.sources[..] {
        [] => None,
        [only] => Some(only.pmu.into()),
        [first, .., last] => {
            Some(format!("the sum of {}, from {} to {}", info.sources.len(), first.pmu, last.pmu))
        }
    };
    let facts = [
        ("Definition", Some(uncore.definition.clone())),
        ("Boxes", boxes),
        ("perf_event", info.sources.first().and_then(|source| source.perf.as_ref()).map(configs)),
        ("Unit", unit(info)),
        ("Properties", uncore.deprecated.then(|| "deprecated".into())),
    ];
    let mut columns = Columns::new([Align::Left, Align::Left]).indented(2);
    for (label, value) in facts.into_iter().filter_map(|(label, value)| Some((label, value?))) {
        columns.row([format!("{FAINT}{label}{FAINT:#}"), value]);
    }
    columns.write(out)
}

fn configs(perf: &Perf) -> String {
    match perf.config1.0 {
        0 => format!("config {:#x}", perf.config.0),
        config1 => format!("config {:#x}, config1 {config1:#x}", perf.config.0),
    }
}

fn unit(info: &EventInfo<'_>) -> Option<String> {
    info.unit.as_ref().zip(info.scale).map(|(unit, scale)| format!("{scale:e} {unit}"))
}

fn facts(info: &EventInfo<'_>, source: &SourceInfo<'_>) -> Columns {
    let mut columns = Columns::new([Align::Left, Align::Left]).indented(2);
    let mut fact = |label: &str, value: Option<String>| {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            columns.row([format!("{FAINT}{label}{FAINT:#}"), value]);
        }
    };
    fact("PMU", Some(source.pmu.into()));
    fact("Table entry", source.event.filter(|name| *name != info.name).map(String::from));
    for (n, route) in source.routes.iter().enumerate() {
        fact(if n == 0 { "Encoding" } else { "  or" }, Some(route_text(route)));
    }
    fact("Without SMT", source.counters_without_smt.map(|set| format!("counters {set}")));
    fact("Settings", Some(source.settings.join(", ")));
    let perf = source.perf.as_ref().map(|perf| format!("type {}, {}", perf.kind, configs(perf)));
    fact("perf_event", perf);
    fact("Unit", unit(info));
    fact("Properties", Some(source.properties.join(", ")));
    fact("Least period", source.minimum_period.map(|period| with_commas(period.into())));
    fact("Usual period", source.default_period.map(|period| with_commas(period.into())));
    let groups: Vec<String> = source.groups.iter().map(u32::to_string).collect();
    fact("Groups", Some(groups.join(", ")));
    columns
}

fn route_text(route: &RouteInfo) -> String {
    let mut parts = vec![format!("event {:#x}", route.code.0)];
    parts.extend((route.unit_mask.0 != 0).then(|| format!("unit mask {:#x}", route.unit_mask.0)));
    parts.extend(route.register.iter().map(|register| format!("through {register}")));
    let counters = route.counters | route.fixed_counters;
    parts.push(match counters.iter().collect::<Vec<_>>()[..] {
        [] => "on no counter".into(),
        [only] => format!("on {only}"),
        _ => format!("on counters {counters}"),
    });
    parts.join(", ")
}

fn write_masks(out: &mut dyn Write, source: &SourceInfo<'_>) -> io::Result<()> {
    if source.masks.is_empty() {
        return Ok(());
    }
    writeln!(out, "\n  {HEADING}Masks{HEADING:#}")?;
    let mut columns = Columns::new([Align::Left; 5]).indented(4);
    for mask in &source.masks {
        columns.row([
            mask.name.into(),
            mask.unit_mask.map(|bits| format!("{:#04x}", bits.0)).unwrap_or_default(),
            mask.settings.join(","),
            mask.properties.join(", "),
            mask.description.unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" "),
        ]);
    }
    columns.write(out)
}
