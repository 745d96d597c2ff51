//! LIKWID's grammar: `EVENT:COUNTER[:OPTION[=hex]]...`. Only user code counts, unless `KERNEL`
//! adds the kernel.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use pmukit_core::table::EventTable;
use pmukit_core::{
    Counter, CounterSet, EventId, Family, Pmu, Privilege, Request, Route, Selection,
};

use super::masks::find_loosely;
use super::modifiers::{Key, Vocabulary, key_named};
use super::print::Draft;
use super::reader::{Reader, unknown_modifier};
use super::word::{Radix, Word, fields};
use super::{Builtin, EventError, EventErrorKind as Kind, Modifiers, Spec};

const OPTIONS: &Vocabulary = &[
    ("CONFIG", Key::Code),
    ("UMASK", Key::UnitMask),
    ("THRESHOLD", Key::Threshold),
    ("INVERT", Key::Invert),
    ("EDGEDETECT", Key::Edge),
    ("ANYTHREAD", Key::AnyThread),
    ("IN_TRANSACTION", Key::InTransaction),
    ("IN_TRANSACTION_ABORTED", Key::Checkpointed),
    ("MATCH0", Key::OffcoreRequest),
    ("MATCH1", Key::OffcoreResponse),
    ("KERNEL", Key::Kernel),
];

/// The name for a raw code.
pub(super) const RAW: &str = "GENERIC_EVENT";

/// By Intel's fixed counter: LIKWID's name, and the code and unit mask.
const FIXED: [(&str, u64, u32); 4] = [
    ("INSTR_RETIRED_ANY", 0xc0, 0),
    ("CPU_CLK_UNHALTED_CORE", 0x3c, 0),
    ("CPU_CLK_UNHALTED_REF", 0, 3),
    ("TOPDOWN_SLOTS", 0, 4),
];

/// Parts of LIKWID's names, and what stands for them in the table's.
const RESPELLINGS: [(&str, &str); 5] = [
    ("CPU_CLOCK_", "CPU_CLK_"),
    ("_OPTIONS", ""),
    ("MISSES_CAUSES", "MISSES_MISS_CAUSES"),
    ("_LDM_PENDING", "_MEM_ANY"),
    ("L3_LAT_CACHE", "LONGEST_LAT_CACHE"),
];

/// AMD's event that widens the counter below it, by LIKWID's name and its code.
const MERGE: (&str, u64) = ("MERGE", 0xfff);

/// LIKWID's name and counter, and perf's name.
const BUILTINS: &[(&str, &str, &str)] = &[
    ("ACTUAL_CPU_CLOCK", "FIXC1", "aperf"),
    ("MAX_CPU_CLOCK", "FIXC2", "mperf"),
    ("CPU_CLOCKS_UNHALTED", "PMC0", "cycles"),
    ("INSTRUCTIONS_RETIRED", "PMC0", "instructions"),
    ("RETIRED_BRANCH_INSTR", "PMC0", "branches"),
    ("BRANCH_RETIRED", "PMC0", "branches"),
    ("RETIRED_MISP_BRANCH_INSTR", "PMC0", "branch-misses"),
    ("BRANCH_MISPREDICT_RETIRED", "PMC0", "branch-misses"),
    ("PWR_PKG_ENERGY", "PWR0", "energy-pkg"),
    ("PWR_PP0_ENERGY", "PWR1", "energy-cores"),
    ("PWR_PP1_ENERGY", "PWR2", "energy-gpu"),
    ("PWR_DRAM_ENERGY", "PWR3", "energy-ram"),
    ("PWR_PLATFORM_ENERGY", "PWR4", "energy-psys"),
    ("RAPL_PKG_ENERGY", "PWR1", "energy-pkg"),
];

pub(super) fn builtin(name: Word<'_>) -> Option<Builtin> {
    Builtin::named(BUILTINS.iter().find(|(theirs, ..)| name.is(theirs))?.2)
}

fn counter(word: Word<'_>) -> Option<Counter> {
    let number = |prefix| word.strip_prefix(prefix)?.as_str().parse().ok();
    number("PMC").and_then(Counter::general).or_else(|| Counter::fixed(number("FIXC")?))
}

pub(super) fn read(spec: &Spec<'_>, reader: &mut Reader<'_, '_>) -> Result<(), EventError> {
    let mut fields = fields(spec.tail, |byte| byte == b':');
    let Some(place) = fields.next() else {
        let message = format_args!("LIKWID needs a counter after {}, such as `:PMC0`", spec.name);
        return Err(spec.name.error(Kind::MissingValue, message));
    };
    let takes_no_counter = reader.family().is_none();
    match counter(place) {
        Some(counter) => reader.set(Key::Counter, place, counter.bit().into())?,
        None if takes_no_counter && place.strip_prefix("PWR").is_some_and(Word::is_numeric) => {}
        None => {
            let message = format_args!("{place} is not a core counter such as `PMC0` or `FIXC0`");
            return Err(place.error(Kind::Malformed, message));
        }
    }
    for option in fields {
        let (name, value) = option.cut(b'=');
        let key = key_named(OPTIONS, name.as_str()).ok_or_else(|| unknown_modifier(name))?;
        reader.assign(key, name, value, Radix::Hex)?;
    }
    // The registers that count by themselves know no privilege levels.
    if !matches!(builtin(spec.name), Some(Builtin::FreeRunning(_))) {
        reader.modifiers.set(Key::User, 1);
    }
    Ok(())
}

/// The row that `name` finds under the vendor's spelling.
#[cold]
pub(super) fn respelt(name: Word<'_>, table: &EventTable) -> Option<EventId> {
    RESPELLINGS.iter().find_map(|&(theirs, vendors)| {
        let at = name.as_str().to_ascii_uppercase().find(theirs)?;
        let (before, after) = (name.before(at), name.after(at + theirs.len()));
        find_loosely(table, &[before.as_str(), vendors, after.as_str()])
    })
}

/// The events of LIKWID's that are in no vendor's table.
pub(super) fn request(
    spec: &Spec<'_>,
    pmu: &Pmu,
) -> Option<Result<(Request, Modifiers), EventError>> {
    let name = spec.name;
    let fixed = (0..).zip(FIXED).find(|(_, (theirs, ..))| name.is(theirs));
    let mut request = match (fixed, pmu.family) {
        (Some((number, (_, code, unit_mask))), Family::Intel { version: 2.. }) => {
            let counters = CounterSet::from(Counter::fixed(number)?);
            Request::from(Selection::from(Route { counters, ..Route::new(code, unit_mask) }))
        }
        _ if name.is(RAW) => Request::from(Selection::from(Route::new(0, 0))),
        (_, Family::Amd) if name.is(MERGE.0) => {
            Request::from(Selection::from(Route::new(MERGE.1, 0)))
        }
        _ => return None,
    };
    Some(spec.modify(&mut request, pmu).and_then(|modifiers| {
        if name.is(RAW) && modifiers.get(Key::Code).is_none() {
            return Err(name.error(Kind::MissingValue, format_args!("{name} needs `CONFIG=`")));
        }
        Ok((request, modifiers))
    }))
}

pub(super) fn write(draft: &mut Draft<'_>) -> Option<String> {
    let privilege = draft.take_user_and_kernel();
    if draft.is_builtin {
        let (name, counter, _) = BUILTINS
            .iter()
            .find(|(_, counter, perfs)| *perfs == draft.event && *counter != "PMC0")?;
        return Some(format!("{name}:{counter}"));
    }
    if draft.masks.len() > 1 || draft.number.is_some() || !privilege.contains(Privilege::USER) {
        return None;
    }
    let counter = draft.counter?;
    let name = draft.joined("_").replace('.', "_").to_ascii_uppercase();
    let mut parts = Vec::from(match (counter.is_fixed(), counter.number()) {
        (true, number) => {
            let name = FIXED.get(usize::from(number)).map_or(name, |&(theirs, ..)| theirs.into());
            [name, format!("FIXC{number}")]
        }
        (false, number) => [name, format!("PMC{number}")],
    });
    if let Some(value) = draft.modifiers.take(Key::Offcore) {
        draft.modifiers.set(Key::OffcoreRequest, value & 0xffff);
        draft.modifiers.set(Key::OffcoreResponse, value >> 16);
    }
    if privilege.contains(Privilege::KERNEL) {
        draft.modifiers.set(Key::Kernel, 1);
    }
    parts.extend(draft.take_all(OPTIONS).map(|(name, key, value)| {
        match key.is_flag() && value == 1 {
            true => name.into(),
            false => format!("{name}={value:#x}"),
        }
    }));
    Some(parts.join(":"))
}
