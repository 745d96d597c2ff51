//! Everything that one description holds.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};

use super::{
    Diagnostic, EventRecord, GroupRecord, LoadError, Location, MAX_DIAGNOSTICS, MapRow, Metric,
    RetireLatency, Severity, UncoreEvent,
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

/// A description file or folder that has been read. Faulty records are left out, and some faults
/// put the rest in doubt, so ask [`Document::without_errors`] before measuring with it.
#[derive(Clone, Debug)]
pub struct Document {
    path: PathBuf,
    /// The files that were read, in order.
    pub(super) files: Vec<PathBuf>,
    pub(super) stated_name: Option<String>,
    pub(super) format: Format,
    pub(super) architecture: Option<Architecture>,
    pub(super) counts: Counts,
    diagnostics: Vec<Diagnostic>,
    pub(super) errors: usize,
    fatal_errors: usize,
    warnings: usize,
    pub(super) events: Vec<EventRecord>,
    pub(super) uncore_events: Vec<UncoreEvent>,
    /// Each event's name, and the fault that kept it out.
    pub(super) left_out_events: Vec<(Location, Diagnostic)>,
    pub(super) left_out_metrics: Vec<(Metric, Diagnostic)>,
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
            files: Vec::new(),
            stated_name: None,
            format: Format::Map,
            architecture: None,
            counts: Counts::default(),
            diagnostics: Vec::new(),
            errors: 0,
            fatal_errors: 0,
            warnings: 0,
            events: Vec::new(),
            uncore_events: Vec::new(),
            left_out_events: Vec::new(),
            left_out_metrics: Vec::new(),
            lists_every_counter: false,
            groups: Vec::new(),
            metrics: Vec::new(),
            latencies: Vec::new(),
            map_rows: Vec::new(),
        }
    }

    pub(super) fn note(&mut self, fault: Diagnostic) {
        self.fatal_errors += usize::from(fault.is_fatal);
        let total = match fault.severity {
            Severity::Warning => &mut self.warnings,
            Severity::Error => &mut self.errors,
        };
        *total += 1;
        if *total <= MAX_DIAGNOSTICS || fault.is_fatal && self.fatal_errors == 1 {
            self.diagnostics.push(fault);
        }
    }

    pub(super) fn sort_faults(&mut self) {
        let file_order: HashMap<&Path, usize> =
            self.files.iter().enumerate().map(|(order, path)| (&**path, order)).collect();
        self.diagnostics.sort_by_cached_key(|Diagnostic { location, .. }| {
            (file_order.get(location.path()).copied(), location.span().start)
        });
    }

    /// Adds faults of single records that another crate has found.
    #[doc(hidden)]
    pub fn add_faults(&mut self, faults: Vec<(Severity, Location, String)>) {
        for (severity, location, message) in faults {
            self.note(Diagnostic { severity, message, location, is_fatal: false });
        }
        self.sort_faults();
    }

    /// The name that the file gives itself, as LIKWID's tables do in their heading.
    #[doc(hidden)]
    pub fn stated_name(&self) -> Option<&str> {
        self.stated_name.as_deref()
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

    /// Whether it has an error, even one that only keeps a record out.
    pub fn has_errors(&self) -> bool {
        self.errors > 0
    }

    /// The document if every record that it holds is fit for use, else its first error. An error
    /// that only keeps its own record out does not count.
    pub fn without_errors(self) -> Result<Self, LoadError> {
        match self.diagnostics.iter().find(|fault| fault.is_fatal) {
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

    /// The fault that kept an event of this name from [`Document::events`].
    pub fn left_out(&self, name: &str) -> Option<&Diagnostic> {
        let mut events = self.left_out_events.iter();
        events.find(|(own, _)| own.text().eq_ignore_ascii_case(name)).map(|(_, fault)| fault)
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
    #[doc(hidden)]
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

    /// Those that a fault kept from [`Document::metrics`], each with the fault.
    pub fn left_out_metrics(&self) -> &[(Metric, Diagnostic)] {
        &self.left_out_metrics
    }

    /// Intel's default retirement latencies.
    pub fn latencies(&self) -> &[RetireLatency] {
        &self.latencies
    }
}
