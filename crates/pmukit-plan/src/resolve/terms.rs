//! perf's `pmu/terms/`, and the events that the kernel names in sysfs.

use alloc::borrow::ToOwned;
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};

use pmukit_core::kernel::{Alias, KernelPmu};
use pmukit_core::{PerfEncoding, PerfType, Source, SourceKind, Unit};
use pmukit_events::strings::{Builtin, Spec, Term, Word, parse};

use super::cores::{self, CoreSet, Share};
use super::encoder::Refusal;
use super::format::Format;
use super::{EventError, EventErrorKind as Kind, Found, Syntax, kernel};
use crate::Target;
use crate::spelling;

/// How the names of PMUs start. An absent one of these is unavailable; any other name is a mistake.
const PMU_NAMES: &[&str] = &[
    "amd_", "apple_", "arm", "cpu_", "cstate_", "cs_etm", "hisi_", "hv_", "i915", "ibs_", "intel_",
    "msr", "nest_", "nvidia_", "power", "smmuv3", "uncore",
];

/// The terms that select the event.
fn selecting<'a>(spec: &Spec<'a>) -> impl Iterator<Item = Term<'a>> + Clone + use<'a> {
    spec.terms().into_iter().flatten().filter(|term| !term.is_common())
}

pub(super) fn find(target: &Target, spec: &Spec<'_>) -> Result<Found, EventError> {
    let name = spec.name();
    let is = |other: &str| other.eq_ignore_ascii_case(name.as_str());
    if let Some(cores) = CoreSet::matching(target, |core| is("cpu") || is(&core.perf_name)) {
        return cores::on_each(target, spec, cores, &|index| on_core(target, index, spec)).map_err(
            |error| {
                // The PMU is known, so an unknown name is one of the terms.
                match on_core(target, cores.of(target).next().map_or(0, |(index, _)| index), spec) {
                    Err(own) if error.kind() == Kind::UnknownEvent => own,
                    _ => error,
                }
            },
        );
    }
    if let [term] = selecting(spec).collect::<Vec<_>>()[..] {
        match Builtin::named(term.key().as_str()).filter(|_| term.value().is_none()) {
            Some(Builtin::FreeRunning(register)) if is(kernel::pmu_of(register)) => {
                return kernel::free_running(target, register, &spec.named_by(term));
            }
            Some(event @ Builtin::Software(_)) if is("software") => {
                return kernel::software(event, &spec.named_by(term));
            }
            _ if is("software") && term.key().as_str() == "config" => {
                return kernel::software(
                    Builtin::Software(term.number()?),
                    &spec.with_common_terms(),
                );
            }
            _ => {}
        }
    }
    #[cfg(feature = "registers")]
    if is("msr")
        && let Some(found) =
            super::register::find(target, spec, &selecting(spec).collect::<Vec<_>>())
    {
        return found;
    }
    match target.find_named(spec, CoreSet::ALL) {
        Err(error) if error.kind() == Kind::UnknownEvent => {
            let pmus = kernel_pmus(target, &name.as_str().to_ascii_lowercase());
            if !pmus.is_empty() {
                return on_kernel_pmus(&pmus, spec, None);
            }
            bare_alias(target, spec)
                .unwrap_or_else(|| Err(absent_pmu(target, spec).unwrap_or(error)))
        }
        found => found,
    }
}

/// The PMU with this name, or else the boxes that share it: `imc` is `uncore_imc_0` and the rest.
fn kernel_pmus(target: &Target, name: &str) -> Vec<KernelPmu> {
    if let Some(pmu) = target.kernel_pmu(name) {
        return vec![pmu];
    }
    let is_box = |pmu: &KernelPmu| {
        let numbered =
            pmu.name().rsplit_once('_').filter(|(_, number)| number.parse::<u32>().is_ok());
        let stem = numbered.map_or(pmu.name(), |(stem, _)| stem);
        stem == name || stem.strip_prefix("uncore_") == Some(name)
    };
    target.kernel_pmus().into_iter().filter(is_box).collect()
}

fn absent_pmu(target: &Target, spec: &Spec<'_>) -> Option<EventError> {
    let name = spec.name();
    if let Err(error) = spec.with_common_terms().modifiers() {
        return Some(error);
    }
    let is_plausible = !name.as_str().contains('.')
        && PMU_NAMES.iter().any(|start| name.as_str().starts_with(start));
    let modifies_an_event =
        selecting(spec).all(|term| term.is_modifier() && term.key().as_str() != "event");
    if modifies_an_event && !is_plausible {
        return None;
    }
    let known = target.kernel_pmus();
    let known = known
        .iter()
        .map(|pmu| pmu.name())
        .chain(target.cores().iter().map(|core| &*core.perf_name));
    let error = match (is_plausible, &target.kernel) {
        (true, Some(_)) => {
            name.error(Kind::Unavailable, format_args!("this machine has no PMU {name}"))
        }
        (true, None) => name.error(
            Kind::Unavailable,
            format_args!("only a running kernel can describe the PMU {name}"),
        ),
        (false, _) => {
            name.error(Kind::UnknownEvent, format_args!("no PMU or event is called {name}"))
        }
    };
    Some(error.with_suggestions(spelling::similar(name.as_str(), known.map(String::from))))
}

/// An event that the kernel names, written without its PMU, as `slots` or `cas_count_read` may be.
pub(super) fn bare_alias(target: &Target, spec: &Spec<'_>) -> Option<Result<Found, EventError>> {
    let name = spec.name();
    let mut pmus = target.kernel_pmus();
    pmus.retain(|pmu| pmu.alias(name.as_str()).is_some());
    let is_named_by = |index| core_alias(target, index, name.as_str()).is_some();
    if !(0..target.cores().len()).any(is_named_by) {
        return (!pmus.is_empty()).then(|| on_kernel_pmus(&pmus, spec, Some(name)));
    }
    Some(cores::on_each(target, spec, CoreSet::ALL, &|index| {
        let format = core_format(target, index);
        let alias = core_alias(target, index, name.as_str())
            .ok_or_else(|| name.error(Kind::UnknownEvent, ""))?;
        let mut encoding = PerfEncoding::new(PerfType::RAW, 0);
        fill(&format, &mut encoding, spec, Some((name, &alias)))?;
        share(target, index, spec, &format, encoding, Some(alias))
    }))
}

fn core_format(target: &Target, index: usize) -> Format {
    let core = &target.cores()[index];
    let described = target.kernel_pmu(&core.perf_name);
    described.map_or(Format::Standard(core.pmu.family), Format::Kernel)
}

/// The event that the kernel calls `name` on a type of core, or without a kernel, would.
fn core_alias(target: &Target, index: usize, name: &str) -> Option<Alias> {
    let core = &target.cores()[index];
    match target.kernel {
        Some(_) => target.kernel_pmu(&core.perf_name)?.alias(name),
        None => super::linux_names::find(&core.pmu.name, name),
    }
}

/// The term that names an event rather than a field.
fn naming_term<'a>(format: &Format, spec: &Spec<'a>) -> Option<Term<'a>> {
    let keys = format.keys();
    let is_field =
        |term: &Term<'_>| keys.iter().any(|key| key.eq_ignore_ascii_case(term.key().as_str()));
    selecting(spec).find(|term| term.value().is_none() && !term.is_modifier() && !is_field(term))
}

fn on_core(target: &Target, index: usize, spec: &Spec<'_>) -> Result<Share, EventError> {
    let core = &target.cores()[index];
    let format = core_format(target, index);
    let mut encoding = PerfEncoding::new(core.perf_type, 0);
    let Some(term) = naming_term(&format, spec) else {
        fill(&format, &mut encoding, spec, None)?;
        let selects = |term: Term<'_>| {
            ["event", "config", "escr"]
                .iter()
                .any(|key| key.eq_ignore_ascii_case(term.key().as_str()))
        };
        if encoding.config & 0xffff == 0 && !selecting(spec).any(selects) {
            let event = spec.text();
            return Err(event.error(
                Kind::MissingValue,
                format_args!("{event} needs an event's name or `event=`"),
            ));
        }
        return Ok(Share { is_raw: true, ..share(target, index, spec, &format, encoding, None)? });
    };
    let named = spec.named_by(term);
    let builtin = target.builtin(&named, CoreSet::only(index));
    let builtin =
        builtin.filter(|event| !matches!(event, Builtin::Software(_) | Builtin::FreeRunning(_)));
    let all_modify = selecting(spec).all(|other| other.key() == term.key() || other.is_modifier());
    let base = cores::named(
        target,
        index,
        &if all_modify { named } else { named.with_common_terms() },
        builtin,
    );
    let alias = match base {
        Err(error) if error.kind() == Kind::UnknownEvent => {
            Some(core_alias(target, index, term.key().as_str()).ok_or(error)?)
        }
        base if all_modify => return base,
        base => {
            let coded = base?.request.and_then(|request| core.perf_for(&request).ok()?);
            let message = format_args!("{} has no code to which terms could be added", term.key());
            encoding = coded.ok_or_else(|| term.key().error(Kind::UnsupportedModifier, message))?;
            None
        }
    };
    fill(&format, &mut encoding, &named, alias.as_ref().map(|alias| (term.key(), alias)))?;
    share(target, index, &named, &format, encoding, alias)
}

fn share(
    target: &Target,
    index: usize,
    spec: &Spec<'_>,
    format: &Format,
    mut encoding: PerfEncoding,
    alias: Option<Alias>,
) -> Result<Share, EventError> {
    let (core, spec) = (&target.cores()[index], spec.with_common_terms());
    encoding.kind = core.perf_type;
    // The kernel may describe fields and events that the encoder has never heard of.
    let is_newer = matches!(format, Format::Kernel(_))
        && !selecting(&spec).any(|term| term.key().as_str() == "config")
        && match core.request_for(encoding) {
            Err(Refusal::X86(pmukit_x86::EncodeError::ReservedBits { .. })) => true,
            result => result.is_err() && alias.is_some(),
        };
    let share = match is_newer {
        true => Share { perf: Some(encoding), modifiers: spec.modifiers()?, ..Share::default() },
        false => cores::raw(core, &spec, encoding)?,
    };
    Ok(Share { unit: alias.and_then(|alias| alias.unit), is_raw: false, ..share })
}

/// Sets the alias's terms, and over them the user's, but for the one that names the event.
pub(super) fn fill(
    format: &Format,
    encoding: &mut PerfEncoding,
    spec: &Spec<'_>,
    alias: Option<(Word<'_>, &Alias)>,
) -> Result<(), EventError> {
    let given = selecting(spec).filter(|term| term.key() != spec.name());
    if let Some((name, alias)) = alias {
        let supplied =
            |key: &str| given.clone().any(|term| term.key().as_str().eq_ignore_ascii_case(key));
        apply_alias(format, encoding, alias, supplied)
            .map_err(|(kind, why)| name.error(kind, format_args!("{name} {why}")))?;
    }
    let mut earlier = BTreeMap::new();
    for term in given {
        format.set(encoding, term)?;
        let (key, value) = (term.key(), term.number()?);
        if earlier
            .insert(key.as_str().to_ascii_lowercase(), value)
            .is_some_and(|other| other != value)
        {
            return Err(key.error(Kind::SetTwice, format_args!("{key} is set twice")));
        }
    }
    Ok(())
}

fn apply_alias(
    format: &Format,
    encoding: &mut PerfEncoding,
    alias: &Alias,
    supplied: impl Fn(&str) -> bool,
) -> Result<(), (Kind, String)> {
    let unusable =
        |error| (Kind::Unavailable, format!("is `{}` to the kernel, but {error}", alias.terms));
    let text = format!("pmu/{}/", alias.terms);
    for term in selecting(&parse(&text, Syntax::Perf).single().map_err(unusable)?) {
        let key = term.key().as_str();
        match term.value().map(Word::as_str) {
            Some("?") if supplied(key) => {}
            Some("?") => return Err((Kind::MissingValue, format!("needs a value for `{key}`"))),
            _ => format.set(encoding, term).map_err(unusable)?,
        }
    }
    Ok(())
}

pub(super) fn source(pmu: &KernelPmu, encoding: PerfEncoding) -> Source {
    let is_software = [PerfType::SOFTWARE, PerfType::TRACEPOINT].contains(&pmu.perf_type());
    let kind = if is_software { SourceKind::Software } else { SourceKind::Other };
    let mut source = Source::new(pmu.name().to_owned().into(), kind);
    (source.cpus, source.perf) = (pmu.cpus().cloned(), Some(encoding));
    source
}

/// The event that `pmu` calls `name`, with its unit.
pub(super) fn alias_source(pmu: &KernelPmu, name: &str) -> Option<(Source, Option<Unit>)> {
    let alias = pmu.alias(name)?;
    let mut encoding = PerfEncoding::new(pmu.perf_type(), 0);
    apply_alias(&Format::Kernel(pmu.clone()), &mut encoding, &alias, |_| false).ok()?;
    Some((source(pmu, encoding), alias.unit))
}

/// An event of PMUs other than the cores', which is the sum over `pmus`.
fn on_kernel_pmus(
    pmus: &[KernelPmu],
    spec: &Spec<'_>,
    bare: Option<Word<'_>>,
) -> Result<Found, EventError> {
    let mut found = Found { modifiers: spec.with_common_terms().modifiers()?, ..Found::default() };
    for pmu in pmus {
        let format = Format::Kernel(pmu.clone());
        let mut encoding = PerfEncoding::new(pmu.perf_type(), 0);
        let term = naming_term(&format, spec).filter(|_| bare.is_none());
        let named = term.map_or(*spec, |term| spec.named_by(term));
        let name = bare.or(term.map(|term| term.key()));
        let alias = name.and_then(|name| Some((name, pmu.alias(name.as_str())?)));
        match (name, &alias, name.and_then(|name| Builtin::named(name.as_str()))) {
            (_, None, Some(Builtin::Raw(code))) => encoding.config = code,
            (Some(name), None, _) => {
                let known = pmu.aliases().into_iter().map(|alias| alias.name).chain(format.keys());
                let similar = spelling::similar(name.as_str(), known);
                let kind = if similar.is_empty() { Kind::Unavailable } else { Kind::UnknownEvent };
                return Err(name
                    .error(kind, format_args!("`{}` has no event {name} here", pmu.name()))
                    .with_suggestions(similar));
            }
            (_, Some((name, Alias { is_snapshot: true, .. })), _) => {
                let message = format_args!("{name} is a level, and pmukit reads only counts");
                return Err(name.error(Kind::Unavailable, message));
            }
            _ => {}
        }
        fill(&format, &mut encoding, &named, alias.as_ref().map(|(name, alias)| (*name, alias)))?;
        let unit = alias.and_then(|(_, alias)| alias.unit);
        if !found.sources.is_empty() && found.unit != unit {
            let message = format_args!(
                "the PMUs that have {} count it in different units; name one",
                spec.text()
            );
            return Err(spec.text().error(Kind::Ambiguous, message));
        }
        found.unit = unit;
        found.sources.push(source(pmu, encoding));
    }
    Ok(found)
}
