//! Descriptions applied to targets. The environment's part is tested through the command line.

use std::fs;

use pmukit_core::Route;

use super::*;
use crate::Knowledge;

const ZERO: &str = "name:zero type:mandatory default:0x0\n\t0x0 None\n";
const INTEL: &str = r#"{"Events": [{"EventName": "MINE", "EventCode": "0x42", "Counter": "0,2",
    "CounterHTOff": "0,2,4", "BriefDescription": "My event."}]}"#;
const HYBRID: &str = r#"[{"EventName": "MINE", "EventCode": "0x42", "Unit": "cpu_atom"},
    {"EventName": "MINE", "EventCode": "0x43", "Unit": "cpu_core"}]"#;
const OPROFILE: &str = "event:0x42 counters:0 um:zero minimum:1 name:MINE : Mine\n";
const LIKWID: &str = "EVENT_MINE 0x42 PMC\nUMASK_MINE 0x00\n";
const MAPPINGS: &str = "event:0x42 mmcr0:0x0 mmcr1:0x1 mmcra:0x0\n";

/// Loads the first of `files`, for the CPU `cpu` or alone.
fn target(cpu: Option<&str>, files: &[(&str, &str)]) -> Result<Target, TableError> {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let path = root.path().join(files[0].0);
    match cpu {
        Some(cpu) => Target::named(cpu).unwrap().with_file(path),
        None => Target::from_file(path),
    }
}

fn route(core: &Core, name: &str) -> Option<Route> {
    Some(core.table.get(core.table.find(name)?)?.selection.routes[0])
}

#[test]
fn a_file_alone_has_the_counters_that_it_names() {
    let likwid = "EVENT_A 0x1 PMC\nUMASK_A 0x0\nEVENT_B 0x2 PMC2\nUMASK_B 0x0\nEVENT_C 0x0 FIXC1\nUMASK_C 0x0\n";
    for (text, expected) in [(INTEL, "0,2"), (likwid, "0-2, fixed 1"), (HYBRID, "0-31")] {
        let alone = target(None, &[("table", text)]).unwrap();
        assert_eq!(alone.cores()[0].pmu.counters.to_string(), expected);
    }
    let pmu = target(None, &[("table", INTEL)]).unwrap().cores()[0].pmu.clone();
    assert_eq!(pmu.counters_without_smt.unwrap().to_string(), "0,2,4");
}

#[test]
fn each_core_gets_the_events_that_are_its_own() {
    for (cpu, file, text, expected) in [
        (Some("skylake"), "any.json", INTEL, &[Some(0x42)][..]),
        (Some("alderlake"), "alderlake_gracemont_core.json", INTEL, &[None, Some(0x42)]),
        (Some("alderlake"), "nextlake_newcove_core.json", INTEL, &[Some(0x42), None]),
        (Some("alderlake"), "mine_cpu_atom.json", INTEL, &[None, Some(0x42)]),
        (Some("arrowlake"), "arrowlake_skymont_core.json", INTEL, &[None, Some(0x42)]),
        (Some("alderlake"), "both.json", HYBRID, &[Some(0x43), Some(0x42)]),
        (Some("adl_grt"), "both.json", HYBRID, &[Some(0x42)]),
        (None, "both.json", HYBRID, &[Some(0x43), Some(0x42)]),
    ] {
        let target = target(cpu, &[(file, text)]).unwrap();
        let codes = target.cores().iter().map(|core| Some(route(core, "mine")?.code));
        assert_eq!(codes.take(2).collect::<Vec<_>>(), expected, "{cpu:?} {file}");
        assert_eq!(target.knowledge(), Knowledge::File);
    }
}

#[test]
fn a_table_that_would_count_something_else_is_refused() {
    let oprofile = |folder: &str, mappings: bool| {
        let files = [("events", OPROFILE), ("unit_masks", ZERO), ("event_mappings", MAPPINGS)];
        let files = files.into_iter().take(if mappings { 3 } else { 2 });
        files.map(|(name, text)| (format!("{folder}/{name}"), text)).collect::<Vec<_>>()
    };
    let one = |name: &str, text| vec![(name.to_owned(), text)];
    let plain = r#"[{"EventName": "e", "EventCode": "0x1"}]"#;
    for (cpu, files, words) in [
        ("zen3", one("a.json", INTEL), "describes Intel x86"),
        ("neoverse-n1", one("a.json", INTEL), "describes Intel x86"),
        ("mips/r10000", one("a.json", INTEL), "describes Intel x86"),
        ("skylake", one("arch/arm64/cpu/a.json", plain), "describes Arm"),
        ("skylake", one("arch/x86/amdzen9/a.json", plain), "describes AMD"),
        ("skylake", one("a.json", HYBRID), "describes a hybrid"),
        ("alderlake", one("a.json", INTEL), "one of cpu_core, cpu_atom in its name"),
        ("p4", one("a.json", plain), "no ESCRs"),
        ("core2", oprofile("i386/p4", false), "describes the Pentium 4"),
        ("power9", oprofile("cpu", true), "describes POWER groups"),
        ("power5", oprofile("cpu", false), "describes no POWER groups"),
        ("power5", oprofile("ppc64/power6", true), "another POWER processor"),
        ("power9", one("power8/a.json", plain), "another POWER processor"),
        ("power9", one("perfmon_power8_events.txt", LIKWID), "another POWER processor"),
        ("skylake", one("perfmon_a57_events.txt", LIKWID), "describes Arm"),
        (
            "skylake",
            one("a.json", r#"[{"EventName": "e", "EventCode": "x"}]"#),
            "a.json:1: expected",
        ),
        ("skylake", one("mapfile.csv", "A,v1,a,core\n"), "no events or metrics"),
    ] {
        let files: Vec<_> = files.iter().map(|(path, text)| (&**path, *text)).collect();
        let message = target(Some(cpu), &files).unwrap_err().to_string();
        assert!(message.contains(words), "{cpu}: {message}");
    }
}

#[test]
fn a_file_of_metrics_leaves_the_events_alone() {
    let metrics = r#"[{"MetricName": "m", "MetricExpr": "1"}]"#;
    let zen = target(Some("zen3"), &[("m.json", metrics)]).unwrap();
    assert!(route(&zen.cores()[0], "ex_ret_instr").is_some());
    assert_eq!((zen.knowledge(), zen.file().unwrap().metrics().len()), (Knowledge::Model, 1));
}

#[test]
fn oprofiles_pentium_4_indices_never_reach_a_register() {
    let events = "event:0x01 counters:3,7 um:taken minimum:1 name:BRANCH_RETIRED :\n\
                  event:0x02 counters:3,7 um:taken minimum:1 name:UNHEARD_OF :\n";
    let masks = "name:taken type:bitmask default:0x0c\n\t0x04 a\n\t0x08 b\n";
    let p4 =
        target(Some("p4"), &[("i386/p4/events", events), ("i386/p4/unit_masks", masks)]).unwrap();
    // The SDM gives branch_retired event select 6, on MSR_CRU_ESCR2.
    let branches = route(&p4.cores()[0], "branch_retired").unwrap();
    assert_eq!((branches.code, branches.unit_mask, branches.register.unwrap().0), (6, 0x0c, 0x3cc));
    assert_eq!(route(&p4.cores()[0], "unheard_of"), None);
}

#[test]
fn a_loaded_file_describes_its_own_events() {
    let skylake = target(Some("skylake"), &[("a.json", INTEL)]).unwrap();
    let descriptions = skylake.descriptions().unwrap();
    assert_eq!(descriptions.get(&skylake.cores()[0], "mine").unwrap().summary, "My event.");
}

#[test]
fn an_included_folder_does_not_decide_the_power_generation() {
    let files = [
        ("ppc64/power9/events", "include:ppc64/power8\n"),
        ("ppc64/power9/unit_masks", ZERO),
        ("ppc64/power8/events", OPROFILE),
    ];
    assert!(route(&target(Some("power9"), &files).unwrap().cores()[0], "mine").is_some());
}

#[test]
fn a_list_of_all_32_counters_is_not_taken_for_no_list() {
    let all = (0..32).map(|n| n.to_string()).collect::<Vec<_>>().join(",");
    let json = format!(
        r#"[{{"EventName": "A", "EventCode": "1", "Counter": "{all}"}},
            {{"EventName": "B", "EventCode": "2", "Counter": "0"}}]"#
    );
    let oprofile =
        |list| format!("{OPROFILE}event:0x1 counters:{list} um:zero minimum:1 name:A :\n");
    for (name, text, expected) in [
        ("a.json", json, "0-31"),
        ("events", oprofile(&*all), "0-31"),
        ("events", oprofile("cpuid"), "0"),
    ] {
        let alone = target(None, &[(name, &text), ("unit_masks", ZERO)]).unwrap();
        assert_eq!(alone.cores()[0].pmu.counters.to_string(), expected);
    }
}

#[test]
fn an_event_that_a_typo_kept_out_says_where() {
    let typo = "[\n{\"EventName\": \"MINE\", \"EventCode\": \"0x42\", \"UnitMask\": \"0x1\"}]";
    let likwid = "EVENT_MINE 0x42 PMC\nUMASK_MINE 0x1 0x0 0x100\nUMASK_OTHER 0x2\n";
    for text in [typo, likwid] {
        let alone = target(None, &[("table", text)]).unwrap();
        let message = alone.resolve("mine", Default::default()).unwrap_err().to_string();
        assert!(message.contains("left out") && message.contains("table:2"), "{message}");
    }
}

#[test]
fn events_from_another_models_file_carry_a_warning() {
    for (cpu, file, warned) in [
        (Some("skylake"), "haswell_core.json", true),
        (Some("skylake"), "skylake_core.json", false),
        (Some("skylake"), "mine.json", false),
        (Some("alderlake"), "alderlake_gracemont_core.json", false),
        (Some("alderlake"), "meteorlake_crestmont_core.json", true),
        (Some("GenuineIntel-6-FE"), "haswell_core.json", true),
        (None, "haswell_core.json", false),
    ] {
        let target = target(cpu, &[(file, INTEL)]).unwrap();
        let events = target.resolve("mine,cycles", Default::default()).unwrap();
        let is_warned = |event: &pmukit_core::ResolvedEvent| {
            event.warnings.iter().any(|warning| warning.contains("a table for"))
        };
        assert_eq!((is_warned(&events[0]), is_warned(&events[1])), (warned, false), "{file}");
    }
}

#[test]
fn a_renamed_table_is_known_by_its_heading_or_else_said_to_be_untied() {
    let headed = format!("# Filename: perfmon_haswellEP_events.txt\n{LIKWID}");
    let agreeing = "EVENT_A 0x0E PMC\nUMASK_UOPS_ISSUED_ANY 0x01\n";
    for (file, text, event, expected) in [
        ("mine.txt", &*headed, "mine", Some("a table for haswellx")),
        ("mine.txt", LIKWID, "mine", Some("nothing ties")),
        ("mine-skx.txt", LIKWID, "mine", None),
        ("skylakeX/mine.txt", LIKWID, "mine", None),
        ("mine.txt", agreeing, "uops_issued_any", None),
    ] {
        let target = target(Some("skylakex"), &[(file, text)]).unwrap();
        let warnings = target.resolve(event, Default::default()).unwrap().remove(0).warnings;
        assert_eq!(warnings.len(), usize::from(expected.is_some()), "{file}: {warnings:?}");
        assert!(warnings.iter().zip(expected).all(|(text, words)| text.contains(words)), "{file}");
    }
}

/// The codes are libpfm4's.
#[test]
fn a_power_event_goes_on_the_counter_that_likwids_string_names() {
    let table = "EVENT_PM_LD_CMPL 0x3E PMC3\nUMASK_PM_LD_CMPL 0x00\nEVENT_PM_RUN_CYC 0xF4 PMC5
UMASK_PM_RUN_CYC 0x00\nEVENT_PM_INST_CMPL 0x02 PMC0|PMC1|PMC2|PMC3\nUMASK_PM_INST_CMPL 0x00\n";
    let from_file = target(Some("power9"), &[("perfmon_power9_events.txt", table)]).unwrap();
    for power9 in [from_file, Target::named("power9").unwrap()] {
        for (event, expected) in [
            ("PM_LD_CMPL:PMC3", Some(0x4003e)),
            ("PM_LD_CMPL:PMC0", None),
            ("PM_INST_CMPL:PMC2", Some(0x30002)),
            ("PM_RUN_CYC:PMC5", Some(0x600f4)),
        ] {
            let encoding = power9.encode(event, crate::Syntax::Likwid);
            assert_eq!(encoding.ok().map(|it| it.perf.config), expected, "{event}");
        }
    }
}

#[test]
fn check_finds_the_formulas_that_could_not_be_used() {
    let deep = format!("{}1{}", "(".repeat(65), ")".repeat(65));
    let formulas =
        [("a", "1 + * 2"), ("b", "c"), ("c", "b"), ("d", &deep), ("e", "a + f"), ("f", "cycles")];
    let entries = formulas
        .map(|(name, text)| format!(r#"{{"MetricName": "{name}", "MetricExpr": "{text}"}}"#));
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(file.path(), format!("[{}]", entries.join(",\n"))).unwrap();
    let document = check(file.path()).unwrap();
    let faults: Vec<_> =
        document.diagnostics().iter().map(|it| (it.location.line(), it.severity)).collect();
    assert_eq!(faults, [1, 2, 3, 4].map(|line| (line, Severity::Error)));
    assert_eq!(document.diagnostics()[0].location.text(), "*");
}
