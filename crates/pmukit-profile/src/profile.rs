//! A finished profile: its events, totals and caveats.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::ops::AddAssign;
use std::time::{Duration, SystemTime};

use pmukit_core::sample::SampleLoss;

use crate::pprof::message::{self, Line, Location};
use crate::pprof::{self, ReadError};
use crate::stack::Stack;

/// The module of an address that lay in no mapping.
pub(crate) const UNKNOWN: &str = "[unknown]";
/// The module and function that stand for the missing callers of a stack that was cut.
pub(crate) const CUT: &str = "[cut]";
/// The module of code that a process made while it ran.
pub(crate) const GENERATED: &str = "[jit]";
pub(crate) const KERNEL: &str = "[kernel]";

/// A number of samples, and the events that they stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    /// The number of samples.
    pub samples: u64,
    /// The sum of their periods. Shares are taken of this, since periods can vary.
    pub weight: u64,
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.weight = self.weight.saturating_add(other.weight);
    }
}

/// One of the events of a profile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SampledEvent {
    /// Its name.
    pub name: String,
    /// The unit of its weights, such as `count` or `nanoseconds`.
    pub unit: String,
    /// All its samples.
    pub total: Amount,
    /// Those whose stack was cut before its root. Such a stack ends in a frame called `[cut]`.
    pub cut: Amount,
    pub(crate) stacks: Vec<Stack>,
}

/// Stacks with their samples and symbols. Its names hold no control characters.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    /// Every index is in range, and every id is its entry's position plus one.
    pub(crate) message: message::Profile,
    events: Vec<SampledEvent>,
}

impl Profile {
    /// `stacks` has a list for each pair of columns.
    pub(crate) fn new(mut message: message::Profile, stacks: Vec<Vec<Stack>>) -> Self {
        message.strings.iter_mut().for_each(pprof::make_printable);
        let mut profile = Self { message, events: Vec::new() };
        let events = profile.message.columns.chunks(2).zip(stacks);
        profile.events = events.map(|(pair, it)| profile.event(pair[pair.len() - 1], it)).collect();
        profile
    }

    /// Reads a CPU profile in pprof, ours or another tool's, gzipped or not.
    ///
    /// It refuses a file that would fill more than 128 MiB plus 500 times its own size.
    pub fn read(input: impl Read) -> Result<Self, ReadError> {
        let (message, stacks) = pprof::read(input)?;
        if stacks.is_empty() {
            Err(ReadError::NoSampleCounts)
        } else {
            Ok(Self::new(message, stacks))
        }
    }

    /// Writes gzipped pprof.
    pub fn write(&self, output: impl Write) -> io::Result<()> {
        pprof::write(self, output)
    }

    /// The events, in the order that they were asked for.
    pub fn events(&self) -> &[SampledEvent] {
        &self.events
    }

    /// The samples that never reached the profile, over all events.
    pub fn loss(&self) -> SampleLoss {
        let number = |label| self.comments(label).find_map(|text| text.parse().ok()).unwrap_or(0);
        SampleLoss::new(number(pprof::LOST_COMMENT), number(pprof::THROTTLED_COMMENT))
    }

    /// What the reader should know, such as which files gave no symbols and why.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.comments(pprof::WARNING_COMMENT)
    }

    /// Why the profile covers only part of the work, if it does.
    pub fn incomplete(&self) -> Option<&str> {
        self.comments(pprof::INCOMPLETE_COMMENT).next()
    }

    /// When the recording began, if the file says.
    pub fn started(&self) -> Option<SystemTime> {
        let nanos = Some(self.message.time_nanos).filter(|&nanos| nanos != 0)?;
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(nanos))
    }

    /// Whether any sample of the event at this position has a caller.
    pub fn has_callers(&self, event: usize) -> bool {
        self.stacks(event).iter().any(|stack| stack.frames.ids().nth(1).is_some())
    }

    /// Each module's path, and how many samples of any event fell where it has no symbol.
    pub fn unnamed(&self) -> Vec<(&str, u64)> {
        let mut by_module = BTreeMap::<_, u64>::new();
        for stack in self.events.iter().flat_map(|event| &event.stacks) {
            let innermost = stack.frames.positions().next().map(|it| &self.message.locations[it]);
            if let Some(location) = innermost.filter(|it| !self.has_name(it, it.lines.last())) {
                let samples = by_module.entry(self.module_path(location)).or_default();
                *samples = samples.saturating_add(stack.amount.samples);
            }
        }
        by_module.into_iter().collect()
    }

    /// How long the recording ran.
    pub fn duration(&self) -> Duration {
        Duration::from_nanos(self.message.duration_nanos)
    }

    fn comments(&self, label: &'static str) -> impl Iterator<Item = &str> {
        self.message.comments.iter().filter_map(move |&index| self.text(index).strip_prefix(label))
    }

    fn event(&self, weight: message::ValueType, stacks: Vec<Stack>) -> SampledEvent {
        let (mut total, mut cut) = (Amount::default(), Amount::default());
        for stack in &stacks {
            total += stack.amount;
            let outermost = stack.frames.positions().next_back();
            if outermost.is_some_and(|it| self.module_path(&self.message.locations[it]) == CUT) {
                cut += stack.amount;
            }
        }
        let (name, unit) = (self.text(weight.name).into(), self.text(weight.unit).into());
        SampledEvent { name, unit, total, cut, stacks }
    }

    /// The stacks in which an event has samples.
    pub(crate) fn stacks(&self, event: usize) -> &[Stack] {
        self.events.get(event).map_or(&[], |event| &event.stacks)
    }

    pub(crate) fn text(&self, index: u64) -> &str {
        &self.message.strings[index as usize]
    }

    fn mapping(&self, location: &Location) -> Option<&message::Mapping> {
        self.message.mappings.get((location.mapping_id as usize).checked_sub(1)?)
    }

    pub(crate) fn module_path(&self, location: &Location) -> &str {
        let path = self.mapping(location).map(|mapping| self.text(mapping.path));
        path.filter(|path| !path.is_empty()).unwrap_or(UNKNOWN)
    }

    fn function(&self, line: &Line) -> &message::Function {
        &self.message.functions[line.function_id as usize - 1]
    }

    /// The file and line, where both are known.
    pub(crate) fn source(&self, line: &Line) -> Option<(&str, u64)> {
        let file = self.text(self.function(line).file);
        (!file.is_empty() && line.line != 0).then_some((file, line.line))
    }

    /// Where in its module's file a location lies.
    pub(crate) fn offset(&self, location: &Location) -> u64 {
        let bias = self.mapping(location).map_or(0, |m| m.memory_start.wrapping_sub(m.file_offset));
        location.address.wrapping_sub(bias)
    }

    /// The function of `line`, or failing that the module and offset of `location`.
    pub(crate) fn frame_name(&self, location: &Location, line: Option<&Line>) -> Cow<'_, str> {
        match line.map(|line| self.text(self.function(line).name)) {
            _ if location.id == 0 => UNKNOWN.into(),
            None | Some("") => self.place_name(location).into(),
            Some(name) => name.into(),
        }
    }

    /// A line of source that no symbol covers is stored with its place for a name.
    pub(crate) fn has_name(&self, location: &Location, line: Option<&Line>) -> bool {
        line.map(|line| self.text(self.function(line).name)).is_some_and(|name| {
            !name.is_empty() && (!name.contains("+0x") || name != self.place_name(location))
        })
    }

    fn place_name(&self, location: &Location) -> String {
        module_and_offset(self.module_path(location), self.offset(location))
    }
}

pub(crate) fn module_and_offset(path: &str, offset: u64) -> String {
    format!("{}+{offset:#x}", file_name(path))
}

/// The last part of a path, of at most the 255 bytes that a file system allows.
pub(crate) fn file_name(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    &name[..name.floor_char_boundary(255)]
}
