//! Finding out whether the kernel will really run a group, and count it rightly.
//!
//! Its check at open assumes an empty PMU, so with the watchdog on a counter a group can open and
//! never run. Running the group on this thread for a moment settles it.

use perf_event_open_sys::bindings as abi;
use pmukit_core::{Cause, Failure, PerfType, Tally};

use super::batch::{Batch, Reach};
use super::group::KernelGroup;
use crate::member::Member;
use crate::place::Place;
use crate::user_read::Edge;
use crate::{OpenCall, PerfEvent, attributes, run_on};

/// `batch`'s members in runs that the kernel schedules, in order.
pub(super) fn split(open: OpenCall, batch: &Batch<'_>) -> Vec<Vec<Member>> {
    let members = &batch.members;
    let tried = match batch.reach {
        _ if members.iter().filter(|member| member.hardware).count() < 2 => None,
        Reach::Everywhere => Some(split_here(open, members)),
        Reach::Cores(cpus) => run_on(cpus, || split_here(open, members)),
        Reach::Package(..) => None,
    };
    tried.unwrap_or_else(|| vec![members.clone()])
}

fn split_here(open: OpenCall, members: &[Member]) -> Vec<Vec<Member>> {
    if runs(open, members) {
        return vec![members.to_vec()];
    }
    let mut pieces = Vec::new();
    let mut start = 0;
    for end in 1..members.len() {
        if !runs(open, &members[start..=end]) {
            pieces.push(members[start..end].to_vec());
            start = end;
        }
    }
    pieces.push(members[start..].to_vec());
    pieces
}

pub(super) fn opens_alone(open: OpenCall, mut member: Member) -> bool {
    KernelGroup::new(Place::THIS_THREAD, false).join(open, &mut member).is_ok()
}

pub(super) fn open_together(open: OpenCall, members: &[Member]) -> bool {
    whole_group(open, members).is_some()
}

/// Whether `set` runs as well with `extra` as without. A set that is counting this thread holds its
/// counters already, so then `extra` is tried beside it and not beside a copy.
pub(crate) fn leaves_a_counter(
    open: OpenCall,
    set: &[Member],
    is_live: bool,
    extra: Member,
) -> bool {
    let works = |members: &[Member]| whole_group(open, members).is_some_and(gets_counters);
    let both = [set, &[extra]].concat();
    if set.is_empty() || !opens_alone(open, extra) {
        true
    } else if is_live {
        !open_together(open, set) || open_together(open, &both) && works(&[extra])
    } else {
        works(&both) || !works(set)
    }
}

fn whole_group(open: OpenCall, members: &[Member]) -> Option<KernelGroup> {
    let mut group = KernelGroup::new(Place::THIS_THREAD, false);
    members.iter().copied().all(|mut member| group.join(open, &mut member).is_ok()).then_some(group)
}

/// Members that do not open at all are left for the real open to refuse.
fn runs(open: OpenCall, members: &[Member]) -> bool {
    let mut group = KernelGroup::new(Place::THIS_THREAD, false);
    for mut member in members.iter().copied() {
        if group.join(open, &mut member).is_err() && group.len() > 0 && opens_alone(open, member) {
            return false;
        }
    }
    group.len() < 2 || gets_counters(group)
}

fn gets_counters(mut group: KernelGroup) -> bool {
    group.switch(true).and_then(|()| group.read_words()).is_ok_and(|times| times.running_ns > 0)
}

/// From Linux 6.1 the Pentium 4's driver starts a counter from where it last started, and counts
/// from where it should have. Each start then takes away the last run's count, or adds 2^39.
pub(super) fn driver_fault(backend: &PerfEvent) -> Option<Failure> {
    backend.sysfs.pmu("cpu")?.read("format/escr")?;
    let mut member =
        Member::exact(attributes::user_only(PerfType::HARDWARE, abi::PERF_COUNT_HW_INSTRUCTIONS));
    let mut group = KernelGroup::new(Place::THIS_THREAD, false);
    group.join(backend.open, &mut member).ok()?;
    group.parts[0] = Some(0);
    let mut totals = vec![0];
    for turns in [20_000, 0, 20_000, 0] {
        let mut tally = [Tally::default()];
        group.switch(true).ok()?;
        (0..turns).for_each(|turn| _ = std::hint::black_box(turn));
        group.switch(false).and_then(|()| group.read(&mut tally, Edge::After)).ok()?;
        totals.push(tally[0].raw);
    }
    totals.push(1 << 38);
    (!totals.is_sorted()).then(|| {
        Failure::new(
            Cause::NoDriver,
            "this kernel's Pentium 4 driver spoils a count each time that it starts a counter",
        )
        .with_remedy("use `--backend msr`, or a kernel before 6.1")
    })
}
