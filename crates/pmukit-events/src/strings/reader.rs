//! Collects the masks and modifiers that a dialect finds in one event, and checks each as it comes.

use pmukit_core::{Family, Pmu};

use super::masks::Masks;
use super::modifiers::{Key, Modifiers};
use super::word::{Radix, Word};
use super::{EventError, EventErrorKind as Kind};

pub(super) struct Reader<'r, 'a> {
    pub(super) modifiers: Modifiers,
    /// Present for an event of a table.
    pub(super) masks: Option<Masks<'r, 'a>>,
    /// For one of libpfm's cache events, the two masks that are already part of its code.
    pub(super) cache_masks: Option<[&'static str; 2]>,
    /// Present for an event that takes a core counter.
    pmu: Option<&'r Pmu>,
    event: Word<'a>,
}

impl<'r, 'a> Reader<'r, 'a> {
    #[inline]
    pub(super) fn new(event: Word<'a>, pmu: Option<&'r Pmu>, masks: Option<Masks<'r, 'a>>) -> Self {
        Self { modifiers: Modifiers::default(), masks, cache_masks: None, pmu, event }
    }

    pub(super) fn family(&self) -> Option<Family> {
        self.pmu.map(|pmu| pmu.family)
    }

    pub(super) fn has_mask(&self, word: Word<'_>) -> bool {
        self.masks.as_ref().is_some_and(|masks| masks.exists(word.as_str()))
    }

    #[inline]
    pub(super) fn mask(&mut self, word: Word<'a>) -> Result<(), EventError> {
        if word.is_empty() {
            return Err(word.error(Kind::Malformed, "a mask or modifier is missing here"));
        }
        match (&mut self.masks, self.cache_masks) {
            (Some(masks), _) => masks.add(word),
            (_, Some(chosen)) if chosen.iter().any(|mask| word.is(mask)) => Ok(()),
            (_, Some([operation, result])) => {
                let event = self.event;
                let message = format_args!("{event}:{operation}:{result} cannot take {word}");
                Err(word.error(Kind::MasksNotCombinable, message))
            }
            _ => {
                let message = format_args!("{} has no mask or modifier {word}", self.event);
                Err(word.error(Kind::UnknownModifier, message))
            }
        }
    }

    /// A unit mask written as a number.
    pub(super) fn numeric_mask(&mut self, word: Word<'a>) -> Result<(), EventError> {
        let value = word.number(Radix::C)?;
        match &mut self.masks {
            Some(masks) => masks.add_number(word, value),
            None if value == 0 => Ok(()),
            None => {
                Err(word.error(Kind::UnknownMask, format_args!("{} takes no mask", self.event)))
            }
        }
    }

    /// Sets `key` from `name`, `name=` or `name=value`.
    #[inline]
    pub(super) fn assign(
        &mut self,
        key: Key,
        name: Word<'_>,
        value: Option<Word<'_>>,
        radix: Radix,
    ) -> Result<(), EventError> {
        self.check_support(key, name)?;
        match value.map(Word::trim) {
            None if key.is_flag() => self.store(key, name, name, 1),
            Some(value) if !value.is_empty() => self.store(key, name, value, value.number(radix)?),
            _ => Err(name.error(Kind::MissingValue, format_args!("{name} needs a value"))),
        }
    }

    /// Sets `key`, which `word` stands for.
    #[inline]
    pub(super) fn set(&mut self, key: Key, word: Word<'_>, value: u64) -> Result<(), EventError> {
        self.check_support(key, word)?;
        self.store(key, word, word, value)
    }

    #[inline]
    fn check_support(&self, key: Key, name: Word<'_>) -> Result<(), EventError> {
        let refuse = |message| Err(name.error(Kind::UnsupportedModifier, message));
        match self.pmu {
            _ if !key.changes_registers() => Ok(()),
            Some(pmu) if key.exists_on(pmu.family) => Ok(()),
            Some(pmu) => refuse(alloc::format!("the counters of {} have no {name}", pmu.name)),
            None => refuse(alloc::format!("{name} does not apply to {}", self.event)),
        }
    }

    #[inline]
    fn store(
        &mut self,
        key: Key,
        name: Word<'_>,
        at: Word<'_>,
        value: u64,
    ) -> Result<(), EventError> {
        if !key.range().contains(&value) {
            let (least, most) = key.range().into_inner();
            let message = format_args!("{name} takes a value from {least} to {most}, not {value}");
            return Err(at.error(Kind::OutOfRange, message));
        }
        if let Some(earlier) = self.modifiers.get(key).filter(|&earlier| earlier != value) {
            let message = format_args!("{name} is set twice, to {earlier} and to {value}");
            return Err(name.error(Kind::SetTwice, message));
        }
        self.modifiers.set(key, value);
        Ok(())
    }
}

#[cold]
pub(super) fn unknown_modifier(name: Word<'_>) -> EventError {
    name.error(Kind::UnknownModifier, format_args!("there is no modifier {name}"))
}
