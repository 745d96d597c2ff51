//! `PROJECT/uncore/*.txt`: events outside the cores, as the terms of one of Linux's PMUs.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result, bail};

use super::records::{self, Record, key_and_value};

/// One source's events by name.
pub(crate) type Events = BTreeMap<String, Event>;

/// Every source by its name.
pub(crate) type Sources = BTreeMap<String, Events>;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Event {
    pub(crate) pmu: String,
    /// As in perf's `pmu/terms/`. A value of `?` is the user's to give.
    pub(crate) terms: String,
    /// The scale, a colon and the unit, unless it is a plain count.
    pub(crate) unit: Option<String>,
    pub(crate) is_deprecated: bool,
}

/// The words after its name.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/", self.pmu, self.terms)?;
        self.unit.iter().try_for_each(|unit| write!(f, " unit={unit}"))?;
        f.write_str(if self.is_deprecated { " deprecated" } else { "" })
    }
}

pub(crate) fn load(id: &str) -> Result<Events> {
    let mut events = Events::new();
    records::for_each(&super::source_path(id), |record| {
        events.insert(record.first.into(), read(&record)?);
        Ok(())
    })?;
    Ok(events)
}

fn read(record: &Record<'_>) -> Result<Event> {
    let definition = record.rest.first().and_then(|word| word.strip_suffix('/')?.split_once('/'));
    let (pmu, terms) = definition.context("expected PMU/TERMS/")?;
    let mut event = Event { pmu: pmu.into(), terms: terms.into(), ..Event::default() };
    for word in &record.rest[1..] {
        match key_and_value(word) {
            ("unit", unit)
                if unit.split_once(':').is_some_and(|it| it.0.parse::<f64>().is_ok()) =>
            {
                event.unit = Some(unit.into());
            }
            ("deprecated", "") => event.is_deprecated = true,
            _ => bail!("`{word}` is no fact about an uncore event"),
        }
    }
    Ok(event)
}

pub(crate) fn text(header: &str, events: &Events) -> String {
    let comments = header.lines().map(|line| format!("# {line}\n"));
    let rows = events.iter().map(|(name, event)| format!("{name} {event}\n"));
    comments.chain(["\n".into()]).chain(rows).collect()
}
