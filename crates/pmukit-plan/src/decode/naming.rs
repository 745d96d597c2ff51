//! From an event's numbers back to its names in a table.

use alloc::borrow::ToOwned;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::fmt::Write;

use pmukit_core::table::EventTable;
use pmukit_core::{Counter, Event, EventFlags, Filter, Order, Request, Route, Selection};

/// The parts of an event that its masks add up to: unit mask, extra value, tags and replay bits.
type MaskBits = [u64; 5];

fn mask_bits(selection: &Selection, route: &Route) -> MaskBits {
    let tagging = selection.tagging;
    let (enable, matrix) = (tagging.pebs_enable.into(), tagging.pebs_matrix_vert.into());
    [route.unit_mask.into(), selection.extra.unwrap_or(0), tagging.tags.into(), enable, matrix]
}

fn union(left: MaskBits, right: MaskBits) -> MaskBits {
    core::array::from_fn(|part| left[part] | right[part])
}

/// A row with the wanted event select.
struct Candidate<'t> {
    event: Event<'t>,
    route: Route,
    bits: MaskBits,
}

impl<'t> Candidate<'t> {
    /// The event's name and the mask's.
    fn parts(&self) -> (&'t str, Option<&'t str>) {
        let name = self.event.name;
        name.split_once('.').map_or((name, None), |(event, mask)| (event, Some(mask)))
    }

    fn is_unfiltered(&self) -> bool {
        self.event.selection.filter == Filter::default()
    }
}

/// Every name that fits `request` equally well, the most usual first.
pub(super) fn names(
    table: &EventTable,
    request: &Request,
    counter: Option<Counter>,
) -> Vec<String> {
    if let Some(name) = request.event.and_then(|id| table.name(id)) {
        return vec![name.to_owned()];
    }
    let Some(route) = request.selection.routes.first() else { return Vec::new() };
    let (wanted, filter) = (mask_bits(&request.selection, route), request.selection.filter);
    let rows = candidates(table, route, counter);

    let same_masks = || rows.iter().filter(|row| row.bits == wanted);
    let exact: Vec<_> = same_masks().filter(|row| row.event.selection.filter == filter).collect();
    if let Some(best) = exact.first() {
        let is_alias = |row: &Candidate<'_>| row.event.flags.contains(EventFlags::ALIAS);
        let peers = || exact.iter().filter(|row| is_alias(row) == is_alias(best));
        let repeats_a_mask = |row: &Candidate<'_>| {
            peers()
                .any(|other| matches!(other.parts(), (event, Some(_)) if event == row.event.name))
        };
        let named = peers().filter(|row| !repeats_a_mask(row));
        return named.map(|row| row.event.name.to_owned()).collect();
    }
    let unfiltered = same_masks().find(|row| row.is_unfiltered());
    let name = unfiltered
        .map(|row| row.event.name.to_owned())
        .or_else(|| combination(&rows, wanted))
        .or_else(|| family(&rows, route, &request.selection));
    name.map(|name| name + &modifiers(filter)).into_iter().collect()
}

/// The rows with `wanted`'s event select and register, the most usual names first.
fn candidates<'t>(
    table: &'t EventTable,
    wanted: &Route,
    counter: Option<Counter>,
) -> Vec<Candidate<'t>> {
    let fits = |route: &&Route| {
        route.code == wanted.code && wanted.register.is_none_or(|it| route.register == Some(it))
    };
    let mut rows = Vec::new();
    for (_, event) in table.by_code(wanted.code) {
        if !event.flags.contains(EventFlags::NEEDS_MASK) {
            rows.extend(event.selection.routes.iter().filter(fits).map(|&route| Candidate {
                event,
                route,
                bits: mask_bits(&event.selection, &route),
            }));
        }
    }
    rows.order_by_key(|Candidate { event, route, .. }| {
        let has = |flag| event.flags.contains(flag);
        let elsewhere = counter.is_some_and(|counter| !route.counters.contains(counter));
        (
            has(EventFlags::ALIAS),
            elsewhere,
            has(EventFlags::DEPRECATED),
            has(EventFlags::NEEDS_PRECISE),
            // Vendors' names have a mask.
            !event.name.contains('.'),
        )
    });
    rows
}

/// Masks of one event that add up to `wanted`, the broadest taken first.
fn combination(rows: &[Candidate<'_>], wanted: MaskBits) -> Option<String> {
    let mut masks: Vec<_> = rows
        .iter()
        .filter(|row| row.is_unfiltered() && union(row.bits, wanted) == wanted)
        .filter(|row| !row.event.flags.contains(EventFlags::EXCLUSIVE_MASK))
        .collect();
    let events: Vec<_> = masks.iter().map(|row| row.parts().0).collect();
    masks.order_by_key(|row| Reverse(row.bits.iter().map(|part| part.count_ones()).sum::<u32>()));
    events.into_iter().find_map(|event| {
        let (mut name, mut covered) = (event.to_owned(), MaskBits::default());
        for row in &masks {
            if let (its_event, Some(mask)) = row.parts()
                && its_event == event
                && union(covered, row.bits) != covered
            {
                covered = union(covered, row.bits);
                name.extend([":", mask]);
            }
        }
        (covered == wanted && name != event).then_some(name)
    })
}

/// The event alone, when the register that tells its masks apart is not known.
fn family(rows: &[Candidate<'_>], route: &Route, selection: &Selection) -> Option<String> {
    let fits = |row: &&Candidate<'_>| {
        row.route.unit_mask == route.unit_mask && row.event.selection.extra.is_some()
    };
    let row = rows.iter().find(fits).filter(|_| selection.extra.is_none())?;
    Some(row.parts().0.to_owned())
}

fn modifiers(filter: Filter) -> String {
    let mut text = String::new();
    if filter.threshold != 0 {
        let _ = write!(text, ":c={}", filter.threshold);
    }
    let flags = [
        (filter.invert, ":i=1"),
        (filter.edge, ":e=1"),
        (filter.equal, ":eq=1"),
        (filter.any_thread, ":t=1"),
        (filter.in_transaction, ":intx=1"),
        (filter.checkpointed, ":intxcp=1"),
        (filter.pin_control, ":pc=1"),
    ];
    text.extend(flags.into_iter().filter(|&(on, _)| on).map(|(_, modifier)| modifier));
    text
}
