//! The object that `plan --json` prints.

use pmukit::Target;
use pmukit::plan::PlacedEvent;
use pmukit_core::{Counter, CounterRead, RegisterWrite};
use serde::Serialize;

use super::{PassReport, Report};
use crate::output::Hex;

#[derive(Serialize)]
pub(super) struct Plan<'a> {
    cpu: &'a str,
    passes: Vec<Pass<'a>>,
    fewest: bool,
    conflict: Option<Conflict<'a>>,
    without_counter: Vec<usize>,
    warnings: &'a [String],
    /// What `--to` asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
}

#[derive(Serialize)]
struct Pass<'a> {
    core: &'a str,
    round: usize,
    events: Vec<Event<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<u16>,
    writes: Vec<Write>,
    stop: Vec<Write>,
    #[serde(skip_serializing_if = "Option::is_none")]
    also: Option<&'a [&'a str]>,
}

#[derive(Serialize)]
struct Event<'a> {
    index: usize,
    name: &'a str,
    /// The preset that it is a term of, and what its count is multiplied by there.
    #[serde(skip_serializing_if = "Option::is_none")]
    sum: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    weight: Option<i32>,
    #[serde(flatten)]
    counter: CounterNumber,
    #[serde(skip_serializing_if = "Option::is_none")]
    escr: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    read: Option<Read>,
}

#[derive(Serialize)]
struct CounterNumber {
    counter: u8,
    fixed: bool,
}

#[derive(Serialize)]
struct Read {
    register: String,
    address: Hex,
    width: u8,
    rdpmc: Option<Hex>,
}

#[derive(Serialize)]
struct Write {
    register: String,
    address: Hex,
    value: Hex,
    mask: Hex,
}

#[derive(Serialize)]
struct Conflict<'a> {
    events: &'a [usize],
    resource: &'a str,
    message: String,
    kind: &'static str,
    core: &'a str,
    holders: Vec<Holder>,
}

/// Who has a counter that the conflict's last event is refused. `event` is null if it is reserved.
#[derive(Serialize)]
struct Holder {
    #[serde(flatten)]
    counter: CounterNumber,
    event: Option<usize>,
}

impl<'a> Plan<'a> {
    pub(super) fn new(report: &'a Report<'a>, text: Option<String>) -> Self {
        Self {
            cpu: report.target.name(),
            passes: report.passes.iter().map(|pass| Pass::new(report, pass)).collect(),
            fewest: report.plan.is_fewest(),
            conflict: report.plan.conflict().map(|conflict| Conflict::new(report.target, conflict)),
            without_counter: report.without_counter(),
            warnings: &report.warnings,
            text,
        }
    }

    pub(super) fn refused(target: &'a Target, conflict: &'a pmukit::plan::Conflict) -> Self {
        Self {
            cpu: target.name(),
            passes: Vec::new(),
            fewest: false,
            conflict: Some(Conflict::new(target, conflict)),
            without_counter: Vec::new(),
            warnings: &[],
            text: None,
        }
    }
}

impl<'a> Pass<'a> {
    fn new(
        Report { target, events, .. }: &'a Report<'a>,
        PassReport { pass, program, still_fitting }: &'a PassReport<'a>,
    ) -> Self {
        let event = |(position, event): (usize, &'a PlacedEvent)| Event {
            index: event.index,
            name: &event.name,
            sum: events[event.index].term.as_ref().map(|term| &*term.sum),
            weight: events[event.index].term.as_ref().map(|term| term.weight),
            counter: event.counter.into(),
            escr: event.escr.as_deref(),
            read: program.reads.get(position).map(Read::from),
        };
        Self {
            core: &target.cores()[pass.core()].pmu.name,
            round: pass.round(),
            events: pass.events().iter().enumerate().map(event).collect(),
            group: pass.group().map(|group| group.0),
            writes: program.start.iter().map(Write::from).collect(),
            stop: program.stop.iter().map(Write::from).collect(),
            also: still_fitting.as_deref(),
        }
    }
}

impl<'a> Conflict<'a> {
    fn new(target: &'a Target, conflict: &'a pmukit::plan::Conflict) -> Self {
        let events = conflict.holders().iter().map(|&(counter, event)| (counter, Some(event)));
        let holders = events.chain(conflict.reserved().iter().map(|counter| (counter, None)));
        Self {
            events: conflict.events(),
            resource: conflict.resource(),
            message: conflict.to_string(),
            kind: conflict.shortage().as_str(),
            core: &target.cores()[conflict.core()].pmu.name,
            holders: holders
                .map(|(counter, event)| Holder { counter: counter.into(), event })
                .collect(),
        }
    }
}

impl From<Counter> for CounterNumber {
    fn from(counter: Counter) -> Self {
        Self { counter: counter.number(), fixed: counter.is_fixed() }
    }
}

impl From<&CounterRead> for Read {
    fn from(read: &CounterRead) -> Self {
        Self {
            register: read.register.to_string(),
            address: Hex(read.register.address().0.into()),
            width: read.width.bits(),
            rdpmc: read.rdpmc.map(|index| Hex(index.0.into())),
        }
    }
}

impl From<&RegisterWrite> for Write {
    fn from(write: &RegisterWrite) -> Self {
        Self {
            register: write.register.to_string(),
            address: Hex(write.register.address().0.into()),
            value: Hex(write.value),
            mask: Hex(write.owned),
        }
    }
}
