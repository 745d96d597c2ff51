//! `pmukit encode`: events as register values and perf's fields, or in another dialect.

use std::io::{self, Write};
use std::num::NonZeroU32;

use pmukit::Target;
use pmukit::resolve::Syntax;
use pmukit_core::{Privilege, RegisterValue, ResolvedEvent, Source, SourceKind, Virtualization};
use serde::{Serialize, Serializer};

use crate::args::{BareEventArgs, EventArgs, TargetArgs, event_problem};
use crate::output::{self, Align, Columns, FAINT, HEADING, Hex};
use crate::problem::{Exit, Outcome, Problem};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    events: BareEventArgs,
    #[command(flatten)]
    target: TargetArgs,
    /// Write the events in this dialect instead: perf, pfm, operf, ocount, pmcstat or likwid
    #[arg(long, value_name = "DIALECT")]
    to: Option<Syntax>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    cpu: &'a str,
    events: Vec<Encoded<'a>>,
}

#[derive(Serialize)]
struct Encoded<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    translation: Option<String>,
    /// An uncore event as `pmu/terms/`.
    #[serde(skip_serializing_if = "Option::is_none")]
    definition: Option<String>,
    privilege: String,
    period: Option<u64>,
    /// The first of `sources`, which on most machines is the only one.
    #[serde(flatten)]
    first: Option<OnPmu<'a>>,
    sources: Vec<OnPmu<'a>>,
    warnings: Vec<String>,
}

#[derive(Clone, Serialize)]
struct OnPmu<'a> {
    pmu: &'a str,
    #[serde(serialize_with = "by_key")]
    registers: Vec<RegisterValue>,
    perf: Option<Perf>,
}

#[derive(Clone, Copy, Serialize)]
struct Perf {
    r#type: u32,
    config: Hex,
    config1: Hex,
    config2: Hex,
    #[serde(skip_serializing_if = "Option::is_none")]
    bp_type: Option<NonZeroU32>,
    exclude_user: bool,
    exclude_kernel: bool,
    exclude_hv: bool,
    exclude_host: bool,
    exclude_guest: bool,
}

fn by_key<S: Serializer>(values: &[RegisterValue], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(values.iter().map(|value| (value.key, Hex(value.value))))
}

pub(crate) fn run(args: Args) -> Outcome {
    let given = args.events.required()?;
    let target = args.target.target()?;
    let events = given.resolve(&target)?;
    // Only a kernel can place an uncore event's terms, so for a named CPU they are the encoding.
    let must_count = |event: &&_| target.sysfs().is_some() || definition(&target, event).is_none();
    if let Some(failure) = events.iter().filter(must_count).find_map(|it| it.unavailable.clone()) {
        return Err(failure.into());
    }
    let mut translations = translate(&target, &given, args.to)?.into_iter();
    let events = events.iter().map(|event| encode(&target, event, translations.next()));
    let report = Report { cpu: target.name(), events: events.collect() };
    if args.json {
        output::print_json(&report)?;
        return Ok(Exit::Success);
    }
    output::print(|out| {
        report.events.iter().enumerate().try_for_each(|(position, event)| {
            match &event.translation {
                Some(translation) => writeln!(out, "{translation}"),
                None => render(out, event, position == 0),
            }
        })
    })?;
    for event in &report.events {
        event
            .warnings
            .iter()
            .for_each(|warning| output::warn(format_args!("{}: {warning}", event.name)));
    }
    Ok(Exit::Success)
}

fn definition(target: &Target, event: &ResolvedEvent) -> Option<String> {
    target.cpu()?.uncore_event(&event.name).map(|event| event.to_string())
}

fn translate(
    target: &Target,
    given: &EventArgs,
    to: Option<Syntax>,
) -> Result<Vec<String>, Problem> {
    let Some(to) = to else { return Ok(Vec::new()) };
    let (lists, from) = (&given.events, given.syntax);
    target
        .translate(lists, from, to)
        .map_err(|(position, error)| event_problem(&lists[position], &error))
}

fn encode<'a>(
    target: &Target,
    event: &'a ResolvedEvent,
    translation: Option<String>,
) -> Encoded<'a> {
    let mut warnings = event.warnings.clone();
    let is_little =
        |source: &Source| source.kind != SourceKind::Core(0) && source.pmu.starts_with("cpu_");
    if translation.is_none() && target.sysfs().is_none() && event.sources.iter().any(is_little) {
        warnings.push("the kernel numbers a hybrid part's PMUs at boot, so perf's type here selects only cpu_core".into());
    }
    let on_pmu = |source: &'a Source| {
        let excludes = |level| event.privilege.is_some_and(|levels| !levels.contains(level));
        OnPmu {
            pmu: &source.pmu,
            registers: target
                .register_values(source)
                .inspect_err(|failure| warnings.push(format!("no register values: {failure}")))
                .unwrap_or_default(),
            perf: source.perf.map(|perf| Perf {
                r#type: perf.kind.0,
                config: Hex(perf.config),
                config1: Hex(perf.config1),
                config2: Hex(perf.config2),
                bp_type: NonZeroU32::new(perf.bp_type),
                exclude_user: excludes(Privilege::USER),
                exclude_kernel: excludes(Privilege::KERNEL),
                exclude_hv: excludes(Privilege::HYPERVISOR),
                exclude_host: event.virtualization == Virtualization::GuestOnly,
                exclude_guest: event.virtualization == Virtualization::HostOnly,
            }),
        }
    };
    let sources: Vec<_> = event.sources.iter().map(on_pmu).collect();
    Encoded {
        name: &event.name,
        translation,
        definition: definition(target, event),
        privilege: event.privilege.unwrap_or_default().to_string(),
        period: event.period.map(u64::from),
        first: sources.first().cloned(),
        sources,
        warnings,
    }
}

fn render(out: &mut dyn Write, event: &Encoded<'_>, is_first: bool) -> io::Result<()> {
    let levels = [('u', "user"), ('k', "kernel"), ('h', "hypervisor")];
    let levels: Vec<_> = levels
        .iter()
        .filter(|(letter, _)| event.privilege.contains(*letter))
        .map(|level| level.1)
        .collect();
    if let (Some(definition), []) = (&event.definition, &event.sources[..]) {
        let gap = if is_first { "" } else { "\n" };
        writeln!(out, "{gap}{HEADING}{}{HEADING:#}\n  perf  {definition}", event.name)?;
    }
    for (position, source) in event.sources.iter().enumerate() {
        let gap = if is_first && position == 0 { "" } else { "\n" };
        writeln!(out, "{gap}{HEADING}{}{HEADING:#} {FAINT}on {}{FAINT:#}", event.name, source.pmu)?;
        let mut columns = Columns::new([Align::Left; 2]).indented(2);
        for value in &source.registers {
            let place = value
                .register
                .map(|register| format!("  {FAINT}{register} at {}{FAINT:#}", register.address()));
            columns.row([
                value.key.to_owned(),
                format!("{:#x}{}", value.value, place.unwrap_or_default()),
            ]);
        }
        columns.row(["perf".to_owned(), source.perf.map_or("no encoding".to_owned(), perf_line)]);
        if event.definition.is_none() {
            columns.row(["counts".to_owned(), levels.join(" and ")]);
        }
        if let Some(period) = event.period {
            columns.row(["period".to_owned(), output::with_commas(period)]);
        }
        columns.write(out)?;
    }
    Ok(())
}

fn perf_line(perf: Perf) -> String {
    let mut line = format!("type={} config={:#x}", perf.r#type, perf.config.0);
    for (name, Hex(value)) in [("config1", perf.config1), ("config2", perf.config2)] {
        if value != 0 {
            line += &format!(" {name}={value:#x}");
        }
    }
    line.extend(perf.bp_type.map(|accesses| format!(" bp_type={accesses}")));
    let flags = [
        (perf.exclude_user, " exclude_user"),
        (perf.exclude_kernel, " exclude_kernel"),
        (perf.exclude_hv, " exclude_hv"),
        (perf.exclude_host, " exclude_host"),
        (perf.exclude_guest, " exclude_guest"),
    ];
    line.extend(flags.into_iter().filter(|&(set, _)| set).map(|(_, name)| name));
    line
}
