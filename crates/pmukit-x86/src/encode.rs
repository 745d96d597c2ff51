//! One request to its register values and to perf_event's `config`, and back from a raw code.

use alloc::vec::Vec;

use pmukit_core::{
    ActiveThreads, CounterSet, NetBurstOptions, PerfEncoding, PerfType, Privilege, Register,
    RegisterValue, Request, Route, Routes, Tagging, Virtualization,
};

use crate::error::{EncodeError, refuse_any};
use crate::intel::{self, Intel};
use crate::microarchitecture::Microarchitecture;
use crate::netburst::{self, Controls};
use crate::pmu::{Scheme, X86Pmu};
use crate::registers::{Cesr, EventSelect, IntelEventSelect};
use crate::selector::SelectorFormat;

/// What counts one request over one of its routes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Encoding {
    Pentium(Cesr),
    NetBurst(Controls),
    Selector { selector: EventSelect, extra: Option<(Register, u64)> },
}

impl X86Pmu {
    /// The `type`, `config` and `config1` that ask Linux for this event. It allocates nothing.
    ///
    /// Privilege, guests and the period have fields of their own in `perf_event_attr`, and play no
    /// part here.
    #[inline]
    pub fn perf_encoding(&self, request: &Request) -> Result<PerfEncoding, EncodeError> {
        self.refuse_foreign_options(request)?;
        let selection = &request.selection;
        let route = selection.routes.first().ok_or(EncodeError::NoEvent)?;
        let (config, config1) = match self.scheme {
            Scheme::Pentium(pentium) => (pentium.event_bits(selection, route)?.0, 0),
            Scheme::NetBurst(netburst) => (netburst.perf_config(request, route)?, 0),
            Scheme::Intel(intel) => {
                let route = &intel.rerouted(request, route);
                let config = SelectorFormat::from(intel).event_bits(selection, route)?.0;
                (config, extra_for_perf(intel, request, route)?)
            }
            Scheme::Amd(amd) => {
                refuse_extra(request)?;
                (SelectorFormat::from(amd).event_bits(selection, route)?.0, 0)
            }
        };
        let mut encoding = PerfEncoding::new(PerfType::RAW, config);
        encoding.config1 = config1;
        Ok(encoding)
    }

    /// The request that a raw code stands for: the inverse of [`X86Pmu::perf_encoding`].
    ///
    /// A whole selector serves as a code too. Its enable and interrupt bits say nothing about the
    /// event, and its privilege bits, if any is set, become the request's. Beyond the P6, Core 2 and
    /// AMD's family 15h, only a table knows which events are limited to some general counters.
    pub fn request_from_perf(&self, config: u64, config1: u64) -> Result<Request, EncodeError> {
        let refuse_outside = |valid: u64| match config & !valid {
            0 => Ok(()),
            bits => Err(EncodeError::ReservedBits { bits }),
        };
        let mut request = match self.scheme {
            Scheme::Pentium(pentium) => {
                refuse_outside(pentium.valid_bits())?;
                pentium.request(Cesr(config))
            }
            Scheme::NetBurst(netburst) => netburst.request_from_perf(config)?,
            Scheme::Intel(intel) => {
                let kernel_only = IntelEventSelect::ADAPTIVE_PEBS.mask()
                    | IntelEventSelect::BRANCH_LOGGING.mask();
                refuse_outside(intel.valid_bits & !kernel_only)?;
                let mut request = SelectorFormat::from(intel).request(EventSelect(config));
                add_intel_routes(intel, &mut request, config1);
                request
            }
            Scheme::Amd(amd) => {
                refuse_outside(amd.valid_bits())?;
                let mut request = SelectorFormat::from(amd).request(EventSelect(config));
                for route in request.selection.routes.iter_mut() {
                    route.counters = amd.wired_counters(route);
                }
                request
            }
        };
        if config1 != 0 {
            request.selection.extra = Some(config1);
        }
        if request.privilege.is_empty() {
            request.privilege = Privilege::default();
        }
        if let Scheme::Intel(intel) = self.scheme {
            // A raw code means just what it says, and is not sent to another register.
            extra_for_perf(intel, &request, &request.selection.routes[0])?;
        }
        self.perf_encoding(&request)?;
        Ok(request)
    }

    /// The register values that count this event, over the first route that this PMU has.
    ///
    /// The keys are `evtsel` and perhaps `extra`; on the Pentium 4, `escr`, `cccr`, and for a replay
    /// metric `pebs_enable` and `pebs_matrix_vert`. An event of a fixed counter is shown as the
    /// selector that stands for it by convention.
    pub fn registers(&self, request: &Request) -> Result<Vec<RegisterValue>, EncodeError> {
        let routes = &request.selection.routes;
        let reachable = routes.iter().find(|route| !(route.counters & self.counters()).is_empty());
        let route = reachable.or(routes.first()).ok_or(EncodeError::NoEvent)?;
        let mut values = Vec::new();
        let mut add = |key, register, value| values.push(RegisterValue::new(key, register, value));
        match self.encode(request, route)? {
            Encoding::Pentium(selector) => add("evtsel", None, selector.0),
            Encoding::Selector { selector, extra } => {
                add("evtsel", None, selector.0);
                if let Some((register, value)) = extra {
                    add("extra", Some(register), value);
                }
            }
            Encoding::NetBurst(Controls { wiring, escr, cccr }) => {
                add("escr", Some(wiring.register), escr.0);
                add("cccr", None, cccr.0);
                let keys = ["pebs_enable", "pebs_matrix_vert"];
                for (key, (register, value)) in keys.into_iter().zip(replay_values(request)) {
                    if value != 0 {
                        add(key, Some(register), value);
                    }
                }
            }
        }
        Ok(values)
    }

    /// Everything about `request` that goes into a control register.
    pub(crate) fn encode(&self, request: &Request, route: &Route) -> Result<Encoding, EncodeError> {
        self.refuse_foreign_options(request)?;
        let sibling = request.netburst.sibling_privilege.unwrap_or(Privilege::empty());
        if !(request.privilege | sibling).intersects(Privilege::default()) {
            return Err(EncodeError::NoPrivilege);
        }
        let filters_guests = request.virtualization != Virtualization::Both;
        let can_filter = self.selector_format().is_some_and(SelectorFormat::tells_guests_apart);
        refuse_any([(filters_guests && !can_filter, "filter for guests or the host")])?;
        Ok(match self.scheme {
            Scheme::Pentium(pentium) => Encoding::Pentium(pentium.counting(request, route)?),
            Scheme::NetBurst(netburst) => Encoding::NetBurst(netburst.counting(request, route)?),
            Scheme::Intel(intel) => {
                let route = &intel.rerouted(request, route);
                Encoding::Selector {
                    selector: SelectorFormat::from(intel).counting(request, route)?,
                    extra: intel.extra(&request.selection, route)?,
                }
            }
            Scheme::Amd(amd) => {
                refuse_extra(request)?;
                let selector = SelectorFormat::from(amd).counting(request, route)?;
                Encoding::Selector { selector, extra: None }
            }
        })
    }

    pub(crate) fn selector_format(&self) -> Option<SelectorFormat> {
        match self.scheme {
            Scheme::Intel(intel) => Some(intel.into()),
            Scheme::Amd(amd) => Some(amd.into()),
            Scheme::Pentium(_) | Scheme::NetBurst(_) => None,
        }
    }

    /// Refuses the Pentium 4's options where they have no field.
    #[inline]
    pub(crate) fn refuse_foreign_options(&self, request: &Request) -> Result<(), EncodeError> {
        let options = request.netburst;
        if let Scheme::NetBurst(_) = self.scheme {
            let threads =
                options.sibling_privilege.is_some() || options.active_threads != ActiveThreads::Any;
            return refuse_any([(threads && !self.smt, "second thread without Hyper-Threading")]);
        }
        refuse_any([
            (options != NetBurstOptions::default(), "Pentium 4 CCCR"),
            (request.selection.tagging != Tagging::default(), "Pentium 4 tags"),
        ])
    }
}

/// What `request` needs in each replay register, or 0.
pub(crate) fn replay_values(request: &Request) -> [(Register, u64); 2] {
    let Tagging { pebs_enable, pebs_matrix_vert, .. } = request.selection.tagging;
    [
        (netburst::PEBS_ENABLE, pebs_enable.into()),
        (netburst::PEBS_MATRIX_VERT, pebs_matrix_vert.into()),
    ]
}

pub(crate) fn refuse_extra(request: &Request) -> Result<(), EncodeError> {
    request.selection.extra.map_or(Ok(()), |value| Err(EncodeError::UnusedExtra { value }))
}

/// On a core that is not known here, the kernel finds the register and judges the value.
#[inline]
fn extra_for_perf(intel: Intel, request: &Request, route: &Route) -> Result<u64, EncodeError> {
    match request.selection.extra {
        None => Ok(0),
        Some(value) if intel.core == Microarchitecture::Unknown => Ok(value),
        Some(value) => intel.extra(&request.selection, route).map(|_| value),
    }
}

/// Gives a raw code its counters, its extra register, and the codes of the other response registers.
fn add_intel_routes(intel: Intel, request: &mut Request, extra: u64) {
    let selection = &mut request.selection;
    let mut typed = selection.routes[0];
    let unfiltered = intel.counters_for(&typed, CounterSet::ANY_GENERAL, Default::default());
    typed.counters = unfiltered.unwrap_or_default();
    let event = intel.extra_event(&typed);
    typed.register = event.map(|event| event.register.address());
    selection.routes = Routes::from(typed);

    let Some(event) = event.filter(|event| event.is_response()) else { return };
    for other in crate::extra::events(intel.core) {
        if other.is_response() && other != event && extra & !other.valid == 0 {
            let register = Some(other.register.address());
            // No core has more response registers than an event has room for.
            let _ = selection.routes.push(Route { register, ..intel::route_of(other.code) });
        }
    }
}
