//! The built-in catalogue against the upstream lists, map files and tables that describe the same
//! CPUs.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use pmukit_conformance::{read_tsv, reference_data};
use pmukit_core::table::EventTable;
use pmukit_core::{
    CounterSet, CpuIdentity, Event, EventFlags, Family, Request, X86Identity, X86Vendor,
};
use pmukit_events::files::{MapFile, load};
use pmukit_tables::{Cpu, by_identity, by_name, cpus};
use pmukit_x86::X86Pmu;

fn cpu(name: &str) -> Cpu {
    by_name(name).unwrap_or_else(|| panic!("no CPU is called {name}"))
}

fn table(name: &str) -> EventTable {
    cpu(name).cores().next().unwrap().1
}

fn row<'a>(table: &'a EventTable, name: &str) -> Option<Event<'a>> {
    table.get(table.find(name)?)
}

#[track_caller]
fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}

#[test]
fn every_oprofile_type_has_its_counters_and_default_event() {
    let Some(data) = reference_data() else { return };
    let mut seen = BTreeSet::new();
    // Where the versions disagree the older one, which comes first, is right about the hardware.
    let mut types = read_tsv(data.join("upstream/oprofile-cpus.tsv"));
    types.retain(|line| seen.insert(line["cpu"].clone()));
    assert_eq!(types.iter().filter(|line| line["version"] == "2008").count(), 51);
    for line in types {
        let name = line["cpu"].as_str();
        let (pmu, _) = cpu(name).cores().next().unwrap();
        let listed: usize = line["counters"].parse().unwrap();
        let expected = match name {
            // OProfile's driver offers only some.
            "i386/p4" | "i386/p4-ht" => 18,
            // OProfile asks CPUID, or counts four although the part has two.
            "i386/arch_perfmon" | "i386/knightslanding" => 2,
            // OProfile gives the number with Hyper-Threading off.
            "i386/sandybridge" | "i386/ivybridge" => listed / 2,
            _ => listed,
        };
        assert_eq!(pmu.counters.general().len(), expected, "{name}");

        let default = cpu(name).default_event();
        let ours =
            default.map(|d| [d.name.into(), format!("{:#x}", d.unit_mask), d.period.to_string()]);
        let columns = ["default_event", "default_unit_mask", "default_period"];
        let theirs = Some(columns.map(|column| line[column].clone())).filter(|d| d[0] != "-");
        assert_eq!(ours, theirs, "{name}");
    }
}

#[test]
fn every_event_name_of_2008_is_known() {
    let Some(data) = reference_data() else { return };
    let mut missing = Vec::new();
    for line in read_tsv(data.join("upstream/oprofile-cpus.tsv")) {
        let name = &line["cpu"];
        let file = data.join("upstream/oprofile/2008/events").join(name).join("events");
        if line["version"] != "2008" || name == "timer" {
            continue;
        }
        let table = table(name);
        let text = String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        let events = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        let names =
            events.filter_map(|l| l.split_whitespace().find_map(|w| w.strip_prefix("name:")));
        missing.extend(names.filter(|e| table.find(e).is_none()).map(|e| format!("{name} {e}")));
    }
    assert_none(&missing);
}

fn x86_identities(vendor: X86Vendor, families: &[u16]) -> Vec<CpuIdentity> {
    let mut identities = Vec::new();
    for &family in families {
        for (model, stepping) in (0..=u8::MAX).flat_map(|model| [(model, 4), (model, 5)]) {
            let stepping = Some(stepping);
            identities.push(CpuIdentity::X86(X86Identity { vendor, family, model, stepping }));
        }
    }
    identities
}

/// The rows of `file` whose values are not those of `table`.
fn differences(file: &Path, table: &EventTable) -> Vec<String> {
    let upstream = load(file).unwrap().table();
    let differs = |(_, event): &(_, Event<'_>)| {
        let Some(ours) = row(table, event.name) else { return true };
        let mut selection = ours.selection;
        // Arm's files do not mention the cycle counter.
        if event.selection.routes.counters() == CounterSet::ANY_GENERAL {
            selection.routes.iter_mut().for_each(|route| route.counters = route.counters.general());
        }
        selection != event.selection || ours.flags.contains(EventFlags::ALIAS)
    };
    upstream
        .iter()
        .filter(differs)
        .map(|(_, e)| format!("{}: {}", file.display(), e.name))
        .collect()
}

#[test]
fn intels_map_file_leads_to_the_same_events() {
    let Some(data) = reference_data() else { return };
    let perfmon = data.join("upstream/intel");
    let map = MapFile::load(perfmon.join("mapfile.csv")).unwrap();
    let (mut compared, mut faults) = (BTreeSet::new(), Vec::new());
    for identity in x86_identities(X86Vendor::INTEL, &[6, 18]) {
        for line in map.matching(identity).filter(|l| l.kind.ends_with("core")) {
            let file = perfmon.join(&line.path);
            if line.kind == "uncore" || line.kind == "offcore" || !file.exists() {
                continue;
            }
            let mut cores = by_identity(identity).unwrap_or_else(|| panic!("{identity}")).cores();
            let (pmu, table) = cores.find(|(pmu, _)| pmu.core_type == line.core_type).unwrap();
            if compared.insert((pmu.name.clone(), file.clone())) {
                faults.extend(differences(&file, &table));
                let used = load(&file).unwrap().table();
                let used = used.iter().flat_map(|(_, e)| e.selection.routes.counters().iter());
                assert_eq!(pmu.counters, used.collect(), "{}", pmu.name);
            }
        }
    }
    assert!(compared.len() >= 42);
    assert_none(&faults);
}

#[test]
fn linuxs_map_files_lead_to_the_same_events() {
    let Some(data) = reference_data() else { return };
    let arch = data.join("upstream/linux/tools/perf/pmu-events/arch");
    let map = |name: &str| MapFile::load(arch.join(name).join("mapfile.csv")).unwrap();
    let arm = map("arm64").rows().iter().map(|line| line.pattern.parse().unwrap()).collect();
    let power = (0..=0xff).map(|version| CpuIdentity::Power { pvr: version << 16 | 0x200 });
    // Linux 6.12 takes all of family 1Ah for Zen 5, and later versions do not.
    let mut amd = x86_identities(X86Vendor::AMD, &[23, 25]);
    // Its map file also takes Trento for Zen 4, where its kernel knows better.
    let is_trento = |id: &CpuIdentity| matches!(id, CpuIdentity::X86(cpu) if cpu.family == 25 && cpu.model >> 4 == 3);
    assert!(
        amd.extract_if(.., |id| is_trento(id)).all(|id| by_identity(id).unwrap().name() == "zen3")
    );
    amd.extend(
        ["AuthenticAMD-26-2-1", "AuthenticAMD-26-44-0"]
            .map(|id| id.parse::<CpuIdentity>().unwrap()),
    );

    let (mut compared, mut faults) = (BTreeSet::new(), Vec::new());
    for (name, identities) in [("arm64", arm), ("powerpc", power.collect()), ("x86", amd)] {
        let map = map(name);
        for identity in identities {
            let folders = map.matching(identity).map(|l| arch.join(name).join(&l.path));
            for folder in folders.filter(|folder| folder.exists()) {
                let cpu = by_identity(identity).unwrap_or_else(|| panic!("{identity}"));
                if compared.insert((cpu.name(), folder.clone())) {
                    faults.extend(differences(&folder, &table(cpu.name())));
                }
            }
        }
    }
    assert!(compared.len() >= 33);
    // Linux's masks for Zen 5's five types of operand select no operation, and are corrected.
    let is_corrected = |fault: &mut String| fault.contains("amdzen5: fp_ret_sse_avx_ops.");
    assert_eq!(faults.extract_if(.., is_corrected).count(), 5);
    assert_none(&faults);
}

#[test]
fn every_libpfm_cpu_of_the_vectors_has_a_table() {
    let Some(data) = reference_data() else { return };
    for file in fs::read_dir(data.join("vectors/libpfm4-encodings")).unwrap() {
        let path = file.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        assert!(!table(name).is_empty(), "{name}");
    }
}

#[test]
fn every_x86_event_can_be_counted_alone() {
    let mut faults = Vec::new();
    for (pmu, table) in cpus().flat_map(|cpu| cpu.cores()) {
        let Some(x86) = X86Pmu::new(&pmu) else { continue };
        for (_, event) in table.iter().filter(|(_, e)| !e.flags.contains(EventFlags::NEEDS_MASK)) {
            let is_perf_metric = matches!(pmu.family, Family::Intel { .. })
                && event.selection.routes.counters().is_empty();
            let placed = x86.place(&[Request::from(event.selection)], CounterSet::EMPTY);
            if let (Err(error), false) = (placed, is_perf_metric) {
                faults.push(format!("{} {}: {error}", pmu.name, event.name));
            }
        }
    }
    assert_none(&faults);
}
