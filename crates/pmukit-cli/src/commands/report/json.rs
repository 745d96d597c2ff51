//! A report as JSON.

use std::borrow::Cow;

use pmukit_profile::{Amount, Profile, SampledEvent};
use serde::Serialize;

use super::{Args, By, caveats, percent};

/// What `record` and `report` both say about a profile.
#[derive(Serialize)]
pub(in crate::commands) struct Totals<'a> {
    lost: u64,
    throttled: u64,
    duration_ns: u128,
    events: Vec<Event<'a>>,
    incomplete: Option<&'a str>,
    pub(super) warnings: Vec<String>,
}

#[derive(Serialize)]
struct Event<'a> {
    name: &'a str,
    samples: u64,
    weight: u64,
    unit: &'a str,
    cut_samples: u64,
}

impl<'a> Totals<'a> {
    pub(in crate::commands) fn of(profile: &'a Profile) -> Self {
        let events = profile.events().iter().map(|event| Event {
            name: &event.name,
            samples: event.total.samples,
            weight: event.total.weight,
            unit: &event.unit,
            cut_samples: event.cut.samples,
        });
        Self {
            lost: profile.loss().lost,
            throttled: profile.loss().throttled,
            duration_ns: profile.duration().as_nanos(),
            events: events.collect(),
            incomplete: profile.incomplete(),
            warnings: caveats::warnings(profile),
        }
    }
}

/// What every report starts with.
#[derive(Serialize)]
pub(super) struct About<'a> {
    event: &'a str,
    samples: u64,
    #[serde(flatten)]
    pub totals: Totals<'a>,
}

impl<'a> About<'a> {
    pub(super) fn new(profile: &'a Profile, position: usize) -> Self {
        let event = &profile.events()[position];
        Self { event: &event.name, samples: event.total.samples, totals: Totals::of(profile) }
    }
}

#[derive(Serialize)]
pub(super) struct Report<'a> {
    #[serde(flatten)]
    about: About<'a>,
    symbols: Vec<Row<'a>>,
    modules: Vec<Row<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lines: Option<Vec<Row<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    threads: Option<Vec<Row<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    processes: Option<Vec<Row<'a>>>,
}

impl<'a> Report<'a> {
    pub(super) fn new(profile: &'a Profile, position: usize, args: &Args) -> Self {
        let rows = |by| Row::all(args.rows(profile, position, by), &profile.events()[position]);
        let if_asked = |by| (args.by == by).then(|| rows(by));
        Self {
            about: About::new(profile, position),
            symbols: rows(By::Symbol),
            modules: rows(By::Module),
            lines: if_asked(By::Line),
            threads: if_asked(By::Thread),
            processes: if_asked(By::Process),
        }
    }
}

#[derive(Serialize)]
pub(super) struct Row<'a> {
    name: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u32>,
    #[serde(skip_serializing_if = "str::is_empty")]
    module: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    path: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    #[serde(flatten)]
    shares: Shares,
}

impl<'a> Row<'a> {
    pub(super) fn new(row: pmukit_profile::Row<'a>, event: &SampledEvent) -> Self {
        Self {
            name: row.name,
            id: row.id,
            module: row.module,
            path: row.path,
            file: row.source.map(|(file, _)| file),
            line: row.source.map(|(_, line)| line),
            shares: Shares::new(row.own, row.inclusive, event),
        }
    }

    pub(super) fn all(rows: Vec<pmukit_profile::Row<'a>>, event: &SampledEvent) -> Vec<Self> {
        rows.into_iter().map(|row| Self::new(row, event)).collect()
    }
}

#[derive(Serialize)]
pub(super) struct Shares {
    samples: u64,
    percent: f64,
    inclusive_samples: u64,
    inclusive_percent: f64,
}

impl Shares {
    pub(super) fn new(own: Amount, inclusive: Amount, event: &SampledEvent) -> Self {
        Self {
            samples: own.samples,
            percent: percent(own.weight, event.total.weight),
            inclusive_samples: inclusive.samples,
            inclusive_percent: percent(inclusive.weight, event.total.weight),
        }
    }
}
