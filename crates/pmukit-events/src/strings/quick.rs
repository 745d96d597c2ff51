//! The commonest strings, read in one pass and straight into place: `NAME[:MASK]...` with any of `u`,
//! `k`, `c=N`, `e`, `i` and `t`. It gives up on anything else, and on every fault.

use pmukit_core::table::EventTable;
use pmukit_core::{EventFlags, EventId, Pmu, Privilege, Request};

use super::modifiers::Key;
use super::word::Word;
use super::{Builtin, EventError, Syntax, combine, parse, perf};

/// The request for one event of `table`. A `pmu::` prefix is taken on trust.
#[inline]
pub fn request(
    text: &str,
    syntax: Syntax,
    pmu: &Pmu,
    table: &EventTable,
) -> Result<Request, EventError> {
    let mut request = Request::default();
    let is_own = |prefix: &str| !prefix.eq_ignore_ascii_case(super::pfm::ARCHITECTURAL_PMU);
    match quick_request(text, syntax, pmu, table, is_own, &mut request) {
        Some(()) => Ok(request),
        None => Ok(parse(text, syntax).single()?.lookup(pmu, table)?.0),
    }
}

/// Fills a default `request` as [`Spec::lookup`](super::Spec::lookup) would, if the string is a
/// common one. A request is large, and returning it would take as long as reading the string.
#[doc(hidden)]
#[inline(always)]
pub fn quick_request(
    text: &str,
    syntax: Syntax,
    pmu: &Pmu,
    table: &EventTable,
    is_own_prefix: impl FnOnce(&str) -> bool,
    request: &mut Request,
) -> Option<()> {
    let (mut name, mut rest) = cut(text);
    if let Some(after) = rest.and_then(|rest| rest.strip_prefix(':')) {
        is_own_prefix(name).then_some(())?;
        (name, rest) = cut(after);
    }
    let is_perf = syntax == Syntax::Perf;
    (syntax == Syntax::Pfm || is_perf && Builtin::named(name).is_none()).then_some(())?;
    let is_mask = |field: &str| {
        field.as_bytes().get(1).is_some_and(|&second| second != b'=')
            && !(is_perf && perf::is_letters(Word::whole(field)))
    };
    let (mut masks, mut count) = ([EventId(0); 8], 0);
    while let Some((mask, after)) = rest.map(cut).filter(|(field, _)| is_mask(field)) {
        *masks.get_mut(count)? = table.find_mask(name, mask)?;
        (count, rest) = (count + 1, after);
    }
    let id = if count == 0 { table.find(name)? } else { masks[0] };
    if count > 1 {
        combine::select(table, &masks[..count], &mut request.selection).ok()?;
    } else {
        let (flags, _) = table.select(id, &mut request.selection)?;
        (count == 1 || !flags.contains(EventFlags::NEEDS_MASK)).then_some(())?;
    }
    request.event = Some(id);
    rest.map_or(Some(()), |rest| {
        let has_mask = |letter: &str| table.find_mask(name, letter).is_some();
        modify(rest, is_perf, pmu, has_mask, request)
    })
}

#[inline]
fn modify(
    fields: &str,
    is_perf: bool,
    pmu: &Pmu,
    has_mask: impl Fn(&str) -> bool,
    request: &mut Request,
) -> Option<()> {
    let (mut levels, mut has_threshold) = (Privilege::empty(), false);
    // A filter moves a fixed counter's event to another counter.
    let is_programmable = !request.selection.routes.first()?.counters.general().is_empty();
    let can = |key: Key| (is_programmable && key.exists_on(pmu.family)).then_some(());
    let filter = &mut request.selection.filter;
    for field in fields.as_bytes().split(|&byte| byte == b':') {
        match field {
            b"u" | b"u=1" => levels |= Privilege::USER,
            b"k" | b"k=1" => levels |= Privilege::KERNEL,
            b"e" if is_perf || has_mask("e") => return None,
            b"i" if has_mask("i") => return None,
            b"t" if has_mask("t") => return None,
            b"e" | b"e=1" => filter.edge = can(Key::Edge).map(|()| true)?,
            b"i" | b"i=1" => filter.invert = can(Key::Invert).map(|()| true)?,
            b"t" | b"t=1" => filter.any_thread = can(Key::AnyThread).map(|()| true)?,
            [b'c', b'=', digits @ ..] if !has_threshold && matches!(digits, [b'1'..=b'9', ..]) => {
                let add = |sum: u8, &digit: &u8| {
                    sum.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)? as u8)
                };
                filter.threshold = can(Key::Threshold).and(digits.iter().try_fold(0, add))?;
                has_threshold = true;
            }
            _ => return None,
        }
    }
    if !levels.is_empty() {
        request.privilege = levels;
    }
    Some(())
}

/// What stands before the first colon, and what follows it. Names are long, so it looks at eight
/// bytes at a time.
#[inline(always)]
fn cut(text: &str) -> (&str, Option<&str>) {
    const ONES: u64 = u64::MAX / 0xff;
    let (words, last) = text.as_bytes().as_chunks::<8>();
    let in_words = words.iter().enumerate().find_map(|(number, &word)| {
        let differences = u64::from_le_bytes(word) ^ (ONES * u64::from(b':'));
        let zero_bytes = differences.wrapping_sub(ONES) & !differences & (ONES << 7);
        (zero_bytes != 0).then(|| number * 8 + zero_bytes.trailing_zeros() as usize / 8)
    });
    let in_last = || Some(words.len() * 8 + last.iter().position(|&byte| byte == b':')?);
    let parts = in_words.or_else(in_last).and_then(|at| text.get(..at).zip(text.get(at + 1..)));
    parts.map_or((text, None), |(before, after)| (before, Some(after)))
}
