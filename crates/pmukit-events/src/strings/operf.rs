//! The grammar of OProfile's operf: `NAME:count[:mask[:kernel[:user]]]`.

use alloc::string::String;

use super::modifiers::Key;
use super::print::Draft;
use super::reader::Reader;
use super::word::{Radix, Word};
use super::{EventError, EventErrorKind as Kind, Spec, ocount};

pub(super) fn read<'a>(spec: &Spec<'a>, reader: &mut Reader<'_, 'a>) -> Result<(), EventError> {
    let Some((count, rest)) =
        spec.tail.map(|tail| tail.cut(b':')).filter(|(count, _)| !count.is_empty())
    else {
        let message = format_args!("operf needs a sampling period after {}", spec.name);
        return Err(spec.text.error(Kind::MissingValue, message));
    };
    match count.number(Radix::C)? {
        0 => return Err(count.error(Kind::OutOfRange, "the sampling period cannot be 0")),
        period => reader.set(Key::Period, count, period)?,
    }
    ocount::read(rest, reader)
}

/// A POWER name without its `_GRPn`, for the CPUs whose events no longer come in groups.
pub(super) fn without_group(name: Word<'_>) -> Option<Word<'_>> {
    let end = name.as_str().trim_end_matches(|c: char| c.is_ascii_digit()).len();
    name.before(end).strip_suffix("_GRP").filter(|_| end < name.bytes().len())
}

pub(super) fn write(draft: &mut Draft<'_>) -> Option<String> {
    let period = draft.modifiers.take(Key::Period).unwrap_or(draft.usual_period);
    let (name, rest) = ocount::name_and_rest(draft)?;
    Some(alloc::format!("{name}:{period}{rest}"))
}
