//! One event of a list, split into its parts and not yet looked up.

use pmukit_core::table::EventTable;
use pmukit_core::{Pmu, Request};

use super::masks::Masks;
use super::modifiers::Key;
use super::reader::Reader;
use super::word::Word;
use super::{Builtin, EventError, EventErrorKind as Kind, Modifiers, Syntax, Term};
use super::{apply, likwid, ocount, operf, perf, pfm, pmcstat};

/// Splits a list into its events. Nothing is copied, and the iterator ends at the first error.
#[inline]
pub fn parse(list: &str, syntax: Syntax) -> Specs<'_> {
    Specs { syntax, rest: Some(Word::whole(list)), groups: perf::Groups::default() }
}

/// The events of a list, from [`parse`].
#[derive(Clone, Debug)]
pub struct Specs<'a> {
    syntax: Syntax,
    rest: Option<Word<'a>>,
    groups: perf::Groups<'a>,
}

impl<'a> Specs<'a> {
    /// The one event of a list that must have no other.
    #[inline]
    pub fn single(mut self) -> Result<Spec<'a>, EventError> {
        let first = self.split(self.rest.unwrap_or(Word::whole("")))?;
        match self.next().transpose()? {
            None => Ok(first),
            Some(second) => {
                Err(second.text.error(Kind::Malformed, "only one event can stand here"))
            }
        }
    }

    #[inline]
    fn split(&mut self, list: Word<'a>) -> Result<Spec<'a>, EventError> {
        self.rest = None;
        let (spec, rest) = match self.syntax {
            Syntax::Perf => self.groups.split(list)?,
            Syntax::Pmcstat => (Spec::cut(Syntax::Pmcstat, list.trim(), b','), None),
            syntax => {
                let (text, rest) = list.cut(b',');
                (Spec::cut(syntax, text, b':'), rest)
            }
        };
        if spec.name.is_empty() {
            return Err(spec.name.error(Kind::Malformed, "an event's name is missing here"));
        }
        self.rest = rest;
        Ok(spec)
    }
}

impl<'a> Iterator for Specs<'a> {
    type Item = Result<Spec<'a>, EventError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.rest.map(|list| self.split(list))
    }
}

/// One event as it was written. Which fields are masks and which are modifiers depends on the
/// event, so that is settled by the method that reads them: [`lookup`](Self::lookup) for an event
/// of a table, [`modify`](Self::modify) for any other event of a core PMU, and
/// [`modifiers`](Self::modifiers) for the rest.
#[derive(Clone, Copy, Debug)]
pub struct Spec<'a> {
    pub(super) syntax: Syntax,
    pub(super) text: Word<'a>,
    pub(super) pmu: Option<Word<'a>>,
    pub(super) name: Word<'a>,
    /// What stands between perf's slashes.
    pub(super) terms: Option<Word<'a>>,
    /// Whether the caller has dealt with the terms that select the event.
    pub(super) common_terms_only: bool,
    /// The masks and modifiers.
    pub(super) tail: Option<Word<'a>>,
    pub(super) group: Option<perf::Group<'a>>,
}

impl<'a> Spec<'a> {
    /// The event `text`, whose name ends at the first `separator`.
    #[inline]
    pub(super) fn cut(syntax: Syntax, text: Word<'a>, separator: u8) -> Self {
        let (name, tail) = text.cut(separator);
        Self::new(syntax, text, name, tail)
    }

    #[inline]
    pub(super) fn new(
        syntax: Syntax,
        text: Word<'a>,
        name: Word<'a>,
        tail: Option<Word<'a>>,
    ) -> Self {
        let after_prefix = tail.filter(|tail| {
            matches!(syntax, Syntax::Perf | Syntax::Pfm) && tail.bytes().first() == Some(&b':')
        });
        let (pmu, (name, tail)) = match after_prefix {
            Some(rest) => (Some(name), rest.after(1).cut(b':')),
            None => (None, (name, tail)),
        };
        Self { syntax, text, pmu, name, terms: None, common_terms_only: false, tail, group: None }
    }

    /// The dialect.
    pub fn syntax(&self) -> Syntax {
        self.syntax
    }

    /// The whole event, without its group's modifiers.
    pub fn text(&self) -> Word<'a> {
        self.text
    }

    /// The name, without masks or modifiers. In perf's `pmu/terms/`, the PMU's.
    pub fn name(&self) -> Word<'a> {
        self.name
    }

    /// All that follows the name, from its first separator on.
    pub fn suffix(&self) -> Word<'a> {
        self.text.after(self.name.span().end - self.text.span().start)
    }

    /// The `skl` of libpfm's `skl::EVENT`.
    pub fn pmu(&self) -> Option<Word<'a>> {
        self.pmu
    }

    /// The number of its group, counted from 0 within the list.
    pub fn group(&self) -> Option<u32> {
        self.group.map(|group| group.number)
    }

    /// The letters after its group's closing brace.
    pub fn group_modifiers(&self) -> Option<Word<'a>> {
        self.group?.modifiers
    }

    /// perf's terms, if the event has slashes.
    pub fn terms(&self) -> Option<impl Iterator<Item = Term<'a>> + Clone + use<'a>> {
        self.terms.map(perf::terms)
    }

    /// The value of perf's `name=` term.
    pub fn label(&self) -> Option<&'a str> {
        let label = self.terms()?.filter(|term| term.key().is("name")).last()?.value()?;
        Some(label.as_str().trim_matches('\''))
    }

    /// The event that `term` names in `pmu/term,.../`, with the other terms and the modifiers.
    #[must_use]
    pub fn named_by(&self, term: Term<'a>) -> Self {
        Self { name: term.key(), ..*self }
    }

    /// The same with only the terms that [every PMU takes](Term::is_common), for a caller that
    /// encodes the others by the PMU's own format.
    #[must_use]
    pub fn with_common_terms(&self) -> Self {
        Self { common_terms_only: true, ..*self }
    }

    /// Reads it as perf's `subsystem:tracepoint`: the tracepoint's name, and the rest.
    pub fn as_tracepoint(&self) -> Option<(Word<'a>, Self)> {
        let plain = self.syntax == Syntax::Perf && self.pmu.is_none() && self.terms.is_none();
        let (tracepoint, tail) = self.tail.filter(|_| plain)?.cut(b':');
        Some((tracepoint, Self { tail, ..*self }))
    }

    /// Reads it as one of libpmc's own names, such as `p6-inst-retired`: the class, and the rest.
    pub fn as_libpmc_class(&self) -> Option<(&'static str, Self)> {
        let (class, name) = pmcstat::class(self.name).filter(|_| self.syntax == Syntax::Pmcstat)?;
        Some((class, Self { name, ..*self }))
    }

    /// What the name means if it belongs to no table. `table` wins over all but perf's exact words.
    #[inline]
    pub fn builtin(&self, table: &EventTable) -> Option<Builtin> {
        let name = self.name.as_str();
        let builtin = Builtin::named(name).or_else(|| match self.syntax {
            Syntax::Perf | Syntax::Pfm => pfm::builtin(self),
            Syntax::Pmcstat => pmcstat::builtin(self.name),
            Syntax::Likwid => likwid::builtin(self.name),
            Syntax::Operf | Syntax::Ocount => None,
        })?;
        let reserved = self.syntax == Syntax::Perf
            && !matches!(builtin, Builtin::Raw(_))
            && (name.contains('-') || !name.bytes().any(|byte| byte.is_ascii_uppercase()));
        (reserved || table.find(name).is_none()).then_some(builtin)
    }

    /// The modifiers of an event that takes no core counter, such as a software event.
    pub fn modifiers(&self) -> Result<Modifiers, EventError> {
        let mut reader = Reader::new(self.name, None, None);
        reader.cache_masks = pfm::cache(self).map(|(_, masks)| masks);
        self.read(&mut reader, false)?;
        Ok(reader.modifiers)
    }

    /// Applies the modifiers to a generic or raw event that the caller has made a request of.
    pub fn modify(&self, request: &mut Request, pmu: &Pmu) -> Result<Modifiers, EventError> {
        let mut reader = Reader::new(self.name, Some(pmu), None);
        self.read(&mut reader, false)?;
        apply::modifiers(&reader.modifiers, request, pmu, self.text)?;
        Ok(reader.modifiers)
    }

    /// Finds the event and its masks in `table`, and applies the modifiers.
    #[inline]
    pub fn lookup(
        &self,
        pmu: &Pmu,
        table: &EventTable,
    ) -> Result<(Request, Modifiers), EventError> {
        if self.pmu.is_some_and(|prefix| prefix.is(pfm::ARCHITECTURAL_PMU)) {
            return pfm::architectural(self, pmu);
        }
        let mut found = (Request::default(), Modifiers::default());
        self.lookup_into(&mut found, pmu, table, false)
            .or_else(|error| self.look_again(&mut found, pmu, table, error))?;
        Ok(found)
    }

    fn lookup_into(
        &self,
        (request, modifiers): &mut (Request, Modifiers),
        pmu: &Pmu,
        table: &EventTable,
        dots_separate: bool,
    ) -> Result<(), EventError> {
        let masks = Masks::new(table, pmu, self.name, self.syntax);
        let mut reader = Reader::new(self.name, Some(pmu), Some(masks));
        let read = self.read(&mut reader, dots_separate);
        let Reader { masks: Some(masks), modifiers: found, .. } = &reader else { return read };
        read.map_err(|error| masks.blame(error))?;
        masks.select(found, request)?;
        *modifiers = *found;
        apply::modifiers(found, request, pmu, self.text)
    }

    /// The readings that are tried only when the usual one fails.
    #[cold]
    fn look_again(
        &self,
        found: &mut (Request, Modifiers),
        pmu: &Pmu,
        table: &EventTable,
        error: EventError,
    ) -> Result<(), EventError> {
        if let Some(whole) = self.with_colons_in_name(table) {
            return whole.lookup_into(found, pmu, table, false);
        }
        let unknown = matches!(error.kind(), Kind::UnknownEvent | Kind::UnknownMask);
        let again = match self.syntax {
            // libpfm's names for `OCR` on each of the two response registers.
            Syntax::Perf | Syntax::Pfm
                if unknown && (self.name.is("OCR0") || self.name.is("OCR1")) =>
            {
                let again = Self { name: self.name.before(3), ..*self }
                    .lookup_into(found, pmu, table, false);
                apply::keep_response_register(
                    &mut found.0.selection,
                    usize::from(self.name.is("OCR1")),
                );
                again
            }
            Syntax::Pfm
                if self.text.as_str().contains('.') && error.kind() != Kind::MaskRequired =>
            {
                let from_name = self.text.after(self.name.span().start - self.text.span().start);
                let end = from_name.bytes().iter().position(|byte| b":.".contains(byte));
                let (name, tail) = from_name.cut_at(end);
                Self { name, tail, ..*self }.lookup_into(found, pmu, table, true)
            }
            Syntax::Operf | Syntax::Ocount if unknown => match operf::without_group(self.name) {
                Some(name) => Self { name, ..*self }.lookup_into(found, pmu, table, false),
                None => return Err(error),
            },
            Syntax::Likwid if unknown => match likwid::request(self, pmu) {
                Some(result) => result.map(|result| *found = result),
                None => return Err(error),
            },
            _ => return Err(error),
        };
        again.map_err(
            |other| if unknown && other.kind() != Kind::UnknownEvent { other } else { error },
        )
    }

    /// Some of Intel's old names look like `OFFCORE_RESPONSE:request=A:response=B`.
    fn with_colons_in_name(&self, table: &EventTable) -> Option<Self> {
        let (_, after_first) =
            self.tail.filter(|_| matches!(self.syntax, Syntax::Perf | Syntax::Pfm))?.cut(b':');
        let (second, tail) = after_first?.cut(b':');
        let start = self.text.span().start;
        let name =
            self.text.before(second.span().end - start).after(self.name.span().start - start);
        table.find(name.as_str()).map(|_| Self { name, tail, ..*self })
    }

    #[inline]
    fn read(&self, reader: &mut Reader<'_, 'a>, dots_separate: bool) -> Result<(), EventError> {
        match self.syntax {
            Syntax::Perf => perf::read(self, reader),
            Syntax::Pfm => pfm::read(self, reader, dots_separate),
            Syntax::Operf => operf::read(self, reader),
            Syntax::Ocount => ocount::read(self.tail, reader),
            Syntax::Pmcstat => pmcstat::read(self, reader),
            Syntax::Likwid => likwid::read(self, reader),
        }?;
        let modifiers = &reader.modifiers;
        let nowhere = modifiers.privilege().is_some_and(|levels| levels.is_empty())
            || [Key::Host, Key::Guest].iter().all(|&key| modifiers.flag(key) == Some(false));
        if nowhere {
            let message =
                format_args!("{} turns every level off, so it would count nothing", self.text);
            return Err(self.text.error(Kind::OutOfRange, message));
        }
        if modifiers.period().and(modifiers.frequency()).is_some() {
            let message = "an event is sampled by period or by frequency, not both";
            return Err(self.text.error(Kind::SetTwice, message));
        }
        Ok(())
    }
}
