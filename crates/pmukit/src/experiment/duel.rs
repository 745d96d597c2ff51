//! Running two commands by turns until they can be judged.

use std::io;
use std::time::{Duration, Instant};

use pmukit_core::{Capabilities, Cause, Failure};

use super::input::Input;
use super::measuring::Job;
use super::{Cancel, Ending, Experiment};
use crate::Error;
use crate::compare::rounds::Rounds;
use crate::compare::stored::Object;
use crate::compare::{Comparison, Gate, Stored};

/// Two experiments, run by turns so that the machine's drift hits both alike, as `pmukit compare --run` does.
///
/// After a warm-up, rounds of one run each go on until the verdict is decided or the time is up.
/// The margins allow for being looked at after every round.
#[derive(Clone, Debug)]
#[must_use]
pub struct Duel {
    sides: [Experiment; 2],
    time_limit: Duration,
    cancel: Cancel,
}

impl Duel {
    /// Sets `new` against `base`, for at most a minute.
    pub fn new(base: Experiment, new: Experiment) -> Self {
        Self { sides: [base, new], time_limit: Duration::from_secs(60), cancel: Cancel::default() }
    }

    /// The time for all runs together. One that is still going then is asked to terminate.
    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// Stops early when `cancel` is used. The whole rounds until then are judged.
    pub fn cancelled_by(self, cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..self }
    }

    /// Runs both until `gate` is decided. A command that fails ends it, as not comparable.
    pub fn run(&self, gate: &Gate) -> Result<Comparison, Error> {
        let capabilities = Job::new(&self.sides[0])?.backend.capabilities();
        let mut track = Track {
            duel: self,
            input: Input::new(),
            started: Instant::now(),
            last_round: Duration::ZERO,
            notes: Vec::new(),
        };
        let warm_up = track.round([0, 1])?.ok_or_else(|| self.too_soon())?;
        let mut rounds =
            Rounds::after(warm_up, capabilities.contains(Capabilities::EMULATION), gate);
        while !rounds.is_settled() {
            // A round that will not fit is not begun, which spares the command being cut short.
            let fits = rounds.count() == 0 || track.last_round < track.time_left();
            match if fits { track.round(rounds.order())? } else { None } {
                Some(round) => rounds.add(&round),
                None if rounds.count() == 0 => return Err(self.too_soon()),
                None => {
                    let why =
                        if self.cancel.is_cancelled() { "interrupted" } else { "the time was up" };
                    track.notes.push(format!("{why} after round {}", rounds.count()));
                    break;
                }
            }
        }
        let mut comparison = rounds.comparison();
        comparison.notes.append(&mut track.notes);
        Ok(comparison)
    }

    fn too_soon(&self) -> Error {
        if self.cancel.is_cancelled() {
            return Error::Cancelled { exit_status: 0 };
        }
        let message =
            format!("{:?} was too short to warm up and count both commands", self.time_limit);
        Failure::new(Cause::System, message).with_remedy("raise the time limit").into()
    }
}

/// A duel under way.
struct Track<'a> {
    duel: &'a Duel,
    input: Input,
    started: Instant,
    last_round: Duration,
    notes: Vec<String>,
}

impl Track<'_> {
    fn time_left(&self) -> Duration {
        self.duel.time_limit.saturating_sub(self.started.elapsed())
    }

    /// The base's result and the new one, unless the duel was stopped first.
    fn round(&mut self, order: [usize; 2]) -> Result<Option<[Object; 2]>, Error> {
        let started = Instant::now();
        let Some(first) = self.execute(order[0])? else { return Ok(None) };
        let Some(second) = self.execute(order[1])? else { return Ok(None) };
        self.last_round = started.elapsed();
        Ok(Some(if order[0] == 0 { [first, second] } else { [second, first] }))
    }

    fn execute(&mut self, side: usize) -> Result<Option<Object>, Error> {
        let (asked, left) = (&self.duel.sides[side], self.time_left());
        let is_own_limit = asked.timeout.is_some_and(|timeout| timeout < left);
        let experiment = asked.clone().cancelled_by(&self.duel.cancel);
        let experiment = if is_own_limit { experiment } else { experiment.timeout(left) };
        self.input.rewind()?;
        let results = match experiment.run() {
            Err(Error::Cancelled { .. }) => return Ok(None),
            Err(Error::Spawn(error)) => {
                let program = asked.command.first().cloned().unwrap_or_default();
                let message = format!("`{}`: {error}", program.display());
                return Err(Error::Spawn(io::Error::new(error.kind(), message)));
            }
            results => results?,
        };
        let met_limit = results.executions.iter().any(|it| it.ending == Ending::Limit);
        if self.duel.cancel.is_cancelled() || (met_limit && !is_own_limit) {
            return Ok(None);
        }
        if self.input.was_consumed() {
            let message = "a command read from a pipe, so the runs cannot all get the same input";
            let remedy = "redirect it from a file, which is rewound for each";
            return Err(Failure::new(Cause::Invalid, message).with_remedy(remedy).into());
        }
        // The shortfalls come first, and the comparison gives those itself.
        for note in results.notes.iter().skip(results.shortfalls.len()) {
            if !self.notes.contains(note) {
                self.notes.push(note.clone());
            }
        }
        let stored = Stored::try_from(&results);
        Ok(Some(stored.map_err(|error| Failure::new(Cause::System, error.to_string()))?.0))
    }
}
