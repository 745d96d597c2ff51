//! Decodes and checks a pprof file, within limits on the memory that it can ask for.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;
use prost::Message;
use prost::encoding::{DecodeContext, decode_key, skip_field};

use super::message::{Function, Location, Mapping, Profile, Stack};

const MIB: usize = 1 << 20;
const MOST_INFLATED: usize = 256 * MIB;
const MOST_IN_ONE_ENTRY: usize = MIB;
const MOST_DECODED: usize = 512 * MIB;
const MOST_COLUMNS: usize = 1024;
const MOST_FRAMES: usize = 500_000_000;
const GZIP_FIRST_BYTE: u8 = 0x1f;

/// Why a profile could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The file could not be read, or its compression is damaged.
    #[error("{0}")]
    Io(#[from] io::Error),
    /// It is a file of `perf record`.
    #[error("this is perf's own format, not pprof; open it with `perf report`")]
    PerfData,
    /// It is not pprof, or contradicts itself.
    #[error("not a pprof profile, or a damaged one: {0}")]
    Damaged(String),
    /// It is past one of the limits on size.
    #[error("the profile is too large: {0}")]
    TooLarge(String),
    /// It is pprof of another kind, such as a heap profile.
    #[error("the profile has no column of sample counts, so it is not a CPU profile")]
    NoSampleCounts,
}

/// In the result every index is in range, and every id is its entry's position plus one.
pub(crate) fn read(input: impl Read) -> Result<Profile, ReadError> {
    let mut profile = decode(&inflate(input)?)?;
    check_strings(&profile)?;
    renumber(&mut profile)?;
    check_stacks(&profile)?;
    Ok(profile)
}

fn inflate(input: impl Read) -> Result<Vec<u8>, ReadError> {
    let mut input = BufReader::new(input);
    let mut bytes = Vec::new();
    let most = MOST_INFLATED as u64 + 1;
    match input.fill_buf()? {
        [] => return Err(ReadError::Damaged("it is empty".into())),
        start if start.starts_with(b"PERFILE2") => return Err(ReadError::PerfData),
        [GZIP_FIRST_BYTE, ..] => MultiGzDecoder::new(input)
            .take(most)
            .read_to_end(&mut bytes)
            .map_err(|error| ReadError::Damaged(format!("gzip: {error}")))?,
        _ => input.take(most).read_to_end(&mut bytes)?,
    };
    if bytes.len() > MOST_INFLATED {
        return Err(ReadError::TooLarge(format!("over {} MiB unpacked", MOST_INFLATED / MIB)));
    }
    Ok(bytes)
}

/// Goes one entry at a time, because two bytes of protobuf can decode to seventy.
fn decode(bytes: &[u8]) -> Result<Profile, ReadError> {
    let mut profile = Profile::default();
    let mut rest = bytes;
    let mut memory = 0;
    while !rest.is_empty() {
        let start = bytes.len() - rest.len();
        let damaged = |_| ReadError::Damaged(format!("bad protobuf at byte {start}"));
        let (tag, wire_type) = decode_key(&mut rest).map_err(damaged)?;
        skip_field(wire_type, tag, &mut rest, DecodeContext::default()).map_err(damaged)?;
        let entry = &bytes[start..bytes.len() - rest.len()];
        if entry.len() > MOST_IN_ONE_ENTRY {
            return Err(ReadError::TooLarge(format!("the entry at byte {start} is over 1 MiB")));
        }
        profile.merge(entry).map_err(damaged)?;
        memory += newest_entry_size(&profile, tag, entry.len());
        if memory > MOST_DECODED {
            return Err(ReadError::TooLarge(format!("over {} MiB in memory", MOST_DECODED / MIB)));
        }
        if profile.columns.len() > MOST_COLUMNS {
            return Err(ReadError::TooLarge(format!("over {MOST_COLUMNS} columns")));
        }
    }
    Ok(profile)
}

fn newest_entry_size(profile: &Profile, tag: u32, encoded: usize) -> usize {
    fn heap<T>(items: &Vec<T>) -> usize {
        items.capacity() * size_of::<T>()
    }
    match (tag, profile.stacks.last(), profile.locations.last()) {
        (2, Some(stack), _) => {
            size_of::<Stack>()
                + heap(&stack.location_ids)
                + heap(&stack.values)
                + heap(&stack.labels)
        }
        (3, ..) => size_of::<Mapping>(),
        (4, _, Some(location)) => size_of::<Location>() + heap(&location.lines),
        (5, ..) => size_of::<Function>(),
        (6, ..) => size_of::<String>() + encoded,
        _ => encoded * size_of::<u64>(),
    }
}

fn check_strings(profile: &Profile) -> Result<(), ReadError> {
    if profile.strings.first().is_none_or(|first| !first.is_empty()) {
        return Err(ReadError::Damaged(
            "its string table does not start with the empty string".into(),
        ));
    }
    let labels = profile.stacks.iter().flat_map(|stack| &stack.labels);
    let highest = (profile.columns.iter().map(|column| column.name.max(column.unit)))
        .chain(labels.map(|label| label.key.max(label.text)))
        .chain(profile.mappings.iter().map(|mapping| mapping.path.max(mapping.build_id)))
        .chain(profile.functions.iter().map(|f| f.name.max(f.system_name).max(f.file)))
        .chain(profile.comments.iter().copied())
        .max();
    match highest {
        Some(index) if index >= profile.strings.len() as u64 => {
            Err(ReadError::Damaged(format!("string {index} is used but missing")))
        }
        _ => Ok(()),
    }
}

/// The new ids of one kind of entry.
struct NewIds {
    kind: &'static str,
    by_old: HashMap<u64, u64>,
}

impl NewIds {
    fn assign<'a>(
        kind: &'static str,
        ids: impl Iterator<Item = &'a mut u64>,
    ) -> Result<Self, ReadError> {
        let mut by_old = HashMap::new();
        for (new, id) in (1..).zip(ids) {
            if *id == 0 || by_old.insert(*id, new).is_some() {
                return Err(ReadError::Damaged(format!("{kind} id {id} is reserved or repeated")));
            }
            *id = new;
        }
        Ok(Self { kind, by_old })
    }

    fn follow(&self, id: &mut u64) -> Result<(), ReadError> {
        let missing = || ReadError::Damaged(format!("{} {id} is used but missing", self.kind));
        *id = *self.by_old.get(id).ok_or_else(missing)?;
        Ok(())
    }
}

fn renumber(profile: &mut Profile) -> Result<(), ReadError> {
    let mappings = NewIds::assign("mapping", profile.mappings.iter_mut().map(|m| &mut m.id))?;
    let functions = NewIds::assign("function", profile.functions.iter_mut().map(|f| &mut f.id))?;
    let locations = NewIds::assign("location", profile.locations.iter_mut().map(|l| &mut l.id))?;
    for location in &mut profile.locations {
        if location.mapping_id != 0 {
            mappings.follow(&mut location.mapping_id)?;
        }
        location.lines.iter_mut().try_for_each(|line| functions.follow(&mut line.function_id))?;
    }
    let mut used = profile.stacks.iter_mut().flat_map(|stack| &mut stack.location_ids);
    used.try_for_each(|id| locations.follow(id))
}

fn check_stacks(profile: &Profile) -> Result<(), ReadError> {
    let mut frames = 0;
    for (index, stack) in profile.stacks.iter().enumerate() {
        if stack.values.len() != profile.columns.len() {
            return Err(ReadError::Damaged(format!("sample {index} has not one value a column")));
        }
        if stack.values.iter().any(|&value| value < 0) {
            return Err(ReadError::Damaged(format!("sample {index} has a negative value")));
        }
        for &id in &stack.location_ids {
            frames += profile.locations[id as usize - 1].lines.len();
            if frames > MOST_FRAMES {
                return Err(ReadError::TooLarge(format!("over {MOST_FRAMES} frames")));
            }
        }
    }
    Ok(())
}
