//! The back end: it finds the driver, and opens a handle for each thread in a scope.

use std::sync::Arc;

use pmukit_core::table::EventTable;
use pmukit_core::{
    Backend, Capabilities, Cause, Children, Failure, Finding, Order, Pmu, ProcessId, ResolvedEvent,
    Scope, Session, ThreadId,
};
use pmukit_power::PowerPmu;

use crate::driver::{self, Driver};
use crate::handle::Handle;
use crate::kernel::{Errno, Kernel};
use crate::plan::Planner;
use crate::session::PerfctrSession;
use crate::{admission, diagnosis, sys};

/// Counts threads through the perfctr driver: version 2.6 on x86, and 2.7 on ppc64.
#[derive(Clone, Debug)]
pub struct Perfctr {
    kernel: Arc<dyn Kernel>,
    pmu: Pmu,
    table: EventTable,
}

impl Perfctr {
    /// The back end for this machine, whose core PMU is `pmu`. Events must come from `table`.
    /// Nothing is opened until it is used.
    pub fn new(pmu: &Pmu, table: &EventTable) -> Self {
        Self::with_kernel(pmu, table, Arc::new(sys::Host))
    }

    /// The back end over a stand-in for the operating system.
    pub fn with_kernel(pmu: &Pmu, table: &EventTable, kernel: Arc<dyn Kernel>) -> Self {
        Self { kernel, pmu: pmu.clone(), table: table.clone() }
    }

    fn probe(&self) -> Result<(Arc<dyn Driver>, Planner), Failure> {
        let driver = driver::probe(&self.kernel, PowerPmu::new(&self.pmu).is_some())?;
        let planner = Planner::new(&self.pmu, &self.table, driver.description());
        Ok((driver, planner))
    }

    fn threads_in(&self, scope: &Scope) -> Result<Vec<ThreadId>, Failure> {
        let threads_of = |&process: &ProcessId| {
            self.kernel.threads_of(process).map_err(|errno| match errno {
                Errno::ENOENT => {
                    Failure::new(Cause::TargetGone, format!("there is no process {}", process.0))
                }
                _ => diagnosis::of_request(
                    format_args!("list the threads of process {}", process.0),
                    errno,
                ),
            })
        };
        let mut threads = match scope {
            Scope::ThisThread(Children::Excluded) => vec![self.kernel.caller().1],
            Scope::Threads(threads, Children::Excluded) => threads.clone(),
            Scope::Command(process, Children::Excluded) => vec![ThreadId(process.0)],
            Scope::Processes(processes, Children::Excluded) => {
                processes.iter().map(threads_of).collect::<Result<Vec<_>, _>>()?.concat()
            }
            Scope::Cpus(_) => {
                return Err(Failure::new(
                    Cause::Unsupported,
                    "this back end counts threads, not CPUs",
                )
                .with_remedy("use the perf or msr back end"));
            }
            _ => {
                return Err(Failure::new(
                    Cause::Unsupported,
                    "perfctr does not follow new threads or children",
                )
                .with_remedy("leave children out, as with `-i`, or use the perf back end"));
            }
        };
        threads.order();
        threads.dedup();
        // The driver would take thread 0 for the caller.
        match threads.first() {
            Some(ThreadId(0)) => Err(diagnosis::of_hold(ThreadId(0), Errno::ESRCH)),
            Some(_) => Ok(threads),
            None => Err(Failure::new(Cause::Invalid, "there is no thread to count")),
        }
    }
}

impl Backend for Perfctr {
    fn name(&self) -> &'static str {
        "perfctr"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::THREAD
            | Capabilities::PROCESS
            | Capabilities::OVERFLOW
            | Capabilities::USER_READ
    }

    fn open(&self, events: &[ResolvedEvent], scope: &Scope) -> Result<Box<dyn Session>, Failure> {
        let (driver, planner) = self.probe()?;
        let threads = self.threads_in(scope)?;
        let admitted = admission::admit(events, &planner);
        let mut handles = Vec::new();
        for thread in threads.into_iter().filter(|_| !admitted.parts.is_empty()) {
            handles.push(Handle::create(&driver, thread, admitted.requests.len())?);
        }
        let mut notes = Vec::new();
        if let Scope::Command(..) = scope {
            notes.push(
                "perfctr counts the command's first thread, from just before its exec".to_owned(),
            );
        } else if !handles.iter().all(Handle::is_own) {
            notes.push("perfctr stops each counted thread for a moment at every read".to_owned());
        }
        Ok(Box::new(PerfctrSession::new(
            driver,
            planner,
            self.table.clone(),
            admitted,
            handles,
            notes,
        )?))
    }

    fn examine(&self) -> Vec<Finding> {
        let (driver, planner) = match self.probe() {
            Ok(found) => found,
            Err(failure) => return vec![Finding { subject: "driver", outcome: Err(failure) }],
        };
        let description = driver.description();
        let overflow = match description.can_interrupt() {
            true => Ok("by SIGIO to the counted thread".to_owned()),
            false => {
                Err(Failure::new(Cause::Unsupported, "the driver has no overflow interrupt here"))
            }
        };
        vec![
            Finding { subject: "driver", outcome: Ok(format!("version {}", description.version)) },
            Finding { subject: "hardware events", outcome: planner.describe() },
            Finding { subject: "overflow", outcome: overflow },
        ]
    }
}
