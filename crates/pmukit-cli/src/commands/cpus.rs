//! `pmukit cpus`: the CPUs that have built-in tables.

use std::collections::HashSet;
use std::io::{self, Write};

use pmukit_core::table::EventTable;
use pmukit_core::{EventFlags, Pmu};
use pmukit_tables::Cpu;
use serde::Serialize;

use super::list::{Pattern, listed_rows};
use crate::output::{self, Align, Columns, Hex};
use crate::problem::{Exit, Outcome};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show only CPUs with this in a name or alias; `*` stands for anything
    pattern: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Catalogue {
    cpus: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    name: &'static str,
    /// Every name that reaches it. Its own is among them, since that is often another tool's too.
    aliases: Vec<&'static str>,
    /// A typical member.
    identity: Option<String>,
    /// The general counters of the biggest core.
    counters: usize,
    fixed_counters: usize,
    /// Distinct names over all cores, without other tools' aliases.
    events: usize,
    default_event: Option<DefaultEvent>,
    cores: Vec<CoreEntry>,
}

#[derive(Serialize)]
struct CoreEntry {
    name: String,
    counters: usize,
    fixed_counters: usize,
    counters_without_smt: Option<usize>,
    events: usize,
    groups: usize,
}

#[derive(Serialize)]
struct DefaultEvent {
    name: &'static str,
    unit_mask: Hex,
    period: u32,
}

pub(crate) fn run(args: Args) -> Outcome {
    let pattern = Pattern::new(args.pattern.as_deref());
    let wanted = |cpu: &Cpu| cpu.aliases().chain([cpu.name()]).any(|name| pattern.matches(name));
    let catalogue = Catalogue { cpus: pmukit_tables::cpus().filter(wanted).map(entry).collect() };
    if args.json {
        output::print_json(&catalogue)?;
    } else if catalogue.cpus.is_empty() {
        output::warn(format_args!("no CPU matches `{}`", args.pattern.unwrap_or_default()));
    } else {
        output::print(|out| write_text(out, &catalogue))?;
    }
    Ok(Exit::Success)
}

fn own_names(table: &EventTable) -> impl Iterator<Item = &str> {
    listed_rows(table).filter(|row| !row.flags.contains(EventFlags::ALIAS)).map(|row| row.name)
}

fn entry(cpu: Cpu) -> Entry {
    let cores: Vec<(Pmu, EventTable)> = cpu.cores().collect();
    let (biggest, _) = &cores[0];
    let names: HashSet<&str> = cores.iter().flat_map(|(_, table)| own_names(table)).collect();
    Entry {
        name: cpu.name(),
        aliases: cpu.aliases().chain([cpu.name()]).collect(),
        identity: biggest.identity.map(|identity| identity.to_string()),
        counters: biggest.counters.general().len(),
        fixed_counters: biggest.counters.fixed().len(),
        events: names.len(),
        default_event: cpu.default_event().map(|event| DefaultEvent {
            name: event.name,
            unit_mask: Hex(event.unit_mask.into()),
            period: event.period,
        }),
        cores: cores.iter().map(core_entry).collect(),
    }
}

fn core_entry((pmu, table): &(Pmu, EventTable)) -> CoreEntry {
    CoreEntry {
        name: pmu.name.to_string(),
        counters: pmu.counters.general().len(),
        fixed_counters: pmu.counters.fixed().len(),
        counters_without_smt: pmu.counters_without_smt.map(|set| set.general().len()),
        events: own_names(table).count(),
        groups: table.groups().count(),
    }
}

fn write_text(out: &mut dyn Write, catalogue: &Catalogue) -> io::Result<()> {
    let mut columns = Columns::new([Align::Left, Align::Left, Align::Right, Align::Left]);
    columns.heading(["CPU", "Counters", "Events", "Also called"]);
    let counters = |core: &CoreEntry| match core.fixed_counters {
        0 => core.counters.to_string(),
        fixed => format!("{} + {fixed} fixed", core.counters),
    };
    for cpu in &catalogue.cpus {
        let has_row =
            |alias: &str| alias == cpu.name || cpu.cores.iter().any(|core| core.name == alias);
        let aliases: Vec<&str> = cpu.aliases.iter().copied().filter(|a| !has_row(a)).collect();
        let (own_counters, core_types) = match &cpu.cores[..] {
            [only] => (counters(only), &[][..]),
            several => (String::new(), several),
        };
        columns.row([cpu.name.into(), own_counters, cpu.events.to_string(), aliases.join(", ")]);
        for core in core_types {
            columns.row([format!("  {}", core.name), counters(core), core.events.to_string()]);
        }
    }
    columns.write(out)
}
