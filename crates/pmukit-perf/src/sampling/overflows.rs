//! Periods on the events of a counting session.
//!
//! The kernel cannot turn a counting event into a sampling one, and reopening it would leave a gap
//! in its count. So a period opens a twin of the event, which only samples. The twin is pinned: one
//! that took turns with other events would miss samples and say nothing.

use pmukit_core::sample::{Delivery, Overflow, Sample, SampleLoss};
use pmukit_core::{
    Admission, Cause, Children, Failure, Privilege, ResolvedEvent, Scope, Source, SourceKind,
};

use super::opening::{self, Order, RingSize};
use super::sampler::{LONGEST_RECORD, Sampler, system_failure};
use super::sys::{self, Listener};
use super::{CallGraph, Rate};
use crate::member::Member;
use crate::{PerfEvent, attributes, counting, place, run_on};

/// The handler empties its ring at every overflow, unless the signal is blocked.
const SIGNAL_RING_BYTES: usize = 16 << 10;

#[derive(Debug)]
enum Twin {
    Buffered(Sampler),
    Signalled(Listener),
}

impl Twin {
    fn sampler(&self) -> &Sampler {
        match self {
            Self::Buffered(sampler) => sampler,
            Self::Signalled(listener) => listener.sampler(),
        }
    }

    fn drain(&self, each: &mut dyn FnMut(&Sample<'_>)) {
        if let Self::Buffered(sampler) = self {
            sampler.drain_samples(&mut vec![0; LONGEST_RECORD], each);
        }
    }
}

/// The twins of a session's events. It follows the session's starts and stops.
#[derive(Debug)]
pub(crate) struct Overflows {
    scope: Scope,
    twins: Vec<(usize, Twin)>,
    running: bool,
    /// The scope is a command that has not been let go yet.
    before_exec: bool,
    /// What closed twins left undrained, each sample beside its call chain.
    left_over: Vec<(Sample<'static>, Vec<u64>)>,
    loss_of_closed: SampleLoss,
    loss_reported: SampleLoss,
}

impl Overflows {
    pub(crate) fn new(scope: &Scope) -> Self {
        Self {
            scope: scope.clone(),
            twins: Vec::new(),
            running: false,
            before_exec: matches!(scope, Scope::Command(..)),
            left_over: Vec::new(),
            loss_of_closed: SampleLoss::default(),
            loss_reported: SampleLoss::default(),
        }
    }

    pub(crate) fn switch(&mut self, on: bool) -> Result<(), Failure> {
        self.running = on;
        if on && std::mem::take(&mut self.before_exec) {
            return Ok(());
        }
        self.twins.iter().map(|(_, twin)| twin.sampler().switch(on)).fold(Ok(()), Result::and)
    }

    /// If the new period is refused, the old one stays.
    pub(crate) fn set(
        &mut self,
        backend: &PerfEvent,
        (events, admissions): (&[ResolvedEvent], &[Admission]),
        event: usize,
        overflow: Option<Overflow>,
    ) -> Result<(), Failure> {
        let twin = match (admissions.get(event), overflow) {
            (None, _) => {
                return Err(Failure::new(Cause::Invalid, format!("the set has no event {event}")));
            }
            (_, None) => None,
            (Some(Admission::Refused(failure)), _) => return Err(failure.clone()),
            (_, Some(overflow)) => {
                let counting = (0..events.len())
                    .filter(|&it| matches!(admissions[it], Admission::Counting(_)));
                let sampling = self.twins.iter().map(|&(it, _)| it).filter(|&it| it != event);
                let others: Vec<_> = counting.chain(sampling).map(|it| &events[it]).collect();
                let is_live =
                    self.running && place::covers_this_thread(&self.scope, &backend.sysfs);
                check_spare_counter(backend, &others, is_live, &events[event])?;
                Some(self.open(backend, event, &events[event], overflow)?)
            }
        };
        self.close(event);
        if let Some(twin) = twin {
            if self.running {
                twin.sampler().switch(true)?;
            }
            self.twins.push((event, twin));
        }
        Ok(())
    }

    /// Samples come ring by ring, and the loss is that since the last call.
    pub(crate) fn drain(
        &mut self,
        each: &mut dyn FnMut(&Sample<'_>),
    ) -> Result<SampleLoss, Failure> {
        for (sample, call_chain) in self.left_over.drain(..) {
            each(&sample.with_call_chain(&call_chain));
        }
        let mut total = self.loss_of_closed;
        for (_, twin) in &self.twins {
            twin.drain(each);
            total += twin.sampler().loss();
        }
        if self.twins.iter().any(|(_, twin)| twin.sampler().is_evicted()) {
            return Err(Failure::new(
                Cause::Busy,
                "sampling has stopped, since others hold the counters",
            )
            .with_remedy("set the period again when they are done"));
        }
        let reported = std::mem::replace(&mut self.loss_reported, total);
        Ok(SampleLoss::new(
            total.lost.saturating_sub(reported.lost),
            total.throttled.saturating_sub(reported.throttled),
        ))
    }

    fn open(
        &self,
        backend: &PerfEvent,
        position: usize,
        event: &ResolvedEvent,
        Overflow { period, delivery, .. }: Overflow,
    ) -> Result<Twin, Failure> {
        let mut event = event.clone();
        (event.options.pinned, event.options.exclusive) = (true, false);
        let open = |call_chains: bool, ring_bytes| {
            let (sampler, _notes) = opening::open(&Order {
                backend,
                scope: &self.scope,
                events: vec![(position, &event, Rate::Period(period))],
                call_graph: call_chains.then_some(CallGraph::FramePointers { depth: None }),
                paused: false,
                tracked: false,
                starts_at_exec: self.before_exec,
                ring: RingSize::Each(ring_bytes),
            })?;
            Ok::<_, Failure>(sampler)
        };
        match delivery {
            Delivery::Buffer { call_chains } => {
                open(call_chains, opening::USUAL_RING_BYTES).map(Twin::Buffered)
            }
            Delivery::Signal(callback) if self.scope == Scope::ThisThread(Children::Excluded) => {
                let sampler = open(false, SIGNAL_RING_BYTES)?;
                let failed = |error| system_failure("set up signals for", &error);
                if !sys::install_handler().map_err(failed)? {
                    return Err(Failure::new(
                        Cause::Busy,
                        "this program has its own handler for SIGPROF",
                    )
                    .with_remedy("drain a buffer instead"));
                }
                let mut descriptors = sampler.descriptors.iter();
                descriptors.try_for_each(|it| sys::signal_this_thread(&it.file)).map_err(failed)?;
                Listener::new(sampler, callback).map(Twin::Signalled).ok_or_else(|| {
                    Failure::new(
                        Cause::Busy,
                        format!("a thread can have {} callbacks at most", sys::MOST_LISTENERS),
                    )
                })
            }
            _ => Err(Failure::new(
                Cause::Unsupported,
                "a callback works only when counting the calling thread alone",
            )
            .with_remedy("drain a buffer instead")),
        }
    }

    fn close(&mut self, event: usize) {
        let Some(position) = self.twins.iter().position(|&(it, _)| it == event) else { return };
        let (_, twin) = self.twins.remove(position);
        // Closing it stops it in any case.
        let _ = twin.sampler().switch(false);
        twin.drain(&mut |sample| {
            self.left_over.push((sample.with_call_chain(&[]), sample.call_chain.to_vec()));
        });
        self.loss_of_closed += twin.sampler().loss();
    }
}

/// A twin that did not fit would make the whole set take turns, and its counts estimates.
fn check_spare_counter(
    backend: &PerfEvent,
    others: &[&ResolvedEvent],
    is_live: bool,
    event: &ResolvedEvent,
) -> Result<(), Failure> {
    let member = |source: &Source| {
        let mut member = Member::exact(attributes::plain(source.perf?));
        attributes::set_privilege(&mut member.attributes, Privilege::USER);
        member.hardware = true;
        Some(member)
    };
    for source in event.sources.iter().filter(|it| matches!(it.kind, SourceKind::Core(_))) {
        let Some(twin) = member(source) else { continue };
        let rivals = others.iter().flat_map(|it| &it.sources).filter(|it| it.kind == source.kind);
        let rivals: Vec<_> = rivals.filter_map(member).collect();
        let fits = || counting::leaves_a_counter(backend.open, &rivals, is_live, twin);
        if source.cpus.as_ref().map_or_else(|| Some(fits()), |cpus| run_on(cpus, fits))
            == Some(false)
        {
            let message = format!(
                "a period on {} needs a counter of its own, and the set leaves none",
                event.name
            );
            return Err(Failure::new(Cause::Conflict, message).with_remedy("count one event fewer"));
        }
    }
    Ok(())
}
