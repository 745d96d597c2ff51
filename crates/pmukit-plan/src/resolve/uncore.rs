//! The vendors' names for events outside the cores, each the sum over the boxes of a kernel's PMU.

use alloc::format;
use alloc::vec::Vec;

use pmukit_core::kernel::{KernelPmu, TermError};
use pmukit_core::{Order, PerfEncoding};
use pmukit_events::strings::{Spec, Word};
use pmukit_tables::UncoreEvent;

use super::format::Format;
use super::{EventError, EventErrorKind as Kind, Found, terms};
use crate::Target;

/// `NAME`, `NAME/terms/` or `pmu/NAME,terms/`, if that is what the event is.
pub(super) fn find(target: &Target, spec: &Spec<'_>) -> Option<Result<Found, EventError>> {
    let cpu = target.cpu?;
    if let Some(event) = cpu.uncore_event(spec.name().as_str()) {
        return Some(on_boxes(target, &event, spec, None));
    }
    spec.terms()?.filter(|term| term.value().is_none()).find_map(|term| {
        let event = cpu.uncore_event(term.key().as_str())?;
        Some(on_boxes(target, &event, &spec.named_by(term), Some(spec.name())))
    })
}

/// Whether the PMU `name` is `family` or one of its boxes. Linux gives a lone box no number.
fn is_among(name: &str, family: &str) -> bool {
    let numbered = name.rsplit_once('_').filter(|(_, number)| number.parse::<u32>().is_ok());
    name == family
        || numbered.map_or(family.strip_suffix("_0") == Some(name), |(stem, _)| stem == family)
}

fn on_boxes(
    target: &Target,
    event: &UncoreEvent,
    spec: &Spec<'_>,
    chosen: Option<Word<'_>>,
) -> Result<Found, EventError> {
    let name = spec.name();
    let modifiers = spec.with_common_terms().modifiers()?;
    let mut family = event.pmu.into();
    if let Some(chosen) = chosen {
        let typed = chosen.as_str().to_ascii_lowercase();
        let narrower = [format!("uncore_{typed}"), typed].into_iter().find_map(|typed| {
            let is_wider = is_among(event.pmu, &typed);
            if is_among(&typed, event.pmu) {
                Some(typed)
            } else {
                is_wider.then(|| event.pmu.into())
            }
        });
        family = narrower.ok_or_else(|| {
            let message = format_args!("{name} is an event of `{}`, not of {chosen}", event.pmu);
            chosen.error(Kind::UnsupportedModifier, message)
        })?;
    }
    require_filters(event, spec)?;

    let mut found = Found { modifiers, unit: event.unit.clone(), ..Found::default() };
    let mut boxes = target.kernel_pmus();
    boxes.retain(|pmu| is_among(pmu.name(), &family));
    boxes.order_by_key(|pmu| pmu.name().len());
    for pmu in boxes {
        let mut encoding = encoding(&pmu, event, name)?;
        terms::fill(&Format::Kernel(pmu.clone()), &mut encoding, spec, None)?;
        found.sources.push(terms::source(&pmu, encoding));
    }
    if found.sources.is_empty() {
        let driver = if family.starts_with("amd") { "amd_uncore" } else { "intel_uncore" };
        let message = match target.kernel {
            Some(_) => format!(
                "this machine has no PMU `{family}`: it comes with Linux's {driver} driver, and seldom in a guest"
            ),
            None => format!("only a running kernel can describe the PMU `{family}`"),
        };
        return Err(name.error(Kind::Unavailable, message));
    }
    Ok(found)
}

fn fields(event: &UncoreEvent) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
    event.terms.split(',').filter_map(|term| term.split_once('='))
}

/// An event whose filter is left at 0 counts nothing.
fn require_filters(event: &UncoreEvent, spec: &Spec<'_>) -> Result<(), EventError> {
    let is_given = |key: &str| {
        spec.terms().into_iter().flatten().any(|term| term.key().as_str().eq_ignore_ascii_case(key))
    };
    let open = fields(event).filter(|&(key, value)| value == "?" && !is_given(key));
    let missing: Vec<_> = open.map(|(key, _)| format!("{key}=N")).collect();
    if missing.is_empty() || is_given("config1") {
        return Ok(());
    }
    let (name, missing) = (spec.name(), missing.join(","));
    let message =
        format_args!("{name} counts only what its filter lets through; add `/{missing}/`");
    Err(name.error(Kind::MissingValue, message))
}

/// Without one of its fields it would be another event, so a PMU that lacks any is refused.
fn encoding(
    pmu: &KernelPmu,
    event: &UncoreEvent,
    name: Word<'_>,
) -> Result<PerfEncoding, EventError> {
    let mut encoding = PerfEncoding::new(pmu.perf_type(), 0);
    for (key, text) in fields(event) {
        let value = match text.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16),
            None => text.parse(),
        };
        // A `?` leaves 0 for the user's term to replace.
        pmu.set_term(&mut encoding, key, value.unwrap_or(0)).map_err(|error| {
            let lack = match error {
                TermError::Unknown => "has no such field".into(),
                TermError::TooLarge { max } => format!("takes at most {max:#x}"),
                other => format!("cannot take it: {other}"),
            };
            let pmu = pmu.name();
            let message =
                format_args!("{name} needs `{key}={text}`, and this kernel's `{pmu}` {lack}");
            name.error(Kind::Unavailable, message)
        })?;
    }
    Ok(encoding)
}
