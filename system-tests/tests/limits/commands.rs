//! Every command with a closed pipe, a full disk, few descriptors, or a path that is not UTF-8.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output};

use pmukit_system_tests::{in_guest, pmukit};
use rustix::process::Resource;
use tempfile::TempDir;

use crate::{capped, limit};

const EVENTS: &str = r#"[{"EventName": "mine", "EventCode": "0xc4", "Counter": "0,1"}]"#;
const METRICS: &str = r#"[{"MetricName": "twice", "MetricExpr": "2 * faults"}]"#;

/// `pmukit WORDS` in `folder`. A `?` stands for a byte that is not UTF-8.
fn command(folder: &Path, words: &str) -> Command {
    let mut command = pmukit();
    command.current_dir(folder).args(words.split(' ').map(path));
    command
}

fn path(word: &str) -> std::path::PathBuf {
    let bytes = word.bytes().map(|byte| if byte == b'?' { 0xe9 } else { byte });
    OsStr::from_bytes(&bytes.collect::<Vec<_>>()).into()
}

#[track_caller]
fn check(command: &mut Command, status: i32) -> Output {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{command:?}: {}", stderr(&output));
    output
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// A folder with one input of each kind, whose names all end in `suffix`.
fn inputs(suffix: &str) -> TempDir {
    let folder = tempfile::Builder::new().suffix(&path(suffix)).tempdir().unwrap();
    let faulty = EVENTS.replace("0xc4", "x");
    for (name, text) in [("events", EVENTS), ("metrics", METRICS), ("faulty", &faulty)] {
        fs::write(folder.path().join(path(&format!("{name}{suffix}"))), text).unwrap();
    }
    for words in ["stat --json -e faults -o counts", "record -e faults -c 1 -o profile"] {
        check(&mut command(folder.path(), &format!("{words}{suffix} true")), 0);
    }
    folder
}

fn closed_pipe() -> std::io::PipeWriter {
    std::io::pipe().unwrap().1
}

#[test]
fn a_closed_pipe_changes_no_status_and_draws_no_complaint_host_only() {
    const IS_X86: bool = cfg!(any(target_arch = "x86", target_arch = "x86_64"));
    const TOO_MANY: &str = "plan --cpu k8 --single-pass -e r40,r41,r42,r43,r76";
    let table = [
        ("compare counts counts", 0),
        ("merge counts", 0),
        ("report profile", 0),
        ("list --cpu k8", 0),
        ("info --cpu k8 RETIRED_INSTRUCTIONS", 0),
        ("cpus", 0),
        ("plan --cpu k8 -e cycles", 0),
        (TOO_MANY, 3),
        ("encode --cpu k8 -e cycles", 0),
        ("decode --cpu skylake 0x186 0x4300c0", 0),
        ("check events", 0),
        ("check faulty", 2),
        ("msr --dry-run read 0x186", if IS_X86 { 0 } else { 4 }),
        ("doctor", 0),
        ("snippet --help", 0),
        ("data fetch --from absent", 2),
        ("completions bash", 0),
        ("man pages", 0),
        ("stat --help", 0),
        ("record -e faults -o new false", 1),
    ];
    capped(|| {
        let folder = inputs("");
        for (words, status) in table {
            for words in [words.to_owned(), with_json(words)] {
                let output = check(command(folder.path(), &words).stdout(closed_pipe()), status);
                assert!(!stderr(&output).contains("pipe"), "{words}: {}", stderr(&output));
            }
            check(
                command(folder.path(), words).stdout(closed_pipe()).stderr(closed_pipe()),
                status,
            );
        }
        // These results cannot be had again, so losing them is a failure.
        check(command(folder.path(), "stat -e faults true").stderr(closed_pipe()), 125);

        let help = String::from_utf8(check(pmukit().arg("--help"), 0).stdout).unwrap();
        let listed = help.lines().skip_while(|&line| line != "Commands:").skip(1);
        for name in listed.map_while(|line| line.split_whitespace().next()) {
            assert!(name == "help" || table.iter().any(|row| row.0.starts_with(name)), "{name}");
        }
    });
}

fn with_json(words: &str) -> String {
    let (name, rest) = match words.strip_prefix("data fetch ") {
        Some(rest) => ("data fetch", rest),
        None => words.split_once(' ').unwrap_or((words, "")),
    };
    format!("{name} --json {rest}").trim_end().to_owned()
}

#[test]
fn no_path_needs_to_be_utf8_and_a_name_that_is_not_is_refused_host_only() {
    let table = [
        ("stat -e faults -I 1000 --plot plot? --table metrics? true", 0),
        ("stat --metrics metrics? -M twice true", 0),
        ("record -e faults -c 1 --debug-dir folder? -o new? folder?/echo word?", 0),
        ("compare counts? counts?", 0),
        ("compare --run folder?/echo folder?/echo -e faults --fail-above 900", 0),
        ("merge counts?", 0),
        ("report profile? --flamegraph graph?", 0),
        ("report new?", 0),
        ("list --cpu k8 --table events? --metrics metrics?", 0),
        ("info --cpu k8 --table events? --metrics metrics? mine", 0),
        ("plan --cpu k8 --table events? -e mine", 0),
        ("encode --table events? -e mine", 0),
        ("decode --cpu k8 --table events? 0xc0010000 0x4300c4", 0),
        ("check events?", 0),
        ("man pages?", 0),
        ("check faulty?", 2),
        ("check absent?", 2),
        ("report absent?", 2),
        ("compare counts? absent?", 2),
        ("stat -e faults absent?", 127),
        ("stat -e faults? true", 125),
        ("encode --cpu k8? -e cycles", 2),
    ];
    capped(|| {
        let folder = inputs("?");
        let inside = |name| folder.path().join(path(name));
        fs::create_dir(inside("folder?")).unwrap();
        let search = std::env::var_os("PATH").unwrap();
        let mut echoes = std::env::split_paths(&search).map(|folder| folder.join("echo"));
        fs::copy(echoes.find(|echo| echo.is_file()).unwrap(), inside("folder?/echo")).unwrap();
        for (words, status) in table {
            check(&mut command(folder.path(), words), status);
            check(&mut command(folder.path(), &with_json(words)), status);
        }
        for made in ["plot?", "new?", "graph?", "pages?/pmukit.1"] {
            assert!(fs::metadata(inside(made)).is_ok_and(|file| file.len() > 0), "{made}");
        }
    });
}

#[test]
fn a_full_disk_costs_no_earlier_result_and_leaves_no_part_of_a_new_one() {
    const EARLIER: &str = "an earlier result";
    // Its results are longer than what is left of the earlier file's page.
    let stat = format!("stat --json -e {}", ["faults"; 40].join(","));
    let table = [
        format!("{stat} -o earlier true"),
        format!("{stat} -o earlier --append true"),
        format!("{stat} -o new true"),
        "record -e faults -o earlier true".into(),
        "record -e faults -o earlier false".into(),
        "record -e faults -o new true".into(),
    ];
    capped(|| {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        if in_guest() {
            check(
                Command::new("mount").args(["-t", "tmpfs", "-o", "size=1", "one-page"]).arg(folder),
                0,
            );
        }
        fs::write(folder.join("earlier"), EARLIER).unwrap();
        for words in &table {
            let mut command = command(folder, words);
            if !in_guest() {
                refuse_writes_past(&mut command, EARLIER.len() as u64 - 1);
            }
            let said = stderr(&check(&mut command, 125));
            assert!(said.contains("cannot write"), "{words}: {said}");
            assert_eq!(fs::read_to_string(folder.join("earlier")).unwrap(), EARLIER, "{words}");
            assert_eq!(fs::read_dir(folder).unwrap().count(), 1, "{words}");
        }
    });
}

/// Stands in for a full disk where nothing may be mounted.
fn refuse_writes_past(command: &mut Command, bytes: u64) {
    // SAFETY: one system call, which installs no handler.
    unsafe {
        limit(command, Resource::Fsize, bytes).pre_exec(|| {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            Ok(())
        });
    }
}

#[test]
fn with_few_descriptors_a_run_is_whole_or_names_the_limit() {
    capped(|| {
        let folder = tempfile::tempdir().unwrap();
        for words in ["stat --strict -e faults:u,minor-faults:u true", "record -e faults:u true"] {
            for most in (6..16).chain([64]) {
                let mut command = command(folder.path(), words);
                let output = limit(&mut command, Resource::Nofile, most).output().unwrap();
                let said = stderr(&output);
                let is_named = said.contains("descriptors") || said.contains("open files");
                let is_refused = output.status.code() == Some(125) && is_named;
                assert!(output.status.success() || is_refused, "{words}, {most}: {said}");
            }
        }
    });
}
