//! Presets and metrics through `Counters`, on a back end whose counts the tests choose.

use std::time::Duration;

use pmukit_core::{
    Admission, Backend, Capabilities, Failure, Finding, GroupRule, Part, Privilege, Reading,
    ResolvedEvent, Scope, Session, Status, Tally,
};

use super::{Catalogue, MetricError};
use crate::{Counters, Events, Syntax, Target};

/// Each source counts the number beside the first word that its PMU and event's name contain.
#[derive(Clone, Copy, Debug)]
struct Scripted(&'static [(&'static str, u64)]);

#[derive(Debug, Default)]
struct Replay {
    admissions: Vec<Admission>,
    parts: Vec<Part>,
    counts: Vec<u64>,
    starts: u64,
}

impl Backend for Scripted {
    fn name(&self) -> &'static str {
        "scripted"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::THREAD
    }

    fn open(&self, events: &[ResolvedEvent], _: &Scope) -> Result<Box<dyn Session>, Failure> {
        let mut replay = Replay::default();
        for (position, event) in events.iter().enumerate() {
            let counting = Admission::Counting(event.privilege.unwrap_or_default());
            replay.admissions.push(event.unavailable.clone().map_or(counting, Admission::Refused));
            for (index, source) in event.sources.iter().enumerate() {
                let name = format!("{} {}", source.pmu, event.name);
                replay.parts.push(Part::new(position, index, None));
                replay
                    .counts
                    .push(self.0.iter().find(|it| name.contains(it.0)).map_or(0, |it| it.1));
            }
        }
        Ok(Box::new(replay))
    }

    fn examine(&self) -> Vec<Finding> {
        Vec::new()
    }
}

impl Session for Replay {
    fn admissions(&self) -> &[Admission] {
        &self.admissions
    }

    fn parts(&self) -> &[Part] {
        &self.parts
    }

    fn start(&mut self) -> Result<(), Failure> {
        self.starts += 1;
        Ok(())
    }

    fn stop(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    fn read(&mut self, tallies: &mut [Tally]) -> Result<(), Failure> {
        for (tally, count) in tallies.iter_mut().zip(&self.counts) {
            *tally = Tally::new(count * self.starts, self.starts, self.starts);
        }
        Ok(())
    }
}

fn open<'a>(cpu: &str, script: Scripted, events: impl Into<Events<'a>>) -> Counters {
    Counters::builder()
        .target(Target::named(cpu).unwrap())
        .custom_backend(script)
        .open(events)
        .unwrap()
}

fn run(counters: &mut Counters) -> crate::Readings {
    counters.start().unwrap();
    counters.stop().unwrap()
}

const FLOPS: Scripted = Scripted(&[
    ("SCALAR_DOUBLE", 1),
    ("128B", 10),
    ("256B", 100),
    ("COND", 9),
    ("branches]", 4),
    ("", 7),
]);

#[test]
fn a_sum_is_one_reading_in_the_order_asked() {
    let mut counters = open("skylake", FLOPS, "cycles,PAPI_DP_OPS:u,BR_UCN,fnv_ins,instructions");
    snapbox::assert_data_eq!(
        run(&mut counters).to_string(),
        snapbox::str![[r#"
cycles: 7
PAPI_DP_OPS:u: 421 (user only)
BR_UCN: disturbed (it is a difference of events, and came out below zero)
fnv_ins: unsupported (skylake has no events that give `fnv_ins`)
instructions: 7
"#]]
    );
}

#[test]
fn a_sum_is_added_written_and_removed_whole() {
    let mut counters = open("skylake", FLOPS, "cycles");
    counters.add("dp-ops,instructions").unwrap();
    assert!(counters.add("sp-ops").is_err());
    counters.set_event_privilege("dp-ops", Privilege::KERNEL).unwrap();
    assert!(counters.events()[1..4].iter().all(|term| term.privilege == Some(Privilege::KERNEL)));
    counters.write(&[0, 1_000, 0]).unwrap();
    assert_eq!(run(&mut counters).get(1).unwrap().value(), Some(1_421));
    counters.remove("DP-OPS").unwrap();
    assert_eq!(run(&mut counters).to_string(), "cycles: 7\ninstructions: 7");
}

#[test]
fn each_type_of_core_adds_its_own_terms() {
    let script =
        Scripted(&[("cpu_atom", 5_000), ("SCALAR_DOUBLE", 1), ("128B", 10), ("256B", 100)]);
    assert_eq!(run(&mut open("meteorlake", script, "dp-ops")).get(0).unwrap().value(), Some(5_421));
}

#[test]
fn tagging_events_stay_with_the_one_that_counts() {
    let p4 = Target::named("p4").unwrap();
    let events =
        p4.resolve_all(&["fp-ops.x87,{cycles,branches}", "memory-loads"], Syntax::Perf).unwrap();
    let groups: Vec<_> = events.iter().filter_map(|event| event.group).collect();
    assert_eq!(groups.iter().map(|group| group.id).collect::<Vec<_>>(), [1, 1, 0, 0, 2, 2]);
    assert!(groups.iter().all(|group| group.rule == GroupRule::Strict));
    assert!(p4.resolve("{fp-ops,cycles}:W", Syntax::Perf).is_err());
}

#[track_caller]
fn check(catalogue: &Catalogue<'_>, names: &str, script: Scripted, expected: &[&str]) {
    let set = catalogue.select(names).unwrap();
    let readings = run(&mut open(catalogue.target.name(), script, set.events()));
    let values = set.evaluate(&readings, Duration::from_secs(2));
    assert_eq!(values.iter().map(ToString::to_string).collect::<Vec<_>>(), expected);
}

#[test]
fn a_metric_has_a_value_or_a_reason() {
    let zen4 = Target::named("zen4").unwrap();
    let mut catalogue = Catalogue::new(&zen4);
    let script = Scripted(&[
        ("cycles", 1_000),
        ("instructions", 1_500),
        ("ex_ret_ops", 1_500),
        ("fp-ops", 8_000_000),
    ]);
    check(&catalogue, "IPC,cpi", script, &["ipc: 1.500 insn/cycle", "cpi: 0.667 cycles/insn"]);
    check(
        &catalogue,
        "retiring,flops",
        script,
        &["retiring: 25.000 %", "flop-rate: 4.000 MFLOP/s"],
    );
    let lacking = "l3-mpki: unsupported (it needs l3-cache-misses: zen4 has no events that give `l3-cache-misses`)";
    let undefined = "branch-miss-rate: not-counted (its formula divides by zero)";
    check(&catalogue, "branch-miss-rate,l3-mpki", script, &[undefined, lacking]);

    catalogue.define("mine", "", "2 * cpi + cycles:u").unwrap();
    check(&catalogue, "mine", script, &["mine: 1001.333"]);
    catalogue.define("cpi", "", "mine").unwrap();
    assert!(matches!(catalogue.select("mine"), Err(MetricError::Formula { .. })));
}

#[test]
fn readings_of_other_events_give_no_value() {
    let set = Catalogue::new(&Target::named("zen4").unwrap()).select("cpi").unwrap();
    let readings = run(&mut open("zen4", FLOPS, "branches,branch-misses"));
    assert_eq!(set.evaluate(&readings, Duration::ZERO)[0].status, Status::NotCounted);
}

#[test]
fn a_ratio_never_mixes_the_types_of_core_that_its_inputs_cover() {
    let alderlake = Target::named("alderlake").unwrap();
    let script = Scripted(&[("cpu_atom", 3_000), ("instructions", 1_000), ("", 50)]);
    let expected = ["l1d-mpki (cpu_core): 50.000 /kinsn", "l1i-mpki: 762.500 /kinsn"];
    check(&Catalogue::new(&alderlake), "l1d-mpki,l1i-mpki", script, &expected);
}

#[test]
fn inputs_are_counted_once_and_together() {
    let core2 = Target::named("core2").unwrap();
    let given = core2.resolve("instructions", Syntax::Perf).unwrap();
    let set = Catalogue::new(&core2)
        .select_beside(&["ipc,l1d-miss-rate,branch-miss-rate"], given)
        .unwrap();
    let events = set.events();
    assert_eq!(events.len(), 6);
    for metric in set.metrics() {
        let groups: Vec<_> = metric.entries().map(|entry| events[entry].group.unwrap()).collect();
        assert_eq!(groups[0], groups[1], "{}", metric.name);
    }
}

#[test]
fn an_input_is_counted_again_for_each_group_that_needs_it() {
    let zen4 = Target::named("zen4").unwrap();
    let mut catalogue = Catalogue::new(&zen4);
    catalogue.define("two", "", "(r1 + r2 + r3) / r9 - (r4 + r5 + r6) / r9").unwrap();
    catalogue.define("wide", "", "(r1 + r2 + r3 + r4 + r5 + r6) / r9").unwrap();
    let set = catalogue.select("two,wide").unwrap();
    let events = set.events();
    let names: Vec<_> = events.iter().map(|it| (&*it.name, it.group.unwrap().id)).collect();
    let [first, second] = [["r1", "r2", "r3", "r9"], ["r4", "r5", "r6", "r9"]];
    assert_eq!(names, [first.map(|it| (it, 0)), second.map(|it| (it, 1))].concat());

    // The second group counts while the program is ten times as busy.
    let reading = |entry: usize| (Reading::exact(if entry < 4 { 1 } else { 10 }), None);
    let [two, wide] = set.metrics() else { panic!() };
    assert_eq!(two.evaluate(reading, Duration::ZERO).value, Some(0.0));
    assert_eq!((two.caveats.len(), wide.caveats.len()), (0, 1));
}

#[test]
fn a_group_that_the_user_wrote_stays_whole() {
    let zen4 = Target::named("zen4").unwrap();
    let given = zen4.resolve("{r1,r2,r3,r4,r5,cycles}", Syntax::Perf).unwrap();
    let events = Catalogue::new(&zen4).select_beside(&["ipc"], given.clone()).unwrap().events();
    assert!(events.iter().zip(&given).all(|(event, given)| event.group == given.group));
    assert!(events.len() == 8 && events[6].group.is_some() && events[6].group == events[7].group);
}

#[test]
fn each_type_of_core_has_a_tree_of_its_own() {
    let set = Catalogue::new(&Target::named("alderlake").unwrap()).select("topdown2").unwrap();
    let mut path: Vec<&String> = Vec::new();
    for metric in set.metrics() {
        path.truncate(usize::from(metric.level.unwrap()) - 1);
        assert_eq!(metric.parent.as_ref(), path.last().copied(), "{}", metric.name);
        path.push(&metric.name);
    }
    let on =
        |core_type| set.metrics().iter().filter(move |it| it.name.ends_with(core_type)).count();
    assert_eq!((on("(cpu_core)"), on("(cpu_atom)")), (12, 10));
}

#[test]
fn top_down_takes_slots_from_a_general_counter_where_there_is_no_fixed_counter_3() {
    for cpu in ["icelakex", "sapphirerapids", "graniterapids"] {
        for (fixed, slots) in [(4, 0x0400), (3, 0x01a4)] {
            let mut core = Target::named(cpu).unwrap().cores()[0].clone();
            core.pmu.counters = pmukit_core::CounterSet::first(8, fixed);
            let target = Target::from_cores(cpu, vec![crate::Core::new(core.pmu, core.table)]);
            let set = Catalogue::new(&target).select("topdown").unwrap();
            assert_eq!(set.metrics().iter().filter(|it| it.unavailable.is_none()).count(), 4);
            let configs = set.events().into_iter().map(|it| it.sources[0].perf.unwrap().config);
            let found: Vec<_> = configs.filter(|it| [0x0400, 0x01a4].contains(it)).collect();
            assert_eq!(found, [slots], "{cpu}");
        }
    }
}

#[cfg(feature = "files")]
#[test]
fn each_format_of_file_gives_metrics() {
    let intel = r#"{"Header": {}, "Metrics": [{"MetricName": "Stalls", "Formula": "k * a / b if k > = 2 else c",
        "Events": [{"Name": "UOPS_ISSUED.ANY:c1:i1:SUP", "Alias": "a"}, {"Name": "INST_RETIRED.ANY", "Alias": "b"},
            {"Name": "UNC_NONE", "Alias": "c"}],
        "Constants": [{"Name": "20", "Alias": "k"}]}]}"#;
    let linux = r#"[{"MetricName": "half", "MetricExpr": "instructions / duration_time"},
        {"MetricName": "share", "MetricExpr": "d_ratio(cpu@uops_issued.any\\,cmask\\=1@, half)", "ScaleUnit": "100%\u001b"}]"#;
    let likwid = "SHORT Ours\nEVENTSET\nFIXC0 INSTR_RETIRED_ANY\nPMC0 UOPS_ISSUED_ANY\nMETRICS\nRate [1/s] (PMC0+FIXC0)/time\n";
    let papi = "CPU,core\nPRESET,SUM,NOT_DERIVED,L1D_REPL\nCPU,skl\n\
        PRESET,SUM,DERIVED_ADD,UOPS_ISSUED:ANY,INST_RETIRED:ANY_P\nEVENT,TWICE,DERIVED_POSTFIX,N0|2|*|,SUM\n";
    let script = Scripted(&[("cmask=1,inv=1/k", 30), ("cmask=1/", 10), ("UOPS", 50), ("", 200)]);
    let skylake = Target::named("skylake").unwrap();
    let folder = tempfile::tempdir().unwrap();
    for (file, text, name, expected) in [
        ("intel.json", intel, "stalls", "Stalls: 3.000"),
        ("linux.json", linux, "share", "share: 10.000 %"),
        ("OURS.txt", likwid, "ours", "Rate: 125.000 1/s"),
        ("presets.csv", papi, "twice", "TWICE: 500.000"),
    ] {
        std::fs::write(folder.path().join(file), text).unwrap();
        let mut catalogue = Catalogue::new(&skylake);
        catalogue.load(folder.path().join(file)).unwrap();
        check(&catalogue, name, script, &[expected]);
    }
}

#[cfg(feature = "files")]
fn loaded<'a>(target: &'a Target, path: &str, text: &str) -> Catalogue<'a> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, text).unwrap();
    let mut catalogue = Catalogue::new(target);
    catalogue.load(path).unwrap();
    catalogue
}

#[cfg(feature = "files")]
#[test]
fn nothing_passes_for_a_metric_or_preset_that_its_file_gets_wrong() {
    let skylake = Target::named("skylake").unwrap();
    let is_left_out = |outcome| matches!(outcome, Err(MetricError::LeftOut { .. }));
    let linux = r#"[{"MetricName": "ipc", "MetricExpr": "1", "ScaleUnit": "0,1x"},
        {"MetricName": "user", "MetricExpr": "ipc"}, {"MetricName": "fine", "MetricExpr": "2"}]"#;
    let catalogue = loaded(&skylake, "m.json", linux);
    assert!(is_left_out(catalogue.select("ipc")) && is_left_out(catalogue.select("user")));
    assert!(catalogue.select("fine").is_ok());

    for line in ["PRESET,PAPI_TOT_INS,DERIVED_SUM,A,B", "PRESTE,PAPI_TOT_INS,DERIVED_ADD,A,B"] {
        let papi = format!("CPU,skl\n{line}\nEVENT,USER,NOT_DERIVED,PAPI_TOT_INS\n");
        let catalogue = loaded(&skylake, "p.csv", &papi);
        assert!(
            is_left_out(catalogue.select("PAPI_TOT_INS")) && is_left_out(catalogue.select("USER"))
        );
        let given = skylake.resolve("TOT_INS:u", Syntax::Perf).unwrap();
        assert!(is_left_out(catalogue.select_beside(&["os"], given)));
    }
}

#[cfg(feature = "files")]
#[test]
fn a_metric_says_if_its_file_may_be_another_cpus() {
    let icelake = Target::named("icelakex").unwrap();
    let group = "EVENTSET\nPMC0 UOPS_ISSUED_ANY\nMETRICS\nUops PMC0\n";
    let linux = r#"[{"MetricName": "uops", "MetricExpr": "uops_issued.any"}]"#;
    for (path, text, expected) in [
        ("skylakeX/G.txt", group, Some("written for skylakex")),
        ("haswellEP/G.txt", group, Some("written for haswellx")),
        ("ICX/G.txt", group, None),
        ("mine/G.txt", group, Some("nothing ties")),
        ("SKX/metrics/m.json", linux, Some("written for skylakex")),
        ("spr-metrics.json", linux, Some("written for sapphirerapids")),
        ("m.json", &linux.replace("uops_issued.any", "instructions"), None),
    ] {
        let set = loaded(&icelake, path, text).select("uops").unwrap();
        let caveats = &set.metrics()[0].caveats;
        assert_eq!(caveats.len(), usize::from(expected.is_some()), "{path}");
        assert!(caveats.iter().zip(expected).all(|(text, words)| text.contains(words)), "{path}");
    }
}

#[cfg(feature = "files")]
#[test]
fn a_name_that_each_type_of_core_defines_keeps_both_meanings() {
    let alderlake = Target::named("alderlake").unwrap();
    let linux = r#"[{"MetricName": "width", "MetricExpr": "5", "Unit": "cpu_atom"},
        {"MetricName": "slots", "MetricExpr": "width * cycles", "Unit": "cpu_atom"},
        {"MetricName": "width", "MetricExpr": "6", "Unit": "cpu_core"},
        {"MetricName": "slots", "MetricExpr": "width * cycles", "Unit": "cpu_core"}]"#;
    let expected = ["slots (cpu_atom): 50.000", "slots (cpu_core): 60.000"];
    check(&loaded(&alderlake, "m.json", linux), "slots", Scripted(&[("", 10)]), &expected);
}

#[test]
fn memory_bandwidth_is_that_of_all_controllers_on_every_type_of_core() {
    // 64 bytes in MiB, as Linux writes it.
    let line = "6.103515625e-5";
    for (cpu, pmu, [read, write], expected) in [
        ("skylakex", "uncore_imc", ["cas_count_read", "cas_count_write"], [192.0, 64.0]),
        ("alderlake", "uncore_imc_free_running", ["data_read", "data_write"], [192.0, 64.0]),
        ("arrowlake", "uncore_imc_free_running", ["data_read", "data_write"], [192.0, 64.0]),
        ("sapphirerapids", "uncore_imc", ["", ""], [192.0, 64.0]),
        // Each controller counts its two subchannels apart.
        ("graniterapids", "uncore_imc", ["", ""], [384.0, 128.0]),
        ("zen4", "amd_umc", ["", ""], [192.0, 64.0]),
    ] {
        let mut files = Vec::new();
        for number in 0..2 {
            let mut add = |file: &str, text: &str| {
                files
                    .push((format!("bus/event_source/devices/{pmu}_{number}/{file}"), text.into()));
            };
            add("type", &format!("2{number}"));
            add("format/event", "config:0-7");
            add("format/umask", "config:8-15");
            add("format/rdwrmask", "config:8-9");
            for (name, terms) in [(read, "event=1"), (write, "event=2")] {
                add(&format!("events/{name}"), terms);
                add(&format!("events/{name}.scale"), line);
            }
        }
        let target = Target::from(pmukit_plan::Target::named(cpu).unwrap().with_kernel(files));
        let set = Catalogue::new(&target).select("memory").unwrap();
        let script = Scripted(&[
            ("read", 3_000_000),
            (".RD", 3_000_000),
            (".rd", 3_000_000),
            ("", 1_000_000),
        ]);
        let readings = run(&mut open(cpu, script, set.events()));
        let values = set.evaluate(&readings, Duration::from_secs(2));
        let values: Vec<_> = values.iter().map(|it| it.value.map(f64::round)).collect();
        assert_eq!(values, expected.map(Some), "{cpu}");
    }
}

#[cfg(feature = "files")]
#[test]
fn a_files_name_changes_no_built_in_formula() {
    let zen4 = Target::named("zen4").unwrap();
    let catalogue = loaded(&zen4, "m.json", r#"[{"MetricName": "Retiring", "MetricExpr": "1"}]"#);
    let script = Scripted(&[("cycles", 1_000), ("ex_ret_ops", 1_500), ("de_src_op_disp", 2_100)]);
    let expected = ["Retiring: 1.000", "bad-speculation: 10.000 %"];
    check(&catalogue, "retiring,bad-speculation", script, &expected);
}
