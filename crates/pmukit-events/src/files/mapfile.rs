//! Intel's and Linux's `mapfile.csv`, which say which description belongs to which processor.

use std::path::Path;
use std::sync::Arc;

use pmukit_core::{CoreType, CpuIdentity, X86Identity};
use regex_lite::{Regex, RegexBuilder};

use super::detect::TELLING_LINES;
use super::reader::{Radix, Reader, before_comment};
use super::separated::{Splitter, is_separator_hint};
use super::source::Source;
use super::{Format, LoadError};

/// The variant and revision fields of a MIDR, which Linux's keys leave at zero.
const MIDR_REVISION: u32 = 0x00f0_000f;
const MAX_COMPILED_PATTERN: usize = 16 << 10;

/// A map from processors to descriptions.
#[derive(Clone, Debug)]
pub struct MapFile {
    rows: Vec<MapRow>,
}

/// One row of a [`MapFile`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MapRow {
    /// A regular expression for the processors' identities.
    pub pattern: String,
    /// The description's version.
    pub version: String,
    /// The file or folder, relative to the map file's own folder.
    pub path: String,
    /// What it holds: `core`, `hybridcore`, `metrics`, `uncore` and so on.
    pub kind: String,
    /// The type of core that it is for, on a hybrid processor.
    pub core_type: Option<CoreType>,
    /// Intel's name for that type, such as `Core` or `Atom`; else empty.
    pub role: String,
    regex: Regex,
}

impl MapFile {
    /// Reads a map file in either format.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, LoadError> {
        let mut reader = Reader::new(path.as_ref());
        let source = reader.open(path.as_ref())?;
        let splitter = source.lines().take(TELLING_LINES).find_map(splitter_for);
        let format = read(&mut reader, &source, splitter.unwrap_or_else(|| Splitter::new(b',')))?;
        Ok(Self { rows: reader.finish(format).without_errors()?.map_rows })
    }

    /// Every row, in the file's order.
    pub fn rows(&self) -> &[MapRow] {
        &self.rows
    }

    /// The rows with the first pattern that matches `identity`.
    pub fn matching(&self, identity: CpuIdentity) -> impl Iterator<Item = &MapRow> {
        let first = self.rows.iter().find(|row| row.matches(identity));
        self.rows.iter().filter(move |row| first.is_some_and(|first| first.pattern == row.pattern))
    }
}

impl MapRow {
    /// Whether the pattern matches `identity`. An unknown stepping is taken as 0.
    pub fn matches(&self, identity: CpuIdentity) -> bool {
        let matches = |spelling: String| self.regex.is_match(&spelling);
        match identity {
            CpuIdentity::X86(X86Identity { vendor, family, model, stepping }) => {
                let stepping = stepping.unwrap_or(0);
                matches(format!("{vendor}-{family}-{model:X}"))
                    || matches(format!("{vendor}-{family}-{model:02X}"))
                    || matches(format!("{vendor}-{family}-{model:X}-{stepping:X}"))
            }
            CpuIdentity::Arm { midr } => {
                matches(CpuIdentity::Arm { midr: midr & !MIDR_REVISION }.to_string())
            }
            other => matches(other.to_string()),
        }
    }
}

/// Intel's columns, in their usual order. Linux's files have the first four, and may not name them.
const COLUMNS: [&str; 7] = [
    "familymodel",
    "version",
    "filename",
    "eventtype",
    "coretype",
    "nativemodelid",
    "corerolename",
];

/// What splits a map, if `line` is one's heading or one of its rows.
pub(super) fn splitter_for(line: &str) -> Option<Splitter> {
    Splitter::fitting(line, |fields| {
        columns(fields).is_some() || fields.get(3).is_some_and(|it| before_comment(it) == "core")
    })
}

/// The position of each of [`COLUMNS`], if `fields` are a heading.
fn columns(fields: &[&str]) -> Option<[Option<usize>; 7]> {
    let positions = COLUMNS.map(|name| {
        fields.iter().position(|field| {
            let letters = field.bytes().filter(u8::is_ascii_alphabetic);
            letters.map(|byte| byte.to_ascii_lowercase()).eq(name.bytes())
        })
    });
    positions[0].map(|_| positions)
}

pub(super) fn read(
    reader: &mut Reader,
    source: &Arc<Source>,
    mut splitter: Splitter,
) -> Result<Format, LoadError> {
    let mut positions = std::array::from_fn(Some);
    for line in source.lines().filter(|line| !is_separator_hint(line)) {
        let fields = splitter.split(before_comment(line));
        if let Some(named) = columns(&fields) {
            positions = named;
            continue;
        } else if fields.iter().all(|field| field.is_empty()) {
            continue;
        }
        let row = positions.map(|position| fields.get(position?).copied());
        let [Some(pattern), Some(version), Some(path), Some(kind), core_kind, model, role] = row
        else {
            reader.error(
                source.locate(line),
                "expected a pattern, version, path and kind, with commas between",
            );
            continue;
        };
        reader.spend(&source.path, MAX_COMPILED_PATTERN)?;
        let mut builder = RegexBuilder::new(&format!("^(?:{pattern})$"));
        let regex = match builder.case_insensitive(true).size_limit(MAX_COMPILED_PATTERN).build() {
            Ok(regex) => regex,
            Err(error) => {
                reader.error(source.locate(pattern), format!("bad regular expression: {error}"));
                continue;
            }
        };
        let core_type = match core_kind.zip(model) {
            Some((kind, model)) if !kind.is_empty() => {
                let kind = reader.number(source.locate(kind), Radix::Prefixed);
                let model = reader.number(source.locate(model), Radix::Prefixed);
                kind.zip(model).map(|(kind, native_model)| CoreType { kind, native_model })
            }
            _ => None,
        };
        reader.document.map_rows.push(MapRow {
            pattern: pattern.into(),
            version: version.into(),
            path: path.trim_start_matches('/').into(),
            kind: kind.to_lowercase(),
            core_type,
            role: role.unwrap_or_default().into(),
            regex,
        });
    }
    Ok(Format::Map)
}
