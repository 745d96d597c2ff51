//! An event string resolved for one machine: the input of every back end.

use alloc::borrow::Cow;
use alloc::string::String;
use alloc::vec::Vec;
use core::num::NonZeroU64;
use core::ops::Range;

use crate::{CpuSet, Failure, FreeRunning, Privilege, Request, Virtualization};

/// The `type` of a `perf_event_attr`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PerfType(pub u32);

impl PerfType {
    /// A [`GenericEvent`](crate::GenericEvent).
    pub const HARDWARE: Self = Self(0);
    /// An event that the kernel counts itself.
    pub const SOFTWARE: Self = Self(1);
    /// A kernel tracepoint.
    pub const TRACEPOINT: Self = Self(2);
    /// A generic cache event.
    pub const CACHE: Self = Self(3);
    /// A code of the core PMU.
    pub const RAW: Self = Self(4);
    /// A hardware breakpoint, whose address is `config1` and whose length is `config2`.
    pub const BREAKPOINT: Self = Self(5);
}

/// The fields of a `perf_event_attr` that select an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct PerfEncoding {
    /// `type`.
    pub kind: PerfType,
    /// `config`, without privilege, interrupt or enable bits.
    pub config: u64,
    /// `config1`.
    pub config1: u64,
    /// `config2`.
    pub config2: u64,
    /// `bp_type`: the accesses that a breakpoint counts.
    pub bp_type: u32,
}

impl PerfEncoding {
    /// An encoding with `config1` and `config2` zero.
    pub const fn new(kind: PerfType, config: u64) -> Self {
        Self { kind, config, config1: 0, config2: 0, bp_type: 0 }
    }
}

/// How exactly a sample's address must match its cause: perf's `p` to `ppp`, and `P`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Precision {
    /// Any skid.
    #[default]
    Any,
    /// The kernel's `precise_ip`, from 1 to 3.
    Level(u8),
    /// The most that the PMU offers.
    Highest,
}

/// The modifiers that only perf_event can honour. Other back ends refuse any but the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct PerfOptions {
    /// `p`, `P`.
    pub precision: Precision,
    /// `I`: do not count while the CPU idles.
    pub exclude_idle: bool,
    /// `D`: always on the PMU, never multiplexed.
    pub pinned: bool,
    /// `e`: alone on the PMU.
    pub exclusive: bool,
    /// `S`: samples carry the group's values.
    pub sample_read: bool,
    /// `percore`: add up the hardware threads of a core.
    pub per_core: bool,
}

/// What kind of thing does the counting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SourceKind {
    /// A core PMU, by its position among the machine's core types.
    Core(usize),
    /// The kernel, which needs no counter.
    Software,
    /// Any other PMU. One with [`Source::cpus`] counts for a whole package, not for a task.
    Other,
}

impl SourceKind {
    /// Whether it is a core PMU, of any type.
    pub const fn is_core(self) -> bool {
        matches!(self, Self::Core(_))
    }
}

/// One PMU's share of an event. On a hybrid machine an event has a source for each core type.
/// Each back end uses the form that it understands, and refuses an event that lacks it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Source {
    /// The PMU as perf names it, such as `cpu`, `cpu_atom` or `software`.
    pub pmu: Cow<'static, str>,
    /// What kind of PMU that is.
    pub kind: SourceKind,
    /// The CPUs that it covers, unless it covers them all.
    pub cpus: Option<CpuSet>,
    /// For perf_event.
    pub perf: Option<PerfEncoding>,
    /// For planners, and back ends that program registers.
    pub request: Option<Request>,
    /// For back ends that read registers.
    pub free_running: Option<FreeRunning>,
    /// For FreeBSD's libpmc: a name from its own tables, passed on as it was typed.
    pub libpmc_name: Option<String>,
}

impl Source {
    /// A source on every CPU, in no form yet.
    pub const fn new(pmu: Cow<'static, str>, kind: SourceKind) -> Self {
        Self {
            pmu,
            kind,
            cpus: None,
            perf: None,
            request: None,
            free_running: None,
            libpmc_name: None,
        }
    }
}

/// Membership of a group, whose events are on the PMU at the same times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Group {
    /// Equal for the members of one group.
    pub id: u32,
    /// What happens if the group does not fit.
    pub rule: GroupRule,
}

impl Group {
    /// The ids after those of the groups of `events`.
    pub fn free_ids(events: &[ResolvedEvent]) -> Range<u32> {
        let used = events.iter().filter_map(|event| Some(event.group?.id));
        used.max().map_or(0, |id| id.saturating_add(1))..u32::MAX
    }
}

/// What a back end does with a group that does not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GroupRule {
    /// `{a,b}`: count none of it.
    Strict,
    /// `{a,b}:W`: split it.
    Weak,
    /// A planner formed it and expects it to fit: split it, and report the disagreement.
    Planned,
}

/// How a count becomes a physical quantity.
#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    /// The quantity of one count.
    pub scale: f64,
    /// Such as `Joules` or `msec`.
    pub name: Cow<'static, str>,
}

/// An event's part in a preset that is a weighted sum. Back ends and planners ignore it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Term {
    /// The preset, as the user wrote it.
    pub sum: String,
    /// Its place among the preset's terms, from 0.
    pub position: usize,
    /// What its count is multiplied by. An event that only tags work for another has 0.
    pub weight: i32,
}

/// One of perf's tool events: a time in nanoseconds, which the measuring program takes itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ToolEvent {
    /// `duration_time`: how long the counters were on.
    Duration,
    /// `user_time`: the command's CPU time in user code.
    User,
    /// `system_time`: its CPU time in the kernel.
    System,
}

/// One event, ready for a back end.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ResolvedEvent {
    /// As the user wrote it, or named it with `name=`.
    pub name: String,
    /// Where it is counted. The event's value is the sum over these.
    pub sources: Vec<Source>,
    /// The levels that the user named. Without any, user and kernel count, or the user alone where
    /// the system allows no more. Change it with [`ResolvedEvent::set_privilege`].
    pub privilege: Option<Privilege>,
    /// Whether guests count.
    pub virtualization: Virtualization,
    /// The sampling period that the string named.
    pub period: Option<NonZeroU64>,
    /// The sampling frequency that the string named, in hertz.
    pub frequency: Option<NonZeroU64>,
    /// Its group.
    pub group: Option<Group>,
    /// perf's other modifiers.
    pub options: PerfOptions,
    /// Its unit, unless it is a plain count.
    pub unit: Option<Unit>,
    /// Why this machine has no source for an event that is otherwise well formed.
    pub unavailable: Option<Failure>,
    /// What the user should know before trusting the count, such as errata.
    pub warnings: Vec<String>,
    /// Its part in a sum, whose terms stand next to each other and give one reading.
    pub term: Option<Term>,
    /// The time that it stands for. To a back end such an event is `unavailable`.
    pub tool: Option<ToolEvent>,
    /// Where CPUs are counted, count only this cgroup's tasks: a path below the hierarchy's root.
    /// It takes a back end with [`CGROUPS`](crate::Capabilities::CGROUPS).
    pub cgroup: Option<String>,
}

impl ResolvedEvent {
    /// An event without modifiers.
    pub fn new(name: impl Into<String>, sources: Vec<Source>) -> Self {
        Self {
            name: name.into(),
            sources,
            privilege: None,
            virtualization: Virtualization::default(),
            period: None,
            frequency: None,
            group: None,
            options: PerfOptions::default(),
            unit: None,
            unavailable: None,
            warnings: Vec::new(),
            term: None,
            tool: None,
            cgroup: None,
        }
    }

    /// `events` divided into those behind each reading: one event, or the terms of a sum.
    pub fn entries(events: &[Self]) -> impl Iterator<Item = &[Self]> + Clone {
        events.chunk_by(|earlier, later| later.continues(earlier))
    }

    /// Whether it is a later term of the sum that `earlier` belongs to.
    pub fn continues(&self, earlier: &Self) -> bool {
        let terms = earlier.term.as_ref().zip(self.term.as_ref());
        terms
            .is_some_and(|(theirs, ours)| theirs.position < ours.position && theirs.sum == ours.sum)
            && self.group == earlier.group
    }

    /// The name of the reading that it goes into.
    pub fn reading_name(&self) -> &str {
        self.term.as_ref().map_or(&self.name, |term| &term.sum)
    }

    /// Sets the levels that count, here and in every source's request.
    pub fn set_privilege(&mut self, privilege: Privilege) {
        self.privilege = Some(privilege);
        for request in self.sources.iter_mut().filter_map(|source| source.request.as_mut()) {
            request.privilege = privilege;
        }
    }
}
