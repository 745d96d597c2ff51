//! Taking counters: recover, look at who has what, plan, write the journal, and only then try the
//! registers. All of it happens under the journal folder's lock.

use std::sync::Arc;

use pmukit_core::{Cause, CounterSet, Failure, RegisterAddress};

use crate::counting::{CpuCounting, Setback};
use crate::device::Device;
use crate::free_running::Meter;
use crate::journal::{CpuRecord, Folder, Record};
use crate::leaks::{self, SiblingUse};
use crate::pass::Pass;
use crate::plan::{Obstacles, Refusals};
use crate::processor::Processor;
use crate::registers::Snapshot;
use crate::run::Run;
use crate::sharing::Others;
use crate::{Msr, Recovered};

/// What one CPU is to count.
pub(crate) struct Assignment<'a> {
    pub(crate) processor: &'a Processor,
    /// The events that need a counter.
    pub(crate) events: Vec<usize>,
    /// `None` if nothing is to be written.
    pub(crate) plan: Option<Box<PlanFn<'a>>>,
    pub(crate) meters: Vec<Meter>,
}

pub(crate) type PlanFn<'a> =
    dyn Fn(&Obstacles, &mut Vec<String>) -> Result<Vec<Pass>, Refusals> + 'a;

/// Why a claim came to nothing.
pub(crate) enum Rejection {
    /// The other events may succeed without these.
    Events(Refusals),
    Whole(Failure),
}

impl From<Failure> for Rejection {
    fn from(failure: Failure) -> Self {
        Self::Whole(failure)
    }
}

impl Rejection {
    /// Lays a failure on `events` where it is about their registers and not about the device.
    pub(crate) fn blaming(failure: Failure, events: &[usize]) -> Self {
        match failure.cause() {
            Cause::NoPmu | Cause::NoSuchRegister | Cause::NotAllowlisted | Cause::Busy
                if !events.is_empty() =>
            {
                Self::Events(events.iter().map(|&event| (event, failure.clone())).collect())
            }
            _ => Self::Whole(failure),
        }
    }
}

impl Msr {
    pub(crate) fn claim(
        &self,
        device: &Arc<dyn Device>,
        assignments: &[Assignment<'_>],
        notes: &mut Vec<String>,
    ) -> Result<Run, Rejection> {
        let folder =
            (!self.is_rehearsal).then(|| Folder::create(&self.folder_path())).transpose()?;
        let _lock = folder.as_ref().map(Folder::lock).transpose()?;
        let boot = device.boot_id()?;
        let claimed = match &folder {
            Some(folder) => self.standing_claims(&**device, folder, &boot, notes)?,
            None => Vec::new(),
        };

        let planned = assignments.iter().filter(|it| it.plan.is_some());
        let planned: Vec<_> = planned.map(|it| it.processor).collect();
        let neighbours = leaks::neighbours(&**device, &planned);
        let mut run = Run::new(device.clone(), folder);
        for assignment in assignments {
            let processor = assignment.processor;
            let mut snapshot = Snapshot::new(&**device, processor.cpu);
            let sibling = neighbours.iter().find(|other| other.is_sibling_of(processor));
            let sibling = sibling.map(|sibling| SiblingUse::find(&**device, sibling, &claimed));
            let sibling =
                sibling.transpose().map_err(|it| Rejection::blaming(it, &assignment.events))?;
            let claimed: Vec<_> = claimed.iter().filter(|it| it.bank == processor.bank()).collect();
            let passes = plan_around_others(
                &mut run,
                assignment,
                &claimed,
                sibling.unwrap_or_default(),
                &mut snapshot,
                notes,
            )?;
            if !passes.is_empty() {
                device.check_writes(processor.cpu)?;
            }
            let record = CpuRecord::save(processor, &passes, &mut snapshot)
                .map_err(|failure| Rejection::blaming(failure, &assignment.events))?;
            let meters = assignment.meters.clone();
            run.cpus.push(CpuCounting::new(processor.clone(), record, passes, meters));
        }
        leaks::check_interlock(&run.cpus)?;

        let written = run.cpus.iter().filter(|cpu| !cpu.passes.is_empty());
        run.begin_writing(Record::new(&boot, written.map(|cpu| cpu.record.clone()).collect()))?;
        for (cpu, assignment) in run.cpus.iter_mut().zip(assignments) {
            for turn in 0..cpu.passes.len() {
                cpu.try_out(&**device, turn).map_err(
                    |Setback { failure, address }| match address {
                        Some(address) => {
                            Rejection::blaming(failure, &cpu.passes[turn].events_using(address))
                        }
                        None => Rejection::blaming(failure, &assignment.events),
                    },
                )?;
            }
        }
        Ok(run)
    }

    /// Recovers dead runs, and returns what live ones have and what could not be recovered.
    pub(crate) fn standing_claims(
        &self,
        device: &dyn Device,
        folder: &Folder,
        boot: &str,
        notes: &mut Vec<String>,
    ) -> Result<Vec<CpuRecord>, Failure> {
        let mut claimed = Vec::new();
        for entry in folder.entries(boot)? {
            let recovery = self.recover_entry(device, folder, &entry);
            match (recovery.outcome, entry.record) {
                // Without its journal there is no telling which counters a stopped run has.
                (Ok(Recovered::StillRunning), record) => {
                    claimed.extend(record?.into_iter().flat_map(|record| record.cpus));
                }
                (Ok(Recovered::Restored { registers, .. }), Ok(Some(Record { pid, .. }))) => {
                    notes.push(format!(
                        "restored {registers} registers that process {pid} left behind"
                    ));
                }
                (Ok(_), _) => {}
                (Err(failure), record) => {
                    notes.push(format!("an earlier run could not be undone: {failure}"));
                    claimed.extend(record.into_iter().flatten().flat_map(|record| record.cpus));
                }
            }
        }
        Ok(claimed)
    }
}

fn plan_around_others(
    run: &mut Run,
    assignment: &Assignment<'_>,
    claimed: &[&CpuRecord],
    sibling: SiblingUse,
    snapshot: &mut Snapshot<'_>,
    notes: &mut Vec<String>,
) -> Result<Vec<Pass>, Rejection> {
    let Assignment { processor, events, plan: Some(plan), .. } = assignment else {
        return Ok(Vec::new());
    };
    let others =
        Others::find(processor, snapshot, None).map_err(|failure| match failure.cause() {
            Cause::NoSuchRegister => {
                Rejection::blaming(processor.no_pmu(failure.message().into()), events)
            }
            _ => Rejection::blaming(failure, events),
        })?;
    let mut obstacles = Obstacles {
        busy: others.counters,
        held: others.held.clone(),
        dormant: others.dormant,
        sibling,
    };
    let claimed_controls = || claimed.iter().flat_map(|record| &record.controls);
    // No event has this value, so nothing is shared with a run that will restore the register.
    obstacles.held.extend(claimed_controls().map(|saved| (saved.address, u64::MAX)));
    obstacles.busy = claimed.iter().fold(obstacles.busy, |busy, record| busy | record.counters);

    let passes = loop {
        let passes = plan(&obstacles, notes).map_err(Rejection::Events)?;
        let needed = passes.iter().fold(CounterSet::EMPTY, |all, pass| all | pass.counters);
        let leaking = passes.iter().fold(CounterSet::EMPTY, |all, pass| all | pass.leaking);
        let clashes = needed & (obstacles.busy | sibling.leaking) | leaking & sibling.busy;
        if let Some(taken) = clashes.iter().next() {
            return Err(Rejection::blaming(in_use(processor, format_args!("{taken}")), events));
        }
        match run.reserve(processor.cpu, needed) {
            Ok(()) => break passes,
            Err(taken) => obstacles.busy = obstacles.busy.with(taken),
        }
    };

    for pass in &passes {
        for (address, owned) in pass.owned.iter() {
            let is_claimed =
                claimed_controls().any(|it| it.address == address && it.mask & owned != 0);
            // Bits that others count with can be borrowed, if they already have the right value.
            let borrowed = owned & others.bits.of(address);
            if is_claimed || borrowed != 0 && differs(snapshot, pass, address)? & borrowed != 0 {
                let failure = in_use(processor, format_args!("register {address}"));
                return Err(Rejection::blaming(failure, &pass.events_using(address)));
            }
        }
    }
    Ok(passes)
}

fn differs(
    snapshot: &mut Snapshot<'_>,
    pass: &Pass,
    address: RegisterAddress,
) -> Result<u64, Failure> {
    Ok(snapshot.get(address)? ^ pass.running.of(address))
}

fn in_use(processor: &Processor, what: std::fmt::Arguments<'_>) -> Failure {
    Failure::new(Cause::Busy, format!("{what} of CPU {} is in use", processor.cpu))
        .with_remedy("`pmukit msr status` shows what for; wait, or choose another CPU")
}
