//! The built-in top-down tree against the vendors' formulas, and every tree's place on the counters.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use pmukit::Target;
use pmukit::metrics::engine::{Dialect, Formula, FormulaError, Value, builtin};
use pmukit::metrics::{Catalogue, MetricSet};
use pmukit_conformance::reference_data;
use pmukit_events::files::{self, FormulaKind, Metric};

const CYCLES: f64 = 10_000.0;

/// Intel's file for each core, and the core's width.
const INTEL: [(&str, &str, f64); 10] = [
    ("skylake", "SKL/metrics/skylake_metrics.json", 4.0),
    ("skylakex", "SKX/metrics/skylakex_metrics.json", 4.0),
    ("icelake", "ICL/metrics/icelake_metrics.json", 5.0),
    ("icelakex", "ICX/metrics/icelakex_metrics.json", 5.0),
    ("sapphirerapids", "SPR/metrics/sapphirerapids_metrics.json", 6.0),
    ("graniterapids", "GNR/metrics/graniterapids_metrics.json", 6.0),
    ("alderlake-goldencove", "ADL/metrics/alderlake_metrics_goldencove_core.json", 6.0),
    ("meteorlake-redwoodcove", "MTL/metrics/meteorlake_metrics_redwoodcove_core.json", 6.0),
    ("lunarlake-lioncove", "LNL/metrics/lunarlake_metrics_lioncove_core.json", 8.0),
    ("sierraforest", "SRF/metrics/sierraforest_metrics.json", 6.0),
];

/// A made-up run on a core of some width, in which the names of one quantity have one count.
#[derive(Clone, Copy)]
struct Run {
    width: f64,
    has_perf_metrics: bool,
}

impl Run {
    fn count(self, name: &str) -> f64 {
        let slots = self.width * CYCLES;
        let name = name.to_lowercase().replace(":perf_metrics", "").replace("=", "");
        let is = |names: &str| names.split_whitespace().any(|it| it == name);
        let shares = [
            (1.0, "topdown.slots topdown.slots_p"),
            (0.41, "perf_metrics.retiring topdown-retiring uops_retired.slots ex_ret_ops"),
            (0.41, "uops_retired.retire_slots topdown_retiring.all_p op_retired"),
            (0.09, "perf_metrics.bad_speculation topdown-bad-spec topdown_bad_speculation.all_p"),
            (0.23, "perf_metrics.frontend_bound topdown-fe-bound idq_uops_not_delivered.core"),
            (0.23, "idq_bubbles.core topdown_fe_bound.all_p"),
            (0.23, "de_no_dispatch_per_slot.no_ops_from_frontend stall_slot_frontend"),
            (0.27, "perf_metrics.backend_bound topdown-be-bound topdown.backend_bound_slots"),
            (0.27, "topdown_be_bound.all_p stall_slot_backend"),
            (0.50, "stall_slot"),
            (0.47, "uops_issued.any de_src_op_disp.all op_spec"),
            (0.33, "inst_retired.any retired-instructions"),
            (0.07, "perf_metrics.heavy_operations topdown-heavy-ops uops_retired.heavy"),
            (0.05, "perf_metrics.branch_mispredicts topdown-br-mispredict"),
            (0.05, "topdown.br_mispredict_slots"),
            (0.13, "perf_metrics.fetch_latency topdown-fetch-lat"),
            (0.13 / self.width, "idq_uops_not_delivered.cycles_0_uops_deliv.core"),
            (0.13 / self.width, "idq_bubbles.fetch_latency"),
            (0.17, "perf_metrics.memory_bound topdown-mem-bound topdown.memory_bound_slots"),
            (0.003, "br_misp_retired.all_branches mispredicted-branches"),
            (0.11, "cycle_activity.stalls_total ex_no_retire.not_complete"),
            (0.06, "idq.mite_uops uops_decoded.dec0"),
        ];
        match &*name {
            _ if is("core-cycles cpu_clk_unhalted.thread cpu_clk_unhalted.core") => CYCLES,
            _ if is("ls_not_halted_cyc cpu_cycles") => CYCLES,
            _ if is("smt_on hyperthreading_on") => 0.0,
            _ if name.starts_with("has_event(") => self.has_perf_metrics.into(),
            // A Neoverse N2 of r0p3 or later.
            _ if name.starts_with("strcmp_cpuid_str(") => 1.0,
            "#slots" => self.width,
            _ if name.contains("no_ops_from_frontend") && name.contains([':', ',']) => {
                assert!(name.trim_end_matches('/').ends_with(&self.width.to_string()), "{name}");
                0.02 * slots
            }
            _ => match shares.iter().find(|(_, names)| is(names)) {
                Some((share, _)) => share * slots,
                None => {
                    20.0 + name.bytes().fold(0, |sum, it| (31 * sum + u32::from(it)) % 199) as f64
                }
            },
        }
    }

    fn value(self, formula: &Formula) -> f64 {
        formula.evaluate(|it| Value::exact(self.count(&formula.operands()[it]))).number().unwrap()
    }

    fn ours(self, core: &str, name: &str) -> f64 {
        let definition = |name: &str| {
            let metric = builtin::find(name).filter(|it| !it.is_preset())?;
            Formula::parse(metric.definition(core, "")?.formula, Dialect::Native).ok()
        };
        let formula = definition(name).unwrap_or_else(|| panic!("{core} has no {name}"));
        self.value(&formula.link(|name| Ok::<_, FormulaError>(definition(name))).unwrap())
    }

    fn theirs(self, metrics: &[Metric], name: &str) -> f64 {
        let find = |name: &str| metrics.iter().find(|it| it.name == name);
        let parse = |metric: &Metric| {
            let is_intel = metric.formula.kind == FormulaKind::Intel;
            let dialect = if is_intel { Dialect::Intel } else { Dialect::Linux };
            Formula::parse(&metric.formula.text, dialect).unwrap().renamed(|alias| {
                let mut operands = metric.events.iter().chain(&metric.constants);
                operands.find(|it| it.alias == alias).map_or(alias, |it| &it.name).into()
            })
        };
        let metric = find(name).unwrap_or_else(|| panic!("no {name}"));
        let formula = parse(metric).link(|name| Ok::<_, FormulaError>(find(name).map(parse)));
        self.value(&formula.unwrap()) * metric.scale
    }

    #[track_caller]
    fn check(self, core: &str, ours: &str, metrics: &[Metric], theirs: &str) {
        let (value, expected) = (self.ours(core, ours), self.theirs(metrics, theirs));
        assert!(expected > 0.0, "{core}: this run has no {theirs}");
        assert!((value - expected).abs() < 1e-9, "{core}: {ours} is {value}, not {expected}");
    }
}

fn intel_file(data: &Path, file: &str) -> PathBuf {
    data.join("upstream/intel").join(file)
}

#[test]
fn two_levels_are_intels_with_perf_metrics_and_without() {
    let Some(data) = reference_data() else { return };
    for (core, file, width) in INTEL {
        let document = files::load(intel_file(&data, file)).unwrap();
        let second =
            document.metrics().iter().filter(|it| it.parent.is_some() && it.level == Some(2));
        let names: BTreeSet<_> =
            second.flat_map(|it| [&*it.name, it.parent.as_ref().unwrap()]).collect();
        assert!(names.len() >= 9, "{core}: {names:?}");
        for theirs in names.into_iter().chain(["Retiring"]) {
            let ours = theirs.replace("IFetch", "Fetch").replace('_', "-");
            for has_perf_metrics in [true, false] {
                Run { width, has_perf_metrics }.check(core, &ours, document.metrics(), theirs);
            }
        }
    }
}

#[test]
fn amds_two_levels_and_arms_first_are_those_of_linuxs_files() {
    let Some(data) = reference_data() else { return };
    let first = ["retiring", "bad_speculation", "frontend_bound", "backend_bound"];
    let second = [
        ("fetch-latency", "frontend_bound_by_latency"),
        ("fetch-bandwidth", "frontend_bound_by_bandwidth"),
        ("branch-mispredicts", "bad_speculation_from_mispredicts"),
        ("machine-clears", "bad_speculation_from_pipeline_restarts"),
        ("memory-bound", "backend_bound_by_memory"),
        ("core-bound", "backend_bound_by_cpu"),
        ("light-operations", "retiring_from_fastpath"),
        ("heavy-operations", "retiring_from_microcode"),
        ("smt-contention", "smt_contention"),
    ];
    for (core, folder, width) in [
        ("zen4", "x86/amdzen4", 6.0),
        ("zen5", "x86/amdzen5", 8.0),
        ("neoverse-n2", "arm64/arm/neoverse-n2-v2", 5.0),
        ("neoverse-v2", "arm64/arm/neoverse-n2-v2", 8.0),
        ("neoverse-v1", "arm64/arm/neoverse-v1", 8.0),
    ] {
        let folder = data.join("upstream/linux/tools/perf/pmu-events/arch").join(folder);
        let (document, run) =
            (files::load(folder).unwrap(), Run { width, has_perf_metrics: false });
        for theirs in first {
            run.check(core, &theirs.replace('_', "-"), document.metrics(), theirs);
        }
        for (ours, theirs) in second.into_iter().filter(|_| core.starts_with("zen")) {
            let shorter = theirs.replace("_by_", "_").replace("_from_", "_");
            run.check(
                core,
                ours,
                document.metrics(),
                if core == "zen4" { &shorter } else { theirs },
            );
        }
    }
}

/// The metrics with a ratio that fits in no group, once each group is seen to fit the counters.
fn with_ratios_apart<'a>(target: &Target, set: &'a MetricSet) -> Vec<&'a str> {
    let events = set.events();
    for group in events.iter().filter_map(|event| event.group) {
        let members = events.iter().filter(|event| event.group == Some(group));
        assert!(target.fits(members), "{}: {group:?}", target.name());
    }
    let is_apart = |caveat: &String| caveat.contains("different moments");
    set.metrics().iter().filter(|it| it.caveats.iter().any(is_apart)).map(|it| &*it.name).collect()
}

#[test]
fn every_built_in_ratio_fits_in_one_group() {
    let mut with_two_levels = Vec::new();
    for cpu in pmukit_tables::cpus() {
        let target = Target::named(cpu.name()).unwrap();
        let set = Catalogue::new(&target).select("topdown2").unwrap();
        assert_eq!(with_ratios_apart(&target, &set), [""; 0], "{}", cpu.name());
        if set.metrics().iter().any(|it| it.level == Some(2) && it.unavailable.is_none()) {
            with_two_levels.push(cpu.name());
        }
    }
    let expected = "skylake cascadelakex icelake tigerlake sapphirerapids graniterapids alderlake \
        meteorlake lunarlake arrowlake pantherlake sierraforest zen4 zen5 neoverse-n2 neoverse-n3 \
        neoverse-v1 neoverse-v2 neoverse-v3";
    for cpu in expected.split_whitespace() {
        assert!(with_two_levels.contains(&cpu), "{cpu} is not among {with_two_levels:?}");
    }
}

#[test]
fn intels_files_give_their_whole_trees() {
    let Some(data) = reference_data() else { return };
    for (core, file, _) in INTEL {
        let (target, path) = (Target::named(core).unwrap(), intel_file(&data, file));
        let document = files::load(&path).unwrap();
        let mut catalogue = Catalogue::new(&target);
        catalogue.load(&path).unwrap();
        let inner: Vec<_> = document.metrics().iter().filter(|it| it.parent.is_some()).collect();
        let depth = inner.iter().filter_map(|it| it.level).max().unwrap();
        let set = catalogue.select(&format!("topdown{depth}")).unwrap();
        assert_eq!(set.metrics().len(), inner.len() + 4, "{core}");
        for theirs in inner {
            let ours = set.metrics().iter().find(|it| it.name == theirs.name).unwrap();
            assert_eq!(ours.parent, theirs.parent, "{core}");
            // Two levels in that file disagree with their parents'.
            assert!(ours.level == theirs.level || core == "skylakex", "{core}: {}", ours.name);
        }
        let reasons = set.metrics().iter().filter_map(|it| it.unavailable.as_ref());
        let lacking: Vec<_> = reasons.filter(|why| !why.contains("retirement latencies")).collect();
        assert!(lacking.is_empty(), "{core}: {lacking:?}");
        // Without a machine, Skylake's ratios have the events for both with and without SMT.
        let apart = with_ratios_apart(&target, &set);
        assert!(apart.len() <= 1 || core.starts_with("skylake"), "{core}: {apart:?}");
    }
}
