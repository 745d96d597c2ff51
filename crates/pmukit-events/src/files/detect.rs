//! Tells a file's or folder's format from its contents, and hands it to that format's parser.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::reader::{Reader, file_name, files_in};
use super::source::Source;
use super::{
    Format, LoadError, intel, likwid_events, likwid_group, linux, mapfile, oprofile, papi_power,
    papi_presets,
};

/// How many lines are tried, so that a fault on the first does not hide the format.
pub(super) const TELLING_LINES: usize = 20;

pub(super) fn read(reader: &mut Reader, path: &Path) -> Result<Format, LoadError> {
    let events = path.join(oprofile::EVENTS);
    let source = match path.is_dir() {
        true if events.is_file() => reader.open(&events)?,
        true => return read_folder(reader, path),
        false => reader.open(path)?,
    };
    read_file(reader, &source)
}

fn read_file(reader: &mut Reader, source: &Arc<Source>) -> Result<Format, LoadError> {
    let text = source.text.trim_start();
    if text.starts_with('[') {
        return linux::read(reader, std::slice::from_ref(source));
    }
    if is_json_object(text) {
        return intel::read(reader, source);
    }
    if let Some(role) = papi_power::role_of(source) {
        return papi_power::read(reader, source, role);
    }
    for line in source.lines().take(TELLING_LINES) {
        if let Some(role) = oprofile::role_of(line) {
            return oprofile::read(reader, source, role);
        } else if likwid_events::recognizes(line) {
            return likwid_events::read(reader, source);
        } else if likwid_group::recognizes(line) {
            return likwid_group::read(reader, std::slice::from_ref(source));
        } else if let Some(splitter) = papi_presets::splitter_for(line) {
            return Ok(papi_presets::read(reader, source, splitter));
        } else if let Some(splitter) = mapfile::splitter_for(line) {
            return mapfile::read(reader, source, splitter);
        }
    }
    // One of OProfile's files may hold nothing but includes, or nothing at all.
    let only_includes = source.lines().all(|line| line.starts_with("include:"));
    let reason = match file_name(&source.path) {
        name @ (oprofile::EVENTS | oprofile::UNIT_MASKS | oprofile::MAPPINGS)
            if source.path.with_file_name(oprofile::UNIT_MASKS).is_file()
                || only_includes && source.lines().next().is_some() =>
        {
            return oprofile::read(reader, source, name);
        }
        _ if text.is_empty() => "it is empty",
        _ if source.lines().take(TELLING_LINES).any(|line| line.starts_with(['[', '{'])) => {
            "if it is JSON, remove what comes before the first bracket"
        }
        _ => "it is in none of Intel's, Linux's, OProfile's, PAPI's or LIKWID's formats",
    };
    Err(LoadError::Unrecognized { path: source.path.clone(), reason })
}

/// PAPI's POWER files start with `{` too, but never with `{"`.
fn is_json_object(text: &str) -> bool {
    text.strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with(['"', '}']))
}

fn read_folder(reader: &mut Reader, folder: &Path) -> Result<Format, LoadError> {
    let unrecognized = |reason| Err(LoadError::Unrecognized { path: folder.into(), reason });
    let mut open_all = |paths: Vec<PathBuf>| {
        let wanted = paths.iter().filter(|path| file_name(path) != linux::GROUP_DESCRIPTIONS);
        wanted.map(|path| reader.open(path)).collect::<Result<Vec<_>, _>>()
    };
    let json = open_all(files_in(folder, "json")?)?;
    if json.is_empty() {
        let mut groups = open_all(files_in(folder, "txt")?)?;
        groups.retain(|source| source.lines().take(TELLING_LINES).any(likwid_group::recognizes));
        if groups.is_empty() {
            return unrecognized("it has no `events` file, JSON files or LIKWID groups in it");
        }
        return likwid_group::read(reader, &groups);
    }
    match &json[..] {
        [only] if is_json_object(only.text.trim_start()) => intel::read(reader, only),
        all if all.iter().all(|source| is_json_object(source.text.trim_start())) => {
            unrecognized("each of Intel's files stands alone, so name one of them")
        }
        all => linux::read(reader, all),
    }
}
