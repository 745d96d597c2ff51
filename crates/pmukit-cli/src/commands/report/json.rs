//! A report as JSON.

use std::borrow::Cow;

use pmukit_profile::Profile;
use serde::Serialize;

use super::{Args, By, percent};

/// What `record` and `report` both say about a profile.
#[derive(Serialize)]
pub(in crate::commands) struct Totals<'a> {
    lost: u64,
    throttled: u64,
    duration_ns: u128,
    events: Vec<Event<'a>>,
    warnings: Vec<&'a str>,
}

#[derive(Serialize)]
struct Event<'a> {
    name: &'a str,
    samples: u64,
    weight: u64,
    unit: &'a str,
}

impl<'a> Totals<'a> {
    pub(in crate::commands) fn of(profile: &'a Profile) -> Self {
        let events = profile.events().iter().map(|event| Event {
            name: &event.name,
            samples: event.total.samples,
            weight: event.total.weight,
            unit: &event.unit,
        });
        Self {
            lost: profile.loss().lost,
            throttled: profile.loss().throttled,
            duration_ns: profile.duration().as_nanos(),
            events: events.collect(),
            warnings: profile.warnings().collect(),
        }
    }
}

#[derive(Serialize)]
pub(super) struct Report<'a> {
    event: &'a str,
    samples: u64,
    #[serde(flatten)]
    totals: Totals<'a>,
    symbols: Vec<Row<'a>>,
    modules: Vec<Row<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lines: Option<Vec<Row<'a>>>,
}

#[derive(Serialize)]
struct Row<'a> {
    name: Cow<'a, str>,
    module: &'a str,
    path: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    samples: u64,
    percent: f64,
    inclusive_samples: u64,
    inclusive_percent: f64,
}

impl<'a> Report<'a> {
    pub(super) fn new(profile: &'a Profile, position: usize, args: &Args) -> Self {
        let event = &profile.events()[position];
        let rows = |by| {
            let rows = args.rows(profile, position, by).into_iter().map(|row| Row {
                name: row.name,
                module: row.module,
                path: row.path,
                file: row.source.map(|(file, _)| file),
                line: row.source.map(|(_, line)| line),
                samples: row.own.samples,
                percent: percent(row.own.weight, event.total.weight),
                inclusive_samples: row.inclusive.samples,
                inclusive_percent: percent(row.inclusive.weight, event.total.weight),
            });
            rows.collect()
        };
        Self {
            event: &event.name,
            samples: event.total.samples,
            totals: Totals::of(profile),
            symbols: rows(By::Symbol),
            modules: rows(By::Module),
            lines: (args.by == By::Line).then(|| rows(By::Line)),
        }
    }
}
