//! `report --annotate`: a function's source lines, with their shares.

use std::collections::HashMap;
use std::time::SystemTime;
use std::{fs, io};

use pmukit_profile::{Amount, Inlined, Profile, Row, SampledEvent, Spot, SpotKind};
use serde::Serialize;

use super::json::{self, About, Shares};
use super::{Args, function, share, table};
use crate::output::{self, Align, Columns, FAINT, Hex, with_commas};
use crate::problem::Problem;

/// Up to this many lines without samples are shown between two that have some.
const LONGEST_GAP: u64 = 3;
const LARGEST_SOURCE: u64 = 64 << 20;
const LONGEST_LINE: usize = 200;

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    about: About<'a>,
    symbol: json::Row<'a>,
    lines: Vec<Line<'a>>,
}

#[derive(Serialize)]
struct Line<'a> {
    function: &'a str,
    #[serde(flatten)]
    place: Place<'a>,
    #[serde(flatten)]
    shares: Shares,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    inlined: Vec<Line<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Place<'a> {
    Line { file: &'a str, line: u64, text: Option<&'a str> },
    Offset { offset: Hex },
}

pub(super) fn print(
    profile: &Profile,
    position: usize,
    name: &str,
    args: &Args,
) -> Result<(), Problem> {
    let (mut symbol, _) = function::find(profile, position, name, Inlined::Shown)?;
    let (spots, event) = (profile.annotate(position, &symbol), &profile.events()[position]);
    // Here, what was inlined into the function is its own.
    symbol.own = Amount::default();
    spots.iter().for_each(|spot| symbol.own += spot.own);
    let sources = Sources::read(&spots, profile.started());
    if args.json {
        let mut about = About::new(profile, position);
        about.totals.warnings.extend(sources.problems.iter().cloned());
        let lines = lines(&spots, event, &sources);
        let symbol = json::Row::new(symbol, event);
        return Ok(output::print_json(&Report { about, symbol, lines })?);
    }
    sources.problems.iter().for_each(output::warn);
    Ok(output::print(|out| write(out, event, &symbol, &spots, &sources))?)
}

fn lines<'a>(
    spots: &'a [Spot<'_>],
    event: &SampledEvent,
    sources: &'a Sources<'_>,
) -> Vec<Line<'a>> {
    let line = |spot: &'a Spot<'_>| Line {
        function: &spot.function,
        place: match spot.kind {
            SpotKind::Line { file, line } => {
                Place::Line { file, line, text: sources.line(file, line) }
            }
            SpotKind::Offset(offset) => Place::Offset { offset: Hex(offset) },
        },
        shares: Shares::new(spot.own, spot.inclusive, event),
        inlined: lines(&spot.inlined, event, sources),
    };
    spots.iter().map(line).collect()
}

fn write(
    out: &mut dyn io::Write,
    event: &SampledEvent,
    symbol: &Row<'_>,
    spots: &[Spot<'_>],
    sources: &Sources<'_>,
) -> io::Result<()> {
    let has_calls = spots.iter().any(|spot| spot.own != spot.inclusive);
    let mut columns =
        Columns::new([Align::Right, Align::Right, Align::Right, Align::Left, Align::Left]);
    columns.heading(["self", if has_calls { "inclusive" } else { "" }, "samples", "line", ""]);
    let describe = |kind: &SpotKind<'_>| match *kind {
        SpotKind::Line { file, line } => (
            format!("{}:{line}", file.rsplit('/').next().unwrap_or(file)),
            sources.line(file, line).unwrap_or_default(),
        ),
        SpotKind::Offset(offset) => (format!("{}+{offset:#x}", symbol.module), ""),
    };
    let cells = |spot: &Spot<'_>, place: String, text: String| {
        let [own, inclusive] =
            [spot.own, spot.inclusive].map(|it| share(it.weight, event.total.weight));
        let inclusive = if has_calls { inclusive } else { String::new() };
        [own, inclusive, with_commas(spot.own.samples), place, text]
    };
    let mut last = None;
    for spot in spots {
        if let SpotKind::Line { file, line } = spot.kind
            && let Some((last_file, last_line)) = last.replace((file, line))
            && (last_file == file && line - last_line <= LONGEST_GAP + 1)
        {
            let between = (last_line + 1..line).filter(|&it| sources.line(file, it).is_some());
            for (place, text) in between.map(|line| describe(&SpotKind::Line { file, line })) {
                columns.row(["", "", "", &place, text]);
            }
        }
        let (place, text) = describe(&spot.kind);
        columns.row(cells(spot, place, text.into()));
        for inlined in &spot.inlined {
            let (place, text) = describe(&inlined.kind);
            let text = format!("    inlined {}: {}", inlined.function, text.trim_start());
            let cells =
                cells(inlined, format!("  {place}"), text.trim_end_matches([':', ' ']).into());
            columns.row(cells.map(|cell| format!("{FAINT}{cell}{FAINT:#}")));
        }
    }
    table::write_function(out, event, symbol)?;
    writeln!(out)?;
    columns.write(out)
}

/// The source files that can be trusted to be those that were compiled.
struct Sources<'a> {
    files: HashMap<&'a str, Vec<String>>,
    problems: Vec<String>,
}

impl<'a> Sources<'a> {
    fn read(spots: &[Spot<'a>], recorded: Option<SystemTime>) -> Self {
        let mut sources = Self { files: HashMap::new(), problems: Vec::new() };
        let inlined = spots.iter().flat_map(|spot| &spot.inlined).map(|spot| (spot, false));
        for (spot, is_own) in spots.iter().map(|spot| (spot, true)).chain(inlined) {
            let SpotKind::Line { file, .. } = spot.kind else { continue };
            sources.files.entry(file).or_insert_with(|| {
                // The source of a standard library is seldom at hand, and is not missed.
                let note = |why| sources.problems.extend(is_own.then(|| format!("{file}: {why}")));
                read_source(file, recorded).map_err(note).unwrap_or_default()
            });
        }
        sources
    }

    fn line(&self, file: &str, number: u64) -> Option<&str> {
        Some(self.files.get(file)?.get(usize::try_from(number).ok()?.checked_sub(1)?)?)
    }
}

fn read_source(path: &str, recorded: Option<SystemTime>) -> io::Result<Vec<String>> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() > LARGEST_SOURCE {
        return Err(io::Error::other("it is no file, or is over 64 MiB"));
    } else if metadata.modified().ok().zip(recorded).is_some_and(|(written, then)| written > then) {
        return Err(io::Error::other(
            "it has changed since the recording, so its text is left out",
        ));
    }
    let bytes = fs::read(path)?;
    let printable = |line: &str| {
        let line = line.trim_end().replace('\t', "    ");
        line.chars().map(|c| if c.is_control() { '?' } else { c }).take(LONGEST_LINE).collect()
    };
    Ok(String::from_utf8_lossy(&bytes)
        .trim_start_matches('\u{feff}')
        .lines()
        .map(printable)
        .collect())
}
