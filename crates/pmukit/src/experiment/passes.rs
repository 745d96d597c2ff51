//! Dividing the events among runs of the command, so that none has to take turns.

use std::time::Instant;

use pmukit_core::{Capabilities, Cause, Children, Failure, ResolvedEvent, Scope, Status};
use pmukit_perf::PinnedThread;

use super::Pass;
use super::measuring::Job;
use crate::plan::{PlanOptions, Trial};
use crate::{Error, EventReading, Readings, Syntax};

/// Events that can show whether the passes did the same work, the steadiest first.
const WITNESSES: [&str; 3] = ["instructions:u", "cycles:u", "task-clock"];

/// Which run of the command counts each event.
pub(super) struct Division {
    /// The positions of each pass's events, ascending.
    pub(super) passes: Vec<Vec<usize>>,
    /// For each event or preset, its readings by pass and position. A sum that does not fit in one
    /// pass has several.
    pub(super) places: Vec<Vec<(usize, usize)>>,
    /// Counted in every pass, if there are several and it costs no further one.
    pub(super) witness: Option<Witness>,
}

pub(super) struct Witness {
    pub(super) event: ResolvedEvent,
    /// Its position among the events, if it is one of them.
    asked_for: Option<usize>,
    /// Its position in the readings of each pass.
    pub(super) readings: Vec<usize>,
}

impl Division {
    pub(super) fn single(job: &Job<'_>) -> Self {
        Self::new(&job.events, vec![(0..job.events.len()).collect()], None)
    }

    pub(super) fn exact(job: &Job<'_>) -> Result<Self, Error> {
        let mut options = PlanOptions::default();
        options.per_task = !matches!(job.asked.scope, Some(Scope::Cpus(_)));
        let passes = job
            .target
            .passes(&job.events, &options, |pass| try_out(job, select(&job.events, pass)))?;
        if passes.len() < 2 {
            return Ok(Self::single(job));
        }
        let witness = choose_witness(job, &passes);
        Ok(Self::new(&job.events, passes, witness))
    }

    fn new(events: &[ResolvedEvent], passes: Vec<Vec<usize>>, witness: Option<Witness>) -> Self {
        let entries = ResolvedEvent::entries(events).enumerate();
        let entry_of: Vec<_> =
            entries.flat_map(|(entry, terms)| terms.iter().map(move |_| entry)).collect();
        let mut places = vec![Vec::new(); ResolvedEvent::entries(events).count()];
        for (pass, members) in passes.iter().enumerate() {
            let readings =
                members.chunk_by(|&earlier, &later| events[later].continues(&events[earlier]));
            for (position, terms) in readings.enumerate() {
                places[entry_of[terms[0]]].push((pass, position));
            }
        }
        Self { passes, places, witness }
    }

    /// What to open for `pass`.
    pub(super) fn events_of(&self, pass: usize, events: &[ResolvedEvent]) -> Vec<ResolvedEvent> {
        let mut selected = select(events, &self.passes[pass]);
        selected.extend(self.witness.as_ref().and_then(|it| it.added_to(&self.passes[pass])));
        selected
    }

    /// The events and presets that each pass has a part in.
    pub(super) fn members(&self) -> Vec<Pass> {
        let mut passes = vec![Pass { events: Vec::new() }; self.passes.len()];
        for (entry, places) in self.places.iter().enumerate() {
            places.iter().for_each(|&(pass, _)| passes[pass].events.push(entry));
        }
        passes
    }
}

fn count_readings(members: &[usize], events: &[ResolvedEvent]) -> usize {
    members.chunk_by(|&earlier, &later| events[later].continues(&events[earlier])).count()
}

impl Witness {
    fn position_in(&self, pass: &[usize]) -> Option<usize> {
        pass.binary_search(&self.asked_for?).ok()
    }

    fn reading_in(&self, pass: &[usize], events: &[ResolvedEvent]) -> usize {
        count_readings(&pass[..self.position_in(pass).unwrap_or(pass.len())], events)
    }

    fn added_to(&self, pass: &[usize]) -> Option<ResolvedEvent> {
        self.position_in(pass).is_none().then(|| self.event.clone())
    }
}

fn select(events: &[ResolvedEvent], positions: &[usize]) -> Vec<ResolvedEvent> {
    positions.iter().map(|&position| events[position].clone()).collect()
}

fn choose_witness(job: &Job<'_>, passes: &[Vec<usize>]) -> Option<Witness> {
    WITNESSES.into_iter().find_map(|name| {
        let stem = name.split(':').next();
        let asked_for = job.events.iter().position(|event| event.name.split(':').next() == stem);
        let mut event = match asked_for {
            Some(position) => job.events[position].clone(),
            None => job.target.resolve(name, Syntax::Perf).ok()?.pop()?,
        };
        event.group = None;
        let mut witness = Witness { event, asked_for, readings: Vec::new() };
        witness.readings =
            passes.iter().map(|pass| witness.reading_in(pass, &job.events)).collect();
        let has_room = |pass: &Vec<usize>| {
            let events = select(&job.events, pass).into_iter().chain(witness.added_to(pass));
            let fits = |readings: &Readings| {
                let own = readings.get(witness.reading_in(pass, &job.events));
                own.is_some_and(|own| own.status() == Status::Measured)
                    && !readings.iter().any(lacks_room)
            };
            count_on_each_core_type(job, events.collect()).is_ok_and(|all| all.iter().all(fits))
        };
        passes.iter().all(has_room).then_some(witness)
    })
}

fn try_out(job: &Job<'_>, events: Vec<ResolvedEvent>) -> Trial {
    match count_on_each_core_type(job, events) {
        Ok(all) if all.iter().flat_map(Readings::iter).any(lacks_room) => Trial::Crowded,
        Ok(_) => Trial::Fits,
        Err(error) => match error.failure().map(Failure::cause) {
            Some(Cause::Conflict | Cause::Busy) => Trial::Crowded,
            _ => Trial::Idle,
        },
    }
}

/// A thread's trial shows only the type of core that it runs on, and the command may use any.
fn count_on_each_core_type(
    job: &Job<'_>,
    events: Vec<ResolvedEvent>,
) -> Result<Vec<Readings>, Error> {
    let cores = job.target.cores();
    let mut all = Vec::new();
    if cores.len() > 1 && !matches!(job.asked.scope, Some(Scope::Cpus(_))) {
        for cpus in cores.iter().filter_map(|core| core.cpus.as_ref()) {
            if let Some(_pinned) = PinnedThread::among(cpus) {
                all.push(count_briefly(job, events.clone())?);
            }
        }
    }
    if all.is_empty() {
        all.push(count_briefly(job, events)?);
    }
    Ok(all)
}

fn count_briefly(job: &Job<'_>, events: Vec<ResolvedEvent>) -> Result<Readings, Error> {
    let builder = job.builder();
    let builder = match &job.asked.scope {
        Some(cpus @ Scope::Cpus(_)) => builder.scope(cpus.clone()),
        _ if job.backend.capabilities().contains(Capabilities::THREAD | Capabilities::CHILDREN) => {
            builder.scope(Scope::ThisThread(Children::Included))
        }
        _ => builder,
    };
    let mut counters = builder.open(events)?;
    let began = Instant::now();
    counters.start()?;
    // A hybrid machine's times leave out the starting and stopping, in which two groups that take
    // turns could each run for as long as a shorter trial lasts.
    if job.target.cores().len() > 1 {
        let length = 4 * began.elapsed();
        while began.elapsed() < length {}
    }
    counters.stop()
}

fn lacks_room(event: EventReading<'_>) -> bool {
    match event.status() {
        Status::Estimated => true,
        // An event of another type of core had nothing to count, which is no shortage.
        Status::NotCounted => event.reason().map(Failure::cause) != Some(Cause::Invalid),
        _ => false,
    }
}
