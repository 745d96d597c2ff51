//! Turns an event's JSON object, Intel's or Linux's, into a record.

use pmukit_core::{
    Counter, CounterSet, EventFlags, Filter, RegisterAddress, Route, Routes, Selection,
};

use super::json::{List, Value, text_of};
use super::json_entry::Entry;
use super::reader::Reader;
use super::{EventRecord, Severity, UncoreEvent};

/// MSR_OFFCORE_RSP_0 and MSR_OFFCORE_RSP_1.
pub(super) const OFFCORE_REGISTERS: [u32; 2] = [0x1a6, 0x1a7];

/// Adds the event to the document, or reports why not.
pub(super) fn read(reader: &mut Reader, entry: &Entry<'_>, name: Value<'_>) {
    if name.written().is_empty() {
        return reader.error(name.location(), "an event's name cannot be empty");
    }
    let unit = entry.unit.map(Value::text).filter(|unit| !unit.is_empty() && unit != "cpu");
    if entry.is_core_event() {
        let record = core_event(reader, entry, name);
        let core_pmu = unit.map(Into::into);
        return reader
            .end_event(name.location(), record.map(|record| EventRecord { core_pmu, ..record }));
    }
    for number in [entry.code, entry.config, entry.unit_mask].into_iter().flatten() {
        number.numbers::<u64>(reader);
    }
    reader.document.uncore_events.push(UncoreEvent {
        name: name.text().into(),
        unit: unit.unwrap_or_default().into(),
        summary: text_of(entry.summary.or(entry.details)),
        location: name.location(),
    });
}

fn core_event(reader: &mut Reader, entry: &Entry<'_>, name: Value<'_>) -> Option<EventRecord> {
    // perf would add these to the event's encoding, or scale its count.
    for value in [entry.filter, entry.code_extension, entry.scale_unit].into_iter().flatten() {
        if !value.is_nothing() && entry.metric_name.is_none() {
            let why = "pmukit does not apply this to an event of the core";
            reader.leave_out(Severity::Warning, value.location(), why);
        }
    }
    let mut selection = Selection::default();
    selection.filter = filter(reader, entry);
    selection.alone = number::<u8>(reader, entry.alone) != 0;
    let mut flags = flags(reader, entry);
    let default_period = reader.leniently(|reader| number(reader, entry.period));
    let extra: u64 = number(reader, entry.register_value);
    let lists = Lists::read(reader, entry);
    let without_smt = entry.counters_without_smt.map(|list| counters(reader, list));
    if reader.obstacle.is_some() {
        return None;
    }

    if let Some(counter) = lists.fixed_counter(reader, entry, name) {
        let mut route = fixed_route(counter);
        if name.written().eq_ignore_ascii_case("INST_RETIRED.PREC_DIST") {
            // Linux lets 0xc0 take a general counter, whose samples are not evenly spread.
            (route.code, route.unit_mask) = (0, 1);
        }
        selection.routes = route.into();
    } else {
        selection.routes = lists.routes(reader, entry, name)?;
        selection.counters_without_smt = without_smt
            .map(|counters| counters.into_iter().collect())
            .filter(|&set: &CounterSet| !set.is_empty() && set != selection.routes.counters());
    }
    match selection.routes.first()?.register {
        Some(register) if extra == 0 && OFFCORE_REGISTERS.contains(&register.0) => {
            flags |= EventFlags::NEEDS_MASK;
        }
        Some(_) => selection.extra = Some(extra),
        None if extra == 0 => {}
        None => {
            let why = "the event has no `MSRIndex` to say where this value goes";
            reader.leave_out(Severity::Warning, entry.register_value?.location(), why);
            return None;
        }
    }

    let mut record = EventRecord::new(&name.text(), selection, name.location());
    record.summary = text_of(entry.summary);
    record.details = text_of(entry.details);
    record.flags = flags;
    record.default_period = default_period;
    Some(record)
}

/// An absent number is 0. So is a bad one, once it has been reported.
fn number<T: TryFrom<u64> + Default>(reader: &mut Reader, value: Option<Value<'_>>) -> T {
    value.and_then(|value| value.number(reader)).unwrap_or_default()
}

fn filter(reader: &mut Reader, entry: &Entry<'_>) -> Filter {
    let mut filter = Filter::default();
    filter.threshold = number(reader, entry.threshold);
    filter.invert = number::<u8>(reader, entry.invert) != 0;
    filter.edge = number::<u8>(reader, entry.edge) != 0;
    filter.equal = number::<u8>(reader, entry.equal) != 0;
    filter.any_thread = number::<u8>(reader, entry.any_thread) != 0;
    filter
}

fn flags(reader: &mut Reader, entry: &Entry<'_>) -> EventFlags {
    let [pebs, precise, pebs_record, deprecated] =
        [entry.pebs, entry.precise, entry.pebs_record, entry.deprecated]
            .map(|value| number::<u8>(reader, value));
    let needs_precise = pebs == 2 || pebs_record == 3;
    let has_errata = entry.errata.is_some_and(|list| !list.is_blank() && list.written() != "0");
    let mut flags = EventFlags::empty();
    flags.set(EventFlags::PRECISE, pebs != 0 || precise != 0 || needs_precise);
    flags.set(EventFlags::NEEDS_PRECISE, needs_precise);
    flags.set(EventFlags::DEPRECATED, deprecated != 0);
    flags.set(EventFlags::ERRATA, has_errata);
    flags
}

/// Reads `0,1,2,3` or `Fixed counter 1`.
fn counters(reader: &mut Reader, list: Value<'_>) -> List<Counter> {
    let counters = match list.written().rsplit_once(' ') {
        Some((kind, number)) if kind.eq_ignore_ascii_case("fixed counter") => {
            number.parse().ok().and_then(Counter::fixed).map(|counter| smallvec::smallvec![counter])
        }
        // Linux's older files number the fixed counters from 32.
        _ => match list.numbers::<u8>(reader) {
            Some(bits) => bits.into_iter().map(Counter::from_bit).collect(),
            None => return List::new(),
        },
    };
    counters.unwrap_or_else(|| {
        reader.error(list.location(), "expected counters such as `0,1,2,3` or `Fixed counter 1`");
        List::new()
    })
}

/// The only route of an event on one of Intel's fixed counters, under perf_event's code for it.
pub(super) fn fixed_route(counter: Counter) -> Route {
    let (code, unit_mask) = match counter.number() {
        0 => (0xc0, 0),
        1 => (0x3c, 0),
        4 => (0x73, 0),
        5 => (0x9c, 1),
        6 => (0xc2, 2),
        number => (0, u32::from(number) + 1),
    };
    Route { counters: counter.into(), ..Route::new(code, unit_mask) }
}

/// The keys that may list alternatives, which pair up by position.
struct Lists {
    codes: List<u64>,
    masks: List<u16>,
    second_mask: u8,
    registers: List<u32>,
    counters: List<Counter>,
}

impl Lists {
    fn read(reader: &mut Reader, entry: &Entry<'_>) -> Self {
        fn list<T: TryFrom<u64>>(reader: &mut Reader, value: Option<Value<'_>>) -> List<T> {
            value.and_then(|value| value.numbers(reader)).unwrap_or_default()
        }
        let mut registers = list(reader, entry.registers);
        registers.retain(|&mut register| register != 0);
        Self {
            codes: list(reader, entry.config.or(entry.code)),
            masks: list(reader, entry.unit_mask),
            second_mask: number(reader, entry.second_unit_mask),
            registers,
            counters: entry.counters.map(|list| counters(reader, list)).unwrap_or_default(),
        }
    }

    /// Some files number the fixed counters from 1 and one names the wrong one, so the event's
    /// name, or its placeholder mask, counts for more than the number written.
    fn fixed_counter(
        &self,
        reader: &mut Reader,
        entry: &Entry<'_>,
        name: Value<'_>,
    ) -> Option<Counter> {
        let written = self.counters.first().copied().filter(|counter| counter.is_fixed());
        // Linux's copies of Intel's files may have neither counter nor code for such an event.
        if written.is_none() && !(self.counters.is_empty() && self.codes.is_empty()) {
            return None;
        }
        let by_name = match name.written().to_ascii_uppercase().split_once('.') {
            Some(("INST_RETIRED", "ANY" | "PREC_DIST")) => Some(0),
            Some(("CPU_CLK_UNHALTED", "THREAD" | "THREAD_ANY" | "CORE")) => Some(1),
            Some(("CPU_CLK_UNHALTED", "REF" | "REF_TSC")) => Some(2),
            _ => None,
        };
        let by_mask = match (&self.codes[..], &self.masks[..]) {
            ([] | [0], &[mask @ 1..=32]) if written.is_some() || entry.period.is_some() => {
                Some(mask as u8 - 1)
            }
            _ => None,
        };
        let counter = by_name.or(by_mask).and_then(Counter::fixed).or(written)?;
        if written.is_some_and(|written| written.number().wrapping_sub(counter.number()) > 1) {
            reader.warn(entry.counters?.location(), format!("this event is on {counter}"));
        }
        Some(counter)
    }

    fn routes(&self, reader: &mut Reader, entry: &Entry<'_>, name: Value<'_>) -> Option<Routes> {
        if self.codes.is_empty() {
            reader.leave_out(Severity::Warning, name.location(), "this event has no `EventCode`");
            return None;
        }
        let selects = self.codes.len().max(self.masks.len());
        if self.codes.len().min(self.masks.len()) > 1 && self.codes.len() != self.masks.len() {
            let message = "`EventCode` and `UMask` list different numbers of alternatives";
            reader.error(entry.unit_mask?.location(), message);
            return None;
        }
        let counter_each =
            entry.restriction.is_some_and(|rule| rule.written().ends_with("-Counter"));
        let mut routes = Routes::default();
        for position in 0..selects {
            let offcore = OFFCORE_REGISTERS.get(position).copied();
            let register = match self.registers[..] {
                [] if selects == 1 => None,
                [] if selects == 2 => offcore,
                // A lone response register goes with its own select, wherever that is listed.
                [only] if selects == 2 && OFFCORE_REGISTERS.contains(&only) => {
                    if Some(only) != offcore {
                        continue;
                    }
                    offcore
                }
                _ if position < self.registers.len() => Some(self.registers[position]),
                _ if position == 0 => None,
                _ => break,
            };
            let counters = match &self.counters[..] {
                [] => CounterSet::ANY_GENERAL,
                listed if counter_each => nth_or_only(listed, position)?.into(),
                listed => reader.listed(listed.iter().copied().collect()),
            };
            let mask = nth_or_only(&self.masks, position).unwrap_or(0);
            let route = Route {
                code: nth_or_only(&self.codes, position)?,
                unit_mask: u32::from(mask) | u32::from(self.second_mask) << 8,
                register: register.map(RegisterAddress),
                counters,
            };
            if let Err(too_many) = routes.push(route) {
                reader.error(name.location(), too_many.to_string());
                return None;
            }
        }
        Some(routes)
    }
}

fn nth_or_only<T: Copy>(list: &[T], position: usize) -> Option<T> {
    list.get(position).or(list.last()).copied()
}
