//! Runs that did not do the whole work: what `stat` says, keeps and lets `compare` conclude.

#![cfg(target_os = "linux")]

use std::fs;
use std::process::{Command, Stdio};

use pmukit::experiment::{Cancel, Experiment, Progress, ShortfallKind};
use serde_json::{Value, json};

use crate::stat::stat;

/// A folder in which to run shell lines. `p` is pmukit, and `s` a `stat` that writes `r.json`.
struct Bench(tempfile::TempDir);

impl Bench {
    fn new() -> Option<Self> {
        stat("").map(|_| Self(tempfile::tempdir().unwrap()))
    }

    /// Checks the status, and gives all that was printed.
    #[track_caller]
    fn run(&self, script: &str, status: i32) -> String {
        let setup =
            r#"p() { "$P" "$@"; }; s() { p stat --json -e faults:u -o r.json "$@"; }; exec 2>&1"#;
        let output = Command::new("sh")
            .args(["-c", &format!("{setup}; {script}")])
            .env("P", env!("CARGO_BIN_EXE_pmukit"))
            .env("TMPDIR", self.0.path())
            .current_dir(&self.0)
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stdout).into_owned();
        assert_eq!(output.status.code(), Some(status), "{script}: {said}");
        said
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn result(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap()
    }
}

/// A script that signals pmukit, and exits with 0 when that is passed on.
fn interrupting(signal: &str) -> String {
    format!("trap \"exit 0\" {signal}; kill -{signal} $PPID; while :; do sleep 0.01; done")
}

#[test]
fn a_part_of_the_work_is_marked_spares_the_earlier_file_and_is_not_comparable() {
    let second_run = format!("[ -e ran ] || exec touch ran; {}", interrupting("TERM"));
    for (script, status, kind) in [
        ("s -r 2 --timeout 20 -- sleep 600".to_owned(), 143, "cut-short"),
        ("s -I 10 --interval-count 1 -- sleep 600".into(), 143, "cut-short"),
        (format!("s -- sh -c '{}'", interrupting("TERM")), 0, "interrupted"),
        (format!("s -r 5 -- sh -c '{second_run}'"), 0, "interrupted"),
        ("s -r 3 -- sh -c ./typo".into(), 127, "failed"),
        (
            "s -- sh -c 'sleep 600 > /dev/null 2>&1 & echo $! > left'; kill $(cat left)".into(),
            0,
            "escaped",
        ),
        ("echo input | s -r 3 -- cat".into(), 0, "starved"),
        ("echo input | s --strict -r 3 -- cat".into(), 125, "starved"),
        ("{ sleep 0.3; echo late; } | s -r 2 -- cat".into(), 0, "starved"),
    ] {
        let Some(bench) = Bench::new() else { return };
        bench.run("s -- true", 0);
        let good = bench.text("r.json");
        let said = bench.run(&script, status);
        let result = bench.result("r.json");
        assert_eq!(result["shortfalls"][0]["kind"], kind, "{script}");
        assert!(said.contains(result["notes"][0].as_str().unwrap()), "{said}");
        assert_eq!(bench.text("r.json.old"), good);
        for pair in ["r.json.old r.json", "r.json r.json.old", "r.json r.json"] {
            bench.run(&format!("p compare {pair} --fail-above 1%"), 5);
        }
    }
}

#[test]
fn a_series_with_no_whole_run_writes_nothing() {
    let Some(bench) = Bench::new() else { return };
    bench.run("echo earlier > r.json", 0);
    bench.run(&format!("s -r 5 -- sh -c '{}'", interrupting("TERM")), 125);
    bench.run("s -r 5 -- sh -c 'kill -INT $PPID; exec sleep 600'", 130);
    assert_eq!(bench.run("ls -A; cat r.json", 0), "r.json\nearlier\n");
}

#[test]
fn a_file_is_rewound_to_where_it_stood_and_an_unread_pipe_is_left_alone() {
    let Some(bench) = Bench::new() else { return };
    let said = bench.run("printf 'a\\nb\\n' > in; { read first; s -r 3 -- cat; } < in", 0);
    assert_eq!(said, "b\nb\nb\n");
    assert_eq!(bench.run("echo unread | { s --strict -r 3 -- true; cat; }", 0), "unread\n");
    assert_eq!(bench.result("r.json")["shortfalls"], json!([]));
}

#[test]
fn results_taken_in_different_ways_are_not_comparable() {
    let Some(bench) = Bench::new() else { return };
    for (base, new, status) in [
        ("-- true", "--timeout 600000 -- true", 0),
        ("-- true", "-i -- true", 5),
        ("-p $$ --timeout 10", "-p $$ --timeout 20", 5),
    ] {
        bench.run(
            &format!("s {base}; mv r.json base.json; s {new}; p compare base.json r.json"),
            status,
        );
    }
}

#[test]
fn nohup_protects_the_command_and_the_measurement() {
    let Some(bench) = Bench::new() else { return };
    let said = bench.run("trap '' HUP; s -- sh -c 'kill -HUP $PPID $$; echo alive'", 0);
    assert_eq!((&*said, &bench.result("r.json")["shortfalls"]), ("alive\n", &json!([])));
}

#[test]
fn a_result_outlives_its_folder_and_a_rival() {
    let Some(bench) = Bench::new() else { return };
    let stat = "mkdir -p build; p stat --json -e faults:u -o build/r.json --";
    bench.run(&format!("{stat} sh -c 'rm -r build; mkdir build'"), 0);
    assert_eq!(bench.result("build/r.json")["schema"], 1);

    let said = bench.run(&format!("{stat} rm -r build"), 125);
    let elsewhere = said.split_once("is saved as ").unwrap().1.trim_end();
    assert_eq!(bench.result(elsewhere)["command"][0], "rm");

    bench.run(r#"s -- sh -c '"$P" stat --json -e faults:u -o r.json true'"#, 0);
    assert_eq!(bench.result("r.json")["command"][0], "sh");
    assert!(bench.run("ls -l r.json", 0).starts_with("-rw-------"));
}

#[test]
fn streams_and_logs_are_added_to() {
    let Some(bench) = Bench::new() else { return };
    let stat = "p stat -e faults:u --csv -o";
    bench.run(
        &format!(
            "{stat} - true >> log; {stat} /dev/stdout true >> log; {stat} /dev/fd/3 true 3>> log"
        ),
        0,
    );
    bench.run(&format!("for i in 1 2 3; do {stat} table --append true; done"), 0);
    let count = |name, text| bench.text(name).matches(text).count();
    assert_eq!(
        [count("log", "faults"), count("table", "faults"), count("table", "time_ns")],
        [3, 3, 1]
    );
    for refused in ["-I 9 --plot ./p.svg -o p.svg true", "-o log -- cat log", "-o log -- cat < log"]
    {
        assert!(bench.run(&format!("p stat -e faults:u {refused}"), 125).contains("cannot take"));
    }
}

#[test]
fn columns_keep_the_notes_and_text_keeps_escapes_from_the_terminal() {
    let Some(bench) = Bench::new() else { return };
    for format in ["--csv", "-x,"] {
        let said = bench.run(&format!("p stat -e faults:u {format} false"), 1);
        assert!(said.ends_with("\n# the command failed\n"), "{said}");
    }
    let said = bench.run("CLICOLOR_FORCE=1 p stat -e faults:u true '\u{1b}]0;title\u{7}'", 0);
    assert!(said.contains("`true  ]0;title `"), "{said:?}");
}

#[test]
fn a_program_cancels_its_experiment_and_compare_reads_what_it_writes() {
    let Some(bench) = Bench::new() else { return };
    let cancel = Cancel::default();
    let experiment = Experiment::new("faults:u").command(["true"]).repeat(3).passes(true);
    let whole = experiment.run().unwrap();
    fs::write(bench.0.path().join("r.json"), serde_json::to_vec(&whole).unwrap()).unwrap();
    let found: Value =
        serde_json::from_str(&bench.run("p compare --json r.json r.json", 0)).unwrap();
    let mean = whole.events[0].total.value.unwrap().as_f64();
    assert!((found["events"][0]["new"]["value"].as_f64().unwrap() - mean).abs() < 1e-9);
    // A note would name whatever the reader looked for and did not find.
    assert_eq!((&found["elapsed"]["new"]["runs"], &found["notes"]), (&json!(3), &json!([])));

    let part = experiment.cancelled_by(&cancel).run_with(|progress| {
        if let Progress::Executed { done: 2, .. } = progress {
            cancel.cancel();
        }
    });
    let part = part.unwrap();
    assert_eq!((part.executions.len(), part.shortfalls[0].kind), (2, ShortfallKind::Interrupted));
}
