//! `pmukit doctor --verify`: counts of known work, in a report that names no host or user.

use std::io::{self, Write};
use std::num::NonZeroU32;
use std::process::Command;

use pmukit::verify::{Check, Verdict, verify};
use pmukit::{BackendKind, Cause, Target};
use serde::Serialize;

use super::Machine;
use crate::output::{self, Align::Left, Align::Right, BAD, Columns, FAINT, GOOD, HEADING};
use crate::problem::{Exit, Outcome};
use crate::watch::Watch;

#[derive(Serialize)]
struct Report {
    version: &'static str,
    verdict: &'static str,
    machine: Machine,
    cpuid: Vec<Leaf>,
    kernel: Kernel,
    pmus: Vec<Pmu>,
    checks: Vec<CheckObject>,
}

#[derive(Serialize)]
struct Leaf {
    leaf: String,
    registers: [String; 4],
}

#[derive(Serialize)]
struct Kernel {
    system: &'static str,
    architecture: &'static str,
    release: Option<String>,
}

#[derive(Serialize)]
struct Pmu {
    name: String,
    r#type: u32,
    cpus: Option<String>,
}

#[derive(Serialize)]
struct CheckObject {
    backend: &'static str,
    core_type: String,
    path: &'static str,
    event: &'static str,
    verdict: &'static str,
    expected: u64,
    tolerance: u64,
    measured: Option<i64>,
    overhead: Option<i64>,
    cause: Option<&'static str>,
    reason: Option<String>,
}

pub(super) fn run(target: &Target, backend: Option<BackendKind>, json: bool) -> Outcome {
    // A signal must not end the program while registers are programmed.
    let _watch = (backend == Some(BackendKind::Msr)).then(Watch::new).transpose()?;
    let check = |backend| verify(target, backend, Some(&own_loop));
    let checks = backend.map_or_else(|| present(check), check);
    let verdict = checks.iter().map(Check::verdict).max().unwrap_or(Verdict::Skipped);
    if json {
        output::print_json(&Report::new(target, verdict, &checks))?;
    } else {
        output::print(|out| write(out, verdict, &checks))?;
    }
    Ok(match verdict {
        Verdict::Passed => Exit::Success,
        Verdict::Failed => Exit::Regression,
        Verdict::Skipped => Exit::Unable,
    })
}

/// The checks of the back ends whose driver is here or, if none is, those of the system's own.
fn present(check: impl Fn(BackendKind) -> Vec<Check>) -> Vec<Check> {
    let is_absent = |check: &Check| {
        check
            .counted
            .as_ref()
            .is_err_and(|it| matches!(it.cause(), Cause::NoDriver | Cause::Unsupported))
    };
    let unasked = [BackendKind::Perf, BackendKind::Perfctr, BackendKind::Hwpmc];
    let found = unasked.into_iter().map(&check).filter(|checks| !checks.iter().all(is_absent));
    found.reduce(|all, more| [all, more].concat()).unwrap_or_else(|| {
        check(if cfg!(target_os = "freebsd") { BackendKind::Hwpmc } else { BackendKind::Perf })
    })
}

/// This program, by a name that keeps the user's folders out of any message.
fn own_loop(turns: NonZeroU32) -> Command {
    let program = std::env::current_exe().unwrap_or_default();
    let mut command =
        Command::new(std::path::Path::new(".").join(program.file_name().unwrap_or_default()));
    command.current_dir(program.parent().unwrap_or(&program));
    command.args(["doctor", "--spin", &turns.to_string()]);
    command
}

fn write(out: &mut dyn Write, verdict: Verdict, checks: &[Check]) -> io::Result<()> {
    if let (Verdict::Skipped, Some(Check { counted: Err(failure), .. })) = (verdict, checks.first())
    {
        writeln!(out, "Nothing was verified: {}.", failure.message())?;
        return failure.remedy().map_or(Ok(()), |it| writeln!(out, "{FAINT}help:{FAINT:#} {it}"));
    }
    let mut table = Columns::new([Left, Left, Left, Left, Left, Right, Right, Right, Left]);
    table
        .heading(["", "back end", "cores", "path", "event", "expected", "measured", "allowed", ""]);
    for check in checks {
        let mark = match check.verdict() {
            Verdict::Passed => format!("{GOOD}ok{GOOD:#}"),
            Verdict::Failed => format!("{BAD}FAILED{BAD:#}"),
            Verdict::Skipped => format!("{FAINT}skipped{FAINT:#}"),
        };
        let (measured, remark) = match &check.counted {
            Ok(counted) if counted.overhead < -(check.tolerance as i64) => (
                signed(counted.measured),
                format!("the shorter run lacks {}", signed(-counted.overhead)),
            ),
            Ok(counted) => (signed(counted.measured), String::new()),
            Err(failure) => (String::new(), failure.to_string()),
        };
        table.row([
            mark,
            check.backend.to_string(),
            check.core_type.clone(),
            check.path.as_str().to_owned(),
            check.event.to_owned(),
            output::with_commas(check.expected),
            measured,
            format!("±{}", output::with_commas(check.tolerance)),
            remark,
        ]);
    }
    table.write(out)?;
    let tally = |verdict| checks.iter().filter(|check| check.verdict() == verdict).count();
    let [passed, failed, skipped] = [Verdict::Passed, Verdict::Failed, Verdict::Skipped].map(tally);
    writeln!(out, "\n{HEADING}{passed} passed, {failed} failed, {skipped} skipped{HEADING:#}")?;
    if failed > 0 {
        writeln!(out, "Do not trust those counts. With --json this is a report for a bug.")?;
    }
    Ok(())
}

fn signed(count: i64) -> String {
    format!("{}{}", if count < 0 { "-" } else { "" }, output::with_commas(count.unsigned_abs()))
}

impl Report {
    fn new(target: &Target, verdict: Verdict, checks: &[Check]) -> Self {
        let pmus = target.sysfs().map(|sysfs| sysfs.pmus()).unwrap_or_default();
        let pmus = pmus.iter().map(|pmu| Pmu {
            name: pmu.name().to_owned(),
            r#type: pmu.perf_type().0,
            cpus: pmu.cpus().map(ToString::to_string),
        });
        let leaves = pmukit::verify::cpuid_leaves().into_iter().map(|(leaf, registers)| Leaf {
            leaf: format!("{leaf:#x}"),
            registers: registers.map(|value| format!("{value:#010x}")),
        });
        // Only the release: the rest of `uname` names the host, and whoever built the kernel.
        #[cfg(unix)]
        let release = Some(rustix::system::uname().release().to_string_lossy().into_owned());
        #[cfg(not(unix))]
        let release = None;
        Self {
            version: env!("CARGO_PKG_VERSION"),
            verdict: verdict.as_str(),
            machine: Machine::describe(target),
            cpuid: leaves.collect(),
            kernel: Kernel {
                system: std::env::consts::OS,
                architecture: std::env::consts::ARCH,
                release,
            },
            pmus: pmus.collect(),
            checks: checks.iter().map(CheckObject::from).collect(),
        }
    }
}

impl From<&Check> for CheckObject {
    fn from(check: &Check) -> Self {
        let (counted, failure) = (check.counted.as_ref().ok(), check.counted.as_ref().err());
        Self {
            backend: check.backend.as_str(),
            core_type: check.core_type.clone(),
            path: check.path.as_str(),
            event: check.event,
            verdict: check.verdict().as_str(),
            expected: check.expected,
            tolerance: check.tolerance,
            measured: counted.map(|it| it.measured),
            overhead: counted.map(|it| it.overhead),
            cause: failure.map(|it| it.cause().as_str()),
            reason: failure.map(ToString::to_string),
        }
    }
}
