//! From a name and its masks to the rows of a table.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use pmukit_core::table::EventTable;
use pmukit_core::{Event, EventFlags, EventId, Pmu, Request};

use super::modifiers::{Key, Modifiers};
use super::word::Word;
use super::{EventError, EventErrorKind as Kind, Syntax, combine, likwid, numeric_mask};

/// More than any event has, short of the lists of ready-made offcore values.
const MOST_MASKS: usize = 40;

/// The masks that a string gives one event.
pub(super) struct Masks<'r, 'a> {
    table: &'r EventTable,
    pmu: &'r Pmu,
    event: Word<'a>,
    syntax: Syntax,
    rows: [EventId; MOST_MASKS],
    count: usize,
    number: Option<(Word<'a>, u64)>,
}

impl<'r, 'a> Masks<'r, 'a> {
    #[inline]
    pub(super) fn new(
        table: &'r EventTable,
        pmu: &'r Pmu,
        event: Word<'a>,
        syntax: Syntax,
    ) -> Self {
        Self { table, pmu, event, syntax, rows: [EventId(0); MOST_MASKS], count: 0, number: None }
    }

    pub(super) fn exists(&self, mask: &str) -> bool {
        self.table.find_mask(self.event.as_str(), mask).is_some()
    }

    #[inline]
    pub(super) fn add(&mut self, mask: Word<'a>) -> Result<(), EventError> {
        match self.table.find_mask(self.event.as_str(), mask.as_str()) {
            Some(row) => self.push(row, mask),
            None => self.add_loosely(mask),
        }
    }

    #[cold]
    fn add_loosely(&mut self, mask: Word<'a>) -> Result<(), EventError> {
        let (event, name) = (self.event.as_str(), mask.as_str());
        if let Some(row) = find_loosely(self.table, &[event, ".", name]) {
            return self.push(row, mask);
        }
        // In `EVENT.FIRST:SECOND` the name holds a mask of its own.
        match self.table.find(event).zip(self.table.find_mask(stem(event), name)) {
            Some((first, second)) => self.push(first, mask).and(self.push(second, mask)),
            None => {
                let message = format_args!("{} has no mask or modifier {mask}", self.event);
                Err(mask.error(Kind::UnknownMask, message))
            }
        }
    }

    #[inline]
    fn push(&mut self, row: EventId, mask: Word<'_>) -> Result<(), EventError> {
        if !self.rows[..self.count].contains(&row) {
            *self.rows.get_mut(self.count).ok_or_else(|| {
                mask.error(
                    Kind::OutOfRange,
                    format_args!("an event takes at most {MOST_MASKS} masks"),
                )
            })? = row;
            self.count += 1;
        }
        Ok(())
    }

    pub(super) fn add_number(&mut self, word: Word<'a>, value: u64) -> Result<(), EventError> {
        match self.number.replace((word, value)) {
            Some((earlier, _)) => {
                let message =
                    format_args!("the unit mask is set twice, to {earlier} and to {word}");
                Err(word.error(Kind::SetTwice, message))
            }
            None => Ok(()),
        }
    }

    /// An unknown event is the cause of whatever else seems wrong with it.
    #[cold]
    pub(super) fn blame(&self, error: EventError) -> EventError {
        let known = self.count > 0
            || self.bare_row().is_some()
            || self.table.masks(self.event.as_str()).next().is_some();
        if known { error } else { self.unknown_event() }
    }

    /// Fills in the request's row and selection.
    #[inline]
    pub(super) fn select(
        &self,
        modifiers: &Modifiers,
        request: &mut Request,
    ) -> Result<(), EventError> {
        let (id, row) = match (&self.rows[..self.count], self.number) {
            ([], None) => match (self.oprofile_default(), self.bare_row()) {
                (Some(default), _) => default,
                (_, Some((id, row))) if !row.flags.contains(EventFlags::NEEDS_MASK) => (id, row),
                (_, bare) => self.by_default(bare, modifiers)?,
            },
            (&[id], None) => (id, self.table.get(id).ok_or_else(|| self.unknown_event())?),
            (rows, None) => combine::masks(self.table, rows, self.event)?,
            ([], Some((word, value))) => self.by_number(word, value)?,
            (_, Some((word, _))) => {
                let message = "a mask is given by number or by name, not both";
                return Err(word.error(Kind::MasksNotCombinable, message));
            }
        };
        if let Some(period) = modifiers.period().filter(|p| p.get() < row.minimum_period.into()) {
            let (event, least) = (self.event, row.minimum_period);
            let message = format_args!("{event} needs a period of at least {least}, not {period}");
            return Err(event.error(Kind::OutOfRange, message));
        }
        request.event = Some(id);
        request.selection = row.selection;
        Ok(())
    }

    /// OProfile's choice when it is given no mask, where that is not libpfm's.
    fn oprofile_default(&self) -> Option<(EventId, Event<'r>)> {
        matches!(self.syntax, Syntax::Operf | Syntax::Ocount).then_some(())?;
        let name = self.event.as_str();
        let bare = self.table.find(name).and_then(|id| Some((id, self.table.get(id)?)));
        let mut rows = self.table.masks(name).chain(bare);
        rows.find(|(_, row)| row.flags.contains(EventFlags::FALLBACK_MASK))
    }

    /// The row that the name alone finds. Other tools write `_` for a vendor's dots; perf does not.
    #[inline]
    fn bare_row(&self) -> Option<(EventId, Event<'r>)> {
        let name = self.event.as_str();
        let loosely = || find_loosely(self.table, &[name]);
        // LIKWID's names include their mask, so there `EVENT.MASK` wins over an `EVENT_MASK` with masks.
        let is_whole =
            |_: &EventId| self.syntax != Syntax::Likwid || self.table.masks(name).next().is_none();
        let id = self
            .table
            .find(name)
            .filter(is_whole)
            .or_else(|| (self.syntax != Syntax::Perf).then(loosely)?);
        let row = |id| Some((id, self.table.get(id)?));
        let found = id.and_then(row);
        // Another tool's name may be spelt like LIKWID's, and be another event.
        let is_foreign = || found.is_none_or(|(_, row)| row.flags.contains(EventFlags::ALIAS));
        match self.syntax {
            Syntax::Likwid if is_foreign() => {
                likwid::respelt(self.event, self.table).and_then(row).or(found)
            }
            Syntax::Perf if found.is_none() => {
                respelt_offcore(self.event, self.table).and_then(row)
            }
            _ => found,
        }
    }

    #[cold]
    fn by_default(
        &self,
        bare: Option<(EventId, Event<'r>)>,
        modifiers: &Modifiers,
    ) -> Result<(EventId, Event<'r>), EventError> {
        let masks = self.table.masks(self.event.as_str());
        let in_place_of_a_mask = [Key::UnitMask, Key::Offcore, Key::OffcoreRequest];
        if let Some(bare) =
            bare.filter(|_| in_place_of_a_mask.iter().any(|&key| modifiers.is_on(key)))
        {
            return Ok(bare);
        }

        if let Some(value) = modifiers.get(Key::UnitMask) {
            return self.by_number(self.event, value);
        }
        let defaults =
            masks.clone().filter(|(_, row)| row.flags.contains(EventFlags::DEFAULT_MASK));
        let defaults: Vec<EventId> = defaults.map(|(id, _)| id).collect();
        if !defaults.is_empty() {
            return combine::masks(self.table, &defaults, self.event);
        }
        if bare.is_none() && masks.clone().next().is_none() {
            return Err(self.unknown_event());
        }
        let separator =
            if matches!(self.syntax, Syntax::Perf | Syntax::Pmcstat) { "." } else { ":" };
        let choices = masks.take(8).map(|(_, row)| row.name.replacen('.', separator, 1));
        let error =
            self.event.error(Kind::MaskRequired, format_args!("{} needs a mask", self.event));
        Err(error.with_suggestions(choices.collect::<Vec<String>>()))
    }

    fn by_number(&self, word: Word<'_>, value: u64) -> Result<(EventId, Event<'r>), EventError> {
        let bare = self.bare_row();
        let masks = self.table.masks(bare.map_or(self.event.as_str(), |(_, row)| row.name));
        if bare.is_none() && masks.clone().next().is_none() {
            return Err(self.unknown_event());
        }
        let choice = numeric_mask::Choice { event: self.event, word, value, bare, masks };
        match self.syntax {
            Syntax::Operf | Syntax::Ocount => choice.among_listed(self.oprofile_default()),
            _ if Key::UnitMask.exists_on(self.pmu.family) && self.number.is_some() => {
                choice.as_libpfm_does()
            }
            _ if Key::UnitMask.exists_on(self.pmu.family) => choice.as_written(),
            _ => {
                let message = format_args!("the events of {} have no unit mask", self.pmu.name);
                Err(word.error(Kind::UnknownMask, message))
            }
        }
    }

    #[cold]
    fn unknown_event(&self) -> EventError {
        let message = format_args!("{} has no event {}", self.pmu.name, self.event);
        self.event.error(Kind::UnknownEvent, message)
    }
}

/// The row of perf's `OFFCORE_RESPONSE.A.B`, where Intel's files spell it in one of two other ways.
#[cold]
fn respelt_offcore(name: Word<'_>, table: &EventTable) -> Option<EventId> {
    let (request, response) = name.strip_prefix("OFFCORE_RESPONSE.")?.as_str().split_once('.')?;
    (table.find(&format!("OFFCORE_RESPONSE:request={request}:response={response}")))
        .or_else(|| table.find(&format!("OFFCORE_RESPONSE_0.{request}.{response}")))
}

/// The `EVENT` of `EVENT.MASK`.
pub(super) fn stem(name: &str) -> &str {
    name.split_once('.').map_or(name, |(event, _)| event)
}

/// The row whose name is `parts` joined, if dots, hyphens and underscores are all the same. A
/// vendor's row wins over another tool's.
#[cold]
#[doc(hidden)]
pub fn find_loosely(table: &EventTable, parts: &[&str]) -> Option<EventId> {
    let fold =
        |byte: u8| if matches!(byte, b'.' | b'-') { b'_' } else { byte.to_ascii_uppercase() };
    let wanted = parts.iter().flat_map(|part| part.bytes()).map(fold);
    let length: usize = parts.iter().map(|part| part.len()).sum();
    let matches = (0..table.len() as u32).map(EventId).filter(|&id| {
        table
            .name(id)
            .is_some_and(|name| name.len() == length && name.bytes().map(fold).eq(wanted.clone()))
    });
    matches.min_by_key(|&id| {
        table.get(id).map(|row| (row.flags.contains(EventFlags::ALIAS), !row.name.contains('.')))
    })
}
