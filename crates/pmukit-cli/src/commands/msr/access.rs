//! `pmukit msr read` and `pmukit msr write`.

use std::io::{self, Write};

use pmukit::msr::Msr;
use pmukit::msr::catalogue::{Change, FieldInfo, Quantity, RegisterInfo, parse_number};
use pmukit::msr::lab::{Lab, Written};
use pmukit_core::{CpuNumber, Failure, Field};
use serde::Serialize;

use super::notation::Notation;
use super::{Cpus, Format, Machine, caution};
use crate::commands::decode::{Decoded, InUnit, meaning};
use crate::output::{self, Hex};
use crate::problem::{Outcome, Problem};

#[derive(clap::Args)]
pub(super) struct ReadArgs {
    #[command(flatten)]
    cpus: Cpus,
    #[command(flatten)]
    notation: Notation,
    /// A name such as MSR_PKG_POWER_LIMIT or a number such as 0x610, perhaps with .FIELD after it
    register: String,
}

#[derive(clap::Args)]
pub(super) struct WriteArgs {
    #[command(flatten)]
    place: ReadArgs,
    /// Values, written in order. For a field, the other bits are kept, and a value may have a unit
    #[arg(required = true, value_name = "VALUE")]
    values: Vec<String>,
    /// Write even to what is read-only, reserved or locked, or is itself a lock
    #[arg(long)]
    force: bool,
}

struct Place {
    register: RegisterInfo,
    field: Option<FieldInfo>,
}

impl ReadArgs {
    fn place(&self, machine: &Machine) -> Result<Place, Problem> {
        let (register, field) = machine.catalogue.place(&self.register)?;
        let field = match (field, &self.notation.bitfield) {
            (Some(_), Some(_)) => {
                return Err(Problem::bad_input(
                    "name the field after the dot or with -f, not both",
                ));
            }
            (None, Some(text)) => Some(register.field_or_bits(text)?),
            (field, None) => field,
        };
        Ok(Place { register, field })
    }
}

impl Place {
    fn bits(&self) -> Field {
        self.field.as_ref().map_or(Field::bits("a register", 63, 0), |field| field.bits)
    }
}

/// One read, or one write between two reads. A register may refuse to be read.
struct Step {
    cpu: CpuNumber,
    write: Option<Written>,
    value: Option<u64>,
}

pub(super) fn read(args: &ReadArgs, machine: &Machine) -> Outcome {
    let place = args.place(machine)?;
    on_each_cpu(args, machine, &place, |lab, cpu, steps| {
        steps.push(Step { cpu, write: None, value: Some(lab.read(cpu, place.register.address)?) });
        Ok(())
    })
}

pub(super) fn write(args: &WriteArgs, machine: &Machine) -> Outcome {
    let place = args.place.place(machine)?;
    let change = |text: &String| Change::new(place.register.clone(), place.field.clone(), text);
    let changes: Vec<_> = args.values.iter().map(change).collect::<Result<_, _>>()?;
    // What is given by numbers alone is written as wrmsr would write it.
    let is_raw = parse_number(&args.place.register).is_ok()
        && args.place.notation.bitfield.as_ref().is_none_or(|it| FieldInfo::of_bits(it).is_ok());
    on_each_cpu(&args.place, machine, &place, |lab, cpu, steps| {
        for change in &changes {
            let write = lab.write(cpu, change, caution(args.force || is_raw))?;
            steps.push(Step { cpu, write: Some(write), value: write.new });
        }
        Ok(())
    })
}

/// What was done before a failure is still shown, since writes are not undone.
fn on_each_cpu(
    args: &ReadArgs,
    machine: &Machine,
    place: &Place,
    work: impl Fn(&Lab, CpuNumber, &mut Vec<Step>) -> Result<(), Failure>,
) -> Outcome {
    let cpus = args.cpus.chosen(&machine.msr, false)?;
    let all = |msr: &Msr| {
        let (lab, mut steps) = (machine.lab(msr)?, Vec::new());
        match cpus.iter().try_for_each(|cpu| work(&lab, cpu, &mut steps)) {
            Err(failure) if steps.is_empty() || machine.dry_run => Err(failure),
            outcome => Ok((lab, steps, outcome)),
        }
    };
    machine.perform(all, |(lab, steps, outcome)| {
        let names_cpus = args.cpus.all || cpus.len() > 1;
        let view = View { machine, lab: &lab, place, notation: &args.notation, names_cpus };
        let mut format = machine.format;
        if args.notation.is_bare() && !format.json {
            // Scripts take the whole of standard output for the value.
            format.mark(&mut anstream::stderr())?;
            format = Format { simulated: false, ..format };
        }
        let exit = format.print(
            || view.report(&steps),
            |out| steps.iter().try_for_each(|step| view.write(out, step)),
        )?;
        for Step { cpu, write, .. } in steps {
            if let Some(Written { written, new: Some(value), .. }) = write
                && (written ^ value) & place.bits().mask() != 0
            {
                output::warn(format_args!(
                    "CPU {cpu} reads {value:#x} after {written:#x} was written: the register moves \
                     by itself, or the CPU, a hypervisor or msr-safe dropped bits"
                ));
            }
        }
        outcome?;
        Ok(exit)
    })
}

struct View<'a> {
    machine: &'a Machine,
    lab: &'a Lab,
    place: &'a Place,
    notation: &'a Notation,
    names_cpus: bool,
}

#[derive(Serialize)]
struct Report {
    register: Option<String>,
    address: Hex,
    cpus: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    cpu: u32,
    #[serde(flatten)]
    write: Option<WriteReport>,
    value: Option<Hex>,
    /// The bits that were chosen.
    field: Option<Hex>,
    #[serde(flatten)]
    in_unit: Option<InUnit>,
    decoded: Option<Decoded>,
}

#[derive(Serialize)]
struct WriteReport {
    old: Option<Hex>,
    written: Hex,
}

impl View<'_> {
    fn decoded(&self, step: &Step) -> Option<Decoded> {
        let read = |address| self.lab.read(step.cpu, address).ok();
        Some(Decoded::new(&self.machine.target, &self.place.register, step.value?, read))
    }

    fn quantity(&self, cpu: CpuNumber, value: u64) -> Option<Quantity> {
        self.place.field.as_ref()?.quantity(value, |address| self.lab.read(cpu, address).ok())
    }

    fn write(&self, out: &mut dyn Write, step: &Step) -> io::Result<()> {
        let Place { register, field } = self.place;
        let show = |value: Option<u64>| match (value, field) {
            (None, _) => "unreadable".into(),
            (Some(value), _) if self.notation.is_bare() => {
                self.notation.format(self.place.bits(), value)
            }
            (Some(value), None) => format!("{value:#x}"),
            (Some(value), Some(field)) => {
                match meaning(field, value, self.quantity(step.cpu, value)) {
                    words if words.is_empty() => format!("{:#x}", field.bits.get(value)),
                    words => format!("{:#x} ({words})", field.bits.get(value)),
                }
            }
        };
        if self.names_cpus {
            write!(out, "CPU {}: ", step.cpu)?;
        }
        match (step.write, field) {
            (Some(write), _) => writeln!(out, "{} -> {}", show(write.old), show(step.value))?,
            (None, _) if self.notation.is_bare() => writeln!(out, "{}", show(step.value))?,
            (None, Some(field)) => {
                writeln!(out, "{register}.{} = {}", field.name, show(step.value))?
            }
            (None, None) => {}
        }
        let is_whole = field.is_none() && !self.notation.is_bare();
        is_whole.then(|| self.decoded(step)).flatten().map_or(Ok(()), |decoded| decoded.render(out))
    }

    fn report(&self, steps: &[Step]) -> Report {
        let Place { register, field } = self.place;
        let row = |step: &Step| Row {
            cpu: step.cpu.0,
            write: step
                .write
                .map(|it| WriteReport { old: it.old.map(Hex), written: Hex(it.written) }),
            value: step.value.map(Hex),
            field: step.value.zip(field.as_ref()).map(|(value, field)| Hex(field.bits.get(value))),
            in_unit: step.value.and_then(|value| self.quantity(step.cpu, value)).map(InUnit::from),
            decoded: self.decoded(step).filter(|_| register.is_known()),
        };
        Report {
            register: register.is_known().then(|| register.name.clone()),
            address: Hex(register.address.0.into()),
            cpus: steps.iter().map(row).collect(),
        }
    }
}
