//! Whether a description suits a CPU, and which of its cores gets which events. A code from the
//! wrong table still counts something, so a doubt is an error.

use pmukit_core::table::{EventTable, TableBuilder};
use pmukit_core::{CoreType, CpuIdentity, EventFlags, Family, Pmu, X86Vendor};

use super::{Architecture, Document, Format, TableError, origin};
use crate::{Core, Target};

pub(super) fn check_architecture(document: &Document, target: &Target) -> Result<(), TableError> {
    let Some(core) = target.cores().first() else { return Ok(()) };
    let named = || architecture(&origin::of_likwid_table(document)?.cores().next()?.0);
    let described = match document.architecture().or_else(named) {
        Some(described) if !suits(described, architecture(&core.pmu)) => described.to_string(),
        _ if document.events().is_empty() => return Ok(()),
        _ if core.pmu.family == Family::NetBurst && document.format() != Format::OProfile => {
            "no ESCRs".into()
        }
        _ => match (groups_of(&core.pmu), document.groups().is_empty()) {
            (Some(true), true) => "no POWER groups".into(),
            (Some(false), false) => "POWER groups".into(),
            (Some(_), _) if is_other_generation(document, &core.pmu) => {
                "another POWER processor".into()
            }
            _ => return Ok(()),
        },
    };
    Err(TableError::WrongCpu { path: document.path().into(), described, cpu: target.name().into() })
}

fn architecture(pmu: &Pmu) -> Option<Architecture> {
    Some(match (pmu.family, pmu.identity) {
        (Family::NetBurst, _) => Architecture::NetBurst,
        (Family::Intel { .. } | Family::P6, _) => Architecture::Intel,
        (Family::Amd, _) => Architecture::Amd,
        (Family::Arm, _) | (_, Some(CpuIdentity::Arm { .. })) => Architecture::Arm,
        (Family::Other, Some(CpuIdentity::X86(x86))) if x86.vendor == X86Vendor::INTEL => {
            Architecture::Intel
        }
        (Family::P5 | Family::WinChipC6 | Family::WinChip2 | Family::ViaC3, _)
        | (_, Some(CpuIdentity::X86(_))) => Architecture::X86,
        (_, Some(CpuIdentity::Power { .. })) => Architecture::Power,
        _ => return groups_of(pmu).map(|_| Architecture::Power),
    })
}

fn suits(described: Architecture, cpu: Option<Architecture>) -> bool {
    use Architecture::{Amd, Intel, NetBurst, X86};
    match cpu {
        Some(cpu) => cpu == described || described == X86 && matches!(cpu, Intel | Amd),
        None => !matches!(described, Intel | NetBurst | Amd | X86),
    }
}

/// Whether a POWER processor counts in ready-made groups. `None` for other processors.
fn groups_of(pmu: &Pmu) -> Option<bool> {
    use Family::*;
    match pmu.family {
        Ppc970 | Power4 | Power5 | Power5Plus | Power6 | Power7 | Pa6t => Some(true),
        Power8 | Power9 | Power10 => Some(false),
        _ => None,
    }
}

/// Whether a POWER description or its folder is named after another generation, or uses PMC7 or PMC8
/// on a processor without them.
fn is_other_generation(document: &Document, pmu: &Pmu) -> bool {
    let named = || origin::of_likwid_table(document).or_else(|| origin::of_folder(document));
    let named_family = || Some(named()?.cores().next()?.0.family);
    let mut members = document.groups().iter().flat_map(|group| &group.members);
    named_family().is_some_and(|family| family != pmu.family)
        || members.any(|(counter, _)| counter.number() >= 6 && !pmu.counters.contains(*counter))
}

/// Drops the architectural events that this machine's CPUID says that it lacks.
pub(super) fn drop_absent_events(document: &mut Document, target: &Target) {
    const ARCHITECTURAL_LEAF: u32 = 0xa;
    let is_intel = |core: &Core| matches!(core.pmu.family, Family::Intel { .. });
    let this_machine = target.sysfs.is_some() && target.cores().iter().all(is_intel);
    let Some(cpuid) = pmukit_x86::cpuid::native().filter(|_| this_machine) else { return };
    if cpuid(0, 0).eax >= ARCHITECTURAL_LEAF {
        let absent = cpuid(ARCHITECTURAL_LEAF, 0).ebx;
        let is_absent = |bit: u8| absent.checked_shr(bit.into()).is_some_and(|bits| bits & 1 == 1);
        document.retain_events(|event| !event.absent_if_cpuid_bit.is_some_and(is_absent));
    }
}

/// The new table of each core that `document` describes, by the core's position.
pub(super) fn tables(
    document: &Document,
    target: &Target,
) -> Result<Vec<(usize, EventTable)>, TableError> {
    let cores =
        target.cores().iter().enumerate().filter(|(_, core)| describes(document, target, core));
    let tables: Vec<_> =
        cores.map(|(position, core)| (position, table_for(document, core))).collect();
    if !tables.is_empty() {
        return Ok(tables);
    }
    let path = document.path().into();
    if document.core_pmus().is_empty() {
        let choices: Vec<_> = target.cores().iter().map(kernel_name).collect();
        return Err(TableError::WhichCore { path, choices: choices.join(", ") });
    }
    let described = "a hybrid processor".into();
    Err(TableError::WrongCpu { path, described, cpu: target.name().into() })
}

/// Whether `document` holds the events of `core`, which is one of `target`'s.
pub(super) fn describes(document: &Document, target: &Target, core: &Core) -> bool {
    match document.core_pmus() {
        pmus if pmus.is_empty() => {
            only_core(document, target.cores()).is_some_and(|only| std::ptr::eq(only, core))
        }
        pmus => pmus.contains(kernel_name(core)),
    }
}

/// What Linux's files call this type of core, even when it is the target's only one.
pub(super) fn kernel_name(core: &Core) -> &str {
    match (&*core.perf_name, core.pmu.core_type.map(|core| core.kind)) {
        ("cpu", Some(CoreType::CORE)) => "cpu_core",
        ("cpu", Some(CoreType::ATOM)) => "cpu_atom",
        (name, _) => name,
    }
}

/// The core that a description of a single type of core is for, by the description's name.
fn only_core<'a>(document: &Document, cores: &'a [Core]) -> Option<&'a Core> {
    if let [only] = cores {
        return Some(only);
    }
    let name = document.path().file_name()?.to_string_lossy().to_lowercase();
    let only = |is_meant: &dyn Fn(&Core) -> bool| {
        let mut meant = cores.iter().filter(|core| is_meant(core));
        meant.next().filter(|_| meant.next().is_none())
    };
    // Intel names its big cores after coves, and its small ones after mountains and wolves.
    let kind_in_name = |core: &Core| match kernel_name(core) {
        "cpu_core" => name.contains("cove"),
        "cpu_atom" | "cpu_lowpower" => name.contains("mont") || name.contains("wolf"),
        _ => false,
    };
    let design_in_name = |core: &Core| {
        let design = core.pmu.name.split_once('-').map(|(_, design)| design);
        design.is_some_and(|design| name.split(['_', '-', '.']).any(|word| word == design))
    };
    only(&|core| name.contains(kernel_name(core)))
        .or_else(|| only(&design_in_name))
        .or_else(|| only(&kind_in_name))
}

fn table_for(document: &Document, core: &Core) -> EventTable {
    let table = document.table_for(kernel_name(core));
    if core.pmu.family == Family::NetBurst { with_escrs(&table, &core.table) } else { table }
}

/// OProfile's Pentium 4 codes and counters are indices into its driver, not register values. The
/// real ones come from the built-in event of the same name, and an event without one is left out.
fn with_escrs(from_file: &EventTable, built_in: &EventTable) -> EventTable {
    let mut builder = TableBuilder::new();
    for (_, mut event) in from_file.iter() {
        let name = event.name.split_once('.').map_or(event.name, |(name, _)| name);
        let Some(known) = built_in.find(name).and_then(|id| built_in.get(id)) else { continue };
        let event_mask = event.selection.routes.first().map_or(0, |route| route.unit_mask);
        event.selection = known.selection;
        event.selection.routes.iter_mut().for_each(|route| route.unit_mask = event_mask);
        event.flags.set(EventFlags::NEEDS_MASK, event_mask == 0 && name == event.name);
        builder.add(event);
    }
    builder.build()
}
