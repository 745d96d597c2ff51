//! Several masks of one event at once.

use pmukit_core::table::EventTable;
use pmukit_core::{Event, EventFlags, EventId, Filter, Routes, Selection};

use super::apply::is_offcore;
use super::masks::stem;
use super::word::Word;
use super::{EventError, EventErrorKind as Kind};

/// The first of `ids`, with the selection of them all.
pub(super) fn masks<'t>(
    table: &'t EventTable,
    ids: &[EventId],
    event: Word<'_>,
) -> Result<(EventId, Event<'t>), EventError> {
    let rows = ids.iter().filter_map(|&id| table.get(id));
    let Some((&id, first)) = ids.first().zip(rows.clone().next()) else {
        return Err(event.error(Kind::MaskRequired, format_args!("{event} needs a mask")));
    };
    let clash = |one: &Event<'_>, other: &Event<'_>| {
        let message = format_args!("`{}` and `{}` cannot be combined", one.name, other.name);
        event.error(Kind::MasksNotCombinable, message)
    };
    let mut all = first;
    for (position, row) in rows.clone().enumerate().skip(1) {
        if let Some(earlier) = rows.clone().take(position).find(|earlier| excludes(earlier, &row)) {
            return Err(clash(&earlier, &row));
        }
        all.selection = union(&all.selection, &row.selection).ok_or_else(|| clash(&first, &row))?;
        all.minimum_period = all.minimum_period.max(row.minimum_period);
    }
    if rows.clone().any(|row| row.mask_group != first.mask_group) {
        drop_overridden_defaults(table, rows, &mut all);
    }
    Ok((id, all))
}

fn excludes(one: &Event<'_>, other: &Event<'_>) -> bool {
    (one.flags | other.flags).contains(EventFlags::EXCLUSIVE_MASK)
        && one.mask_group == other.mask_group
        && (Bits::of(one), one.selection.filter) != (Bits::of(other), other.selection.filter)
}

/// What counts both, if anything does.
fn union(one: &Selection, other: &Selection) -> Option<Selection> {
    let mut both = *one;
    both.routes = Routes::default();
    for mut route in one.routes.iter().copied() {
        let same_way = other.routes.iter().find(|other| {
            let registers = route.register.zip(other.register);
            other.code == route.code && registers.is_none_or(|(one, other)| one == other)
        });
        let Some(other) = same_way else { continue };
        route.unit_mask |= other.unit_mask;
        route.register = route.register.or(other.register);
        route.counters = route.counters & other.counters;
        both.routes.push(route).ok()?;
    }
    if both.routes.counters().is_empty() {
        return None;
    }
    both.counters_without_smt =
        one.counters_without_smt.zip(other.counters_without_smt).map(|(one, other)| one & other);
    both.extra = match (one.extra, other.extra) {
        // The other extra registers hold numbers, not sets.
        (Some(one), Some(other)) if one != other && !both.routes.iter().any(is_offcore) => {
            return None;
        }
        (Some(one), Some(other)) => Some(one | other),
        (one, other) => one.or(other),
    };
    both.filter = filter_union(one.filter, other.filter)?;
    both.tagging.tags |= other.tagging.tags;
    both.tagging.pebs_enable |= other.tagging.pebs_enable;
    both.tagging.pebs_matrix_vert |= other.tagging.pebs_matrix_vert;
    both.alone |= other.alone;
    Some(both)
}

fn filter_union(mut one: Filter, other: Filter) -> Option<Filter> {
    if one.threshold != other.threshold && one.threshold.min(other.threshold) != 0 {
        return None;
    }
    one.threshold |= other.threshold;
    one.invert |= other.invert;
    one.edge |= other.edge;
    one.equal |= other.equal;
    one.any_thread |= other.any_thread;
    one.in_transaction |= other.in_transaction;
    one.checkpointed |= other.checkpointed;
    Some(one)
}

/// A row's unit mask, above its extra value.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Bits(u128);

impl Bits {
    fn of(row: &Event<'_>) -> Self {
        let unit_mask = row.selection.routes.first().map_or(0, |route| route.unit_mask);
        Self(u128::from(unit_mask) << 64 | u128::from(row.selection.extra.unwrap_or(0)))
    }
}

/// Each row holds the defaults of the groups other than its own, and these must give way where
/// the string names a mask of that group. A group's field is the bits that vary among its rows.
/// An offcore supplier changes the default of the snoop field too, so later groups claim first.
fn drop_overridden_defaults<'t>(
    table: &EventTable,
    named: impl Iterator<Item = Event<'t>> + Clone,
    all: &mut Event<'_>,
) {
    let siblings = table.masks(stem(all.name)).map(|(_, row)| (row.mask_group, Bits::of(&row).0));
    let last_group = siblings.clone().map(|(group, _)| group).max().unwrap_or(0);
    let (mut claimed, mut overridden) = (0, 0);
    for group in (0..=last_group).rev() {
        let members = siblings.clone().filter(|&(of, _)| of == group);
        let (any, every) =
            members.fold((0, !0), |(any, every), (_, bits)| (any | bits, every & bits));
        let field = any & !every & !claimed;
        claimed |= field;
        let chosen =
            named.clone().filter(|row| row.mask_group == group).map(|row| Bits::of(&row).0);
        overridden |= chosen.reduce(|one, other| one | other).map_or(0, |bits| field & !bits);
    }
    for route in all.selection.routes.iter_mut() {
        route.unit_mask &= !(overridden >> 64) as u32;
    }
    all.selection.extra = all.selection.extra.map(|extra| extra & !overridden as u64);
}
