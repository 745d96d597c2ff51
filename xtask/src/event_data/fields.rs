//! An event's facts as words, in both directions.

use anyhow::{Context, Result, bail, ensure};
use pmukit_core::{Counter, CounterSet, Event, EventFlags, Filter, RegisterAddress, Route, Routes};

use super::records::{key_and_value, number, range};

const FLAGS: [(&str, EventFlags); 8] = [
    ("precise", EventFlags::PRECISE),
    ("needs-precise", EventFlags::NEEDS_PRECISE),
    ("deprecated", EventFlags::DEPRECATED),
    ("errata", EventFlags::ERRATA),
    ("needs-mask", EventFlags::NEEDS_MASK),
    ("default", EventFlags::DEFAULT_MASK),
    ("exclusive", EventFlags::EXCLUSIVE_MASK),
    ("alias", EventFlags::ALIAS),
];

fn switches(filter: &mut Filter) -> [(&'static str, &mut bool); 7] {
    [
        ("inv", &mut filter.invert),
        ("edge", &mut filter.edge),
        ("eq", &mut filter.equal),
        ("any", &mut filter.any_thread),
        ("in-tx", &mut filter.in_transaction),
        ("in-tx-cp", &mut filter.checkpointed),
        ("pc", &mut filter.pin_control),
    ]
}

/// Changes the fact that `word` names.
pub(super) fn set(event: &mut Event<'_>, word: &str) -> Result<()> {
    let selection = &mut event.selection;
    let routes = &mut selection.routes;
    match key_and_value(word) {
        ("code", list) => set_routes(routes, list, number, |route| &mut route.code)?,
        ("umask", list) => set_routes(routes, list, number, |route| &mut route.unit_mask)?,
        ("reg", list) => set_routes(routes, list, register, |route| &mut route.register)?,
        ("on", list) => set_routes(routes, list, counter_set, |route| &mut route.counters)?,
        ("no-smt", set) => selection.counters_without_smt = Some(counter_set(set)?),
        ("cmask", n) => selection.filter.threshold = number(n)?,
        ("extra", n) => selection.extra = Some(number(n)?),
        ("tags", n) => selection.tagging.tags = number(n)?,
        ("pebs", n) => selection.tagging.pebs_enable = number(n)?,
        ("vert", n) => selection.tagging.pebs_matrix_vert = number(n)?,
        ("alone", "") => selection.alone = true,
        ("combines", "") => event.flags -= EventFlags::EXCLUSIVE_MASK,
        ("set", n) => event.mask_group = number(n)?,
        ("min", n) => event.minimum_period = number(n)?,
        ("period", n) => event.default_period = number(n)?,
        _ => {
            let switch = switches(&mut selection.filter).into_iter().find(|(key, _)| *key == word);
            match (switch, FLAGS.iter().find(|(key, _)| *key == word)) {
                (Some((_, on)), _) => *on = true,
                (_, Some((_, flag))) => event.flags |= *flag,
                _ => bail!("`{word}` is no fact about an event"),
            }
        }
    }
    Ok(())
}

/// One value is for every route; `a|b` gives each its own.
fn set_routes<T: Copy>(
    routes: &mut Routes,
    list: &str,
    parse: impl Fn(&str) -> Result<T>,
    field: impl Fn(&mut Route) -> &mut T,
) -> Result<()> {
    let values = list.split('|').map(parse).collect::<Result<Vec<T>>>()?;
    ensure!(
        values.len() == 1 || routes.len() <= 1 || routes.len() == values.len(),
        "`{list}` does not have a value for each of the {} routes",
        routes.len()
    );
    while routes.len() < values.len() {
        routes.push(routes.first().copied().unwrap_or(Route::new(0, 0)))?;
    }
    for (route, value) in routes.iter_mut().zip(values.iter().cycle()) {
        *field(route) = *value;
    }
    Ok(())
}

fn register(text: &str) -> Result<Option<RegisterAddress>> {
    (text != "none").then(|| number(text).map(RegisterAddress)).transpose()
}

/// Reads `0..3,f0..2`, where `f` marks fixed counters, `any` or `none`.
pub(super) fn counter_set(text: &str) -> Result<CounterSet> {
    let mut set = CounterSet::EMPTY;
    for item in text.split(',').filter(|&item| item != "none") {
        if item == "any" {
            set = set | CounterSet::ANY_GENERAL;
            continue;
        }
        let counter = if item.starts_with('f') { Counter::fixed } else { Counter::general };
        let (first, last) = range(item.trim_start_matches('f'), number::<u8>)?;
        for n in first..=last {
            set = set.with(counter(n).with_context(|| format!("there is no counter {n}"))?);
        }
    }
    Ok(set)
}

fn counter_set_text(set: CounterSet) -> String {
    let general = match set.general() {
        CounterSet::ANY_GENERAL => "any".to_string(),
        general => general.to_string(),
    };
    let fixed = set.fixed().to_string().replace("fixed ", "f").replace(',', ",f");
    match (set.general().is_empty(), set.fixed().is_empty()) {
        (_, true) => general,
        (true, false) => fixed,
        (false, false) => format!("{general},{fixed}"),
    }
    .replace('-', "..")
}

/// The words from which [`set`] makes this event again. Facts that are zero are left out.
pub(crate) fn words(event: &Event<'_>) -> Vec<String> {
    let mut selection = event.selection;
    let mut words = Vec::new();
    let mut list = |key: &str, blank: &str, text: fn(&Route) -> String| {
        let mut values: Vec<String> = selection.routes.iter().map(text).collect();
        if values.iter().all(|value| *value == values[0]) {
            values.truncate(1);
        }
        if values.iter().any(|value| value != blank) {
            words.push(format!("{key}={}", values.join("|")));
        }
    };
    list("code", "", |route| format!("{:#x}", route.code));
    list("umask", "0x0", |route| format!("{:#x}", route.unit_mask));
    list("reg", "none", |route| route.register.map_or("none".into(), |at| at.to_string()));
    list("on", "any", |route| counter_set_text(route.counters));

    words.extend(selection.counters_without_smt.map(|s| format!("no-smt={}", counter_set_text(s))));
    words.extend(selection.extra.map(|value| format!("extra={value:#x}")));
    let tagging = selection.tagging;
    let bits = [
        ("tags", tagging.tags.into()),
        ("pebs", tagging.pebs_enable),
        ("vert", tagging.pebs_matrix_vert),
    ];
    words.extend(bits.iter().filter(|(_, n)| *n != 0).map(|(key, n)| format!("{key}={n:#x}")));
    let numbers = [
        ("cmask", selection.filter.threshold.into()),
        ("set", event.mask_group.into()),
        ("min", event.minimum_period),
        ("period", event.default_period),
    ];
    words.extend(numbers.iter().filter(|(_, n)| *n != 0).map(|(key, n)| format!("{key}={n}")));
    let switches = switches(&mut selection.filter).map(|(key, on)| (key, *on));
    let flags = FLAGS.map(|(key, flag)| (key, event.flags.contains(flag)));
    let marks = switches.into_iter().chain([("alone", selection.alone)]).chain(flags);
    words.extend(marks.filter(|(_, on)| *on).map(|(key, _)| key.to_string()));
    words
}
