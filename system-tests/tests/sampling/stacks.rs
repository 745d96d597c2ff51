//! `record -g`, on stacks that are known from their programs' source.

use std::collections::HashMap;

use pmukit_system_tests::{in_guest, pmukit};

use crate::need_perf_event;
use crate::recording::{Recorded, number, rate};

const STACKS: &str = concat!(env!("OUT_DIR"), "/stacks");

fn turns() -> &'static str {
    if in_guest() { "10000000" } else { "300000000" }
}

fn record(flags: &[&str], mode: &str) -> Recorded {
    let event = ["-e", if in_guest() { "cycles:u" } else { "cpu-clock:u" }];
    let rate = if in_guest() { rate() } else { ["-F", "999"] };
    Recorded::new(&[flags, &event, &rate].concat(), &[STACKS, mode, turns()])
}

/// The commonest stack, without its thread. It must hold nine samples in ten.
#[track_caller]
fn usual_stack(recorded: &Recorded) -> String {
    let mut report = pmukit();
    report.current_dir(&recorded.folder).args(["report", "--folded", "--no-inline"]);
    let folded = String::from_utf8(report.output().unwrap().stdout).unwrap();
    let mut counts = HashMap::<&str, u64>::new();
    for (stack, count) in folded.lines().map(|line| line.rsplit_once(' ').unwrap()) {
        *counts.entry(stack.split_once(';').unwrap().1).or_default() +=
            count.parse::<u64>().unwrap();
    }
    let (stack, count) = counts.iter().max_by_key(|it| it.1).unwrap();
    assert!(10 * count >= 9 * counts.values().sum::<u64>(), "{folded}");
    stack.to_string()
}

#[test]
fn stacks_are_whole_with_and_without_frame_pointers() {
    need_perf_event!();
    let recursion = format!("main;{}leaf", "recurse;".repeat(201));
    for (mode, root, end) in [
        ("mixed", "_start;", ";main;mixed;frameless;framed;leaf"),
        ("thread", "", ";in_thread;mixed;frameless;framed;leaf"),
        ("signal", "_start;", ";handler;leaf"),
        ("recurse", "_start;", &recursion),
        ("framed-huge", "", ";main;framed_outer;framed_huge;leaf"),
        ("bare", "_start;", ";main;bare"),
        ("generate", "_start;", ";main;generate;made at run time;leaf"),
    ] {
        let recorded = record(&["-g"], mode);
        let stack = usual_stack(&recorded);
        assert!(stack.starts_with(root) && stack.ends_with(end), "{mode}: {stack}");
        assert!(!stack.contains("[cut]"), "{mode}: {stack}");
        let process = &recorded.report(&["--by", "process"])["processes"][0];
        if mode == "generate" {
            std::fs::remove_file(format!("/tmp/perf-{}.map", process["id"])).unwrap();
        }
    }
}

#[test]
fn a_cut_stack_is_marked_and_counted() {
    need_perf_event!();
    for (method, mode, start, remedy) in [
        ("dwarf", "huge", "[cut];huge;leaf", "build with frame pointers"),
        ("dwarf,512", "recurse", "[cut];recurse;recurse;", "dwarf,65528"),
        ("fp,2", "framed-huge", "[cut];framed_outer;leaf", "`-g`"),
    ] {
        // Arm keeps a frame's return address at its near end, within the copy.
        if mode == "huge" && cfg!(target_arch = "aarch64") {
            continue;
        }
        let recorded = record(&["--call-graph", method], mode);
        let stack = usual_stack(&recorded);
        assert!(stack.starts_with(start), "{method}: {stack}");
        assert!(
            recorded.said.contains("were cut") && recorded.said.contains(remedy),
            "{}",
            recorded.said
        );
        let event = &recorded.report(&[])["events"][0];
        assert!(number(&event["cut_samples"]) > 0.9 * number(&event["samples"]), "{event}");
    }
}

#[test]
fn frame_pointers_alone_say_that_they_skip_callers() {
    need_perf_event!();
    let recorded = record(&["--call-graph", "fp"], "framed-huge");
    let stack = usual_stack(&recorded);
    assert!(stack.ends_with(";main;framed_outer;leaf") && !stack.contains("[cut]"), "{stack}");
    assert!(recorded.said.contains("lack a caller"), "{}", recorded.said);
}

#[test]
fn threads_too_brief_to_be_sampled_are_owned_up_to() {
    need_perf_event!();
    let recorded = Recorded::new(&["-e", "cpu-clock", "-F", "499"], &[STACKS, "brief", turns()]);
    assert!(recorded.said.contains("threads that ended within a period"), "{}", recorded.said);
}

/// Programs as others build them, which only the host has.
#[cfg(target_arch = "x86_64")]
mod host {
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    use pmukit_system_tests::skip;

    use super::*;
    use crate::assert_near;
    use crate::recording::{row, shell};

    const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures");

    #[track_caller]
    fn check_root(recorded: &Recorded, roots: &[&str]) {
        let report = recorded.report(&[]);
        let shares =
            roots.iter().map(|it| number(&row(&report["symbols"], it)["inclusive_percent"]));
        let share: f64 = shares.sum();
        println!("{roots:?}: {share:.1}% of {} samples", report["samples"]);
        assert!(share >= 95.0, "{roots:?}: {share}%\n{}", recorded.said);
    }

    #[test]
    fn interpreters_reach_their_roots() {
        need_perf_event!();
        let python = "import json\ndef f(n): return n if n < 2 else f(n - 1) + f(n - 2)\n\
                      for _ in range(12): f(25); json.loads(json.dumps([{'a': [1, [2]]}] * 20000))";
        let perl = "for (1..1000000) { my $s = 'k' . $_ % 5000; $s =~ s/(\\d)/$1$1/; $h{$s}++ }";
        for (command, root) in [
            (["/usr/bin/python3", "-c", python], "Py_BytesMain"),
            (["/usr/bin/perl", "-e", perl], "Perl_runops_standard"),
        ] {
            if !std::path::Path::new(command[0]).exists() {
                skip!("needs {}", command[0]);
            }
            check_root(&Recorded::new(&["-g", "-e", "cpu-clock:u"], &command), &[root]);
        }
    }

    #[test]
    fn nodes_hot_function_is_named_or_the_remedy_is() {
        need_perf_event!();
        if Command::new("node").arg("--version").output().is_err() {
            skip!("needs node");
        }
        let script =
            "function hot(n) { let s = 0; while (n--) s = (s * 31 + n) % 1000003; return s }
                      for (let k = 0; k < 80; k++) hot(1e6)";
        let said = Recorded::new(&[], &["node", "-e", script]).said;
        assert!(said.contains("have no name") && said.contains("--perf-basic-prof"), "{said}");
        let recorded = Recorded::new(&["-g"], &["node", "--perf-basic-prof", "-e", script]);
        let report = recorded.report(&["--by", "process"]);
        std::fs::remove_file(format!("/tmp/perf-{}.map", report["processes"][0]["id"])).unwrap();
        assert!(report["symbols"][0]["name"].as_str().unwrap().contains("hot"), "{report:#}");
        assert!(number(&report["events"][0]["cut_samples"]) < 0.05 * number(&report["samples"]));
    }

    #[test]
    fn an_optimised_rust_program_reaches_main() {
        need_perf_event!();
        let folder = tempfile::tempdir().unwrap();
        if shell(folder.path(), "rustc -O \"$0/tree.rs\"", &[FIXTURES]).is_none() {
            skip!("needs rustc");
        }
        let program = folder.path().join("tree");
        check_root(&Recorded::new(&["-g"], &[program.to_str().unwrap()]), &["tree::main"]);
    }

    /// Both tools watch one run, as an ordinary user if this is root.
    #[test]
    fn a_threaded_cpp_program_has_the_shares_that_perf_finds() {
        need_perf_event!();
        let folder = tempfile::tempdir().unwrap();
        let build = "perf version && g++ -O2 -pthread \"$0/tree.cc\" -o tree && cp \"$1\" pmukit
                     chmod 777 .";
        let ours = pmukit_system_tests::program("pmukit");
        if shell(folder.path(), build, &[FIXTURES, ours.to_str().unwrap()]).is_none() {
            skip!("needs g++ and perf");
        }
        let path = |name| folder.path().join(name).to_str().unwrap().to_owned();
        let mut both = Command::new("perf");
        both.args(["record", "-qN", "--call-graph", "dwarf", "-F", "3001", "-m", "2M"]);
        // An older perf asks for the kernel's callers too, which newer kernels refuse to a user.
        both.arg("--user-callchains");
        both.args(["-e", "cpu-clock:u", "-o", &path("perf.data"), "--", &path("pmukit")]);
        let paranoid = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
        if rustix::process::geteuid().is_root() && paranoid.trim().parse::<i32>().unwrap() <= 2 {
            both.uid(65534).gid(65534);
        }
        let recorded = Recorded::by(both, &["-g", "-e", "cpu-clock:u"], &[&path("tree")]);
        check_root(&recorded, &["main", "in_thread"]);

        let script = "perf script -f --no-inline --comms tree -F ip,sym";
        let stacks = shell(folder.path(), script, &[]).expect("perf reads its file");
        let stacks: Vec<_> = stacks.split("\n\n").filter(|it| !it.trim().is_empty()).collect();
        let report = recorded.report(&[]);
        if number(&report["lost"]) > 0.0
            || (stacks.len() as f64) < 1.48 * number(&report["samples"])
        {
            skip!("the machine is so busy that samples were lost");
        }
        let by_perf = |name| {
            let under = stacks.iter().filter(|it| it.split_whitespace().any(|word| word == name));
            100.0 * under.count() as f64 / stacks.len() as f64
        };
        if by_perf("main") + by_perf("in_thread") < 99.0 {
            skip!("perf could not unwind this run, as happens now and then");
        }
        for name in ["main", "in_thread", "fill", "order"] {
            let theirs = by_perf(name);
            let ours = number(&row(&report["symbols"], name)["inclusive_percent"]);
            println!("{name}: {ours:.2}%, and by perf {theirs:.2}%");
            assert_near(ours, theirs, 2.0);
        }
    }

    #[test]
    fn a_program_that_is_replaced_or_truncated_lends_no_names() {
        need_perf_event!();
        for script in [
            "cp \"$0\" app; ./app mixed $1; cat /bin/sh > app",
            "head -c -1000 \"$0\" > app; chmod +x app; ./app mixed $1",
        ] {
            let recorded = Recorded::new(&["-g"], &["sh", "-c", script, STACKS, turns()]);
            let report = recorded.report(&[]);
            let mut rows =
                report["symbols"].as_array().unwrap().iter().filter(|it| it["module"] == "app");
            assert!(
                rows.clone().count() > 0 && recorded.said.contains("app: no symbols"),
                "{}",
                recorded.said
            );
            assert!(
                rows.all(|it| it["name"].as_str().unwrap().starts_with("app+0x")),
                "{report:#}"
            );
        }
    }
}
