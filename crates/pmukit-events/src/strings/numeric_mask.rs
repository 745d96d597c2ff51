//! A unit mask that is written as a number.

use alloc::vec::Vec;

use pmukit_core::{Event, EventFlags, EventId, Filter, Tagging};

use super::apply::{has_extra, has_masks_in_extra};
use super::word::Word;
use super::{EventError, EventErrorKind as Kind};

type Row<'t> = (EventId, Event<'t>);

/// A number, and the rows of the event that it is a mask of.
pub(super) struct Choice<'t, 'a, Rows> {
    pub(super) event: Word<'a>,
    pub(super) word: Word<'a>,
    pub(super) value: u64,
    pub(super) bare: Option<Row<'t>>,
    pub(super) masks: Rows,
}

fn unit_mask(row: &Event<'_>) -> u64 {
    row.selection.routes.first().map_or(0, |route| route.unit_mask.into())
}

fn code(row: &Event<'_>) -> Option<u64> {
    row.selection.routes.first().map(|route| route.code)
}

fn is_programmable(row: &Event<'_>) -> bool {
    !row.selection.routes.counters().general().is_empty()
}

/// Whether the code and unit mask say all there is to say about it.
fn is_plain(row: &Event<'_>) -> bool {
    let selection = &row.selection;
    (selection.filter, selection.extra, selection.tagging) == Default::default()
}

impl<'t, Rows: Iterator<Item = Row<'t>> + Clone> Choice<'t, '_, Rows> {
    /// libpfm's reading. Where an event's masks differ in their extra register, the number is that
    /// register's value.
    pub(super) fn as_libpfm_does(&self) -> Result<Row<'t>, EventError> {
        let mut rows = self.bare.into_iter().chain(self.masks.clone());
        match rows.next().filter(|(_, row)| row.selection.routes.iter().any(has_masks_in_extra)) {
            Some((id, mut row)) => {
                row.selection.extra = Some(self.value);
                Ok((id, row))
            }
            None => self.as_written(),
        }
    }

    /// The event's code with exactly this unit mask.
    pub(super) fn as_written(&self) -> Result<Row<'t>, EventError> {
        let Self { event, word, .. } = self;
        let bits = u32::try_from(self.value).map_err(|_| {
            word.error(Kind::OutOfRange, format_args!("{word} is too large for a unit mask"))
        })?;
        let programmable = self.masks.clone().filter(|(_, row)| is_programmable(row));
        let bare = self.bare.filter(|(_, row)| is_programmable(row));
        let Some((id, mut row)) = bare.or(programmable.clone().next()) else {
            return Err(word.error(Kind::UnknownMask, format_args!("{event} takes no unit mask")));
        };
        if bare.is_none() && programmable.clone().any(|(_, other)| code(&other) != code(&row)) {
            let message =
                format_args!("the masks of {event} have different codes; give one by name");
            return Err(word.error(Kind::Ambiguous, message));
        }
        let mut same =
            programmable.filter(|(_, other)| code(other) == code(&row) && is_plain(other));
        if let Some(same) = same.find(|(_, other)| unit_mask(other) == self.value) {
            return Ok(same);
        }
        if self.masks.clone().next().is_some() {
            row.selection.filter = Filter::default();
            row.selection.tagging = Tagging::default();
            if unit_mask(&row) != self.value {
                row.selection.extra = None;
                row.selection
                    .routes
                    .iter_mut()
                    .filter(|route| has_extra(route))
                    .for_each(|route| route.register = None);
            }
        }
        row.selection.routes.iter_mut().for_each(|route| route.unit_mask = bits);
        Ok((id, row))
    }

    /// OProfile's reading: one of the event's masks, or a sum of those that may be combined. Zero
    /// stands for the default where no mask is zero.
    pub(super) fn among_listed(&self, default: Option<Row<'t>>) -> Result<Row<'t>, EventError> {
        let Self { event, word, value, .. } = *self;
        let complete = self.bare.filter(|(_, row)| !row.flags.contains(EventFlags::NEEDS_MASK));
        let bare = default.or(complete);
        let equal = self.masks.clone().filter(|(_, row)| unit_mask(row) == value);
        let plain = equal.clone().filter(|(_, row)| is_plain(row));
        let best = plain.min_by_key(|(_, row)| !is_programmable(row));
        if value == 0 {
            let exact = bare.filter(|(_, row)| unit_mask(row) == 0);
            if let Some(row) = exact.or(best).or(bare) {
                return Ok(row);
            }
        }
        if let Some((id, first)) = best.or(equal.clone().next()) {
            let meaning = |row: &Event<'_>| (row.selection.filter, row.selection.extra);
            if equal.clone().all(|(_, other)| meaning(&other) == meaning(&first)) {
                return Ok((id, first));
            }
            let names = equal.filter_map(|(_, row)| Some(row.name.split_once('.')?.1.into()));
            let message = format_args!("several masks of {event} are {word}; give one by name");
            let names: Vec<_> = names.take(8).collect();
            return Err(word.error(Kind::Ambiguous, message).with_suggestions(names));
        }
        if let Some(bare) =
            bare.into_iter().chain(complete).find(|(_, row)| unit_mask(row) == value)
        {
            return Ok(bare);
        }
        let combinable = |row: &Event<'_>| {
            row.mask_group != 0 || !row.flags.contains(EventFlags::EXCLUSIVE_MASK)
        };
        let bits = self.masks.clone().fold(0, |bits, (_, row)| bits | unit_mask(&row));
        if value == 0 || value & !bits != 0 || !self.masks.clone().any(|(_, row)| combinable(&row))
        {
            return Err(word.error(Kind::UnknownMask, format_args!("{event} has no mask {word}")));
        }
        self.as_written()
    }
}
