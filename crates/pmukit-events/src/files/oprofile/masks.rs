//! `unit_masks`: a heading for each mask, and then a line for each of its entries.

use std::collections::HashMap;
use std::sync::Arc;

use pmukit_core::Filter;

use super::tags;
use crate::files::reader::{Radix, Reader, first_word};
use crate::files::{Diagnostic, LoadError, Location, MaskEntry, MaskKind, UnitMask};

/// What one table row is charged against the size limit, besides its text.
const ROW_COST: usize = 256;

/// The masks of one processor.
#[derive(Default)]
pub(super) struct Masks {
    has_file: bool,
    by_name: HashMap<String, Declared>,
}

struct Declared {
    /// `None` if its heading has an error, which has been reported.
    mask: Option<Arc<UnitMask>>,
    location: Location,
    used: bool,
    /// The first warning about it.
    warning: Option<Diagnostic>,
}

impl Masks {
    pub(super) fn read(reader: &mut Reader, lines: Option<&[Location]>) -> Self {
        let mut masks = Self { has_file: lines.is_some(), ..Self::default() };
        let is_heading = |line: &Location| first_word(line.text()).0.contains(':');
        let (mut headings, mut entries) = (0, 0);
        for block in lines.unwrap_or_default().chunk_by(|_, next| !is_heading(next)) {
            match block {
                [heading, rest @ ..] if is_heading(heading) => {
                    headings += 1;
                    entries += rest.len();
                    masks.read_block(reader, heading, rest);
                }
                strays => reader.error(strays[0].clone(), "an entry must follow a `name:` line"),
            }
        }
        reader.document.counts.unit_masks = Some(headings);
        reader.document.counts.mask_entries = Some(entries);
        masks
    }

    fn read_block(&mut self, reader: &mut Reader, heading: &Location, lines: &[Location]) {
        reader.begin();
        let ([name, kind, default], _) = tags::read(reader, heading, ["name", "type", "default"]);
        let entries: Vec<_> = lines.iter().filter_map(|line| read_entry(reader, line)).collect();
        let kind = tags::required(reader, heading, "type", kind).and_then(|word| match word {
            "mandatory" => Some(MaskKind::Mandatory),
            "exclusive" => Some(MaskKind::Exclusive),
            "bitmask" => Some(MaskKind::Bitmask),
            _ => {
                let message = "unknown type; the types are mandatory, exclusive and bitmask";
                reader.error(heading.narrow(word), message);
                None
            }
        });
        let Some(name) = tags::required(reader, heading, "name", name) else { return };
        let location = heading.narrow(name);
        if kind == Some(MaskKind::Mandatory) && lines.len() != 1 {
            let message =
                format!("mandatory mask `{name}` needs exactly one entry, not {}", lines.len());
            reader.error(location.clone(), message);
        }
        let mask = kind.filter(|_| entries.len() == lines.len()).map(|kind| {
            let (name, location) = (name.into(), location.clone());
            let mut mask =
                UnitMask { name, kind, default: 0, default_entry: None, entries, location };
            set_default(reader, &mut mask, default.map(|word| heading.narrow(word)));
            Arc::new(mask)
        });
        if let Some(first) = self.by_name.get_mut(name) {
            let message = format!("{} has a mask of this name, which wins", first.location);
            reader.warn(location, message);
            first.warning = first.warning.take().or(reader.take_warnings().pop());
            return;
        }
        let warning = reader.take_warnings().pop();
        self.by_name.insert(name.into(), Declared { mask, location, used: false, warning });
    }

    /// The warnings about the masks in `list`.
    pub(super) fn warnings(&self, list: &str) -> Vec<Diagnostic> {
        list.split(',').filter_map(|name| self.by_name.get(name)?.warning.clone()).take(1).collect()
    }

    /// The mask that `um:a` names, or that `um:a,b` joins, for an event with a name this long.
    pub(super) fn take(
        &mut self,
        reader: &mut Reader,
        list: &Location,
        event_name_len: usize,
    ) -> Result<Option<Arc<UnitMask>>, LoadError> {
        let mut parts = Vec::new();
        for name in list.text().split(',') {
            let Some(declared) = self.by_name.get_mut(name) else {
                let why = if self.has_file { "" } else { ": there is no `unit_masks` file" };
                reader.error(list.narrow(name), format!("unknown unit mask `{name}`{why}"));
                continue;
            };
            declared.used = true;
            let Some(mask) = &declared.mask else { continue };
            for entry in &mask.entries {
                let text = entry.summary.len() + entry.name.as_ref().map_or(0, String::len);
                reader.spend(list.path(), ROW_COST + event_name_len + text)?;
            }
            parts.push(Arc::clone(mask));
        }
        let mut parts = parts.into_iter();
        let Some(mut joined) = parts.next() else { return Ok(None) };
        for part in parts {
            if part.kind != joined.kind {
                reader.error(list.clone(), "only masks of one type can be joined");
                return Ok(None);
            }
            let joined = Arc::make_mut(&mut joined);
            joined.name.extend([",", &part.name]);
            joined.default |= part.default;
            joined.default_entry = None;
            joined.entries.extend_from_slice(&part.entries);
        }
        Ok(Some(joined))
    }

    pub(super) fn report_unused(self, reader: &mut Reader) {
        for (name, declared) in self.by_name.into_iter().filter(|(_, mask)| !mask.used) {
            reader.error(
                declared.location,
                format!("unit mask `{name}` is unused: no event names it"),
            );
        }
    }
}

fn set_default(reader: &mut Reader, mask: &mut UnitMask, written: Option<Location>) {
    let word = written.as_ref().map_or("0x0", Location::text);
    let place = written.as_ref().unwrap_or(&mask.location).clone();
    let named = mask.entries.iter().position(|entry| entry.name.as_deref() == Some(word));
    if let Some(position) = named {
        (mask.default, mask.default_entry) = (mask.entries[position].value, named);
        return;
    }
    if !word.starts_with(|first: char| first.is_ascii_digit()) {
        return reader.error(place, format!("the default names no entry of `{}`", mask.name));
    }
    if written.is_some() {
        let Some(value) = reader.number(place.clone(), Radix::Hex) else { return };
        mask.default = value;
    }
    // A numeric default brings no flags, so it stands only for an entry that has none.
    let is_default =
        |entry: &MaskEntry| entry.value == mask.default && entry.filter == Filter::default();
    mask.default_entry = mask.entries.iter().position(is_default);
    if mask.allows(mask.default) || mask.kind == MaskKind::Mandatory && mask.entries.len() != 1 {
        return;
    }
    let message = format!("the entries of `{}` cannot express its default, {word}", mask.name);
    match mask.kind {
        MaskKind::Mandatory => reader.warn(place, message),
        MaskKind::Exclusive | MaskKind::Bitmask => reader.error(place, message),
    }
}

/// Reads `0x03 description` or `0x03 extra:edge,cmask=1 name description`.
fn read_entry(reader: &mut Reader, line: &Location) -> Option<MaskEntry> {
    let (value, rest) = first_word(line.text());
    let value = reader.number(line.narrow(value), Radix::Hex);
    let mut entry = MaskEntry {
        value: 0,
        name: None,
        filter: Filter::default(),
        precise: false,
        summary: rest.into(),
    };
    let (word, rest) = first_word(rest);
    if let Some(flags) = word.strip_prefix("extra:") {
        let (name, summary) = first_word(rest);
        entry.name = Some(name.into()).filter(|name: &String| !name.is_empty());
        entry.summary = summary.into();
        for flag in flags.split(',').filter(|flag| !flag.is_empty()) {
            match flag.split_once('=').unwrap_or((flag, "")) {
                ("edge", "") => entry.filter.edge = true,
                ("inv", "") => entry.filter.invert = true,
                ("any", "") => entry.filter.any_thread = true,
                ("pebs", "") => entry.precise = true,
                ("cmask", digits) if !digits.is_empty() => {
                    let threshold = reader.number(line.narrow(digits), Radix::Hex);
                    entry.filter.threshold = threshold.unwrap_or_default();
                }
                _ => {
                    let message = "unknown flag; the flags are edge, inv, any, pebs and cmask=HEX";
                    reader.error(line.narrow(flag), message);
                }
            }
        }
    }
    entry.value = value?;
    Some(entry)
}
