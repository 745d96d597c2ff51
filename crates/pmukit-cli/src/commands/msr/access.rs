//! `pmukit msr read` and `pmukit msr write`.

use std::io::{self, Write};

use pmukit::Target;
use pmukit::decode::{DecodeError, parse_value};
use pmukit::msr::{Device, Msr};
use pmukit_core::{Cause, CpuNumber, Failure, Register, RegisterAddress};
use serde::Serialize;

use super::notation::Notation;
use super::{Machine, Mode, backend};
use crate::commands::decode;
use crate::output::{self, Hex};
use crate::problem::{Exit, Outcome, Problem};

#[derive(clap::Args)]
pub(super) struct ReadArgs {
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    notation: Notation,
    /// A name such as IA32_PERFEVTSEL0, or a number such as 0x186
    register: String,
}

#[derive(clap::Args)]
pub(super) struct WriteArgs {
    #[command(flatten)]
    place: ReadArgs,
    /// Values, written in order. With -f, the other bits are kept
    #[arg(required = true, value_name = "VALUE")]
    values: Vec<String>,
}

/// The register that the user named, which the target need not know.
#[derive(Clone, Copy)]
struct Named {
    address: RegisterAddress,
    known: Option<Register>,
}

impl Named {
    fn parse(target: &Target, text: &str) -> Result<Self, Problem> {
        let error = match target.register(text) {
            Ok(register) => return Ok(Self { address: register.address(), known: Some(register) }),
            Err(error) => error,
        };
        // `186` is far likelier a slip for 0x186 than a way to write 0xba.
        let lacks_prefix = target.register(&format!("0x{}", text.trim())).is_ok();
        match parse_value(text).map(u32::try_from) {
            Ok(Ok(number)) if !lacks_prefix => {
                Ok(Self { address: RegisterAddress(number), known: None })
            }
            Ok(Err(_)) | Err(DecodeError::TooLarge(_)) => Err(Problem::bad_input(format_args!(
                "`{text}` is past a register number's 32 bits"
            ))),
            _ => {
                let mut problem = Problem::bad_input(&error);
                if let DecodeError::UnknownRegister { suggestions, .. } = &error
                    && !suggestions.is_empty()
                {
                    problem =
                        problem.help(format_args!("did you mean {}?", suggestions.join(", ")));
                }
                Err(problem.help("any register can be given by number, as in 0x1a0"))
            }
        }
    }
}

/// One read, or one write between two reads. A register may refuse to be read.
struct Step {
    cpu: CpuNumber,
    old: Option<u64>,
    written: Option<u64>,
    value: Option<u64>,
}

pub(super) fn read(args: &ReadArgs, mode: Mode) -> Outcome {
    on_each_cpu(args, mode, |device, cpu, address, steps| {
        steps.push(Step { cpu, old: None, written: None, value: Some(device.read(cpu, address)?) });
        Ok(())
    })
}

pub(super) fn write(args: &WriteArgs, mode: Mode) -> Outcome {
    let field = args.place.notation.field();
    let in_place = |text: &String| field.encode(parse_value(text)?).map_err(Problem::bad_input);
    let values: Vec<u64> = args.values.iter().map(in_place).collect::<Result<_, _>>()?;
    on_each_cpu(&args.place, mode, |device, cpu, address, steps| {
        let kept = !field.mask();
        let mut old = match device.read(cpu, address) {
            Err(failure) if kept == 0 && failure.cause() == Cause::NoSuchRegister => None,
            old => Some(old?),
        };
        for value in &values {
            let written = old.unwrap_or(0) & kept | value;
            device.write(cpu, address, written)?;
            let new = device.read(cpu, address).ok();
            steps.push(Step { cpu, old, written: Some(written), value: new });
            old = new.or(old.and(Some(written)));
        }
        Ok(())
    })
}

/// What was done before a failure is still shown, since writes are not undone.
fn on_each_cpu(
    args: &ReadArgs,
    mode: Mode,
    work: impl Fn(&dyn Device, CpuNumber, RegisterAddress, &mut Vec<Step>) -> Result<(), Failure>,
) -> Outcome {
    let target = args.machine.host.target()?;
    let register = Named::parse(&target, &args.register)?;
    let msr = backend(&target);
    let cpus = args.machine.cpus(&msr, false)?;
    let all = |msr: &Msr| {
        let (device, mut steps) = (msr.device()?, Vec::new());
        let outcome =
            cpus.iter().try_for_each(|cpu| work(&*device, cpu, register.address, &mut steps));
        if steps.is_empty() { outcome.map(|()| (steps, Ok(()))) } else { Ok((steps, outcome)) }
    };
    mode.perform(&msr, all, |(steps, outcome)| {
        let names_cpus = args.machine.all || cpus.len() > 1;
        let view = View { target: &target, register, notation: &args.notation, names_cpus };
        if mode.json {
            output::print_json(&view.report(&steps))?;
        } else {
            output::print(|out| steps.iter().try_for_each(|step| view.write(out, step)))?;
        }
        for Step { cpu, written, value, .. } in steps {
            if let Some((written, value)) =
                written.zip(value).filter(|(written, value)| written != value)
            {
                output::warn(format_args!(
                    "CPU {cpu} reads {value:#x} after {written:#x} was written: the register moves \
                     by itself, or the CPU, a hypervisor or msr-safe dropped bits"
                ));
            }
        }
        outcome?;
        Ok(Exit::Success)
    })
}

struct View<'a> {
    target: &'a Target,
    register: Named,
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
    write: Option<Written>,
    value: Option<Hex>,
    /// The bits that `-f` chose.
    field: Option<Hex>,
    decoded: Option<decode::Report>,
}

#[derive(Serialize)]
struct Written {
    old: Option<Hex>,
    written: Hex,
}

impl View<'_> {
    fn write(&self, out: &mut dyn Write, step: &Step) -> io::Result<()> {
        let is_bare = self.notation.is_bare();
        let show = |value: Option<u64>| match value {
            Some(value) if is_bare => self.notation.format(value),
            Some(value) => format!("{value:#x}"),
            None => "unreadable".into(),
        };
        if self.names_cpus {
            write!(out, "CPU {}: ", step.cpu)?;
        }
        let decoding = self.register.known.zip(step.value).filter(|_| !is_bare);
        if step.written.is_some() {
            writeln!(out, "{} -> {}", show(step.old), show(step.value))?;
        } else if is_bare {
            writeln!(out, "{}", show(step.value))?;
        } else if decoding.is_none() {
            writeln!(out, "{} = {}", self.register.address, show(step.value))?;
        }
        decoding.map_or(Ok(()), |(register, value)| {
            decode::render(out, self.target, &self.target.decode(register, value))
        })
    }

    fn report(&self, steps: &[Step]) -> Report {
        let field = self.notation.field();
        let decoded = |(register, value)| {
            decode::Report::new(self.target, &self.target.decode(register, value))
        };
        let row = |step: &Step| Row {
            cpu: step.cpu.0,
            write: step
                .written
                .map(|written| Written { old: step.old.map(Hex), written: Hex(written) }),
            value: step.value.map(Hex),
            field: step
                .value
                .filter(|_| field.mask() != u64::MAX)
                .map(|value| Hex(field.get(value))),
            decoded: self.register.known.zip(step.value).map(decoded),
        };
        Report {
            register: self.register.known.map(|known| known.to_string()),
            address: Hex(self.register.address.0.into()),
            cpus: steps.iter().map(row).collect(),
        }
    }
}
