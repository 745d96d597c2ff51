//! `pmukit decode`: a register's value as its fields and its events.

use std::io::{self, Write};

use pmukit::decode::{self, DecodeError, DecodedField, Decoding, NamedEvent};
use pmukit::{Encoder, Target};
use pmukit_core::{Field, Privilege};
use serde::Serialize;

use crate::args::TargetArgs;
use crate::output::{self, Align, CAUTION, Columns, FAINT, HEADING, Hex};
use crate::problem::{Exit, Outcome, Problem};

/// A wider field is shown in hexadecimal alone.
const WIDEST_IN_BINARY: u8 = 16;
const NAMES_SHOWN: usize = 4;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// The register's name or number, such as IA32_PERFEVTSEL0, 0x186 or MMCR1
    register: String,
    /// Its value, such as 0x4300c0
    value: String,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> Outcome {
    let target = args.target.target()?;
    let register = target.register(&args.register)?;
    let decoding = target.decode(register, decode::parse_value(&args.value)?);
    if args.json {
        output::print_json(&Report::new(&target, &decoding))?;
    } else {
        output::print(|out| render(out, &target, &decoding))?;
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

/// Draws the fields, highest first, and then the events.
pub(crate) fn render(out: &mut dyn Write, target: &Target, decoding: &Decoding) -> io::Result<()> {
    let Decoding { register, value, unknown_bits, .. } = *decoding;
    writeln!(out, "{HEADING}{register}{HEADING:#} ({}) = {value:#x}\n", register.address())?;

    let mut fields =
        Columns::new([Align::Right, Align::Left, Align::Right, Align::Right, Align::Left])
            .indented(2);
    fields.heading(["bits", "field", "binary", "value", "meaning"]);
    for DecodedField { field, value, meaning, .. } in decoding.fields.iter().rev() {
        let width = field.high() - field.low() + 1;
        let binary = match width {
            ..=WIDEST_IN_BINARY => format!("{value:0width$b}", width = width.into()),
            _ => String::new(),
        };
        let number = if width == 1 { value.to_string() } else { format!("{value:#x}") };
        let cells = [bits(*field), field.name().to_owned(), binary, number, meaning.to_string()];
        let faint = |cell: String| format!("{FAINT}{cell}{FAINT:#}");
        fields.row(if *value == 0 { cells.map(faint) } else { cells });
    }
    fields.write(out)?;

    if unknown_bits != 0 {
        writeln!(
            out,
            "\n{CAUTION}Bits {unknown_bits:#x} are set and belong to no known field.{CAUTION:#}"
        )?;
    }
    if !decoding.events.is_empty() {
        writeln!(out)?;
    }
    let mut events = Columns::new([Align::Left; 4]);
    for event in &decoding.events {
        let core = core_name(target, event).unwrap_or_default().to_owned();
        let counter = counter_name(target, event);
        let levels =
            levels(target, event).map_or(String::new(), |levels| in_words(levels).to_owned());
        events.row([core, format!("{counter}:"), names(event), levels]);
    }
    events.write(out)
}

fn bits(field: Field) -> String {
    match (field.high(), field.low()) {
        (high, low) if high == low => high.to_string(),
        (high, low) => format!("{high}:{low}"),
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

/// A decoded register in JSON.
#[derive(Serialize)]
pub(crate) struct Report {
    register: String,
    address: Hex,
    value: Hex,
    fields: Vec<FieldReport>,
    unknown_bits: Hex,
    events: Vec<EventReport>,
}

#[derive(Serialize)]
struct FieldReport {
    name: &'static str,
    high: u8,
    low: u8,
    value: Hex,
    meaning: String,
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
}

impl Report {
    pub(crate) fn new(target: &Target, decoding: &Decoding) -> Self {
        let field = |DecodedField { field, value, meaning, .. }: &DecodedField| FieldReport {
            name: field.name(),
            high: field.high(),
            low: field.low(),
            value: Hex(*value),
            meaning: meaning.to_string(),
        };
        let event = |event: &NamedEvent| EventReport {
            name: event.names.first().cloned(),
            other_names: event.names.iter().skip(1).cloned().collect(),
            core: core_name(target, event).map(str::to_owned),
            counter: event.counter.map(|counter| counter.number()),
            fixed: event.counter.is_some_and(|counter| counter.is_fixed()),
            user: levels(target, event).map(|levels| levels.contains(Privilege::USER)),
            kernel: levels(target, event).map(|levels| levels.contains(Privilege::KERNEL)),
        };
        Self {
            register: decoding.register.to_string(),
            address: Hex(decoding.register.address().0.into()),
            value: Hex(decoding.value),
            fields: decoding.fields.iter().map(field).collect(),
            unknown_bits: Hex(decoding.unknown_bits),
            events: decoding.events.iter().map(event).collect(),
        }
    }
}
