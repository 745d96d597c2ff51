//! `pmukit doctor`: what works on this machine, why the rest does not, and what would help.

mod verify;

use std::io::{self, Write};
use std::num::NonZeroU32;

use pmukit::system::Processor;
use pmukit::{BackendKind, Target};
use pmukit_core::Finding;
use serde::Serialize;

use crate::output::{self, Align::Left, BAD, Columns, FAINT, GOOD, HEADING};
use crate::problem::{Exit, Outcome};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Count loops of known length, and show what was expected beside what was measured
    #[arg(long)]
    verify: bool,
    /// Verify only this back end: perf, msr, perfctr or hwpmc. Only msr writes registers
    #[arg(long, value_name = "NAME", requires = "verify")]
    backend: Option<BackendKind>,
    /// Be the command that --verify counts
    #[arg(long, hide = true, exclusive = true)]
    spin: Option<NonZeroU32>,
    /// Write one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    machine: Machine,
    backends: Vec<BackendState>,
}

#[derive(Serialize)]
struct Machine {
    cpu: String,
    identity: Option<String>,
    knowledge: &'static str,
    vendor: Option<String>,
    model: Option<String>,
    cpus: Option<u32>,
    cores: Option<u32>,
    packages: Option<u32>,
    base_hz: Option<u64>,
    max_hz: Option<u64>,
    current_hz: Option<u64>,
    hypervisor: Option<String>,
    core_types: Vec<CoreType>,
    caches: Vec<String>,
    tlbs: Vec<String>,
}

#[derive(Serialize)]
struct CoreType {
    name: String,
    pmu: String,
    cpus: Option<String>,
    counters: usize,
    fixed_counters: usize,
    events: usize,
}

#[derive(Serialize)]
struct BackendState {
    name: &'static str,
    default: bool,
    capabilities: Vec<String>,
    findings: Vec<FindingObject>,
}

#[derive(Serialize)]
struct FindingObject {
    subject: &'static str,
    ok: bool,
    message: String,
    cause: Option<&'static str>,
    remedy: Option<String>,
}

pub(crate) fn run(args: Args) -> Outcome {
    if let Some(turns) = args.spin {
        pmukit::verify::spin(turns);
        return Ok(Exit::Success);
    }
    let target = Target::host();
    if args.verify {
        return verify::run(&target, args.backend, args.json);
    }
    let default = BackendKind::detect()?;
    let backends = BackendKind::ALL.iter().map(|&kind| {
        let backend = kind.for_target(&target);
        let capabilities = backend.capabilities().iter_names();
        BackendState {
            name: kind.as_str(),
            default: kind == default,
            capabilities: capabilities
                .map(|(name, _)| name.to_lowercase().replace('_', "-"))
                .collect(),
            findings: backend.examine().into_iter().map(FindingObject::from).collect(),
        }
    });
    let report = Report { machine: Machine::describe(&target), backends: backends.collect() };
    if args.json {
        output::print_json(&report)?;
    } else {
        output::print(|out| {
            report.machine.write(out, &target)?;
            report.backends.iter().try_for_each(|backend| backend.write(out))
        })?;
    }
    Ok(Exit::Success)
}

impl From<Finding> for FindingObject {
    fn from(Finding { subject, outcome }: Finding) -> Self {
        match outcome {
            Ok(message) => Self { subject, ok: true, message, cause: None, remedy: None },
            Err(failure) => Self {
                subject,
                ok: false,
                message: failure.message().to_owned(),
                cause: Some(failure.cause().as_str()),
                remedy: failure.remedy().map(str::to_owned),
            },
        }
    }
}

impl Machine {
    fn describe(target: &Target) -> Self {
        let processor = Processor::detect();
        let core_types = target.cores().iter().map(|core| CoreType {
            name: core.pmu.name.to_string(),
            pmu: core.perf_name.to_string(),
            cpus: core.cpus.as_ref().map(ToString::to_string),
            counters: core.pmu.counters.general().len(),
            fixed_counters: core.pmu.counters.fixed().len(),
            events: core.table.len(),
        });
        Self {
            cpu: target.name().to_owned(),
            identity: target.identity().map(|identity| identity.to_string()),
            knowledge: target.knowledge().as_str(),
            vendor: processor.vendor,
            model: processor.model,
            cpus: processor.cpus,
            cores: processor.cores,
            packages: processor.packages,
            base_hz: processor.base_hz,
            max_hz: processor.max_hz,
            current_hz: processor.current_hz,
            hypervisor: processor.hypervisor.map(|hypervisor| hypervisor.to_string()),
            core_types: core_types.collect(),
            caches: processor.caches.iter().map(ToString::to_string).collect(),
            tlbs: processor.tlbs.iter().map(ToString::to_string).collect(),
        }
    }

    fn write(&self, out: &mut dyn Write, target: &Target) -> io::Result<()> {
        let mut table = Columns::new([Left, Left]).indented(2);
        let mut rows = |label: &str, values: Vec<String>| {
            for (position, value) in
                values.into_iter().filter(|value| !value.is_empty()).enumerate()
            {
                table.row([if position == 0 { label.to_owned() } else { String::new() }, value]);
            }
        };
        let joined = |parts: &[Option<String>]| {
            vec![parts.iter().flatten().cloned().collect::<Vec<_>>().join(", ")]
        };
        let count = |number: Option<u32>, of: &str| number.map(|number| format!("{of}: {number}"));
        let clock = |hertz: Option<u64>, kind: &str| {
            hertz.map(|hertz| format!("{} MHz {kind}", hertz / 1_000_000))
        };
        rows("processor", joined(&[self.model.clone(), self.identity.clone()]));
        rows(
            "topology",
            joined(&[
                count(self.cpus, "CPUs"),
                count(self.cores, "cores"),
                count(self.packages, "packages"),
            ]),
        );
        rows(
            "clock",
            joined(&[
                clock(self.base_hz, "base"),
                clock(self.max_hz, "at most"),
                clock(self.current_hz, "now"),
            ]),
        );
        rows("hypervisor", self.hypervisor.iter().cloned().collect());
        rows("caches", self.caches.clone());
        rows("TLBs", self.tlbs.clone());
        rows("event names", vec![format!("{}: {}", self.cpu, target.knowledge())]);
        rows("core types", self.core_types.iter().map(CoreType::summary).collect());
        writeln!(out, "{HEADING}Machine{HEADING:#}")?;
        table.write(out)
    }
}

impl CoreType {
    fn summary(&self) -> String {
        let Self { name, counters, fixed_counters, events, .. } = self;
        let cpus = self.cpus.as_ref().map(|cpus| format!(" on CPU {cpus}")).unwrap_or_default();
        format!(
            "{name}{cpus}: {counters} general and {fixed_counters} fixed counters, {events} event names"
        )
    }
}

impl BackendState {
    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let default = if self.default { " (the default)" } else { "" };
        writeln!(out, "\n{HEADING}Back end {}{HEADING:#}{default}", self.name)?;
        let mut table = Columns::new([Left, Left, Left]).indented(2);
        for finding in &self.findings {
            let mark =
                if finding.ok { format!("{GOOD}ok{GOOD:#}") } else { format!("{BAD}no{BAD:#}") };
            table.row([mark, finding.subject.to_owned(), finding.message.clone()]);
            if let Some(remedy) = &finding.remedy {
                table.row([
                    String::new(),
                    String::new(),
                    format!("{FAINT}help:{FAINT:#} {remedy}"),
                ]);
            }
        }
        table.write(out)
    }
}
