//! OProfile's `events`, `unit_masks` and `event_mappings`, in the syntax of 2008 and of 1.4.

mod events;
mod mappings;
mod masks;
mod setting;
mod tags;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::reader::{Reader, before_comment, count_distinct, file_name, folder_of};
use super::source::Source;
use super::{Architecture, Format, LoadError, Location};

pub use setting::{Setting, SettingFault};

pub(super) const EVENTS: &str = "events";
pub(super) const UNIT_MASKS: &str = "unit_masks";
pub(super) const MAPPINGS: &str = "event_mappings";

/// Reads a processor's folder. `given` is the one of its files that is open already, and `role`
/// is the usual name of that file.
pub(super) fn read(
    reader: &mut Reader,
    given: &Arc<Source>,
    role: &str,
) -> Result<Format, LoadError> {
    let open = |reader: &mut Reader, name: &str| match given.path.with_file_name(name) {
        _ if name == role => Ok(Some(Arc::clone(given))),
        path if name == EVENTS || path.exists() => reader.open(&path).map(Some),
        _ => Ok(None),
    };
    let lines = |reader: &mut Reader, name: &str| {
        let mut lines = Vec::new();
        let Some(source) = open(reader, name)? else { return Ok(None) };
        expand(reader, &source, name, &mut Vec::new(), &mut lines)?;
        Ok::<_, LoadError>(Some(lines))
    };
    let event_lines = lines(reader, EVENTS)?.unwrap_or_default();
    let mask_lines = lines(reader, UNIT_MASKS)?;
    let mapping_lines = lines(reader, MAPPINGS)?;

    reader.document.architecture = architecture(&folder_of(&given.path));
    let mut masks = masks::Masks::read(reader, mask_lines.as_deref());
    let mut names = Vec::new();
    for line in &event_lines {
        names.extend(events::read(reader, line, &mut masks)?);
    }
    masks.report_unused(reader);
    if let Some(lines) = mapping_lines {
        reader.document.architecture = Some(Architecture::Power);
        mappings::read(reader, &lines)?;
    }

    let counts = &mut reader.document.counts;
    counts.events = Some(event_lines.len());
    counts.groups =
        count_distinct(names.iter().filter_map(|name| Some(split_group_suffix(name)?.1)));
    counts.distinct_names = count_distinct(names);
    Ok(Format::OProfile)
}

/// Which of the three files starts with `line`, if any does.
pub(super) fn role_of(line: &str) -> Option<&'static str> {
    let has = |tag: &str| line.split_whitespace().any(|word| word.starts_with(tag));
    if has("mmcr0:") || has("mmcr1:") {
        Some(MAPPINGS)
    } else if has("event:") || has("counters:") || has("um:") {
        Some(EVENTS)
    } else if has("type:") || has("default:") {
        Some(UNIT_MASKS)
    } else {
        None
    }
}

/// Splits `PM_CYC_GRP12` into `PM_CYC` and 12.
pub(super) fn split_group_suffix(name: &str) -> Option<(&str, u32)> {
    let (bare, number) = name.rsplit_once("_GRP")?;
    Some((bare, number.parse().ok()?))
}

/// Appends the lines of `source`, with each `include:` replaced by the lines that it names.
/// `including` holds the files whose includes led here.
fn expand(
    reader: &mut Reader,
    source: &Arc<Source>,
    name: &str,
    including: &mut Vec<PathBuf>,
    lines: &mut Vec<Location>,
) -> Result<(), LoadError> {
    let folder = folder_of(&source.path);
    including.push(folder.join(file_name(&source.path)));
    for line in source.lines() {
        let Some(cpu) = line.strip_prefix("include:").map(|cpu| before_comment(cpu).trim()) else {
            lines.push(source.locate(line));
            continue;
        };
        // The root is `events/`: two folders up, or one for a processor that has no architecture.
        let candidates = [2, 1].map(|up| Some(folder.ancestors().nth(up)?.join(cpu).join(name)));
        match candidates.iter().flatten().find(|path| path.is_file()) {
            Some(path) if including.contains(&folder_of(path).join(name)) => {
                reader.error(source.locate(cpu), "this include leads back to itself");
            }
            Some(path) => {
                let included = reader.open(path)?;
                expand(reader, &included, name, including, lines)?;
            }
            None => {
                let message = format!("no such folder with a file `{name}`, two folders up");
                reader.error(source.locate(cpu), message);
            }
        }
    }
    including.pop();
    Ok(())
}

fn architecture(folder: &Path) -> Option<Architecture> {
    match (file_name(folder.parent()?), file_name(folder)) {
        ("x86-64", _) | ("i386", "athlon") => Some(Architecture::Amd),
        ("i386", "p4" | "p4-ht") => Some(Architecture::NetBurst),
        ("i386", _) => Some(Architecture::Intel),
        ("arm", _) => Some(Architecture::Arm),
        ("ppc" | "ppc64", _) => Some(Architecture::Power),
        ("alpha" | "ia64" | "mips" | "s390" | "tile", _) | (_, "avr32" | "rtc") => {
            Some(Architecture::Other)
        }
        _ => None,
    }
}
