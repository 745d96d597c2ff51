//! Events of the core PMUs: a source for each type of core that has the event.

use alloc::borrow::ToOwned;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use pmukit_core::{
    EventFlags, Family, PerfEncoding, Precision, Privilege, Request, Source, SourceKind,
};
use pmukit_events::strings::{Builtin, Modifiers, Spec};

use super::{EventError, EventErrorKind as Kind, Found};
use crate::{Core, Encoder, Knowledge, Target};

/// Some of a target's types of core, as a bit for each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct CoreSet(u64);

impl CoreSet {
    pub(super) const ALL: Self = Self(u64::MAX);

    pub(super) fn only(index: usize) -> Self {
        Self(1 << index)
    }

    pub(super) fn matching(target: &Target, wanted: impl Fn(&Core) -> bool) -> Option<Self> {
        let bits =
            Self::ALL.of(target).filter(|(_, core)| wanted(core)).map(|(index, _)| 1 << index);
        bits.reduce(|all, bit| all | bit).map(Self)
    }

    #[inline]
    pub(super) fn of(self, target: &Target) -> impl Iterator<Item = (usize, &Core)> {
        (0..64).zip(target.cores()).filter(move |(index, _)| self.0 >> index & 1 == 1)
    }

    /// The cores that libpfm's `pmu::` prefix names.
    #[inline]
    pub(super) fn for_prefix(target: &Target, spec: &Spec<'_>) -> Result<Self, EventError> {
        let Some(prefix) = spec.pmu() else { return Ok(Self::ALL) };
        let is = |name: &str| name.eq_ignore_ascii_case(prefix.as_str());

        if target.cores().len() == 1 && is_called(target, prefix.as_str())
            || ["perf", "perf_raw", "rapl", "ix86arch"].into_iter().any(is)
        {
            return Ok(Self::ALL);
        }
        if let Some(cores) =
            Self::matching(target, |core| is(&core.perf_name) || is(&core.pmu.name))
        {
            return Ok(cores);
        }
        let Some(cpu) = pmukit_tables::by_name(prefix.as_str()) else {
            let kind = if prefix.as_str().contains("_unc") {
                Kind::Unavailable
            } else {
                Kind::UnknownEvent
            };
            return Err(prefix.error(kind, format_args!("no core PMU is called {prefix}")));
        };
        // libpfm has one name for several models, so another model's name serves where the event is the same.
        let same = |core: &Core| {
            cpu.cores().any(|(pmu, table)| {
                let code = |pmu, table| {
                    let (request, _) = spec.lookup(pmu, table).ok()?;
                    core.perf_for(&request).ok()?
                };
                let related = pmu.family == core.pmu.family && target.cores().len() == 1;
                pmu.name == core.pmu.name
                    || related
                        && code(&pmu, &table)
                            .is_some_and(|theirs| code(&core.pmu, &core.table) == Some(theirs))
            })
        };
        Self::matching(target, same).ok_or_else(|| {
            let message = format_args!(
                "{} is an event of {}, not of {}",
                spec.text(),
                cpu.name(),
                target.name()
            );
            prefix.error(Kind::Unavailable, message)
        })
    }
}

#[inline]
pub(super) fn is_called(target: &Target, name: &str) -> bool {
    target.cpu().is_some_and(|cpu| cpu.aliases().any(|alias| alias.eq_ignore_ascii_case(name)))
}

/// One type of core's share of an event.
#[derive(Default)]
pub(super) struct Share {
    pub(super) perf: Option<PerfEncoding>,
    pub(super) request: Option<Request>,
    pub(super) modifiers: Modifiers,
    pub(super) coded_privilege: Option<Privilege>,
    pub(super) is_raw: bool,
    pub(super) unit: Option<pmukit_core::Unit>,
}

/// Whether an error says only that this type of core lacks the event.
pub(super) fn is_absence(error: &EventError) -> bool {
    matches!(
        error.kind(),
        Kind::UnknownEvent | Kind::UnknownMask | Kind::MaskRequired | Kind::Unavailable
    )
}

pub(super) fn on_each(
    target: &Target,
    spec: &Spec<'_>,
    cores: CoreSet,
    share: &dyn Fn(usize) -> Result<Share, EventError>,
) -> Result<Found, EventError> {
    let mut found = Found::default();
    let mut absences = Vec::new();
    let mut is_raw = false;
    for (index, core) in cores.of(target) {
        let share = match share(index) {
            Err(error) if is_absence(&error) => {
                absences.push((core, error));
                continue;
            }
            share => share?,
        };
        let mut source = Source::new(core.perf_name.clone(), SourceKind::Core(index));
        (source.cpus, source.perf) = (core.cpus.clone(), share.perf);
        // OProfile's numbers for the other architectures need not be the kernel's.
        if core.pmu.family == Family::Other
            && target.knowledge() == Knowledge::Model
            && !share.is_raw
        {
            source.perf = source.perf.filter(|perf| perf.kind != core.perf_type);
        }
        if let Some(request) = &share.request
            && let Some(stand_in) = super::file::stand_in(target, core, request)
            && source.perf.is_none_or(|perf| perf.kind == core.perf_type && !share.is_raw)
        {
            source.perf =
                stand_in.perf_for(request).map_err(|refusal| refusal.about(spec.text()))?;
        }
        source.request =
            share.request.filter(|request| !request.selection.routes.counters().is_empty());
        if let (Some(request), Encoder::Power(power)) = (&mut source.request, &core.encoder) {
            // As Linux does. On bare metal the kernel runs in hypervisor state.
            if share.modifiers.privilege().is_none() && !power.counts_in_groups() {
                request.privilege = Privilege::all();
            }
        }
        for warning in cautions(core, &share) {
            if !found.warnings.contains(&warning) {
                found.warnings.push(warning);
            }
        }
        found.sources.push(source);
        (found.modifiers, found.coded_privilege) = (share.modifiers, share.coded_privilege);
        found.unit = share.unit;
        is_raw |= share.is_raw;
    }
    if found.sources.is_empty() {
        // A core that knows the event has more to say than one that does not.
        let telling = absences
            .into_iter()
            .map(|(_, error)| error)
            .min_by_key(|error| error.kind() == Kind::UnknownEvent);
        let name = spec.name();
        return Err(telling
            .filter(|error| error.kind() != Kind::UnknownEvent || cores != CoreSet::ALL)
            .unwrap_or_else(|| {
                name.error(
                    Kind::UnknownEvent,
                    format_args!("{} has no event {name}", target.name()),
                )
            }));
    }
    let lacking: Vec<_> = absences.iter().map(|(core, _)| &*core.perf_name).collect();
    if !lacking.is_empty() {
        let having: Vec<_> = found.sources.iter().map(|source| &*source.pmu).collect();
        let (having, lacking) = (having.join(" and "), lacking.join(" and "));
        found
            .warnings
            .push(format!("only {having} has this event; what runs on {lacking} is not counted"));
    }
    if is_raw && found.sources.len() > 1 {
        let example = &found.sources[0].pmu;
        found.warnings.push(format!("a raw code can mean another event on each type of core; name one, as in `{example}/.../`"));
    }
    Ok(found)
}

fn cautions(core: &Core, share: &Share) -> Vec<String> {
    let row = share.request.and_then(|request| core.table.get(request.event?));
    let mut flags = row.map_or(EventFlags::empty(), |row| row.flags);
    if share.modifiers.options().precision != Precision::Any {
        flags.remove(EventFlags::NEEDS_PRECISE);
    }
    let facts = [
        (
            flags.contains(EventFlags::ERRATA),
            "its vendor lists errata for this event, so the count may be off",
        ),
        (flags.contains(EventFlags::DEPRECATED), "its vendor has withdrawn this name"),
        (flags.contains(EventFlags::NEEDS_PRECISE), super::advice::NEEDS_PRECISE),
        (
            share.coded_privilege.is_some() && share.modifiers.privilege().is_none(),
            "the raw code's privilege bits apply, although perf itself would ignore them",
        ),
    ];
    facts.into_iter().filter(|&(holds, _)| holds).map(|(_, fact)| fact.to_owned()).collect()
}

/// A table's event, or a generic, cache or raw one.
pub(super) fn named(
    target: &Target,
    index: usize,
    spec: &Spec<'_>,
    builtin: Option<Builtin>,
) -> Result<Share, EventError> {
    let core = &target.cores()[index];
    let Some(builtin) = builtin else { return listed(core, spec) };
    let mut perf = builtin.perf_encoding();
    let selection = match (builtin, perf) {
        (Builtin::Raw(_), Some(code)) => return raw(core, spec, code),
        (Builtin::Hardware(event), _) => core.generic(event),
        _ => None,
    };
    // Linux tells the PMUs of a hybrid part apart by the upper half of a generic code.
    let has_own_pmu = target.cores().iter().any(|other| other.perf_type != core.perf_type);
    if let Some(perf) = perf.as_mut().filter(|_| has_own_pmu) {
        perf.config |= u64::from(core.perf_type.0) << 32;
    }
    let Some(mut request) = selection.map(Request::from) else {
        // The older tables have a `CYCLES` of their own.
        if core.table.find(spec.name().as_str()).is_some() {
            return listed(core, spec);
        }
        return Ok(Share { perf, modifiers: spec.modifiers()?, ..Share::default() });
    };
    let modifiers = spec.modify(&mut request, &core.pmu)?;
    let coded = core.perf_for(&request).map_err(|refusal| refusal.about(spec.text()))?;
    let perf = if modifiers.changes_event() { coded } else { perf };
    Ok(Share { perf, request: Some(request), modifiers, ..Share::default() })
}

fn listed(core: &Core, spec: &Spec<'_>) -> Result<Share, EventError> {
    let (request, modifiers) = spec.lookup(&core.pmu, &core.table)?;
    let perf = core.perf_for(&request).map_err(|refusal| refusal.about(spec.text()))?;
    Ok(Share { perf, request: Some(request), modifiers, ..Share::default() })
}

pub(super) fn raw(
    core: &Core,
    spec: &Spec<'_>,
    mut code: PerfEncoding,
) -> Result<Share, EventError> {
    let refused = |refusal: super::encoder::Refusal| refusal.about(spec.text());
    code.kind = core.perf_type;
    let mut request = core.request_for(code).map_err(refused)?;
    let coded_privilege = Some(request.privilege).filter(|&levels| levels != Privilege::default());
    let modifiers = spec.modify(&mut request, &core.pmu)?;
    let encoded = core.perf_for(&request).map_err(refused)?;
    // A selector's privilege, interrupt and enable bits have no place in `config`.
    let is_selector = matches!(core.pmu.family, Family::P6 | Family::Intel { .. } | Family::Amd);
    let perf = match encoded {
        Some(mut encoded) if is_selector || modifiers.changes_event() => {
            encoded.config2 = code.config2;
            Some(encoded)
        }
        None if modifiers.changes_event() => None,
        _ => Some(code),
    };
    Ok(Share { perf, request: Some(request), modifiers, coded_privilege, is_raw: true, unit: None })
}

/// A name from libpmc's own tables, which is also looked up here where its meaning is plain.
pub(super) fn libpmc(target: &Target, spec: &Spec<'_>, class: &str, inner: &Spec<'_>) -> Found {
    let is_ours = |core: &Core| match core.pmu.family {
        Family::P5 => class == "p5",
        Family::P6 => class == "p6",
        Family::Intel { .. } => matches!(class, "iaf" | "iap"),
        Family::Amd => class == core.pmu.name,
        _ => false,
    };
    // libpmc's default masks need not be ours, so an event that has masks is left to it.
    let has_no_masks =
        |core: &Core| core.table.masks(&inner.name().as_str().replace('-', "_")).next().is_none();
    let ours =
        CoreSet::matching(target, |core| is_ours(core) && has_no_masks(core)).and_then(|cores| {
            on_each(target, inner, cores, &|index| listed(&target.cores()[index], inner)).ok()
        });
    let mut found = ours.unwrap_or_else(|| {
        let pmu = target.cores().first().map_or("cpu".into(), |core| core.perf_name.clone());
        Found::new(Source::new(pmu, SourceKind::Core(0)), spec.modifiers().unwrap_or_default())
    });
    for source in &mut found.sources {
        source.libpmc_name = Some(spec.text().as_str().to_owned());
    }
    found
}
