//! `events`: one line for each event.

use pmukit_core::{Counter, CounterSet, EventFlags, Field, Route, Selection};

use super::masks::Masks;
use super::tags;
use crate::files::reader::{Radix, Reader};
use crate::files::{Architecture, EventRecord, LoadError, Location, MaskKind, UncoreEvent};

const TAGS: [&str; 7] = ["event", "counters", "um", "minimum", "filter", "ext", "name"];

/// Reads one line, and gives the event's name even if the line has errors.
pub(super) fn read<'a>(
    reader: &mut Reader,
    line: &'a Location,
    masks: &mut Masks,
) -> Result<Option<&'a str>, LoadError> {
    reader.begin();
    let errors_before = reader.document.errors;
    let ([code, counters, mask, minimum, filter, extension, name], summary) =
        tags::read(reader, line, TAGS);
    let name = tags::required(reader, line, "name", name);
    if let Some(name) = name
        && let Some(banned) = name.matches(['/', '.']).next()
    {
        reader.error(line.narrow(name), format!("an event's name cannot contain `{banned}`"));
    }
    let code = tags::required(reader, line, "event", code)
        .and_then(|code| reader.number(line.narrow(code), Radix::Hex));
    let counter_set = counters.map(|list| read_counters(reader, &line.narrow(list)));
    let minimum = minimum.and_then(|period| reader.number(line.narrow(period), Radix::Decimal));
    let cpuid_bit = filter.and_then(|bit| reader.number(line.narrow(bit), Radix::Decimal));
    let unit_mask = match mask {
        Some(list) => masks.take(reader, &line.narrow(list), name.map_or(0, str::len))?,
        None => None,
    };
    let (Some(name), Some(code), true) = (name, code, reader.document.errors == errors_before)
    else {
        return Ok(name);
    };

    let location = line.narrow(name);
    if let Some(unit) = extension {
        let (unit, summary) = (unit.into(), summary.into());
        let event = UncoreEvent { name: name.into(), unit, summary, location };
        reader.document.uncore_events.push(event);
        return Ok(Some(name));
    }
    // On Arm the kernel picks the counter.
    if counters.is_none() && reader.document.architecture != Some(Architecture::Arm) {
        reader.warn(location.clone(), "this event has no `counters:`, so any counter is taken");
    }
    if mask.is_none() {
        reader.warn(location.clone(), "this event has no `um:`, so its unit mask is 0");
    }

    let counters = counter_set.unwrap_or(CounterSet::ANY_GENERAL);
    let default = unit_mask.as_ref().map_or(0, |mask| mask.default);
    let route = Route { counters, ..Route::new(code, default) };
    let mut record = EventRecord::new(name, route.into(), location);
    if let Some(mask) = &unit_mask {
        record.selection.filter = mask.default_filter();
        let precise = mask.default_entry.is_some_and(|entry| mask.entries[entry].precise);
        record.flags.set(EventFlags::PRECISE, precise);
    }
    record.summary = summary.into();
    record.minimum_period = minimum.unwrap_or(0);
    record.absent_if_cpuid_bit = cpuid_bit;
    record.unit_mask = unit_mask;
    match reader.document.architecture {
        Some(Architecture::Intel) => unpack_selector(&mut record.selection),
        Some(Architecture::Power) => fold_threshold_events(&mut record),
        _ => {}
    }
    record.warnings = masks.warnings(mask.unwrap_or_default());
    reader.end_event(record.location.clone(), Some(record));
    Ok(Some(name))
}

fn read_counters(reader: &mut Reader, list: &Location) -> CounterSet {
    if list.text() == "cpuid" {
        return CounterSet::ANY_GENERAL;
    }
    let counter = |number: &str| {
        let counter = number.parse().ok().and_then(Counter::general);
        if counter.is_none() {
            reader.error(list.narrow(number), "expected `cpuid`, or counters from 0 to 31");
        }
        counter
    };
    let counters = list.text().trim_end_matches(',').split(',').filter_map(counter).collect();
    reader.listed(counters)
}

/// On Intel's processors a code may carry other fields of the event select register.
fn unpack_selector(selection: &mut Selection) {
    const EDGE: Field = Field::bit("edge", 18);
    const INVERT: Field = Field::bit("inv", 23);
    const COUNTER_MASK: Field = Field::bits("cmask", 31, 24);
    let code = selection.routes[0].code;
    selection.routes[0].code &= !(EDGE.mask() | INVERT.mask() | COUNTER_MASK.mask());
    selection.filter.edge |= EDGE.get(code) != 0;
    selection.filter.invert |= INVERT.get(code) != 0;
    selection.filter.threshold |= COUNTER_MASK.get(code) as u8;
}

/// POWER8 has no unit mask. For an event with a threshold, the file's mandatory mask holds the
/// events that start and stop it, which are part of the code.
fn fold_threshold_events(record: &mut EventRecord) {
    const THRESHOLD_SELECT: Field = Field::bits("thresh_sel", 31, 29);
    const START_AND_STOP: Field = Field::bits("thresh_ctl", 39, 32);
    let route = &mut record.selection.routes[0];
    if record.unit_mask.as_ref().is_some_and(|mask| mask.kind == MaskKind::Mandatory)
        && THRESHOLD_SELECT.get(route.code) != 0
        && let Ok(bits) = START_AND_STOP.encode(route.unit_mask.into())
    {
        (route.code, route.unit_mask) = (route.code | bits, 0);
        record.unit_mask = None;
    }
}
