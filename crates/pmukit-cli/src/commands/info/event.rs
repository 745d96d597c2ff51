//! What is known of one event, as `info --json` prints it.

use pmukit::files::Descriptions;
use pmukit::{Core, Encoder, Knowledge, Target};
use pmukit_core::{
    CounterSet, Event, EventFlags, EventId, Request, ResolvedEvent, Route, Selection, SourceKind,
};
use serde::{Serialize, Serializer};

use crate::output::Hex;

#[derive(Serialize)]
pub(super) struct EventInfo<'a> {
    pub(super) name: &'a str,
    pub(super) cpu: &'a str,
    #[serde(serialize_with = "knowledge_name")]
    pub(super) knowledge: Knowledge,
    pub(super) unit: Option<String>,
    pub(super) scale: Option<f64>,
    /// Why this target cannot count it.
    pub(super) unavailable: Option<String>,
    pub(super) warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) uncore: Option<UncoreInfo<'a>>,
    pub(super) sources: Vec<SourceInfo<'a>>,
}

/// What the table says of an uncore event, whichever boxes this machine has.
#[derive(Serialize)]
pub(super) struct UncoreInfo<'a> {
    pub(super) definition: String,
    pub(super) description: Option<&'a str>,
    pub(super) deprecated: bool,
}

/// The event on one PMU.
#[derive(Default, Serialize)]
pub(super) struct SourceInfo<'a> {
    pub(super) pmu: &'a str,
    /// The name of its row in the table.
    pub(super) event: Option<&'a str>,
    pub(super) description: Option<&'a str>,
    pub(super) details: Option<&'a str>,
    pub(super) perf: Option<Perf>,
    pub(super) routes: Vec<RouteInfo>,
    #[serde(serialize_with = "optional_numbers")]
    pub(super) counters_without_smt: Option<CounterSet>,
    /// Threshold, edge and the like, as `name` or `name=value`.
    pub(super) settings: Vec<String>,
    pub(super) properties: Vec<&'static str>,
    pub(super) minimum_period: Option<u32>,
    pub(super) default_period: Option<u32>,
    pub(super) groups: Vec<u32>,
    pub(super) masks: Vec<MaskInfo<'a>>,
}

#[derive(Serialize)]
pub(super) struct Perf {
    #[serde(rename = "type")]
    pub(super) kind: u32,
    pub(super) config: Hex,
    pub(super) config1: Hex,
}

#[derive(Serialize)]
pub(super) struct RouteInfo {
    pub(super) code: Hex,
    pub(super) unit_mask: Hex,
    pub(super) register: Option<String>,
    #[serde(serialize_with = "numbers")]
    pub(super) counters: CounterSet,
    #[serde(serialize_with = "numbers")]
    pub(super) fixed_counters: CounterSet,
}

#[derive(Serialize)]
pub(super) struct MaskInfo<'a> {
    pub(super) name: &'a str,
    pub(super) unit_mask: Option<Hex>,
    pub(super) settings: Vec<String>,
    pub(super) properties: Vec<&'static str>,
    pub(super) description: Option<&'a str>,
}

fn knowledge_name<S: Serializer>(knowledge: &Knowledge, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(knowledge.as_str())
}

fn numbers<S: Serializer>(set: &CounterSet, to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(set.iter().map(|counter| counter.number()))
}

fn optional_numbers<S: Serializer>(set: &Option<CounterSet>, to: S) -> Result<S::Ok, S::Error> {
    match set {
        Some(set) => numbers(set, to),
        None => to.serialize_none(),
    }
}

impl<'a> EventInfo<'a> {
    fn new(target: &'a Target, name: &'a str, sources: Vec<SourceInfo<'a>>) -> Self {
        Self {
            name,
            cpu: target.name(),
            knowledge: target.knowledge(),
            unit: None,
            scale: None,
            unavailable: None,
            warnings: Vec::new(),
            uncore: None,
            sources,
        }
    }

    pub(super) fn resolved(
        target: &'a Target,
        event: &'a ResolvedEvent,
        descriptions: &'a Descriptions,
    ) -> Self {
        let sources = event.sources.iter().map(|source| {
            let mut info = SourceInfo { pmu: &source.pmu, ..SourceInfo::default() };
            info.perf = source.perf.map(|perf| Perf {
                kind: perf.kind.0,
                config: Hex(perf.config),
                config1: Hex(perf.config1),
            });
            if let (SourceKind::Core(index), Some(request)) = (source.kind, &source.request) {
                info.add_request(&target.cores()[index], request, descriptions);
            }
            info
        });
        Self {
            unit: event.unit.as_ref().map(|unit| unit.name.to_string()),
            scale: event.unit.as_ref().map(|unit| unit.scale),
            unavailable: event.unavailable.as_ref().map(|failure| failure.message().to_string()),
            warnings: event.warnings.clone(),
            ..Self::new(target, &event.name, sources.collect())
        }
        .with_uncore(target, descriptions)
    }

    /// What the tables hold under a name that does not resolve, if anything.
    pub(super) fn in_tables(
        target: &'a Target,
        name: &'a str,
        descriptions: &'a Descriptions,
    ) -> Option<Self> {
        let source = |core: &'a Core| {
            let mut info = SourceInfo { pmu: &core.perf_name, ..SourceInfo::default() };
            match core.table.find(name).and_then(|id| Some((id, core.table.get(id)?))) {
                Some((id, row)) => {
                    let mut request = Request::from(row.selection);
                    request.event = Some(id);
                    if row.flags.contains(EventFlags::NEEDS_MASK) {
                        // The row may hold another dialect's default, which this one refuses.
                        request.selection.routes.iter_mut().for_each(|route| route.unit_mask = 0);
                        request.selection.filter = Default::default();
                    }
                    info.add_request(core, &request, descriptions);
                }
                None => {
                    info.properties = properties(EventFlags::NEEDS_MASK, false);
                    info.add_masks(core, name, descriptions);
                }
            }
            (info.event.is_some() || !info.masks.is_empty()).then_some(info)
        };
        let sources: Vec<_> = target.cores().iter().filter_map(source).collect();
        let info = Self::new(target, name, sources).with_uncore(target, descriptions);
        (!info.sources.is_empty() || info.uncore.is_some()).then_some(info)
    }

    fn with_uncore(mut self, target: &Target, descriptions: &'a Descriptions) -> Self {
        if let Some(event) = target.cpu().and_then(|cpu| cpu.uncore_event(self.name)) {
            self.uncore = Some(UncoreInfo {
                definition: event.to_string(),
                description: descriptions.of_uncore(event.name),
                deprecated: event.is_deprecated,
            });
            (self.unit, self.scale) = event.unit.map(|it| (it.name.into(), it.scale)).unzip();
        }
        self
    }
}

impl<'a> SourceInfo<'a> {
    fn add_request(&mut self, core: &'a Core, request: &Request, descriptions: &'a Descriptions) {
        let selection = &request.selection;
        self.routes = selection.routes.iter().map(|route| route_info(core, route)).collect();
        self.counters_without_smt = (selection.counters_without_smt)
            .zip(core.pmu.counters_without_smt)
            .map(|(event, pmu)| (event & pmu).general())
            .filter(|set| !set.is_empty());
        self.settings = settings(selection);

        let Some((id, row)) = request.event.and_then(|id| Some((id, core.table.get(id)?))) else {
            return;
        };
        self.event = Some(row.name);
        if let Some(text) = descriptions.get(core, row.name) {
            self.description = Some(text.summary);
            self.details = Some(text.details).filter(|details| !details.is_empty());
        }
        self.properties = properties(row.flags - EventFlags::DEFAULT_MASK, selection.alone);
        self.minimum_period = Some(row.minimum_period).filter(|&period| period > 0);
        self.default_period = Some(row.default_period).filter(|&period| period > 0);
        self.groups = groups_with(core, id);
        self.add_masks(core, row.name, descriptions);
    }

    fn add_masks(&mut self, core: &'a Core, event: &str, descriptions: &'a Descriptions) {
        let mask = |row: Event<'a>| MaskInfo {
            name: &row.name[event.len() + 1..],
            unit_mask: row.selection.routes.first().map(|route| Hex(route.unit_mask.into())),
            settings: settings(&row.selection),
            properties: properties(row.flags, row.selection.alone),
            description: descriptions.get(core, row.name).map(|text| text.summary),
        };
        self.masks = core.table.masks(event).map(|(_, row)| mask(row)).collect();
        self.masks.sort_by_key(|mask| mask.name.starts_with("0x"));
    }
}

fn groups_with(core: &Core, id: EventId) -> Vec<u32> {
    let holding =
        core.table.groups().filter(|group| group.members().any(|(_, member)| member == id));
    holding.map(|group| group.number).collect()
}

fn route_info(core: &Core, route: &Route) -> RouteInfo {
    let register = route.register.map(|address| {
        let named = match &core.encoder {
            Encoder::X86(x86) => x86.register_at(address),
            _ => None,
        };
        named.map_or(address.to_string(), |register| register.to_string())
    });
    let counters = route.counters & core.pmu.counters;
    RouteInfo {
        code: Hex(route.code),
        unit_mask: Hex(route.unit_mask.into()),
        register,
        counters: counters.general(),
        fixed_counters: counters.fixed(),
    }
}

fn settings(selection: &Selection) -> Vec<String> {
    let (filter, tagging) = (selection.filter, selection.tagging);
    let switches = [
        (filter.invert, "inv"),
        (filter.edge, "edge"),
        (filter.equal, "eq"),
        (filter.any_thread, "any"),
        (filter.in_transaction, "in_tx"),
        (filter.checkpointed, "in_tx_cp"),
        (filter.pin_control, "pc"),
    ];
    let values = [
        ("extra", selection.extra.unwrap_or(0)),
        ("tags", tagging.tags.into()),
        ("pebs_enable", tagging.pebs_enable.into()),
        ("pebs_matrix_vert", tagging.pebs_matrix_vert.into()),
    ];
    let threshold = (filter.threshold > 0).then(|| format!("cmask={}", filter.threshold));
    let switches = switches.into_iter().filter(|(on, _)| *on).map(|(_, name)| name.to_string());
    let values =
        values.into_iter().filter(|(_, n)| *n != 0).map(|(key, n)| format!("{key}={n:#x}"));
    threshold.into_iter().chain(switches).chain(values).collect()
}

fn properties(flags: EventFlags, alone: bool) -> Vec<&'static str> {
    let names = [
        (EventFlags::DEFAULT_MASK, "default"),
        (EventFlags::NEEDS_MASK, "needs-mask"),
        (EventFlags::PRECISE, "precise"),
        (EventFlags::NEEDS_PRECISE, "needs-precise"),
        (EventFlags::ERRATA, "errata"),
        (EventFlags::DEPRECATED, "deprecated"),
        (EventFlags::ALIAS, "alias"),
    ];
    let names = names.into_iter().filter(|(flag, _)| flags.contains(*flag)).map(|(_, name)| name);
    names.chain(alone.then_some("alone")).collect()
}
