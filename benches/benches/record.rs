//! `pmukit record` and `report` beside perf's, in the same run: how much each slows a program, how
//! long each pair takes beyond the program's own time, how large its file is, how its memory grows
//! with the run, and whether they see the same top symbols.
//!
//! `cargo build --release && cargo bench -p pmukit-benches --bench record [-- ROUNDS [/PATH/pmukit]]`

use std::collections::BTreeMap;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use pmukit_benches::usage::{Whose, usage};

const DEFAULT_ROUNDS: usize = 11;
const TOP_SYMBOLS: usize = 8;

/// A tool, and the flags of its `record`. perf's own default is 4,000 Hz.
const SETUPS: [(&str, &[&str]); 8] = [
    ("perf", &[]),
    ("pmukit", &[]),
    ("pmukit", &["-F", "4000"]),
    ("perf", &["-g"]),
    ("pmukit", &["--call-graph", "fp", "-F", "4000"]),
    ("perf", &["--call-graph", "dwarf"]),
    ("pmukit", &["-g"]),
    ("pmukit", &["-g", "-F", "4000"]),
];

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--work"] => return work(1),
        ["--work", times] => return work(times.parse().expect("a number")),
        ["--peak", program, ref arguments @ ..] => {
            output(Command::new(program).args(arguments));
            return println!("{}", usage(Whose::Children).peak_bytes);
        }
        _ => {}
    }
    if !arguments.iter().any(|argument| argument == "--bench") {
        return;
    }
    let this = std::env::current_exe().expect("the benchmark has a path");
    let given = arguments.iter().map(PathBuf::from).find(|it| it.is_absolute());
    let pmukit = given.unwrap_or(Path::new(env!("CARGO_BIN_EXE_probe")).with_file_name("pmukit"));
    let has_perf = Command::new("perf").arg("--version").output().is_ok();
    if !pmukit.exists() || !has_perf {
        return println!("skipped: needs perf, and pmukit from `cargo build --release`");
    }
    let bench = Bench { folder: tempfile::tempdir().expect("a temporary folder"), pmukit, this };
    bench.compare_costs(arguments.iter().find_map(|it| it.parse().ok()).unwrap_or(DEFAULT_ROUNDS));
    bench.compare_growth();
    bench.compare_symbols();
}

/// The program that is profiled. It prints its own wall and CPU time.
fn work(times: usize) {
    let start = (Instant::now(), usage(Whose::Own).cpu_seconds);
    let mut state = 1_u64;
    for _ in 0..100 * times {
        let mut map = BTreeMap::new();
        for _ in 0..20_000 {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            map.insert(state >> 40, state.to_string());
        }
        black_box(map);
    }
    println!("{} {}", start.0.elapsed().as_secs_f64(), usage(Whose::Own).cpu_seconds - start.1);
}

struct Bench {
    folder: tempfile::TempDir,
    pmukit: PathBuf,
    this: PathBuf,
}

impl Bench {
    fn command(&self, program: impl AsRef<Path>) -> Command {
        let is_ours = program.as_ref() == Path::new("pmukit");
        let mut command = Command::new(if is_ours { &self.pmukit } else { program.as_ref() });
        // perf keeps a cache in the home folder, which the warm-up round fills.
        command.current_dir(&self.folder).env("HOME", self.folder.path()).stdin(Stdio::null());
        command
    }

    fn recorder(&self, tool: &str) -> Command {
        let mut command = self.command(tool);
        // With its output piped, perf would write the profile there.
        command.args(["record", "-o", file_of(tool)]);
        command
    }

    /// The program's wall and CPU time, then the wall and CPU time of the tools beyond those,
    /// then the size of the file in megabytes.
    fn measure(&self, setup: Option<(&str, &[&str])>) -> [f64; 5] {
        let start = (Instant::now(), usage(Whose::Children).cpu_seconds);
        let printed = match setup {
            None => output(self.command(&self.this).arg("--work")),
            Some((tool, flags)) => {
                let mut record = self.recorder(tool);
                let printed = output(record.args(flags).arg("--").arg(&self.this).arg("--work"));
                output(
                    self.command(tool).arg("report").args((tool == "perf").then_some("--stdio")),
                );
                printed
            }
        };
        let own: Vec<f64> =
            printed.split_whitespace().map(|it| it.parse().expect("a time")).collect();
        let (wall, cpu) =
            (start.0.elapsed().as_secs_f64(), usage(Whose::Children).cpu_seconds - start.1);
        let size = setup.map_or(0.0, |(tool, _)| self.megabytes(tool));
        [own[0], own[1], wall - own[0], cpu - own[1], size]
    }

    fn megabytes(&self, tool: &str) -> f64 {
        self.folder.path().join(file_of(tool)).metadata().expect("a profile").len() as f64 / 1e6
    }

    /// Each recorder runs under a process of its own, whose children's peak is then the recorder's.
    fn compare_growth(&self) {
        println!("\nWith --call-graph dwarf, the peak memory of `record` and the file, in MB");
        for (tool, program) in [("perf", Path::new("perf")), ("pmukit", &self.pmukit)] {
            for times in ["1", "10"] {
                let mut record = self.command(&self.this);
                record.arg("--peak").arg(program).args(["record", "-o", file_of(tool)]);
                record
                    .args(["--call-graph", "dwarf", "--"])
                    .arg(&self.this)
                    .args(["--work", times]);
                let peak = output(&mut record).trim().parse::<f64>().expect("a size") / 1e6;
                println!("{tool:7}{times:>3} times the work{peak:9.1}{:9.3}", self.megabytes(tool));
            }
        }
    }

    fn compare_costs(&self, rounds: usize) {
        let setups: Vec<_> = [None].into_iter().chain(SETUPS.map(Some)).collect();
        let mut runs = vec![Vec::new(); setups.len()];
        for round in 0..=rounds.max(1) {
            // Each round starts elsewhere, so that no setup always follows the same one.
            for index in (0..setups.len()).map(|index| (index + round) % setups.len()) {
                let times = self.measure(setups[index]);
                runs[index].extend((round > 0).then_some(times));
            }
        }
        println!("Medians of {rounds} rounds in ms and kB, and as a ratio to the perf above");
        println!(
            "{:32}{:>16}{:>16}{:>16}{:>16}{:>16}",
            "", "program wall", "program CPU", "beyond: wall", "beyond: CPU", "file"
        );
        let mut of_perf = None;
        for (setup, runs) in setups.iter().zip(runs) {
            let medians = [0, 1, 2, 3, 4].map(|column| {
                let mut times: Vec<f64> = runs.iter().map(|times| times[column] * 1e3).collect();
                times.sort_by(f64::total_cmp);
                times[times.len() / 2]
            });
            let (tool, flags) = setup.unwrap_or(("alone", &[]));
            if tool == "perf" {
                of_perf = Some(medians);
            }
            print!("{:32}", format!("{tool} {}", flags.join(" ")));
            for (column, median) in medians.into_iter().enumerate() {
                let ratio = of_perf.map(|perf| format!("({:.2})", median / perf[column]));
                print!("{median:9.1} {:6}", ratio.unwrap_or_default());
            }
            println!();
        }
    }

    /// Both tools watch the same run of pmukit listing events, under a name of its own.
    fn compare_symbols(&self) {
        std::fs::copy(&self.pmukit, self.folder.path().join("subject")).expect("a copy");
        let script =
            "for i in $(seq 400); do ./subject list --cpu sapphirerapids --json; done >/dev/null";
        let mut both = self.recorder("perf");
        both.args(["-F", "4001", "--"]).arg(&self.pmukit);
        output(both.args(["record", "-F", "4999", "--", "sh", "-c", script]));

        let flags = ["report", "--stdio", "-q", "--dsos", "subject", "-F", "period,sym"];
        let mut theirs = BTreeMap::<String, f64>::new();
        for line in output(self.command("perf").args(flags)).lines() {
            let Some((period, name)) = line.split_once("[.]") else { continue };
            *theirs.entry(name.trim().into()).or_default() +=
                period.trim().parse::<f64>().expect("a period");
        }
        let report = output(self.command("pmukit").args(["report", "--json"]));
        let report: serde_json::Value = serde_json::from_str(&report).expect("JSON");
        let symbols = report["symbols"].as_array().expect("symbols").iter();
        let ours: Vec<_> = (symbols.filter(|row| row["module"] == "subject"))
            .map(|row| {
                (row["name"].as_str().expect("a name"), row["percent"].as_f64().expect("a share"))
            })
            .collect();

        let our_total: f64 = ours.iter().map(|(_, percent)| percent).sum();
        let their_total: f64 = theirs.values().sum();
        let mut their_order: Vec<_> = theirs.iter().collect();
        their_order.sort_by(|a, b| b.1.total_cmp(a.1));
        println!("\nThe top symbols of each tool, as shares of the program's own code");
        for ((name, percent), (their_name, period)) in
            ours.iter().zip(their_order).take(TOP_SYMBOLS)
        {
            println!("pmukit {:5.1}% {name}", 100.0 * percent / our_total);
            println!("  perf {:5.1}% {their_name}", 100.0 * period / their_total);
        }
    }
}

fn file_of(tool: &str) -> &'static str {
    if tool == "perf" { "perf.data" } else { "pmukit.pb.gz" }
}

fn output(command: &mut Command) -> String {
    let output = command.output().expect("the program starts");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}
