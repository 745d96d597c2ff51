//! Everything that one description holds.

use std::fmt;
use std::path::{Path, PathBuf};

use super::{
    Diagnostic, EventRecord, GroupRecord, LoadError, Location, MapRow, Metric, RetireLatency,
    Severity, UncoreEvent,
};

/// A format of description. It prints as `oprofile`, `intel-events` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// OProfile's `events`, `unit_masks` and `event_mappings`.
    OProfile,
    /// PAPI's POWER `events` and `groups`.
    PapiPower,
    /// PAPI's presets.
    PapiPresets,
    /// Intel's events.
    IntelEvents,
    /// Intel's metrics.
    IntelMetrics,
    /// Intel's retirement latencies.
    IntelLatency,
    /// Linux's events and metrics for one processor.
    Linux,
    /// Linux's standard events and metrics for a whole architecture.
    LinuxStandard,
    /// A LIKWID event table.
    LikwidEvents,
    /// LIKWID performance groups.
    LikwidGroup,
    /// Intel's or Linux's `mapfile.csv`.
    Map,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::OProfile => "oprofile",
            Self::PapiPower => "papi-ppc",
            Self::PapiPresets => "papi-presets",
            Self::IntelEvents => "intel-events",
            Self::IntelMetrics => "intel-metrics",
            Self::IntelLatency => "intel-latency",
            Self::Linux => "linux",
            Self::LinuxStandard => "linux-std",
            Self::LikwidEvents => "likwid-events",
            Self::LikwidGroup => "likwid-group",
            Self::Map => "mapfile",
        })
    }
}

/// The processors that a description is plainly for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Architecture {
    /// Intel's x86 processors.
    Intel,
    /// The Pentium 4, whose registers are unlike theirs.
    NetBurst,
    /// AMD's.
    Amd,
    /// Some maker's x86 processors.
    X86,
    /// Arm.
    Arm,
    /// POWER and PowerPC.
    Power,
    /// None of these.
    Other,
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Intel => "Intel x86",
            Self::NetBurst => "the Pentium 4",
            Self::Amd => "AMD x86",
            Self::X86 => "x86",
            Self::Arm => "Arm",
            Self::Power => "POWER",
            Self::Other => "another architecture",
        })
    }
}

/// How many records a description has as written: repeated and faulty ones count. A count is
/// `None` where the format has no such thing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Events, core and uncore; PAPI's presets; the events of a LIKWID group.
    pub events: Option<usize>,
    /// Different names among the events, or among LIKWID's masks.
    pub distinct_names: Option<usize>,
    /// OProfile's masks and LIKWID's.
    pub unit_masks: Option<usize>,
    /// The entries of OProfile's masks.
    pub mask_entries: Option<usize>,
    /// POWER groups, metric groups, or the runs of processors that share presets.
    pub groups: Option<usize>,
    /// Metrics, or derived presets.
    pub metrics: Option<usize>,
}

/// A description file or folder that has been read. Records with an error are left out, so ask
/// [`Document::without_errors`] before measuring with it.
#[derive(Clone, Debug)]
pub struct Document {
    path: PathBuf,
    pub(super) format: Format,
    pub(super) architecture: Option<Architecture>,
    pub(super) counts: Counts,
    pub(super) diagnostics: Vec<Diagnostic>,
    pub(super) errors: usize,
    pub(super) warnings: usize,
    pub(super) events: Vec<EventRecord>,
    pub(super) uncore_events: Vec<UncoreEvent>,
    /// The names of the events that a fault kept out.
    pub(super) left_out: Vec<Location>,
    pub(super) lists_every_counter: bool,
    pub(super) groups: Vec<GroupRecord>,
    pub(super) metrics: Vec<Metric>,
    pub(super) latencies: Vec<RetireLatency>,
    pub(super) map_rows: Vec<MapRow>,
}

impl Document {
    pub(super) fn empty(path: &Path) -> Self {
        Self {
            path: path.into(),
            format: Format::Map,
            architecture: None,
            counts: Counts::default(),
            diagnostics: Vec::new(),
            errors: 0,
            warnings: 0,
            events: Vec::new(),
            uncore_events: Vec::new(),
            left_out: Vec::new(),
            lists_every_counter: false,
            groups: Vec::new(),
            metrics: Vec::new(),
            latencies: Vec::new(),
            map_rows: Vec::new(),
        }
    }

    /// The file or folder that was asked for.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its format.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The processors that it is for, if its contents or its place in a source tree tell.
    pub fn architecture(&self) -> Option<Architecture> {
        self.architecture
    }

    /// How many records it has.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// Its faults by file and line, up to [`MAX_DIAGNOSTICS`](super::MAX_DIAGNOSTICS) of each
    /// severity.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    /// How many faults of this severity it has, whether or not they were all kept.
    pub fn fault_count(&self, severity: Severity) -> usize {
        match severity {
            Severity::Warning => self.warnings,
            Severity::Error => self.errors,
        }
    }

    /// Whether it is unfit for use.
    pub fn has_errors(&self) -> bool {
        self.errors > 0
    }

    /// The document if it is fit for use, else its first error.
    pub fn without_errors(self) -> Result<Self, LoadError> {
        match self.diagnostics.iter().find(|fault| fault.severity == Severity::Error) {
            Some(first) => {
                Err(LoadError::Invalid { first: first.clone(), others: self.errors - 1 })
            }
            None => Ok(self),
        }
    }

    /// The core's events, in the order written.
    pub fn events(&self) -> &[EventRecord] {
        &self.events
    }

    /// The first core event of this name, in any letter case.
    pub fn find(&self, name: &str) -> Option<&EventRecord> {
        self.events.iter().find(|event| event.name.eq_ignore_ascii_case(name))
    }

    /// Where an event of this name is defined, if a fault in it kept it from [`Document::events`].
    pub fn left_out(&self, name: &str) -> Option<&Location> {
        self.left_out.iter().find(|location| location.text().eq_ignore_ascii_case(name))
    }

    /// Whether some event names all 32 general counters. In a record that looks the same as naming
    /// none.
    pub fn lists_every_counter(&self) -> bool {
        self.lists_every_counter
    }

    /// The core events with this code.
    pub fn with_code(&self, code: u64) -> impl Iterator<Item = &EventRecord> {
        let has_code = move |event: &&EventRecord| {
            event.selection.routes.iter().any(|route| route.code == code)
        };
        self.events.iter().filter(has_code)
    }

    /// Drops the core events for which `keep` is false.
    pub fn retain_events(&mut self, keep: impl FnMut(&EventRecord) -> bool) {
        self.events.retain(keep);
    }

    /// The events of other units. They are in no table.
    pub fn uncore_events(&self) -> &[UncoreEvent] {
        &self.uncore_events
    }

    /// The POWER groups.
    pub fn groups(&self) -> &[GroupRecord] {
        &self.groups
    }

    /// The POWER groups that hold the event of this name.
    pub fn groups_with(&self, name: &str) -> impl Iterator<Item = &GroupRecord> {
        self.groups.iter().filter(move |group| {
            group.members.iter().any(|(_, member)| member.eq_ignore_ascii_case(name))
        })
    }

    /// The metrics and presets, in the order written. Names may repeat.
    pub fn metrics(&self) -> &[Metric] {
        &self.metrics
    }

    /// Intel's default retirement latencies.
    pub fn latencies(&self) -> &[RetireLatency] {
        &self.latencies
    }
}
