//! One command's counts.

use std::time::Instant;

use pmukit_core::{Admission, Failure, Part, Privilege, ResolvedEvent, Session, Tally};

use crate::channel::Channel;
use crate::dumps::Costs;
use crate::events::Recipe;
use crate::ledger::unfinished;

#[derive(Debug)]
pub(crate) struct Run {
    channel: Channel,
    admissions: Vec<Admission>,
    parts: Vec<Part>,
    /// One for each part.
    recipes: Vec<Recipe>,
    notes: Vec<String>,
    /// Since when time has not been added to `elapsed_ns`, while it runs.
    since: Option<Instant>,
    elapsed_ns: u64,
    costs: Costs,
    /// How often the costs were wanted and not known, and the first reason.
    disturbances: u32,
    doubt: Option<Failure>,
}

impl Run {
    pub(crate) fn new(channel: Channel, events: &[ResolvedEvent]) -> Self {
        let mut run = Self {
            channel,
            admissions: Vec::new(),
            parts: Vec::new(),
            recipes: Vec::new(),
            notes: Vec::new(),
            since: None,
            elapsed_ns: 0,
            costs: Costs::default(),
            disturbances: 0,
            doubt: None,
        };
        for (position, event) in events.iter().enumerate() {
            match Recipe::of(event) {
                Ok(recipe) => {
                    run.admissions.push(Admission::Counting(Privilege::USER));
                    run.parts.push(Part::new(position, event.sources.len(), None));
                    run.recipes.push(recipe);
                    add_once(&mut run.notes, recipe.caveat);
                }
                Err(refusal) => run.admissions.push(Admission::Refused(refusal)),
            }
        }
        run
    }

    fn update(&mut self) -> Result<(), Failure> {
        let Some(since) = &mut self.since else { return Ok(()) };
        let passed = std::mem::replace(since, Instant::now()).elapsed();
        self.elapsed_ns += (passed.as_nanos() as u64).max(1);
        let costs = self.channel.inspect(|ledger, has_writers| {
            ledger.log.notes.iter().for_each(|note| add_once(&mut self.notes, note));
            match (&ledger.log.failure, ledger.costs()) {
                (Some(failure), _) => Err(failure.clone()),
                // It has been forked, and has yet to say so.
                (None, Ok(_)) if has_writers => Ok(Err(unfinished("a child"))),
                (None, costs) => Ok(costs),
            }
        })?;
        match costs {
            Ok(costs) => self.costs = costs,
            Err(doubt) => {
                self.disturbances = self.disturbances.saturating_add(1);
                self.doubt.get_or_insert(doubt);
            }
        }
        Ok(())
    }
}

fn add_once(notes: &mut Vec<String>, note: &str) {
    if !notes.iter().any(|known| known == note) {
        notes.push(note.into());
    }
}

impl Session for Run {
    fn admissions(&self) -> &[Admission] {
        &self.admissions
    }

    fn parts(&self) -> &[Part] {
        &self.parts
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }

    fn start(&mut self) -> Result<(), Failure> {
        self.since.get_or_insert_with(Instant::now);
        Ok(())
    }

    fn stop(&mut self) -> Result<(), Failure> {
        self.update()?;
        self.since = None;
        Ok(())
    }

    fn read(&mut self, tallies: &mut [Tally]) -> Result<(), Failure> {
        self.update()?;
        for (tally, recipe) in tallies.iter_mut().zip(&self.recipes) {
            *tally = Tally::new(recipe.count(&self.costs), self.elapsed_ns, self.elapsed_ns);
            (tally.disturbances, tally.modelled) = (self.disturbances, recipe.is_modelled);
        }
        Ok(())
    }

    fn explain(&self, _event: usize) -> Option<Failure> {
        self.doubt.clone()
    }
}
