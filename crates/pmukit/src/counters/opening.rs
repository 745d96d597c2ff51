//! From a set of events to a session, the first time and after every change.

use std::sync::Arc;

use pmukit_core::{
    Admission, Capabilities, Cause, Failure, Part, Privilege, Reading, ResolvedEvent, Scope,
    Session, Tally,
};

use super::builder::Events;
use super::timed::Timed;
use super::{Context, EventSet};
use crate::Error;
use crate::plan::PlanOptions;
use crate::readings::{Label, Origin, Site};

impl Context {
    pub(super) fn resolve(&self, events: Events<'_>) -> Result<Vec<ResolvedEvent>, Error> {
        let mut events = match events {
            Events::List(list) if list.trim().is_empty() => Vec::new(),
            Events::List(list) => self.target.resolve(list, self.syntax)?,
            Events::Resolved(events) => events,
        };
        if let Some(privilege) = self.privilege {
            let unspecified = events.iter_mut().filter(|event| event.privilege.is_none());
            unspecified.for_each(|event| event.set_privilege(privilege));
        }
        Ok(events)
    }

    pub(super) fn open(&self, set: &EventSet) -> Result<Box<dyn Session>, Failure> {
        if let Some(blind) =
            set.events.iter().find(|event| event.privilege == Some(Privilege::empty()))
        {
            return Err(Failure::new(
                Cause::Invalid,
                format!("{} would count at no privilege level", blind.name),
            ));
        }
        if set.events.is_empty() {
            return Ok(Box::new(Closed::default()));
        }
        let capabilities = self.backend.capabilities();
        if set.events.iter().any(|event| event.cgroup.is_some())
            && !capabilities.contains(Capabilities::CGROUPS)
        {
            let message = format!("the {} back end cannot tell cgroups apart", self.backend.name());
            return Err(Failure::new(Cause::Unsupported, message));
        }
        let tools = set.events.iter().filter(|event| event.tool.is_some()).count();
        if tools == 0 {
            return self.open_on_backend(set);
        }
        let inner = (tools < set.events.len()).then(|| self.open_on_backend(set)).transpose()?;
        Ok(Box::new(Timed::new(inner, &set.events, &set.scope, self.command_times.clone())))
    }

    fn open_on_backend(&self, set: &EventSet) -> Result<Box<dyn Session>, Failure> {
        let events = self.target.countable(&set.events);
        // The other back ends place events themselves, around the counters that they find busy.
        let mut session = if self.backend.capabilities().contains(Capabilities::GROUPS) {
            let mut options = PlanOptions::default();
            options.per_task = !matches!(set.scope, Scope::Cpus(_));
            self.backend.open(&self.target.pack(&events, &options), &set.scope)?
        } else {
            self.backend.open(&events, &set.scope)?
        };
        for (event, overflow) in
            set.overflows.iter().enumerate().filter(|(_, overflow)| overflow.is_some())
        {
            session.set_overflow(event, *overflow)?;
        }
        Ok(session)
    }
}

/// The origin of a session that has just been opened.
pub(super) fn origin(
    set: &EventSet,
    session: &dyn Session,
    carried: Vec<Vec<(Site, Reading)>>,
) -> Arc<Origin> {
    let tallies = vec![Tally::default(); session.parts().len()];
    Arc::new(Origin { labels: Label::all(&set.events, session), tallies, carried })
}

/// Fails with the first refusal of an event that `matters`, naming all that it applies to.
pub(super) fn first_refusal(
    events: &[ResolvedEvent],
    admissions: &[Admission],
    matters: impl Fn(usize) -> bool,
) -> Result<(), Failure> {
    let refusals =
        events.iter().zip(admissions).enumerate().filter_map(|(index, (event, admission))| {
            match admission {
                Admission::Refused(failure) if matters(index) => {
                    Some((event.reading_name(), failure))
                }
                _ => None,
            }
        });
    let Some((_, first)) = refusals.clone().next() else { return Ok(()) };
    let mut names: Vec<_> =
        refusals.filter(|(_, failure)| *failure == first).map(|(name, _)| name).collect();
    names.dedup();
    Err(first.clone().in_context(format_args!("cannot count {}", names.join(", "))))
}

/// Stands in while no session is open: the set is empty, or could not be opened again.
#[derive(Debug, Default)]
pub(super) struct Closed {
    pub(super) admissions: Vec<Admission>,
}

impl Session for Closed {
    fn admissions(&self) -> &[Admission] {
        &self.admissions
    }

    fn parts(&self) -> &[Part] {
        &[]
    }

    fn start(&mut self) -> Result<(), Failure> {
        Err(match self.admissions.first() {
            Some(Admission::Refused(failure)) => failure.clone(),
            _ => Failure::new(Cause::Invalid, "the set has no events").with_remedy("add one first"),
        })
    }

    fn stop(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    fn read(&mut self, _: &mut [Tally]) -> Result<(), Failure> {
        Ok(())
    }
}
