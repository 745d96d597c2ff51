//! The grammar of libpfm4 and PAPI: `[pmu::]EVENT[:MASK]...[:modifier[=value]]...`, in any order
//! and letter case, with `.` allowed for `:`.

use alloc::string::String;
use alloc::vec::Vec;

use pmukit_core::{Family, Pmu, Request, Route, Selection};

use super::modifiers::{Key, Vocabulary, key_named};
use super::print::Draft;
use super::reader::{Reader, unknown_modifier};
use super::word::{Radix, Word, fields};
use super::{Builtin, EventError, EventErrorKind as Kind, Modifiers, Spec};

const MODIFIERS: &Vocabulary = &[
    ("c", Key::Threshold),
    ("i", Key::Invert),
    ("e", Key::Edge),
    ("u", Key::User),
    ("k", Key::Kernel),
    ("t", Key::AnyThread),
    ("hv", Key::Hypervisor),
    ("h", Key::Hypervisor),
    ("mg", Key::Guest),
    ("g", Key::Guest),
    ("mh", Key::Host),
    ("intx", Key::InTransaction),
    ("intxcp", Key::Checkpointed),
    ("eq", Key::Equal),
    ("ldlat", Key::LoadLatency),
    ("period", Key::Period),
    ("freq", Key::Frequency),
    ("precise", Key::Precise),
    ("excl", Key::Exclusive),
    ("pinned", Key::Pinned),
];

/// Fields for which perf has no term, so that its grammar takes these words too. libpfm has the
/// first three; the rest reach the Pentium 4's other fields.
pub(super) const FIELDS: &Vocabulary = &[
    ("fe_thres", Key::FrontendLatency),
    ("thr", Key::NetBurstThreshold),
    ("cmpl", Key::Complement),
    ("compare", Key::Compare),
    ("tag", Key::Tag),
    ("active_thread", Key::ActiveThreads),
    ("cascade", Key::Cascade),
    ("force_ovf", Key::ForceOverflow),
    ("sibling_u", Key::SiblingUser),
    ("sibling_k", Key::SiblingKernel),
];

/// After `PERF_COUNT_HW_`, `PERF_COUNT_SW_` or `RAPL_`: the names that are not perf's with `_` for `-`.
const SPELLINGS: &[(&str, &str)] = &[
    ("REF_CPU_CYCLES", "ref-cycles"),
    ("PAGE_FAULTS_MIN", "minor-faults"),
    ("PAGE_FAULTS_MAJ", "major-faults"),
    ("ENERGY_DRAM", "energy-ram"),
];

/// The parts of a cache event, each by perf's number.
const CACHES: [&str; 7] = ["L1D", "L1I", "LL", "DTLB", "ITLB", "BPU", "NODE"];
const OPERATIONS: [&str; 3] = ["READ", "WRITE", "PREFETCH"];
const RESULTS: [&str; 2] = ["ACCESS", "MISS"];

/// libpfm's PMU for the events that every Intel core since the Core Duo has.
pub(super) const ARCHITECTURAL_PMU: &str = "ix86arch";
const ARCHITECTURAL: [(&str, u64, u32); 7] = [
    ("UNHALTED_CORE_CYCLES", 0x3c, 0),
    ("INSTRUCTION_RETIRED", 0xc0, 0),
    ("UNHALTED_REFERENCE_CYCLES", 0x3c, 1),
    ("LLC_REFERENCES", 0x2e, 0x4f),
    ("LLC_MISSES", 0x2e, 0x41),
    ("BRANCH_INSTRUCTIONS_RETIRED", 0xc4, 0),
    ("MISPREDICTED_BRANCH_RETIRED", 0xc5, 0),
];

/// An event of that PMU. A model's own table may have the name under another code.
#[cold]
pub(super) fn architectural(
    spec: &Spec<'_>,
    pmu: &Pmu,
) -> Result<(Request, Modifiers), EventError> {
    let name = spec.name;
    let Some(&(_, code, unit_mask)) = ARCHITECTURAL.iter().find(|(known, ..)| name.is(known))
    else {
        let error =
            name.error(Kind::UnknownEvent, format_args!("{ARCHITECTURAL_PMU} has no event {name}"));
        return Err(
            error.with_suggestions(ARCHITECTURAL.map(|(known, ..)| String::from(known)).into())
        );
    };
    if !matches!(pmu.family, Family::Intel { .. }) {
        let message = format_args!("{} lacks Intel's architectural events", pmu.name);
        return Err(name.error(Kind::Unavailable, message));
    }
    let mut request = Request::from(Selection::from(Route::new(code, unit_mask)));
    let modifiers = spec.modify(&mut request, pmu)?;
    Ok((request, modifiers))
}

/// Such as `PERF_COUNT_HW_CACHE_L1D:READ:MISS`, with its two masks. Those are the defaults.
#[cold]
pub(super) fn cache(spec: &Spec<'_>) -> Option<(Builtin, [&'static str; 2])> {
    let (name, dotted) = spec.name.strip_prefix("PERF_COUNT_HW_CACHE_")?.cut(b'.');
    let number = |names: &[&str], word: Word<'_>| names.iter().position(|name| word.is(name));
    let cache = number(&CACHES, name)?;
    let is_separator = |byte| byte == b':' || byte == b'.';
    let (dotted, tail) = (fields(dotted, is_separator), fields(spec.tail, is_separator));
    let chosen = |names| dotted.clone().chain(tail.clone()).find_map(|word| number(names, word));
    let (operation, result) = (chosen(&OPERATIONS).unwrap_or(0), chosen(&RESULTS).unwrap_or(1));
    let config = |operation: usize| (cache | operation << 8 | result << 16) as u64;
    // An operation that the cache lacks is left for the reader to refuse.
    let operation = if super::builtin::is_possible(config(operation)) { operation } else { 0 };
    let masks = [OPERATIONS[operation], RESULTS[result]];
    let is_whole = dotted.clone().all(|word| number(&masks, word).is_some());
    is_whole.then_some((Builtin::Cache(config(operation)), masks))
}

#[inline]
pub(super) fn builtin(spec: &Spec<'_>) -> Option<Builtin> {
    let name = spec.name;
    if !matches!(name.bytes(), [b'P' | b'p', _, _, _, b'_', ..] | [b'R' | b'r', _, _, _, b'_', ..])
    {
        return None;
    }
    let prefixes = ["PERF_COUNT_HW_", "PERF_COUNT_SW_", "RAPL_"];
    let rest = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix))?;
    match SPELLINGS.iter().find(|(theirs, _)| rest.is(theirs)) {
        Some((_, perfs)) => Builtin::named(perfs),
        None => Builtin::named(&rest.as_str().replace('_', "-")).or_else(|| Some(cache(spec)?.0)),
    }
}

#[inline]
pub(super) fn key(name: Word<'_>, family: Option<Family>) -> Option<Key> {
    match key_named(MODIFIERS, name.as_str()) {
        Some(Key::Hypervisor) if family == Some(Family::Amd) && name.is("h") => Some(Key::Host),
        None => key_named(FIELDS, name.as_str()),
        key => key,
    }
}

#[inline]
pub(super) fn read<'a>(
    spec: &Spec<'a>,
    reader: &mut Reader<'_, 'a>,
    dots_separate: bool,
) -> Result<(), EventError> {
    for word in fields(spec.tail, |byte| byte == b':' || dots_separate && byte == b'.') {
        match word.cut(b'=') {
            (name, Some(value)) => {
                let key = key(name, reader.family()).ok_or_else(|| unknown_modifier(name))?;
                assign(key, name, Some(value), reader)?;
            }
            _ => bare_field(word, reader)?,
        }
    }
    Ok(())
}

#[inline]
pub(super) fn assign(
    key: Key,
    name: Word<'_>,
    value: Option<Word<'_>>,
    reader: &mut Reader<'_, '_>,
) -> Result<(), EventError> {
    match value.map(Word::bytes) {
        Some(b"y" | b"Y" | b"t" | b"T") if key.is_flag() => reader.set(key, name, 1),
        Some(b"n" | b"N" | b"f" | b"F") if key.is_flag() => reader.set(key, name, 0),
        _ => reader.assign(key, name, value, Radix::C),
    }
}

/// A field without `=`. A mask wins over a modifier of the same name, as the P6's `E` and `I` do.
#[inline]
pub(super) fn bare_field<'a>(
    word: Word<'a>,
    reader: &mut Reader<'_, 'a>,
) -> Result<(), EventError> {
    match key(word, reader.family()) {
        Some(key @ (Key::User | Key::Kernel)) => reader.set(key, word, 1),
        Some(key) if !reader.has_mask(word) => assign(key, word, None, reader),
        None if word.is_numeric() && !reader.has_mask(word) => reader.numeric_mask(word),
        _ => reader.mask(word),
    }
}

pub(super) fn write(draft: &mut Draft<'_>) -> Option<String> {
    let mut parts: Vec<String> = Vec::from([draft.event.into()]);
    parts.extend(draft.masks.iter().map(|mask| mask.replace('.', "_")));
    if !draft.is_builtin {
        parts.iter_mut().for_each(|part| part.make_ascii_uppercase());
    }
    parts.extend(draft.number.map(|number| alloc::format!("{number:#x}")));
    let bare_flags = !draft.has_letter_masks;
    parts.extend(draft.take_assignments(FIELDS, bare_flags));
    parts.extend(draft.take_assignments(MODIFIERS, bare_flags));
    Some(parts.join(":"))
}
