//! Whether a counter, code, mask and period go together.

use pmukit_core::{Counter, CounterSet};

use crate::files::{Document, EventRecord};

/// What a counter is to be programmed with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setting {
    /// The counter.
    pub counter: Counter,
    /// The event's code.
    pub code: u64,
    /// The unit mask.
    pub unit_mask: u32,
    /// The sampling period, if it samples.
    pub period: Option<u64>,
}

/// Something wrong with a [`Setting`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SettingFault {
    /// No event has the code.
    #[error("no event has this code")]
    Event,
    /// The event cannot use the counter.
    #[error("the event needs one of the counters {allowed}")]
    Counter {
        /// Those that it can use.
        allowed: CounterSet,
    },
    /// The event does not take the mask.
    #[error("the event does not take this unit mask")]
    UnitMask,
    /// The period is too short.
    #[error("the period is below the event's minimum of {minimum}")]
    Period {
        /// The shortest that is safe.
        minimum: u32,
    },
}

impl Document {
    /// Every fault of `setting`; none if it is valid. Where events share the code, the answer is
    /// for the one that fits best.
    pub fn check_setting(&self, setting: Setting) -> Vec<SettingFault> {
        let candidates = self.with_code(setting.code).map(|event| faults(event, setting));
        // A wrong mask may mean another event, so the other faults are the likelier explanation.
        let badness = |faults: &Vec<_>| (faults.contains(&SettingFault::UnitMask), faults.len());
        candidates.min_by_key(badness).unwrap_or_else(|| vec![SettingFault::Event])
    }
}

fn faults(event: &EventRecord, setting: Setting) -> Vec<SettingFault> {
    let routes = || event.selection.routes.iter().filter(|route| route.code == setting.code);
    let allowed = routes().fold(CounterSet::EMPTY, |all, route| all | route.counters);
    let takes_mask = routes().any(|route| route.unit_mask == setting.unit_mask)
        || event.unit_mask.as_ref().is_some_and(|mask| mask.allows(setting.unit_mask));
    let minimum = event.minimum_period;
    let too_short = setting.period.is_some_and(|period| period < minimum.into());
    [
        (!allowed.contains(setting.counter)).then_some(SettingFault::Counter { allowed }),
        (!takes_mask).then_some(SettingFault::UnitMask),
        too_short.then_some(SettingFault::Period { minimum }),
    ]
    .into_iter()
    .flatten()
    .collect()
}
