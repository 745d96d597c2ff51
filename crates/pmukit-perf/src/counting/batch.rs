//! Sorting events into the batches that are to become groups.

use std::collections::HashMap;

use pmukit_core::{CpuSet, GroupRule, PerfEncoding, ResolvedEvent, Source, SourceKind};

use crate::Sysfs;
use crate::member::{Member, Origin};

/// Intel's top-down metrics are shares of this event, and open only in a group that it leads.
const SLOTS: u64 = 0x0400;
/// A group's read must stay below the kernel's limit of 16 KiB.
const LARGEST_SOFTWARE_GROUP: usize = 64;

/// Events of one PMU that should be scheduled together.
#[derive(Clone)]
pub(super) struct Batch<'a> {
    pub(super) members: Vec<Member>,
    pub(super) rule: GroupRule,
    pub(super) reach: Reach<'a>,
    /// A group's members all belong to one.
    pub(super) cgroup: Option<&'a str>,
    /// Its counters hold packed shares, which only the kernel can turn into counts.
    pub(super) top_down: bool,
    /// Members that are not opened, each after the one whose count it shares.
    pub(super) twins: Vec<(Origin, Origin)>,
}

impl Batch<'_> {
    /// Whether top-down events differ in privilege, when all would count at the first one's.
    pub(super) fn mixes_top_down_filters(&self) -> bool {
        let on_slots = |member: &&Member| {
            let config = member.attributes.config;
            self.top_down && member.hardware && (config == SLOTS || is_metric(config))
        };
        let filter = |member: &Member| {
            (member.attributes.exclude_user(), member.attributes.exclude_kernel())
        };
        let mut filters = self.members.iter().filter(on_slots).map(filter);
        filters.next().is_some_and(|first| filters.any(|other| other != first))
    }
}

/// Where a batch's PMU is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Reach<'a> {
    Everywhere,
    /// One core type of a hybrid machine.
    Cores(&'a CpuSet),
    /// A package, through these CPUs and for no task in particular.
    Package(&'a str, &'a CpuSet),
}

impl<'a> Reach<'a> {
    /// The CPUs of its core type, on a hybrid machine.
    pub(super) fn cores(self) -> Option<&'a CpuSet> {
        if let Self::Cores(cpus) = self { Some(cpus) } else { None }
    }

    fn of(source: &'a Source) -> Self {
        match (&source.cpus, source.kind) {
            (None, _) => Self::Everywhere,
            (Some(cpus), SourceKind::Core(_)) => Self::Cores(cpus),
            (Some(cpus), _) => Self::Package(&source.pmu, cpus),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Company {
    Group(u32),
    /// Software events never wait for a counter, so grouping them only saves system calls.
    Software(usize),
    Alone(usize),
}

pub(super) fn batches<'a>(events: &'a [ResolvedEvent], sysfs: &Sysfs) -> Vec<Batch<'a>> {
    let mut batches: Vec<Batch<'a>> = Vec::new();
    let mut positions = HashMap::new();
    for (index, event) in events.iter().enumerate().filter(|(_, event)| event.unavailable.is_none())
    {
        for (source_index, source) in event.sources.iter().enumerate() {
            let Some(encoding) = source.perf else { continue };
            let top_down = is_top_down(source, encoding, sysfs);
            let leads = event.options.pinned || event.options.exclusive;
            let (company, rule) = match event.group {
                Some(group) => (Company::Group(group.id), group.rule),
                None if source.kind == SourceKind::Software && !leads => {
                    (Company::Software(index / LARGEST_SOFTWARE_GROUP), GroupRule::Weak)
                }
                None => (Company::Alone(index), GroupRule::Strict),
            };
            let reach = Reach::of(source);
            let cgroup = event.cgroup.as_deref();
            let position = *positions.entry((company, reach, cgroup)).or_insert(batches.len());
            if position == batches.len() {
                batches.push(Batch {
                    members: Vec::new(),
                    rule,
                    reach,
                    cgroup,
                    top_down,
                    twins: Vec::new(),
                });
            }
            batches[position].top_down |= top_down;
            let mut member = Member::new(event, source, encoding);
            member.origin = Some(Origin { event: index, source: source_index });
            batches[position].members.push(member);
        }
    }
    batches.iter_mut().filter(|batch| batch.top_down).for_each(lead_with_slots);
    batches
}

fn is_metric(config: u64) -> bool {
    config & !0x0700 == 0x8000
}

/// The codes alone do not tell: on AMD they are ordinary events.
fn is_top_down(source: &Source, encoding: PerfEncoding, sysfs: &Sysfs) -> bool {
    matches!(source.kind, SourceKind::Core(_))
        && (encoding.config == SLOTS || is_metric(encoding.config))
        && sysfs.pmu(&source.pmu).is_some_and(|pmu| pmu.alias("slots").is_some())
}

fn lead_with_slots(batch: &mut Batch<'_>) {
    // Each of these has one counter, so a group that held it twice would not open.
    let mut firsts = HashMap::new();
    if !batch.mixes_top_down_filters() {
        batch.members.retain(|Member { attributes, origin, hardware, .. }| {
            let is_single =
                *hardware && (attributes.config == SLOTS || is_metric(attributes.config));
            let Some(origin) = origin.filter(|_| is_single) else { return true };
            let levels = (attributes.exclude_guest(), attributes.exclude_host());
            let first = *firsts.entry((attributes.config, levels)).or_insert(origin);
            batch.twins.extend((first != origin).then_some((first, origin)));
            first == origin
        });
    }
    let members = &mut batch.members;
    let position = |wanted: fn(u64) -> bool| {
        members.iter().position(|member| member.hardware && wanted(member.attributes.config))
    };
    if let Some(slots) = position(|config| config == SLOTS) {
        members[..=slots].rotate_right(1);
    } else if let Some(metric) = position(is_metric) {
        let mut slots = members[metric];
        slots.origin = None;
        slots.attributes.config = SLOTS;
        members.insert(0, slots);
    }
}
