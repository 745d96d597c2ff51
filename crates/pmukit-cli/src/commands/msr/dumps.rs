//! `pmukit msr dump`, `show` and `diff`.

use std::io::Write;
use std::path::{Path, PathBuf};

use pmukit::Target;
use pmukit::experiment::Headroom;
use pmukit::msr::Msr;
use pmukit::msr::catalogue::{Catalogue, RegisterInfo, parse_number};
use pmukit::msr::lab::{Difference, Dump};
use pmukit_core::{CpuNumber, CpuSet, Failure, RegisterAddress};
use serde::{Deserialize, Serialize};

use super::describe::picks;
use super::{Common, Cpus, Format};
use crate::commands::decode::Decoded;
use crate::files::{Earlier, Files, Mode, Readers};
use crate::output::{self, Align, Columns, HEADING, Hex};
use crate::problem::{Exit, Outcome, Problem};
use crate::register_args::read_text;

const LARGEST_DUMP: u64 = 256 << 20;

#[derive(clap::Args)]
pub(super) struct DumpArgs {
    #[command(flatten)]
    cpus: Cpus,
    /// Write the dump to FILE rather than to standard output
    #[arg(short, long, value_name = "FILE", default_value = "-", hide_default_value = true)]
    output: PathBuf,
    /// Include serial numbers and the kernel's addresses
    #[arg(long)]
    private: bool,
    /// Only the registers that one of these picks, as for `list`
    patterns: Vec<String>,
}

#[derive(clap::Args)]
pub(super) struct ShowArgs {
    /// A file from `msr dump`, as text or JSON
    dump: PathBuf,
    /// Only the registers that one of these picks, as for `list`
    patterns: Vec<String>,
}

#[derive(clap::Args)]
pub(super) struct DiffArgs {
    /// The earlier dump
    a: PathBuf,
    /// The later one
    b: PathBuf,
    /// Show the registers that count by themselves too
    #[arg(long)]
    counts: bool,
}

fn is_picked(patterns: &[String], register: &RegisterInfo) -> bool {
    patterns.is_empty() || patterns.iter().any(|pattern| picks(pattern, register))
}

/// A dump as JSON, with a row for each register of each CPU.
#[derive(Serialize, Deserialize)]
struct JsonDump {
    #[serde(default)]
    simulated: bool,
    identity: Option<String>,
    registers: Vec<JsonValue>,
}

#[derive(Serialize, Deserialize)]
struct JsonValue {
    name: String,
    address: String,
    cpu: u32,
    value: String,
}

impl JsonDump {
    fn new(dump: &Dump) -> Self {
        let mut registers = Vec::new();
        for (address, name, cpus, value) in dump.folded() {
            let row = |cpu: CpuNumber| JsonValue {
                name: name.into(),
                address: address.to_string(),
                cpu: cpu.0,
                value: format!("{value:#x}"),
            };
            registers.extend(cpus.iter().map(row));
        }
        Self {
            simulated: dump.is_simulated,
            identity: dump.identity.map(|it| it.to_string()),
            registers,
        }
    }

    fn parse(text: &str) -> Result<Dump, Box<dyn std::error::Error>> {
        #[derive(Deserialize)]
        struct Version {
            schema: u32,
        }
        if let schema @ 2.. = serde_json::from_str::<Version>(text)?.schema {
            return Err(format!("schema {schema} needs a later pmukit").into());
        }
        let (stored, mut dump): (Self, _) = (serde_json::from_str(text)?, Dump::default());
        (dump.identity, dump.is_simulated) =
            (stored.identity.map(|it| it.parse()).transpose()?, stored.simulated);
        for JsonValue { name, address, cpu, value } in stored.registers {
            let address = RegisterAddress(parse_number(&address)?.try_into()?);
            dump.insert(&name, address, CpuNumber(cpu), parse_number(&value)?);
        }
        Ok(dump)
    }
}

pub(super) fn dump(args: &DumpArgs, common: &Common) -> Outcome {
    let machine = common.machine()?;
    let cpus = args.cpus.chosen(&machine.msr, true)?;
    let readers = if args.private { Readers::Owner } else { Readers::Anyone };
    let file = Files::default().reading(&common.files.registers).open(
        &args.output,
        Mode::Replace,
        readers,
    )?;
    let read = |msr: &Msr| {
        let lab = machine.lab(msr)?;
        let wanted =
            |it: &RegisterInfo| (args.private || !it.is_private) && is_picked(&args.patterns, it);
        Headroom::default()
            .retry(|failure: &Failure| Some(failure.cause()), || lab.dump(&cpus, wanted))
    };
    machine.perform(read, |dump| {
        if dump.folded().next().is_none() {
            return Err(Problem::unable("none of those registers could be read")
                .help("`pmukit msr list` has the names"));
        }
        file.save(Earlier::Discard, |out| match common.json {
            true => output::write_json(out, &JsonDump::new(&dump)),
            false => write!(out, "{dump}"),
        })?;
        Ok(Exit::Success)
    })
}

/// A dump, with the CPU that it came from.
struct Loaded {
    dump: Dump,
    target: Target,
    catalogue: Catalogue,
}

impl Loaded {
    fn new(path: &Path, common: &Common) -> Result<Self, Problem> {
        let text = read_text(path, LARGEST_DUMP)?;
        let body = text.trim_start_matches('\u{feff}').trim_start();
        let dump = match body.starts_with('{') {
            true => JsonDump::parse(body),
            false => text.parse::<Dump>().map_err(Into::into),
        };
        let dump =
            dump.map_err(|error| Problem::bad_input(format_args!("{}: {error}", path.display())))?;
        let known = dump.identity.and_then(|identity| Target::named(&identity.to_string()).ok());
        let assumed = common.host.assume_cpu.as_deref().map(Target::named).transpose()?;
        let identity = assumed.as_ref().map_or(dump.identity, |target| target.identity());
        let target = assumed.or(known).unwrap_or_else(|| Target::from_cores("unknown", Vec::new()));
        Ok(Self { catalogue: common.files.add_to(target.catalogue_as(identity))?, dump, target })
    }

    /// Units are the first CPU's.
    fn decode(&self, address: RegisterAddress, cpus: &CpuSet, value: u64) -> Decoded {
        let read = |address| self.dump.get(cpus.iter().next()?, address);
        Decoded::new(&self.target, &self.catalogue.at(address), value, read)
    }
}

#[derive(Serialize)]
struct Report<T> {
    registers: Vec<T>,
}

pub(super) fn show(args: &ShowArgs, common: &Common) -> Outcome {
    #[derive(Serialize)]
    struct Row<'a> {
        name: &'a str,
        cpus: String,
        #[serde(flatten)]
        decoded: Decoded,
    }
    let loaded = Loaded::new(&args.dump, common)?;
    let rows = || {
        let picked =
            loaded.dump.folded().filter(|it| is_picked(&args.patterns, &loaded.catalogue.at(it.0)));
        picked.map(|(address, name, cpus, value)| Row {
            name,
            cpus: cpus.to_string(),
            decoded: loaded.decode(address, &cpus, value),
        })
    };
    Format { json: common.json, simulated: loaded.dump.is_simulated }.print(
        || Report { registers: rows().collect() },
        |out| {
            rows().try_for_each(|Row { cpus, decoded, .. }| {
                write!(out, "CPUs {cpus}: ")?;
                decoded.render(out).and_then(|()| writeln!(out))
            })
        },
    )
}

#[derive(Serialize)]
struct DiffRow<'a> {
    name: &'a str,
    address: Hex,
    cpu: u32,
    old: Option<Hex>,
    value: Option<Hex>,
    /// The names of those that differ.
    fields: Vec<String>,
}

pub(super) fn diff(args: &DiffArgs, common: &Common) -> Outcome {
    let (a, b) = (Loaded::new(&args.a, common)?, Loaded::new(&args.b, common)?);
    if a.dump.is_simulated != b.dump.is_simulated {
        return Err(Problem::new(
            Exit::NotComparable,
            "one dump is from the simulator and the other from a real machine",
        ));
    }
    if let Some((one, other)) =
        a.dump.identity.zip(b.dump.identity).filter(|(one, other)| one != other)
    {
        output::warn(format_args!(
            "the dumps are from {one} and {other}, where an address may mean different things"
        ));
    }
    let is_shown = |it: &Difference| {
        args.counts || it.values.contains(&None) || b.catalogue.at(it.address).counts.is_none()
    };
    let (differences, hidden): (Vec<_>, Vec<_>) =
        a.dump.differences(&b.dump).into_iter().partition(is_shown);
    let changed_fields = |Difference { address, cpus, values, .. }: &Difference| match *values {
        [Some(old), Some(new)] => {
            a.decode(*address, cpus, old).changes_to(&b.decode(*address, cpus, new))
        }
        _ => Vec::new(),
    };
    let report = || {
        let mut registers = Vec::new();
        for difference @ Difference { address, name, cpus, values, .. } in &differences {
            let fields: Vec<_> =
                changed_fields(difference).into_iter().map(|[name, ..]| name).collect();
            let ([old, value], address) = (values.map(|it| it.map(Hex)), Hex(address.0.into()));
            registers.extend(cpus.iter().map(|cpu| DiffRow {
                name,
                address,
                cpu: cpu.0,
                old,
                value,
                fields: fields.clone(),
            }));
        }
        Report { registers }
    };
    let text = |out: &mut dyn Write| {
        for difference @ Difference { address, name, cpus, values, .. } in &differences {
            let [old, new] =
                values.map(|value| value.map_or("absent".into(), |value| format!("{value:#x}")));
            writeln!(out, "{HEADING}{name}{HEADING:#} ({address}) on CPUs {cpus}: {old} -> {new}")?;
            let mut table = Columns::new([Align::Left; 4]).indented(2);
            for [field, old, new] in changed_fields(difference) {
                table.row([field, old, "->".into(), new]);
            }
            table.write(out)?;
        }
        match (differences.is_empty(), hidden.is_empty()) {
            (true, true) => writeln!(out, "The dumps agree."),
            (true, false) => writeln!(
                out,
                "Only registers that count by themselves differ; --counts shows them."
            ),
            (false, _) => Ok(()),
        }
    };
    Format { json: common.json, simulated: a.dump.is_simulated }.print(report, text)
}
