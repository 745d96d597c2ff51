//! Dividing events among runs on a real machine.
//!
//! The plan says what the CPU could count together. Only a trial tells what this machine will: a
//! watchdog may hold a counter, and the kernel's generic events name none.

use alloc::vec;
use alloc::vec::Vec;

use pmukit_core::{GroupRule, Order, ResolvedEvent, SourceKind};

use super::together::{self, Unit};
use super::{PlanError, PlanOptions};
use crate::{Encoder, Target};

/// A pass that has turned away this many units is taken to be full, which keeps the number of
/// trials in proportion to the events.
const MOST_REFUSALS: usize = 16;

/// What a set of events does when it is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trial {
    /// None of them has to take turns.
    Fits,
    /// Some do, or find no counter.
    Crowded,
    /// The machine counts none of them, so they are not worth a run.
    Idle,
}

impl Target {
    /// The positions of the events of each run, so that none has to take turns. Every event is in
    /// one run, with all that it must stay with. `trial` opens the events at some positions.
    pub fn passes(
        &self,
        events: &[ResolvedEvent],
        options: &PlanOptions,
        trial: impl FnMut(&[usize]) -> Trial,
    ) -> Result<Vec<Vec<usize>>, PlanError> {
        let units = together::kernel_units(self, events);
        let options = PlanOptions { across_core_types: true, ..*options };
        let rounds =
            self.plan(&together::with_slots_once(self, events, &units), &options)?.rounds();
        let mut round_of = vec![None; events.len()];
        for (round, members) in rounds.iter().enumerate() {
            members.iter().for_each(|&event| round_of[event] = Some(round));
        }
        let round = |unit: &Unit| unit.iter().find_map(|&event| round_of[event]);
        // The plan has chosen the companions of POWER9's L2 and L3 events, so those stay.
        let has_companions =
            Vec::from_iter(rounds.iter().map(|it| self.has_companions(events, it)));
        let units = together::merge_by(units, &|unit| {
            round(unit).filter(|&it| has_companions[it]).map(|it| it as u64)
        });

        let mut division = Division { trial, tried: Vec::new(), riders: Vec::new() };
        let mut planned = vec![Vec::new(); rounds.len()];
        let (mut unplanned, mut elsewhere) = (Vec::new(), Vec::new());
        for unit in units {
            let kinds = || unit.iter().flat_map(|&it| &events[it].sources).map(|it| it.kind);
            match round(&unit) {
                Some(round) => planned[round].push(unit),
                None if kinds().all(|kind| kind == SourceKind::Software) => {
                    division.riders.extend(unit)
                }
                None if kinds().any(SourceKind::is_core) => unplanned.push(unit),
                None => elsewhere.push(unit),
            }
        }
        for units in planned {
            match division.try_all(&units) {
                Trial::Fits => division.tried.push((units.concat(), 0)),
                Trial::Idle => division.riders.extend(units.concat()),
                Trial::Crowded => unplanned.extend(units),
            }
        }
        // Other PMUs take nothing from the cores.
        match division.try_all(&elsewhere) {
            Trial::Crowded => unplanned.append(&mut elsewhere),
            _ => division.riders.extend(elsewhere.concat()),
        }
        unplanned.order();
        // A weak group is parted only if the machine will not run it even alone.
        let weak_id = |unit: &Unit| {
            events[unit[0]].group.filter(|it| it.rule == GroupRule::Weak).map(|it| u64::from(it.id))
        };
        let mut groups = together::merge_by(unplanned.clone(), &weak_id);
        groups.retain(|it| weak_id(it).is_some() && (division.trial)(it) != Trial::Crowded);
        let mut whole: Vec<_> = groups.iter().filter_map(weak_id).collect();
        whole.order();
        let whole_id = |unit: &Unit| weak_id(unit).filter(|id| whole.binary_search(id).is_ok());
        for unit in together::merge_by(unplanned, &whole_id) {
            division.place(unit);
        }
        Ok(division.finish())
    }

    fn has_companions(&self, events: &[ResolvedEvent], round: &[usize]) -> bool {
        let Some(Encoder::Power(power)) = self.cores().first().map(|core| &core.encoder) else {
            return false;
        };
        let requests =
            || round.iter().filter_map(|&it| together::source_on(&events[it], 0)?.request);
        requests().any(|follower| requests().any(|leader| power.relies_on(&follower, &leader)))
    }
}

struct Division<F> {
    trial: F,
    /// Each pass, and how many units it has turned away.
    tried: Vec<(Vec<usize>, usize)>,
    /// Events that crowd no other, and go in the first pass.
    riders: Vec<usize>,
}

impl<F: FnMut(&[usize]) -> Trial> Division<F> {
    fn try_all(&mut self, units: &[Unit]) -> Trial {
        try_out(&mut self.trial, units.concat())
    }

    /// Puts `unit` in the first pass that has room.
    fn place(&mut self, unit: Unit) {
        if (self.trial)(&unit) == Trial::Idle {
            return self.riders.extend(unit);
        }
        for (pass, refusals) in self.tried.iter_mut().filter(|it| it.1 < MOST_REFUSALS) {
            if try_out(&mut self.trial, [&pass[..], &unit].concat()) != Trial::Crowded {
                return pass.extend(unit);
            }
            *refusals += 1;
        }
        self.tried.push((unit, 0));
    }

    fn finish(mut self) -> Vec<Vec<usize>> {
        let mut passes: Vec<_> = self.tried.into_iter().map(|(pass, _)| pass).collect();
        passes.order_by_cached_key(|pass| pass.iter().min().copied());
        match passes.first_mut() {
            Some(first) => first.append(&mut self.riders),
            None => passes.extend(Some(self.riders).filter(|riders| !riders.is_empty())),
        }
        passes.iter_mut().for_each(|pass| pass.order());
        passes
    }
}

/// The terms of a sum must reach a trial in their order.
fn try_out(trial: &mut impl FnMut(&[usize]) -> Trial, mut events: Vec<usize>) -> Trial {
    events.order();
    if events.is_empty() { Trial::Idle } else { trial(&events) }
}
