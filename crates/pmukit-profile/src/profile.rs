//! A finished profile: its events, totals and caveats.

use std::borrow::Cow;
use std::io::{self, Read, Write};
use std::ops::AddAssign;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use pmukit_core::sample::SampleLoss;
use prost::Message;

use crate::pprof::message::{self, Line, Location, Stack};
use crate::pprof::{self, ReadError};

/// The module of an address that lay in no mapping.
pub(crate) const UNKNOWN: &str = "[unknown]";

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
    samples_column: usize,
    weight_column: usize,
}

impl SampledEvent {
    fn amount_in(&self, stack: &Stack) -> Amount {
        Amount {
            samples: stack.values[self.samples_column].unsigned_abs(),
            weight: stack.values[self.weight_column].unsigned_abs(),
        }
    }
}

/// Stacks with their samples and symbols. Its names hold no control characters.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    /// Every index is in range, and every id is its entry's position plus one.
    pub(crate) message: message::Profile,
    events: Vec<SampledEvent>,
}

impl Profile {
    pub(crate) fn new(mut message: message::Profile) -> Self {
        message.strings.iter_mut().for_each(pprof::make_printable);
        let mut profile = Self { message, events: Vec::new() };
        profile.events = profile.find_events();
        profile
    }

    /// Reads a CPU profile in pprof, ours or another tool's, gzipped or not.
    ///
    /// It refuses more than 256 MiB of protobuf, and what would fill more than 512 MiB decoded.
    pub fn read(input: impl Read) -> Result<Self, ReadError> {
        let profile = Self::new(pprof::read(input)?);
        if profile.events.is_empty() { Err(ReadError::NoSampleCounts) } else { Ok(profile) }
    }

    /// Writes gzipped pprof.
    pub fn write(&self, output: impl Write) -> io::Result<()> {
        let mut gzip = GzEncoder::new(output, Compression::fast());
        gzip.write_all(&self.message.encode_to_vec())?;
        gzip.finish()?.flush()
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

    /// How long the recording ran.
    pub fn duration(&self) -> Duration {
        Duration::from_nanos(self.message.duration_nanos)
    }

    fn comments(&self, label: &'static str) -> impl Iterator<Item = &str> {
        self.message.comments.iter().filter_map(move |&index| self.text(index).strip_prefix(label))
    }

    fn find_events(&self) -> Vec<SampledEvent> {
        let columns = &self.message.columns;
        let counts_samples = |column: usize| {
            let name = self.text(columns[column].name);
            name == pprof::SAMPLES_COLUMN || name.ends_with(pprof::SAMPLES_SUFFIX)
        };
        let mut events = Vec::new();
        let mut unread = 0..columns.len();
        while let Some(samples_column) = unread.find(|&column| counts_samples(column)) {
            let weight_column = unread.next().unwrap_or(samples_column);
            let mut event = SampledEvent {
                name: self.text(columns[weight_column].name).to_owned(),
                unit: self.text(columns[weight_column].unit).to_owned(),
                total: Amount::default(),
                samples_column,
                weight_column,
            };
            for stack in &self.message.stacks {
                event.total += event.amount_in(stack);
            }
            events.push(event);
        }
        events
    }

    /// The stacks in which an event has samples.
    pub(crate) fn stacks(&self, event: usize) -> impl Iterator<Item = (&Stack, Amount)> {
        let event = self.events.get(event);
        (self.message.stacks.iter())
            .filter_map(move |stack| Some((stack, event?.amount_in(stack))))
            .filter(|(_, amount)| *amount != Amount::default())
    }

    pub(crate) fn text(&self, index: u64) -> &str {
        &self.message.strings[index as usize]
    }

    pub(crate) fn thread_name(&self, stack: &Stack) -> Option<&str> {
        let label =
            stack.labels.iter().find(|label| self.text(label.key) == pprof::THREAD_LABEL)?;
        Some(self.text(label.text))
    }

    fn mapping(&self, location: &Location) -> Option<&message::Mapping> {
        self.message.mappings.get((location.mapping_id as usize).checked_sub(1)?)
    }

    pub(crate) fn module_path(&self, location: &Location) -> &str {
        let path = self.mapping(location).map(|mapping| self.text(mapping.path));
        path.filter(|path| !path.is_empty()).unwrap_or(UNKNOWN)
    }

    pub(crate) fn source_file(&self, line: &Line) -> &str {
        self.text(self.message.functions[line.function_id as usize - 1].file)
    }

    /// The function of `line`, or failing that the module and offset of `location`.
    pub(crate) fn frame_name(&self, location: &Location, line: Option<&Line>) -> Cow<'_, str> {
        let function = line.map(|line| &self.message.functions[line.function_id as usize - 1]);
        if let Some(name) = function.map(|f| self.text(f.name)).filter(|name| !name.is_empty()) {
            return name.into();
        }
        let bias = self.mapping(location).map_or(0, |m| m.memory_start.wrapping_sub(m.file_offset));
        module_and_offset(self.module_path(location), location.address.wrapping_sub(bias)).into()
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
