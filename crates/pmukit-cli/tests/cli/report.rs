//! `pmukit report`, on a profile whose samples are made up.

use pmukit_core::sample::{Sample, SampleLoss};
use pmukit_core::{ProcessId, ThreadId};
use pmukit_profile::{Collector, Mapping};
use tempfile::TempDir;

use crate::{json, pmukit};

const MARKUP: &str = "</svg><script>&\"";

/// Three samples of cycles in `[app]`, and one in `[lib]` that it called; one of faults.
fn folder_with_profile() -> TempDir {
    let (process, thread) = (ProcessId(1), ThreadId(1));
    let mut collector = Collector::new([("cycles", "count"), ("faults", "count")]);
    collector.name_thread(process, thread, MARKUP);
    collector.map(process, &Mapping::new(0x1000..0x2000, 0, "[app]"));
    collector.map(process, &Mapping::new(0x2000..0x3000, 0, "[lib]"));
    let in_app = Sample::new(0, 0x1010, (process, thread), 0);
    let in_lib =
        |event| Sample::new(event, 0x2020, (process, thread), 0).with_call_chain(&[0x1011]);
    for sample in [in_app, in_app, in_app, in_lib(0), in_lib(1)] {
        collector.sample(&sample, 1000, 0);
    }
    collector.add_loss(SampleLoss::new(5, 2));
    let folder = tempfile::tempdir().unwrap();
    let file = std::fs::File::create(folder.path().join("pmukit.pb.gz")).unwrap();
    collector.finish().write(file).unwrap();
    folder
}

#[track_caller]
fn check(flags: &str, status: i32, stdout: &str, says: &str) -> TempDir {
    let folder = folder_with_profile();
    std::fs::write(folder.path().join("cut"), b"\x1f\x8b\x08").unwrap();
    let run = pmukit().current_dir(folder.path()).arg("report").args(flags.split(' '));
    let run = run.assert().code(status);
    let [printed, said] =
        [&run.get_output().stdout, &run.get_output().stderr].map(|it| String::from_utf8_lossy(it));
    assert_eq!(printed, stdout);
    assert!(said.contains(says), "{flags}: {said}");
    folder
}

#[test]
fn text_shows_shares_and_losses() {
    let by_symbol = "\
4 samples of cycles, standing for 4,000 events

  self  inclusive  samples  module  symbol
75.00%    100.00%        3  [app]   [app]+0x10
25.00%     25.00%        1  [lib]   [lib]+0x20
";
    check("-e CYCLES", 0, by_symbol, "5 samples were lost");
    let by_module = "\
1 sample of faults, standing for 1,000 events

   self  inclusive  samples  module
100.00%    100.00%        1  [lib]
";
    check("-e faults --by module --inclusive --top 1", 0, by_module, "throttled sampling 2 times");
    let folded = format!("{MARKUP};[app]+0x10 3\n{MARKUP};[app]+0x10;[lib]+0x20 1\n");
    check("--folded", 0, &folded, "cycles alone");
}

#[test]
fn questions_about_one_function_are_answered() {
    let heading = "4 samples of cycles, standing for 4,000 events";
    let callers = format!(
        "{heading}
[lib]+0x20 in [lib]: 25.00% self, 25.00% inclusive

of all    of it  samples  module  called by
25.00%  100.00%        1  [app]   [app]+0x10

calls: nothing that has samples
"
    );
    check("--callers [lib]+0x20", 0, &callers, "");
    let annotated = format!(
        "{heading}
[app]+0x10 in [app]: 75.00% self, 100.00% inclusive

  self  inclusive  samples  line
75.00%    100.00%        3  [app]+0x10
"
    );
    check("-i pmukit.pb.gz --annotate [app]+0x10", 0, &annotated, "");
    check("--callers LIB", 2, "", "did you mean [lib]+0x20?");
    check("--callers x --folded", 2, "", "cannot be used with");
}

#[test]
fn a_profile_of_release_0_1_0_can_be_asked_and_compared() {
    let old = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../pmukit-profile/tests/profile/written-by/0.1.0.pb.gz"
    );
    // The counts are those of `go tool pprof -top`.
    let callers = json(&["report", old, "--callers", "count"]);
    assert_eq!(callers["symbol"]["name"], "words::count");
    assert_eq!(callers["callers"][0]["inclusive_samples"], 74);
    let annotated = json(&["report", old, "--annotate", "scramble"]);
    let mut lines = annotated["lines"].as_array().unwrap().iter();
    assert_eq!(lines.find(|it| it["line"] == 9).unwrap()["samples"], 21);
    assert_eq!(json(&["report", old, "--by", "thread"])["threads"][0]["name"], "words");
    let change = &json(&["report", old, "--diff", old])["changes"][0];
    assert_eq!((&change["base_samples"], &change["weight_change"]), (&72.into(), &0.into()));
    check(&format!("--diff {old}"), 5, "", "has no samples of cycles");
}

#[test]
fn json_has_the_promised_fields() {
    let folder = folder_with_profile();
    let report = json(&["report", folder.path().join("pmukit.pb.gz").to_str().unwrap()]);
    assert_eq!((&report["samples"], &report["lost"]), (&4.into(), &5.into()));
    let symbols = report["symbols"].as_array().unwrap().iter();
    let symbols: Vec<_> =
        symbols.map(|it| format!("{} {} {}", it["name"], it["module"], it["samples"])).collect();
    assert_eq!(symbols, [r#""[app]+0x10" "[app]" 3"#, r#""[lib]+0x20" "[lib]" 1"#]);
}

#[test]
fn bad_input_names_its_cause() {
    check("absent", 2, "", "absent: ");
    check("cut", 2, "", "cut: not a pprof profile, or a damaged one");
    check("-e misses", 2, "", "it has cycles, faults");
    check("--flamegraph ./pmukit.pb.gz", 2, "", "is an input");
}

#[cfg(feature = "flamegraph")]
#[test]
fn markup_in_a_name_stays_text_in_the_flame_graph() {
    let folder = check("--flamegraph out.svg", 0, "", "lost");
    let svg = std::fs::read_to_string(folder.path().join("out.svg")).unwrap();
    assert!(svg.contains("&lt;/svg&gt;&lt;script&gt;&amp;&quot; (4 samples, 100.00%)"));
    assert!(svg.contains("[lib]+0x20 (1 samples, 25.00%)") && !svg.contains("<script>&"));
}
