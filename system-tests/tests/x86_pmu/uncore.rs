//! An uncore name asks the kernel for what perf asks for. The emulated boxes count nothing.

use std::collections::BTreeSet;
use std::process::Command;

use crate::msr_guest::{json, model, output, shell};
use crate::{only_on, perf, stat};

/// A `perf_event_attr`'s type and config.
type Asked = (u64, u64);

fn hexadecimal(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

/// Intel's driver is a module, which the other tests do without.
struct Driver;

impl Driver {
    fn load() -> Option<Self> {
        (model() == "skylake").then(|| {
            shell("insmod /intel-uncore.ko");
            Self
        })
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        shell("rmmod intel_uncore");
    }
}

fn perfs(names: &str) -> BTreeSet<Asked> {
    let dump = output(Command::new("perf").args(["stat", "-vv", "-a", "-e", names, "true"]), 0);
    let asked = dump.split("perf_event_attr:").skip(1).map(|attributes| {
        let field = |name| {
            let lines = attributes.lines().take_while(|line| !line.starts_with("---"));
            lines
                .map(str::split_whitespace)
                .find_map(|mut words| if words.next() == Some(name) { words.next() } else { None })
        };
        (field("type").map_or(0, |it| it.parse().unwrap()), field("config").map_or(0, hexadecimal))
    });
    // perf also tries the kernel out with a few events of the fixed types.
    asked.filter(|&(kind, _)| kind > 5).collect()
}

fn ours(names: &str) -> BTreeSet<Asked> {
    let report = json(&format!("encode --json {names}"));
    let events = report["events"].as_array().unwrap().iter();
    let sources = events.flat_map(|event| event["sources"].as_array().unwrap());
    let asked = sources.map(|source| &source["perf"]).map(|perf| {
        (perf["type"].as_u64().unwrap(), hexadecimal(perf["config"].as_str().unwrap()))
    });
    asked.collect()
}

#[test]
fn names_give_perfs_pmus_and_configs() {
    only_on!("skylake" | "zen4");
    let _driver = Driver::load();
    let pmus: &[_] = match model().as_str() {
        "skylake" => &[("uncore_cbox", 14), ("uncore_arb", 8)],
        _ => &[("amd_l3", 17), ("amd_df", 136), ("amd_umc", 13)],
    };
    for &(pmu, least) in pmus {
        let names = perf::vendor_names(pmu);
        assert!(names.len() >= least, "perf has only {names:?} for {pmu}");
        // perf is slow to start, so only a few are asked one by one.
        let few = names.iter().step_by(names.len() / 4).cloned();
        for list in few.chain([names.join(",")]) {
            let expected = perfs(&list);
            assert!(!expected.is_empty(), "{list}");
            assert_eq!(ours(&list), expected, "{list}");
        }
        println!("{pmu}: {} names", names.len());
    }
}

#[test]
fn a_count_and_its_metric_are_the_whole_sockets() {
    only_on!("skylake" | "zen4");
    let _driver = Driver::load();
    let is_intel = model() == "skylake";
    let flags =
        if is_intel { "-e unc_cbo_cache_lookup.any_i,unc_clock.socket" } else { "-M memory" };
    let result = stat(flags, "true");
    for list in if is_intel { &["events"][..] } else { &["events", "metrics"] } {
        let entries = result[list].as_array().unwrap();
        assert_eq!(entries.len(), 2, "{result:#}");
        for entry in entries {
            assert!(entry["status"] == "measured" && entry["whole"] == "socket", "{entry:#}");
        }
    }
}
