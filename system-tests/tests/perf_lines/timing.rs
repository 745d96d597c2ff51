//! Flags that choose when counting goes on, and what runs around it.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::{assert_faults, both, first_counts, need_perf, shell, tools};

pub(crate) const PIPES: &str = "mkfifo ctl ack; exec 8<>ctl 9<>ack";
/// A command that has 5,000 of its page faults counted, by writing to those pipes.
pub(crate) const SWITCHED: &str = "sh -c 'say() { echo $1 >&8; read answer <&9; }
    $WORK touch 9000; say enable; $WORK touch 2000; say ping; say disable
    $WORK touch 9000; say enable; $WORK touch 3000; say disable; $WORK touch 9000'";

#[test]
fn control_switches_the_counters_host_only() {
    need_perf!();
    for pipes in ["--control fifo:ctl,ack", "--control=fd:8,9"] {
        let script = format!("{PIPES}; $TOOL stat -x@ -D -1 {pipes} -e faults:u {SWITCHED}");
        assert_faults(first_counts(&both(&script)), 5000);
    }
}

#[test]
fn a_delay_leaves_out_the_start_host_only() {
    need_perf!();
    let counts = tools().map(|tool| {
        let mut delays = (0..7).map(|doublings| Duration::from_millis(300 << doublings));
        delays.find_map(|delay| faults_after(&tool, delay)).expect("the machine is too busy")
    });
    assert_faults(counts, 2000);
}

/// `None` if the work that should be left out was not surely over in time.
fn faults_after(tool: &Path, delay: Duration) -> Option<f64> {
    let (folder, started) = (tempfile::tempdir().unwrap(), Instant::now());
    let work = "$WORK touch 5000 ready touch 2000 ready";
    let script = format!("$TOOL stat -x@ -I 20 -D {} -e faults:u {work}", delay.as_millis());
    let mut shell = shell(tool, folder.path(), &script);
    let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    let (mut in_time, mut readies, mut rows_since, mut sum) = (false, 0, 0, 0.0);
    for line in BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap) {
        // perf writes a row in parts, between which the workload's line may fall.
        if line.contains("ready") {
            in_time |= readies == 0 && started.elapsed() < delay;
            (readies, rows_since) = (readies + 1, 0);
        }
        if let Some(count) = line.split('@').nth(1) {
            sum += count.parse().unwrap_or(0.0);
            rows_since += 1;
            // Rows show that the delay is over, and later that the work is all in them.
            if readies > 0 && rows_since == 3 {
                let _ = writeln!(input);
            }
        }
    }
    assert!(child.wait().unwrap().success());
    (in_time && sum >= 2000.0).then_some(sum)
}

#[test]
fn pre_and_post_surround_each_run_uncounted_host_only() {
    need_perf!();
    let hooks = "--pre '$WORK touch 9000; echo pre' --post '$WORK touch 9000; echo post'";
    let runs = both(&format!("$TOOL stat -x@ -r 2 {hooks} -e faults:u $WORK touch 3000 ready"));
    assert!(
        runs.iter().all(|run| run.text.starts_with(&"pre\nready\npost\n".repeat(2))),
        "{runs:?}"
    );
    assert_faults(first_counts(&runs), 3000);
    for (flags, unrun) in
        [("--pre false echo COMMAND", "COMMAND\n"), ("--post 'echo POST' false", "POST\n")]
    {
        let runs = both(&format!("$TOOL stat -x@ -e faults:u {flags}"));
        assert!(runs.iter().all(|run| !run.text.contains(unrun)), "{runs:?}");
    }
}
