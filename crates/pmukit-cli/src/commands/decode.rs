//! `pmukit decode`: a register's value as its fields and its events.

use std::io::{self, Write};

use pmukit::decode::{DecodeError, Decoding, NamedEvent, parse_value};
use pmukit::msr::catalogue::{Basis, FieldInfo, Quantity, RegisterInfo};
use pmukit::{Encoder, Target};
use pmukit_core::{Field, Privilege, RegisterAddress};
use serde::Serialize;

use crate::args::TargetArgs;
use crate::output::{self, Align, CAUTION, Columns, FAINT, HEADING, Hex};
use crate::problem::{Exit, Outcome, Problem};
use crate::register_args::RegisterFiles;

/// A wider field is shown in hexadecimal alone.
const WIDEST_IN_BINARY: u8 = 16;
const NAMES_SHOWN: usize = 4;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    files: RegisterFiles,
    /// The register's name or number, such as IA32_PERFEVTSEL0, 0x610 or MMCR1
    register: String,
    /// Its value, such as 0x4300c0
    value: String,
    /// The value of a register that units depend on, such as 0x606=0xa0e03; may be repeated
    #[arg(long, value_name = "REGISTER=VALUE")]
    given: Vec<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> Outcome {
    let (target, value) = (args.target.target()?, parse_value(&args.value)?);
    let catalogue = args.files.add_to(target.catalogue())?;
    let counter_register = target.register(&args.register);
    let decoded = if catalogue.registers().next().is_none() {
        Decoded::of_counter(&target, &target.decode(counter_register?, value))
    } else {
        let register = match counter_register {
            Ok(register) => catalogue.at(register.address()),
            Err(_) => catalogue.find(&args.register)?,
        };
        let mut given = Vec::new();
        for text in &args.given {
            let (name, value) =
                text.split_once('=').ok_or(Problem::bad_input("--given takes REGISTER=VALUE"))?;
            given.push((catalogue.find(name)?.address, parse_value(value)?));
        }
        let read =
            |address| given.iter().rfind(|(known, _)| *known == address).map(|(_, value)| *value);
        Decoded::new(&target, &register, value, read)
    };
    if args.json {
        output::print_json(&decoded)?;
    } else {
        output::print(|out| decoded.render(out))?;
    }
    Ok(Exit::Success)
}

impl From<DecodeError> for Problem {
    fn from(error: DecodeError) -> Self {
        let problem = Self::bad_input(&error);
        match error {
            DecodeError::UnknownRegister { suggestions, .. } if !suggestions.is_empty() => {
                problem.help(format_args!("did you mean {}?", suggestions.join(" or ")))
            }
            DecodeError::UnknownRegister { .. } | DecodeError::NoRegisters(_) => problem
                .help("choose the CPU that the value came from with --cpu; see `pmukit cpus`"),
            _ => problem,
        }
    }
}

/// A register's value taken apart, for text and for JSON.
#[derive(Serialize)]
pub(crate) struct Decoded {
    register: String,
    address: Hex,
    value: Hex,
    fields: Vec<FieldReport>,
    unknown_bits: Hex,
    set_bits: Vec<u32>,
    events: Vec<EventReport>,
}

#[derive(Serialize)]
struct FieldReport {
    name: String,
    high: u8,
    low: u8,
    value: Hex,
    meaning: String,
    #[serde(flatten)]
    in_unit: Option<InUnit>,
}

/// A quantity in JSON.
#[derive(Serialize)]
pub(crate) struct InUnit {
    quantity: f64,
    unit: String,
    /// The register whose usual value stood in for its real one.
    #[serde(skip_serializing_if = "Option::is_none")]
    assumes: Option<Hex>,
}

#[derive(Serialize)]
struct EventReport {
    name: Option<String>,
    other_names: Vec<String>,
    core: Option<String>,
    counter: Option<u8>,
    fixed: bool,
    user: Option<bool>,
    kernel: Option<bool>,
    #[serde(skip)]
    cells: [String; 4],
}

impl From<Quantity> for InUnit {
    fn from(Quantity { value, unit, basis, .. }: Quantity) -> Self {
        let (unit, assumes) = match basis {
            Basis::Below(_) => (format!("{} below the limit", unit.symbol()), None),
            Basis::Assumed(address) => (unit.symbol().into(), Some(Hex(address.0.into()))),
            _ => (unit.symbol().into(), None),
        };
        Self { quantity: value, unit, assumes }
    }
}

/// What a field of `register` says, if more than its number.
pub(crate) fn meaning(field: &FieldInfo, register: u64, quantity: Option<Quantity>) -> String {
    quantity
        .map_or_else(|| field.value_name(register).unwrap_or_default().into(), |it| it.to_string())
}

pub(crate) fn bit_range(field: Field) -> String {
    match (field.high(), field.low()) {
        (high, low) if high == low => high.to_string(),
        (high, low) => format!("{high}:{low}"),
    }
}

impl FieldReport {
    fn new(name: &str, bits: Field, register: u64, meaning: String) -> Self {
        Self {
            name: name.into(),
            high: bits.high(),
            low: bits.low(),
            value: Hex(bits.get(register)),
            meaning,
            in_unit: None,
        }
    }

    fn bits(&self) -> Field {
        Field::bits("", self.high, self.low)
    }

    fn number(&self) -> String {
        if self.high == self.low {
            self.value.0.to_string()
        } else {
            format!("{:#x}", self.value.0)
        }
    }
}

impl Decoded {
    /// `read` gives the registers that units depend on.
    pub(crate) fn new(
        target: &Target,
        register: &RegisterInfo,
        value: u64,
        read: impl Fn(RegisterAddress) -> Option<u64>,
    ) -> Self {
        let counter_register =
            register.has_encoder.then(|| target.register(&register.address.to_string()));
        if let Some(Ok(register)) = counter_register {
            return Self::of_counter(target, &target.decode(register, value));
        }
        let field = |field: &FieldInfo| {
            let quantity = field.quantity(value, &read);
            let report =
                FieldReport::new(&field.name, field.bits, value, meaning(field, value, quantity));
            FieldReport { in_unit: quantity.map(InUnit::from), ..report }
        };
        Self::of_fields(
            register.name.clone(),
            register.address,
            value,
            register.fields.iter().map(field).collect(),
        )
    }

    fn of_fields(
        register: String,
        address: RegisterAddress,
        value: u64,
        fields: Vec<FieldReport>,
    ) -> Self {
        let unknown_bits =
            Hex(fields.iter().fold(value, |rest, field| rest & !field.bits().mask()));
        let set_bits = (0..64).filter(|bit| value >> bit & 1 == 1).collect();
        Self {
            register,
            address: Hex(address.0.into()),
            value: Hex(value),
            fields,
            unknown_bits,
            set_bits,
            events: Vec::new(),
        }
    }

    fn of_counter(
        target: &Target,
        Decoding { register, value, fields, events, .. }: &Decoding,
    ) -> Self {
        let fields = fields
            .iter()
            .map(|it| FieldReport::new(it.field.name(), it.field, *value, it.meaning.to_string()));
        let event = |event: &NamedEvent| EventReport {
            name: event.names.first().cloned(),
            other_names: event.names.iter().skip(1).cloned().collect(),
            core: core_name(target, event).map(str::to_owned),
            counter: event.counter.map(|counter| counter.number()),
            fixed: event.counter.is_some_and(|counter| counter.is_fixed()),
            user: levels(target, event).map(|levels| levels.contains(Privilege::USER)),
            kernel: levels(target, event).map(|levels| levels.contains(Privilege::KERNEL)),
            cells: [
                core_name(target, event).unwrap_or_default().into(),
                format!("{}:", counter_name(target, event)),
                names(event),
                levels(target, event).map_or("", in_words).into(),
            ],
        };
        let decoded =
            Self::of_fields(register.to_string(), register.address(), *value, fields.collect());
        Self { events: events.iter().map(event).collect(), ..decoded }
    }

    /// The name of each field that differs in `other`, highest first, with its two values.
    pub(crate) fn changes_to(&self, other: &Self) -> Vec<[String; 3]> {
        let shown = |field: &FieldReport| match &field.in_unit {
            Some(_) => field.meaning.clone(),
            None => field.number(),
        };
        let change = |old: &FieldReport| {
            let new = other
                .fields
                .iter()
                .find(|new| new.name == old.name && new.value.0 != old.value.0)?;
            Some([old.name.clone(), shown(old), shown(new)])
        };
        self.fields.iter().rev().filter_map(change).collect()
    }

    /// Draws the fields, highest first, and then the events.
    pub(crate) fn render(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self {
            register,
            address: Hex(address),
            value: Hex(value),
            unknown_bits: Hex(unknown_bits),
            ..
        } = self;
        let address =
            if register.starts_with("0x") { String::new() } else { format!(" ({address:#x})") };
        writeln!(out, "{HEADING}{register}{HEADING:#}{address} = {value:#x}")?;
        if self.fields.is_empty() {
            let bits: Vec<_> = self.set_bits.iter().rev().map(u32::to_string).collect();
            return writeln!(
                out,
                "  set bits: {}",
                if bits.is_empty() { "none".into() } else { bits.join(", ") }
            );
        }

        let mut fields =
            Columns::new([Align::Right, Align::Left, Align::Right, Align::Right, Align::Left])
                .indented(2);
        let has_meanings = self.fields.iter().any(|field| !field.meaning.is_empty());
        fields.heading(
            ["bits", "field", "binary", "value"]
                .into_iter()
                .chain(has_meanings.then_some("meaning")),
        );
        for field in self.fields.iter().rev() {
            let binary = match field.high - field.low + 1 {
                width @ ..=WIDEST_IN_BINARY => {
                    format!("{:0width$b}", field.value.0, width = width.into())
                }
                _ => String::new(),
            };
            let cells = [
                bit_range(field.bits()),
                field.name.clone(),
                binary,
                field.number(),
                field.meaning.clone(),
            ];
            let faint = |cell: String| {
                if cell.is_empty() { cell } else { format!("{FAINT}{cell}{FAINT:#}") }
            };
            fields.row(if field.value.0 == 0 { cells.map(faint) } else { cells });
        }
        writeln!(out).and_then(|()| fields.write(out))?;

        if *unknown_bits != 0 {
            writeln!(
                out,
                "\n{CAUTION}Bits {unknown_bits:#x} are set and belong to no known field.{CAUTION:#}"
            )?;
        }
        if !self.events.is_empty() {
            writeln!(out)?;
        }
        let mut events = Columns::new([Align::Left; 4]);
        self.events.iter().for_each(|event| events.row(event.cells.clone()));
        events.write(out)
    }
}

fn counter_name(target: &Target, event: &NamedEvent) -> String {
    match (event.counter, target.cores().get(event.core).map(|core| &core.encoder)) {
        (Some(counter), Some(Encoder::Power(pmu))) => {
            format!("{counter} ({})", pmu.counter_register(counter))
        }
        (Some(counter), _) => counter.to_string(),
        (None, _) => "event".to_owned(),
    }
}

fn names(event: &NamedEvent) -> String {
    let Some((best, others)) = event.names.split_first() else {
        let route = event.request.selection.routes.first().copied().unwrap_or_default();
        let mask = if route.unit_mask == 0 {
            String::new()
        } else {
            format!(", mask {:#x}", route.unit_mask)
        };
        return format!("code {:#x}{mask} (not in the table)", route.code);
    };
    let mut text = format!("{HEADING}{best}{HEADING:#}");
    for name in others.iter().take(NAMES_SHOWN - 1) {
        text.extend([" or ", name]);
    }
    if event.names.len() > NAMES_SHOWN {
        text += &format!(" or {} more", event.names.len() - NAMES_SHOWN);
    }
    text
}

/// The type of core, on a CPU that has several.
fn core_name<'t>(target: &'t Target, event: &NamedEvent) -> Option<&'t str> {
    let cores = target.cores();
    cores.get(event.core).filter(|_| cores.len() > 1).map(|core| &*core.pmu.name)
}

/// The levels that count, if the register that selects the event also holds them.
fn levels(target: &Target, event: &NamedEvent) -> Option<Privilege> {
    let is_x86 = matches!(target.cores().get(event.core)?.encoder, Encoder::X86(_));
    let request = &event.request;
    let either_thread =
        request.privilege | request.netburst.sibling_privilege.unwrap_or(Privilege::empty());
    (is_x86 && request.selection.extra.is_none()).then_some(either_thread)
}

fn in_words(levels: Privilege) -> &'static str {
    match (levels.contains(Privilege::USER), levels.contains(Privilege::KERNEL)) {
        (true, true) => "in user and kernel mode",
        (true, false) => "in user mode",
        (false, true) => "in kernel mode",
        (false, false) => "in neither user nor kernel mode, so it counts nothing",
    }
}
