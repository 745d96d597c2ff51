//! Which counter each event gets, in how few passes, and why one pass is not enough.
//!
//! ```
//! use pmukit_plan::Target;
//! use pmukit_plan::plan::PlanOptions;
//!
//! let target = Target::named("core2")?;
//! let events = target.resolve("mul,branches,div", Default::default())?;
//! let plan = target.plan(&events, &PlanOptions::default())?;
//!
//! assert_eq!(plan.passes().len(), 2);
//! let conflict = plan.conflict().unwrap();
//! assert_eq!((conflict.events(), conflict.resource()), (&[0, 2][..], "counter 1"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod allowlist;
mod conflict;
mod divide;
mod needs;
mod pack;
mod pass;
mod ratios;
mod rules;
mod script;
#[cfg(test)]
mod tests;
mod together;
mod trials;

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

use pmukit_core::{CounterSet, GroupNumber, ResolvedEvent};

pub use allowlist::{AllowedRegister, Allowlist};
pub use conflict::{Conflict, Shortage};
pub use pass::{Pass, PlacedEvent};
pub use pmukit_x86::HyperThread;
pub use script::WrmsrScript;
pub use trials::Trial;

use crate::{Core, Target};
use divide::Division;
use needs::CoreEvents;

/// What a plan must work around, and what it may assume.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlanOptions {
    /// Counters that someone else holds.
    pub reserved: CounterSet,
    /// Whether simultaneous multithreading is on, in place of what the target says.
    pub smt: Option<bool>,
    /// Keep to this hyper-thread's half of a Pentium 4.
    pub hyper_thread: Option<HyperThread>,
    /// Fail unless one pass is enough.
    pub single_pass: bool,
    /// The counters run only while a task does, which lets POWER8 and POWER9 fit more.
    pub per_task: bool,
    /// Divide the events in the same way for every type of core. Otherwise each type gets its own
    /// fewest passes.
    pub across_core_types: bool,
    /// Use this group alone, on a CPU that counts in groups.
    pub group: Option<GroupNumber>,
}

/// Events divided among passes, each of which fits on the counters.
#[derive(Clone, Debug)]
pub struct Plan {
    passes: Vec<Pass>,
    fewest: bool,
    conflict: Option<Conflict>,
    cores: Vec<Core>,
    /// The events that the passes do not fully describe, by position: the terms of sums, and those
    /// that take no counter.
    irregular: Vec<(usize, ResolvedEvent)>,
}

/// Why there is no plan.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PlanError {
    /// Events that must share a pass cannot, or one event does not fit even alone.
    #[error("{0}")]
    Clash(Box<Conflict>),
    /// The CPU cannot count an event as it was asked for.
    #[error("cannot count `{name}` on {cpu}: {reason}")]
    Invalid {
        /// Its position among the events.
        event: usize,
        /// Its name.
        name: String,
        /// The type of core.
        cpu: String,
        /// What is wrong.
        reason: String,
    },
    /// The output asked for exists only for x86.
    #[error("{cpu} has no model-specific registers that pmukit knows how to write")]
    NoMsrs {
        /// The type of core.
        cpu: String,
    },
}

impl Target {
    /// Gives every event a counter, in the fewest passes that keep each group together, and a
    /// Pentium 4 event with those that tag for it. A weak group is split only if it cannot fit.
    /// Events that need no core counter are in no pass.
    pub fn plan(&self, events: &[ResolvedEvent], options: &PlanOptions) -> Result<Plan, PlanError> {
        let cores = self.cores().iter().enumerate();
        let cores = cores.map(|(position, core)| CoreEvents::new(position, core, events, options));
        let cores = cores.collect::<Result<Vec<_>, _>>()?;

        let everything: Vec<usize> = (0..events.len()).collect();
        let conflict = cores.iter().find_map(|core| Conflict::among(core, &everything));
        if let Some(conflict) = conflict.as_ref().filter(|_| options.single_pass) {
            return Err(PlanError::Clash(Box::new(conflict.clone())));
        }
        let is_irregular = |(index, event): &(usize, &ResolvedEvent)| {
            event.term.is_some() || !cores.iter().any(|core| core.counts(*index))
        };
        let irregular = events.iter().enumerate().filter(is_irregular);
        let irregular = irregular.map(|(index, event)| (index, event.clone())).collect();
        let mut plan = Plan {
            passes: Vec::new(),
            fewest: true,
            conflict,
            cores: self.cores().to_vec(),
            irregular,
        };
        let units = together::units(self, events);
        let planned_together = if options.across_core_types { cores.len().max(1) } else { 1 };
        for cores in cores.chunks(planned_together) {
            let Division { rounds, proved } = divide::divide(cores, &units)?;
            plan.fewest &= proved;
            for core in cores {
                for (round, members) in rounds.iter().enumerate() {
                    plan.passes.extend(Pass::new(core, round, members)?);
                }
            }
        }
        Ok(plan)
    }
}

impl Plan {
    /// The passes of the first type of core, then those of the next.
    pub fn passes(&self) -> &[Pass] {
        &self.passes
    }

    /// The positions of the events of each [round](Pass::round), over all types of core, in the
    /// order in which to open them.
    pub fn rounds(&self) -> Vec<Vec<usize>> {
        let count = self.passes.iter().map(|pass| pass.round() + 1).max().unwrap_or(0);
        let mut rounds = vec![Vec::new(); count];
        for pass in &self.passes {
            for event in pass.events() {
                if !rounds[pass.round()].contains(&event.index) {
                    rounds[pass.round()].push(event.index);
                }
            }
        }
        rounds
    }

    /// Whether fewer passes are proved impossible. The search is bounded, and may stop short.
    pub fn is_fewest(&self) -> bool {
        self.fewest
    }

    /// Why one pass is not enough, unless it is.
    pub fn conflict(&self) -> Option<&Conflict> {
        self.conflict.as_ref()
    }
}
