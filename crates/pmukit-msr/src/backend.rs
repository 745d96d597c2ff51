//! The back end: its settings, and which events it admits.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pmukit_core::{
    Admission, Backend, Capabilities, Cause, CpuSet, Failure, Finding, FreeRunning, PerfOptions,
    Pmu, Privilege, Program, ResolvedEvent, Scope, Session, SourceKind, Tally,
};

use crate::claim::{Assignment, PlanFn, Rejection};
use crate::device::{self, Access, Device, Recorder};
use crate::free_running::{Meter, sharing_key};
use crate::pass::Pass;
use crate::plan::{Wanted, plan};
use crate::processor::Processor;
use crate::session::MsrSession;

/// Counts whole CPUs by programming their registers. Making one touches nothing.
#[derive(Clone, Debug)]
pub struct Msr {
    cores: Vec<Pmu>,
    device: Option<Arc<dyn Device>>,
    folder: Option<PathBuf>,
    pub(crate) interval: Option<Duration>,
    pub(crate) has_thread: bool,
    pub(crate) is_rehearsal: bool,
}

/// For a machine with one type of core.
impl Default for Msr {
    fn default() -> Self {
        Self::new(Vec::new())
    }
}

impl Msr {
    /// A back end for this machine. [`SourceKind::Core`] indexes `cores`, of which only the core
    /// types matter: each CPU's counters come from its own CPUID.
    pub fn new(cores: Vec<Pmu>) -> Self {
        Self {
            cores,
            device: None,
            folder: None,
            interval: None,
            has_thread: true,
            is_rehearsal: false,
        }
    }

    /// Uses `device` in place of [`device::system`].
    #[must_use]
    pub fn with_device(mut self, device: Arc<dyn Device>) -> Self {
        self.device = Some(device);
        self
    }

    /// Keeps journals in this folder, which is created, and must be private to the user. Runs see
    /// each other's journals only if they agree on it.
    #[must_use]
    pub fn with_journal_folder(mut self, path: impl Into<PathBuf>) -> Self {
        self.folder = Some(path.into());
        self
    }

    /// Sets how long a pass keeps the counters when events rotate (20 ms), and how often they are
    /// read when they do not (1 s). They are always read often enough to miss no wrap.
    #[must_use]
    pub fn with_interval(mut self, interval: Duration) -> Self {
        self.interval = Some(interval);
        self
    }

    /// Starts no thread. Events then rotate only at a read, and a count that goes unread for long
    /// enough to wrap is disturbed.
    #[must_use]
    pub fn without_thread(mut self) -> Self {
        self.has_thread = false;
        self
    }

    /// The device that it uses.
    pub fn device(&self) -> Result<Arc<dyn Device>, Failure> {
        self.device.clone().map_or_else(device::system, Ok)
    }

    /// Opens `program`, stopped, on each of `cpus`. Its reads are the events, in order.
    ///
    /// The program is journalled, checked and restored like any other. It is refused if it needs
    /// what others are using, or sets an interrupt bit.
    pub fn open_program(
        &self,
        program: &Program,
        cpus: &CpuSet,
    ) -> Result<Box<dyn Session>, Failure> {
        let device = self.device()?;
        let processors = self.enumerate(&*device, cpus)?;
        let events = || 0..program.reads.len();
        let mut assignments = Vec::new();
        for processor in &processors {
            if processors.iter().any(|it| it.cpu != processor.cpu && it.bank() == processor.bank())
            {
                let message = format!("CPU {} shares its counters with another", processor.cpu);
                return Err(Failure::new(Cause::Conflict, message)
                    .with_remedy("run one program on one hyper-thread of each core"));
            }
            let origins = events().map(|event| (event, 0)).collect();
            let pass = Pass::new(processor, program.clone(), origins)?;
            let plan: Box<PlanFn<'_>> = Box::new(move |_, _| Ok(vec![pass.clone()]));
            // With no event to blame, whatever goes wrong is an error.
            assignments.push(Assignment {
                processor,
                events: vec![],
                plan: Some(plan),
                meters: vec![],
            });
        }
        let mut notes = vec![scope_note(cpus)];
        let run =
            self.claim(&device, &assignments, &mut notes).map_err(|rejection| match rejection {
                Rejection::Whole(failure) => failure,
                Rejection::Events(mut refusals) => refusals.swap_remove(0).1,
            })?;
        let seats = run.cpus.iter().flat_map(|cpu| &cpu.passes).take(1).flat_map(|it| &it.seats);
        let admissions = seats.map(|seat| Admission::Counting(seat.privilege)).collect();
        Ok(Box::new(MsrSession::new(self, run, admissions, notes)?))
    }

    /// Hands `work` a back end that accesses no register and changes no journal, and returns the
    /// accesses that it would have made if every register held 0. Its counts mean nothing.
    pub fn rehearse(
        &self,
        work: impl FnOnce(&Self) -> Result<(), Failure>,
    ) -> Result<Vec<Access>, Failure> {
        let recorder = Arc::new(Recorder::new(self.device()?));
        let stand_in = self.clone().with_device(recorder.clone()).without_thread();
        work(&Self { is_rehearsal: true, ..stand_in })?;
        Ok(recorder.take_accesses())
    }

    /// Rehearses opening, starting, stopping and closing. If every event is refused, the first
    /// refusal is the error.
    pub fn dry_run(&self, events: &[ResolvedEvent], scope: &Scope) -> Result<Vec<Access>, Failure> {
        self.rehearse(|msr| {
            let mut session = msr.open(events, scope)?;
            if let ([Admission::Refused(failure), ..], []) = (session.admissions(), session.parts())
            {
                return Err(failure.clone());
            }
            session.start()?;
            session.stop()?;
            session.read(&mut vec![Tally::default(); session.parts().len()])
        })
    }

    pub(crate) fn folder_path(&self) -> PathBuf {
        self.folder.clone().unwrap_or_else(crate::journal::default_path)
    }

    pub(crate) fn enumerate(
        &self,
        device: &dyn Device,
        cpus: &CpuSet,
    ) -> Result<Vec<Processor>, Failure> {
        if cpus.is_empty() {
            return Err(Failure::new(Cause::Invalid, "the list of CPUs is empty"));
        }
        let enumerate = |cpu| {
            device.check_reads(cpu)?;
            Processor::enumerate(device, cpu, &self.cores)
        };
        cpus.iter().map(enumerate).collect()
    }

    /// Shares the events that are still admitted out among the CPUs.
    fn assign<'a>(
        &self,
        device: &dyn Device,
        processors: &'a [Processor],
        events: &[ResolvedEvent],
        admissions: &[Admission],
    ) -> Result<Vec<Assignment<'a>>, Rejection> {
        let mut metered = HashSet::new();
        let mut has_part = vec![false; events.len()];
        let mut assignments = Vec::new();
        for processor in processors {
            let (mut wanted, mut meters) = (Vec::new(), Vec::new());
            let admitted =
                events.iter().enumerate().filter(|&(at, _)| is_counting(&admissions[at]));
            for (index, event) in admitted {
                for (position, source) in event.sources.iter().enumerate() {
                    let origin = (index, position);
                    let is_here = source.kind == SourceKind::Core(processor.core)
                        && source.cpus.as_ref().is_none_or(|cpus| cpus.contains(processor.cpu));
                    if let Some(kind) = source.free_running {
                        if metered.insert((index, kind, sharing_key(processor, kind))) {
                            let meter =
                                Meter::open(device, processor, kind, origin, !self.is_rehearsal);
                            meters.push(meter.map_err(|it| Rejection::blaming(it, &[index]))?);
                        }
                    } else if is_here {
                        let no_request = || Rejection::Events(vec![(index, needs_perf("it"))]);
                        let mut request = source.request.ok_or_else(no_request)?;
                        request.period = None;
                        wanted.push(Wanted { origin, request, group: event.group });
                    } else {
                        continue;
                    }
                    has_part[index] = true;
                }
            }
            let events = wanted.iter().map(|wanted| wanted.origin.0).collect();
            let plan = (!wanted.is_empty()).then(|| -> Box<PlanFn<'a>> {
                Box::new(move |obstacles, notes| {
                    plan(processor, processors, wanted.clone(), obstacles, notes)
                })
            });
            assignments.push(Assignment { processor, events, plan, meters });
        }
        let homeless =
            (0..events.len()).filter(|&at| is_counting(&admissions[at]) && !has_part[at]);
        let elsewhere =
            Failure::new(Cause::NoSuchEvent, "its type of core is not among these CPUs");
        let refusals: Vec<_> = homeless.map(|at| (at, elsewhere.clone())).collect();
        if refusals.is_empty() { Ok(assignments) } else { Err(Rejection::Events(refusals)) }
    }
}

fn is_counting(admission: &Admission) -> bool {
    matches!(admission, Admission::Counting(_))
}

fn needs_perf(what: &str) -> Failure {
    Failure::new(Cause::Unsupported, format!("the msr back end has no register for {what}"))
        .with_remedy("use `--backend perf`")
}

fn scope_note(cpus: &CpuSet) -> String {
    let plural = if cpus.len() == 1 { "" } else { "s" };
    format!("the msr back end counts everything that runs on CPU{plural} {cpus}, not a process")
}

/// What can be said of an event before looking at any CPU.
fn first_admission(event: &ResolvedEvent) -> Admission {
    let request = event.sources.iter().find_map(|source| source.request);
    let is_free_running = event.sources.iter().any(|source| source.free_running.is_some());
    let privilege = request.map_or(event.privilege.unwrap_or_default(), |it| it.privilege);
    if request.is_none() && !is_free_running {
        Admission::Refused(event.unavailable.clone().unwrap_or_else(|| needs_perf("it")))
    } else if event.options != PerfOptions::default() {
        Admission::Refused(needs_perf("perf's modifiers p, P, I, D, e, S and percore"))
    } else if is_free_running
        && (!privilege.contains(Privilege::default()) || event.virtualization != Default::default())
    {
        let failure =
            Failure::new(Cause::Unsupported, "its register runs whatever code is running");
        Admission::Refused(failure.with_remedy("leave the modifiers out"))
    } else {
        Admission::Counting(privilege)
    }
}

impl Backend for Msr {
    fn name(&self) -> &'static str {
        "msr"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::CPUS | Capabilities::MULTIPLEX
    }

    fn open(&self, events: &[ResolvedEvent], scope: &Scope) -> Result<Box<dyn Session>, Failure> {
        let Scope::Cpus(cpus) = scope else {
            let message = "the msr back end counts CPUs, not threads or processes";
            return Err(Failure::new(Cause::Unsupported, message)
                .with_remedy("name the CPUs, as with `-C 2-5`, or use `--backend perf`"));
        };
        let device = self.device()?;
        let processors = self.enumerate(&*device, cpus)?;
        let mut admissions: Vec<_> = events.iter().map(first_admission).collect();
        let mut notes = vec![scope_note(cpus)];
        // An event refused on one CPU is refused on all. Each round refuses at least one more.
        let run = loop {
            let assignments = self.assign(&*device, &processors, events, &admissions);
            match assignments.and_then(|assignments| self.claim(&device, &assignments, &mut notes))
            {
                Ok(run) => break run,
                Err(Rejection::Whole(failure)) => return Err(failure),
                Err(Rejection::Events(refusals)) => {
                    for (event, failure) in refusals {
                        admissions[event] = Admission::Refused(failure);
                    }
                }
            }
        };
        let admitted =
            events.iter().zip(&admissions).filter(|(_, admission)| is_counting(admission));
        let mut sources = admitted.flat_map(|(event, _)| &event.sources);
        if sources.any(|source| matches!(source.free_running, Some(FreeRunning::Energy(_)))) {
            notes.push("energy is that of the whole package or core that a CPU belongs to".into());
        }
        let mut seen = HashSet::new();
        notes.retain(|note| seen.insert(note.clone()));
        Ok(Box::new(MsrSession::new(self, run, admissions, notes)?))
    }

    fn is_simulated(&self) -> bool {
        self.device.as_ref().is_some_and(|device| device.is_simulated())
    }

    fn examine(&self) -> Vec<Finding> {
        crate::examine::examine(self)
    }
}
