//! Which events of a list are counted.

use pmukit_core::{
    Admission, Cause, Failure, FreeRunning, GroupRule, Part, PerfOptions, Privilege, Request,
    ResolvedEvent, Virtualization,
};

use crate::plan::Planner;

/// Where a part's count comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// The request at this position.
    Counter(usize),
    TimeStamp,
}

#[derive(Debug, Default)]
pub(crate) struct Admitted {
    pub(crate) admissions: Vec<Admission>,
    pub(crate) parts: Vec<Part>,
    /// One for each part.
    pub(crate) origins: Vec<Origin>,
    pub(crate) requests: Vec<Request>,
}

/// Takes the events in order while they fit, and a strict group whole or not at all.
/// One that would then count nothing, as for want of its tagger, is refused.
pub(crate) fn admit(events: &[ResolvedEvent], planner: &Planner) -> Admitted {
    let mut events = events.to_vec();
    loop {
        let admitted = admit_in_order(&events, planner);
        let mut parts = admitted.parts.iter().zip(&admitted.origins);
        let spoilt = planner.first_spoilt(&admitted.requests).and_then(|(request, failure)| {
            Some((parts.find(|(_, origin)| **origin == Origin::Counter(request))?.0.event, failure))
        });
        let Some((event, failure)) = spoilt else { return admitted };
        (events[event].sources, events[event].unavailable) = (Vec::new(), Some(failure));
    }
}

fn admit_in_order(events: &[ResolvedEvent], planner: &Planner) -> Admitted {
    let mut admitted = Admitted::default();
    let strict_group =
        |event: &ResolvedEvent| event.group.filter(|it| it.rule == GroupRule::Strict);
    let together = |left: &_, right: &_| {
        strict_group(left).is_some() && strict_group(left) == strict_group(right)
    };
    for bundle in events.chunk_by(together) {
        let (first, parts, requests) =
            (admitted.admissions.len(), admitted.parts.len(), admitted.requests.len());
        let outcomes: Vec<_> = (first..)
            .zip(bundle)
            .map(|(position, event)| admitted.add(position, event, planner))
            .collect();
        let refused =
            bundle.iter().zip(&outcomes).find_map(|(event, it)| Some((event, it.as_ref().err()?)));
        let group_failure = refused.map(|(event, failure)| {
            let message = format!("`{}` of its group cannot be counted", event.name);
            Failure::new(failure.cause(), message)
        });
        if group_failure.is_some() {
            admitted.parts.truncate(parts);
            admitted.origins.truncate(parts);
            admitted.requests.truncate(requests);
        }
        admitted.admissions.extend(outcomes.into_iter().map(|outcome| {
            match (outcome, &group_failure) {
                (Err(failure), _) => Admission::Refused(failure),
                (Ok(_), Some(failure)) => Admission::Refused(failure.clone()),
                (Ok(privilege), None) => Admission::Counting(privilege),
            }
        }));
    }
    admitted
}

impl Admitted {
    fn add(
        &mut self,
        position: usize,
        event: &ResolvedEvent,
        planner: &Planner,
    ) -> Result<Privilege, Failure> {
        let unsupported = |what: &str| Failure::new(Cause::Unsupported, format!("perfctr {what}"));
        if event.options != PerfOptions::default() || event.virtualization != Virtualization::Both {
            return Err(unsupported("lacks perf's modifiers p, P, I, D, e, S, G, H and percore"));
        }
        let mut sources = event.sources.iter().enumerate();
        let found = sources
            .find(|(_, it)| it.request.is_some() || it.free_running == Some(FreeRunning::Tsc));
        let Some((source, found)) = found else {
            let lacking = || unsupported("counts only the core's hardware events and `tsc`");
            return Err(event.unavailable.clone().unwrap_or_else(lacking));
        };
        let (origin, privilege) = match found.request {
            Some(mut request) => {
                // Only `Session::set_overflow` makes a counter interrupt.
                request.period = None;
                planner.plan(&[request])?;
                planner.plan(&[&self.requests[..], &[request]].concat())?;
                self.requests.push(request);
                (Origin::Counter(self.requests.len() - 1), request.privilege)
            }
            None if !planner.counts_time() => {
                return Err(unsupported("has no time-stamp counter here"));
            }
            None if event
                .privilege
                .is_some_and(|levels| !levels.contains(Privilege::default())) =>
            {
                return Err(unsupported("cannot tell user from kernel in the time-stamp counter"));
            }
            None => (Origin::TimeStamp, Privilege::default()),
        };
        self.parts.push(Part::new(position, source, None));
        self.origins.push(origin);
        Ok(privilege)
    }
}
