//! `pmukit list`: every event, preset and metric that a target knows, section by section.

use std::io::{self, Write};

use pmukit::files::Descriptions;
use pmukit::metrics::{Catalogue, Preset};
use pmukit::resolve::builtin_names;
use pmukit::{Core, Encoder, Knowledge, Target};
use pmukit_core::table::EventTable;
use pmukit_core::{Event, EventFlags};
use serde::Serialize;

use crate::args::TargetArgs;
use crate::metric_args::MetricFiles;
use crate::output::{self, FAINT, HEADING};
use crate::problem::{Exit, Outcome, Problem};

/// A few offcore names are twice as long, and would push every description off the screen.
const WIDEST_ALIGNED_NAME: usize = 48;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show only what has this in its name or description, in any letter case; `*` stands for anything. `hw`, `sw`,
    /// `uncore`, `presets` and `metrics` choose those sections, and `groups` shows a POWER CPU's
    pattern: Option<String>,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    metric_files: MetricFiles,
    /// Also show libpfm's and OProfile's names, as a pattern and --json do
    #[arg(long)]
    all: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// What a user types to choose names. `:` and `.` are alike, since dialects differ in that, and so
/// are a blank and `_`.
pub(super) struct Pattern(String);

impl Pattern {
    pub(super) fn new(typed: Option<&str>) -> Self {
        let typed = fold(typed.unwrap_or_default().trim());
        Self(if typed.contains('*') { typed } else { format!("*{typed}*") })
    }

    pub(super) fn matches(&self, name: &str) -> bool {
        let name = fold(name);
        let mut parts = self.0.split('*');
        let inside = name.strip_prefix(parts.next().unwrap_or_default());
        let inside = inside.and_then(|rest| rest.strip_suffix(parts.next_back()?));
        inside
            .and_then(|inside| parts.try_fold(inside, |rest, part| Some(rest.split_once(part)?.1)))
            .is_some()
    }
}

fn fold(name: &str) -> String {
    name.to_ascii_lowercase().replace(':', ".").replace(' ', "_")
}

/// The rows that have a name. OProfile's masks have only numbers, and `info` shows them.
pub(super) fn listed_rows(table: &EventTable) -> impl Iterator<Item = Event<'_>> {
    table.iter().map(|(_, row)| row).filter(|row| !row.name.contains(".0x"))
}

struct Section {
    title: String,
    entries: Vec<Entry>,
}

#[derive(Default, Serialize)]
struct Entry {
    name: String,
    /// `hardware`, `software`, `cache`, `free-running`, `table`, `uncore`, `kernel`, `preset`, `metric` or `group`.
    kind: &'static str,
    pmu: Option<String>,
    other_names: Vec<String>,
    /// It is another tool's name.
    alias: bool,
    needs_mask: bool,
    deprecated: bool,
    description: Option<String>,
    /// The terms of an uncore event or of one of the kernel's own, or a group's event on each counter.
    definition: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    groups: Vec<String>,
}

#[derive(Serialize)]
struct Listing<'a> {
    cpu: &'a str,
    knowledge: &'static str,
    events: Vec<&'a Entry>,
    presets: Vec<&'a Entry>,
    metrics: Vec<&'a Entry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    groups: Vec<&'a Entry>,
}

pub(crate) fn run(args: Args) -> Outcome {
    let target = args.target.target()?;
    let descriptions = target.descriptions().map_err(Problem::bad_input)?;
    let mut sections = sections(
        &target,
        &descriptions,
        &args.metric_files.all(&target)?,
        !args.metric_files.paths.is_empty(),
    );

    let pattern = Pattern::new(args.pattern.as_deref());
    let kind = match args.pattern.as_deref().map(fold).as_deref() {
        Some("hw" | "hardware") => Some("hardware"),
        Some("sw" | "software") => Some("software"),
        Some("uncore") => Some("uncore"),
        Some("preset" | "presets") => Some("preset"),
        Some("metric" | "metrics") => Some("metric"),
        Some("groups") => Some("group"),
        _ => None,
    };
    if kind == Some("group") {
        sections.push(group_section(&target));
    }
    let with_aliases = args.all || args.json || args.pattern.is_some();
    let mut hidden = 0;
    for section in &mut sections {
        hidden += section.entries.extract_if(.., |entry| entry.alias && !with_aliases).count();
        section.entries.retain(|entry| match kind {
            Some(kind) => entry.kind == kind,
            None => entry
                .other_names
                .iter()
                .chain(&entry.groups)
                .chain([&entry.name])
                .chain(&entry.description)
                .any(|name| pattern.matches(name)),
        });
    }
    sections.retain(|section| !section.entries.is_empty());

    if args.json {
        let entries = sections.iter().flat_map(|section| &section.entries);
        let (presets, rest): (_, Vec<_>) = entries.partition(|entry| entry.kind == "preset");
        let (groups, rest): (_, Vec<_>) = rest.into_iter().partition(|entry| entry.kind == "group");
        let (metrics, events) = rest.into_iter().partition(|entry| entry.kind == "metric");
        let knowledge = target.knowledge().as_str();
        output::print_json(&Listing {
            cpu: target.name(),
            knowledge,
            events,
            presets,
            metrics,
            groups,
        })?;
    } else if let (Some(typed), []) = (&args.pattern, &sections[..]) {
        output::warn(format_args!("no event of {} matches `{typed}`", target.name()));
    } else {
        output::print(|out| write_text(out, &target, &sections, hidden))?;
    }
    Ok(Exit::Success)
}

fn sections(
    target: &Target,
    descriptions: &Descriptions,
    catalogue: &Catalogue<'_>,
    has_metric_files: bool,
) -> Vec<Section> {
    let is_file_alone =
        target.knowledge() == Knowledge::File && target.cpu().is_none() && target.sysfs().is_none();
    let mut sections = if is_file_alone { Vec::new() } else { builtin_sections() };
    sections.extend(target.cores().iter().map(|core| table_section(target, core, descriptions)));
    sections.push(uncore_section(target, descriptions));
    sections.push(kernel_section(target));
    let libpmc = target.libpmc_names().into_iter();
    sections.push(Section {
        title: "Events that libpmc names, for `--syntax pmcstat`".into(),
        entries: libpmc.map(|name| Entry { name, kind: "kernel", ..Entry::default() }).collect(),
    });
    if is_file_alone && !has_metric_files {
        return sections;
    }
    let presets = target.presets().into_iter().map(preset_entry).collect();
    sections.push(Section {
        title: "Presets, which stand wherever an event does".into(),
        entries: presets,
    });
    let metrics = catalogue.available().into_iter().map(|metric| Entry {
        name: metric.name,
        kind: "metric",
        pmu: metric.core_type,
        description: Some(metric.description),
        groups: metric.groups,
        ..Entry::default()
    });
    sections.push(Section {
        title: "Metrics and their groups, for `stat -M`".into(),
        entries: metrics.collect(),
    });
    sections
}

fn preset_entry(preset: Preset) -> Entry {
    let variants = || preset.definitions.iter().map(|(_, definition)| definition.variant);
    let choices = variants().filter(|it| !it.is_empty()).map(|it| format!("{}.{it}", preset.name));
    Entry {
        name: preset.name.into(),
        kind: "preset",
        other_names: [preset.papi_name.into()].into_iter().chain(choices).collect(),
        needs_mask: !variants().any(str::is_empty),
        description: Some(preset.description.into()),
        ..Entry::default()
    }
}

fn builtin_sections() -> Vec<Section> {
    let names = builtin_names();
    let section = |(kind, title): (&'static str, &str)| {
        let entries = names.iter().filter(|event| event.kind == kind).map(|event| Entry {
            name: event.name.clone(),
            kind,
            other_names: event.aliases.clone(),
            ..Entry::default()
        });
        Section { title: title.into(), entries: entries.collect() }
    };
    Vec::from(
        [
            ("hardware", "Generic hardware events"),
            ("software", "Software events"),
            ("cache", "Generic cache events"),
            ("free-running", "Free-running registers"),
        ]
        .map(section),
    )
}

fn table_section(target: &Target, core: &Core, descriptions: &Descriptions) -> Section {
    let entries = listed_rows(&core.table).map(|row| Entry {
        name: row.name.into(),
        kind: "table",
        pmu: Some(core.perf_name.to_string()),
        alias: row.flags.contains(EventFlags::ALIAS),
        needs_mask: row.flags.contains(EventFlags::NEEDS_MASK),
        deprecated: row.flags.contains(EventFlags::DEPRECATED),
        description: descriptions.get(core, row.name).map(|text| text.summary.into()),
        ..Entry::default()
    });
    let title = match (target.cores(), &core.cpus) {
        ([_], _) => format!("Events of {}", core.pmu.name),
        (_, None) => format!("Events of {} ({})", core.pmu.name, core.perf_name),
        (_, Some(cpus)) => format!("Events of {} ({}, CPUs {cpus})", core.pmu.name, core.perf_name),
    };
    Section { title, entries: entries.collect() }
}

fn uncore_section(target: &Target, descriptions: &Descriptions) -> Section {
    let events = target.cpu().into_iter().flat_map(|cpu| cpu.uncore_events());
    let entries = events.map(|event| Entry {
        name: event.name.into(),
        kind: "uncore",
        pmu: Some(event.pmu.into()),
        deprecated: event.is_deprecated,
        description: descriptions.of_uncore(event.name).map(String::from),
        definition: Some(event.to_string()),
        ..Entry::default()
    });
    let title = format!("Uncore events of {}, which count whatever runs", target.name());
    Section { title, entries: entries.collect() }
}

fn group_section(target: &Target) -> Section {
    let mut entries = Vec::new();
    for core in target.cores() {
        let Encoder::Power(power) = core.encoder else { continue };
        for (number, members) in power.groups(&core.table) {
            let members = members.into_iter().filter_map(|(counter, event)| {
                Some(format!("{}={}", power.counter_register(counter), core.table.name(event)?))
            });
            let definition = Some(members.collect::<Vec<_>>().join(" "));
            entries.push(Entry {
                name: number.0.to_string(),
                kind: "group",
                definition,
                ..Entry::default()
            });
        }
    }
    Section { title: "Groups, for `plan --group`".into(), entries }
}

fn kernel_section(target: &Target) -> Section {
    let mut entries = Vec::new();
    for pmu in target.sysfs().iter().flat_map(|sysfs| sysfs.pmus()) {
        entries.extend(pmu.aliases().into_iter().map(|alias| Entry {
            name: format!("{}/{}/", pmu.name(), alias.name),
            kind: "kernel",
            pmu: Some(pmu.name().into()),
            definition: Some(alias.terms),
            ..Entry::default()
        }));
    }
    Section { title: "Events that the kernel names".into(), entries }
}

fn write_text(
    out: &mut dyn Write,
    target: &Target,
    sections: &[Section],
    hidden: usize,
) -> io::Result<()> {
    writeln!(out, "{HEADING}{}{HEADING:#}: {}", target.name(), target.knowledge())?;
    if cfg!(target_os = "linux") && target.sysfs().is_some_and(|sysfs| sysfs.core_pmus().is_empty())
    {
        writeln!(out, "The kernel offers no hardware counters here; `pmukit doctor` says why.")?;
    }
    for section in sections {
        writeln!(out, "\n{HEADING}{}{HEADING:#}", section.title)?;
        let lengths = section.entries.iter().map(|entry| entry.name.len());
        let width = lengths.filter(|&length| length <= WIDEST_ALIGNED_NAME).max().unwrap_or(0);
        for entry in &section.entries {
            let line = format!("  {:width$}  {}", entry.name, remarks(entry));
            writeln!(out, "{}", line.trim_end())?;
        }
    }
    if hidden > 0 {
        writeln!(out, "\n{FAINT}--all adds {hidden} names that other tools use.{FAINT:#}")?;
    }
    Ok(())
}

fn remarks(entry: &Entry) -> String {
    let marks = [
        (entry.alias, "alias"),
        (entry.needs_mask, "needs a mask"),
        (entry.deprecated, "deprecated"),
    ];
    let marks = marks.into_iter().filter(|(on, _)| *on).map(|(_, mark)| format!("[{mark}]"));
    let others = entry.other_names.iter().map(|name| format!("or {name}"));
    let groups = entry.groups.iter().map(|group| format!("[{group}]"));
    let faint = marks.chain(groups).chain(others).chain(entry.definition.clone());
    let words = entry.description.iter().flat_map(|text| text.split_whitespace().map(String::from));
    let remarks: Vec<String> =
        faint.map(|text| format!("{FAINT}{text}{FAINT:#}")).chain(words).collect();
    remarks.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_a_part_of_the_name_or_a_glob() {
        for (pattern, expected) in [
            ("rqsts", true),
            ("l2_rqsts:miss", true),
            ("l2 rqsts", true),
            ("l2*", true),
            ("*.MISS", true),
            ("l2*q*s.m*", true),
            ("rqsts*", false),
            ("l2_rqsts.mi*iss", false),
            ("l3", false),
        ] {
            assert_eq!(Pattern::new(Some(pattern)).matches("L2_RQSTS.MISS"), expected, "{pattern}");
        }
    }
}
