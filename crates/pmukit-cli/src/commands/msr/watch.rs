//! `pmukit msr watch`.

use std::io::{self, Write};
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use pmukit::experiment::Headroom;
use pmukit::msr::catalogue::{FieldInfo, RegisterInfo, Unit};
use pmukit::msr::lab::{Activity, Sample};
use pmukit_core::Failure;
use serde::Serialize;

use super::{Cpus, Machine};
use crate::commands::decode::InUnit;
use crate::output::{self, Align, Columns, Hex, rounded};
use crate::problem::{Exit, Outcome, Problem};
use crate::watch::{Subject, Watch};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    cpus: Cpus,
    /// Read every MS milliseconds
    #[arg(
        short = 'I',
        long,
        visible_alias = "interval-print",
        value_name = "MS",
        default_value = "1000"
    )]
    interval: NonZeroU32,
    /// Stop after N readings, rather than at Ctrl-C
    #[arg(short = 'n', long, visible_alias = "interval-count", value_name = "N")]
    count: Option<NonZeroU32>,
    /// Registers, or REGISTER.FIELD. Without any: frequency, busy share, temperature and power
    #[arg(value_name = "REGISTER")]
    places: Vec<String>,
}

type Place = (RegisterInfo, Option<FieldInfo>);

#[derive(Default, Serialize)]
struct Report<'a> {
    registers: Vec<RegisterRow<'a>>,
    cpus: Vec<CpuRow>,
    packages: Vec<PackageRow>,
}

#[derive(Serialize)]
struct RegisterRow<'a> {
    time_ns: u64,
    name: &'a str,
    address: Hex,
    cpu: u32,
    value: Hex,
    field: Option<&'a str>,
    field_value: Option<Hex>,
    #[serde(flatten)]
    in_unit: Option<InUnit>,
    per_second: Option<f64>,
}

#[derive(Serialize)]
struct CpuRow {
    time_ns: u64,
    cpu: u32,
    core: u32,
    package: u32,
    mhz: Option<f64>,
    busy: Option<f64>,
    celsius: Option<f64>,
}

#[derive(Serialize)]
struct PackageRow {
    time_ns: u64,
    package: u32,
    watts: Option<f64>,
    dram_watts: Option<f64>,
    celsius: Option<f64>,
}

/// One reading of either kind.
enum Reading {
    Registers(Vec<Sample>),
    Overview(Activity),
}

pub(super) fn run(args: &Args, machine: &Machine) -> Outcome {
    let places: Vec<_> =
        args.places.iter().map(|it| machine.catalogue.place(it)).collect::<Result<_, _>>()?;
    let cpus = args.cpus.chosen(&machine.msr, places.is_empty())?;
    if machine.dry_run {
        let once = |msr: &_| match machine.lab(msr)? {
            lab if places.is_empty() => lab.overview(&cpus)?.sample().map(drop),
            lab => lab.watch(&places, &cpus).sample().map(drop),
        };
        return machine.perform(once, |()| Ok(Exit::Success));
    }
    let (lab, mut headroom) = (machine.lab(&machine.msr)?, Headroom::default());
    let cause = |failure: &Failure| Some(failure.cause());
    if places.is_empty() {
        let mut overview = headroom.retry(cause, || lab.overview(&cpus))?;
        repeat(args, machine, &places, || overview.sample().map(Reading::Overview))
    } else {
        let mut watcher = lab.watch(&places, &cpus);
        repeat(args, machine, &places, || {
            headroom.retry(cause, || watcher.sample()).map(Reading::Registers)
        })
    }
}

fn repeat(
    args: &Args,
    machine: &Machine,
    places: &[Place],
    mut read: impl FnMut() -> Result<Reading, Failure>,
) -> Outcome {
    let (mut watch, mut report) = (Watch::new()?, Report::default());
    let (began, interval) = (Instant::now(), Duration::from_millis(args.interval.get().into()));
    // The overview is of what happened in between, so it has nothing to show at once.
    let mut next = if places.is_empty() { began + interval } else { began };
    let mut outcome: Result<_, Problem> = Ok(());
    for number in 0..args.count.map_or(u64::MAX, |count| count.get().into()) {
        if watch.wait(&mut Subject::Machine, Some(next))?.is_some() {
            break;
        }
        // After a suspension there is no burst of readings to catch up.
        next = (next + interval).max(Instant::now() + interval / 2);
        let (time, reading) = (began.elapsed(), read());
        let reading = match reading {
            Ok(reading) => reading,
            Err(failure) if number == 0 => return Err(failure.into()),
            Err(failure) => {
                outcome = Err(failure.into());
                break;
            }
        };
        let mut is_read = true;
        if machine.format.json {
            report.add(time.as_nanos() as u64, places, reading);
        } else {
            output::print(|out| {
                let marked = if number == 0 { machine.format.mark(out) } else { Ok(()) };
                let written = marked
                    .and_then(|()| write_reading(out, time, places, &reading))
                    .and_then(|()| out.flush());
                written.inspect_err(|_| is_read = false)
            })?;
        }
        if !is_read {
            break;
        }
    }
    if machine.format.json {
        machine.format.print(|| report, |_| Ok(()))?;
    }
    outcome.map(|()| Exit::Success)
}

impl<'a> Report<'a> {
    fn add(&mut self, time_ns: u64, places: &'a [Place], reading: Reading) {
        match reading {
            Reading::Registers(samples) => self.registers.extend(samples.iter().map(|sample| {
                let (register, field) = &places[sample.place];
                RegisterRow {
                    time_ns,
                    name: &register.name,
                    address: Hex(register.address.0.into()),
                    cpu: sample.cpu.0,
                    value: Hex(sample.value),
                    field: field.as_ref().map(|it| &*it.name),
                    field_value: field.as_ref().map(|it| Hex(it.bits.get(sample.value))),
                    in_unit: sample.quantity.map(InUnit::from),
                    per_second: sample.rate,
                }
            })),
            Reading::Overview(Activity { cpus, packages, .. }) => {
                self.cpus.extend(cpus.iter().map(|it| CpuRow {
                    time_ns,
                    cpu: it.cpu.0,
                    core: it.core,
                    package: it.package,
                    mhz: it.megahertz,
                    busy: it.busy,
                    celsius: it.celsius,
                }));
                self.packages.extend(packages.iter().map(|it| PackageRow {
                    time_ns,
                    package: it.package,
                    watts: it.watts,
                    dram_watts: it.dram_watts,
                    celsius: it.celsius,
                }));
            }
        }
    }
}

fn write_reading(
    out: &mut dyn Write,
    time: Duration,
    places: &[Place],
    reading: &Reading,
) -> io::Result<()> {
    use Align::{Left, Right};
    let time = format!("{:8.3} s", time.as_secs_f64());
    match reading {
        Reading::Registers(samples) => {
            let mut table = Columns::new([Right, Left, Left, Right, Right, Right]);
            for Sample { place, cpu, value, quantity, rate, .. } in samples {
                let (name, value) = match &places[*place] {
                    (register, Some(field)) => {
                        (format!("{register}.{}", field.name), field.bits.get(*value))
                    }
                    (register, None) => (register.name.clone(), *value),
                };
                let per_second = match quantity.map(|it| it.unit) {
                    Some(Unit::Joules) => "W".into(),
                    unit => format!("{}/s", unit.map_or("", Unit::symbol)),
                };
                let rate =
                    rate.map_or(String::new(), |rate| format!("{} {per_second}", rounded(rate)));
                let quantity = quantity.map_or(String::new(), |it| it.to_string());
                table.row([
                    time.clone(),
                    format!("CPU {cpu}"),
                    name,
                    format!("{value:#x}"),
                    quantity,
                    rate,
                ]);
            }
            table.write(out)
        }
        Reading::Overview(Activity { cpus, packages, .. }) => {
            let figure = |value: Option<f64>, decimals| {
                value.map_or("-".into(), |it| format!("{it:.decimals$}"))
            };
            let mut table = Columns::new([Right; 8]);
            table.heading([&*time, "core", "cpu", "MHz", "busy %", "°C", "watts", "DRAM watts"]);
            for package in packages {
                let (name, blank) = (format!("package {}", package.package), String::new);
                let (watts, dram) = (figure(package.watts, 2), figure(package.dram_watts, 2));
                table.row([
                    name,
                    blank(),
                    blank(),
                    blank(),
                    blank(),
                    figure(package.celsius, 0),
                    watts,
                    dram,
                ]);
                for it in cpus.iter().filter(|cpu| cpu.package == package.package) {
                    let busy = figure(it.busy.map(|share| share * 100.0), 1);
                    table.row([
                        blank(),
                        it.core.to_string(),
                        it.cpu.to_string(),
                        figure(it.megahertz, 0),
                        busy,
                        figure(it.celsius, 0),
                    ]);
                }
            }
            table.write(out).and_then(|()| writeln!(out))
        }
    }
}
