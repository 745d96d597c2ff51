//! Several masks of one event at once.

use pmukit_core::table::EventTable;
use pmukit_core::{Event, EventFlags, EventId, Filter, Routes, Selection};

use super::apply::is_offcore;
use super::word::Word;
use super::{EventError, EventErrorKind as Kind};

/// More independent choices than any event has.
const MOST_GROUPS: usize = 6;

/// The first of `ids`, with the selection of them all.
pub(super) fn masks<'t>(
    table: &'t EventTable,
    ids: &[EventId],
    event: Word<'_>,
) -> Result<(EventId, Event<'t>), EventError> {
    let Some((id, mut all)) = ids.first().and_then(|&id| Some((id, table.get(id)?))) else {
        return Err(event.error(Kind::MaskRequired, format_args!("{event} needs a mask")));
    };
    all.selection = Selection::default();
    select(table, ids, &mut all.selection).map_err(|clash| {
        let [one, other] = clash.map(|id| table.name(id).unwrap_or_default());
        event.error(
            Kind::MasksNotCombinable,
            format_args!("`{one}` and `{other}` cannot be combined"),
        )
    })?;
    let periods = ids.iter().filter_map(|&id| Some(table.get(id)?.minimum_period));
    all.minimum_period = periods.max().unwrap_or(0);
    Ok((id, all))
}

/// Fills a default selection with what counts all of `ids`, or gives two that cannot be combined.
pub(super) fn select(
    table: &EventTable,
    ids: &[EventId],
    all: &mut Selection,
) -> Result<(), [EventId; 2]> {
    let Some(&first) = ids.first() else { return Ok(()) };
    let (flags, group) = table.select(first, all).ok_or([first; 2])?;
    // Sets of groups, a bit for each.
    let bit = |group: u8| 1_u64.rotate_left(group.into());
    let if_exclusive = |flags: EventFlags, group| {
        if flags.contains(EventFlags::EXCLUSIVE_MASK) { bit(group) } else { 0 }
    };
    let (mut groups, mut with_exclusive) = (bit(group), if_exclusive(flags, group));
    for (position, &id) in ids.iter().enumerate().skip(1) {
        let mut row = Selection::default();
        let (flags, group) = table.select(id, &mut row).ok_or([first, id])?;
        with_exclusive |= if_exclusive(flags, group);
        if groups & with_exclusive & bit(group) != 0
            && let Some(&earlier) = ids[..position].iter().find(|&&it| excludes(table, it, id))
        {
            return Err([earlier, id]);
        }
        groups |= bit(group);
        add(all, &row).ok_or([first, id])?;
    }
    if groups.count_ones() > 1 {
        drop_overridden_defaults(table, ids, all).ok_or([first, ids[ids.len() - 1]])?;
    }
    Ok(())
}

fn excludes(table: &EventTable, one: EventId, other: EventId) -> bool {
    table.get(one).zip(table.get(other)).is_some_and(|(a, b)| {
        (a.flags | b.flags).contains(EventFlags::EXCLUSIVE_MASK)
            && a.mask_group == b.mask_group
            && (table.mask_bits(one), a.selection.filter)
                != (table.mask_bits(other), b.selection.filter)
    })
}

/// Makes `all` count `row` too, if anything counts both.
fn add(all: &mut Selection, row: &Selection) -> Option<()> {
    let mut routes = Routes::default();
    for mut route in all.routes.iter().copied() {
        let same_way = row.routes.iter().find(|other| {
            let registers = route.register.zip(other.register);
            other.code == route.code && registers.is_none_or(|(one, other)| one == other)
        });
        let Some(other) = same_way else { continue };
        route.unit_mask |= other.unit_mask;
        route.register = route.register.or(other.register);
        route.counters = route.counters & other.counters;
        routes.push(route).ok()?;
    }
    if routes.counters().is_empty() {
        return None;
    }
    all.routes = routes;
    all.counters_without_smt =
        all.counters_without_smt.zip(row.counters_without_smt).map(|(one, other)| one & other);
    all.extra = match (all.extra, row.extra) {
        // The other extra registers hold numbers, not sets.
        (Some(one), Some(other)) if one != other && !all.routes.iter().any(is_offcore) => {
            return None;
        }
        (Some(one), Some(other)) => Some(one | other),
        (one, other) => one.or(other),
    };
    all.filter = filter_union(all.filter, row.filter)?;
    all.tagging.tags |= row.tagging.tags;
    all.tagging.pebs_enable |= row.tagging.pebs_enable;
    all.tagging.pebs_matrix_vert |= row.tagging.pebs_matrix_vert;
    all.alone |= row.alone;
    Some(())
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

/// Each row holds the defaults of the groups other than its own, and these must give way where
/// the string names a mask of that group. A group's field is the bits that vary among its rows.
/// An offcore supplier changes the default of the snoop field too, so later groups claim first.
fn drop_overridden_defaults(
    table: &EventTable,
    ids: &[EventId],
    all: &mut Selection,
) -> Option<()> {
    // A row's unit mask, above its extra value.
    let bits_of = |id| {
        let (group, unit_mask, extra) = table.mask_bits(id)?;
        Some((usize::from(group), u128::from(unit_mask) << 64 | u128::from(extra)))
    };
    let mut any_and_every = [(0, !0); MOST_GROUPS];
    for id in table.siblings(*ids.first()?) {
        let (group, bits) = bits_of(id)?;
        let (any, every) = any_and_every.get_mut(group)?;
        (*any, *every) = (*any | bits, *every & bits);
    }
    let mut chosen = [None; MOST_GROUPS];
    for &id in ids {
        let (group, bits) = bits_of(id)?;
        *chosen.get_mut(group)?.get_or_insert(0) |= bits;
    }
    let (mut claimed, mut overridden) = (0, 0);
    for ((any, every), chosen) in any_and_every.into_iter().zip(chosen).rev() {
        let field = any & !every & !claimed;
        claimed |= field;
        overridden |= chosen.map_or(0, |bits: u128| field & !bits);
    }
    for route in all.routes.iter_mut() {
        route.unit_mask &= !(overridden >> 64) as u32;
    }
    all.extra = all.extra.map(|extra| extra & !overridden as u64);
    Some(())
}
