//! Decodes and checks a pprof file as it streams by, in memory that follows the file's size.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;

use flate2::bufread::MultiGzDecoder;
use prost::Message;
use prost::encoding::{DecodeContext, decode_key, skip_field};

use super::message::{self, Function, Label, Location, Mapping, Profile, STACK_TAG};
use super::{LABELS, SAMPLES_COLUMN, SAMPLES_SUFFIX};
use crate::Amount;
use crate::stack::{Frames, Stack, Task, pack};

const MIB: usize = 1 << 20;
const MOST_IN_ONE_ENTRY: usize = MIB;
/// Any file may fill this much memory, and [`MOST_GROWTH`] times its own size more.
const FREE_MEMORY: usize = 128 * MIB;
/// The deepest and most alike stacks that we write grow less than half as much.
const MOST_GROWTH: usize = 500;
const MOST_AT_ONE_ADDRESS: usize = 1024;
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

/// A stack as the file has it, which may be before the columns and strings that explain it.
struct RawStack {
    frames: Frames,
    columns: usize,
    /// Each column that is not 0, and its value.
    values: Box<[(usize, i64)]>,
    /// Shared by all the stacks of a thread.
    labels: Rc<[Label]>,
}

/// The tables, with two columns for each event, and each event's stacks. In the result every index
/// is in range, and every id is its entry's position plus one.
pub(crate) fn read(input: impl Read) -> Result<(Profile, Vec<Vec<Stack>>), ReadError> {
    let taken = Cell::new(0);
    let mut input = BufReader::new(Counted(input, &taken));
    let (mut profile, stacks) = match input.fill_buf()? {
        [] => return Err(ReadError::Damaged("it is empty".into())),
        start if start.starts_with(b"PERFILE2") => return Err(ReadError::PerfData),
        [GZIP_FIRST_BYTE, ..] => {
            decode(MultiGzDecoder::new(input), &taken).map_err(|error| match error {
                ReadError::Io(error) => ReadError::Damaged(format!("gzip: {error}")),
                other => other,
            })?
        }
        _ => decode(input, &taken)?,
    };
    check_strings(&profile, &stacks)?;
    let locations = renumber(&mut profile)?;
    let by_event = sort_into_events(&mut profile, stacks, &locations)?;
    Ok((profile, by_event))
}

struct Counted<'a, R>(R, &'a Cell<usize>);

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read(bytes).inspect(|&count| self.1.set(self.1.get().saturating_add(count)))
    }
}

/// Goes one entry at a time, because two bytes of protobuf can decode to seventy.
fn decode(
    mut input: impl Read,
    taken: &Cell<usize>,
) -> Result<(Profile, Vec<RawStack>), ReadError> {
    let (mut profile, mut stacks) = (Profile::default(), Vec::new());
    let (mut window, mut used, mut start, mut is_last_window) = (Vec::new(), 0, 0, false);
    let (mut memory, mut labels) = (0_usize, HashSet::new());
    loop {
        if window.len() - used <= MOST_IN_ONE_ENTRY && !is_last_window {
            window.drain(..std::mem::take(&mut used));
            let wanted = 4 * MOST_IN_ONE_ENTRY;
            is_last_window = input.by_ref().take(wanted as u64).read_to_end(&mut window)? < wanted;
        }
        let unread = &window[used..];
        if unread.is_empty() {
            return Ok((profile, stacks));
        }
        let damaged = |_| ReadError::Damaged(format!("bad protobuf at byte {start}"));
        let too_long = || ReadError::TooLarge(format!("the entry at byte {start} is over 1 MiB"));
        let mut rest = unread;
        let (tag, wire_type) = decode_key(&mut rest).map_err(damaged)?;
        let field = rest;
        skip_field(wire_type, tag, &mut rest, DecodeContext::default()).map_err(damaged)?;
        let entry = &unread[..unread.len() - rest.len()];
        if entry.len() > MOST_IN_ONE_ENTRY {
            return Err(too_long());
        }
        let size = if tag == STACK_TAG {
            let stack = message::Stack::decode_length_delimited(field).map_err(damaged)?;
            let stack = RawStack::new(stack, &mut labels);
            let size = stack.size();
            stacks.push(stack);
            size
        } else {
            profile.merge(entry).map_err(damaged)?;
            newest_entry_size(&profile, tag, entry.len())
        };
        memory = memory.saturating_add(size);
        if memory.saturating_sub(FREE_MEMORY) / MOST_GROWTH > taken.get() {
            let why = format!("it would fill over {MOST_GROWTH} times its size in memory");
            return Err(ReadError::TooLarge(why));
        }
        (used, start) = (used + entry.len(), start + entry.len());
    }
}

impl RawStack {
    fn new(stack: message::Stack, known_labels: &mut HashSet<Rc<[Label]>>) -> Self {
        let labels = known_labels.get(&*stack.labels).cloned().unwrap_or_else(|| {
            let labels = Rc::from(stack.labels);
            known_labels.insert(Rc::clone(&labels));
            labels
        });
        let mut packed = Vec::with_capacity(2 * stack.location_ids.len());
        stack.location_ids.iter().for_each(|&id| pack(id, &mut packed));
        Self {
            frames: Frames::new(&packed),
            columns: stack.values.len(),
            values: stack.values.into_iter().enumerate().filter(|&(_, it)| it != 0).collect(),
            labels,
        }
    }

    fn size(&self) -> usize {
        size_of::<Self>()
            + self.frames.packed().len()
            + size_of_val(&*self.labels)
            + self.values.len() * size_of::<Stack>()
    }
}

fn newest_entry_size(profile: &Profile, tag: u32, encoded: usize) -> usize {
    match (tag, profile.locations.last()) {
        (1, _) => size_of::<crate::SampledEvent>(),
        (3, _) => size_of::<Mapping>(),
        (4, Some(location)) => {
            size_of::<Location>() + location.lines.capacity() * size_of::<message::Line>()
        }
        (5, _) => size_of::<Function>(),
        (6, _) => size_of::<String>() + encoded,
        _ => encoded * size_of::<u64>(),
    }
}

fn check_strings(profile: &Profile, stacks: &[RawStack]) -> Result<(), ReadError> {
    if profile.strings.first().is_none_or(|first| !first.is_empty()) {
        return Err(ReadError::Damaged(
            "its string table does not start with the empty string".into(),
        ));
    }
    let labels = stacks.iter().flat_map(|stack| &*stack.labels);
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
    are_the_old: bool,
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
        Ok(Self { kind, are_the_old: by_old.iter().all(|(old, new)| old == new), by_old })
    }

    fn follow(&self, id: &mut u64) -> Result<(), ReadError> {
        let missing = || ReadError::Damaged(format!("{} {id} is used but missing", self.kind));
        *id = *self.by_old.get(id).ok_or_else(missing)?;
        Ok(())
    }
}

/// Gives the locations' new ids, which the stacks have yet to follow.
fn renumber(profile: &mut Profile) -> Result<NewIds, ReadError> {
    let mappings = NewIds::assign("mapping", profile.mappings.iter_mut().map(|m| &mut m.id))?;
    let functions = NewIds::assign("function", profile.functions.iter_mut().map(|f| &mut f.id))?;
    for location in &mut profile.locations {
        if location.mapping_id != 0 {
            mappings.follow(&mut location.mapping_id)?;
        }
        if location.lines.len() > MOST_AT_ONE_ADDRESS {
            let why = format!("over {MOST_AT_ONE_ADDRESS} functions are inlined at one address");
            return Err(ReadError::TooLarge(why));
        }
        location.lines.iter_mut().try_for_each(|line| functions.follow(&mut line.function_id))?;
    }
    NewIds::assign("location", profile.locations.iter_mut().map(|l| &mut l.id))
}

fn follow_all(frames: Frames, locations: &NewIds) -> Result<Frames, ReadError> {
    let known = 1..=locations.by_old.len() as u64;
    if locations.are_the_old && frames.ids().all(|id| known.contains(&id)) {
        return Ok(frames);
    }
    let mut packed = Vec::new();
    for mut id in frames.ids() {
        locations.follow(&mut id)?;
        pack(id, &mut packed);
    }
    Ok(Frames::new(&packed))
}

/// An event is a column of sample counts and the column after it, if any. Others are dropped.
fn sort_into_events(
    profile: &mut Profile,
    stacks: Vec<RawStack>,
    locations: &NewIds,
) -> Result<Vec<Vec<Stack>>, ReadError> {
    let all_columns = std::mem::take(&mut profile.columns);
    let mut new_column = Vec::new();
    for column in &all_columns {
        let name = &profile.strings[column.name as usize];
        let is_weight = !profile.columns.len().is_multiple_of(2);
        let is_kept = is_weight || name == SAMPLES_COLUMN || name.ends_with(SAMPLES_SUFFIX);
        new_column.push(is_kept.then_some(profile.columns.len()));
        profile.columns.extend(is_kept.then_some(*column));
    }
    let mut by_event = vec![Vec::new(); profile.columns.len().div_ceil(2)];
    for (index, stack) in stacks.into_iter().enumerate() {
        let damaged = |fault| Err(ReadError::Damaged(format!("sample {index} has {fault}")));
        if stack.columns != all_columns.len() {
            return damaged("not one value a column");
        } else if stack.values.iter().any(|&(_, value)| value < 0) {
            return damaged("a negative value");
        }
        let (frames, task) = (follow_all(stack.frames, locations)?, task(profile, &stack.labels));
        let values: Vec<(usize, u64)> = (stack.values.iter())
            .filter_map(|&(column, value)| Some((new_column[column]?, value.unsigned_abs())))
            .collect();
        for values in values.chunk_by(|a, b| a.0 / 2 == b.0 / 2) {
            let event = values[0].0 / 2;
            let value = |column| values.iter().find(|it| it.0 == column).map_or(0, |it| it.1);
            let weight = value((2 * event + 1).min(profile.columns.len() - 1));
            let amount = Amount { samples: value(2 * event), weight };
            by_event[event].push(Stack { frames: frames.clone(), task, amount });
        }
    }
    Ok(by_event)
}

fn task(profile: &Profile, labels: &[Label]) -> Task {
    let [thread, process, thread_id, process_id] =
        LABELS.map(|key| labels.iter().find(|it| profile.strings[it.key as usize] == key));
    let text = |it: Option<&Label>| it.and_then(|it| it.text.try_into().ok()).unwrap_or(0);
    let number = |it: Option<&Label>| it.and_then(|it| it.number.try_into().ok()).unwrap_or(0);
    Task {
        thread_name: text(thread),
        thread_id: number(thread_id),
        process_name: text(process),
        process_id: number(process_id),
    }
}
