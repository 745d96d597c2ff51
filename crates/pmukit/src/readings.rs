//! The results of a set of counters.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock};

use pmukit_core::{
    Admission, Cause, CpuNumber, Failure, Following, FreeRunning, Privilege, Reading,
    ResolvedEvent, Session, SortedMap, Source, Status, Tally, ThreadId, Unit, Whole,
};

/// One reading for each event, in the order in which the events were asked for.
///
/// It holds the back end's totals at two moments, and subtracts and scales only when it is asked
/// for a value, so that taking one costs no more than the read itself.
#[derive(Clone)]
pub struct Readings {
    pub(crate) origin: Arc<Origin>,
    pub(crate) tallies: Vec<Tally>,
}

/// The moment from which readings count.
pub(crate) struct Origin {
    pub(crate) labels: Arc<[Label]>,
    pub(crate) tallies: Vec<Tally>,
    /// For each event, what it had counted or been given before that moment. Empty for nothing.
    pub(crate) carried: Vec<Vec<(Site, Reading)>>,
}

/// What stays the same for an event while its session is open.
pub(crate) struct Label {
    pub(crate) name: String,
    /// The positions of the events behind it: one, or the terms of a preset.
    pub(crate) events: Range<usize>,
    /// Each term's weight. Empty for a plain event.
    weights: Vec<i32>,
    unit: Option<Unit>,
    whole: Option<Whole>,
    cgroup: Option<String>,
    /// It is a sampled register, whose shares add up to a mean.
    is_sampled: bool,
    admission: Admission,
    /// For each of its parts, the term that it belongs to and its position among the tallies.
    parts: Vec<(Site, usize, usize)>,
    /// Why it has no value, once the back end has been asked.
    pub(crate) why_not_counted: OnceLock<Option<Failure>>,
    /// Likewise. An event that took turns can be disturbed later, for another reason.
    pub(crate) why_disturbed: OnceLock<Option<Failure>>,
}

/// Where a share of a count was made.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Site {
    cpu: Option<CpuNumber>,
    thread: Option<ThreadId>,
    /// The PMU's name, if it is one of several types of core.
    core_type: Option<Cow<'static, str>>,
}

fn is_sampled(source: &Source) -> bool {
    matches!(source.free_running, Some(FreeRunning::Register(it)) if it.following == Following::Sampled)
}

impl Label {
    pub(crate) fn all(events: &[ResolvedEvent], session: &dyn Session) -> Arc<[Self]> {
        let (mut labels, mut owners) = (Vec::new(), Vec::new());
        for terms in ResolvedEvent::entries(events) {
            let positions = owners.len()..owners.len() + terms.len();
            let admissions = session.admissions().get(positions.clone()).unwrap_or_default();
            let refusal = admissions.iter().find(|it| matches!(it, Admission::Refused(_)));
            let Some(admission) = refusal.or(admissions.first()) else { break };
            owners.resize(positions.end, labels.len());
            labels.push(Self {
                name: terms[0].reading_name().into(),
                events: positions,
                weights: terms
                    .iter()
                    .filter_map(|event| Some(event.term.as_ref()?.weight))
                    .collect(),
                unit: terms[0].unit.clone(),
                whole: None,
                cgroup: terms[0].cgroup.clone(),
                is_sampled: terms[0].sources.iter().any(is_sampled),
                admission: admission.clone(),
                parts: Vec::new(),
                why_not_counted: OnceLock::new(),
                why_disturbed: OnceLock::new(),
            });
        }
        for (position, part) in session.parts().iter().enumerate() {
            let source = events.get(part.event).and_then(|event| event.sources.get(part.source));
            let of_a_core_type =
                source.filter(|source| source.cpus.is_some() && source.kind.is_core());
            let site = Site {
                cpu: part.cpu,
                thread: part.thread,
                core_type: of_a_core_type.map(|source| source.pmu.clone()),
            };
            if let Some(label) = owners.get(part.event).map(|&owner| &mut labels[owner]) {
                label.whole = label.whole.or(part.whole);
                label.parts.push((site, part.event - label.events.start, position));
            }
        }
        labels.into()
    }
}

impl Readings {
    /// The number of events.
    pub fn len(&self) -> usize {
        self.origin.labels.len()
    }

    /// Whether there is no event.
    pub fn is_empty(&self) -> bool {
        self.origin.labels.is_empty()
    }

    /// The event at this position.
    pub fn get(&self, index: usize) -> Option<EventReading<'_>> {
        (index < self.len()).then_some(EventReading { readings: self, index })
    }

    /// The first event with this name, in any letter case.
    pub fn named(&self, name: &str) -> Option<EventReading<'_>> {
        self.iter().find(|event| event.name().eq_ignore_ascii_case(name))
    }

    /// The events, in the order asked.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = EventReading<'_>> + Clone {
        (0..self.len()).map(|index| EventReading { readings: self, index })
    }

    /// Why work was missed, if some got away from the counters: into a set-user-ID program, or into a
    /// child that outlived its command. The events that it touches are `disturbed`.
    pub fn missed_work(&self) -> Option<&Failure> {
        self.iter().filter_map(|event| event.reason()).find(|it| it.cause() == Cause::Escaped)
    }

    /// What was counted between `earlier` and this, scaled by that interval's own times. `None`
    /// unless both were read from the same counters, with no change to the set between them.
    pub fn since(&self, earlier: &Self) -> Option<Self> {
        let labels = &self.origin.labels;
        let in_order =
            self.tallies.iter().zip(&earlier.tallies).all(|(now, then)| now.raw >= then.raw);
        (Arc::ptr_eq(labels, &earlier.origin.labels) && in_order).then(|| Self {
            origin: Arc::new(Origin {
                labels: labels.clone(),
                tallies: earlier.tallies.clone(),
                carried: Vec::new(),
            }),
            tallies: self.tallies.clone(),
        })
    }

    /// Each event's count so far by site, to be carried past a new origin.
    pub(crate) fn shares(&self) -> Vec<Vec<(Site, Reading)>> {
        self.iter().map(|event| event.totals_by(|site| Some(site.clone()))).collect()
    }
}

/// One event of some [`Readings`].
#[derive(Clone, Copy)]
pub struct EventReading<'a> {
    readings: &'a Readings,
    index: usize,
}

impl<'a> EventReading<'a> {
    fn label(&self) -> &'a Label {
        &self.readings.origin.labels[self.index]
    }

    fn shares(&self) -> impl Iterator<Item = (&'a Site, Reading)> {
        let carried = self.readings.origin.carried.get(self.index).into_iter().flatten();
        let is_sum = !self.label().weights.is_empty();
        let plain = self.parts().filter(move |_| !is_sum).map(|(site, _, reading)| (site, reading));
        let sums = if is_sum { self.sums() } else { Vec::new() };
        carried.map(|(site, reading)| (site, *reading)).chain(plain).chain(sums)
    }

    fn parts(&self) -> impl Iterator<Item = (&'a Site, usize, Reading)> + use<'a> {
        let Readings { origin, tallies } = self.readings;
        let parts = self.label().parts.iter();
        parts.map(|(site, term, part)| {
            (site, *term, tallies[*part].since(origin.tallies[*part]).into())
        })
    }

    /// A preset's value at each site, from the terms that it has there.
    fn sums(&self) -> Vec<(&'a Site, Reading)> {
        let sites =
            SortedMap::grouping(self.parts().map(|(site, term, part)| (site, (term, part))));
        let weighted =
            |(term, parts): (usize, _)| (self.label().weights[term], Reading::total(parts));
        let sum =
            |terms| Reading::weighted_sum(SortedMap::grouping(terms).into_iter().map(weighted));
        sites.into_iter().map(|(site, terms)| (site, sum(terms))).collect()
    }

    fn total(&self, shares: impl IntoIterator<Item = Reading>) -> Reading {
        let total = Reading::total(shares);
        if self.label().is_sampled { total.into_mean() } else { total }
    }

    fn totals_by<K: Ord>(&self, key: impl Fn(&'a Site) -> Option<K>) -> Vec<(K, Reading)> {
        let mut shares = Vec::new();
        for (site, reading) in self.shares() {
            shares.extend(key(site).map(|key| (key, reading)));
        }
        let shares = SortedMap::grouping(shares);
        shares.into_iter().map(|(key, readings)| (key, self.total(readings))).collect()
    }

    /// The name under which it was asked for.
    pub fn name(&self) -> &'a str {
        &self.label().name
    }

    /// The count with its status and times, summed over CPUs, threads and core types.
    pub fn reading(&self) -> Reading {
        match &self.label().admission {
            Admission::Counting(_) => self.total(self.shares().map(|(_, reading)| reading)),
            Admission::Refused(failure)
                if matches!(failure.cause(), Cause::Conflict | Cause::Busy) =>
            {
                Reading::NOT_COUNTED
            }
            Admission::Refused(_) => Reading::UNSUPPORTED,
        }
    }

    /// The count, or `None` where there is no trustworthy number. Times are in nanoseconds.
    pub fn value(&self) -> Option<u64> {
        self.reading().value()
    }

    /// How far the count can be trusted.
    pub fn status(&self) -> Status {
        self.reading().status()
    }

    /// What one count amounts to, for time, energy and the like.
    pub fn unit(&self) -> Option<&'a Unit> {
        self.label().unit.as_ref()
    }

    /// What it counts as a whole, whatever the scope, if it is an uncore, energy or residency event.
    pub fn whole(&self) -> Option<Whole> {
        self.label().whole
    }

    /// Whether its value is a register's mean, which cannot be added to another.
    pub(crate) fn is_sampled(&self) -> bool {
        self.label().is_sampled
    }

    /// The only cgroup whose tasks it counts, if it has one.
    pub fn cgroup(&self) -> Option<&'a str> {
        self.label().cgroup.as_deref()
    }

    /// The levels that really count, which are fewer than user and kernel where the system allows
    /// no more. `None` if the event was refused.
    pub fn privilege(&self) -> Option<Privilege> {
        match self.label().admission {
            Admission::Counting(privilege) => Some(privilege),
            Admission::Refused(_) => None,
        }
    }

    /// Why there is no value.
    pub fn reason(&self) -> Option<&'a Failure> {
        static IDLE: LazyLock<Failure> = LazyLock::new(|| {
            Failure::new(Cause::Invalid, "nothing that it counts ran while it was started")
        });
        static NEGATIVE: LazyLock<Failure> = LazyLock::new(|| {
            Failure::new(Cause::Invalid, "it is a difference of events, and came out below zero")
        });
        let label = self.label();
        let is_negative = || {
            self.parts().all(|(.., part)| part.status() != Status::Disturbed)
                && self.sums().iter().any(|(_, sum)| sum.status() == Status::Disturbed)
        };
        match (&label.admission, self.reading()) {
            (Admission::Refused(failure), _) => Some(failure),
            (_, reading) if reading.status().has_value() => None,
            (_, reading) if reading.status() == Status::NotCounted && reading.enabled_ns() == 0 => {
                Some(&IDLE)
            }
            _ if !label.weights.is_empty() && is_negative() => Some(&NEGATIVE),
            _ => label.why_disturbed.get().or(label.why_not_counted.get())?.as_ref(),
        }
    }

    /// Its share on each CPU, where CPUs are counted.
    pub fn per_cpu(&self) -> Vec<(CpuNumber, Reading)> {
        self.totals_by(|site| site.cpu)
    }

    /// Its share on each set of CPUs that have one `key`.
    pub(crate) fn per_set_of_cpus<K: Ord>(
        &self,
        key: impl Fn(CpuNumber) -> Option<K>,
    ) -> Vec<(K, Reading)> {
        self.totals_by(|site| key(site.cpu?))
    }

    /// The share of each thread that ran when the counters were opened, with those that it created
    /// since, where the back end counts them apart.
    pub fn per_thread(&self) -> Vec<(ThreadId, Reading)> {
        self.totals_by(|site| site.thread)
    }

    /// Its share on each type of core of a hybrid machine, by perf's name for the PMU.
    pub fn per_core_type(&self) -> Vec<(&'a str, Reading)> {
        self.totals_by(|site| site.core_type.as_deref())
    }
}

/// Prints as `cycles: 1200`, with the unit, a narrowed privilege or the reason for no value.
impl fmt::Display for EventReading<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reading = self.reading();
        write!(f, "{}: {reading}", self.name())?;
        if let Some((unit, value)) = self.unit().zip(reading.value()) {
            write!(f, " = {:.3} {}", value as f64 * unit.scale, unit.name)?;
        }
        if let Some(whole) = self.whole() {
            write!(f, " (whole {whole})")?;
        }
        if self.privilege() == Some(Privilege::USER) {
            f.write_str(" (user only)")?;
        }
        self.reason().map_or(Ok(()), |reason| write!(f, " ({reason})"))
    }
}

impl fmt::Debug for EventReading<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(self.name()).field(&self.reading()).finish()
    }
}

/// Prints one event a line.
impl fmt::Display for Readings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter()
            .try_for_each(|event| write!(f, "{}{event}", if event.index == 0 { "" } else { "\n" }))
    }
}

impl fmt::Debug for Readings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
