//! The built-in tables against what the manuals say, and against themselves.

#![cfg(feature = "all")]

use pmukit_core::table::EventTable;
use pmukit_core::{Event, EventFlags, Family};
use pmukit_tables::{architectural, by_identity, by_name, cpus};

fn table(cpu: &str) -> EventTable {
    by_name(cpu).unwrap_or_else(|| panic!("no CPU {cpu}")).cores().next().unwrap().1
}

fn row<'a>(table: &'a EventTable, name: &str) -> Event<'a> {
    table.find(name).and_then(|id| table.get(id)).unwrap_or_else(|| panic!("no event {name}"))
}

/// `expected` is each route as `code/unit mask [register] on counters`.
#[track_caller]
fn check(cpu: &str, event: &str, expected: &str) {
    let (pmu, table) = by_name(cpu).unwrap().cores().next().unwrap();
    let selection = row(&table, event).selection;
    let routes = selection.routes.iter().map(|route| {
        let register = route.register.map(|register| format!(" {register}")).unwrap_or_default();
        let counters = route.counters & pmu.counters;
        format!("{:x}/{:x}{register} on {counters}", route.code, route.unit_mask)
    });
    assert_eq!(routes.collect::<Vec<_>>().join("; "), expected, "{cpu} {event}");
}

#[test]
fn well_known_events_have_their_manuals_codes() {
    check("skx", "LONGEST_LAT_CACHE.MISS", "2e/41 on 0-3");
    check("skx", "INST_RETIRED.ANY", "c0/0 on fixed 0");
    check("nhm", "CPU_CLK_UNHALTED.THREAD", "3c/0 on fixed 1");
    check("snb_ep", "CPU_CLK_UNHALTED.THREAD_ANY", "3c/0 on fixed 1");
    check("icx", "TOPDOWN.SLOTS", "0/4 on fixed 3");
    check("spr", "OCR.DEMAND_DATA_RD.ANY_RESPONSE", "2a/1 0x1a6 on 0-3; 2b/1 0x1a7 on 0-3");
    check("adl_grt", "OCR.DEMAND_DATA_RD.ANY_RESPONSE", "b7/1 0x1a6 on 0-5; b7/2 0x1a7 on 0-5");
    check("zen2", "ex_ret_instr", "c0/0 on 0-5");
    check("neoverse-n1", "INST_RETIRED", "8/0 on 0-5");
    check("cortex-a53", "CPU_CYCLES", "11/0 on 0-5, fixed 0");
    check("power9", "PM_RUN_INST_CMPL", "400fa/0 on 0-5");
    check("p4", "instr_retired.NBOGUSNTAG", "2/1 0x3b8 on 12-13,16; 2/1 0x3b9 on 14-15,17");
}

#[test]
fn other_tools_names_get_the_hardwares_limits() {
    check("amd64_fam19h_zen4", "RETIRED_INSTRUCTIONS", "c0/0 on 0-5");
    check("gnr", "UNHALTED_CORE_CYCLES", "3c/0 on 0-7");
    check("core2", "UNHALTED_REFERENCE_CYCLES", "0/3 on fixed 2");
    check("core2", "MUL", "12/0 on 1");
    check("core2", "MEM_LOAD_RETIRED.L2_MISS", "cb/4 on 0");
    check("piii", "FLOPS", "c1/0 on 0");
    check("amd15h", "CPU_CLK_UNHALTED", "76/0 on 0-2");
    check("hsw", "L1D_PEND_MISS.OCCURRENCES", "48/1 on 2");
    check("hsw", "OFFCORE_RESPONSE_1.DMND_RFO", "bb/1 0x1a7 on 0-3");
    check("i386/haswell", "LLC_MISSES", "2e/41 on 0-3");
}

#[test]
fn masks_of_independent_choices_keep_the_other_defaults() {
    // Intel's manual: bits 7:6 choose the core, 5:4 prefetches, 3:0 line states.
    let core2 = table("core2");
    let [invalid, all_states, both_cores] =
        ["L2_LD.I_STATE", "L2_LD.MESI", "L2_LD.BOTH_CORES"].map(|name| row(&core2, name));
    assert_eq!(invalid.selection.routes[0].unit_mask, 0b0111_0001);
    assert_eq!(invalid.mask_group, all_states.mask_group);
    assert_ne!(invalid.mask_group, both_cores.mask_group);
    assert!(all_states.flags.contains(EventFlags::DEFAULT_MASK));
    assert!(both_cores.flags.contains(EventFlags::EXCLUSIVE_MASK));
}

#[test]
fn oprofiles_default_mask_is_kept_where_libpfm_has_another() {
    let piii = table("piii");
    let is_marked = |(_, mask): &(_, Event<'_>)| mask.flags.contains(EventFlags::FALLBACK_MASK);
    let (_, any_agent) = piii.masks("BUS_TRAN_ANY").find(is_marked).unwrap();
    assert_eq!(any_agent.selection.routes[0].unit_mask, 0x20);
    assert_eq!(row(&piii, "BUS_TRAN_ANY").selection.routes[0].unit_mask, 0);
    assert!(!piii.masks("CPU_CLK_UNHALTED").any(|mask| is_marked(&mask)));
}

#[test]
fn identities_reach_their_cpus() {
    for (identity, expected) in [
        ("GenuineIntel-6-55-4", Some("skylakex")),
        ("GenuineIntel-6-55-7", Some("cascadelakex")),
        ("GenuineIntel-6-B7-1", Some("alderlake")),
        ("GenuineIntel-6-F-6", Some("core2")),
        ("GenuineIntel-15-4-1", Some("p4-prescott")),
        ("GenuineIntel-6-FE", None),
        ("AuthenticAMD-6-8", Some("k7")),
        ("AuthenticAMD-23-71-0", Some("zen2")),
        ("AuthenticAMD-25-61-2", Some("zen4")),
        ("AuthenticAMD-26-50", Some("zen6")),
        ("AuthenticAMD-26-30", None),
        ("AuthenticAMD-25-30", Some("zen3")),
        ("midr-413fd0c1", Some("neoverse-n1")),
        ("pvr-004e1202", Some("power9")),
        ("pvr-003b0201", Some("power5+")),
        ("pvr-003b0300", Some("power5++")),
    ] {
        let identity = identity.parse().unwrap();
        let cpu = by_identity(identity);
        assert_eq!(cpu.map(|cpu| cpu.name()), expected, "{identity}");
        let mut cores = cpu.into_iter().flat_map(|cpu| cpu.cores());
        assert!(cores.all(|(pmu, _)| pmu.identity == Some(identity)));
    }
}

#[test]
fn a_hybrid_part_has_its_big_core_first_and_names_for_each() {
    let cores = |name| by_name(name).unwrap().cores().map(|(pmu, _)| pmu.name).collect::<Vec<_>>();
    assert_eq!(cores("AlderLake"), ["alderlake-goldencove", "alderlake-gracemont"]);
    assert_eq!(cores("ADL_GRT"), ["alderlake-gracemont"]);
    assert_eq!(cores("arrowlake").len(), 3);
}

#[test]
fn unknown_models_have_their_architectures_events() {
    for (family, name, code) in [
        (Family::Intel { version: 9 }, "BR_MISP_RETIRED.ALL_BRANCHES", 0xc5),
        (Family::Amd, "RETIRED_INSTRUCTIONS", 0xc0),
        (Family::Arm, "INST_RETIRED", 0x08),
    ] {
        assert_eq!(row(&architectural(family).unwrap(), name).selection.routes[0].code, code);
    }
    assert!(architectural(Family::Power9).is_none());
}

#[test]
fn every_name_and_typical_identity_leads_back_to_its_cpu() {
    for cpu in cpus() {
        let cores: Vec<_> = cpu.cores().map(|(pmu, _)| pmu).collect();
        for name in cpu.aliases().chain([cpu.name()]) {
            let found = by_name(&name.to_ascii_uppercase()).unwrap();
            assert!(found.cores().all(|(pmu, _)| cores.contains(&pmu)), "{name}");
        }
        if let Some(identity) = cores[0].identity {
            assert_eq!(by_identity(identity).unwrap().name(), cpu.name());
        }
    }
    assert!(by_name("").is_none() && by_name("skylakeé").is_none());
}

#[test]
fn every_row_can_be_read_and_found() {
    for (pmu, table) in cpus().flat_map(|cpu| cpu.cores()) {
        let mut rows = 0;
        for (id, event) in table.iter() {
            assert_eq!(table.find(event.name), Some(id), "{} {}", pmu.name, event.name);
            rows += 1;
        }
        assert_eq!(rows, table.len(), "{}", pmu.name);
        for (counter, id) in table.groups().flat_map(|group| group.members()) {
            let event = table.get(id).unwrap();
            let counters = event.selection.routes.counters();
            assert!(counters.contains(counter), "{} {} on {counter}", pmu.name, event.name);
        }
    }
}
