//! From what the cores say to the best tables there are for them.

use alloc::borrow::ToOwned;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use core::cell::RefCell;

use pmukit_core::table::EventTable;
use pmukit_core::{
    CoreType, CounterSet, CpuIdentity, CpuSet, Family, PerfType, Pmu, SortedMap, X86Vendor,
};
use pmukit_tables::Cpu;
use pmukit_x86::cpuid::{self, CpuIdResult};

use crate::{Core, Encoder, Kernel, Knowledge, Target, UnknownCpu};

/// What one type of core says of itself.
#[derive(Clone, Debug, Default)]
pub struct Probe {
    /// The kernel's PMU for it, by name and type.
    pub kernel: Option<(String, PerfType)>,
    /// Its CPUs, if there are several types.
    pub cpus: Option<CpuSet>,
    /// Its model.
    pub identity: Option<CpuIdentity>,
    /// Its type, on a hybrid part.
    pub core_type: Option<CoreType>,
    /// Its counters, from CPUID.
    pub pmu: Option<Pmu>,
    /// The CPUID leaves that tell its encoder more.
    pub leaves: Option<Leaves>,
}

impl Probe {
    /// What CPUID says of the core that this runs on.
    pub fn by_cpuid(native: fn(u32, u32) -> CpuIdResult) -> Self {
        let leaves = Leaves { native, known: RefCell::default() };
        let identity = Some(cpuid::identity(&leaves.reader()));
        let (core_type, pmu) = (cpuid::core_type(&leaves.reader()), cpuid::pmu(&leaves.reader()));
        Self { identity, core_type, pmu, leaves: Some(leaves), ..Self::default() }
    }
}

/// CPUID with a memory, since a hypervisor takes microseconds over each leaf.
#[derive(Clone, Debug)]
pub struct Leaves {
    native: fn(u32, u32) -> CpuIdResult,
    known: RefCell<SortedMap<(u32, u32), CpuIdResult>>,
}

impl Leaves {
    fn reader(&self) -> impl cpuid::CpuIdReader {
        |leaf, subleaf| {
            let ask = || (self.native)(leaf, subleaf);
            *self.known.borrow_mut().or_insert_with((leaf, subleaf), ask)
        }
    }
}

/// The built-in model called `name`.
pub fn model(name: &str) -> Result<Cpu, UnknownCpu> {
    Target::named(name)?.cpu.ok_or_else(|| UnknownCpu { name: name.to_owned() })
}

/// The machine whose cores answered so, with the events of `assumed` if that is given.
pub fn target(probes: Vec<Probe>, kernel: Arc<dyn Kernel>, assumed: Option<Cpu>) -> Target {
    let mut names = Vec::new();
    let mut levels = Vec::new();
    let mut first_model = None;
    let mut cores = Vec::new();
    for probe in probes {
        let model = assumed.or_else(|| pmukit_tables::by_identity(probe.identity?));
        let (core, knowledge) = match model.and_then(|model| matching_core(model, &probe)) {
            Some((pmu, table)) => {
                first_model = first_model.or(model);
                (
                    as_found(pmu, table, &probe),
                    if assumed.is_some() { Knowledge::Assumed } else { Knowledge::Model },
                )
            }
            None => fallback(&probe),
        };
        // An assumption that went unused must not name the results.
        let model = model.filter(|_| assumed.is_none() || knowledge == Knowledge::Assumed);
        names
            .push(model.map_or_else(|| core.pmu.name.to_string(), |model| model.name().to_owned()));
        levels.push(knowledge);
        cores.push(core);
    }
    if cores.len() > 1 && cores.iter().all(|core| core.perf_name == "cpu") {
        crate::target::name_core_types(&mut cores);
    }
    names.dedup();
    let knowledge = levels.into_iter().max_by_key(|&level| level as u8).unwrap_or(Knowledge::Raw);
    Target {
        knowledge,
        cpu: first_model,
        kernel: Some(kernel),
        ..Target::from_cores(names.join("+"), cores)
    }
    .with_declared_events()
}

/// A CPU that is known only by its identity.
pub(crate) fn architectural(identity: CpuIdentity) -> Option<Target> {
    let (core, knowledge) = fallback(&Probe { identity: Some(identity), ..Probe::default() });
    (knowledge == Knowledge::Architectural)
        .then(|| Target { knowledge, ..Target::from_cores(identity.to_string(), vec![core]) })
}

/// The core of `model` that `probe` is. A guess would give another core's codes, so there is none.
fn matching_core(model: Cpu, probe: &Probe) -> Option<(Pmu, EventTable)> {
    let kind = match probe.kernel.as_ref().map(|(name, _)| name.as_str()) {
        Some("cpu_core") => Some(CoreType::CORE),
        Some("cpu_atom") => Some(CoreType::ATOM),
        _ => None,
    };
    let kind = probe.core_type.map(|core| core.kind).or(kind);
    let only = |fits: &dyn Fn(Option<CoreType>) -> bool| {
        let mut fitting = model.cores().filter(|(pmu, _)| fits(pmu.core_type));
        fitting.next().filter(|_| fitting.next().is_none())
    };
    only(&|core| core.is_none() || core == probe.core_type)
        .or_else(|| only(&|core| kind.is_none() || core.map(|core| core.kind) == kind))
}

/// The model's core with the counters that this machine really has.
fn as_found(mut pmu: Pmu, table: EventTable, probe: &Probe) -> Core {
    let mut smt = true;
    if let Some(found) = &probe.pmu {
        smt = pmu.counters_without_smt.is_none()
            || found.counters.general().len() <= pmu.counters.general().len();
        // OProfile's half of a Pentium 4, say, is a choice rather than a property of the machine.
        (pmu.family, pmu.counters, pmu.counters_without_smt) = (found.family, found.counters, None);
    }
    pmu.identity = probe.identity;
    let mut core = Core::new(pmu, table);
    if let Encoder::X86(x86) = core.encoder {
        let x86 = x86.with_smt(smt);
        core.encoder = Encoder::X86(match probe.leaves.as_ref().filter(|_| probe.pmu.is_some()) {
            Some(leaves) => x86.with_cpuid(&leaves.reader()),
            None => x86,
        });
    }
    if let Some((name, perf_type)) = &probe.kernel {
        (core.perf_name, core.perf_type) = (name.clone().into(), *perf_type);
    }
    core.cpus.clone_from(&probe.cpus);
    core
}

/// An unknown model gets its architecture's events, else the kernel's, else none.
fn fallback(probe: &Probe) -> (Core, Knowledge) {
    let is_arm_v8 = probe
        .kernel
        .as_ref()
        .is_some_and(|(name, _)| name.starts_with("armv8") || name.starts_with("armv9"));
    // The fewest counters that such a CPU has. Where the guess is wrong, the kernel's word counts.
    let (family, counters) = match (&probe.pmu, probe.identity) {
        (Some(found), _) => (found.family, found.counters),
        (_, Some(CpuIdentity::X86(x86))) if x86.vendor == X86Vendor::INTEL && x86.family >= 6 => {
            (Family::Intel { version: 2 }, CounterSet::first(2, 3))
        }
        (_, Some(CpuIdentity::X86(x86)))
            if [X86Vendor::AMD, X86Vendor::HYGON].contains(&x86.vendor) && x86.family >= 6 =>
        {
            (Family::Amd, CounterSet::first(4, 0))
        }
        (_, Some(CpuIdentity::Arm { .. })) if is_arm_v8 || probe.kernel.is_none() => {
            (Family::Arm, CounterSet::first(4, 1))
        }
        (_, None) if is_arm_v8 => (Family::Arm, CounterSet::first(4, 1)),
        _ => (Family::Other, CounterSet::first(2, 0)),
    };
    let table = pmukit_tables::architectural(family);
    let knowledge = match (&table, &probe.kernel) {
        (Some(_), _) => Knowledge::Architectural,
        (None, Some(_)) => Knowledge::Kernel,
        (None, None) => Knowledge::Raw,
    };
    let name = probe.identity.map_or("unknown".into(), |identity| identity.to_string().into());
    let mut pmu = Pmu::new(name, family, counters);
    pmu.core_type = probe.core_type;
    (as_found(pmu, table.unwrap_or_default(), probe), knowledge)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn probe(identity: &str, kernel: Option<&str>) -> Probe {
        let kernel = kernel.map(|name| (name.to_owned(), PerfType(10)));
        Probe { identity: identity.parse().ok(), kernel, ..Probe::default() }
    }

    fn detect(probes: Vec<Probe>, assumed: Option<&str>) -> Target {
        target(
            probes,
            Arc::new(Vec::<(&str, &str)>::new()),
            assumed.and_then(pmukit_tables::by_name),
        )
    }

    fn code(core: &Core, name: &str) -> Option<(u64, u32)> {
        let route = core.table.get(core.table.find(name)?)?.selection.routes[0];
        Some((route.code, route.unit_mask))
    }

    #[test]
    fn each_core_type_gets_its_own_table() {
        let alder_lake =
            ["cpu_core", "cpu_atom"].map(|name| probe("GenuineIntel-6-97", Some(name)));
        let target = detect(alder_lake.into(), None);
        let [big, small] = target.cores() else { panic!("{target:?}") };
        assert_eq!((target.knowledge(), &*small.perf_name), (Knowledge::Model, "cpu_atom"));
        // Intel's files give this event different codes on Golden Cove and on Gracemont.
        assert_eq!(code(big, "BR_INST_RETIRED.COND"), Some((0xc4, 0x11)));
        assert_eq!(code(small, "BR_INST_RETIRED.COND"), Some((0xc4, 0x7e)));
    }

    #[test]
    fn types_of_core_under_one_driver_keep_their_names_and_plain_generic_codes() {
        let probes = [CoreType::CORE, CoreType::ATOM].map(|kind| Probe {
            core_type: Some(CoreType { kind, native_model: 1 }),
            ..probe("GenuineIntel-6-97", Some("cpu"))
        });
        let events = detect(probes.into(), None).resolve("instructions", Default::default());
        let sources = &events.unwrap()[0].sources;
        let codes = Vec::from_iter(sources.iter().map(|it| (&*it.pmu, it.perf.unwrap().config)));
        assert_eq!(codes, [("cpu_core", 1), ("cpu_atom", 1)]);
    }

    #[test]
    fn an_arm_core_has_the_common_events_that_its_kernel_lists() {
        let files = [
            ("type", "10"),
            ("events/cpu_cycles", "event=0x0011"),
            ("events/pc_write_retired", "event=0x000c"),
            ("events/l2d_cache", "event=0x0016"),
            ("caps/slots", "0x00000005"),
        ];
        let resolve = |files: &[(&str, &str)], name| {
            let path = |file| alloc::format!("bus/event_source/devices/armv8_pmuv3/{file}");
            let kernel = Vec::from_iter(files.iter().map(|it| (path(it.0), it.1.to_owned())));
            let v1 = vec![probe("midr-410fd400", Some("armv8_pmuv3"))];
            let events = target(v1, Arc::new(kernel), None).resolve(name, Default::default());
            let request = events.unwrap()[0].sources.first().and_then(|source| source.request);
            request.map(|request| request.selection.routes[0].code)
        };
        for (name, code) in [
            ("l2d_cache", Some(0x16)),
            ("l3d_cache", None),
            ("stall_slot", None),
            ("l1d_cache_rd", Some(0x40)),
            ("r2b", Some(0x2b)),
            ("branches", Some(0x0c)),
        ] {
            assert_eq!(resolve(&files, name), code, "{name}");
        }
        // An older kernel has no name for it, whether or not the core has it.
        assert_eq!(resolve(&files[..4], "stall_slot"), Some(0x3f));
    }

    #[test]
    fn a_hybrid_model_whose_core_type_is_hidden_gets_no_guessed_table() {
        let target = detect(vec![probe("GenuineIntel-6-97", Some("cpu"))], None);
        assert_eq!(target.knowledge(), Knowledge::Architectural);
    }

    #[test]
    fn an_assumed_model_that_has_no_table_for_the_core_does_not_name_it() {
        let target = detect(vec![probe("GenuineIntel-6-FE", Some("cpu"))], Some("alderlake"));
        assert_eq!(target.knowledge(), Knowledge::Architectural);
        assert!(target.name().starts_with("GenuineIntel-6-FE"), "{}", target.name());
    }

    #[test]
    fn an_unknown_model_falls_back_and_says_how_far() {
        for (identity, kernel, knowledge) in [
            ("GenuineIntel-6-FE", Some("cpu"), Knowledge::Architectural),
            ("midr-7f0f1230", Some("armv8_pmuv3"), Knowledge::Architectural),
            ("midr-610f0220", Some("apple_icestorm_pmu"), Knowledge::Kernel),
            ("pvr-0fff0100", Some("cpu"), Knowledge::Kernel),
            ("pvr-0fff0100", None, Knowledge::Raw),
        ] {
            assert_eq!(
                detect(vec![probe(identity, kernel)], None).knowledge(),
                knowledge,
                "{identity}"
            );
        }
        let intel = detect(vec![probe("GenuineIntel-6-FE", Some("cpu"))], None);
        assert_eq!(code(&intel.cores()[0], "BR_INST_RETIRED.ALL_BRANCHES"), Some((0xc4, 0)));
    }

    #[test]
    fn treating_a_cpu_as_another_model_is_labelled() {
        let target = detect(vec![probe("AuthenticAMD-99-1", Some("cpu"))], Some("zen3"));
        assert_eq!((target.name(), target.knowledge()), ("zen3", Knowledge::Assumed));
        assert_eq!(target.identity().unwrap().to_string(), "AuthenticAMD-99-1");
        assert_eq!(code(&target.cores()[0], "ex_ret_instr"), Some((0xc0, 0)));
    }
}
