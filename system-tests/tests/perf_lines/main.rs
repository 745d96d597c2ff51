//! One command line, given to Linux's perf and to pmukit.
#![cfg(target_os = "linux")]

mod events;
mod output;
mod record;
mod shares;
mod timing;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use pmukit_system_tests::program;

/// Leaves the test unless perf is installed, and both tools take these flags from this user.
macro_rules! need_perf {
    () => {
        $crate::need_perf!("-e faults:u")
    };
    ($flags:expr) => {
        if !$crate::both(&format!("$TOOL stat {} true", $flags)).iter().all(|run| run.succeeded) {
            pmukit_system_tests::skip!("needs perf, and leave to count `{}`", $flags);
        }
    };
}
use need_perf;

/// What a script wrote to both of its streams.
#[derive(Debug)]
struct Run {
    text: String,
    succeeded: bool,
}

impl Run {
    /// The lines of `-x@`, in columns.
    #[track_caller]
    fn rows(&self) -> Vec<Vec<&str>> {
        assert!(self.succeeded, "{}", self.text);
        let rows = self.text.lines().filter(|line| line.contains('@') && !line.starts_with('#'));
        rows.map(|line| line.split('@').map(str::trim).collect()).collect()
    }

    #[track_caller]
    fn column(&self, position: usize) -> Vec<&str> {
        self.rows().iter().map(|row| row[position]).collect()
    }

    /// The number that stands before `word`, without any commas.
    #[track_caller]
    fn number_before(&self, word: &str) -> f64 {
        let words: Vec<_> = self.text.split_whitespace().collect();
        let pairs = words.windows(2).filter(|pair| pair[1].starts_with(word));
        let mut numbers = pairs.filter_map(|pair| pair[0].replace(',', "").parse().ok());
        numbers.next().unwrap_or_else(|| panic!("no number before {word} in {}", self.text))
    }
}

/// perf, then pmukit.
fn tools() -> [PathBuf; 2] {
    ["perf".into(), program("pmukit")]
}

/// A shell in `folder`, for which `$TOOL` is `tool` and `$WORK` is the workload.
fn shell(tool: &Path, folder: &Path, script: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("exec 2>&1; {script}")]).current_dir(folder);
    shell.env("TOOL", tool).env("WORK", program("workload")).env("HOME", folder).env("LC_ALL", "C");
    shell
}

/// Runs `script` with each tool, in an empty folder.
fn both(script: &str) -> [Run; 2] {
    tools().map(|tool| {
        let folder = tempfile::tempdir().unwrap();
        let output = shell(&tool, folder.path(), script).stdin(Stdio::null()).output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout).into();
        Run { text, succeeded: output.status.success() }
    })
}

/// Both counts are the `touched` pages and little else, and they agree.
#[track_caller]
fn assert_faults([perfs, ours]: [f64; 2], touched: u32) {
    let expected = f64::from(touched)..f64::from(touched + 500);
    let agree = (perfs - ours).abs() <= 40.0;
    assert!(agree && expected.contains(&ours), "perf has {perfs} and pmukit {ours}, for {touched}");
}

/// The number in the first column of each tool's first row.
#[track_caller]
fn first_counts(runs: &[Run; 2]) -> [f64; 2] {
    runs.each_ref().map(|run| run.column(0)[0].parse().expect(&run.text))
}

#[test]
fn every_flag_of_perf_is_taken_or_refused_by_name_host_only() {
    need_perf!();
    for command in ["stat", "record"] {
        let [help, _] = both(&format!("$TOOL {command} -h"));
        let lines = help.text.lines().map(str::trim).filter(|line| line.starts_with('-'));
        let words = lines.flat_map(|line| line.split(' ').take_while(|it| it.starts_with('-')));
        let flags: Vec<_> = words.map(|word| word.split([',', '[']).next().unwrap()).collect();
        assert!(flags.len() > 50, "{}", help.text);
        for flag in flags {
            let run = pmukit_system_tests::pmukit().args([command, flag, "--help"]).output();
            let error = String::from_utf8(run.unwrap().stderr).unwrap();
            let is_named = error.contains(&format!("`{flag}` is a flag of `perf {command}`"));
            let is_taken = error.is_empty() || error.contains(" value ");
            assert!(is_named || is_taken, "{command} {flag}: {error}");
        }
    }
}
