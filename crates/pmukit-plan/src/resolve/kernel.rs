//! Events that take no counter: the kernel's own, and the registers that count by themselves.

use alloc::string::ToString;
use alloc::vec::Vec;
use alloc::{format, vec};

use pmukit_core::{
    Cause, CpuIdentity, Failure, FreeRunning, PerfEncoding, PerfType, ResolvedEvent, Source,
    SourceKind, ToolEvent, Unit,
};
use pmukit_events::strings::{Builtin, Spec, Syntax};

use super::{EventError, EventErrorKind as Kind, Found, terms};
use crate::{Encoder, Target};

/// Only root can list tracepoints. Others learn that one of these is out of reach, rather than
/// that its name is misspelt.
const TRACEPOINT_SUBSYSTEMS: &[&str] = &[
    "block",
    "exceptions",
    "ext4",
    "filemap",
    "irq",
    "irq_vectors",
    "kmem",
    "kvm",
    "lock",
    "napi",
    "net",
    "power",
    "probe",
    "raw_syscalls",
    "sched",
    "signal",
    "skb",
    "sock",
    "syscalls",
    "task",
    "tcp",
    "timer",
    "tlb",
    "vmscan",
    "workqueue",
    "writeback",
    "xfs",
];

pub(super) fn software(event: Builtin, spec: &Spec<'_>) -> Result<Found, EventError> {
    let mut source = Source::new("software".into(), SourceKind::Software);
    source.perf = event.perf_encoding();
    let mut found = Found::new(source, spec.modifiers()?);
    if event == Builtin::CPU_CLOCK || event == Builtin::TASK_CLOCK {
        found.unit = Some(Unit { scale: 1e-6, name: "msec".into() });
    }
    Ok(found)
}

/// The PMU under which Linux lists the register.
pub(super) fn pmu_of(register: FreeRunning) -> &'static str {
    if matches!(register, FreeRunning::Energy(_)) { "power" } else { "msr" }
}

pub(super) fn free_running(
    target: &Target,
    register: FreeRunning,
    spec: &Spec<'_>,
) -> Result<Found, EventError> {
    let modifiers = spec.modifiers()?;
    let name = Builtin::FreeRunning(register).to_string();
    let is_x86 = matches!(target.identity(), Some(CpuIdentity::X86(_)))
        || target.cores().iter().any(|core| matches!(core.encoder, Encoder::X86(_)));
    if !is_x86 {
        let message = format_args!("`{name}` is an x86 register, which {} lacks", target.name());
        return Err(spec.name().error(Kind::Unavailable, message));
    }
    let pmu = target.kernel_pmu(pmu_of(register));
    let listed = pmu.and_then(|pmu| terms::alias_source(&pmu, &name));
    let (mut source, unit) =
        listed.unwrap_or((Source::new(pmu_of(register).into(), SourceKind::Other), None));
    source.free_running = Some(register);
    let joules = Unit { scale: 1.0 / (1u64 << 32) as f64, name: "Joules".into() };
    let unit = unit.or(matches!(register, FreeRunning::Energy(_)).then_some(joules));
    Ok(Found { unit, ..Found::new(source, modifiers) })
}

/// `duration_time`, `user_time` or `system_time`, if that is what the event is.
pub(super) fn tool(spec: &Spec<'_>) -> Option<Result<Vec<ResolvedEvent>, EventError>> {
    let tools = [
        ("duration_time", ToolEvent::Duration),
        ("user_time", ToolEvent::User),
        ("system_time", ToolEvent::System),
    ];
    let name = spec.name().as_str();
    let (_, tool) = tools.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
    (spec.syntax() == Syntax::Perf).then(|| {
        // perf takes modifiers here, and they change nothing.
        spec.modifiers()?;
        let mut event =
            ResolvedEvent::new(spec.label().unwrap_or(spec.text().as_str()), Vec::new());
        event.tool = Some(tool);
        event.unit = Some(Unit { scale: 1.0, name: "ns".into() });
        let message =
            format!("`{name}` is a time that `pmukit stat` takes, and no counter's event");
        event.unavailable = Some(Failure::new(Cause::NoSuchEvent, message));
        Ok(vec![event])
    })
}

/// `mem:ADDRESS`, if that is what the event is.
pub(super) fn breakpoint(spec: &Spec<'_>) -> Option<Result<Found, EventError>> {
    Some(spec.as_breakpoint()?.map(|(encoding, modifiers)| {
        let mut source = Source::new("breakpoint".into(), SourceKind::Software);
        source.perf = Some(encoding);
        Found::new(source, modifiers)
    }))
}

/// Where tracefs lists the subsystems, if it can be read.
pub(super) fn tracepoint_folder(target: &Target) -> Option<&'static str> {
    let kernel = target.kernel.as_ref()?;
    let folders = ["kernel/tracing/events", "kernel/debug/tracing/events"];
    folders.into_iter().find(|folder| !kernel.list(folder).is_empty())
}

pub(super) fn tracepoint_source(id: u64) -> Source {
    let mut source = Source::new("tracepoint".into(), SourceKind::Software);
    source.perf = Some(PerfEncoding::new(PerfType::TRACEPOINT, id));
    source
}

/// `subsystem:name`, if that is what the event is.
pub(super) fn tracepoint(target: &Target, spec: &Spec<'_>) -> Option<Result<Found, EventError>> {
    let (name, rest) = spec.as_tracepoint()?;
    let subsystem = spec.name().as_str();
    let list = |folder: &str| target.kernel.as_ref().map(|it| it.list(folder)).unwrap_or_default();
    let has = |folder: &str, entry: &str| list(folder).iter().any(|known| known == entry);
    let events = tracepoint_folder(target);
    let folder =
        events.filter(|events| has(events, subsystem)).map(|it| format!("{it}/{subsystem}"));
    let is_pattern = subsystem.starts_with('*');
    if folder.is_none() && !is_pattern && !TRACEPOINT_SUBSYSTEMS.contains(&subsystem) {
        return None;
    }
    let id = folder
        .filter(|folder| has(folder, name.as_str()))
        .map(|folder| target.kernel.as_ref()?.read(&format!("{folder}/{}/id", name.as_str())));
    Some(rest.modifiers().and_then(|modifiers| {
        let event = spec.text();
        let Some(id) = id.as_ref().and_then(|id| id.as_ref()?.parse().ok()) else {
            return Err(if events.is_some() && id.is_none() {
                event
                    .error(Kind::Unavailable, format_args!("this kernel has no tracepoint {event}"))
            } else {
                let message =
                    format_args!("{event} needs tracefs, which is not mounted or not readable");
                event.error(Kind::Unavailable, message)
            });
        };
        Ok(Found::new(tracepoint_source(id), modifiers))
    }))
}
