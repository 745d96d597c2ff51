//! What an event needs, and what others already hold.

use core::fmt;

/// The use of something other than a counter, such as a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Claim {
    /// Which resource. Any numbering will do; a register's address is a good one.
    pub resource: u32,
    /// The value that it must hold, or `None` if it cannot be shared at all.
    pub value: Option<u64>,
}

impl Claim {
    /// Sole use, as of a Pentium 4 ESCR.
    pub const fn exclusive(resource: u32) -> Self {
        Self { resource, value: None }
    }

    /// Use of a register that holds one value, and serves every event that wants that value.
    pub const fn shared(resource: u32, value: u64) -> Self {
        Self { resource, value: Some(value) }
    }

    /// Whether two events cannot make these claims at the same time.
    pub(crate) fn clashes_with(self, other: Self) -> bool {
        self.resource == other.resource && (self.value.is_none() || self.value != other.value)
    }
}

/// One way for an event to reach a counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Route {
    /// The counters that it reaches: bit n is counter n.
    pub counters: u64,
    /// What it uses on the way.
    pub claim: Option<Claim>,
}

impl Route {
    /// A route that needs nothing but one of `counters`.
    pub const fn direct(counters: u64) -> Self {
        Self { counters, claim: None }
    }

    /// A route that needs `claim` and one of `counters`.
    pub const fn through(claim: Claim, counters: u64) -> Self {
        Self { counters, claim: Some(claim) }
    }
}

/// A demand has more than [`Demand::MAX_ROUTES`] routes or [`Demand::MAX_CLAIMS`] claims.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooComplex;

impl fmt::Display for TooComplex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (routes, claims) = (Demand::MAX_ROUTES, Demand::MAX_CLAIMS);
        write!(f, "an event can have at most {routes} routes and {claims} other claims")
    }
}

impl core::error::Error for TooComplex {}

/// Everything that one event needs: a counter by one of its routes, and all its other claims.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Demand {
    pub(crate) counters: u64,
    /// It has one direct route and no other need, so that matching alone can place it.
    pub(crate) plain: bool,
    pub(crate) paired: bool,
    pub(crate) excluded: u64,
    route_count: u8,
    pub(crate) routes: [Route; Self::MAX_ROUTES],
    pub(crate) claims: [Option<Claim>; Self::MAX_CLAIMS],
}

impl Demand {
    /// The most routes that a demand can have.
    pub const MAX_ROUTES: usize = 8;
    /// The most claims that a demand can have beside those of its routes.
    pub const MAX_CLAIMS: usize = 4;

    /// Any one of `counters`, where bit n is counter n.
    pub const fn on(counters: u64) -> Self {
        let mut routes = [Route::direct(0); Self::MAX_ROUTES];
        routes[0].counters = counters;
        let claims = [None; Self::MAX_CLAIMS];
        Self { counters, plain: true, paired: false, excluded: 0, route_count: 1, routes, claims }
    }

    /// Any one of `routes`. A [`Seat`](crate::Seat) names the one taken by its position here, so
    /// keep an unusable route in its place with no counters.
    pub fn via(routes: impl IntoIterator<Item = Route>) -> Result<Self, TooComplex> {
        let mut demand = Self { route_count: 0, ..Self::on(0) };
        for route in routes {
            *demand.routes.get_mut(usize::from(demand.route_count)).ok_or(TooComplex)? = route;
            demand.route_count += 1;
            demand.counters |= route.counters;
        }
        demand.plain = matches!(demand.routes(), [Route { claim: None, .. }]);
        Ok(demand)
    }

    /// Also needs `claim`, whichever route it takes.
    pub fn claiming(mut self, claim: Claim) -> Result<Self, TooComplex> {
        *self.claims.iter_mut().find(|slot| slot.is_none()).ok_or(TooComplex)? = Some(claim);
        self.plain = false;
        Ok(self)
    }

    /// Keeps the other demands off `counters`, as Intel's TakenAlone events do. It has no say over
    /// counters that are [`Busy`].
    #[must_use]
    pub const fn alone_on(mut self, counters: u64) -> Self {
        self.excluded |= counters;
        self.plain &= counters == 0;
        self
    }

    /// Needs an even counter and the next one too, as Zen's merged events do. Its routes must
    /// reach the even one; the caller vouches that the odd one exists.
    #[must_use]
    pub const fn paired(mut self) -> Self {
        self.paired = true;
        self.plain = false;
        self
    }

    /// Its routes.
    pub fn routes(&self) -> &[Route] {
        &self.routes[..usize::from(self.route_count)]
    }

    /// The counters that any of its routes reaches.
    pub const fn counters(&self) -> u64 {
        self.counters
    }

    /// Whether it needs a [pair](Demand::paired) of counters.
    pub const fn is_paired(&self) -> bool {
        self.paired
    }

    /// The claims that it makes whichever route it takes.
    pub(crate) fn claims(&self) -> impl Iterator<Item = Claim> + '_ {
        self.claims.iter().map_while(|claim| *claim)
    }

    /// Those of `counters` where it can sit while `unavailable` ones are out of reach.
    pub(crate) const fn usable(&self, counters: u64, unavailable: u64) -> u64 {
        const EVEN: u64 = 0x5555_5555_5555_5555;
        let free = !unavailable;
        counters & if self.paired { EVEN & free & free >> 1 } else { free }
    }

    /// The counters that it fills when it sits on any of `seats`.
    pub(crate) const fn footprint(&self, seats: u64) -> u64 {
        if self.paired { seats | seats << 1 } else { seats }
    }
}

impl fmt::Debug for Demand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Demand")
            .field("routes", &self.routes())
            .field("claims", &&self.claims[..self.claims().count()])
            .field("alone_on", &self.excluded)
            .field("paired", &self.paired)
            .finish()
    }
}

/// What other users of the PMU hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Busy<'a> {
    /// Their counters: bit n is counter n.
    pub counters: u64,
    /// Their other resources.
    pub claims: &'a [Claim],
}

impl Busy<'_> {
    /// An idle PMU.
    pub const NONE: Self = Self::counters(0);

    /// These counters and nothing else.
    pub const fn counters(counters: u64) -> Self {
        Self { counters, claims: &[] }
    }
}

/// Where one demand goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Seat {
    /// Its counter; the even one, if it is [paired](Demand::paired).
    pub counter: u8,
    /// Its route, by position in [`Demand::routes`].
    pub route: u8,
}
