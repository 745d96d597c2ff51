//! PAPI's POWER `events` and `groups`. In these files `{` starts a comment and `#` a record.

use std::collections::HashMap;
use std::sync::Arc;

use pmukit_core::{Counter, Route};

use super::reader::{Radix, Reader, count_distinct};
use super::source::Source;
use super::{Architecture, Diagnostic, EventRecord, Format, GroupRecord, LoadError};

pub(super) const EVENTS: &str = "events";
pub(super) const GROUPS: &str = "groups";

/// Each counter's events by index: the name, and the codes if they could be read.
type Index<'a> = HashMap<(Counter, u32), (&'a str, Vec<u64>)>;

/// Which of the two files this is, if it is either.
pub(super) fn role_of(source: &Source) -> Option<&'static str> {
    let mut lines = source.text.lines().map(str::trim).filter(|line| !line.is_empty());
    let mut previous = lines.next()?;
    for line in lines {
        if starts_record(previous) && line.starts_with("##") && !line.starts_with("###") {
            let second_field = previous.split(',').nth(1)?.trim();
            return Some(if second_field.parse::<i32>().is_ok() { GROUPS } else { EVENTS });
        }
        previous = line;
    }
    None
}

/// Reads a processor's folder, of which `given` is the file `role`.
pub(super) fn read(
    reader: &mut Reader,
    given: &Arc<Source>,
    role: &str,
) -> Result<Format, LoadError> {
    let mut open = |name| match name == role {
        true => Ok(Arc::clone(given)),
        false => reader.open(&given.path.with_file_name(name)),
    };
    let (events, groups) = (open(EVENTS)?, open(GROUPS)?);
    if groups.text.trim().is_empty() {
        return Err(LoadError::Unrecognized { path: groups.path.clone(), reason: "it is empty" });
    }
    reader.document.architecture = Some(Architecture::Power);
    let index = read_events(reader, &events);
    read_groups(reader, &groups, &index)?;
    Ok(Format::PapiPower)
}

fn starts_record(line: &str) -> bool {
    line.strip_prefix('#').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// The number in `{ counter 3 }`.
fn section_number(line: &str) -> Option<&str> {
    let inside = line.strip_prefix('{')?.strip_suffix('}')?;
    Some(inside.trim().strip_prefix("counter")?.trim())
}

/// The lines that matter, in runs that each start with a record or a section's heading. Whatever
/// precedes the first of those is a run too.
fn blocks(source: &Source) -> Vec<Vec<&str>> {
    let mut blocks = vec![Vec::new()];
    for line in source.text.lines().map(str::trim) {
        if starts_record(line) || section_number(line).is_some() {
            blocks.push(vec![line]);
        } else if !(line.is_empty() || line.starts_with('{') || line == "$$$$") {
            blocks.last_mut().into_iter().for_each(|block| block.push(line));
        }
    }
    blocks
}

/// Reads a list of hexadecimal numbers.
fn hex_list<T: TryFrom<u64>>(
    reader: &mut Reader,
    source: &Arc<Source>,
    list: &str,
) -> Option<Vec<T>> {
    let numbers = list.split(',').map(|item| reader.number(source.locate(item.trim()), Radix::Hex));
    numbers.collect::<Vec<_>>().into_iter().collect()
}

/// Reads the `##` line that follows a record's first.
fn codes(reader: &mut Reader, source: &Arc<Source>, block: &[&str]) -> Option<Vec<u64>> {
    // A record whose first line is damaged would pass for part of this one's description.
    let has_codes = |line: &&&str| {
        line.strip_prefix("##").is_some_and(|it| it.starts_with(|c: char| c.is_ascii_hexdigit()))
    };
    for stray in block.iter().skip(2).filter(has_codes) {
        reader
            .error(source.locate(stray), "a line of `#` and an index must come before these codes");
    }
    let Some(list) = block.get(1).and_then(|line| line.strip_prefix("##")) else {
        reader.error(source.locate(block[0]), "a line of `##` and codes must follow this one");
        return None;
    };
    hex_list(reader, source, list)
}

fn read_events<'a>(reader: &mut Reader, source: &'a Arc<Source>) -> Index<'a> {
    let mut index = Index::new();
    let (mut records, mut names) = (0, Vec::new());
    // `Some(None)` follows a heading whose error has been reported.
    let mut section = None;
    for block in blocks(source).iter().skip(1) {
        if let Some(number) = section_number(block[0]) {
            let counter =
                number.parse::<u8>().ok().and_then(|n| Counter::general(n.checked_sub(1)?));
            if counter.is_none() {
                reader.error(source.locate(number), "counters are numbered from 1 to 32");
            }
            section = Some(counter);
            continue;
        }
        records += 1;
        let fields: Vec<_> = block[0][1..].splitn(7, ',').map(str::trim).collect();
        let codes = codes(reader, source, block);
        let (Some(&name), number) = (fields.get(5).filter(|name| !name.is_empty()), fields[0])
        else {
            let message = "expected an index, four flags, a name and a description";
            reader.error(source.locate(block[0]), message);
            continue;
        };
        names.push(name);
        let Some(counter) = section else {
            reader.error(source.locate(name), "a `{ counter N }` line must come before any event");
            continue;
        };
        let position = reader.number(source.locate(number), Radix::Decimal);
        let (Some(counter), Some(position)) = (counter, position) else { continue };
        if index.contains_key(&(counter, position)) {
            reader
                .error(source.locate(number), "this counter has an event with this index already");
            continue;
        }
        if let Some(&code) = codes.iter().flatten().next() {
            let route = Route { counters: counter.into(), ..Route::new(code, 0) };
            let mut record = EventRecord::new(name, route.into(), source.locate(name));
            record.summary = fields.get(6).copied().unwrap_or_default().into();
            record.details = block[2..].join(" ");
            reader.document.events.push(record);
        }
        index.insert((counter, position), (name, codes.unwrap_or_default()));
    }
    reader.document.counts.events = Some(records);
    reader.document.counts.distinct_names = count_distinct(names);
    index
}

fn read_groups(
    reader: &mut Reader,
    source: &Arc<Source>,
    index: &Index<'_>,
) -> Result<(), LoadError> {
    let counter_count = index.keys().map(|(counter, _)| counter.number() + 1).max().unwrap_or(0);
    let blocks = blocks(source);
    let records: Vec<_> = blocks.iter().skip(1).filter(|block| starts_record(block[0])).collect();
    if let Some(total) = blocks[0].first()
        && total.parse() != Ok(records.len())
    {
        reader.warn(source.locate(total), format!("the file has {} groups", records.len()));
    }
    let largest_event = index.values().map(|(name, codes)| name.len() + codes.len()).max();
    let mut warnings = HashMap::new();
    for block in &records {
        reader.spend(&source.path, largest_event.unwrap_or(0) * usize::from(counter_count))?;
        let group = read_group(reader, source, block, index, counter_count.into(), &mut warnings);
        reader.document.groups.extend(group);
    }
    for event in &mut reader.document.events {
        event.warnings.extend(warnings.remove(&event.name).into_iter().flatten());
    }
    reader.document.counts.groups = Some(records.len());
    Ok(())
}

fn read_group(
    reader: &mut Reader,
    source: &Arc<Source>,
    block: &[&str],
    index: &Index<'_>,
    counter_count: usize,
    warnings: &mut HashMap<String, Vec<Diagnostic>>,
) -> Option<GroupRecord> {
    let errors_before = reader.document.errors;
    let fields: Vec<_> = block[0][1..].split(',').map(str::trim).collect();
    let number = reader.number(source.locate(fields[0]), Radix::Decimal);
    let listed = fields[1..].iter().take_while(|field| field.parse::<i64>().is_ok()).count();
    if listed < counter_count {
        let message = format!("expected an event's index for each of {counter_count} counters");
        reader.error(source.locate(block[0]), message);
    }
    let codes = codes(reader, source, block).unwrap_or_default();

    let mut members = Vec::new();
    for (column, &field) in fields[1..=listed].iter().enumerate() {
        let counter = u8::try_from(column).ok().and_then(Counter::general);
        let key = counter.zip(field.parse().ok());
        let Some((&(counter, _), (name, known))) = key.and_then(|key| index.get_key_value(&key))
        else {
            let (group, section) = (fields[0], column + 1);
            let message = format!(
                "group {group} refers to no event: counter {section} has none with this index"
            );
            reader.error(source.locate(field), message);
            continue;
        };
        if let Some(code) =
            codes.get(column).filter(|code| !known.is_empty() && !known.contains(code))
        {
            let message = format!(
                "this index is {name}, but the group's code, {code:X}, is not that event's"
            );
            reader.begin();
            reader.warn(source.locate(field), message);
            warnings.insert(String::from(*name), reader.take_warnings());
        }
        members.push((counter, String::from(*name)));
    }

    let line = block.get(2).unwrap_or(&block[0]);
    let registers = match line.split(',').count() {
        4 if block.len() > 2 => hex_list::<u32>(reader, source, line),
        _ => {
            let message = "a group's third line is MMCR0, both halves of MMCR1, and MMCRA";
            reader.error(source.locate(line), message);
            None
        }
    };
    let [mmcr0, high, low, mmcra] = <[u32; 4]>::try_from(registers?).ok()?.map(u64::from);
    (reader.document.errors == errors_before).then_some(GroupRecord {
        number: number?,
        name: fields.get(listed + 1).copied().unwrap_or_default().into(),
        mmcr0,
        mmcr1: high << 32 | low,
        mmcra,
        members,
        location: source.locate(fields[0]),
    })
}
