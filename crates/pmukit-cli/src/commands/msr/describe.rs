//! `pmukit msr list` and `pmukit msr info`: the catalogue, with no hardware.

use std::io::{self, Write};

use pmukit::msr::catalogue::{
    Access, Catalogue, FieldInfo, RegisterInfo, Setting, matches_pattern, parse_number,
};
use serde::Serialize;

use super::{Common, Format};
use crate::commands::decode::bit_range;
use crate::output::{Align, Columns, HEADING, Hex};
use crate::problem::{Outcome, Problem};

#[derive(clap::Args)]
pub(super) struct ListArgs {
    /// Part of a name of a register, field or setting, a pattern with *, or an address
    pattern: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct InfoArgs {
    /// A register's name or number, or a setting
    register: String,
}

fn is_like(pattern: &str, name: &str) -> bool {
    matches_pattern(&format!("*{}*", pattern.trim()), name)
}

/// Whether the user's `pattern` picks `register`.
pub(super) fn picks(pattern: &str, register: &RegisterInfo) -> bool {
    match parse_number(pattern) {
        Ok(number) if pattern.contains(['x', 'X']) => number == u64::from(register.address.0),
        _ => register
            .names()
            .chain(register.fields.iter().map(|it| &*it.name))
            .any(|name| is_like(pattern, name)),
    }
}

fn catalogue(common: &Common) -> Result<Catalogue, Problem> {
    let target = common
        .simulate
        .as_ref()
        .map_or_else(|| common.host.described(), |it| Ok(it.target.clone()))?;
    let catalogue = common.files.add_to(target.catalogue())?;
    if catalogue.registers().next().is_none() {
        let problem = Problem::bad_input(format_args!(
            "no model-specific registers of {} are known",
            target.name()
        ));
        return Err(problem.help("name an x86 CPU with --assume-cpu; see `pmukit cpus`"));
    }
    Ok(catalogue)
}

pub(super) fn list(args: &ListArgs, common: &Common) -> Outcome {
    let (catalogue, pattern) = (catalogue(common)?, args.pattern.as_deref().unwrap_or(""));
    let registers: Vec<_> =
        catalogue.registers().filter(|register| picks(pattern, register)).collect();
    let settings: Vec<_> =
        catalogue.settings().filter(|setting| is_like(pattern, &setting.name)).collect();
    print(common, &registers, &settings, |out| {
        let mut table =
            Columns::new([Align::Right, Align::Left, Align::Left, Align::Left, Align::Right]);
        table.heading(["address", "register", "scope", "access", "fields"]);
        for register in &registers {
            let scope = register.sharing.map_or("", |it| it.as_str());
            let fields = Some(register.fields.len())
                .filter(|&it| it > 0)
                .map_or(String::new(), |it| it.to_string());
            table.row([
                &register.address.to_string(),
                &register.name,
                scope,
                register.access.as_str(),
                &fields,
            ]);
        }
        table.write(out)?;
        let names: Vec<_> = settings.iter().map(|setting| &*setting.name).collect();
        if names.is_empty() {
            Ok(())
        } else {
            writeln!(out, "\n{HEADING}Settings:{HEADING:#} {}", names.join(", "))
        }
    })
}

pub(super) fn info(args: &InfoArgs, common: &Common) -> Outcome {
    let catalogue = catalogue(common)?;
    if let Some(setting) = catalogue.setting(&args.register) {
        return print(common, &[], &[setting], |out| {
            writeln!(
                out,
                "{HEADING}{}{HEADING:#} is a setting for `pmukit msr with`.\n",
                setting.name
            )?;
            let mut table = Columns::new([Align::Left; 2]).indented(2);
            for part in &setting.parts {
                table.row(match (part.strip_prefix('!'), part.split_once('=')) {
                    (_, Some((place, value))) => [place.into(), format!("always gets {value}")],
                    (Some(place), _) => [place.into(), "is set by off, and cleared by on".into()],
                    _ => [part.clone(), "gets the value".into()],
                });
            }
            table.write(out)
        });
    }
    let (register, _) = catalogue.place(&args.register)?;
    if !register.is_known() {
        let problem = Problem::bad_input(format_args!(
            "the catalogue has nothing at {} for this CPU",
            register.address
        ));
        return Err(problem.help("`msr read` takes it all the same, and --registers adds your own"));
    }
    print(common, &[&register], &[], |out| write_register(out, &register))
}

fn write_register(out: &mut dyn Write, register: &RegisterInfo) -> io::Result<()> {
    writeln!(out, "{HEADING}{register}{HEADING:#} ({})", register.address)?;
    let facts = [
        (!register.aliases.is_empty())
            .then(|| format!("also called {}", register.aliases.join(", "))),
        register.sharing.map(|sharing| format!("one for each {}", sharing.as_str())),
        access_in_words(register.access).map(String::from),
        register.counts.map(|width| format!("counts by itself, in {} bits", width.bits())),
        register
            .has_side_effect
            .then(|| "reading it may have an effect, so dumps leave it out".into()),
        register.is_private.then(|| "private, so dumps leave it out unless asked".into()),
    ];
    facts.into_iter().flatten().try_for_each(|fact| writeln!(out, "  {fact}"))?;
    if register.fields.is_empty() {
        return Ok(());
    }
    let mut table = Columns::new([Align::Right, Align::Left, Align::Left, Align::Left]).indented(2);
    table.heading(["bits", "field", "unit", "notes"]);
    for field in register.fields.iter().rev() {
        let mut notes: Vec<_> =
            access_in_words(field.access).map(String::from).into_iter().collect();
        notes.extend((field.locks != 0).then(|| "locks until the next reset".into()));
        notes.extend(field.depends_on().map(|address| format!("its unit depends on {address}")));
        notes.extend(field.core_kind.map(|_| "on one type of core only".into()));
        notes.extend(field.values.iter().map(|(value, name)| format!("{value:#x} is {name}")));
        table.row([
            &*bit_range(field.bits),
            &field.name,
            field.unit().map_or("", |it| it.symbol()),
            &notes.join(", "),
        ]);
    }
    writeln!(out).and_then(|()| table.write(out))
}

fn access_in_words(access: Access) -> Option<&'static str> {
    match access {
        Access::ReadOnly => Some("read-only"),
        Access::WriteOnly => Some("write-only"),
        Access::Sticky => Some("set by the CPU, cleared by writing 0"),
        Access::Once => Some("can be written once"),
        _ => None,
    }
}

#[derive(Serialize)]
struct Report<'a> {
    registers: Vec<RegisterReport<'a>>,
    settings: Vec<SettingReport<'a>>,
}

#[derive(Serialize)]
struct RegisterReport<'a> {
    name: &'a str,
    address: Hex,
    aliases: &'a [String],
    scope: Option<&'static str>,
    access: &'static str,
    counts: bool,
    side_effect: bool,
    private: bool,
    fields: Vec<FieldReport<'a>>,
}

#[derive(Serialize)]
struct FieldReport<'a> {
    name: &'a str,
    high: u8,
    low: u8,
    access: &'static str,
    locks: bool,
    unit: Option<&'static str>,
    values: Vec<ValueReport<'a>>,
}

#[derive(Serialize)]
struct ValueReport<'a> {
    value: Hex,
    name: &'a str,
}

#[derive(Serialize)]
struct SettingReport<'a> {
    name: &'a str,
    parts: &'a [String],
}

fn print<'a>(
    common: &Common,
    registers: &[&'a RegisterInfo],
    settings: &[&'a Setting],
    text: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Outcome {
    let field = |field: &'a FieldInfo| FieldReport {
        name: &field.name,
        high: field.bits.high(),
        low: field.bits.low(),
        access: field.access.as_str(),
        locks: field.locks != 0,
        unit: field.unit().map(|unit| unit.symbol()),
        values: field
            .values
            .iter()
            .map(|(value, name)| ValueReport { value: Hex(*value), name })
            .collect(),
    };
    let register = |&register: &&'a RegisterInfo| RegisterReport {
        name: &register.name,
        address: Hex(register.address.0.into()),
        aliases: &register.aliases,
        scope: register.sharing.map(|it| it.as_str()),
        access: register.access.as_str(),
        counts: register.counts.is_some(),
        side_effect: register.has_side_effect,
        private: register.is_private,
        fields: register.fields.iter().map(field).collect(),
    };
    let setting = |&it: &&'a Setting| SettingReport { name: &it.name, parts: &it.parts };
    let report = || Report {
        registers: registers.iter().map(register).collect(),
        settings: settings.iter().map(setting).collect(),
    };
    // The catalogue is no less true on a simulated machine.
    Format { json: common.json, simulated: common.json && common.simulate.is_some() }
        .print(report, text)
}
