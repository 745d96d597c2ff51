//! What is known of a preset, a metric or a group of metrics.

use std::io::{self, Write};

use pmukit::Target;
use pmukit::metrics::{Metric, Preset};
use pmukit::resolve::Syntax;
use pmukit_core::ResolvedEvent;
use serde::Serialize;

use crate::output::{Align, CAUTION, Columns, FAINT, HEADING};

#[derive(Serialize)]
pub(super) struct DerivedInfo<'a> {
    name: &'a str,
    cpu: &'a str,
    knowledge: &'static str,
    /// `preset` or `metric`.
    kind: &'static str,
    papi_name: Option<&'static str>,
    definitions: Vec<DefinitionInfo>,
}

/// One way to count a preset, or one metric.
#[derive(Default, Serialize)]
struct DefinitionInfo {
    name: String,
    pmu: Option<String>,
    description: String,
    unit: String,
    groups: Vec<String>,
    formula: Option<String>,
    scale: f64,
    /// The metrics and presets that the formula refers to.
    uses: Vec<Use>,
    events: Vec<String>,
    unavailable: Option<String>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Use {
    name: String,
    formula: String,
}

impl<'a> DerivedInfo<'a> {
    fn new(target: &'a Target, name: &'a str, definitions: Vec<DefinitionInfo>) -> Self {
        let (cpu, knowledge) = (target.name(), target.knowledge().as_str());
        Self { name, cpu, knowledge, kind: "metric", papi_name: None, definitions }
    }

    pub(super) fn metrics(target: &'a Target, name: &'a str, metrics: &[Metric]) -> Self {
        Self::new(target, name, metrics.iter().map(|metric| of_metric(target, metric)).collect())
    }

    pub(super) fn preset(target: &'a Target, preset: &Preset) -> Self {
        let blank = || DefinitionInfo {
            name: preset.name.into(),
            description: preset.description.into(),
            scale: 1.0,
            ..DefinitionInfo::default()
        };
        let mut definitions = Vec::new();
        for (pmu, definition) in &preset.definitions {
            let name =
                format!("{}.{}", preset.name, definition.variant).trim_end_matches('.').to_owned();
            let events =
                target.resolve(&format!("{pmu}::{name}"), Syntax::Perf).unwrap_or_default();
            let difference =
                definition.unlike_papi.map(|why| format!("unlike PAPI's preset: {why}"));
            definitions.push(DefinitionInfo {
                name,
                pmu: (target.cores().len() > 1).then(|| pmu.clone()),
                formula: Some(definition.formula.into()),
                events: definition.events(),
                warnings: warnings(&events)
                    .map(|(_, text)| text.into())
                    .chain(difference)
                    .collect(),
                ..blank()
            });
        }
        if definitions.is_empty() {
            let unavailable = Some(format!("{} has no events that give it", target.name()));
            definitions.push(DefinitionInfo { unavailable, ..blank() });
        }
        Self {
            kind: "preset",
            papi_name: Some(preset.papi_name),
            ..Self::new(target, preset.name, definitions)
        }
    }

    pub(super) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let papi = self.papi_name.map(|name| format!(", or {name},")).unwrap_or_default();
        writeln!(out, "{HEADING}{}{HEADING:#}{papi} on {}", self.name, self.cpu)?;
        for definition in &self.definitions {
            writeln!(
                out,
                "\n  {HEADING}{}{HEADING:#}  {}",
                definition.name, definition.description
            )?;
            let mut columns = Columns::new([Align::Left, Align::Left]).indented(4);
            let mut fact = |label: &str, value: String| {
                if !value.is_empty() {
                    columns.row([format!("{FAINT}{label}{FAINT:#}"), value]);
                }
            };
            fact("PMU", definition.pmu.clone().unwrap_or_default());
            fact("Formula", definition.formula.clone().unwrap_or_default());
            for Use { name, formula } in &definition.uses {
                fact("  where", format!("{name} = {formula}"));
            }
            if definition.scale != 1.0 {
                fact("Times", definition.scale.to_string());
            }
            fact("Unit", definition.unit.clone());
            fact("Events", definition.events.join(", "));
            fact("Groups", definition.groups.join(", "));
            columns.write(out)?;
            for caveat in definition.unavailable.iter().chain(&definition.warnings) {
                writeln!(out, "    {CAUTION}note{CAUTION:#}: {caveat}")?;
            }
        }
        Ok(())
    }
}

fn warnings(events: &[ResolvedEvent]) -> impl Iterator<Item = (&str, &str)> {
    events
        .iter()
        .flat_map(|event| event.warnings.iter().map(|text| (event.reading_name(), &**text)))
}

fn of_metric(target: &Target, metric: &Metric) -> DefinitionInfo {
    let mut formulas = metric.formulas.iter().cloned().map(|(name, formula)| Use { name, formula });
    let formula = formulas.next().map(|own| own.formula);
    let mut uses: Vec<_> = formulas.collect();
    for (name, _) in metric.inputs() {
        let definitions = target.preset(name).map(|preset| preset.definitions).unwrap_or_default();
        let in_use = definitions.into_iter().filter(|(pmu, definition)| {
            definition.variant.is_empty()
                && metric.core_type.as_ref().is_none_or(|only| only == pmu)
        });
        uses.extend(in_use.map(|(_, it)| Use { name: name.into(), formula: it.formula.into() }));
    }
    uses.dedup_by(|one, other| (&one.name, &one.formula) == (&other.name, &other.formula));
    let of_events = metric.inputs().flat_map(|(_, events)| warnings(events));
    let of_events = of_events.map(|(name, text)| format!("{name}: {text}"));
    DefinitionInfo {
        name: metric.name.clone(),
        pmu: metric.core_type.clone(),
        description: metric.description.split_whitespace().collect::<Vec<_>>().join(" "),
        unit: metric.unit.clone(),
        groups: metric.groups.clone(),
        formula,
        scale: metric.scale,
        uses,
        events: metric.inputs().map(|(name, _)| name.into()).collect(),
        unavailable: metric.unavailable.clone(),
        warnings: metric.caveats.iter().cloned().chain(of_events).collect(),
    }
}
