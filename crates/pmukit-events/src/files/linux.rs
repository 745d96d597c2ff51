//! Linux's pmu-events: a folder of JSON arrays for each processor, and standard events for each
//! architecture at the top of the architecture's folder.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::json::{Value, names_in, text_of};
use super::json_entry::Entry;
use super::reader::{Reader, count_distinct, file_name, files_in, folder_of};
use super::source::Source;
use super::{
    Architecture, Format, Formula, FormulaKind, LoadError, Metric, Severity, Threshold, json_event,
};

/// Standard entries by lower-case name, each with its size in the file.
type Standards<'a> = HashMap<String, (Entry<'a>, usize)>;

/// The one file of a processor's folder that is not an array. It holds only descriptions.
pub(super) const GROUP_DESCRIPTIONS: &str = "metricgroups.json";

/// Reads files of one folder.
pub(super) fn read(reader: &mut Reader, sources: &[Arc<Source>]) -> Result<Format, LoadError> {
    let folder = sources.first().map(|source| folder_of(&source.path)).unwrap_or_default();
    let top = folder.ancestors().take(5).find(|folder| is_architecture_folder(folder));
    let mut standard_sources = Vec::new();
    if let Some(top) = top
        && sources.iter().any(|source| source.text.to_ascii_lowercase().contains("archstdevent"))
    {
        for path in files_in(top, "json")? {
            standard_sources.push(reader.open(&path)?);
        }
    }
    let standards = standards(reader, &standard_sources);

    let mut tally = Tally::default();
    for source in sources {
        for item in Value::whole(source).items(reader) {
            reader.begin();
            let Some(mut entry) = item.entry(reader) else { continue };
            if let Some(name) = entry.standard_name {
                let Some((standard, size)) = standards.get(&name.text().to_lowercase()) else {
                    reader.error(name.location(), missing_standard(top));
                    continue;
                };
                reader.spend(&source.path, *size)?;
                entry = entry.over(standard);
            }
            entry.check_spelling(reader);
            tally.read(reader, item, &entry);
        }
    }

    let by_place = top.and_then(|top| architecture_of(top, &folder));
    reader.document.architecture = by_place.or(tally.architecture);
    let counts = &mut reader.document.counts;
    counts.events = Some(tally.event_names.len());
    counts.distinct_names = count_distinct(tally.event_names);
    counts.metrics = Some(tally.metrics);
    counts.groups = Some(tally.groups.len());
    Ok(if top == Some(&folder) { Format::LinuxStandard } else { Format::Linux })
}

fn is_architecture_folder(folder: &Path) -> bool {
    folder.join("mapfile.csv").is_file()
        || folder.parent().is_some_and(|parent| file_name(parent) == "arch")
        || matches!(file_name(folder), "arm64" | "powerpc" | "riscv" | "s390" | "x86")
}

fn architecture_of(top: &Path, folder: &Path) -> Option<Architecture> {
    match file_name(top) {
        "x86" if file_name(folder).starts_with("amd") => Some(Architecture::Amd),
        "arm64" => Some(Architecture::Arm),
        "powerpc" => Some(Architecture::Power),
        "riscv" | "s390" => Some(Architecture::Other),
        _ => None,
    }
}

fn missing_standard(top: Option<&Path>) -> String {
    match top {
        Some(top) => format!("no JSON file in {} has this standard event", top.display()),
        None => "standard events come from the architecture's folder, the one with `mapfile.csv`, \
                 and there is none above this file"
            .into(),
    }
}

fn standards<'a>(reader: &mut Reader, sources: &'a [Arc<Source>]) -> Standards<'a> {
    let mut standards = Standards::new();
    for source in sources {
        for item in Value::whole(source).items(reader) {
            let Some(entry) = item.entry(reader) else { continue };
            for name in [entry.event_name, entry.metric_name].into_iter().flatten() {
                standards.insert(name.text().to_lowercase(), (entry, item.size()));
            }
        }
    }
    standards
}

#[derive(Default)]
struct Tally {
    event_names: Vec<String>,
    metrics: usize,
    groups: HashSet<String>,
    architecture: Option<Architecture>,
}

impl Tally {
    fn read(&mut self, reader: &mut Reader, item: Value<'_>, entry: &Entry<'_>) {
        if let Some(name) = entry.event_name {
            self.event_names.push(name.text().to_lowercase());
            self.note_architecture(entry, name);
            json_event::read(reader, entry, name);
        }
        if let Some(name) = entry.metric_name {
            self.metrics += 1;
            self.groups.extend(names_in(entry.metric_groups));
            read_metric(reader, entry, name);
        }
        // An entry with only a unit says how many counters that unit has.
        if entry.event_name.or(entry.metric_name).or(entry.unit).is_none() {
            reader.warn(item.opening(), "this entry has no `EventName` or `MetricName`");
        }
    }

    /// Recognises a file that has been copied out of Linux's tree.
    fn note_architecture(&mut self, entry: &Entry<'_>, name: Value<'_>) {
        if entry.period.or(entry.registers).is_some() {
            self.architecture = Some(Architecture::Intel);
        } else if entry.unit.is_none() && entry.unit_mask.is_some() {
            self.architecture.get_or_insert(Architecture::X86);
        } else if name.written().starts_with("PM_") {
            self.architecture.get_or_insert(Architecture::Power);
        }
    }
}

fn read_metric(reader: &mut Reader, entry: &Entry<'_>, name: Value<'_>) {
    let formula = |text: Value<'_>| Formula::new(FormulaKind::Linux, &text.text(), text.location());
    if entry.expression.is_none() {
        reader.leave_out(Severity::Warning, name.location(), "this metric has no `MetricExpr`");
    }
    let expression = formula(entry.expression.unwrap_or(name));
    let mut metric = Metric::new(&name.text(), expression, name.location());
    metric.threshold = (entry.threshold_expression.filter(|text| !text.is_blank()))
        .map(|text| Threshold { formula: formula(text), metrics: Vec::new() });
    metric.summary = text_of(entry.summary.or(entry.details));
    metric.groups = names_in(entry.metric_groups);
    metric.pmu = entry.unit.map(|unit| unit.text().into());
    read_scale(reader, entry, &mut metric);
    reader.end_metric(metric);
}

/// Applies the entry's `ScaleUnit`, if it has one.
pub(super) fn read_scale(reader: &mut Reader, entry: &Entry<'_>, metric: &mut Metric) {
    let Some(value) = entry.scale_unit.filter(|value| !value.is_blank()) else { return };
    let text = value.text();
    let continues_number = |unit: &str| {
        let digits = unit.trim_start_matches([',', '.', '_', '\'']);
        digits.starts_with(|c: char| c.is_ascii_digit())
            && (digits.len() < unit.len() || digits.starts_with('0'))
    };
    let why = match split_scale(&text) {
        None => "the metric's scale is not a number and then a unit, such as `100%`",
        Some((_, unit)) if continues_number(unit) => {
            "the metric's scale has a comma or another separator in its number, which takes only a \
             decimal point"
        }
        Some((scale, _)) if !scale.is_normal() => "the metric's scale is zero or out of range",
        Some((scale, unit)) => {
            (metric.scale, metric.unit) = (scale, unit.into());
            return;
        }
    };
    reader.leave_out(Severity::Error, value.location(), why);
}

/// Splits `1e3per_1k_instr` after the longest start that is a number.
fn split_scale(text: &str) -> Option<(f64, &str)> {
    let numeric = text.bytes().take(64).take_while(|byte| b"0123456789.eE+-".contains(byte));
    (1..=numeric.count())
        .rev()
        .find_map(|end| Some((text[..end].parse().ok()?, text[end..].trim())))
}
