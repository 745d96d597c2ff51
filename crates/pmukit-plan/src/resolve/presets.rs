//! Presets in event lists. One that is a sum becomes several ordinary events, marked as its terms,
//! so that neither the planner nor a back end needs to know of it.

use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};

use pmukit_core::{Group, GroupRule, ResolvedEvent, Source, Term};
use pmukit_events::strings::{Spec, parse};
use pmukit_metrics::builtin::{self, Builtin};
use pmukit_metrics::{Dialect, Formula};

use super::cores::CoreSet;
use super::{EventError, EventErrorKind as Kind, Found, Syntax, assemble};
use crate::Target;

/// The id of a sum's own group until the list has been read to its end.
const UNNUMBERED: u32 = u32::MAX;

/// One term, on each type of core that has it.
struct Part {
    weight: i32,
    event: String,
    sources: Vec<Source>,
}

/// The events of `spec`, if it names a preset.
pub(super) fn expand(
    target: &Target,
    spec: &Spec<'_>,
) -> Option<Result<Vec<ResolvedEvent>, EventError>> {
    let pmu = spec.name().as_str();
    let in_slashes = CoreSet::matching(target, |core| {
        pmu.eq_ignore_ascii_case("cpu") || pmu.eq_ignore_ascii_case(&core.perf_name)
    });
    let (named, cores) = match in_slashes.zip(spec.terms()) {
        Some((cores, mut terms)) => (spec.named_by(terms.find(|term| !term.is_common())?), cores),
        None => (*spec, CoreSet::for_prefix(target, spec).ok()?),
    };
    let name = named.name().as_str();
    let (name, variant) = name.split_once('.').unwrap_or((name, ""));
    let preset = builtin::find(name).filter(Builtin::is_preset)?;
    Some(events(target, &named, cores, preset, variant))
}

fn events(
    target: &Target,
    spec: &Spec<'_>,
    cores: CoreSet,
    preset: Builtin,
    variant: &str,
) -> Result<Vec<ResolvedEvent>, EventError> {
    let modifiers = spec.modifiers()?;
    let (mut parts, mut warnings, mut lacking) = (Vec::<Part>::new(), Vec::new(), Vec::new());
    for (index, core) in cores.of(target) {
        let Some(own) = on_core(target, index, preset, variant, &mut warnings) else {
            lacking.push(&*core.perf_name);
            continue;
        };
        for (position, mut part) in own.into_iter().enumerate() {
            match parts.get_mut(position).filter(|shared| shared.weight == part.weight) {
                Some(shared) => {
                    if !shared.event.contains(&part.event) {
                        shared.event = format!("{} or {}", shared.event, part.event);
                    }
                    shared.sources.append(&mut part.sources);
                }
                None => parts.push(part),
            }
        }
    }
    if parts.is_empty() {
        return Ok(vec![assemble(spec, Err(absence(target, spec, preset, variant)))?]);
    }
    if !lacking.is_empty() {
        let lacking = lacking.join(" and ");
        warnings.push(format!("what runs on {lacking} is not counted, for want of an event"));
    }

    let is_sum = parts.len() > 1 || parts[0].weight != 1;
    // An event that tags work for another is of no use unless both count at once.
    let has_tags = parts.iter().any(|part| part.weight == 0);
    let rule = if has_tags { GroupRule::Strict } else { GroupRule::Weak };
    let event = |(position, part): (usize, Part)| {
        let warnings = core::mem::take(&mut warnings);
        let found = Found { sources: part.sources, modifiers, warnings, ..Found::default() };
        let mut event = assemble(spec, Ok(found))?;
        if has_tags && event.group.is_some_and(|group| group.rule == GroupRule::Weak) {
            let message =
                format_args!("{}'s events cannot be in a group that may split", spec.name());
            return Err(spec.text().error(Kind::UnsupportedModifier, message));
        }
        if is_sum {
            let times =
                if part.weight == 1 { String::new() } else { format!("{} * ", part.weight) };
            let name = format!("{} [{times}{}]", event.name, part.event);
            let sum = core::mem::replace(&mut event.name, name);
            event.term = Some(Term { sum, position, weight: part.weight });
            event.group.get_or_insert(Group { id: UNNUMBERED, rule });
        }
        Ok(event)
    };
    parts.into_iter().enumerate().map(event).collect()
}

fn on_core(
    target: &Target,
    index: usize,
    preset: Builtin,
    variant: &str,
    warnings: &mut Vec<String>,
) -> Option<Vec<Part>> {
    let definition = preset.definition(&target.cores()[index].pmu.name, variant)?;
    let formula = Formula::parse(definition.formula, Dialect::Native).ok()?;
    let mut cautions = Vec::from_iter(definition.caveat.map(String::from));
    let part = |(event, weight): (&String, i32)| {
        // Some masks are also letters of perf's.
        let syntax = if event.contains(':') { Syntax::Pfm } else { Syntax::Perf };
        let spec = parse(event, syntax).single().ok()?;
        let found = target.find_named(&spec, CoreSet::only(index)).ok()?;
        cautions.extend(found.warnings.iter().map(|warning| format!("{event}: {warning}")));
        // Only a running kernel can vouch for a generic event that has no known encoding.
        let is_real =
            target.kernel.is_some() || found.sources.iter().all(|it| it.request.is_some());
        is_real.then(|| Part { weight, event: event.clone(), sources: found.sources })
    };
    let parts =
        formula.operands().iter().zip(formula.weights()?).map(part).collect::<Option<_>>()?;
    cautions.retain(|caution| !warnings.contains(caution));
    warnings.append(&mut cautions);
    Some(parts)
}

fn absence(target: &Target, spec: &Spec<'_>, preset: Builtin, variant: &str) -> EventError {
    let (name, cpu) = (spec.name(), target.name());
    let choices = preset.definitions().filter(|definition| {
        let is_here = |core: &str| target.cores().iter().any(|ours| ours.pmu.name == core);
        !definition.variant.is_empty() && definition.cores().any(is_here)
    });
    let choices: Vec<_> =
        choices.map(|choice| format!("{}.{}", preset.name, choice.variant)).collect();
    let exists = preset.definitions().any(|known| known.variant.eq_ignore_ascii_case(variant));
    if !exists && !variant.is_empty() {
        let message = format_args!("{} has no choice `{variant}`", preset.name);
        return name.error(Kind::UnknownMask, message).with_suggestions(choices);
    }
    let instead =
        if choices.is_empty() { String::new() } else { format!("; it has {}", choices.join(", ")) };
    let why = target.cores().iter().find_map(|core| preset.why_absent(&core.pmu.name));
    let why = why.map(|why| format!(" ({why})")).unwrap_or_default();
    let message = format_args!("{cpu} has no events that give {name}{why}{instead}");
    name.error(Kind::Unavailable, message)
}

/// Gives each sum's own group an id after those of the list's braces.
pub(super) fn number_groups(events: &mut [ResolvedEvent]) {
    let ids = events.iter().filter_map(|event| Some(event.group?.id));
    let first_free = ids.filter(|&id| id != UNNUMBERED).max().map_or(0, |id| id + 1);
    let sums = events.chunk_by_mut(|earlier, later| later.continues(earlier));
    let unnumbered =
        sums.filter(|terms| terms[0].group.is_some_and(|group| group.id == UNNUMBERED));
    for (id, terms) in (first_free..).zip(unnumbered) {
        terms.iter_mut().filter_map(|term| term.group.as_mut()).for_each(|group| group.id = id);
    }
}

/// The names of the presets, for suggestions.
pub(super) fn names() -> impl Iterator<Item = String> {
    let both = builtin::all().filter_map(|preset| Some([preset.name, preset.papi_name?]));
    both.flatten().map(String::from)
}
