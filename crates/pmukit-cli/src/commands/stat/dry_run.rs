//! `stat --backend msr --dry-run`: the register accesses of a run, without the run.

use pmukit::Target;
use pmukit::msr::Msr;
use pmukit_core::{Admission, Backend, ResolvedEvent, Scope};

use crate::commands::msr::{Format, print_accesses};
use crate::output;
use crate::problem::{Outcome, Problem};

/// `cpus` is `None` on any other back end.
pub(super) fn run(
    target: &Target,
    events: &[ResolvedEvent],
    cpus: Option<Scope>,
    json: bool,
) -> Outcome {
    let cpus = cpus.ok_or_else(|| {
        Problem::bad_input("--dry-run shows register accesses, so it needs --backend msr")
    })?;
    let backend = Msr::new(target.cores().iter().map(|core| core.pmu.clone()).collect());
    let accesses = backend.dry_run(events, &cpus)?;
    backend.rehearse(|msr| {
        for (event, admission) in events.iter().zip(msr.open(events, &cpus)?.admissions()) {
            if let Admission::Refused(failure) = admission {
                output::warn(format_args!("`{}` is left out: {failure}", event.name));
            }
        }
        Ok(())
    })?;
    print_accesses(&accesses, Format { json, simulated: false })
}
