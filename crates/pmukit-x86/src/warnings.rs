//! Requests that the hardware accepts, and that will not count what their author expects.

use alloc::vec::Vec;
use core::fmt;

use pmukit_core::{Request, Route};

use crate::extra;
use crate::intel::{self, Intel};
use crate::microarchitecture::Microarchitecture;
use crate::netburst::numbering as events;
use crate::pmu::{Scheme, X86Pmu};
use crate::registers::{ReplayEnable, ReplayMatrix};

/// Something to know about one request. It prints as a sentence that follows the event's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Warning {
    /// The request's position.
    pub request: usize,
    /// What is wrong.
    pub kind: WarningKind,
}

/// What a [`Warning`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WarningKind {
    /// A replay metric with neither NBOGUS nor BOGUS.
    #[error("a replay metric counts nothing without NBOGUS or BOGUS; add :NBOGUS")]
    ReplayWithoutMask,
    /// Any other Pentium 4 event with an event mask of 0.
    #[error("with an empty event mask it counts and tags nothing; add a mask")]
    EmptyMask,
    /// A replay event with no metric.
    #[error("it counts only what a replay metric tags, and has none; add one such as :L1_LD_MISS")]
    ReplayWithoutMetric,
    /// A Pentium 4 event that counts tags, which no event beside it sets.
    #[error("it counts only tagged micro-operations; add {tagger} to the same pass to tag them")]
    MissingTagger {
        /// An event that would set them.
        tagger: &'static str,
    },
    /// A cascaded Pentium 4 counter.
    #[error("a cascaded counter stays at 0 until its partner counter overflows")]
    Cascaded,
    /// An offcore or front-end event with 0 in its extra register.
    #[error("its extra register is 0, so it counts nothing; name a mask or give config1")]
    EmptyExtra,
    /// An offcore response that names suppliers beside the bit for any response.
    #[error("any response (bit 16) overrides its supplier bits; name a request type too")]
    SuppliersIgnored,
    /// A load latency event.
    #[error("load latency events count only while they are sampled precisely")]
    NeedsPebs,
    /// A filter on an event that only a fixed counter has.
    #[error("only a fixed counter has this event, and with a filter it cannot use one")]
    FilteredFixedEvent,
    /// A northbridge event of AMD's K8 to family 14h.
    #[error("it counts for the whole node, and only one core at a time may count it")]
    SharedNorthbridge,
    /// Zen 5's floating-point event with a type of operand, but no operation.
    #[error("its mask selects no operation, so it may count nothing; add the mask `all`")]
    NoOperation,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.fmt(f)
    }
}

impl X86Pmu {
    /// What the user should know before trusting the counts of `requests`, counted together.
    pub fn warnings(&self, requests: &[Request]) -> Vec<Warning> {
        let mut warnings = Vec::new();
        for (position, request) in requests.iter().enumerate() {
            let Some(route) = request.selection.routes.first() else { continue };
            let kinds = match self.scheme {
                Scheme::Pentium(_) => [None, None],
                Scheme::NetBurst(_) => [
                    on_netburst(request, route, requests),
                    request.netburst.cascade.then_some(WarningKind::Cascaded),
                ],
                Scheme::Intel(intel) => [on_intel(intel, request, route), None],
                Scheme::Amd(amd) => [
                    amd.is_shared_northbridge_event(route)
                        .then_some(WarningKind::SharedNorthbridge),
                    amd.selects_no_operation(route).then_some(WarningKind::NoOperation),
                ],
            };
            let kinds = kinds.into_iter().flatten();
            warnings.extend(kinds.map(|kind| Warning { request: position, kind }));
        }
        warnings
    }
}

fn on_intel(intel: Intel, request: &Request, route: &Route) -> Option<WarningKind> {
    use Microarchitecture::{Haswell, SandyBridge, SandyBridgeServer, Skylake};
    const ANY_RESPONSE: u64 = 1 << 16;
    const SUPPLIERS: u64 = 0x7ffe_0000;
    let has_any_response_bit =
        matches!(intel.core, SandyBridge | SandyBridgeServer | Haswell | Skylake);
    if intel.is_fixed_only(route) && !intel::fits_a_fixed_counter(request.selection.filter) {
        return Some(WarningKind::FilteredFixedEvent);
    }
    match intel.extra(&request.selection, route).ok()?? {
        (extra::LATENCY, _) => Some(WarningKind::NeedsPebs),
        (extra::FRONT_END, 1..) => None,
        (_, 0) => Some(WarningKind::EmptyExtra),
        (_, response) if has_any_response_bit && response & ANY_RESPONSE != 0 => {
            (response & SUPPLIERS != 0).then_some(WarningKind::SuppliersIgnored)
        }
        _ => None,
    }
}

fn on_netburst(request: &Request, route: &Route, all: &[Request]) -> Option<WarningKind> {
    let tagging = request.selection.tagging;
    let has_metric = tagging.pebs_enable != 0;
    if route.unit_mask == 0 {
        return Some(if has_metric {
            WarningKind::ReplayWithoutMask
        } else {
            WarningKind::EmptyMask
        });
    }
    let active = || {
        let routes = all.iter().filter_map(|other| Some((other, other.selection.routes.first()?)));
        routes.filter(|(_, route)| route.unit_mask != 0)
    };
    let unless_present = |number, tagger| {
        let present = active().any(|(_, route)| events::number_of(route) == Some(number));
        (!present).then_some(WarningKind::MissingTagger { tagger })
    };
    match events::number_of(route)? {
        events::FRONT_END_EVENT => {
            unless_present(events::UOPS_TYPE, "uops_type:TAGLOADS or uops_type:TAGSTORES")
        }
        events::EXECUTION_EVENT => {
            // The mask has a bit for each tag among real micro-operations, then among bogus ones.
            let wanted = (route.unit_mask | route.unit_mask >> 4) as u8 & 0xf;
            let set = active().fold(0, |tags, (other, _)| tags | other.selection.tagging.tags);
            let tagger = "an event with the same tag, such as x87_FP_uop:ALL:TAG0 for NBOGUS0,";
            // With complement it counts cycles, tags or none.
            let counts_tags = !request.selection.filter.invert;
            (counts_tags && wanted & set == 0).then_some(WarningKind::MissingTagger { tagger })
        }
        events::REPLAY_EVENT if !has_metric => Some(WarningKind::ReplayWithoutMetric),
        events::REPLAY_EVENT => {
            let cause = ReplayEnable(tagging.pebs_enable.into());
            let kind = ReplayMatrix(tagging.pebs_matrix_vert.into());
            let split = |field| cause.has(ReplayEnable::SPLIT) && kind.has(field);
            let needs = [
                (cause.has(ReplayEnable::ORDER_BUFFER), events::MOB_LOAD_REPLAY, "MOB_load_replay"),
                (split(ReplayMatrix::LOADS), events::LOAD_PORT_REPLAY, "load_port_replay:SPLIT_LD"),
                (
                    split(ReplayMatrix::STORES),
                    events::STORE_PORT_REPLAY,
                    "store_port_replay:SPLIT_ST",
                ),
            ];
            let mut needed = needs.into_iter().filter(|&(needed, ..)| needed);
            needed.find_map(|(_, number, tagger)| unless_present(number, tagger))
        }
        _ => None,
    }
}
