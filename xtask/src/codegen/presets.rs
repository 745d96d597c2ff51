//! Each core's presets in terms of events alone, although their records may name other presets.

use anyhow::{Context, Result, ensure};

use crate::event_data::metrics::{Definition, Name};

/// The definitions to generate. One without a formula only says why its cores lack the preset.
pub(super) fn definitions(name: &Name, names: &[Name], cores: &[&str]) -> Result<Vec<Definition>> {
    if name.papi_name.is_empty() {
        return Ok(name.definitions.clone());
    }
    let names_events = |it: &Definition| it.formula.split(' ').all(|w| preset(names, w).is_none());
    let general = name.definitions.iter().find(|it| it.cores.is_empty() && names_events(it));
    let mut definitions = Vec::from_iter(general.cloned());
    let texts = |it: &Definition| [&it.formula, &it.caveat, &it.unlike_papi].map(String::clone);
    for core in cores {
        let mut own = on_core(name, names, core, 0)?.unwrap_or_default();
        if let Some(reason) = name.unlike_papi.get(*core) {
            own.unlike_papi.clone_from(reason);
        }
        match definitions.iter_mut().find(|known| texts(known) == texts(&own)) {
            Some(known) if known.cores.is_empty() => {}
            Some(known) => known.cores.push(core.to_string()),
            None if own.formula.is_empty() && own.unlike_papi.is_empty() => {}
            None => definitions.push(Definition { cores: vec![core.to_string()], ..own }),
        }
    }
    definitions.extend(name.definitions.iter().filter(|it| !it.variant.is_empty()).cloned());
    Ok(definitions)
}

fn preset<'a>(names: &'a [Name], word: &str) -> Option<&'a Name> {
    names.iter().find(|name| name.name == word && !name.papi_name.is_empty())
}

/// A preset's default on one core, with the caveats of the presets that it is made of.
fn on_core(name: &Name, names: &[Name], core: &str, depth: usize) -> Result<Option<Definition>> {
    ensure!(depth < names.len(), "{} is defined by itself", name.name);
    let defaults = || name.definitions.iter().filter(|it| it.variant.is_empty());
    let own = defaults().find(|it| it.cores.iter().any(|named| named == core));
    let Some(written) = own.or(defaults().find(|it| it.cores.is_empty())) else { return Ok(None) };
    if written.formula.split(' ').all(|word| preset(names, word).is_none()) {
        return Ok(Some(written.clone()));
    }

    let (mut sum, mut caveats) = (Vec::<(String, i32)>::new(), vec![written.caveat.clone()]);
    for (operand, weight) in terms(&written.formula)? {
        let mut events = vec![(operand.clone(), 1)];
        if let Some(inner) = preset(names, &operand) {
            let Some(inner) = on_core(inner, names, core, depth + 1)? else {
                ensure!(own.is_none(), "{core} has no {operand}");
                return Ok(None);
            };
            events = terms(&inner.formula)?;
            caveats.extend((!caveats.contains(&inner.caveat)).then_some(inner.caveat));
        }
        for (event, times) in events {
            // A weight of 0 marks an event that tags work, so terms must not cancel.
            ensure!(sum.iter().all(|(known, _)| *known != event), "{core} has {event} twice");
            sum.push((event, weight * times));
        }
    }
    caveats.retain(|caveat| !caveat.is_empty());
    let caveat = caveats.join("; ");
    Ok(Some(Definition { formula: formula(&sum), caveat, ..Definition::default() }))
}

/// Reads `A - 2 * B`.
fn terms(formula: &str) -> Result<Vec<(String, i32)>> {
    let term = |(sign, text): (i32, &str)| {
        let (weight, operand) = text.split_once(" * ").unwrap_or(("1", text));
        let weight = weight.parse::<i32>().ok().filter(|_| !operand.contains(['(', ' ']));
        Ok((operand.into(), sign * weight.with_context(|| format!("`{text}` is no plain term"))?))
    };
    let signs = || [1].into_iter().chain(std::iter::repeat(-1));
    formula.split(" + ").flat_map(|run| signs().zip(run.split(" - "))).map(term).collect()
}

fn formula(terms: &[(String, i32)]) -> String {
    let term = |(event, weight): &(String, i32)| {
        let times = if weight.abs() == 1 { String::new() } else { format!("{} * ", weight.abs()) };
        format!(" {} {times}{event}", if *weight < 0 { '-' } else { '+' })
    };
    terms.iter().map(term).collect::<String>().trim_start_matches(" + ").into()
}
