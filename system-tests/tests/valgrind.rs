//! Counting under the system's Valgrind, against programs whose work is known.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::process::{Command, Output, Stdio};

use pmukit_system_tests::{pmukit, skip};
use serde_json::Value;
use tempfile::TempDir;

const LOOP: &str = include_str!("../fixtures/loop.S");
const FAMILY: &str = include_str!("../fixtures/family.S");
const BARE: &str = "-nostdlib -static -x assembler-with-cpp";
const SPIN: u64 = 1_000_001;

/// A folder to build and run in.
struct Bench(TempDir);

macro_rules! bench {
    () => {{
        let works = |tool: &&str| Command::new(tool).arg("--version").output().is_ok();
        if let Some(tool) = ["valgrind", "cc", "gzip"].iter().find(|tool| !works(tool)) {
            skip!("there is no {tool}");
        }
        Bench(tempfile::tempdir().unwrap())
    }};
}

impl Bench {
    fn build(&self, name: &str, source: &str, flags: &str) {
        std::fs::write(self.0.path().join("source"), source).unwrap();
        let mut cc = Command::new("cc");
        cc.current_dir(&self.0).args(flags.split(' ')).args(["source", "-o", name]);
        assert!(cc.status().unwrap().success());
    }

    fn pmukit(&self, words: &str) -> Command {
        let mut command = pmukit();
        command.current_dir(&self.0).args(words.split_whitespace()).stdout(Stdio::null());
        command
    }

    fn stat(&self, flags: &str, command: &[&str]) -> Output {
        self.pmukit(&format!("stat --backend valgrind {flags} --")).args(command).output().unwrap()
    }

    fn json(&self, flags: &str, command: &[&str]) -> Value {
        let path = self.0.path().join("result");
        let _ = std::fs::remove_file(&path);
        let output = self.stat(&format!("--json -o result {flags}"), command);
        let text = std::fs::read(path).unwrap_or_else(|_| panic!("{}", stderr(&output)));
        serde_json::from_slice(&text).unwrap()
    }

    fn instructions(&self, command: &[&str]) -> u64 {
        let result = self.json("-e instructions", command);
        assert_eq!(
            (&result["events"][0]["status"], &result["exit_status"]),
            (&"measured".into(), &0.into()),
            "{result:#}"
        );
        result["events"][0]["value"].as_u64().unwrap()
    }

    #[track_caller]
    fn assert_disturbed(&self, flags: &str, command: &[&str], reason: &str) {
        let event = &self.json(flags, command)["events"][0];
        assert_eq!((&event["status"], &event["value"]), (&"disturbed".into(), &Value::Null));
        assert!(event["reason"].as_str().unwrap().contains(reason), "{event:#}");
    }
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[track_caller]
fn assert_refused(output: Output, words: &[&str]) {
    let message = stderr(&output);
    assert!(!output.status.success() && message.starts_with("error"), "{message}");
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

#[test]
fn a_known_loop_gives_its_exact_count() {
    let bench = bench!();
    bench.build("loop", LOOP, &format!("{BARE} -DINSTRUCTIONS=1000000"));
    let result = bench.json("--strict", &["./loop"]);
    let [instructions, branches] = &result["events"].as_array().unwrap()[..] else {
        panic!("{result:#}")
    };
    assert_eq!(instructions["value"], 1_000_000);
    // The four direct jumps, which a CPU would count, are left out.
    assert_eq!(branches["value"], 500_000 - 4);
    assert!(result["notes"].to_string().contains("leaves out direct jumps"));
    assert_eq!(result["backend"], "valgrind");
}

#[test]
fn threads_children_and_programs_count_once_each() {
    let bench = bench!();
    let (thread, fork, exec) =
        (3 * SPIN + 4 + 2 * 3, 3 * SPIN + 3 + 2 * (1 + 4 + 3), 3 * SPIN + 2 * 2 + 6 + 3);
    // The system call of a fork counts in both processes, and that of an exec in neither program.
    for (way, expected) in [("THREAD", thread), ("FORK", fork + 1), ("EXEC", exec - 1)] {
        bench.build("family", FAMILY, &format!("{BARE} -D{way}"));
        assert_eq!(bench.instructions(&["./family", "./family"]), expected, "{way}");
    }
}

#[test]
fn every_way_of_the_c_library_to_start_something_is_followed() {
    let bench = bench!();
    bench.build("family", include_str!("../fixtures/family.c"), "-pthread -x c");
    let [short, long] = ["100000", "300000"].map(|turns| bench.instructions(&["./family", turns]));
    // Joining a thread takes a few more instructions if it has not yet ended.
    assert!((long - short).abs_diff(11 * 2 * 200_000) < 2_000, "{short} and {long}");
}

#[test]
fn signal_handlers_count_however_they_end() {
    let bench = bench!();
    bench.build("handler", include_str!("../fixtures/handler.c"), "-x c");
    for way in ["return", "jump", "exec", "fork"] {
        let [short, long] =
            ["100000", "300000"].map(|turns| bench.instructions(&["./handler", turns, way]));
        assert_eq!(long - short, 3 * 2 * 200_000, "{way}");
    }
}

#[test]
fn work_that_cannot_be_accounted_for_is_disturbed() {
    let bench = bench!();
    for (way, reason) in [("FORK", "a fork"), ("EXEC", "an exec")] {
        bench.build("stripped", FAMILY, &format!("{BARE} -s -D{way}"));
        bench.assert_disturbed("", &["./stripped", "./stripped"], reason);
    }
    bench.assert_disturbed("", &["sh", "-c", "sh -c 'kill -9 $PPID'; true"], "killed");
    bench.assert_disturbed("--timeout 100", &["sleep", "600"], "");
    let outliving = "until [ -s result ]; do :; done &";
    bench.assert_disturbed("", &["sh", "-c", outliving], "still running");
}

#[test]
fn three_runs_of_gzip_give_one_number() {
    let bench = bench!();
    std::fs::write(bench.0.path().join("text"), include_str!("valgrind.rs")).unwrap();
    let counts = [(); 3].map(|()| bench.instructions(&["gzip", "-c", "text"]));
    assert!(counts[0] > 500_000 && counts == [counts[0]; 3], "{counts:?}");
}

#[test]
fn the_gate_catches_a_thousandth_and_keeps_other_back_ends_apart() {
    let bench = bench!();
    for (name, length) in [("old", 1_000_000), ("new", 1_001_000)] {
        bench.build(name, LOOP, &format!("{BARE} -DINSTRUCTIONS={length}"));
        let stored =
            bench.stat(&format!("-e instructions --json -o {name}.json"), &[&format!("./{name}")]);
        assert!(stored.status.success(), "{}", stderr(&stored));
    }
    let mut hardware: Value =
        serde_json::from_slice(&std::fs::read(bench.0.path().join("old.json")).unwrap()).unwrap();
    hardware["backend"] = "perf".into();
    std::fs::write(bench.0.path().join("perf.json"), hardware.to_string()).unwrap();
    for (sides, status) in [
        ("old.json old.json", 0),
        ("old.json new.json", 1),
        ("--backend valgrind --time-limit 20m --run ./old ./old", 0),
        ("--backend valgrind --time-limit 20m --run ./old ./new", 1),
        ("perf.json old.json", 5),
    ] {
        let output = bench.pmukit(&format!("compare --fail-above 0.09% {sides}")).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{sides}: {}", stderr(&output));
    }
}

#[test]
fn misses_follow_the_model_and_say_so() {
    let bench = bench!();
    // Two sweeps over 1 MiB, which fits in the last level and not in the first.
    let sweeps = ".globl _start; _start: .rept 2; mov $1<<20, %ecx; 1: mov data-64(%rcx), %al; sub $64, %ecx; jnz 1b; .endr
                  mov $60, %eax; xor %edi, %edi; syscall; .bss; .balign 64; data: .zero 1<<20";
    bench.build("sweeps", sweeps, BARE);
    let flags = "-e L1-dcache-loads,L1-dcache-load-misses,LLC-load-misses,L1-dcache-stores";
    let result = bench.json(flags, &["./sweeps"]);
    let events = result["events"].as_array().unwrap();
    assert!(events.iter().map(|it| &it["value"]).eq(&[32_768, 32_768, 16_384, 0]), "{result:#}");
    assert!(events.iter().all(|it| it["status"] == "estimated" && it["modelled"] == true));
    assert!(stderr(&bench.stat("-e branch-misses", &["./sweeps"])).contains("from a model"));
}

#[test]
fn what_valgrind_cannot_do_is_refused_with_the_reason() {
    let bench = bench!();
    // No x86-64 CPU or Valgrind has `daa`.
    bench.build("odd", "int main(void) { __asm__(\".byte 0x27\"); }", "-x c");
    assert_refused(bench.stat("", &["./odd"]), &["does not know the instruction", "main", "0x27"]);
    for (flags, word) in [
        ("-e cycles", "counts only instructions"),
        ("-e instructions:k", "only user code"),
        ("-a", "only a command"),
        ("-i", "children"),
        ("-I 10", "only at the end"),
        ("-D 10", "cannot be delayed"),
        ("-e duration_time", "emulator's time"),
    ] {
        assert_refused(bench.stat(flags, &["true"]), &[word]);
    }
    for (program, status) in [("./absent", 127), ("/etc/passwd", 126)] {
        let run = bench.stat("", &[program]);
        assert_eq!(run.status.code(), Some(status));
        assert!(String::from_utf8_lossy(&run.stderr).contains("error: cannot run"));
    }
}

#[test]
fn a_missing_valgrind_is_named() {
    let mut stat = pmukit();
    stat.env("PATH", "/absent").args(["stat", "--backend", "valgrind", "--", "/bin/true"]);
    assert_refused(stat.output().unwrap(), &["no `valgrind` on the PATH", "install"]);
}
