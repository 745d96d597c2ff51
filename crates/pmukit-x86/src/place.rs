//! What each request asks of the solver, and placement around what others hold.

use alloc::vec::Vec;

use pmukit_core::{Counter, CounterSet, Placement, RegisterAddress, Request, Route, Slot};
use pmukit_solver::{self as solver, Busy, Claim, Demand, TooComplex};

use crate::encode::{refuse_extra, replay_values};
use crate::error::{EncodeError, PlaceError};
use crate::microarchitecture::Microarchitecture;
use crate::pmu::{Scheme, X86Pmu};
use crate::selector::SelectorFormat;

impl X86Pmu {
    /// Everything that `request` needs to be counted here. Its routes keep their positions, and its
    /// resources are numbered by their addresses.
    ///
    /// An event that a fixed counter also counts may take that counter, unless it has a filter.
    /// Counters that an erratum makes wrong for it are left out.
    pub fn demand(&self, request: &Request) -> Result<Demand, EncodeError> {
        self.demand_within(request, None)
    }

    /// Gives each request a counter that is not `busy`, whenever that is possible.
    pub fn place(&self, requests: &[Request], busy: CounterSet) -> Result<Placement, PlaceError> {
        self.place_around(requests, busy, &[])
    }

    /// Like [`X86Pmu::place`], while others also hold these registers at these values. An ESCR that
    /// is held is avoided, and any other register is shared only at the same value.
    pub fn place_around(
        &self,
        requests: &[Request],
        busy: CounterSet,
        held: &[(RegisterAddress, u64)],
    ) -> Result<Placement, PlaceError> {
        let demand = |(position, request)| {
            self.demand(request).map_err(|error| PlaceError::Request { request: position, error })
        };
        let demands = requests.iter().enumerate().map(demand).collect::<Result<Vec<_>, _>>()?;
        let claims: Vec<_> =
            held.iter().map(|&(address, value)| Claim::shared(address.0, value)).collect();
        let seats = solver::place(&demands, Busy { counters: busy.bits(), claims: &claims });
        let slot = |seat: &solver::Seat| {
            Some(Slot { counter: Counter::from_bit(seat.counter)?, route: seat.route })
        };
        let slots = seats.and_then(|seats| seats.iter().map(slot).collect::<Option<Vec<_>>>());
        slots.map(Placement::from).ok_or(PlaceError::DoesNotFit)
    }

    /// Refuses a placement that breaks a rule for these requests.
    pub(crate) fn verify(&self, requests: &[Request], slots: &[Slot]) -> Result<(), EncodeError> {
        let mut pinned = Vec::with_capacity(slots.len());
        for (position, request) in requests.iter().enumerate() {
            let misplaced = EncodeError::Misplaced { request: position };
            pinned.push(self.demand_within(request, Some(*slots.get(position).ok_or(misplaced)?))?);
            solver::place(&pinned, Busy::NONE).ok_or(misplaced)?;
        }
        if slots.len() > requests.len() {
            return Err(EncodeError::Misplaced { request: requests.len() });
        }
        Ok(())
    }

    /// The demand, narrowed to one slot if that is given.
    fn demand_within(&self, request: &Request, only: Option<Slot>) -> Result<Demand, EncodeError> {
        self.refuse_foreign_options(request)?;
        let selection = &request.selection;
        let available = self.counters() - self.errata.avoided(request);
        let mut routes = [solver::Route::direct(0); Demand::MAX_ROUTES];
        let (mut first_error, mut usable) = (None, false);
        for (position, (route, way)) in selection.routes.iter().zip(&mut routes).enumerate() {
            match self.reach(request, route) {
                Ok((counters, claim)) => {
                    usable |= !(counters & available).is_empty();
                    let allowed = match only {
                        None => available,
                        Some(slot) if usize::from(slot.route) == position => {
                            available & slot.counter.into()
                        }
                        Some(_) => CounterSet::EMPTY,
                    };
                    *way = solver::Route { counters: (counters & allowed).bits(), claim };
                }
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        if !usable {
            return Err(first_error.unwrap_or(EncodeError::NoCounter { available }));
        }

        let too_complex =
            |TooComplex| EncodeError::Unsupported { feature: "room for so many routes" };
        let routes = routes.into_iter().take(selection.routes.len());
        let mut demand = Demand::via(routes).map_err(too_complex)?;
        for (register, value) in replay_values(request).into_iter().filter(|&(_, value)| value != 0)
        {
            demand =
                demand.claiming(Claim::shared(register.address().0, value)).map_err(too_complex)?;
        }
        if selection.alone {
            demand = demand.alone_on(self.counters().general().bits());
        }
        if let Scheme::Amd(amd) = self.scheme
            && selection.routes.iter().any(|route| amd.needs_merge(route))
        {
            demand = demand.paired();
        }
        Ok(demand)
    }

    /// The counters that `route` reaches, and the register that it takes on the way.
    fn reach(
        &self,
        request: &Request,
        route: &Route,
    ) -> Result<(CounterSet, Option<Claim>), EncodeError> {
        let selection = &request.selection;
        let listed = selection.counters_without_smt.filter(|_| !self.smt).unwrap_or(route.counters);
        Ok(match self.scheme {
            Scheme::Pentium(pentium) => {
                pentium.event_bits(selection, route)?;
                (listed, None)
            }
            Scheme::NetBurst(netburst) => {
                let escr = netburst.event_bits(request, route)?.wiring;
                (listed & escr.counters, Some(Claim::exclusive(escr.register.address().0)))
            }
            Scheme::Intel(intel) => {
                let route = &intel.rerouted(request, route);
                SelectorFormat::from(intel).event_bits(selection, route)?;
                // On a core that is not known, only the kernel can find a raw code's register.
                let unknown = intel.core == Microarchitecture::Unknown && route.register.is_none();
                let extra = if unknown { None } else { intel.extra(selection, route)? };
                let claim =
                    extra.map(|(register, value)| Claim::shared(register.address().0, value));
                (intel.counters_for(route, listed, selection.filter)?, claim)
            }
            Scheme::Amd(amd) => {
                refuse_extra(request)?;
                SelectorFormat::from(amd).event_bits(selection, route)?;
                let mut counters = listed & amd.wired_counters(route);
                if amd.needs_merge(route) {
                    counters = counters & CounterSet::from_bits(self.counters().bits() >> 1);
                }
                (counters, None)
            }
        })
    }
}
