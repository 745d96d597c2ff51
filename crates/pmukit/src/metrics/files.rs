//! Metrics from Intel's, Linux's, LIKWID's and PAPI's files, and what each format's operands mean.

use std::collections::HashMap;
use std::path::Path;

use pmukit_core::{ResolvedEvent, Status};
use pmukit_events::files::{self, Diagnostic, FormulaKind as Kind, Metric as Record, Operand};
use pmukit_metrics::builtin::{self, Builtin};
use pmukit_metrics::{Dialect, Formula, FormulaError, Value};

use super::bind::Meaning;
use super::catalogue::{Catalogue, Origin, Recipe};
use super::{Metric, MetricError, Source};
use crate::Target;
use crate::files::{Checkouts, Document, Origin as FileOrigin, TableError};
use crate::resolve::Syntax;

/// The fields of Intel's PERF_METRICS register, the kernel's events for them, and the built-in
/// metrics that give them with or without that register.
const PERF_METRICS: [[&str; 3]; 9] = [
    ["PERF_METRICS.RETIRING", "topdown-retiring", "retiring-slots"],
    ["PERF_METRICS.BAD_SPECULATION", "topdown-bad-spec", "speculation-slots"],
    ["PERF_METRICS.FRONTEND_BOUND", "topdown-fe-bound", "frontend-slots"],
    ["PERF_METRICS.BACKEND_BOUND", "topdown-be-bound", "backend-slots"],
    ["PERF_METRICS.HEAVY_OPERATIONS", "topdown-heavy-ops", "heavy-slots"],
    ["PERF_METRICS.BRANCH_MISPREDICTS", "topdown-br-mispredict", "mispredict-slots"],
    ["PERF_METRICS.FETCH_LATENCY", "topdown-fetch-lat", "fetch-latency-slots"],
    ["PERF_METRICS.MEMORY_BOUND", "topdown-mem-bound", "memory-slots"],
    ["TOPDOWN.SLOTS:perf_metrics", "TOPDOWN.SLOTS", "pipeline-slots"],
];

/// Intel's suffixes that take a number, and perf's terms for them.
const TERMS: [(&str, &str); 6] = [
    ("ocr_msr_val=", "offcore_rsp"),
    ("eq", "eq"),
    ("c", "cmask"),
    ("e", "edge"),
    ("i", "inv"),
    ("u", "umask"),
];

/// A metric of a file, and what is known of it there.
#[derive(Debug)]
pub(super) struct Loaded {
    pub(super) record: Record,
    /// The position of the type of core that it is for.
    pub(super) core: usize,
    /// The fault that makes it unusable.
    fault: Option<Diagnostic>,
    file: FileOrigin,
    pub(super) is_vendors: bool,
}

impl Loaded {
    pub(super) fn usable(&self) -> Result<&Record, MetricError> {
        self.fault.as_ref().map_or(Ok(&self.record), |fault| {
            Err(MetricError::LeftOut {
                name: printable(&self.record.name),
                fault: fault.clone().into(),
            })
        })
    }

    /// What to say of `metric` if its file may be for another CPU than `here`.
    pub(super) fn doubt(&self, metric: &Metric, here: &str) -> Option<String> {
        let path = self.record.location.path().display();
        let mut sources = metric.inputs().flat_map(|(_, events)| events).flat_map(|it| &it.sources);
        let has_models_event = sources.any(|it| it.request.is_some_and(|it| it.event.is_some()));
        match self.file {
            FileOrigin::Other(model) => {
                Some(format!("its formula is written for {model}, and may not hold on {here}"))
            }
            FileOrigin::Unknown if has_models_event => Some(printable(&format!(
                "nothing ties {path} to {here}; if it is for this CPU, put that in its or its \
                 folder's name"
            ))),
            _ => None,
        }
    }
}

impl Catalogue<'_> {
    /// Adds the metrics of a file or folder of Intel's, Linux's, LIKWID's or PAPI's, or Intel's
    /// retirement latencies. One with a fault is an error when it is chosen.
    pub fn load(&mut self, path: impl AsRef<Path>) -> Result<(), MetricError> {
        let path = path.as_ref();
        let document = files::load(path).and_then(files::Document::without_errors);
        let document = document.map_err(|error| MetricError::Load(error.into()))?;
        let recipes = self.recipes_of(&document, false);
        if recipes.is_empty() && document.latencies().is_empty() {
            return Err(MetricError::NothingToUse {
                path: path.into(),
                cpu: self.target.name().into(),
            });
        }
        self.extend(recipes);
        self.latencies.extend(latencies_of(&document));
        Ok(())
    }

    /// Adds the metrics that the CPU's vendor publishes, if `pmukit data fetch` has got them or
    /// `PMUKIT_DATA` points to them. They hide no name or group that the catalogue has.
    pub fn load_vendors(&mut self) -> Result<(), TableError> {
        let documents = Checkouts::with(|checkouts| {
            let mut paths = Vec::new();
            for core in self.target.cores() {
                paths.extend(checkouts.mapped(&core.pmu, &["metrics", "retire latency"])?);
            }
            paths.dedup();
            paths
                .iter()
                .map(|path| files::load(path)?.without_errors())
                .collect::<Result<Vec<_>, _>>()
        })?;
        let mut recipes: Vec<_> =
            documents.iter().flat_map(|it| self.recipes_of(it, true)).collect();
        for recipe in &mut recipes {
            recipe.groups.retain(|group| self.index.members(group).is_none());
        }
        let own = std::mem::take(&mut self.index);
        self.extend(recipes);
        self.vendors = std::mem::replace(&mut self.index, own);
        for (event, mean) in documents.iter().flat_map(latencies_of) {
            self.latencies.entry(event).or_insert(mean);
        }
        Ok(())
    }

    fn recipes_of(&self, document: &Document, is_vendors: bool) -> Vec<Recipe> {
        let file =
            if is_vendors { FileOrigin::Ours } else { FileOrigin::of(document, self.target) };
        let recipe = |(record, fault): (&Record, Option<&Diagnostic>)| {
            let (core, fault) = (core_for(self.target, record)?, fault.cloned());
            let loaded = Loaded { record: record.clone(), core, fault, file, is_vendors };
            Some(Recipe {
                origin: Origin::File(loaded.into()),
                name: printable(&record.name),
                description: printable(&record.summary),
                unit: printable(&record.unit),
                groups: record.groups.iter().map(|group| printable(group)).collect(),
                node: None,
            })
        };
        let sound = document.metrics().iter().map(|record| (record, None));
        let faulty =
            document.left_out_metrics().iter().map(|(record, fault)| (record, Some(fault)));
        sound.chain(faulty).filter_map(recipe).collect()
    }

    /// `events`, unless one is a built-in preset that would pass for a faulty one of a file.
    pub(super) fn beside_own_presets(
        &self,
        mut events: Vec<ResolvedEvent>,
    ) -> Result<Vec<ResolvedEvent>, MetricError> {
        for event in &mut events {
            let name = event.reading_name().split(':').next().unwrap_or_default();
            let papi_name = builtin::find(name).and_then(|preset| preset.papi_name);
            let recipe = papi_name.and_then(|name| self.recipe(&self.index, name, 0));
            let Some(Origin::File(loaded)) = recipe.map(|recipe| &recipe.origin) else { continue };
            let Record { name, location, .. } = loaded.usable()?;
            let warning = format!("this is pmukit's own preset; {location} is the metric {name}");
            event.warnings.push(printable(&warning));
        }
        Ok(events)
    }
}

fn latencies_of(document: &Document) -> impl Iterator<Item = (String, f64)> {
    document.latencies().iter().map(|latency| (latency.event.clone(), latency.mean))
}

/// A file's words end up on a terminal, which would obey control characters.
pub(super) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// The type of core that `record` is for: the one that it or its file names, or else the biggest.
fn core_for(target: &Target, record: &Record) -> Option<usize> {
    let mut cores = target.cores().iter();
    if !record.cpus.is_empty() {
        return record.cpus.iter().find_map(|name| {
            let named = pmukit_tables::by_name(name)?.cores().next()?.0.name;
            cores.clone().position(|core| core.pmu.name == named)
        });
    }
    let file = record.location.path().file_name().unwrap_or_default().to_string_lossy();
    let named = cores.position(|core| match &record.pmu {
        Some(pmu) => *pmu == core.perf_name,
        None => core.pmu.name.split_once('-').is_some_and(|(_, own)| file.contains(own)),
    });
    let is_for_another = record.pmu.as_ref().is_some_and(|pmu| pmu.starts_with("cpu_"));
    named.or((!is_for_another).then_some(0))
}

fn is_papi(record: &Record) -> bool {
    !matches!(record.formula.kind, Kind::Intel | Kind::Linux | Kind::Likwid)
}

/// Whether a name in `ours` can stand for `theirs`.
pub(super) fn can_refer(ours: &Record, theirs: &Record) -> bool {
    [ours, theirs].map(is_papi) == [true; 2]
        || [ours, theirs].iter().all(|record| record.formula.kind == Kind::Linux)
}

/// Whether its later events only tag work for the first.
pub(super) fn is_indivisible(record: &Record) -> bool {
    record.formula.kind == Kind::First && record.events.len() > 1
}

/// The formula's text, and the formula over real names. Constants start with `#`.
pub(super) fn parse(record: &Record) -> Result<(String, Formula), FormulaError> {
    let aliases: Vec<_> = record.events.iter().map(|event| &*event.alias).collect();
    let written = || record.formula.text.clone();
    let (text, dialect) = match record.formula.kind {
        Kind::Intel => (written(), Dialect::Intel),
        Kind::Linux => {
            return Ok((written(), Formula::parse(&printable(&written()), Dialect::Linux)?));
        }
        Kind::Likwid => (written(), Dialect::Likwid),
        Kind::Postfix => (written(), Dialect::PapiPostfix),
        Kind::First => (aliases.join(" + 0 * "), Dialect::PapiInfix),
        Kind::Sum => (aliases.join(" + "), Dialect::PapiInfix),
        Kind::Difference => (aliases.join(" - "), Dialect::PapiInfix),
        Kind::PerSecond => ("N1 * # / N0".into(), Dialect::PapiInfix),
        Kind::SumPerSecond => {
            let counts = aliases.get(1..).unwrap_or_default().join(" + ");
            (format!("({counts}) * # / N0"), Dialect::PapiInfix)
        }
        _ => (written(), Dialect::PapiInfix),
    };
    let mut names = HashMap::from([("#".to_owned(), "#clock_rate".to_owned())]);
    let key = |alias: &str| match dialect {
        Dialect::Likwid => alias.to_ascii_uppercase(),
        _ => alias.to_owned(),
    };
    for Operand { alias, name, .. } in record.events.iter() {
        if dialect == Dialect::Likwid {
            // A formula may name a counter with or without its options.
            let counter = alias.split(':').next().unwrap_or(alias);
            names.extend([counter, alias].map(|it| (key(it), format!("{name}:{alias}"))));
        } else {
            names.insert(key(alias), printable(name));
        }
    }
    // Intel's top-down formulas divide this by the elapsed time, so there it is a count of ticks.
    let is_top_down =
        record.legacy_name.as_ref().is_some_and(|name| name.starts_with("metric_TMA"));
    for Operand { alias, name, .. } in &record.constants {
        let name = if is_top_down && name == "SYSTEM_TSC_FREQ" { "TSC_TICKS" } else { name };
        names.insert(key(alias), format!("#{name}"));
    }
    let formula = Formula::parse(&text, dialect)?
        .renamed(|alias| names.get(&key(alias)).cloned().unwrap_or_else(|| format!("#{alias}")));
    Ok((text, formula))
}

pub(super) fn meaning(catalogue: &Catalogue<'_>, record: &Record, name: &str) -> Meaning {
    let event = |syntax, in_its_unit| Meaning::Event { text: name.into(), syntax, in_its_unit };
    match record.formula.kind {
        Kind::Intel => intel(catalogue, name),
        Kind::Likwid => event(Syntax::Likwid, true),
        Kind::Linux if name.ends_with(')') => Meaning::Constant(name.into()),
        // Linux's `ScaleUnit` applies to raw counts.
        Kind::Linux => event(Syntax::Perf, false),
        _ => event(Syntax::Pfm, false),
    }
}

/// The built-in metric for `name` in one of Intel's formulas on `core`, if that is a count of slots
/// or a part of one.
pub(super) fn builtin_slots(recipe: &Recipe, name: &str, core: &str) -> Option<Builtin> {
    let Origin::File(loaded) = &recipe.origin else { return None };
    let field = PERF_METRICS.iter().find(|[field, ..]| *field == name);
    let name = field.map_or(name, |[.., metric]| metric);
    let is_ours = loaded.record.formula.kind == Kind::Intel && name.contains('-');
    let helper = is_ours.then(|| builtin::find(name))??;
    (!helper.is_preset() && helper.group.is_none() && helper.definition(core, "").is_some())
        .then_some(helper)
}

/// One of Intel's event names, with its suffixes, in perf's syntax.
fn intel(catalogue: &Catalogue<'_>, written: &str) -> Meaning {
    let absent = |why: String| Meaning::Other(Source::Absent(why));
    let field = PERF_METRICS.iter().find(|[field, ..]| *field == written);
    let mut words = field.map_or(written, |[_, event, _]| event).split(':');
    let name = words.next().unwrap_or(written);
    let (mut terms, mut levels) = (String::new(), String::new());
    for suffix in words.map(str::to_ascii_lowercase) {
        let term = TERMS.iter().find_map(|(start, term)| {
            let value = suffix.strip_prefix(start)?;
            value.starts_with(|c: char| c.is_ascii_digit()).then(|| format!(",{term}={value}"))
        });
        match (&*suffix, term) {
            (_, Some(term)) => terms += &term,
            ("sup", _) => levels.push('k'),
            ("user", _) => levels.push('u'),
            ("perf_metrics", _) => {}
            ("retire_latency", _) => {
                let Some(&usual) = catalogue.latencies.get(name) else {
                    return absent("load Intel's file of retirement latencies too".into());
                };
                return Meaning::Other(Source::Constant(Value::new(usual, Status::Estimated)));
            }
            _ => return absent(format!("pmukit cannot count with `:{suffix}`")),
        }
    }
    let text = match (terms.is_empty(), levels.is_empty()) {
        (true, true) => name.into(),
        (true, false) => format!("{name}:{levels}"),
        (false, _) => format!("cpu/{name}{terms}/{levels}"),
    };
    Meaning::Event { text, syntax: Syntax::Perf, in_its_unit: false }
}
