//! Dividing the events among runs of the command, so that none has to take turns.
//!
//! The plan says what the CPU could count together. Only a trial tells what this machine will: a
//! watchdog may hold a counter, and the kernel's generic events name none.

use pmukit_core::{
    Capabilities, Cause, Children, Failure, GroupRule, ResolvedEvent, Scope, Status,
};

use super::Pass;
use super::measuring::Job;
use crate::plan::PlanOptions;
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
        options.across_core_types = true;
        let plan = job.target.plan(&job.events, &options)?;
        let passes =
            divide(&job.events, plan.rounds(), |pass| try_out(job, select(&job.events, pass)));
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

/// What a set of events does when it is opened.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Trial {
    Fits,
    Crowded,
    /// The machine counts none of them, so they are not worth a run.
    Idle,
}

/// Keeps the planned rounds that fit, and puts everything else in the first pass that has room.
fn divide(
    events: &[ResolvedEvent],
    rounds: Vec<Vec<usize>>,
    mut trial: impl FnMut(&[usize]) -> Trial,
) -> Vec<Vec<usize>> {
    let mut passes: Vec<Vec<usize>> = Vec::new();
    let mut placed = vec![false; events.len()];
    let group_of = |event: usize| events[event].group;
    // A plan leaves out the members of a group that need no counter.
    let with_their_groups = |members: &[usize], placed: &[bool]| -> Vec<usize> {
        let is_tied = |event: usize, member: usize| {
            group_of(event).is_some_and(|group| group.rule != GroupRule::Weak)
                && group_of(event) == group_of(member)
        };
        let belongs =
            |event| members.iter().any(|&member| event == member || is_tied(event, member));
        (0..events.len()).filter(|&event| !placed[event] && belongs(event)).collect()
    };
    for round in rounds {
        let pass = with_their_groups(&round, &placed);
        if trial(&pass) == Trial::Fits {
            pass.iter().for_each(|&event| placed[event] = true);
            passes.push(pass);
        }
    }
    while let Some(next) = placed.iter().position(|placed| !placed) {
        let bundle = with_their_groups(&[next], &placed);
        bundle.iter().for_each(|&event| placed[event] = true);
        let joined = passes.iter().enumerate().find_map(|(position, pass)| {
            let mut joined = [&pass[..], &bundle].concat();
            joined.sort_unstable();
            (trial(&joined) != Trial::Crowded).then_some((position, joined))
        });
        match joined {
            Some((position, joined)) => passes[position] = joined,
            None => passes.push(bundle),
        }
    }
    passes.sort_unstable();
    passes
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
            count_briefly(job, events.collect()).is_ok_and(|readings| {
                let own = readings.get(witness.reading_in(pass, &job.events));
                own.is_some_and(|own| own.status() == Status::Measured)
                    && !readings.iter().any(lacks_room)
            })
        };
        passes.iter().all(has_room).then_some(witness)
    })
}

fn try_out(job: &Job<'_>, events: Vec<ResolvedEvent>) -> Trial {
    match count_briefly(job, events) {
        Ok(readings) if readings.iter().any(lacks_room) => Trial::Crowded,
        Ok(_) => Trial::Fits,
        Err(error) => match error.failure().map(Failure::cause) {
            Some(Cause::Conflict | Cause::Busy) => Trial::Crowded,
            _ => Trial::Idle,
        },
    }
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
    counters.start()?;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Target;

    /// Divides `list` on a machine that has room for `room` of the events other than `faults`.
    #[track_caller]
    fn check(list: &str, rounds: &[&[usize]], room: usize, expected: &[&[usize]]) {
        let events = Target::named("skylake").unwrap().resolve(list, Syntax::Perf).unwrap();
        let trial = |pass: &[usize]| match pass
            .iter()
            .filter(|&&event| events[event].name != "faults")
            .count()
        {
            _ if room == 0 => Trial::Idle,
            needed if needed > room => Trial::Crowded,
            _ => Trial::Fits,
        };
        let rounds = rounds.iter().map(|round| round.to_vec()).collect();
        assert_eq!(divide(&events, rounds, trial), expected);
    }

    #[test]
    fn the_plan_is_kept_where_the_machine_agrees() {
        check("r1,r2,r3,faults", &[&[0, 2], &[1]], 2, &[&[0, 2, 3], &[1]]);
        check("r1,{r2,faults}", &[&[0], &[1]], 1, &[&[0], &[1, 2]]);
    }

    #[test]
    fn a_held_counter_moves_events_to_where_there_is_room() {
        check("r1,r2,r3,r4", &[&[0, 1, 2], &[3]], 2, &[&[0, 3], &[1, 2]]);
        check("r1,{r2,r3}", &[&[0, 1, 2]], 2, &[&[0], &[1, 2]]);
        check("{r1,r2,r3}:W", &[&[0, 1, 2]], 2, &[&[0, 1], &[2]]);
    }

    #[test]
    fn events_outside_the_plan_are_placed_by_trial() {
        check("r1,r2,r3", &[], 2, &[&[0, 1], &[2]]);
    }

    #[test]
    fn what_cannot_be_counted_costs_no_run() {
        check("r1,r2,r3", &[&[0, 1], &[2]], 0, &[&[0, 1, 2]]);
    }
}
