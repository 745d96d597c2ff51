//! Modifiers applied to a request, and the modifiers that lie between two requests.

use pmukit_core::{
    ActiveThreads, Counter, CounterSet, Family, Field, Pmu, Privilege, RegisterAddress, Request,
    Route, Routes, Selection,
};

use super::modifiers::{Key, Modifiers};
use super::word::Word;
use super::{EventError, EventErrorKind as Kind};

// Tables tell what an extra value means by naming its register.
const OFFCORE: &[RegisterAddress] = &[RegisterAddress(0x1a6), RegisterAddress(0x1a7)];
const LOAD_LATENCY: &[RegisterAddress] = &[RegisterAddress(0x3f6)];
const FRONTEND: &[RegisterAddress] = &[RegisterAddress(0x3f7)];

/// A key that sets an extra value: its registers, its bits there, and the events that have it.
const EXTRAS: [(Key, &[RegisterAddress], u64, &str); 6] = [
    (Key::LoadLatency, LOAD_LATENCY, !0, "load latency"),
    (Key::Offcore, OFFCORE, !0, "offcore response"),
    (Key::Frontend, FRONTEND, !0, "front-end"),
    (Key::OffcoreRequest, OFFCORE, 0xffff, "offcore response"),
    (Key::OffcoreResponse, OFFCORE, !0xffff, "offcore response"),
    (Key::FrontendLatency, FRONTEND, 0xf_ff00, "front-end"),
];

/// By the value of the CCCR's field.
const ACTIVE_THREADS: [ActiveThreads; 4] =
    [ActiveThreads::None, ActiveThreads::Single, ActiveThreads::Both, ActiveThreads::Any];
const SIBLING_LEVELS: [(Key, Privilege); 2] =
    [(Key::SiblingUser, Privilege::USER), (Key::SiblingKernel, Privilege::KERNEL)];

fn uses(route: &Route, registers: &[RegisterAddress]) -> bool {
    route.register.is_some_and(|register| registers.contains(&register))
}

pub(super) fn is_offcore(route: &Route) -> bool {
    uses(route, OFFCORE)
}

pub(super) fn has_masks_in_extra(route: &Route) -> bool {
    uses(route, OFFCORE) || uses(route, FRONTEND)
}

pub(super) fn has_extra(route: &Route) -> bool {
    has_masks_in_extra(route) || uses(route, LOAD_LATENCY)
}

/// Leaves an offcore event only its response register number `number`, if it has that one.
pub(super) fn keep_response_register(selection: &mut Selection, number: usize) {
    let wanted = OFFCORE.get(number).copied();
    if let Some(&route) = selection.routes.iter().find(|route| route.register == wanted) {
        selection.routes = route.into();
    }
}

/// The keys for threshold and invert, which the Pentium 4 calls by other names.
fn comparison_keys(family: Family) -> (Key, Key) {
    match family {
        Family::NetBurst => (Key::NetBurstThreshold, Key::Complement),
        _ => (Key::Threshold, Key::Invert),
    }
}

#[inline]
fn flags(request: &mut Request, family: Family) -> [(Key, &mut bool); 10] {
    let (filter, netburst) = (&mut request.selection.filter, &mut request.netburst);
    [
        (comparison_keys(family).1, &mut filter.invert),
        (Key::Edge, &mut filter.edge),
        (Key::Equal, &mut filter.equal),
        (Key::AnyThread, &mut filter.any_thread),
        (Key::InTransaction, &mut filter.in_transaction),
        (Key::Checkpointed, &mut filter.checkpointed),
        (Key::PinControl, &mut filter.pin_control),
        (Key::Compare, &mut netburst.compare),
        (Key::Cascade, &mut netburst.cascade),
        (Key::ForceOverflow, &mut netburst.force_overflow),
    ]
}

/// Each value is within its key's range, so the casts below lose nothing.
#[inline]
pub(super) fn modifiers(
    modifiers: &Modifiers,
    request: &mut Request,
    pmu: &Pmu,
    event: Word<'_>,
) -> Result<(), EventError> {
    request.privilege = modifiers.privilege().unwrap_or_default();
    request.virtualization = modifiers.virtualization();
    request.period = modifiers.period();
    if modifiers.changes_event() {
        filters(modifiers, request, pmu.family);
        extras(modifiers, &mut request.selection, event)?;
    }
    match modifiers.get(Key::Counter).and_then(|bit| Counter::from_bit(bit as u8)) {
        Some(counter) => confine(&mut request.selection, counter, pmu, event),
        None => Ok(()),
    }
}

fn filters(modifiers: &Modifiers, request: &mut Request, family: Family) {
    for (key, flag) in flags(request, family) {
        *flag = modifiers.flag(key).unwrap_or(*flag);
    }
    let selection = &mut request.selection;
    if let Some(threshold) = modifiers.get(comparison_keys(family).0) {
        selection.filter.threshold = threshold as u8;
    }
    let filter = selection.filter;
    let filtered = filter.threshold != 0 || filter.invert || filter.edge || filter.in_transaction;
    for route in selection.routes.iter_mut() {
        route.code = modifiers.get(Key::Code).unwrap_or(route.code);
        route.unit_mask = modifiers.get(Key::UnitMask).map_or(route.unit_mask, |mask| mask as u32);
        // A fixed counter has no filter, but one with a real code has a programmable twin.
        if filtered && route.code != 0 && route.counters.general().is_empty() {
            route.counters = CounterSet::ANY_GENERAL;
        }
    }
    if family == Family::NetBurst {
        selection.tagging.tags |= modifiers.get(Key::Tag).unwrap_or(0) as u8;
        if let Some(threads) = modifiers.get(Key::ActiveThreads) {
            request.netburst.active_threads = ACTIVE_THREADS[threads as usize];
        }
        let levels = SIBLING_LEVELS.iter().filter(|&&(key, _)| modifiers.is_on(key));
        let levels = levels.map(|&(_, level)| level).reduce(Privilege::union);
        request.netburst.sibling_privilege = levels.or(request.netburst.sibling_privilege);
    }
}

fn extras(
    modifiers: &Modifiers,
    selection: &mut Selection,
    event: Word<'_>,
) -> Result<(), EventError> {
    for &(key, registers, bits, kind) in &EXTRAS {
        let Some(value) = modifiers.get(key) else { continue };
        if !selection.routes.iter().any(|route| uses(route, registers)) {
            let message = format_args!("{event} has a modifier that only {kind} events take");
            return Err(event.error(Kind::UnsupportedModifier, message));
        }
        let others = selection.extra.unwrap_or(0) & !bits;
        selection.extra = Some(others | value << bits.trailing_zeros());
    }
    Ok(())
}

/// Leaves the selection only `counter`.
fn confine(
    selection: &mut Selection,
    counter: Counter,
    pmu: &Pmu,
    event: Word<'_>,
) -> Result<(), EventError> {
    let present = pmu.counters | pmu.counters_without_smt.unwrap_or_default();
    let without_smt = selection.counters_without_smt.unwrap_or_default();
    let mut routes = Routes::default();
    for route in selection.routes.iter() {
        if ((route.counters | without_smt) & present).contains(counter) {
            let Some(code) = code_on(counter, route.code, pmu.family) else { continue };
            // There is room, since these are fewer than there were.
            let _ = routes.push(Route { code, counters: counter.into(), ..*route });
        }
    }
    if routes.is_empty() {
        let takes = |route: &Route| -> CounterSet {
            let listed = (route.counters & pmu.counters).iter();
            listed.filter(|&other| code_on(other, route.code, pmu.family).is_some()).collect()
        };
        let possible = selection.routes.iter().map(takes).fold(CounterSet::EMPTY, |a, b| a | b);
        let message = format_args!("{event} cannot use {counter}; its counters are {possible}");
        return Err(event.error(Kind::OutOfRange, message));
    }
    selection.routes = routes;
    selection.counters_without_smt = None;
    Ok(())
}

/// The code that puts an event on `counter`, if it can go there. From POWER8 on, a code names its
/// counter, from 1, or leaves it open among the first four.
fn code_on(counter: Counter, code: u64, family: Family) -> Option<u64> {
    const COUNTER: Field = Field::bits("pmc", 19, 16);
    /// Run cycles and run instructions each have a counter of their own, and one of the four.
    const TWINS: [[u64; 2]; 2] = [[0x600f4, 0x200f4], [0x500fa, 0x400fa]];
    if !matches!(family, Family::Power8 | Family::Power9 | Family::Power10) {
        return Some(code);
    }
    let moved = code & !COUNTER.mask() | COUNTER.encode(u64::from(counter.number()) + 1).ok()?;
    let are_twins = TWINS.iter().any(|twins| twins.contains(&code) && twins.contains(&moved));
    (moved == code || are_twins || COUNTER.get(code) == 0 && counter.number() < 4).then_some(moved)
}

/// Adds the modifiers that turn `base` into `wanted`, but for the code and the unit mask.
pub(super) fn difference(
    base: Selection,
    wanted: &Request,
    family: Family,
    modifiers: &mut Modifiers,
) {
    let (mut from, mut to) = (Request::from(base), *wanted);
    for ((key, from), (_, to)) in flags(&mut from, family).into_iter().zip(flags(&mut to, family)) {
        if from != to {
            modifiers.set(key, u64::from(*to));
        }
    }
    let selection = &wanted.selection;
    if base.filter.threshold != selection.filter.threshold {
        modifiers.set(comparison_keys(family).0, selection.filter.threshold.into());
    }
    if base.tagging.tags != selection.tagging.tags {
        modifiers.set(Key::Tag, selection.tagging.tags.into());
    }
    let holder =
        EXTRAS.iter().find(|extra| selection.routes.iter().any(|route| uses(route, extra.1)));
    if let (Some(&(key, ..)), Some(extra)) = (holder, selection.extra) {
        let latency_only =
            key == Key::Frontend && (base.extra.unwrap_or(0) ^ extra) & !0xf_ff00 == 0;
        match base.extra == selection.extra {
            true => {}
            false if latency_only => modifiers.set(Key::FrontendLatency, extra >> 8 & 0xfff),
            false => modifiers.set(key, extra),
        }
    }
    let netburst = wanted.netburst;
    if let Some(value) = ACTIVE_THREADS[..3].iter().position(|&n| n == netburst.active_threads) {
        modifiers.set(Key::ActiveThreads, value as u64);
    }
    for (key, level) in SIBLING_LEVELS {
        if netburst.sibling_privilege.is_some_and(|levels| levels.contains(level)) {
            modifiers.set(key, 1);
        }
    }
}
