//! perf's grammar, which also takes libpfm's `EVENT:MASK:c=1` where that has only one reading.
//!
//! ```text
//! list  = item { "," item }
//! item  = event | "{" event { "," event } "}" [ ":" letters ]
//! event = name { ":" field } | name "/" [ term { "," term } ] "/" [ letters ]
//! term  = key [ "=" value ]
//! ```

use alloc::string::String;
use alloc::vec::Vec;

use pmukit_core::Family;

use super::modifiers::{Key, Vocabulary, key_named};
use super::print::Draft;
use super::reader::{Reader, unknown_modifier};
use super::word::{Radix, Word, fields};
use super::{EventError, EventErrorKind as Kind, Spec, Syntax, pfm};

/// `p` and `b` are letters too.
const LETTERS: &Vocabulary = &[
    ("u", Key::User),
    ("k", Key::Kernel),
    ("h", Key::Hypervisor),
    ("G", Key::Guest),
    ("H", Key::Host),
    ("I", Key::NonIdle),
    ("P", Key::MostPrecise),
    ("S", Key::SampleRead),
    ("D", Key::Pinned),
    ("W", Key::Weak),
    ("e", Key::Exclusive),
];

const TERMS: &Vocabulary = &[
    ("event", Key::Code),
    ("umask", Key::UnitMask),
    ("cmask", Key::Threshold),
    ("inv", Key::Invert),
    ("edge", Key::Edge),
    ("any", Key::AnyThread),
    ("eq", Key::Equal),
    ("pc", Key::PinControl),
    ("in_tx", Key::InTransaction),
    ("in_tx_cp", Key::Checkpointed),
    ("offcore_rsp", Key::Offcore),
    ("ldlat", Key::LoadLatency),
    ("frontend", Key::Frontend),
    ("period", Key::Period),
    ("freq", Key::Frequency),
    ("percore", Key::PerCore),
];

/// One `key=value` between perf's slashes.
#[derive(Clone, Copy, Debug)]
pub struct Term<'a> {
    key: Word<'a>,
    value: Option<Word<'a>>,
}

impl<'a> Term<'a> {
    /// A field of the PMU's format, or the name of an event.
    pub fn key(&self) -> Word<'a> {
        self.key
    }

    /// What follows the `=`.
    pub fn value(&self) -> Option<Word<'a>> {
        self.value
    }

    /// The value as a number. A key alone means 1.
    pub fn number(&self) -> Result<u64, EventError> {
        match self.value {
            Some(value) if value.is_empty() => {
                Err(self.key.error(Kind::MissingValue, format_args!("{} needs a value", self.key)))
            }
            Some(value) => value.number(Radix::Perf),
            None => Ok(1),
        }
    }

    /// Whether it is `name`, `period`, `freq` or `percore`, which select no event.
    #[doc(hidden)]
    pub fn is_common(&self) -> bool {
        self.key.is("name") || self.meaning().is_some_and(|key| !key.changes_registers())
    }

    /// Whether it can modify an event of a table, as the common terms and `cmask` can.
    #[doc(hidden)]
    pub fn is_modifier(&self) -> bool {
        self.key.is("name") || self.meaning().is_some()
    }

    fn meaning(&self) -> Option<Key> {
        let key = self.key.as_str();
        key_named(TERMS, key).or_else(|| key_named(pfm::FIELDS, key))
    }

    fn read(&self, reader: &mut Reader<'_, '_>) -> Result<(), EventError> {
        match self.meaning() {
            Some(key) if self.value.is_none() && key.changes_registers() => {
                reader.set(key, self.key, 1)
            }
            Some(key) => reader.assign(key, self.key, self.value, Radix::Perf),
            None if !self.key.is("name") => Err(unknown_modifier(self.key)),
            None if self.value.is_some_and(|label| !label.is_empty()) => Ok(()),
            None => Err(self.key.error(Kind::MissingValue, "`name` needs a value")),
        }
    }
}

/// The position of the first `wanted` outside single quotes.
fn unquoted(text: Word<'_>, wanted: u8) -> Option<usize> {
    let mut quoted = false;
    text.bytes().iter().position(|&byte| {
        quoted ^= byte == b'\'';
        byte == wanted && !quoted
    })
}

pub(super) fn terms(text: Word<'_>) -> impl Iterator<Item = Term<'_>> + Clone {
    let mut rest = Some(text).filter(|text| !text.trim().is_empty());
    core::iter::from_fn(move || {
        let term;
        (term, rest) = rest?.cut_at(unquoted(rest?, b','));
        let (key, value) = term.cut(b'=');
        Some(Term { key, value: value.map(Word::trim) })
    })
}

/// A pair of braces.
#[derive(Clone, Copy, Debug)]
pub(super) struct Group<'a> {
    pub(super) number: u32,
    pub(super) modifiers: Option<Word<'a>>,
}

/// Where the splitting of a list stands with regard to braces.
#[derive(Clone, Debug, Default)]
pub(super) struct Groups<'a> {
    seen: u32,
    /// The group that is open, and the list after it.
    open: Option<(Group<'a>, Option<Word<'a>>)>,
}

impl<'a> Groups<'a> {
    /// The first event of `list`, and the rest.
    #[inline]
    pub(super) fn split(
        &mut self,
        list: Word<'a>,
    ) -> Result<(Spec<'a>, Option<Word<'a>>), EventError> {
        let mut list = list.trim();
        if self.open.is_none() && list.bytes().first() == Some(&b'{') {
            self.open = Some(self.look_ahead(list)?);
            list = list.after(1).trim();
        }
        let (mut spec, rest) = event(list)?;
        spec.group = self.open.map(|(group, _)| group);
        match (rest.bytes().first(), self.open) {
            (None, _) => Ok((spec, None)),
            (Some(b','), _) => Ok((spec, Some(rest.after(1)))),
            (Some(b'}'), Some((_, after))) => {
                self.open = None;
                Ok((spec, after))
            }
            _ => Err(stray_brace(rest)),
        }
    }

    /// Finds a group's end, since its modifiers are needed with its first member.
    fn look_ahead(&mut self, list: Word<'a>) -> Result<(Group<'a>, Option<Word<'a>>), EventError> {
        let mut rest = list;
        loop {
            rest = event(rest.after(1))?.1;
            match rest.bytes().first() {
                Some(b',') => {}
                Some(b'}') => break,
                Some(_) => return Err(stray_brace(rest)),
                None => {
                    return Err(list.before(1).error(Kind::Malformed, "this `{` is never closed"));
                }
            }
        }
        let (suffix, after) = rest.after(1).cut(b',');
        let modifiers = suffix.strip_prefix(":").map(Word::trim);
        if !suffix.is_empty() && !modifiers.is_some_and(is_letters) {
            let message = format_args!("a group takes modifiers such as `:u`, not {suffix}");
            return Err(suffix.error(Kind::UnknownModifier, message));
        }
        let group = Group { number: self.seen, modifiers };
        self.seen = self.seen.saturating_add(1);
        Ok((group, after))
    }
}

fn stray_brace(rest: Word<'_>) -> EventError {
    let message = match rest.bytes().first() {
        Some(b'}') => "this `}` closes no group",
        _ => "a group starts after a comma, and not inside another group",
    };
    rest.before(1).error(Kind::Malformed, message)
}

/// The event at the start of `list`, and the rest from the comma or brace that ends it.
#[inline]
fn event(list: Word<'_>) -> Result<(Spec<'_>, Word<'_>), EventError> {
    // These punctuation marks, as bits numbered by their codes.
    const ENDS_EVENT: u128 = 1 << b',' | 1 << b'{' | 1 << b'}';
    const ENDS_NAME: u128 = ENDS_EVENT | 1 << b':' | 1 << b'/';
    const CLASSES: [u8; 256] = {
        let (mut classes, mut byte) = ([0; 256], 0);
        while byte < 128 {
            classes[byte] = (ENDS_NAME >> byte & 1) as u8 + (ENDS_EVENT >> byte & 1) as u8;
            byte += 1;
        }
        classes
    };
    let bytes = list.bytes();
    let next = |from: usize, class: u8| {
        let found = bytes[from..].iter().position(|&byte| CLASSES[usize::from(byte)] >= class);
        found.map_or(bytes.len(), |offset| from + offset)
    };
    let name_end = next(0, 1);
    let name = list.before(name_end).trim();
    if bytes.get(name_end) != Some(&b'/') {
        let end = next(name_end, 2);
        let tail = (end > name_end).then(|| list.before(end).after(name_end + 1));
        return Ok((Spec::new(Syntax::Perf, list.before(end).trim(), name, tail), list.after(end)));
    }
    let inside = list.after(name_end + 1);
    let Some(length) = unquoted(inside, b'/') else {
        let slash = list.after(name_end).before(1);
        return Err(slash.error(Kind::Malformed, "this `/` is never closed"));
    };
    let closed = name_end + length + 2;
    let end = next(closed, 2);
    let mut spec = Spec::new(Syntax::Perf, list.before(end).trim(), name, None);
    let tail = list.before(end).after(closed).trim();
    spec.tail = (!tail.is_empty()).then(|| tail.strip_prefix(":").unwrap_or(tail));
    spec.terms = Some(inside.before(length));
    match terms(inside.before(length)).find(|term| term.key.is_empty()) {
        Some(term) => Err(term.key.error(Kind::Malformed, "a term is missing here")),
        None => Ok((spec, list.after(end))),
    }
}

#[inline]
pub(super) fn read<'a>(spec: &Spec<'a>, reader: &mut Reader<'_, 'a>) -> Result<(), EventError> {
    if let Some(terms) = spec.terms() {
        let applies = |term: &Term<'_>| term.is_common() || !spec.common_terms_only;
        let mut others = terms.filter(|term| term.key != spec.name).filter(applies);
        others.try_for_each(|term| term.read(reader))?;
    }
    fields(spec.tail, |byte| byte == b':').try_for_each(|word| field(spec, word, reader))?;
    spec.group_modifiers().map_or(Ok(()), |word| letters(word, reader))
}

#[inline]
pub(super) fn is_letters(word: Word<'_>) -> bool {
    let is_letter = |byte| {
        matches!(
            byte,
            b'u' | b'k'
                | b'h'
                | b'G'
                | b'H'
                | b'I'
                | b'p'
                | b'P'
                | b'S'
                | b'D'
                | b'W'
                | b'e'
                | b'b'
        )
    };
    !word.is_empty() && word.as_str().bytes().all(is_letter)
}

#[inline]
fn field<'a>(
    spec: &Spec<'a>,
    word: Word<'a>,
    reader: &mut Reader<'_, 'a>,
) -> Result<(), EventError> {
    if is_letters(word) {
        if !word.bytes().iter().all(|byte| b"ukp".contains(byte)) {
            if is_surely_a_mask(spec, word, reader) {
                return reader.mask(word);
            }
            refuse_second_reading(spec, word, reader)?;
        }
        return letters(word, reader);
    }
    if let (key, Some(value)) = word.cut(b'=') {
        let term = Term { key, value: Some(value.trim()) };
        return match pfm::key(key, reader.family()) {
            Some(meaning) => pfm::assign(meaning, key, Some(value), reader),
            None if key.is("name") => Err(unknown_modifier(key)),
            None => term.read(reader),
        };
    }
    match word.bytes() {
        [b'0'..=b'9', ..]
            if word.as_str().bytes().all(|b| b.is_ascii_digit()) && !reader.has_mask(word) =>
        {
            let message = format_args!("{word} could be a unit mask or a sampling period");
            Err(word.error(Kind::Ambiguous, message))
        }
        // The short forms of ocperf and of Intel's metrics: `c1`, `e1`, `i1`.
        [b'c' | b'e' | b'i', b'0'..=b'9', ..]
            if word.after(1).is_numeric() && !reader.has_mask(word) =>
        {
            let name = word.before(1);
            let key = pfm::key(name, reader.family()).ok_or_else(|| unknown_modifier(word))?;
            reader.assign(key, name, Some(word.after(1)), Radix::Perf)
        }
        _ => pfm::bare_field(word, reader),
    }
}

/// Several capitals that spell one of the event's masks, such as `DI` or `DS`, do so by design.
fn is_surely_a_mask(spec: &Spec<'_>, word: Word<'_>, reader: &Reader<'_, '_>) -> bool {
    let capitals = word.bytes().len() > 1 && word.bytes().iter().all(u8::is_ascii_uppercase);
    capitals && spec.terms.is_none() && reader.has_mask(word)
}

/// Refuses letters that libpfm would read otherwise, unless the string is plainly perf's.
fn refuse_second_reading(
    spec: &Spec<'_>,
    word: Word<'_>,
    reader: &Reader<'_, '_>,
) -> Result<(), EventError> {
    if spec.terms.is_none() && reader.has_mask(word) {
        let (name, mask) = (spec.name.as_str(), word.as_str());
        let message = format_args!(
            "{word} could be a modifier or a mask; for the mask write `{name}.{mask}`"
        );
        return Err(word.error(Kind::Ambiguous, message));
    }
    let meanings = match word.as_str() {
        "e" => "exclusive to perf and edge to libpfm; for edge write `e=1`",
        "I" => "not idle to perf and invert to libpfm; for invert write `i=1`",
        "h" if reader.family() == Some(Family::Amd) => {
            "hypervisor to perf and host to libpfm; for host write `H`"
        }
        _ => return Ok(()),
    };
    if spec.pmu.is_none() && fields(spec.tail, |byte| byte == b':').all(is_letters) {
        return Ok(());
    }
    Err(word.error(Kind::Ambiguous, format_args!("{word} means {meanings}")))
}

fn letters(word: Word<'_>, reader: &mut Reader<'_, '_>) -> Result<(), EventError> {
    for (position, &byte) in word.bytes().iter().enumerate() {
        match LETTERS.iter().find(|(letter, _)| letter.as_bytes() == [byte]) {
            Some(&(_, key)) => reader.set(key, word, 1)?,
            None if byte == b'p' => {
                let level = reader.modifiers.take(Key::Precise).unwrap_or(0) + 1;
                reader.set(Key::Precise, word, level)?;
            }
            None => {
                let message = "`b` asks for counting through BPF, which pmukit does not do";
                return Err(word
                    .after(position)
                    .before(1)
                    .error(Kind::UnsupportedModifier, message));
            }
        }
    }
    Ok(())
}

pub(super) fn write(draft: &mut Draft<'_>) -> Option<String> {
    let mut letters: String = draft.take_all(LETTERS).map(|(letter, ..)| letter).collect();
    letters += &"p".repeat(draft.modifiers.take(Key::Precise).unwrap_or(0) as usize);
    if let Some(number) = draft.number {
        draft.modifiers.set(Key::UnitMask, number.into());
    }
    let several_masks = draft.masks.len() > 1;
    let mut terms: Vec<String> = draft.take_assignments(TERMS, !several_masks).collect();
    terms.extend(draft.take_assignments(pfm::FIELDS, !several_masks));
    let name = draft.joined(if several_masks { ":" } else { "." });
    let name = if draft.is_builtin { name } else { name.to_ascii_lowercase() };
    if several_masks || terms.is_empty() {
        terms.insert(0, name);
        terms.extend(Some(letters).filter(|letters| !letters.is_empty()));
        return Some(terms.join(":"));
    }
    Some(alloc::format!("{name}/{}/{letters}", terms.join(",")))
}
