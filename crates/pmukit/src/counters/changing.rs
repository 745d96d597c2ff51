//! Changing a stopped set: its events, privilege or target.

use std::ops::Range;

use pmukit_core::sample::Overflow;
use pmukit_core::{Admission, Cause, Failure, Group, Privilege, Scope};

use super::builder::Events;
use super::opening::{self, Closed};
use super::{Counters, EventSet};
use crate::Error;
use crate::plan::PlanOptions;

/// Each change needs stopped counters and opens them afresh: the counts return to zero, and
/// children that were being followed are let go. A change that is refused leaves the events and
/// their counts as they were.
impl Counters {
    /// Adds events at the end, if the machine can count them and they all still fit on the counters
    /// at once. A clash is refused with its explanation.
    pub fn add(&mut self, events: &str) -> Result<(), Error> {
        let set = self.with_added(events)?;
        let mut options = PlanOptions::default();
        (options.single_pass, options.per_task) = (true, !matches!(set.scope, Scope::Cpus(_)));
        let available: Vec<_> =
            set.events.iter().filter(|event| event.unavailable.is_none()).cloned().collect();
        self.context.target.plan(&available, &options)?;
        self.reopen_counting(set)
    }

    /// [`Counters::add`], but events that do not fit take turns, and their readings are estimates.
    pub fn add_multiplexed(&mut self, events: &str) -> Result<(), Error> {
        let set = self.with_added(events)?;
        self.reopen_counting(set)
    }

    /// Removes the first event with this name. Those after it move up.
    pub fn remove(&mut self, name: &str) -> Result<(), Error> {
        let terms = self.terms(name)?;
        let mut set = self.set.clone();
        set.events.drain(terms.clone());
        set.overflows.drain(terms);
        self.reopen(set, |_| false)
    }

    /// Sets the levels that count, for every event and for those that are added without their own.
    pub fn set_privilege(&mut self, privilege: Privilege) -> Result<(), Error> {
        let mut set = self.set.clone();
        set.events.iter_mut().for_each(|event| event.set_privilege(privilege));
        self.reopen_counting(set)?;
        self.context.privilege = Some(privilege);
        Ok(())
    }

    /// Sets the levels that count for the first event with this name.
    pub fn set_event_privilege(&mut self, name: &str, privilege: Privilege) -> Result<(), Error> {
        let mut set = self.set.clone();
        set.events[self.terms(name)?].iter_mut().for_each(|event| event.set_privilege(privilege));
        self.reopen_counting(set)
    }

    /// Counts another process, thread or set of CPUs instead.
    pub fn attach(&mut self, scope: Scope) -> Result<(), Error> {
        self.reopen_counting(EventSet { scope, ..self.set.clone() })
    }

    /// Returns to the scope with which the counters were opened.
    pub fn detach(&mut self) -> Result<(), Error> {
        self.attach(self.home.clone())
    }

    /// The positions of the events behind the first reading with this name, in any letter case.
    fn terms(&self, name: &str) -> Result<Range<usize>, Failure> {
        let mut labels = self.origin.labels.iter();
        let found = labels.find(|label| label.name.eq_ignore_ascii_case(name.trim()));
        found.map(|label| label.events.clone()).ok_or_else(|| {
            Failure::new(Cause::Invalid, format!("the set has no event called `{name}`"))
        })
    }

    /// The position of the first event with this name, which is to be sampled.
    pub(crate) fn position(&self, name: &str) -> Result<usize, Failure> {
        let terms = self.terms(name)?;
        crate::sampling::refuse_sums(&self.set.events[terms.clone()])?;
        Ok(terms.start)
    }

    /// Sets or clears a period, which then lasts through changes to the set.
    pub(crate) fn set_overflow(
        &mut self,
        index: usize,
        overflow: Option<Overflow>,
    ) -> Result<(), Failure> {
        self.session.set_overflow(index, overflow)?;
        if let Some(slot) = self.set.overflows.get_mut(index) {
            *slot = overflow;
        }
        Ok(())
    }

    fn with_added(&self, list: &str) -> Result<EventSet, Error> {
        let mut added = self.context.resolve(Events::List(list))?;
        let first_id = Group::free_ids(&self.set.events).start;
        added
            .iter_mut()
            .filter_map(|event| event.group.as_mut())
            .for_each(|group| group.id += first_id);
        let mut set = self.set.clone();
        set.events.append(&mut added);
        set.overflows.resize(set.events.len(), None);
        Ok(set)
    }

    /// Reopens, provided that new events and those that count now can all be counted.
    fn reopen_counting(&mut self, set: EventSet) -> Result<(), Error> {
        let before = self.session.admissions().to_vec();
        self.reopen(set, |index| !matches!(before.get(index), Some(Admission::Refused(_))))
    }

    fn reopen(&mut self, set: EventSet, must_count: impl Fn(usize) -> bool) -> Result<(), Error> {
        if self.is_running() {
            return Err(Failure::new(Cause::Invalid, "the counters are running")
                .with_remedy("stop them first")
                .into());
        }
        // A target that has gone must not stand in the way of detaching from it.
        let counted = self.read().map(|readings| readings.shares()).unwrap_or_default();
        // Some back ends hold their counters from the open on, so the old session goes first.
        self.session = Box::new(Closed::default());
        let opened = self.context.open(&set).and_then(|session| {
            opening::first_refusal(&set.events, session.admissions(), must_count).map(|()| session)
        });
        match opened {
            Ok(session) => {
                self.origin = opening::origin(&set, &*session, Vec::new());
                (self.session, self.set) = (session, set);
                Ok(())
            }
            Err(refusal) => {
                self.session = self.context.open(&self.set).unwrap_or_else(|failure| {
                    Box::new(Closed {
                        admissions: vec![Admission::Refused(failure); self.set.events.len()],
                    })
                });
                self.origin = opening::origin(&self.set, &*self.session, counted);
                Err(refusal.into())
            }
        }
    }
}
