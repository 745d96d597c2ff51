//! What a table knows about an event.

use core::fmt;
use core::ops::{Deref, DerefMut};

use crate::{CounterSet, RegisterAddress};

/// One way to count an event. Most events have one; an offcore event has one for each response
/// register, a Pentium 4 event one for each ESCR, and an event whose code depends on its counter
/// one for each code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Route {
    /// The event select. On Arm and POWER, the whole event code.
    pub code: u64,
    /// The unit mask, with Intel's second mask in bits 15:8. On the Pentium 4, the event mask.
    pub unit_mask: u32,
    /// The other register that this route needs: the ESCR, or the one that holds
    /// [`Selection::extra`].
    pub register: Option<RegisterAddress>,
    /// The counters that can take it. Intersect them with the PMU's.
    pub counters: CounterSet,
}

impl Route {
    /// A route over any general counter that needs no other register.
    pub const fn new(code: u64, unit_mask: u32) -> Self {
        Self { code, unit_mask, register: None, counters: CounterSet::ANY_GENERAL }
    }
}

/// An event's routes, held inline so that resolving a name allocates nothing. It is a slice of
/// [`Route`], the preferred one first.
#[derive(Clone, Copy)]
pub struct Routes {
    len: u8,
    routes: [Route; Self::CAPACITY],
}

/// An event has more routes than [`Routes::CAPACITY`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("an event can have at most {} alternative encodings", Routes::CAPACITY)]
pub struct TooManyRoutes;

impl Routes {
    /// The most routes that an event can have.
    pub const CAPACITY: usize = 8;

    /// Adds a route.
    #[inline]
    pub fn push(&mut self, route: Route) -> Result<(), TooManyRoutes> {
        *self.routes.get_mut(usize::from(self.len)).ok_or(TooManyRoutes)? = route;
        self.len += 1;
        Ok(())
    }

    /// The counters that any route reaches.
    pub fn counters(&self) -> CounterSet {
        self.iter().fold(CounterSet::EMPTY, |all, route| all | route.counters)
    }
}

impl Default for Routes {
    #[inline]
    fn default() -> Self {
        const UNUSED: Route = Route { counters: CounterSet::EMPTY, ..Route::new(0, 0) };
        Self { len: 0, routes: [UNUSED; Self::CAPACITY] }
    }
}

impl From<Route> for Routes {
    fn from(route: Route) -> Self {
        let mut routes = Self { len: 1, ..Self::default() };
        routes.routes[0] = route;
        routes
    }
}

impl Deref for Routes {
    type Target = [Route];
    #[inline]
    fn deref(&self) -> &[Route] {
        &self.routes[..usize::from(self.len)]
    }
}

impl DerefMut for Routes {
    fn deref_mut(&mut self) -> &mut [Route] {
        &mut self.routes[..usize::from(self.len)]
    }
}

impl PartialEq for Routes {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Routes {}

impl fmt::Debug for Routes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// What stands between an event's signal and its counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Filter {
    /// The counter mask: count the cycles with at least this many events. On the Pentium 4, the
    /// CCCR's threshold.
    pub threshold: u8,
    /// Count the other cycles instead. On the Pentium 4, complement.
    pub invert: bool,
    /// Count the starts of runs of such cycles.
    pub edge: bool,
    /// Compare for equality with the threshold.
    pub equal: bool,
    /// Count for every hardware thread of the core.
    pub any_thread: bool,
    /// Count only inside transactions.
    pub in_transaction: bool,
    /// Leave out aborted transactions.
    pub checkpointed: bool,
    /// Toggle the performance monitoring pin.
    pub pin_control: bool,
}

/// The Pentium 4's marks on micro-operations, which other events count at retirement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tagging {
    /// The ESCR's tag value. Any bit also turns tagging on.
    pub tags: u8,
    /// What a replay event needs in PEBS_ENABLE, or 0.
    pub pebs_enable: u32,
    /// What a replay event needs in PEBS_MATRIX_VERT, or 0.
    pub pebs_matrix_vert: u32,
}

/// Everything that tells the hardware which event is meant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Selection {
    /// The ways to count it.
    pub routes: Routes,
    /// What replaces every route's counters while simultaneous multithreading is off.
    pub counters_without_smt: Option<CounterSet>,
    /// Threshold, edge and the like.
    pub filter: Filter,
    /// The value for the offcore, latency or front-end register; POWER10's threshold compare.
    pub extra: Option<u64>,
    /// Pentium 4 tags.
    pub tagging: Tagging,
    /// No other event may use a general counter at the same time (Intel's TakenAlone).
    pub alone: bool,
}

impl From<Route> for Selection {
    fn from(route: Route) -> Self {
        Self { routes: route.into(), ..Self::default() }
    }
}

bitflags::bitflags! {
    /// Facts about an event that do not change its encoding.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct EventFlags: u16 {
        /// It can be sampled precisely.
        const PRECISE = 1 << 0;
        /// It counts only while it is sampled precisely.
        const NEEDS_PRECISE = 1 << 1;
        /// Its vendor has withdrawn the name.
        const DEPRECATED = 1 << 2;
        /// Its vendor lists errata for it.
        const ERRATA = 1 << 3;
        /// The name selects nothing until a mask is added.
        const NEEDS_MASK = 1 << 4;
        /// This mask is chosen when no other of its group is.
        const DEFAULT_MASK = 1 << 5;
        /// This mask cannot be combined with another of its group.
        const EXCLUSIVE_MASK = 1 << 6;
        /// Another tool's name, which listings leave out unless it is asked for.
        const ALIAS = 1 << 7;
        /// What OProfile picks when it is given no mask, where other dialects pick another or none.
        /// It marks a mask, or an event's own row beside [`Self::NEEDS_MASK`].
        const FALLBACK_MASK = 1 << 8;
    }
}

/// One row of a table. A row named `EVENT.MASK` is complete in itself, and is also a mask of
/// `EVENT`: combining masks ORs their unit masks, extra values and tags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event<'a> {
    /// The name, which matches in any letter case.
    pub name: &'a str,
    /// How to count it.
    pub selection: Selection,
    /// Other facts.
    pub flags: EventFlags,
    /// For a mask, which of its event's independent choices it belongs to.
    pub mask_group: u8,
    /// The shortest sampling period that is safe, or 0.
    pub minimum_period: u32,
    /// The sampling period that its vendor suggests, or 0.
    pub default_period: u32,
}

impl<'a> Event<'a> {
    /// An event with no other facts.
    pub const fn new(name: &'a str, selection: Selection) -> Self {
        Self {
            name,
            selection,
            flags: EventFlags::empty(),
            mask_group: 0,
            minimum_period: 0,
            default_period: 0,
        }
    }

    /// The same facts under another name.
    pub const fn renamed<'b>(&self, name: &'b str) -> Event<'b> {
        let Self { selection, flags, mask_group, minimum_period, default_period, .. } = *self;
        Event { name, selection, flags, mask_group, minimum_period, default_period }
    }
}

/// A row's position in its table. It means nothing in any other table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EventId(pub u32);
