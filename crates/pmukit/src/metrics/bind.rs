//! Fitting a metric to a target: its references linked, its constants known, its events resolved.

use std::collections::HashMap;

use pmukit_core::{ResolvedEvent, SourceKind};
use pmukit_metrics::{Dialect, Formula, FormulaError, Value};

use super::catalogue::{Catalogue, Origin, Recipe};
use super::machine::Machine;
use super::{Input, Metric, MetricError, Source};
use crate::resolve::Syntax;

/// What an operand's name says, before the target is asked.
pub(super) enum Meaning {
    Event { text: String, syntax: Syntax, in_its_unit: bool },
    Constant(String),
    Other(Source),
}

/// Why a recipe gives no formula.
enum Obstacle {
    Faulty(FormulaError),
    #[cfg(feature = "files")]
    LeftOut(MetricError),
    /// This built-in metric has no definition for the core.
    Undefined(String),
}

impl From<FormulaError> for Obstacle {
    fn from(error: FormulaError) -> Self {
        Self::Faulty(error)
    }
}

pub(super) struct Binder<'a> {
    catalogue: &'a Catalogue<'a>,
    machine: Machine<'a>,
    /// The metrics of a file use the same events again and again.
    resolved: HashMap<String, Result<Vec<ResolvedEvent>, String>>,
}

impl<'a> Binder<'a> {
    pub(super) fn new(catalogue: &'a Catalogue<'a>) -> Self {
        Self { catalogue, machine: Machine::new(catalogue.target), resolved: HashMap::new() }
    }

    /// One metric for the whole processor, or else one for each type of core: a ratio of counts from
    /// different sets of cores would mean nothing.
    pub(super) fn bind(&mut self, recipe: &Recipe) -> Result<Vec<Metric>, MetricError> {
        let types = self.catalogue.target.cores().len();
        #[cfg(feature = "files")]
        if let Origin::File(loaded) = &recipe.origin {
            let mut metric = self.on(recipe, loaded.core, types > 1)?;
            metric.caveats.extend(loaded.doubt(&metric, self.catalogue.target.name()));
            return Ok(vec![metric]);
        }
        let whole = self.on(recipe, 0, false)?;
        if types < 2 {
            return Ok(vec![whole]);
        }
        let mut apart =
            (0..types).map(|core| self.on(recipe, core, true)).collect::<Result<Vec<_>, _>>()?;
        let is_uniform =
            apart.iter().all(|own| own.unavailable.is_none() && own.program == whole.program);
        if is_uniform || apart.iter().all(|own| own.unavailable.is_some()) {
            return Ok(vec![whole]);
        }
        apart.retain(|own| own.unavailable.is_none());
        Ok(apart)
    }

    /// `recipe` as the type of core at `index` defines it, counted there `alone` or everywhere.
    fn on(&mut self, recipe: &Recipe, index: usize, alone: bool) -> Result<Metric, MetricError> {
        let target = self.catalogue.target;
        let core = target.cores().get(index);
        let mut metric = Metric::new(recipe);
        metric.core_type = core.filter(|_| alone).map(|core| core.perf_name.to_string());
        if let Some(core_type) = &metric.core_type {
            for name in metric.parent.iter_mut().chain([&mut metric.name]) {
                *name = format!("{name} ({core_type})");
            }
        }
        let program = match self.link(recipe, index, &mut metric) {
            Ok(program) => program,
            Err(Obstacle::Undefined(name)) => {
                metric.unavailable =
                    Some(format!("{} has no events that give {name}", target.name()));
                return Ok(metric);
            }
            #[cfg(feature = "files")]
            Err(Obstacle::LeftOut(error)) => return Err(error),
            Err(Obstacle::Faulty(error)) => {
                return Err(MetricError::Formula { metric: recipe.place(), error });
            }
        };

        let only = alone.then_some(index);
        let meanings: Vec<_> =
            program.operands().iter().map(|name| self.meaning(recipe, name, only)).collect();
        let constant = |meaning: &Meaning| match meaning {
            Meaning::Constant(name) => self.machine.constant(name, core),
            Meaning::Other(source) => source.clone(),
            Meaning::Event { .. } => Source::Unknown,
        };
        let sources: Vec<_> = meanings.iter().map(constant).collect();
        let needed = program.needs(|operand| sources[operand].constant());
        for (operand, (meaning, source)) in meanings.into_iter().zip(sources).enumerate() {
            let mut input = Input { name: program.operands()[operand].clone(), source };
            match meaning {
                _ if !needed[operand] => input.source = Source::Unused,
                Meaning::Event { text, syntax, in_its_unit } => {
                    input = self.event(text, syntax, in_its_unit, only);
                }
                _ => {}
            }
            // A CPU that is only named is on no machine, whose constants could be known.
            if target.sysfs().is_some() || !matches!(input.source, Source::Unknown) {
                metric.unavailable = metric.unavailable.or_else(|| input.absence());
            }
            metric.inputs.push(input);
        }
        metric.program = Some(program);
        Ok(metric)
    }

    /// The formula with all that it refers to. Their texts and caveats go into `metric`.
    fn link(
        &self,
        recipe: &Recipe,
        index: usize,
        metric: &mut Metric,
    ) -> Result<Formula, Obstacle> {
        let core = self.catalogue.target.cores().get(index).map_or("", |core| &core.pmu.name);
        let root = parse(recipe, core, metric)?;
        root.link(|name| {
            #[cfg(feature = "files")]
            if let Some(slots) = super::files::builtin_slots(recipe, name, core) {
                return parse(&slots.into(), core, metric).map(Some);
            }
            let Some(other) = self.referent(recipe, name, index) else { return Ok(None) };
            parse(other, core, metric).map(Some)
        })
    }

    /// The metric that `name` stands for in a formula of `recipe`'s language.
    fn referent(&self, recipe: &Recipe, name: &str, core: usize) -> Option<&'a Recipe> {
        let Catalogue { index, vendors, .. } = self.catalogue;
        let index = if recipe.is_vendors() { vendors } else { index };
        let other = self.catalogue.recipe(index, name, core)?;
        let is_event =
            self.catalogue.target.cores().iter().any(|core| core.table.find(name).is_some());
        let is_kin = match (&recipe.origin, &other.origin) {
            #[cfg(feature = "files")]
            (Origin::File(ours), Origin::File(theirs)) => {
                super::files::can_refer(&ours.record, &theirs.record)
            }
            // Intel's `Retiring` takes the name, but not its place in the built-in formulas.
            #[cfg(feature = "files")]
            (Origin::Builtin(_), Origin::File(..)) => {
                let is_own = |it: &&Recipe| matches!(it.origin, Origin::Builtin(_));
                return self.catalogue.recipes.iter().take_while(is_own).find(|it| it.name == name);
            }
            #[cfg(feature = "files")]
            (Origin::File(..), _) | (_, Origin::File(..)) => false,
            _ => true,
        };
        (is_kin && !is_event).then_some(other)
    }

    fn meaning(&mut self, recipe: &Recipe, name: &str, only: Option<usize>) -> Meaning {
        if let Some(asked) = name.strip_prefix("has_event(").and_then(|it| it.strip_suffix(')')) {
            let has = match self.event(asked.into(), Syntax::Perf, false, only).source {
                Source::Events { events, .. } => self.catalogue.can_count(&events),
                _ => false,
            };
            return Meaning::Other(Source::Constant(Value::exact(has.into())));
        }
        match &recipe.origin {
            _ if matches!(name, "duration_time" | "smt_on") => Meaning::Constant(name.into()),
            _ if name.starts_with('#') => Meaning::Constant(name[1..].into()),
            #[cfg(feature = "files")]
            Origin::File(loaded) => super::files::meaning(self.catalogue, &loaded.record, name),
            _ if name.ends_with(')') => Meaning::Constant(name.into()),
            _ => Meaning::Event { text: name.into(), syntax: Syntax::Perf, in_its_unit: true },
        }
    }

    /// How `record` is to name this event or preset, unless it is missing or a sum.
    pub(super) fn for_sampling(&mut self, name: &str, only: Option<usize>) -> Option<String> {
        match self.event(name.into(), Syntax::Perf, false, only).source {
            Source::Events { mut events, .. } if events[0].term.is_none() => {
                Some(events.swap_remove(0).name)
            }
            _ => None,
        }
    }

    fn event(
        &mut self,
        text: String,
        syntax: Syntax,
        in_its_unit: bool,
        only: Option<usize>,
    ) -> Input {
        let target = self.catalogue.target;
        let core_type = only.map(|index| &*target.cores()[index].perf_name);
        // With a prefix, no warning speaks of the other types of core.
        let typed = match core_type.filter(|_| syntax == Syntax::Perf && !text.contains('/')) {
            Some(core_type) => format!("{core_type}::{text}"),
            None => text.clone(),
        };
        let resolved = self.resolved.entry(typed).or_insert_with_key(|typed| {
            let events = target.resolve_without_advice(typed, syntax);
            events.map_err(|error| error.message().to_owned())
        });
        let events = resolved.clone().and_then(|mut events| {
            if ResolvedEvent::entries(&events).count() != 1 {
                return Err("it is not one event".into());
            }
            for event in &mut events {
                if let Some(failure) = &event.unavailable {
                    return Err(failure.message().to_owned());
                }
                if let Some(core_type) = core_type.filter(|_| !event.name.contains("::")) {
                    event.name = format!("{core_type}::{}", event.name);
                }
                event.sources.retain(|source| {
                    !source.kind.is_core()
                        || only.is_none_or(|it| source.kind == SourceKind::Core(it))
                });
                if event.sources.is_empty() {
                    return Err("it belongs to another type of core".into());
                }
            }
            Ok(events)
        });
        let source = events.map_or_else(Source::Absent, |events| {
            let unit = events[0].unit.as_ref().filter(|_| in_its_unit);
            Source::Events { scale: unit.map_or(1.0, |unit| unit.scale), events, entry: 0 }
        });
        Input { name: text, source }
    }
}

fn parse(recipe: &Recipe, core: &str, metric: &mut Metric) -> Result<Formula, Obstacle> {
    let (text, formula) = match &recipe.origin {
        Origin::Builtin(builtin) => {
            let definition = builtin.definition(core, "");
            let definition = definition.ok_or_else(|| Obstacle::Undefined(metric.name.clone()))?;
            metric.caveats.extend(definition.caveat.map(String::from));
            (definition.formula.into(), Formula::parse(definition.formula, Dialect::Native)?)
        }
        Origin::Defined(text) => (text.clone(), Formula::parse(text, Dialect::Native)?),
        #[cfg(feature = "files")]
        Origin::File(loaded) => {
            let record = loaded.usable().map_err(Obstacle::LeftOut)?;
            let warnings = record.warnings.iter().map(ToString::to_string);
            metric.caveats.extend(warnings.map(|text| super::files::printable(&text)));
            if metric.formulas.is_empty() {
                metric.scale = record.scale;
            }
            metric.is_indivisible |= super::files::is_indivisible(record);
            let (text, formula) = super::files::parse(record)?;
            (super::files::printable(&text), formula)
        }
    };
    metric.formulas.push((recipe.name.clone(), text.clone()));
    #[cfg(feature = "files")]
    if let Origin::File(loaded) = &recipe.origin {
        let record = &loaded.record;
        // Each of a LIKWID group's metrics has all the group's counters, with their options.
        let is_used = |alias: &str| alias.split(':').next().is_some_and(|stem| text.contains(stem));
        let aliases = record.events.iter().chain(&record.constants);
        let aliases = aliases.filter(|it| it.alias != it.name && is_used(&it.alias));
        metric.formulas.extend(
            aliases
                .map(|it| [&it.alias, &it.name].map(|text| super::files::printable(text)).into()),
        );
    }
    Ok(formula)
}

impl Recipe {
    fn place(&self) -> String {
        match &self.origin {
            #[cfg(feature = "files")]
            Origin::File(loaded) => {
                let at = &loaded.record.formula.location;
                format!("{}:{}: {}", at.path().display(), at.line(), self.name)
            }
            _ => self.name.clone(),
        }
    }
}

impl Input {
    /// Why it can have no value, whatever is counted.
    pub(super) fn absence(&self) -> Option<String> {
        let name = self.name.trim_start_matches('#');
        match &self.source {
            Source::Absent(why) => Some(format!("it needs {name}: {why}")),
            Source::Unknown => {
                Some(format!("it needs {name}, which is not known for this machine"))
            }
            _ => None,
        }
    }

    /// Its value, unless it is an event.
    pub(super) fn fixed(&self, seconds: f64) -> Value {
        match self.source {
            Source::Constant(value) => value,
            Source::Time(per_second) => Value::exact(seconds * per_second),
            _ => Value::unsupported(),
        }
    }
}
