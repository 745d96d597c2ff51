//! Whether an event counts, given how its sources opened.

use pmukit_core::{
    Admission, Cause, Failure, PerfType, Privilege, ResolvedEvent, Scope, Source, Virtualization,
};

use crate::attributes;
use crate::member::Member;

/// The levels that a source counts, or why it does not.
pub(super) type Outcome = Result<Privilege, Failure>;

/// An event counts if every source that could count it does. `outcome_of` knows those that were
/// tried, by their positions.
pub(super) fn admit<'a>(
    event: &ResolvedEvent,
    scope: &Scope,
    outcome_of: impl Fn(usize) -> Option<&'a Outcome>,
    notes: &mut Vec<String>,
) -> Admission {
    if let Some(failure) = event.unavailable.clone().or_else(|| misleading_modifier(event, scope)) {
        return Admission::Refused(failure);
    }
    let (mut counting, mut lacking) = (None, None);
    for (position, source) in event.sources.iter().enumerate() {
        match outcome_of(position) {
            Some(Ok(privilege)) => counting = Some(*privilege),
            // A box that is left out of an uncore sum cannot be estimated from the others.
            Some(Err(failure))
                if failure.cause() == Cause::NoSuchEvent && source.kind.is_core() =>
            {
                lacking = Some((source, failure))
            }
            Some(Err(failure)) => return Admission::Refused(failure.clone()),
            None => {}
        }
    }
    let name = &event.name;
    let Some(privilege) = counting else {
        return Admission::Refused(
            lacking.map_or_else(|| never_tried(event, scope), |(_, it)| it.clone()),
        );
    };
    notes.extend(lacking.map(|(source, _)| {
        format!(
            "{} has no {name}, so any time on those cores is estimated from the others",
            source.pmu
        )
    }));
    if event.privilege.is_some_and(|asked| !asked.contains(privilege)) {
        notes.push(format!(
            "{name} counts user and kernel time alike: the kernel's clocks ignore privilege"
        ));
    }
    if !privilege.contains(Privilege::KERNEL)
        && event.sources.iter().any(|it| has_type(it, PerfType::TRACEPOINT))
    {
        notes.push(format!(
            "{name} counts only hits in user code, which only system calls and uprobes have"
        ));
    }
    Admission::Counting(privilege)
}

/// The kernel takes these, and then counts something else than they say.
fn misleading_modifier(event: &ResolvedEvent, scope: &Scope) -> Option<Failure> {
    let any = |test: fn(&Source) -> bool| event.sources.iter().any(test);
    let (message, remedy) = if event.virtualization == Virtualization::GuestOnly
        && any(|it| {
            [PerfType::SOFTWARE, PerfType::TRACEPOINT, PerfType::BREAKPOINT]
                .iter()
                .any(|&kind| has_type(it, kind))
        }) {
        ("the kernel would ignore `G` on its own event, and count the host", "leave `G` out")
    } else if event.cgroup.is_some() && any(|it| it.cpus.is_some() && !it.kind.is_core()) {
        ("its PMU serves many CPUs, and cannot tell cgroups apart", "count it without one")
    } else if event.options.exclude_idle && matches!(scope, Scope::Cpus(_)) {
        ("the kernel would ignore `I` when counting, and include idle time", "leave `I` out")
    } else if event.options.per_core && !matches!(scope, Scope::Cpus(_)) {
        (
            "a task's count would lack the other threads of the core, which `percore` asks for",
            "count CPUs, as with `-a --per-core`, or leave `percore` out",
        )
    } else if event.privilege.is_some_and(|levels| !levels.contains(Privilege::KERNEL))
        && any(|it| it.perf.is_some_and(|it| attributes::is_schedulers(&attributes::plain(it))))
    {
        (
            "it happens only in the kernel, so in user code alone it would always be 0",
            "count it with `:k`",
        )
    } else {
        return None;
    };
    Some(Failure::new(Cause::Unsupported, message).with_remedy(remedy))
}

fn never_tried(event: &ResolvedEvent, scope: &Scope) -> Failure {
    if event.sources.iter().all(|source| source.perf.is_none()) {
        let failure =
            Failure::new(Cause::NoSuchEvent, "perf_event has no such event on this machine");
        match event.sources.first().and_then(|source| source.free_running) {
            Some(pmukit_core::FreeRunning::Register(_)) => {
                failure.with_remedy("use `--backend msr`")
            }
            _ => failure,
        }
    } else if matches!(scope, Scope::Cpus(_)) {
        Failure::new(
            Cause::NoSuchEvent,
            "the event belongs to a type of core that none of these CPUs has",
        )
    } else {
        Failure::new(Cause::TargetGone, "the thread or process has exited")
    }
}

fn has_type(source: &Source, kind: PerfType) -> bool {
    source.perf.is_some_and(|encoding| encoding.kind == kind)
}

pub(super) fn levels_counted(member: &Member) -> Privilege {
    let attributes = &member.attributes;
    let excluded = [
        (attributes.exclude_user(), Privilege::USER),
        (attributes.exclude_kernel(), Privilege::KERNEL),
        (attributes.exclude_hv(), Privilege::HYPERVISOR),
    ];
    let counted: Privilege =
        excluded.into_iter().filter(|(bit, _)| *bit == 0).map(|(_, level)| level).collect();
    if counted == Privilege::all() || attributes::is_clock(attributes) {
        Privilege::default()
    } else {
        counted
    }
}
