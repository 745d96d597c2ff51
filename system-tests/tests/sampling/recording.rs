//! `pmukit record` and `report`, on a C program that spends 75% and 25% in two functions.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use pmukit_system_tests::{in_guest, pmukit};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;
use tempfile::TempDir;

use crate::{assert_near, need_perf_event};

const SPLIT: &str = concat!(env!("OUT_DIR"), "/split");
const SPLIT_FIXED: &str = concat!(env!("OUT_DIR"), "/split-fixed");
const LIBRARY: &str = concat!(env!("OUT_DIR"), "/libquarter.so");

/// For tests of something other than accuracy: a busy host's CPUs differ in speed.
const LOOSELY: f64 = 10.0;

/// About half a second on the host, and 80 million cycles in the guest.
fn turns() -> &'static str {
    if in_guest() { "10000000" } else { "300000000" }
}

pub(crate) struct Recorded {
    pub(crate) folder: TempDir,
    pub(crate) said: String,
}

impl Recorded {
    pub(crate) fn by(mut pmukit: Command, flags: &[&str], command: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
        let output = pmukit
            .current_dir(&folder)
            .arg("record")
            .args(flags)
            .arg("--")
            .args(command)
            .output()
            .unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{said}");
        Self { folder, said }
    }

    pub(crate) fn new(flags: &[&str], command: &[&str]) -> Self {
        Self::by(pmukit(), flags, command)
    }

    pub(crate) fn report(&self, flags: &[&str]) -> Value {
        report(self.folder.path(), flags)
    }
}

fn report(folder: &Path, flags: &[&str]) -> Value {
    let output =
        pmukit().current_dir(folder).args(["report", "--json"]).args(flags).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
pub(crate) fn row<'a>(rows: &'a Value, name: &str) -> &'a Value {
    let found = rows.as_array().unwrap().iter().find(|row| row["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {rows:#}"))
}

pub(crate) fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[track_caller]
fn check_split(report: &Value, program: &str, points: f64) {
    for (name, module, share) in [("three_quarters", program, 75.0), ("one_quarter", LIBRARY, 25.0)]
    {
        let row = row(&report["symbols"], name);
        println!(
            "{name}: {:.2}% of {} samples of {}",
            number(&row["percent"]),
            report["samples"],
            report["event"]
        );
        assert_eq!(row["path"], fs::canonicalize(module).unwrap().to_str().unwrap());
        assert_near(number(&row["percent"]), share, points);
    }
    // Some kernels drop a few user-only samples, however much room there is.
    assert!(number(&report["lost"]) < 0.01 * number(&report["samples"]));
}

/// Runs a script in `folder`, and gives its output unless it fails.
#[cfg(target_arch = "x86_64")]
pub(crate) fn shell(folder: &Path, script: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new("sh")
        .current_dir(folder)
        .args(["-ec", script])
        .args(arguments)
        .output()
        .ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

/// A short period keeps the guest's run short.
pub(crate) fn rate() -> [&'static str; 2] {
    if in_guest() { ["-c", "100000"] } else { ["-F", "4999"] }
}

#[test]
fn the_default_event_finds_the_split_and_is_named() {
    need_perf_event!();
    let turns = if in_guest() { "50000000" } else { turns() };
    let recorded = Recorded::new(&[], &[SPLIT, "here", LIBRARY, turns]);
    let report = recorded.report(&[]);
    check_split(&report, SPLIT, 3.0);
    let event = report["event"].as_str().unwrap();
    assert!(recorded.said.contains(event), "{}", recorded.said);
    assert_eq!(event == "cpu-clock", recorded.said.contains("timer"), "{}", recorded.said);
    assert!(!in_guest() || event.to_lowercase().contains("cycles"), "{event}");
}

#[test]
fn threads_forks_and_execs_are_followed() {
    need_perf_event!();
    let event = if in_guest() { "cycles:u" } else { "cpu-clock:u" };
    for (program, mode) in [(SPLIT, "thread"), (SPLIT_FIXED, "fork")] {
        let command = ["sh", "-c", "env \"$@\"; true", "sh", program, mode, LIBRARY, turns()];
        let flags = [["-e", event], rate()].concat();
        check_split(&Recorded::new(&flags, &command).report(&[]), program, LOOSELY);
    }
}

#[test]
fn callers_lines_and_inlined_functions_are_resolved() {
    need_perf_event!();
    for program in [SPLIT, SPLIT_FIXED] {
        let recorded =
            Recorded::new(&[&rate()[..], &["-g"]].concat(), &[program, "here", LIBRARY, turns()]);
        let report = recorded.report(&["--inline", "--by", "line"]);
        for (name, own, inclusive) in [("burn", 75.0, 75.0), ("three_quarters", 0.0, 75.0)] {
            assert_near(number(&row(&report["symbols"], name)["percent"]), own, LOOSELY);
            assert_near(
                number(&row(&report["symbols"], name)["inclusive_percent"]),
                inclusive,
                LOOSELY,
            );
        }
        assert!(number(&row(&report["symbols"], "main")["inclusive_percent"]) > 90.0);
        let call = row(&report["lines"], "three_quarters");
        let source = include_str!("../../fixtures/split.c").lines();
        assert!(call["file"].as_str().unwrap().ends_with("fixtures/split.c"));
        assert_eq!(
            source.skip(number(&call["line"]) as usize - 1).take(1).collect::<String>().trim(),
            "burn(3 * turns);"
        );

        let annotated = recorded.report(&["--annotate", "three_quarters"]);
        let lines = annotated["lines"].as_array().unwrap();
        let hot = lines.iter().find(|it| it["line"] == call["line"]).unwrap();
        assert_near(number(&hot["percent"]), 75.0, LOOSELY);
        assert!(hot["inlined"].as_array().unwrap().iter().all(|it| it["function"] == "burn"));
        assert!(in_guest() || hot["text"] == "    burn(3 * turns);", "{annotated:#}");
    }
}

#[test]
fn several_events_keep_their_own_periods() {
    need_perf_event!();
    let workload = pmukit_system_tests::program("workload");
    let flags = ["-e", "page-faults/period=1/u", "-e", "minor-faults:u", "-c", "100"];
    let report = Recorded::new(&flags, &[workload.to_str().unwrap(), "touch", "5000"]).report(&[]);
    let [every, hundredth] = [0, 1].map(|event| &report["events"][event]);
    assert!((5000.0..5500.0).contains(&number(&every["samples"])), "{every}");
    assert_eq!(number(&hundredth["weight"]), 100.0 * number(&hundredth["samples"]));
    // Each CPU that the program ran on is left partway through a period.
    assert_near(number(&hundredth["weight"]), number(&every["weight"]), 800.0);
}

#[test]
fn an_event_that_shares_its_counter_says_so() {
    if !in_guest() {
        pmukit_system_tests::skip!("it needs the Arm guest's six counters");
    }
    let shares = |event: &str, copies: usize| -> Vec<f64> {
        let flags = ["-e", &vec![event; copies].join(","), "-c", "1000000"];
        let said = Recorded::new(&flags, &[SPLIT, "fork", LIBRARY, "50000000"]).said;
        assert!(!said.contains("lost its counter"), "{said}");
        let percents = said.split("had a counter for ").skip(1);
        percents.map(|rest| rest.split_once('%').unwrap().0.parse().unwrap()).collect()
    };
    assert_eq!(shares("instructions:u", 6), [0.0; 0]);
    let halves = shares("instructions:u", 12);
    assert!(!halves.is_empty());
    halves.into_iter().for_each(|percent| assert_near(percent, 50.0, LOOSELY));
}

#[test]
fn moving_between_cpus_is_not_taken_for_sharing_a_counter() {
    need_perf_event!();
    let command = ["sh", "-c", "\"$@\" & \"$@\"; wait", "sh", SPLIT, "thread", LIBRARY, "10000000"];
    let said = Recorded::new(&["-e", "cpu-clock:u,page-faults:u"], &command).said;
    assert!(!said.contains("counter"), "{said}");
}

#[test]
fn losses_are_counted_and_shown() {
    need_perf_event!();
    let workload = pmukit_system_tests::program("workload");
    let script = "kill -STOP $PPID; \"$0\" touch 5000; kill -CONT $PPID";
    let flags = ["-e", "page-faults:u", "-c", "1", "-m", "1"];
    let recorded = Recorded::new(&flags, &["sh", "-c", script, workload.to_str().unwrap()]);
    let report = recorded.report(&[]);
    assert!(number(&report["lost"]) > 3000.0 && recorded.said.contains("samples were lost"));
    assert!((5000.0..6000.0).contains(&(number(&report["lost"]) + number(&report["samples"]))));
}

#[test]
fn what_lost_samples_stood_for_is_in_no_figure() {
    need_perf_event!();
    let script = "kill -STOP $PPID; \"$@\"; kill -CONT $PPID; \"$@\"";
    for rate in [["-F", "10000"], ["-c", "100000"]] {
        let flags = [["-e", "cpu-clock:u"], ["-m", "1"], rate].concat();
        let command = ["sh", "-c", script, "sh", SPLIT, "here", LIBRARY, "20000000"];
        let report = Recorded::new(&flags, &command).report(&[]);
        assert!(number(&report["lost"]) > 0.0);
        assert_eq!(number(&report["events"][0]["weight"]), 100_000.0 * number(&report["samples"]));
    }
}

#[test]
fn every_hit_of_a_tracepoint_is_sampled() {
    const WRITES: &str = "syscalls:sys_enter_write";
    if let Err(error) = pmukit::Counters::this_thread(WRITES) {
        pmukit_system_tests::skip!("{error}");
    }
    let script =
        "dd if=/dev/zero of=/dev/null bs=1 count=9000 2>&-; for i in $(seq 1000); do echo; done";
    let report = Recorded::new(&["-e", WRITES], &["sh", "-c", script]).report(&["--by", "process"]);
    for (process, writes) in [("dd", 9000.0), ("sh", 1000.0)] {
        assert_near(number(&row(&report["processes"], process)["samples"]), writes, 10.0);
    }
}

#[test]
fn a_delay_leaves_out_the_start_but_not_its_mappings() {
    need_perf_event!();
    let workload = pmukit_system_tests::program("workload");
    let faults = |delay, script| {
        let flags = ["-e", "page-faults:u", "-c", "1", "-D", delay];
        let report =
            Recorded::new(&flags, &["sh", "-c", script, workload.to_str().unwrap()]).report(&[]);
        assert!(report["modules"].as_array().unwrap().iter().all(|it| it["name"] != "[unknown]"));
        number(&report["samples"])
    };
    assert_eq!(faults("600000", "\"$0\" touch 3000"), 0.0);
    assert!((3000.0..3500.0).contains(&faults("100", "sleep 2; \"$0\" touch 3000")));
    assert!(faults("0-100", "sleep 2; \"$0\" touch 3000") < 500.0);
}

/// The program, left running in a process group of its own until this is dropped.
struct Running(Child);

impl Running {
    fn new(command: &mut Command) -> Self {
        Self(command.process_group(0).stderr(Stdio::null()).spawn().unwrap())
    }

    fn signal(&self, signal: Signal) {
        let _ = kill_process_group(Pid::from_child(&self.0), signal);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            self.signal(Signal::KILL);
            let _ = self.0.wait();
        }
    }
}

const FOR_EVER: &str = "100000000000000";

#[test]
fn a_running_process_is_sampled_alone_or_with_everything_else() {
    need_perf_event!();
    let running = Running::new(Command::new(SPLIT).args(["here", LIBRARY, FOR_EVER]));
    let id = running.0.id().to_string();
    let mut scopes = vec![vec!["-p", &id]];
    if rustix::process::geteuid().is_root() {
        scopes.push(vec!["-a"]);
    }
    for scope in scopes {
        let report = Recorded::new(&scope, &["sleep", "0.3"]).report(&[]);
        let share = number(&row(&report["symbols"], "three_quarters")["percent"]);
        assert!(scope == ["-a"] || share > 50.0, "{share}");
    }
}

#[test]
fn an_interrupt_leaves_a_whole_profile() {
    need_perf_event!();
    let folder = tempfile::tempdir().unwrap();
    let script = "\"$0\" here \"$1\" 20000000; : > begun; exec \"$0\" here \"$1\" \"$2\"";
    let mut record = pmukit();
    record
        .current_dir(&folder)
        .args(["record", "--", "sh", "-c", script, SPLIT, LIBRARY, FOR_EVER]);
    let mut running = Running::new(&mut record);
    let deadline = Instant::now() + Duration::from_secs(60);
    while !folder.path().join("begun").exists() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(10));
    }
    running.signal(Signal::INT);
    assert_eq!(running.0.wait().unwrap().code(), Some(128 + 2));
    let report = report(folder.path(), &[]);
    assert!(number(&row(&report["symbols"], "three_quarters")["samples"]) > 0.0);
    assert_eq!(report["incomplete"], "it was interrupted");
}

/// What needs a root who may change the machine.
#[cfg(target_arch = "aarch64")]
mod guest {
    use pmukit_system_tests::skip;

    use super::*;

    #[test]
    fn twenty_million_cycles_give_200_samples() {
        if !in_guest() {
            skip!("only the guest's cycles are exact");
        }
        let report = Recorded::new(
            &["-e", "cycles:u", "-c", "100000"],
            &[SPLIT, "here", LIBRARY, "2500000"],
        )
        .report(&[]);
        let samples = |name| number(&row(&report["symbols"], name)["samples"]);
        assert_near(samples("three_quarters") + samples("one_quarter"), 200.0, 1.0);
        check_split(&report, SPLIT, 3.0);
    }

    #[test]
    fn an_ordinary_user_gets_user_code_and_the_buffers_that_fit() {
        if !in_guest() {
            skip!("changes kernel settings");
        }
        let settings = [("paranoid", "2"), ("mlock_kb", "64")].map(|(name, value)| {
            let path = format!("/proc/sys/kernel/perf_event_{name}");
            let old = fs::read(&path).unwrap();
            fs::write(&path, value).unwrap();
            (path, old)
        });
        let mut user = Command::new("sh");
        user.uid(1000).args(["-c", "ulimit -l 0; exec \"$0\" \"$@\""]).arg(pmukit().get_program());
        let recorded = Recorded::by(user, &rate(), &[SPLIT, "here", LIBRARY, turns()]);
        settings.into_iter().for_each(|(path, old)| fs::write(path, old).unwrap());
        check_split(&recorded.report(&[]), SPLIT, 3.0);
        for note in ["user code only", "each buffer has 32 KiB, not 512"] {
            assert!(recorded.said.contains(note), "{}", recorded.said);
        }
    }

    #[test]
    fn kernel_functions_have_names() {
        if !in_guest() {
            skip!("needs the kernel's addresses");
        }
        let copy = ["dd", "if=/dev/zero", "of=/dev/null", "bs=64k", "count=3000"];
        let report = Recorded::new(&["-g", "-c", "100000"], &copy).report(&[]);
        let read = row(&report["symbols"], "vfs_read");
        assert_eq!(read["module"], "[kernel]");
        assert!(number(&read["inclusive_percent"]) > 30.0, "{read}");
    }
}

/// What needs the host's own tools.
#[cfg(target_arch = "x86_64")]
mod host {
    use pmukit_system_tests::skip;

    use super::*;

    #[test]
    fn a_stripped_program_is_named_only_from_its_debug_file() {
        need_perf_event!();
        let folder = tempfile::tempdir().unwrap();
        let strip = "objcopy --strip-all \"$0\" split
            id=$(readelf -n split | sed -n 's|.*Build ID: \\(..\\)|\\1/|p')
            mkdir -p .build-id/${id%/*}
            objcopy --only-keep-debug --compress-debug-sections \"$0\" .build-id/$id.debug";
        if shell(folder.path(), strip, &[SPLIT]).is_none() {
            skip!("needs objcopy and readelf");
        }
        let program = folder.path().join("split");
        let command = [program.to_str().unwrap(), "here", LIBRARY, turns()];
        let report = Recorded::new(&[], &command).report(&[]);
        assert!(
            report["symbols"][0]["name"].as_str().unwrap().starts_with("split+0x"),
            "{report:#}"
        );
        let recorded = Recorded::new(&["--debug-dir", folder.path().to_str().unwrap()], &command);
        check_split(&recorded.report(&[]), command[0], LOOSELY);
        assert_eq!(recorded.report(&["--inline"])["symbols"][0]["name"], "burn");
    }

    #[test]
    fn a_program_that_may_not_be_sampled_makes_the_profile_incomplete() {
        need_perf_event!();
        let folder = tempfile::tempdir().unwrap();
        let copy = "cp \"$0\" pmukit; cp /bin/true secret; chmod 111 secret; chmod 755 .";
        shell(folder.path(), copy, &[pmukit().get_program().to_str().unwrap()]).unwrap();
        let mut user = Command::new(folder.path().join("pmukit"));
        if rustix::process::geteuid().is_root() {
            user.uid(65534).gid(65534);
        }
        let secret = folder.path().join("secret");
        let said =
            Recorded::by(user, &[], &["sh", "-c", "\"$0\"; true", secret.to_str().unwrap()]).said;
        assert!(said.contains("incomplete: secret is set-user-ID or unreadable"), "{said}");
    }

    #[test]
    fn the_vdso_has_symbols() {
        need_perf_event!();
        let report = Recorded::new(&rate(), &[SPLIT, "clock", LIBRARY, "50000000"]).report(&[]);
        assert_eq!(row(&report["symbols"], "time")["module"], "[vdso]");
    }

    #[test]
    fn go_tool_pprof_reads_the_same_counts() {
        need_perf_event!();
        let recorded = Recorded::new(&["-g"], &[SPLIT, "here", LIBRARY, turns()]);
        if shell(recorded.folder.path(), "go version", &[]).is_none() {
            skip!("needs Go");
        }
        let top = "go tool pprof -top -noinlines -sample_index=samples pmukit.pb.gz";
        let top = shell(recorded.folder.path(), top, &[]).expect("pprof opens the file");
        let report = recorded.report(&[]);
        for name in ["three_quarters", "one_quarter"] {
            let line = top.lines().find(|line| line.ends_with(name)).expect(&top);
            let samples = row(&report["symbols"], name)["samples"].to_string();
            assert_eq!(line.split_whitespace().next(), Some(&*samples), "{top}");
        }
    }
}
