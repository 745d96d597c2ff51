//! Tells from a guest's console whether its job passed. The emulator's own status says nothing.

use super::image::Job;

/// Starts the line on which `/init` reports the job's exit status.
pub(super) const EXIT_MARK: &str = "exit status in the guest: ";

pub(super) fn judge(console: &str, job: &Job) -> Result<(), String> {
    match console.lines().rev().find_map(|line| line.strip_prefix(EXIT_MARK)) {
        None => return Err("the guest crashed or ran out of time".into()),
        Some("0") => {}
        Some(status) => return Err(format!("exit status {status}")),
    }
    let Job::Tests { files, args } = job else { return Ok(()) };
    // A guest exists to have what its tests need, so a test that finds it missing proves nothing.
    if let Some(line) = console.lines().find(|line| line.contains("skipped:")) {
        return Err(format!("no test may be skipped here: {line}"));
    }
    let summaries = console.lines().filter_map(|line| line.strip_prefix("test result: ok. "));
    let files_that_ran = summaries.filter(|summary| !summary.starts_with("0 passed")).count();
    // A filter may leave some of the files with nothing to run.
    let expected = if args.is_empty() { files.len() } else { 1 };
    if files_that_ran < expected { Err("no test ran".into()) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(output: &str, status: Option<u8>, expected: Result<(), &str>) {
        let exit = status.map(|status| format!("{EXIT_MARK}{status}")).unwrap_or_default();
        let console = format!("{output}\n{exit}\nreboot: Power down\n");
        let verdict = judge(&console, &Job::Tests { files: &["counting"], args: &[] });
        assert_eq!(verdict, expected.map_err(String::from));
    }

    #[test]
    fn only_tests_that_ran_to_the_end_pass() {
        check("test result: ok. 10 passed; 0 failed", Some(0), Ok(()));
        check("test result: ok. 0 passed; 0 failed", Some(0), Err("no test ran"));
        check("running 2 tests", Some(0), Err("no test ran"));
        check("test result: FAILED. 1 passed; 1 failed", Some(101), Err("exit status 101"));
        check("test result: ok. 1 passed", None, Err("the guest crashed or ran out of time"));
        check(
            "test a ... skipped: no PMU\ntest result: ok. 1 passed",
            Some(0),
            Err("no test may be skipped here: test a ... skipped: no PMU"),
        );
    }
}
