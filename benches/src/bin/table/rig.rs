//! The rows that are counted in the x86 rig: instructions around `rdpmc`, and accesses to MSRs.

use anyhow::{Context, Result, ensure};

use crate::peers::compile;
use crate::row::{Row, Unit};
use crate::timing::{command, printed};
use crate::{sibling, workspace_root};

/// The NMI watchdog is stopped, since LIKWID would take its counter. LIKWID has bash look for its daemon even
/// when it is not to use it.
const SCRIPT: &str = "set -e
    echo 0 > /proc/sys/kernel/nmi_watchdog; echo 2 > /proc/sys/kernel/perf_event_paranoid
    insmod /msr.ko allow_writes=on
    ln -s false /bin/likwid-accessD
    rig_probe region; papi_region
    trace() { strace -f -y -qq -e trace=pread64,pwrite64,write -s 12 -o log \"$@\" 2> errors || cat errors; }
    echo tool pmukit; trace rig_probe phases; grep -E '/msr>|phase' log | cut -c -60
    export LIKWID_FORCE=1; echo tool likwid; trace likwid_phases; grep -E '/msr>|phase' log | cut -c -60";

/// On Zen 2, since LIKWID needs PCI devices that the Intel machines lack.
pub(crate) fn rows() -> Result<Vec<Row>> {
    let programs = [
        sibling("rig_probe")?,
        compile("papi_region", &["-lpapi"])?,
        compile("likwid_phases", &["-llikwid"])?,
        "/usr/bin/strace".into(),
        "/usr/bin/bash".into(),
    ];
    let mut vm = command(env!("CARGO"), "xtask vm bochs --cpu zen2 --shell".split(' '));
    vm.arg(SCRIPT).current_dir(workspace_root());
    for program in programs {
        vm.arg("--with").arg(program);
    }
    let console = printed(&mut vm)?;

    let region = |tool: &str| -> Result<f64> {
        let prefix = format!("region {tool} ");
        let count = console.lines().find_map(|line| line.strip_prefix(&prefix));
        Ok(count.with_context(|| format!("{tool} gave no count"))?.trim().parse()?)
    };
    let ours = region("pmukit")?;
    let work = "An empty region, in instructions";
    let mut rows = vec![
        Row::new(work, "the target", Unit::Count, [ours, 40.0]).target(1.0),
        Row::new("The same", "PAPI", Unit::Count, [ours, region("PAPI")?]),
        Row::new("The same", "perf-event2", Unit::Count, [ours, region("perf-event2")?]),
    ];
    for phase in ["open", "start", "read", "stop", "close"] {
        let counts = [accesses(&console, "pmukit", phase)?, accesses(&console, "likwid", phase)?];
        rows.push(Row::new(&format!("MSR accesses to {phase}"), "LIKWID", Unit::Count, counts));
    }
    Ok(rows)
}

/// The system calls on an MSR device between the announcement of `phase` and the next one.
fn accesses(console: &str, tool: &str, phase: &str) -> Result<f64> {
    let (heading, announcement) = (format!("tool {tool}"), format!("phase {phase}"));
    let own = console.lines().skip_while(|line| line.trim() != heading).skip(1);
    let own = own.take_while(|line| !line.starts_with("tool "));
    ensure!(own.clone().any(|line| line.contains("phase done")), "{tool} failed:\n{console}");
    let calls = own.skip_while(|line| !line.contains(&announcement)).skip(1);
    Ok(calls.take_while(|line| !line.contains("phase ")).count() as f64)
}
