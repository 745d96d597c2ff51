//! Every command that writes a file, killed or failed by strace at each system call of the writing.

#![cfg(target_os = "linux")]

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

const PMUKIT: &str = env!("CARGO_BIN_EXE_pmukit");
/// A `?` lets an architecture lack the call.
const CALLS: &str = "openat,write,lseek,flock,ftruncate,fdatasync,fchmod,fchown,linkat,\
                     ?unlink,unlinkat,?rename,?renameat,renameat2";
const ERRORS: [&str; 4] = ["ENOSPC", "EIO", "EDQUOT", "EACCES"];

/// What a run may do with the earlier file once its own result is whole.
#[derive(Clone, Copy, PartialEq)]
enum Earlier {
    Replaced,
    KeptAsOld,
    AddedTo,
    /// It waits as `.old` while the new file grows.
    SetAside,
}

/// Runs pmukit under strace in `folder`, and gives the trace and whether it had no failure of its own.
fn traced(folder: &Path, words: &str, injection: Option<String>) -> (String, bool) {
    let status = Command::new("strace")
        .args(["-o", "trace", "-y", "-s0", &format!("--trace={CALLS}")])
        .args(injection)
        .arg(PMUKIT)
        .args(words.split(' '))
        .current_dir(folder)
        .env("TMPDIR", folder)
        .env_remove("LD_LIBRARY_PATH")
        .stderr(Stdio::null())
        .status();
    let trace = fs::read_to_string(folder.join("trace")).unwrap_or_default();
    (trace, status.is_ok_and(|status| matches!(status.code(), Some(0 | 1))))
}

/// The calls that touch the output's folder, each as a name and the how-manyeth call of that name.
fn steps(trace: &str) -> Vec<(&str, usize)> {
    let mut seen = HashMap::new();
    let calls = trace.lines().filter_map(|line| {
        let name = line.split_once('(')?.0;
        let number = *seen.entry(name).and_modify(|count| *count += 1).or_insert(1);
        line.contains("/out/").then_some((name, number))
    });
    calls.collect()
}

#[track_caller]
fn check(words: &str, fate: Earlier, is_whole: fn(&[u8]) -> bool) {
    let folder = tempfile::tempdir().unwrap();
    let (folder, out) = (folder.path(), folder.path().join("out"));
    if !traced(folder, "record -e faults:u -c 1 -o profile true", None).1 {
        let _ = writeln!(std::io::stderr(), "skipped: {words}: cannot record under strace");
        return;
    }
    let mut seed = 0x9e37_79b9_u32;
    let mut random = move || {
        seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (seed >> 16) as usize
    };
    let earlier: Vec<u8> = (0..10_000).map(|_| random() as u8).collect();
    let run = |injection| {
        let _ = fs::remove_dir_all(&out);
        fs::create_dir(&out).unwrap();
        fs::write(out.join("file"), &earlier).unwrap();
        traced(folder, words, injection)
    };
    let (plain, _) = run(None);
    let steps = steps(&plain);
    assert!(steps.iter().any(|step| step.0 == "write"), "{plain}");

    for (call, number) in steps {
        for fault in ["signal=KILL".to_owned(), format!("error={}", ERRORS[random() % 4])] {
            let (trace, claims_success) =
                run(Some(format!("--inject={call}:{fault}:when={number}")));
            let context = format!("{words}: {fault} at {call} {number}\n{trace}");
            assert!(trace.contains("(INJECTED)") || trace.contains("killed by"), "{context}");

            let now = fs::read(out.join("file")).expect(&context);
            let is_old = fs::read(out.join("file.old")).is_ok_and(|old| old == earlier);
            let is_done = match fate {
                Earlier::Replaced | Earlier::SetAside => is_whole(&now),
                Earlier::KeptAsOld => is_whole(&now) && is_old,
                Earlier::AddedTo => now.strip_prefix(&*earlier).is_some_and(is_whole),
            };
            let is_safe = now == earlier || (fate == Earlier::SetAside && is_old);
            assert!(is_done || (is_safe && !claims_success), "{context}");
        }
    }
}

fn is_json(bytes: &[u8]) -> bool {
    pmukit::compare::Stored::read(bytes).is_ok()
}

#[test]
fn stat_never_costs_the_earlier_file() {
    // Long enough to take several writes.
    let stat = format!("stat --json -e {} -o out/file", ["faults:u"; 150].join(","));
    check(&format!("{stat} true"), Earlier::Replaced, is_json);
    check(&format!("{stat} false"), Earlier::KeptAsOld, is_json);
    check(&format!("{stat} --append true"), Earlier::AddedTo, is_json);
    check("stat -e faults:u -I 600000 -o out/file true", Earlier::SetAside, |text| {
        text.ends_with(b" s system\n")
    });
}

#[test]
fn record_never_costs_the_earlier_file() {
    let is_profile = |bytes: &[u8]| pmukit_profile::Profile::read(bytes).is_ok();
    for command in ["true", "false"] {
        // With no sample, every run opens the same files.
        let words = format!("record -e faults:u -c 1000000 -o out/file {command}");
        check(&words, Earlier::KeptAsOld, is_profile);
    }
}

#[test]
#[cfg(feature = "flamegraph")]
fn report_never_costs_the_earlier_file() {
    check("report profile --flamegraph out/file", Earlier::Replaced, |svg| {
        svg.trim_ascii_end().ends_with(b"</svg></svg>")
    });
}
