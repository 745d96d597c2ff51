//! Presets against PAPI's table, and the formula engine against upstream's formulas and Python.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use pmukit::metrics::Catalogue;
use pmukit::metrics::engine::{Dialect, Formula, Value, builtin};
use pmukit::plan::PlanOptions;
use pmukit::{Syntax, Target};
use pmukit_conformance::reference_data;
use pmukit_events::files::{self, FormulaKind, Metric};

#[track_caller]
fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}

/// `target` under a kernel with the memory controllers of all of Linux's drivers at once.
fn with_memory_controllers(target: &Target) -> Target {
    let mut files = Vec::new();
    for (pmu, aliases) in [
        ("uncore_imc_0", "data_reads data_writes cas_count_read cas_count_write"),
        ("uncore_imc_free_running_0", "data_read data_write"),
        ("amd_umc_0", ""),
    ] {
        let mut add = |file: String, text: &str| {
            files.push((format!("bus/event_source/devices/{pmu}/{file}"), text.to_owned()));
        };
        add("type".into(), "20");
        for (field, bits) in [("event", "0-7"), ("umask", "8-15"), ("rdwrmask", "8-9")] {
            add(format!("format/{field}"), &format!("config:{bits}"));
        }
        aliases.split_whitespace().for_each(|name| add(format!("events/{name}"), "event=1"));
    }
    (**target).clone().with_kernel(files).into()
}

#[test]
fn every_definition_resolves_and_plans_on_the_cores_that_it_names() {
    let (mut faults, mut claims) = (Vec::new(), 0);
    for entry in builtin::all() {
        for definition in entry.definitions() {
            for core in definition.cores() {
                let mut target = Target::named(core).unwrap();
                if entry.name.ends_with("-bandwidth") && entry.name.starts_with("memory-") {
                    target = with_memory_controllers(&target);
                }
                let name = format!("{}.{}", entry.name, definition.variant);
                let name = name.trim_end_matches('.');
                let (events, lack) = if entry.is_preset() {
                    let events = target.resolve(name, Syntax::Perf).unwrap();
                    let lack = events[0].unavailable.as_ref().map(ToString::to_string);
                    (events, lack)
                } else {
                    let set = Catalogue::new(&target).select(name).unwrap();
                    (set.events(), set.metrics()[0].unavailable.clone())
                };
                let clash = target.plan(&events, &PlanOptions::default()).err();
                let fault = lack.or(clash.map(|clash| clash.to_string()));
                faults.extend(
                    fault.map(|why| format!("{core} {name} = {}: {why}", definition.formula)),
                );
                claims += 1;
            }
        }
    }
    println!("{claims} claims");
    assert_none(&faults);
}

#[test]
fn all_that_is_listed_for_a_cpu_plans_there() {
    let mut faults = Vec::new();
    for cpu in pmukit_tables::cpus() {
        let target = Target::named(cpu.name()).unwrap();
        let catalogue = Catalogue::new(&target);
        let mut groups: Vec<_> =
            catalogue.available().into_iter().flat_map(|it| it.groups).collect();
        groups.dedup();
        assert!(groups.iter().any(|group| group == "os"), "{}", cpu.name());
        let groups =
            groups.iter().map(|group| (&**group, catalogue.select(group).unwrap().events()));
        let presets =
            target.presets().into_iter().filter(|it| it.definitions[0].1.variant.is_empty());
        let presets =
            presets.map(|it| (it.name, target.resolve(it.papi_name, Syntax::Perf).unwrap()));
        for (name, events) in groups.chain(presets) {
            let clash = target.plan(&events, &PlanOptions::default()).err();
            faults.extend(clash.map(|clash| format!("{} {name}: {clash}", cpu.name())));
        }
    }
    assert_none(&faults);
}

/// Each hardware setting's weight. The masks of one event are taken apart, and tag numbers are left
/// out, so that different spellings of the same sum are equal.
fn settings(
    target: &Target,
    terms: Vec<(String, i32)>,
    syntax: Syntax,
) -> Option<BTreeMap<String, i32>> {
    let mut weights = BTreeMap::new();
    for (text, weight) in terms {
        let syntax = if text.contains(':') { Syntax::Pfm } else { syntax };
        let architecture =
            Target::named("ix86arch").ok().filter(|_| text.starts_with("ix86arch::"));
        let mut targets = architecture.iter().chain([target]);
        let source = targets.find_map(|it| it.resolve(&text, syntax).ok()?.pop()?.sources.pop())?;
        let selection = source.request?.selection;
        let route = selection.routes.iter().min_by_key(|route| (route.code, route.register))?;
        let bits = (0..32).filter(|bit| route.unit_mask >> bit & 1 == 1).map(Some);
        for bit in bits.chain((route.unit_mask == 0).then_some(None)) {
            let setting =
                format!("{:#x} {bit:?} {:?} {:?}", route.code, selection.filter, selection.extra);
            *weights.entry(setting).or_default() += weight;
        }
    }
    weights.retain(|_, weight| *weight != 0);
    Some(weights)
}

fn terms_of(formula: &Formula, name: impl Fn(&str) -> String) -> Option<Vec<(String, i32)>> {
    Some(formula.operands().iter().map(|operand| name(operand)).zip(formula.weights()?).collect())
}

fn papi_terms(preset: &Metric) -> Option<Vec<(String, i32)>> {
    let later = match preset.formula.kind {
        FormulaKind::First => 0,
        FormulaKind::Sum => 1,
        FormulaKind::Difference => -1,
        _ => {
            let formula = Formula::parse(&preset.formula.text, Dialect::PapiPostfix).unwrap();
            return terms_of(&formula, |alias| {
                preset.events[alias[1..].parse::<usize>().unwrap()].name.clone()
            });
        }
    };
    let weights = [1].into_iter().chain(std::iter::repeat(later));
    Some(preset.events.iter().map(|event| event.name.clone()).zip(weights).collect())
}

/// PAPI's presets for the CPUs that we know, by our name for the CPU and PAPI's for the preset.
fn papi_presets(data: &Path) -> BTreeMap<(&'static str, String), Metric> {
    let table = files::load(data.join("upstream/papi/src/papi_events.csv")).unwrap();
    let mut presets = BTreeMap::new();
    for preset in table.metrics() {
        for cpu in preset.cpus.iter().filter_map(|name| pmukit_tables::by_name(name)) {
            presets.insert((cpu.name(), preset.name.to_string()), preset.clone());
        }
    }
    presets
}

#[test]
fn nine_in_ten_of_papis_presets_plan_and_the_rest_say_why_not() {
    let Some(data) = reference_data() else { return };
    let theirs = papi_presets(&data);
    // Zen 3 falls short: PAPI takes five of its counts of instructions from an event that counts
    // the elements of vectors.
    for (cpu, percent) in [
        ("icelake", 90),
        ("icelakex", 90),
        ("sapphirerapids", 90),
        ("zen3", 81),
        ("zen4", 90),
        ("neoverse-v2", 90),
        ("power9", 90),
    ] {
        let target = Target::named(cpu).unwrap();
        let names: Vec<_> = theirs.keys().filter(|key| key.0 == cpu).map(|key| &key.1).collect();
        let mut planned = 0;
        for name in &names {
            let events = target.resolve(name, Syntax::Perf).unwrap();
            match &events[0].unavailable {
                Some(why) => assert!(why.to_string().contains(" (PAPI"), "{why}"),
                None => planned += usize::from(target.plan(&events, &Default::default()).is_ok()),
            }
        }
        println!("{cpu}: {planned} of {}", names.len());
        assert!(names.len() > 20 && planned * 100 >= names.len() * percent, "{cpu}: {planned}");
    }
}

#[test]
fn no_preset_of_papis_is_unknown() {
    let Some(data) = reference_data() else { return };
    let target = Target::named("p5").unwrap();
    for (_, name) in papi_presets(&data).keys() {
        assert!(target.resolve(name, Syntax::Perf).is_ok(), "{name}");
    }
    // papiStdEventDefs.h of PAPI 7.2 has 108, and its table has since gained two for half precision.
    assert_eq!(builtin::all().filter(|entry| entry.is_preset()).count(), 110);
    assert!(target.resolve("PAPI_L4_DCM", Syntax::Perf).is_err());
}

#[test]
fn presets_agree_with_papi_or_say_why_not() {
    let Some(data) = reference_data() else { return };
    let (mut faults, mut agreed, mut explained) = (Vec::new(), 0, 0);
    for ((cpu, name), papi) in &papi_presets(&data) {
        let target = Target::named(cpu).unwrap();
        let ours = target.preset(name).map(|preset| preset.definitions).unwrap_or_default();
        let Some((_, ours)) = ours.into_iter().find(|(_, it)| it.variant.is_empty()) else {
            continue;
        };
        let formula = Formula::parse(ours.formula, Dialect::Native).unwrap();
        let our_settings =
            settings(&target, terms_of(&formula, str::to_owned).unwrap(), Syntax::Perf);
        let their_settings =
            papi_terms(papi).and_then(|terms| settings(&target, terms, Syntax::Pfm));
        let agrees = our_settings.is_some() && our_settings == their_settings;
        match (agrees, ours.unlike_papi) {
            (true, None) => agreed += 1,
            (true, Some(reason)) => {
                faults.push(format!("{name} {cpu} agrees, in spite of: {reason}"))
            }
            (false, Some(_)) => explained += 1,
            (false, None) => {
                let known = if their_settings.is_some() { "" } else { " (unresolved)" };
                faults.push(format!(
                    "{name} {cpu}: {} against {:?}{known}",
                    ours.formula,
                    papi_terms(papi)
                ));
            }
        }
    }
    println!("{agreed} agree, {explained} differ with a reason");
    assert_none(&faults);
    assert!(agreed > 300);
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> =
        folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    entries.sort();
    entries
        .into_iter()
        .flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] })
        .collect()
}

/// The text of every formula and threshold, with its dialect and place.
fn upstream_formulas(data: &Path) -> Vec<(String, Dialect, String)> {
    let mut formulas = Vec::new();
    for path in files_under(&data.join("upstream")) {
        let name = path.to_string_lossy().replace('\\', "/");
        let has_formulas =
            ["/metrics/", "/likwid/groups/", "_events.csv"].iter().any(|it| name.contains(it))
                || name.ends_with(".json")
                    && name.contains("/linux/")
                    && std::fs::read_to_string(&path).unwrap().contains("\"MetricExpr\"");
        if !has_formulas {
            continue;
        }
        for metric in files::load(&path).unwrap().metrics() {
            for formula in
                [&metric.formula].into_iter().chain(metric.threshold.as_ref().map(|it| &it.formula))
            {
                let dialect = match formula.kind {
                    FormulaKind::Intel => Dialect::Intel,
                    FormulaKind::Linux => Dialect::Linux,
                    FormulaKind::Likwid => Dialect::Likwid,
                    FormulaKind::Postfix => Dialect::PapiPostfix,
                    FormulaKind::Infix => Dialect::PapiInfix,
                    _ => continue,
                };
                formulas.push((formula.text.clone(), dialect, format!("{name}: {}", metric.name)));
            }
        }
    }
    formulas
}

#[test]
fn every_upstream_formula_parses_and_computes_what_python_does() {
    let Some(data) = reference_data() else { return };
    let (mut faults, mut cases, mut counts) = (Vec::new(), Vec::new(), BTreeMap::new());
    let mut seed = 0x9e37_79b9_7f4a_7c15_u64;
    let mut random = || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        seed >> 33
    };
    for (text, dialect, place) in upstream_formulas(&data) {
        *counts.entry(format!("{dialect:?}")).or_insert(0) += 1;
        let formula = match Formula::parse(&text, dialect) {
            Ok(formula) => formula,
            Err(error) => {
                faults.push(format!("{place}: {error}: {text:.200}"));
                continue;
            }
        };
        // Zeros take the other branch of conditionals, and make divisors vanish.
        let mut input = |name: &String| match random() {
            bits if name.starts_with("strcmp") => (bits % 2) as f64,
            bits if bits % 16 == 0 => 0.0,
            bits => (bits % 100_000) as f64 / 8.0,
        };
        let inputs: Vec<f64> = formula.operands().iter().map(&mut input).collect();
        let value = formula.evaluate(|operand| Value::exact(inputs[operand])).number().ok();
        let inputs: BTreeMap<_, _> = formula.operands().iter().cloned().zip(inputs).collect();
        cases.push((serde_json::json!([format!("{dialect:?}"), text, inputs]), value, place));
    }
    println!("{counts:?}");
    assert_none(&faults);
    assert_eq!(counts.len(), 4);

    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/evaluate.py");
    let python =
        Command::new("python3").arg(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let Ok(mut python) = python else {
        let _ = writeln!(std::io::stderr(), "skipped: the comparison with Python: no python3");
        return;
    };
    let questions: Vec<_> = cases.iter().map(|(question, ..)| question).collect();
    python.stdin.take().unwrap().write_all(&serde_json::to_vec(&questions).unwrap()).unwrap();
    let answers: Vec<Option<f64>> =
        serde_json::from_slice(&python.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(answers.len(), cases.len());
    println!("{} have a value", answers.iter().flatten().count());
    for ((_, ours, place), theirs) in cases.iter().zip(answers) {
        let is_close = ours.zip(theirs).is_some_and(|(a, b)| (a - b).abs() <= 1e-12 * b.abs());
        if !is_close && *ours != theirs {
            faults.push(format!("{place}: {ours:?} against {theirs:?}"));
        }
    }
    assert_none(&faults);
}
